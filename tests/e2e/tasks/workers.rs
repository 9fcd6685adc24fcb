//! A worker's prompt and environment, and how its reports and changes are recorded.

use crate::common::{TestEnvironment, assert_contains, read_file, run_with_input};

#[test]
fn uncommitted_files_are_committed_unless_ignored() {
    let env =
        TestEnvironment::new("", "cat > brief.txt; echo x > build.log; echo x > private.tmp; rm README");
    env.run_shell(
        "echo '*.log' > .gitignore; echo '*.tmp' >> .git/info/exclude; git add .; git commit -qm Ignore",
    );
    let brief = "Tidy up $(touch pwned) {{ 7 * 7 }}\n\n--force é";
    let input = format!("\u{feff}{}\r\n", brief.replace('\n', "\r\n"));
    assert_eq!(run_with_input(env.build_qd_command("add - --id t"), &input).code, Some(0));
    env.approve_and_merge("t");
    assert_eq!(
        env.run_shell("git ls-files; git log -1 --format=%s"),
        ".gitignore\nbrief.txt\nTidy up $(touch pwned) {{ 7 * 7 }}"
    );
    assert_eq!(env.run_shell("cat brief.txt"), brief);
}

#[test]
fn answer_to_question_reaches_worker() {
    let env = TestEnvironment::new(
        "",
        "if grep SQLite > choice; then exit; fi; rm choice; qd report needs-decision 'Which database?'",
    );
    env.add_task("t");
    assert_contains(&env.wait_for_decision("t", "question"), "Which database?");
    assert_contains(&env.run_qd("show t"), "qd answer t");
    env.run_qd("answer t 'Use SQLite'");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("cat choice"), "Use SQLite");
}

#[test]
fn stdout_is_not_parsed_as_report() {
    let env = TestEnvironment::new("", "echo 'done: all good'");
    env.add_task("t");
    assert_contains(&env.wait_for_decision("t", "question"), "done: all good");
    assert_eq!(env.count_events("t", "reported"), 0);
}

#[test]
fn empty_change_ends_as_no_changes() {
    let env = TestEnvironment::new(
        "check = 'false'\nauto-merge = true",
        "git commit -q --allow-empty -m Nothing; qd report done 'All good'",
    );
    env.add_task("t");
    assert_eq!(env.wait_for_status("t", "done")["state"], "no-changes");
    assert_eq!(env.count_events("t", "merged"), 0);
    assert_eq!(env.run_shell("git rev-list --count main"), "1");
}

#[test]
fn failed_worker_keeps_its_work() {
    let env = TestEnvironment::new("", "touch half; echo 'out of ideas' >&2; exit 3");
    env.add_task("t");
    assert_contains(&env.wait_for_decision("t", "unhandled"), "out of ideas");
    env.run_qd("answer t give-up");
    env.wait_for_status("t", "failed");
    assert_contains(&env.run_qd("diff t --stat"), "half");
    assert!(env.worktree_path("t").join("half").exists());
}

#[test]
fn worker_has_no_authority_or_forge_token() {
    let mut env = TestEnvironment::new(
        "",
        r#"touch file; mark token "${GH_TOKEN-none}"
           for line in "approve $QD_TASK" "project add . --auto-merge" "down" "report done --outcome merged"; do qd $line 2>> refusals; mark codes $?; done
           git add -A; git commit -qm Work; git push -q origin HEAD:refs/heads/sneaked 2>/dev/null; mark pushed $?"#,
    );
    env.set_variable("GH_TOKEN", "dummy");
    env.add_task("t");
    env.wait_for_decision("t", "merge");
    assert_eq!(env.read_markers("token"), ["none"]);
    assert_eq!(env.read_markers("codes"), ["1"; 4]);
    assert_ne!(env.read_markers("pushed"), ["0"]);
    assert_contains(
        &read_file(&env.worktree_path("t").join("refusals")),
        "this step has no outcome `merged`",
    );
    assert_eq!(env.run_shell("git for-each-ref --format='%(refname)'"), "refs/heads/main");
}

#[test]
fn worker_inherits_project_toolchain_without_secrets() {
    let env =
        TestEnvironment::new("", "special-tool > made; echo \"$JAVA_HOME ${VIRTUAL_ENV-unset}\" >> made");
    env.write_script("toolchain/special-tool", "echo special");
    let mut daemon = env.build_qd_command("up");
    daemon.env("VIRTUAL_ENV", "/the/daemons");
    assert_eq!(run_with_input(daemon, "").code, Some(0));
    let mut add = env.build_qd_command("project add .");
    add.env("PATH", format!("{0}/toolchain:{0}/bin", env.root.display())).env("JAVA_HOME", "/jdk");
    add.env("NPM_TOKEN", "hunter2").env("GOFLAGS", "-proxy=https://me:hunter2@example.invalid");
    assert_eq!(run_with_input(add, "").code, Some(0));

    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("cat made"), "special\n/jdk unset");
    assert_eq!(env.run_shell("grep -rl hunter2 \"$QD_HOME\" 2>/dev/null || true"), "");
}

#[test]
fn worker_output_cannot_emit_terminal_escapes() {
    let env = TestEnvironment::new(
        "",
        r#"evil=$(printf '\033]0;owned\007'); echo "$evil"; touch "$evil"; qd report blocked "$evil""#,
    );
    env.run_qd("add 'Title \u{1b}[2J' --id t");
    env.wait_for_status("t", "blocked");
    for command in ["ls", "show t", "tail t", "log t", "diff t --stat", "follow t"] {
        assert!(!env.run_qd(command).contains(['\u{1b}', '\u{7}']), "{command}");
    }
}

#[test]
fn work_on_another_branch_is_not_lost() {
    let env = TestEnvironment::new(
        "",
        "if grep -q 'work outside it'; then git merge -q side; else git checkout -qb side; touch file; git add .; git commit -qm Work; git checkout -q -; fi; qd report done",
    );
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git ls-files"), "README\nfile");
}
