//! `postern artifacts`.

use std::process::ExitCode;

use serde::Serialize;

use super::{
    Outcome, WrongUse, block_on,
    output::{Format, Output, line, safe},
};
use crate::{
    api::Code,
    operate::source::Source,
    schema::read_json,
    wire::blackboard::{Artifact, ArtifactPath, LIST_ALL, Listed, Listing, Page, READ_ANY},
};

#[derive(clap::Args)]
pub struct Args {
    /// The artifact to print. With `-o json` it is exactly as it was written.
    #[arg(conflicts_with_all = ["prefix", "schema"])]
    path: Option<String>,
    /// List only paths that start with this.
    #[arg(long, value_name = "TEXT")]
    prefix: Option<String>,
    /// List only artifacts of this schema.
    #[arg(long, value_name = "NAME")]
    schema: Option<String>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Row {
    namespace: String,
    #[serde(flatten)]
    listed: Listed,
}

pub fn run(args: Args) -> Outcome {
    match &args.path {
        Some(path) => block_on(show(&args, path.clone().try_into().map_err(|bad| WrongUse(format!("{bad}")))?))?,
        None => block_on(list(&args))?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn list(args: &Args) -> anyhow::Result<()> {
    let (prefix, schema) = (args.prefix.clone().unwrap_or_default(), args.schema.clone().unwrap_or_default());
    let mut rows = Vec::new();
    for log in &args.source.connect().await?.logs {
        let mut next = Some(String::new());
        while let Some(after) = next {
            let listing = Listing { prefix: prefix.clone(), schema: schema.clone(), after };
            let page: Page<Listed> = log.ask(LIST_ALL, &listing).await?;
            rows.extend(page.artifacts.into_iter().map(|listed| Row { namespace: log.namespace.clone(), listed }));
            next = page.next;
        }
    }
    args.output.list(&rows, ["NAMESPACE", "PATH", "SCHEMA", "PRODUCED BY", "BYTES", "WRITTEN"], |row| {
        let Listed { path, schema, produced_by, bytes, written, .. } = row.listed.clone();
        [row.namespace.clone(), path, schema, produced_by, bytes.to_string(), format!("{written:.0}")]
    })
}

async fn show(args: &Args, path: ArtifactPath) -> anyhow::Result<()> {
    let mut found = Vec::new();
    for log in &args.source.connect().await?.logs {
        match log.ledger.post::<Artifact>(READ_ANY, &path).await {
            Ok(artifact) => found.push(artifact.text),
            Err(refusal) if refusal.code == Code::NotFound => {}
            Err(refusal) => anyhow::bail!("can't read {path}: {}", refusal.exact_cause()),
        }
    }
    match &found[..] {
        [text] if args.output.format == Format::Json => line(text.trim_end()),
        [text] => line(&format!("{:#}", read_json(text.as_bytes())?).lines().map(safe).collect::<Vec<_>>().join("\n")),
        [] => anyhow::bail!("there is no artifact at {path}"),
        _ => anyhow::bail!("several namespaces have {path}; choose with -n"),
    }
}
