//! Adapter for Claude Code, over bidirectional stream-json.

use std::collections::HashMap;

use qd_core::quota::Window;
use qd_core::run::result::{RateLimit, RateLimitScope, TurnStatus, Usage};
use qd_core::settings::{McpServer, Permissions};
use qd_core::task::Steer;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::adapter::{Adapter, NON_INTERACTIVE_MESSAGE, TurnState};
use super::json::{as_microdollars, as_str_or_empty, as_timestamp, as_u64_or_zero, iter_array};
use crate::protocol::run_spec::BUILTIN_MCP_SERVER;
use crate::transcript::EntryKind;

const ARGS: [&str; 6] = [
    "--print",
    "--verbose",
    "--output-format=stream-json",
    "--input-format=stream-json",
    "--replay-user-messages",
    "--permission-prompt-tool=stdio",
];
/// The tools that `auto` allows besides worktree edits. Claude does not let root bypass all prompts.
const AUTO_ALLOWED_TOOLS: &str = "Bash,Read,Glob,Grep,WebFetch,WebSearch,Edit(//tmp/**)";
const QUOTA_WINDOWS: [(&str, u64); 2] =
    [("five_hour", Window::FIVE_HOURS_SECONDS), ("seven_day", Window::WEEK_SECONDS)];

#[derive(Default)]
pub(super) struct Claude {
    /// The messages that Claude has not acknowledged, by id. `None` is the prompt.
    unacknowledged: HashMap<String, Option<Steer>>,
}

impl Adapter for Claude {
    fn start(&mut self, state: &mut TurnState<'_>) -> Vec<String> {
        let turn = state.turn;
        let conversation =
            state.resumed_conversation.map_or_else(|| Uuid::new_v4().to_string(), ToString::to_string);
        let mut args = Vec::from(ARGS.map(str::to_owned));
        args.push(format!(
            "{}={conversation}",
            if state.resumed_conversation.is_some() { "--resume" } else { "--session-id" }
        ));
        args.push(format!("--append-system-prompt={}", turn.system_prompt));
        args.extend(turn.model.iter().map(|model| format!("--model={model}")));
        args.extend(turn.effort.iter().map(|effort| format!("--effort={effort}")));
        if turn.is_streaming {
            args.push("--include-partial-messages".into());
        }
        match turn.permissions {
            Permissions::Auto => {
                let servers =
                    turn.mcp.keys().map(|name| format!(",mcp__{name}")).collect::<Vec<_>>().concat();
                args.extend([
                    "--permission-mode=acceptEdits".into(),
                    format!("--allowedTools={AUTO_ALLOWED_TOOLS}{servers}"),
                ]);
            }
            Permissions::Ask => args.extend([
                "--permission-mode=manual".into(),
                format!("--allowedTools=Bash(qd report:*),Bash(qd read:*),mcp__{BUILTIN_MCP_SERVER}"),
            ]),
        }
        if !turn.mcp.is_empty() {
            let mut servers: Map<_, _> = turn
                .mcp
                .iter()
                .map(|(name, server)| (name.to_string(), build_mcp_server_config(server)))
                .collect();
            // Otherwise the model needs an extra tool call to search for these tools.
            servers
                .entry(BUILTIN_MCP_SERVER)
                .and_modify(|builtin_server| builtin_server["alwaysLoad"] = true.into());
            args.push(format!("--mcp-config={}", json!({ "mcpServers": servers })));
        }
        state.record_conversation(&conversation);
        let prompt = state.prompt.clone();
        self.send_user_message(state, &prompt, None);
        args
    }

