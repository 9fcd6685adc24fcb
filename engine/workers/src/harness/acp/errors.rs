//! Classifies an ACP agent's failures by their text, since the protocol has no codes for a usage limit or an outage.

use qd_core::run::result::TurnStatus;

const LIMIT_PHRASES: [&str; 6] =
    ["rate limit", "rate_limit", "usage limit", "quota", "too many requests", "resource_exhausted"];
const AUTHENTICATION_PHRASES: [&str; 4] = ["authenticat", "unauthorized", "log in", "api key"];
const OUTAGE_PHRASES: [&str; 14] = [
    "overloaded",
    "service unavailable",
    "bad gateway",
    "gateway timeout",
    "internal server error",
    "connection error",
    "fetch failed",
    "econnrefused",
    "econnreset",
    "enotfound",
    "etimedout",
    "[unavailable]",
    "[aborted]",
    "[deadline_exceeded]",
];

/// Returns the status that the error text `message` describes, if it is a usage limit, an authentication error or an outage.
pub(super) fn classify_error_text(message: &str) -> Option<TurnStatus> {
    let message = message.to_lowercase();
    let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    if contains_any(&LIMIT_PHRASES) {
        Some(TurnStatus::RateLimited)
    } else if contains_any(&AUTHENTICATION_PHRASES) {
        Some(TurnStatus::LoggedOut)
    } else if contains_any(&OUTAGE_PHRASES) {
        Some(TurnStatus::ApiUnavailable)
    } else {
        None
    }
}

/// Returns the failure that ends `message`, the last message of a turn whose stop reason is `end_turn`.
///
/// Cursor appends its errors to the model's text, and then ends the turn normally. Only the last line that is not a
/// stack frame is matched, from its start, so that prose about an error is not taken for one.
pub(super) fn classify_last_message(message: &str) -> Option<TurnStatus> {
    let is_stack_frame = |line: &str| line.starts_with([' ', '\t']) && line.trim_start().starts_with("at ");
    let last_line =
        message.lines().rfind(|line| !line.trim().is_empty() && !is_stack_frame(line))?.trim_end();
    match last_line {
        "Upgrade your plan to continue" => return Some(TurnStatus::RateLimited),
        "Please sign in to continue" => return Some(TurnStatus::LoggedOut),
        "Something went wrong communicating with the server. Please try again." => {
            return Some(TurnStatus::ApiUnavailable);
        }
        _ => {}
    }
    let (error_class, detail) = last_line.strip_prefix("Error: ")?.split_once(": ")?;
    match error_class {
        "RetriableError" => classify_error_text(detail).or(Some(TurnStatus::ApiUnavailable)),
        "ConnectError" | "NonRetriableError" | "ActionRequiredError" => classify_error_text(detail),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trailing_error_determines_the_status() {
        for (error, expected) in [
            (
                "Error: RetriableError: [canceled] http/2 stream closed\n    at run (index.js:1)",
                TurnStatus::ApiUnavailable,
            ),
            ("Error: ConnectError: [aborted] aborted", TurnStatus::ApiUnavailable),
            (
                "Something went wrong communicating with the server. Please try again.",
                TurnStatus::ApiUnavailable,
            ),
            ("Error: RetriableError: [resource_exhausted] Error", TurnStatus::RateLimited),
            ("Upgrade your plan to continue", TurnStatus::RateLimited),
            ("Error: ConnectError: [unauthenticated] Error", TurnStatus::LoggedOut),
            ("Please sign in to continue", TurnStatus::LoggedOut),
        ] {
            assert_eq!(
                classify_last_message(&format!("Next, the tests.\n\n{error}\n")),
                Some(expected),
                "{error}"
            );
        }
    }

    #[test]
    fn quoted_error_is_not_a_failure() {
        for message in [
            "I added a rate limit.",
            "The log had:\n```\nError: RetriableError: [unavailable]\n```",
            "Error: RetriableError: [unavailable]\nThat error is now retried.",
            "The banner now says: Upgrade your plan to continue",
            "Error: TypeError: quota is undefined",
        ] {
            assert_eq!(classify_last_message(message), None, "{message}");
        }
    }
}
