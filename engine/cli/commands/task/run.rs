//! `qd run`.

use std::path::Path;

use clap::Args;
use console::style;
use qd_api::Client;
use qd_api::tasks::NewTask;
use qd_core::names::{ProjectName, Seq};
use qd_delivery::Checkout;
use qd_runtime::config::ConfigFile;
use qd_runtime::projects;
use qd_runtime::projects::NewProject;
use qd_runtime::{Error, ErrorKind, Result};

use super::add::TaskArgs;
use crate::builtins::BUILTINS;
use crate::commands::Context;
use crate::detect::DetectedCommands;
use crate::follow::Follower;
use crate::{output, terminal};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    task: TaskArgs,
    /// In a new project, the check to use instead of the detected one. "" for none
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// In a new project, the setup to use instead of the detected one. "" for none
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
}

impl Run {
    pub async fn run(self, context: &Context) -> Result<()> {
        context.client.require_captain()?;
        if context.json {
            return Err(Error::invalid("`qd run` is interactive, and does not support --json")
                .hint("scripts can use `qd add` and `qd wait`"));
        }
        let new_task = self.task.into_new_task()?;
        let checkout = Checkout::open(&std::env::current_dir()?).await?;
        let existing_project =
            ConfigFile::new(context.home()).load()?.find_project_at(checkout.root()).cloned();
        let project = match existing_project.clone() {
            Some(name) if self.check.is_some() || self.setup.is_some() => {
                return Err(Error::invalid(format!("this repository is already the project `{name}`"))
                    .hint("change its commands with `qd project add . --check … --setup …`"));
            }
            Some(name) => name,
            None => {
                checkout.resolve_target(None).await?;
                add_project(context, checkout.root(), self.setup, self.check).await?
            }
        };
        let task = match context.client.call(&NewTask { project: Some(project.clone()), ..new_task }).await {
            Err(error) if existing_project.is_none() && error.kind != ErrorKind::Unavailable => {
                projects::remove_project(context.home(), &project)?;
                return Err(error);
            }
            task => task?,
        };
        if existing_project.is_none() {
            output::print_line(format!(
                "Added the project {project}. Its settings are in {}\n",
                context.home().config_path().display()
            ));
        }
        output::print_line(format!("{} {}", style(&task.id).bold(), output::truncate_line(&task.title, 100)));
        Follower::new(&context.client, &task.id, Seq(0)).follow().await
    }
}

async fn add_project(
    context: &Context,
    root: &Path,
    setup: Option<String>,
    check: Option<String>,
) -> Result<ProjectName> {
    let are_both_given = setup.is_some() && check.is_some();
    let detected = DetectedCommands::for_repository(root);
    let mut commands = [("setup", setup.or(detected.setup)), ("check", check.or(detected.check))];
    output::print_line(
        "This repository is new here. Setup runs in each new worktree, and the check must pass before a merge.",
    );
    for (name, command) in &commands {
        output::print_line(format!(
            "  {name}  {}",
            output::escape(command.as_deref().filter(|command| !command.is_empty()).unwrap_or("(none)"))
        ));
    }
    if terminal::is_interactive() && !are_both_given {
        let aborted_error = || Error::conflict("aborted; nothing was added");
        let answer = terminal::prompt_for_line("Use these? [Y/n]").await.ok_or_else(aborted_error)?;
        let is_accepted = matches!(answer.to_lowercase().as_str(), "" | "y" | "yes");
        if !is_accepted {
            for (name, command) in &mut commands {
                *command = Some(
                    terminal::prompt_for_line(&format!("The {name} command, or nothing for none:"))
                        .await
                        .ok_or_else(aborted_error)?,
                );
            }
        }
    }
    let [setup, check] = commands.map(|(_, command)| command.filter(|command| !command.trim().is_empty()));
    projects::add_project(
        context.home(),
        &BUILTINS,
        NewProject { path: root.to_owned(), setup, check, ..NewProject::default() },
    )
    .await
}
