//! `postern status`: looks at an installation, judges what it saw, and says what to fix.

mod cni;
mod judge;
mod look;
#[cfg(test)]
mod tests;

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, bail};
use serde_json::json;

use self::judge::{Check, State};
use super::{
    Outcome, WrongUse, block_on,
    output::{Output, Tone, paint, safe},
};
use crate::{operate::source::Source, telemetry::clock};

/// How long a change that was just applied is given to reach the controller and the sidecars.
const GRACE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Output,
}

pub fn run(Args { mut source, output }: Args) -> Outcome {
    source.target.all_namespaces = source.target.namespace.is_none();
    let checks = block_on(async {
        let live = source.target.connect().await?;
        let Some(kube) = &live.kube else {
            bail!(WrongUse("status checks a cluster; for a local run, see `postern sessions --state`".into()));
        };
        let reached = tokio::time::timeout(look::PATIENCE, kube.apiserver_version()).await;
        reached.context("the API server doesn't answer")?.context("can't reach the API server")?;
        let mut seen = look::installation(&source, &live, kube).await?;
        if [judge::sidecars(&seen), judge::objects(&seen)].iter().any(|check| check.state == State::Failed) {
            tokio::time::sleep(GRACE).await;
            seen.workloads = look::workloads(&live).await;
        }
        Ok(judge::all(&seen, clock::now().0))
    })?;
    let ok = checks.iter().all(|check| check.state != State::Failed);
    output.print(&json!({"ok": ok, "checks": checks}), || text(&checks))?;
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn text(checks: &[Check]) -> String {
    let mut lines = Vec::new();
    for Check { name, state, summary, problems, unlisted } in checks {
        let (tone, word) = match state {
            State::Ok => (Tone::Good, "ok"),
            State::Unknown => (Tone::Doubt, "unknown"),
            State::Warning => (Tone::Doubt, "warning"),
            State::Failed => (Tone::Bad, "FAILED"),
        };
        lines.push(format!("{}{name:<14}{}", paint(tone, &format!("{word:<9}")), safe(summary)).trim_end().to_owned());
        for problem in problems {
            lines.push(format!("{:9}- {}\n{:11}fix: {}", "", safe(&problem.message), "", safe(&problem.fix)));
        }
        lines.extend((*unlisted > 0).then(|| format!("{:9}- and {unlisted} more", "")));
    }
    lines.join("\n")
}
