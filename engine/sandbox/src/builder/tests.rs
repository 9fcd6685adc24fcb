use std::assert_matches;

use qd_core::settings::SandboxExceptions;
use tempfile::TempDir;

use super::*;
use crate::backend::fake::FakeBackend;

/// A user directory, a home and a worktree in a temporary directory, with an otherwise empty environment.
struct Fixture {
    root: PathBuf,
    context: ProcessContext,
    backend: Arc<FakeBackend>,
    allow: SandboxExceptions,
    _guard: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let guard = tempfile::tempdir().unwrap();
        let root = guard.path().canonicalize().unwrap();
        for directory in ["user/.ssh", "user/tool", "home/state/other", "worktree"] {
            files::create_directory(&root.join(directory)).unwrap();
        }
        std::fs::write(root.join("user/.npmrc"), "_authToken=dummy\n").unwrap();
        let context = ProcessContext::new(root.join("worktree"))
            .without_variables(std::env::vars_os().map(|(name, _)| name))
            .with_variable("HOME", root.join("user"));
        Self { root, context, backend: Arc::default(), allow: SandboxExceptions::default(), _guard: guard }
    }

    fn build(&self, access: ProgramAccess) -> io::Result<Sandbox> {
        let config = SandboxConfig {
            config_section: "projects.web".into(),
            home: self.root.join("home"),
            private_directories: vec![self.root.join("home/state")],
            checkout: self.root.join("checkout"),
            repositories: Vec::new(),
            cache_directory: self.root.join("home/cache"),
            state_directory: self.root.join("home/state/sandbox"),
            socket_directory: self.root.join("home/state/sockets"),
            allow: self.allow.clone(),
            is_setup: false,
            project_variables: Vec::new(),
        };
        Sandbox::build(self.backend.clone(), &self.context, config, access)
    }

    /// Returns the access to `relative_path` that the backend is asked to enforce.
    fn get_access(&self, access: ProgramAccess, relative_path: &str) -> Access {
        drop(self.build(access).unwrap().context().build_command("true"));
        self.backend.last_rules.lock().get_access(&self.root.join(relative_path)).clone()
    }
}

#[test]
fn worktree_is_writable() {
    assert_eq!(Fixture::new().get_access(ProgramAccess::default(), "worktree/src"), Access::Write);
}

#[test]
fn credential_directory_is_hidden() {
    assert_eq!(Fixture::new().get_access(ProgramAccess::default(), "user/.ssh/id"), Access::Hidden);
}

#[test]
fn config_file_with_a_token_is_redacted() {
    assert_matches!(Fixture::new().get_access(ProgramAccess::default(), "user/.npmrc"), Access::Redacted(_));
}

#[test]
fn exception_cannot_expose_a_private_directory() {
    let mut fixture = Fixture::new();
    fixture.allow.write.push(fixture.root.join("home/state/other"));
    assert_eq!(fixture.get_access(ProgramAccess::default(), "home/state/other"), Access::Hidden);
}

#[test]
fn exception_overrides_a_default_rule() {
    let mut fixture = Fixture::new();
    fixture.allow.write.push(fixture.root.join("user/tool"));
    let mut access = ProgramAccess::default();
    access.default_rules.set(&Access::Hidden, [fixture.root.join("user/tool")]);
    assert_eq!(fixture.get_access(access, "user/tool"), Access::Write);
}

#[test]
fn required_rule_overrides_an_exception() {
    let mut fixture = Fixture::new();
    fixture.allow.write.push(fixture.root.join("user/tool"));
    let mut access = ProgramAccess::default();
    access.required_rules.set(&Access::Read, [fixture.root.join("user/tool")]);
    assert_eq!(fixture.get_access(access, "user/tool"), Access::Read);
}

#[test]
fn redacted_copy_is_named_in_a_variable_if_files_cannot_be_replaced() {
    let mut fixture = Fixture::new();
    fixture.backend = Arc::new(FakeBackend { can_replace_files: false, ..FakeBackend::default() });
    let sandbox = fixture.build(ProgramAccess::default()).unwrap();
    let copy = sandbox.context().variable("NPM_CONFIG_USERCONFIG").unwrap();
    assert_eq!(std::fs::read_to_string(copy).unwrap(), "_authToken=\n");
}

#[test]
fn loader_variable_does_not_reach_the_backend() {
    let mut fixture = Fixture::new();
    fixture.context = fixture.context.with_variable("LD_LIBRARY_PATH", "lib");
    let sandbox = fixture.build(ProgramAccess::default()).unwrap();
    assert_eq!(sandbox.context().variable("LD_LIBRARY_PATH"), None);
}

#[test]
fn missing_backend_is_an_error() {
    let mut fixture = Fixture::new();
    fixture.backend = Arc::new(FakeBackend { program: "/nonexistent/backend", ..FakeBackend::default() });
    assert_eq!(fixture.build(ProgramAccess::default()).unwrap_err().kind(), io::ErrorKind::Unsupported);
}
