//! A JSON-RPC client, shared by the Codex and ACP adapters.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::adapter::{NON_INTERACTIVE_MESSAGE, TurnState};
use super::json::as_str_or_empty;

/// Tracks pending requests, each tagged with a `P`.
pub(super) struct RpcClient<P> {
    last_id: u64,
    pending: HashMap<u64, P>,
}

pub(super) enum IncomingMessage<'a, P> {
    Response(P, Result<&'a Value, &'a Value>),
    Request { id: &'a Value, method: &'a str, params: &'a Value },
    Notification { method: &'a str, params: &'a Value },
}

impl<P> Default for RpcClient<P> {
    fn default() -> Self {
        Self { last_id: 0, pending: HashMap::new() }
    }
}

impl<P> RpcClient<P> {
    pub fn send_request(&mut self, state: &mut TurnState<'_>, request_kind: P, method: &str, params: &Value) {
        self.last_id += 1;
        self.pending.insert(self.last_id, request_kind);
        state.send(&json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }));
    }

    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn parse_message<'a>(&mut self, line: &'a Value) -> Option<IncomingMessage<'a, P>> {
        let params = &line["params"];
        Some(match (line.get("id"), line.get("method").map(as_str_or_empty)) {
            (Some(id), Some(method)) => IncomingMessage::Request { id, method, params },
            (None, method) => IncomingMessage::Notification { method: method?, params },
            (Some(id), None) => IncomingMessage::Response(
                self.pending.remove(&id.as_u64()?)?,
                line.get("error").map_or(Ok(&line["result"]), Err),
            ),
        })
    }
}

pub(super) fn send_notification(state: &mut TurnState<'_>, method: &str, params: &Value) {
    state.send(&json!({ "jsonrpc": "2.0", "method": method, "params": params }));
}

pub(super) fn send_response(state: &mut TurnState<'_>, id: &Value, result: &Value) {
    state.send(&json!({ "jsonrpc": "2.0", "id": id, "result": result }));
}

/// Responds to request `id` with an error. An unanswered request would block the turn.
pub(super) fn reject_request(state: &mut TurnState<'_>, id: &Value) {
    let error = json!({ "code": -32601, "message": NON_INTERACTIVE_MESSAGE });
    state.send(&json!({ "jsonrpc": "2.0", "id": id, "error": error }));
}
