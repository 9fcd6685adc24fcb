//! `qd wait`.

use std::time::Duration;

use clap::Args;
use qd_api::Client;
use qd_api::view::TaskView;
use qd_core::diagnostic::suggest_name;
use qd_core::event::{Event, Transition};
use qd_core::names::{StateName, TaskId};
use qd_core::task::Status;
use qd_runtime::{Error, Result};
use qd_state::EventFilter;

use crate::commands::Context;
use crate::commands::args::parse_name;
use crate::event_log::for_each_event;

#[derive(Args)]
pub struct Wait {
    /// The task's id
    id: TaskId,
    /// The status to wait for, or any of several [default: done]
    #[arg(long, value_delimiter = ',', value_parser = parse_name::<Status>)]
    status: Vec<Status>,
    /// The workflow's state to wait for
    #[arg(long)]
    state: Option<StateName>,
    /// Fail after this timeout, such as 30s or 2h
    #[arg(long, value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
}

impl Wait {
    pub async fn run(mut self, context: &Context) -> Result<()> {
        if self.status.is_empty() && self.state.is_none() {
            self.status.push(Status::Done);
        }
        let mut task = context.client.get_task(&self.id).await?;
        self.validate_state(context)?;
        let wait_result = tokio::time::timeout(
            self.timeout.unwrap_or(Duration::MAX),
            self.wait_for_condition(context, &mut task),
        )
        .await;
        let reason = match wait_result {
            Ok(Err(error)) => return Err(error),
            Ok(Ok(false)) => "the task has ended",
            Err(_) if !self.is_reached(&task) => "timed out",
            Ok(Ok(true)) | Err(_) => {
                context.print_status(&task);
                return Ok(());
            }
        };
        let error = Error::conflict(format!("{reason}: {} is {} in `{}`", task.id, task.status, task.state));
        Err(match task.decision {
            Some(decision) => error.hint(format!("it waits for you: {}", decision.question)),
            None => error,
        })
    }

    /// Fails if the task's workflow does not have the requested state.
    fn validate_state(&self, context: &Context) -> Result<()> {
        let Some(state) = &self.state else { return Ok(()) };
        let Some(log) = qd_runtime::store::history::open_log(context.home())? else { return Ok(()) };
        let workflow = log
            .get_task(&self.id)?
            .filter(|task| task.spec.delegation.is_none())
            .map(|task| log.get_workflow(&task.spec.workflow_hash))
            .transpose()?
            .flatten();
        match workflow.filter(|workflow| !workflow.states.contains_key(state)) {
            Some(workflow) => {
                let hint = suggest_name(state.as_str(), workflow.states.keys().map(StateName::as_str));
                Err(Error { hint, ..Error::invalid(format!("the task's workflow has no state `{state}`")) })
            }
            None => Ok(()),
        }
    }

    fn is_reached(&self, task: &TaskView) -> bool {
        (self.status.is_empty() || self.status.contains(&task.status))
            && self.state.as_ref().is_none_or(|state| *state == task.state)
    }

    /// Returns whether the task reached the requested status or state before it ended.
    async fn wait_for_condition(&self, context: &Context, task: &mut TaskView) -> Result<bool> {
        let mut cursor = task.seq;
        let mut has_entered_state = false;
        loop {
            // An ended task is complete once its worker has exited and cleanup has finished.
            let is_finishing = task.status.has_ended() && task.busy && task.unreachable_reason.is_none();
            if !is_finishing {
                if has_entered_state || self.is_reached(task) {
                    return Ok(true);
                }
                if task.status.has_ended() {
                    return Ok(false);
                }
            }
            *task = context.client.wait_for_task_update(&self.id, task.seq).await?;
            // The task can enter and leave a state between two polls.
            if let Some(expected) = &self.state
                && self.status.is_empty()
            {
                for_each_event(context.home(), EventFilter::Task(&self.id), &mut cursor, |record| {
                    has_entered_state |= matches!(&record.event, Event::Transition(Transition::Entered { state, .. }) if state == expected);
                })?;
            }
        }
    }
}
