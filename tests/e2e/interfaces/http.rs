//! The HTTP API, on loopback.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};
use ureq::http::{Request, Response};

use crate::common::{TestEnvironment, as_str, assert_contains, build_http_agent};

struct ApiClient {
    env: TestEnvironment,
    url: String,
    bearer: String,
}

struct JsonResponse {
    status: u16,
    body: Value,
}

impl ApiClient {
    fn new() -> Self {
        let env = TestEnvironment::without_project();
        env.write_workflow("relay", "start = 'a'\nstates = { a.on.go = 'b', b.on.go = 'c', c.end = 'done' }");
        Self {
            url: as_str(&env.run_qd_json("up")["url"]).to_owned(),
            bearer: format!("Bearer {}", env.run_qd("token")),
            env,
        }
    }

    fn send(&self, path: &str, headers: &[(&str, &str)], body: Option<&str>) -> Response<ureq::Body> {
        let mut request = Request::builder()
            .method(if body.is_some() { "POST" } else { "GET" })
            .uri(format!("{}{path}", self.url));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let agent = build_http_agent();
        agent.run(request.body(body.unwrap_or_default()).unwrap()).unwrap()
    }

    fn send_json(&self, path: &str, body: Option<Value>) -> JsonResponse {
        let response =
            self.send(path, &[("authorization", &self.bearer)], body.map(|body| body.to_string()).as_deref());
        JsonResponse {
            status: response.status().as_u16(),
            body: serde_json::from_reader(response.into_body().into_reader()).unwrap(),
        }
    }

    fn add_task(&self, id: &str) {
        assert_eq!(
            self.send_json("/v1/tasks", Some(json!({ "brief": "Relay", "id": id, "workflow": "relay" })))
                .status,
            200
        );
    }
}

#[test]
fn task_is_created_signalled_and_read() {
    let api = ApiClient::new();
    api.add_task("t");
    let JsonResponse { status, body: task } =
        api.send_json("/v1/tasks/t/signals", Some(json!({ "name": "go", "data": { "n": 1 }, "key": "k" })));
    assert_eq!(status, 200);
    assert_eq!(task["state"], "b");
    assert_eq!(task["status"], "waiting");
    assert_eq!(api.send_json("/v1/tasks/t", None).body, task);
    assert_eq!(api.send_json("/v1/tasks", None).body, json!([task]));
    assert_eq!(api.env.run_qd_json("show t"), task);
}

#[test]
fn task_list_is_paginated() {
    let api = ApiClient::new();
    for id in ["a", "b", "c"] {
        api.add_task(id);
    }
    let response = api.send("/v1/tasks?limit=2", &[("authorization", &api.bearer)], None);
    let next = response.headers()["link"].to_str().unwrap().split(['<', '>']).nth(1).unwrap();
    assert_eq!(api.send_json(next, None).body[0]["id"], "c");
}

#[test]
fn event_stream_resumes_after_last_event() {
    let api = ApiClient::new();
    api.add_task("t");
    let open_stream = |path, resume: &[(&str, &str)]| {
        let response = api.send(path, &[&[("authorization", api.bearer.as_str())], resume].concat(), None);
        let lines = BufReader::new(response.into_body().into_reader()).lines();
        lines.filter_map(|line| serde_json::from_str::<Value>(line.unwrap().strip_prefix("data: ")?).ok())
    };
    let mut live = open_stream("/v1/events?after=2", &[]);
    assert_eq!(live.next().unwrap()["seq"], 3);
    api.env.run_qd("signal t go");
    assert_eq!(live.next().unwrap(), api.env.list_events("t")[2]);
    assert_eq!(open_stream("/v1/events?after=0", &[("last-event-id", "4")]).next().unwrap()["seq"], 5);
    api.env.run_qd("down");
}

#[test]
fn unauthorized_requests_are_rejected() {
    let api = ApiClient::new();
    let token = ("authorization", api.bearer.as_str());
    for path in ["/v1/tasks", "/v1/events", "/v1/status", "/v1/tasks/t/diff"] {
        let get_status = |headers: &[(&str, &str)]| api.send(path, headers, None).status().as_u16();
        assert_eq!(get_status(&[]), 401);
        assert_eq!(get_status(&[("authorization", "Bearer ")]), 401);
        assert_eq!(get_status(&[("authorization", "Bearer none")]), 401);
        assert_eq!(get_status(&[token, ("origin", "http://127.0.0.1:1")]), 403);
        assert_eq!(get_status(&[token, ("host", "example.invalid")]), 403);
    }
    assert_eq!(api.send("/v1/shutdown", &[], Some("")).status(), 401);
}

#[test]
fn bad_request_returns_json_error() {
    let api = ApiClient::new();
    api.add_task("t");
    for (path, body, status, expected_error) in [
        ("/v1/tasks", json!({ "breif": "x" }), 400, "unknown field `breif`"),
        ("/v1/tasks", json!({ "brief": "x", "id": "../x" }), 400, "not a valid task id"),
        ("/v1/tasks", json!({ "brief": "x", "id": "T", "workflow": "relay" }), 409, "already a task"),
        (
            "/v1/tasks",
            json!({ "brief": "x".repeat(300_000), "workflow": "relay" }),
            413,
            "longer than 256 KiB",
        ),
        ("/v1/tasks/u/signals", json!({ "name": "go" }), 404, "no task `u`"),
        ("/v1/tasks/t/signals", json!({ "name": "done" }), 400, "cannot be a signal"),
        ("/v1/tasks/t/approve", json!({}), 409, "not waiting for approval"),
    ] {
        let JsonResponse { status: actual_status, body: error } = api.send_json(path, Some(body));
        assert_contains(as_str(&error["error"]), expected_error);
        assert_eq!(actual_status, status, "{error}");
    }
    assert_eq!(api.env.list_events("").len(), 3);
}

#[test]
fn concurrent_clients_get_their_own_responses() {
    let api = ApiClient::new();
    std::thread::scope(|scope| {
        for client in 0..16 {
            let api = &api;
            scope.spawn(move || {
                for round in 0..10 {
                    let id = format!("t{client}-{round}");
                    api.add_task(&id);
                    api.send_json(
                        "/v1/tasks",
                        Some(json!({ "brief": "Once", "workflow": "relay", "key": "shared" })),
                    );
                    for state in ["b", "c"] {
                        assert_eq!(
                            api.send_json(&format!("/v1/tasks/{id}/signals"), Some(json!({ "name": "go" })))
                                .body["state"],
                            state
                        );
                    }
                }
            });
        }
    });
    assert_eq!(api.env.run_qd_json("verify")["tasks"], 161);
}
