//! Calls the tools of `qd mcp` through the official client.

use serde_json::Value;

use super::{TestEnvironment, as_array, as_str, run_with_input, tools};

pub struct McpSession {
    /// The tools that the server lists.
    pub tools: Vec<Value>,
    /// The result of each call, in order.
    pub results: Vec<ToolResult>,
}

pub struct ToolResult {
    pub is_error: bool,
    pub text: String,
}

impl TestEnvironment {
    /// Makes `calls`, an array of `[name, arguments]` pairs, in one session.
    pub fn call_tools(&self, calls: &Value) -> McpSession {
        let mut client = self.build_command(tools::find_node());
        client.arg(tools::script_path("mcp-client.mjs")).arg(env!("CARGO_BIN_EXE_qd"));
        let output = run_with_input(client, &calls.to_string());
        let session: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        let parse_result = |result: &Value| ToolResult {
            is_error: result["isError"] == true,
            text: as_str(&result["content"][0]["text"]).to_owned(),
        };
        McpSession {
            tools: as_array(&session["tools"]).to_vec(),
            results: as_array(&session["results"]).iter().map(parse_result).collect(),
        }
    }
}
