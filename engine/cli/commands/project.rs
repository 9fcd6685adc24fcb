//! `qd project`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use qd_api::Client;
use qd_api::tasks::AnswerTask;
use qd_core::decision::Choice;
use qd_core::names::{Branch, ProjectName, WorkflowName};
use qd_core::settings::CommandLine;
use qd_runtime::Result;
use qd_runtime::config::{ConfigFile, ProjectConfig};
use qd_runtime::projects;
use qd_runtime::projects::NewProject;
use serde::Serialize;

use super::Context;
use crate::builtins::BUILTINS;
use crate::output;

#[derive(Subcommand)]
pub enum Project {
    /// Add a project, change its settings, or record that it has moved. Workers get this shell's PATH and toolchain
    Add(Add),
    /// List the projects
    Ls,
    /// Remove a project that has no live tasks. Its repository is not modified
    Rm {
        /// The project's name
        name: ProjectName,
    },
}

#[derive(Args)]
pub struct Add {
    /// A directory in the repository
    path: PathBuf,
    /// The project's name [default: the directory's name]
    #[arg(long)]
    name: Option<ProjectName>,
    /// The workflow of its tasks: local, branch, pr, reviewed-pr, or one of yours [default: pr if the remote is on GitHub, else local]
    #[arg(long, value_name = "WORKFLOW")]
    delivery: Option<WorkflowName>,
    /// The branch that changes land on [default: the remote's default branch, or the one checked out]
    #[arg(long, value_name = "BRANCH")]
    target: Option<Branch>,
    /// The command that must pass before a merge
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// The command that prepares a new worktree
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// Merge without asking when the check passes
    #[arg(long)]
    auto_merge: bool,
}

#[derive(Serialize)]
struct ProjectListing<'a> {
    name: &'a ProjectName,
    delivery: Option<&'a WorkflowName>,
    target: Option<&'a Branch>,
    #[serde(flatten)]
    settings: qd_core::settings::Project,
}

impl<'a> ProjectListing<'a> {
    fn new(name: &'a ProjectName, project: &'a ProjectConfig) -> Self {
        Self {
            name,
            delivery: project.delivery.as_ref(),
            target: project.target.as_ref(),
            settings: project.to_settings(),
        }
    }

    fn format_row(&self) -> [String; 6] {
        [
            self.name.to_string(),
            output::escape(&self.settings.path.display().to_string()),
            self.delivery.map_or_default(ToString::to_string),
            self.target.map_or_default(ToString::to_string),
            if self.settings.auto_merge { "on green" } else { "on approval" }.to_owned(),
            output::truncate_line(&self.settings.check.as_ref().map_or_default(CommandLine::to_string), 60),
        ]
    }
}

impl Project {
    pub async fn run(self, context: &Context) -> Result<()> {
        let file = ConfigFile::new(context.home());
        match self {
            Self::Add(Add { path, name, delivery, target, check, setup, auto_merge }) => {
                context.client.require_captain()?;
                let new_project = NewProject {
                    path: std::path::absolute(path)?,
                    name,
                    delivery,
                    target,
                    check,
                    setup,
                    auto_merge,
                    branch: None,
                };
                let name = projects::add_project(context.home(), &BUILTINS, new_project).await?;
                for task in projects::list_tasks_to_retry(context.home(), &name)? {
                    let answer = AnswerTask {
                        text: Choice::Retry.as_str().into(),
                        decision_seq: Some(task.decision_seq),
                    };
                    context.client.call_on(&task.id, &answer).await?;
                }
                let config = file.load()?;
                context.print(&ProjectListing::new(&name, config.get_project(&name)?), |project| {
                    let no_check_hint = if project.settings.check.is_none() {
                        " It has no check; give one with `--check`."
                    } else {
                        ""
                    };
                    format!(
                        "The project {name} is at {}.{no_check_hint}",
                        output::escape(&project.settings.path.display().to_string())
                    )
                });
            }
            Self::Ls => {
                let config = file.load()?;
                let projects: Vec<_> = config
                    .projects
                    .iter()
                    .map(|(name, project)| ProjectListing::new(name, project))
                    .collect();
                let rows: Vec<_> = projects.iter().map(ProjectListing::format_row).collect();
                context.print(&projects, |_| {
                    if rows.is_empty() {
                        "No projects. Add one with `qd project add PATH`.".into()
                    } else {
                        output::format_table(["NAME", "PATH", "DELIVERY", "TARGET", "MERGES", "CHECK"], &rows)
                    }
                });
            }
            Self::Rm { name } => {
                context.client.require_captain()?;
                projects::remove_project(context.home(), &name)?;
                context.print(&serde_json::json!({ "name": name }), |_| {
                    format!("The project {name} is removed.")
                });
            }
        }
        Ok(())
    }
}
