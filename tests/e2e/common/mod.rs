//! An isolated test environment: a home, a repository and a user, with no inherited variables and only
//! known programs.

pub mod credentials;
pub mod github;
pub mod hosts;
pub mod mate;
pub mod mcp;
pub mod model;
pub mod nomad;
pub mod processes;
pub mod quota;
pub mod scenarios;
pub mod sshd;
pub mod tools;

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use qd_system::retry::Backoff;
use serde_json::Value;
use tempfile::TempDir;

/// The binary under test. `QD_UNDER_TEST` overrides it, for example with an installed or older version.
static QD_BINARY: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::var_os("QD_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_qd").into()).into());
/// The timeout of every wait. No test asserts on elapsed time.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(120);
/// Polls become less frequent, because each often spawns a process, which competes with the awaited work.
const POLL_BACKOFF: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(400));
/// The only programs on `PATH`, so that no test can find a harness by accident.
const ALLOWED_PROGRAMS: &str = "basename bash bwrap cat chmod cp cut date dirname env expr git grep head ln ls mkdir mv perl ps rm sed sh sleep ssh-keygen tail touch tr uname wc yes";

/// The header of a watch that is due only on 29 February, so that it runs only when a test runs it.
pub const RARE_SCHEDULE: &str = "# schedule: 0 0 29 2 *";

