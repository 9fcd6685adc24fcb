//! Pins the JSON of this protocol version, which runners and relays of earlier releases use.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::run_spec::Operation;
use super::{Reply, Request};

/// Asserts that each line of `samples` decodes as a `T`, and encodes as the same JSON value.
pub(crate) fn assert_samples_round_trip<T: Serialize + DeserializeOwned>(samples: &str) {
    for line in samples.lines() {
        let message: T = serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        assert_eq!(serde_json::to_value(message).unwrap(), line.parse::<Value>().unwrap());
    }
}

#[test]
fn requests_keep_their_wire_format() {
    assert_samples_round_trip::<Request>(include_str!("samples/requests.jsonl"));
}

#[test]
fn operations_keep_their_wire_format() {
    assert_samples_round_trip::<Operation>(include_str!("samples/operations.jsonl"));
}

#[test]
fn replies_keep_their_wire_format() {
    assert_samples_round_trip::<Reply>(include_str!("samples/replies.jsonl"));
}
