//! Lenient accessors for the JSON that harnesses print. A value of an unexpected type is not an error.

use jiff::Timestamp;
use serde_json::Value;

/// Converts an amount in dollars to millionths of a dollar.
pub(super) fn as_microdollars(dollars: &Value) -> Option<u64> {
    dollars.as_f64().map(|dollars| (dollars * 1e6).round() as u64)
}

pub(super) fn as_str_or_empty(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn as_u64_or_zero(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

pub(super) fn iter_array(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(super) fn as_timestamp(seconds: &Value) -> Option<Timestamp> {
    Timestamp::from_second(seconds.as_i64()?).ok()
}
