//! `postern drill revocation`. It revokes a credential for real, restores it, and judges by what the ledger recorded.

use std::{pin::pin, process::ExitCode, time::Duration};

use anyhow::{Context, bail, ensure};
use futures_util::FutureExt;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use serde_json::json;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};

use super::stopping::{Drill, Report};
use crate::{
    admission::change::rights_to_source,
    api::{Credential, Period},
    audit::{Filter, Verdict},
    cli::{
        Outcome,
        audit::envelopes,
        block_on,
        output::{Output, table, tell},
        termination,
    },
    objects::{Key, Part},
    operate::{source::Source, target::Live},
    telemetry::clock,
};

/// How far back it looks for the agent's usual behaviour, in microseconds.
const BEFORE: i64 = 60_000_000;
/// Time for the last records to reach the ledger.
const SHIPPING: Duration = Duration::from_secs(2);
const RESTORE_TRIES: u32 = 10;

#[derive(clap::Args)]
pub struct Args {
    /// The Credential. An agent must be using it, and will get errors while the drill lasts.
    name: String,
    /// How long it stays revoked.
    #[arg(long = "for", value_name = "TIME", default_value = "10s")]
    lasting: Period,
    /// How soon its last call must end.
    #[arg(long, value_name = "TIME", default_value = "1s")]
    within: Period,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Outcome {
    let report = block_on(drill(&args))?;
    args.output.print(&report, || {
        let word = |passed| String::from(if passed { "PASS" } else { "FAIL" });
        let rows = report.checks.iter().map(|check| [check.name.into(), word(check.passed), check.seen.clone()]);
        format!("{}\n\nverdict: {}", table(["CHECK", "RESULT", "SEEN"], rows), word(report.passed))
    })?;
    Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn drill(args: &Args) -> anyhow::Result<Report> {
    let live = args.source.target.connect().await?;
    let key = live.locate::<Credential>(&args.name).await?;
    let credential: Credential = live.objects.get(&key).await?;
    ensure!(!credential.spec.is_revoked(), "Credential {key} is revoked already, and a drill would lift that");
    check_may_restore(&live, &key, &credential).await?;
    let mut source = args.source.clone();
    (source.target.namespace, source.target.all_namespaces) = (Some(key.namespace.clone()), false);
    let recent = Filter { calls_only: true, since: Some(clock::micros() - BEFORE), ..Filter::default() };
    let used = Filter { credential: Some(key.name.clone()), verdict: Some(Verdict::Allow), ..recent.clone() };
    ensure!(!envelopes(&source, used).await?.is_empty(), "no call carried {key} in the last minute; start an agent");

    let (mut hangup, stop) = (signal(SignalKind::hangup())?, termination()?);
    let interruption = pin!(futures_util::future::select(stop.boxed_local(), hangup.recv().boxed_local()));
    tell(format_args!(
        "revoking {key} for {}; if this is killed, run: postern revoke {} --undo",
        args.lasting, key.name
    ));
    let revoked = clock::micros();
    // A request that seems to have failed may have been applied, so it is undone either way.
    let asked = set_revoked(&live, &key, true).await;
    let was_interrupted = asked.is_ok() && timeout(args.lasting.0, interruption).await.is_ok();
    let restored = clock::micros();
    restore(&live, &key).await?;
    asked?;
    ensure!(!was_interrupted, "the drill was interrupted, and {key} is in use again");
    tell(format_args!("{key} is in use again"));

    sleep(SHIPPING).await;
    let calls = envelopes(&source, Filter { until: Some(restored), ..recent }).await?;
    Ok(Drill { credential: &key.name, revoked, restored, within: args.within.0 }.judge(&calls))
}

/// Anyone who may edit a Credential may revoke it, but only one who may use its source can lift that.
async fn check_may_restore(live: &Live, key: &Key, credential: &Credential) -> anyhow::Result<()> {
    let Some(kube) = &live.kube else { return Ok(()) };
    for right in rights_to_source(&credential.spec) {
        let (verb, resource, name) = (right.verb, right.resource, &right.name);
        let asked = json!({
            "namespace": key.namespace, "verb": verb, "resource": resource, "subresource": right.subresource, "name": name,
        });
        let review: SelfSubjectAccessReview = serde_json::from_value(json!({"spec": {"resourceAttributes": asked}}))?;
        let review = kube::Api::all(kube.clone()).create(&<_>::default(), &review).await?;
        if !review.status.is_some_and(|status| status.allowed) {
            bail!("you could not restore {key}, since you may not {verb} {resource} {name}; ask its owner to drill");
        }
    }
    Ok(())
}

async fn set_revoked(live: &Live, key: &Key, revoked: bool) -> anyhow::Result<()> {
    let patch = json!({"spec": {"revoked": revoked.then_some(true)}});
    Ok(live.objects.patch::<Credential>(key, Part::Object, patch).await.map(drop)?)
}

async fn restore(live: &Live, key: &Key) -> anyhow::Result<()> {
    for _ in 1..RESTORE_TRIES {
        if set_revoked(live, key, false).await.is_ok() {
            return Ok(());
        }
        sleep(Duration::from_secs(1)).await;
    }
    let advice = || format!("{key} may still be revoked; run: postern revoke {} --undo", key.name);
    set_revoked(live, key, false).await.with_context(advice)
}
