//! Errors in TOML and JSON files use the format's terms, and name characters that only look like syntax.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use qd_core::diagnostic::{Diagnostic, Source};
use qd_core::watch_header::Header;
use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sample {
    workers: Option<NonZeroUsize>,
    port: u16,
    share: f64,
    enabled: bool,
    path: PathBuf,
    names: Vec<String>,
    env: BTreeMap<String, String>,
    nested: Option<Box<Sample>>,
    switch: Option<qd_core::settings::SandboxMode>,
}

fn format_first_problem(result: Result<Sample, Diagnostic>) -> String {
    let problem = &serde_json::json!(result.unwrap_err())[0];
    let message = problem["message"].as_str().unwrap();
    problem["help"].as_str().map_or(message.to_owned(), |help| format!("{message}; {help}"))
}

#[test]
fn toml_errors_name_no_rust_types() {
    for (text, expected) in [
        ("workers = '4'", r#"invalid type: string "4", expected an integer of 1 or more; remove the quotes"#),
        ("workers = 0", "invalid value: integer `0`, expected an integer of 1 or more"),
        ("port = 1.5", "invalid type: number `1.5`, expected an integer from 0 to 65535"),
        ("share = []", "invalid type: array, expected a number"),
        ("enabled = 'true'", r#"invalid type: string "true", expected true or false; remove the quotes"#),
        ("path = {}", "invalid type: table, expected a path"),
        ("names = 'a, expected b'", r#"invalid type: string "a, expected b", expected an array"#),
        ("env = 1", "invalid type: integer `1`, expected a table"),
        ("nested = true", "invalid type: boolean `true`, expected a table"),
        ("nested = 2020-01-01", "invalid type: date or time, expected a table"),
        ("switch = false", "invalid type, expected a string"),
    ] {
        assert_eq!(format_first_problem(Source::new("file", text).parse()), expected, "{text}");
    }
}

#[test]
fn toml_syntax_errors_name_lookalike_characters() {
    for (text, expected) in [
        ("port\u{a0}= 4", "unexpected no-break space (U+00A0); replace it with an ordinary space"),
        ("port = 4\u{200b}", "unexpected invisible character (U+200B); delete it"),
        ("path = “a”", "unexpected typographic quote (U+201C); replace it with a straight quote"),
        ("path = \"a”", "unexpected typographic quote (U+201D); replace it with a straight quote"),
    ] {
        assert_eq!(format_first_problem(Source::new("file", text).parse()), expected, "{text}");
    }
}

#[test]
fn lookalike_in_a_string_or_comment_is_not_blamed() {
    let problem = format_first_problem(Source::new("file", "path = 'a\u{a0}b' c # “d”").parse());
    assert!(!problem.contains("U+"), "{problem}");
}

#[test]
fn json_errors_use_json_terms() {
    for (text, expected) in [
        (r#"{"nested": 1}"#, "invalid type: integer `1`, expected an object"),
        (r#"{"names": {}}"#, "invalid type: object, expected an array"),
        (r#"{"prot": 1}"#, "unknown key `prot`; did you mean `port`?"),
        ("{\"port\":\u{a0}1}", "unexpected no-break space (U+00A0); replace it with an ordinary space"),
    ] {
        assert_eq!(format_first_problem(Source::new("file", text).parse_json()), expected, "{text}");
    }
}

#[test]
fn invisible_characters_do_not_hide_a_watch_header_key() {
    let header =
        Header::parse("#!/bin/sh\n#\u{a0}schedule\u{a0}: 0 0 * * *\n# enabled\u{200b}: false\n").unwrap();
    assert!(!header.enabled);
}