/// `await NAME` blocks a script until the test calls `release_barrier("NAME")`.
/// `mark NAME [TEXT]` appends a line to a marker file that the test can read.
const HELPER_SCRIPTS: [(&str, &str); 2] = [
    (
        "await",
        r#"i=0; until [ -e "$MARKS/$1" ]; do [ $((i += 1)) -lt 2400 ] && [ -d "$MARKS" ] || exit 99; sleep 0.05; done"#,
    ),
    ("mark", r#"printf '%s\n' "${2-}" >> "$MARKS/$1""#),
];

pub struct TestEnvironment {
    _temp_directory: TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    pub repo: PathBuf,
    pub variables: Vec<(String, String)>,
    pub qd_path: PathBuf,
    /// The user that processes run as. `None` is the current user.
    uid: Option<u32>,
}

#[derive(Debug)]
pub struct CommandOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl TestEnvironment {
    /// Creates an environment that has only a repository.
    pub fn without_project() -> Self {
        Self::for_user(None)
    }

    /// Like [`Self::without_project`], for a non-root user, even if the tests run as root.
    pub fn unprivileged() -> Self {
        const NOBODY_UID: u32 = 65_534;
        Self::for_user(nix::unistd::geteuid().is_root().then_some(NOBODY_UID))
    }

    fn for_user(uid: Option<u32>) -> Self {
        let directory = tempfile::Builder::new().prefix("qd-test-").tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        // The space and the non-ASCII character test path handling.
        let mut env = Self {
            home: root.join("qd hôme"),
            repo: root.join("web"),
            root,
            _temp_directory: directory,
            variables: Vec::new(),
            qd_path: QD_BINARY.clone(),
            uid,
        };
        for name in ["bin", "marks", "tmp", "user", "web"] {
            fs::create_dir(env.root.join(name)).unwrap();
        }
        for name in ALLOWED_PROGRAMS.split(' ') {
            env.install_program(&tools::find_program(name));
        }
        if uid.is_some() {
            // The binary may be in a directory that only root can access.
            env.qd_path = env.root.join("qd");
            fs::hard_link(&*QD_BINARY, &env.qd_path)
                .or_else(|_| fs::copy(&*QD_BINARY, &env.qd_path).map(drop))
                .unwrap();
        }
        for (name, script) in HELPER_SCRIPTS {
            env.write_script(&format!("bin/{name}"), script);
        }
        env.run_shell(
            "git init -qb main; git config user.name Captain; git config user.email captain@example.invalid",
        );
        env.run_shell("echo hello > README; git add .; git commit -qm Begin");
        env
    }

    /// Creates an environment whose project `web` has the settings `project` and the worker script `worker`.
    pub fn new(project: &str, worker: &str) -> Self {
        let env = Self::without_project();
        env.configure("", project);
        env.write_script("bin/worker", worker);
        env
    }

    pub fn configure(&self, top_level_config: &str, project: &str) {
        let config = format!(
            "default-harness = 'script'\n{top_level_config}\n[harnesses.script]\ncommand = ['worker']\n\n[projects.web]\npath = '{}'\n{}\n{project}\n",
            self.repo.display(),
            self.sandbox_exception()
        );
        write_file(&self.home.join("config/config.toml"), &config);
    }

    /// Like [`Self::configure`], and also lets scripts on `hosts` write markers in those environments.
    pub fn configure_with_hosts(&self, hosts: &[&Self], top_level_config: &str, project: &str) {
        self.configure(top_level_config, project);
        let marks: String =
            hosts.iter().map(|host| format!("'{}', ", host.root.join("marks").display())).collect();
        self.edit_config("allow.write = [", &format!("allow.write = [{marks}"));
    }

    /// Replaces `old` with `new` in the config file.
    pub fn edit_config(&self, old: &str, new: &str) {
        let path = self.home.join("config/config.toml");
        write_file(&path, &read_file(&path).replace(old, new));
    }

    /// Mounts a 16 MiB file system at the home, visible only to `qd`. Returns the process that holds the
    /// mount, and a path through which the test can access it.
    pub fn put_home_on_small_disk(&mut self) -> (Child, PathBuf) {
        let is_root = nix::unistd::geteuid().is_root();
        let mut unshare = self.build_command(tools::find_program("unshare"));
        let script = r#"cp -r "$QD_HOME" ../copy; "$0" -t tmpfs -o size=16m small "$QD_HOME" && cp -r ../copy/* "$QD_HOME" && mark mounted; read end"#;
        if !is_root {
            unshare.arg("--map-root-user");
        }
        unshare.args(["--mount", "sh", "-c", script]);
        let mount_process = unshare.arg(tools::find_program("mount")).spawn().unwrap();
        self.wait_for_marker("mounted");
        self.write_script(
            "on-disk",
            &format!(
                "exec {} -m --wd=. '{}' \"$@\"",
                tools::build_nsenter_command(mount_process.id()),
                QD_BINARY.display()
            ),
        );
        self.qd_path = self.root.join("on-disk");
        let mounted_path = format!("/proc/{}/root{}", mount_process.id(), self.home.display());
        (mount_process, mounted_path.into())
    }

    /// Gives a login shell this environment's `PATH`, including `qd`.
    pub fn configure_login_shell(&self) {
        self.install_program(&self.qd_path);
        write_file(&self.root.join("user/.profile"), &format!("export PATH='{}/bin'\n", self.root.display()));
    }

    /// Returns the setting for the only sandbox exception, which lets scripts write markers.
    pub fn sandbox_exception(&self) -> String {
        format!("allow.write = ['{}']", self.root.join("marks").display())
    }

    /// Adds the repository with `qd project add`, and lets its scripts write markers.
    pub fn add_project(&self, options: &str) {
        self.run_qd(&format!("project add . {options}"));
        self.append_config(&self.sandbox_exception());
    }

    /// Appends `lines` to the config file, where they belong to the last table.
    pub fn append_config(&self, lines: &str) {
        let path = self.home.join("config/config.toml");
        write_file(&path, &format!("{}{lines}\n", read_file(&path)));
    }

    /// Links `program` into the environment's `PATH`.
    pub fn install_program(&self, program: &Path) {
        symlink(program, self.root.join("bin").join(program.file_name().unwrap())).unwrap();
    }

    pub fn write_workflow(&self, name: &str, text: &str) {
        write_file(&self.home.join(format!("workflows/{name}.toml")), text);
    }

    pub fn write_watch(&self, name: &str, script: &str) {
        self.write_script(&format!("qd hôme/watches/{name}"), script);
    }

    /// Writes an executable shell script at `path`, relative to the environment's root.
    pub fn write_script(&self, path: &str, text: &str) {
        // A fork in another thread could inherit a writable handle, which makes exec fail with ETXTBSY.
        // A separate process therefore writes the file.
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut writer = self.build_command("sh");
        writer.args(["-c", r#"rm -f "$0"; cat > "$0""#]).arg(&path);
        assert_eq!(run_with_input(writer, &format!("#!/bin/sh\n{text}\n")).code, Some(0));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    #[expect(clippy::disallowed_methods, reason = "this is the one place where tests start processes")]
    pub fn build_command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        if let Some(uid) = self.uid {
            self.chown_recursively(&self.root, uid);
            command.uid(uid).gid(uid);
        }
        command
            .env_clear()
            .current_dir(&self.repo)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for (name, directory) in [("HOME", "user"), ("PATH", "bin"), ("MARKS", "marks"), ("TMPDIR", "tmp")] {
            command.env(name, self.root.join(directory));
        }
        command
            .env("QD_HOME", &self.home)
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("TZ", "UTC")
            .envs(self.variables.clone());
        command
    }

    /// Makes `uid` the owner of everything under `path`.
    fn chown_recursively(&self, path: &Path, uid: u32) {
        if path != self.qd_path && path.symlink_metadata().is_ok_and(|metadata| metadata.uid() != uid) {
            lchown(path, Some(uid), Some(uid)).unwrap();
        }
        if !path.is_symlink()
            && let Ok(entries) = path.read_dir()
        {
            for entry in entries.flatten() {
                self.chown_recursively(&entry.path(), uid);
            }
        }
    }

    /// Sets a variable for the captain, and so for the daemon when it next starts.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.into()));
    }

    pub fn unset_variable(&mut self, name: &str) {
        self.variables.retain(|(existing_name, _)| existing_name != name);
    }

    pub fn build_qd_command(&self, line: &str) -> Command {
        let mut command = self.build_command(&self.qd_path);
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn try_run_qd(&self, line: &str) -> CommandOutput {
        run_with_input(self.build_qd_command(line), "")
    }

    /// Runs `qd`, asserts that it succeeds, and returns its stdout.
    #[track_caller]
    pub fn run_qd(&self, line: &str) -> String {
        let output = self.try_run_qd(line);
        assert_eq!(
            output.code,
            Some(0),
            "qd {line}\n{}{}\n{}",
            output.stdout,
            output.stderr,
            self.try_run_qd("log").stdout
        );
        output.stdout.trim_end().to_owned()
    }

    /// Runs `qd`, asserts that it exits with code 1, and returns its stderr.
    #[track_caller]
    pub fn run_qd_expect_error(&self, line: &str) -> String {
        let output = self.try_run_qd(line);
        assert_eq!(output.code, Some(1), "qd {line}\n{}{}", output.stdout, output.stderr);
        output.stderr.replace(self.root.to_str().unwrap(), "")
    }

    #[track_caller]
    pub fn run_qd_json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run_qd(&format!("{line} --json"))).unwrap()
    }

    /// Runs a script in the repository, as the captain.
    #[track_caller]
    pub fn run_shell(&self, script: &str) -> String {
        let mut command = self.build_command("sh");
        command.args(["-ec", script]);
        let output = run_with_input(command, "");
        assert_eq!(output.code, Some(0), "{script}\n{}{}", output.stdout, output.stderr);
        output.stdout.trim_end().to_owned()
    }

    /// Adds the task `id`, whose brief is its id.
    #[track_caller]
    pub fn add_task(&self, id: &str) {
        self.run_qd(&format!("add {id} --id {id}"));
    }

    /// Waits until task `id` has ended or is blocked, and asserts that its status is `status`.
    #[track_caller]
    pub fn wait_for_status(&self, id: &str, status: &str) -> Value {
        let task = self.run_qd_json(&format!(
            "wait {id} --status blocked,done,failed,cancelled --timeout {}s",
            WAIT_TIMEOUT.as_secs()
        ));
        assert_eq!(task["status"], status, "{task:#}\n{}", self.run_qd(&format!("log {id}")));
        task
    }

    /// Waits for a decision of this kind, and returns its question and detail.
    #[track_caller]
    pub fn wait_for_decision(&self, id: &str, kind: &str) -> String {
        let decision = &self.wait_for_status(id, "blocked")["decision"];
        assert_eq!(decision["kind"], kind, "{decision:#}");
        format!("{}\n{}", as_str(&decision["question"]), as_str(&decision["detail"]))
    }

    /// Approves task `id` when its merge decision opens, and waits for the merge.
    #[track_caller]
    pub fn approve_and_merge(&self, id: &str) -> Value {
        self.wait_for_decision(id, "merge");
        self.run_qd(&format!("approve {id}"));
        let task = self.wait_for_status(id, "done");
        assert_eq!(task["state"], "merged");
        task
    }

    /// Returns the events of task `id`, or of all tasks if `id` is empty.
    pub fn list_events(&self, id: &str) -> Vec<Value> {
        self.run_qd(&format!("log {id} --json"))
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn count_events(&self, id: &str, kind: &str) -> usize {
        self.list_events(id).iter().filter(|event| event["type"] == kind).count()
    }

    pub fn worktree_path(&self, id: &str) -> PathBuf {
        self.home.join("worktrees").join(id)
    }

    pub fn release_barrier(&self, barrier: &str) {
        write_file(&self.root.join("marks").join(barrier), "");
    }

    pub fn read_markers(&self, name: &str) -> Vec<String> {
        read_file(&self.root.join("marks").join(name)).lines().map(str::to_owned).collect()
    }

    /// Returns the lines of marker `name` as one string.
    pub fn read_marker_text(&self, name: &str) -> String {
        read_file(&self.root.join("marks").join(name)).lines().collect::<Vec<_>>().join("\n")
    }

    /// Waits for a script to write marker `name`, and returns its first line.
    #[track_caller]
    pub fn wait_for_marker(&self, name: &str) -> String {
        wait_until(name, || !self.read_markers(name).is_empty());
        self.read_markers(name).remove(0)
    }
}

impl Drop for TestEnvironment {
    fn drop(&mut self) {
        if self.home.join("state/log.db").exists() {
            let tasks: Vec<Value> =
                serde_json::from_str(&self.try_run_qd("ls --json").stdout).unwrap_or_default();
            for task in tasks.iter().filter(|task| task["busy"] == true || task["status"] == "queued") {
                self.try_run_qd(&format!("cancel {}", as_str(&task["id"])));
            }
            self.try_run_qd("down");
        }
    }
}

pub fn run_with_input(mut command: Command, input: &str) -> CommandOutput {
    let mut child = command.spawn().unwrap();
    // A program may exit without reading all of its input.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let decode = |bytes| String::from_utf8(bytes).unwrap();
    CommandOutput { code: output.status.code(), stdout: decode(output.stdout), stderr: decode(output.stderr) }
}

/// Serves `router` on loopback until the test process exits, and returns the URL.
pub fn serve_on_loopback(router: axum::Router) -> String {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || runtime.block_on(axum::serve(listener, router).into_future()));
    url
}

/// Returns an HTTP client that ignores proxy settings and does not treat any status as an error.
pub fn build_http_agent() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent()
}

#[track_caller]
pub fn as_array(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("expected an array, got {value}"))
}

#[track_caller]
pub fn as_str(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("expected a string, got {value}"))
}

pub fn write_file(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Returns the content of `path`, or an empty string if it does not exist.
pub fn read_file(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let start_time = Instant::now();
    while !condition() {
        assert!(start_time.elapsed() < WAIT_TIMEOUT, "timed out waiting for {description}");

        std::thread::sleep(POLL_BACKOFF.delay_after(start_time.elapsed()));
    }
}

/// Asserts that `text` does not contain `unexpected`.
#[track_caller]
pub fn assert_not_contains(text: &str, unexpected: &str) {
    assert!(!text.contains(unexpected), "did not expect {unexpected:?} in:\n{text}");
}

/// Asserts that `text` contains `expected`.
#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}
