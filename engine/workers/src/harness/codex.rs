//! Adapter for Codex, over its app-server protocol.

use std::collections::HashMap;
use std::io;
use std::process::Stdio;

use qd_core::quota::Window;
use qd_core::run::result::{RateLimit, RateLimitScope, TurnStatus, Usage};
use qd_core::settings::{McpServer, Permissions};
use qd_core::task::Steer;
use serde_json::{Map, Value, json};
use tokio::process::Command;

use super::adapter::{Adapter, TurnState};
use super::json::{as_str_or_empty, as_timestamp, as_u64_or_zero, iter_array};
use super::json_rpc::{self, IncomingMessage, RpcClient};
use crate::protocol::JsonLinesStream;
use crate::transcript::EntryKind;

#[derive(Default)]
pub(super) struct Codex {
    rpc: RpcClient<RequestKind>,
    thread_id: String,
    /// The id of the turn in progress.
    turn_id: Option<String>,
    is_prompt_acknowledged: bool,
    steers: Vec<Steer>,
    /// The thread's token counts before this turn.
    baseline_tokens: TokenCounts,
    /// The description of each edit in progress, by item id.
    pending_edits: HashMap<String, String>,
}

/// The cumulative token counts of a thread.
#[derive(Default, Clone, Copy)]
struct TokenCounts {
    /// Includes `cached`.
    input: u64,
    cached: u64,
    output: u64,
}

impl TokenCounts {
    fn parse(counts: &Value) -> Self {
        Self {
            input: as_u64_or_zero(&counts["inputTokens"]),
            cached: as_u64_or_zero(&counts["cachedInputTokens"]),
            output: as_u64_or_zero(&counts["outputTokens"]),
        }
    }

    fn compute_usage_since(self, baseline: Self) -> Usage {
        let cached_tokens = self.cached.saturating_sub(baseline.cached);
        Usage {
            input_tokens: self.input.saturating_sub(baseline.input).saturating_sub(cached_tokens),
            cached_tokens,
            output_tokens: self.output.saturating_sub(baseline.output),
            cost: None,
        }
    }
}

enum RequestKind {
    Initialize,
    Thread,
    Turn,
    /// A request whose response is ignored. A late steer stays undelivered and goes to the next turn.
    BestEffort,
}

impl Adapter for Codex {
    fn start(&mut self, state: &mut TurnState<'_>) -> Vec<String> {
        self.rpc.send_request(state, RequestKind::Initialize, "initialize", &build_initialize_params());
        vec!["app-server".into()]
    }

    fn handle_message(&mut self, state: &mut TurnState<'_>, line: &Value) {
        match self.rpc.parse_message(line) {
            Some(
                IncomingMessage::Response(RequestKind::BestEffort, _)
                | IncomingMessage::Response(RequestKind::Turn, Ok(_)),
            )
            | None => {}
            Some(IncomingMessage::Response(RequestKind::Initialize, Ok(_))) => self.open_thread(state),
            Some(IncomingMessage::Response(RequestKind::Thread, Ok(result))) => {
                as_str_or_empty(&result["thread"]["id"]).clone_into(&mut self.thread_id);
                state.record_conversation(&self.thread_id);
                let turn = json!({ "threadId": self.thread_id, "input": build_text_input(&state.prompt), "effort": state.turn.effort });
                self.rpc.send_request(state, RequestKind::Turn, "turn/start", &turn);
            }
            Some(IncomingMessage::Response(request_kind, Err(error))) => {
                let message = as_str_or_empty(&error["message"]);
                state.is_conversation_lost = matches!(request_kind, RequestKind::Thread)
                    && ["no rollout", "not found"].iter().any(|phrase| message.contains(phrase));
                state.finish(TurnStatus::Failed, message);
            }
            Some(IncomingMessage::Request { id, method, params }) => {
                self.handle_permission_request(state, id, method, params);
            }
            // Notifications from subagent threads arrive on the same stream.
            Some(IncomingMessage::Notification { params, .. })
                if params.get("threadId").is_some_and(|id| *id != *self.thread_id) => {}
            Some(IncomingMessage::Notification { method, params }) => {
                self.handle_notification(state, method, params);
            }
        }
    }

