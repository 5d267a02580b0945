//! Runs a session's compensations, newest first. All progress is in the ledger, so any replica resumes after a crash.

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde_json::json;
use tokio::{task::JoinHandle, time::timeout};

use super::{
    Shared,
    credential_status::next_change,
    plan::{Plan, Undoing},
    settle::{alone, state_after},
    view::{denied, session_record},
};
use crate::{
    api::{AgentSession, Class, Halt, Refusal, Rollback, RollbackPhase, RollbackStatus, RollbackStep, UndoState},
    audit::{Kind, Verdict},
    call::{Compensating, Courier, HEARING_OUT, Policy},
    objects::{Key, Part},
    policy::{self, Inspected, Undo},
    telemetry::clock,
    wire::{
        issue::Ending,
        plan::{By, PAGE, State},
    },
};

const UNDO_LIMIT: Duration = Duration::from_secs(15);
/// After this, the replica that claimed an undo is taken to have died with it.
const CLAIM: Duration = Duration::from_secs(20);
const LOOK_AGAIN: Duration = Duration::from_secs(1);
const MOST_LISTED: usize = 500;
const MOST_AT_ONCE: usize = 16;

struct Run<'a> {
    shared: &'a Shared,
    key: Key,
    session: &'a AgentSession,
    request: &'a Rollback,
}

pub(super) async fn reconcile(shared: Arc<Shared>) {
    let (mut changes, mut running) = ([shared.view.sessions.changes()], HashMap::<Key, JoinHandle<()>>::new());
    let asking = shared.view.sessions.index(|session| Vec::from_iter(is_wanted(session).then_some("")));
    loop {
        shared.objects.leader().until_leading().await;
        running.retain(|_, task| !task.is_finished());
        let wanted: Vec<_> = asking.all().into_iter().filter_map(|entry| entry.value.clone().ok()).collect();
        for session in &wanted {
            if shared.is_fresh() && running.len() < MOST_AT_ONCE {
                running
                    .entry(Key::of(&session.metadata))
                    .or_insert_with(|| tokio::spawn(run(shared.clone(), session.clone())));
            }
        }
        next_change(&mut changes, (!wanted.is_empty()).then_some(LOOK_AGAIN)).await;
    }
}

/// An agent that could still write would race its own rollback.
fn is_confirmed(session: &AgentSession) -> bool {
    session.spec.halted && session.spec.rollback.as_ref().is_some_and(|request| request.confirmed)
}

fn is_wanted(session: &AgentSession) -> bool {
    let Some(request) = &session.spec.rollback else { return false };
    match session.status.as_ref().and_then(|status| status.rollback.as_ref()).filter(|status| status.id == request.id) {
        Some(status) => status.phase == RollbackPhase::Listed && is_confirmed(session),
        None => true,
    }
}

async fn run(shared: Arc<Shared>, session: Arc<AgentSession>) {
    let Some(request) = &session.spec.rollback else { return };
    let run = Run { shared: &shared, key: Key::of(&session.metadata), session: &session, request };
    if let Err(error) = run.pass().await {
        tracing::warn!("the rollback of {} will be tried again: {error:#}", run.key);
    }
}

