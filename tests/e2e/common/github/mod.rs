//! A fake GitHub for the real `gh`: it enforces the official schema and branch protection, over real bare repositories.

mod graphql;
mod rest;
mod state;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::http::{Method, Uri};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

pub use self::state::{FakeGitHub, Outage};
use super::{TestEnvironment, tools, write_file};

pub const REPOSITORY_URL: &str = "https://github.com/acme/web";

/// A worker that appends each prompt to the marker `prompts`, and changes a file in each turn.
pub const RECORDING_WORKER: &str = r#"cat >> "$MARKS/prompts"; echo $QD_RUN >> $QD_TASK.txt; qd report done "Turn $QD_RUN
Details of it.""#;

/// A test environment whose project `web` is a clone of `acme/web` on a fake GitHub.
pub struct GitHubTestEnvironment {
    pub env: TestEnvironment,
    github: Arc<Mutex<FakeGitHub>>,
}

impl GitHubTestEnvironment {
    pub fn new(project: &str, worker: &str) -> Self {
        // Tests control when checks appear, so most need no grace period.
        let grace_setting = if project.contains("ci-grace") { "" } else { "ci-grace = '0s'" };
        let mut env = TestEnvironment::new(&format!("{grace_setting}\n{project}"), worker);
        let root = env.root.display().to_string();
        env.run_shell(&format!(
            "for owner in acme captain; do git clone -q --bare . ../forge/$owner/web.git; done
             git config --global 'url.{root}/forge/.insteadOf' https://github.com/
             git remote add origin {REPOSITORY_URL}.git; git fetch -q; git branch -qu origin/main
             git clone -q {REPOSITORY_URL}.git ../other; git -C ../other config user.name Other; git -C ../other config user.email other@example.invalid"
        ));
        let socket = env.root.join("github.sock");
        write_file(
            &env.root.join("gh/config.yml"),
            &format!("version: \"1\"\nhttp_unix_socket: {}\n", socket.display()),
        );
        env.install_program(&tools::find_gh());
        let variables = [
            ("GH_CONFIG_DIR", format!("{root}/gh")),
            ("GH_TOKEN", "dummy".into()),
            ("GH_TELEMETRY", "false".into()),
            ("DO_NOT_TRACK", "1".into()),
        ];
        env.variables.extend(variables.map(|(name, value)| (name.to_owned(), value)));

        let github = Arc::new(Mutex::new(FakeGitHub::new(&env.root)));
        let shared = Arc::clone(&github);
        let serve = move |method: Method, uri: Uri, body: Bytes| {
            let body = serde_json::from_slice(&body).unwrap_or_default();
            std::future::ready(rest::handle_request(&mut shared.lock(), &method, uri.path(), &body))
        };
        graphql::load_schema();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listener = runtime.block_on(async { tokio::net::UnixListener::bind(socket) }).unwrap();
        std::thread::spawn(move || {
            runtime.block_on(axum::serve(listener, Router::new().fallback(serve)).into_future())
        });
        // Each test controls when GitHub is polled.
        env.run_qd("watch off pr-watch");
        Self { env, github }
    }

    pub fn github(&self) -> MutexGuard<'_, FakeGitHub> {
        self.github.lock()
    }

    /// Waits until task `id` is waiting, blocked or ended, and returns it.
    #[track_caller]
    pub fn wait_until_idle(&self, id: &str) -> Value {
        self.run_qd_json(&format!("wait {id} --status waiting,blocked,done,failed,cancelled --timeout 120s"))
    }

    /// Runs `pr-watch`, and returns task `id` once it has processed the result.
    #[track_caller]
    pub fn poll_pr(&self, id: &str) -> Value {
        self.run_qd("watch run pr-watch");
        self.wait_until_idle(id)
    }

    /// Adds a task, and waits until its pull request is open.
    #[track_caller]
    pub fn add_task_in_review(&self, id: &str) {
        self.add_task(id);
        assert_eq!(self.wait_until_idle(id)["state"], "in-review", "{}", self.run_qd(&format!("log {id}")));
    }

    /// Passes the check of pull request `number`, approves task `id`, and returns the task once it is idle.
    #[track_caller]
    pub fn pass_and_approve(&self, id: &str, number: usize) -> Value {
        self.github().add_check_run(number, "test", "SUCCESS");
        self.poll_pr(id);
        self.wait_for_decision(id, "merge");
        self.run_qd(&format!("approve {id}"));
        self.wait_until_idle(id)
    }

    /// Commits `file` to `branch` on GitHub as another user.
    pub fn push_as_other_user(&self, branch: &str, file: &str) {
        self.run_shell(&format!(
            "cd ../other; git fetch -q; git checkout -q --detach origin/{branch}; echo theirs > {file}; git add .; git commit -qm 'Theirs'; git push -q origin HEAD:{branch}"
        ));
    }

    /// Runs git in the repository on GitHub.
    pub fn run_remote_git(&self, args: &str) -> String {
        self.run_shell(&format!("git -C ../forge/acme/web.git {args}"))
    }

    pub fn read_notes(&self) -> String {
        self.run_qd_json("notes")
            .as_array()
            .unwrap()
            .iter()
            .map(|note| format!("{}\n", super::as_str(&note["quoted"])))
            .collect()
    }
}

impl std::ops::Deref for GitHubTestEnvironment {
    type Target = TestEnvironment;

    fn deref(&self) -> &TestEnvironment {
        &self.env
    }
}
