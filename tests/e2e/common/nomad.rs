//! A real Nomad agent, both server and client, in separate namespaces with only a loopback interface.

use std::process::{Child, Stdio};

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use super::{TestEnvironment, run_with_input, tools, wait_until, write_file};

pub const ADDRESS: &str = "http://127.0.0.1:4646";

/// Agents share the machine's cgroups, so only one runs at a time.
static AGENT_LOCK: Mutex<()> = Mutex::new(());

/// Disables cloud fingerprinting, Consul and update checks.
const AGENT_CONFIG: &str = r#"
bind_addr = "127.0.0.1"
disable_update_check = true
advertise { http = "127.0.0.1" rpc = "127.0.0.1" serf = "127.0.0.1" }
server { enabled = true bootstrap_expect = 1 }
consul { auto_advertise = false server_auto_join = false client_auto_join = false }
plugin "raw_exec" { config { enabled = true } }
client {
  enabled = true
  network_interface = "lo"
  cpu_total_compute = 4000
  servers = ["127.0.0.1:4647"]
  options {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist" = "raw_exec"
  }
}
"#;

pub struct Nomad {
    agent: Option<Child>,
    _guard: MutexGuard<'static, ()>,
}

impl Nomad {
    /// Starts an agent whose one node has 4,000 MHz and runs jobs in `remote`. Only `local` can reach it.
    pub fn start(local: &TestEnvironment, remote: &TestEnvironment) -> Self {
        let mut nomad = Self { agent: None, _guard: AGENT_LOCK.lock() };
        remote.configure_login_shell();
        write_file(&remote.root.join("nomad.hcl"), AGENT_CONFIG);
        nomad.start_agent(local, remote);
        nomad
    }

    pub fn start_agent(&mut self, local: &TestEnvironment, remote: &TestEnvironment) {
        let nomad = tools::install_nomad();
        let is_root = nix::unistd::geteuid().is_root();
        let mut unshare = remote.build_command(tools::find_program("unshare"));
        if !is_root {
            unshare.arg("--map-root-user");
        }
        unshare.args([
            "--net",
            "--mount",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
            "/bin/sh",
            "-c",
        ]);
        unshare.arg(r#"export PATH=/usr/sbin:/usr/bin; ip link set lo up && "$0" agent -config ../nomad.hcl -data-dir "$1/nomad" > ../nomad.log"#);
        let agent = self
            .agent
            .insert(unshare.arg(&nomad).arg(&remote.root).stderr(Stdio::inherit()).spawn().unwrap());
        let pid = agent.id();
        // Until the agent has its own network namespace, `nsenter` would enter the machine's.
        let read_network_namespace = |pid: &str| std::fs::read_link(format!("/proc/{pid}/ns/net")).unwrap();
        wait_until("Nomad's network", || {
            read_network_namespace(&pid.to_string()) != read_network_namespace("self")
        });
        local.write_script(
            "bin/nomad",
            &format!("exec {} -n '{}' \"$@\"", tools::build_nsenter_command(pid), nomad.display()),
        );
        wait_until("Nomad's node", || Self::query_api(local, "/v1/nodes")[0]["Status"] == "ready");
    }

    pub fn query_api(local: &TestEnvironment, path: &str) -> Value {
        let mut command = local.build_command("nomad");
        command.args(["operator", "api", "-X=GET", path]);
        serde_json::from_str(&run_with_input(command, "").stdout).unwrap_or_default()
    }

    /// Kills the agent and all its jobs, as a power failure would.
    pub fn kill(&mut self) {
        if let Some(mut agent) = self.agent.take() {
            let _ = agent.kill().and_then(|()| agent.wait());
        }
    }
}

impl Drop for Nomad {
    fn drop(&mut self) {
        self.kill();
    }
}
