//! `qd workflow`. All but `upgrade` only read and write files, and need no daemon.

use std::fmt::Write;
use std::path::Path;

use clap::{Subcommand, ValueEnum};
use console::style;
use qd_api::Client;
use qd_api::diagram::Diagram;
use qd_api::tasks::{UpgradeRequest, UpgradeResult};
use qd_core::machine::{self, TestResult};
use qd_core::names::{TaskId, WorkflowName};
use qd_core::workflow::{self, Workflow};
use qd_runtime::catalog::{Catalog, WorkflowSource, WorkflowTests};
use qd_runtime::{Error, Result};
use serde_json::json;

use super::Context;
use crate::builtins::BUILTINS;
use crate::output;

#[derive(Subcommand)]
pub enum Workflows {
    /// List your workflows, the built-in ones, and the examples to start from
    Ls,
    /// Print a workflow's file. With --json, its definition merged with the workflows that it extends
    Show {
        /// The workflow's name or file
        #[arg(value_name = "NAME|FILE")]
        workflow: String,
    },
    /// Validate workflows, and report every problem
    Check {
        /// The workflows to validate [default: all of yours]
        #[arg(value_name = "NAME|FILE")]
        workflows: Vec<String>,
    },
    /// Draw a workflow
    Graph {
        /// The workflow's name or file
        #[arg(value_name = "NAME|FILE")]
        workflow: String,
        /// The output format
        #[arg(long, short, default_value = "text")]
        format: Format,
    },
    /// Print the JSON Schema of a workflow file, for editors
    Schema,
    /// Create a workflow and its tests by copying a built-in one or an example
    New {
        /// The new workflow's name
        name: WorkflowName,
        /// The workflow or example to copy
        #[arg(long, value_name = "NAME", default_value = "local")]
        from: WorkflowName,
    },
    /// Run a workflow against scripted outcomes, with no agent and no delays
    Test {
        /// The workflow to test [default: all that have tests]
        #[arg(value_name = "NAME|FILE")]
        workflow: Option<String>,
        /// The file of test cases [default: tests/NAME.toml next to the workflow]
        cases: Option<std::path::PathBuf>,
    },
    /// Move live tasks to their workflow's current definition, where that is safe
    Upgrade {
        /// Only tasks of this workflow [default: all]
        workflow: Option<WorkflowName>,
        /// Only this task
        #[arg(long, value_name = "ID")]
        task: Option<TaskId>,
        /// Only print what would happen
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Mermaid,
    Dot,
    Svg,
}

pub(super) struct LoadedWorkflow {
    source: WorkflowSource,
    pub workflow: Workflow,
}

fn open_catalog(context: &Context) -> Catalog {
    Catalog::new(context.home(), &BUILTINS)
}

fn find_workflow(context: &Context, name_or_path: &str) -> Result<WorkflowSource> {
    if name_or_path.contains('/') || name_or_path.ends_with(".toml") {
        WorkflowSource::from_file(Path::new(name_or_path))
    } else {
        open_catalog(context).find(&name_or_path.parse()?)
    }
}

pub(super) fn load_workflow(context: &Context, name_or_path: &str) -> Result<LoadedWorkflow> {
    let source = find_workflow(context, name_or_path)?;
    Ok(LoadedWorkflow { workflow: open_catalog(context).validate(&source)?, source })
}

impl Workflows {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Ls => list_workflows(context),
            Self::Show { workflow } if context.json => {
                output::print_json(&load_workflow(context, &workflow)?.workflow);
            }
            Self::Show { workflow } => {
                output::print_text(output::escape(find_workflow(context, &workflow)?.source.text()));
            }
            Self::Check { workflows } => return check_workflows(context, workflows),
            Self::Graph { workflow, format } => {
                let workflow = load_workflow(context, &workflow)?.workflow;
                let diagram = Diagram::from_workflow(&workflow);
                let graph = match format {
                    Format::Text => diagram.to_text(),
                    Format::Mermaid => diagram.to_mermaid(),
                    Format::Dot => diagram.to_dot(),
                    Format::Svg => diagram.to_svg(&[]).into_string(),
                };
                context.print(&json!({ "graph": graph }), |_| graph.clone());
            }
            Self::Schema => output::print_json(&workflow::build_schema()),
            Self::New { name, from } => {
                context.client.require_captain()?;
                let path = open_catalog(context).create(&name, &from)?;
                context.print(&json!({ "path": path }), |_| {
                    format!(
                        "Edit {}\nThen: qd workflow test {name}, and qd add TEXT --workflow {name}",
                        path.display()
                    )
                });
            }
            Self::Test { workflow, cases } => return test_workflows(context, workflow, cases.as_deref()),
            Self::Upgrade { workflow, task, dry_run } => {
                return upgrade_workflows(context, &UpgradeRequest { workflow, task, dry_run }).await;
            }
        }
        Ok(())
    }
}

