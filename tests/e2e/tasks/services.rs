//! Ports, services and locks.

use std::collections::HashSet;
use std::io::Read;
use std::net::TcpStream;

use crate::common::{TestEnvironment, as_str, assert_contains, read_file, tools, wait_until};

/// A server that responds to every connection with its first argument.
const SERVER: &str = r#"exec perl -MIO::Socket::INET -e '
    $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ENV{PORT}", Listen => 9, ReuseAddr => 1) or die "$!";
    system "mark", "listening", "$ENV{PORT} $ARGV[0]";
    while ($client = $server->accept) { print $client $ARGV[0]; close $client }' "$1""#;

fn read_server_response(port: &str) -> Option<String> {
    let mut response = String::new();
    TcpStream::connect(format!("127.0.0.1:{port}")).ok()?.read_to_string(&mut response).ok()?;
    Some(response)
}

/// Returns the port and the name of each server that has started.
fn list_servers(env: &TestEnvironment) -> Vec<(String, String)> {
    let parse = |line: &String| line.split_once(' ').map(|(port, name)| (port.to_owned(), name.to_owned()));
    env.read_markers("listening").iter().filter_map(parse).collect()
}

#[test]
fn each_task_leases_its_own_ports() {
    let env = TestEnvironment::new(
        "",
        r#"[ $PORT = $QD_PORT ] && serve $COMPOSE_PROJECT_NAME & await go; qd report done"#,
    );
    env.configure("max-workers = 20", "");
    env.write_script("bin/serve", SERVER);
    for number in 0..20 {
        env.add_task(&format!("Web-{number}"));
        // A restarted daemon restores the leases from the log.
        if number == 10 {
            env.kill_daemon();
        }
    }
    wait_until("twenty servers", || list_servers(&env).len() == 20);
    let servers = list_servers(&env);
    for (port, name) in &servers {
        assert_eq!(read_server_response(port).as_ref(), Some(name), "{port}");
        assert!(name.starts_with("qd_web_"), "{port}");
    }
    let (port_blocks, names): (HashSet<_>, HashSet<_>) =
        servers.iter().map(|(port, name)| (&port[..4], name)).unzip();
    assert_eq!(port_blocks.len(), 20);
    assert_eq!(names.len(), 20);
    env.release_barrier("go");
    for number in 0..20 {
        env.wait_for_status(&format!("Web-{number}"), "done");
    }
    for (port, name) in &servers {
        assert_ne!(read_server_response(port).as_ref(), Some(name));
    }
}

