//! Validates a request for a new task and converts it to a `TaskSpec`.

pub(crate) mod delivery_target;

use std::sync::Arc;

use qd_api::tasks::NewTask;
use qd_core::authorization::{Permission, authorize};
use qd_core::error::CommandError;
use qd_core::event::TaskSpec;
use qd_core::limits;
use qd_core::names::{Branch, MateName, ProjectName, StateName, TaskId};
use qd_core::policy::approval::{self, Delivery};
use qd_core::principal::Principal;
use qd_core::routing::{RoutingPlan, WorkerProfile};
use qd_core::settings::Settings;
use qd_core::task::{Delegation, DelegationRequest, Fork, ParentLink, Task};
use qd_core::text::{Origin, first_line, format_list};
use qd_core::workflow::Action;
use serde_json::json;

use crate::catalog::{Catalog, LoadedWorkflow};
use crate::config::{Config, ConfigFile, ProjectConfig};
use crate::routing::Router;
use crate::store::{PreparedTask, Writer};
use crate::task_creation::delivery_target::{ProjectRepository, default_delivery_workflow};
use crate::{Error, Home, Result};

/// Fields that a child or a fork inherits from another task. An API request cannot set them.
#[derive(Debug, Default, Clone)]
pub(crate) struct InheritedFields {
    pub(crate) author: Option<Origin>,
    pub(crate) parent: Option<ParentLink>,
    pub(crate) fork: Option<InheritedFork>,
    pub(crate) workflow: Option<Arc<LoadedWorkflow>>,
    pub(crate) plan: Option<RoutingPlan>,
    pub(crate) target: Option<Branch>,
    /// The existing task at the second mate that this task tracks.
    pub(crate) remote_task: Option<TaskId>,
}

/// What a fork takes over from the original task's history.
#[derive(Debug, Clone)]
pub(crate) struct InheritedFork {
    /// The state in which the fork starts.
    pub start: StateName,
    pub fork: Box<Fork>,
}

#[derive(Clone)]
pub(crate) struct TaskCreator {
    pub home: Home,
    pub config: Arc<ConfigFile>,
    pub catalog: Arc<Catalog>,
    pub writer: Writer,
}

impl TaskCreator {
    /// Adds a task. If `new_task.id` is `None`, uses `preferred_id` if it is free, or else a generated id.
    ///
    /// If `new_task.key` has already been used, returns the existing task.
    pub(crate) async fn add_task(
        &self,
        actor: Principal,
        new_task: &NewTask,
        inherited: &InheritedFields,
        mut preferred_id: Option<TaskId>,
    ) -> Result<Arc<Task>> {
        let config = self.config.load()?;
        loop {
            let id = new_task
                .id
                .clone()
                .or(preferred_id.take())
                .map_or_else(|| generate_task_id(&new_task.brief), Ok)?;
            let prepared = match &new_task.second_mate {
                Some(mate) => prepare_delegation(new_task, inherited, id, &actor, mate, &config)?,
                None => self.prepare_task(new_task, inherited, id, &actor, &config).await?,
            };
            match (self.writer.add_task(prepared, actor.clone()).await?, &new_task.id) {
                (Some(task), _) => return Ok(task),
                (None, Some(id)) => {
                    return Err(Error::conflict(format!("there is already a task `{id}`"))
                        .hint("choose another id, or leave it out"));
                }
                // The id is in use. Retry with a generated id.
                (None, None) => {}
            }
        }
    }

