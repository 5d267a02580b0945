//! The first steps of a call: decide, then gate or lease, up to its permit.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::body::Body;
use http::{HeaderMap, Response};
use hyper::upgrade::OnUpgrade;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::{
    Answer, Courier, Policy, RequestId, Standing,
    flight::Ticket,
    gate::Turns,
    hand_off::Expectation,
    headers, load, meters,
    payload::{Payload, Room},
    permit::{Permit, Sending},
    trace::Trace,
};
use crate::{
    api::{Class, Code, Halt, OnViolation, Rate, Refusal, safe_start},
    audit::{self, Envelope, Record},
    policy::{BucketName, Buckets, Call, Verdict},
    sync::lock,
    telemetry::clock,
    upstream::{Socket, Upstreams},
    wire::{Client, spool::Spool},
};

const WAIT_FOR_COMMITS: Duration = Duration::from_secs(5);
/// In characters. An Event's note is limited to 1 KiB.
const LONGEST_CAUSE: usize = 300;

/// One session's way out.
pub struct Gateway {
    pub(super) standing: Arc<Standing>,
    pub(super) issuer: Client,
    pub(super) courier: Arc<Courier>,
    pub(super) room: Room,
    pub(super) turns: Turns,
    pub(super) lookout: super::mcp::Lookout,
    /// Commits and their settlements, which go on if the agent hangs up.
    pub(super) commits: TaskTracker,
    buckets: Mutex<Buckets>,
    born: Instant,
    halt: Box<dyn Fn(Halt) + Send + Sync>,
}

pub struct Parts {
    pub standing: Arc<Standing>,
    pub issuer: Client,
    pub controller: Client,
    pub spool: Spool,
    pub upstreams: Upstreams,
    /// Where large bodies of gated calls wait.
    pub scratch: PathBuf,
    /// Latches a halt, and changes the standing before it returns.
    pub halt: Box<dyn Fn(Halt) + Send + Sync>,
}

/// A request's parts beside its [`Call`]. The headers have been through [`headers::normalise_request`].
#[derive(Default)]
pub struct Outbound {
    pub headers: HeaderMap,
    pub body: Body,
    /// Whether the agent spoke HTTP/2.
    pub http2: bool,
    pub upgrade: Option<OnUpgrade>,
}

/// A refusal that has been recorded.
#[derive(Debug)]
pub struct Refused {
    pub id: RequestId,
    pub refusal: Refusal,
}

pub(super) enum Admitted {
    Permitted(Permit),
    /// The issuer must see this very call.
    Gated,
}

impl Gateway {
    pub fn new(parts: Parts) -> Arc<Self> {
        Arc::new(Self {
            courier: Arc::new(Courier::for_sidecar(parts.spool, parts.upstreams, parts.standing.clone())),
            standing: parts.standing,
            issuer: parts.issuer,
            room: Room::new(parts.scratch),
            turns: Turns::default(),
            lookout: super::mcp::Lookout::new(parts.controller),
            commits: TaskTracker::new(),
            buckets: Mutex::default(),
            born: Instant::now(),
            halt: parts.halt,
        })
    }

    pub fn call(
        self: &Arc<Self>,
        call: Call,
        outbound: Outbound,
    ) -> impl Future<Output = Result<Response<Answer>, Refused>> {
        let Outbound { headers, body, http2, upgrade } = outbound;
        self.carry(self.ticket(call), headers, Payload::new(body), http2, upgrade)
    }

    pub(super) async fn carry(
        self: &Arc<Self>,
        mut ticket: Ticket,
        mut headers: HeaderMap,
        mut payload: Payload,
        http2: bool,
        upgrade: Option<OnUpgrade>,
    ) -> Result<Response<Answer>, Refused> {
        let admitted = self.admit(&mut ticket, &mut headers, &mut payload).await;
        let expectation = Expectation::of(&ticket);
        let response = match admitted {
            Ok(Admitted::Permitted(permit)) => {
                let sent = permit.send(Sending { headers, body: payload.into_body(), http2, upgrade }).await;
                sent.map_err(|unanswered| Refused { id: ticket.id, refusal: unanswered.refusal })
            }
            Ok(Admitted::Gated) => Box::pin(self.gated_call(ticket, headers, payload, http2, upgrade)).await,
            Err(refusal) => Err(Box::pin(self.refuse(&ticket, refusal)).await),
        }?;
        match expectation {
            Some(expectation) => Box::pin(self.check_answer(response, expectation)).await,
            None => Ok(response),
        }
    }

