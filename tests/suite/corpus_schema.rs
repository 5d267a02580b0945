//! The official JSON Schema test suite, and the public originals of the built-in schemas.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use postern::schema::{Catalog, Documents, FILE_SUFFIX, Schema, Sources, read_json};
use serde_json::Value;

use crate::support::{POSTERN, files_under};

/// Each has one case in format.json that expects a malformed value to pass. Postern refuses those values.
const FORMATS_EXPECTED_TO_BE_IGNORED: &str = "email idn-email regex ipv4 ipv6 idn-hostname hostname date date-time \
    time json-pointer relative-json-pointer iri iri-reference uri uri-reference uri-template uuid duration";

#[test]
#[ignore = "corpus suite: needs POSTERN_CORPUS"]
fn gives_the_json_schema_suites_verdicts() {
    let remotes = corpus("json-schema-suite/remotes");
    let address = |path: &Path| format!("http://localhost:1234/{}", path.strip_prefix(&remotes).unwrap().display());
    let known: Documents = files_under(&remotes).iter().map(|path| (address(path), read(path).into())).collect();
    let (mut agreed, mut asserted, mut failures) = (0, Vec::new(), Vec::new());
    for path in files_under(&corpus("json-schema-suite/tests/draft2020-12")) {
        for group in read(&path).as_array().unwrap() {
            let place = format!("{}: {}", path.display(), group["description"]);
            let compiled = Schema::compile_among(&group["schema"], &known);
            let Ok(schema) = compiled.map_err(|error| failures.push(format!("{place}: {error}"))) else { continue };
            for case in group["tests"].as_array().unwrap() {
                let valid = schema.is_valid(&case["data"]);
                assert_eq!(schema.violations(&case["data"]).is_empty(), valid, "{place}");
                if case["valid"] == valid {
                    agreed += 1;
                } else if path.ends_with("format.json") && !valid && case["data"].is_string() {
                    asserted.push(group["schema"]["format"].as_str().unwrap().to_owned());
                } else {
                    failures.push(format!("{place}: {}", case["description"]));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert_eq!(asserted.join(" "), FORMATS_EXPECTED_TO_BE_IGNORED);
    assert_eq!(agreed + asserted.len(), 1299);
}

#[test]
#[ignore = "corpus suite: needs POSTERN_CORPUS"]
fn the_built_in_schemas_accept_exactly_what_the_originals_do() {
    let name = |path: &Path| path.file_name().unwrap().to_str().unwrap().strip_suffix(FILE_SUFFIX).unwrap().to_owned();
    let originals: Sources =
        files_under(&corpus("foundry/schemas")).iter().map(|at| (name(at), read(at).into())).collect();
    let (ours, theirs) = (Catalog::default(), Catalog::new(&originals));
    assert!(ours.names().eq(originals.keys()));
    for (name, original) in &originals {
        assert_eq!(ours.breaks(name, original), [""; 0]);
        let mut own = Value::clone(ours.source(name).unwrap());
        own["$id"] = original["$id"].clone();
        assert_eq!(theirs.breaks(name, &own), [""; 0]);
    }
}

#[test]
#[ignore = "corpus suite: needs POSTERN_CORPUS"]
fn doctor_says_the_same_of_the_examples_with_our_schemas_and_the_originals() {
    for (folder, summary) in
        [("valid", "10 artifacts checked, 0 invalid\n"), ("invalid", "2 artifacts checked, 2 invalid\n")]
    {
        let mut doctor = Command::new(POSTERN);
        let ours = doctor.arg("doctor").arg(corpus("foundry").join(folder)).output().unwrap();
        assert_eq!(doctor.arg("--schemas").arg(corpus("foundry/schemas")).output().unwrap(), ours);
        assert!(ours.stdout.ends_with(summary.as_bytes()), "{ours:?}");
    }
}

fn corpus(folder: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("POSTERN_CORPUS").expect("POSTERN_CORPUS names the corpus folder")).join(folder)
}

fn read(path: &Path) -> Value {
    read_json(&fs::read(path).unwrap()).unwrap()
}