    async fn prepare_task(
        &self,
        new_task: &NewTask,
        inherited: &InheritedFields,
        id: TaskId,
        actor: &Principal,
        config: &Config,
    ) -> Result<PreparedTask> {
        let requested_workflow = match (&inherited.workflow, &new_task.workflow) {
            (Some(loaded), _) => Some(Arc::clone(loaded)),
            (None, Some(name)) => Some(self.catalog.load(name)?),
            (None, None) => None,
        };
        let project = match (&new_task.project, &requested_workflow) {
            (None, Some(loaded)) if !loaded.workflow.needs_project() => {
                // The workflow needs no project, but its child tasks may need the one that it was added in.
                let passes_project_on = loaded.workflow.has_children() && inherited.fork.is_none();
                if passes_project_on { select_project(new_task, config).ok() } else { None }
            }
            _ => Some(select_project(new_task, config)?),
        };
        let repository = match project {
            Some((name, project)) => Some(ProjectRepository::open(name, project).await?),
            None => None,
        };
        let project_workflow = repository.as_ref().map(ProjectRepository::delivery_workflow);
        let name = new_task
            .workflow
            .clone()
            .or(project_workflow.clone())
            .unwrap_or_else(|| default_delivery_workflow(false));
        let delivery = Delivery {
            workflow: &name,
            project_workflow: project_workflow.as_ref(),
            continues_branch: new_task.from.is_some(),
        };
        let needs_approval = new_task.needs_approval || approval::requires_approval(actor, delivery);
        let loaded = requested_workflow.map_or_else(|| self.catalog.load(&name), Ok)?;
        let workflow = Arc::clone(&loaded.workflow);
        let inputs = workflow
            .resolve_inputs(new_task.inputs.clone())
            .map_err(|error| Error::from_command_error(&error, &id))?;

        if let Some(name) = &new_task.harness {
            config.resolve_harness(name)?;
        }
        if let Some(selector) = &new_task.host {
            config.validate_host_selector(selector)?;
        }
        let mut destination = None;
        let mut routing = InitialRouting::default();
        let mut settings = Settings::default();
        if let Some(((name, project), repository)) = project.zip(repository) {
            let project_settings = project.to_settings();
            if workflow.needs_worker() {
                let host = new_task.host.as_ref().or(project_settings.host.as_ref());
                let router = Router::new(&self.home, config, name, &project.path.0)?
                    .assume_installed_on_host(host.is_some_and(|selector| !selector.is_local()));
                routing = resolve_routing(new_task, inherited, actor, config, &router)?;
                settings.harness = routing
                    .plan
                    .as_ref()
                    .and_then(|plan| config.resolve_harness(&plan.candidates[0].harness).ok());
            }
            let opens_pr = workflow.has_action(Action::OpenPr);
            let mut delivery_target = repository
                .into_delivery_target(&self.home, new_task, inherited, &id, &inputs, opens_pr)
                .await?;
            if let Some(target) = &inherited.target {
                delivery_target.target = target.clone();
            }
            destination = Some(delivery_target);
            settings.project = Some(project_settings);
        }
        let (start, fork) = match inherited.fork.clone() {
            Some(InheritedFork { start, fork }) => (start, Some(fork)),
            None => (workflow.start.clone(), None),
        };
        let spec = TaskSpec {
            brief: normalize_brief(new_task),
            workflow: name,
            workflow_hash: loaded.hash.clone(),
            start,
            inputs,
            after: new_task.after.clone(),
            key: new_task.key.clone(),
            destination,
            plan: routing.plan,
            requested_rule: routing.requested_rule,
            slot: new_task.slot,
            held: new_task.held,
            needs_approval,
            author: inherited.author.clone(),
            parent_link: inherited.parent.clone(),
            fork,
            host: new_task.host.clone(),
            delegation: None,
        };
        Ok(PreparedTask { id, spec, workflow, settings: Arc::new(settings) })
    }
}

/// What is known about a task's worker when the task is added.
#[derive(Default)]
struct InitialRouting {
    /// `None` if a routing job must select the rule.
    plan: Option<RoutingPlan>,
    /// A restricted rule that was requested without the captain's authority.
    requested_rule: Option<String>,
}

fn resolve_routing(
    new_task: &NewTask,
    inherited: &InheritedFields,
    actor: &Principal,
    config: &Config,
    router: &Router<'_>,
) -> Result<InitialRouting> {
    let plan = match &inherited.plan {
        Some(plan) => Some(plan.clone()),
        None => resolve_plan(new_task, router)?,
    };
    for selector in plan.iter().flat_map(|plan| &plan.host) {
        config.validate_host_selector(selector)?;
    }
    if let Some(class) = &new_task.class
        && !Permission::UseRestrictedRule.is_granted_to(actor)
        && router.load_rules()?.is_some_and(|rules| rules.is_restricted(class))
    {
        return Ok(InitialRouting { plan: None, requested_rule: Some(class.clone()) });
    }
    Ok(InitialRouting { plan, requested_rule: None })
}

