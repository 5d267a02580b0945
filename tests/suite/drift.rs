//! Generated files are as `scripts/generate.sh` would make them. `cluster::chart` does the same for deploy/.

use std::{fs, path::Path, process::Command};

use crate::support::{POSTERN, files_ending};

#[test]
fn the_crds_are_those_of_the_types() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let check = |file: &str, args: &[&str]| {
        let printed = Command::new(POSTERN).args(args).output().unwrap().stdout;
        assert!(fs::read(root.join(file)).ok() == Some(printed), "{file} is out of date; run scripts/generate.sh");
    };
    check("charts/postern/files/crds.yaml", &["crds"]);
    let definitions = postern::admission::definitions();
    for plural in definitions.iter().map(|definition| definition["spec"]["names"]["plural"].as_str().unwrap()) {
        check(&format!("crds/{plural}.yaml"), &["crds", plural]);
    }
    assert_eq!(fs::read_dir(root.join("crds")).unwrap().count(), definitions.len());
}

#[test]
fn the_dockerfile_copies_all_that_the_build_needs() {
    let (root, context) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let read = |file| fs::read_to_string(root.join(file)).unwrap();
    let (dockerfile, ignored) = (read("Dockerfile"), read(".dockerignore"));
    for copy in dockerfile.lines().filter_map(|line| line.strip_prefix("COPY ")).filter(|copy| !copy.starts_with("--"))
    {
        let (sources, target) = copy.rsplit_once(' ').unwrap();
        for source in sources.split(' ') {
            assert!(ignored.lines().any(|line| line == format!("!{source}")), ".dockerignore leaves out {source}");
            let copied = Command::new("cp").arg("-R").arg(root.join(source)).arg(context.path().join(target)).status();
            assert!(copied.unwrap().success());
        }
    }
    let mut cargo = Command::new(env!("CARGO"));
    let read = cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(&context);
    let read = read.output().unwrap();
    assert!(read.status.success(), "{}", String::from_utf8_lossy(&read.stderr));
    assert_includes_exist(&context.path().join("src"));
}

fn assert_includes_exist(folder: &Path) {
    let include = regex::Regex::new(r#"include_(?:str|bytes)!\(\s*(?:concat!\(\s*)?"([^"]+)""#).unwrap();
    for path in files_ending(folder, "rs") {
        for found in include.captures_iter(&fs::read_to_string(&path).unwrap()) {
            assert!(path.with_file_name(&found[1]).exists(), "{} includes {}", path.display(), &found[1]);
        }
    }
}
