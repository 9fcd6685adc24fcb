//! Processes one batch of commands against the state staged so far.

use std::cell::LazyCell;
use std::collections::{HashMap, VecDeque};
use std::num::NonZeroUsize;
use std::sync::Arc;

use jiff::Timestamp;
use qd_core::command::{Command, InternalCommand, Request};
use qd_core::event::{Event, EventEnvelope, HomeEvent};
use qd_core::home;
use qd_core::machine::{self, Accepted, Context};
use qd_core::names::{TaskId, WorkflowHash, WorkflowName};
use qd_core::principal::Principal;
use qd_core::settings::Settings;
use qd_core::task::Task;
use qd_core::workflow::Workflow;
use qd_state::{Batch, StateError};

use super::processor::WriterCache;
use super::{PreparedTask, TaskUpdate, WriteRequest, WriteResult};
use crate::catalog::LoadedWorkflow;
use crate::config::Config;
use crate::{Error, Result};

/// One uncommitted batch. Each command sees the changes of the earlier commands in the batch.
pub(super) struct StagedBatch<'a, F> {
    pub batch: Batch<'a>,
    pub cache: &'a mut WriterCache,
    pub changed: HashMap<TaskId, TaskUpdate>,
    pub now: Timestamp,
    /// Loaded lazily, at most once per batch.
    pub config: LazyCell<Option<Arc<Config>>, F>,
}

