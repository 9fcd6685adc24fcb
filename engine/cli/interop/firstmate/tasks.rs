//! Plans the import of tasks.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use qd_api::tasks::NewTask;
use qd_core::forge::PrRef;
use qd_core::names::{Branch, Key, TaskId};
use qd_core::text::format_list;
use qd_runtime::store::history;
use qd_runtime::{Error, Home, Result};

use super::parse::backlog::{self, Item};
use super::parse::{SkippedLine, get_workflow_for_mode};
use super::projects::ImportedProject;
use super::{Action, ImportPlan};

const BACKLOG_FILE: &str = "data/backlog.md";
const IMPORTED_BRIEF_NOTICE: &str = "The brief below was written for another tool. Its task still applies. Its rules on reporting, branches, pushing and \
                         merging do not.";

impl ImportPlan {
    pub(super) async fn plan_tasks(&mut self, projects: &[ImportedProject], home: &Home) -> Result<()> {
        let text = self.read_source_file(BACKLOG_FILE).unwrap_or_default();
        let parsed = backlog::parse(&text);
        let lines = text.lines().collect::<Vec<_>>();
        for line in parsed.skipped {
            self.skip_line(BACKLOG_FILE, line);
        }
        let skip_item = |plan: &mut Self, item: &Item, reason: String| {
            plan.skip_line(
                BACKLOG_FILE,
                SkippedLine { line: item.line, text: lines[item.line - 1].to_owned(), reason },
            );
        };
        let log = history::open_log(home)?;
        let mut open_ids = HashMap::new();
        let mut waiting = Vec::new();
        for item in &parsed.items {
            self.plan_report(item, home);
            if item.is_done {
                skip_item(self, item, "it is done".into());
            } else if open_ids.insert(item.source_id.as_str(), &item.id).is_none() {
                waiting.push(item);
            } else {
                skip_item(self, item, "an earlier line has that id".into());
            }
        }
        // Whether each task can be imported. A task is planned only after its dependencies.
        let mut is_imported: HashMap<&TaskId, bool> = HashMap::new();
        let mut prs_to_follow = BTreeSet::new();
        while !waiting.is_empty() {
            let is_ready = |item: &&Item| {
                item.blocked_by
                    .iter()
                    .filter_map(|id| open_ids.get(id.as_str()))
                    .all(|id| is_imported.contains_key(id))
            };
            let ready;
            (ready, waiting) = waiting.into_iter().partition::<Vec<_>, _>(is_ready);
            if ready.is_empty() {
                for item in &waiting {
                    skip_item(self, item, "it waits for a cycle of tasks".into());
                }
                break;
            }
            for item in ready {
                let after: Vec<TaskId> = item
                    .blocked_by
                    .iter()
                    .filter_map(|id| open_ids.get(id.as_str()).copied().cloned())
                    .collect();
                for id in item
                    .blocked_by
                    .iter()
                    .filter(|id| parsed.items.iter().all(|other| other.source_id != **id))
                {
                    skip_item(
                        self,
                        item,
                        format!("it is imported without waiting for `{id}`, which is not in the backlog"),
                    );
                }
                let key: Key = format!(
                    "import:{}:{}",
                    &blake3::hash(self.source.as_os_str().as_encoded_bytes()).to_hex()[..16],
                    item.id
                )
                .parse()?;
                let existing =
                    log.as_ref().map(|log| log.find_task_ignore_case(&item.id)).transpose()?.flatten();
                let planned = match (existing, after.iter().find(|id| !is_imported[id])) {
                    (Some(task), _) if task.spec.key.as_ref() == Some(&key) => {
                        Ok((String::new(), Action::AlreadyImported))
                    }
                    (Some(_), _) => Err(Error::conflict("another task here has that id")),
                    (None, Some(missing)) => {
                        Err(Error::invalid(format!("it waits for `{missing}`, which cannot be imported")))
                    }
                    (None, None) => {
                        self.plan_task(
                            item,
                            projects,
                            NewTask { after, key: Some(key), ..NewTask::default() },
                        )
                        .await
                    }
                };
                is_imported.insert(&item.id, planned.is_ok());
                if let Ok((_, Action::Task(new_task))) = &planned {
                    // A task watches the pull request that it continues.
                    let is_continued = |pr: &PrRef| new_task.from == Some(pr.to_string());
                    prs_to_follow.extend(item.mentioned_prs.iter().filter(|pr| !is_continued(pr)));
                }
                match planned {
                    Ok((detail, action)) => self.add_step("task", &item.id, detail, action),
                    Err(error) => skip_item(self, item, error.message),
                }
            }
        }
        for pr in prs_to_follow {
            self.add_step(
                "pull request",
                pr,
                "followed, with its updates in `qd notes`",
                Action::Follow(pr.clone()),
            );
        }
        Ok(())
    }

