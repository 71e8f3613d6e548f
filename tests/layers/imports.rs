//! Reads which of a folder's modules name each other, in `use` or in any other path.
//!
//! A module is a file or a folder with all that it holds. Unit tests do not count.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// For each module, the modules beside it that it names, each with a file that does.
type Imports = BTreeMap<String, BTreeMap<String, PathBuf>>;

/// Asserts that every module of a folder is in one of the layers, and imports only from earlier
/// ones. `root` is the crate's source folder, and `folder` lies within it or is empty.
#[track_caller]
pub fn assert_layers(root: &str, folder: &str, layers: &[&str]) {
    let level = |module: &str| {
        let level = layers.iter().position(|layer| layer.split(' ').any(|name| name == module));
        level.unwrap_or_else(|| panic!("`{module}` is in no layer"))
    };
    let mut faults = Vec::new();
    for (module, imported) in imports(root, folder) {
        let own = level(&module);
        let upward = imported.iter().filter(|(other, _)| level(other) >= own);
        faults.extend(upward.map(|(other, file)| format!("{} imports {other}", file.display())));
    }
    assert!(faults.is_empty(), "imports must lead to a lower layer:\n{}", faults.join("\n"));
}

/// The same, for modules that may stand in any order.
#[track_caller]
pub fn assert_no_cycle(root: &str, folder: &str) {
    let mut left = imports(root, folder);
    let is_outside_cycles = |module: &String, left: &Imports| {
        !left[module].keys().any(|other| left.contains_key(other))
            || !left.values().any(|imported| imported.contains_key(module))
    };
    while let Some(module) = left.keys().find(|module| is_outside_cycles(module, &left)).cloned() {
        left.remove(&module);
    }
    let edges = left.values().flatten();
    let edges = edges.filter(|(other, _)| left.contains_key(*other));
    let edges = edges.map(|(other, file)| format!("\n{} imports {other}", file.display()));
    assert!(left.is_empty(), "these imports form a circle:{}", edges.collect::<String>());
}

fn imports(root: &str, folder: &str) -> Imports {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(root);
    let parent = module_path(Path::new(folder));
    let mut imports = Imports::new();
    for entry in walkdir::WalkDir::new(root.join(folder)).into_iter().map(Result::unwrap) {
        let file = entry.path().strip_prefix(&root).unwrap();
        let here = module_path(file);
        let Some(module) = here.get(parent.len()) else { continue };
        if file.extension() != Some("rs".as_ref()) || file.ends_with("tests.rs") {
            continue;
        }
        let text = std::fs::read_to_string(entry.path()).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let mut named = Vec::new();
        find_paths(code.parse().unwrap(), &here, &[], &mut named);
        let named = named.iter().filter_map(|path| path.strip_prefix(&parent[..])?.first());
        let others = named.filter(|other| *other != module).map(|it| (it.clone(), file.into()));
        imports.entry(module.clone()).or_default().extend(others);
    }
    // The other names are the parent's own items.
    let modules: Vec<_> = imports.keys().cloned().collect();
    imports.values_mut().for_each(|named| named.retain(|other, _| modules.contains(other)));
    imports
}

fn module_path(file: &Path) -> Vec<String> {
    let names = file.with_extension("");
    let names = names.iter().map(|name| name.to_str().unwrap().to_owned());
    names.filter(|name| !["mod", "lib", "main"].contains(&name.as_str())).collect()
}

/// Collects paths, each from the crate's root. `prefix` is what precedes the braces around `tokens`.
fn find_paths(tokens: TokenStream, here: &[String], prefix: &[String], out: &mut Vec<Vec<String>>) {
    let start = || (!prefix.is_empty()).then(|| prefix.to_vec());
    // A path under way begins with `crate`, and `colons` counts those since its last name.
    let (mut path, mut colons) = (start(), 2);
    for token in tokens {
        let continued = path.take().filter(|_| colons == 2 || is_punct(&token, ':'));
        match &token {
            TokenTree::Ident(name) => {
                let own = || [&["crate".to_owned()], here].concat();
                path = match name.to_string().as_str() {
                    "crate" => Some(vec!["crate".to_owned()]),
                    "super" => Some(without_last(continued.unwrap_or_else(own))),
                    name => continued.map(|path| [path, vec![name.to_owned()]].concat()),
                };
                out.extend(path.iter().filter_map(|path| Some(path.get(1..)?.to_vec())));
                colons = 0;
            }
            TokenTree::Group(group) => {
                let prefix = continued.filter(|_| group.delimiter() == Delimiter::Brace);
                find_paths(group.stream(), here, &prefix.unwrap_or_default(), out);
            }
            _ if is_punct(&token, ':') => (path, colons) = (continued, colons + 1),
            _ if is_punct(&token, ',') => (path, colons) = (start(), 2),
            _ => {}
        }
    }
}

fn without_last(mut path: Vec<String>) -> Vec<String> {
    path.pop();
    path
}

fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

#[test]
fn paths_are_found_in_every_spelling() {
    let code = "use super::super::{a::{B, c}, d}; // crate::no\n\
                pub(crate) fn f(x: crate::e::F) { g(\"crate::no\", super::h()) }";
    let (here, mut paths) = (["top", "inner", "file"].map(String::from), Vec::new());
    find_paths(code.parse().unwrap(), &here, &[], &mut paths);
    let paths: Vec<_> = paths.iter().map(|path| path.join("::")).collect();
    for wanted in ["top::a::B", "top::a::c", "top::d", "e::F", "top::inner::h"] {
        assert!(paths.iter().any(|path| path == wanted), "{wanted} is not among {paths:?}");
    }
    assert!(!paths.iter().any(|path| path.contains("no") || path.ends_with("f")), "{paths:?}");
}
