//! Recording and sending. Nothing reaches an upstream but through a [`Permit`], and none exists without its record.

use std::{pin::pin, sync::Arc};

use axum::body::Body;
use http::{HeaderMap, Response, StatusCode};
use hyper::{
    body::{Body as _, Incoming},
    upgrade::OnUpgrade,
};
use tokio::time::Instant;

use super::{
    Answer, Standing, answer,
    flight::{Ending, Flight, Outcome, Ticket},
    present::{Presented, hash_body},
    range::Ranged,
    splice,
    tether::{Tether, Upload},
};
use crate::{
    api::{Code, Protocol, Refusal},
    audit::{Kind, Record},
    objects::Key,
    upstream::{Destination, Flavour, SendError, Socket, Target, Upstreams},
    wire::spool::Spool,
};

/// A pooled connection may be taken just as its server closes it. A request that changes nothing is then sent again.
const RETRIES_OF_A_READ: usize = 2;

/// What sending needs, whoever decided.
pub struct Courier {
    pub(super) spool: Spool,
    pub(super) upstreams: Upstreams,
    /// `None` for a compensation, which is made while its session is halted.
    pub(super) standing: Option<Arc<Standing>>,
    /// The session that records are about, where the ledger can't tell from the writer.
    session: Option<Key>,
}

pub(super) struct Permit {
    outcome: Outcome,
    presented: Option<Arc<Presented>>,
}

/// A request's parts beside its [`Call`](crate::policy::Call).
pub(super) struct Sending {
    pub headers: HeaderMap,
    pub body: Body,
    pub http2: bool,
    pub upgrade: Option<OnUpgrade>,
}

/// Why there is no answer.
pub(super) struct Unanswered {
    pub refusal: Refusal,
    pub maybe_sent: bool,
}

impl Courier {
    pub fn for_sidecar(spool: Spool, upstreams: Upstreams, standing: Arc<Standing>) -> Self {
        Self { spool, upstreams, standing: Some(standing), session: None }
    }

    pub fn for_compensations(spool: Spool, upstreams: Upstreams, session: Key) -> Self {
        Self { spool, upstreams, standing: None, session: Some(session) }
    }

    pub(super) async fn permit(
        self: &Arc<Self>,
        ticket: &Ticket,
        presented: Option<Arc<Presented>>,
        detail: Option<serde_json::Value>,
    ) -> Result<Permit, Refusal> {
        let mut record = ticket.record(None);
        detail.iter().for_each(|detail| json_patch::merge(record.body.detail.get_or_insert_default(), detail));
        self.sign(&mut record, ticket);
        self.spool.record(&record).await?;
        ticket.trace_permit();
        let flight = Arc::new(Flight::new(ticket.clone(), self.clone()));
        Ok(Permit {
            outcome: Outcome { flight, status: None, ending: Ending::Abandoned, excerpt: Vec::new() },
            presented,
        })
    }

    pub(super) fn sign<'a>(&'a self, record: &mut Record<'a>, ticket: &'a Ticket) {
        let Some((session, policy)) = self.session.as_ref().zip(ticket.policy.as_ref()) else { return };
        let envelope = &mut record.envelope;
        (envelope.namespace, envelope.session) = (session.namespace.as_str().into(), session.name.as_str().into());
        envelope.contract = policy.name.as_str().into();
        if envelope.kind == Kind::Call {
            envelope.kind = Kind::Undo;
        }
    }
}

impl Permit {
    pub async fn send(self, sending: Sending) -> Result<Response<Answer>, Unanswered> {
        let Self { mut outcome, presented } = self;
        let Sending { mut headers, mut body, http2, upgrade } = sending;
        if outcome.flight.ticket.call.protocol == Protocol::Ssh {
            return Box::pin(super::ssh::send(outcome, presented.as_deref(), body)).await;
        }
        let flight = outcome.flight.clone();
        let (ticket, call, timeouts) = (&flight.ticket, &flight.ticket.call, flight.ticket.timeouts());
        let mut tether = Tether::new(flight.clone(), timeouts.first_byte);
        let flavour = Flavour { tls: call.protocol == Protocol::Https, http2 };
        if !body.is_end_stream() && presented.as_ref().is_some_and(|presented| presented.needs_body_hash(&headers)) {
            body = Box::pin(hash_body(&mut headers, body)).await.map_err(|refusal| unsent(&mut outcome, refusal))?;
        }
        let ranged =
            presented.as_ref().and_then(|used| Ranged::widen(&call.method, &mut headers, used.redactor.longest()));
        let prepared = tether.check().and_then(|()| {
            let (target, identity) =
                (target(ticket, presented.as_deref()), presented.as_deref().and_then(Presented::identity));
            let destination = flight.courier.upstreams.destination_as(target, flavour, identity);
            let path = presented.as_ref().map(|presented| presented.apply(call, &mut headers)).transpose()?;
            Ok((destination.map_err(|error| error.refusal(&call.host))?, path.unwrap_or_else(|| call.target().clone())))
        });
        let (destination, path) = prepared.map_err(|refusal| unsent(&mut outcome, refusal))?;
        if !body.is_end_stream() {
            body = Body::new(Upload { body, tether: Tether::new(flight.clone(), timeouts.idle) });
        }

        tether.hears_out = ticket.rule().is_some_and(|rule| rule.spec.compensation.is_some());
        let permitted = Instant::now();
        let mut response = match tether.hold(pin!(exchange(&destination, ticket, path, headers, body))).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => return Err(unanswered(&mut outcome, error)),
            Err(refusal) => return Err(lost(&mut outcome, refusal)),
        };
        outcome.status = Some(response.status().as_u16());
        if let Some(policy) = &ticket.policy {
            policy.meters.observe_latency(ticket.gated, permitted - ticket.started, permitted.elapsed());
        }
        flight.count(&flight.received, 0);
        tether.set_patience(timeouts.idle);

