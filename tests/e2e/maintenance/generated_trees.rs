//! Backup then restore preserves generated directory trees.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::round_trip::{back_up_and_restore, create_idle_env, describe_tree};

const ROOTS: [&str; 2] = ["state/watches/probe/state", "data/_mate"];

#[derive(Debug, Clone)]
enum Node {
    File { mode: u32, content: Vec<u8> },
    Symlink { target: String },
    Directory { mode: u32, children: Tree },
}

type Tree = BTreeMap<Vec<u8>, Node>;

fn generate_name() -> impl Strategy<Value = Vec<u8>> {
    let lookalikes = ["seen.journal", "1.journal", "keeper.lock", "door", "sandbox", "services", "objects"];
    let unusual = ["a b", "-rf", "line\nbreak", "back\\slash", "...", "é", "PaxHeaders"];
    prop_oneof![
        select(lookalikes.to_vec()).prop_map(Vec::from),
        select(unusual.to_vec()).prop_map(Vec::from),
        (60..200usize).prop_map(|length| vec![b'n'; length]),
        // APFS rejects names that are not UTF-8.
        Just(if cfg!(target_os = "linux") { vec![0xff, 0xfe] } else { b"bytes".to_vec() }),
    ]
}

fn generate_tree() -> impl Strategy<Value = Tree> {
    let target = prop_oneof![
        select(vec![".", "..", "seen.journal", "a//b/./c/", "/nonexistent"]).prop_map(String::from),
        (48..54usize).prop_map(|count| "./".repeat(count)),
    ];
    let leaf = prop_oneof![
        (select(vec![0o400, 0o600, 0o644, 0o755]), vec(any::<u8>(), 0..600))
            .prop_map(|(mode, content)| Node::File { mode, content }),
        target.prop_map(|target| Node::Symlink { target }),
    ];
    let node = leaf.prop_recursive(3, 16, 4, |node| {
        (select(vec![0o500, 0o700, 0o755, 0o1777]), btree_map(generate_name(), node, 0..4))
            .prop_map(|(mode, children)| Node::Directory { mode, children })
    });
    btree_map(generate_name(), node, 0..6)
}

fn write_tree(directory: &Path, tree: &Tree) {
    fs::create_dir_all(directory).unwrap();
    for (name, node) in tree {
        let path = directory.join(OsStr::from_bytes(name));
        match node {
            Node::Symlink { target } => symlink(target, &path).unwrap(),
            Node::File { mode, content } => {
                fs::write(&path, content).unwrap();
                fs::set_permissions(&path, Permissions::from_mode(*mode)).unwrap();
            }
            Node::Directory { mode, children } => {
                write_tree(&path, children);
                fs::set_permissions(&path, Permissions::from_mode(*mode)).unwrap();
            }
        }
    }
}

#[test]
fn backup_then_restore_preserves_generated_trees() {
    let env = create_idle_env();
    let config = Config {
        cases: 24,
        max_shrink_iters: 50,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&generate_tree(), |tree| {
        for root in ROOTS {
            qd_system::files::remove_directory(&env.home.join(root)).unwrap();
            write_tree(&env.home.join(root), &tree);
        }
        let restored = back_up_and_restore(&env);
        for root in ROOTS {
            prop_assert_eq!(describe_tree(&restored.join(root)), describe_tree(&env.home.join(root)));
        }
        Ok(())
    });
    result.unwrap();
}
