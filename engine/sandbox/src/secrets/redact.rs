//! Removes credentials from variables and config files, and preserves other settings, such as mirrors.

use std::sync::LazyLock;

use qd_core::names::VariableName;
use qd_core::text::redact_url_credentials;
use qd_system::process::ProcessContext;
use regex_lite::{Captures, Regex};

use crate::defaults::DEFAULTS;

/// Returns the inherited variables that hold secrets, each with its redacted URL, or `None` to remove it.
pub(crate) fn find_secret_variables(
    context: &ProcessContext,
    is_allowed: impl Fn(&str) -> bool,
) -> Vec<(String, Option<String>)> {
    let mut changes = Vec::new();
    for (name, value) in context.inherited_variables() {
        let Ok(name) = name.into_string() else { continue };
        // Without proxy credentials, the model API would be unreachable.
        if is_allowed(&name) || name.to_lowercase().ends_with("_proxy") {
            continue;
        }
        let value = value.to_string_lossy();
        let redacted = redact_url_credentials(&value);
        if DEFAULTS.secret_variables.matches(&name) || has_password(&redacted) || TOKEN.is_match(&redacted) {
            changes.push((name, None));
        } else if redacted != value {
            changes.push((name, Some(redacted)));
        }
    }
    changes
}

/// Returns whether `value` is a URL with a password, such as `postgres://user:password@host`.
fn has_password(value: &str) -> bool {
    let authority = value.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    authority
        .and_then(|authority| authority.split_once('@'))
        .is_some_and(|(user_info, _)| user_info.contains(':'))
}

/// Matches forge and registry tokens, which are recognizable by their prefix under any key.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(?:(?:gh[pousr]|npm)_[A-Za-z0-9]{36,}|github_pat_\w{36,}|(?:glpat-|pypi-Ag)[\w.-]{20,})")
        .expect("the pattern is valid")
});

/// Matches a secret's key and value in INI, TOML, YAML, XML or shell syntax.
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    const KEY: &str = r"(?:token|password|passphrase|secret|secret_?key|api_?key|[._-]key|[._-]pass|smtppass|_auth|authident|extraheader)";
    const QUOTED: &str = r#""(?:\\.|[^"\\])*"|'[^'\n]*'"#;
    let forms = [
        format!(r"(<\w*{KEY}>|<name>[\w-]*(?:{KEY}|authorization)</name>\s*<value>)([^<]*)"),
        format!(r#"({KEY}["']?[ \t]*[=:][ \t]*|{KEY}" +)({QUOTED})"#),
        // An unquoted value extends to the end of the line, or of the word if nested in another value.
        format!(
            r#"(^[^\s=]*{KEY}[ \t]*[=:][ \t]*|^[ \t]+[^\s=]*{KEY}[ \t]*[=:][ \t]*)([^\s"'](?:\\\r?\n|[^\r\n])*)"#
        ),
        format!(r#"({KEY}=)([^\s;"'\\]+)"#),
    ];
    Regex::new(&format!("(?ims){}", forms.join("|"))).expect("the pattern is valid")
});

/// Returns `settings` without credentials. A value that refers to a variable in `allowed` is preserved.
pub(super) fn redact(settings: &str, allowed: &[VariableName]) -> String {
    let redact_match = |captures: &Captures<'_>| {
        let mut parts = captures.iter().skip(1).flatten().map(|part| part.as_str());
        let key = parts.next().unwrap_or_default();
        let value = parts.next().unwrap_or_default();
        if allowed.iter().any(|name| value.contains(&format!("${{{name}}}"))) {
            captures[0].to_owned()
        } else if value.starts_with(['"', '\'']) {
            format!("{key}\"\"")
        } else {
            key.to_owned()
        }
    };
    redact_url_credentials(&TOKEN.replace_all(&SECRET.replace_all(settings, redact_match), ""))
}

/// Returns the paths that a git config file includes, conditionally or not.
pub(super) fn parse_git_includes(settings: &str) -> impl Iterator<Item = &str> {
    let sections = settings.split('[').filter(|section| section.starts_with("include"));
    let values = sections
        .flat_map(str::lines)
        .filter_map(|line| line.split_once('=').filter(|(key, _)| key.trim() == "path"));
    values.map(|(_, value)| value.trim().trim_matches('"'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redaction_removes_credentials_and_preserves_syntax() {
        for (input, redacted) in [
            ("//npm.example/:_authToken=X\r\n_auth = X y\n", "//npm.example/:_authToken=\r\n_auth = \n"),
            ("  npmAuthToken: X\n\"//a/:_authToken\" \"X\"", "  npmAuthToken: \n\"//a/:_authToken\" \"\""),
            ("own = { index = \"i\", token = \"X\" }", "own = { index = \"i\", token = \"\" }"),
            ("\textraheader = AUTHORIZATION: X \\\n X\n[a]", "\textraheader = \n[a]"),
            ("helper = \"!f() { echo password=X; }; f\"", "helper = \"!f() { echo password=; }; f\""),
            ("<id>a</id><password>\nX\n</password>", "<id>a</id><password></password>"),
            ("gpr.user=me\ngpr.key=X\n\tsmtpPass = X", "gpr.user=me\ngpr.key=\n\tsmtpPass = "),
            ("<name>Private-Token</name>\n<value>X</value>", "<name>Private-Token</name>\n<value></value>"),
            (&format!("mine = 'ghp_{}'", "x".repeat(36)), "mine = ''"),
            ("index-url = https://me:X@pypi.example/", "index-url = https://pypi.example/"),
            ("a:_authToken=${MINE}\nb:_authToken=${OTHER}", "a:_authToken=${MINE}\nb:_authToken="),
        ] {
            assert_eq!(redact(input, &["MINE".parse().unwrap()]), redacted);
        }
        let harmless = "registry=https://npm.example/\nalways-auth=true\nbypass = true\nsigningKey = A\n\tsecrets = \"!f() { \\\n}; f\"\n";
        assert_eq!(redact(harmless, &[]), harmless);
    }
}