    /// Carries a `tls` or `tcp` stream to its end. A refused or cut one is reset.
    pub async fn tunnel(self: &Arc<Self>, call: Call, agent: Socket) -> Result<(), Refused> {
        agent.reset_on_drop(true);
        let mut ticket = self.ticket(call);
        let permit = match self.admit(&mut ticket, &mut HeaderMap::new(), &mut Payload::new(Body::empty())).await {
            Ok(Admitted::Permitted(permit)) => Ok(permit),
            Ok(Admitted::Gated) => self.gated_tunnel(&ticket).await,
            Err(refusal) => Err(refusal),
        };
        match permit {
            Ok(permit) => permit.tunnel(agent).await.map_err(|refusal| Refused { id: ticket.id, refusal }),
            Err(refusal) => Err(self.refuse(&ticket, refusal).await),
        }
    }

    /// Records a refusal that was made before a verdict could be asked for, and halts if it is a violation.
    pub async fn reject(&self, call: Call, refusal: Refusal) -> Refused {
        let ticket = Ticket { policy: self.standing.policy().ok(), ..self.ticket(call) };
        self.refuse(&ticket, refusal).await
    }

    /// Ends calls in flight, gives commits a moment to be settled, and writes the sidecar's last record.
    pub async fn close(&self) {
        self.commits.close();
        let _ = tokio::time::timeout(WAIT_FOR_COMMITS, self.commits.wait()).await;
        self.standing.set_policy(Err(Refusal::new(Code::PolicyUnavailable, "the sidecar is stopping")));
        // Lets each of them write its outcome first.
        tokio::task::yield_now().await;
        let envelope = Envelope { kind: audit::Kind::SessionClosed, time: clock::micros(), ..Envelope::default() };
        self.courier.spool.note(&Record { envelope, ..Record::default() });
    }

    pub fn policy(&self) -> Result<Arc<Policy>, Refusal> {
        self.standing.policy()
    }

    /// Reads a body that is meant for Postern itself, within the room that all of the session's bodies share.
    pub async fn buffer(&self, headers: &HeaderMap, body: Body) -> Result<Body, Refusal> {
        let mut payload = Payload::new(body);
        payload.inspect(headers, &self.room).await?;
        Ok(payload.into_body())
    }

    /// For work that the agent asks of the control plane rather than of an upstream.
    pub fn take_read_token(&self) -> Result<(), Refusal> {
        self.take_token(BucketName::Class(Class::Read), &self.standing.policy()?.contract.spec().rates.of(Class::Read))
    }

    pub(super) fn ticket(&self, call: Call) -> Ticket {
        Ticket { trace: Trace::begin(&call), ..Ticket::new(call, self.standing.epoch()) }
    }

