//! A home with a remote host.

use super::TestEnvironment;
use super::sshd::Sshd;

/// A home and one host, `box`, connected over SSH. The home is dropped first, so that it can cancel its tasks.
pub struct MultiHostEnvironment {
    pub local: TestEnvironment,
    pub sshd: Sshd,
    pub remote: TestEnvironment,
}

impl MultiHostEnvironment {
    /// Only the host has the script `worker`, and only the home has the repository.
    pub fn new(host: &str, project: &str, worker: &str) -> Self {
        let local = TestEnvironment::without_project();
        let remote = TestEnvironment::without_project();
        let sshd = Sshd::start(&local, &remote, "box");
        remote.write_script("bin/worker", worker);
        local.configure_with_hosts(
            &[&remote],
            &format!("[hosts.box]\nssh = 'box'\n{host}"),
            &format!("host = 'box'\n{project}"),
        );
        Self { local, sshd, remote }
    }
}

/// Lists `directory` in the data directory that the host has for the home.
pub fn list_host_directory(remote: &TestEnvironment, directory: &str) -> String {
    remote.run_shell(&format!("ls ../user/.local/share/quarterdeck-hosts/*/{directory}"))
}
