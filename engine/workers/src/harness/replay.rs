//! Test support: replays the captured output of a real harness through an adapter.

use qd_core::run::result::TurnStatus;
use serde_json::{Value, json};

use super::acp::Acp;
use super::adapter::{Adapter, AdapterEvent, AdapterResult, TurnState};
use super::claude::Claude;
use super::codex::Codex;
use crate::protocol::run_spec::TurnSpec;
use crate::transcript::EntryKind;

pub(super) struct Replay {
    pub result: AdapterResult,
    /// The transcript entries after the prompt.
    pub entries: Vec<(EntryKind, String)>,
}

pub(super) fn replay_capture<A: Adapter + Default>(capture: &str) -> Replay {
    let turn = json!({
        "course": { "branch": "b", "target": "main", "tip": "0".repeat(40), "checkout": "/" },
        "harness": { "protocol": "plain", "command": ["x"], "stall_after": "1m" },
        "prompt": "Go", "full_prompt": "Go", "rules": "", "outcomes": [], "steers": [], "grants": [],
        "permissions": "auto", "mcp": {}, "cost": 0, "blind_wait": { "secs": 1, "nanos": 0 },
    });
    let turn: TurnSpec = serde_json::from_value(turn).unwrap();
    let mut adapter = A::default();
    let mut state = TurnState::new(&turn, "/".as_ref(), None);
    adapter.start(&mut state);
    for line in capture.lines() {
        adapter.handle_message(&mut state, &serde_json::from_str(line).unwrap());
    }
    let mut entries = Vec::new();
    for event in state.take_events().into_iter().skip(1) {
        if let AdapterEvent::TranscriptEntry(kind, text) = event {
            entries.push((kind, text));
        }
    }
    Replay { result: state.into_result(TurnStatus::Completed, String::new()), entries }
}

/// Replays `capture` repeatedly, each time with one value replaced by one of an unexpected type or size.
fn assert_handles_unexpected_values<A: Adapter + Default>(capture: &str) {
    fn list_json_pointers(value: &Value, prefix: &str) -> Vec<String> {
        let inner: Vec<_> = match value {
            Value::Object(fields) => fields.iter().map(|(key, item)| (key.clone(), item)).collect(),
            Value::Array(items) => {
                items.iter().enumerate().take(2).map(|(index, item)| (index.to_string(), item)).collect()
            }
            _ => Vec::new(),
        };
        inner
            .iter()
            .flat_map(|(key, item)| list_json_pointers(item, &format!("{prefix}/{key}")))
            .chain([prefix.into()])
            .collect()
    }
    let lines: Vec<_> = capture.lines().collect();
    for (index, line) in lines.iter().enumerate() {
        let message: Value = serde_json::from_str(line).unwrap();
        for pointer in list_json_pointers(&message, "") {
            let unexpected_values = match message.pointer(&pointer) {
                Some(Value::Number(_)) => vec![json!(u64::MAX), json!(i64::MAX), json!(-1e308)],
                _ => vec![json!("é")],
            };
            for value in unexpected_values {
                let mut mutated = message.clone();
                *mutated.pointer_mut(&pointer).unwrap_or(&mut Value::Null) = value;
                let Replay { result, .. } = replay_capture::<A>(
                    &[&lines[..index], &[&mutated.to_string()], &lines[index + 1..]].concat().join("\n"),
                );
                // Values that are written to the log must round-trip.
                let windows = serde_json::to_string(&result.usage_report.windows).unwrap();
                assert_eq!(
                    serde_json::from_str::<Vec<qd_core::quota::Window>>(&windows).unwrap(),
                    result.usage_report.windows
                );
            }
        }
    }
}

#[test]
fn adapters_do_not_panic_on_unexpected_values() {
    assert_handles_unexpected_values::<Claude>(include_str!("captures/claude-quota.jsonl"));
    assert_handles_unexpected_values::<Codex>(include_str!("captures/codex-app-quota-resume.jsonl"));
    assert_handles_unexpected_values::<Acp>(include_str!("captures/acp-basic.jsonl"));
}
