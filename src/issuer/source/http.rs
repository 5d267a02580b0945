//! A request to a provider. It passes the address guard as any call does, and follows no redirect.

use std::{sync::Arc, time::Duration};

use axum::body::{Body, to_bytes};
use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, StatusCode,
    header::{ACCEPT, AsHeaderName, CONTENT_TYPE, RETRY_AFTER, USER_AGENT},
};
use serde_json::Value;
use tokio::time::timeout;

use super::fault::{Fault, Reason};
use crate::{
    api::{Endpoint, OWN_USER_AGENT, Problems, Protocol},
    policy::{AddressRefusal, Call, Route, compile_endpoint},
    upstream::{DialError, Flavour, Target, Upstreams},
    wire::Secret,
};

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
const LARGEST_ANSWER: usize = 4 << 20;
const LARGEST_SECRET: usize = 32 << 10;
/// GitHub counts its rate limits by the hour.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// It holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub(super) struct Request {
    upstreams: Upstreams,
    call: Call,
    route: Route,
    headers: HeaderMap,
    body: String,
}

pub(super) struct Answer {
    pub status: StatusCode,
    headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    /// A GET, until it is given a body. `path` goes after the endpoint's own.
    pub fn new(upstreams: &Upstreams, endpoint: Endpoint<'_>, path: &str) -> Result<Self, Fault> {
        let url = if path.is_empty() { endpoint.url } else { format!("{}{path}", endpoint.url.trim_end_matches('/')) };
        let (mut call, route) = compile_endpoint(&Endpoint { url, ..endpoint }, "", &mut Problems::default())
            .ok_or_else(|| Reason::Misconfigured.fault("the provider's URL is not valid with this path"))?;
        call.method = Method::GET;
        let headers = [(ACCEPT, "application/json"), (USER_AGENT, OWN_USER_AGENT)];
        let headers = headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect();
        Ok(Self { upstreams: upstreams.clone(), call, route, headers, body: String::new() })
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Result<Self, Fault> {
        let mut value = HeaderValue::from_str(value)
            .map_err(|_| Reason::Misconfigured.fault(format!("the value for {name} can't go in a header")))?;
        value.set_sensitive(true);
        self.headers.insert(HeaderName::from_static(name), value);
        Ok(self)
    }

    pub fn json(self, body: &Value) -> Self {
        self.post("application/json", body.to_string())
    }

    pub fn form(self, fields: &[(&str, &str)]) -> Self {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.post("application/x-www-form-urlencoded", body)
    }

    pub async fn send(self) -> Result<Answer, Fault> {
        let Self { upstreams, call, route, headers, body } = self;
        let (host, port, route) = (call.host.clone(), call.port, Arc::new(route));
        let target = Target { host, port, route, credentialed: true, listed: true, patience: CONNECT_PATIENCE };
        let flavour = Flavour { tls: call.protocol == Protocol::Https, http2: false };
        let failed = |what: &str| Reason::Unreachable.fault(format!("can't reach {}: {what}", call.host));
        let undialled = |error: &DialError| match error {
            DialError::Guard { why: AddressRefusal::Private, .. } => Reason::AddressNotAllowed
                .fault(format!("{} has a private address; add its range to the source's `networks`", call.host)),
            DialError::Guard { why, .. } => Reason::AddressNotAllowed.fault(format!("{} has {why}", call.host)),
            DialError::Failed { what, .. } => failed(what),
        };
        let exchange = async {
            let destination = upstreams.destination(target, flavour).map_err(|error| undialled(&error))?;
            let sent = destination.send(call.method.clone(), call.target().clone(), headers, body.into()).await;
            let sent = sent.map_err(|error| error.dial_error().map_or_else(|| failed("it hung up"), undialled));
            let (head, body) = sent?.into_parts();
            let body = to_bytes(Body::new(body), LARGEST_ANSWER).await;
            let body = body.map_err(|_| failed("its answer was cut short, or is too large"))?;
            Ok(Answer { status: head.status, headers: head.headers, body })
        };
        timeout(PATIENCE, exchange).await.map_err(|_| failed("it did not answer in time"))?
    }

    fn post(mut self, content_type: &'static str, body: String) -> Self {
        self.headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        (self.call.method, self.body) = (Method::POST, body);
        self
    }
}

impl Answer {
    /// `Null` if it is not JSON. A parser's error would quote the text.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// The fault that a status other than 2xx stands for. `advice` is added to a refusal.
    pub fn fault(&self, advice: &str) -> Fault {
        let status = self.status.as_u16();
        let wait = self.header(RETRY_AFTER).and_then(retry_after);
        let fault = match (status, wait) {
            (300..400, _) => Reason::Misconfigured.fault("the provider redirects; give the URL that it leads to"),
            (408 | 429 | 500.., _) | (_, Some(_)) => {
                Reason::Unreachable.fault(format!("the provider answered {status}"))
            }
            _ => Reason::Refused.fault(format!("the provider answered {status}; {advice}")),
        };
        Fault { wait: wait.unwrap_or_default(), ..fault }
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// A secret that a provider gave as `name`.
pub(super) fn secret(text: Option<&str>, name: &str) -> Result<Secret, Fault> {
    text.filter(|text| (1..=LARGEST_SECRET).contains(&text.len())).map(Secret::new).ok_or_else(|| Fault::lacks(name))
}

/// The time left until a moment given as in RFC 3339.
pub(super) fn time_until(text: Option<&str>) -> Result<Duration, Fault> {
    let left = text.and_then(|text| text.parse().ok()).map(|end| jiff::Timestamp::now().duration_until(end));
    left.and_then(|left| left.try_into().ok()).ok_or_else(|| Fault::lacks("expiry; check the issuer's clock"))
}

/// How long a provider that asks for a pause until this moment is left alone.
pub(super) fn wait_until(end: jiff::Timestamp) -> Duration {
    LONGEST_WAIT.min(jiff::Timestamp::now().duration_until(end).try_into().unwrap_or_default())
}

/// Seconds, or an HTTP date.
fn retry_after(text: &str) -> Option<Duration> {
    match text.parse() {
        Ok(seconds) => Some(LONGEST_WAIT.min(Duration::from_secs(seconds))),
        Err(_) => jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok().map(wait_until),
    }
}
