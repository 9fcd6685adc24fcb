//! The daemon is killed at random times under load.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::common::github::GitHubTestEnvironment;
use crate::common::scenarios::add_idle_task;
use crate::common::{as_array, as_str, wait_until};

/// `QD_KILLS` sets the number of kills. Clients use HTTP, because `qd` would start a daemon of its own.
#[test]
fn random_kills_neither_lose_nor_duplicate_work() {
    let kill_count: u64 = std::env::var("QD_KILLS").map_or(30, |kill_count| kill_count.parse().unwrap());
    let env = GitHubTestEnvironment::new(
        "check = 'true'\nauto-merge = true",
        "mark started $QD_TASK; touch $QD_TASK",
    );
    add_idle_task(&env);
    let url = as_str(&env.run_qd_json("up")["url"]).to_owned();
    let token = format!("Bearer {}", env.run_qd("token"));
    env.run_qd("down");
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let post = |path: &str, body: &Value| {
        let mut reply = agent
            .post(format!("{url}/v1/{path}"))
            .header("authorization", &token)
            .send(body.to_string())
            .ok()?;
        serde_json::from_reader::<_, Value>(reply.body_mut().as_reader()).ok()
    };
    let is_finished = AtomicBool::new(false);
    let sleep_millis = |millis| std::thread::sleep(Duration::from_millis(millis));
    let send_signals = |client| {
        let mut acknowledged_keys = Vec::new();
        let mut number = 0u64;
        while !is_finished.load(Ordering::Relaxed) {
            sleep_millis(5);
            let key = format!("{client}-{number}");
            number += 1;
            if post("tasks/idle/signals", &json!({ "name": "go", "key": key })).is_some() {
                acknowledged_keys.push(key);
            }
        }
        acknowledged_keys
    };
    // Runs tasks one after another. Adding a task again with the same key returns its current state.
    let run_tasks = |workflow: &str| {
        let mut number = 0;
        while !is_finished.load(Ordering::Relaxed) {
            sleep_millis(100);
            let id = format!("{workflow}-{number}");
            match post("tasks", &json!({ "brief": id, "id": id, "key": id, "workflow": workflow })) {
                Some(task) if task["status"] == "done" => number += 1,
                Some(task) if task["status"] == "waiting" => {
                    post("watches/pr-watch/run", &json!({}));
                }
                Some(task) if task["status"] == "blocked" => break,
                _ => {}
            }
        }
    };
    let acknowledged = std::thread::scope(|scope| {
        let signallers = ["a", "b"].map(|client| scope.spawn(move || send_signals(client)));
        let _deliverers = ["local", "pr"].map(|workflow| scope.spawn(move || run_tasks(workflow)));
        let mut random = fastrand::Rng::with_seed(1);
        let mut killed_count = 0;
        while killed_count < kill_count {
            let mut daemon = env.build_qd_command("serve").spawn().unwrap();
            // Most daemons are killed within one step, and a few run longer than a forge request.
            let max_lifetime_millis = if random.u8(..8) == 0 { 900 } else { 150 };
            sleep_millis(random.u64(..max_lifetime_millis));
            if daemon.try_wait().unwrap().is_none() {
                killed_count += 1;
            }
            daemon.kill().and_then(|()| daemon.wait()).unwrap();
        }
        is_finished.store(true, Ordering::Relaxed);
        signallers.map(|client| client.join().unwrap()).concat()
    });

    let tasks = env.run_qd_json("ls");
    let ids: Vec<_> =
        as_array(&tasks).iter().map(|task| as_str(&task["id"])).filter(|id| *id != "idle").collect();
    for id in &ids {
        wait_until(id, || {
            env.wait_until_idle(id)["status"] != "waiting" || env.poll_pr(id)["status"] != "waiting"
        });
        env.wait_for_status(id, "done");
        assert_eq!(env.count_events(id, "spawned"), 1, "{}", env.run_qd(&format!("log {id}")));
        assert_eq!(env.count_events(id, "merged"), 1, "{}", env.run_qd(&format!("log {id}")));
        assert_eq!(env.read_markers("started").iter().filter(|marker| marker == id).count(), 1);
    }
    let pr_count = ids.iter().filter(|id| id.starts_with("pr")).count();
    assert_eq!(env.github().prs.len(), pr_count);
    assert_eq!(env.run_remote_git("rev-list --count main"), (pr_count + 1).to_string());
    assert_eq!(env.run_shell("git log --format=%s | grep -c ^local"), (ids.len() - pr_count).to_string());
    let events = env.list_events("idle");
    let logged_keys: Vec<_> = events.iter().filter_map(|event| event["data"]["key"].as_str()).collect();
    let distinct_keys: HashSet<_> = logged_keys.iter().copied().collect();
    assert!(!acknowledged.is_empty());
    assert_eq!(distinct_keys.len(), logged_keys.len());
    for key in &acknowledged {
        assert!(distinct_keys.contains(key.as_str()), "{key}");
    }
    env.run_qd("verify");
    println!(
        "{kill_count} kills: {} signals acknowledged, {} merges, {pr_count} of them by pull request",
        acknowledged.len(),
        ids.len()
    );
}
