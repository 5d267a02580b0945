//! Keeps each Approval's phase true, records how it ended, and deletes it some time after.

use std::{sync::Arc, time::Duration};

use jiff::SignedDuration;
use serde_json::json;
use tokio::time::{MissedTickBehavior, interval};

use super::{
    Shared, approval,
    view::{basis, session_record},
};
use crate::{
    api::{Approval, ApprovalMode, ApprovalPhase, ApprovalRequest, Decision, Timeouts},
    audit::{Kind, Verdict},
    objects::{
        self, Entry, Key,
        status::{self, Check},
    },
    telemetry::clock,
};

const LOOK_AGAIN: Duration = Duration::from_secs(5);
const KEPT_AFTER_EXPIRY: SignedDuration = SignedDuration::from_hours(1);

pub(super) async fn reconcile(shared: Arc<Shared>) {
    let (view, mirror) = (&shared.view, &shared.approvals.mirror);
    let by_session = mirror.index(|approval| vec![&approval.spec.request.session]);
    let by_contract = mirror.index(|approval| vec![&approval.spec.request.contract]);
    let [mut approvals, mut sessions, mut contracts, mut credentials] =
        [mirror.changes(), view.sessions.changes(), view.contracts.changes(), view.credentials.changes()];
    let mut round = interval(LOOK_AGAIN);
    round.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        shared.objects.leader().until_leading().await;
        let touched = tokio::select! {
            key = approvals.recv() => key.ok().map(|key| Vec::from_iter(mirror.get(&key))),
            key = sessions.recv() => key.ok().map(|key| by_session.get(&key)),
            key = contracts.recv() => key.ok().map(|key| by_contract.get(&key)),
            key = credentials.recv() => key.ok().map(|key| resting_on(&shared, &key)),
            _ = round.tick() => None,
        };
        if !shared.objects.leader().leads() {
            continue;
        }
        let entries = touched.unwrap_or_else(|| mirror.all());
        for approval in entries.iter().filter_map(|entry| entry.value.as_ref().ok()) {
            if shared.is_fresh()
                && let Err(error) = update(&shared, approval).await
            {
                tracing::warn!("can't update Approval {}: {error:#}", Key::of(&approval.metadata));
            }
        }
    }
}

fn resting_on(shared: &Shared, credential: &Key) -> Vec<Arc<Entry<Arc<Approval>>>> {
    let uses_it = |approval: &Arc<Approval>| {
        let ApprovalRequest { contract, rule, .. } = &approval.spec.request;
        let contract = shared.view.contract(&credential.namespace, contract);
        contract.is_some_and(|it| it.rule(rule).is_some_and(|it| it.spec.credential.as_ref() == Some(&credential.name)))
    };
    let mut entries = shared.approvals.mirror.starting_with(&credential.namespace, "");
    entries.retain(|entry| entry.value.as_ref().is_ok_and(uses_it));
    entries
}

async fn update(shared: &Shared, approval: &Approval) -> objects::Result<()> {
    let (key, spec, request) = (Key::of(&approval.metadata), &approval.spec, &approval.spec.request);
    let contract = shared.view.contract(&key.namespace, &request.contract);
    let life = contract.map_or_else(Timeouts::default, |contract| contract.spec().timeouts).session_approval.0;
    let by_the_clock = approval::phase(spec, life);
    if by_the_clock == ApprovalPhase::Expired && clock::now().0.duration_since(request.expires.0) > KEPT_AFTER_EXPIRY {
        return shared.objects.delete::<Approval>(&key).await;
    }
    let was = approval.status.as_ref().map(|status| status.phase).unwrap_or_default();
    let phase = match (was, by_the_clock) {
        // An approval of one payload may have been used, so it goes on saying that it was given.
        (ApprovalPhase::Approved, _) if request.covers == ApprovalMode::Always => was,
        (ApprovalPhase::Denied | ApprovalPhase::Expired | ApprovalPhase::Void, _) => was,
        // A decision is recorded first, even if it is void by now.
        (ApprovalPhase::Pending, ApprovalPhase::Approved | ApprovalPhase::Denied) => by_the_clock,
        _ if !holds(shared, &key.namespace, request) => ApprovalPhase::Void,
        _ => by_the_clock,
    };
    let (checks, fields) = ([Check::accepted(Ok(())), Check::resolved(Ok(()))], json!({ "phase": phase }));
    let current = approval.status.as_ref().map_or(json!({}), |status| json!(status));
    if status::write::<Approval>(&shared.objects, &approval.metadata, &current, &checks, fields).await? && phase != was
    {
        let session = Key::new(&key.namespace, &request.session);
        let mut record = session_record(Kind::Approval, &session, &request.contract, "");
        (record.envelope.rule, record.envelope.class) = (request.rule.as_str().into(), Some(request.class));
        let approved = phase == ApprovalPhase::Approved && spec.decision == Some(Decision::Approved);
        record.envelope.verdict = Some(if approved { Verdict::Allow } else { Verdict::Deny });
        record.body.detail = Some(json!({
            "approval": key.name, "plan": request.plan, "covers": request.covers, "summary": request.summary,
            "result": phase, "by": spec.decided_by, "at": spec.decided_at,
        }));
        shared.spool.note(&record);
    }
    Ok(())
}

/// Whether all that it was asked on is as it was.
fn holds(shared: &Shared, namespace: &str, request: &ApprovalRequest) -> bool {
    let now = || {
        let session = shared.view.session(&Key::new(namespace, &request.session))?;
        let contract = shared.view.contract(namespace, &request.contract)?;
        let rule = &contract.rule(&request.rule)?.spec;
        let is_live = !session.spec.halted && session.status.as_ref().is_none_or(|status| status.ended_at.is_none());
        is_live.then_some(basis(&session, rule, shared.view.credential_of(namespace, rule).ok()?.as_ref()))
    };
    now().is_some_and(|basis| basis == request.basis)
}
