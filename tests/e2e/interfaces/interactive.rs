//! Manual intervention: steers, relaunches, shells and checkouts.

use crate::common::quota::wait_until_paused;
use crate::common::{
    TestEnvironment, as_str, assert_contains, assert_not_contains, run_with_input, wait_until,
};

const WORKER: &str = r#"cat > "$MARKS/prompt"; mark turns; echo $QD_RUN >> work.txt; qd report working 'Half done'; mark started; await go; qd report done Done"#;

fn create_env_with_running_task() -> TestEnvironment {
    let env = TestEnvironment::new("", WORKER);
    env.add_task("t");
    env.wait_for_marker("started");
    env
}

fn read_prompt(env: &TestEnvironment) -> String {
    env.read_marker_text("prompt")
}

#[test]
fn undelivered_steer_gets_its_own_turn() {
    let env = create_env_with_running_task();
    assert_contains(&env.run_qd("steer t 'Mind the gap'"), "not received it yet");
    assert_contains(&env.run_qd("show t"), "Not yet delivered");
    env.release_barrier("go");
    env.wait_for_decision("t", "merge");
    assert_contains(&read_prompt(&env), "Mind the gap");

    // An undelivered steer blocks the merge.
    env.run_qd("steer t 'One more thing'");
    env.approve_and_merge("t");
    assert_contains(&read_prompt(&env), "One more thing");
    assert_not_contains(&read_prompt(&env), "Mind the gap");
    assert_eq!(env.read_markers("turns").len(), 3);
    assert_eq!(env.count_events("t", "delivered"), 2);
}

#[test]
fn relaunch_or_failover_keeps_worktree_and_history() {
    for (command, harness) in
        [("relaunch t 'Start over'", "script"), ("failover t --harness second", "second")]
    {
        let env = create_env_with_running_task();
        env.configure("[harnesses.second]\ncommand = ['worker']", "");
        env.run_qd(command);
        wait_until("the second turn", || env.read_markers("turns").len() == 2);
        env.release_barrier("go");
        assert_eq!(env.approve_and_merge("t")["harness"], harness);
        assert_contains(&read_prompt(&env), "> A worker reported working: Half done");
        assert_eq!(read_prompt(&env).ends_with("Start over"), harness == "script");
        assert_eq!(env.run_shell("cat work.txt").lines().count(), 2);
    }
}

#[test]
fn shell_holds_task_and_records_manual_work() {
    let env = create_env_with_running_task();
    let script = r#"echo mine > mine.txt; git add mine.txt; git commit -qm Mine; mark go"#;
    assert_contains(
        &run_with_input(env.build_qd_command("shell t"), script).stdout,
        "t is held until you exit",
    );
    env.approve_and_merge("t");
    let event_types: Vec<_> = env
        .list_events("t")
        .iter()
        .map(|event| as_str(&event["type"]).to_owned())
        .filter(|kind| ["held", "turn-ended", "released", "committed"].contains(&&**kind))
        .collect();
    assert_eq!(event_types, ["held", "turn-ended", "released", "committed", "turn-ended", "committed"]);
    assert_contains(&env.run_shell("git log --format=%s"), "Mine");
}

#[test]
fn checkout_never_overwrites_manual_commits() {
    let env = create_env_with_running_task();
    env.release_barrier("go");
    for _ in 0..2 {
        env.wait_for_decision("t", "merge");
        assert_eq!(as_str(&env.run_qd_json("checkout t")["commit"]), env.run_shell("git rev-parse qd/t"));
        env.run_qd("revise t More");
    }
    env.run_shell("git switch -q qd/t; git commit -q --allow-empty -m Mine; git switch -q main");
    assert_contains(&env.run_qd_expect_error("checkout t"), "with other commits");
    assert_contains(&env.run_qd_expect_error("attach t"), "it has no conversation");
}

#[test]
fn steer_reaches_author_before_delivery() {
    for base in ["local", "branch"] {
        let env = TestEnvironment::new(
            "auto-merge = true\ncheck = 'mark checking; await checked'",
            r#"mark prompts "$(tr -d '\n')"; echo $QD_RUN >> work.txt"#,
        );
        let review = "states.checking = { action = 'check', on.ok = 'reviewing' }\nstates.reviewing = { agent = 'Review it', class = 'review', on.done = 'landing' }";
        env.write_workflow("two", &format!("extends = '{base}'\n{review}"));
        env.run_qd("add x --id t -w two");
        env.wait_for_marker("checking");
        env.run_qd("steer t 'Rename the flag'");
        env.release_barrier("checked");
        env.wait_for_status("t", "done");
        let steered: Vec<_> = env
            .read_markers("prompts")
            .into_iter()
            .filter(|prompt| prompt.contains("Rename the flag"))
            .collect();
        assert_eq!(steered.len(), 1, "{steered:?}");
        assert!(!steered[0].contains("Review it"), "{steered:?}");
    }
}

#[test]
fn stateless_worker_gets_answer_again_after_pause() {
    let env = TestEnvironment::new(
        "",
        r#"cat > "$MARKS/prompt"; mark turns; case $(wc -l < "$MARKS/turns") in 1) qd report needs-decision 'Which store?';; 2) qd report paused;; *) touch done;; esac"#,
    );
    env.add_task("t");
    env.wait_for_decision("t", "question");
    env.run_qd("answer t 'Use sqlite'");
    wait_until_paused(&env, "t");
    env.run_qd("resume t");
    env.wait_for_decision("t", "merge");
    assert_contains(&read_prompt(&env), "Use sqlite");
}
