//! Operations between the captain and the mate. `turn_loop` starts the mate's turns, and `turn` executes them.

mod inbox;
mod prompt;
pub(crate) mod turn;
pub(crate) mod turn_loop;
mod uploads;

use std::path::PathBuf;

use qd_api::mate::MateView;
use qd_core::authorization::{Permission, authorize};
use qd_core::error::CommandError;
use qd_core::event::EventEnvelope;
use qd_core::mate::{Command, Mate, Pending, Proposal, Suggestion, dismissals};
use qd_core::names::Seq;
use qd_core::principal::Principal;
use qd_core::{home, limits};
use qd_system::clock;
use qd_system::files::{self, FileLock};
use qd_workers::transcript::{self, TranscriptPage};

use crate::catalog::builtins::Builtins;
use crate::projects::NewProject;
use crate::services::tasks::TaskService;
use crate::store::{Queries, Writer};
use crate::{Error, Home, Result, projects};

/// Maximum number of suggestions shown at once.
const MAX_SHOWN_SUGGESTIONS: usize = 8;

#[derive(Clone)]
pub struct MateService {
    pub(crate) home: Home,
    pub(crate) builtins: &'static Builtins,
    pub(crate) writer: Writer,
    pub(crate) queries: Queries,
    pub(crate) tasks: TaskService,
}

impl MateService {
    pub fn get_mate_view(&self) -> Result<MateView> {
        let seq = self.queries.get_head();
        let mate = self.queries.get_home_state()?.mate;
        let dismissed = read_dismissed_suggestions(&self.home)?;
        let mut suggestions = mate.suggestions.clone();
        suggestions
            .retain(|pending| dismissed.iter().all(|dismissal| dismissal.prompt != pending.item.prompt));
        suggestions.drain(..suggestions.len().saturating_sub(MAX_SHOWN_SUGGESTIONS));
        let is_current = |pending: &&Pending<Proposal>| match &pending.item {
            Proposal::Merge { task, commit } => {
                self.queries.get_task(task).is_ok_and(|task| task.approvable_commit() == Some(commit))
            }
            Proposal::Project { .. } | Proposal::Question { .. } | Proposal::Permission { .. } => true,
        };
        let proposals = mate.proposals.iter().filter(is_current).cloned().collect();
        let has_pending_reply = mate.has_pending_reply() || mate.is_compaction_requested;
        let Mate { turn, pause, failure, worker, usage, .. } = mate;
        Ok(MateView {
            run: turn.map(|turn| turn.run),
            has_pending_reply,
            pause,
            failure,
            worker,
            usage,
            suggestions,
            proposals,
            seq,
        })
    }

    /// Returns the last `limit` chat events earlier than `before`, oldest first.
    pub async fn list_chat_events(&self, before: Option<Seq>, limit: usize) -> Result<Vec<EventEnvelope>> {
        self.queries
            .run(move |log| Ok(log.list_last_events(qd_state::EventFilter::Chat, before, limit)?))
            .await
    }

    pub fn get_mate_transcript(&self, from: i64) -> Result<TranscriptPage> {
        Ok(transcript::read_page(&self.home.mate_run_directory().transcript_path(), from)?)
    }

    pub async fn handle_mate_command(&self, actor: Principal, command: Command) -> Result<MateView> {
        match &command {
            Command::SendMessage { files, .. } => self.validate_uploads(files)?,
            Command::Suggest(suggestion)
                if read_dismissed_suggestions(&self.home)?.iter().any(|dismissal| {
                    dismissal.prompt == dismissals::normalize_whitespace(&suggestion.prompt)
                }) =>
            {
                return Err(Error::conflict("the captain has dismissed that suggestion"));
            }
            Command::Propose(Proposal::Project { path, .. }) => {
                drop(qd_delivery::Checkout::open(&expand_path(path)?).await?);
            }
            Command::ResolveProposal { id, is_accepted: true, .. } => {
                // A dry run: the proposal must not take effect if the writer will refuse `command`.
                let resolution = home::Command::Mate(command.clone().into());
                let decided = self.queries.get_home_state()?.decide(&actor, resolution);
                decided.map_err(|error| Error::from_command_error(&error, &""))?;
                self.execute_proposal(*id).await?;
            }
            _ => {}
        }
        self.writer.send_home_command(actor, home::Command::Mate(command.into())).await?;
        self.get_mate_view()
    }

    /// Executes proposal `id` as the captain. If that fails, the proposal stays pending.
    async fn execute_proposal(&self, id: Seq) -> Result<()> {
        let pending =
            self.queries.get_home_state()?.mate.proposals.into_iter().find(|pending| pending.id == id);
        match pending.map(|pending| pending.item) {
            Some(Proposal::Merge { task, commit }) => {
                let approval = qd_core::command::Request::Approve { commit: Some(commit.to_string()) };
                self.tasks.handle_request(Principal::Captain, &task, approval).await.map(drop)
            }
            Some(Proposal::Project { path, check, setup }) => {
                let new_project =
                    NewProject { path: expand_path(&path)?, check, setup, ..NewProject::default() };
                projects::add_project(&self.home, self.builtins, new_project).await.map(drop)
            }
            Some(Proposal::Question { .. } | Proposal::Permission { .. }) | None => Ok(()),
        }
    }

    /// Dismisses suggestion `id`. Only the dismissals file records this, so deleting its line undoes it.
    pub fn dismiss_suggestion(&self, actor: &Principal, id: Seq) -> Result<MateView> {
        authorize(actor, Permission::DirectMate)?;
        let pending = self
            .queries
            .get_home_state()?
            .mate
            .suggestions
            .into_iter()
            .find(|pending| pending.id == id)
            .ok_or(CommandError::NotPending(id))?;
        let today = clock::local_time_zone().to_datetime(clock::now()).date();
        add_dismissal(&self.home, &dismissals::format_line(&pending.item, today))?;
        self.get_mate_view()
    }
}

fn expand_path(path: &std::path::Path) -> Result<PathBuf> {
    Ok(crate::home::AbsolutePath::try_from(path.to_owned()).map_err(Error::invalid)?.0)
}

fn read_text_or_empty(path: &std::path::Path) -> Result<String> {
    Ok(files::read_text(path, limits::MAX_FILE_BYTES).map_err(Error::invalid)?.unwrap_or_default())
}

pub fn read_dismissed_suggestions(home: &Home) -> Result<Vec<Suggestion>> {
    Ok(dismissals::parse(&read_text_or_empty(&home.dismissals_path())?)
        .into_iter()
        .map(|(_, suggestion)| suggestion)
        .collect())
}

pub fn add_dismissal(home: &Home, line: &str) -> Result<()> {
    let _lock = FileLock::acquire(&home.config_lock_path())?;
    Ok(files::write_atomic(
        &home.dismissals_path(),
        dismissals::append_line(&read_text_or_empty(&home.dismissals_path())?, line).as_bytes(),
    )?)
}
