//! `postern skill register`, `review`, `rescan` and `list`, which work on live Skills.

use std::{process::ExitCode, time::Duration};

use anyhow::{bail, ensure};
use serde_json::json;

use super::read::Input;
use crate::{
    admission::check_resource,
    api::{self, Problems, RESCAN_ANNOTATION, Skill, SkillMode, SkillSource, SkillType},
    cli::{
        Outcome,
        output::Output,
        target::{Live, Target},
    },
    objects::{Error, Key, Part, status},
    operate::skill_report,
    skill::{Report, builtin},
    telemetry::clock,
};

const CONTROLLER_PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Register {
    #[command(flatten)]
    input: Input,
    /// Replace a Skill that has the same name. Its mode can only tighten.
    #[arg(long)]
    update: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct Review {
    /// allow, quarantine or block.
    #[arg(long)]
    mode: SkillMode,
    /// The digest that you reviewed. The command fails if the Skill has changed since.
    #[arg(long)]
    digest: Option<String>,
    #[command(flatten)]
    skill: Named,
}

#[derive(clap::Args)]
pub struct Named {
    /// The Skill.
    name: String,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct List {
    /// Only this type: skill, mcp_server or plugin.
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<SkillType>,
    /// Only this source: private, registry, byo_mcp or auto_detected; or builtin, for those in Postern itself.
    #[arg(long)]
    source: Option<SkillSource>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub async fn register(args: Register) -> Outcome {
    let skills: Vec<_> = args.input.read()?.into_iter().map(|found| found.skill).collect();
    for skill in &skills {
        Problems(check_resource(&json!(skill)).problems).or_else(())?;
    }
    let live = args.target.connect().await?;
    let mut reports = Vec::new();
    for mut skill in skills {
        let stated = args.target.namespace.clone().or(skill.metadata.namespace.take());
        skill.metadata.namespace = Some(stated.unwrap_or_else(|| live.namespace.clone()));
        let key = Key::of(&skill.metadata);
        match live.objects.create(&skill).await {
            Err(Error::Conflict(_)) if args.update => replace(&live, &key, skill).await?,
            Err(Error::Conflict(_)) => bail!("conflict: the name {key} is taken; pass --update to replace that Skill"),
            created => drop(created?),
        }
        reports.push(scanned(&live, &key).await?);
    }
    super::print(args.output, &reports)?;
    Ok(ExitCode::SUCCESS)
}

pub async fn review(args: Review) -> Outcome {
    let live = args.skill.target.connect().await?;
    let key = live.locate::<Skill>(&args.skill.name).await?;
    let digest = live.objects.get::<Skill>(&key).await?.spec.digest();
    ensure!(args.digest.is_none_or(|reviewed| reviewed == digest), "Skill {key} has changed, and is now {digest}");
    let review = api::Review { mode: args.mode, digest, by: None, at: Some(clock::now()) };
    live.objects.patch::<Skill>(&key, Part::Object, json!({"spec": {"review": review}})).await?;
    super::print(args.skill.output, &[scanned(&live, &key).await?])?;
    Ok(ExitCode::SUCCESS)
}

pub async fn rescan(args: Named) -> Outcome {
    let live = args.target.connect().await?;
    let key = live.locate::<Skill>(&args.name).await?;
    let patch = json!({"metadata": {"annotations": {RESCAN_ANNOTATION: clock::micros().to_string()}}});
    live.objects.patch::<Skill>(&key, Part::Object, patch).await?;
    super::print(args.output, &[scanned(&live, &key).await?])?;
    Ok(ExitCode::SUCCESS)
}

pub async fn list(args: List) -> Outcome {
    let skills = if args.source == Some(SkillSource::Builtin) {
        builtin::names().filter_map(builtin::named).cloned().collect()
    } else {
        let live = args.target.connect().await?;
        live.objects.list::<Skill>(live.selection).await?
    };
    let wanted = skills.iter().filter(|Skill { spec, .. }| {
        args.kind.is_none_or(|kind| kind == spec.kind) && args.source.is_none_or(|source| source == spec.source)
    });
    let summaries: Vec<_> = wanted.map(|skill| skill_report(skill).skill).collect();
    args.output.list(&summaries, ["NAME", "TYPE", "SOURCE", "SCORE", "BAND", "MODE"], |skill| {
        let (kind, source, band) = (skill.kind.to_string(), skill.source.to_string(), skill.risk_band.to_string());
        [skill.name.clone(), kind, source, skill.risk_score.to_string(), band, skill.mode.to_string()]
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Keeps the review, which still holds if the content is the same.
async fn replace(live: &Live, key: &Key, mut skill: Skill) -> anyhow::Result<()> {
    let old = live.objects.get::<Skill>(key).await?;
    skill.spec.review = skill.spec.review.or(old.spec.review.clone());
    let spec = status::replacement(&json!(old.spec), json!(skill.spec));
    live.objects.patch::<Skill>(key, Part::Object, json!({"spec": spec})).await?;
    let digest = live.objects.get::<Skill>(key).await?.spec.digest();
    ensure!(digest == skill.spec.digest(), "Skill {key} was changed by someone else meanwhile; try again");
    Ok(())
}

/// Waits for the controller. A state folder may have none running, and then the scan is made here.
async fn scanned(live: &Live, key: &Key) -> anyhow::Result<Report> {
    let deadline = tokio::time::Instant::now() + CONTROLLER_PATIENCE;
    loop {
        let skill = live.objects.get::<Skill>(key).await?;
        if is_current(&skill) || live.kube.is_none() {
            return Ok(skill_report(&skill));
        }
        ensure!(tokio::time::Instant::now() < deadline, "Skill {key} is stored, but the controller hasn't scanned it");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn is_current(skill: &Skill) -> bool {
    skill.status.as_ref().is_some_and(|status| {
        let asked = skill.metadata.annotations.as_ref().and_then(|notes| notes.get(RESCAN_ANNOTATION));
        status::is_observed(&status.conditions, skill.metadata.generation) && status.rescan.as_ref() == asked
    })
}
