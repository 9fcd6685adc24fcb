//! Notifies the captain of decisions, merges and failures, on the desktop or through a configured command.
//!
//! The notifier reads the log from a saved cursor, so events from just before a crash are still sent.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use qd_api::daemon::Notification;
use qd_api::summary::NoteView;
use qd_core::cron::get_next_minute;
use qd_core::event::{Event, EventEnvelope, HomeEvent, Input, Transition};
use qd_core::home::Command;
use qd_core::mate::MateEvent;
use qd_core::names::Seq;
use qd_core::note::Topic;
use qd_core::principal::Principal;
use qd_core::run::result::{RoutingResult, RunResult, WorktreeResult};
use qd_core::settings::CommandLine;
use qd_core::text::{escape_control_chars, first_line, truncate_chars};
use qd_state::{EventFilter, Reader};
use qd_system::process::{self, ProcessContext};
use qd_system::{clock, desktop, files};
use tokio::sync::watch;

use crate::config::ConfigFile;
use crate::store::{Queries, Writer};
use crate::{Error, Home, Result};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_DELAYS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];

/// Maximum number of notifications retained for a client that reconnects.
const MAX_RECENT_NOTIFICATIONS: usize = 50;

/// The most recent notifications, for clients that display them.
#[derive(Clone, Default)]
pub struct NotificationService {
    recent: watch::Sender<Vec<Notification>>,
}

impl NotificationService {
    fn publish(&self, notification: Notification) {
        self.recent.send_modify(|recent| {
            recent.push(notification);
            recent.drain(..recent.len().saturating_sub(MAX_RECENT_NOTIFICATIONS));
        });
    }

    /// Waits until there are recent notifications for events later than `after`, and returns them.
    pub async fn wait_for_notifications(&self, after: Seq) -> Result<Vec<Notification>> {
        let mut sent = self.recent.subscribe();
        let sent = sent
            .wait_for(|sent| sent.iter().any(|notification| notification.seq > after))
            .await
            .map_err(Error::internal)?;
        Ok(sent.iter().filter(|notification| notification.seq > after).cloned().collect())
    }
}

pub(crate) struct Notifier {
    home: Home,
    config: Arc<ConfigFile>,
    writer: Writer,
    queries: Queries,
    notifications: NotificationService,
    /// Whether the last run of the `[notify]` command failed.
    is_failing: bool,
    /// Whether notifications have been deferred by quiet hours.
    has_deferred: bool,
}

/// The next notification to send.
struct PendingNotification {
    /// `None` if the events are obsolete, or their topics are disabled.
    notification: Option<Notification>,
    /// The last event that has been examined.
    last_seq: Seq,
}

impl Notifier {
    pub fn new(
        home: Home,
        config: Arc<ConfigFile>,
        writer: Writer,
        queries: Queries,
        notifications: NotificationService,
    ) -> Self {
        Self { home, config, writer, queries, notifications, is_failing: false, has_deferred: false }
    }

