//! The content and the secret values of a file from `copy` reach no commit, under any path.

use crate::common::hosts::MultiHostEnvironment;
use crate::common::{TestEnvironment, assert_contains, assert_not_contains};

const SECRET: &str = "sk-live-4f9a8b7c";
const COPY: &str = "copy = ['.env']";

fn write_env_file(env: &TestEnvironment) {
    env.run_shell(&format!("printf 'DEBUG=true\\nPORT=3000\\nHOST=localhost\\nAPI_KEY={SECRET}\\n' > .env"));
}

/// Returns a worker that runs `first_turn`, and runs `repair` once the commit is refused.
fn build_worker(first_turn: &str, repair: &str) -> String {
    format!(
        r#"prompt=$(cat)
        case $prompt in *'never be committed'*) mark refused "$prompt"; {repair};; *) echo work > code; {first_turn};; esac"#
    )
}

fn land_task(first_turn: &str, repair: &str) -> TestEnvironment {
    let env = TestEnvironment::new(COPY, &build_worker(first_turn, repair));
    write_env_file(&env);
    env.add_task("t");
    env.approve_and_merge("t");
    env
}

#[track_caller]
fn assert_secret_is_absent(env: &TestEnvironment) {
    let outputs = [
        env.run_shell("git log --patch --text"),
        env.run_qd("log t --json"),
        env.read_marker_text("refused"),
    ];
    for output in outputs {
        assert_not_contains(&output, SECRET);
    }
}

#[test]
fn backup_of_copied_file_goes_back_to_worker() {
    let env = land_task("sed -i.bak 's/=sk.*/=changed/' .env", "rm .env.bak");
    assert_contains(&env.read_marker_text("refused"), "`.env.bak`, from `.env`");
    assert_eq!(env.run_shell("git ls-files"), "README\ncode");
    assert_secret_is_absent(&env);
}

#[test]
fn secret_value_in_intermediate_commit_goes_back_to_worker() {
    let first_turn = r#". ./.env; echo "key = '$API_KEY'" > config.py; git add .; git commit -qm Add
        git rm -q config.py; git commit -qm Remove"#;
    assert_secret_is_absent(&land_task(first_turn, "git reset -q main"));
}

#[test]
fn secret_value_in_commit_message_goes_back_to_worker() {
    let first_turn = r#". ./.env; git add .; git commit -qm "Use $API_KEY""#;
    assert_secret_is_absent(&land_task(first_turn, "git reset -q main"));
}

#[test]
fn refusal_does_not_repeat_secret_in_path_or_subject() {
    let first_turn = r#". ./.env; cp .env "$API_KEY.txt""#;
    assert_secret_is_absent(&land_task(first_turn, "rm ./*.txt"));
    let first_turn = r#". ./.env; git add -f .env; git commit -qm "Use $API_KEY""#;
    assert_secret_is_absent(&land_task(first_turn, "git reset -q main"));
}

#[test]
fn moved_binary_file_from_copied_directory_goes_back_to_worker() {
    let env = TestEnvironment::new("copy = ['./keys/']", &build_worker("mv keys/store moved", "rm moved"));
    env.run_shell(r"mkdir keys; printf 'binary\000key store, version two' > keys/store");
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git ls-files"), "README\ncode");
}

#[test]
fn ordinary_values_are_committed() {
    let env = land_task("sed 's/=sk.*/=/' .env > .env.example", "");
    assert_eq!(env.run_shell("cat .env.example"), "DEBUG=true\nPORT=3000\nHOST=localhost\nAPI_KEY=");
}

#[test]
fn content_that_target_already_has_is_committed() {
    let env = TestEnvironment::new(COPY, "cp .env .env.test; sed s/3000/4000/ .env > .env.staging");
    write_env_file(&env);
    env.run_shell("cp .env .env.example; git add .env.example; git commit -qm Example");
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("git ls-files"), ".env.example\n.env.staging\n.env.test\nREADME");
}

#[test]
fn backup_of_copied_file_goes_back_to_worker_on_host() {
    let MultiHostEnvironment { local, .. } =
        &MultiHostEnvironment::new("", COPY, &build_worker("cp .env .env.bak", "rm .env.bak"));
    write_env_file(local);
    local.add_task("t");
    local.approve_and_merge("t");
    assert_secret_is_absent(local);
}