    async fn plan_task(
        &mut self,
        item: &Item,
        projects: &[ImportedProject],
        mut new_task: NewTask,
    ) -> Result<(String, Action)> {
        let meta = self.read_source_file(&format!("state/{}.meta", item.source_id)).unwrap_or_default();
        let mut metadata: BTreeMap<_, _> = meta
            .lines()
            .filter_map(|line| line.split_once('='))
            .map(|(key, value)| (key.trim(), value.trim()))
            .collect();
        metadata.extend(item.tags.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        metadata.retain(|_, value| !value.is_empty());
        let mut title = &item.full_title;
        let mut brief = vec![item.body.join("\n")];
        let hold = ["hold", "hold-until"]
            .iter()
            .filter_map(|key| Some(format!("{key}: {}", metadata.get(key)?)))
            .collect::<Vec<_>>()
            .join(", ");
        if !hold.is_empty() {
            brief.push(format!("({hold})"));
        }
        let mut notes = Vec::new();
        if item.id.as_str() != item.source_id {
            notes.push(format!("renamed from {}", item.source_id));
        }
        if metadata.get("kind") == Some(&"captain") {
            new_task.workflow = Some("decision".parse()?);
        } else {
            let project = match (metadata.get("project"), projects) {
                (Some(name), _) => projects.iter().find(|project| {
                    project.source_name == *name || name.ends_with(&format!("/{}", project.source_name))
                }),
                (None, [only]) => Some(only),
                (None, _) => item
                    .pr
                    .as_ref()
                    .and_then(|pr| {
                        projects
                            .iter()
                            .find(|project| project.checkout.find_remote_for_repo(&pr.repo).is_some())
                    })
                    .or_else(|| projects.iter().find(|project| project.source_name == item.source_id)),
            };
            let project =
                project.ok_or_else(|| Error::invalid("its project is not named, or is not imported"))?;
            // A pull request of another repository is what the item is about, and cannot be continued.
            let pr = [item.pr.clone(), metadata.get("pr").and_then(|url| url.parse().ok())]
                .into_iter()
                .flatten()
                .find(|pr| project.is_on_forge && project.checkout.find_remote_for_repo(&pr.repo).is_some());
            let workflow = match (
                metadata.get("kind"),
                metadata.get("mode").and_then(|mode| get_workflow_for_mode(mode)),
            ) {
                (Some(&"scout"), _) => "scout".parse()?,
                (_, requested) => {
                    project.resolve_workflow(requested.unwrap_or_else(|| project.delivery.clone()))?
                }
            };
            let branch: Option<Branch> = metadata.get("branch").map_or_else(
                || format!("{}{}", project.branch_prefix, item.source_id).parse().ok(),
                |name| name.parse().ok(),
            );
            new_task.from = match (pr, branch) {
                (Some(pr), _) if workflow.as_str().ends_with("pr") => Some(pr.to_string()),
                (_, Some(branch)) if project.checkout.is_ahead(&branch, &project.target).await? => {
                    Some(branch.to_string())
                }
                _ => None,
            };
            match &item.pr {
                Some(pr) if new_task.from == Some(pr.to_string()) => title = &item.title,
                // Its URL comes after the title on the item's line.
                Some(pr) if item.title == item.full_title => brief.push(pr.to_string()),
                _ => {}
            }
            if new_task.from.is_some() {
                brief
                    .push("Work on this has started, and is on your branch. Continue from there.".to_owned());
            }
            new_task.needs_approval =
                metadata.get("yolo").is_some_and(|value| !["on", "true", "yes", "1"].contains(value));
            notes.push(format!("in {}", project.name));
            if new_task.needs_approval {
                notes.push("merged only on your approval".to_owned());
            }
            if !hold.is_empty() {
                new_task.after.push(self.plan_hold_decision(item, &hold, &new_task)?);
            }
            if let Some(from) = &new_task.from {
                notes.push(format!("continuing {from}"));
            }
            if let Some(directory) = metadata.get("worktree") {
                notes.push(format!("without anything uncommitted in {directory}"));
            }
            new_task.project = Some(project.name.clone());
            new_task.workflow = Some(workflow);
        }
        if let Some(source_brief) = self.read_source_file(&format!("data/{}/brief.md", item.source_id)) {
            brief.extend([IMPORTED_BRIEF_NOTICE.to_owned(), source_brief]);
            notes.push("with its brief".into());
        }
        brief.insert(0, if title.is_empty() { item.source_id.clone() } else { title.clone() });
        brief.retain(|part| !part.trim().is_empty());
        if !new_task.after.is_empty() {
            notes.push(format!("after {}", format_list(&new_task.after)));
        }
        let detail = [format!("a held {} task", format_list(&new_task.workflow))]
            .into_iter()
            .chain(notes)
            .collect::<Vec<_>>()
            .join(", ");
        Ok((
            detail,
            Action::Task(
                NewTask { id: Some(item.id.clone()), brief: brief.join("\n\n"), held: true, ..new_task }
                    .into(),
            ),
        ))
    }

    /// Plans a decision task for the item's own hold, which must outlast the hold on every imported task.
    fn plan_hold_decision(&mut self, item: &Item, hold: &str, task: &NewTask) -> Result<TaskId> {
        let id: TaskId = format!("{:.59}-hold", item.id.as_str()).parse()?;
        let decision_task = NewTask {
            id: Some(id.clone()),
            brief: format!("May {} start? ({hold})\n\n{}", item.id, item.title),
            workflow: Some("decision".parse()?),
            key: task.key.as_ref().map(|key| format!("{key}:hold").parse()).transpose()?,
            ..NewTask::default()
        };
        self.add_step("task", &id, format!("a question for you, {hold}"), Action::Task(decision_task.into()));
        Ok(id)
    }

    fn plan_report(&mut self, item: &Item, home: &Home) {
        let file = format!("data/{}/report.md", item.source_id);
        if let Some(report) = self.read_source_file(&file) {
            self.plan_copy("report", &file, home.report_path(&item.id), report);
        }
    }
}
