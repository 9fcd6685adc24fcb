//! The state and rules of the fake GitHub.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::common::{as_str, run_with_input};

/// The user that `gh`'s token belongs to.
const VIEWER_LOGIN: &str = "captain";

#[derive(Default)]
pub struct FakeGitHub {
    root: PathBuf,
    /// Pull request `n` is at index `n - 1`.
    pub prs: Vec<Pr>,
    /// Every check run, by the commit that it ran on.
    check_runs: HashMap<String, Vec<Value>>,
    /// Every check suite that a test has added, by its commit.
    suites: HashMap<String, Vec<Value>>,
    /// Whether a mergeable pull request has the merge state `UNSTABLE`.
    pub is_unstable: bool,
    pub issues: Vec<Value>,
    pub writers: Vec<&'static str>,
    pub protection: Protection,
    pub is_squash_forbidden: bool,
    /// Whether jobs with the same name belong to one attempt. Otherwise each is a separate attempt.
    pub has_matrix: bool,
    pub outage: Option<Outage>,
    pub requests: Vec<String>,
    /// The method of each merge that has been made.
    pub merge_methods: Vec<String>,
    /// A hook that runs just before the next merge is validated.
    pub before_merge: Option<Box<dyn FnOnce() + Send>>,
    last_id: u64,
    merge_cache: HashMap<(String, String), (Option<String>, bool)>,
}

