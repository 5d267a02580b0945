//! Leases: the issuer's word, for a minute at most, that a kind of read may have a credential.

use std::{
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use foldhash::HashMap;
use futures_util::FutureExt;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{
    Gateway, Policy, RequestId,
    flight::Ticket,
    payload::Payload,
    present::{Presented, too_large_to_sign},
};
use crate::{
    api::{Class, Code, Refusal, digest_of},
    policy::{Call, Grants, Inspected},
    sync::lock,
    wire::issue::{self, Facts, Issued, LONGEST_LEASE, LeaseAsk, Leased, Material},
};

const MOST_LEASES: usize = 4096;
/// A lease that no call has used for this many renewals is left to lapse.
const IDLE_RENEWALS: u32 = 10;
const RETRY_RENEWAL: Duration = Duration::from_secs(2);
/// A lease whose call had a larger body is not renewed, since that would mean keeping the body.
const LARGEST_KEPT_BODY: usize = 16 << 10;
const WAIT_FOR_ANOTHER_ASKER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Leases {
    by_rule: Mutex<HashMap<usize, Vec<Arc<Lease>>>>,
    /// Held while the issuer is asked, so that a burst of first calls asks once.
    asking: tokio::sync::Mutex<()>,
    /// For each rule whose last gated call got a 401, the token's digest. Such a call has no lease to note it on.
    refused_at_gate: Mutex<HashMap<usize, String>>,
}

struct Lease {
    terms: Grants,
    presented: Arc<Presented>,
    expires: Instant,
    used: AtomicBool,
}

enum Leasing {
    Ready(Arc<Presented>),
    NeedsBody,
    NeedsGate,
}

impl Leases {
    pub fn retain(&self, keep: impl Fn(&Issued) -> bool) {
        lock(&self.by_rule).retain(|_, leases| {
            leases.retain(|lease| keep(&lease.presented.issued));
            !leases.is_empty()
        });
    }

    /// `None` if the issuer must be asked.
    fn find(&self, contract: &str, rule: usize, call: &Call, body: Option<&Inspected>) -> Option<Leasing> {
        let (leases, now) = (lock(&self.by_rule), Instant::now());
        leases.get(&rule)?.iter().filter(|lease| lease.expires > now && !lease.presented.doubt.is_urgent()).find_map(
            |lease| match lease.terms.decide(contract, Class::Read, call, body).ok()? {
                None => Some(Leasing::NeedsBody),
                Some(granted) if granted.position == 0 && granted.approval == <_>::default() => {
                    lease.used.store(true, Relaxed);
                    Some(Leasing::Ready(lease.presented.clone()))
                }
                Some(_) => None,
            },
        )
    }

    /// Takes the place of any lease on the same terms.
    fn keep(&self, rule: usize, lease: Arc<Lease>) {
        let (mut by_rule, now) = (lock(&self.by_rule), Instant::now());
        if by_rule.len() >= MOST_LEASES && !by_rule.contains_key(&rule) {
            by_rule.clear();
        }
        let leases = by_rule.entry(rule).or_default();
        leases.retain(|other| other.expires > now && other.terms.spec() != lease.terms.spec());
        leases.truncate(MOST_LEASES - 1);
        leases.push(lease);
    }

    fn forget(&self, rule: usize, lease: &Weak<Lease>) {
        lock(&self.by_rule)
            .entry(rule)
            .and_modify(|leases| leases.retain(|other| Arc::as_ptr(other) != lease.as_ptr()));
    }

    pub fn note_gated_answer(&self, rule: usize, issued: &Issued, status: u16) {
        let mut refused = lock(&self.refused_at_gate);
        match &issued.material {
            Material::Token(token) if status == 401 => refused.insert(rule, digest_of(token)),
            _ => refused.remove(&rule),
        };
    }

    pub fn refused_at_gate(&self, rule: usize) -> Option<String> {
        lock(&self.refused_at_gate).get(&rule).cloned()
    }

    /// The rule's secret that an upstream has refused since this was last asked.
    fn take_refused(&self, rule: usize) -> Option<Material> {
        let by_rule = lock(&self.by_rule);
        let refused = by_rule.get(&rule)?.iter().find(|lease| lease.presented.doubt.take())?;
        Some(refused.presented.issued.material.clone())
    }

    /// Rules that share a secret share the work of making it ready.
    fn prepared(&self, issued: &Issued) -> Option<Arc<Presented>> {
        let by_rule = lock(&self.by_rule);
        by_rule.values().flatten().find(|lease| lease.presented.issued == *issued).map(|lease| lease.presented.clone())
    }
}

impl Gateway {
    /// For a read that no lease covers.
    async fn ask_for_lease(
        self: &Arc<Self>,
        ticket: &Ticket,
        (policy, rule): (&Arc<Policy>, usize),
        body: Option<Arc<Inspected>>,
    ) -> Result<Leasing, Refusal> {
        let _turn = timeout(WAIT_FOR_ANOTHER_ASKER, policy.leases.asking.lock()).await;
        if let Some(found) = policy.leases.find(&policy.name, rule, &ticket.call, body.as_deref()) {
            return Ok(found);
        }
        let facts = facts(ticket, policy, body);
        let lease = match ticket.trace.ask_issuer(issue::LEASE, self.take_lease(policy, rule, &facts)).await? {
            Ok(lease) => lease,
            Err(other) => return Ok(other),
        };
        let renewable = facts.body.as_ref().is_none_or(|body| body.bytes.len() <= LARGEST_KEPT_BODY);
        let upkeep = Upkeep { gateway: Arc::downgrade(self), policy: Arc::downgrade(policy), rule };
        tokio::spawn(upkeep.run(Arc::downgrade(&lease), renewable.then_some(facts)));
        Ok(Leasing::Ready(lease.presented.clone()))
    }

    pub(super) async fn lease(
        self: &Arc<Self>,
        ticket: &Ticket,
        held_by: (&Arc<Policy>, usize),
        headers: &http::HeaderMap,
        payload: &mut Payload,
    ) -> Result<Option<Arc<Presented>>, Refusal> {
        let (policy, rule) = held_by;
        loop {
            let leasing = match policy.leases.find(&policy.name, rule, &ticket.call, payload.seen.as_deref()) {
                Some(found) => found,
                None => Box::pin(self.ask_for_lease(ticket, held_by, payload.seen.clone())).await?,
            };
            match leasing {
                Leasing::Ready(presented) if payload.is_known_empty() || !presented.needs_body_hash(headers) => {
                    return Ok(Some(presented));
                }
                Leasing::Ready(presented) => {
                    let is_whole = Box::pin(payload.inspect(headers, &self.room)).await?.complete;
                    return if is_whole { Ok(Some(presented)) } else { Err(too_large_to_sign()) };
                }
                Leasing::NeedsGate => return Ok(None),
                Leasing::NeedsBody if payload.seen.is_some() => return Err(disagreement()),
                Leasing::NeedsBody => drop(Box::pin(payload.inspect(headers, &self.room)).await?),
            }
        }
    }

    async fn take_lease(
        &self,
        policy: &Policy,
        rule: usize,
        facts: &Facts,
    ) -> Result<Result<Arc<Lease>, Leasing>, Refusal> {
        let (asked, refused) = (Instant::now(), policy.leases.take_refused(rule));
        let digest = if let Some(Material::Token(token)) = &refused { Some(digest_of(token)) } else { None };
        let lease = match self.issuer.post(issue::LEASE, &LeaseAsk { facts: facts.clone(), refused: digest }).await? {
            Leased::Lease(lease) => *lease,
            Leased::NeedsBody => return Ok(Err(Leasing::NeedsBody)),
            Leased::NeedsGate => return Ok(Err(Leasing::NeedsGate)),
        };
        let ours = &policy.contract.rule_at(rule).spec;
        if ours.name != lease.rule || ours.credential.as_ref() != Some(&lease.issued.credential) {
            return Err(disagreement());
        }
        if let Some(replaced) = refused.filter(|refused| *refused != lease.issued.material) {
            policy.leases.retain(|issued| issued.material != replaced);
        }
        let presented = match policy.leases.prepared(&lease.issued) {
            Some(presented) => presented,
            None => Arc::new(Presented::new(lease.issued)?),
        };
        let terms = Grants::from_terms(lease.terms).map_err(|problems| disagreement().because(problems))?;
        let lease =
            Arc::new(Lease { terms, presented, expires: asked + lease.lasts.min(LONGEST_LEASE), used: false.into() });
        policy.leases.keep(rule, lease.clone());
        // A withdrawal may have overtaken the answer.
        self.standing.withdraw_outdated(policy);
        Ok(Ok(lease))
    }
}

/// Renews a lease off the request path while it is in use, and drops its secret when it lapses.
struct Upkeep {
    gateway: Weak<Gateway>,
    policy: Weak<Policy>,
    rule: usize,
}

impl Upkeep {
    async fn run(self, mut lease: Weak<Lease>, mut facts: Option<Facts>) -> Option<()> {
        let mut idle = 0;
        loop {
            let expires = lease.upgrade()?.expires;
            sleep((expires - Instant::now()) / 2).await;
            idle = if lease.upgrade()?.used.load(Relaxed) { 0 } else { idle + 1 };
            let renewed = match facts.as_mut().filter(|_| idle <= IDLE_RENEWALS) {
                Some(facts) => self.renew(facts, expires).await,
                None => sleep_until(expires).map(|()| None).await,
            };
            self.policy.upgrade()?.leases.forget(self.rule, &lease);
            lease = renewed?;
        }
    }

    /// Keeps trying through an outage, and stops at once if the issuer says no.
    async fn renew(&self, facts: &mut Facts, expires: Instant) -> Option<Weak<Lease>> {
        while Instant::now() < expires {
            facts.request_id = RequestId::next().as_str().into();
            match self.gateway.upgrade()?.take_lease(&*self.policy.upgrade()?, self.rule, facts).await {
                Ok(Ok(lease)) => return Some(Arc::downgrade(&lease)),
                Err(refusal) if refusal.code.is_retryable() => sleep(RETRY_RENEWAL).await,
                _ => break,
            }
        }
        None
    }
}

pub(super) fn facts(ticket: &Ticket, policy: &Policy, body: Option<Arc<Inspected>>) -> Facts {
    let policy = policy.contract.edition().into();
    Facts { request_id: ticket.id.as_str().into(), policy, call: ticket.call.clone(), body }
}

pub(super) fn disagreement() -> Refusal {
    Refusal::new(Code::PolicyUnavailable, "the sidecar and the issuer hold different policies; try again shortly")
}
