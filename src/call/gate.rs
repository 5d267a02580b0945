//! The sidecar's half of a gated call: ask the issuer, run the dry run that it wants, commit once, and report back.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use axum::body::Body;
use http::{HeaderMap, Response};
use hyper::upgrade::OnUpgrade;
use serde_json::json;
use tokio::{
    sync::OwnedMutexGuard,
    time::{sleep, timeout},
};

use super::{
    Answer, Gateway, Policy, Refused, answer,
    flight::Ticket,
    headers,
    lease::{disagreement, facts},
    payload::{Payload, Spooled},
    permit::{Permit, Sending, outcome_unknown},
    present::Presented,
};
use crate::{
    api::{Class, Code, RateScope, Refusal},
    policy::{CompiledRule, Inspected},
    sync::lock,
    wire::issue::{
        self, Ask, Commit, Ending, Evidence, PREVIEW_LIMIT, PlanPhase, PlanQuery, PlanStatus, Ruling, Settlement,
    },
};

/// How long an answer is withheld while its compensation can't be stored.
const WAIT_FOR_SETTLEMENT: Duration = Duration::from_secs(10);
const SETTLEMENT_TRIES: u32 = 40;

/// Identical calls take turns, so that one still in flight is not mistaken for one whose answer was lost.
#[derive(Default)]
pub(super) struct Turns(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

/// A gated call whose body has been read.
pub(super) struct Gated {
    pub ticket: Ticket,
    pub policy: Arc<Policy>,
    pub headers: HeaderMap,
    pub spooled: Spooled,
    pub http2: bool,
    rule: usize,
    class: Class,
}

/// A plan that has been used up. Whatever happens next must be reported.
struct Committed {
    commit: Commit,
    ask: Ask,
    turn: OwnedMutexGuard<()>,
}

enum Failure {
    /// There is no record of it yet.
    Refused(Refusal),
    Recorded(Refusal),
}

impl Gateway {
    pub(super) async fn gated_call(
        self: &Arc<Self>,
        ticket: Ticket,
        headers: HeaderMap,
        payload: Payload,
        http2: bool,
        upgrade: Option<OnUpgrade>,
    ) -> Result<Response<Answer>, Refused> {
        let made = async {
            let gated = self.prepare(&ticket, headers, payload, http2).await.map_err(Failure::Refused)?;
            // A task of its own, so that an agent that hangs up can't leave a commit unreported.
            let attempt = async || {
                let task = self.commits.spawn(self.clone().commit_and_send(gated.clone(), upgrade.clone()));
                task.await.unwrap_or_else(|error| Err(Failure::Refused(disagreement().because(error))))
            };
            match attempt().await {
                Err(Failure::Refused(refusal)) if self.is_decided_soon(&ticket, &refusal).await => attempt().await,
                made => made,
            }
        };
        match made.await {
            Ok(response) => Ok(response),
            Err(Failure::Refused(refusal)) => Err(self.refuse(&ticket, refusal).await),
            Err(Failure::Recorded(refusal)) => Err(Refused { id: ticket.id, refusal }),
        }
    }

    /// A stream is always a read, so it has only an approval to pass.
    pub(super) async fn gated_tunnel(self: &Arc<Self>, ticket: &Ticket) -> Result<Permit, Refusal> {
        let gated = self.prepare(ticket, HeaderMap::new(), Payload::new(Body::empty()), false).await?;
        let committed = match self.commit(&gated).await {
            Err(refusal) if self.is_decided_soon(ticket, &refusal).await => self.commit(&gated).await,
            committed => committed,
        };
        self.permit_commit(&gated, &committed?.commit).await
    }

    async fn prepare(
        &self,
        ticket: &Ticket,
        headers: HeaderMap,
        payload: Payload,
        http2: bool,
    ) -> Result<Arc<Gated>, Refusal> {
        let (policy, (rule, class)) = ticket.policy.clone().zip(ticket.allowed).ok_or_else(disagreement)?;
        // Every try costs the issuer some work, whether or not it commits.
        if class != Class::Read {
            self.take_read_token()?;
        }
        let spooled = payload.spool(&headers, &self.room).await?;
        let ticket = Ticket { gated: true, ..ticket.clone() };
        Ok(Arc::new(Gated { ticket, policy, headers, spooled, http2, rule, class }))
    }

    /// Holds a call that waits for a person, so that a quick answer needs no retry.
    async fn is_decided_soon(&self, ticket: &Ticket, refusal: &Refusal) -> bool {
        let plan = refusal.details.get("plan").and_then(|plan| plan.as_str());
        let Some(plan) = plan.filter(|_| refusal.code == Code::ApprovalRequired) else { return false };
        let query = PlanQuery { plan: plan.into(), wait: ticket.timeouts().approval_wait.0 };
        let _span = ticket.trace.wait_for_approval(plan);
        let status = self.issuer.post_held::<PlanStatus>(query.wait, issue::PLAN_STATUS, &query).await;
        status.is_ok_and(|status| status.state != PlanPhase::Pending)
    }

    /// Takes the session's token for the call, and keeps it only if the issuer commits.
    async fn commit(self: &Arc<Self>, gated: &Gated) -> Result<Committed, Refusal> {
        let (bucket, rate) = gated.policy.contract.bucket(gated.rule(), gated.class);
        if rate.scope == RateScope::Contract {
            return self.negotiate(gated).await;
        }
        self.take_token(bucket, &rate)?;
        let committed = self.negotiate(gated).await;
        if committed.is_err() && gated.class != Class::Read {
            self.refund_token(bucket);
        }
        committed
    }

    async fn negotiate(self: &Arc<Self>, gated: &Gated) -> Result<Committed, Refusal> {
        let (seen, mut ask) = (&gated.spooled.seen, gated.ask());
        let turn = self.turns.take(ask.fingerprint()).await;
        loop {
            // The session may have been halted while the call waited.
            self.standing.policy()?;
            let has_whole_body = ask.facts.body.as_ref().is_some_and(|sent| Arc::ptr_eq(sent, seen));
            let ruling = gated.ticket.trace.ask_issuer(issue::GATE, self.issuer.post(issue::GATE, &ask)).await?;
            match ruling {
                Ruling::Commit(commit) => return Ok(Committed { commit: *commit, ask, turn }),
                Ruling::NeedsBody if !has_whole_body => ask.facts.body = Some(seen.clone()),
                Ruling::Compare(read) if ask.evidence.is_none() => {
                    ask.evidence = Some(self.read_current(gated, read).await?)
                }
                Ruling::DryRun { switch, issued } if ask.evidence.is_none() => {
                    let evidence = self.rehearse(gated, &switch, (*issued).clone()).await?;
                    gated.policy.leases.note_gated_answer(gated.rule, &issued, evidence.status);
                    ask.evidence = Some(evidence);
                }
                _ => return Err(disagreement()),
            }
        }
    }

    async fn permit_commit(&self, gated: &Gated, commit: &Commit) -> Result<Permit, Refusal> {
        let credential = commit.issued.as_ref().map(|issued| issued.credential.as_str());
        if commit.rule != gated.rule().name() || credential != gated.ticket.credential() {
            return Err(disagreement());
        }
        let presented = commit.issued.clone().map(Presented::new).transpose()?.map(Arc::new);
        self.courier.permit(&gated.ticket, presented, Some(json!({"plan": commit.plan}))).await
    }

    async fn commit_and_send(
        self: Arc<Self>,
        gated: Arc<Gated>,
        upgrade: Option<OnUpgrade>,
    ) -> Result<Response<Answer>, Failure> {
        let Committed { commit, mut ask, turn } = self.commit(&gated).await.map_err(Failure::Refused)?;
        let (sent, ending) = self.send_commit(&gated, &commit, upgrade).await;
        if gated.class == Class::Read {
            return sent;
        }
        ask.evidence = None;
        let settlement = self.commits.spawn(self.clone().settle(Settlement { plan: commit.plan, ask, ending }, turn));
        if sent.is_ok() && gated.rule().spec.compensation.is_some() {
            let stored = timeout(WAIT_FOR_SETTLEMENT, settlement).await;
            if !matches!(stored, Ok(Ok(true))) {
                let unstored =
                    Refusal::new(Code::AuditUnavailable, "its undo could not be stored, so its answer is withheld");
                return Err(Failure::Recorded(outcome_unknown(unstored)));
            }
        }
        sent
    }

    async fn send_commit(
        &self,
        gated: &Gated,
        commit: &Commit,
        upgrade: Option<OnUpgrade>,
    ) -> (Result<Response<Answer>, Failure>, Ending) {
        let rule = gated.rule();
        let ready = async { Ok((gated.spooled.replay().await?, self.permit_commit(gated, commit).await?)) };
        let (body, permit) = match ready.await {
            Ok(ready) => ready,
            Err(refusal) => return (Err(Failure::Refused(refusal)), Ending::NotSent),
        };
        let mut headers = gated.headers.clone();
        if let Some((name, key)) = rule.idempotency_header.as_ref().zip(commit.idempotency_key.parse().ok()) {
            headers.insert(name, key);
        }
        let reads_answer = rule.spec.compensation.is_some() || rule.spec.success.is_some();
        if reads_answer {
            headers::ask_for_plain_json(&mut headers);
        }
        let mut response = match permit.send(Sending { headers, body, http2: gated.http2, upgrade }).await {
            Ok(response) => response,
            Err(lost) if lost.maybe_sent => return (Err(Failure::Recorded(lost.refusal)), Ending::Unknown),
            Err(unsent) => return (Err(Failure::Recorded(unsent.refusal)), Ending::NotSent),
        };
        if let Some(issued) = &commit.issued {
            gated.policy.leases.note_gated_answer(gated.rule, issued, response.status().as_u16());
        }
        if !reads_answer {
            let evidence = Evidence { status: response.status().as_u16(), body: String::new(), complete: false };
            return (Ok(response), Ending::Answered(evidence));
        }
        match answer::peek(&mut response).await {
            Ok(evidence) => {
                // It was heard out for its undo's sake alone if the session has been halted meanwhile.
                let shown = self.standing.policy().map(|_| response).map_err(Failure::Recorded);
                (shown, Ending::Answered(evidence))
            }
            Err(refusal) => (Err(Failure::Recorded(outcome_unknown(refusal))), Ending::Unknown),
        }
    }

    /// Gives whether the issuer has it. Until then, the call counts as one whose outcome is unknown.
    async fn settle(self: Arc<Self>, settlement: Settlement, _turn: OwnedMutexGuard<()>) -> bool {
        for tries in 1..=SETTLEMENT_TRIES {
            match self.issuer.post::<()>(issue::SETTLE, &settlement).await {
                Ok(()) => return true,
                Err(refusal) if refusal.code.is_retryable() => sleep(Duration::from_millis(250) * tries).await,
                Err(_) => break,
            }
        }
        tracing::warn!(plan = settlement.plan, "the issuer was never told how a call ended");
        false
    }
}

impl Gated {
    pub fn rule(&self) -> &CompiledRule {
        self.policy.contract.rule_at(self.rule)
    }

    fn ask(&self) -> Ask {
        let seen = &self.spooled.seen;
        let preview = match seen.bytes.len() {
            ..=PREVIEW_LIMIT => seen.clone(),
            _ => {
                Inspected::new(seen.content_type.clone(), seen.encoded, seen.bytes.slice(..PREVIEW_LIMIT), false).into()
            }
        };
        Ask {
            facts: facts(&self.ticket, &self.policy, Some(preview)),
            headers: headers::meaningful(&self.headers, self.rule().idempotency_header.as_ref()),
            payload_hash: self.spooled.hash.clone(),
            payload_length: self.spooled.length,
            evidence: None,
            refused: self.policy.leases.refused_at_gate(self.rule),
        }
    }
}

impl Turns {
    async fn take(&self, fingerprint: String) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = lock(&self.0);
            turns.retain(|_, turn| turn.strong_count() > 0);
            let slot = turns.entry(fingerprint).or_default();
            let turn = slot.upgrade().unwrap_or_default();
            *slot = Arc::downgrade(&turn);
            turn
        };
        turn.lock_owned().await
    }
}
