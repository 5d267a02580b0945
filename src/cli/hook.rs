//! `postern hook`. It always exits with 0, since a coding agent reads a hook's output only then.

use std::{
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use serde::Deserialize;
use serde_json::json;

use super::{
    Outcome,
    artifact_files::{BLACKBOARD_FOLDER, Schemas, check_file, is_artifact_file},
    output::line,
};

/// An event repeats the file's text, and its text before an edit.
const LARGEST_EVENT: u64 = 64 << 20;
/// Bytes of violations. Claude Code shows the model at most 10,000 characters.
const ROOM: usize = 9_000;

#[derive(clap::Args)]
pub struct Args {
    /// The folder under which .json files are artifacts.
    #[arg(long, env = "POSTERN_BLACKBOARD", default_value = BLACKBOARD_FOLDER, value_name = "DIR")]
    blackboard: PathBuf,
    #[command(flatten)]
    schemas: Schemas,
}

#[derive(Deserialize)]
struct Event {
    #[serde(default)]
    cwd: PathBuf,
    #[serde(default)]
    tool_input: ToolInput,
}

#[derive(Default, Deserialize)]
struct ToolInput {
    file_path: Option<PathBuf>,
}

pub fn run(args: Args) -> Outcome {
    let answer = match advice(&args) {
        Ok(None) => return Ok(ExitCode::SUCCESS),
        Ok(Some(advice)) => {
            json!({"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": advice}})
        }
        // This one is shown to the person, who alone can fix it.
        Err(error) => json!({"systemMessage": format!("postern hook checked nothing: {error:#}")}),
    };
    line(&answer.to_string())?;
    Ok(ExitCode::SUCCESS)
}

fn advice(args: &Args) -> anyhow::Result<Option<String>> {
    let input = BufReader::new(io::stdin().take(LARGEST_EVENT));
    let event: Event = serde_json::from_reader(input).context("stdin is not a PostToolUse event")?;
    let Some(named) = event.tool_input.file_path else { return Ok(None) };
    let file = event.cwd.join(&named);
    if !is_artifact_file(&file) || !is_under(&file, &args.blackboard, &event.cwd) {
        return Ok(None);
    }
    let Some(rejection) = check_file(&args.schemas.load()?, &file) else { return Ok(None) };
    let mut text = rejection.about(named.display());
    if text.len() > ROOM {
        text.truncate(text.floor_char_boundary(ROOM));
        text.push_str("... and more.");
    }
    Ok(Some(format!("{text}\nFix the artifact and write it again.")))
}

/// The agent may have changed its directory since it started, so a relative `folder` is tried from each above the file.
fn is_under(file: &Path, folder: &Path, cwd: &Path) -> bool {
    let Some(parent) = file.parent().and_then(|parent| parent.canonicalize().ok()) else { return false };
    let leads_to_file = |base: &Path| base.join(folder).canonicalize().is_ok_and(|folder| parent.starts_with(folder));
    leads_to_file(cwd) || file.ancestors().any(leads_to_file)
}