    pub(super) async fn admit(
        self: &Arc<Self>,
        ticket: &mut Ticket,
        headers: &mut HeaderMap,
        payload: &mut Payload,
    ) -> Result<Admitted, Refusal> {
        let policy = ticket.policy.insert(self.standing.policy()?).clone();
        // Each call in flight holds the courier, as this gateway does.
        load::check_room(Arc::strong_count(&self.courier) - 1)?;
        let allowed = loop {
            match policy.contract.decide(&ticket.call, payload.seen.as_deref()) {
                Verdict::Allow(allowed) => break allowed,
                Verdict::Deny(refusal, rule) => {
                    let skill = refusal.details.get("skill").and_then(|name| name.as_str());
                    let skill = skill.or(rule.and_then(|rule| rule.skill.as_deref()));
                    ticket.skill = skill.map(Arc::from).or(ticket.skill.take());
                    return Err(refusal);
                }
                Verdict::NeedsBody => drop(Box::pin(payload.inspect(headers, &self.room)).await?),
                Verdict::Shadow(refusal) => {
                    ticket.shadow = Some(Box::new(refusal));
                    headers::join_cookies(headers);
                    let traits = super::traits::of_unlisted(headers, ticket.mcp.as_deref());
                    return Ok(Admitted::Permitted(self.courier.permit(ticket, None, traits).await?));
                }
            }
        };
        let rule = allowed.rule;
        ticket.allowed = Some((rule.position, allowed.class));
        if ticket.call.method.is_safe() && rule.spec.body.is_none() && !payload.is_known_empty() {
            Box::pin(self.refuse_body(headers, payload)).await?;
        }
        if rule.spec.request_schema.is_some() || rule.spec.response_schema.is_some() {
            Box::pin(self.check_request((&policy, &rule.spec, &ticket.call), headers, payload)).await?;
        }
        if rule.spec.keep_agent_credentials {
            headers::join_cookies(headers);
        } else {
            headers::remove_agent_credentials(headers);
        }
        if allowed.is_gated() {
            return Ok(Admitted::Gated);
        }
        let (bucket, rate) = policy.contract.bucket(rule, allowed.class);
        self.take_token(bucket, &rate)?;
        let presented = match rule.spec.credential {
            None => None,
            Some(_) => match self.lease(ticket, (&policy, rule.position), headers, payload).await? {
                Some(presented) => Some(presented),
                None => {
                    self.refund_token(bucket);
                    return Ok(Admitted::Gated);
                }
            },
        };
        Ok(Admitted::Permitted(self.courier.permit(ticket, presented, None).await?))
    }

    pub(super) async fn refuse(&self, ticket: &Ticket, mut refusal: Refusal) -> Refused {
        let halts = |policy: &Arc<Policy>| policy.contract.spec().on_violation == OnViolation::Halt;
        let halts = refusal.violation && ticket.policy.as_ref().is_some_and(halts);
        if halts {
            let shorten = |text: &str| safe_start(text, LONGEST_CAUSE);
            (self.halt)(Halt {
                id: ticket.id.as_str().into(),
                time: clock::now(),
                reason: shorten(&refusal.message),
                call: Some(shorten(&ticket.call.to_string())),
                code: Some(refusal.code),
            });
            refusal.message += "; the session is now halted";
        }
        let recorded = self.courier.spool.record(&ticket.record(Some(&refusal))).await;
        match recorded {
            Ok(()) => {}
            // The cause of a halt may use the spool's reserve; a flood of other refusals must not.
            Err(_) if halts => self.courier.spool.note(&ticket.record(Some(&refusal))),
            Err(full) => refusal = full,
        }
        ticket.count(Some(&refusal), true);
        ticket.trace_end(Some(&refusal), true, None);
        Refused { id: ticket.id, refusal }
    }

    pub(super) fn take_token(&self, bucket: BucketName<'_>, rate: &Rate) -> Result<(), Refusal> {
        let now = self.born.elapsed().as_micros() as i64;
        let taken = lock(&self.buckets).get(bucket).take(rate, now);
        taken.inspect_err(|_| meters::count_empty_bucket(bucket)).map_err(|wait| Refusal::rate_limited(bucket, wait))
    }

    pub(super) fn refund_token(&self, bucket: BucketName<'_>) {
        lock(&self.buckets).get(bucket).refund();
    }

    /// Servers disagree on a GET's body: one ignores it, one reads parameters from it, one takes it for a new request.
    async fn refuse_body(&self, headers: &HeaderMap, payload: &mut Payload) -> Result<(), Refusal> {
        if payload.inspect(headers, &self.room).await?.bytes.is_empty() {
            return Ok(());
        }
        Err(Refusal::new(Code::InvalidRequest, "this method may have a body only where its rule has `body`"))
    }
}
