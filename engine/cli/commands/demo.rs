//! `qd demo`: the real engine, with a script as the worker, in a scratch home and repository.

use std::path::{Path, PathBuf};

use console::style;
use qd_api::Client;
use qd_api::tasks::{ApproveTask, GetDiff, NewTask};
use qd_api::view::TaskView;
use qd_core::decision::DecisionKind;
use qd_core::names::{Seq, TaskId};
use qd_core::task::Status;
use qd_delivery::DeliveryError;
use qd_runtime::projects::NewProject;
use qd_runtime::{Error, Home, Result, projects};
use qd_system::files;
use qd_system::git::Git;
use serde_json::json;

use crate::builtins::{BUILTINS, DEMO_CHECK, DEMO_WORKER};
use crate::client::DaemonClient;
use crate::follow::Follower;
use crate::output;

/// Overrides the user's git config, such as signing and hooks, for the demo.
const GIT_CONFIG: [(&str, &str); 4] = [
    ("user.name", "Quarterdeck demo"),
    ("user.email", "demo@quarterdeck.invalid"),
    ("commit.gpgSign", "false"),
    ("core.hooksPath", "/dev/null"),
];

pub async fn run(json: bool) -> Result<()> {
    let scratch = tempfile::Builder::new().prefix("qd-demo-").tempdir()?;
    let repository = scratch.path().join("harbour");
    create_repository(&repository).await?;
    let home = create_home(&scratch.keep(), repository.clone()).await?;

    let client = DaemonClient::with_home_token(home);
    let result = run_demo_tasks(&client, json).await;
    client.shut_down().await?;
    result?;
    if json {
        output::print_json(&json!({ "home": client.home.path(), "repository": repository }));
        return Ok(());
    }
    let quote_path =
        |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(String::from).map_err(Error::invalid);
    let home = quote_path(client.home.path())?;
    let repository = quote_path(&repository)?;
    output::print_line(format!(
        "\nBoth changes are merged. The home and the repository are yours to explore:\n\n  \
         git -C {repository} log --oneline\n  qd --home {home} log farewell\n  qd --home {home} tail farewell\n\n\
         For real work, run `qd run \"…\"` in a repository of your own."
    ));
    Ok(())
}

async fn create_repository(directory: &Path) -> Result<(), DeliveryError> {
    for (name, text) in
        [("README.md", "# Harbour\n\n"), ("greeting.sh", "echo \"Ahoy, $1!\"\n"), ("check.sh", DEMO_CHECK)]
    {
        files::write_atomic(&directory.join(name), text.as_bytes())?;
    }
    let git = Git::in_directory(directory);
    git.run(&["init", "--quiet", "--initial-branch=main"]).await?;
    for (key, value) in GIT_CONFIG {
        git.run(&["config", key, value]).await?;
    }
    git.run(&["add", "--all", "--force"]).await?;
    git.run(&["commit", "--quiet", "--message=Greet the sailor"]).await?;
    Ok(())
}

async fn create_home(scratch: &Path, repository: PathBuf) -> Result<Home> {
    let home = Home::locate(Some(&scratch.join("home")))?;
    let worker = scratch.join("worker.sh");
    files::write_atomic(&worker, DEMO_WORKER.as_bytes())?;
    // The demo's worker is trusted, so it can run without a sandbox.
    let sandbox = if qd_sandbox::probe().await.is_ok() { "on" } else { "off" };
    // A JSON array of strings is also TOML.
    let settings = format!(
        "default-harness = \"script\"\nsandbox = \"{sandbox}\"\n\n[notify]\ndesktop = false\n\n[harnesses.script]\ncommand = {}\n",
        json!(["/bin/sh", worker])
    );
    files::write_atomic(&home.config_path(), settings.as_bytes())?;
    let project =
        NewProject { path: repository, check: Some("/bin/sh check.sh".into()), ..NewProject::default() };
    projects::add_project(&home, &BUILTINS, project).await?;
    Ok(home)
}

async fn run_demo_tasks(client: &DaemonClient, is_quiet: bool) -> Result<()> {
    let print_text = |text: String| {
        if !is_quiet {
            output::print_text(text);
        }
    };
    print_text("Two tasks run through the real engine, with a script in place of the agent.\n".into());
    let mut tasks: Vec<TaskView> = Vec::new();
    for (id, brief) in
        [("farewell", "Add a farewell script"), ("readme", "Describe the scripts in the README")]
    {
        let after: Vec<TaskId> = tasks.iter().map(|task| task.id.clone()).collect();
        let new_task = NewTask { brief: brief.into(), id: Some(id.parse()?), after, ..NewTask::default() };
        let flags: String = new_task.after.iter().map(|id| format!(" --after {id}")).collect();
        print_text(format!("{}\n", style(format!("$ qd add \"{brief}\" --id {id}{flags}")).cyan()));
        tasks.push(client.call(&new_task).await?);
    }
    for TaskView { id, title, .. } in &tasks {
        print_text(format!("\n{} {title}\n", style(id).bold()));
        let mut follower =
            if is_quiet { Follower::quiet(client, id) } else { Follower::new(client, id, Seq(0)) };
        let mut task = follower.wait_for_decision().await?;
        if task.decision.as_ref().is_some_and(|decision| decision.kind == DecisionKind::Merge) {
            let diff = client.call_on(id, &GetDiff { patch: Some(false) }).await?;
            print_text(output::diff::format_summary(&diff));
            print_text(format!(
                "A merge needs your approval. The demo approves it for you:\n{}\n",
                style(format!("$ qd approve {id}")).cyan()
            ));
            client.call_on(id, &ApproveTask { commit: Some(diff.commit.to_string()) }).await?;
            task = follower.wait_for_decision().await?;
        }
        if task.status != Status::Done {
            return Err(Error::internal(format!(
                "the demo failed\n{}",
                console::strip_ansi_codes(&output::task::format_details(&task, task.updated_at))
            )));
        }
    }
    Ok(())
}
