//! Compares Quarterdeck with Restate, the fastest known engine that syncs before it replies.
#![expect(clippy::disallowed_methods, reason = "npm and cargo need the developer's own registry settings")]

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use hyper::Method;

use crate::common::{TestEnvironment, tools, wait_until, write_file};
use crate::load::{Client, Engine, Timings, block_on};
use crate::{RELAY_WORKFLOW, measure_median, print_ratio, usage};

const SERVER_PACKAGE: &str = "@restatedev/restate-server@1.8.1";
/// The argument that selects the stage that runs inside the network namespace.
pub const ISOLATED_ARGUMENT: &str = "peer-isolated";
const ROUND_COUNT: usize = 3;
const CLIENT_COUNTS: [u32; 2] = [1, 64];

const SERVICE_ADDRESS: &str = "127.0.0.1:9080";
const ADMIN_ADDRESS: &str = "127.0.0.1:9070";
const INGRESS_ADDRESS: &str = "127.0.0.1:8080";

fn install_directory() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("restate")
}

/// Runs both engines in a network namespace with only loopback, because Restate checks for updates.
pub fn measure() {
    let run_checked = |command: &mut Command| {
        assert!(command.stdout(Stdio::inherit()).status().unwrap().success(), "{command:?}");
    };
    // Restate's install script reports to an analytics service.
    let npm_options = ["--silent", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"];
    run_checked(
        Command::new(tools::find_program("npm"))
            .args(["install", SERVER_PACKAGE])
            .args(npm_options)
            .arg(install_directory()),
    );
    let service = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/bench/restate");
    run_checked(
        Command::new(env!("CARGO"))
            .args(["build", "-q", "--release", "--locked", "--target-dir"])
            .arg(install_directory())
            .current_dir(service),
    );
    let mut unshare = Command::new(tools::find_program("unshare"));
    if !nix::unistd::geteuid().is_root() {
        unshare.arg("--map-root-user");
    }
    unshare.args(["--net", "sh", "-c", r#"PATH=/usr/sbin:$PATH ip link set lo up && exec "$@""#, "sh"]);
    run_checked(unshare.arg(std::env::current_exe().unwrap()).arg(ISOLATED_ARGUMENT));
}

/// Runs the two engines alternately, and reports the median of the rounds for each metric.
pub fn compare() {
    let env = TestEnvironment::without_project();
    env.write_workflow("relay", RELAY_WORKFLOW);
    let restate = Restate::start(&env);
    let subjects = [
        Subject {
            engine: Engine::start_quarterdeck(&env),
            pids: vec![usage::get_daemon_pid(&env)],
            tasks_per_client: [3000, 300],
        },
        Subject {
            engine: Engine::Restate { address: INGRESS_ADDRESS.into() },
            pids: restate.0.iter().map(|child| child.id().to_string()).collect(),
            tasks_per_client: [500, 30],
        },
    ];
    for subject in &subjects {
        subject.engine.run_lifecycles(64, 8);
    }
    for (index, client_count) in CLIENT_COUNTS.into_iter().enumerate() {
        let run_round = || {
            subjects.each_ref().map(|subject| subject.measure(client_count, subject.tasks_per_client[index]))
        };
        let rounds: Vec<_> = (0..ROUND_COUNT).map(|_| run_round()).collect();
        let print_metric = |name: &str, metric: fn(&Sample) -> Duration| {
            let [quarterdeck_time, restate_time] =
                [0, 1].map(|side| measure_median(ROUND_COUNT, |round| metric(&rounds[round][side])));
            print_ratio(&format!("{name}, {client_count} clients / Restate"), quarterdeck_time, restate_time);
        };
        print_metric("Time for each lifecycle", |sample| sample.timings.time_per_lifecycle());
        print_metric("p99 of a lifecycle", |sample| sample.timings.p99());
        print_metric("Server CPU for each", |sample| sample.cpu_time_per_lifecycle);
    }
}

/// One of the engines that are compared.
struct Subject {
    engine: Engine,
    /// The processes whose CPU time counts toward this engine.
    pids: Vec<String>,
    /// The number of tasks that each client runs, for each entry of `CLIENT_COUNTS`.
    tasks_per_client: [u32; 2],
}

struct Sample {
    timings: Timings,
    cpu_time_per_lifecycle: Duration,
}

impl Subject {
    fn measure(&self, client_count: u32, tasks_per_client: u32) -> Sample {
        let read_cpu_time = || self.pids.iter().map(|pid| usage::read_cpu_time(pid).own).sum::<Duration>();
        let cpu_time_before = read_cpu_time();
        let timings = self.engine.run_lifecycles(client_count, tasks_per_client);
        Sample { cpu_time_per_lifecycle: (read_cpu_time() - cpu_time_before) / timings.count(), timings }
    }
}

/// The Restate server and the process that implements the workflow.
struct Restate([Child; 2]);

impl Restate {
    fn start(env: &TestEnvironment) -> Self {
        let settings = format!(
            "base-dir = '{}/restate'\nnode-name = 'n'\ndisable-telemetry = true\nlisten-mode = 'tcp'\nbind-ip = '127.0.0.1'\n\
             advertised-host = '127.0.0.1'\nlog-filter = 'error'\nadmin.bind-address = '{ADMIN_ADDRESS}'\ningress.bind-address = '{INGRESS_ADDRESS}'",
            env.root.display()
        );
        write_file(&env.root.join("restate.toml"), &settings);
        let builds = install_directory().join("node_modules/@restatedev").read_dir().unwrap().flatten();
        let program =
            builds.map(|build| build.path().join("bin/restate-server")).find(|path| path.exists()).unwrap();
        let mut server = env.build_command(program);
        server.args(["--no-logo", "-c", "../restate.toml"]).stdout(Stdio::null()).stderr(Stdio::null());
        server.envs([
            ("DO_NOT_TRACK", "1"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_REGION", "us-east-1"),
        ]);
        let service = env
            .build_command(install_directory().join("release/relay-for-restate"))
            .arg(SERVICE_ADDRESS)
            .spawn()
            .unwrap();
        let restate = Self([server.spawn().unwrap(), service]);
        for (address, path, body) in [
            (ADMIN_ADDRESS, "/deployments", format!(r#"{{"uri":"http://{SERVICE_ADDRESS}"}}"#)),
            (INGRESS_ADDRESS, "/Relay/first/run/send", String::new()),
        ] {
            let call = async || {
                Client::connect(address, "")
                    .await
                    .ok()?
                    .send_request(Method::POST, path, body.clone())
                    .await
                    .ok()
            };
            wait_until(path, || block_on(call()).is_some());
        }
        restate
    }
}

impl Drop for Restate {
    fn drop(&mut self) {
        for child in &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
