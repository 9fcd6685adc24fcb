//! Finds the external programs that tests need. A missing program fails the test with its name.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use qd_system::files::FileLock;

use super::read_file;

pub fn find_program(name: &str) -> PathBuf {
    which::which(name).unwrap_or_else(|_| panic!("the tests need `{name}` on the PATH"))
}

/// The project's own npm packages, installed on first use from the lockfile.
#[expect(clippy::disallowed_methods, reason = "npm needs the developer's own registry settings")]
static NODE_MODULES: LazyLock<PathBuf> = LazyLock::new(|| {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tools");
    let _lock = FileLock::acquire(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("npm.lock")).unwrap();
    let lockfile = read_file(&tools.join("package-lock.json"));
    let stamp_path = tools.join("node_modules/.installed");
    if read_file(&stamp_path) != lockfile {
        let npm = std::process::Command::new(find_program("npm"))
            .args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"])
            .current_dir(&tools)
            .output()
            .unwrap();
        assert!(
            npm.status.success(),
            "`npm ci` failed in {}:\n{}",
            tools.display(),
            String::from_utf8_lossy(&npm.stderr)
        );
        std::fs::write(stamp_path, lockfile).unwrap();
    }
    tools.join("node_modules")
});

/// Returns the pinned build of harness `name`, never one that is installed on the machine.
pub fn find_harness(name: &str) -> PathBuf {
    let list_entries =
        |directory: PathBuf| directory.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let builds: Vec<_> = match name {
        "claude" => list_entries(NODE_MODULES.join("@anthropic-ai")).collect(),
        "codex" => list_entries(NODE_MODULES.join("@openai"))
            .flat_map(|package| list_entries(package.join("vendor")))
            .map(|build| build.join("bin"))
            .collect(),
        _ => list_entries(NODE_MODULES.clone())
            .filter(|package| !package.ends_with("opencode-ai") && !package.ends_with(".bin"))
            .map(|package| package.join("bin"))
            .collect(),
    };
    let binary = builds
        .iter()
        .map(|directory| directory.join(name))
        .filter(|binary| binary.is_file())
        .min_by_key(|binary| binary.as_os_str().len());
    binary.unwrap_or_else(|| panic!("{name} has no build for this system"))
}

/// Returns GitHub's official GraphQL schema.
pub fn read_github_schema() -> String {
    read_file(&NODE_MODULES.join("@octokit/graphql-schema/schema.graphql"))
}

/// Returns the directory of PostgreSQL's server programs, which is not on `PATH` on Debian.
pub fn find_postgresql_directory() -> PathBuf {
    let versions = Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten();
    let debian_initdb =
        versions.map(|version| version.path().join("bin/initdb")).filter(|path| path.exists()).max();
    debian_initdb
        .unwrap_or_else(|| find_program("initdb"))
        .canonicalize()
        .unwrap()
        .parent()
        .unwrap()
        .to_owned()
}

pub fn find_pnpm() -> PathBuf {
    let builds = NODE_MODULES.join("@pnpm").read_dir().into_iter().flatten().flatten();
    builds
        .map(|build| build.path().join("pnpm"))
        .find(|path| path.is_file())
        .expect("pnpm has no build for this system")
}

/// Returns a Python executable, skipping version manager shims, which fail in an isolated environment.
pub fn find_python() -> PathBuf {
    let mut candidates = which::which_all("python3").into_iter().flatten();
    candidates
        .find(|path| !path.iter().any(|part| part == "shims"))
        .expect("the tests need `python3` on the PATH")
}

/// Returns the Node.js executable behind any version manager shim.
#[expect(clippy::disallowed_methods, reason = "a version manager needs the developer's own settings")]
pub fn find_node() -> PathBuf {
    let found =
        std::process::Command::new(find_program("node")).args(["-p", "process.execPath"]).output().unwrap();
    String::from_utf8(found.stdout).unwrap().trim().into()
}

/// Returns the path of test script `name`, after installing its packages.
pub fn script_path(name: &str) -> PathBuf {
    NODE_MODULES.with_file_name(name)
}

/// Writes a wrapper for Chromium, whose launcher script needs more than the isolated `PATH`.
pub fn write_chromium_wrapper(env: &super::TestEnvironment) -> PathBuf {
    env.write_script(
        "chromium",
        &format!("PATH=/usr/bin:/bin exec '{}' \"$@\"", find_program("chromium").display()),
    );
    env.root.join("chromium")
}

/// Returns the path of conda-forge's Nomad, installing it on first use.
pub fn install_nomad() -> PathBuf {
    install_conda_program("nomad", "1.11.3")
}

/// Returns the `gh` that `QD_TEST_GH` selects: `conda-forge` (the default, pinned) or `system` (from the PATH).
pub fn find_gh() -> PathBuf {
    match std::env::var("QD_TEST_GH").as_deref() {
        Ok("conda-forge") | Err(_) => install_conda_program("gh", "2.102.0"),
        Ok("system") => find_program("gh"),
        Ok(value) => panic!("QD_TEST_GH is `{value}`, expected `conda-forge` or `system`"),
    }
}

/// Installs `version` of the conda-forge package `name` unless it is installed, and returns its program's path.
#[expect(clippy::disallowed_methods, reason = "micromamba needs the developer's own channel settings")]
fn install_conda_program(name: &str, version: &str) -> PathBuf {
    let temporary_directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let _lock = FileLock::acquire(&temporary_directory.join(format!("{name}.lock"))).unwrap();
    let prefix = temporary_directory.join(format!("{name}-{version}"));
    let program = prefix.join("bin").join(name);
    if !program.exists() {
        let output = std::process::Command::new(find_program("micromamba"))
            .args(["create", "-qy", "-c", "conda-forge", &format!("{name}={version}"), "-p"])
            .arg(&prefix)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{name} {version} was not installed:\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
    program
}

/// Returns the prefix of a shell command that enters the namespaces of process `pid`.
pub fn build_nsenter_command(pid: u32) -> String {
    let user = if nix::unistd::geteuid().is_root() { "" } else { "--user --preserve-credentials" };
    format!("'{}' -t {pid} {user}", find_program("nsenter").display())
}

pub fn find_libfaketime() -> PathBuf {
    let found = ["/usr/lib", "/usr/lib64"]
        .iter()
        .filter_map(|directory| Path::new(directory).read_dir().ok())
        .flatten()
        .flatten();
    let candidates = found.flat_map(|directory| {
        ["faketime/libfaketimeMT.so.1", "libfaketimeMT.so.1"].map(|name| directory.path().join(name))
    });
    candidates.into_iter().find(|path| path.exists()).expect("the tests need `faketime`")
}
