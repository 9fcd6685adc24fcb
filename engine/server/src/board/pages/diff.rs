//! A task's diff at one event, with forms to comment on it and to approve it.

use maud::{Markup, html};
use qd_api::Operation;
use qd_api::tasks::ApproveTask;
use qd_api::view::TaskView;
use qd_core::names::{Commit, Seq, TaskId};
use qd_core::text::{escape_control_chars, format_list, truncate_chars};
use qd_delivery::Diff;
use qd_runtime::{Engine, Error, Result};
use two_face::re_exports::syntect::parsing::SyntaxSet;

use crate::board::components;
use crate::board::components::render_text;
use crate::board::highlight::Highlighter;
use crate::board::route::{Route, Tab};

/// Maximum number of diff lines on a page. A file that does not fit links to a separate page.
const MAX_PAGE_LINES: usize = 3000;
const MAX_FILE_LINES: usize = 20_000;
const MAX_LINE_CHARS: usize = 4000;

/// The commit that the page is pinned to, and its rendered files.
pub(super) type DiffCache = Option<(Commit, Markup)>;

/// Returns the approval or stale-commit notice, if any, and the rendered diff.
pub(super) async fn render(
    engine: &Engine,
    task: &TaskView,
    at: &mut Option<Seq>,
    file: Option<usize>,
    cache: &mut DiffCache,
) -> Result<(Option<Markup>, Markup)> {
    let (commit, files) = match cache {
        Some(cache) => &*cache,
        None => {
            let snapshot = engine.queries.replay_task(&task.id, *at).await?;
            let Some(commit) = snapshot.commit().cloned() else {
                return Ok((
                    None,
                    components::render_empty_state(
                        "No change yet",
                        &html! { "It shows here once a turn has ended." },
                    ),
                ));
            };
            let at = *at.get_or_insert(snapshot.updated.seq);
            let diff = engine.tasks.compute_diff(&snapshot, true).await?;
            let id = task.id.clone();
            let render_task = tokio::task::spawn_blocking(move || render_files(&diff, &id, at, file));
            cache.insert((commit, render_task.await.map_err(Error::internal)?))
        }
    };
    let is_current = task.commit.as_ref() == Some(commit);
    let approval_notice = (!is_current || task.approvable.is_some()).then(|| html! {
        .notice.ask {
            div {
                @if !is_current && let Some(current_commit) = &task.commit {
                    p { "This is " code { (commit.short()) } ", and the task has a newer commit. " a href=(Route::diff(&task.id)) { "Show " code { (current_commit.short()) } } }
                } @else if let Some(target) = &task.target {
                    p { "Merge this into " code { (target) } "?" }
                    @if let Some(decision) = task.decision.as_ref().filter(|decision| !decision.detail.is_empty()) { p.dim { (render_text(&decision.detail, 2000)) } }
                }
            }
            @if task.approvable.is_some() {
                form data-post=(ApproveTask::format_path(&task.id)) { button.primary[is_current] name="commit" value=(commit) { "Approve " (commit.short()) } }
            }
        }
    });
    let change = html! {
        form.review id={"review-" (task.id)} data-post="/board/review" {
            input type="hidden" name="task" value=(task.id);
            input type="hidden" name="commit" value=(commit);
            (files)
            @if !task.status.has_ended() {
                .composer.inline id={"reviewing-" (task.id)} {
                    textarea id={"review-text-" (task.id)} name="text" rows="1" aria-label="A comment on the whole change" placeholder="Comment, or click a line number" {}
                    button.primary { "Send to the worker" }
                }
            }
        }
    };
    Ok((approval_notice, change))
}

