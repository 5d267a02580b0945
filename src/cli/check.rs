//! `postern check`.

use std::{path::PathBuf, process::ExitCode};

use serde_json::json;

use super::{
    Outcome,
    output::{Output, Progress, safe},
};
use crate::{
    admission::{skill::Publishers, workload::Offline},
    local::declared::review,
    objects::manifest,
};

#[derive(clap::Args)]
pub struct Args {
    /// A file or folder of Postern's objects, Secrets and workloads. `-` is stdin.
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Outcome {
    let documents = match manifest::read(&args.files) {
        Ok(documents) => documents,
        Err(error) => {
            let message = format!("{error:#}");
            args.output.print(
                &json!({"ok": false, "objects": 0, "findings": [{"warning": false, "message": message}]}),
                || safe(&message),
            )?;
            return Ok(ExitCode::FAILURE);
        }
    };
    let objects = documents.iter().map(|document| &document.value);
    let progress = Progress::items("objects checked", Some(documents.len()));
    let (publishers, offline) = (Publishers::among(objects.clone()), Offline::new(objects));
    let findings = review(&documents, |object| {
        progress.add(1);
        let mut findings = publishers.check(object);
        findings.extend(offline.check(object));
        findings
    });
    drop(progress);
    let problems = findings.iter().filter(|finding| !finding.warning).count();
    let ok = problems == 0 && !documents.is_empty();
    args.output.print(&json!({"ok": ok, "objects": documents.len(), "findings": findings}), || {
        let summary = match documents.len() {
            0 => "these files hold no objects".into(),
            checked => format!("{} in {}", count(problems, "problem"), count(checked, "object")),
        };
        findings.iter().map(|finding| safe(&finding.to_string())).chain([summary]).collect::<Vec<_>>().join("\n")
    })?;
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn count(number: usize, noun: &str) -> String {
    match number {
        0 => format!("no {noun}s"),
        1 => format!("1 {noun}"),
        _ => format!("{number} {noun}s"),
    }
}