impl<F: FnOnce() -> Option<Arc<Config>>> StagedBatch<'_, F> {
    /// Handles `request`. The outer error fails the whole batch; the inner error rejects only this request.
    pub fn handle_request(&mut self, request: WriteRequest) -> Result<WriteResult, StateError> {
        let result = match request {
            WriteRequest::AddTask(prepared, actor) => self.add_task(*prepared, actor)?,
            WriteRequest::TaskCommand(id, command) => self.handle_task_command(&id, *command)?,
            WriteRequest::Upgrade { id, actor, to, is_dry_run } => {
                self.upgrade_task(&id, actor, &to, is_dry_run)?
            }
            WriteRequest::HomeCommand(actor, command) => self.handle_home_command(&actor, *command)?,
            WriteRequest::ProcessQueues => Ok(None),
        };
        let Ok(Some(task)) = result else { return Ok(result) };
        self.process_queues()?;
        Ok(Ok(Some(self.changed.get(&task.id).map_or(task, |update| Arc::clone(&update.task)))))
    }

    /// Commits the batch to disk, and returns the changed tasks.
    pub fn commit(mut self) -> Result<HashMap<TaskId, TaskUpdate>, StateError> {
        self.process_queues()?;
        self.changed.values().try_for_each(|update| self.batch.save_task(&update.task))?;
        self.batch.commit()?;
        Ok(self.changed)
    }

    fn find_task(&self, id: &TaskId) -> Result<Option<Arc<Task>>, StateError> {
        match self.cache.scheduler.get(id).or_else(|| self.changed.get(id).map(|update| &update.task)) {
            Some(task) => Ok(Some(Arc::clone(task))),
            None => Ok(self.batch.get_task(id)?.map(Arc::new)),
        }
    }

    fn add_task(&mut self, prepared: PreparedTask, actor: Principal) -> Result<WriteResult, StateError> {
        let PreparedTask { id, spec, workflow, settings } = prepared;
        if let Some(key) = &spec.key
            && let Some(existing_id) = self.batch.find_by_idempotency_key(None, key)?
        {
            return Ok(Ok(self.find_task(&existing_id)?));
        }
        if self.batch.find_task_ignore_case(&id)?.is_some() {
            return Ok(Ok(None));
        }
        if let Some(requested) = spec.destination.as_ref().filter(|requested| requested.uses_existing_branch)
            && let Some(project) = &settings.project
            && let Some(owner) =
                self.cache.scheduler.tasks().find(|task| task.owns_branch(requested, &project.path))
        {
            let error =
                Error::conflict(format!("the branch `{}` belongs to task `{}`", requested.branch, owner.id));
            return Ok(Err(error.hint("give that task the work, or cancel it first")));
        }
        let ended = match self.check_dependencies(&id, &spec.after)? {
            Ok(ended) => ended,
            Err(error) => return Ok(Err(error)),
        };
        let stored_event =
            self.build_workflow_stored_event(&spec.workflow, &spec.workflow_hash, &workflow)?;
        let head = stored_event.as_ref().map_or(self.batch.head(), |stored_event| stored_event.seq);
        let context = Context { workflow: &workflow, now: self.now, head, settings: &settings };
        let mut accepted = match machine::create_task(id.clone(), spec, actor, &context) {
            Ok(accepted) => accepted,
            Err(error) => return Ok(Err(Error::from_command_error(&error, &id))),
        };
        accepted.envelopes.splice(..0, stored_event);
        // Saving the row reserves the id, also for the rest of this batch.
        self.batch.save_task(&accepted.task)?;
        let task = self.stage_events(accepted, workflow)?;
        for internal_command in ended {
            self.send_internal_command(&id, internal_command)?;
        }
        self.propagate(&id)?;
        Ok(Ok(Some(task)))
    }

    /// Validates the dependencies `after`, and returns a `DependencyEnded` command for each that has ended.
    fn check_dependencies(
        &self,
        id: &TaskId,
        after: &[TaskId],
    ) -> Result<Result<Vec<InternalCommand>>, StateError> {
        let after = &after[..after.len().min(qd_core::limits::MAX_DEPENDENCIES)];
        if let Err(error) = self.cache.scheduler.check_dependencies(id, after) {
            return Ok(Err(Error::from_command_error(&error, id)));
        }
        let mut ended = Vec::new();
        for other in after {
            let Some(other) = self.find_task(other)? else { return Ok(Err(Error::task_not_found(other))) };
            ended.extend(
                other
                    .terminal_status()
                    .map(|status| InternalCommand::DependencyEnded { task: other.id.clone(), status }),
            );
        }
        Ok(Ok(ended))
    }

    /// Returns a `WorkflowStored` event, or `None` if the log already contains `hash`.
    fn build_workflow_stored_event(
        &mut self,
        name: &WorkflowName,
        hash: &WorkflowHash,
        workflow: &Arc<Workflow>,
    ) -> Result<Option<EventEnvelope>, StateError> {
        let event = || HomeEvent::WorkflowStored {
            name: name.clone(),
            hash: hash.clone(),
            definition: Arc::clone(workflow),
        };
        let is_new = self.cache.find_workflow(hash, &self.batch)?.is_none();
        Ok(is_new.then(|| EventEnvelope {
            seq: self.batch.head().next(),
            at: self.now,
            task: None,
            actor: Principal::Engine,
            event: Event::Home(event()),
        }))
    }

    fn upgrade_task(
        &mut self,
        id: &TaskId,
        actor: Principal,
        to: &LoadedWorkflow,
        is_dry_run: bool,
    ) -> Result<WriteResult, StateError> {
        let Some(task) = self.find_task(id)? else { return Ok(Ok(None)) };
        let command = Command::Upgrade(actor, self.cache.get_task_workflow(&task, &self.batch)?);
        let stored_event = self.build_workflow_stored_event(&task.spec.workflow, &to.hash, &to.workflow)?;
        let head = stored_event.as_ref().map_or(self.batch.head(), |stored_event| stored_event.seq);
        let context =
            Context { workflow: &to.workflow, now: self.now, head, settings: &self.resolve_settings(&task) };
        match machine::decide(&task, command, &context) {
            Err(error) => return Ok(Err(Error::from_command_error(&error, id))),
            Ok(accepted) if is_dry_run || accepted.envelopes.is_empty() => {}
            Ok(mut accepted) => {
                accepted.envelopes.splice(..0, stored_event);
                self.stage_events(accepted, Arc::clone(&to.workflow))?;
                self.propagate(id)?;
            }
        }
        Ok(Ok(Some(task)))
    }

    fn resolve_settings(&self, task: &Task) -> Arc<Settings> {
        if task.spec.destination.is_some()
            && let Some(config) = self.config.as_ref()
        {
            return Arc::new(config.resolve_task_settings(task));
        }
        Arc::clone(&task.settings)
    }

    fn handle_task_command(&mut self, id: &TaskId, command: Command) -> Result<WriteResult, StateError> {
        if let Command::Request(_, Request::Signal(signal)) = &command
            && let Some(key) = &signal.key
            && self.batch.find_by_idempotency_key(Some(id), key)?.is_some()
        {
            return Ok(Ok(self.find_task(id)?));
        }
        let ended = match &command {
            Command::Request(_, Request::AddDependencies { after }) => {
                match self.check_dependencies(id, after)? {
                    Ok(ended) => ended,
                    Err(error) => return Ok(Err(error)),
                }
            }
            _ => Vec::new(),
        };
        let result = self.decide_and_stage(id, command)?;
        ended
            .into_iter()
            .try_for_each(|internal_command| self.send_internal_command(id, internal_command))?;
        self.propagate(id)?;
        Ok(result)
    }

    fn handle_home_command(
        &mut self,
        actor: &Principal,
        command: home::Command,
    ) -> Result<WriteResult, StateError> {
        let events = match self.cache.home_state.decide(actor, command) {
            Ok(events) if events.is_empty() => return Ok(Ok(None)),
            Ok(events) => events,
            Err(error) => return Ok(Err(Error::from_command_error(&error, &""))),
        };
        for event in events {
            let envelope = EventEnvelope {
                seq: self.batch.head().next(),
                at: self.now,
                task: None,
                actor: actor.clone(),
                event,
            };
            self.batch.append(&envelope)?;
            self.cache.home_state.apply(&envelope);
        }
        self.batch.save_home_state(&self.cache.home_state)?;
        Ok(Ok(None))
    }

    fn send_internal_command(
        &mut self,
        id: &TaskId,
        internal_command: InternalCommand,
    ) -> Result<(), StateError> {
        self.handle_task_command(id, Command::InternalCommand(internal_command)).map(drop)
    }

    fn decide_and_stage(&mut self, id: &TaskId, command: Command) -> Result<WriteResult, StateError> {
        let Some(task) = self.find_task(id)? else { return Ok(Ok(None)) };
        let workflow = self.cache.get_task_workflow(&task, &self.batch)?;
        let settings = self.resolve_settings(&task);
        let context =
            Context { workflow: &workflow, now: self.now, head: self.batch.head(), settings: &settings };
        Ok(match machine::decide(&task, command, &context) {
            Err(error) => Err(Error::from_command_error(&error, id)),
            Ok(accepted) if accepted.envelopes.is_empty() => Ok(Some(task)),
            Ok(accepted) => Ok(Some(self.stage_events(accepted, workflow)?)),
        })
    }

    fn stage_events(&mut self, accepted: Accepted, workflow: Arc<Workflow>) -> Result<Arc<Task>, StateError> {
        accepted.envelopes.iter().try_for_each(|envelope| self.batch.append(envelope))?;
        let task = Arc::new(accepted.task);
        self.cache.scheduler.update(&task);
        self.changed.insert(task.id.clone(), TaskUpdate { task: Arc::clone(&task), workflow });
        Ok(task)
    }

    /// Propagates a change of task `id` to its dependents, parent and children, transitively.
    fn propagate(&mut self, id: &TaskId) -> Result<(), StateError> {
        let mut changed = VecDeque::from([id.clone()]);
        while let Some(id) = changed.pop_front() {
            let Some(task) = self.changed.get(&id).map(|update| Arc::clone(&update.task)) else { continue };
            for (other, internal_command) in self.cache.scheduler.derive_commands(&task) {
                let head = self.batch.head();
                drop(self.decide_and_stage(&other, Command::InternalCommand(internal_command))?);
                if self.batch.head() != head {
                    changed.push_back(other);
                }
            }
        }
        Ok(())
    }

    fn process_queues(&mut self) -> Result<(), StateError> {
        // If the settings cannot be read, allow one worker at a time, which minimizes cost.
        while let Some(id) = self
            .cache
            .scheduler
            .find_task_to_admit(|| self.config.as_ref().map_or(1, |config| config.max_workers.get()))
        {
            self.send_internal_command(&id.clone(), InternalCommand::Admit)?;
        }
        while let Some((id, host)) = self.cache.scheduler.find_host_assignment(|selector| {
            let hosts = self.config.as_ref().map_or_default(|config| config.find_matching_hosts(selector));
            // A host that was removed from the settings is still assigned, and is then reported as
            // unreachable.
            if hosts.is_empty() { vec![(selector.clone(), NonZeroUsize::MAX)] } else { hosts }
        }) {
            self.send_internal_command(&id.clone(), InternalCommand::AssignHost(host))?;
        }
        Ok(())
    }
}
