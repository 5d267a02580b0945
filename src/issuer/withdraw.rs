//! Pushes to each sidecar the state of its contract's credentials, so that a rotation or revocation reaches it at once.

use std::{collections::BTreeSet, sync::Arc};

use axum::{Extension, extract::State, response::Response};
use futures_util::{future::select_all, stream};
use tokio::{sync::watch::Receiver, time::timeout};

use super::Shared;
use crate::{
    api::Refusal,
    objects::Key,
    wire::{
        self, Caller, HEARTBEAT, Role, Sidecar,
        issue::{Version, Versions},
    },
};

pub(super) async fn watch(
    State(shared): State<Arc<Shared>>,
    Extension(caller): Extension<Caller>,
) -> Result<Response, Refusal> {
    let sidecar = caller.sidecar()?.clone();
    if !shared.is_fresh() {
        return Err(Role::Issuer.unavailable());
    }
    Ok(wire::lines(stream::unfold((shared, sidecar, None), async |(shared, sidecar, sent)| {
        let versions = next(&shared, &sidecar, sent).await?;
        Some((versions.clone(), (shared, sidecar, Some(versions))))
    })))
}

/// `None` ends the stream, so that the sidecar turns to a replica that is not stale.
async fn next(shared: &Shared, sidecar: &Sidecar, sent: Option<Versions>) -> Option<Versions> {
    while shared.is_fresh() {
        let (versions, mut changes) = current(shared, sidecar);
        if sent.as_ref() != Some(&versions) {
            return Some(versions);
        }
        let changed: Vec<_> = changes.iter_mut().map(|changes| Box::pin(changes.changed())).collect();
        let _ = timeout(HEARTBEAT, select_all(changed)).await;
    }
    None
}

/// Subscribes to each object before reading it, so that no change is missed.
fn current(shared: &Shared, sidecar: &Sidecar) -> (Versions, Vec<Receiver<()>>) {
    let (view, namespace) = (&shared.view, sidecar.session.namespace.as_str());
    let key = Key::new(namespace, &sidecar.contract);
    let mut changes = vec![view.contracts.subscribe_to_spec(&key)];
    let alone = view.contracts.get(&key).and_then(|entry| entry.value.clone().ok());
    let actions = alone.iter().flat_map(|contract| &contract.spec().actions);
    changes.extend(actions.map(|name| view.skills.actions.subscribe(&Key::new(namespace, name))));
    let skills = alone.iter().flat_map(|contract| &contract.spec().skills);
    changes.extend(skills.map(|entry| view.skills.mirror.subscribe(&Key::new(namespace, &entry.name))));
    let contract = view.contract(namespace, &sidecar.contract);
    let rules = contract.iter().flat_map(|contract| contract.rules().iter().chain(contract.action_rules()));
    let names: BTreeSet<&String> = rules.filter_map(|rule| rule.spec.credential.as_ref()).collect();
    let mut versions = Versions::new();
    for name in names {
        changes.push(view.credentials.subscribe_to_spec(&Key::new(namespace, name)));
        let version = match view.credential(namespace, name) {
            Ok(held) if held.grants.spec().is_revoked() => Version::Revoked,
            Ok(held) => {
                changes.extend(shared.sources.subscribe(&held));
                let grants = held.grants.digests_for(&sidecar.contract);
                Version::Live { version: shared.sources.version(&held), grants }
            }
            Err(_) => Version::Missing,
        };
        versions.insert(name.clone(), version);
    }
    (versions, changes)
}
