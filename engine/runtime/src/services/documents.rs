//! Edits the captain's files in the home. Neither a path nor a symlink can escape `EDITABLE_DIRECTORIES`.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, Permissions, PermissionsExt};
use cap_tempfile::TempFile;
use qd_core::diagnostic::Source;
use qd_core::limits;
use qd_core::names::{WatchName, WorkflowName};
use qd_core::routing::RoutingRules;
use qd_core::watch_header::Header;
use qd_system::files::{self, FileLock};
use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, WorkflowSource};
use crate::config::Config;
use crate::{Error, ErrorKind, Home, Result};

pub const EDITABLE_DIRECTORIES: [&str; 4] = ["config", "workflows", "watches", "data"];
/// Maximum number of files listed per directory.
const MAX_LISTED_FILES: usize = 200;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Document {
    /// Relative to the home's root.
    pub path: PathBuf,
    #[serde(default)]
    pub text: String,
    /// A hash of the content that was read. Saving fails if the file's current hash differs.
    pub version: String,
}

/// A file path that is confined to `directory`.
struct ConfinedPath {
    directory: Dir,
    name: PathBuf,
}

impl ConfinedPath {
    fn new(home: &Home, path: &Path) -> Result<Self> {
        let forbidden_error = || {
            let error = format!("{} is not among the files that can be edited here", path.display());
            Error::new(ErrorKind::Forbidden, error)
                .hint(format!("they are in {}", EDITABLE_DIRECTORIES.join("/, ") + "/"))
        };
        let is_normalized = path.components().all(|component| matches!(component, Component::Normal(_)));
        let (root, name) = EDITABLE_DIRECTORIES
            .iter()
            .find_map(|root| Some((home.path().join(root), path.strip_prefix(root).ok()?)))
            .filter(|(_, name)| {
                is_normalized && name.file_name().is_some() && home.path().join(path) != home.backlog_path()
            })
            .ok_or_else(forbidden_error)?;
        files::create_directory(&root)?;
        let directory = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
        let name = files::ignore_not_found(directory.canonicalize(name))
            .map_err(|_| forbidden_error())?
            .unwrap_or(name.into());
        Ok(Self { directory, name })
    }

    fn read(&self) -> io::Result<Option<String>> {
        match files::ignore_not_found(self.directory.metadata(&self.name))? {
            None => Ok(None),
            Some(metadata) if metadata.is_file() => {
                files::read_limited(self.directory.open(&self.name)?, limits::MAX_FILE_BYTES).map(Some)
            }
            Some(_) => Err(io::Error::other("not a regular file")),
        }
    }

    fn write_atomic(&self, text: &str, default_mode: u32) -> io::Result<()> {
        let parent = self.name.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        self.directory.create_dir_all(parent)?;
        let permissions = files::ignore_not_found(self.directory.metadata(&self.name))?
            .map(|metadata| metadata.permissions());
        let parent_directory = self.directory.open_dir(parent)?;
        let mut file = TempFile::new(&parent_directory)?;
        file.as_file().set_permissions(permissions.unwrap_or(Permissions::from_mode(default_mode)))?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.replace(self.name.file_name().unwrap_or_default())?;
        self.directory.open(parent)?.sync_all()
    }
}

fn compute_version(text: Option<&str>) -> String {
    text.map_or("none".into(), |text| blake3::hash(text.as_bytes()).to_hex()[..16].to_owned())
}

