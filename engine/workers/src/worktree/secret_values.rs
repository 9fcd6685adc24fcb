//! Decides which values in a configuration file are secrets.

use std::sync::LazyLock;

use regex_lite::Regex;

/// Words in a key that mark its value as a secret.
const SECRET_WORDS: &str = "apikey auth authorization credential credentials key pass passphrase passwd password pwd salt secret secrets token";
/// Last words of a key whose value only describes or identifies something.
const DESCRIPTIVE_WORDS: &str = "algorithm audience commit dir domain email endpoint expiration expiry file header host id issuer method mode name path prefix provider region release sha timeout ttl type uri url user username version";
/// Words of default values and placeholders.
const PLACEHOLDER_WORDS: &str = "a access admin api change changeit changeme default dev development disabled dummy enabled example fake false guest here insecure jwt key local localhost me minioadmin my mysql no none null off on optional pass password placeholder postgres redis replace required root sample secret test testing this todo token true user yes your";
/// Shorter values also occur by chance, so only their whole assignment is searched for.
const MIN_STANDALONE_LENGTH: usize = 8;
/// The same for a value of only letters or only digits, which may be a word or a number.
const MIN_STANDALONE_WORD_LENGTH: usize = 12;
/// Minimum length of the run of letters and digits that makes a value count as randomly generated.
const MIN_RANDOM_LENGTH: usize = 20;
/// The first line of every unencrypted OpenSSH key starts with this.
const OPENSSH_HEADER: &str = "b3BlbnNzaC1rZXktdjE";

/// `key = value` or `key: value`, in dotenv, INI, TOML, YAML, JSON or shell syntax.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([A-Za-z_][\w.-]*)["']?[ \t]*(?:=|:[ \t]|:\B|=>)[ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\s"'{\[]\S*))"#)
        .expect("the pattern is valid")
});
static URL_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"://[^\s:/@]*:([^\s/@]+)@").expect("the pattern is valid"));
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[A-Z]?[a-z]+|[A-Z]+").expect("the pattern is valid"));

/// Returns the strings in `text` that no commit may contain.
pub(super) fn find_secret_values(text: &str) -> Vec<&str> {
    let mut secrets = Vec::new();
    if !text.trim().contains(|c: char| c.is_whitespace() || "=:/".contains(c))
        && is_password_like(text.trim())
    {
        secrets.push(text.trim());
    }
    for line in text.lines() {
        for url in URL_PASSWORD.captures_iter(line) {
            secrets.extend(select_search_text(
                url.get(1).map_or("", |group| group.as_str()),
                url.get(0).map_or("", |group| group.as_str()),
            ));
        }
        let mut public_values = Vec::new();
        for assignment in ASSIGNMENT.captures_iter(line) {
            let mut groups = assignment.iter().flatten().map(|group| group.as_str());
            let (Some(whole), Some(key), Some(value)) = (groups.next(), groups.next(), groups.next()) else {
                continue;
            };
            let key_words = split_words(key);
            let is_public = key_words.iter().any(|word| word == "public" || word == "publishable");
            let last_word = key_words.last().map_or("", String::as_str);
            // The URL of a webhook holds its token.
            if is_public || (is_listed(DESCRIPTIVE_WORDS, last_word) && !value.contains("://")) {
                public_values.push(value);
            } else if key_words.iter().any(|word| is_secret_word(word)) && !value.contains("://") {
                secrets.extend(select_search_text(value, whole));
            }
        }
        let runs = line.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| is_random(run));
        secrets.extend(runs.filter(|run| !public_values.iter().any(|value| value.contains(run))));
    }
    secrets.sort_unstable();
    secrets.dedup();
    secrets
}

/// Returns what to search commits for: a distinctive `value`, or else the `context` that it is written in.
fn select_search_text<'a>(value: &'a str, context: &'a str) -> Option<&'a str> {
    if is_placeholder(value) {
        return None;
    }
    let is_word = value.bytes().all(|byte| byte.is_ascii_alphabetic())
        || value.bytes().all(|byte| byte.is_ascii_digit());
    let min_length = if is_word { MIN_STANDALONE_WORD_LENGTH } else { MIN_STANDALONE_LENGTH };
    Some(if value.len() >= min_length { value } else { context })
}

