//! Translates the policy to arguments for bubblewrap, on Linux.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::{SYSTEM_TEMP_DIRECTORY, SandboxBackend};
use crate::policy::{Access, ResolvedRules};

/// The maximum number of entries that are remounted in one directory. Each mount slows down the next.
const MAX_MOUNTS_PER_DIRECTORY: usize = 250;
const BASE_ARGS: &str =
    "--unshare-user-try --unshare-pid --unshare-ipc --cap-drop ALL --ro-bind / / --dev /dev --proc /proc";

#[derive(Debug)]
pub(super) struct Bubblewrap;

impl SandboxBackend for Bubblewrap {
    fn program(&self) -> &'static str {
        "bwrap"
    }

    fn install_hint(&self) -> &'static str {
        "Install bubblewrap (`apt install bubblewrap`, `dnf install bubblewrap`), and let it use \
         unprivileged user namespaces"
    }

    fn can_replace_files(&self) -> bool {
        true
    }

    /// The directory is mounted at `/tmp`, because many programs hard-code that path.
    fn map_temp_directory<'a>(&self, _temp_directory: &'a Path) -> &'a Path {
        Path::new(SYSTEM_TEMP_DIRECTORY)
    }

    fn build_arguments(&self, rules: ResolvedRules, temp_directory: &Path) -> Vec<OsString> {
        build_mount_arguments(rules, temp_directory)
    }
}

fn build_mount_arguments(mut rules: ResolvedRules, temp_directory: &Path) -> Vec<OsString> {
    let system_tmp = Path::new(SYSTEM_TEMP_DIRECTORY);
    rules.by_path.insert(system_tmp.into(), Access::Hidden);
    let sockets = find_exposed_sockets(&rules);
    pin_ancestors_of_restricted_paths(&mut rules);
    let links = if rules.is_short_lived { Vec::new() } else { rebuild_parents_of_hidden_files(&mut rules) };

    let mut args: Vec<OsString> = BASE_ARGS.split(' ').map(Into::into).collect();
    let mut add = |option: &str, values: &[&dyn AsRef<OsStr>]| {
        args.push(option.into());
        args.extend(values.iter().map(|value| value.as_ref().to_owned()));
    };
    if nix::unistd::geteuid().is_root() {
        // Root needs this capability to start a nested sandbox, as some harnesses and browsers do.
        add("--cap-add", &[&"CAP_SETFCAP"]);
    }
    let has_hidden_parent =
        |path: &Path| path.parent().is_some_and(|parent| *rules.get_access(parent) == Access::Hidden);
    let mut tmpfs_mounts = Vec::new();
    for (path, access) in &rules.by_path {
        if path.parent() == Some(system_tmp) {
            // The mount point is created in a directory in which the worker could have left a symlink.
            let mount_point = temp_directory.join(path.file_name().unwrap_or_default());
            if mount_point.is_symlink() {
                drop(std::fs::remove_file(mount_point));
            }
        }
        match access {
            _ if path == system_tmp => add("--bind", &[&temp_directory, path]),
            Access::Hidden if has_hidden_parent(path) => {}
            Access::Hidden if path.is_dir() => {
                add("--tmpfs", &[path]);
                tmpfs_mounts.push(path);
            }
            Access::Hidden => add("--ro-bind", &[&"/dev/null", path]),
            Access::Read if path.parent().is_none_or(|parent| *rules.get_access(parent) == Access::Read) => {}
            Access::Read | Access::ReadAndConnect => add("--ro-bind-try", &[path, path]),
            Access::Write if path.starts_with("/dev") => add("--dev-bind", &[path, path]),
            Access::Write => add("--bind", &[path, path]),
            Access::Redacted(copy) => add("--ro-bind", &[copy, path]),
        }
    }
    // A path outside a hidden directory, or below a symlink created here, already resolves correctly.
    let mut created_links: Vec<&Path> = Vec::new();
    for (link, target) in links.iter().map(|(link, target)| (link, target)).chain(&rules.links) {
        if has_hidden_parent(link) && !created_links.iter().any(|created| link.starts_with(created)) {
            add("--symlink", &[target, link]);
            created_links.push(link);
        }
    }
    for socket in &sockets {
        add("--ro-bind", &[&"/dev/null", socket]);
    }
    // Writes to these mounts must fail, because they would otherwise succeed and be discarded.
    for path in tmpfs_mounts {
        add("--remount-ro", &[path]);
    }
    args.push("--".into());
    args
}

