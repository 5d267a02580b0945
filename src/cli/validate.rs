//! `postern validate`.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;

use super::{
    Outcome, WrongUse,
    artifact_files::{Checked, Schemas, bounded},
    output::{Output, safe},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    schemas: Schemas,
    /// The schema's name, such as finding.v1.
    schema: String,
    /// The artifact, or - for stdin.
    file: PathBuf,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Outcome {
    let wrong_use = |error: anyhow::Error| WrongUse(format!("{error:#}"));
    let catalog = args.schemas.load().map_err(wrong_use)?;
    catalog.schema(&args.schema).map_err(WrongUse)?;
    let bytes =
        if args.file == Path::new("-") { bounded(io::stdin()) } else { File::open(&args.file).and_then(bounded) };
    let file = args.file.display().to_string();
    let bytes = bytes.with_context(|| format!("can't read {file}")).map_err(wrong_use)?;
    let outcome = catalog.read(Some(&args.schema), &bytes);
    let valid = Checked { file: file.clone(), schema: Some(args.schema.clone()), valid: true, violations: Vec::new() };
    let checked = outcome.as_ref().map_or_else(|rejection| Checked::invalid(file.clone(), rejection), |_| valid);
    args.output.print(&checked, || match &outcome {
        Ok(_) => format!("{} matches {}", safe(&file), args.schema),
        Err(rejection) => rejection.about(safe(&file)).lines().map(safe).collect::<Vec<_>>().join("\n"),
    })?;
    Ok(ExitCode::from(u8::from(outcome.is_err())))
}
