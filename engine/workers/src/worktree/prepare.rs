//! Creates a worktree.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use qd_core::run::result::{Abort, Fault, RunnerResult, WorktreeResult};
use qd_system::files::{self, PathContext};

use super::Worktree;
use super::artifacts::append_path_rules;
use super::copied_files::record_copied_files;
use super::submodules;
use crate::error::Result;
use crate::protocol::run_spec::{BranchContext, PrepareSpec};

/// The config of every repository in a worktree, which overrides the checkout's.
pub(super) const GIT_CONFIG: [(&str, &str); 5] = [
    // The engine signs commits in the mirror.
    ("commit.gpgSign", "false"),
    ("tag.gpgSign", "false"),
    // No background process may outlive a run.
    ("core.fsmonitor", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

pub(crate) async fn prepare(
    worktree: &Worktree,
    spec: PrepareSpec,
    archive: Option<File>,
) -> Result<RunnerResult> {
    let marker = worktree.run_directory.preparing_marker();
    let directory = worktree.directory();
    if marker.exists() {
        // An earlier attempt created the directory, and no worker has used it.
        files::remove_directory(directory)?;
    } else if directory.exists() {
        let summary = format!(
            "{} already exists, and may contain unsaved work. Move it elsewhere.",
            directory.display()
        );
        return Ok(Abort::Failed(Fault::new(summary, "")).into());
    }
    File::create(&marker).with_path(&marker)?;
    files::create_directory(directory)?;

    let BranchContext { branch, target, tip, .. } = &spec.branch_context;
    let mut clone_args: Vec<OsString> = [
        "clone",
        "--quiet",
        "--shared",
        "--no-checkout",
        "--template=",
        "--origin=origin",
        "--single-branch",
    ]
    .map(Into::into)
    .into();
    clone_args.push(format!("--branch={target}").into());
    let settings =
        spec.git_config.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain(GIT_CONFIG);
    // Only the engine pushes.
    let settings = settings.chain([("remote.origin.pushurl", "/dev/null/only-quarterdeck-pushes")]);
    clone_args.extend(settings.map(|(key, value)| format!("--config={key}={value}").into()));
    clone_args.extend(["--".into(), spec.mirror.clone().into(), ".".into()]);
    let Worktree { git, unsandboxed_git, .. } = worktree;
    unsandboxed_git.run(&clone_args).await?;
    // Git copies a shallow mirror instead of using it as an alternate, but later commits must be available.
    let alternates = directory.join(".git/objects/info/alternates");
    std::fs::write(&alternates, spec.mirror.join("objects").as_os_str().as_encoded_bytes())
        .with_path(&alternates)?;

    let refs = format!("update refs/heads/{target} {tip}\nupdate refs/remotes/origin/{target} {tip}\n");
    let update = ["update-ref", "--stdin"];
    let origin = ["config", "--", "remote.origin.url", &spec.origin];
    tokio::try_join!(unsandboxed_git.run_with_stdin(&update, refs.as_bytes()), unsandboxed_git.run(&origin))?;
    let git_without_hooks =
        git.clone().with_config("core.hooksPath", "/dev/null").with_config("checkout.workers", "0");
    git_without_hooks
        .run(&["checkout", "--quiet", "--force", "--no-track", "-b", branch.as_str(), spec.commit.as_str()])
        .await?;
    submodules::update_submodules(git, &spec.branch_context.checkout).await?;

    if let Some(archive) = archive {
        tar::Archive::new(archive).unpack(directory).with_path(directory)?;
    }
    record_copied_files(worktree, &spec.private_files)?;
    append_path_rules(worktree, git, "exclude", spec.private_files.iter().map(PathBuf::as_path), "").await?;
    if directory.join(".gitattributes").exists() {
        // A file that predates a line-ending rule appears modified, but is not a worker's change.
        let changed = git.run(&["diff", "--name-only", "-z", "--ignore-submodules"]).await?;
        append_path_rules(worktree, git, "attributes", changed.fields().map(Path::new), " -text !eol")
            .await?;
    }
    std::fs::remove_file(&marker).with_path(&marker)?;
    Ok(WorktreeResult::Prepared { commit: spec.commit, inherited: spec.inherited, warnings: spec.warnings }
        .into())
}
