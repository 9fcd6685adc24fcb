//! The handlers for tasks.

use axum::Json;
use axum::http::header;
use axum::response::{AppendHeaders, IntoResponse};
use qd_api::summary::{GetSummary, Summary};
use qd_api::tasks::{
    AddDependencies, AnswerTask, ApproveTask, ArchiveTask, CancelTask, CleanTask, ExportBranch, FailOverTask,
    GetDiff, GetReport, GetTask, GetTaskOptions, GetTranscript, HandBackTask, HoldTask, InterruptTask,
    ListTasks, NewFork, NewTask, OverrideLimit, PrepareSession, RelaunchTask, ReleaseTask, ResumeTask,
    ReviseTask, ShellLaunch, SignalTask, SteerTask, TaskOptions, UpgradeRequest, UpgradeResult,
};
use qd_api::view::TaskView;
use qd_api::{EncodedRequest, Operation};
use qd_core::command::Request;
use qd_core::diff::Diff;
use qd_core::names::TaskId;
use qd_core::transcript::TranscriptPage;
use qd_runtime::{Error, Result};

use crate::extract::Call;
use crate::response::ApiResult;
use crate::routes::Routes;

pub(super) fn add_routes(routes: Routes) -> Routes {
    routes
        .mount(get_task_options)
        .mount(get_summary)
        .mount(add_task)
        .mount(fork_task)
        .mount(upgrade_tasks)
        .mount(get_task)
        .mount(get_diff)
        .mount(get_transcript)
        .mount(get_report)
        .mount(export_branch)
        .mount(prepare_session)
        .mount_raw::<ListTasks, _>(list_tasks)
        .mount(send_request::<SignalTask>)
        .mount(send_request::<ApproveTask>)
        .mount(send_request::<ReviseTask>)
        .mount(send_request::<AnswerTask>)
        .mount(send_request::<AddDependencies>)
        .mount(send_request::<HoldTask>)
        .mount(send_request::<ReleaseTask>)
        .mount(send_request::<HandBackTask>)
        .mount(send_request::<SteerTask>)
        .mount(send_request::<InterruptTask>)
        .mount(send_request::<ResumeTask>)
        .mount(send_request::<RelaunchTask>)
        .mount(send_request::<FailOverTask>)
        .mount(send_request::<OverrideLimit>)
        .mount(send_request::<CancelTask>)
        .mount(send_request::<ArchiveTask>)
        .mount(send_request::<CleanTask>)
}

async fn get_task_options(call: Call<GetTaskOptions>) -> Result<TaskOptions> {
    call.app.engine.options.get_task_options()
}

async fn get_summary(call: Call<GetSummary>) -> Result<Summary> {
    call.app.engine.summary.get_summary(call.request.since).await
}

async fn add_task(call: Call<NewTask>) -> Result<TaskView> {
    call.app.engine.tasks.add_task(call.actor, &call.request).await
}

async fn fork_task(call: Call<NewFork>) -> Result<TaskView> {
    call.app.engine.tasks.fork_task(call.actor, &call.target, call.request).await
}

async fn upgrade_tasks(call: Call<UpgradeRequest>) -> Result<Vec<UpgradeResult>> {
    call.app.engine.tasks.upgrade_tasks(call.actor, &call.request).await
}

async fn get_task(call: Call<GetTask>) -> Result<TaskView> {
    let update = call.app.engine.tasks.get_task(&call.target, call.request.after);
    let result = call.app.shutdown.run_until_cancelled(update).await;
    result.ok_or_else(|| Error::unavailable("the daemon is stopping"))?
}

async fn get_diff(call: Call<GetDiff>) -> Result<Diff> {
    call.app.engine.tasks.get_diff(&call.target, call.request.patch.unwrap_or(true)).await
}

async fn get_transcript(call: Call<GetTranscript>) -> Result<TranscriptPage> {
    call.app.engine.tasks.get_transcript(&call.target, call.request.from).await
}

async fn get_report(call: Call<GetReport>) -> Result<String> {
    call.app.engine.tasks.get_report(&call.target)
}

async fn export_branch(call: Call<ExportBranch>) -> Result<TaskView> {
    call.app.engine.tasks.export_task_branch(&call.target).await
}

async fn prepare_session(call: Call<PrepareSession>) -> Result<ShellLaunch> {
    call.app
        .engine
        .shells
        .prepare_interactive_session(&call.target, call.request.program, call.request.has_terminal)
        .await
}

async fn send_request<O: Operation<Target = TaskId> + Into<Request>>(call: Call<O>) -> Result<TaskView> {
    call.app.engine.tasks.handle_request(call.actor, &call.target, call.request.into()).await
}

async fn list_tasks(call: Call<ListTasks>) -> ApiResult<impl IntoResponse> {
    let ListTasks { filter, after, limit } = call.request;
    let page = call.app.engine.tasks.list_tasks(filter, after, limit).await?;
    let mut link = None;
    if let Some(after) = page.next {
        let next_page = EncodedRequest::new(&(), &ListTasks { filter, after, limit })?;
        link = Some((header::LINK, format!("<{}>; rel=\"next\"", next_page.uri)));
    }
    Ok((AppendHeaders(link), Json(page.items)))
}
