//! The board's pages, one per module.

mod chat;
mod crew;
mod diff;
mod files;
mod history;
mod new_task;
mod quota;
mod task;
mod timeline;
mod transcript;
mod watches;

use std::time::Duration;

use maud::{Markup, html};
use qd_runtime::{Engine, Error, Result};
use qd_state::TaskFilter;

use super::route::Route;

/// How often a page that shows a running turn is rendered while the log is unchanged.
const STREAMING_REFRESH_INTERVAL: Duration = Duration::from_millis(200);
/// How often a page that reads files is rendered while the log is unchanged.
const FILE_REFRESH_INTERVAL: Duration = Duration::from_secs(2);
const IDLE_REFRESH_INTERVAL: Duration = Duration::from_mins(1);

pub(super) struct RenderedPage {
    pub regions: Vec<Markup>,
    pub refresh_interval: Duration,
}

/// The state that a page retains between renders.
#[derive(Default)]
pub(super) struct PageCache {
    transcript_offset: Option<u64>,
    diff: diff::DiffCache,
    timeline: timeline::TimelineCache,
    quota: quota::QuotaPageCache,
}

/// The content that one page adds to the shared layout.
struct Page {
    title: String,
    main: Markup,
    /// Content that is large or changes often, and so is sent as a separate region.
    secondary: Markup,
    refresh_interval: Duration,
}

impl Page {
    fn new(title: impl Into<String>, main: Markup) -> Self {
        Self { title: title.into(), main, secondary: html! {}, refresh_interval: IDLE_REFRESH_INTERVAL }
    }
}

/// Renders the page for `route`, and sets any omitted route parameter that must stay fixed from then on.
pub(super) async fn render(
    engine: &Engine,
    route: &mut Route,
    cache: &mut PageCache,
) -> Result<RenderedPage> {
    let mate = engine.mate.get_mate_view()?;
    let tasks = engine.queries.collect_tasks(TaskFilter::Recent, Some).await?;
    let pending_count = mate.proposals.len() + tasks.iter().filter(|task| task.needs_captain()).count();
    let page = match route {
        Route::Crew { shows_all } => crew::render(engine, &mate, &tasks, *shows_all).await?,
        Route::NewTask { workflow } => new_task::render(engine, workflow.as_ref())?,
        Route::Task(id, tab) => task::render(engine, id, tab, cache).await?,
        Route::Timeline { hours } => timeline::render(engine, tasks, *hours, &mut cache.timeline).await?,
        Route::Quota => quota::render(engine, &mut cache.quota).await?,
        Route::Watches => watches::render(engine).await?,
        Route::Files { path, version } => files::render(engine, path.as_deref(), version),
    };
    Ok(render_layout(Some(route), pending_count, &page))
}

pub(super) fn render_error(error: &Error) -> RenderedPage {
    let main =
        html! { .sheet { h1 { "This page cannot be shown" } pre.problem { (error.format_with_hint()) } } };
    render_layout(None, 0, &Page { refresh_interval: FILE_REFRESH_INTERVAL, ..Page::new("Error", main) })
}

fn render_layout(current_route: Option<&Route>, pending_count: usize, page: &Page) -> RenderedPage {
    let files = Route::Files { path: None, version: None };
    let sections = [
        ("Crew", Route::HOME),
        ("Fleet", Route::LAST_DAY),
        ("Quota", Route::Quota),
        ("Watches", Route::Watches),
        ("Files", files),
    ];
    let is_current =
        |route: &Route| current_route.map(std::mem::discriminant) == Some(std::mem::discriminant(route));
    let title_prefix = if pending_count > 0 { format!("({pending_count}) ") } else { String::new() };
    let nav = html! {
        nav #nav aria-label="Sections" data-title={(title_prefix) (page.title) " · Quarterdeck"} {
            @for (key, (name, route)) in (1..).zip(&sections) {
                a href=(route) aria-keyshortcuts=(key) aria-current=[is_current(route).then_some("page")] {
                    (name)
                    @if key == 1 && pending_count > 0 { span.count.ask aria-label={(pending_count) " need you"} { (pending_count) } }
                }
            }
            a.button.primary href=(Route::NewTask { workflow: None }) aria-keyshortcuts="n" { "New task" }
        }
    };
    RenderedPage {
        regions: vec![nav, html! { #page { (page.main) } }, html! { #secondary { (page.secondary) } }],
        refresh_interval: page.refresh_interval,
    }
}