    fn handle_message(&mut self, state: &mut TurnState<'_>, line: &Value) {
        let blocks = || iter_array(&line["message"]["content"]);
        match as_str_or_empty(&line["type"]) {
            "assistant" => blocks().for_each(|block| handle_content_block(state, block)),
            "user" => match self.unacknowledged.remove(as_str_or_empty(&line["uuid"])) {
                Some(None) => state.mark_prompt_delivered(),
                Some(Some(steer)) => state.mark_steer_delivered(&steer),
                None => blocks()
                    .filter(|block| block["type"] == "tool_result")
                    .for_each(|block| handle_content_block(state, block)),
            },
            "system" if line["subtype"] == "api_retry" => {
                state.log_retry(&line["error"]);
            }
            "stream_event" if line["parent_tool_use_id"].is_null() => {
                state.write_transcript(EntryKind::Delta, as_str_or_empty(&line["event"]["delta"]["text"]));
            }
            "rate_limit_event" => record_rate_limits(state, &line["rate_limit_info"]),
            "control_request" => handle_permission_request(state, line),
            "result" => self.handle_result(state, line),
            _ => {}
        }
    }

    fn send_steer(&mut self, state: &mut TurnState<'_>, steer: &Steer) -> bool {
        self.send_user_message(state, &steer.text.body, Some(steer.clone()));
        true
    }

    fn interrupt(&mut self, state: &mut TurnState<'_>) {
        state.send(&json!({ "type": "control_request", "request_id": "interrupt", "request": { "subtype": "interrupt" } }));
    }
}

impl Claude {
    fn send_user_message(&mut self, state: &mut TurnState<'_>, content: &str, steer: Option<Steer>) {
        let id = Uuid::new_v4().to_string();
        state.send(&json!({ "type": "user", "uuid": id, "message": { "role": "user", "content": content } }));
        self.unacknowledged.insert(id, steer);
    }

    /// Handles a `result` message. `subtype` is ignored, because it is "success" for failed requests too.
    fn handle_result(&self, state: &mut TurnState<'_>, result: &Value) {
        let tokens = |name: &str| as_u64_or_zero(&result["usage"][name]);
        let usage = Usage {
            input_tokens: tokens("input_tokens").saturating_add(tokens("cache_creation_input_tokens")),
            cached_tokens: tokens("cache_read_input_tokens"),
            output_tokens: tokens("output_tokens"),
            cost: None,
        };
        state.usage_report.usage = state.usage_report.usage + usage;
        state.usage_report.conversation_cost = as_microdollars(&result["total_cost_usd"]);
        state.is_conversation_lost = result["startup_failure_reason"] == "resume_target_not_found";
        let status = match (result["api_error_status"].as_u64(), as_str_or_empty(&result["terminal_reason"]))
        {
            // A steer that arrived during the final response gets a separate response.
            _ if result["is_error"] == false && self.unacknowledged.values().any(Option::is_some) => return,
            _ if result["is_error"] == false => TurnStatus::Completed,
            (Some(429), _) => TurnStatus::RateLimited,
            (Some(401 | 403), _) => TurnStatus::LoggedOut,
            _ if as_str_or_empty(&result["result"]).contains("/login") => TurnStatus::LoggedOut,
            // Only server errors and connection failures are transient.
            (Some(500..) | None, "api_error") => TurnStatus::ApiUnavailable,
            _ => TurnStatus::Failed,
        };
        let errors = || iter_array(&result["errors"]).map(as_str_or_empty).collect::<Vec<_>>().join("\n");
        state.finish(status, &result["result"].as_str().map_or_else(errors, str::to_owned));
    }
}

fn build_mcp_server_config(server: &McpServer) -> Value {
    match server {
        McpServer::Command(line) => json!({ "command": line.argv().0, "args": line.argv().1 }),
        McpServer::Url(url) => json!({ "type": "http", "url": url }),
    }
}

fn format_tool_call(tool: &Value, input: &Value) -> String {
    let subject = ["command", "file_path", "pattern", "url"].iter().find_map(|key| input[key].as_str());
    format!("{}: {}", as_str_or_empty(tool), subject.map_or_else(|| input.to_string(), str::to_owned))
}

