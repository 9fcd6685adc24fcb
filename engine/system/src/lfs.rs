//! The layout of a Git LFS object store.

use std::path::{Path, PathBuf};

/// Returns whether `name` is an object id, which is a hexadecimal SHA-256 hash.
pub fn is_object_id(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Returns the path of object `name` in `store`: object `abcd…` is at `objects/ab/cd/abcd…`.
pub fn object_path(store: &Path, name: &str) -> PathBuf {
    // `store` may be a symlink whose target does not exist yet.
    let store = store.read_link().unwrap_or_else(|_| store.to_owned());
    store.join("objects").join(&name[..2]).join(&name[2..4]).join(name)
}
