//! `postern action import`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, anyhow};
use serde_json::{Value, json};

use super::{
    Outcome, WrongUse,
    output::{self, Format, Output, safe, tell},
    yaml,
};
use crate::{
    api::API_VERSION,
    policy::action::{Action, openapi},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Draft Actions from operations of an OpenAPI 3 description. With none chosen, list them.
    Import(Import),
}

#[derive(clap::Args)]
pub struct Import {
    /// The description, in JSON or YAML. `-` is stdin.
    file: PathBuf,
    /// An operationId, or `METHOD PATH`. Repeat it for more.
    #[arg(long = "operation", value_name = "ID")]
    operations: Vec<String>,
    /// The API's base URL, in place of the description's first server.
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// The Credential that the drafts name.
    #[arg(long, value_name = "NAME")]
    credential: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub fn run(Command::Import(args): Command) -> Outcome {
    let unusable = || format!("can't use {}", args.file.display());
    // A YAML reader takes JSON too, and this one takes the bare numbers that statuses are keyed by.
    let document: serde_yaml::Value = yaml::read(&args.file, "YAML or JSON")?;
    let document: Value = serde_json::to_value(document).with_context(unusable)?;
    let operations = openapi::operations(&document).map_err(|why| anyhow!(why)).with_context(unusable)?;
    if args.operations.is_empty() {
        let listed = operations.iter().map(|it| json!({"operation": it.id, "method": it.method, "path": it.path}));
        let row = |it: &Value| ["operation", "method", "path"].map(|key| it[key].as_str().unwrap_or_default().into());
        args.output.list(&listed.collect::<Vec<_>>(), ["OPERATION", "METHOD", "PATH"], row)?;
        return Ok(ExitCode::SUCCESS);
    }
    let (mut drafts, mut admissible) = (Vec::new(), true);
    for id in &args.operations {
        let operation = operations.iter().find(|it| it.id == *id || format!("{} {}", it.method, it.path) == *id);
        let missing = || WrongUse(format!("there is no operation {id}; leave out --operation to list them"));
        let drafted = operation.ok_or_else(missing)?.draft(args.server.as_deref(), args.credential.as_deref());
        let (spec, mut notes) = drafted.map_err(|why| anyhow!("can't draft {id}: {}", safe(&why)))?;
        let checked = Action::compile(spec.clone());
        admissible &= checked.is_ok();
        notes.extend(checked.map_or_else(|problems| problems.0, |it| it.warnings).iter().map(ToString::to_string));
        notes.iter().for_each(|note| tell(format_args!("{id}: {}", safe(note))));
        let metadata = json!({"name": spec.tool.replace('_', "-")});
        drafts.push(json!({"apiVersion": API_VERSION, "kind": "Action", "metadata": metadata, "spec": spec}));
    }
    match args.output.format {
        Format::Text => output::documents(&drafts)?,
        Format::Json => args.output.print(&drafts, String::new)?,
    }
    Ok(if admissible { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
