//! A real `sshd` on loopback, whose sessions run in another test environment.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Child;

use nix::sys::signal::Signal;

use super::processes::send_signal_if_alive;
use super::{TestEnvironment, read_file, tools, wait_until, write_file};

pub struct Sshd {
    server: Option<Child>,
    directory: PathBuf,
    port: u16,
}

impl Sshd {
    /// Lets `local` connect to `remote` as `alias`. The `PATH` of `remote` is set only in a login shell.
    pub fn start(local: &TestEnvironment, remote: &TestEnvironment, alias: &str) -> Self {
        let directory = remote.root.join("sshd");
        let root = remote.root.display();
        remote.run_shell("mkdir ../sshd; for key in host user; do ssh-keygen -q -t ed25519 -N '' -f ../sshd/$key-key; done");
        let port =
            TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).unwrap().port();
        remote.configure_login_shell();
        let session = format!(
            "cd '{root}/user'; echo $PPID >> ../sshd/sessions; echo \"$SSH_AUTH_SOCK\" > ../sshd/agent
            exec /usr/bin/env -i HOME=\"$PWD\" SHELL=/bin/sh MARKS='{root}/marks' GIT_CONFIG_NOSYSTEM=1 /bin/sh -c \"$SSH_ORIGINAL_COMMAND\""
        );
        remote.write_script("sshd/enter", &session);
        write_file(
            &directory.join("conf"),
            &format!(
                "ListenAddress 127.0.0.1:{port}\nHostKey {root}/sshd/host-key\nAuthorizedKeysFile {root}/sshd/user-key.pub\n\
                 PidFile none\nStrictModes no\nAuthenticationMethods publickey\nPermitUserRC no\nForceCommand exec {root}/sshd/enter\n"
            ),
        );
        write_file(
            &directory.join("known"),
            &format!("[127.0.0.1]:{port} {}", read_file(&directory.join("host-key.pub"))),
        );
        let config_path = local.root.join("ssh.conf");
        let entry = format!(
            "Host {alias}\nHostName 127.0.0.1\nPort {port}\nIdentityFile {root}/sshd/user-key\nIdentitiesOnly yes\n\
             UserKnownHostsFile {root}/sshd/known\nBatchMode yes\nForwardAgent yes\n"
        );
        write_file(&config_path, &(read_file(&config_path) + &entry));
        local.write_script(
            "bin/ssh",
            &format!("exec '{}' -F '{}' \"$@\"", tools::find_program("ssh").display(), config_path.display()),
        );
        let mut sshd = Self { server: None, directory, port };
        sshd.listen(remote);
        sshd
    }

    pub fn listen(&mut self, remote: &TestEnvironment) {
        // Only root's `sshd` needs this directory, and only root can create it.
        drop(std::fs::create_dir_all("/run/sshd"));
        let program =
            which::which_in("sshd", Some("/usr/sbin:/usr/bin"), "/").expect("the tests need `sshd`");
        self.server = Some(
            remote
                .build_command(program)
                .args(["-D", "-f"])
                .arg(self.directory.join("conf"))
                .spawn()
                .unwrap(),
        );
        wait_until("sshd", || TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    /// Returns the number of logins since the last [`Self::drop_connections`].
    pub fn count_logins(&self) -> usize {
        read_file(&self.directory.join("sessions")).lines().count()
    }

    /// Kills every session. New connections are still accepted.
    pub fn drop_connections(&self) {
        let sessions = read_file(&self.directory.join("sessions"));
        write_file(&self.directory.join("sessions"), "");
        for pid in sessions.lines() {
            send_signal_if_alive(pid, Signal::SIGKILL);
        }
    }

    /// Kills every session and the server. No connection is accepted until [`Self::listen`].
    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = server.kill().and_then(|()| server.wait());
        }
        self.drop_connections();
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.stop();
    }
}
