//! Operations on tasks.

mod changes;
pub(crate) mod fork;
pub(crate) mod forward;
pub(crate) mod shell;
pub(crate) mod upgrade;

use std::sync::Arc;

use qd_api::tasks::{GetTranscript, NewTask};
use qd_api::view::TaskView;
use qd_core::authorization::{Permission, authorize};
use qd_core::command::{Command, Request};
use qd_core::event::EventEnvelope;
use qd_core::limits;
use qd_core::machine::{RequestRoute, route_request};
use qd_core::names::{Seq, TaskId};
use qd_core::principal::Principal;
use qd_state::{Page, TaskFilter};
use qd_system::files;
use qd_workers::transcript::{self, TranscriptPage};

use crate::catalog::Catalog;
use crate::config::ConfigFile;
use crate::repository::Mirrors;
use crate::services::config_reload::ConfigReloader;
use crate::services::tasks::forward::RequestForwarder;
use crate::store::{Queries, Writer};
use crate::task_creation::{InheritedFields, TaskCreator};
use crate::{Error, Home, Result};

/// Maximum number of tasks or events in one page.
const MAX_PAGE_SIZE: usize = 1000;

#[derive(Clone)]
pub struct TaskService {
    pub(crate) home: Home,
    pub(crate) config: Arc<ConfigFile>,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) writer: Writer,
    pub(crate) queries: Queries,
    pub(crate) mirrors: Mirrors,
    pub(crate) creator: TaskCreator,
    pub(crate) forwarder: RequestForwarder,
    pub(crate) reloader: ConfigReloader,
}

impl TaskService {
    /// Adds a task. If `new_task.key` has already been used, returns the existing task.
    pub async fn add_task(&self, actor: Principal, new_task: &NewTask) -> Result<TaskView> {
        self.create_task(actor, new_task, &InheritedFields::default()).await
    }

    async fn create_task(
        &self,
        actor: Principal,
        new_task: &NewTask,
        inherited: &InheritedFields,
    ) -> Result<TaskView> {
        let has_explicit_worker = new_task.harness.is_some()
            || new_task.model.is_some()
            || new_task.effort.is_some()
            || new_task.slot.is_some();
        if has_explicit_worker {
            authorize(&actor, Permission::ChooseWorker)
                .map_err(|error| Error::from(error).hint("the rules pick the worker; name a `class`"))?;
        }
        self.queries.build_task_view(&*self.creator.add_task(actor, new_task, inherited, None).await?)
    }

    /// Applies `request` to task `id`, in this home or in that of the task's second mate.
    pub async fn handle_request(&self, actor: Principal, id: &TaskId, request: Request) -> Result<TaskView> {
        if let Request::Failover { harness: Some(name), .. } = &request
            && self.queries.get_task(id)?.spec.delegation.is_none()
        {
            self.config.load()?.resolve_harness(name)?;
        }
        // The writer has the task in memory and rejects a request that must be forwarded. Routing only after
        // a rejection saves each local request a read of the task's snapshot.
        let error = match self.writer.send_command(id, Command::Request(actor.clone(), request.clone())).await
        {
            Ok(task) => return self.queries.build_task_view(&task),
            Err(error) => error,
        };
        match self.queries.get_task(id) {
            Ok(task) if route_request(&task, &request) == RequestRoute::Forward => {
                let task = self.forwarder.forward_request(&actor, &task, request).await?;
                self.queries.build_task_view(&task)
            }
            Ok(_) | Err(_) => Err(error),
        }
    }

    /// Waits until task `id` has an event later than `after`, and returns its view.
    pub async fn get_task(&self, id: &TaskId, after: Seq) -> Result<TaskView> {
        self.reloader.apply_changes().await;
        let mut task = self.queries.get_task(id)?;
        if task.updated.seq <= after {
            let has_later_event = || self.queries.read(|log| Ok(log.get_last_seq(id)? > Some(after)));
            self.queries.wait_until(has_later_event).await?;
            task = self.queries.get_task(id)?;
        }
        self.queries.build_task_view(&task)
    }

    pub async fn list_tasks(
        &self,
        filter: TaskFilter,
        after: Seq,
        limit: Option<usize>,
    ) -> Result<Page<TaskView>> {
        self.reloader.apply_changes().await;
        let limit = limit.unwrap_or(MAX_PAGE_SIZE).clamp(1, MAX_PAGE_SIZE);
        let home = self.home.clone();
        self.queries
            .run(move |log| {
                let page = log.list_tasks(filter, after, limit)?;
                let items = page
                    .items
                    .iter()
                    .map(|task| home.build_task_view(task, log))
                    .collect::<Result<_, _>>()?;
                Ok(Page { items, next: page.next })
            })
            .await
    }

    /// Waits until there are events later than `after`, and returns the first page of them.
    pub async fn list_events(&self, task: Option<&TaskId>, after: Seq) -> Result<Vec<EventEnvelope>> {
        let has_later_event = || match task {
            Some(id) => self.queries.read(|log| Ok(log.get_last_seq(id)? > Some(after))),
            None => Ok(self.queries.get_head() > after),
        };
        self.queries.wait_until(has_later_event).await?;
        let task = task.cloned();
        self.queries
            .run(move |log| Ok(log.list_events(task.as_ref().into(), after, MAX_PAGE_SIZE)?.items))
            .await
    }

    pub async fn get_transcript(&self, id: &TaskId, from: i64) -> Result<TranscriptPage> {
        let task = self.queries.get_task(id)?;
        match self.forwarder.fetch_remote(&task, &GetTranscript { from }).await? {
            Some(page) => Ok(page),
            None => Ok(transcript::read_page(&self.home.run_directory(&task).transcript_path(), from)?),
        }
    }

    /// Returns the text of the task's report, including any edits by the captain.
    pub fn get_report(&self, id: &TaskId) -> Result<String> {
        Ok(files::read_text(&self.home.report_path(&self.queries.get_task(id)?.id), limits::MAX_FILE_BYTES)?
            .unwrap_or_default())
    }
}
