//! The user interfaces: the CLI, the board, the HTTP API, MCP and notifications.

mod bad_input;
mod board;
mod http;
mod interactive;
mod mcp;
mod notifications;
mod output;
