//! Finds the captain's credentials on disk, and hides or redacts them.

use std::io;
use std::path::{Path, PathBuf};

use qd_system::files;
use qd_system::process::ProcessContext;

use super::redact::{parse_git_includes, redact};
use crate::config::SandboxConfig;
use crate::defaults::DEFAULTS;
use crate::home_registry;
use crate::policy::{Access, Policy};

/// The maximum number of entries scanned per directory. Credential directories are small, and a browser
/// profile contains no symlinks.
const MAX_DIRECTORY_ENTRIES: usize = 100;
/// The maximum number of git config files to read. Their includes can form a cycle.
const MAX_GIT_CONFIG_FILES: usize = 500;

/// A config file that contains credentials, and its copy without them.
#[derive(Debug)]
pub(crate) struct RedactedFile {
    pub original: PathBuf,
    pub copy: PathBuf,
    /// The variable that makes a tool read another file instead of `original`.
    pub override_variable: Option<&'static str>,
}

/// A config file that may contain credentials.
struct ConfigFile {
    path: PathBuf,
    override_variable: Option<&'static str>,
}

/// Hides the built-in credential paths, `extra_paths`, and the state of all the user's homes.
pub(crate) fn hide_credentials(policy: &mut Policy, unsandboxed: &ProcessContext, extra_paths: Vec<PathBuf>) {
    let built_in_paths = DEFAULTS.hidden.iter().flat_map(|pattern| pattern.expand(unsandboxed));
    let hidden_paths: Vec<_> = built_in_paths.chain(extra_paths).collect();
    if let Some(user_directory) = unsandboxed.variable("HOME")
        && let Ok(user_directory) = Path::new(&user_directory).canonicalize()
    {
        policy.set(&Access::Hidden, find_linked_files(&hidden_paths, &user_directory));
    }
    policy.set(&Access::Hidden, hidden_paths);
    policy.set(&Access::Hidden, home_registry::list_private_directories(unsandboxed));
}

/// Returns the data files in `user_directory` that the symlinks in the top two levels of `directories` point
/// to. Dotfile managers store the real files elsewhere, and symlink each one.
fn find_linked_files(directories: &[PathBuf], user_directory: &Path) -> Vec<PathBuf> {
    directories
        .iter()
        .filter(|directory| !directory.starts_with("/run"))
        .flat_map(|directory| list_first_entries(directory))
        .flat_map(|entry| list_first_entries(&entry).chain([entry]))
        .filter(|entry| entry.is_symlink())
        .filter_map(|link| link.canonicalize().ok())
        .filter(|target| {
            target.starts_with(user_directory) && target.is_file() && !files::is_executable(target)
        })
        .collect()
}

/// Writes a redacted copy of each config file that contains credentials, unless the project allows the file.
pub(crate) fn redact_config_files(
    unsandboxed: &ProcessContext,
    config: &SandboxConfig,
) -> io::Result<Vec<RedactedFile>> {
    let user_directory = PathBuf::from(unsandboxed.variable("HOME").unwrap_or_default());
    let mut pending = list_config_files(unsandboxed, &config.repositories);
    let mut redacted_files: Vec<RedactedFile> = Vec::new();
    for _ in 0..MAX_GIT_CONFIG_FILES {
        let Some(ConfigFile { path, override_variable }) = pending.pop() else { break };
        let Ok(text) = std::fs::read(&path).map(String::from_utf8_lossy_owned) else { continue };
        for include in parse_git_includes(&text) {
            let included_path = match include.strip_prefix("~/") {
                Some(relative_path) => user_directory.join(relative_path),
                None => path.with_file_name(include),
            };
            pending.push(ConfigFile { path: included_path, override_variable: None });
        }
        let redacted_text = redact(&text, &config.allow.variables);
        let is_allowed = config.allow.read.contains(&path) || config.allow.write.contains(&path);
        if is_allowed || redacted_text == text || redacted_files.iter().any(|file| file.original == path) {
            continue;
        }
        let copy = config.state_directory.join(format!("settings/{}", redacted_files.len()));
        files::write_atomic_unsynced(&copy, redacted_text.as_bytes())?;
        redacted_files.push(RedactedFile { original: path, copy, override_variable });
    }
    Ok(redacted_files)
}

fn list_config_files(unsandboxed: &ProcessContext, repositories: &[PathBuf]) -> Vec<ConfigFile> {
    let mut config_files = Vec::new();
    for pattern in &DEFAULTS.redacted {
        // The variable applies to the first location, which is the one that the tool reads.
        let mut override_variable = pattern.override_variable();
        for path in pattern.expand(unsandboxed) {
            config_files.push(ConfigFile { path, override_variable: override_variable.take() });
        }
    }
    for path in repositories.iter().flat_map(|checkout| find_git_config_files(checkout)) {
        config_files.push(ConfigFile { path, override_variable: None });
    }
    config_files
}

fn list_first_entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::list_entries(directory).take(MAX_DIRECTORY_ENTRIES)
}

/// Returns the git config files of `checkout` and of its submodules.
fn find_git_config_files(checkout: &Path) -> Vec<PathBuf> {
    let read_gitdir_link = |file: PathBuf| {
        let text = std::fs::read_to_string(&file).ok()?;
        Some(file.with_file_name(text.trim_start_matches("gitdir: ").trim_end()))
    };
    let git_directory = read_gitdir_link(checkout.join(".git")).unwrap_or_else(|| checkout.join(".git"));
    let mut config_files = vec![git_directory.join("config.worktree")];
    let mut unvisited = Vec::from_iter(read_gitdir_link(git_directory.join("commondir")));
    unvisited.push(git_directory);
    while config_files.len() < MAX_GIT_CONFIG_FILES
        && let Some(mut directory) = unvisited.pop()
    {
        if directory.join("HEAD").is_file() {
            config_files.push(directory.join("config"));
            directory.push("modules");
        }
        unvisited.extend(list_first_entries(&directory).filter(|path| path.is_dir() && !path.is_symlink()));
    }
    config_files
}
