//! Workers on other machines, through a real `sshd`.

use serde_json::json;

use crate::common::hosts::{MultiHostEnvironment, list_host_directory};
use crate::common::sshd::Sshd;
use crate::common::{
    TestEnvironment, as_str, assert_contains, read_file, run_with_input, tools, wait_until, write_file,
};

#[test]
fn task_runs_on_host_and_merges() {
    let worker = "echo \"Working in $HOME\"; git describe --tags > version; cat .env >> version";
    let MultiHostEnvironment { local, sshd, remote } = &MultiHostEnvironment::new(
        "",
        "check = 'mark checked; [ -s version ]'\ncopy = ['.env']\nsetup = 'mark set-up'",
        worker,
    );
    local.run_shell("git tag -am First v1; echo .env > .git/info/exclude; echo SECRET=1 > .env");
    local.add_task("t");
    let task = local.wait_for_status("t", "blocked");
    assert_eq!(task["host"], "box");
    assert!(as_str(&task["worktree"]).starts_with(remote.root.to_str().unwrap()));
    assert!(!local.worktree_path("t").exists());
    assert_contains(&local.run_qd_expect_error("path t"), "is on `box`");
    assert_contains(&local.run_qd("tail t"), &format!("Working in {}/user", remote.root.display()));

    // The target moves, so the host needs commits that the engine has made.
    local.run_shell("echo more > other; git add other; git commit -qm Other");
    local.approve_and_merge("t");
    assert_eq!(local.run_shell("cat version other"), "v1\nSECRET=1\nmore");
    assert_eq!(remote.read_markers("set-up").len(), 1);
    assert_eq!(remote.read_markers("checked").len(), 2);
    assert_eq!(local.read_markers("checked").len(), 0);
    assert_eq!(list_host_directory(remote, "worktrees"), "");
    assert_eq!(list_host_directory(remote, "state/tasks"), "");
    assert_eq!(sshd.count_logins(), 1);
    assert_eq!(read_file(&remote.root.join("sshd/agent")).trim(), "");
    local.run_qd("verify");
}

#[test]
fn sandbox_applies_on_host() {
    let worker = r#"
        [ $QD_TASK = first ] && { echo private > note; mark worktree "$PWD"; await go; exit; }
        { cat "$(cat "$MARKS/worktree")/note"; cat ~/.ssh/id; echo x > ~/planted; echo x > ~/allowed/file; } > seen 2>/dev/null"#;
    let MultiHostEnvironment { local, remote, .. } = &MultiHostEnvironment::new("", "", worker);
    remote.run_shell("mkdir ~/.ssh ~/allowed; echo key > ~/.ssh/id");
    local.edit_config("allow.write = [", "allow.write = ['~/allowed', ");
    local.add_task("first");
    remote.wait_for_marker("worktree");
    local.add_task("t");
    local.approve_and_merge("t");
    assert_eq!(local.run_shell("cat seen"), "");
    assert!(!remote.root.join("user/planted").exists());
    assert!(remote.root.join("user/allowed/file").exists());
}

#[test]
fn remote_worker_can_be_controlled_interactively() {
    let worker = "prompt=$(cat); echo Begun; mark started; case $prompt in *purple*) echo purple > colour;; *) await never;; esac";
    let MultiHostEnvironment { local, remote, .. } = &MultiHostEnvironment::new("", "", worker);
    local.add_task("t");
    wait_until("the live transcript", || local.run_qd("tail t").contains("Begun"));
    local.run_qd("interrupt t");
    assert_eq!(remote.find_task_processes("t"), [""; 0]);
    let output =
        run_with_input(local.build_qd_command("shell t"), "echo \"$HOME\" > visited; echo x > ~/planted");
    assert_eq!(output.code, Some(0), "{output:?}");
    local.run_qd("steer t purple");
    local.run_qd("resume t");
    local.approve_and_merge("t");
    assert_eq!(local.run_shell("cat colour visited"), format!("purple\n{}/user", remote.root.display()));
    assert!(!remote.root.join("user/planted").exists());
}

