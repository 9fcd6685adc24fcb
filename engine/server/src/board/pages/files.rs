//! An editor for the home's settings, workflows, watches and data files.

use std::path::Path;

use maud::{Markup, html};
use qd_runtime::Engine;
use qd_runtime::services::documents;
use qd_runtime::services::documents::{Document, EDITABLE_DIRECTORIES};

use super::{FILE_REFRESH_INTERVAL, Page};
use crate::board::components;
use crate::board::route::Route;

pub(super) fn render(engine: &Engine, path: Option<&Path>, opened_version: &mut Option<String>) -> Page {
    let main = html! {
        .sheet.files #files {
            nav aria-label="Files" {
                h1 { "Files" }
                @for directory in EDITABLE_DIRECTORIES {
                    h2 { (directory) }
                    @for file in documents::list_files(&engine.home, directory) {
                        a href=(Route::file(&file)) aria-current=[(Some(&*file) == path).then_some("page")] { (file.strip_prefix(directory).unwrap_or(&file).display()) }
                    }
                }
                form.inline #create data-then="#/files?path={path}" {
                    input #new-file name="path" required placeholder="workflows/new.toml" aria-label="A new file's path" autocomplete="off";
                    button { "New" }
                }
            }
            @match path.map(|path| documents::read_document(&engine.home, path)) {
                Some(Ok(document)) => (render_editor(engine, &document, opened_version.get_or_insert_with(|| document.version.clone()))),
                Some(Err(error)) => div { pre.problem { (error.format_with_hint()) } },
                None => (components::render_empty_state("Choose a file", &html! { "Settings, workflows and watches are checked before they are saved." })),
            }
        }
    };
    Page { refresh_interval: FILE_REFRESH_INTERVAL, ..Page::new("Files", main) }
}

fn render_editor(
    engine: &Engine,
    Document { path, text, version }: &Document,
    opened_version: &str,
) -> Markup {
    let is_stale = version != opened_version;
    let validation_error =
        if text.is_empty() || is_stale { None } else { engine.documents.validate_document(path, text).err() };
    let id = path.display();
    html! {
        form.editor id={"editor-" (id)} data-post="/board/files" data-then="#/files?path={path}&version={version}" {
            header { h3 { code { (path.display()) } } button.primary name="version" value=(opened_version) { "Save" } }
            input type="hidden" name="path" value=(path.display());
            @if is_stale {
                .notice.ask role="alert" {
                    p { "This file has changed since you opened it." }
                    .row { a.button href=(Route::file(path)) data-discard { "Load that version" } button name="version" value=(version) { "Overwrite it" } }
                }
            }
            // The HTML parser drops the first line feed in a `textarea`.
            textarea id={"text-" (id)} name="text" aria-label=(path.display()) spellcheck="false" wrap="off" data-document { "\n" (text) }
            output id={"result-" (id)} data-keep { @if let Some(validation_error) = validation_error { (validation_error.format_with_hint()) } }
        }
    }
}
