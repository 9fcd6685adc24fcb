//! Executes the jobs that create a child task or the task's report.

use std::str::FromStr;

use qd_api::tasks::NewTask;
use qd_core::names::{InvalidName, ProjectName, TaskId};
use qd_core::policy::child_project::select_inherited_project;
use qd_core::principal::Principal;
use qd_core::run::job::TaskJob;
use qd_core::run::result::TaskResult;
use qd_core::task::{ChildEntry, ParentLink};
use qd_core::workflow::Child;
use qd_system::files;

use super::context::JobContext;
use crate::Result;
use crate::catalog::Catalog;
use crate::config::ConfigFile;
use crate::repository::TaskRepository;
use crate::task_creation::{InheritedFields, TaskCreator};

pub(super) struct TaskContext<'a> {
    pub job: JobContext<'a>,
    pub catalog: &'a Catalog,
    pub config: &'a ConfigFile,
    pub task_creator: &'a TaskCreator,
}

pub(super) async fn execute(context: &TaskContext<'_>, job: &TaskJob) -> Result<TaskResult> {
    match job {
        TaskJob::WriteReport => write_report(&context.job),
        TaskJob::SpawnChild { index } => spawn_child(context, *index).await,
    }
}

fn write_report(job: &JobContext<'_>) -> Result<TaskResult> {
    let path = job.home.report_path(&job.task.id);
    files::write_atomic(&path, format!("{}\n", job.task.last.output().trim_end()).as_bytes())?;
    Ok(TaskResult::ReportWritten { path })
}

async fn spawn_child(context: &TaskContext<'_>, index: usize) -> Result<TaskResult> {
    let parent = context.job.task;
    let group = context.job.require(parent.step_state.child_group(), "step_state.child_group")?;
    let ChildEntry { plan, author, .. } = &group.entries[index];
    let new_task = NewTask {
        brief: plan.brief.clone(),
        workflow: plan.workflow.clone(),
        project: resolve_child_project(context, plan).await?,
        inputs: plan.inputs.clone(),
        // These tasks have finished. Listing them passes their reports to the child.
        after: plan.after.iter().filter_map(|index| group.entries[*index].task.clone()).collect(),
        class: plan.class.clone().filter(|class| !class.is_empty()),
        harness: parse_optional_name(plan.harness.as_deref())?,
        model: parse_optional_name(plan.model.as_deref())?,
        effort: parse_optional_name(plan.effort.as_deref())?,
        // The idempotency key prevents a duplicate child after a crash before `ChildSpawned` is logged.
        key: Some(format!("child:{}:{}:{index}", parent.id, group.id).parse()?),
        host: parent.explicit_host().cloned(),
        needs_approval: parent.spec.needs_approval,
        ..NewTask::default()
    };
    let parent_link = ParentLink {
        parent: parent.id.clone(),
        group_id: group.id,
        index,
        depth: 1 + parent.spec.parent_link.as_ref().map_or(0, |link| link.depth),
    };
    let inherited = InheritedFields {
        author: Some(author.clone()),
        parent: Some(parent_link),
        ..InheritedFields::default()
    };
    let preferred_id: Option<TaskId> =
        format!("{}-{}", parent.id, group.previous_child_count + index + 1).parse().ok();
    let child = context.task_creator.add_task(Principal::Engine, &new_task, &inherited, preferred_id).await?;
    Ok(TaskResult::ChildSpawned { child: child.id.clone() })
}

/// Returns the project of the child with `plan`. Fails if the parent's project is now another repository.
async fn resolve_child_project(context: &TaskContext<'_>, plan: &Child) -> Result<Option<ProjectName>> {
    let JobContext { home, task: parent, workflow, .. } = context.job;
    let parent_project = parent.spec.destination.as_ref().map(|destination| &destination.project);
    let mut project = parse_optional_name(plan.project.as_deref())?;
    if project.is_none() {
        let loaded = plan.workflow.as_ref().and_then(|name| context.catalog.load(name).ok());
        let child_workflow = loaded.as_ref().map(|loaded| &*loaded.workflow);
        project = select_inherited_project(parent_project, workflow, child_workflow).cloned();
    }
    if project.as_ref() == parent_project
        && let Some(repository) = TaskRepository::new(home, parent)
    {
        repository.verify_project(&context.config.load_or_default()).await?;
    }
    Ok(project)
}

/// Parses a rendered template. An empty string returns `None`, which selects the default.
fn parse_optional_name<T: FromStr<Err = InvalidName>>(text: Option<&str>) -> Result<Option<T>> {
    match text {
        None | Some("") => Ok(None),
        Some(text) => Ok(Some(text.parse()?)),
    }
}
