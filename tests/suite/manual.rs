//! The manual's links lead somewhere, and its page on the command has every subcommand and flag.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use regex::Regex;

use crate::support::{POSTERN, files_ending};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let top = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"].map(|name| Path::new(ROOT).join(name));
    for page in pages().into_iter().chain(top) {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let is_there = target.exists() && found.get(2).is_none_or(|anchor| has_heading(&target, anchor.as_str()));
            assert!(is_there, "{}: {}", page.display(), &found[0]);
        }
    }
}

#[test]
fn the_readme_leads_to_every_page() {
    let readme = fs::read_to_string(Path::new(ROOT).join("README.md")).unwrap();
    for page in pages() {
        let link = format!("(docs/{})", page.file_name().unwrap().display());
        assert!(readme.contains(&link), "README.md has no {link}");
    }
}

#[test]
fn the_command_s_page_has_the_subcommands_and_flags_of_its_help() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/cli.md")).unwrap();
    let flag = Regex::new(r"--[a-z][a-z-]+").unwrap();
    let (mut commands, mut flags) = (vec![String::new()], BTreeSet::new());
    while let Some(command) = commands.pop() {
        assert!(page.contains(&format!("`{}", command.trim())), "docs/cli.md lacks {command}");
        let help = Command::new(POSTERN).args(command.split_whitespace()).arg("-h").output().unwrap().stdout;
        let help = String::from_utf8(help).unwrap();
        let options = help.lines().filter(|line| line.trim_start().starts_with('-'));
        flags.extend(options.filter_map(|line| flag.find(line)).map(|found| found.as_str().to_owned()));
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        commands.extend(names.map(|name| format!("{command} {name}")));
    }
    let documented: BTreeSet<_> = flag.find_iter(&page).map(|found| found.as_str().to_owned()).collect();
    let differing: Vec<_> = flags.symmetric_difference(&documented).collect();
    assert!(differing.is_empty(), "only one of docs/cli.md and the help has {differing:?}");
}

fn pages() -> Vec<PathBuf> {
    files_ending(&Path::new(ROOT).join("docs"), "md")
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let text = fs::read_to_string(page).unwrap();
    let mut headings = text.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    let is_dropped = |letter: char| !letter.is_alphanumeric() && !" -_".contains(letter);
    headings.any(|(_, heading)| heading.to_lowercase().replace(is_dropped, "").replace(' ', "-") == anchor)
}
