//! A harness's per-task config directory, which shares the captain's settings but not the captain's state.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use qd_core::limits;
use qd_core::settings::Harness;
use qd_sandbox::{PathPattern, safe_fs};
use qd_system::files;
use qd_system::process::ProcessContext;

use super::profile::{ConfigLayout, CredentialScheme, HarnessProfile};

/// The entries, besides Markdown and TOML files, that every harness treats as read-only.
const SHARED_ENTRIES: [&str; 13] = [
    "agents",
    "commands",
    "extensions",
    "hooks",
    "hooks.json",
    "keybindings.json",
    "output-styles",
    "plugins",
    "prompts",
    "rules",
    "skills",
    "workflows",
    ".env",
];
/// The subdirectory of the task's directory that replaces `XDG_CONFIG_HOME`.
const XDG_CONFIG_SUBDIRECTORY: &str = "settings";
/// The file in which Claude stores the account's metadata.
pub(super) const CLAUDE_ACCOUNT_FILE: &str = ".claude.json";

#[derive(Debug)]
pub(crate) struct HarnessHome {
    /// The name of the harness's executable.
    pub(super) program: &'static str,
    pub(super) layout: &'static ConfigLayout,
    /// The captain's environment, which locates the captain's files.
    pub(super) unsandboxed: ProcessContext,
    pub(super) captain_directory: PathBuf,
    /// The task's config directory, which the worker can write to.
    pub(super) task_directory: PathBuf,
    /// Holds the forwarded credentials. It is read-only, which also stops Claude from refreshing them.
    pub(super) credentials_directory: PathBuf,
}

impl ConfigLayout {
    /// Returns the possible locations of the captain's config directory. The first is the one in use.
    pub(super) fn list_captain_directories(&self, context: &ProcessContext) -> Vec<PathBuf> {
        let mut directories = Vec::new();
        if !self.is_nested {
            directories = PathPattern::new(format!("${}", self.variable)).expand(context);
        }
        directories.extend(PathPattern::new(self.directory).expand(context));
        directories
    }
}

impl HarnessHome {
    /// Creates the task's directories in `sandbox_directory`. Returns `None` if `harness` has no relocatable
    /// config directory.
    pub fn create(
        harness: &Harness,
        unsandboxed: &ProcessContext,
        sandbox_directory: &Path,
    ) -> io::Result<Option<Self>> {
        let Some(profile) = HarnessProfile::find_config_owner(harness) else { return Ok(None) };
        let Some(layout) = profile.layout() else { return Ok(None) };
        let Some(captain_directory) = layout.list_captain_directories(unsandboxed).into_iter().next() else {
            return Err(io::Error::other("HOME is not set"));
        };
        let program = profile.program();
        let task_directory = sandbox_directory.join(program);
        let credentials_directory = sandbox_directory.join(format!("{program}-login"));
        files::create_directory(&task_directory)?;
        files::create_directory(&credentials_directory)?;
        let unsandboxed = unsandboxed.clone();
        Ok(Some(Self {
            program,
            layout,
            unsandboxed,
            captain_directory,
            task_directory,
            credentials_directory,
        }))
    }

    /// Sets the variables that point the harness at the task's directories.
    pub fn set_variables(&self, mut context: ProcessContext) -> ProcessContext {
        if self.layout.credential_scheme == CredentialScheme::Claude {
            context = context.with_variable("CLAUDE_SECURESTORAGE_CONFIG_DIR", &self.credentials_directory);
        }
        if self.layout.writes_xdg_config {
            context =
                context.with_variable("XDG_CONFIG_HOME", self.task_directory.join(XDG_CONFIG_SUBDIRECTORY));
        }
        context.with_variable(self.layout.variable, &self.task_directory)
    }

    /// Returns the lock file that serializes the credential refreshes of all runners and homes.
    pub(super) fn refresh_lock_path(&self) -> PathBuf {
        self.captain_directory.join(".quarterdeck.lock")
    }

    pub(super) fn forwarded_credentials_path(&self) -> PathBuf {
        self.credentials_directory.join(self.layout.credentials_file)
    }

    /// Returns the variables that hold the API keys of the captain's custom model providers.
    pub(super) fn read_provider_key_variables(&self) -> Vec<String> {
        let text = files::read_text(&self.captain_directory.join("config.toml"), limits::MAX_FILE_BYTES)
            .ok()
            .flatten();
        let settings = text.and_then(|text| text.parse::<toml::Table>().ok()).unwrap_or_default();
        let providers = settings.get("model_providers").and_then(toml::Value::as_table).into_iter().flatten();
        providers.filter_map(|(_, provider)| Some(provider.get("env_key")?.as_str()?.to_owned())).collect()
    }

    /// Copies or links the captain's current settings. `account_file` is Claude's account metadata.
    pub(super) fn populate(&self, account_file: Option<&Path>) -> io::Result<()> {
        let root = safe_fs::open_directory(&self.task_directory)?;
        if self.layout.writes_xdg_config {
            self.link_xdg_directories(&root)?;
        }
        let subdirectory = Path::new(self.subdirectory_name());
        for path in files::list_entries(&self.captain_directory) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let destination = subdirectory.join(&*name);
            if self.layout.copied_files.contains(&&*name) {
                copy_if_exists(&path, &root, &destination)?;
            } else if SHARED_ENTRIES.contains(&&*name) || name.ends_with(".md") || name.ends_with(".toml") {
                safe_fs::replace_with_symlink(&root, &destination, &path)?;
            }
        }
        if let Some(account_file) = account_file {
            copy_if_exists(account_file, &root, &subdirectory.join(CLAUDE_ACCOUNT_FILE))?;
        }
        let credentials_link = subdirectory.join(self.layout.credentials_file);
        safe_fs::replace_with_symlink(&root, &credentials_link, &self.forwarded_credentials_path())
    }

    /// Returns the name of the config directory within `task_directory`, which is empty unless it is nested.
    fn subdirectory_name(&self) -> &OsStr {
        if self.layout.is_nested {
            self.captain_directory.file_name().unwrap_or_default()
        } else {
            OsStr::new("")
        }
    }

    /// Links the files of other tools, including toolchains, which the XDG variables also relocate.
    fn link_xdg_directories(&self, root: &Dir) -> io::Result<()> {
        let own_name = self.subdirectory_name();
        let link_entries = |source: &Path, destination: &Path| {
            for path in files::list_entries(source) {
                let name = path.file_name().unwrap_or_default();
                if name != own_name {
                    safe_fs::replace_with_symlink(root, &destination.join(name), &path)?;
                }
            }
            io::Result::Ok(())
        };
        if let Some(data_directory) = self.captain_directory.parent() {
            link_entries(data_directory, Path::new(""))?;
        }
        if let Some(config_directory) = PathPattern::new("~/.config").expand_first(&self.unsandboxed) {
            let destination = Path::new(XDG_CONFIG_SUBDIRECTORY);
            link_entries(&config_directory, destination)?;
            link_entries(&config_directory.join(own_name), &destination.join(own_name))?;
        }
        Ok(())
    }
}

fn copy_if_exists(source: &Path, root: &Dir, destination: &Path) -> io::Result<()> {
    match files::ignore_not_found(std::fs::read(source))? {
        Some(content) => safe_fs::replace_with_file(root, destination, &content),
        None => Ok(()),
    }
}
