//! The issuer's own view of sessions, contracts and Credentials, and its decision on a call.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Shared;
use crate::{
    api::{AgentSession, Class, Code, Credential, Refusal, Rule, SandboxContract, digest_of},
    audit::{Body, Envelope, Kind, Record, Verdict},
    objects::{Key, Mirror, Objects, Selection},
    policy::{self, Allowed, Call, Contract, Granted, Grants, Route},
    telemetry::clock,
    wire::{
        Role, Sidecar,
        issue::{Facts, Issued},
    },
};

/// A sidecar may hear of an edit, a new session or a resumption a moment before the issuer does.
const CATCH_UP: Duration = Duration::from_secs(1);
const LOOK_AGAIN: Duration = Duration::from_millis(20);

pub(super) struct View {
    pub sessions: Mirror<Arc<AgentSession>>,
    pub contracts: Mirror<Arc<Contract>>,
    pub credentials: Mirror<Arc<Grants>>,
    pub skills: super::skills::Skills,
}

/// A session that may make calls, and its contract.
pub(super) struct Party {
    pub key: Key,
    pub session: Arc<AgentSession>,
    pub contract: Arc<Contract>,
}

/// A valid Credential.
pub(super) struct Held {
    pub key: Key,
    pub grants: Arc<Grants>,
    /// Changes with each edit of the spec, a revocation included, and if the object is made anew.
    pub edition: String,
}

impl View {
    pub fn new(objects: &Objects) -> Self {
        let all = Selection::default;
        Self {
            skills: super::skills::Skills::new(objects),
            sessions: objects.mirror(all(), |session: AgentSession| Ok(Arc::new(session.unlabelled()))),
            contracts: objects.mirror_reusing(all(), |contract: SandboxContract, last: Option<&Arc<Contract>>| {
                match last.filter(|last| *last.spec() == contract.spec) {
                    Some(last) => Ok(last.clone()),
                    None => Contract::compile(contract.spec).map(Arc::new).map_err(|problems| problems.to_string()),
                }
            }),
            credentials: objects.mirror_reusing(all(), |credential: Credential, last: Option<&Arc<Grants>>| match last
                .filter(|last| *last.spec() == credential.spec)
            {
                Some(last) => Ok(last.clone()),
                None => Grants::compile(credential.spec).map(Arc::new).map_err(|problems| problems.to_string()),
            }),
        }
    }

    pub fn is_fresh(&self) -> bool {
        self.sessions.is_fresh()
            && self.contracts.is_fresh()
            && self.credentials.is_fresh()
            && self.skills.mirror.is_fresh()
            && self.skills.actions.is_fresh()
    }

    pub fn session(&self, key: &Key) -> Option<Arc<AgentSession>> {
        self.sessions.get(key)?.value.clone().ok()
    }

    pub fn contract(&self, namespace: &str, name: &str) -> Option<Arc<Contract>> {
        let key = Key::new(namespace, name);
        let alone = self.contracts.get(&key)?.value.clone().ok()?;
        self.skills.join(key, alone)
    }

    pub fn credential(&self, namespace: &str, name: &str) -> Result<Held, Refusal> {
        let key = Key::new(namespace, name);
        let entry = self.credentials.get(&key).ok_or_else(|| denied(format!("credential {name} doesn't exist")))?;
        let grants =
            entry.value.clone().map_err(|why| denied(format!("credential {name} is not valid")).because(why))?;
        Ok(Held { edition: digest_of(&(&entry.metadata.uid, entry.metadata.generation)), grants, key })
    }

    /// The Credential that a rule names, if it names one.
    pub fn credential_of(&self, namespace: &str, rule: &Rule) -> Result<Option<Held>, Refusal> {
        rule.credential.as_ref().map(|name| self.credential(namespace, name)).transpose()
    }
}

impl Shared {
    /// `policy` is the digest that the sidecar holds. It is only waited for, and never believed.
    pub(super) async fn party(&self, sidecar: &Sidecar, policy: Option<&str>) -> Result<Party, Refusal> {
        let deadline = Instant::now() + CATCH_UP;
        loop {
            let party = self.party_now(sidecar);
            let agrees = |party: &Party| policy.is_none_or(|policy| policy == party.contract.edition());
            if party.as_ref().is_ok_and(agrees)
                || timeout_at(deadline, sleep_until(Instant::now() + LOOK_AGAIN)).await.is_err()
            {
                return party;
            }
        }
    }

    pub(super) fn party_now(&self, sidecar: &Sidecar) -> Result<Party, Refusal> {
        if !self.is_fresh() {
            return Err(Role::Issuer.unavailable().because("the issuer's view of the API server is stale"));
        }
        let key = sidecar.session.clone();
        let is_live = |session: &Arc<AgentSession>| {
            session.spec.contract == sidecar.contract
                && session.status.as_ref().is_none_or(|status| status.ended_at.is_none())
        };
        let session = self.view.session(&key).filter(is_live).ok_or_else(|| denied("the pod has no live session"))?;
        if session.spec.halted {
            return Err(Refusal::new(Code::SessionHalted, "the session is halted; a person must resume it"));
        }
        let contract = self.view.contract(&key.namespace, &sidecar.contract);
        let contract =
            contract.ok_or_else(|| Refusal::new(Code::PolicyUnavailable, "the session has no valid contract"))?;
        if sidecar.service_account.as_ref().is_some_and(|account| !contract.spec().service_accounts.contains(account)) {
            return Err(denied("the contract doesn't list the pod's ServiceAccount"));
        }
        Ok(Party { key, session, contract })
    }

