//! Turns the formats in which capabilities are published into Skills.

mod folder;
mod mcp;

use std::sync::LazyLock;

use anyhow::{Context, anyhow, bail};
pub use folder::{Files, from_folder};
pub use mcp::tool_list;
use regex::Regex;
use serde_json::Value;

use super::{scan, secrets, tools};
use crate::{
    api::{Skill, SkillSpec, slug},
    schema::read_json,
};

const LONGEST_NAME: usize = 63;

#[derive(Debug)]
pub struct Imported {
    pub skill: Skill,
    /// In a folder, the file that the manifest is from.
    pub manifest_file: Option<String>,
    /// Whether the manifest has the lines of its file.
    pub verbatim: bool,
    /// Where a literal secret was dropped.
    pub dropped: Vec<String>,
}

/// Reads a `SKILL.md`, or any of the JSON formats. `name` serves where the format has none.
pub fn from_file(name: &str, bytes: &[u8]) -> anyhow::Result<Vec<Imported>> {
    let text = text_of(bytes)?;
    if !text.trim_start().starts_with(['{', '[', '/']) {
        return Ok(vec![folder::agent_skill(name, text, Files::new())?]);
    }
    let found = from_json(name, &config(text)?)?;
    if found.is_empty() {
        bail!("it lists no server");
    }
    Ok(found)
}

impl Imported {
    /// Where the format declares no tools, those that its text names are declared for it.
    fn new(name: &str, mut spec: SkillSpec, declares_tools: bool, mut dropped: Vec<String>) -> Self {
        let files = spec.files.iter_mut().map(|(path, text)| (path.as_str(), text));
        for (place, text) in [("the manifest", &mut spec.manifest)].into_iter().chain(files) {
            dropped.extend(secrets::drop_from_text(text).then(|| place.to_owned()));
        }
        if !declares_tools {
            let named = scan::texts(&spec).flat_map(|(_, text)| tools::named_in(text));
            let found: Vec<_> = named.map(|(tool, _)| tool.to_owned()).collect();
            spec.allowed_tools.extend(found.into_iter().chain(spec.tools.clone()));
        }
        for list in [&mut spec.tools, &mut spec.allowed_tools, &mut spec.servers, &mut spec.scopes.network] {
            list.sort();
            list.dedup();
        }
        let mut name = slug(name, LONGEST_NAME);
        if super::builtin::named(&name).is_some() {
            name = slug(&format!("{name}-{}", spec.kind), LONGEST_NAME);
        }
        Self { skill: Skill::new(&name, spec), manifest_file: None, verbatim: false, dropped }
    }
}

fn from_json(name: &str, value: &Value) -> anyhow::Result<Vec<Imported>> {
    let is_tool = |item: &Value| item["name"].is_string() && item.get("inputSchema").is_some();
    let is_entry = |item: &Value| {
        let marks = ["packages", "remotes", "version_detail"].iter().any(|key| item.get(key).is_some());
        item["name"].as_str().is_some_and(|name| marks || name.contains('/'))
    };
    let list = |items: &[Value]| {
        let entries = items.iter().map(|item| item.get("server").unwrap_or(item));
        match entries.clone().position(|entry| !is_entry(entry)) {
            Some(n) => bail!("item {n} is neither a tool with an inputSchema nor a registry's entry with a name"),
            None => Ok(entries.map(mcp::registry_entry).collect()),
        }
    };
    let listed = value.get("result").unwrap_or(value).get("tools").and_then(Value::as_array);
    match (listed, value) {
        (Some(tools), _) => Ok(vec![tool_list(name, tools)?]),
        (_, Value::Array(items)) if items.first().is_some_and(is_tool) => Ok(vec![tool_list(name, items)?]),
        (_, Value::Array(items)) => list(items),
        _ if let Some(items) = value["servers"].as_array() => list(items),
        _ if is_entry(value) => Ok(vec![mcp::registry_entry(value)]),
        _ if is_entry(&value["server"]) => Ok(vec![mcp::registry_entry(&value["server"])]),
        _ if value["name"].is_string() => Ok(vec![folder::plugin(name, value.clone(), Files::new())?]),
        _ => mcp::configured(value),
    }
}

fn text_of(bytes: &[u8]) -> anyhow::Result<&str> {
    let text = str::from_utf8(bytes).map_err(|_| anyhow!("it is not UTF-8 text; save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}'))
}

/// JSON, with the comments and final commas that editors' settings may have.
fn config(text: &str) -> anyhow::Result<Value> {
    static EXTRAS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"//.*|/\*(?s:.*?)\*/", r",(\s*[}\]])"]
            .map(|extra| Regex::new(&format!(r#"("(?:\\.|[^"\\])*")|{extra}"#)).expect("the pattern is valid"))
    });
    let [comments, final_commas] = &*EXTRAS;
    let bare = comments.replace_all(text, |found: &regex::Captures<'_>| match found.get(1) {
        Some(string) => string.as_str().to_owned(),
        None => found[0].matches('\n').collect(),
    });
    read_json(final_commas.replace_all(&bare, "$1$2").as_bytes()).context("it is not valid JSON")
}

/// A configuration as a manifest: without its secrets, or the links that only a catalogue shows.
fn manifest_of(mut value: Value, dropped: &mut Vec<String>) -> (Value, String) {
    const CATALOGUE_LINKS: [&str; 7] = ["$schema", "repository", "websiteUrl", "homepage", "icons", "icon", "author"];
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, _| !CATALOGUE_LINKS.contains(&name.as_str()));
    }
    secrets::drop_from_config(&mut value, "", false, dropped);
    let text = format!("{value:#}\n");
    (value, text)
}
