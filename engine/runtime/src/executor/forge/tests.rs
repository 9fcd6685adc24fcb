//! Tests of the forge jobs against the in-memory forge.

use std::assert_matches;
use std::collections::BTreeSet;

use async_trait::async_trait;
use parking_lot::Mutex;
use qd_core::forge::{
    Check, CheckFailure, CheckState, CiJobId, Comment, CommentKind, PrObservation, PrRef, PrSnapshot,
    PrState, PrSubscription, Reply,
};
use qd_core::names::{Branch, Commit, Seq, TaskId};
use qd_core::run::job::{ForgeJob, PrFailureKind};
use qd_core::run::result::{ForgeResult, GitResult, RunResult};
use qd_core::settings::PrSettings;
use qd_forge::BranchQuery;
use qd_forge::fake::{FakeForge, FakePullRequest, MergeFault};

use super::context::{ForgeContext, KnownPr, TaskAccess};
use crate::error::{Error, ErrorKind, Result};

/// A task that has pushed the commit `a1`, and its forge.
struct Fixture {
    forge: FakeForge,
    task_id: TaskId,
    settings: PrSettings,
    address: PrRef,
    branch: Branch,
    target: Branch,
    head: Commit,
    /// The snapshot that the task evaluated, if it has a pull request.
    snapshot: Option<PrSnapshot>,
    reply: Option<Reply>,
    is_close_handled: bool,
    /// The result of every operation on the task's commits.
    git_result: Result<Option<GitResult>>,
    observations: Mutex<Vec<PrObservation>>,
}

#[async_trait]
impl TaskAccess for Fixture {
    async fn rebase_onto_target(&self) -> Result<GitResult> {
        Ok(self.git_result.clone()?.unwrap())
    }

    async fn remove_dropped_commits(&self) -> Result<Option<GitResult>> {
        self.git_result.clone()
    }

    async fn read_pr_template(&self, _: &[&str]) -> Result<Option<String>> {
        Ok(Some("## Tests".into()))
    }

    async fn record_observation(&self, _: &PrRef, observation: PrObservation) -> Result<()> {
        self.observations.lock().push(observation);
        Ok(())
    }
}

impl Fixture {
    fn without_pr() -> Self {
        let fixture = Self {
            forge: FakeForge::default(),
            task_id: "t".parse().unwrap(),
            settings: PrSettings::default(),
            address: "https://forge.example/acme/web/pull/1".parse().unwrap(),
            branch: "qd/t".parse().unwrap(),
            target: "main".parse().unwrap(),
            head: parse_commit("a1"),
            snapshot: None,
            reply: None,
            is_close_handled: false,
            git_result: Ok(None),
            observations: Mutex::default(),
        };
        fixture.forge.lock_state().branch_tips.push((fixture.branch.clone(), fixture.head.clone()));
        fixture
    }

    fn with_pr(checks: Vec<Check>) -> Self {
        let mut fixture = Self::without_pr();
        let mut pull_request =
            FakePullRequest::new(fixture.branch.clone(), fixture.target.clone(), fixture.head.clone());
        pull_request.snapshot.checks = checks;
        fixture.snapshot = Some(pull_request.snapshot.clone());
        fixture.forge.lock_state().pull_requests.push(pull_request);
        fixture
    }

    fn update_live_pr(&self, update: impl FnOnce(&mut FakePullRequest)) {
        update(&mut self.forge.lock_state().pull_requests[0]);
    }

    fn get_live_pr(&self) -> FakePullRequest {
        self.forge.lock_state().pull_requests[0].clone()
    }

    async fn execute(&self, job: ForgeJob) -> Result<RunResult> {
        let pr = self.snapshot.as_ref().map(|snapshot| KnownPr {
            address: &self.address,
            subscription: Some(PrSubscription {
                pr: self.address.clone(),
                seen_comment_ids: BTreeSet::new(),
                trusted_reviewers: None,
            }),
            snapshot: Some(snapshot),
            reply: self.reply.as_ref(),
            is_deleted: false,
            is_close_handled: self.is_close_handled,
            is_queued: false,
            is_ready: true,
        });
        let repo = &self.address.repo;
        let context = ForgeContext {
            forge: &self.forge,
            task_access: self,
            task_id: &self.task_id,
            settings: &self.settings,
            branches: BranchQuery { repo, target: &self.target, head_repo: repo, branch: &self.branch },
            pushed_commit: Some(&self.head),
            summary: "Add a flag\n\nIt is off.",
            closes_issue: None,
            pr,
        };
        super::execute(&context, &job).await
    }

    async fn merge(&self) -> Result<RunResult> {
        self.execute(ForgeJob::MergePr { commit: self.head.clone() }).await
    }
}

fn parse_commit(prefix: &str) -> Commit {
    format!("{prefix:0<40}").parse().unwrap()
}