        let switched =
            (response.status() == StatusCode::SWITCHING_PROTOCOLS).then(|| hyper::upgrade::on(&mut response));
        if response.status() == StatusCode::UNAUTHORIZED {
            presented.iter().for_each(|presented| presented.doubt.raise());
        }
        let redactor = presented.map(|presented| presented.redactor.clone());
        let keep_cookies = ticket.rule().is_some_and(|rule| rule.spec.keep_set_cookie);
        let decoder = answer::clean_head(&mut response, redactor.as_deref(), keep_cookies);
        let decoder = decoder.map_err(|refusal| lost(&mut outcome, refusal))?;
        let Some(upstream) = switched else {
            let trim = ranged.map_or(Ok(None), |ranged| ranged.narrow(&mut response, decoder.is_some()));
            let trim = trim.map_err(|refusal| lost(&mut outcome, refusal))?;
            let redaction = redactor.map(|redactor| (redactor, decoder));
            return Ok(response.map(|body| Answer::new(body, redaction, trim, tether, outcome)));
        };
        let Some(agent) = upgrade.filter(|_| call.upgrade) else {
            return Err(lost(
                &mut outcome,
                Refusal::new(Code::RemoteUnreachable, "the upstream switched protocols unasked"),
            ));
        };
        tokio::spawn(splice::upgraded(agent, upstream, tether, outcome));
        Ok(response.map(|_| Answer::empty()))
    }

    /// Joins the agent's connection to the upstream until both have closed.
    pub async fn tunnel(self, mut agent: Socket) -> Result<(), Refusal> {
        let mut outcome = self.outcome;
        let flight = outcome.flight.clone();
        let mut tether = Tether::new(flight.clone(), flight.ticket.timeouts().idle);
        let target = target(&flight.ticket, None);
        let connected = tether.hold(pin!(flight.courier.upstreams.dialer().connect(&target))).await;
        let connected = connected.and_then(|socket| socket.map_err(|error| error.refusal(&target.host)));
        let mut upstream = connected.map_err(|refusal| outcome.not_sent(refusal))?;
        upstream.reset_on_drop(true);
        splice::join(&mut agent, &mut upstream, tether, outcome).await?;
        [agent, upstream].iter().for_each(|socket| socket.reset_on_drop(false));
        Ok(())
    }
}

pub(super) fn target(ticket: &Ticket, presented: Option<&Presented>) -> Target {
    let rule = ticket.rule();
    Target {
        host: ticket.call.host.clone(),
        port: ticket.call.port,
        route: presented
            .map(|presented| &presented.route)
            .or(rule.map(|rule| rule.route()))
            .cloned()
            .unwrap_or_default(),
        credentialed: presented.is_some(),
        listed: rule.is_some_and(|rule| rule.spec.host != "*"),
        patience: ticket.timeouts().connect.0,
    }
}

async fn exchange(
    destination: &Destination,
    ticket: &Ticket,
    path: http::uri::PathAndQuery,
    headers: HeaderMap,
    body: Body,
) -> Result<Response<Incoming>, SendError> {
    let retries = if ticket.changes_nothing() && body.is_end_stream() { RETRIES_OF_A_READ } else { 0 };
    for _ in 0..retries {
        match destination.send(ticket.call.method.clone(), path.clone(), headers.clone(), Body::empty()).await {
            Err(SendError::Lost(_)) => {}
            sent => return sent,
        }
    }
    destination.send(ticket.call.method.clone(), path, headers, body).await
}

pub(super) fn unsent(outcome: &mut Outcome, refusal: Refusal) -> Unanswered {
    Unanswered { refusal: outcome.not_sent(refusal), maybe_sent: false }
}

fn unanswered(outcome: &mut Outcome, error: SendError) -> Unanswered {
    let host = outcome.flight.ticket.call.host.clone();
    match error.dial_error() {
        Some(error) => unsent(outcome, error.refusal(&host)),
        None => {
            let refusal =
                Refusal::new(Code::RemoteUnreachable, format!("{host} closed the connection without answering"));
            lost(outcome, refusal.because(anyhow::Error::from(error)))
        }
    }
}

/// The upstream may have acted, so a call that could change something must not read as safe to repeat.
pub(super) fn lost(outcome: &mut Outcome, mut refusal: Refusal) -> Unanswered {
    if refusal.code.is_retryable() && !outcome.flight.ticket.changes_nothing() {
        refusal = outcome_unknown(refusal);
    }
    Unanswered { refusal: outcome.cut(refusal), maybe_sent: true }
}

pub(super) fn outcome_unknown(refusal: Refusal) -> Refusal {
    let message = format!("the call was sent and may have taken effect, but {}", refusal.message);
    Refusal { code: Code::OutcomeUnknown, message, ..refusal }
}
