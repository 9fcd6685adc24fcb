//! `qd notes`. It reads the log directly, and needs no daemon.

use clap::Args;
use console::style;
use qd_api::summary::NoteView;
use qd_core::names::Seq;
use qd_runtime::Result;
use qd_state::EventFilter;
use qd_system::clock;

use super::Context;
use crate::event_log::for_each_event;
use crate::output;

#[derive(Args)]
pub struct Notes {
    /// Only this watch's notes
    #[arg(value_name = "WATCH")]
    source: Option<String>,
    /// Start after this event
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    after: u64,
}

impl Notes {
    pub fn run(self, context: &Context) -> Result<()> {
        let zone = clock::local_time_zone();
        let mut list = output::ListPrinter::new(context.json);
        for_each_event(context.home(), EventFilter::Notes, &mut Seq(self.after), |record| {
            if let Some(note) = NoteView::from_envelope(record)
                .filter(|note| self.source.as_ref().is_none_or(|source| *source == note.source))
            {
                list.push(&note, || {
                    let source =
                        if note.is_failure { style(&note.source).red() } else { style(&note.source).bold() };
                    format!(
                        "{source} {}\n{}",
                        style(format!("{} (event {})", output::format_time(note.at, &zone), note.seq)).dim(),
                        output::format_excerpt(&note.text, usize::MAX)
                    )
                });
            }
        })?;
        list.finish("No notes.");
        Ok(())
    }
}
