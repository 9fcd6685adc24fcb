//! A scripted model on loopback, which implements the streaming Messages and Responses APIs.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{TestEnvironment, as_str, tools, write_file};

/// One reply of the model.
pub enum ModelResponse {
    Text(&'static str),
    ShellCall(&'static str),
    /// A call of one of the mate's tools.
    ToolCall(&'static str, Value),
    HttpError(StatusCode),
    /// A subscription rate limit that resets after this many seconds.
    RateLimit(i64),
}

#[derive(Default)]
struct ModelState {
    responses: VecDeque<ModelResponse>,
    requests: Vec<Value>,
    /// The suffix that the bearer token must have. An empty suffix accepts any token.
    required_token_suffix: String,
}

#[derive(Clone, Default)]
pub struct FakeModel(Arc<Mutex<ModelState>>);

impl FakeModel {
    /// Starts a model, and installs the real `harness`, connected to it, as the environment's only harness.
    pub fn start(
        harness: &str,
        env: &mut TestEnvironment,
        responses: impl IntoIterator<Item = ModelResponse>,
    ) -> Self {
        let model = Self::default();
        model.0.lock().unwrap().responses.extend(responses);
        let router = Router::new()
            .route("/v1/messages", post(handle_request))
            .route("/v1/responses", post(handle_request))
            .with_state(model.clone());
        let url = super::serve_on_loopback(router);
        env.install_program(&tools::find_harness(harness));
        let path_in_root = |name: &str| env.root.join(name).display().to_string();
        let (mut variables, flag_variables): (_, &[&str]) = match harness {
            "claude" => (
                vec![
                    ("ANTHROPIC_BASE_URL", url),
                    ("CLAUDE_CODE_OAUTH_TOKEN", "dummy".into()),
                    ("CLAUDE_CONFIG_DIR", path_in_root("user/.claude")),
                    ("CLAUDE_CODE_TMPDIR", path_in_root("tmp")),
                    ("CLAUDE_CODE_MAX_RETRIES", "0".into()),
                ],
                &["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"],
            ),
            "codex" => {
                write_file(&env.root.join("user/.codex/config.toml"), &build_codex_config(&url));
                (Vec::new(), &["DUMMY_KEY"])
            }
            _ => (
                vec![
                    ("OPENCODE_CONFIG_CONTENT", build_opencode_config(&url).to_string()),
                    ("npm_config_offline", "true".into()),
                ],
                &[
                    "OPENCODE_DISABLE_AUTOUPDATE",
                    "OPENCODE_DISABLE_MODELS_FETCH",
                    "OPENCODE_DISABLE_DEFAULT_PLUGINS",
                    "OPENCODE_DISABLE_LSP_DOWNLOAD",
                ],
            ),
        };
        variables.push(("SHELL", path_in_root("bin/bash")));
        variables.extend(flag_variables.iter().map(|name| (*name, "1".into())));
        env.variables.extend(variables.into_iter().map(|(name, value)| (name.to_owned(), value)));
        model
    }

    /// Returns the requests that received a scripted response.
    pub fn requests(&self) -> Vec<Value> {
        self.0.lock().unwrap().requests.clone()
    }

    pub fn require_token(&self, token: &str) {
        token.clone_into(&mut self.0.lock().unwrap().required_token_suffix);
    }
}

fn build_codex_config(url: &str) -> String {
    format!(
        "model = 'gpt-5.5'\nmodel_provider = 'scripted'\ncheck_for_update_on_startup = false\nanalytics.enabled = false\n\
         features = {{ plugins = false, apps = false, enable_request_compression = false }}\n\
         [model_providers.scripted]\nname = 'scripted'\nbase_url = '{url}/v1'\n\
         env_key = 'DUMMY_KEY'\nwire_api = 'responses'\nrequest_max_retries = 0\nstream_max_retries = 0\n"
    )
}

fn build_opencode_config(url: &str) -> Value {
    let model =
        json!({ "limit": { "context": 200_000, "output": 8000 }, "cost": { "input": 3, "output": 15 } });
    let provider = json!({ "npm": "@ai-sdk/anthropic", "options": { "baseURL": format!("{url}/v1"), "apiKey": "dummy" }, "models": { "small": model, "large": model } });
    json!({
        "model": "scripted/small", "small_model": "scripted/small", "autoupdate": false, "share": "disabled",
        "enabled_providers": ["scripted"], "provider": { "scripted": provider }, "permission": { "bash": "ask" },
    })
}

async fn handle_request(
    State(model): State<FakeModel>,
    uri: Uri,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let mut state = model.0.lock().unwrap();
    let token = headers.get(header::AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
    // A request without tools is not part of a conversation. It asks for a title or a routing rule.
    let has_tools = request["tools"].as_array().is_some_and(|tools| !tools.is_empty());
    let is_conversation = has_tools && !request.to_string().contains("Do not do the task");
    let response = if !token.ends_with(state.required_token_suffix.as_bytes()) {
        ModelResponse::HttpError(StatusCode::UNAUTHORIZED)
    } else if is_conversation {
        state.requests.push(request.clone());
        state.responses.pop_front().unwrap_or(ModelResponse::HttpError(StatusCode::BAD_REQUEST))
    } else {
        ModelResponse::Text("chore: it is mechanical")
    };
    let response = match response {
        ModelResponse::HttpError(status) => return (
            status,
            Json(json!({ "type": "error", "error": { "type": "api_error", "message": "Scripted refusal" } })),
        )
            .into_response(),
        ModelResponse::RateLimit(seconds) => {
            return build_rate_limit_response(qd_system::clock::now().as_second() + seconds);
        }
        response => response,
    };
    let number = state.requests.len();
    let events = if uri.path() == "/v1/responses" {
        build_responses_api_events(number, &response)
    } else {
        build_messages_api_events(number, &response, &request)
    };
    let body = events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", as_str(&event["type"])))
        .collect::<Vec<_>>()
        .concat();
    ([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()
}

fn build_rate_limit_response(reset: i64) -> Response {
    let reset_at = reset.to_string();
    let unified = [
        ("status", "rejected"),
        ("reset", &reset_at),
        ("representative-claim", "five_hour"),
        ("5h-utilization", "1.0"),
        ("5h-reset", &reset_at),
    ];
    let codex = [("used-percent", "100"), ("window-minutes", "300"), ("reset-at", &reset_at)];
    let headers = (unified
        .map(|(name, value)| (format!("anthropic-ratelimit-unified-{name}"), value.to_owned()))
        .into_iter())
    .chain(codex.map(|(name, value)| (format!("x-codex-primary-{name}"), value.to_owned())));
    let error = json!({ "type": "error", "error": { "type": "usage_limit_reached", "message": "Scripted limit", "resets_at": reset } });
    (StatusCode::TOO_MANY_REQUESTS, AppendHeaders(headers), Json(error)).into_response()
}

fn build_messages_api_events(number: usize, response: &ModelResponse, request: &Value) -> Vec<Value> {
    let build_tool_call = |name_suffix: &str, input: &Value| {
        let mut names = request["tools"].as_array().into_iter().flatten().map(|tool| as_str(&tool["name"]));
        let name = names
            .find(|name| name.to_lowercase().rsplit("__").next() == Some(name_suffix))
            .expect("the request must list the scripted tool");
        (
            json!({ "type": "tool_use", "id": format!("toolu_{number}"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        )
    };
    let (block, delta, stop_reason) = match response {
        ModelResponse::Text(content) => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": content }),
            "end_turn",
        ),
        ModelResponse::ShellCall(command) => {
            build_tool_call("bash", &json!({ "command": command, "description": "Scripted" }))
        }
        ModelResponse::ToolCall(name, input) => build_tool_call(name, input),
        ModelResponse::HttpError(_) | ModelResponse::RateLimit(_) => {
            unreachable!("an error response has no events")
        }
    };
    let usage = json!({ "input_tokens": 100, "output_tokens": 10 });
    let message = json!({ "id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": request["model"], "content": [], "usage": usage });
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}

fn build_responses_api_events(number: usize, response: &ModelResponse) -> Vec<Value> {
    let item = match response {
        ModelResponse::ToolCall(..) | ModelResponse::HttpError(_) | ModelResponse::RateLimit(_) => {
            unreachable!("only text and shell calls are scripted for Codex")
        }
        ModelResponse::Text(content) => {
            json!({ "type": "message", "id": format!("msg_{number}"), "role": "assistant", "content": [{ "type": "output_text", "text": content }] })
        }
        ModelResponse::ShellCall(content) => {
            let mut arguments = json!({ "cmd": content, "yield_time_ms": 30_000 });
            // Codex requests permission only when the model does.
            if content.ends_with("# ask") {
                arguments["sandbox_permissions"] = "require_escalated".into();
                arguments["justification"] = "Scripted".into();
            }
            let arguments = arguments.to_string();
            json!({ "type": "function_call", "call_id": format!("call_{number}"), "name": "exec_command", "arguments": arguments })
        }
    };
    let id = format!("resp_{number}");
    let usage = json!({ "input_tokens": 100, "output_tokens": 10, "total_tokens": 110 });
    vec![
        json!({ "type": "response.created", "response": { "id": id } }),
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
        json!({ "type": "response.completed", "response": { "id": id, "usage": usage } }),
    ]
}