    fn send_steer(&mut self, state: &mut TurnState<'_>, steer: &Steer) -> bool {
        let Some(turn) = &self.turn_id else { return false };
        if !self.is_prompt_acknowledged {
            return false;
        }
        let params = json!({ "threadId": self.thread_id, "expectedTurnId": turn, "input": build_text_input(&steer.text.body), "clientUserMessageId": steer.id.to_string() });
        self.rpc.send_request(state, RequestKind::BestEffort, "turn/steer", &params);
        self.steers.push(steer.clone());
        true
    }

    fn interrupt(&mut self, state: &mut TurnState<'_>) {
        match &self.turn_id {
            Some(turn) => self.rpc.send_request(
                state,
                RequestKind::BestEffort,
                "turn/interrupt",
                &json!({ "threadId": self.thread_id, "turnId": turn }),
            ),
            None => state.finish(TurnStatus::Stopped, ""),
        }
    }
}

impl Codex {
    fn open_thread(&mut self, state: &mut TurnState<'_>) {
        let turn = state.turn;
        let (sandbox, approval) = match turn.permissions {
            Permissions::Auto => ("danger-full-access", "never"),
            Permissions::Ask => ("workspace-write", "on-request"),
        };
        // A dotted key adds a server, whereas a table could replace the servers in the captain's config.
        let mut config: Map<_, _> = turn
            .mcp
            .iter()
            .map(|(name, server)| (format!("mcp_servers.{name}"), build_mcp_server_config(server)))
            .collect();
        // A login shell would reset `PATH`, which would remove the project's tools and `qd`.
        config.insert("allow_login_shell".into(), false.into());
        // Codex's sandbox blocks all sockets or none, and `qd report` needs one.
        config.insert("sandbox_workspace_write.network_access".into(), true.into());
        let mut params = json!({
            "cwd": state.worktree, "model": turn.model, "sandbox": sandbox, "approvalPolicy": approval,
            "developerInstructions": turn.system_prompt, "config": config,
        });
        if let Some(thread) = state.resumed_conversation {
            params["threadId"] = thread.as_str().into();
            params["excludeTurns"] = true.into();
        }
        json_rpc::send_notification(state, "initialized", &Value::Null);
        self.rpc.send_request(
            state,
            RequestKind::Thread,
            if state.resumed_conversation.is_some() { "thread/resume" } else { "thread/start" },
            &params,
        );
    }

    fn handle_notification(&mut self, state: &mut TurnState<'_>, method: &str, params: &Value) {
        match method {
            "turn/started" => self.turn_id = Some(as_str_or_empty(&params["turn"]["id"]).to_owned()),
            "item/agentMessage/delta" => {
                state.write_transcript(EntryKind::Delta, as_str_or_empty(&params["delta"]));
            }
            "item/started" => self.handle_item_started(state, &params["item"]),
            "item/completed" => self.handle_item_completed(state, &params["item"]),
            "thread/tokenUsage/updated" => {
                let total = TokenCounts::parse(&params["tokenUsage"]["total"]);
                if self.turn_id.is_none() {
                    self.baseline_tokens = total;
                }
                state.usage_report.usage = total.compute_usage_since(self.baseline_tokens);
            }
            "account/rateLimits/updated" => record_rate_limits(state, &params["rateLimits"]),
            "error" if params["willRetry"] == true => {
                state.log_retry(as_str_or_empty(&params["error"]["message"]));
            }
            "turn/completed" => {
                state.finish(
                    classify_turn(&params["turn"]),
                    as_str_or_empty(&params["turn"]["error"]["message"]),
                );
            }
            _ => {}
        }
    }

