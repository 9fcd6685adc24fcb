//! Runs any program as a worker: the prompt is on stdin, and exit code 0 means done.

use std::fs::File;

use qd_core::run::result::{Progress, Report, ReportStatus, TurnStatus};
use qd_system::files::PathContext;

use super::{classify_exit, spawn_harness};
use crate::harness::adapter::{AdapterResult, UsageReport};
use crate::harness::profile::MODEL_VARIABLE;
use crate::protocol::run_spec::TurnSpec;
use crate::runner::output::OutputRecorder;
use crate::runner::process_monitor::ProcessError;
use crate::runner::run::Run;
use crate::transcript::EntryKind;

pub(super) async fn run_turn(run: &Run, turn: &TurnSpec) -> Result<AdapterResult, ProcessError> {
    let prompt_path = run.runner.run_directory.stdin_path(run.id);
    let prompt_text = turn.append_steers(&turn.full_prompt);
    std::fs::write(&prompt_path, format!("{prompt_text}\n")).with_path(&prompt_path)?;
    let build_command = || {
        let mut command = run.worktree.build_command(&turn.harness.command);
        command.stdin(File::open(&prompt_path).with_path(&prompt_path)?);
        command.envs(turn.model.iter().map(|model| (MODEL_VARIABLE, model.as_str())));
        command.envs(turn.effort.iter().map(|effort| ("QD_EFFORT", effort.as_str())));
        Ok(command)
    };

    let mut recorder = OutputRecorder::new(run)?;
    run.transcript.write(EntryKind::Prompt, &prompt_text);
    let program = spawn_harness(run, turn, build_command).await?;
    run.record_progress(Progress::Spawned { pid: program.pid, conversation: None })?;
    for steer in &turn.steers {
        run.record_progress(Progress::Delivered { steer: steer.id })?;
    }
    let status = classify_exit(program.supervise(&mut recorder).await?);
    recorder.sync()?;
    let output = recorder.stdout.text();
    let is_completed = status == TurnStatus::Completed;
    // A worker that exits 0 with empty stdout cannot be asking a question.
    let implied_report = (is_completed && output.is_empty()).then(|| Report {
        status: ReportStatus::Done,
        text: String::new(),
        outcome: None,
        data: serde_json::Value::Null,
    });
    Ok(AdapterResult {
        status,
        last_message: if is_completed { output } else { recorder.combined.text() },
        implied_report,
        usage_report: UsageReport::default(),
    })
}
