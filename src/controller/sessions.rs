//! A session's life: its start, halts, resumptions and end, each with its status, record and Event.

use std::sync::Arc;

use anyhow::anyhow;
use serde_json::{Value, json};

use super::{Shared, contracts::Compiled};
use crate::{
    api::{AgentSession, AgentSessionSpec, Halt, Phase, SessionPod, pod::CONTRACT_LABEL, session_name},
    audit::{Body, Envelope, Kind, Record},
    objects::{
        self, Entry, Error, Event, Key, Part,
        status::{self, Check},
    },
    telemetry::clock,
};

/// How often a write is tried against other writers of the same session.
pub const ATTEMPTS: usize = 8;

pub fn has_ended(session: &AgentSession) -> bool {
    session.status.as_ref().is_some_and(|status| status.ended_at.is_some())
}

pub fn job_if_ever_halted(session: &AgentSession) -> Vec<&str> {
    let was_halted = session.spec.last_halt.is_some() || pending_halt(session).is_some();
    Vec::from_iter(session.spec.pod.job_uid.as_deref().filter(|_| was_halted))
}

/// The contract that a session may enforce, or a condition's reason and message.
pub fn usable<'a>(
    contract: Option<&'a Arc<Entry<Compiled>>>,
    name: &str,
    service_account: Option<&str>,
) -> Result<&'a Compiled, (&'static str, String)> {
    let contract = contract.ok_or_else(|| ("ContractNotFound", format!("there is no SandboxContract {name}")))?;
    let invalid = |_| ("ContractInvalid", format!("SandboxContract {name} is not valid; its status says why"));
    let compiled = contract.value.as_ref().map_err(invalid)?;
    if service_account.is_some_and(|account| !compiled.spec.service_accounts.iter().any(|listed| listed == account)) {
        return Err((
            "ServiceAccountNotListed",
            format!("SandboxContract {name} doesn't list the pod's ServiceAccount"),
        ));
    }
    Ok(compiled)
}

impl Shared {
    pub(super) async fn begin_session(&self, namespace: &str, contract: &str, pod: SessionPod) -> objects::Result<Key> {
        self.sessions.until_fresh().await;
        let key = Key::new(namespace, session_name(&pod.name, &pod.uid));
        let last_halt = pod.job_uid.as_deref().and_then(|job| self.standing_halt(namespace, job));
        let halted = last_halt.is_some();
        let spec = AgentSessionSpec { contract: contract.into(), pod, halted, last_halt, rollback: None };
        let mut session = AgentSession::new(&key.name, spec);
        session.metadata.namespace = Some(namespace.into());
        session.metadata.labels = Some([(CONTRACT_LABEL.into(), contract.into())].into());
        match self.objects.create(&session).await {
            Ok(created) => drop(self.advance(&created, false).await?),
            Err(Error::Conflict(_)) => {}
            Err(error) => return Err(error),
        }
        Ok(key)
    }

    pub(super) async fn end_session(&self, key: &Key) -> objects::Result<()> {
        for _ in 0..ATTEMPTS {
            let session = self.objects.get(key).await?;
            if self.advance(&session, true).await? || has_ended(&session) {
                return Ok(());
            }
        }
        Err(anyhow!("session {key} keeps changing, so its end was not written").into())
    }

    pub(super) async fn reconcile_session(&self, key: Key) -> objects::Result<()> {
        let Some(entry) = self.sessions.get(&key) else {
            self.told.forget(&key);
            return Ok(());
        };
        match &entry.value {
            Ok(session) => match pending_halt(session) {
                Some(halt) => self.adopt_halt(&key, halt.clone()).await,
                None => self.advance(session, false).await.map(drop),
            },
            Err(why) => {
                let (current, checks) = (json!({"conditions": entry.conditions}), [Check::accepted(Err(why.clone()))]);
                status::write::<AgentSession>(&self.objects, &entry.metadata, &current, &checks, json!({}))
                    .await
                    .map(drop)
            }
        }
    }

    async fn adopt_halt(&self, key: &Key, halt: Halt) -> objects::Result<()> {
        self.halt(key, halt).await?;
        self.objects.patch::<AgentSession>(key, Part::Status, json!({"status": {"pendingHalt": null}})).await.map(drop)
    }

    pub(super) fn sessions_under(&self, contract: &Key) -> Vec<Key> {
        self.sessions_by_contract.get(contract).iter().map(|session| Key::of(&session.metadata)).collect()
    }

    pub(super) fn contract_of(&self, session: &Key) -> Option<Key> {
        Some(Key::new(&session.namespace, &self.sessions.get(session)?.value.as_ref().ok()?.spec.contract))
    }