impl Run<'_> {
    /// Returns without a status if another replica is at work, so that the order holds.
    async fn pass(&self) -> anyhow::Result<()> {
        let (confirmed, mut before) = (is_confirmed(self.session), None);
        let (mut steps, mut unlisted) = (Vec::<RollbackStep>::new(), 0);
        loop {
            let page =
                self.shared.plans.find(&self.key.namespace, By::Committed { session: self.key.name.clone(), before });
            let page = page.await?;
            before = page.last().filter(|_| page.len() == PAGE).map(|plan| (plan.row.time, plan.row.id.clone()));
            for mut plan in page.into_iter().filter(|plan| self.selects(plan)) {
                if self.may_yet_settle(&plan) || confirmed && !self.undo(&mut plan).await? {
                    return Ok(());
                }
                steps.push(self.step(&plan));
                if steps.len() > MOST_LISTED {
                    steps.remove(steps.iter().rposition(|step| step.state == UndoState::Undone).unwrap_or(MOST_LISTED));
                    unlisted += 1;
                }
            }
            if before.is_none() {
                break;
            }
        }
        let phase = if confirmed { RollbackPhase::Finished } else { RollbackPhase::Listed };
        let status = RollbackStatus { id: self.request.id.clone(), phase, steps, unlisted };
        self.shared
            .objects
            .patch::<AgentSession>(&self.key, Part::Status, json!({"status": {"rollback": status}}))
            .await?;
        Ok(())
    }

    /// A write that was in flight at the halt is heard out, so that it can be undone.
    fn may_yet_settle(&self, plan: &Plan) -> bool {
        let since = |halt: &Halt| clock::now().0.duration_since(halt.time.0).unsigned_abs();
        plan.row.state == State::Committed
            && self.session.spec.last_halt.as_ref().is_some_and(|halt| since(halt) <= HEARING_OUT + LOOK_AGAIN * 2)
    }

    fn selects(&self, plan: &Plan) -> bool {
        let Rollback { since, request, .. } = self.request;
        // With an idempotency key, the repeat stands for both.
        let superseded = plan.row.state == State::Repeated && plan.details.rule.idempotency_header.is_some();
        plan.details.class != Class::Read
            && plan.row.state != State::Failed
            && !superseded
            && since.as_ref().is_none_or(|since| plan.row.time >= since.0.as_microsecond())
            && request.as_ref().is_none_or(|id| *id == plan.details.request_id || *id == plan.row.id)
    }

    /// The compensation, if this rollback has yet to try it. One that failed is tried again by the next rollback.
    fn due(&self, plan: &Plan) -> Option<Undo> {
        let tried_by_another = plan.details.undoing.as_ref().is_some_and(|undoing| undoing.rollback != self.request.id);
        let is_due = plan.row.state == State::Succeeded || plan.row.state == State::UndoFailed && tried_by_another;
        plan.details.undo.clone()?.ok().filter(|_| is_due)
    }

    /// False if this pass must stop here.
    async fn undo(&self, plan: &mut Plan) -> anyhow::Result<bool> {
        let now = clock::micros();
        let Some(undo) = self.due(plan) else {
            return Ok(
                plan.row.state != State::Undoing || plan.details.undoing.as_ref().is_none_or(|claim| claim.until < now)
            );
        };
        let still_asked = self
            .shared
            .view
            .session(&self.key)
            .is_some_and(|now| is_confirmed(&now) && now.spec.rollback == self.session.spec.rollback);
        let claim = Undoing { rollback: self.request.id.clone(), until: now + CLAIM.as_micros() as i64, detail: None };
        (plan.row.state, plan.details.undoing) = (State::Undoing, Some(claim.clone()));
        if !still_asked || !self.shared.plans.save(&mut [plan], None, Vec::new()).await? {
            return Ok(false);
        }
        let sent = timeout(UNDO_LIMIT, self.send(plan, undo)).await.unwrap_or(Ok((Ending::Unknown, None)));
        let (ending, refusal) = sent.unwrap_or_else(|refusal| (Ending::NotSent, Some(refusal)));
        // The rule's test of success is for the call itself, so it counts here only if the answer has that field.
        let tested = state_after(&ending, plan.details.rule.success.as_ref());
        plan.row.state = match if tested == State::Unknown { state_after(&ending, None) } else { tested } {
            State::Succeeded => State::Undone,
            State::Failed => State::UndoFailed,
            _ => State::Undoing,
        };
        let detail = match (&ending, &refusal) {
            (_, Some(refusal)) => format!("{}: {}", refusal.code, refusal.exact_cause()),
            (Ending::Answered(answer), None) => format!("the upstream answered {}", answer.status),
            _ => "no answer came in time".into(),
        };
        let mut record = session_record(Kind::Undo, &self.key, &plan.row.contract, &plan.details.request_id);
        record.envelope.rule = plan.details.rule.name.as_str().into();
        record.envelope.verdict = Some(if matches!(ending, Ending::NotSent) { Verdict::Deny } else { Verdict::Allow });
        record.envelope.code = refusal.map(|refusal| refusal.code);
        record.body.cause = detail.as_str().into();
        record.body.detail = Some(json!({"plan": plan.row.id, "rollback": self.request.id, "result": plan.row.state}));
        let records = vec![json!(record)];
        plan.details.undoing = Some(Undoing { until: 0, detail: Some(detail), ..claim });
        Ok(self.shared.plans.save(&mut [plan], None, records).await?)
    }

    /// A compensation needs no rule of its own, but a forbidden rule stops it, and a grant must cover it.
    async fn send(&self, plan: &Plan, undo: Undo) -> Result<(Ending, Option<Refusal>), Refusal> {
        let (shared, rule, name) = (self.shared, &plan.details.rule, &plan.row.contract);
        let bytes = undo.body.as_ref().map(ToString::to_string).unwrap_or_default();
        let body = Inspected::new(undo.body.as_ref().map(|_| "application/json".into()), false, bytes.into(), true);
        let current = shared.view.contract(&self.key.namespace, name);
        if let Some(policy::Verdict::Deny(refusal, _)) =
            current.as_ref().and_then(|now| now.forbids(&undo.call, Some(&body)))
        {
            return Err(refusal);
        }
        let policy = Arc::new(Policy::new(name.clone(), alone(rule).map_err(denied)?));
        let mut issued = None;
        if let Some((held, compiled)) =
            shared.view.credential_of(&self.key.namespace, rule)?.zip(policy.contract.rules().first())
        {
            let granted = held.grants.decide(name, plan.details.class, &undo.call, Some(&body))?;
            issued = Some(
                shared.issue(&held, &granted.ok_or_else(|| denied("no grant covers it"))?, compiled.route()).await?.0,
            );
        }
        let courier =
            Arc::new(Courier::for_compensations(shared.spool.clone(), shared.upstreams.clone(), self.key.clone()));
        let detail = json!({"undoes": plan.details.request_id, "plan": plan.row.id, "rollback": self.request.id});
        Ok(courier.compensate(Compensating { policy, undo, issued, detail }).await)
    }

    fn step(&self, plan: &Plan) -> RollbackStep {
        let details = &plan.details;
        let said = details.undoing.as_ref().and_then(|undoing| undoing.detail.clone());
        let (state, detail) = match (plan.row.state, &details.undo) {
            _ if self.due(plan).is_some() => (UndoState::Pending, said),
            (State::Undone, _) => (UndoState::Undone, None),
            (State::UndoFailed, _) => (UndoState::Failed, said),
            (State::Undoing, _) => {
                (UndoState::Unknown, Some("the undo may have been made, so it is not repeated; check by hand".into()))
            }
            (State::Succeeded, Some(Err(why))) => {
                (UndoState::Failed, Some(format!("its compensation could not be made: {why}")))
            }
            (State::Succeeded, _) => (UndoState::Irreversible, Some("its rule has no compensation".into())),
            _ => (UndoState::Unknown, Some("the call's own outcome is unknown; check by hand".into())),
        };
        let undo = details
            .undo
            .as_ref()
            .and_then(|undo| undo.as_ref().ok())
            .map(|undo| crate::schema::printable(&undo.call.to_string()));
        RollbackStep {
            request: details.request_id.clone(),
            call: crate::schema::printable(&details.call),
            undo,
            state,
            detail,
        }
    }
}