fn prepare_delegation(
    new_task: &NewTask,
    inherited: &InheritedFields,
    id: TaskId,
    actor: &Principal,
    mate: &MateName,
    config: &Config,
) -> Result<PreparedTask> {
    config.get_second_mate(mate)?;
    let delegation_request = match &inherited.remote_task {
        Some(task) => DelegationRequest::Follow(task.clone()),
        None => {
            // The second mate would attribute the text of any other principal to the mate.
            authorize(actor, Permission::Delegate)?;
            // The cleared fields apply only to this home, or are set when the task is delegated.
            let request = NewTask {
                brief: String::new(),
                id: None,
                directory: None,
                after: Vec::new(),
                second_mate: None,
                key: None,
                held: false,
                ..new_task.clone()
            };
            limits::checked_json_size(&json!(request.inputs))
                .ok_or_else(|| Error::from_command_error(&CommandError::DataTooLarge, &""))?;
            DelegationRequest::Add(json!(request))
        }
    };
    let workflow = Delegation::build_workflow();
    let spec = TaskSpec {
        after: new_task.after.clone(),
        key: new_task.key.clone(),
        held: new_task.held,
        author: inherited.author.clone(),
        delegation: Some(Delegation { mate: mate.clone(), request: delegation_request }.into()),
        ..TaskSpec::new(normalize_brief(new_task), Delegation::WORKFLOW_NAME.parse()?, &workflow)
    };
    Ok(PreparedTask { id, spec, workflow: workflow.into(), settings: Arc::default() })
}

fn normalize_brief(new_task: &NewTask) -> String {
    qd_core::text::normalize_newlines(&new_task.brief).trim().to_owned()
}

/// Returns the project named by `project`, or the one that contains `directory`, or else the only one.
pub(crate) fn select_project<'a>(
    new_task: &'a NewTask,
    config: &'a Config,
) -> Result<(&'a ProjectName, &'a ProjectConfig)> {
    if let Some(name) = &new_task.project {
        return Ok((name, config.get_project(name)?));
    }
    if let Some(name) =
        new_task.directory.as_deref().and_then(|directory| config.find_project_containing(directory))
    {
        return Ok((name, &config.projects[name]));
    }
    match (config.projects.first(), config.projects.len()) {
        (Some(only), 1) => Ok(only),
        (None, _) => Err(Error::invalid("the task needs a project, and there is none")
            .hint("add one with `qd project add PATH`, or use `qd run` in a repository")),
        (Some(_), _) => Err(Error::invalid("the task needs a project, and there are several")
            .hint(format!("name one with `--project`: {}", format_list(config.projects.keys())))),
    }
}

/// Returns the routing plan, or `None` if the brief must first be matched to a routing rule.
pub(crate) fn resolve_plan(new_task: &NewTask, router: &Router<'_>) -> Result<Option<RoutingPlan>> {
    let has_explicit_worker =
        new_task.harness.is_some() || new_task.model.is_some() || new_task.effort.is_some();
    let rules = if has_explicit_worker { None } else { router.load_rules()? };
    match (&new_task.class, rules) {
        (Some(_), _) if has_explicit_worker => {
            Err(Error::invalid("`class` cannot be combined with `harness`, `model` or `effort`")
                .hint("omit `--class`, or omit the other options"))
        }
        (Some(class), rules) => router.resolve_plan(&rules.unwrap_or_default(), class).map(Some),
        (None, Some(_)) => Ok(None),
        (None, None) => {
            let harness = router.find_installed_harness(new_task.harness.as_ref())?;
            Ok(Some(RoutingPlan::from_worker(WorkerProfile {
                harness,
                model: new_task.model.clone(),
                effort: new_task.effort.clone(),
                provider: None,
            })))
        }
    }
}

/// Generates an id from the first words of `brief` and four random characters.
fn generate_task_id(brief: &str) -> Result<TaskId> {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    const MAX_SLUG_BYTES: usize = 24;
    let slug = slug::slugify(first_line(brief).chars().take(4 * MAX_SLUG_BYTES).collect::<String>());
    let mut id = String::new();
    for word in slug.split('-').filter(|word| !word.is_empty()) {
        if id.len() + word.len() > MAX_SLUG_BYTES {
            break;
        }
        id.extend([word, "-"]);
    }
    id.extend(
        uuid::Uuid::new_v4().as_bytes()[..4].iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])),
    );
    Ok(id.parse()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_id_ends_at_a_word_boundary() {
        let id = generate_task_id("Fix the flaky authentication test\nIt times out.").unwrap();
        let (stem, suffix) = id.as_str().rsplit_once('-').unwrap();
        assert_eq!(stem, "fix-the-flaky");
        assert_eq!(suffix.len(), 4);
    }

    #[test]
    fn brief_without_words_gets_a_random_id() {
        assert_eq!(generate_task_id("?!").unwrap().as_str().len(), 4);
    }
}
