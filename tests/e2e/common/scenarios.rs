//! Set-up steps and scenarios that several areas share.

use std::time::Duration;

use super::{TestEnvironment, wait_until};

/// A workflow that stays in its first state until the signal `stop`.
pub const IDLE_WORKFLOW: &str = "start = 'a'\nstates.a.on = { go = 'a', stop = 'b' }\nstates.b.end = 'done'";

pub fn add_idle_task(env: &TestEnvironment) {
    env.write_workflow("idle", IDLE_WORKFLOW);
    env.run_qd("add Idle --id idle -w idle");
}

/// Adds the remote `origin`, and a clone of it at `../other` for another user.
pub fn add_remote(env: &TestEnvironment) {
    env.run_shell("git clone -q --bare . ../remote.git; git remote add origin ../remote.git; git fetch -q; git branch -qu origin/main");
    env.run_shell("git clone -q ../remote.git ../other; cd ../other; git config user.name Other; git config user.email other@example.invalid");
}

/// Runs task `t` until it is merged, and kills the daemon repeatedly at random times from `seed`.
pub fn merge_despite_daemon_kills(env: &TestEnvironment, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    env.add_task("t");
    let mut kill_count = 0;
    wait_until("the merge", || {
        let task = env.run_qd_json("show t");
        if task["decision"]["kind"] == "merge" {
            env.run_qd("approve t");
        } else {
            assert_ne!(task["status"], "blocked", "{task:#}");
        }
        // The delay grows slowly, so that each step is interrupted a few times but still ends on a busy machine.
        std::thread::sleep(Duration::from_millis(random.u64(..20 + 3 * kill_count)));
        let acknowledged = env.list_events("");
        env.kill_daemon();
        kill_count += 1;
        assert_eq!(env.list_events("")[..acknowledged.len()], acknowledged);
        task["status"] == "done" && task["busy"] == false
    });
    for kind in ["briefed", "spawned", "turn-ended", "approved", "merged", "cleaned"] {
        assert_eq!(env.count_events("t", kind), 1, "{kind}\n{}", env.run_qd("log t"));
    }
    assert_eq!(env.count_events("t", "run-lost"), 0);
    assert_eq!(env.run_shell("git rev-list --count main; cat hello.txt; git status --porcelain"), "2\nhi");
    assert_eq!(env.run_qd_json("replay t"), env.run_qd_json("show t"));
    env.run_qd("verify");
}
