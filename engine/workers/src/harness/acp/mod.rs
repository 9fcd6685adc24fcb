//! Adapter for agents that implement version 1 of the Agent Client Protocol.

mod errors;

use std::collections::HashSet;

use qd_core::run::result::{TurnStatus, Usage};
use qd_core::settings::{McpServer, Permissions};
use qd_core::task::Steer;
use serde_json::{Value, json};

use self::errors::{classify_error_text, classify_last_message};
use super::adapter::{Adapter, TurnState};
use super::json::{as_microdollars, as_str_or_empty, as_u64_or_zero, iter_array};
use super::json_rpc::{self, IncomingMessage, RpcClient};
use crate::transcript::EntryKind;

const AUTHENTICATION_REQUIRED: i64 = -32000;
/// The size at which a buffered message is flushed to the transcript.
const MAX_MESSAGE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Acp {
    rpc: RpcClient<RequestKind>,
    /// The agent's response to `initialize`.
    initialize_result: Value,
    session_id: String,
    config_options: Value,
    /// Whether the prompt has been sent. Earlier updates replay a previous conversation.
    is_prompted: bool,
    is_responding: bool,
    message: String,
    /// The ids of the tool calls that have been written to the transcript.
    logged_call_ids: HashSet<String>,
}

enum RequestKind {
    Initialize,
    Authenticate,
    Session,
    Model,
    Effort,
    Prompt(Option<Steer>),
}

impl Adapter for Acp {
    fn start(&mut self, state: &mut TurnState<'_>) -> Vec<String> {
        self.rpc.send_request(
            state,
            RequestKind::Initialize,
            "initialize",
            &json!({ "protocolVersion": 1, "clientCapabilities": {} }),
        );
        Vec::new()
    }

    fn handle_message(&mut self, state: &mut TurnState<'_>, line: &Value) {
        match self.rpc.parse_message(line) {
            Some(IncomingMessage::Response(request_kind, Ok(result))) => {
                self.handle_response(state, request_kind, result);
            }
            Some(IncomingMessage::Response(request_kind, Err(error))) => {
                self.flush_message(state);
                let status = classify_error(error, &request_kind);
                state.is_conversation_lost =
                    matches!((request_kind, status), (RequestKind::Session, TurnStatus::Failed));
                state.finish(status, as_str_or_empty(&error["message"]));
            }
            Some(IncomingMessage::Request { id, method: "session/request_permission", params }) => {
                handle_permission_request(state, id, params);
            }
            Some(IncomingMessage::Request { id, .. }) => json_rpc::reject_request(state, id),
            Some(IncomingMessage::Notification { method: "session/update", params }) if self.is_prompted => {
                self.handle_update(state, &params["update"]);
            }
            Some(IncomingMessage::Notification { .. }) | None => {}
        }
    }

    /// Only OpenCode is known to treat a second prompt during a turn as a steer.
    fn send_steer(&mut self, state: &mut TurnState<'_>, steer: &Steer) -> bool {
        let is_supported = self.is_responding && self.initialize_result["agentInfo"]["name"] == "OpenCode";
        if is_supported {
            self.send_prompt(state, &steer.text.body, Some(steer.clone()));
        }
        is_supported
    }

    fn interrupt(&mut self, state: &mut TurnState<'_>) {
        if self.is_prompted {
            json_rpc::send_notification(state, "session/cancel", &json!({ "sessionId": self.session_id }));
        } else {
            state.finish(TurnStatus::Stopped, "");
        }
    }
}

impl Acp {
    fn handle_response(&mut self, state: &mut TurnState<'_>, request_kind: RequestKind, result: &Value) {
        let turn = state.turn;
        if let Some(options) = result.get("configOptions") {
            self.config_options = options.clone();
        }
        match request_kind {
            RequestKind::Initialize => {
                self.initialize_result = result.clone();
                // Cursor requires an explicit request to use its stored credentials.
                match iter_array(&result["authMethods"]).find(|method| method["id"] == "cursor_login") {
                    Some(method) => self.rpc.send_request(
                        state,
                        RequestKind::Authenticate,
                        "authenticate",
                        &json!({ "methodId": method["id"] }),
                    ),
                    None => self.open_session(state),
                }
            }
            RequestKind::Authenticate => self.open_session(state),
            RequestKind::Session => {
                self.session_id = state
                    .resumed_conversation
                    .map_or(as_str_or_empty(&result["sessionId"]), |session| session.as_str())
                    .to_owned();
                match &turn.model {
                    None => self.handle_response(state, RequestKind::Model, &Value::Null),
                    Some(model) if self.set_option(state, RequestKind::Model, "model", model.as_str()) => {}
                    // If this request fails, the turn fails, so it never runs on the wrong model.
                    Some(model) => self.rpc.send_request(
                        state,
                        RequestKind::Model,
                        "session/set_model",
                        &json!({ "sessionId": self.session_id, "modelId": model }),
                    ),
                }
            }
            RequestKind::Model => match &turn.effort {
                Some(effort)
                    if self.set_option(state, RequestKind::Effort, "thought_level", effort.as_str()) => {}
                effort => {
                    if effort.is_some() {
                        state.write_transcript(EntryKind::Note, "This harness has no setting for effort.");
                    }
                    self.handle_response(state, RequestKind::Effort, &Value::Null);
                }
            },
            RequestKind::Effort => {
                // ACP has no system prompt, so a session is resumable only once its first prompt is sent.
                state.record_conversation(&self.session_id);
                let prompt = if state.resumed_conversation.is_some() {
                    state.prompt.clone()
                } else {
                    format!("{}\n\n{}", turn.system_prompt, state.prompt)
                };
                self.send_prompt(state, &prompt, None);
            }
            RequestKind::Prompt(steer) => self.handle_prompt_response(state, steer.as_ref(), result),
        }
    }

