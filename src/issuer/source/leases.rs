//! What a vault has leased for each Credential, so that it ends with the Credential.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use tokio::time::{Instant, sleep};

use super::http::Request;
use crate::{objects::Key, sync::lock};

/// Of each Credential. Older ones are left to expire.
const MOST_LEASES: usize = 64;
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(2), Duration::from_secs(20)];

/// Each lease is the request that revokes it, ready to send, since its Secret may go with the Credential.
#[derive(Default)]
pub(super) struct Leases(Mutex<HashMap<Key, Vec<(Request, Instant)>>>);

impl Leases {
    pub fn add(&self, credential: &Key, revocation: Request, life: Duration) {
        let (mut all, now) = (lock(&self.0), Instant::now());
        let leases = all.entry(credential.clone()).or_default();
        leases.retain(|(_, ends)| now < *ends);
        leases.insert(0, (revocation, now + life.min(Duration::from_secs(u32::MAX.into()))));
        leases.truncate(MOST_LEASES);
    }

    pub fn credentials(&self) -> Vec<Key> {
        lock(&self.0).keys().cloned().collect()
    }

    pub fn revoke(&self, credential: &Key) {
        let leases = lock(&self.0).remove(credential).unwrap_or_default();
        for (revocation, _) in leases.into_iter().filter(|(_, ends)| Instant::now() < *ends) {
            tokio::spawn(revoke(credential.clone(), revocation));
        }
    }
}

async fn revoke(credential: Key, revocation: Request) {
    let mut why = String::new();
    for pause in PAUSES {
        sleep(pause).await;
        why = match revocation.clone().send().await {
            Ok(answer) if answer.status.is_success() => return,
            Ok(answer) => answer.fault("allow the token to update sys/leases/revoke/PATH/*").message,
            Err(fault) => fault.message,
        };
    }
    tracing::warn!("a lease of Credential {credential} is left to expire, since it can't be revoked: {why}");
}
