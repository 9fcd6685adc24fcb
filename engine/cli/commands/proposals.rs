//! `qd confirm` and `decline`: answers to the mate's proposals.

use clap::Args;
use console::style;
use qd_api::Client;
use qd_api::mate::{ConfirmProposal, DeclineProposal, GetMate};
use qd_core::mate::{Pending, Proposal};
use qd_core::names::Seq;
use qd_runtime::{Error, Result};

use crate::client::DaemonClient;
use crate::commands::Context;
use crate::{follow, output, terminal};

#[derive(Args)]
pub struct ProposalArgs {
    /// The proposal's number, as `qd bearings` shows it [default: ask about each]
    id: Option<u64>,
    /// Your answer, if it is a question
    answer: Option<String>,
}

impl ProposalArgs {
    pub async fn confirm(self, context: &Context) -> Result<()> {
        if self.id.is_none() && !context.json {
            return prompt_for_all_proposals(&context.client).await;
        }
        let mate =
            context.client.call(&ConfirmProposal { id: self.require_id()?, answer: self.answer }).await?;
        context.print(&mate, |_| "Confirmed.".into());
        Ok(())
    }

    pub async fn decline(self, context: &Context) -> Result<()> {
        let mate =
            context.client.call(&DeclineProposal { id: self.require_id()?, answer: self.answer }).await?;
        context.print(&mate, |_| "Declined.".into());
        Ok(())
    }

    fn require_id(&self) -> Result<Seq> {
        self.id
            .map(Seq)
            .ok_or_else(|| Error::invalid("give the proposal's number").hint("`qd bearings` shows them"))
    }
}

async fn prompt_for_all_proposals(client: &DaemonClient) -> Result<()> {
    let proposals = client.call(&GetMate).await?.proposals;
    if proposals.is_empty() {
        output::print_line("The mate has no open proposals.");
    }
    for pending in &proposals {
        prompt_for_proposal(client, pending).await?;
    }
    Ok(())
}

/// Asks the captain about a proposal. Without an answer, the proposal stays pending.
pub(super) async fn prompt_for_proposal(client: &DaemonClient, pending: &Pending<Proposal>) -> Result<()> {
    output::print_line(format!("\n{}", style(output::escape(&pending.item.to_string())).yellow().bold()));
    let answer = match &pending.item {
        Proposal::Question { choices, .. } => {
            for (number, choice) in (1..).zip(choices) {
                output::print_line(format!("  {number}. {}", output::truncate_line(choice, 200)));
            }
            let Some(answer) = terminal::prompt_for_line("Your answer, or nothing to leave it for later:")
                .await
                .filter(|answer| !answer.is_empty())
            else {
                return Ok(());
            };
            let chosen =
                answer.parse::<usize>().ok().and_then(|number| choices.get(number.checked_sub(1)?).cloned());
            Some(chosen.unwrap_or(answer))
        }
        // Review it like any other merge, with the diff on screen.
        Proposal::Merge { task, .. } => {
            return follow::review_change(client, &client.get_task(task).await?).await.map(drop);
        }
        Proposal::Project { .. } | Proposal::Permission { .. } => {
            match terminal::prompt_for_key("[y]es, [n]o, or later:").await {
                Some('y') => None,
                Some('n') => {
                    return client.call(&DeclineProposal { id: pending.id, answer: None }).await.map(drop);
                }
                _ => return Ok(()),
            }
        }
    };
    client.call(&ConfirmProposal { id: pending.id, answer }).await.map(drop)
}
