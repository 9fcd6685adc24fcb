//! The HTTP layer of the fake: outages, REST endpoints, and dispatch to GraphQL.

use axum::Json;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{FakeGitHub, Outage, graphql};

pub fn handle_request(github: &mut FakeGitHub, method: &Method, path: &str, body: &Value) -> Response {
    // An Enterprise host has these prefixes.
    let path = path.trim_start_matches("/api/v3").trim_start_matches("/api");
    github.requests.push(format!("{method} {path}"));
    let error_response = |status, message| (status, Json(json!({ "message": message }))).into_response();
    match github.outage {
        Some(Outage::RateLimit) => {
            let reset = (qd_system::clock::now().as_second() + 1800).to_string();
            let errors =
                json!({ "errors": [{ "type": "RATE_LIMITED", "message": "API rate limit exceeded" }] });
            return ([("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", &reset)], Json(errors))
                .into_response();
        }
        Some(Outage::BadGateway) => return (StatusCode::BAD_GATEWAY, "<html>Unicorn</html>").into_response(),
        Some(Outage::Timeout) => {
            return Json(json!({ "errors": [{ "message": "Something went wrong." }] })).into_response();
        }
        Some(Outage::BadCredentials) => return error_response(StatusCode::UNAUTHORIZED, "Bad credentials"),
        Some(Outage::Partial(_)) | None => {}
    }
    let parts: Vec<_> = path.trim_start_matches("/repos/acme/web").split('/').skip(1).collect();
    match (method.as_str(), &parts[..]) {
        // The daemon was killed before it wrote the request body to `gh`.
        ("POST", ["graphql"]) if body.is_null() => {
            error_response(StatusCode::BAD_REQUEST, "Problems parsing JSON")
        }
        ("POST", ["graphql"]) => Json(graphql::execute(github, body)).into_response(),
        ("GET", ["collaborators", login, "permission"]) => {
            Json(json!({ "permission": if github.writers.contains(login) { "write" } else { "read" } }))
                .into_response()
        }
        ("GET", ["actions", "jobs", job]) => {
            Json(json!({ "run_attempt": if github.has_matrix { 1 } else { job.parse().unwrap() } }))
                .into_response()
        }
        ("GET", ["actions", "jobs", job, "logs"]) => {
            // The Actions runner colours each line of a `run:` step.
            format!("2027-01-02T03:04:04.0000000Z \u{1b}[36;1mmake test\u{1b}[0m\n2027-01-02T03:04:05.0000000Z ##[error]job {job}: expected 2, got 3\n2027-01-02T03:04:06.0000000Z Cleaning up\n").into_response()
        }
        ("POST", ["actions", "runs", _, "rerun-failed-jobs"]) => {
            (StatusCode::CREATED, Json(json!({}))).into_response()
        }
        ("POST", ["pulls", number, "requested_reviewers"]) => {
            github.pr_mut(number.parse().unwrap()).reviewers = body.clone();
            (StatusCode::CREATED, Json(json!({}))).into_response()
        }
        _ => error_response(StatusCode::NOT_FOUND, "Not Found"),
    }
}
