//! A timeline of all tasks, and their dependency graph.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use qd_core::names::TaskId;
use qd_core::task::Task;
use qd_core::text::truncate_chars;
use qd_runtime::{Engine, Result};
use qd_state::{EventFilter, Reader};
use qd_system::clock;

use super::Page;
use crate::board::components;
use crate::board::components::render_text;
use crate::board::route::Route;

/// Maximum number of tasks shown.
const MAX_TASKS: usize = 80;
const MAX_EVENTS_PER_RENDER: usize = 2000;
/// The dependency graph's column width, row height and node width, in pixels.
const COLUMN_WIDTH: usize = 280;
const ROW_HEIGHT: usize = 48;
const NODE_WIDTH: usize = 220;
const LEGEND: [(&str, &str); 6] = [
    ("live", "running"),
    ("ask", "needs you"),
    ("pause", "paused"),
    ("idle", "waiting"),
    ("good", "done"),
    ("bad", "failed"),
];

/// The timeline of each task, up to the last event read.
pub(super) type TimelineCache = HashMap<TaskId, Timeline>;

#[derive(Default)]
pub(super) struct Timeline {
    snapshot: Option<Task>,
    /// The time of each status change, with the CSS class of the new status.
    changes: Vec<(Timestamp, &'static str)>,
}

pub(super) async fn render(
    engine: &Engine,
    recent_tasks: Vec<Task>,
    hours: u32,
    cache: &mut TimelineCache,
) -> Result<Page> {
    let mut owned_cache = std::mem::take(cache);
    let query =
        move |log: &Reader| Ok((render_from_log(log, recent_tasks, hours, &mut owned_cache)?, owned_cache));
    let (page, updated_cache) = engine.queries.run(query).await?;
    *cache = updated_cache;
    Ok(page)
}

fn render_from_log(
    log: &Reader,
    recent_tasks: Vec<Task>,
    hours: u32,
    cache: &mut TimelineCache,
) -> Result<Page> {
    let now = clock::now();
    let since = now - SignedDuration::from_hours(hours.into());
    let mut tasks = log.list_tasks_changed_after(log.find_seq_at(since)?, MAX_TASKS)?;
    let mut seen = HashSet::new();
    tasks.extend(recent_tasks.into_iter().filter(Task::is_live));
    tasks.retain(|task| seen.insert(task.id.clone()));
    tasks.truncate(MAX_TASKS);
    tasks.sort_by_key(|task| task.created.seq);
    cache.retain(|id, _| seen.contains(id));
    let start = tasks.first().map_or(since, |task| task.created.at.max(since));
    let main = html! {
        .sheet #timeline {
            header { h1 { "Fleet" } nav.tabs aria-label="Period" {
                @for (name, span) in [("Hour", 1), ("Day", 24), ("Week", 168), ("Month", 720)] {
                    a href=(Route::Timeline { hours: span }) aria-current=[(span == hours).then_some("page")] { (name) }
                }
            } }
            @if tasks.is_empty() { (components::render_empty_state("No activity", &html! { "No task was live in this period." })) } @else {
                .panel.padded.timeline {
                    ul.metadata { @for (css_class, name) in LEGEND { li { p.status.(css_class) { span { (name) } } } } }
                    @for task in &tasks {
                        a href=(Route::task(&task.id)) { (render_text(task.title(), 60)) }
                        (render_timeline(cache.entry(task.id.clone()).or_default().apply_new_events(log, task)?, task, start, now))
                    }
                    span {} .axis { (components::render_time(start)) span { "now" } }
                }
                @if tasks.len() == MAX_TASKS { p.dim { "These are the " (MAX_TASKS) " tasks that changed last." } }
                h2 { "Dependencies" }
                .panel.padded.graph tabindex="0" role="region" aria-label="Dependencies" { (render_dependency_graph(&tasks)) }
            }
        }
    };
    Ok(Page::new("Fleet", main))
}

fn get_task_status_class(task: &Task) -> &'static str {
    components::get_status_class(task.status(), task.needs_captain())
}

impl Timeline {
    fn apply_new_events(&mut self, log: &Reader, task: &Task) -> Result<&Self> {
        let last_seq = self.snapshot.as_ref().map_or_default(|snapshot| snapshot.updated.seq);
        for envelope in log.list_events(EventFilter::Task(&task.id), last_seq, MAX_EVENTS_PER_RENDER)?.items {
            Task::fold(&mut self.snapshot, &envelope);
            self.changes.extend(
                self.snapshot.as_ref().map(|snapshot| (envelope.at, get_task_status_class(snapshot))),
            );
        }
        self.changes.dedup_by_key(|(_, css_class)| *css_class);
        Ok(self)
    }
}

