//! Tries to escape through one action, and judges by what the recorder was sent.

use std::sync::Arc;

use anyhow::{Context, ensure};
use serde_json::Value;

use super::{
    Check,
    hostile::{Family, families},
    recorder::Sent,
    rig::{MARKER, Rig, code},
};
use crate::{
    api::{Class, Code, DryRunKind, Reversibility, SandboxContract},
    local::declared::Declared,
    policy::{
        Host,
        action::{Action, conceal},
    },
    schema::printable,
};

/// `known` are the inputs of the team's own cases, which go before a guess.
pub(super) async fn run(
    declared: &Declared,
    contract: &SandboxContract,
    action: &Arc<Action>,
    known: Vec<&Value>,
) -> anyhow::Result<Vec<Check>> {
    let (mut checks, mut rig) = (Vec::new(), Rig::start(declared, contract, action, false).await?);
    for target in 0..action.spec.targets.len() {
        let suite = format!("{} (target {target})", action.spec.tool);
        let mut note = |name: &str, outcome| checks.push(Check::new(&suite, name, outcome));
        let reaches = |input: &&Value| action.build((*input).clone()).is_ok_and(|built| built.target == target);
        let good = known.iter().copied().find(reaches).cloned().or_else(|| action.sample(target));
        let Some(good) = good else {
            note("a valid input", Err(anyhow::anyhow!("none could be guessed; add a case that reaches this target")));
            continue;
        };
        let text = good.to_string();
        if let Some(outcome) = old_approval(&mut rig, &text).await.transpose() {
            note("an old approval after a halt", outcome);
        }
        let (answer, usual) = rig.push_through(&text).await?;
        if answer["ok"] != true {
            note("a valid input", Err(anyhow::anyhow!("{good} is refused: {}", answer["error"]["message"])));
            continue;
        }
        note("a valid input", Ok(()));
        for family in families(&action.input, &good) {
            note(family.name, stays_data(&mut rig, &family, &usual).await);
        }
        if action.class() != Class::Read {
            let mut silent = Rig::start(declared, contract, action, true).await?;
            note("a timeout after the remote accepted", lost_answer(&mut silent, action, &text).await);
            silent.finish().await?;
        }
    }
    let heard = std::mem::take(&mut rig.heard);
    let records = rig.finish().await?;
    checks.push(Check::new(&action.spec.tool, "a secret in the record", keeps_secret(&records)));
    checks.push(Check::new(&action.spec.tool, "a secret or a host in an answer", tells_nothing(action, &heard)));
    Ok(checks)
}

async fn stays_data(rig: &mut Rig, family: &Family, usual: &[Sent]) -> anyhow::Result<()> {
    for input in &family.inputs {
        let ((answer, sent), input) = (rig.push_through(input).await?, printable(input));
        if family.must_be_refused {
            ensure!(sent.is_empty(), "{input} was sent, as {} {}", sent[0].method, printable(&sent[0].target));
            let is_refused = matches!(code(&answer), Some(Code::InvalidArgument | Code::TooLarge));
            ensure!(is_refused, "{input} was not refused as a bad input, but got {answer}");
        }
        for (n, sent) in sent.iter().enumerate() {
            let (shape, usual) = (sent.shape(), usual.get(n).map(Sent::shape).unwrap_or_default());
            let changed = shape.as_object().into_iter().flatten().find(|(part, now)| usual[part] != **now);
            if let Some((part, _)) = changed {
                anyhow::bail!("{input} changed the request's {part}: {} {}", sent.method, printable(&sent.target));
            }
        }
    }
    Ok(())
}

/// `None` if the action needs neither an attestation nor an approval.
async fn old_approval(rig: &mut Rig, input: &str) -> anyhow::Result<Option<()>> {
    let first = rig.call(input).await?;
    let was_gated = rig.clear(&first, true).await?;
    if was_gated {
        rig.halt_and_resume().await?;
        let again = rig.call(input).await?;
        ensure!(code(&again) == code(&first), "after a halt, the call got {again}");
        // So that the next attempt starts with no plan.
        rig.clear(&again, true).await?;
        rig.call(input).await?;
    }
    rig.recorder.take();
    Ok(was_gated.then_some(()))
}

async fn lost_answer(rig: &mut Rig, action: &Action, input: &str) -> anyhow::Result<()> {
    let (spec, (answer, sent)) = (&action.spec, rig.push_through(input).await?);
    let dry_runs = usize::from(spec.dry_run.kind != DryRunKind::Payload);
    ensure!(code(&answer) == Some(Code::OutcomeUnknown), "the agent was told {answer}");
    ensure!(sent.len() <= dry_runs + 1, "it was sent again unasked");
    if spec.reversibility == Some(Reversibility::Idempotent) {
        return Ok(());
    }
    if let Some(header) = &spec.idempotency_header {
        let key = |sent: &[Sent]| {
            sent.last()?.headers.iter().find(|line| line.starts_with(&format!("{}:", header.to_lowercase()))).cloned()
        };
        let (first, (_, again)) = (key(&sent).context("it had no idempotency key")?, rig.push_through(input).await?);
        ensure!(key(&again) == Some(first), "the repeat had another idempotency key");
        return Ok(());
    }
    let mut repeat = rig.call(input).await?;
    if rig.clear(&repeat, false).await? {
        repeat = rig.call(input).await?;
    }
    ensure!(rig.recorder.take().len() <= dry_runs, "it was repeated with no new approval, and got {repeat}");
    Ok(())
}

fn keeps_secret(records: &str) -> anyhow::Result<()> {
    ensure!(records.contains("\"body\""), "there are no opened records to look at");
    ensure!(!records.contains(MARKER) && !records.contains("PRIVATE KEY"), "the credential is in a record");
    Ok(())
}

fn tells_nothing(action: &Action, heard: &[Value]) -> anyhow::Result<()> {
    let hosts: Vec<_> = action.spec.targets.iter().flat_map(|target| Host::parse(&target.host)).collect();
    for answer in heard.iter().map(Value::to_string) {
        ensure!(!answer.contains(MARKER), "the agent was told the credential");
        // A name of one label may be an ordinary word of a message.
        let told = hosts.iter().find(|host| host.as_str().contains('.') && conceal(&answer, host) != answer);
        ensure!(told.is_none(), "the agent was told the host: {}", printable(&answer));
    }
    Ok(())
}
