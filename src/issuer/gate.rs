//! One try of a gated call: plan it, see that it is attested and approved, and commit it once.

use std::{sync::Arc, time::Duration};

use axum::{Extension, Json, extract};
use http::{HeaderMap, Method};
use serde_json::{Value, json};

use super::{
    Shared, diff, meters,
    plan::{Details, Plan, Proposal},
    view::{Held, Party, basis, denied},
};
use crate::{
    api::{ApprovalMode, Attestation, Class, Code, DryRunKind, Refusal, Reversibility, digest_of_bytes, random_id},
    audit::Kind,
    policy::{Allowed, Granted, INSPECT_LIMIT, Values},
    telemetry::clock,
    wire::{
        Caller, Role, Sidecar,
        issue::{Ask, AttestationRecord, Commit, Issued, Ruling},
        plan::{By, State},
        remote::RESENT,
    },
};

/// Another session's lost call counts as this one's for this long, since a Job's next pod repeats its work.
const MEMORY_OF_OTHERS: Duration = Duration::from_secs(24 * 3600);
/// By then, another session's unsettled commit is no longer in flight.
const LONGEST_FLIGHT: Duration = Duration::from_secs(60);
/// A sidecar has stopped waiting for a ruling by then.
const LONGEST_RESEND: Duration = Duration::from_secs(20);
const TRIES_AFTER_A_RACE: usize = 3;

/// A call that both the contract and, if it has a credential, a grant allow.
struct Try<'a> {
    shared: &'a Shared,
    party: &'a Party,
    ask: &'a Ask,
    /// Whether another replica had it first, and gave no answer.
    is_resent: bool,
    allowed: Allowed<'a>,
    credential: Option<(&'a Held, Granted<'a>)>,
}

pub(super) async fn serve(
    extract::State(shared): extract::State<Arc<Shared>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    Json(ask): Json<Ask>,
) -> Result<Json<Ruling>, Refusal> {
    answer(shared, caller.sidecar()?.clone(), ask, headers.contains_key(RESENT)).await.map(Json)
}

async fn answer(shared: Arc<Shared>, sidecar: Sidecar, ask: Ask, is_resent: bool) -> Result<Ruling, Refusal> {
    let shown = ask.facts.body.as_ref().map_or(0, |body| body.bytes.len() as u64);
    let has_more_to_show = shown < ask.payload_length.min(INSPECT_LIMIT as u64);
    match judge(&shared, &sidecar, &ask, is_resent).await {
        Err(refusal)
            if has_more_to_show
                && matches!(refusal.code, Code::CredentialDenied | Code::TooLarge | Code::InvalidArgument) =>
        {
            Ok(Ruling::NeedsBody)
        }
        // These two are steps of the flow, and have records of their own.
        Err(refusal) if !matches!(refusal.code, Code::AttestationRequired | Code::ApprovalRequired) => {
            Err(shared.refuse(&sidecar, &ask.facts, refusal).await)
        }
        ruling => ruling,
    }
}

/// A sidecar that shows a body can't claim another's hash for it.
pub(super) fn check_hash(ask: &Ask) -> Result<(), Refusal> {
    let body = ask.facts.body.as_ref().ok_or_else(|| denied("a gated call must come with its body"))?;
    let fits = if body.complete {
        (digest_of_bytes(&body.bytes), body.bytes.len() as u64) == (ask.payload_hash.clone(), ask.payload_length)
    } else {
        (body.bytes.len() as u64) < ask.payload_length
    };
    fits.then_some(()).ok_or_else(|| denied("the payload's hash and length are not those of its body"))
}

async fn judge(shared: &Shared, sidecar: &Sidecar, ask: &Ask, is_resent: bool) -> Result<Ruling, Refusal> {
    check_hash(ask)?;
    let party = &shared.party(sidecar, Some(&ask.facts.policy)).await?;
    let Some(allowed) = party.allows(&ask.facts)? else { return Ok(Ruling::NeedsBody) };
    let held = shared.view.credential_of(&party.key.namespace, &allowed.rule.spec)?;
    let mut credential = None;
    if let Some(held) = &held {
        let Some(granted) = held.grants(party.contract_name(), allowed.class, &ask.facts)? else {
            return Ok(Ruling::NeedsBody);
        };
        if (allowed.rule.spec.attestation, granted.grant.attestation)
            == (Attestation::Gateway, Some(Attestation::Agent))
        {
            return Err(denied("the grant forbids `attestation: gateway`; the rule must have the agent attest"));
        }
        ask.refused.iter().for_each(|digest| shared.sources.doubt(&held.key, digest));
        credential = Some((held, granted));
    }
    let attempt = Try { shared, party, ask, is_resent, allowed, credential };
    for round in 0..TRIES_AFTER_A_RACE {
        if let Some(ruling) = attempt.advance(round == 0).await? {
            return Ok(ruling);
        }
    }
    Err(Role::Issuer.unavailable().because("other tries of the same call kept winning"))
}

