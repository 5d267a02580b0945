//! `postern doctor`.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use serde::Serialize;

use super::{
    Outcome, WrongUse,
    artifact_files::{BLACKBOARD_FOLDER, Checked, Schemas, check_file, is_artifact_file},
    block_on,
    output::{Output, safe},
};
use crate::{
    api::count,
    operate::{source::Source, target::Target},
    schema::Rejection,
    wire::blackboard::{Page, SWEEP, Swept},
};

const LIVE_FLAGS: [&str; 6] = ["blackboard", "state", "kubeconfig", "context", "namespace", "all_namespaces"];

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("live").multiple(true).args(LIVE_FLAGS))]
pub struct Args {
    /// The folder, whose .json files are checked at any depth.
    #[arg(default_value = BLACKBOARD_FOLDER, value_name = "DIR", conflicts_with = "live")]
    folder: PathBuf,
    /// Check the ledger's blackboard, against the published schemas. --state, -n and the like imply it.
    #[arg(long)]
    blackboard: bool,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    schemas: Schemas,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
struct Report {
    checked: usize,
    invalid: Vec<Checked>,
}

pub fn run(args: Args) -> Outcome {
    let Target { state, kubeconfig, context, namespace, all_namespaces } = &args.source.target;
    let names_cluster = kubeconfig.is_some() || context.is_some() || namespace.is_some() || *all_namespaces;
    let is_live = args.blackboard || state.is_some() || names_cluster;
    let report = if is_live { block_on(sweep_blackboard(&args.source))? } else { sweep_folder(&args)? };
    args.output.print(&report, || report.text())?;
    Ok(ExitCode::from(u8::from(!report.invalid.is_empty())))
}

fn sweep_folder(args: &Args) -> anyhow::Result<Report> {
    let wrong_use = |error: anyhow::Error| WrongUse(format!("{error:#}"));
    let catalog = args.schemas.load().map_err(wrong_use)?;
    let mut report = Report::default();
    for path in artifacts_under(&args.folder).map_err(wrong_use)? {
        report.add(path.display(), check_file(&catalog, &path));
    }
    Ok(report)
}

async fn sweep_blackboard(source: &Source) -> anyhow::Result<Report> {
    let mut report = Report::default();
    for log in &source.connect().await?.logs {
        let mut next = Some(String::new());
        while let Some(after) = next {
            let page: Page<Swept> = log.ask(SWEEP, &after).await?;
            for Swept { path, rejection } in page.artifacts {
                report.add(format_args!("{}/{path}", log.namespace), rejection);
            }
            next = page.next;
        }
    }
    Ok(report)
}

impl Report {
    fn add(&mut self, file: impl Display, rejection: Option<Rejection>) {
        self.checked += 1;
        self.invalid.extend(rejection.map(|rejection| Checked::invalid(file.to_string(), &rejection)));
    }

    fn text(&self) -> String {
        let mut lines = Vec::new();
        for Checked { file, schema, violations, .. } in &self.invalid {
            let faults = count(violations.len() as u64, "violation");
            let of = schema.as_ref().map_or(String::new(), |schema| format!(" of {schema}"));
            lines.push(safe(&format!("{file}: {faults}{of}")));
            lines.extend(violations.iter().map(|violation| format!("  {}", safe(violation))));
        }
        let checked = count(self.checked as u64, "artifact");
        lines.push(format!("{checked} checked, {} invalid", self.invalid.len()));
        lines.join("\n")
    }
}

/// In order, and without following links to folders, which could loop.
fn artifacts_under(root: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder).with_context(|| format!("can't read the folder {}", folder.display()))? {
            let entry = entry?;
            let path = entry.path();
            if entry.file_type()?.is_dir() {
                folders.push(path);
            } else if is_artifact_file(&path) {
                files.push(path);
            }
        }
    }
    files.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(files)
}