    pub async fn run(mut self) {
        let cursor = files::read_text(&self.home.notification_cursor_path(), 64).ok().flatten();
        let mut after = Seq(cursor.and_then(|cursor| cursor.trim().parse().ok()).unwrap_or(0));
        let mut head = self.queries.subscribe_head();
        after = after.min(*head.borrow());
        loop {
            head.mark_unchanged();
            if let Err(error) = self.send_pending(&mut after).await {
                tracing::warn!(%error, "failed to send notifications");
            }
            tokio::select! {
                changed = head.changed() => if changed.is_err() { return },
                () = clock::sleep_until(get_next_minute(clock::now())), if self.has_deferred => {}
            }
            // Debounce, so that a busy log is not read on every commit.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn send_pending(&mut self, after: &mut Seq) -> Result<()> {
        let config = self.config.load_or_default();
        let is_quiet = |at| config.notify.quiet_hours.is_some_and(|hours| hours.contains(at));
        while let Some(first) = self
            .queries
            .read(|log| Ok(log.list_events(EventFilter::Notifications, *after, 1)?.items.pop()))?
        {
            if is_quiet(clock::now()) {
                self.has_deferred = true;
                return Ok(());
            }
            let PendingNotification { notification, last_seq } =
                if std::mem::take(&mut self.has_deferred) || is_quiet(first.at) {
                    let start = *after;
                    let topics = config.notify.topics.clone();
                    self.queries.run(move |log| build_digest(log, start, &topics)).await?
                } else {
                    let notification = self.queries.read(|log| build_notification(log, &first))?;
                    PendingNotification {
                        notification: notification
                            .filter(|notification| config.notify.topics.contains(&notification.topic)),
                        last_seq: first.seq,
                    }
                };
            if let Some(notification) = notification {
                self.send_notification(&notification).await?;
            }
            *after = last_seq;
            files::write_atomic_unsynced(
                &self.home.notification_cursor_path(),
                after.to_string().as_bytes(),
            )?;
        }
        Ok(())
    }

    async fn send_notification(&mut self, notification: &Notification) -> Result<()> {
        let config = self.config.load_or_default();
        let settings = &config.notify;
        self.notifications.publish(notification.clone());
        if settings.desktop.unwrap_or(settings.command.is_none())
            && let Err(error) = desktop::send_notification(&notification.title, &notification.message).await
        {
            tracing::info!(%error, "failed to send a desktop notification");
        }
        let Some(command) = &settings.command else { return Ok(()) };
        let mut sent = self.run_notify_command(command, notification).await;
        // Do not retry a command that is already failing, so that it does not delay the queued notifications.
        let retry_delays: &[Duration] = if self.is_failing { &[] } else { &RETRY_DELAYS };
        for delay in retry_delays {
            if sent.is_ok() {
                break;
            }
            tokio::time::sleep(*delay).await;
            sent = self.run_notify_command(command, notification).await;
        }
        let was_failing = std::mem::replace(&mut self.is_failing, sent.is_err());
        if !was_failing && let Err(error) = sent {
            let failure = Command::ReportFailure(format!("The `[notify]` command failed: {error}"));
            self.writer.send_home_command(Principal::Engine, failure).await?;
        }
        Ok(())
    }

    async fn run_notify_command(
        &self,
        command_line: &CommandLine,
        notification: &Notification,
    ) -> io::Result<()> {
        let Notification { topic, task, title, message, .. } = notification;
        let context = ProcessContext::new(self.home.path())
            .with_variable("QD_TOPIC", topic.to_string())
            .with_variable("QD_TASK", task);
        let (program, args) = command_line.argv();
        let mut command = context
            .with_variable("QD_TITLE", title)
            .with_variable("QD_MESSAGE", message)
            .build_command(program);
        command.args(args);
        let output =
            process::run_with_input(command, format!("{title}\n{message}\n").as_bytes(), COMMAND_TIMEOUT)
                .await?;
        if output.status.success() {
            Ok(())
        } else {
            Err(io::Error::other(format!("{}\n{}", output.status, output.stderr)))
        }
    }
}

/// Returns one notification for all events later than `after`.
fn build_digest(log: &Reader, mut after: Seq, topics: &[Topic]) -> Result<PendingNotification> {
    const MAX_DIGEST_LINES: usize = 30;
    let mut titles = Vec::new();
    loop {
        let page = log.list_events(EventFilter::Notifications, after, 1000)?;
        for envelope in &page.items {
            titles.extend(
                build_notification(log, envelope)?
                    .filter(|notification| topics.contains(&notification.topic))
                    .map(|notification| (notification.topic, notification.title)),
            );
            after = envelope.seq;
        }
        if page.next.is_none() {
            break;
        }
    }
    titles.sort_by_key(|(topic, _)| *topic != Topic::Decisions);
    let overflow_line = (titles.len() > MAX_DIGEST_LINES)
        .then(|| format!("and {} more, which `qd bearings` shows", titles.len() - MAX_DIGEST_LINES));
    let lines: Vec<_> =
        titles.iter().take(MAX_DIGEST_LINES).map(|(_, title)| title.clone()).chain(overflow_line).collect();
    let title = format!(
        "{} from the quiet hours",
        if titles.len() == 1 { "1 thing".into() } else { format!("{} things", titles.len()) }
    );
    Ok(PendingNotification {
        notification: titles.first().map(|(topic, _)| Notification {
            seq: after,
            topic: *topic,
            task: String::new(),
            title,
            message: lines.join("\n"),
        }),
        last_seq: after,
    })
}

fn build_notification(log: &Reader, envelope: &EventEnvelope) -> Result<Option<Notification>> {
    let Some(topic) = Topic::from_event(&envelope.event) else { return Ok(None) };
    let task = envelope.task.as_ref().map(|id| log.get_task(id)).transpose()?.flatten();
    let (title, message) = match (&envelope.event, &task, NoteView::from_envelope(envelope)) {
        (_, _, Some(note)) => (format!("Note from {}", note.source), note.text),
        (Event::Transition(Transition::DecisionRaised(decision)), Some(task), _)
            if task.decision.as_ref() == Some(decision) =>
        {
            (
                format!("{} needs you", task.id),
                format!("{}\n{}", task.title(), first_line(&decision.to_string())),
            )
        }
        (
            Event::RunResult(RunResult::Worktree(WorktreeResult::ServicesStopped {
                error: Some(stop_error),
            })),
            Some(task),
            _,
        ) => (format!("{} may have left services running", task.id), stop_error.clone()),
        (Event::Input(Input::HostRecovered { recovery: recovery_result, .. }), Some(task), _) => {
            (format!("{} has left work behind", task.id), recovery_result.to_string())
        }
        (_, Some(task), _) if topic == Topic::Merges => {
            (format!("{} is merged", task.id), task.title().to_owned())
        }
        (_, Some(task), _) if topic == Topic::Failures => {
            (format!("{} has failed", task.id), task.title().to_owned())
        }
        (Event::RunResult(RunResult::Routing(RoutingResult::QuotaPaused { pause, .. })), Some(task), _) => {
            (format!("{} is paused", task.id), format!("{}\n{}", task.title(), pause.reason))
        }
        (
            Event::RunResult(RunResult::Routing(RoutingResult::Dispatched {
                worker,
                explanation: Some(explanation),
                ..
            })),
            Some(task),
            _,
        ) => (format!("{} goes to {worker}", task.id), explanation.clone()),
        (Event::Mate(MateEvent::Proposed(proposal)), ..) => {
            ("The mate needs you".into(), proposal.to_string())
        }
        (Event::Mate(MateEvent::MateFailed { reason }), ..) => {
            ("The mate cannot go on".into(), reason.clone())
        }
        (Event::Home(HomeEvent::PoolChanged { level }), ..) => {
            (format!("The Claude pool {level}"), "`qd quota` shows each account.".into())
        }
        // The event is obsolete, such as a decision that is already resolved.
        _ => return Ok(None),
    };
    let task = task.map_or_default(|task| task.id.to_string());
    Ok(Some(Notification {
        seq: envelope.seq,
        topic,
        task,
        title,
        message: escape_control_chars(&truncate_chars(&message, 1000)),
    }))
}