fn render_files(diff: &Diff, task: &TaskId, at: Seq, file_index: Option<usize>) -> Markup {
    let patch = diff.patch.as_deref().unwrap_or_default();
    // Every line in a hunk has a prefix character, so file content cannot match this separator.
    let sections =
        patch.strip_prefix("diff --git ").into_iter().flat_map(|remainder| remainder.split("\ndiff --git "));
    let syntaxes = two_face::syntax::extra_no_newlines();
    let mut remaining_lines = MAX_PAGE_LINES;
    let mut reserve_lines = |line_count: usize| {
        let fits = line_count <= remaining_lines;
        if fits {
            remaining_lines -= line_count;
        }
        fits
    };
    let link = |file| Route::Task(task.clone(), Tab::Diff { at: Some(at), file });
    let added: u64 = diff.files.iter().filter_map(|file| file.added).sum();
    let removed: u64 = diff.files.iter().filter_map(|file| file.removed).sum();
    html! {
        div id={"files-" (task) "-" (diff.commit) "-" (file_index.map_or(0, |file| file + 1))} data-keep data-task=(task) {
            p.dim {
                (diff.files.len()) @if diff.files.len() == 1 { " file, " } @else { " files, " }
                span.tinted.good { "+" (added) } " " span.tinted.bad { "−" (removed) } ", at " code { (diff.commit.short()) }
                @if file_index.is_some() { " · " a href=(link(None)) { "All files" } }
            }
            @let binary_paths: Vec<_> = diff.files.iter().filter(|file| file.added.is_none()).map(|file| &file.path).collect();
            @if !binary_paths.is_empty() { .notice.bad { p { "Git treats these files as binary, so their changes are not shown: " (render_text(&format_list(binary_paths), 2000)) } } }
            @for (index, section) in sections.enumerate().filter(|(index, _)| file_index.is_none_or(|file_index| file_index == *index)) {
                @let path = parse_file_path(section);
                @let line_count = section.lines().count();
                details.panel.file open {
                    summary { code { (escape_control_chars(path)) } }
                    @if file_index.is_some() || reserve_lines(line_count) { (render_hunks(section, path, &syntaxes)) }
                    @else { a.more href=(link(Some(index))) { "Show its " (line_count) " lines" } }
                    @if file_index.is_some() && line_count > MAX_FILE_LINES { p.aside { "The rest is left out. " code { "qd diff " (task) } " shows it." } }
                }
            }
        }
    }
}

fn parse_file_path(section: &str) -> &str {
    let header = || section.lines().take_while(|line| !line.starts_with("@@"));
    let header_path = ["+++ b/", "--- a/", "rename to "]
        .iter()
        .find_map(|prefix| header().find_map(|line| line.strip_prefix(prefix)));
    // Otherwise the path appears twice in the first line, as `a/NAME b/NAME`.
    let first = header().next().unwrap_or_default();
    header_path.or(first.get(first.len() / 2 + 3..)).unwrap_or(first).trim_end()
}

fn render_hunks(section: &str, path: &str, syntaxes: &SyntaxSet) -> Markup {
    // The old side and the new, each with the number of its next line.
    let mut sides: Option<[(usize, Highlighter<'_>); 2]> = None;
    let mut is_first_in_hunk = true;
    let mut render_row = |(line_index, line): (usize, &str)| {
        let (prefix, text) = line.split_at_checked(1).unwrap_or_default();
        let text = escape_control_chars(&truncate_chars(text, MAX_LINE_CHARS));
        let (class, active_sides) = match (prefix, &mut sides) {
            ("+", Some([_, new])) => ("added", vec![new]),
            ("-", Some([old, _])) => ("removed", vec![old]),
            (" ", Some([old, new])) => ("same", vec![old, new]),
            _ if ["index ", "--- ", "+++ "].iter().any(|header| line.starts_with(header)) => return html! {},
            _ => {
                let parse_start_line = |position| {
                    line.split(' ')
                        .nth(position)
                        .and_then(|range: &str| range.get(1..)?.split(',').next()?.parse().ok())
                };
                if prefix == "@" {
                    // An empty path matches no syntax, which disables highlighting.
                    let syntax_path = if line_index < MAX_PAGE_LINES { path } else { "" };
                    sides = Some([1, 2].map(|position| {
                        (parse_start_line(position).unwrap_or(1), Highlighter::new(syntaxes, syntax_path))
                    }));
                    is_first_in_hunk = true;
                }
                return html! { .line.meta { (escape_control_chars(line)) } };
            }
        };
        // A context line advances both sides, and is shown as the new side has it.
        let mut number = 0;
        let mut code = html! {};
        for (next_number, highlighter) in active_sides {
            number = *next_number;
            *next_number += 1;
            code = highlighter.highlight_line(&text);
        }
        let position = format!("{}line {number}", if prefix == "-" { "removed " } else { "" });
        html! {
            .line.(class) {
                // Only a hunk's first line is a tab stop. The arrow keys move the focus from there.
                button type="button" tabindex=(if std::mem::take(&mut is_first_in_hunk) { 0 } else { -1 }) data-line=(position) aria-label={"Comment on " (position)} { (number) }
                code { (code) }
            }
        }
    };
    html! { .hunks data-path=(path) { @for line in section.split_terminator('\n').skip(1).take(MAX_FILE_LINES).enumerate() { (render_row(line)) } } }
}
