//! Compiles contracts, records each accepted version, and keeps their status.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Shared, notes::Notes, sessions::has_ended};
use crate::{
    api::{SandboxContract, SandboxContractSpec, SandboxContractStatus},
    audit::{Body, Envelope, Kind, Record},
    objects::{
        self, Entry, Event, Key, Mirror, Objects, Selection,
        status::{self, Check},
    },
    policy::Contract,
    telemetry::clock,
};

/// A contract that compiles. The matcher itself is not kept, since the controller never judges a call.
pub struct Compiled {
    pub spec: SandboxContractSpec,
    digest: String,
    status: Option<SandboxContractStatus>,
}

pub fn mirror(objects: &Objects, notes: Notes) -> Mirror<Compiled> {
    objects.mirror_reusing(Selection::default(), move |object: SandboxContract, last: Option<&Compiled>| {
        let digest = match last.filter(|last| last.spec == object.spec) {
            Some(last) => last.digest.clone(),
            None => {
                Contract::compile(object.spec.clone()).map_err(|problems| problems.to_string())?.digest().to_owned()
            }
        };
        // Here, before any sidecar can be sent it, and not in the reconciler, which skips versions that pass quickly.
        let conditions = object.status.as_ref().map_or(&[][..], |status| &status.conditions);
        if !status::is_observed(conditions, object.metadata.generation) {
            record_version(&notes, &object, &digest);
        }
        Ok(Compiled { spec: object.spec, digest, status: object.status })
    })
}

impl Shared {
    /// For a change to something that any of the namespace's contracts may name.
    pub(super) async fn reconcile_contracts(&self, namespace: String) -> objects::Result<()> {
        let mut outcome = Ok(());
        for contract in self.contracts.starting_with(&namespace, "") {
            outcome = self.reconcile_contract(Key::of(&contract.metadata)).await.and(outcome);
        }
        outcome
    }

    pub(super) fn contracts_naming(&self, credential: &Key) -> Vec<Key> {
        self.contracts_by_credential.get(credential).iter().map(|contract| Key::of(&contract.metadata)).collect()
    }

    pub(super) async fn reconcile_contract(&self, key: Key) -> objects::Result<()> {
        let Some(contract) = self.contracts.get(&key) else { return Ok(()) };
        let Entry { metadata, conditions, value } = &*contract;
        let sessions = self.sessions_by_contract.get(&key);
        let live = sessions.iter().flat_map(|entry| &entry.value).filter(|session| !has_ended(session));
        let enforced: Vec<_> = live.map(|session| session.status.as_ref()?.contract_generation).collect();
        let accepted = Check::accepted(value.as_ref().map(drop).map_err(Clone::clone));
        let (resolved, current, fields) = match value {
            Ok(compiled) => {
                let current = enforced.iter().filter(|generation| **generation == metadata.generation).count();
                let fields = json!({"digest": compiled.digest, "sessions": enforced.len(), "currentSessions": current});
                let (namespace, spec) = (&key.namespace, &compiled.spec);
                let resolved = self.resolve_credentials(namespace, spec).and(self.resolve_schemas(namespace, spec));
                (resolved.and(self.resolve_actions(namespace, spec)), json!(compiled.status), fields)
            }
            Err(_) => {
                let fields = json!({"digest": null, "sessions": null, "currentSessions": null});
                (Err(("Invalid", "the contract is not accepted".into())), json!({"conditions": conditions}), fields)
            }
        };
        let checks = [accepted, Check::resolved(resolved)];
        let wrote = status::write::<SandboxContract>(&self.objects, metadata, &current, &checks, fields).await?;
        if wrote && !status::is_observed(conditions, metadata.generation) {
            let event = match value {
                Ok(compiled) => Event { warning: false, reason: "Accepted", note: format!("now {}", compiled.digest) },
                Err(why) => Event { warning: true, reason: "Invalid", note: format!("it grants nothing: {why}") },
            };
            self.objects.publish::<SandboxContract>(metadata, event).await;
        }
        Ok(())
    }

    fn resolve_credentials(&self, namespace: &str, spec: &SandboxContractSpec) -> Result<(), (&'static str, String)> {
        let missing = Vec::from_iter(self.missing_credentials(namespace, spec));
        match missing.is_empty() {
            true => self.skills.resolve(namespace, spec),
            false => Err(("CredentialNotFound", format!("there is no Credential named {}", missing.join(", ")))),
        }
    }

    pub(super) fn missing_credentials<'a>(&self, namespace: &str, spec: &'a SandboxContractSpec) -> BTreeSet<&'a str> {
        let mut named: BTreeSet<&str> = spec.credentials().collect();
        named.retain(|name| self.credentials.get(&Key::new(namespace, *name)).is_none());
        named
    }
}

fn record_version(notes: &Notes, contract: &SandboxContract, digest: &str) {
    let key = Key::of(&contract.metadata);
    let detail =
        json!({"uid": contract.metadata.uid, "generation": contract.metadata.generation, "spec": contract.spec});
    notes.note_now(&Record {
        envelope: Envelope {
            kind: Kind::Contract,
            time: clock::micros(),
            namespace: key.namespace.into(),
            contract: key.name.into(),
            ..Default::default()
        },
        body: Body { policy: digest.into(), detail: Some(detail), ..Default::default() },
    });
}
