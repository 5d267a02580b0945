//! The modules depend on each other as the table in docs/architecture.md says.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use regex::Regex;

use crate::support::files_ending;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn no_module_imports_one_above_it_and_no_role_another() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let table = page.split_once("## The source").unwrap().1.lines().filter(|line| line.starts_with("| `"));
    let rows = table.map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2));
    let layer: BTreeMap<_, _> = rows.enumerate().flat_map(|(n, row)| row.map(move |module| (module, n))).collect();
    let imports = imports();
    assert_eq!(Vec::from_iter(imports.keys()), Vec::from_iter(layer.keys()), "the table lists every module");
    for (module, imported) in &imports {
        let own = layer[module.as_str()];
        let highest = if own == layer["sidecar"] { own + 1 } else { own };
        for other in imported {
            assert!(layer[other.as_str()] >= highest, "{module} imports {other}");
        }
    }
}

#[test]
fn no_modules_import_each_other() {
    let mut left = imports();
    while let Some((lowest, _)) = left.iter().find(|(_, imported)| imported.iter().all(|it| !left.contains_key(it))) {
        left.remove(&lowest.clone());
    }
    assert!(left.is_empty(), "there is a cycle among these: {left:?}");
}

/// For each top-level module, the others that it names outside its tests.
fn imports() -> BTreeMap<String, BTreeSet<String>> {
    let source = Path::new(ROOT).join("src");
    let [single, list, inner] =
        [r"\bcrate::(\w+)", r"use crate::\{([^;]*)\};", r"\{[^{}]*\}"].map(|it| Regex::new(it).unwrap());
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for file in files_ending(&source, "rs") {
        let path = file.strip_prefix(&source).unwrap().with_extension("");
        let module = path.iter().next().unwrap().to_str().unwrap().to_owned();
        if module == "lib" || module == "main" || path.iter().any(|part| part == "tests") {
            continue;
        }
        let text = fs::read_to_string(&file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let mut named: Vec<_> = single.captures_iter(code).map(|found| found[1].to_owned()).collect();
        for mut items in list.captures_iter(code).map(|found| found[1].to_owned()) {
            while inner.is_match(&items) {
                items = inner.replace_all(&items, "").into();
            }
            named.extend(items.split(',').map(|item| item.split("::").next().unwrap().trim().to_owned()));
        }
        named.retain(|other| !other.is_empty() && *other != module);
        imports.entry(module).or_default().extend(named);
    }
    imports
}
