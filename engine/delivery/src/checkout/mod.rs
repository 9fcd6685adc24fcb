//! Reads the captain's repository.

mod branches;
mod remotes;
mod settings;
mod umask;
mod untracked_archive;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use qd_system::git::{Git, GitError};
use qd_system::process::ProcessContext;

pub use self::remotes::RemoteSettings;
pub use self::settings::Identity;
use self::umask::Umask;
pub use self::untracked_archive::UntrackedArchive;
use crate::error::{DeliveryError, Result};

/// The captain's repository, with its effective git configuration.
#[derive(Debug, Clone)]
pub struct Checkout {
    pub(crate) git: Git,
    /// The `.git` directory that all of the repository's working trees share.
    pub(crate) git_dir: PathBuf,
    settings: Vec<(String, String)>,
}

impl Checkout {
    /// Opens the repository that contains `path`.
    pub async fn open(path: &Path) -> Result<Self> {
        if !path.is_dir() {
            return Err(DeliveryError::DirectoryNotFound(path.to_owned()));
        }
        let git = Git::in_directory(path);
        let paths = git.run(&["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"]);
        let (paths, settings) = tokio::join!(paths, git.run(&["config", "--list", "-z"]));
        let not_a_repository = |stderr| DeliveryError::NotARepository { path: path.to_owned(), stderr };
        let paths = match paths {
            Err(GitError::Failed { message: stderr, .. }) => return Err(not_a_repository(stderr)),
            paths => paths?.lines(),
        };
        let [root, git_dir] = <[String; 2]>::try_from(paths)
            .map_err(|_| not_a_repository("its path has a line break".into()))?;
        let parse_setting = |field: &std::ffi::OsStr| {
            let field = field.to_string_lossy();
            // A key with no value means `true`.
            let (key, value) = field.split_once('\n').unwrap_or((&field, "true"));
            (key.to_owned(), value.to_owned())
        };
        let settings: Vec<_> = settings?.fields().map(parse_setting).collect();
        let git = disable_hooks(Git::in_directory(root.as_ref()), &settings);
        Ok(Self { git, git_dir: git_dir.into(), settings })
    }

    /// Returns a `Git` for commands that create files in the repository. The files get the repository's usual modes.
    pub(crate) fn get_writing_git(&self) -> Result<Git> {
        let context = ProcessContext::new(self.root()).with_launcher(Arc::new(Umask::infer(&self.git_dir)?));
        Ok(disable_hooks(Git::new(context), &self.settings))
    }

    pub fn root(&self) -> &Path {
        self.git.directory()
    }

    pub fn uses_lfs(&self) -> bool {
        std::fs::read(self.root().join(".gitattributes"))
            .is_ok_and(|attributes| String::from_utf8_lossy(&attributes).contains("filter=lfs"))
    }
}

/// Disables all hooks, since a hook can be, or call, a file that a worker has just changed.
fn disable_hooks(git: Git, settings: &[(String, String)]) -> Git {
    let git = git.with_config("core.hooksPath", "/dev/null");
    let hooks = settings.iter().filter_map(|(key, _)| key.strip_circumfix("hook.", ".event"));
    hooks.fold(git, |git, name| git.with_config(&format!("hook.{name}.enabled"), "false"))
}