fn is_placeholder(value: &str) -> bool {
    let is_reference =
        ["${", "$(", "<", "{{", "./", "../", "~/"].iter().any(|prefix| value.starts_with(prefix));
    let is_path = value.starts_with('/') && !value.contains(|c: char| c.is_ascii_uppercase());
    let digit_count = value.bytes().filter(u8::is_ascii_digit).count();
    let is_filler =
        |word: &String| is_listed(PLACEHOLDER_WORDS, word) || word.bytes().all(|byte| byte == b'x');
    is_reference
        || is_path
        || value.len() < 4
        || (digit_count <= 6 && split_words(value).iter().all(is_filler))
}

/// Whether the only word of a file is likely to be a password, as opposed to a version or a host name.
fn is_password_like(word: &str) -> bool {
    let has_digit = word.contains(|c: char| c.is_ascii_digit());
    has_digit && word.len() >= MIN_STANDALONE_LENGTH && !word.contains('.') && !is_placeholder(word)
}

fn is_random(run: &str) -> bool {
    let changes =
        run.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
    run.len() >= MIN_RANDOM_LENGTH && changes.count() >= 4 && !run.starts_with(OPENSSH_HEADER)
}

fn is_secret_word(word: &str) -> bool {
    is_listed(SECRET_WORDS, word)
        || ["password", "secret", "token"].iter().any(|suffix| word.ends_with(suffix))
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Splits `DB_PASSWORD` or `dbPassword` into lowercase words.
fn split_words(name: &str) -> Vec<String> {
    WORD.find_iter(name).map(|word| word.as_str().to_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_values_are_found_in_common_formats() {
        for (text, expected) in [
            ("export API_KEY=sk-live-4242 # production", "sk-live-4242"),
            ("# PGPASSWORD='correct horse battery'", "correct horse battery"),
            ("DB_PASSWORD=hunter2", "DB_PASSWORD=hunter2"),
            ("DATABASE_URL=postgres://app:tr0ub4dor@db/app", "tr0ub4dor"),
            (r#"{"db":{"clientSecret":"open-sesame-7","port":5432}}"#, "open-sesame-7"),
            ("smtp:\n  password: open-sesame-7\n", "open-sesame-7"),
            ("//registry.example/:_authToken=open-sesame-7", "open-sesame-7"),
            ("HOOK_URL=https://chat.example/T1/a1B2c3D4e5F6g7H8i9J0k1", "a1B2c3D4e5F6g7H8i9J0k1"),
            (
                "-----BEGIN KEY-----\nMIIEv9QIBADANBgkqhkiG9w0BAQEF\n-----END KEY-----",
                "MIIEv9QIBADANBgkqhkiG9w0BAQEF",
            ),
            ("open-sesame-7\n", "open-sesame-7"),
        ] {
            assert_eq!(find_secret_values(text), [expected], "{text}");
        }
    }

    #[test]
    fn ordinary_values_are_not_secrets() {
        for text in [
            "DEBUG=true\nPORT=3000\nHOST=localhost\nNODE_ENV=development",
            "AUTH_ENABLED=true\nTOKEN_TTL=86400\nMAX_TOKENS=4096\nAUTH_URL=http://localhost:3000/auth",
            "DB_PASSWORD=postgres\nDATABASE_URL=postgres://postgres:postgres@localhost:5432/app",
            "API_KEY=your-api-key-here\nSECRET_KEY=${OTHER}\nTOKEN=\nPASSWORD=xxxxxxxx",
            "MODEL=claude-3-5-sonnet-20241022\nKEY_PATH=certs/server.pem\nAUTHOR=Ada-Lovelace",
            "NEXT_PUBLIC_KEY=pk_a1B2c3D4e5F6g7H8i9J0k1\nCLIENT_ID=a1B2c3D4e5F6g7H8i9J0k1",
            "v20.11.0\n",
        ] {
            assert_eq!(find_secret_values(text), [""; 0], "{text}");
        }
    }
}
