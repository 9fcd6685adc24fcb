//! `qd answer`.

use clap::Args;
use qd_api::Client;
use qd_api::tasks::AnswerTask;
use qd_api::view::TaskView;
use qd_core::decision::DecisionKind;
use qd_runtime::{Error, Result};

use crate::commands::Context;
use crate::commands::args::TextArgs;
use crate::commands::task::requests::send_to_matching_tasks;
use crate::terminal;

#[derive(Args)]
pub struct Answer {
    #[command(flatten)]
    args: TextArgs,
    /// Give the same answer for every task that waits for the same harness or host
    #[arg(long)]
    lane: bool,
}

impl Answer {
    pub async fn run(self, context: &Context) -> Result<()> {
        let answer = AnswerTask { text: terminal::read_text_argument(self.args.text)?, decision_seq: None };
        if !self.lane {
            context.print_status(&context.client.call_on(&self.args.id, &answer).await?);
            return Ok(());
        }
        // Tasks that wait for the same harness or host have the same question.
        let get_lane_question = |task: &TaskView| {
            task.decision
                .as_ref()
                .filter(|decision| matches!(decision.kind, DecisionKind::Harness | DecisionKind::Unreachable))
                .map(|decision| decision.question.clone())
        };
        let not_waiting_error = || {
            Error::conflict(format!("{} does not wait for a harness or a host", self.args.id))
                .hint("omit `--lane`")
        };
        let question = get_lane_question(&context.client.get_task(&self.args.id).await?)
            .ok_or_else(not_waiting_error)?;
        send_to_matching_tasks(context, |task| get_lane_question(task).as_ref() == Some(&question), &answer)
            .await
    }
}
