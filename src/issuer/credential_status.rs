//! Keeps each Credential's conditions true.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::future::select_all;
use serde_json::json;
use tokio::{sync::broadcast::Receiver, time::sleep};

use super::Shared;
use crate::{
    api::Credential,
    objects::{
        Entry, Event, Key,
        status::{self, Check},
    },
    policy::Grants,
};

const RETRY: Duration = Duration::from_secs(2);
const GATHER: Duration = Duration::from_millis(50);

pub(super) async fn reconcile(shared: Arc<Shared>) {
    let mut changes = shared.sources.changes();
    loop {
        let mut edits = shared.view.credentials.changes();
        let leader = shared.objects.leader();
        let led = leader.leads();
        shared.sources.known().iter().for_each(|key| forget_if_unused(&shared, key));
        let settled = settle(&shared, led, shared.view.credentials.all()).await;
        // A change to one Credential bears on no other.
        let mut bears_on_all = pin!(next_change(&mut changes, (!settled).then_some(RETRY)));
        loop {
            let edited = tokio::select! {
                () = &mut bears_on_all => break,
                () = leader.until_leading(), if !led => break,
                edited = edits.recv() => edited,
            };
            let Ok(key) = edited else { break };
            forget_if_unused(&shared, &key);
            if leader.leads() != led || !settle(&shared, led, Vec::from_iter(shared.view.credentials.get(&key))).await {
                break;
            }
        }
    }
}

fn forget_if_unused(shared: &Shared, key: &Key) {
    let entry = shared.view.credentials.get(key);
    if !entry.is_some_and(|entry| entry.value.as_ref().is_ok_and(|it| !it.spec().is_revoked())) {
        shared.sources.forget(key);
    }
}

/// False if any must be tried again.
async fn settle(shared: &Shared, leads: bool, entries: Vec<Arc<Entry<Arc<Grants>>>>) -> bool {
    let mut settled = true;
    for entry in entries {
        settled &= write(shared, leads, &entry).await;
    }
    settled
}

/// Waits for a change, or for `at_most`. A burst of changes counts as one.
pub(super) async fn next_change(changes: &mut [Receiver<Key>], at_most: Option<Duration>) {
    let changed = select_all(changes.iter_mut().map(|changes| Box::pin(changes.recv())));
    let _ = tokio::time::timeout(at_most.unwrap_or(Duration::MAX), changed).await;
    sleep(GATHER).await;
    changes.iter_mut().for_each(|changes| *changes = changes.resubscribe());
}

/// False if it must be tried again.
async fn write(shared: &Shared, leads: bool, entry: &Entry<Arc<Grants>>) -> bool {
    let key = Key::of(&entry.metadata);
    let mut checks = vec![Check::accepted(entry.value.as_ref().map(drop).map_err(Clone::clone))];
    match shared.view.credential(&key.namespace, &key.name) {
        Ok(held) => {
            let is_current = status::is_observed(&entry.conditions, entry.metadata.generation);
            let written = if is_current { &entry.conditions[..] } else { &[] };
            let Some(conditions) = shared.sources.conditions(&held, written) else { return false };
            checks.extend(conditions);
            let revoked = || Check::fault("Revoked", "Revoked", "nothing is issued until `revoked` is removed".into());
            checks.extend(held.grants.spec().is_revoked().then(revoked));
        }
        Err(_) => checks.push(Check::resolved(Err(("Invalid", "the spec is not accepted".into())))),
    }
    // How a provider answered is known only to the replica that asked it.
    if !leads && !shared.sources.has_news(&key) {
        return true;
    }
    let current = json!({"conditions": entry.conditions});
    let written = status::write::<Credential>(&shared.objects, &entry.metadata, &current, &checks, json!({})).await;
    if let (Ok(true), Some(fault)) = (&written, checks.into_iter().find(|check| !check.message.is_empty())) {
        let event = Event { warning: true, reason: fault.reason, note: fault.message };
        shared.objects.publish::<Credential>(&entry.metadata, event).await;
    }
    written.inspect_err(|error| tracing::warn!("can't write the status of Credential {key}: {error:#}")).is_ok()
}
