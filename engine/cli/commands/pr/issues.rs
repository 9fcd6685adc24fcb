//! `qd pr issues`, which `issue-watch` runs.

use std::collections::BTreeSet;

use qd_api::Client;
use qd_api::tasks::NewTask;
use qd_core::limits;
use qd_core::names::ProjectName;
use qd_core::text::truncate_chars;
use qd_runtime::config::{ConfigFile, ProjectConfig};
use qd_runtime::{ProjectRepository, Result};

use super::watch_state::{read_state_file, report_new_problems, write_state_file};
use crate::commands::Context;
use crate::output;

/// Lists the idempotency keys of the issues that have a task. The keys themselves prevent duplicates, so
/// the file only avoids repeated requests and notes.
const ADDED_KEYS_FILE: &str = "added";

/// Creates a task for each open issue that has its project's label.
pub(super) async fn create_tasks_from_issues(context: &Context) -> Result<()> {
    let mut added_keys: BTreeSet<_> = read_state_file(ADDED_KEYS_FILE)?.lines().map(str::to_owned).collect();
    let config = ConfigFile::new(context.home()).load()?;
    let mut problems = BTreeSet::new();
    for (name, project) in &config.projects {
        if let Err(error) = create_project_tasks(context, name, project, &mut added_keys).await {
            problems.insert(format!("{name}: {error}"));
        }
    }
    write_state_file(ADDED_KEYS_FILE, &added_keys)?;
    report_new_problems(&problems)
}

async fn create_project_tasks(
    context: &Context,
    name: &ProjectName,
    project: &ProjectConfig,
    added_keys: &mut BTreeSet<String>,
) -> Result<()> {
    let Some(remotes) = ProjectRepository::open(name, project).await?.forge_remotes else { return Ok(()) };
    let forge = context.home().forge_registry().get_forge(&remotes.repo.host);
    for issue in forge.list_labeled_issues(&remotes.repo, project.issue_label()).await? {
        let key = format!("issue:{}#{}", remotes.repo, issue.number);
        if added_keys.contains(&key) {
            continue;
        }
        let brief = format!("{}\n\n{}\n\n{}", issue.title, issue.url, issue.body);
        let new_task = NewTask {
            // A character takes at most four bytes.
            brief: truncate_chars(&brief, limits::MAX_TEXT_BYTES / 4),
            project: Some(name.clone()),
            closes: Some(issue.number),
            key: Some(key.parse()?),
            ..NewTask::default()
        };
        let task = context.client.call(&new_task).await?;
        output::print_line(format!("{} is now the task {}.", issue.url, task.id));
        added_keys.insert(key);
    }
    Ok(())
}
