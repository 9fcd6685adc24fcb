//! `qd suggestions`.

use clap::{Args, Subcommand};
use qd_api::Client;
use qd_api::mate::{DismissSuggestion, GetMate, SendSuggestion};
use qd_core::names::Seq;
use qd_runtime::Result;

use crate::commands::Context;

#[derive(Args)]
pub struct Suggestions {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the suggestions [default]
    Ls,
    /// Send a suggestion's prompt to the mate
    Send {
        /// The suggestion's number
        id: u64,
    },
    /// Suppress a suggestion until its line in data/suggestions-dismissed.md is deleted
    Dismiss {
        /// The suggestion's number
        id: u64,
    },
}

impl Suggestions {
    pub async fn run(self, context: &Context) -> Result<()> {
        let mate = match self.action {
            None | Some(Action::Ls) => context.client.call(&GetMate).await?,
            Some(Action::Send { id }) => {
                return super::chat::send_and_print_reply(context, &SendSuggestion { id: Seq(id) }).await;
            }
            Some(Action::Dismiss { id }) => context.client.call(&DismissSuggestion { id: Seq(id) }).await?,
        };
        context.print(&mate.suggestions, |_| {
            if mate.suggestions.is_empty() {
                "No suggestions.".into()
            } else {
                crate::output::suggestions::format_suggestions(&mate)
            }
        });
        Ok(())
    }
}
