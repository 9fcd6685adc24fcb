//! A project's build caches. The captain's are never shared: the captain would run what a worker changed.

use std::io;
use std::path::Path;

use cap_std::fs::Dir;
use qd_system::files;
use qd_system::process::ProcessContext;

use crate::config::SandboxConfig;
use crate::defaults::DEFAULTS;
use crate::safe_fs;

/// Creates `cache_directory`, with links to the captain's tool settings and large downloads.
///
/// A link that cannot be updated is skipped: a worker has damaged the caches, and its own builds report that.
pub(crate) fn create_caches(cache_directory: &Path, unsandboxed: &ProcessContext) -> io::Result<()> {
    files::create_directory(cache_directory)?;
    let caches = safe_fs::open_directory(cache_directory)?;
    link_config_files(&caches, unsandboxed);
    link_downloads(&caches, unsandboxed);
    Ok(())
}

/// Points each tool at its cache, unless the project sets the tool's variable itself.
pub(crate) fn set_cache_variables(mut context: ProcessContext, config: &SandboxConfig) -> ProcessContext {
    for (name, subdirectory) in &DEFAULTS.caches {
        if config.project_variables.iter().all(|variable| variable.as_str() != name) {
            context = context
                .without_variables([name.to_uppercase()])
                .with_variable(name, config.cache_directory.join(subdirectory));
        }
    }
    context
}

fn link_config_files(caches: &Dir, unsandboxed: &ProcessContext) {
    for (name, pattern) in &DEFAULTS.linked_configs {
        match pattern.expand_first(unsandboxed) {
            Some(path) if path.exists() && !is_discovered_by_cargo(&path, unsandboxed.directory()) => {
                drop(safe_fs::replace_with_symlink(caches, name, &path));
            }
            _ => drop(caches.remove_file(name)),
        }
    }
}

/// Returns whether Cargo finds `config_file` in an ancestor of `worktree`. A link would then apply it twice.
fn is_discovered_by_cargo(config_file: &Path, worktree: &Path) -> bool {
    let cargo_directory = config_file.parent().filter(|directory| directory.ends_with(".cargo"));
    cargo_directory.and_then(Path::parent).is_some_and(|ancestor| worktree.starts_with(ancestor))
}

fn link_downloads(caches: &Dir, unsandboxed: &ProcessContext) {
    for (subdirectory, pattern) in &DEFAULTS.downloads {
        let Some(downloads) = pattern.expand_first(unsandboxed) else { continue };
        for path in files::list_entries(&downloads) {
            let name = subdirectory.join(path.file_name().unwrap_or_default());
            if path.is_dir() && !name.to_string_lossy().contains("/.") && !caches.exists(&name) {
                drop(safe_fs::replace_with_symlink(caches, &name, &path));
            }
        }
    }
}