/// Lists the files in `directory`, one of `EDITABLE_DIRECTORIES`. The settings file and the captain's
/// instructions are listed even if they do not exist.
pub fn list_files(home: &Home, directory: &str) -> Vec<PathBuf> {
    let entries =
        |directory: PathBuf| directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let root = home.path().join(directory);
    let nested = [home.workflows_dir().join("tests"), home.mate_dir()]
        .into_iter()
        .filter(|path| path.starts_with(&root));
    let mut paths: Vec<_> = std::iter::once(root.clone())
        .chain(nested)
        .flat_map(entries)
        .filter(|path| path.is_file() && *path != home.backlog_path())
        .filter(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")))
        .take(MAX_LISTED_FILES)
        .chain(
            [home.config_path(), home.captain_instructions_path()]
                .into_iter()
                .filter(|path| path.starts_with(&root)),
        )
        .filter_map(|path| path.strip_prefix(home.path()).ok().map(PathBuf::from))
        .collect();
    paths.sort();
    paths.dedup();
    paths
}

/// Reads the document at `path`. A file that does not exist is returned as empty.
pub fn read_document(home: &Home, path: &Path) -> Result<Document> {
    let text = ConfinedPath::new(home, path)?
        .read()
        .map_err(|error| Error::invalid(format!("{}: {error}", path.display())))?;
    Ok(Document {
        path: path.into(),
        version: compute_version(text.as_deref()),
        text: text.unwrap_or_default(),
    })
}

#[derive(Clone)]
pub struct DocumentService {
    pub(crate) home: Home,
    pub(crate) catalog: Arc<Catalog>,
}

impl DocumentService {
    /// Saves `document`. Fails if its text is invalid or the file has changed since it was read.
    pub fn save_document(&self, document: &Document) -> Result<Document> {
        let home = &self.home;
        let Document { path, text, .. } = document;
        if text.len() > limits::MAX_FILE_BYTES {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("{} exceeds the limit of {} MiB", path.display(), limits::MAX_FILE_BYTES >> 20),
            ));
        }
        let confined_path = ConfinedPath::new(home, path)?;
        let _lock = FileLock::acquire(&home.config_lock_path())?;
        let current = read_document(home, path)?;
        if current.version != document.version {
            return Err(Error::conflict(format!("{} has changed since you opened it", path.display())));
        }
        self.validate_document(path, text)?;
        // Browsers normalize line endings to LF, so restore CRLF if the file used it.
        let text = if current.text.contains("\r\n") {
            text.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            text.clone()
        };
        confined_path.write_atomic(&text, if path.starts_with("watches") { 0o700 } else { 0o600 })?;
        read_document(home, path)
    }

    /// Validates `text` with the parser that the engine uses for the file at `path`.
    pub fn validate_document(&self, path: &Path, text: &str) -> Result<()> {
        let home = &self.home;
        let source = Source::new(path.to_string_lossy(), text);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let path = home.path().join(path);
        let is_in_directory = |directory: PathBuf| path.parent() == Some(&directory);
        if path == home.config_path() {
            Config::parse(&source)?;
        } else if path == home.rules_path() {
            RoutingRules::parse(&source)?;
        } else if is_in_directory(home.workflows_dir())
            && let Some(name) = name.strip_suffix(".toml")
        {
            name.parse::<WorkflowName>()?;
            self.catalog.validate(&WorkflowSource::from_unsaved(&path, source))?;
        } else if is_in_directory(home.watches_dir()) && !name.ends_with(".md") {
            name.parse::<WatchName>()?;
            Header::parse(text).map_err(Error::invalid)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::builtins::Builtins;
    use crate::home::testing::TestHome;

    static NO_BUILTINS: Builtins = Builtins {
        workflows: &[],
        examples: &[],
        watches: &[],
        config_template: "",
        crew_prompt: "",
        turn_prompt: "",
        route_prompt: "",
        charter: "",
        mate_prompt: "",
        mate_turn_prompt: "",
    };

    fn open(home: &Home, path: &str) -> Document {
        read_document(home, Path::new(path)).unwrap()
    }

    fn save(home: &Home, opened: Document, text: &str) -> Result<Document> {
        let service =
            DocumentService { home: home.clone(), catalog: Catalog::new(home, &NO_BUILTINS).into() };
        service.save_document(&Document { text: text.to_owned(), ..opened })
    }

    #[test]
    fn new_file_is_private() {
        let home = TestHome::new();
        save(&home, open(&home, "data/notes/todo.md"), "text").unwrap();

        let metadata = home.path().join("data/notes/todo.md").metadata().unwrap();
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&metadata) & 0o777, 0o600);
    }

    #[test]
    fn save_leaves_no_temporary_file() {
        let home = TestHome::with_config("max-workers = 3\n");
        save(&home, open(&home, "config/config.toml"), "max-workers = 4\n").unwrap();
        assert_eq!(home.path().join("config").read_dir().unwrap().count(), 1);
    }

    #[test]
    fn save_preserves_crlf() {
        let home = TestHome::with_config("max-workers = 3\r\n");
        let saved = save(&home, open(&home, "config/config.toml"), "max-workers = 4\n").unwrap();
        assert_eq!(saved.text, "max-workers = 4\r\n");
    }

    #[test]
    fn concurrent_edit_is_not_overwritten() {
        let home = TestHome::with_config("max-workers = 3");
        let opened = open(&home, "config/config.toml");
        home.write_config("max-workers = 5");

        assert_eq!(save(&home, opened, "max-workers = 4").unwrap_err().kind, ErrorKind::Conflict);
        assert_eq!(open(&home, "config/config.toml").text, "max-workers = 5");
    }

    #[test]
    fn path_outside_the_editable_directories_is_forbidden() {
        let home = TestHome::new();
        for path in ["state/token", "config/../state/token", "data/backlog.md"] {
            assert_eq!(
                read_document(&home, Path::new(path)).unwrap_err().kind,
                ErrorKind::Forbidden,
                "{path}"
            );
        }
    }
}
