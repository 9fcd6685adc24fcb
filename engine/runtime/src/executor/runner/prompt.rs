//! Builds the spec of a worker's turn: its prompts and permissions.

use qd_core::event::{Event, EventEnvelope, Input, RerunReason};
use qd_core::limits;
use qd_core::names::{Class, EventName, Seq, TaskId};
use qd_core::routing::WorkerProfile;
use qd_core::run::result::{GitResult, Progress, RunResult, WorktreeResult};
use qd_core::settings::{Permissions, SandboxMode};
use qd_core::task::{Grant, Lease};
use qd_core::template::{self, Variables};
use qd_core::text::{Origin, format_list, truncate_chars};
use qd_core::workflow::outcome;
use qd_state::Reader;
use qd_system::files;
use qd_workers::protocol::run_spec::{ForgeAccess, TurnSpec};

use super::WorktreeContext;
use super::run_spec::build_branch_context;
use crate::executor::context::JobContext;
use crate::quota::{self, Cswap};
use crate::{Error, Result};

/// Maximum number of history entries in the prompt of a worker that takes over a task.
const MAX_HISTORY_ENTRIES: usize = 40;
const MAX_HISTORY_ENTRY_CHARS: usize = 2000;
const EVENT_PAGE_SIZE: usize = 1000;

pub(super) async fn build_turn_spec(
    context: &WorktreeContext<'_>,
    step_template: &str,
    class: Option<&Class>,
    worker: &WorkerProfile,
) -> Result<TurnSpec> {
    let job = &context.job;
    let task = job.task;
    let session = job.worker_session(class)?;
    let project = job.project()?;
    let branch_state = job.branch_state()?;
    let outcomes: Vec<_> = job.workflow.states[&task.state].choices().cloned().collect();

    let task_variables = task.variables(job.workflow, &task.last);
    let step_prompt = render_prompt(step_template, &task_variables)?;
    let needs_brief =
        (task.turn_count > 1 || task.spec.fork.is_some()) && !step_prompt.contains(&task.spec.brief);
    let history = if session.is_restarted {
        let id = task.id.clone();
        context.queries.run(move |log| read_history(log, &id)).await?
    } else {
        String::new()
    };
    let variables = add_turn_variables(task_variables, job, class, &outcomes)?
        .with("step", step_prompt)
        .with_origin(&Origin::Worker, "history", history);

    let mut harness = job.require(session.harness.clone(), "crew.sessions.harness")?;
    let pool_command =
        Cswap::for_task(task).configure_launch(session.slot, project.sandbox, Some(&mut harness.command));
    let may_be_outdated = task.turn_count > 1 || branch_state.target_tip != branch_state.start;
    let branch_context =
        if may_be_outdated { Some(build_branch_context(job, &branch_state.target_tip)?) } else { None };
    let forge = job.delivery_target()?.forge.as_ref().map(|forge| ForgeAccess {
        repo: forge.repo.clone(),
        pr: task.pr.as_ref().map(|pr| pr.address.number),
        // A runner on a host has no credentials, and reads the forge through the daemon.
        cache_directory: context.machine.is_local().then(|| job.home.forge_cache_dir()),
    });
    Ok(TurnSpec {
        branch_context,
        harness,
        pool_command,
        model: worker.model.clone(),
        effort: worker.effort.clone(),
        conversation: session.conversation.clone(),
        steers: task.crew.deliverable_steers(),
        permissions: project.permissions,
        // The sandbox replaces the harness's permission prompts.
        grants: match (project.permissions, project.sandbox) {
            (Permissions::Auto, SandboxMode::On) => vec![Grant::AllRequests],
            _ => task.crew.grants().to_vec(),
        },
        mcp: project.mcp.clone(),
        conversation_cost: session.cost,
        default_rate_limit_backoff: quota::default_rate_limit_backoff(session.consecutive_rate_limits),
        is_streaming: false,
        prompt: render_prompt(context.builtins.turn_prompt, &variables)?,
        system_prompt: render_prompt(context.builtins.crew_prompt, &variables)?,
        full_prompt: render_prompt(
            context.builtins.turn_prompt,
            &variables.with("is_new_conversation", true).with("needs_brief", needs_brief),
        )?,
        outcomes,
        forge,
    })
}

