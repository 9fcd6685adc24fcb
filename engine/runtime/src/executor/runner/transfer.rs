//! Transfers the inputs of a run to its machine, and its outputs back.

use qd_core::names::RunId;
use qd_core::policy::target::RunTarget;
use qd_core::run::job::WorktreeJob;
use qd_core::run::result::WorktreeResult;
use qd_core::task::BranchState;
use qd_workers::RunDirectory;
use qd_workers::protocol::run_spec::{CommandSpec, Operation};

use crate::Result;
use crate::machine::{BranchTip, CommitUpload, Machine, MirrorPair};

pub(super) struct FileTransfer<'a> {
    pub machine: &'a dyn Machine,
    pub target: &'a RunTarget,
    pub run: RunId,
    /// The daemon's run directory for the task.
    pub local_directory: RunDirectory,
    /// The task's run directory on `machine`.
    pub run_directory: RunDirectory,
}

impl FileTransfer<'_> {
    /// Uploads the stdin file of a command, and points `operation` at the copy.
    pub async fn upload_stdin(&self, operation: &mut Operation) -> Result<()> {
        if let Operation::Command(CommandSpec { stdin: Some(path), .. }) = operation {
            *path = self.machine.upload_file(path, &self.run_directory.stdin_path(self.run)).await?;
        }
        Ok(())
    }

    pub async fn upload_commits(&self, mirrors: &MirrorPair, operation: &Operation) -> Result<()> {
        match plan_commit_upload(operation, self.target.branch_state.as_ref()) {
            Some(upload) => self.machine.upload_commits(mirrors, &upload).await,
            None => Ok(()),
        }
    }

    /// Downloads the files that a run with `result` has written.
    pub async fn download_outputs(&self, result: &WorktreeResult) -> Result<()> {
        match result {
            WorktreeResult::TurnEnded(_)
            | WorktreeResult::CommandEnded { .. }
            | WorktreeResult::Checked { .. } => {
                let source = self.run_directory.stdout_path(self.run);
                self.machine.download_file(&source, &self.local_directory.stdout_path(self.run)).await
            }
            WorktreeResult::Cleaned {} => {
                let mut destination = self.local_directory.stash_bundle_path();
                // The task's current worktree may have a stash of its own.
                if let Some(assignment) = &self.target.assignment
                    && self.target.is_abandoned()
                {
                    destination.set_extension(format!("{}.bundle", assignment.id));
                }
                self.machine.download_file(&self.run_directory.stash_bundle_path(), &destination).await
            }
            _ => Ok(()),
        }
    }

    /// Releases the run directory once the worktree is removed and the services are stopped.
    ///
    /// `was_cleaned` is whether the worktree had been removed before this run.
    pub async fn release_unused_directory(
        &self,
        job: &WorktreeJob,
        result: &WorktreeResult,
        was_cleaned: bool,
    ) -> Result<()> {
        let is_unused = match result {
            WorktreeResult::Cleaned {} => self.target.services.is_none(),
            WorktreeResult::ServicesStopped { error: None } => {
                *job == WorktreeJob::StopServices && was_cleaned
            }
            _ => false,
        };
        // A recovery needs the journals until its result is logged.
        if is_unused && !self.target.is_abandoned() {
            self.machine.release_run_directory(&self.run_directory).await?;
        }
        Ok(())
    }
}

