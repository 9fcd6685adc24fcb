//! Finds and loads a home's workflows. User workflows take precedence over built-in workflows.

pub mod builtins;

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use qd_core::diagnostic::Source;
use qd_core::limits;
use qd_core::names::{WorkflowHash, WorkflowName};
use qd_core::workflow::{self, Workflow};
use qd_system::files::{self, PathContext};
use serde::Serialize;

use crate::catalog::builtins::{BuiltinWorkflow, Builtins};
use crate::{Error, Home, Result};

const SCHEMA_FILE_NAME: &str = "workflow.schema.json";

pub struct Catalog {
    directory: PathBuf,
    builtins: &'static Builtins,
    cache: Mutex<HashMap<WorkflowName, Arc<LoadedWorkflow>>>,
}

#[derive(Debug)]
pub struct LoadedWorkflow {
    pub workflow: Arc<Workflow>,
    pub hash: WorkflowHash,
    /// The user files that loading looked up, with their content. The entry is valid while they are
    /// unchanged.
    files: Vec<(WorkflowName, Option<Source>)>,
}

impl LoadedWorkflow {
    pub(crate) fn from_stored(workflow: Arc<Workflow>) -> Self {
        Self { hash: workflow.hash(), workflow, files: Vec::new() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WorkflowOrigin {
    #[serde(rename = "yours")]
    User,
    BuiltIn,
    /// An example, which can run only after `qd workflow new` has copied it into the home.
    Example,
}

/// A workflow file that has not been validated.
pub struct WorkflowSource {
    pub source: Source,
    location: Location,
}

enum Location {
    File(PathBuf),
    Builtin(&'static BuiltinWorkflow),
}

/// The test file of a workflow.
pub enum WorkflowTests {
    Found(Source),
    Missing { expected_path: PathBuf },
}

impl WorkflowSource {
    pub fn from_file(path: &Path) -> Result<Self> {
        let source = read_source(path)?
            .ok_or_else(|| Error::invalid(format!("there is no file {}", path.display())))?;
        Ok(Self { source, location: Location::File(path.to_owned()) })
    }

    /// Creates the source that the file at `path` would have if it contained `source`.
    pub(crate) fn from_unsaved(path: &Path, source: Source) -> Self {
        Self { source, location: Location::File(path.to_owned()) }
    }

    fn from_builtin(builtin: &'static BuiltinWorkflow) -> Self {
        Self {
            source: Source::new(format!("built-in {}.toml", builtin.name), builtin.text),
            location: Location::Builtin(builtin),
        }
    }

    pub fn read_tests(&self) -> Result<WorkflowTests> {
        Ok(match &self.location {
            Location::File(path) => {
                let expected_path = tests_path(path);
                read_source(&expected_path)?
                    .map_or(WorkflowTests::Missing { expected_path }, WorkflowTests::Found)
            }
            Location::Builtin(builtin) => WorkflowTests::Found(Source::new(
                format!("built-in tests/{}.toml", builtin.name),
                builtin.tests,
            )),
        })
    }
}

impl Catalog {
    pub fn new(home: &Home, builtins: &'static Builtins) -> Self {
        Self { directory: home.workflows_dir(), builtins, cache: Mutex::default() }
    }

    /// Loads workflow `name`, from the cache if its files are unchanged.
    pub fn load(&self, name: &WorkflowName) -> Result<Arc<LoadedWorkflow>> {
        let is_current = |loaded: &Arc<LoadedWorkflow>| {
            loaded.files.iter().all(|(name, file)| {
                read_source(&self.workflow_path(name)).is_ok_and(|source| source == *file)
            })
        };
        let cached = self.cache.lock().get(name).cloned();
        if let Some(loaded) = cached.filter(is_current) {
            return Ok(loaded);
        }
        let mut files = Vec::new();
        let mut find = |name: &WorkflowName| {
            let file = read_source(&self.workflow_path(name))?;
            files.push((name.clone(), file.clone()));
            Ok::<Vec<_>, Error>(file.into_iter().chain(self.find_builtin(name)).collect())
        };
        let source = find(name)?.into_iter().next().ok_or_else(|| self.unknown_workflow_error(name))?;
        let workflow = workflow::load(source, find)?;
        let loaded = Arc::new(LoadedWorkflow { files, ..LoadedWorkflow::from_stored(workflow.into()) });
        self.cache.lock().insert(name.clone(), Arc::clone(&loaded));
        Ok(loaded)
    }

    /// Returns the source of workflow `name`, which may be an example.
    pub fn find(&self, name: &WorkflowName) -> Result<WorkflowSource> {
        let embedded = || {
            self.embedded_workflows()
                .map(|(builtin, _)| builtin)
                .find(|builtin| builtin.name == name.as_str())
                .map(WorkflowSource::from_builtin)
        };
        if self.workflow_path(name).exists() {
            WorkflowSource::from_file(&self.workflow_path(name))
        } else {
            embedded().ok_or_else(|| self.unknown_workflow_error(name))
        }
    }

    /// Loads and validates `workflow_source`. Referenced workflows are looked up in its directory first.
    pub fn validate(&self, workflow_source: &WorkflowSource) -> Result<Workflow> {
        workflow::load(workflow_source.source.clone(), |name| {
            let sibling_path = match &workflow_source.location {
                Location::File(path) => Some(path.with_file_name(format!("{name}.toml"))),
                Location::Builtin(_) => None,
            };
            let files: Vec<_> = sibling_path
                .into_iter()
                .chain([self.workflow_path(name)])
                .map(|path| read_source(&path))
                .collect::<Result<_>>()?;
            Ok(files.into_iter().flatten().chain(self.find_builtin(name)).collect())
        })
    }

    pub fn list(&self) -> BTreeMap<WorkflowName, WorkflowOrigin> {
        let embedded = self
            .embedded_workflows()
            .filter_map(|(builtin, origin)| Some((builtin.name.parse().ok()?, origin)));
        embedded
            .chain(self.list_user_workflows().into_iter().map(|name| (name, WorkflowOrigin::User)))
            .collect()
    }

    pub fn list_user_workflows(&self) -> Vec<WorkflowName> {
        let entries = self.directory.read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> = entries
            .filter_map(|entry| entry.file_name().to_str()?.strip_suffix(".toml")?.parse().ok())
            .collect();
        names.sort();
        names
    }

    /// Copies workflow `from` and its tests to `name`, and returns the new path.
    pub fn create(&self, name: &WorkflowName, from: &WorkflowName) -> Result<PathBuf> {
        let workflow_source = self.find(from)?;
        let path = self.workflow_path(name);
        if path.exists() {
            return Err(Error::conflict(format!("{} already exists", path.display()))
                .hint("edit it, or choose another name"));
        }
        files::write_atomic(
            &self.directory.join(SCHEMA_FILE_NAME),
            format!("{:#}\n", workflow::build_schema()).as_bytes(),
        )?;
        let directive = format!("#:schema ./{SCHEMA_FILE_NAME}\n");
        let text = workflow_source.source.text().trim_start_matches(&directive);
        write!(files::create_private(&path)?, "{directive}{text}").with_path(&path)?;
        if let WorkflowTests::Found(tests) = workflow_source.read_tests()?
            && !tests_path(&path).exists()
        {
            files::write_atomic(&tests_path(&path), tests.text().as_bytes())?;
        }
        Ok(path)
    }

    fn workflow_path(&self, name: &WorkflowName) -> PathBuf {
        self.directory.join(format!("{name}.toml"))
    }

    fn embedded_workflows(&self) -> impl Iterator<Item = (&'static BuiltinWorkflow, WorkflowOrigin)> {
        let examples = self.builtins.examples.iter().map(|builtin| (builtin, WorkflowOrigin::Example));
        self.builtins.workflows.iter().map(|builtin| (builtin, WorkflowOrigin::BuiltIn)).chain(examples)
    }

    fn find_builtin(&self, name: &WorkflowName) -> Option<Source> {
        self.builtins
            .workflows
            .iter()
            .find(|builtin| builtin.name == name.as_str())
            .map(|builtin| WorkflowSource::from_builtin(builtin).source)
    }

    fn unknown_workflow_error(&self, name: &WorkflowName) -> Error {
        let workflows = self.list();
        let usable = workflows.iter().filter(|(_, origin)| **origin != WorkflowOrigin::Example);
        let error = Error::unknown_name("workflow", name.as_str(), usable.map(|(name, _)| name.as_str()), "");
        match workflows.get(name) {
            Some(WorkflowOrigin::Example) => {
                error.hint(format!("make the example yours with `qd workflow new {name} --from {name}`"))
            }
            _ => error,
        }
    }
}

fn tests_path(workflow: &Path) -> PathBuf {
    workflow.with_file_name("tests").join(workflow.file_name().unwrap_or_default())
}

fn read_source(path: &Path) -> Result<Option<Source>> {
    let text = files::read_text(path, limits::MAX_FILE_BYTES).map_err(Error::invalid)?;
    Ok(text.map(|text| Source::new(path.to_string_lossy(), &text)))
}