fn list_workflows(context: &Context) {
    let catalog = open_catalog(context);
    let entry = |(name, origin): (WorkflowName, _)| match catalog
        .find(&name)
        .and_then(|found| catalog.validate(&found))
    {
        Ok(workflow) => {
            json!({ "name": name, "origin": origin, "description": workflow.description, "problem": null })
        }
        Err(error) => json!({ "name": name, "origin": origin, "description": "", "problem": error.message }),
    };
    let entries: Vec<_> = catalog.list().into_iter().map(entry).collect();
    context.print(&entries, |entries| {
        let row = |entry: &serde_json::Value| {
            let text = |key: &str| output::truncate_line(entry[key].as_str().unwrap_or_default(), 110);
            let description = if entry["problem"].is_null() {
                text("description")
            } else {
                style(format!("broken: {}", text("problem"))).red().to_string()
            };
            [text("name"), text("origin"), description]
        };
        output::format_table(["NAME", "FROM", "DOES"], &entries.iter().map(row).collect::<Vec<_>>())
    });
}

fn check_workflows(context: &Context, mut names_or_paths: Vec<String>) -> Result<()> {
    if names_or_paths.is_empty() {
        names_or_paths.extend(open_catalog(context).list_user_workflows().iter().map(ToString::to_string));
    }
    let mut list = output::ListPrinter::new(context.json);
    let mut failures = Vec::new();
    for name in &names_or_paths {
        let found = find_workflow(context, name)?;
        let checked = open_catalog(context).validate(&found);
        let problems = checked
            .as_ref()
            .err()
            .map(|error| error.problems.as_deref().cloned().unwrap_or(json!([{ "message": error.message }])));
        let entry =
            json!({ "workflow": name, "ok": checked.is_ok(), "problems": problems.unwrap_or(json!([])) });
        list.push(&entry, || {
            checked.as_ref().map_or(String::new(), |workflow| {
                format!("{} {}: {} states\n", style("✓").green(), output::escape(name), workflow.states.len())
            })
        });
        failures.extend(checked.err().map(|error| error.message));
    }
    list.finish("You have no workflows of your own. Start one with `qd workflow new NAME`.");
    combine_failures(&failures)
}

fn test_workflows(context: &Context, name_or_path: Option<String>, cases: Option<&Path>) -> Result<()> {
    let is_named = name_or_path.is_some();
    let names = name_or_path.map_or_else(
        || open_catalog(context).list().keys().map(ToString::to_string).collect(),
        |name| vec![name],
    );
    let mut list = output::ListPrinter::new(context.json);
    let mut failures = Vec::new();
    for name in names {
        let LoadedWorkflow { source, workflow } = load_workflow(context, &name)?;
        let test_file = match (
            cases.map(|path| WorkflowSource::from_file(path).map(|file| file.source)).transpose()?,
            source.read_tests()?,
        ) {
            (Some(test_file), _) | (None, WorkflowTests::Found(test_file)) => test_file,
            (None, WorkflowTests::Missing { expected_path: path }) if is_named => {
                return Err(Error::invalid(format!("workflow `{name}` has no tests in {}", path.display())));
            }
            (None, WorkflowTests::Missing { .. }) => continue,
        };
        for TestResult { name: case, path, failure } in machine::run_tests(&workflow, &test_file)? {
            let mark = if failure.is_none() { style("✓").green() } else { style("✗").red() };
            let entry = json!({ "workflow": name, "case": case, "ok": failure.is_none(), "path": path, "problems": failure });
            list.push(&entry, || {
                format!("{mark} {}: {}\n", output::escape(&name), output::truncate_line(&case, 120))
            });
            failures.extend(failure.map(|failure| failure.to_string()));
        }
    }
    list.finish("There are no test cases.");
    combine_failures(&failures)
}

fn combine_failures(failures: &[String]) -> Result<()> {
    if failures.is_empty() { Ok(()) } else { Err(Error::invalid(failures.join("\n\nerror: "))) }
}

async fn upgrade_workflows(context: &Context, upgrade: &UpgradeRequest) -> Result<()> {
    let results = context.client.call(upgrade).await?;
    context.print(&results, |results| {
        let mut text =
            if results.is_empty() { "No live task has an older definition.".into() } else { String::new() };
        for UpgradeResult { task, workflow, blocker } in results {
            let _ = match (blocker, upgrade.dry_run) {
                (Some(blocker), _) => {
                    writeln!(
                        text,
                        "{task} keeps its old `{workflow}`: {}",
                        output::truncate_line(blocker, 200)
                    )
                }
                (None, true) => writeln!(text, "{task} would move to the new `{workflow}`."),
                (None, false) => writeln!(text, "{task} has the new `{workflow}`."),
            };
        }
        text
    });
    match results.iter().filter(|result| result.blocker.is_some()).count() {
        0 => Ok(()),
        blocked_count => {
            Err(Error::conflict(format!("{blocked_count} of {} tasks cannot be moved now", results.len()))
                .hint("retry after they change state, or use `qd fork ID --workflow NAME`"))
        }
    }
}