fn create_env_with_services(worker: &str) -> TestEnvironment {
    let env = TestEnvironment::new("services = { start = './start', stop = './stop' }", worker);
    env.write_script("bin/serve", SERVER);
    env.write_script("web/start", r#"mark services start; touch "$QD_SERVICES_DIR/data" ~/outside; rm -f "$MARKS/listening"; serve $QD_NAME & await listening"#);
    env.write_script("web/stop", r#"mark services "stop$QD_TASK_ENDED $(ls "$QD_SERVICES_DIR")""#);
    env.run_shell("git add .; git commit -qm Services");
    env
}

#[test]
fn services_run_unsandboxed_from_checkout_scripts() {
    let env = create_env_with_services("echo 'mark hijacked' >> start; echo 'mark hijacked' >> stop");
    env.add_task("t");
    let lease = env.wait_for_status("t", "blocked")["lease"].clone();
    env.kill_daemon();
    assert_eq!(read_server_response(&lease["port"].to_string()).as_deref(), Some(as_str(&lease["name"])));
    env.run_qd("cancel t");
    assert_eq!(env.read_markers("services"), ["start", "stop1 data"]);
    assert!(env.find_task_processes("t").is_empty());
    assert!(env.read_markers("hijacked").is_empty());
    assert!(env.root.join("user/outside").exists());
}

#[test]
fn services_restart_after_reboot() {
    let env = create_env_with_services("mark turns; await go; touch file");
    env.add_task("t");
    env.wait_for_marker("turns");
    env.simulate_reboot("t");
    env.release_barrier("go");
    env.approve_and_merge("t");
    assert_eq!(env.read_markers("services"), ["start", "stop data", "start", "stop1 data"]);
}

#[test]
fn service_start_and_stop_failures_are_reported() {
    let env = TestEnvironment::new("", "mark ran; touch file");
    let services = "services = { start = '[ -e ready ] || { echo No room; false; }', stop = 'mark stopped; echo Stuck; false' }";
    env.configure("notify.command = 'mark notified \"$QD_TITLE\"'\nnotify.on = ['failures']", services);
    env.add_task("t");
    assert_contains(&env.wait_for_decision("t", "fault"), "No room");
    assert!(env.read_markers("ran").is_empty());
    env.run_shell("touch ready");
    env.run_qd("answer t retry");
    env.approve_and_merge("t");
    assert_eq!(env.read_markers("stopped").len(), 2);
    assert_eq!(env.wait_for_marker("notified"), "t may have left services running");
    assert_contains(&env.run_qd("show t"), "Stuck");
}

#[test]
fn documented_postgresql_recipe_isolates_tasks() {
    let manual = read_file(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/services.md").as_ref());
    let recipe =
        manual.split("## PostgreSQL").nth(1).unwrap().split("```toml\n[projects.web]\n").nth(1).unwrap();
    let mut env = TestEnvironment::unprivileged();
    env.set_variable(
        "PATH",
        &format!("{}:{}", env.root.join("bin").display(), tools::find_postgresql_directory().display()),
    );
    env.configure("", recipe.split("```").next().unwrap());
    let worker = r#"psql "$DATABASE_URL" -qAtc "create table t (id text); insert into t values ('$QD_TASK'); select current_database(), * from t" > $QD_TASK.txt
        psql "$DATABASE_URL" -c "copy t to program 'true'" || psql "$DATABASE_URL?user=postgres" -wc 'select 1' || qd report done"#;
    env.write_script("bin/worker", worker);
    for id in ["a", "b"] {
        env.add_task(id);
    }
    for (id, lease) in ["a", "b"].map(|id| (id, env.wait_for_status(id, "blocked")["lease"].clone())) {
        env.approve_and_merge(id);
        assert_eq!(env.run_shell(&format!("cat {id}.txt")), format!("{}|{id}", as_str(&lease["name"])));
        assert_eq!(read_server_response(&lease["port"].to_string()), None);
        assert_eq!(env.count_events(id, "reported"), 1);
    }
}

#[test]
fn steps_with_same_lock_never_overlap() {
    let env = TestEnvironment::without_project();
    env.write_workflow(
        "deploy",
        r#"start = "push"
           states.push = { command = 'mark order $QD_TASK; await go', lock = "staging", on.ok = "probe" }
           states.probe = { command = 'mark order $QD_TASK; [ $QD_TASK != a ]', lock = "staging", on.ok = "end" }
           states.end.end = "done""#,
    );
    for id in ["a", "b", "c"] {
        env.run_qd(&format!("add {id} --id {id} -w deploy"));
    }
    assert_eq!(env.run_qd_json("show b")["activity"], "waiting for the lock `staging`");
    env.kill_daemon();
    env.release_barrier("go");
    env.wait_for_status("c", "done");
    env.wait_for_decision("a", "unhandled");
    assert_eq!(env.read_markers("order").concat(), "aabbcc");
}

#[test]
fn invalid_project_variables_are_rejected() {
    let env = TestEnvironment::new("env = { A = 'db:$QD_PORT', B = '{{ prot }}', QD_TOKEN = 'x' }", "true");
    let error = env.run_qd_expect_error("add Work");
    for expected in ["`$` means nothing here", "unknown variable `prot`", "are the engine's"] {
        assert_contains(&error, expected);
    }
}