/// Returns the git objects that `operation` needs, or `None` if it does not read the mirror.
fn plan_commit_upload<'a>(
    operation: &'a Operation,
    branch_state: Option<&'a BranchState>,
) -> Option<CommitUpload<'a>> {
    let mut upload = CommitUpload::default();
    match operation {
        Operation::Prepare(prepare) => {
            let tip = &prepare.branch_context.tip;
            upload.commits = vec![&prepare.commit, tip];
            upload.lfs_commit = Some(&prepare.commit);
            upload.branch = Some(BranchTip { name: &prepare.branch_context.target, tip });
        }
        Operation::Checkout { to, .. } => {
            upload.commits = vec![to];
            upload.lfs_commit = Some(to);
        }
        Operation::Clean(clean) => upload.commits = clean.saved_commits.iter().flatten().collect(),
        // The prompt may refer to other tasks' commits, or tell the worker to rebase onto the target.
        Operation::Turn(turn) => {
            upload.mentioned_in = Some(&turn.full_prompt);
            upload.lfs_commit = branch_state?.conflicting_commit.as_ref();
        }
        Operation::Capture(_) | Operation::StartServicesFrom { .. } => {}
        Operation::Setup(_)
        | Operation::Command(_)
        | Operation::Check { .. }
        | Operation::PrePush(_)
        | Operation::StartServices(_)
        | Operation::StopServices { .. }
        | Operation::Watch { .. } => return None,
    }
    if let Some(branch_state) = branch_state {
        upload.commits.extend(branch_state.base_candidates());
        upload.commits.extend(&branch_state.external_commit);
        upload.commits.extend(&branch_state.conflicting_commit);
    }
    Some(upload)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use qd_core::names::{Commit, Seq};
    use qd_core::policy::target::TargetKind;
    use qd_core::run::result::{CommitRange, TurnResult, TurnStatus};
    use qd_core::settings::CommandLine;
    use qd_core::task::HostAssignment;
    use qd_core::workflow::Output;
    use qd_delivery::Mirror;
    use qd_workers::protocol::run_spec::CleanSpec;

    use super::*;
    use crate::machine::fake::{FakeMachine, Request};

    const RUN: RunId = RunId(3);
    const CLEAN: WorktreeJob = WorktreeJob::Clean { discard: false };

    fn commit(prefix: &str) -> Commit {
        format!("{prefix:0<40}").parse().unwrap()
    }

    fn create_target(kind: TargetKind) -> RunTarget {
        let branch_state = BranchState {
            head: CommitRange {
                commit: commit("a"),
                base: commit("b"),
                is_empty: false,
                needs_signing: false,
            },
            start: commit("c"),
            target_tip: commit("d"),
            checked_out: commit("a"),
            signed: None,
            external_commit: Some(commit("e")),
            conflicting_commit: None,
        };
        RunTarget {
            kind,
            assignment: Some(HostAssignment { id: Seq(7), host: "box".parse().unwrap(), paths: None }),
            branch_state: Some(branch_state),
            services: None,
        }
    }

    /// Returns the requests that `operate` sends to the machine of a target of `kind`.
    async fn record_requests(
        kind: TargetKind,
        operate: impl AsyncFnOnce(&FileTransfer<'_>) -> Result<()>,
    ) -> Vec<Request> {
        let machine = FakeMachine::default();
        let transfer = FileTransfer {
            machine: &machine,
            target: &create_target(kind),
            run: RUN,
            local_directory: local_directory(),
            run_directory: remote_directory(),
        };
        operate(&transfer).await.unwrap();
        machine.take_requests()
    }

    fn local_directory() -> RunDirectory {
        RunDirectory::new("/local".into())
    }

    fn remote_directory() -> RunDirectory {
        RunDirectory::new("/remote".into())
    }

    #[tokio::test]
    async fn command_reads_the_uploaded_copy_of_its_stdin() {
        let mut operation = Operation::Command(CommandSpec {
            command: CommandLine::from_argv("cat", &[]),
            output: Output::default(),
            stdin: Some("/local/input".into()),
            is_scratch: true,
        });
        let requests = record_requests(TargetKind::ActiveTask, async |transfer| {
            transfer.upload_stdin(&mut operation).await
        })
        .await;

        let destination = remote_directory().stdin_path(RUN);
        let Operation::Command(command) = operation else { panic!("the operation has changed") };
        assert_eq!(command.stdin.as_ref(), Some(&destination));
        assert_eq!(requests, [Request::UploadFile { source: "/local/input".into(), destination }]);
    }

    #[tokio::test]
    async fn cleanup_uploads_the_saved_commits_and_the_bases() {
        let saved_commits = Some(vec![commit("a")]);
        let operation = Operation::Clean(CleanSpec { discard: false, teardown: None, saved_commits });
        let mirrors = MirrorPair {
            local: Arc::new(Mirror::new("/local/mirror".into())),
            remote_path: "/remote/mirror".into(),
            temp_directory: "/local".into(),
        };
        let requests = record_requests(TargetKind::EndedTask, async |transfer| {
            transfer.upload_commits(&mirrors, &operation).await
        })
        .await;

        assert_eq!(requests, [Request::UploadCommits(["a", "d", "b", "c", "e"].map(commit).into())]);
    }

    #[tokio::test]
    async fn turn_downloads_its_stdout() {
        let result = WorktreeResult::TurnEnded(TurnResult::from_status(TurnStatus::Completed));
        let requests = record_requests(TargetKind::ActiveTask, async |transfer| {
            transfer.download_outputs(&result).await
        })
        .await;

        let source = remote_directory().stdout_path(RUN);
        assert_eq!(
            requests,
            [Request::DownloadFile { source, destination: local_directory().stdout_path(RUN) }]
        );
    }

    #[tokio::test]
    async fn recovered_stash_does_not_replace_the_stash_of_the_task() {
        let requests = record_requests(TargetKind::AbandonedHost, async |transfer| {
            transfer.download_outputs(&WorktreeResult::Cleaned {}).await
        })
        .await;

        let source = remote_directory().stash_bundle_path();
        let destination = local_directory().stash_bundle_path().with_extension("7.bundle");
        assert_eq!(requests, [Request::DownloadFile { source, destination }]);
    }

    #[tokio::test]
    async fn cleanup_releases_the_run_directory_except_in_a_recovery() {
        let release = async |transfer: &FileTransfer<'_>| {
            transfer.release_unused_directory(&CLEAN, &WorktreeResult::Cleaned {}, false).await
        };
        let expected = Request::ReleaseRunDirectory("/remote".into());
        assert_eq!(record_requests(TargetKind::EndedTask, &release).await, [expected]);
        assert_eq!(record_requests(TargetKind::AbandonedHost, &release).await, []);
    }

    #[tokio::test]
    async fn stopping_services_releases_the_run_directory_only_after_cleanup() {
        let stop_services = async |was_cleaned| {
            let result = WorktreeResult::ServicesStopped { error: None };
            record_requests(TargetKind::EndedTask, async |transfer| {
                transfer.release_unused_directory(&WorktreeJob::StopServices, &result, was_cleaned).await
            })
            .await
        };
        assert_eq!(stop_services(false).await, []);
        assert_eq!(stop_services(true).await, [Request::ReleaseRunDirectory("/remote".into())]);
    }
}