    /// Gets the secret for a call that `granted` covers, and says how long it will stay valid, if that is known.
    pub(super) async fn issue(
        &self,
        held: &Held,
        granted: &Granted<'_>,
        rule_route: &Route,
    ) -> Result<(Issued, Option<Duration>), Refusal> {
        // Before the secret, so that a rotation in between outdates the lease.
        let version = self.sources.version(held);
        let fetched = self.sources.fetch(held, granted.inject).await?;
        let (credential, route) = (held.key.name.clone(), rule_route.within_grant(granted.route));
        Ok((
            Issued { credential, version, inject: granted.inject.clone(), material: fetched.material, route },
            fetched.valid_for,
        ))
    }

    /// Records a refusal of the issuer's own, and gives it back.
    pub(super) async fn refuse(&self, sidecar: &Sidecar, facts: &Facts, refusal: Refusal) -> Refusal {
        let mut record = call_record(Kind::Issue, &sidecar.session, &sidecar.contract, &facts.request_id, &facts.call);
        (record.envelope.verdict, record.envelope.code) = (Some(Verdict::Deny), Some(refusal.code));
        record.body.cause = refusal.exact_cause().into();
        super::meters::count_refusal(sidecar, refusal.code);
        // The answer is no either way, and the sidecar records it too.
        let _ = self.spool.record(&record).await;
        refusal
    }
}

impl Party {
    pub fn contract_name(&self) -> &str {
        &self.session.spec.contract
    }

    /// The contract's verdict. `None` asks for the body.
    pub fn allows(&self, facts: &Facts) -> Result<Option<Allowed<'_>>, Refusal> {
        match self.contract.decide(&facts.call, facts.body.as_deref()) {
            policy::Verdict::Allow(allowed) => Ok(Some(allowed)),
            policy::Verdict::NeedsBody => Ok(None),
            policy::Verdict::Deny(refusal, _)
                if matches!(refusal.code, Code::SessionHalted | Code::SkillBlocked | Code::TooLarge) =>
            {
                Err(refusal)
            }
            policy::Verdict::Deny(refusal, _) | policy::Verdict::Shadow(refusal) => Err(denied(refusal.message)),
        }
    }

    /// The record of a decision to allow.
    pub fn record<'a>(
        &'a self,
        kind: Kind,
        facts: &'a Facts,
        rule: &'a Rule,
        class: Class,
        detail: Value,
    ) -> Record<'a> {
        let mut record = call_record(kind, &self.key, self.contract_name(), &facts.request_id, &facts.call);
        record.envelope.rule = rule.name.as_str().into();
        record.envelope.credential = rule.credential.as_deref().unwrap_or_default().into();
        (record.envelope.class, record.envelope.verdict) = (Some(class), Some(Verdict::Allow));
        (record.body.policy, record.body.detail) = (self.contract.digest().into(), Some(detail));
        record
    }
}

impl Held {
    /// The grants' verdict. `None` asks for the body.
    pub fn grants(&self, contract: &str, class: Class, facts: &Facts) -> Result<Option<Granted<'_>>, Refusal> {
        let granted = self.grants.decide(contract, class, &facts.call, facts.body.as_deref());
        granted.map_err(|refusal| refusal.with("credential", &self.key.name))
    }
}

/// All that a plan or an approval rests on. If it changes, as with a halt or a revocation, they are void.
pub(super) fn basis(session: &AgentSession, rule: &Rule, credential: Option<&Held>) -> String {
    let last_halt = session.spec.last_halt.as_ref().map(|halt| &halt.id);
    digest_of(&(&session.metadata.uid, last_halt, rule, credential.map(|held| &held.edition)))
}

pub(super) fn denied(message: impl Into<String>) -> Refusal {
    Refusal::new(Code::CredentialDenied, message)
}

pub(super) fn session_record<'a>(kind: Kind, session: &'a Key, contract: &'a str, request_id: &'a str) -> Record<'a> {
    let envelope = Envelope {
        kind,
        time: clock::micros(),
        namespace: session.namespace.as_str().into(),
        session: session.name.as_str().into(),
        contract: contract.into(),
        request_id: request_id[..request_id.floor_char_boundary(64)].into(),
        ..Envelope::default()
    };
    Record { envelope, body: Body::default() }
}

fn call_record<'a>(kind: Kind, session: &'a Key, contract: &'a str, request_id: &'a str, call: &'a Call) -> Record<'a> {
    let mut record = session_record(kind, session, contract, request_id);
    record.envelope.host = call.host.as_str().into();
    (record.body.protocol, record.body.port) = (Some(call.protocol), Some(call.port));
    (record.body.method, record.body.path) = (call.method.as_str().into(), call.path().into());
    record
}
