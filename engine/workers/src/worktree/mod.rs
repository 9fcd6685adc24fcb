//! A task's worktree: a separate repository that uses the mirror's objects as alternates.
//!
//! Once it has files, every process in it, including git, starts from the context of the [`Worktree`].

pub(crate) mod artifacts;
mod copied_files;
pub(crate) mod leaks;
pub(crate) mod lfs;
mod prepare;
mod sandboxing;
mod secret_values;
pub(crate) mod submodules;
pub(crate) mod unsaved_work;

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cap_std::fs::Dir;
use qd_core::names::Commit;
use qd_core::run::result::{RunnerResult, WorktreeResult};
use qd_core::settings::{CommandLine, Harness};
use qd_sandbox::safe_fs;
use qd_system::files::{self, PathContext};
use qd_system::git::{Git, GitError, GitOutput};
use qd_system::process::ProcessContext;
use tokio::process::Command;

pub(crate) use self::prepare::prepare;
pub(crate) use self::sandboxing::Workload;
use self::sandboxing::WorktreeSandbox;
use crate::RunDirectory;
use crate::error::Result;
use crate::harness::credentials::CredentialLease;
use crate::protocol::run_spec::{BranchContext, ExecutionEnvironment};
use crate::protocol::worker_socket;

pub(crate) struct Worktree {
    context: ProcessContext,
    pub git: Git,
    /// Git without a sandbox. Only for a repository that has no files yet, and so no code to execute.
    unsandboxed_git: Git,
    sandbox: Option<WorktreeSandbox>,
    /// Holds the markers and records that describe the worktree, outside the reach of a worker.
    run_directory: RunDirectory,
}

impl Worktree {
    pub fn new(
        environment: ExecutionEnvironment,
        run_directory: RunDirectory,
        workload: Workload<'_>,
    ) -> io::Result<Self> {
        let ExecutionEnvironment { directory, variables, sandbox: sandbox_spec } = environment;
        // If `.git` is deleted, git must not discover a repository in a parent directory.
        let ceiling = directory.parent().unwrap_or(&directory).to_owned();
        let context = ProcessContext::new(directory).with_variable_changes(variables);
        let socket_directory = run_directory.socket_directory();
        let mut path = socket_directory.as_os_str().to_owned();
        path.extend([":".into(), context.variable("PATH").unwrap_or_else(|| "/usr/bin:/bin".into())]);
        let context = context
            .with_variable("PATH", path)
            .with_variable(worker_socket::DIRECTORY_VARIABLE, socket_directory)
            .with_variable("GIT_CEILING_DIRECTORIES", ceiling)
            .with_variable("GIT_EDITOR", ":")
            .with_variable("GIT_TERMINAL_PROMPT", "0");
        let unsandboxed_git = Git::new(context.clone()).with_config("core.hooksPath", "/dev/null");
        let sandbox = match sandbox_spec {
            Some(spec) => Some(WorktreeSandbox::build(&context, spec, &run_directory, workload)?),
            None => None,
        };
        let context = sandbox.as_ref().map_or(context, WorktreeSandbox::build_context);
        Ok(Self {
            git: Git::new(context.clone()).with_variable("GIT_LITERAL_PATHSPECS", "1"),
            unsandboxed_git,
            context,
            sandbox,
            run_directory,
        })
    }

    pub fn context(&self) -> &ProcessContext {
        &self.context
    }

    pub fn is_sandboxed(&self) -> bool {
        self.sandbox.is_some()
    }

    /// Returns hints about sandbox denials in a failed program's `output`, as lines to append to it.
    pub fn explain_denials(&self, output: &str) -> String {
        self.sandbox
            .as_ref()
            .map_or_default(|WorktreeSandbox { sandbox, .. }| sandbox.explain_denials(output))
    }