#[test]
fn fork_on_host_receives_previous_stdout() {
    let MultiHostEnvironment { local, remote, .. } = &MultiHostEnvironment::new("", "", "");
    let states = "a = { command = 'echo \"$HOME\"', on.ok = 'b' }, b = { command = 'mark read \"$(cat)\"', on.ok = 'c' }, c.end = 'done'";
    local.write_workflow("pipe", &format!("start = 'a'\nstates = {{ {states} }}"));
    local.run_qd("add Pipe --id t -w pipe --host box");
    local.wait_for_status("t", "done");
    assert_eq!(remote.read_markers("read"), [format!("{}/user", remote.root.display())]);
    let entered = local.list_events("t").into_iter().find(|event| event["data"]["state"] == "b").unwrap();
    local.run_qd(&format!("fork t --at {} --id u", entered["seq"]));
    assert_eq!(local.wait_for_status("u", "done")["host"], "box");
    assert_eq!(remote.read_markers("read"), vec![format!("{}/user", remote.root.display()); 2]);
}

#[test]
fn remote_worker_reads_commits_of_local_children() {
    let MultiHostEnvironment { local, .. } = &MultiHostEnvironment::new(
        "",
        "",
        r#"git reset -q --hard $(grep -Eo '[0-9a-f]{40}' | grep -v $(git rev-parse HEAD))"#,
    );
    local.write_script("bin/worker", "echo local > made");
    local.edit_config("host = 'box'", "");
    let rule = json!({ "rules": [{ "class": "far", "when": "Picking", "use": { "harness": "script" }, "host": "box" }] });
    write_file(&local.home.join("config/crew-dispatch.json"), &rule.to_string());
    let children =
        "states.a = { children = { workflow = 'branch', brief = 'Try', harness = 'script' }, on.ok = 'b' }";
    let picking = "states.b = { agent = '{{ last.output }}', on.done = 'checking' }";
    local.write_workflow("pick", &format!("extends = 'local'\nstart = 'a'\n{children}\n{picking}"));
    local.run_qd("add Pick --id t -w pick --class far");
    assert_eq!(local.approve_and_merge("t")["host"], "box");
    assert_eq!(local.run_shell("cat made"), "local");
}

#[test]
fn remote_services_use_target_scripts() {
    let project = "services = { start = './serve up', stop = './serve down' }";
    let MultiHostEnvironment { local, remote, .. } =
        &MultiHostEnvironment::new("", project, "echo 'mark served tampered' > serve");
    local.write_script("web/serve", "mark served $1");
    local.run_shell("git add serve; git commit -qm Serve");
    local.add_task("t");
    local.approve_and_merge("t");
    assert_eq!(remote.read_markers("served"), ["up", "down"]);
    assert_eq!(list_host_directory(remote, "state/tasks"), "");
}

#[test]
fn lfs_files_transfer_with_shallow_history() {
    let MultiHostEnvironment { local, remote, .. } =
        &MultiHostEnvironment::new("", "", "cat old.bin > seen; echo new content > new.bin");
    for env in [local, remote] {
        env.install_program(&tools::find_program("git-lfs"));
    }
    local.run_shell("git commit -qm Two --allow-empty; git rev-parse HEAD > .git/shallow; git reflog expire --expire=all --all; git gc -q --prune=now");
    local.run_shell("git lfs install --local; git lfs track '*.bin'; echo old content > old.bin; git add .; git commit -qm Large");
    local.add_task("t");
    local.approve_and_merge("t");
    assert_eq!(
        local.run_shell("cat seen new.bin; git show HEAD:new.bin | head -c 7"),
        "old content\nnew content\nversion"
    );
}

#[test]
fn label_spreads_tasks_within_host_capacity() {
    let local = TestEnvironment::without_project();
    let first_host = TestEnvironment::without_project();
    let second_host = TestEnvironment::without_project();
    let _servers = [Sshd::start(&local, &first_host, "one"), Sshd::start(&local, &second_host, "two")];
    for env in [&local, &first_host, &second_host] {
        env.write_script("bin/worker", "mark started $QD_TASK; await go; touch $QD_TASK");
    }
    let hosts = "max-workers = 1\n[hosts.one]\nssh = 'one'\ncapacity = 1\nlabels = ['big']\n[hosts.two]\nssh = 'two'\ncapacity = 2\nlabels = ['big']";
    local.configure_with_hosts(&[&first_host, &second_host], hosts, "");
    let rule = json!({ "rules": [{ "class": "heavy", "when": "Heavy work", "use": { "harness": "script" }, "host": "big" }] });
    write_file(&local.home.join("config/crew-dispatch.json"), &rule.to_string());
    for id in ["a", "b", "c", "d"] {
        local.run_qd(&format!("add Work --id {id} --class heavy"));
    }
    local.run_qd("add Work --id e --class heavy --host local");
    wait_until("four workers", || {
        [&local, &first_host, &second_host].map(|env| env.read_markers("started").len()) == [1, 1, 2]
    });
    assert_eq!(local.run_qd_json("show d")["activity"], "waiting for capacity on `big`");
    second_host.release_barrier("go");
    assert_eq!(local.wait_for_status("d", "blocked")["host"], "two");
    assert_contains(&local.run_qd_expect_error("add Work --host bog"), "did you mean `big`?");
    for env in [&local, &first_host] {
        env.release_barrier("go");
    }
    for id in ["a", "e"] {
        local.approve_and_merge(id);
    }
}

