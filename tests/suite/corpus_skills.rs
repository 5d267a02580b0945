//! Published skills and MCP files. All are benign, so they measure false alarms.

use std::path::PathBuf;

use postern::admission::check_resource;
use serde_json::Value;

use crate::{
    skill_files::{json_of, skill},
    support::files_under,
};

#[test]
#[ignore = "corpus suite: needs POSTERN_CORPUS"]
fn every_published_file_imports_without_an_injection_finding() {
    let corpus = PathBuf::from(std::env::var_os("POSTERN_CORPUS").expect("POSTERN_CORPUS is set"));
    let skills: Vec<_> =
        files_under(&corpus.join("skills")).iter().map(|file| file.parent().unwrap().to_owned()).collect();
    let others = files_under(&corpus.join("mcp"));
    assert!(skills.len() >= 60 && others.len() >= 44);
    let scratch = tempfile::tempdir().unwrap();
    for path in skills.iter().chain(&others).map(|path| path.to_str().unwrap()) {
        let listed = |value: Value| value.as_array().cloned().unwrap_or(vec![value]);
        let imported = skill(scratch.path(), &["import", path]);
        assert!(imported.status.success(), "{}", String::from_utf8_lossy(&imported.stderr));
        std::fs::write(scratch.path().join("imported.yaml"), imported.stdout).unwrap();
        for document in postern::objects::manifest::read(&[scratch.path().join("imported.yaml")]).unwrap() {
            assert_eq!(check_resource(&document.value).problems, [], "{path}");
        }
        let reports = json_of(&skill(scratch.path(), &["scan", path, "-o", "json"]));
        assert_eq!(reports, json_of(&skill(scratch.path(), &["scan", "imported.yaml", "-o", "json"])), "{path}");
        for finding in listed(reports).iter().flat_map(|report| report["findings"].as_array().unwrap()) {
            assert_ne!(finding["kind"], "prompt_injection", "{path}: {finding}");
        }
    }
}