    fn handle_item_started(&mut self, state: &mut TurnState<'_>, item: &Value) {
        let id = as_str_or_empty(&item["id"]).to_owned();
        let call = match as_str_or_empty(&item["type"]) {
            "commandExecution" => as_str_or_empty(&item["command"]).to_owned(),
            "mcpToolCall" => {
                format!(
                    "{} {}: {}",
                    as_str_or_empty(&item["server"]),
                    as_str_or_empty(&item["tool"]),
                    item["arguments"]
                )
            }
            "webSearch" => format!("Search: {}", as_str_or_empty(&item["query"])),
            "fileChange" => {
                let call = format!(
                    "Edit: {}",
                    iter_array(&item["changes"])
                        .map(|change| as_str_or_empty(&change["path"]))
                        .collect::<Vec<_>>()
                        .join(", ")
                );
                self.pending_edits.insert(id.clone(), call.clone());
                call
            }
            _ => return,
        };
        state.write_transcript(EntryKind::Call, &call);
        state.pending_calls.insert(id);
    }

    fn handle_item_completed(&mut self, state: &mut TurnState<'_>, item: &Value) {
        let id = as_str_or_empty(&item["id"]);
        state.pending_calls.remove(id);
        self.pending_edits.remove(id);
        match as_str_or_empty(&item["type"]) {
            "userMessage" if !self.is_prompt_acknowledged => {
                self.is_prompt_acknowledged = true;
                state.mark_prompt_delivered();
            }
            "userMessage" => {
                for steer in self.steers.iter().filter(|steer| item["clientId"] == steer.id.to_string()) {
                    state.mark_steer_delivered(steer);
                }
            }
            "agentMessage" => state.write_transcript(EntryKind::Message, as_str_or_empty(&item["text"])),
            "commandExecution" => {
                state.write_transcript(EntryKind::Output, as_str_or_empty(&item["aggregatedOutput"]));
            }
            "mcpToolCall" => {
                for part in iter_array(&item["result"]["content"]) {
                    state.write_transcript(EntryKind::Output, as_str_or_empty(&part["text"]));
                }
            }
            _ => {}
        }
    }

    fn handle_permission_request(&self, state: &mut TurnState<'_>, id: &Value, method: &str, params: &Value) {
        let edit = params["itemId"].as_str().and_then(|item_id| self.pending_edits.get(item_id));
        let request = match method {
            "item/commandExecution/requestApproval" => as_str_or_empty(&params["command"]),
            "item/fileChange/requestApproval" => edit.map_or("Edit files", String::as_str),
            _ => return json_rpc::reject_request(state, id),
        };
        let decision = if state.check_permission(request) { "accept" } else { "cancel" };
        json_rpc::send_response(state, id, &json!({ "decision": decision }));
    }
}

fn build_initialize_params() -> Value {
    json!({ "clientInfo": { "name": "quarterdeck", "version": env!("CARGO_PKG_VERSION") } })
}

