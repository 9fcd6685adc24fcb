//! Sends requests through `gh api`, and interprets the responses.

use std::io;
use std::path::Path;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use qd_core::forge::Repo;
use qd_core::text::{first_line, truncate_chars};
use qd_system::clock;
use qd_system::process::{self, ProcessContext, ProcessOutput};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::attempt_cache::AttemptCache;
use super::graphql::GraphQlResponse;
use super::profile::{PROFILE, invalid_response_error, not_found_error, rejected_error, unreachable_error};
use crate::error::{ForgeError, Result};
use crate::rate_limit::Backoff;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// The exit code of `gh` when it has no token.
const NO_TOKEN_EXIT_CODE: i32 = 4;
const GRAPHQL_ENDPOINT: &str = "graphql";
/// Without this flag, `gh` 2.97 and later withholds a text body that contains terminal escape sequences.
const ALLOW_ESCAPE_SEQUENCES: &str = "--allow-escape-sequences";

pub(super) struct Client {
    host: String,
    backoff: Backoff,
    pub attempts: AttemptCache,
}

struct HttpResponse {
    status: u16,
    headers: String,
    body: String,
}

/// Returns whether `host` is a GitHub host, by its name or because `gh` is logged in to it. Sends no request.
pub(crate) async fn serves_host(host: &str) -> bool {
    let is_known_name = host.starts_with("github.")
        || host.ends_with(".ghe.com")
        || std::env::var("GH_HOST").is_ok_and(|configured_host| configured_host == host);
    if is_known_name {
        return true;
    }
    let output = run_gh(&["config", "get", "--host", host, "user"], b"").await;
    output.is_ok_and(|output| !output.stdout.trim_ascii().is_empty())
}

impl Client {
    pub fn new(host: &str, cache_directory: &Path) -> Self {
        Self {
            host: host.to_owned(),
            backoff: Backoff::new(cache_directory, host),
            attempts: AttemptCache::new(cache_directory, host),
        }
    }

    /// Executes a GraphQL `query`, and returns the response even if it contains errors.
    pub async fn execute_query(&self, query: &str, variables: Value) -> Result<GraphQlResponse> {
        let body = json!({ "query": query, "variables": variables });
        let response = self.send_request("POST", GRAPHQL_ENDPOINT, Some(body)).await?;
        let graphql_response: GraphQlResponse =
            serde_json::from_str(&response.body).map_err(invalid_response_error)?;
        if graphql_response.errors.iter().any(|error| error.kind.starts_with("RATE_LIMIT")) {
            return Err(self.start_backoff(&response));
        }
        self.backoff.clear_if_expired();
        Ok(graphql_response)
    }

    /// Executes `query`, fails on any GraphQL error, and deserializes the data at the JSON `pointer`.
    pub async fn query_at<T: DeserializeOwned>(
        &self,
        query: &str,
        variables: Value,
        pointer: &str,
    ) -> Result<T> {
        let mut response = self.execute_query(query, variables).await?;
        if let Some(error) = response.errors.first() {
            return Err(error.to_forge_error());
        }
        response.take_data(pointer)
    }

    /// Executes the mutation `name`, and discards its result.
    pub async fn execute_mutation(&self, name: &str, input: Value) -> Result<()> {
        self.query_mutation::<Value>(name, input, "clientMutationId").await?;
        Ok(())
    }

    /// Executes the mutation `name`, and deserializes the `fields` of its result.
    pub async fn query_mutation<T: DeserializeOwned>(
        &self,
        name: &str,
        input: Value,
        fields: &str,
    ) -> Result<T> {
        let type_name = format!("{}{}Input", name[..1].to_uppercase(), &name[1..]);
        let mutation = format!("mutation($input: {type_name}!) {{ {name}(input: $input) {{ {fields} }} }}");
        self.query_at(&mutation, json!({ "input": input }), &format!("/{name}")).await
    }

    /// Fetches the JSON at the REST `path` below `repo`.
    pub async fn fetch_json(&self, repo: &Repo, path: &str) -> Result<Value> {
        let response = self.send_request("GET", &format_endpoint(repo, path), None).await?;
        serde_json::from_str(&response.body).map_err(invalid_response_error)
    }

    /// Posts `body` to the REST `path` below `repo`, and discards the response.
    pub async fn post_json(&self, repo: &Repo, path: &str, body: Option<Value>) -> Result<()> {
        self.send_request("POST", &format_endpoint(repo, path), body).await?;
        Ok(())
    }

    /// Fetches the plain text at the REST `path` below `repo`. It can contain terminal escape sequences.
    pub async fn fetch_text(&self, repo: &Repo, path: &str) -> Result<String> {
        let endpoint = format_endpoint(repo, path);
        let mut output = self.run_api(&[&endpoint, ALLOW_ESCAPE_SEQUENCES], b"").await?;
        // An older `gh` rejects the flag before it sends a request, and does not need it.
        if output.stderr.contains(&format!("unknown flag: {ALLOW_ESCAPE_SEQUENCES}")) {
            output = self.run_api(&[&endpoint], b"").await?;
        }
        Ok(self.parse_response(&endpoint, &output)?.body)
    }