    /// A halt of one of the Job's pods that nobody has lifted, there or on a pod that inherited it.
    fn standing_halt(&self, namespace: &str, job: &str) -> Option<Halt> {
        let sessions = self.halted_by_job.get(&Key::new(namespace, job));
        let halts = sessions.iter().flat_map(|entry| &entry.value).flat_map(|session| {
            let last = session.spec.last_halt.as_ref().map(|halt| (halt, session.spec.halted));
            last.into_iter().chain(pending_halt(session).map(|halt| (halt, true)))
        });
        let halts: Vec<_> = halts.collect();
        let is_lifted = |halt: &Halt| halts.iter().any(|(other, halted)| other.id == halt.id && !halted);
        halts.iter().map(|(halt, _)| *halt).find(|halt| !is_lifted(halt)).cloned()
    }

    /// Brings the status up to date, and gives whether it wrote. Only the one writer that did publishes Events.
    async fn advance(&self, session: &AgentSession, ends: bool) -> objects::Result<bool> {
        let AgentSession { metadata, spec, status } = session;
        let before = status.clone().unwrap_or_default();
        let ended_at = before.ended_at.clone().or(ends.then(clock::now));
        // A halt outranks the end, because it still needs a person.
        let phase = match (spec.halted, &ended_at) {
            (true, _) => Phase::Halted,
            (false, Some(_)) => Phase::Ended,
            (false, None) => Phase::Running,
        };
        let contract = self.contracts.get(&Key::new(Key::of(metadata).namespace, &spec.contract));
        let account = Some(spec.pod.service_account.as_str()).filter(|account| !account.is_empty());
        let resolved = usable(contract.as_ref(), &spec.contract, account).map(drop);
        let checks = [Check::accepted(Ok(())), Check::resolved(resolved)];
        let fields = json!({
            "phase": phase,
            "halt": spec.last_halt.as_ref().filter(|_| spec.halted).map(whole),
            "recordedHalt": spec.last_halt.as_ref().map(|halt| &halt.id),
            "endedAt": ended_at,
        });

        // A halt may have been lifted already, and is told all the same.
        let new_halt = spec.last_halt.as_ref().filter(|halt| Some(&halt.id) != before.recorded_halt.as_ref());
        let happened = [
            (Kind::SessionStarted, before.phase.is_none()),
            (Kind::SessionHalted, new_halt.is_some()),
            (Kind::SessionResumed, !spec.halted && (new_halt.is_some() || before.phase == Some(Phase::Halted))),
            (Kind::SessionEnded, ended_at != before.ended_at),
        ];
        let happened: Vec<Kind> = happened.into_iter().filter_map(|(kind, did)| did.then_some(kind)).collect();
        for &kind in &happened {
            let halt = new_halt.filter(|_| kind == Kind::SessionHalted).map(|halt| &halt.id);
            let resumption = metadata.generation.filter(|_| kind == Kind::SessionResumed);
            self.told.once(metadata, (kind, halt, resumption), || self.spool.note_now(&record(kind, session)));
        }
        if !status::write::<AgentSession>(&self.objects, metadata, status, &checks, fields).await? {
            return Ok(false);
        }
        for event in happened.into_iter().filter_map(|kind| event(kind, spec)) {
            self.objects.publish::<AgentSession>(metadata, event).await;
        }
        Ok(true)
    }
}

/// A halt for a merge patch, in which a field that is left out would keep the last halt's value.
pub fn whole(halt: &Halt) -> Value {
    let Halt { id, time, reason, call, code } = halt;
    json!({"id": id, "time": time, "reason": reason, "call": call, "code": code})
}

/// One that the issuer took while the controller was away.
fn pending_halt(session: &AgentSession) -> Option<&Halt> {
    session.status.as_ref()?.pending_halt.as_ref()
}

fn record(kind: Kind, session: &AgentSession) -> Record<'_> {
    let key = Key::of(&session.metadata);
    let mut record = Record {
        envelope: Envelope {
            kind,
            time: clock::micros(),
            namespace: key.namespace.into(),
            session: key.name.into(),
            contract: session.spec.contract.as_str().into(),
            ..Default::default()
        },
        body: Body::default(),
    };
    match (kind, &session.spec.last_halt) {
        (Kind::SessionStarted, _) => record.body.detail = Some(json!(session.spec.pod)),
        (Kind::SessionHalted, Some(halt)) => {
            record.envelope.request_id = halt.id.as_str().into();
            record.envelope.code = halt.code;
            record.body.cause = halt.reason.as_str().into();
            record.body.detail = Some(json!(halt));
        }
        (Kind::SessionResumed, Some(halt)) => record.envelope.request_id = halt.id.as_str().into(),
        _ => {}
    }
    record
}

fn event(kind: Kind, spec: &AgentSessionSpec) -> Option<Event> {
    match (kind, &spec.last_halt) {
        (Kind::SessionHalted, Some(halt)) => {
            let note = match (&halt.call, halt.code) {
                (Some(call), Some(code)) => format!("{call} got {code}: {}", halt.reason),
                _ => halt.reason.clone(),
            };
            Some(Event { warning: true, reason: "Halted", note })
        }
        (Kind::SessionResumed, _) => {
            Some(Event { warning: false, reason: "Resumed", note: "the halt was lifted".into() })
        }
        _ => None,
    }
}
