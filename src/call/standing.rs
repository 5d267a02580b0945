//! What a session may do at this moment. Calls in flight watch it, so a change reaches open streams too.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use arc_swap::ArcSwap;
use tokio::sync::{Notify, futures::OwnedNotified};

use super::{hand_off::Schemas, lease::Leases, meters::Meters};
use crate::{
    api::{Code, Refusal},
    policy::Contract,
    sync::lock,
    wire::issue::{Version, Versions},
};

/// One version of a contract, with what lives and dies with it.
pub struct Policy {
    pub name: String,
    pub contract: Contract,
    pub schemas: Schemas,
    pub(super) leases: Leases,
    pub(super) meters: Meters,
}

impl Policy {
    pub fn new(name: String, contract: Contract) -> Self {
        Self { meters: Meters::of(&name), leases: Leases::default(), schemas: Schemas::default(), name, contract }
    }
}

pub struct Standing {
    policy: ArcSwap<Result<Arc<Policy>, Refusal>>,
    versions: ArcSwap<Versions>,
    /// Each credential's last known grants, and the first epoch in which none of them had been taken away since.
    grants: Mutex<BTreeMap<String, (BTreeSet<String>, u64)>>,
    epoch: AtomicU64,
    changed: Arc<Notify>,
}

impl Default for Standing {
    fn default() -> Self {
        let none = Refusal::new(Code::PolicyUnavailable, "the sidecar has no policy yet; try again shortly");
        Self {
            policy: ArcSwap::from_pointee(Err(none)),
            versions: ArcSwap::default(),
            grants: Mutex::default(),
            epoch: AtomicU64::new(0),
            changed: Arc::default(),
        }
    }
}

impl Standing {
    /// The policy in force, or what every call gets.
    pub fn policy(&self) -> Result<Arc<Policy>, Refusal> {
        (**self.policy.load()).clone()
    }

    pub fn set_policy(&self, policy: Result<Arc<Policy>, Refusal>) {
        if let (Ok(ended), Err(refusal)) = (self.policy(), &policy) {
            ended.meters.halts.inc_by((refusal.code == Code::SessionHalted).into());
            ended.leases.retain(|_| false);
        }
        self.policy.store(Arc::new(policy));
        self.announce();
    }

    /// Takes the issuer's word on each credential, and withdraws the leases that it outdates.
    pub fn set_versions(&self, versions: Versions) {
        for (name, version) in &versions {
            if let Version::Live { grants, .. } = version {
                let mut known = lock(&self.grants);
                let (earlier, since) = known.entry(name.clone()).or_default();
                if !std::mem::replace(earlier, grants.clone()).is_subset(grants) {
                    *since = self.epoch() + 1;
                }
            }
        }
        self.versions.store(Arc::new(versions));
        if let Ok(policy) = self.policy() {
            self.withdraw_outdated(&policy);
        }
        self.announce();
    }

    /// Ends the calls in flight that carry a credential, since a revocation could no longer reach them.
    pub fn end_credentialed_calls(&self) {
        lock(&self.grants).values_mut().for_each(|(_, since)| *since = self.epoch() + 1);
        self.announce();
    }

    pub(super) fn withdraw_outdated(&self, policy: &Policy) {
        let versions = self.versions.load();
        policy.leases.retain(|issued| match versions.get(&issued.credential) {
            Some(Version::Live { version, .. }) => *version == issued.version,
            Some(Version::Revoked | Version::Missing) => false,
            None => true,
        });
    }

    /// For a call that was judged in the epoch `judged`.
    pub(super) fn check_credential(&self, name: &str, judged: u64) -> Result<(), Refusal> {
        match self.versions.load().get(name) {
            Some(Version::Revoked) => Err(Refusal::new(Code::CredentialRevoked, "the credential has been revoked")),
            Some(Version::Missing) => Err(Refusal::new(Code::CredentialDenied, "the credential has been removed")),
            _ if lock(&self.grants).get(name).is_some_and(|(_, since)| judged < *since) => Err(Refusal::new(
                Code::PolicyUnavailable,
                "the credential's grants may no longer cover the call; make it again",
            )),
            Some(Version::Live { .. }) | None => Ok(()),
        }
    }

    pub(super) fn may_call_tools(&self) -> bool {
        self.policy.load().as_ref().as_ref().is_ok_and(|policy| policy.contract.may_call_tools())
    }

    /// Differs after every change.
    pub(super) fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    /// Waits for a condition that only a change of the standing can bring about.
    pub async fn until(&self, holds: impl Fn() -> bool) {
        loop {
            let changed = self.changed();
            if holds() {
                return;
            }
            changed.await;
        }
    }

    /// Completes at the first change after this call.
    pub(super) fn changed(&self) -> OwnedNotified {
        self.changed.clone().notified_owned()
    }

    fn announce(&self) {
        self.epoch.fetch_add(1, Ordering::Release);
        self.changed.notify_waiters();
    }
}