    /// Populates the harness's config directory and forwards its credentials, if it has such a directory.
    pub async fn forward_credentials(
        &self,
        harness: &Harness,
        pool_command: Option<&CommandLine>,
    ) -> io::Result<Option<CredentialLease<'_>>> {
        let Some(WorktreeSandbox { harness_home: Some(harness_home), .. }) = &self.sandbox else {
            return Ok(None);
        };
        CredentialLease::acquire(harness_home, harness, pool_command).await.map(Some)
    }

    /// Opens the worktree so that no symlink can escape it. The unsandboxed runner writes only through this.
    fn open_directory(&self) -> io::Result<Dir> {
        safe_fs::open_directory(self.directory())
    }

    pub fn directory(&self) -> &Path {
        self.context.directory()
    }

    pub fn build_command(&self, line: &CommandLine) -> Command {
        let (program, args) = line.argv();
        let mut command = self.build_program_command(program.as_ref());
        command.args(args);
        command
    }

    /// Builds a command for `program`, which is a name on `PATH` or a path relative to the worktree.
    pub fn build_program_command(&self, program: &Path) -> Command {
        match program.components().count() {
            1 => self.context.build_command(program),
            _ => self.context.build_command(self.directory().join(program)),
        }
    }

    /// Returns the path of the git hook `name`, if it exists and is executable.
    pub async fn find_hook(&self, name: &str) -> Result<Option<PathBuf>> {
        let path = self
            .directory()
            .join(self.git.run(&["rev-parse", "--git-path", &format!("hooks/{name}")]).await?.text());
        Ok(Some(path).filter(|path| files::is_executable(path)))
    }

    pub async fn resolve_head(&self) -> Result<Option<Commit>> {
        Ok(self.git.resolve_commit("HEAD").await?)
    }

    /// Returns whether `HEAD` is `commit` and no file differs from it, apart from ignored files.
    pub async fn is_clean_at(&self, commit: &Commit) -> Result<bool> {
        let (head, status) = tokio::join!(self.resolve_head(), get_status(&self.git));
        Ok(head?.as_ref() == Some(commit) && status?.is_empty())
    }

    /// Writes a bundle of `revisions` to `path`, which a sandboxed process could not open.
    pub async fn write_bundle(&self, path: &Path, revisions: &[&OsStr]) -> Result<()> {
        let file = File::create(path).with_path(path)?;
        let args = [&["bundle", "create", "--quiet", "-"].map(OsStr::new), revisions].concat();
        self.git.run_to_file(&args, b"", file.try_clone()?).await?;
        Ok(file.sync_all().with_path(path)?)
    }

    /// Updates the local and remote-tracking refs of the target branch, which a worker may refer to.
    pub async fn update_target_refs(&self, branch_context: &BranchContext) -> Result<()> {
        let BranchContext { target, tip, .. } = branch_context;
        let local = format!("refs/heads/{target}");
        let mut updates = format!("update refs/remotes/origin/{target} {tip}\n");
        // A worker may have committed on the local target branch, and those commits must be preserved.
        let current_refs = self
            .git
            .run(&[
                "rev-parse",
                &local,
                &format!("refs/remotes/origin/{target}"),
                "--symbolic-full-name",
                "HEAD",
            ])
            .await;
        match current_refs.map(|output| output.lines()).as_deref() {
            Ok([local_tip, remote_tip, _]) if local_tip == tip.as_str() && remote_tip == local_tip => {
                return Ok(());
            }
            Ok([local_tip, remote_tip, head]) if local_tip == remote_tip && *head != local => {
                updates += &format!("update {local} {tip}\n");
            }
            _ => {}
        }
        Ok(self.git.run_with_stdin(&["update-ref", "--stdin"], updates.as_bytes()).await.map(drop)?)
    }

    /// Resets to `to`, the engine's rewrite of `from`, unless the worktree has been modified since `from`.
    pub async fn reset_to(
        &self,
        from: &Commit,
        to: Commit,
        branch_context: &BranchContext,
    ) -> Result<RunnerResult> {
        if self.is_clean_at(from).await? {
            self.git.run(&["reset", "--quiet", "--keep", to.as_str()]).await?;
        } else if self.resolve_head().await?.as_ref() != Some(&to) {
            return Ok(WorktreeResult::WorktreeModified {}.into());
        }
        self.update_target_refs(branch_context).await?;
        submodules::update_submodules(&self.git, &branch_context.checkout).await?;
        Ok(WorktreeResult::CheckedOut { commit: to }.into())
    }

    /// Removes the index lock left by a killed git process. No process of the task is running, and any other
    /// git process gets one second to finish.
    pub async fn clear_stale_lock(&self) -> io::Result<()> {
        let lock = self.directory().join(".git/index.lock");
        if lock.exists() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            files::ignore_not_found(self.open_directory()?.remove_file(".git/index.lock"))
                .with_path(&lock)?;
        }
        Ok(())
    }
}

/// Lists the differences from `HEAD`, regardless of git config. Edits inside submodules are excluded.
async fn get_status(git: &Git) -> std::result::Result<GitOutput, GitError> {
    git.run(&["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty"]).await
}