fn handle_content_block(state: &mut TurnState<'_>, block: &Value) {
    match as_str_or_empty(&block["type"]) {
        "text" => state.write_transcript(EntryKind::Message, as_str_or_empty(&block["text"])),
        "tool_use" => {
            state.write_transcript(EntryKind::Call, &format_tool_call(&block["name"], &block["input"]));
            state.pending_calls.insert(as_str_or_empty(&block["id"]).to_owned());
        }
        "tool_result" => {
            let content = &block["content"];
            for text in iter_array(content).map(|part| &part["text"]).chain([content]) {
                state.write_transcript(EntryKind::Output, as_str_or_empty(text));
            }
            state.pending_calls.remove(as_str_or_empty(&block["tool_use_id"]));
        }
        _ => {}
    }
}

fn record_rate_limits(state: &mut TurnState<'_>, info: &Value) {
    let parse_window = |(name, seconds): &(&str, u64)| {
        let window = &info["unifiedWindows"][name];
        Some(Window {
            percent_used: (window["utilization"].as_f64()? * 100.0).clamp(0.0, 100.0),
            resets_at: as_timestamp(&window["resetsAt"]),
            seconds: *seconds,
        })
    };
    let windows: Vec<_> = QUOTA_WINDOWS.iter().filter_map(parse_window).collect();
    if !windows.is_empty() {
        state.usage_report.windows = windows;
    }
    let kind = as_str_or_empty(&info["rateLimitType"]);
    let scope = if kind.starts_with("seven_day_") { RateLimitScope::Model } else { RateLimitScope::Account };
    state.usage_report.rate_limit = match as_timestamp(&info["resetsAt"]) {
        Some(until) if info["status"] == "rejected" => Some(RateLimit { until, scope }),
        _ => None,
    };
}

fn handle_permission_request(state: &mut TurnState<'_>, line: &Value) {
    let request = &line["request"];
    let denial = |message| json!({ "behavior": "deny", "message": message });
    let response = match as_str_or_empty(&request["tool_name"]) {
        "" | "AskUserQuestion" => denial(NON_INTERACTIVE_MESSAGE),
        _ if state.check_permission(&format_tool_call(&request["tool_name"], &request["input"])) => {
            json!({ "behavior": "allow", "updatedInput": request["input"] })
        }
        _ => denial("The captain is being asked."),
    };
    state.send(&json!({ "type": "control_response", "response": { "subtype": "success", "request_id": line["request_id"], "response": response } }));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::replay::{Replay, replay_capture};

    #[test]
    fn transcribes_calls_outputs_and_messages() {
        let Replay { result, entries } =
            replay_capture::<Claude>(include_str!("captures/claude-basic.jsonl"));
        assert_eq!(result.status, TurnStatus::Completed);
        assert_eq!(result.last_message, "Done: committed hello.txt.");
        assert_eq!(entries[0].0, EntryKind::Call);
        assert!(entries[0].1.starts_with("Bash: echo hello"), "{entries:?}");
        assert_eq!(entries[1], (EntryKind::Output, "committed".to_owned()));
        assert_eq!(entries.last(), Some(&(EntryKind::Message, result.last_message)));
    }

    #[test]
    fn rate_limit_reports_reset_time_and_windows() {
        let result = replay_capture::<Claude>(include_str!("captures/claude-quota.jsonl")).result;
        assert_eq!(result.status, TurnStatus::RateLimited);
        assert_eq!(
            result.usage_report.rate_limit,
            as_timestamp(&1_798_896_617.into())
                .map(|until| RateLimit { until, scope: RateLimitScope::Account })
        );
        assert_eq!(
            result.usage_report.windows.iter().map(|window| window.percent_used).collect::<Vec<_>>(),
            [100.0, 40.0]
        );
    }

    #[test]
    fn distinguishes_authentication_errors_from_retryable_errors() {
        let status = |capture| replay_capture::<Claude>(capture).result.status;
        assert_eq!(status(include_str!("captures/claude-e401-oauth.jsonl")), TurnStatus::LoggedOut);
        assert_eq!(status(include_str!("captures/claude-e529.jsonl")), TurnStatus::ApiUnavailable);
        assert_eq!(status(include_str!("captures/claude-sigterm.jsonl")), TurnStatus::Crashed);
    }
}
