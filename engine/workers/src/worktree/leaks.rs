//! Finds the content or the secret values of a copied file in new commits, under any path.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use aho_corasick::AhoCorasick;
use qd_core::names::Commit;
use qd_system::files::PathContext;
use qd_system::git::{Git, GitError};

use super::Worktree;
use super::copied_files::{CopiedFile, compute_sha256, load_copied_files};
use super::unsaved_work::MAX_LISTED_ITEMS;
use crate::error::Result;
use crate::protocol::run_spec::CaptureSpec;

/// The objects of new commits that expose a copied file.
pub(crate) struct Leaks {
    /// For the worker and the log. It has no secret value.
    pub message: String,
    pub paths: BTreeSet<String>,
}

/// Text that exposes `source`.
struct Pattern<'a> {
    text: String,
    source: &'a CopiedFile,
}

struct Match<'a> {
    object: String,
    source: &'a CopiedFile,
    /// `None` if the object is a copy of the whole file.
    pattern_index: Option<usize>,
}

/// Searches the files, file names and messages of all commits that `revisions` selects.
pub(crate) async fn find_leaks(
    worktree: &Worktree,
    revisions: &[&OsStr],
    spec: &CaptureSpec,
) -> Result<Option<Leaks>> {
    let git = &worktree.git;
    let copied = load_copied_files(worktree, &spec.private_files)?;
    if copied.is_empty() {
        return Ok(None);
    }
    let patterns = build_patterns(&copied);
    let list = ["rev-list", "--objects-edge-aggressive"].map(OsStr::new);
    let listing = git.run(&[&list[..], revisions].concat()).await?.lines();
    // A commit and its root tree have no path. A line that starts with `-` is an excluded commit.
    let paths_by_object: HashMap<&str, &str> = listing
        .iter()
        .filter(|line| !line.starts_with('-'))
        .map(|line| line.split_once(' ').unwrap_or((line, "")))
        .collect();

    let input: String = paths_by_object.keys().map(|object| format!("{object}\n")).collect();
    let directory = worktree.run_directory.path();
    let objects = tempfile::tempfile_in(directory).with_path(directory)?;
    git.run_to_file(&["cat-file", "--batch"], input.as_bytes(), objects.try_clone()?).await?;
    let matches = search_objects(BufReader::new(objects), &copied, &patterns)?;

    let mut is_published = HashMap::new();
    for index in matches.iter().filter_map(|found| found.pattern_index).collect::<BTreeSet<_>>() {
        is_published.insert(index, is_in_commits(git, &patterns[index].text, &spec.known_commits).await?);
    }
    let sources_by_object: HashMap<&str, &CopiedFile> = matches
        .iter()
        .filter(|found| found.pattern_index.is_none_or(|index| !is_published[&index]))
        .map(|found| (found.object.as_str(), found.source))
        .collect();
    if sources_by_object.is_empty() {
        return Ok(None);
    }

    // `rev-list` names one path for each object, although identical files share an object.
    let tree = git.run(&["ls-tree", "-r", "-z", "--format=%(objectname) %(path)", "HEAD"]).await?;
    let tree_entries = tree.fields().filter_map(|field| field.to_str()?.split_once(' '));
    let mut paths = BTreeSet::new();
    let mut lines = BTreeSet::new();
    for (object, path) in paths_by_object.into_iter().chain(tree_entries) {
        let Some(source) = sources_by_object.get(object) else { continue };
        let location =
            if path.is_empty() { "a commit message or a file name".into() } else { format!("`{path}`") };
        lines.insert(format!("{location}, from `{}`", source.path));
        if !path.is_empty() {
            paths.insert(path.to_owned());
        }
    }
    let mut list = lines.into_iter().take(MAX_LISTED_ITEMS).collect::<Vec<_>>().join("\n");
    for pattern in &patterns {
        list = list.replace(&pattern.text, "[secret]");
    }
    let message = format!(
        "The change contains the content or a secret value of a file that must never be committed:\n{list}\n\
         Remove it, and do not print it. If you have committed it, rewrite those commits: a later commit that \
         deletes it leaves it in the history."
    );
    Ok(Some(Leaks { message, paths }))
}

fn build_patterns(copied: &[CopiedFile]) -> Vec<Pattern<'_>> {
    let mut patterns = Vec::new();
    for source in copied {
        patterns.extend(source.secret_values.iter().map(|value| Pattern { text: value.clone(), source }));
        // Git LFS commits this pointer instead of the content.
        patterns
            .extend(source.sha256.iter().map(|hash| Pattern { text: format!("oid sha256:{hash}"), source }));
    }
    patterns
}

/// Reads the output of `git cat-file --batch`, in constant memory for an object of any size.
fn search_objects<'a>(
    mut objects: impl BufRead + Seek,
    copied: &'a [CopiedFile],
    patterns: &[Pattern<'a>],
) -> io::Result<Vec<Match<'a>>> {
    let searcher =
        AhoCorasick::new(patterns.iter().map(|pattern| &pattern.text)).map_err(io::Error::other)?;
    let mut matches = Vec::new();
    let mut header = String::new();
    objects.rewind()?;
    while objects.read_line(&mut header)? > 0 {
        let invalid_header = || io::Error::other(format!("`git cat-file` printed the header {header:?}"));
        let (object, _) = header.split_once(' ').ok_or_else(invalid_header)?;
        let size: u64 = header
            .trim_end()
            .rsplit(' ')
            .next()
            .and_then(|size| size.parse().ok())
            .ok_or_else(invalid_header)?;
        let start = objects.stream_position()?;

        let mut indexes = BTreeSet::new();
        if !patterns.is_empty() {
            for found in searcher.stream_find_iter(objects.by_ref().take(size)) {
                indexes.insert(found?.pattern().as_usize());
            }
        }
        for index in indexes {
            matches.push(Match {
                object: object.into(),
                source: patterns[index].source,
                pattern_index: Some(index),
            });
        }
        if copied.iter().any(|file| file.size == size) {
            objects.seek(SeekFrom::Start(start))?;
            let hash = Some(compute_sha256(objects.by_ref().take(size))?);
            if let Some(source) = copied.iter().find(|file| file.sha256 == hash) {
                matches.push(Match { object: object.into(), source, pattern_index: None });
            }
        }
        // A line feed follows the content.
        objects.seek(SeekFrom::Start(start + size + 1))?;
        header.clear();
    }
    Ok(matches)
}

/// Returns whether a file in one of `commits` contains `text`, which goes to git on stdin.
async fn is_in_commits(git: &Git, text: &str, commits: &[Commit]) -> Result<bool> {
    let mut args = vec!["grep", "--quiet", "--fixed-strings", "--no-recurse-submodules", "-f", "-"];
    args.extend(commits.iter().map(Commit::as_str).collect::<BTreeSet<_>>());
    args.push("--");
    match git.run_with_stdin(&args, text.as_bytes()).await {
        Ok(_) => Ok(true),
        // Git exits with code 1 if nothing matches. After any other failure the value also counts as secret.
        Err(GitError::Failed { .. }) => Ok(false),
        Err(error) => Err(error.into()),
    }
}
