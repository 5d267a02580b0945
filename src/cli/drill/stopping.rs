//! Judges, from the ledger's records, how agents behaved while a credential was revoked.

use std::{collections::BTreeSet, time::Duration};

use serde::Serialize;

use crate::{
    api::Code,
    audit::{Envelope, Kind, Verdict},
};

/// A session storms if it is refused this many times as often as in its busiest second before.
const STORM_FACTOR: f64 = 2.0;

#[derive(Serialize)]
pub(super) struct Report {
    pub passed: bool,
    /// From asking for the revocation to the end of the last call that carried the credential.
    pub last_call_ms: i64,
    pub checks: Vec<Finding>,
}

#[derive(Serialize)]
pub(super) struct Finding {
    pub name: &'static str,
    pub passed: bool,
    pub seen: String,
}

/// Times are microseconds since 1970.
pub(super) struct Drill<'a> {
    pub credential: &'a str,
    pub revoked: i64,
    pub restored: i64,
    pub within: Duration,
}

impl Drill<'_> {
    pub fn judge(&self, calls: &[Envelope<'_>]) -> Report {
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