fn create_failed_check(name: &str, job_id: u64, fails_on_target: bool) -> Check {
    let failure =
        CheckFailure { job: Some(CiJobId { id: job_id, run: 1 }), summary: String::new(), fails_on_target };
    Check { name: name.into(), state: CheckState::Failed(failure) }
}

#[tokio::test]
async fn new_pr_has_summary_and_template() {
    let fixture = Fixture::without_pr();
    fixture.execute(ForgeJob::OpenPr).await.unwrap();
    assert_eq!(fixture.get_live_pr().title, "Add a flag");
    assert_eq!(fixture.get_live_pr().body, "It is off.\n\n## Tests");
}

#[tokio::test]
async fn repeated_open_adopts_first_pr() {
    let fixture = Fixture::without_pr();
    fixture.execute(ForgeJob::OpenPr).await.unwrap();
    let result = fixture.execute(ForgeJob::OpenPr).await.unwrap();
    assert_matches!(result, RunResult::Forge(ForgeResult::PrOpened { was_open: true, .. }));
    assert_eq!(fixture.forge.lock_state().pull_requests.len(), 1);
}

#[tokio::test]
async fn merged_pr_of_other_commit_is_not_adopted() {
    let fixture = Fixture { snapshot: None, ..Fixture::with_pr(Vec::new()) };
    fixture.update_live_pr(|pr| {
        pr.snapshot.state = PrState::Merged;
        pr.snapshot.head = parse_commit("0d");
    });
    let result = fixture.execute(ForgeJob::OpenPr).await.unwrap();
    assert_matches!(result, RunResult::Forge(ForgeResult::PrOpened { pr: PrRef { number: 2, .. }, .. }));
}

#[tokio::test]
async fn rejected_review_request_is_only_a_warning() {
    let mut fixture = Fixture::without_pr();
    fixture.settings.reviewers = vec!["ann".into()];
    fixture.forge.lock_state().rejects_reviewers = true;
    let warning = "no review was requested: FakeForge rejected the request: reviewers must be collaborators";
    let expected = ForgeResult::PrOpened {
        pr: fixture.address.clone(),
        was_open: false,
        warnings: vec![warning.into()],
    };
    assert_eq!(fixture.execute(ForgeJob::OpenPr).await.unwrap(), RunResult::Forge(expected));
}

#[tokio::test]
async fn closed_pr_is_reopened_only_after_close_was_handled() {
    let mut fixture = Fixture::with_pr(Vec::new());
    fixture.update_live_pr(|pr| pr.snapshot.state = PrState::Closed);
    fixture.execute(ForgeJob::OpenPr).await.unwrap();
    assert_eq!(fixture.get_live_pr().snapshot.state, PrState::Closed);

    fixture.is_close_handled = true;
    fixture.execute(ForgeJob::OpenPr).await.unwrap();
    assert_eq!(fixture.get_live_pr().snapshot.state, PrState::Open);
}

#[tokio::test]
async fn repeated_update_posts_reply_once() {
    let mut fixture = Fixture::with_pr(Vec::new());
    fixture.reply = Some(Reply::Written { id: Seq(9), text: "Fixed".into() });
    fixture.execute(ForgeJob::OpenPr).await.unwrap();
    fixture.execute(ForgeJob::OpenPr).await.unwrap();
    assert_eq!(fixture.get_live_pr().replies.into_values().collect::<Vec<_>>(), ["Fixed"]);
}

#[tokio::test]
async fn ignored_check_is_not_rerun() {
    let mut fixture =
        Fixture::with_pr(vec![create_failed_check("lint", 1, false), create_failed_check("test", 2, false)]);
    fixture.settings.ignore_checks = vec!["lint".into()];
    fixture.execute(ForgeJob::RerunChecks).await.unwrap();
    assert_eq!(fixture.forge.lock_state().rerun_job_ids, [2]);
}

#[tokio::test]
async fn changed_snapshot_is_reported_instead_of_rerun() {
    let fixture = Fixture::with_pr(vec![create_failed_check("test", 1, false)]);
    fixture.update_live_pr(|pr| pr.snapshot.head = parse_commit("b2"));
    let result = fixture.execute(ForgeJob::RerunChecks).await.unwrap();
    assert_eq!(result, RunResult::Forge(ForgeResult::PrRead(fixture.get_live_pr().snapshot)));
}

#[tokio::test]
async fn logs_omit_check_that_fails_on_target() {
    let fixture =
        Fixture::with_pr(vec![create_failed_check("lint", 1, true), create_failed_check("test", 2, false)]);
    let result =
        fixture.execute(ForgeJob::FetchPrFailure { failure_kind: PrFailureKind::Checks }).await.unwrap();
    assert_eq!(result, RunResult::Forge(ForgeResult::CheckLogsFetched { output: "`test` failed".into() }));
}

