//! `postern skill scan`, `import` and `sign`, which need only files.

use std::{fs, path::PathBuf, process::ExitCode};

use anyhow::{Context, anyhow, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::read::Input;
use crate::{
    api::{Skill, SkillMode},
    cli::{
        Outcome, WrongUse,
        output::{self, Output, line},
    },
    objects::manifest,
    skill::{self, Publisher, Report, sarif},
};

const COSIGN_ROUTE: &str = "is encrypted in a way that only cosign opens, so let cosign sign:
  postern skill sign SKILL --payload >payload
  cosign sign-blob --key cosign.key --use-signing-config=false --tlog-upload=false --bundle bundle.json payload
  postern skill sign SKILL --signature bundle.json";

#[derive(clap::Args)]
pub struct Scan {
    #[command(flatten)]
    input: Input,
    /// Files or folders with the TrustedPublishers whose signatures count.
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    publishers: Vec<PathBuf>,
    /// Exit with status 1 at this mode or a stricter one: quarantine or block.
    #[arg(long, default_value = "block", value_name = "MODE")]
    fail_on: SkillMode,
    /// How to print the result.
    #[arg(short = 'o', long = "output", value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

#[derive(clap::Args)]
pub struct Import {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("signer").required(true)))]
pub struct Sign {
    #[command(flatten)]
    input: Input,
    /// An unencrypted Ed25519, P-256, P-384 or RSA private key in PEM form.
    #[arg(long, value_name = "FILE", group = "signer")]
    key: Option<PathBuf>,
    /// Print only the text to sign, for a tool that holds the key, such as `cosign sign-blob`.
    #[arg(long, group = "signer")]
    payload: bool,
    /// The signature that such a tool made, raw or in base64, or the bundle that cosign wrote.
    #[arg(long, value_name = "FILE", group = "signer")]
    signature: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub fn scan(args: Scan) -> Outcome {
    let (found, publishers) = (args.input.read()?, publishers(&args.publishers)?);
    // A file's own review is only a claim until admission has checked who made it.
    let report = |skill: &Skill| {
        let spec = crate::api::SkillSpec { review: None, ..skill.spec.clone() };
        Report::new(skill, skill::assess(&spec, None, &publishers, None))
    };
    let reports: Vec<_> = found.iter().map(|found| report(&found.skill)).collect();
    match args.format {
        Format::Text => super::print(Output { format: output::Format::Text }, &reports)?,
        Format::Json => super::print(Output { format: output::Format::Json }, &reports)?,
        Format::Sarif => {
            let findings = found.iter().zip(&reports).flat_map(|(found, report)| {
                report.findings.iter().map(|finding| {
                    let (file, line) = found.locate(finding);
                    sarif::Located { finding, file: file.to_string_lossy().into(), line }
                })
            });
            line(&format!("{:#}", sarif::log(&findings.collect::<Vec<_>>())))?;
        }
    }
    Ok(ExitCode::from(u8::from(reports.iter().any(|report| report.skill.mode >= args.fail_on))))
}

pub fn import(args: Import) -> Outcome {
    print_skills(args.output, args.input.read()?.into_iter().map(|found| found.skill).collect())
}

pub fn sign(args: Sign) -> Outcome {
    let mut skills: Vec<_> = args.input.read()?.into_iter().map(|found| found.skill).collect();
    let read = |file: &PathBuf| fs::read(file).with_context(|| format!("can't read {}", file.display()));
    match (&args.key, &args.signature, skills.as_mut_slice()) {
        (Some(file), _, skills) => {
            let key = read(file)?;
            ensure!(!is_cosign_key(&key), "{} {COSIGN_ROUTE}", file.display());
            let hint = "for an encrypted key, use --payload and then --signature";
            for Skill { spec, .. } in skills {
                let signature = skill::sign(&spec.digest(), &key);
                spec.signature = Some(signature.map_err(|why| anyhow!("{} {why}; {hint}", file.display()))?);
            }
        }
        (None, Some(file), [skill]) => {
            let bundle = |bytes: &[u8]| {
                let bundle: Value = serde_json::from_slice(bytes).ok()?;
                Some(bundle["messageSignature"]["signature"].as_str().or(bundle["base64Signature"].as_str())?.into())
            };
            let bytes = read(file).map(|bytes| bundle(&bytes).unwrap_or(bytes))?;
            skill.spec.signature = Some(STANDARD.encode(STANDARD.decode(bytes.trim_ascii()).unwrap_or(bytes)));
        }
        (None, None, [skill]) => {
            line(skill::signed_text(&skill.spec.digest()).trim_end())?;
            return Ok(ExitCode::SUCCESS);
        }
        (None, _, skills) => bail!(WrongUse(format!("a signature is for one Skill, and there are {}", skills.len()))),
    }
    print_skills(args.output, skills)
}

fn is_cosign_key(key: &[u8]) -> bool {
    pem::parse(key)
        .is_ok_and(|key| matches!(key.tag(), "ENCRYPTED SIGSTORE PRIVATE KEY" | "ENCRYPTED COSIGN PRIVATE KEY"))
}

/// In a form that kubectl takes.
fn print_skills(output: Output, skills: Vec<Skill>) -> Outcome {
    match (output.format, skills.as_slice()) {
        (output::Format::Text, _) => output::documents(&skills)?,
        (output::Format::Json, [one]) => output.print(&json!(one), String::new)?,
        (output::Format::Json, _) => {
            output.print(&json!({"apiVersion": "v1", "kind": "List", "items": skills}), String::new)?
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn publishers(paths: &[PathBuf]) -> anyhow::Result<Vec<Publisher>> {
    let documents = manifest::read(paths)?;
    let publishers = documents.iter().filter(|document| document.value["kind"] == "TrustedPublisher").map(|document| {
        let text = |pointer| document.value.pointer(pointer).and_then(|value| value.as_str()).unwrap_or_default();
        Publisher::new(text("/metadata/name"), text("/spec/publicKey")).map_err(|why| {
            anyhow!("{}:{}: spec.publicKey: {why}", document.file.display(), document.line_of("spec.publicKey"))
        })
    });
    publishers.collect()
}
