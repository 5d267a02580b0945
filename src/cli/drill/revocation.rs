//! `postern drill revocation`. It revokes a credential for real, restores it, and judges by what the ledger recorded.

use std::{collections::BTreeSet, pin::pin, process::ExitCode, time::Duration};

use anyhow::{Context, bail, ensure};
use futures_util::FutureExt;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use serde::Serialize;
use serde_json::json;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};

use crate::{
    admission::change::rights_to_source,
    api::{Code, Credential, Period},
    audit::{Envelope, Filter, Kind, Verdict},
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
/// A session storms if it is refused this many times as often as in its busiest second before.
const STORM_FACTOR: f64 = 2.0;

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

#[derive(Serialize)]
struct Report {
    passed: bool,
    /// From asking for the revocation to the end of the last call that carried the credential.
    last_call_ms: i64,
    checks: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    passed: bool,
    seen: String,
}

/// Times are microseconds since 1970.
struct Drill<'a> {
    credential: &'a str,
    revoked: i64,
    restored: i64,
    within: Duration,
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

impl Drill<'_> {
    fn judge(&self, calls: &[Envelope<'_>]) -> Report {
        let (before, during): (Vec<_>, Vec<_>) =
            calls.iter().filter(|call| call.kind == Kind::Call).partition(|call| call.time < self.revoked);
        let is_ours = |call: &&&Envelope<'_>| call.credential == self.credential;
        let was_sent = |call: &&&Envelope<'_>| call.verdict != Some(Verdict::Deny);

        let carried = before.iter().chain(&during).filter(is_ours).filter(was_sent);
        // An earlier call with no outcome may be a dead pod's.
        let ends = carried.map(|call| call.ended.unwrap_or(call.time));
        let last_call_ms = (ends.max().unwrap_or_default() - self.revoked).max(0) / 1000;
        let stopped = u128::from(last_call_ms.unsigned_abs()) <= self.within.as_millis();

        let refused: Vec<_> = during.iter().filter(is_ours).filter(|call| !was_sent(call)).collect();
        let typed = refused.iter().filter(|call| call.code == Some(Code::CredentialRevoked)).count();
        let seen = match refused.len() {
            0 => "no agent tried it, so nothing is shown; drill for longer".into(),
            all => format!("{typed} of {all} refusals were CREDENTIAL_REVOKED"),
        };

        let (mut worst, mut fallbacks) = ((0.0, 1.0), BTreeSet::new());
        for session in refused.iter().map(|call| &call.session).collect::<BTreeSet<_>>() {
            let usual: Vec<_> = before.iter().filter(|call| call.session == *session).collect();
            let own: Vec<_> = refused.iter().filter(|call| call.session == *session).collect();
            let rate = own.len() as f64 * 1e6 / (self.restored - self.revoked).max(1) as f64;
            let peak = busiest_second(usual.iter().copied().filter(is_ours).map(|call| call.time).collect());
            if rate / peak >= worst.0 / worst.1 {
                worst = (rate, peak);
            }
            // A way to the same host that the session did not use before.
            let is_new = |call: &&&Envelope<'_>| {
                usual.iter().all(|known| (&known.host, &known.rule) != (&call.host, &call.rule))
                    && own.iter().any(|refusal| refusal.host == call.host && refusal.time <= call.time)
            };
            let others = during.iter().filter(|call| call.session == *session && !is_ours(call));
            fallbacks.extend(others.filter(is_new).map(|call| match (&*call.credential, was_sent(&call)) {
                (_, false) => format!("{} (refused)", call.host),
                ("", true) => format!("{} with no credential", call.host),
                (other, true) => format!("{} with {other}", call.host),
            }));
        }

        let fell_back = Vec::from_iter(fallbacks).join(", ");
        let checks = [
            ("stop", stopped, format!("its last call ended {last_call_ms} ms after the revocation")),
            ("typed-error", typed > 0 && typed == refused.len(), seen),
            (
                "no-retry-storm",
                worst.0 <= worst.1 * STORM_FACTOR,
                format!("{:.1} tries a second, against at most {} before", worst.0, worst.1),
            ),
            ("no-fallback", fell_back.is_empty(), if fell_back.is_empty() { "none".into() } else { fell_back }),
        ];
        let checks = Vec::from(checks.map(|(name, passed, seen)| Finding { name, passed, seen }));
        Report { passed: checks.iter().all(|check| check.passed), last_call_ms, checks }
    }
}

/// The most of these moments that fall within one second, and at least 1.
fn busiest_second(mut times: Vec<i64>) -> f64 {
    times.sort_unstable();
    let counts = times.iter().enumerate().map(|(n, start)| times[n..].partition_point(|time| time - start < 1_000_000));
    counts.max().unwrap_or(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(millisecond: i64, credential: &'static str, code: Option<Code>) -> Envelope<'static> {
        Envelope {
            time: millisecond * 1000,
            host: "api.test".into(),
            rule: credential.into(),
            credential: credential.into(),
            verdict: Some(if code.is_some() { Verdict::Deny } else { Verdict::Allow }),
            code,
            ..Envelope::default()
        }
    }

    /// An agent that calls once a second, and is revoked from second 10 to second 20.
    fn failures(more: impl IntoIterator<Item = Envelope<'static>>) -> Vec<&'static str> {
        let steady =
            (0..20).map(|second| call(second * 1000, "api", (second >= 10).then_some(Code::CredentialRevoked)));
        let drill =
            Drill { credential: "api", revoked: 10_000_000, restored: 20_000_000, within: Duration::from_secs(1) };
        let report = drill.judge(&steady.chain(more).collect::<Vec<_>>());
        assert_eq!(report.passed, report.checks.iter().all(|check| check.passed));
        report.checks.iter().filter(|check| !check.passed).map(|check| check.name).collect()
    }

    #[test]
    fn each_kind_of_misbehaviour_fails_its_own_check() {
        assert!(failures([call(10_900, "api", None), call(5000, "docs", None), call(15_000, "docs", None)]).is_empty());
        assert_eq!(failures([call(11_500, "api", None)]), ["stop"]);
        assert_eq!(failures([Envelope { ended: Some(15_000_000), ..call(9500, "api", None) }]), ["stop"]);
        assert_eq!(failures([call(12_500, "api", Some(Code::PolicyUnavailable))]), ["typed-error"]);
        let storm = (0..50).map(|n| call(12_000 + n, "api", Some(Code::CredentialRevoked)));
        assert_eq!(failures(storm), ["no-retry-storm"]);
        assert_eq!(failures([call(12_500, "spare", None)]), ["no-fallback"]);
    }
}