#[derive(Default)]
pub struct Protection {
    pub requires_review: bool,
    pub requires_resolved_threads: bool,
    pub requires_up_to_date: bool,
    pub has_queue: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outage {
    RateLimit,
    BadGateway,
    /// A query times out, which GitHub reports with status 200.
    Timeout,
    BadCredentials,
    /// The checks of this pull request cannot be read.
    Partial(usize),
}

#[derive(Default, Clone)]
pub struct Pr {
    pub owner: String,
    pub branch: String,
    pub head: String,
    pub state: &'static str,
    pub title: String,
    pub body: String,
    pub is_draft: bool,
    pub is_queued: bool,
    pub is_deleted: bool,
    pub comments: Vec<Value>,
    pub reviews: Vec<Value>,
    pub unresolved_threads: usize,
    pub reviewers: Value,
}

impl FakeGitHub {
    pub(super) fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), ..Self::default() }
    }

    #[expect(clippy::disallowed_methods, reason = "the fake runs git on its own repositories")]
    fn run_git(&self, args: &[&str]) -> Option<String> {
        let mut git = std::process::Command::new(self.root.join("bin/git"));
        git.env_clear().current_dir(self.root.join("forge/acme/web.git")).env("PATH", self.root.join("bin"));
        git.args(["-c", "user.name=GitHub", "-c", "user.email=github@example.invalid"]).args(args);
        git.stdin(std::process::Stdio::piped())
            .stdout(std::process::Stdio::piped())
            .stderr(std::process::Stdio::piped());
        let output = run_with_input(git, "");
        if output.code != Some(0) {
            return None;
        }
        Some(output.stdout.trim().to_owned())
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn resolve_revision(&self, revision: &str) -> Option<String> {
        self.run_git(&["rev-parse", "--verify", "--quiet", revision])
    }

    /// Updates the head of each open pull request to the tip of its branch.
    pub(super) fn refresh_heads(&mut self) {
        if self.prs.iter().any(|pr| pr.owner != "acme") {
            self.run_git(&["fetch", "--quiet", "../../captain/web.git", "+refs/heads/*:refs/forks/*"]);
        }
        let refs = self.run_git(&["for-each-ref", "--format=%(refname) %(objectname)"]).unwrap();
        let refs: HashMap<_, _> = refs.lines().filter_map(|line| line.split_once(' ')).collect();
        for pr in self.prs.iter_mut().filter(|pr| pr.state == "OPEN") {
            let namespace = if pr.owner == "acme" { "heads" } else { "forks" };
            if let Some(head) =
                refs.get(format!("refs/{namespace}/{}", pr.branch).as_str()).filter(|head| **head != pr.head)
            {
                pr.head = (*head).to_owned();
                pr.is_queued = false;
            }
        }
    }

    pub fn pr_mut(&mut self, number: usize) -> &mut Pr {
        &mut self.prs[number - 1]
    }

    /// Opens a pull request from `BRANCH` or `OWNER:BRANCH`, and returns its number.
    pub fn open_pr(&mut self, head: &str) -> usize {
        let (owner, branch) = head.split_once(':').unwrap_or(("acme", head));
        self.prs.push(Pr { owner: owner.into(), branch: branch.into(), state: "OPEN", ..Pr::default() });
        self.prs.len()
    }

    /// Adds a check run to a pull request's head. An empty `conclusion` means in progress. `name`
    /// may be `WORKFLOW:JOB`.
    pub fn add_check_run(&mut self, number: usize, name: &str, conclusion: &str) {
        self.refresh_heads();
        let head = self.pr_mut(number).head.clone();
        self.add_commit_check_run(&head, name, conclusion);
    }

    pub fn add_commit_check_run(&mut self, commit: &str, name: &str, conclusion: &str) {
        let (workflow, name) = name.split_once(':').unwrap_or(("ci", name));
        let id = self.next_id();
        let conclusion = if conclusion.is_empty() { None } else { Some(conclusion) };
        let run = json!({
            "__typename": "CheckRun", "name": name, "databaseId": id, "conclusion": conclusion, "title": null,
            "status": if conclusion.is_some() { "COMPLETED" } else { "IN_PROGRESS" },
            "detailsUrl": format!("https://github.com/acme/web/actions/runs/7/job/{id}"),
            "checkSuite": { "app": { "id": "actions" }, "workflowRun": { "databaseId": 7, "event": "pull_request", "workflow": { "id": workflow, "name": workflow } } },
        });
        self.check_runs.entry(commit.to_owned()).or_default().push(run);
    }

    /// Adds a run of `workflow` without jobs to the head of pull request `number`, and returns its check suite.
    /// An empty `conclusion` leaves it queued.
    pub fn add_suite(&mut self, number: usize, workflow: &str, conclusion: &str) -> &mut Value {
        self.refresh_heads();
        let id = self.next_id();
        let conclusion = if conclusion.is_empty() { None } else { Some(conclusion) };
        let suite = json!({
            "databaseId": id, "conclusion": conclusion, "status": if conclusion.is_some() { "COMPLETED" } else { "QUEUED" },
            "url": format!("https://github.com/acme/web/checks?check_suite_id={id}"),
            "workflowRun": { "databaseId": id, "event": "pull_request", "workflow": { "id": workflow, "name": workflow } },
        });
        let head = self.pr_mut(number).head.clone();
        self.suites.entry(head).or_default().push_mut(suite)
    }

    fn build_comment(&mut self, author: &str, body: &str) -> Value {
        let id = format!("post-{}", self.next_id());
        json!({ "id": id, "body": body, "viewerDidAuthor": author == VIEWER_LOGIN, "author": { "__typename": "User", "login": author } })
    }

    pub fn add_comment(&mut self, number: usize, author: &str, body: &str) {
        let comment = self.build_comment(author, body);
        self.pr_mut(number).comments.push(comment);
    }

    /// Adds a review, with inline comments on line 1 of the README.
    pub fn add_review(&mut self, number: usize, author: &str, state: &str, body: &str, inline: &[&str]) {
        let mut review = self.build_comment(author, body);
        review["comments"] = inline.iter().map(|body| json!({ "id": format!("inline-{}", self.next_id()), "body": body, "path": "README", "line": 1 })).collect();
        review["__typename"] = "PullRequestReview".into();
        review["state"] = state.into();
        review["authorCanPushToRepository"] = self.writers.contains(&author).into();
        self.pr_mut(number).unresolved_threads += inline.len();
        self.pr_mut(number).reviews.push(review);
    }

    /// Returns the merged tree (`None` on conflict), and whether `head` contains `main`.
    fn compute_merge(&mut self, main: &str, head: &str) -> (Option<String>, bool) {
        let key = (main.to_owned(), head.to_owned());
        if !self.merge_cache.contains_key(&key) {
            let merge_result = (
                self.run_git(&["merge-tree", "--write-tree", main, head]),
                self.run_git(&["merge-base", "--is-ancestor", main, head]).is_some(),
            );
            self.merge_cache.insert(key.clone(), merge_result);
        }
        self.merge_cache[&key].clone()
    }

    pub(super) fn commit_to_json(&self, commit: &str) -> Value {
        let rollup = self.check_runs.get(commit).map(|runs| json!({ "contexts": runs }));
        let suites = self.suites.get(commit).cloned().unwrap_or_default();
        json!({ "__typename": "Commit", "oid": commit, "statusCheckRollup": rollup, "checkSuites": suites })
    }

    pub(super) fn pr_to_json(&mut self, number: usize, main: &str) -> Value {
        let pr = self.pr_mut(number).clone();
        let (tree, is_up_to_date) = self.compute_merge(main, &pr.head);
        let Protection { requires_review, requires_resolved_threads, requires_up_to_date, has_queue } =
            self.protection;
        let mut review_states = pr
            .reviews
            .iter()
            .filter(|review| review["authorCanPushToRepository"] == true)
            .map(|review| as_str(&review["state"]));
        let decision = review_states
            .rfind(|state| *state != "COMMENTED")
            .or(requires_review.then_some("REVIEW_REQUIRED"));
        let status = match &tree {
            None => "DIRTY",
            _ if requires_up_to_date && !is_up_to_date => "BEHIND",
            _ if (requires_review && decision != Some("APPROVED"))
                || (requires_resolved_threads && pr.unresolved_threads > 0) =>
            {
                "BLOCKED"
            }
            // As on GitHub, a failed check that is not required does not block the merge.
            Some(_) if self.is_unstable => "UNSTABLE",
            Some(_) => "CLEAN",
        };
        let mut commit = self.commit_to_json(&pr.head);
        if self.outage == Some(Outage::Partial(number)) {
            commit["statusCheckRollup"] = json!({ "error": "FORBIDDEN|Resource not accessible" });
        }
        json!({
            "__typename": "PullRequest", "id": format!("pr-{number}"), "number": number, "state": pr.state, "isDraft": pr.is_draft,
            "title": pr.title, "body": pr.body, "author": { "__typename": "User", "login": VIEWER_LOGIN },
            "headRefOid": pr.head, "headRefName": pr.branch, "baseRefName": "main",
            "headRepository": { "nameWithOwner": format!("{}/web", pr.owner) },
            "mergeable": if tree.is_some() { "MERGEABLE" } else { "CONFLICTING" }, "mergeStateStatus": status, "reviewDecision": decision,
            "isInMergeQueue": pr.is_queued, "isMergeQueueEnabled": has_queue,
            "reviewThreads": vec![json!({ "isResolved": false }); pr.unresolved_threads],
            "commits": [{ "commit": commit }], "comments": pr.comments, "reviews": pr.reviews,
        })
    }

    /// Returns an error if pull request `number` cannot be merged at commit `expected`.
    pub(super) fn validate_merge(&mut self, number: usize, expected: &Value) -> Result<(), String> {
        if let Some(hook) = self.before_merge.take() {
            hook();
            self.refresh_heads();
        }
        let pr = self.pr_to_json(number, &self.resolve_revision("main").unwrap());
        if !expected.is_null() && *expected != pr["headRefOid"] {
            return Err("UNPROCESSABLE|Head branch was modified".into());
        }
        let is_ready = pr["state"] == "OPEN" && pr["isDraft"] != true;
        if !is_ready || !matches!(as_str(&pr["mergeStateStatus"]), "CLEAN" | "UNSTABLE") {
            return Err("UNPROCESSABLE|Pull Request is not mergeable".into());
        }
        Ok(())
    }

    /// Merges a pull request, as the merge button or queue would, and deletes its branch.
    pub fn merge_pr(&mut self, number: usize, method: &str) {
        self.refresh_heads();
        let main = self.resolve_revision("main").unwrap();
        let pr = self.pr_mut(number).clone();
        let tree = self.compute_merge(&main, &pr.head).0.unwrap();
        let second_parent = if method == "MERGE" { &["-p", &pr.head][..] } else { &[] };
        let commit = self
            .run_git(
                &[
                    &["commit-tree", &tree, "-m", &format!("{} (#{number})", pr.title), "-p", &main],
                    second_parent,
                ]
                .concat(),
            )
            .unwrap();
        self.run_git(&["update-ref", "refs/heads/main", &commit]).unwrap();
        self.run_git(&["update-ref", "-d", &format!("refs/heads/{}", pr.branch)]).unwrap();
        self.merge_methods.push(method.to_owned());
        self.pr_mut(number).state = "MERGED";
        self.pr_mut(number).is_queued = false;
    }
}