    fn open_session(&mut self, state: &mut TurnState<'_>) {
        let servers: Vec<_> = state
            .turn
            .mcp
            .iter()
            .map(|(name, server)| build_mcp_server_config(name.as_str(), server))
            .collect();
        let mut params = json!({ "cwd": state.worktree, "mcpServers": servers });
        let capabilities = &self.initialize_result["agentCapabilities"];
        let method = match state.resumed_conversation {
            None => "session/new",
            Some(_) if capabilities["sessionCapabilities"]["resume"].is_object() => "session/resume",
            Some(_) if capabilities["loadSession"] == true => "session/load",
            Some(_) => {
                state.is_conversation_lost = true;
                return state.finish(TurnStatus::Failed, "");
            }
        };
        if let Some(session) = state.resumed_conversation {
            params["sessionId"] = session.as_str().into();
        }
        self.rpc.send_request(state, RequestKind::Session, method, &params);
    }

    /// Sets the option of `category` to `value`. Returns `false` if the agent has no such option.
    fn set_option(
        &mut self,
        state: &mut TurnState<'_>,
        request_kind: RequestKind,
        category: &str,
        value: &str,
    ) -> bool {
        let Some(option) = iter_array(&self.config_options).find(|option| option["category"] == category)
        else {
            return false;
        };
        let params = json!({ "sessionId": self.session_id, "configId": option["id"], "value": value });
        self.rpc.send_request(state, request_kind, "session/set_config_option", &params);
        true
    }

    fn send_prompt(&mut self, state: &mut TurnState<'_>, prompt_text: &str, steer: Option<Steer>) {
        let params =
            json!({ "sessionId": self.session_id, "prompt": [{ "type": "text", "text": prompt_text }] });
        self.rpc.send_request(state, RequestKind::Prompt(steer), "session/prompt", &params);
        self.is_prompted = true;
    }

    /// Marks the prompt as delivered at the first response, because ACP has no acknowledgements.
    fn acknowledge_prompt(&mut self, state: &mut TurnState<'_>) {
        if !self.is_responding {
            self.is_responding = true;
            state.mark_prompt_delivered();
        }
    }

    fn handle_prompt_response(&mut self, state: &mut TurnState<'_>, steer: Option<&Steer>, result: &Value) {
        self.acknowledge_prompt(state);
        self.flush_message(state);
        if let Some(steer) = steer {
            state.mark_steer_delivered(steer);
        }
        let tokens = |name: &str| as_u64_or_zero(&result["usage"][name]);
        state.usage_report.usage = Usage {
            input_tokens: tokens("inputTokens"),
            cached_tokens: tokens("cachedReadTokens"),
            output_tokens: tokens("outputTokens"),
            cost: None,
        };
        match as_str_or_empty(&result["stopReason"]) {
            _ if !self.rpc.is_idle() => {}
            "end_turn" => {
                state.finish(classify_last_message(&state.last_message).unwrap_or(TurnStatus::Completed), "");
            }
            "cancelled" => state.finish(TurnStatus::Crashed, ""),
            reason => {
                state.finish(TurnStatus::Failed, &format!("{}\n[stop reason: {reason}]", state.last_message));
            }
        }
    }

    fn handle_update(&mut self, state: &mut TurnState<'_>, update: &Value) {
        match as_str_or_empty(&update["sessionUpdate"]) {
            "agent_message_chunk" => {
                self.acknowledge_prompt(state);
                state.write_transcript(EntryKind::Delta, as_str_or_empty(&update["content"]["text"]));
                self.message.push_str(as_str_or_empty(&update["content"]["text"]));
                if self.message.len() > MAX_MESSAGE_BYTES {
                    self.flush_message(state);
                }
            }
            "tool_call" | "tool_call_update" => {
                self.acknowledge_prompt(state);
                self.flush_message(state);
                self.handle_tool_call(state, update);
            }
            "usage_update" if update["cost"]["currency"] == "USD" => {
                state.usage_report.conversation_cost = as_microdollars(&update["cost"]["amount"]);
            }
            _ => {}
        }
    }

