//! Resolves the delivery target of a new task.

use qd_api::tasks::NewTask;
use qd_core::event::{DeliveryTarget, ForgeRemotes};
use qd_core::forge::{PrRef, PrState};
use qd_core::names::{Branch, ProjectName, TaskId, WorkflowName};
use qd_core::template::{self, Variables};
use qd_core::workflow::Inputs;
use qd_delivery::Checkout;

use super::{InheritedFields, InheritedFork};
use crate::config::ProjectConfig;
use crate::repository::{choose_mirror_name, open_project_checkout};
use crate::store::history;
use crate::{Error, Home, Result};

/// A project's opened repository.
pub struct ProjectRepository<'a> {
    name: &'a ProjectName,
    project: &'a ProjectConfig,
    checkout: Checkout,
    target: Branch,
    /// `None` unless the remote is on a forge.
    pub forge_remotes: Option<ForgeRemotes>,
}

impl<'a> ProjectRepository<'a> {
    pub async fn open(name: &'a ProjectName, project: &'a ProjectConfig) -> Result<Self> {
        let checkout = open_project_checkout(name, &project.path.0).await?;
        let target = checkout.resolve_target(project.target.as_ref()).await?;
        let forge_remotes = checkout.detect_forge_remotes(&target, project.remote_settings()).await;
        Ok(Self { name, project, checkout, target, forge_remotes })
    }

    pub(crate) fn delivery_workflow(&self) -> WorkflowName {
        self.project
            .delivery
            .clone()
            .unwrap_or_else(|| default_delivery_workflow(self.forge_remotes.is_some()))
    }

    pub(crate) async fn into_delivery_target(
        self,
        home: &Home,
        new_task: &NewTask,
        inherited: &InheritedFields,
        id: &TaskId,
        inputs: &Inputs,
        opens_pr: bool,
    ) -> Result<DeliveryTarget> {
        let mut forge = self.forge_remotes.clone();
        if opens_pr {
            // A workflow that opens pull requests implies that the remote is on a forge, whatever its host
            // name.
            let remotes =
                self.checkout.resolve_forge_remotes(&self.target, self.project.remote_settings())?;
            home.forge_registry().get_forge(&remotes.repo.host).check_health()?;
            forge = Some(remotes);
        }
        let mut target = self.target.clone();
        let branch = match (&new_task.from, &new_task.branch) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid("a task that continues a branch keeps its name")
                    .hint("leave `--branch` out"));
            }
            (Some(from), None) => {
                let pr_remotes = if opens_pr { forge.as_mut() } else { None };
                self.resolve_existing_branch(home, from, &mut target, pr_remotes).await?
            }
            (None, Some(branch)) => branch.clone(),
            (None, None) => {
                let variables =
                    Variables::default().with("id", id.as_str()).with("inputs", serde_json::json!(inputs));
                template::render(self.project.branch_template(), &variables)
                    .map_err(Error::invalid)?
                    .parse()?
            }
        };
        // Git cannot have both `a` and `a/b`.
        let branch_prefix = format!("{branch}/").to_lowercase();
        let target_prefix = format!("{target}/").to_lowercase();
        if branch_prefix.starts_with(&target_prefix) || target_prefix.starts_with(&branch_prefix) {
            return Err(Error::invalid(format!("the branch `{branch}` clashes with the target `{target}`"))
                .hint("choose another branch name"));
        }
        let root_commit = self.checkout.find_root_commit(&self.target).await?;
        let mirror = match &inherited.fork {
            // The inherited commits are in the original's mirror.
            Some(InheritedFork { fork, .. }) => get_task_mirror_name(home, &fork.task)?,
            None => choose_mirror_name(home, self.name, &root_commit).await?,
        };
        Ok(DeliveryTarget {
            project: self.name.clone(),
            target,
            branch,
            uses_existing_branch: new_task.from.is_some(),
            forge,
            closes_issue: new_task.closes,
            root_commit: Some(root_commit),
            mirror,
        })
    }

    /// Returns the branch that `from` names. If `from` is a pull request, also sets `target` and the head
    /// repository and push remote of `forge`.
    async fn resolve_existing_branch(
        &self,
        home: &Home,
        from: &str,
        target: &mut Branch,
        forge: Option<&mut ForgeRemotes>,
    ) -> Result<Branch> {
        let number = from.trim_start_matches('#').parse().ok();
        if number.is_none() && !from.contains("://") {
            let branch = from.parse()?;
            if !self.checkout.has_branch(&branch, forge.map(|forge| &forge.push_remote)).await? {
                return Err(Error::invalid(format!("there is no branch `{branch}` to continue")));
            }
            return Ok(branch);
        }
        let forge = forge.ok_or_else(|| {
            Error::invalid("only a workflow that opens pull requests can continue one")
                .hint("add `--workflow pr`")
        })?;
        let pr = number.map_or_else(
            || from.parse().map_err(Error::invalid),
            |number| Ok(PrRef { repo: forge.repo.clone(), number }),
        )?;
        if pr.repo != forge.repo {
            return Err(Error::invalid(format!("{pr} is not a pull request of {}", forge.repo)));
        }
        let origin = home.forge_registry().get_forge(&pr.repo.host).fetch_pr_origin(&pr).await?;
        let (PrState::Open, Some(head_repo)) = (origin.state, origin.head_repo) else {
            return Err(Error::invalid(format!("{pr} is not open")));
        };
        let no_remote_error = || {
            Error::invalid(format!("{pr} comes from {head_repo}, which is none of the repository's remotes"))
                .hint("add it with `git remote add`")
        };
        forge.push_remote = self.checkout.find_push_remote(forge, &head_repo).ok_or_else(no_remote_error)?;
        forge.head_repo = head_repo;
        *target = origin.target;
        Ok(origin.branch)
    }
}

fn get_task_mirror_name(home: &Home, id: &TaskId) -> Result<Option<ProjectName>> {
    let log = history::open_log(home)?.ok_or_else(|| Error::task_not_found(id))?;
    let task = log.get_task(id)?.ok_or_else(|| Error::task_not_found(id))?;
    Ok(task.spec.destination.as_ref().and_then(|destination| destination.mirror.clone()))
}

pub(crate) fn default_delivery_workflow(is_on_forge: bool) -> WorkflowName {
    if is_on_forge { "pr" } else { "local" }.parse().expect("the names are valid")
}