/// Makes each writable ancestor of a restricted path a mount point, which cannot be renamed. Otherwise a
/// rename could move the path out of its rule.
fn pin_ancestors_of_restricted_paths(rules: &mut ResolvedRules) {
    let restricted = rules.by_path.iter().filter(|(_, access)| **access != Access::Write);
    let writable_ancestors = restricted
        .flat_map(|(path, _)| path.ancestors().skip(1))
        .filter(|directory| *rules.get_access(directory) == Access::Write);
    let pins: Vec<_> = writable_ancestors.map(|directory| (directory.to_owned(), Access::Write)).collect();
    rules.by_path.extend(pins);
}

/// Hides the parent of each hidden file and remounts its other entries. Returns the symlinks among them.
///
/// A mount on a file disappears when the file is replaced outside the sandbox, as git does with its
/// credentials file at each use.
fn rebuild_parents_of_hidden_files(rules: &mut ResolvedRules) -> Vec<(PathBuf, PathBuf)> {
    let secrets = rules.by_path.iter().filter(|(path, access)| match access {
        Access::Hidden => !path.is_dir(),
        Access::Redacted(_) => true,
        Access::Read | Access::ReadAndConnect | Access::Write => false,
    });
    let directories: BTreeSet<PathBuf> = secrets
        .filter_map(|(path, _)| path.parent())
        .filter(|directory| {
            directory.parent().is_some()
                && matches!(rules.get_access(directory), Access::Read | Access::ReadAndConnect)
        })
        .map(Path::to_owned)
        .collect();
    let mut links = Vec::new();
    for directory in directories {
        let entries: Vec<_> =
            directory.read_dir().into_iter().flatten().flatten().take(MAX_MOUNTS_PER_DIRECTORY + 1).collect();
        if entries.len() > MAX_MOUNTS_PER_DIRECTORY {
            continue;
        }
        for path in entries.iter().map(std::fs::DirEntry::path) {
            match path.read_link() {
                Ok(target) => links.push((path, target)),
                Err(_) => drop(rules.by_path.entry(path).or_insert(Access::Read)),
            }
        }
        rules.by_path.insert(directory, Access::Hidden);
    }
    links
}

/// Returns the visible sockets that no rule allows. Sockets accept connections even on a read-only mount.
fn find_exposed_sockets(rules: &ResolvedRules) -> BTreeSet<PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let socket_paths: BTreeSet<_> =
        table.lines().filter_map(|row| Some(Path::new(&row[row.find(" /")? + 1..]))).collect();
    let is_exposed = |socket: &PathBuf| *rules.get_access(socket) == Access::Read;
    // A socket that is missing from its path was renamed, as OpenSSH does with its control socket.
    let (present, renamed): (Vec<_>, Vec<_>) = socket_paths.into_iter().partition(|path| path.exists());
    let directories: BTreeSet<_> =
        renamed.iter().filter_map(|path| path.parent()?.canonicalize().ok()).filter(is_exposed).collect();
    let sibling_sockets =
        directories.iter().filter_map(|directory| directory.read_dir().ok()).flatten().flatten();
    let sibling_sockets = sibling_sockets
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_socket()))
        .map(|entry| entry.path());
    present
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .chain(sibling_sockets)
        .filter(is_exposed)
        .collect()
}