impl Try<'_> {
    /// Takes the call as far as it may go. `None` if another replica moved its plan meanwhile.
    async fn advance(&self, is_first_round: bool) -> Result<Option<Ruling>, Refusal> {
        let (open, mut lost) = self.earlier_plans().await?;
        if let Some(plan) = lost.as_ref().filter(|plan| self.has_committed(plan)) {
            return self.repeat_ruling(plan).await.map(Some);
        }
        let (approval, why) = self.approval(lost.is_some());
        let mut records = Vec::new();
        let mut plan = match open {
            Some(plan) => plan,
            None => match self.dry_run().await? {
                Some(ruling) => return Ok(Some(ruling)),
                None => self.plan(self.plan_id(is_first_round && approval == ApprovalMode::Never), &mut records)?,
            },
        };
        plan.details.approval = approval;
        plan.details.proposal.iter_mut().for_each(|proposal| proposal.why = why.into());

        let approved = self.shared.approvals.approving(self.party, &plan);
        if plan.row.state == State::Attested && (approval == ApprovalMode::Never || approved.is_some()) {
            return self.commit(plan, lost.as_mut(), approved, records).await;
        }
        if !plan.is_stored() && !self.shared.plans.save(&mut [&mut plan], None, records).await? {
            return Ok(None);
        }
        if plan.row.state == State::Planned {
            let message = "this call needs an attestation: post error.details.attestation to \
                           $POSTERN_URL/v1/attestations, then repeat the request unchanged";
            return Err(Refusal::new(Code::AttestationRequired, message).with("attestation", &plan.proposal()?.record));
        }
        Err(self.shared.approvals.ask(self.party, &plan).await?.refusal(&plan))
    }

    /// This call's plan that can still be used, and the latest one whose answer was lost.
    async fn earlier_plans(&self) -> Result<(Option<Plan>, Option<Plan>), Refusal> {
        let (key, now, basis) = (&self.party.key, clock::micros(), self.basis());
        let (contract, session) = (self.party.contract_name().into(), key.name.clone());
        let plans = self
            .shared
            .plans
            .find(&key.namespace, By::Unsettled { contract, session, fingerprint: self.ask.fingerprint() });
        let (open, rest): (Vec<_>, Vec<_>) = plans.await?.into_iter().partition(Plan::is_open);
        let is_lost = |plan: &Plan| {
            let (is_ours, age) =
                (plan.row.session == key.name, Duration::from_micros((now - plan.row.time).max(0) as u64));
            match plan.row.state {
                State::Unknown => is_ours || age < MEMORY_OF_OTHERS,
                State::Committed => is_ours || (LONGEST_FLIGHT..MEMORY_OF_OTHERS).contains(&age),
                _ => false,
            }
        };
        let usable = open.into_iter().filter(|plan| plan.row.session == key.name && plan.details.basis == basis);
        Ok((usable.max_by_key(|plan| plan.row.state == State::Attested), rest.into_iter().find(is_lost)))
    }

    /// The strictest of all that asks for a person, and the reason that the person is given.
    fn approval(&self, repeats_a_lost_call: bool) -> (ApprovalMode, &'static str) {
        let rule = self.allowed.rule;
        let safe_to_repeat =
            rule.spec.reversibility == Some(Reversibility::Idempotent) || rule.idempotency_header.is_some();
        let always_if = |holds: bool| if holds { ApprovalMode::Always } else { ApprovalMode::Never };
        let demands = [
            (self.allowed.approval, "the rule asks for approval"),
            (
                self.credential.map(|(_, granted)| granted.approval).unwrap_or_default(),
                "the credential's grant asks for approval",
            ),
            (always_if(rule.lacks_proof()), "the rule's compensation has no proof"),
            (always_if(rule.spec.reversibility == Some(Reversibility::Irreversible)), "the call is irreversible"),
            (always_if(self.allowed.held), "the call belongs to a Skill in quarantine, or to none"),
            (
                always_if(repeats_a_lost_call && !safe_to_repeat),
                "this call was sent before and its outcome is unknown, so it may happen twice",
            ),
        ];
        demands.into_iter().max_by_key(|(mode, _)| *mode).unwrap_or((ApprovalMode::Never, ""))
    }

    /// What the sidecar must do before there can be a diff, if anything.
    async fn dry_run(&self) -> Result<Option<Ruling>, Refusal> {
        let (rule, facts) = (self.allowed.rule, &self.ask.facts);
        let switch = self.credential.and_then(|(held, granted)| Some((held, granted, granted.grant.dry_run.clone()?)));
        match (rule.spec.dry_run.kind, switch) {
            (DryRunKind::Upstream, None) => {
                Err(denied("the rule wants the API's own dry run, and the grant names no `dryRun` switch"))
            }
            (DryRunKind::Payload, _) => Ok(None),
            _ if self.ask.evidence.is_some() => Ok(None),
            (DryRunKind::Compare, _) => {
                let path =
                    rule.compare_path.as_ref().map(|path| self.with_values(|values| path.target(values))).transpose();
                let path = path.map_err(|why| {
                    Refusal::new(Code::InvalidArgument, format!("the dry run's path can't be made: {why}"))
                })?;
                Ok(Some(Ruling::Compare(
                    facts.call.request_to(Method::GET, path.as_deref().unwrap_or(facts.call.path()))?,
                )))
            }
            (DryRunKind::Upstream, Some((held, granted, switch))) => {
                let (issued, _) = self.shared.issue(held, &granted, rule.route()).await?;
                let detail = json!({"dry_run": switch, "grant": granted.position});
                self.shared
                    .spool
                    .record(&self.party.record(Kind::Issue, facts, &rule.spec, Class::Read, detail))
                    .await?;
                meters::count_issued(self.party, rule.spec.credential.as_deref(), "dry_run");
                Ok(Some(Ruling::DryRun { switch, issued: Box::new(issued) }))
            }
        }
    }

    /// Two replicas that make and commit one try's plan at once give it one id, so that only the first succeeds.
    fn plan_id(&self, may_commit_at_once: bool) -> String {
        let (id, ask) = (random_id(), self.ask);
        if !may_commit_at_once || self.allowed.rule.spec.attestation != Attestation::Gateway {
            return id;
        }
        let digest =
            digest_of_bytes(format!("{} {} {}", self.party.key, ask.facts.request_id, ask.fingerprint()).as_bytes());
        digest[digest.len() - id.len()..].into()
    }

    /// Makes the plan, attested already if the agent doesn't attest, and adds its records.
    fn plan(&self, id: String, records: &mut Vec<Value>) -> Result<Plan, Refusal> {
        let (rule, ask, call) = (self.allowed.rule, self.ask, &self.ask.facts.call);
        ask.facts.body.as_deref().map(diff::check_one_reading).transpose()?;
        // Or leaving out a field would turn a compensable call into one that can't be undone.
        if rule.spec.compensation.is_some()
            && let Some(Err(why)) = self.with_values(|values| rule.undo(call, values))
        {
            return Err(Refusal::new(
                Code::InvalidArgument,
                format!("the call could not be undone: in its compensation, {why}"),
            ));
        }
        let diff = diff::of(rule.spec.dry_run.kind, ask, ask.evidence.as_ref())?;
        let summary = rule.summary.as_ref().map(|summary| self.with_values(|values| summary.sentence(values)));
        let summary = summary.unwrap_or_else(|| {
            let body = ask.facts.body.as_deref().filter(|_| rule.mcp().is_some() || self.allowed.held);
            let tool = body.and_then(crate::policy::narrow::tool_call_identity);
            let of_tool =
                |tool: Value| format!("Call the tool {} of {}", tool["name"].as_str().unwrap_or_default(), call.host);
            crate::schema::printable(&tool.map_or_else(|| call.to_string(), of_tool))
        });
        let detail = json!({"payload_hash": ask.payload_hash, "payload_length": ask.payload_length, "summary": summary, "diff": diff});
        let (contract, life) = (self.party.contract_name(), self.party.contract.spec().timeouts.plan.0);
        let mut plan = Plan::new(id, &self.party.key, contract, ask.fingerprint(), life, |id| {
            let record = AttestationRecord {
                plan: id.into(),
                contract: contract.into(),
                endpoint: if let Some(action) = &call.action {
                    format!("{call} with {}", diff::one_line(&action.input))
                } else if call.protocol.is_http() {
                    format!("{} {}", call.method, call.url())
                } else {
                    call.to_string()
                },
                payload_hash: ask.payload_hash.clone(),
                diff,
                credential: rule.spec.credential.clone(),
                reason: None,
            };
            Details {
                rule: rule.spec.clone(),
                class: self.allowed.class,
                call: call.to_string(),
                proposal: Some(Proposal { record, summary, why: String::new() }),
                basis: self.basis(),
                approval: ApprovalMode::Always,
                request_id: ask.facts.request_id.clone(),
                idempotency_key: id.into(),
                repeats: false,
                attestation: None,
                undo: None,
                undoing: None,
            }
        });
        records.push(self.record(Kind::Plan, &plan, detail));
        if self.allowed.class == Class::Read {
            plan.row.state = State::Attested;
        } else if rule.spec.attestation == Attestation::Gateway {
            let detail = plan.attest("gateway", None);
            records.push(self.record(Kind::Attestation, &plan, detail));
        }
        Ok(plan)
    }

    /// One transaction uses up the plan, debits the budget and records it. Only then does the secret leave.
    async fn commit(
        &self,
        mut plan: Plan,
        mut lost: Option<&mut Plan>,
        approved: Option<Value>,
        mut records: Vec<Value>,
    ) -> Result<Option<Ruling>, Refusal> {
        let (rule, class) = (self.allowed.rule, self.allowed.class);
        let issued = self.issued().await?;
        plan.details.repeats = lost.is_some();
        if let Some(lost) = &mut lost {
            (lost.row.state, plan.details.idempotency_key) = (State::Repeated, lost.details.idempotency_key.clone());
        }
        plan.row.state = if class == Class::Read { State::Succeeded } else { State::Committed };
        (plan.row.time, plan.details.request_id) = (clock::micros(), self.ask.facts.request_id.clone());
        plan.details.proposal = None;
        let detail = json!({
            "attestation": plan.details.attestation,
            "payload_hash": self.ask.payload_hash,
            "approval": approved,
            "grant": self.credential.map(|(_, granted)| granted.position),
            "repeats": lost.as_ref().map(|lost| &lost.row.id),
        });
        records.push(self.record(Kind::Issue, &plan, detail));
        // A session's own rate too, since the sidecar's bucket refills when it restarts.
        let debit = (class != Class::Read).then(|| self.party.contract.bucket(rule, class));
        let mut plans: Vec<_> = [Some(&mut plan), lost].into_iter().flatten().collect();
        if !self.shared.plans.save(&mut plans, debit, records).await? {
            return Ok(None);
        }
        meters::count_issued(self.party, rule.spec.credential.as_deref(), "commit");
        let (idempotency_key, rule) = (plan.details.idempotency_key, rule.name().into());
        Ok(Some(Ruling::Commit(Box::new(Commit { plan: plan.row.id, rule, issued, idempotency_key }))))
    }

    /// Whether this very try made the commit, on a replica that died before it could say so.
    fn has_committed(&self, plan: &Plan) -> bool {
        self.is_resent
            && plan.row.state == State::Committed
            && plan.row.session == self.party.key.name
            && plan.details.request_id == self.ask.facts.request_id
            && plan.details.basis == self.basis()
            && clock::micros() - plan.row.time < LONGEST_RESEND.as_micros() as i64
    }

    /// A sidecar that lies to get this gains nothing: the first ruling gave it the same secret.
    async fn repeat_ruling(&self, plan: &Plan) -> Result<Ruling, Refusal> {
        let (rule, issued) = (self.allowed.rule, self.issued().await?);
        let detail = json!({"plan": plan.row.id, "resent": true});
        let record = self.party.record(Kind::Issue, &self.ask.facts, &rule.spec, self.allowed.class, detail);
        self.shared.spool.record(&record).await?;
        let (idempotency_key, rule) = (plan.details.idempotency_key.clone(), rule.name().into());
        Ok(Ruling::Commit(Box::new(Commit { plan: plan.row.id.clone(), rule, issued, idempotency_key })))
    }

    async fn issued(&self) -> Result<Option<Issued>, Refusal> {
        let Some((held, granted)) = self.credential else { return Ok(None) };
        Ok(Some(self.shared.issue(held, &granted, self.allowed.rule.route()).await?.0))
    }

    fn basis(&self) -> String {
        basis(&self.party.session, &self.allowed.rule.spec, self.credential.map(|(held, _)| held))
    }

    fn with_values<T>(&self, work: impl FnOnce(Values<'_>) -> T) -> T {
        let body = diff::values(&self.ask.facts);
        work(Values { path: &self.allowed.variables(&self.ask.facts.call), body: body.as_ref(), response: None })
    }

    fn record(&self, kind: Kind, plan: &Plan, mut detail: Value) -> Value {
        detail["plan"] = plan.row.id.as_str().into();
        let mut record = self.party.record(kind, &self.ask.facts, &self.allowed.rule.spec, self.allowed.class, detail);
        record.envelope.skill = self.allowed.skill.unwrap_or_default().into();
        json!(record)
    }
}