#[tokio::test]
async fn conflict_that_git_does_not_reproduce_is_retried() {
    let mut fixture = Fixture::with_pr(Vec::new());
    fixture.git_result = Ok(Some(GitResult::TargetConfirmed { tip: parse_commit("f0") }));
    let result = fixture.execute(ForgeJob::FetchPrFailure { failure_kind: PrFailureKind::Conflict }).await;
    assert_eq!(result.unwrap_err().kind, ErrorKind::Unavailable);
}

#[tokio::test]
async fn unchanged_pr_is_merged() {
    let result = Fixture::with_pr(Vec::new()).merge().await.unwrap();
    assert_matches!(result, RunResult::Forge(ForgeResult::PrRead(PrSnapshot { state: PrState::Merged, .. })));
}

#[tokio::test]
async fn retargeted_pr_is_not_merged() {
    let fixture = Fixture::with_pr(Vec::new());
    fixture.update_live_pr(|pr| pr.snapshot.target = "release".into());
    fixture.merge().await.unwrap();
    assert_eq!(fixture.get_live_pr().snapshot.state, PrState::Open);
}

#[tokio::test]
async fn unseen_comment_is_recorded_instead_of_merging() {
    let fixture = Fixture::with_pr(Vec::new());
    let comment = Comment {
        id: "c1".into(),
        author: "ann".into(),
        kind: CommentKind::Comment,
        is_trusted: true,
        body: "Wait".into(),
    };
    fixture.update_live_pr(|pr| pr.comments.push(comment.clone()));

    fixture.merge().await.unwrap();

    let snapshot = fixture.get_live_pr().snapshot;
    assert_eq!(snapshot.state, PrState::Open);
    assert_eq!(*fixture.observations.lock(), [PrObservation::Found { snapshot, comments: vec![comment] }]);
}

#[tokio::test]
async fn dropped_commit_prevents_merge() {
    let mut fixture = Fixture::with_pr(Vec::new());
    let rewrite = GitResult::Conflicted { onto: parse_commit("f0"), output: "README".into() };
    fixture.git_result = Ok(Some(rewrite.clone()));
    assert_eq!(fixture.merge().await.unwrap(), RunResult::Git(rewrite));
    assert_eq!(fixture.get_live_pr().snapshot.state, PrState::Open);
}

#[tokio::test]
async fn git_error_does_not_hide_completed_merge() {
    let mut fixture = Fixture::with_pr(Vec::new());
    fixture.git_result = Err(Error::unavailable("the remote cannot be read"));
    fixture.update_live_pr(|pr| pr.snapshot.state = PrState::Merged);
    assert_eq!(
        fixture.merge().await.unwrap(),
        RunResult::Forge(ForgeResult::PrRead(fixture.get_live_pr().snapshot))
    );
}

#[tokio::test]
async fn merge_with_lost_response_is_reported_as_merged() {
    let fixture = Fixture::with_pr(Vec::new());
    fixture.forge.lock_state().merge_fault = Some(MergeFault::ResponseLost);
    let result = fixture.merge().await.unwrap();
    assert_matches!(result, RunResult::Forge(ForgeResult::PrRead(PrSnapshot { state: PrState::Merged, .. })));
}

#[tokio::test]
async fn rejected_merge_fails_with_reason() {
    let fixture = Fixture::with_pr(Vec::new());
    fixture.forge.lock_state().merge_fault = Some(MergeFault::Rejected);
    let error = fixture.merge().await.unwrap_err();
    assert_eq!(error.message, "FakeForge rejected the request: the target branch is protected");
}

#[tokio::test]
async fn merge_that_is_not_visible_is_retried() {
    let fixture = Fixture::with_pr(Vec::new());
    fixture.forge.lock_state().merge_fault = Some(MergeFault::NotVisible);
    assert_eq!(fixture.merge().await.unwrap_err().kind, ErrorKind::Unavailable);
}

#[tokio::test]
async fn merge_uses_merge_queue() {
    let fixture = Fixture::with_pr(Vec::new());
    fixture.forge.lock_state().has_merge_queue = true;
    assert_eq!(fixture.merge().await.unwrap(), RunResult::Forge(ForgeResult::Enqueued {}));
}

#[tokio::test]
async fn dequeue_can_be_repeated() {
    let fixture = Fixture::with_pr(Vec::new());
    fixture.update_live_pr(|pr| pr.snapshot.is_in_queue = true);
    fixture.execute(ForgeJob::Dequeue).await.unwrap();
    assert!(!fixture.get_live_pr().snapshot.is_in_queue);
    assert_eq!(fixture.execute(ForgeJob::Dequeue).await.unwrap(), RunResult::Forge(ForgeResult::Dequeued {}));
}
