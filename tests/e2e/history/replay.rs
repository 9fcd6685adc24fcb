//! Filtering the log, replaying it, and forking a task from it.

use crate::common::github::{GitHubTestEnvironment, RECORDING_WORKER};
use crate::common::{TestEnvironment, as_array, as_str, assert_contains, assert_not_contains, wait_until};

/// Creates an environment whose task `t` failed its check once, and was then fixed, merged and cleaned up.
fn create_env_with_merged_task() -> TestEnvironment {
    let worker = r#"cat > "$MARKS/prompt"; if [ -e work ]; then echo "fixed by $QD_TASK" >> work; else echo Ébauche > work; qd report done 'An Ébauche'; fi"#;
    let env = TestEnvironment::new("check = 'grep -q fixed work'", worker);
    env.run_qd("add 'Write it' --id t");
    env.approve_and_merge("t");
    env
}

fn find_first_event(env: &TestEnvironment, filter: &str) -> serde_json::Value {
    env.list_events(filter).remove(0)
}

#[test]
fn log_is_filtered_and_formatted() {
    let env = create_env_with_merged_task();
    let list_types = |filter: &str| {
        env.list_events(filter).iter().map(|event| as_str(&event["type"]).to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(list_types("--type merged,approved"), ["approved", "merged"]);
    assert_eq!(list_types("t --actor captain,worker"), ["briefed", "reported", "approved"]);
    assert_eq!(list_types("--grep 'an éBAUCHE' --actor worker"), ["reported"]);
    let approved_at = as_str(&find_first_event(&env, "--type approved")["at"]).to_owned();
    assert_eq!(list_types(&format!("--actor captain --since {approved_at}")), ["approved"]);
    assert_eq!(list_types("--until '1h ago'").len(), 0);
    assert_eq!(list_types("--since 1h --grep verdict").len(), 0);
    assert_contains(&env.try_run_qd("log --type merge").stderr, "did you mean `merged`?");
    let log = env.run_qd("log t");
    for expected in ["fixing, on `failed` (after ", "the check passed", "(took ", "done (in all "] {
        assert_contains(&log, expected);
    }
    assert_not_contains(&log, "admitted");
    assert_contains(&env.run_qd("log t --all"), "admitted");
}

#[test]
fn replay_shows_past_state() {
    let env = create_env_with_merged_task();
    let commit = find_first_event(&env, "--type committed");
    let fixing = find_first_event(&env, "--type entered --grep fixing");
    env.add_task("later");
    env.wait_for_status("later", "blocked");
    env.run_qd("down");
    let past_task = env.run_qd(&format!("replay t --to {}", fixing["seq"]));
    for expected in [as_str(&commit["data"]["change"]["commit"]), "`checking` ended with `failed`"] {
        assert_contains(&past_task, expected);
    }
    let tasks = env.run_qd_json(&format!("replay --to {}", as_str(&fixing["at"])));
    assert_eq!(as_array(&tasks).len(), 1);
    assert_eq!(tasks[0]["state"], "fixing");
    assert_contains(&env.run_qd("replay"), "later");
    assert_contains(&env.run_qd_expect_error("replay t --to 9999"), "there is no event 9999");
    assert!(!env.run_qd_json("status")["running"].as_bool().unwrap());
    assert_eq!(env.count_events("", "spawned"), 3);
}

#[test]
fn show_lists_awaited_signals_and_deadline() {
    let env = TestEnvironment::without_project();
    env.write_workflow("gate", "start = 'a'\nstates.a.on.go = 'b'\nstates.b = { timeout = '2h', on = { open = 'c', timeout = 'c' } }\nstates.c.end = 'done'");
    env.run_qd("add x --id t -w gate");
    env.run_qd("signal t go");
    for expected in ["the signal `go` came in `a`", "signals    `open`\n", "due        in "] {
        assert_contains(&env.run_qd("show t"), expected);
    }
}

#[test]
fn replay_compares_edited_workflow() {
    let env = create_env_with_merged_task();
    assert_contains(&env.run_qd("replay t --workflow local"), "No difference");
    env.write_workflow(
        "strict",
        &env.run_qd("workflow show local")
            .replace("visits.fixing < 3", "visits.fixing < 0")
            .replace("\"{{ brief }}\"", "'Hurry. {{ brief }}'"),
    );
    let comparison = env.run_qd("replay t --workflow strict");
    for expected in [
        "in `checking`",
        "recorded  entered fixing",
        "edited    entered stuck",
        "The step of `working` has changed",
    ] {
        assert_contains(&comparison, expected);
    }
    assert_eq!(
        env.run_qd_json("replay t -w strict")["difference"]["seq"],
        find_first_event(&env, "--type entered --grep fixing")["seq"]
    );
}

#[test]
fn fork_of_cleaned_task_restores_its_commit() {
    let env = create_env_with_merged_task();
    env.run_shell("git reset -q --hard HEAD~2");
    env.configure("[harnesses.other]\ncommand = ['worker']", "check = 'grep -q fixed work'");
    let fixing = find_first_event(&env, "--type entered --grep fixing")["seq"].clone();
    env.run_qd(&format!("fork t --at {fixing} --id f --harness other --note 'Be brief'"));
    let fork = env.approve_and_merge("f");
    assert_eq!(env.run_shell("cat work"), "Ébauche\nfixed by f");
    assert_eq!(fork["harness"], "other");
    for expected in ["Write it", "A check fails", "Be brief"] {
        assert_contains(&env.read_marker_text("prompt"), expected);
    }
    env.run_qd("verify");
}

#[test]
fn fork_does_not_inherit_approval() {
    let env = create_env_with_merged_task();
    env.run_qd(&format!("fork t --id f --at {}", find_first_event(&env, "--type approved")["seq"]));
    env.wait_for_decision("f", "merge");
    assert_eq!(env.count_events("f", "checked"), 1);
}

#[test]
fn fork_does_not_inherit_pull_request() {
    let env = GitHubTestEnvironment::new("", RECORDING_WORKER);
    env.add_task_in_review("t");
    env.run_qd("fork t --id f");
    env.run_qd("wait f --state in-review --timeout 120s");
    assert_ne!(env.run_qd_json("show f")["pr"], env.run_qd_json("show t")["pr"]);
    assert_eq!(env.github().prs.len(), 2);
    assert_eq!(env.count_events("f", "spawned"), 0);
}

#[test]
fn fork_of_fork_keeps_command_changes() {
    let env = TestEnvironment::new("", "");
    env.write_workflow(
        "bump",
        "extends = 'local'\nstart = 'bump'\nstates.bump = { command = 'echo 2 > version', on.ok = 'sure' }\n\
         states.sure = { ask = 'Sure?', on.yes = 'checking' }",
    );
    env.run_qd("add Bump --id t -w bump");
    env.wait_for_decision("t", "ask");
    env.run_qd("fork t --id f");
    env.run_qd(&format!("fork f --id g --at {}", find_first_event(&env, "f")["seq"]));
    env.wait_for_decision("g", "ask");
    env.run_qd("answer g yes");
    env.approve_and_merge("g");
    assert_eq!(env.run_shell("cat version"), "2");
}

#[test]
fn fork_is_rejected_after_its_stdin_is_collected() {
    let env = TestEnvironment::without_project();
    env.write_workflow(
        "pipe",
        "start = 'a'\nstates = { a = { command = 'echo DATA', on.ok = 'b' }, b = { command = 'cat', on.ok = 'c' }, c.end = 'done' }",
    );
    env.run_qd("add Pipe --id t -w pipe");
    env.wait_for_status("t", "done");
    wait_until("the removal of the files", || env.run_qd_json("gc --older-than 0s")["tasks"] == 1);
    let entered = &env.list_events("t --type entered")[1]["seq"];
    assert_contains(&env.run_qd_expect_error(&format!("fork t --at {entered}")), "has been deleted");
}
