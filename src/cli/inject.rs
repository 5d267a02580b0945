//! `postern inject`

use std::{path::PathBuf, process::ExitCode};

use serde_json::json;

use super::{
    Outcome,
    output::{self, Format, Output, tell},
};
use crate::{
    admission::{
        pod::{self, Sidecar},
        workload,
    },
    api::pod::CONTRACT_LABEL,
    objects::manifest,
};

#[derive(clap::Args)]
pub struct Args {
    /// Workloads, and the contracts and Credentials to check them against. `-` is stdin.
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Put pods that name no contract under this one.
    #[arg(long, value_name = "NAME")]
    contract: Option<String>,
    /// The sidecar's image.
    #[arg(long, default_value_t = Sidecar::default().image)]
    image: String,
    /// As in an installation with `cni.enabled`.
    #[arg(long)]
    cni: bool,
    #[command(flatten)]
    output: Output,
}

/// Prints the workloads alone, since the files may hold Secrets.
pub fn run(args: Args) -> Outcome {
    let documents = manifest::read(&args.files)?;
    let offline = workload::Offline::new(documents.iter().map(|document| &document.value));
    let sidecar = Sidecar { image: args.image, cni: args.cni, ..Sidecar::default() };
    let (mut workloads, mut is_refused) = (Vec::new(), false);
    for document in documents.iter().filter(|document| workload::template(&document.value).is_some()) {
        let mut object = document.value.clone();
        let Some(template) = workload::template_pointer(&object).and_then(|at| object.pointer_mut(at)) else {
            continue;
        };
        let say =
            |field: &str, what| tell(format_args!("{}:{}: {what}", document.file.display(), document.line_of(field)));
        match (pod::contract_of(template), &args.contract) {
            (None, Some(name)) => json_patch::merge(template, &json!({"metadata": {"labels": {CONTRACT_LABEL: name}}})),
            (None, None) => say("", format!("its pods have no {CONTRACT_LABEL} label; add it, or use --contract")),
            (Some(_), _) => {}
        }
        let findings = offline.admit(&mut object, &sidecar);
        findings.problems.iter().for_each(|problem| say(&problem.field, problem.to_string()));
        findings.warnings.iter().for_each(|warning| say(&warning.field, format!("warning: {warning}")));
        is_refused |= !findings.problems.is_empty();
        workloads.push(object);
    }
    anyhow::ensure!(!workloads.is_empty(), "these files hold no Pod, and nothing with a pod template");
    match (is_refused, args.output.format, &workloads[..]) {
        (true, ..) => return Ok(ExitCode::FAILURE),
        (_, Format::Text, _) => output::documents(&workloads)?,
        (_, Format::Json, [only]) => args.output.print(only, String::new)?,
        (_, Format::Json, _) => {
            args.output.print(&json!({"apiVersion": "v1", "kind": "List", "items": workloads}), String::new)?
        }
    }
    Ok(ExitCode::SUCCESS)
}
