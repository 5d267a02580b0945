//! `postern test`: a team's own cases, attempts to escape through each action, and replays. No upstream is called.

mod attempts;
mod cases;
mod hostile;
mod junit;
mod recorder;
mod recorder_ssh;
mod replay;
mod rig;
mod shape;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use serde::Serialize;

use super::{
    Outcome, WrongUse, block_on,
    files::PolicyFiles,
    judge::Judge,
    output::{Output, Progress, Tone, paint, safe},
    recorded::Recorded,
};
use crate::telemetry::terminal::Hush;

const REPLAY: &str = "Replay";

#[derive(clap::Args)]
#[command(mut_arg("state", |state| state.requires("replay")))]
pub struct Args {
    #[command(flatten)]
    policy: PolicyFiles,
    /// Also write the results to this file, as JUnit XML.
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Files of cases: each a YAML list of calls, with what is expected of them.
    #[arg(value_name = "CASES")]
    cases: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
    /// In place of all that, judge recorded calls, and list what would newly be refused and newly be allowed.
    #[arg(long, conflicts_with_all = ["cases", "junit"], help_heading = REPLAY)]
    replay: bool,
    /// The contract under which they were recorded. The default is the one of the same name, or else the only one.
    #[arg(long, value_name = "NAME", requires = "replay", help_heading = REPLAY)]
    from: Option<String>,
    #[command(flatten, next_help_heading = REPLAY)]
    recorded: Recorded,
}

#[derive(Serialize)]
struct Check {
    /// The file of cases, or the action.
    suite: String,
    name: String,
    failure: Option<String>,
}

pub fn run(args: Args) -> Outcome {
    let (declared, resource) = args.policy.read()?;
    if args.replay {
        return replay::run(&declared, resource, args.from.as_deref(), &args.recorded, args.output);
    }
    let judge = Judge::new(&declared, resource.clone())?;
    let (mut checks, mut inputs) = (Vec::new(), Vec::new());
    for file in &args.cases {
        for case in cases::read(file)? {
            checks.push(Check::new(&file.display().to_string(), &case.name(), case.check(&judge)));
            inputs.extend(case.action.zip(Some(case.input)));
        }
    }
    if judge.contract.actions().count() < resource.spec.actions.len() {
        let why = "the files lack one of the contract's Actions, or two of them are the same tool";
        checks.push(Check::new("contract", "every action is there", Err(anyhow::anyhow!(why))));
    }
    // The attempts' halts and approvals are their own, and need nobody.
    let (progress, hush) = (Progress::items("actions tried", Some(judge.contract.actions().count())), Hush::begin());
    for action in judge.contract.actions() {
        let known = inputs.iter().filter(|(tool, _)| *tool == action.spec.tool).map(|(_, input)| input);
        checks.extend(block_on(attempts::run(&declared, &resource, action, known.collect()))?);
        progress.add(1);
    }
    drop((progress, hush));
    if checks.is_empty() {
        return Err(
            WrongUse("there is nothing to test: the contract has no actions, so name a file of cases".into()).into()
        );
    }
    if let Some(file) = &args.junit {
        std::fs::write(file, junit::report(&checks)).with_context(|| format!("can't write {}", file.display()))?;
    }
    let failed = checks.iter().filter(|check| check.failure.is_some()).count();
    args.output.print(&checks, || {
        let lines: String = checks.iter().map(Check::line).collect();
        format!("{lines}{} passed, {failed} failed", checks.len() - failed)
    })?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Check {
    fn new(suite: &str, name: &str, outcome: anyhow::Result<()>) -> Self {
        Self { suite: safe(suite), name: safe(name), failure: outcome.err().map(|why| safe(&format!("{why:#}"))) }
    }

    fn line(&self) -> String {
        match &self.failure {
            None => format!("{}    {}: {}\n", paint(Tone::Good, "ok"), self.suite, self.name),
            Some(why) => format!("{}  {}: {}\n      {why}\n", paint(Tone::Bad, "FAIL"), self.suite, self.name),
        }
    }
}
