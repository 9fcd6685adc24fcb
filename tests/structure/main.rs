//! Checks that the top-level modules of each crate form layers: no two import each other, even indirectly.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use petgraph::algo::tarjan_scc;
use petgraph::graph::DiGraph;
use syn::visit::{self, Visit};

/// Collects the first segment below the crate root of every path in a file, outside `#[cfg(test)]` modules.
struct RootImports {
    /// How many `super` segments lead from the current module to the crate root.
    depth: usize,
    names: Vec<String>,
}

impl RootImports {
    fn add_path(&mut self, segments: &[String]) {
        let super_count = segments.iter().take_while(|segment| *segment == "super").count();
        let name = if segments[0] == "crate" {
            segments.get(1)
        } else if super_count == self.depth {
            segments.get(super_count)
        } else {
            None
        };
        self.names.extend(name.cloned());
    }
}

impl Visit<'_> for RootImports {
    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if !module.attrs.iter().any(is_cfg_test) {
            self.depth += 1;
            visit::visit_item_mod(self, module);
            self.depth -= 1;
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        for path in flatten_use_tree(&item.tree) {
            self.add_path(&path);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments: Vec<String> = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        self.add_path(&segments);
        visit::visit_path(self, path);
    }
}

fn is_cfg_test(attribute: &syn::Attribute) -> bool {
    attribute.path().is_ident("cfg") && attribute.parse_args::<syn::Ident>().is_ok_and(|name| name == "test")
}

fn flatten_use_tree(tree: &syn::UseTree) -> Vec<Vec<String>> {
    match tree {
        syn::UseTree::Path(path) => {
            let mut paths = flatten_use_tree(&path.tree);
            for segments in &mut paths {
                segments.insert(0, path.ident.to_string());
            }
            paths
        }
        syn::UseTree::Name(syn::UseName { ident }) | syn::UseTree::Rename(syn::UseRename { ident, .. }) => {
            vec![vec![ident.to_string()]]
        }
        syn::UseTree::Glob(_) => vec![vec!["*".to_owned()]],
        syn::UseTree::Group(group) => group.items.iter().flat_map(flatten_use_tree).collect(),
    }
}

fn parse_file(path: &Path) -> syn::File {
    let source = fs::read_to_string(path).expect("the source file is readable");
    syn::parse_file(&source).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn list_entries(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).expect("the directory exists");
    entries.map(|entry| entry.expect("the directory is readable").path()).collect()
}

/// Returns the names that the file or directory `path`, a module at `depth`, takes from the crate root.
fn collect_root_imports(path: &Path, depth: usize) -> Vec<String> {
    if path.is_dir() {
        let mut names = Vec::new();
        for entry in list_entries(path) {
            let entry_depth = if entry.ends_with("mod.rs") { depth } else { depth + 1 };
            names.extend(collect_root_imports(&entry, entry_depth));
        }
        return names;
    }
    let mut imports = RootImports { depth, names: Vec::new() };
    if path.extension().is_some_and(|extension| extension == "rs") {
        imports.visit_file(&parse_file(path));
    }
    imports.names
}

/// Maps each name that `root_file` imports or re-exports to the module that defines it.
fn collect_reexports(root_file: &Path) -> BTreeMap<String, String> {
    let mut modules = BTreeMap::new();
    for item in parse_file(root_file).items {
        let syn::Item::Use(item) = item else { continue };
        for mut path in flatten_use_tree(&item.tree) {
            path.retain(|segment| segment != "self" && segment != "crate");
            if let [module, .., name] = &path[..] {
                modules.insert(name.clone(), module.clone());
            }
        }
    }
    modules
}

/// Returns each set of top-level modules that import one another in the crate at `root_file`.
fn find_cycles(root_file: &Path) -> Vec<BTreeSet<String>> {
    let reexports = collect_reexports(root_file);
    let mut graph = DiGraph::<String, ()>::new();
    let mut nodes = BTreeMap::new();
    for entry in list_entries(root_file.parent().expect("a file has a parent")) {
        if entry == root_file {
            continue;
        }
        let module = entry.file_stem().expect("an entry has a name").to_string_lossy();
        for name in collect_root_imports(&entry, 1) {
            let imported = reexports.get(&name).unwrap_or(&name);
            let [from, to] = [&*module, imported]
                .map(|name| *nodes.entry(name.to_owned()).or_insert_with(|| graph.add_node(name.to_owned())));
            graph.update_edge(from, to, ());
        }
    }
    let mut cycles = Vec::new();
    for component in tarjan_scc(&graph) {
        if component.len() > 1 {
            cycles.push(component.into_iter().map(|node| graph[node].clone()).collect());
        }
    }
    cycles
}

#[test]
fn no_crate_has_a_module_cycle() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut cycles = BTreeMap::new();
    for directory in list_entries(&workspace.join("engine")).into_iter().chain([workspace.join("state")]) {
        let root_file = directory.join(if directory.ends_with("cli") { "main.rs" } else { "src/lib.rs" });
        cycles.insert(directory, find_cycles(&root_file));
    }
    cycles.retain(|_, crate_cycles| !crate_cycles.is_empty());
    assert!(cycles.is_empty(), "these modules import one another: {cycles:#?}");
}

#[test]
fn cycle_through_a_reexport_and_a_submodule_is_found() {
    let directory = tempfile::tempdir().unwrap();
    let files = [
        ("lib.rs", "mod high; mod low; mod other; pub use self::high::Engine;"),
        ("high.rs", "use super::{low, other};"),
        ("low/mod.rs", "mod inner;"),
        ("low/inner.rs", "fn start(_: crate::Engine) {}"),
        ("other.rs", "#[cfg(test)] mod tests { use crate::high; }"),
    ];
    fs::create_dir(directory.path().join("low")).unwrap();
    for (name, source) in files {
        fs::write(directory.path().join(name), source).unwrap();
    }
    assert_eq!(
        find_cycles(&directory.path().join("lib.rs")),
        [BTreeSet::from(["high".to_owned(), "low".to_owned()])]
    );
}
