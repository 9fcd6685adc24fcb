//! A restored home, and a watch's state after a failed run, have the same files as before.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use crate::common::{TestEnvironment, assert_contains, read_file, tools, write_file};

const WATCH_STATE: &str = "state/watches/probe/state";

/// Returns an environment with a log and no daemon.
pub(super) fn create_idle_env() -> TestEnvironment {
    let env = TestEnvironment::without_project();
    env.run_qd("up");
    env.run_qd("down");
    env
}

/// Backs the home up, restores it, and returns the path of the new home.
pub(super) fn back_up_and_restore(env: &TestEnvironment) -> PathBuf {
    let archive = env.root.join("backup.tar");
    let restored = env.root.join("restored");
    qd_system::files::remove_directory(&restored).unwrap();
    env.run_qd("backup ../backup.tar");
    env.run_qd("--home ../restored restore ../backup.tar");
    fs::remove_file(archive).unwrap();
    restored
}

/// Describes the type, mode, modification time and content of every entry below `root`.
pub(super) fn describe_tree(root: &Path) -> BTreeMap<PathBuf, String> {
    let mut entries = BTreeMap::new();
    qd_system::files::walk_directory(root, &mut |path, metadata| {
        let content = if metadata.is_symlink() {
            format!("{:?}", path.read_link()?.as_os_str())
        } else if metadata.is_file() {
            fs::read(path)?.escape_ascii().to_string()
        } else {
            String::new()
        };
        let description = format!("{:o} {:?} {content}", metadata.mode(), metadata.modified()?);
        entries.insert(path.strip_prefix(root).unwrap().to_owned(), description);
        Ok(())
    })
    .unwrap();
    entries
}

#[test]
fn backup_keeps_symlinks_and_journal_lookalikes_in_watch_state() {
    let env = create_idle_env();
    let state = env.home.join(WATCH_STATE);
    write_file(&state.join("seen.journal"), "one\n");
    write_file(&state.join("7.journal"), "two\n");
    symlink("seen.journal", state.join("latest")).unwrap();

    let restored = back_up_and_restore(&env);

    assert_eq!(describe_tree(&restored.join(WATCH_STATE)), describe_tree(&state));
}

#[test]
fn backup_stores_the_mates_symlink_without_its_target() {
    let env = create_idle_env();
    let secret = env.root.join("user/secret");
    write_file(&secret, "private key");
    fs::create_dir_all(env.home.join("data/_mate")).unwrap();
    symlink(&secret, env.home.join("data/_mate/link")).unwrap();

    let restored = back_up_and_restore(&env);

    assert_eq!(restored.join("data/_mate/link").read_link().ok(), Some(secret));
}

#[test]
fn backup_copies_linked_settings_and_survives_a_symlink_cycle() {
    let env = create_idle_env();
    write_file(&env.root.join("user/config.toml"), "max-workers = 3\n");
    symlink(env.root.join("user/config.toml"), env.home.join("config/config.toml")).unwrap();
    symlink("..", env.home.join("watches/home")).unwrap();

    let restored = back_up_and_restore(&env);
    fs::remove_file(env.root.join("user/config.toml")).unwrap();

    assert_eq!(read_file(&restored.join("config/config.toml")), "max-workers = 3\n");
    assert_eq!(restored.join("watches/home").read_link().unwrap(), Path::new(".."));
}

#[test]
fn restore_rejects_an_archive_that_is_cut_between_entries() {
    let env = create_idle_env();
    env.run_qd("backup ../backup.tar");
    let archive = fs::read(env.root.join("backup.tar")).unwrap();
    fs::write(env.root.join("cut.tar"), &archive[..archive.len() - 1024]).unwrap();

    assert_contains(&env.run_qd_expect_error("--home ../restored restore ../cut.tar"), "truncated");
}

#[test]
fn restore_never_writes_through_a_symlink() {
    let env = create_idle_env();
    env.install_program(&tools::find_program("tar"));
    write_file(&env.root.join("user/victim"), "intact");
    // The first link is at a path that restore writes itself. The second is the parent of a later entry.
    env.run_shell(
        r#"mkdir -p ../links/state ../links/data ../files/data/out
        ln -s "$HOME/victim" ../links/state/notified
        ln -s "$HOME" ../links/data/out
        echo changed > ../files/data/out/victim"#,
    );
    for (archive, entries) in [
        ("first.tar", "-C ../links state/notified"),
        ("second.tar", "-C ../links data/out -C ../files data/out/victim"),
    ] {
        env.run_qd(&format!("backup ../{archive}"));
        env.run_shell(&format!("tar -rf ../{archive} {entries}"));

        assert_contains(
            &env.run_qd_expect_error(&format!("--home ../restored restore ../{archive}")),
            "not a valid backup",
        );
        assert_eq!(read_file(&env.root.join("user/victim")), "intact");
    }
}

#[test]
fn failed_watch_run_restores_modes_times_and_named_pipes() {
    let env = TestEnvironment::without_project();
    env.install_program(&tools::find_program("mkfifo"));
    env.write_watch(
        "probe",
        r#"# schedule: 0 0 29 2 *
        cd "$QD_WATCH_STATE"
        [ -e private ] && { rm -r private empty; exit 1; }
        mkdir -m 710 private empty; echo x > private/file; ln -s private/file link; mkfifo pipe"#,
    );
    env.run_qd("watch run probe");
    let expected = describe_tree(&env.home.join(WATCH_STATE));
    assert_eq!(expected.len(), 5);

    env.try_run_qd("watch run probe");

    assert_eq!(describe_tree(&env.home.join(WATCH_STATE)), expected);
}