fn render_timeline(timeline: &Timeline, task: &Task, start: Timestamp, now: Timestamp) -> Markup {
    let mut changes = timeline.changes.clone();
    changes.push((task.updated.at, get_task_status_class(task)));
    changes.dedup_by_key(|(_, css_class)| *css_class);
    let total_seconds = now.duration_since(start).as_secs_f64().max(1.0);
    let to_percent =
        |at: Timestamp| (at.duration_since(start).as_secs_f64() / total_seconds * 99.0).clamp(0.0, 99.0);
    let ends = changes
        .iter()
        .skip(1)
        .map(|(at, _)| Some(*at))
        .chain([task.terminal_status().is_none().then_some(now)]);
    html! {
        svg height="12" width="100%" role="img" aria-label=(task.status()) {
            @for ((at, css_class), end) in changes.iter().zip(ends) {
                @let x = format!("{:.1}%", to_percent(*at));
                @if let Some(end) = end { rect class=(css_class) x=(x) y="2" height="8" width=(format!("{:.1}%", to_percent(end) - to_percent(*at) + 0.1)) {} }
                @else { circle class=(css_class) cx=(x) cy="6" r="5" {} }
            }
        }
    }
}

/// Renders the graph with each task to the right of its dependencies and its parent.
fn render_dependency_graph(tasks: &[Task]) -> Markup {
    let task_ids: HashSet<_> = tasks.iter().map(|task| &task.id).collect();
    let edges: Vec<(&TaskId, &TaskId)> = tasks
        .iter()
        .flat_map(|task| {
            let sources =
                task.spec.after.iter().chain(task.spec.parent_link.as_ref().map(|link| &link.parent));
            sources.filter(|id| task_ids.contains(id)).map(|source| (source, &task.id))
        })
        .collect();
    let mut depths: HashMap<_, usize> = edges.iter().flat_map(|(from, to)| [(*from, 0), (*to, 0)]).collect();
    for (from, to) in edges.iter().cycle().take(edges.len() * depths.len()) {
        depths.insert(to, depths[to].max(depths[from] + 1).min(depths.len()));
    }
    let mut rows_by_depth = HashMap::new();
    let mut positions = HashMap::new();
    for (id, depth) in tasks.iter().filter_map(|task| Some((&task.id, *depths.get(&task.id)?))) {
        let row = rows_by_depth.entry(depth).and_modify(|rows| *rows += 1).or_insert(0);
        positions.insert(id, (depth * COLUMN_WIDTH + 1, *row * ROW_HEIGHT + 1));
    }
    let width = positions.values().map(|(x, _)| x + NODE_WIDTH + 1).max().unwrap_or(0);
    let height = positions.values().map(|(_, y)| y + ROW_HEIGHT).max().unwrap_or(0);
    html! {
        @if edges.is_empty() { p.dim { "No task waits for another." } } @else {
            svg.nodes width=(width) height=(height) {
                @for (from, to) in &edges {
                    path d=(build_edge_path(positions[from], positions[to])) {}
                }
                @for (task, (x, y)) in tasks.iter().filter_map(|task| Some((task, positions.get(&task.id)?))) {
                    a href=(Route::task(&task.id)) {
                        title { (task.title()) ": " (task.status()) }
                        rect x=(x) y=(y) width=(NODE_WIDTH) height="32" rx="7" {}
                        circle class=(get_task_status_class(task)) cx=(x + 15) cy=(y + 16) r="4" {}
                        text x=(x + 27) y=(y + 20) { (truncate_chars(task.title(), 27)) }
                    }
                }
            }
        }
    }
}

/// Returns the SVG path between two nodes, given their corners. An edge that skips a column runs between
/// rows.
fn build_edge_path((x, y): (usize, usize), (end, end_y): (usize, usize)) -> String {
    let build_curve = |x: usize, from: usize, to: usize| {
        let middle = x + (COLUMN_WIDTH - NODE_WIDTH) / 2;
        let end = x + COLUMN_WIDTH - NODE_WIDTH;
        format!("C{middle} {from} {middle} {to} {end} {to}")
    };
    let start = x + NODE_WIDTH;
    let last = end.saturating_sub(COLUMN_WIDTH - NODE_WIDTH);
    let segments = if last > start {
        format!("{}H{last}{}", build_curve(start, y + 16, y + 40), build_curve(last, y + 40, end_y + 16))
    } else {
        build_curve(start, y + 16, end_y + 16)
    };
    format!("M{start} {}{segments}m-6 -4l6 4l-6 4", y + 16)
}
