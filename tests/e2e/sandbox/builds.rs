//! Real package managers in the sandbox, with no settings but the captain's own mirrors, which are on loopback.

use std::path::{Path, PathBuf};

use axum::Router;
use axum::http::{StatusCode, Uri, header};

use crate::common::github::{GitHubTestEnvironment, RECORDING_WORKER};
use crate::common::{TestEnvironment, serve_on_loopback, tools};

/// Creates an environment that has `programs` on its `PATH`, and serves its `mirror` directory at `$MIRROR`.
fn create_env_with_registry(programs: &[PathBuf]) -> TestEnvironment {
    let mut env = TestEnvironment::new("", "touch file");
    for program in programs {
        env.install_program(program);
    }
    let directory = env.root.join("mirror");
    let serve_file = move |uri: Uri| {
        let path = directory.join(&uri.path()[1..]);
        let (path, content_type) =
            if path.is_dir() { (path.join("index.html"), "text/html") } else { (path, "application/json") };
        std::future::ready(
            std::fs::read(path)
                .map(|body| ([(header::CONTENT_TYPE, content_type)], body))
                .map_err(|_| StatusCode::NOT_FOUND),
        )
    };
    env.set_variable("MIRROR", &serve_on_loopback(Router::new().fallback(serve_file)));
    env
}

/// Merges a change in a project with `setup` and `check`, and asserts that the user's home directory is unchanged.
fn assert_builds(env: &TestEnvironment, setup: &str, check: &str) {
    env.run_shell("git add .; git commit -qm Project");
    env.configure("", &format!("setup = '{setup}'\ncheck = '''{check}'''"));
    env.run_qd("up");
    let before = env.run_shell("ls -AR ~");
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git show --format= --name-only"), "file");
    assert_eq!(env.run_shell("ls -AR ~"), before);
}

#[test]
fn cargo_builds_in_sandbox() {
    let cargo = Path::new(env!("CARGO"));
    let mut programs = Vec::from(["cc", "ld", "tar", "gzip", "sha256sum"].map(tools::find_program));
    programs.extend([cargo.to_owned(), cargo.with_file_name("rustc")]);
    let env = create_env_with_registry(&programs);
    env.run_shell(
        r#"cargo init -q --edition 2021; echo 'rope = "1"' >> Cargo.toml; echo 'fn main() { rope::tie() }' > src/main.rs
        mkdir -p ~/.cargo ../mirror/ro/pe ../mirror/rope-1.0.0/src; cd ../mirror
        printf '[package]\nname = "rope"\nversion = "1.0.0"\n' > rope-1.0.0/Cargo.toml; echo 'pub fn tie() {}' > rope-1.0.0/src/lib.rs
        tar czf rope.crate rope-1.0.0; echo "{\"dl\":\"$MIRROR/{crate}.crate\"}" > config.json
        echo "{\"name\":\"rope\",\"vers\":\"1.0.0\",\"deps\":[],\"features\":{},\"cksum\":\"$(sha256sum rope.crate | cut -c-64)\"}" > ro/pe/rope
        printf '[source]\ncrates-io.replace-with = "m"\nm.registry = "sparse+%s/"\n[registry]\ntoken = "dummy"\n' $MIRROR > ~/.cargo/config.toml"#,
    );
    assert_builds(&env, "cargo fetch", "cargo run --offline");
}

fn create_node_project(manager: PathBuf) -> TestEnvironment {
    let env = create_env_with_registry(&[
        manager,
        tools::find_program("node"),
        tools::find_program("tar"),
        tools::find_program("gzip"),
    ]);
    env.run_shell(
        r#"echo '{"dependencies":{"rope":"1"},"scripts":{"test":"node -e \"require(process.argv[1])\" rope"}}' > package.json
        echo node_modules > .gitignore; mkdir -p ../mirror/package; cd ../mirror
        echo '{"name":"rope","version":"1.0.0"}' > package/package.json; touch package/index.js; tar czf rope.tgz package
        sum=$(node -p 'crypto.createHash("sha512").update(fs.readFileSync("rope.tgz")).digest("base64")')
        echo '{"name":"rope","dist-tags":{"latest":"1.0.0"},"time":{"1.0.0":"2020-01-01T00:00:00Z"},"versions":{"1.0.0":
            {"name":"rope","version":"1.0.0","dist":{"tarball":"'$MIRROR'/rope.tgz","integrity":"sha512-'$sum'"}}}}' > rope
        printf 'registry=%s/\naudit=false\nupdate-notifier=false\n//npm.invalid/:_authToken=dummy\n' $MIRROR > ~/.npmrc"#,
    );
    env
}

#[test]
fn npm_builds_in_sandbox() {
    assert_builds(&create_node_project(tools::find_program("npm")), "npm install", "npm test");
}

#[test]
fn pnpm_builds_in_sandbox() {
    assert_builds(
        &create_node_project(tools::find_pnpm()),
        "pnpm install",
        "pnpm test && ! test -e .pnpm-store",
    );
}

#[test]
fn pip_builds_in_sandbox() {
    let env = create_env_with_registry(&[tools::find_python()]);
    env.run_shell(
        r#"echo .venv > .gitignore; mkdir -p ~/.config/pip ../mirror/rope ../mirror/rope-1.dist-info; cd ../mirror
        printf 'Metadata-Version: 2.1\nName: rope\nVersion: 1\n' > rope-1.dist-info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > rope-1.dist-info/WHEEL
        touch rope.py rope-1.dist-info/RECORD; python3 -m zipfile -c rope/rope-1-py3-none-any.whl rope.py rope-1.dist-info
        echo '<!DOCTYPE html><a href="rope-1-py3-none-any.whl">rope</a>' > rope/index.html
        printf '[global]\nindex-url = %s/\ndisable-pip-version-check = true\n' $MIRROR > ~/.config/pip/pip.conf"#,
    );
    assert_builds(
        &env,
        "python3 -m venv .venv && .venv/bin/pip install rope",
        ".venv/bin/python -c 'import rope' ",
    );
}

const SET_UP_LFS: &str =
    "git lfs install > /dev/null; git lfs track '*.bin'; echo old > old.bin; git add .; git commit -qm Large";

#[test]
fn lfs_files_are_checked_out_and_merged() {
    let env = TestEnvironment::new("", "cat old.bin > new.bin; echo new >> new.bin");
    env.install_program(&tools::find_program("git-lfs"));
    env.run_shell(SET_UP_LFS);
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("cat new.bin; git show HEAD:new.bin | grep -c ^oid"), "old\nnew\n1");
}

#[test]
fn lfs_files_are_pushed_with_branch() {
    let env = GitHubTestEnvironment::new("", &format!("echo new > new.bin; {RECORDING_WORKER}"));
    env.install_program(&tools::find_program("git-lfs"));
    env.run_shell(&format!(
        "git config lfs.url \"file://$PWD/../forge/acme/web.git\"; {SET_UP_LFS}; git push -q"
    ));
    env.add_task_in_review("t");
    assert_eq!(env.run_shell("cat ../forge/acme/web.git/lfs/objects/*/*/* | grep new"), "new");
}