#[test]
fn host_check_reports_each_problem() {
    let MultiHostEnvironment { local, sshd, remote } =
        &mut MultiHostEnvironment::new("labels = ['linux']", "", "");
    assert_contains(&local.run_qd("host check"), "✓ box: harnesses: `script`");
    remote.run_shell("rm ../bin/worker ../bin/bwrap");
    let output = local.try_run_qd("host check box");
    assert_eq!(output.code, Some(1));
    for expected in ["`bwrap` is not installed", "the default harness, `script`, is not installed"] {
        assert_contains(&output.stdout, expected);
    }
    local.add_task("t");
    assert_contains(&local.wait_for_decision("t", "harness"), "is not installed on the host");

    let read_host_status =
        |local: &TestEnvironment| local.run_qd("host ls").lines().last().unwrap().to_owned();
    remote.write_script("bin/qd", "echo 'quarterdeck-relay 1 {}'");
    sshd.drop_connections();
    wait_until("the version", || read_host_status(local).contains("qd uses protocol version 1"));
    remote.run_shell("rm ../bin/qd");
    assert_contains(&read_host_status(local), "qd: not found");
    write_file(&remote.root.join("sshd/known"), "");
    assert_contains(&read_host_status(local), "Host key verification failed");
    sshd.stop();
    assert_contains(&read_host_status(local), "Connection refused");
}

#[test]
fn quota_is_tracked_per_host() {
    let MultiHostEnvironment { local, remote, .. } =
        &MultiHostEnvironment::new("", "", "[ -e \"$MARKS/limited\" ] && qd report paused; touch $QD_TASK");
    local.write_script("bin/worker", "touch $QD_TASK");
    local.edit_config("command = ['worker']", "command = ['worker']\nprovider = 'codex'");
    remote.release_barrier("limited");
    local.add_task("t");
    local.run_qd("wait t --status paused");
    assert_eq!(local.run_qd_json("quota --host box")["gauges"][0]["source"], json!("refusal"));
    assert_eq!(local.run_qd_json("quota")["gauges"], json!([]));
    local.add_task("u");
    local.run_qd("wait u --status paused");
    local.run_qd("add Here --id v --host local");
    local.approve_and_merge("v");
    assert_eq!(local.count_events("u", "spawned"), 0);
}

#[test]
fn invalid_host_settings_are_rejected() {
    let env = TestEnvironment::without_project();
    for (hosts, project, expected_error) in [
        ("[hosts.a]\ncapacity = 2", "", "a host has either `ssh` or `nomad`"),
        ("[hosts.a]\nssh = '-oProxyCommand=x'", "", "is not of the form"),
        ("[hosts.a]\nssh = 'a'\nmemory = 1", "", "go with `nomad`"),
        ("[hosts.a]\nssh = 'a'\ncapacty = 1", "", "capacity"),
        ("[hosts.a]\nssh = 'a'\ncapacity = 0", "", "an integer of 1 or more"),
        ("[hosts.a]\nnomad = 'cluster'", "", "a server's address"),
        ("[hosts.a]\nssh = 'a'\nlabels = ['a']", "", "a label cannot be the name of a host"),
        ("[hosts.local]\nssh = 'a'", "", "the name `local` is taken"),
        ("[hosts.box]\nssh = 'a'", "host = 'bax'", "did you mean `box`?"),
        ("[second-mates.a]\nhome = 'relative'", "", "must start with"),
    ] {
        env.configure(hosts, project);
        assert_contains(&env.run_qd_expect_error("add Work"), expected_error);
    }
}
