//! The form for a new task.

use maud::{Markup, html};
use qd_api::Operation;
use qd_api::tasks::NewTask;
use qd_core::names::{InputName, WorkflowName};
use qd_core::workflow::Input;
use qd_runtime::{Engine, Result};
use serde_json::Value;

use super::Page;
use crate::board::components::render_text;
use crate::board::route::Route;

pub(super) fn render(engine: &Engine, workflow: Option<&WorkflowName>) -> Result<Page> {
    let options = engine.options.get_task_options()?;
    let workflow_summary = workflow.and_then(|name| options.workflows.get(name));
    let main = html! {
        form.sheet.narrow #new data-post=(NewTask::PATH) data-then="#/tasks/{id}" {
            h1 { "New task" }
            @if options.projects.is_empty() {
                .notice.ask { p { "There is no project yet. Run " code { "qd project add" } " in a repository, or name one to the mate." } }
            }
            label { "What should be done?"
                textarea #brief name="brief" rows="8" required data-focus placeholder="The first line is the title. The worker knows only this and the repository." {}
            }
            .fields {
                label { "Project" select #project name="project" {
                    @for name in options.projects.keys() { option value=(name) { (name) } }
                    option value="" { "None" }
                } }
                label { "Workflow" select #workflow name="workflow" data-go={(Route::NewTask { workflow: None }) "?workflow="} {
                    option value="" { "The project's own" }
                    @for name in options.workflows.keys() { option value=(name) selected[Some(name) == workflow] { (name) } }
                } }
                @if !options.hosts.is_empty() {
                    @let labels: std::collections::BTreeSet<_> = options.hosts.values().flatten().collect();
                    label { "Host"
                        select #host name="host" {
                            option value="" { "The project's own" }
                            option value="local" { "This machine" }
                            @for name in options.hosts.keys().chain(labels) { option value=(name) { (name) } }
                        }
                    }
                }
                @if !options.classes.is_empty() {
                    label { "Class" select #class name="class" {
                        option value="" { "By the rules" }
                        @for (name, when) in &options.classes { option value=(name) title=(when) { (name) } }
                    } }
                }
            }
            div #inputs {
                @if let Some(workflow_summary) = workflow_summary {
                    p.dim { (render_text(&workflow_summary.description, 400)) }
                    .fields { @for (name, input) in &workflow_summary.inputs { (render_input_field(name, input)) } }
                }
            }
            details #more {
                summary { "More" }
                .fields {
                    label { "Id" input #task-id name="id" placeholder="From the title"; }
                    label { "After" input #after name="after" data-list placeholder="Tasks' ids"; }
                    @for name in ["harness", "model", "effort"] { label.named { (name) input id=(name) name=(name); } }
                }
            }
            output #new-result data-keep {}
            .row { button.primary { "Add task" } span.dim { "Ctrl+Enter" } }
        }
    };
    Ok(Page::new("New task", main))
}

fn render_input_field(name: &InputName, input: &Input) -> Markup {
    let format_value = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let key = format!("inputs.{name}");
    html! {
        label { (name)
            @if input.choices.is_empty() {
                input id=(key) name=(key) required[input.default.is_none()] placeholder=[input.default.as_ref().map(format_value)];
            } @else {
                select id=(key) name=(key) {
                    @for choice in &input.choices { option selected[Some(choice) == input.default.as_ref()] { (format_value(choice)) } }
                }
            }
            @if let Some(description) = &input.description { small { (description) } }
        }
    }
}
