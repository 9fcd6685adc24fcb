//! Writes `data/backlog.md`: the tasks as Markdown, in the format that Paseo FirstMate's watches parse.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use parking_lot::Mutex;
use qd_core::task::{Status, Task};
use qd_core::text::{escape_control_chars, first_line, truncate_chars};
use qd_state::{Reader, TaskFilter};
use qd_system::{clock, files};
use tokio::time::Instant;

use crate::store::Queries;
use crate::{Home, Result};

const SECTION_HEADINGS: [&str; 3] = ["In flight", "Queued", "Done"];

/// Keeps the backlog file up to date with the log.
#[derive(Clone)]
pub(crate) struct BacklogWriter {
    home: Home,
    queries: Queries,
    /// Held from the query to the write, so that older content never replaces newer content.
    write_lock: Arc<Mutex<()>>,
}

impl BacklogWriter {
    pub fn new(home: Home, queries: Queries) -> Self {
        Self { home, queries, write_lock: Arc::default() }
    }

    /// Rewrites the backlog shortly after each commit, using at most 2% of one thread's time.
    pub async fn run(self) {
        let mut head = self.queries.subscribe_head();
        loop {
            head.mark_unchanged();
            let started_at = Instant::now();
            if let Err(error) = self.write().await {
                tracing::warn!(%error, "failed to write the backlog");
            }
            let delay = (started_at.elapsed() * 50).max(Duration::from_millis(50));
            if head.changed().await.is_err() {
                return;
            }
            tokio::time::sleep(delay).await;
        }
    }

    pub async fn write(&self) -> Result<()> {
        let path = self.home.backlog_path();
        let write_lock = Arc::clone(&self.write_lock);
        self.queries
            .run(move |log| {
                let _guard = write_lock.lock();
                Ok(files::write_atomic_unsynced(&path, format_backlog(log)?.as_bytes())?)
            })
            .await
    }
}

fn format_backlog(log: &Reader) -> Result<String> {
    let zone = clock::local_time_zone();
    let mut sections = [const { String::new() }; 3];
    log.for_each_task(TaskFilter::Recent, |task| {
        let section = match task.status() {
            status if status.has_ended() => 2,
            _ if task.last_run.0 == 0 && task.status() != Status::Waiting => 1,
            _ => 0,
        };
        sections[section] += &format_item(&task, &zone);
        Ok(())
    })?;
    let mut text =
        String::from("# Backlog\n\nQuarterdeck writes this from its log. Edits here are overwritten.\n");
    for (heading, items) in SECTION_HEADINGS.iter().zip(sections) {
        let _ = write!(text, "\n## {heading}\n{items}");
    }
    Ok(text)
}

fn format_item(task: &Task, zone: &TimeZone) -> String {
    // Readers look for tags in brackets, so free text must not parse as one. URLs are preserved, for watches.
    let sanitize = |text: &str| {
        escape_control_chars(&truncate_chars(first_line(text), 200))
            .replace('(', "[")
            .replace(')', "]")
            .replace("blocked-by:", "blocked by")
    };
    let date = |at| zone.to_datetime(at).date();
    let mut parts = vec![format!(
        "- [{}] {} - {}",
        if task.terminal_status().is_some() { 'x' } else { ' ' },
        task.id,
        sanitize(task.title())
    )];
    parts.extend(task.pr.as_ref().map(|pr| pr.address.to_string()));
    parts.extend(task.git_state.report().map(|_| format!("data/{}/report.md", task.id)));
    parts.extend(
        task.spec.destination.as_ref().map(|destination| format!("(project: {})", destination.project)),
    );
    let (kind, mode) = match task.spec.workflow.as_str() {
        "scout" => ("scout", None),
        "pr" => ("ship", Some("direct-PR")),
        "reviewed-pr" => ("ship", Some("reviewed-PR")),
        "local" | "branch" => ("ship", Some("local-only")),
        _ => ("ship", None),
    };
    parts.push(format!("(kind: {kind})"));
    parts.extend(mode.map(|mode| format!("(mode: {mode})")));
    parts.extend(task.pending_dependencies().map(|dependency| format!("(blocked-by: {dependency})")));
    parts.extend(
        task.decision
            .as_ref()
            .map(ToString::to_string)
            .or(task.held.then(|| "held".into()))
            .map(|reason| format!("(hold: {})", sanitize(&reason))),
    );
    parts.push(match task.status() {
        Status::Done if task.git_state.merged().is_some() => format!("(merged {})", date(task.updated.at)),
        Status::Done => format!("(done {})", date(task.updated.at)),
        status if status.has_ended() => format!("[{status}] (done {})", date(task.updated.at)),
        _ => format!("(since {})", date(task.created.at)),
    });
    parts.join(" ") + "\n"
}