/// Adds the variables that only the built-in prompts use.
fn add_turn_variables(
    variables: Variables,
    job: &JobContext<'_>,
    class: Option<&Class>,
    outcomes: &[EventName],
) -> Result<Variables> {
    let task = job.task;
    let custom_outcomes =
        outcomes.iter().filter(|name| ![outcome::DONE, outcome::FAILED].contains(&name.as_str()));
    let delivered_messages: Vec<_> =
        task.crew.delivered_messages().iter().map(|message| message.body.as_str()).collect();
    let port_count = task.services.lease().and_then(|lease| lease.port).map(|_| Lease::PORT_COUNT);
    let remotes = job.delivery_target()?.forge.as_ref();
    let forge_name =
        remotes.map(|remotes| job.home.forge_registry().get_forge(&remotes.repo.host).display_name());
    let variables = variables
        .with("outcomes", format_list(custom_outcomes))
        .with("delivered_messages", delivered_messages)
        .with("is_sandboxed", task.settings.is_sandboxed())
        .with("ports", port_count)
        .with("is_handover", job.worker_session(class)?.is_restarted)
        .with("forge_name", forge_name)
        .with("opens_pr", class.is_none() && job.delivery_forge()?.is_some())
        .with("is_from_outside", !task.author.is_trusted())
        .with_origin(&Origin::Worker, "reports", read_dependency_reports(job)?);
    Ok(match task.step_state.rerun_reason() {
        Some(reason) => add_rerun_variables(variables, reason),
        None => variables,
    })
}

fn add_rerun_variables(variables: Variables, reason: &RerunReason) -> Variables {
    match reason {
        RerunReason::Answer { text } => variables.with("rerun", "answer").with_text("reason", text),
        RerunReason::CommitRejected { reason } => {
            variables.with("rerun", "commit-rejected").with_text("reason", reason)
        }
        RerunReason::PermissionDecided { request, is_allowed } => variables
            .with("rerun", "permission-decided")
            .with("is_allowed", *is_allowed)
            .with_text("reason", request),
        RerunReason::MissingReport => variables.with("rerun", "missing-report"),
        RerunReason::Steered => variables.with("rerun", "steered"),
        RerunReason::Released
        | RerunReason::Interrupted
        | RerunReason::Retry
        | RerunReason::RateLimited
        | RerunReason::ApiUnavailable => variables.with("rerun", "again"),
    }
}

/// Formats the earlier messages and commits of `task`, for a worker that does not have the conversation.
fn read_history(log: &Reader, task: &TaskId) -> Result<String> {
    let mut entries = Vec::new();
    let mut cursor = Some(Seq(0));
    while let Some(after) = cursor {
        let page = log.list_events(Some(task).into(), after, EVENT_PAGE_SIZE)?;
        let page_entries = page.items.iter().filter_map(format_history_entry);
        entries.extend(page_entries.map(|entry| truncate_chars(&entry, MAX_HISTORY_ENTRY_CHARS)));
        cursor = page.next;
    }
    Ok(entries[entries.len().saturating_sub(MAX_HISTORY_ENTRIES)..].join("\n"))
}

fn format_history_entry(envelope: &EventEnvelope) -> Option<String> {
    Some(match &envelope.event {
        Event::Input(Input::Steered { text } | Input::Answered { text } | Input::Revised { text }) => {
            format!("The {} said: {text}", envelope.actor)
        }
        Event::Progress(Progress::Reported { status, text }) => format!("A worker reported {status}: {text}"),
        Event::RunResult(RunResult::Worktree(WorktreeResult::TurnEnded(turn)))
            if !turn.last_message.is_empty() =>
        {
            format!("A turn ended with: {}", turn.last_message)
        }
        Event::RunResult(RunResult::Git(GitResult::Committed { range, .. })) => {
            format!("The work was recorded as {}.", range.commit.short())
        }
        _ => return None,
    })
}

/// Reads the reports of the task's dependencies, including any edits by the captain.
fn read_dependency_reports(job: &JobContext<'_>) -> Result<Vec<String>> {
    let mut reports = Vec::new();
    for dependency in &job.task.spec.after {
        if let Some(report) = files::read_text(&job.home.report_path(dependency), limits::MAX_FILE_BYTES)? {
            reports.push(report);
        }
    }
    Ok(reports)
}

fn render_prompt(text: &str, variables: &Variables) -> Result<String> {
    template::render(text, variables)
        .map_err(|error| Error::invalid(format!("the prompt cannot be rendered\n{error}")))
}