/// Makes Codex refresh its credentials, without a model call. Without `force_refresh`, this relies on
/// the refresh that Codex performs at startup.
pub(super) async fn refresh_credentials(mut codex: Command, force_refresh: bool) -> io::Result<()> {
    let mut server =
        codex.arg("app-server").stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let (stdout, stdin) = server.stdout.take().zip(server.stdin.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let mut stream = JsonLinesStream::new(tokio::io::join(stdout, stdin));
    for (method, params) in [
        ("initialize", build_initialize_params()),
        ("account/read", json!({ "refreshToken": force_refresh })),
    ] {
        stream.send(&json!({ "id": method, "method": method, "params": params })).await?;
        while stream.receive::<Value>().await?["id"] != method {}
    }
    Ok(())
}

fn build_text_input(text: &str) -> Value {
    json!([{ "type": "text", "text": text }])
}

fn build_mcp_server_config(server: &McpServer) -> Value {
    let mut config = match server {
        McpServer::Command(line) => json!({ "command": line.argv().0, "args": line.argv().1 }),
        McpServer::Url(url) => json!({ "url": url }),
    };
    config["default_tools_approval_mode"] = "approve".into();
    config
}

/// Records a rate limit notification. It precedes the rate limit error, which lacks the reset time.
fn record_rate_limits(state: &mut TurnState<'_>, limits: &Value) {
    let parse_window = |name| {
        let window: &Value = &limits[name];
        Some(Window {
            percent_used: window["usedPercent"].as_f64()?,
            resets_at: as_timestamp(&window["resetsAt"]),
            seconds: window["windowDurationMins"].as_u64()?.saturating_mul(60),
        })
    };
    let windows: Vec<_> = ["primary", "secondary"].into_iter().filter_map(parse_window).collect();
    // Any other id is a model-specific limit.
    let is_account_limit = limits["limitId"].as_str().is_none_or(|id| id == "codex");
    let resets_at = windows
        .iter()
        .filter(|window| window.percent_used >= 100.0)
        .filter_map(|window| window.resets_at)
        .max();
    if let Some(until) = resets_at {
        let scope = if is_account_limit { RateLimitScope::Account } else { RateLimitScope::Model };
        state.usage_report.rate_limit = Some(RateLimit { until, scope });
    }
    if is_account_limit && !windows.is_empty() {
        state.usage_report.windows = windows;
    }
}

fn classify_turn(turn: &Value) -> TurnStatus {
    let info = &turn["error"]["codexErrorInfo"];
    let status = info.as_object().and_then(|info| info.values().next()?["httpStatusCode"].as_u64());
    match (as_str_or_empty(&turn["status"]), as_str_or_empty(info), status) {
        ("completed", ..) => TurnStatus::Completed,
        (_, "usageLimitExceeded" | "rateLimitExceeded", _) | (_, _, Some(429)) => TurnStatus::RateLimited,
        (_, "unauthorized", _) | (_, _, Some(401 | 403)) => TurnStatus::LoggedOut,
        ("interrupted", ..) => TurnStatus::Crashed,
        (_, "internalServerError" | "serverOverloaded", _) | (_, _, Some(500..)) => {
            TurnStatus::ApiUnavailable
        }
        // A stream that drops in mid-response has no error code of its own.
        (_, "other", _) if as_str_or_empty(&turn["error"]["message"]).starts_with("stream disconnected") => {
            TurnStatus::ApiUnavailable
        }
        // A connection failure has no HTTP status.
        (_, _, None) if info.is_object() => TurnStatus::ApiUnavailable,
        _ => TurnStatus::Failed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::replay::{Replay, replay_capture};

    #[test]
    fn rate_limit_reports_reset_time_and_usage() {
        let Replay { result, entries } =
            replay_capture::<Codex>(include_str!("captures/codex-app-quota.jsonl"));
        assert_eq!(result.status, TurnStatus::RateLimited);
        assert_eq!(
            result.usage_report.rate_limit,
            as_timestamp(&1_798_896_669.into())
                .map(|until| RateLimit { until, scope: RateLimitScope::Account })
        );
        assert_eq!(
            result.usage_report.usage,
            Usage { input_tokens: 1000, cached_tokens: 200, output_tokens: 50, cost: None }
        );
        assert_eq!(entries[1], (EntryKind::Output, "committed\n".to_owned()));
    }

    #[test]
    fn transient_stream_errors_are_not_failures() {
        for (code, message, expected) in [
            ("rateLimitExceeded", "rate limit exceeded", TurnStatus::RateLimited),
            ("other", "stream disconnected before completion: connection reset", TurnStatus::ApiUnavailable),
            ("other", "invalid request", TurnStatus::Failed),
        ] {
            let turn = json!({ "status": "failed", "error": { "codexErrorInfo": code, "message": message } });
            assert_eq!(classify_turn(&turn), expected, "{message}");
        }
    }

    #[test]
    fn resumed_thread_counts_only_new_tokens() {
        let result = replay_capture::<Codex>(include_str!("captures/codex-app-quota-resume.jsonl")).result;
        assert_eq!(result.status, TurnStatus::Completed);
        assert_eq!(result.usage_report.usage.output_tokens, 50);
    }

    #[test]
    fn approval_request_ends_turn_with_needs_permission() {
        let result = replay_capture::<Codex>(include_str!("captures/codex-app-approval.jsonl")).result;
        assert_eq!(result.status, TurnStatus::NeedsPermission);
        assert!(result.last_message.contains("git commit"));
    }
}
