//! Submodules and nested repositories. Their commits are never copied to the mirror.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use qd_core::names::Commit;
use qd_system::git::{Git, GitError};

use super::prepare::GIT_CONFIG;

/// The prefix of refs to the submodule commits that the runner checked out, which therefore exist elsewhere.
const CHECKED_OUT_REF_PREFIX: &str = "refs/remotes/quarterdeck";

/// An index entry that refers to a commit of another repository.
struct Gitlink {
    path: PathBuf,
    commit: String,
}

async fn list_gitlinks(git: &Git) -> Result<Vec<Gitlink>, GitError> {
    let parse_gitlink = |field: &OsStr| {
        let mut parts = field.as_bytes().strip_prefix(b"160000 ")?.splitn(2, |byte| *byte == b'\t');
        let commit = str::from_utf8(parts.next()?).ok()?.split(' ').next()?.to_owned();
        Some(Gitlink { path: OsStr::from_bytes(parts.next()?).into(), commit })
    };
    Ok(git.run(&["ls-files", "--stage", "-z"]).await?.fields().filter_map(parse_gitlink).collect())
}

/// Checks out every submodule at the commit in the index, unless a worker has changed its `HEAD`.
///
/// Otherwise a submodule that is outdated after a rebase would be committed as a downgrade.
pub(crate) async fn update_submodules(git: &Git, checkout: &Path) -> Result<(), GitError> {
    if !git.directory().join(".gitmodules").is_file() {
        return Ok(());
    }
    let paths = git
        .run_optional(&["config", "--file=.gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$"])
        .await?;
    let declared: Vec<_> =
        paths.iter().flat_map(qd_system::git::GitOutput::fields).map(OsStr::to_string_lossy).collect();
    for Gitlink { path, commit: expected_commit } in list_gitlinks(git).await? {
        let parse_section = |field: &str| {
            let (key, value) = field.split_once('\n')?;
            if Path::new(value) != path {
                return None;
            }
            key.strip_suffix(".path").map(str::to_owned)
        };
        let Some(section) = declared.iter().find_map(|field| parse_section(field)) else { continue };
        let inner = git.with_directory(&path);
        let source = checkout.join(&path);
        let is_new = !inner.directory().join(".git").exists();
        let head: Option<Commit> = if is_new { None } else { inner.resolve_commit("HEAD").await? };
        let needs_update = match &head {
            None => true,
            Some(head) => {
                head.as_str() != expected_commit
                    && inner
                        .resolve_commit::<Commit>(&format!("{CHECKED_OUT_REF_PREFIX}/{head}"))
                        .await?
                        .is_some()
            }
        };
        if needs_update {
            update_submodule(git, &section, &path, &source, &expected_commit).await?;
        }
        // A submodule with `update = none` stays empty.
        if inner.directory().join(".git").exists() {
            if needs_update {
                inner
                    .run(&[
                        "update-ref",
                        &format!("{CHECKED_OUT_REF_PREFIX}/{expected_commit}"),
                        &expected_commit,
                    ])
                    .await?;
            }
            if is_new {
                configure_submodule(git, &inner).await?;
            }
            Box::pin(update_submodules(&inner, &source)).await?;
        }
    }
    Ok(())
}

/// Checks out one submodule: from the captain's copy if that has the commit, otherwise from its URL.
async fn update_submodule(
    git: &Git,
    section: &str,
    path: &Path,
    source: &Path,
    expected_commit: &str,
) -> Result<(), GitError> {
    let build_args = |verb: &'static str| {
        [OsStr::new("submodule"), "--quiet".as_ref(), verb.as_ref(), "--".as_ref(), path.as_os_str()]
    };
    git.run(&build_args("init")).await?;
    let has_commit = source.join(".git").exists()
        && git.with_directory(source).resolve_commit::<Commit>(expected_commit).await?.is_some();
    if !has_commit {
        return git.run(&build_args("update")).await.map(drop);
    }
    // Use a URL rather than a path, so that git copies the objects instead of hard-linking them.
    let url = format!("file://{}", source.display().to_string().replace('%', "%25"));
    let local =
        git.clone().with_config("protocol.file.allow", "always").with_config(&format!("{section}.url"), &url);
    if git.directory().join(path).join(".git").exists() {
        local.with_directory(path).run(&["fetch", "--quiet", "--", &url, expected_commit]).await?;
    }
    local.run(&build_args("update")).await?;
    git.run(&build_args("sync")).await.map(drop)
}

async fn configure_submodule(outer: &Git, inner: &Git) -> Result<(), GitError> {
    // Clear the reflog, so that every later entry is a worker's.
    inner.run(&["reflog", "expire", "--expire=all", "--all"]).await?;
    for key in ["user.name", "user.email", "remote.origin.pushurl"] {
        inner.run(&["config", "--", key, &outer.run(&["config", key]).await?.text()]).await?;
    }
    for (key, value) in GIT_CONFIG {
        inner.run(&["config", key, value]).await?;
    }
    Ok(())
}

/// Returns every submodule and nested repository that is checked out, at any depth.
pub(super) async fn list_populated(git: &Git) -> Result<Vec<Git>, GitError> {
    let mut found = Vec::new();
    let mut unvisited = vec![git.clone()];
    while let Some(outer) = unvisited.pop() {
        let inner =
            list_gitlinks(&outer).await?.into_iter().map(|gitlink| outer.with_directory(gitlink.path));
        for inner in inner.filter(|inner| inner.directory().join(".git").exists()) {
            found.push(inner.clone());
            unvisited.push(inner);
        }
    }
    Ok(found)
}