    fn handle_tool_call(&mut self, state: &mut TurnState<'_>, call: &Value) {
        let id = as_str_or_empty(&call["toolCallId"]);
        let status = as_str_or_empty(&call["status"]);
        // The title of a pending call may be only the tool's name.
        if status != "pending" && call["title"].is_string() && self.logged_call_ids.insert(id.to_owned()) {
            state.write_transcript(EntryKind::Call, as_str_or_empty(&call["title"]));
        }
        if matches!(status, "completed" | "failed") {
            for part in iter_array(&call["content"]) {
                state.write_transcript(EntryKind::Output, as_str_or_empty(&part["content"]["text"]));
            }
            state.pending_calls.remove(id);
        } else if call["sessionUpdate"] == "tool_call" {
            state.pending_calls.insert(id.to_owned());
        }
    }

    fn flush_message(&mut self, state: &mut TurnState<'_>) {
        if !self.message.is_empty() {
            state.write_transcript(EntryKind::Message, &std::mem::take(&mut self.message));
        }
    }
}

fn build_mcp_server_config(name: &str, server: &McpServer) -> Value {
    match server {
        McpServer::Command(line) => {
            json!({ "name": name, "command": line.argv().0, "args": line.argv().1, "env": [] })
        }
        McpServer::Url(url) => json!({ "name": name, "type": "http", "url": url, "headers": [] }),
    }
}

fn handle_permission_request(state: &mut TurnState<'_>, id: &Value, params: &Value) {
    let is_allowed = state.turn.permissions == Permissions::Auto
        || (params["toolCall"]["kind"] == "execute"
            && is_report_or_read_command(as_str_or_empty(&params["toolCall"]["rawInput"]["command"])))
        || state.check_permission(as_str_or_empty(&params["toolCall"]["title"]));
    let outcome =
        match iter_array(&params["options"]).find(|option| is_allowed && option["kind"] == "allow_once") {
            Some(option) => json!({ "outcome": "selected", "optionId": option["optionId"] }),
            None => json!({ "outcome": "cancelled" }),
        };
    json_rpc::send_response(state, id, &json!({ "outcome": outcome }));
}

/// Returns whether `command` runs only `qd report` or `qd read`. Returns `false` if that is uncertain.
fn is_report_or_read_command(command: &str) -> bool {
    let next_quote_state = |quote, next| match (quote, next) {
        (Some(open), _) if open == next => Some(None),
        (Some('"'), '$' | '`' | '\\' | '!') => None,
        (Some(_), _) => Some(quote),
        (None, '\'' | '"') => Some(Some(next)),
        (None, _) => (next.is_alphanumeric() || " -_.,:=/".contains(next)).then_some(None),
    };
    ["qd report ", "qd read "].iter().any(|start| command.starts_with(start))
        && command.chars().try_fold(None::<char>, next_quote_state) == Some(None)
}

fn classify_error(error: &Value, request_kind: &RequestKind) -> TurnStatus {
    let described_status = classify_error_text(as_str_or_empty(&error["message"]));
    match request_kind {
        _ if error["code"] == 429 || described_status == Some(TurnStatus::RateLimited) => {
            TurnStatus::RateLimited
        }
        _ if error["code"] == AUTHENTICATION_REQUIRED || described_status == Some(TurnStatus::LoggedOut) => {
            TurnStatus::LoggedOut
        }
        RequestKind::Authenticate => TurnStatus::LoggedOut,
        RequestKind::Prompt(_) if matches!(error["code"].as_u64(), Some(500..600)) => {
            TurnStatus::ApiUnavailable
        }
        RequestKind::Prompt(_) => described_status.unwrap_or(TurnStatus::Crashed),
        RequestKind::Initialize | RequestKind::Session | RequestKind::Model | RequestKind::Effort => {
            TurnStatus::Failed
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::replay::{Replay, replay_capture};

    #[test]
    fn transcribes_calls_outputs_and_messages() {
        let Replay { result, entries } = replay_capture::<Acp>(include_str!("../captures/acp-basic.jsonl"));
        assert_eq!(result.status, TurnStatus::Completed);
        assert_eq!(result.usage_report.conversation_cost, Some(11_250));
        assert_eq!(entries[0].0, EntryKind::Call);
        assert!(entries[0].1.starts_with("echo hello"), "{entries:?}");
        assert_eq!(entries[1], (EntryKind::Output, "committed\n".to_owned()));
        assert_eq!(result.last_message, "Done: committed hello.txt.");
    }

    #[test]
    fn only_simple_report_commands_are_preapproved() {
        for command in
            ["qd report done 'Costs $5; really'", "qd report done \"It's (nearly) there\"", "qd read pr 7"]
        {
            assert!(is_report_or_read_command(command), "{command}");
        }
        for command in [
            "qd report done; touch x",
            "qd report done \"$(touch x)\"",
            "qd report done 'a' > x",
            "qd report done\ntouch x",
            "qd report done 'a",
            "qd approve t",
        ] {
            assert!(!is_report_or_read_command(command), "{command}");
        }
    }

    #[test]
    fn detects_authentication_error_from_message() {
        assert_eq!(
            replay_capture::<Acp>(include_str!("../captures/acp-errors.jsonl")).result.status,
            TurnStatus::LoggedOut
        );
    }
}
