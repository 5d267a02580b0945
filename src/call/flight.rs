//! What is known of one call, and the records that are written of it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::Instant;

use super::{Courier, Policy, RequestId, meters::count_call, trace::Trace};
use crate::{
    api::{Class, Refusal, Timeouts},
    audit::{Body, Envelope, Kind, Record, Text, Verdict},
    policy::{Call, CompiledRule, Inspected, action::remote_failure, narrow::query_pairs},
    telemetry::clock,
    upstream::valve,
};

const LONGEST_EXCERPT: usize = 4096;
const MOST_RECORDED_PARAMETERS: usize = 64;
/// In bytes. No rate limits refusals, so their records must be small whatever the agent sends.
const LONGEST_TEXT: usize = 1024;
const LONGEST_NAME: usize = 32;

/// A call on its way to a verdict.
#[derive(Clone)]
pub(super) struct Ticket {
    pub id: RequestId,
    pub started: Instant,
    /// The standing's epoch when the call was judged.
    pub epoch: u64,
    pub call: Call,
    pub policy: Option<Arc<Policy>>,
    /// The position of the rule that allows it, and the class that this gives it.
    pub allowed: Option<(usize, Class)>,
    /// What `enforce` would have said, if the mode lets the call through.
    pub shadow: Option<Box<Refusal>>,
    /// For MCP, the request, which is judged again when a Skill changes.
    pub mcp: Option<Arc<Inspected>>,
    /// The skill that it belongs to, where its rule doesn't say.
    pub skill: Option<Arc<str>>,
    /// Whether it has been through the gate, whose time is not counted as added latency.
    pub gated: bool,
    pub trace: Trace,
}

/// A call that has been permitted.
pub(super) struct Flight {
    pub ticket: Ticket,
    pub courier: Arc<Courier>,
    pub sent: AtomicU64,
    pub received: AtomicU64,
    /// When a byte last moved either way, in microseconds since the start.
    moved: AtomicU64,
}

/// Writes the call's last record when it is dropped, however the call ends.
pub(super) struct Outcome {
    pub flight: Arc<Flight>,
    pub status: Option<u16>,
    pub ending: Ending,
    /// The start of an answer with which an action failed. The agent never sees it, so the record does.
    pub excerpt: Vec<u8>,
}

pub(super) enum Ending {
    /// Nobody said otherwise, so the agent went away.
    Abandoned,
    Complete,
    NotSent(Box<Refusal>),
    Cut(Box<Refusal>),
}

impl Ticket {
    pub fn new(call: Call, epoch: u64) -> Self {
        Self {
            id: RequestId::next(),
            started: Instant::now(),
            epoch,
            call,
            policy: None,
            allowed: None,
            shadow: None,
            mcp: None,
            skill: None,
            gated: false,
            trace: Trace::default(),
        }
    }

    pub fn rule(&self) -> Option<&CompiledRule> {
        Some(self.policy.as_ref()?.contract.rule_at(self.allowed?.0))
    }

    pub fn credential(&self) -> Option<&str> {
        self.rule()?.spec.credential.as_deref()
    }

    /// Whether making it twice, or not knowing that it was made, does no harm.
    pub fn changes_nothing(&self) -> bool {
        self.call.method.is_safe() && self.allowed.is_none_or(|(_, class)| class == Class::Read)
    }

    pub fn timeouts(&self) -> Timeouts {
        self.policy.as_ref().map(|policy| policy.contract.spec().timeouts).unwrap_or_default()
    }

    /// The record of the decision: to permit, or this refusal.
    pub fn record<'a>(&'a self, refusal: Option<&'a Refusal>) -> Record<'a> {
        let (call, reason) = (&self.call, refusal.or(self.shadow.as_deref()));
        let is_http = call.protocol.is_http();
        let bounded = |text: Text<'a>, limit| if refusal.is_some() { shorten(text, limit) } else { text };
        let detail = self.mcp.as_deref().and_then(super::mcp::tools_called).or_else(|| self.invocation());
        let detail = detail.or_else(|| super::traits::of_call(call));
        // A parameter without a value may be a value itself.
        let parameters = query_pairs(call.query().unwrap_or_default()).filter(|(_, value)| !value.is_empty());
        Record {
            envelope: Envelope {
                kind: Kind::Call,
                time: clock::micros(),
                request_id: self.id.as_str().into(),
                rule: self.rule_name(reason).into(),
                skill: self.skill.as_deref().or_else(|| self.rule()?.skill.as_deref()).unwrap_or_default().into(),
                host: call.host.as_str().into(),
                credential: self.credential().unwrap_or_default().into(),
                class: self.allowed.map(|(_, class)| class),
                verdict: Some(self.verdict(refusal.is_some())),
                code: reason.map(|reason| reason.code),
                ..Envelope::default()
            },
            body: Body {
                policy: self.policy.as_ref().map_or("", |policy| policy.contract.digest()).into(),
                protocol: Some(call.protocol),
                method: bounded(if is_http { call.method.as_str() } else { "" }.into(), LONGEST_NAME),
                port: Some(call.port),
                path: bounded(if is_http { call.path() } else { "" }.into(), LONGEST_TEXT),
                query: parameters.take(MOST_RECORDED_PARAMETERS).map(|(name, _)| bounded(name, LONGEST_NAME)).collect(),
                cause: shorten(reason.map_or("", Refusal::exact_cause).into(), LONGEST_TEXT),
                detail: detail.filter(|detail| refusal.is_none() || detail.to_string().len() <= LONGEST_TEXT),
                ..Body::default()
            },
        }
    }