    async fn send_request(&self, method: &str, endpoint: &str, body: Option<Value>) -> Result<HttpResponse> {
        let mut args = vec!["--method", method, endpoint];
        if body.is_some() {
            args.extend(["--input", "-"]);
        }
        let input = body.map_or_default(|body| body.to_string());
        let output = self.run_api(&args, input.as_bytes()).await?;
        self.parse_response(endpoint, &output)
    }

    /// Runs `gh api` with `args`, unless a backoff is active.
    async fn run_api(&self, args: &[&str], input: &[u8]) -> Result<ProcessOutput> {
        if let Some(until) = self.backoff.active_until() {
            return Err(ForgeError::RateLimited { forge: PROFILE.display_name, until });
        }
        run_gh(&[&["api", "--include", "--hostname", &self.host], args].concat(), input).await
    }

    fn parse_response(&self, endpoint: &str, output: &ProcessOutput) -> Result<HttpResponse> {
        let stderr = truncate_chars(first_line(&output.stderr), 300);
        // `gh` also exits with 1 on partial errors, so the response is parsed regardless of the exit code.
        let Some(response) = HttpResponse::parse(&String::from_utf8_lossy(&output.stdout)) else {
            return Err(match output.status.code() {
                Some(NO_TOKEN_EXIT_CODE) => self.not_authenticated_error(),
                _ => unreachable_error(stderr),
            });
        };
        match response.status {
            // `gh` withheld or truncated the body. For GraphQL, the body's own `errors` explain the exit code.
            200..300 if !output.status.success() && endpoint != GRAPHQL_ENDPOINT => {
                Err(invalid_response_error(format!("`gh api {endpoint}` failed: {stderr}")))
            }
            200..300 => Ok(response),
            401 => Err(self.not_authenticated_error()),
            403 if response.reports_rate_limit() => Err(self.start_backoff(&response)),
            429 => Err(self.start_backoff(&response)),
            404 | 410 => Err(not_found_error(response.describe_error())),
            500.. => Err(unreachable_error(response.describe_error())),
            _ => Err(rejected_error(response.describe_error())),
        }
    }

    fn start_backoff(&self, response: &HttpResponse) -> ForgeError {
        let until = self.backoff.start(response.get_rate_limit_reset());
        ForgeError::RateLimited { forge: PROFILE.display_name, until }
    }

    fn not_authenticated_error(&self) -> ForgeError {
        ForgeError::NotAuthenticated { client: &PROFILE.client, host: self.host.clone() }
    }
}

impl HttpResponse {
    fn parse(output: &str) -> Option<Self> {
        let status = output.strip_prefix("HTTP/")?.split_whitespace().nth(1)?.parse().ok()?;
        let (headers, body) = output.split_once("\n\r\n")?;
        Some(Self { status, headers: headers.to_owned(), body: body.to_owned() })
    }

    fn describe_error(&self) -> String {
        let body: Value = serde_json::from_str(&self.body).unwrap_or_default();
        format!("{} (HTTP {})", body["message"].as_str().unwrap_or("no error message"), self.status)
    }

    fn reports_rate_limit(&self) -> bool {
        self.get_integer_header("retry-after").is_some() || self.describe_error().contains("rate limit")
    }

    /// Returns when the rate limit ends, if a header states it.
    fn get_rate_limit_reset(&self) -> Option<Timestamp> {
        if let Some(seconds) = self.get_integer_header("retry-after")
            && let Ok(reset_at) = clock::now().checked_add(SignedDuration::from_secs(seconds))
        {
            return Some(reset_at);
        }
        if self.get_integer_header("x-ratelimit-remaining") != Some(0) {
            return None;
        }
        Timestamp::from_second(self.get_integer_header("x-ratelimit-reset")?).ok()
    }

    fn get_integer_header(&self, name: &str) -> Option<i64> {
        let mut headers = self.headers.lines().filter_map(|line| line.split_once(':'));
        let (_, value) = headers.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        value.trim().parse().ok()
    }
}

async fn run_gh(args: &[&str], input: &[u8]) -> Result<ProcessOutput> {
    let mut command = ProcessContext::new("/")
        .without_variables(["CLICOLOR_FORCE", "DEBUG", "GH_DEBUG", "GH_FORCE_TTY"])
        .with_variable("GH_NO_UPDATE_NOTIFIER", "1")
        .with_variable("GH_PROMPT_DISABLED", "1")
        .with_variable("NO_COLOR", "1")
        .build_command(PROFILE.client.name);
    command.args(args);
    process::run_with_input(command, input, REQUEST_TIMEOUT).await.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => ForgeError::ClientNotInstalled { client: &PROFILE.client },
        io::ErrorKind::FileTooLarge => invalid_response_error(error),
        _ => unreachable_error(error.to_string()),
    })
}

fn format_endpoint(repo: &Repo, path: &str) -> String {
    format!("repos/{}/{}/{path}", repo.owner, repo.name)
}
