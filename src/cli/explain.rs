//! `postern explain`.

use std::process::ExitCode;

use anyhow::Context;

use super::{
    Outcome, WrongUse,
    files::PolicyFiles,
    judge::{Decision, Explanation, Judge},
    output::{Output, Tone, paint, safe},
};
use crate::policy::{Call, Inspected};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyFiles,
    /// The request's body, or @FILE, for rules that look at it.
    #[arg(short, long, value_name = "BODY")]
    data: Option<String>,
    /// The type of that body.
    #[arg(long, value_name = "TYPE", default_value = "application/json", requires = "data")]
    content_type: String,
    /// The request asks for a WebSocket or another upgrade.
    #[arg(long)]
    upgrade: bool,
    /// Such as GET; CONNECT for a tls:// or tcp:// URL.
    method: String,
    url: String,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Outcome {
    let (declared, contract) = args.policy.read()?;
    let judge = Judge::new(&declared, contract)?;
    let mut call = Call::from_url(&args.method.to_uppercase(), &args.url).map_err(|bad| WrongUse(bad.to_string()))?;
    call.upgrade = args.upgrade;
    let bytes = match args.data.as_deref().map(|data| (data, data.strip_prefix('@'))) {
        Some((_, Some(file))) => std::fs::read(file).with_context(|| format!("can't read {file}"))?,
        Some((data, None)) => data.into(),
        None => Vec::new(),
    };
    let body = Inspected::new(args.data.is_some().then_some(args.content_type), false, bytes.into(), true);

    let explanation = judge.explain(&call, Some(&body)).context("this body can't be judged")?;
    args.output.print(&explanation, || explanation.text())?;
    Ok(if explanation.allowed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Decision {
    fn text(&self, kind: &str) -> String {
        let code = self.code.filter(|_| !self.allowed).map(|code| format!("{code}: ")).unwrap_or_default();
        let halt = if self.halts { "; the session would halt" } else { "" };
        format!("  {kind} {}: {code}{}{halt}", self.name, safe(&self.message))
    }
}

impl Explanation {
    fn text(&self) -> String {
        let verdict = if self.allowed { paint(Tone::Good, "allowed") } else { paint(Tone::Bad, "refused") };
        let headline = format!("{} is {verdict}", safe(&self.call));
        let credential = self.credential.as_ref().map(|decision| decision.text("credential"));
        [headline, self.contract.text("contract")].into_iter().chain(credential).collect::<Vec<_>>().join("\n")
    }
}