    pub fn count(&self, refusal: Option<&Refusal>, denied: bool) {
        let reason = refusal.or(self.shadow.as_deref());
        let contract = self.policy.as_ref().map_or("", |policy| &policy.name);
        let (class, code) = (self.allowed.map(|(_, class)| class), reason.map(|reason| reason.code));
        count_call(contract, self.rule_name(reason), class, self.verdict(denied), code);
    }

    /// For an action, its input and the version of its spec.
    fn invocation(&self) -> Option<serde_json::Value> {
        let invocation = self.call.action.as_ref()?;
        let action = self.policy.as_ref()?.contract.action(&invocation.tool).ok()?;
        Some(serde_json::json!({"action": action.digest, "input": invocation.input}))
    }

    fn rule_name<'a>(&'a self, reason: Option<&'a Refusal>) -> &'a str {
        self.rule().map(CompiledRule::name).or_else(|| reason?.details.get("rule")?.as_str()).unwrap_or_default()
    }

    fn verdict(&self, denied: bool) -> Verdict {
        match self.shadow {
            _ if denied => Verdict::Deny,
            Some(_) => Verdict::Shadow,
            None => Verdict::Allow,
        }
    }
}

impl Flight {
    pub fn new(ticket: Ticket, courier: Arc<Courier>) -> Self {
        let moved = AtomicU64::new(micros(ticket.started.elapsed()));
        Self { ticket, courier, sent: AtomicU64::new(0), received: AtomicU64::new(0), moved }
    }

    /// Adds to `sent` or `received`.
    pub fn count(&self, counter: &AtomicU64, bytes: usize) {
        counter.fetch_add(bytes as u64, Relaxed);
        self.moved.store(micros(self.ticket.started.elapsed()), Relaxed);
    }

    pub fn last_moved(&self) -> Instant {
        self.ticket.started + Duration::from_micros(self.moved.load(Relaxed))
    }
}

impl Outcome {
    /// Takes in a piece of the answer, with the secret removed.
    pub fn overhear(&mut self, piece: &[u8]) {
        if self.remote_failure().is_some() {
            self.excerpt.extend(piece.iter().take(LONGEST_EXCERPT - self.excerpt.len()));
        }
    }

    fn remote_failure(&self) -> Option<Refusal> {
        remote_failure(self.flight.ticket.call.action.as_ref().and(self.status)?)
    }

    /// Notes why the answer or stream stops here, and gives that back.
    pub fn cut(&mut self, refusal: Refusal) -> Refusal {
        self.ending = Ending::Cut(Box::new(refusal.clone()));
        refusal
    }

    pub fn not_sent(&mut self, refusal: Refusal) -> Refusal {
        self.ending = Ending::NotSent(Box::new(refusal.clone()));
        refusal
    }
}

impl Drop for Outcome {
    fn drop(&mut self) {
        if let Some(failure) = self.remote_failure() {
            let cause = format!("{}: {}", failure.message, String::from_utf8_lossy(&self.excerpt));
            self.cut(failure.because(cause));
        }
        let Flight { ticket, courier, sent, received, .. } = &*self.flight;
        let (sent, received) = (sent.load(Relaxed), received.load(Relaxed));
        let (refusal, cause) = match &self.ending {
            Ending::Abandoned if valve::is_shut() => (None, valve::CUT),
            Ending::Abandoned => (None, "the agent closed the call before its end"),
            Ending::Complete => (None, ""),
            Ending::NotSent(refusal) | Ending::Cut(refusal) => (Some(&**refusal), refusal.exact_cause()),
        };
        let denied = matches!(self.ending, Ending::NotSent(_));
        let mut record = Record {
            envelope: Envelope {
                kind: Kind::Outcome,
                time: clock::micros(),
                request_id: ticket.id.as_str().into(),
                verdict: denied.then_some(Verdict::Deny),
                code: refusal.map(|refusal| refusal.code),
                status: self.status,
                ..Envelope::default()
            },
            body: Body {
                cause: cause.into(),
                sent: Some(sent),
                received: Some(received),
                duration: Some(micros(ticket.started.elapsed())),
                ..Body::default()
            },
        };
        courier.sign(&mut record, ticket);
        courier.spool.note(&record);
        ticket.count(refusal, denied);
        ticket.trace_end(refusal, denied, self.status);
        if let Some(policy) = &ticket.policy {
            policy.meters.sent.inc_by(sent);
            policy.meters.received.inc_by(received);
        }
    }
}

fn micros(duration: Duration) -> u64 {
    duration.as_micros() as u64
}

fn shorten(text: Text<'_>, limit: usize) -> Text<'_> {
    if text.len() <= limit { text } else { format!("{}…", &text[..text.floor_char_boundary(limit)]).into() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Code;

    #[test]
    fn a_refused_calls_record_is_small_and_a_sent_ones_is_whole() {
        let long = "a".repeat(3000);
        let call = Call::from_url("GET", &format!("https://a.test/{long}?{long}=1")).unwrap();
        let (ticket, refusal) = (Ticket::new(call, 0), Refusal::new(Code::OutOfScope, "€".repeat(9000)));
        assert!(serde_json::to_string(&ticket.record(Some(&refusal))).unwrap().len() < 2500);
        assert_eq!(ticket.record(None).body.path.len(), 3001);
    }
}
