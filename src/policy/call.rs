//! The one normalised form of a call. What is judged is what is sent.

use std::{fmt, sync::Arc};

use http::{Method, Uri, uri::PathAndQuery};
use serde::{Deserialize, Serialize};

use super::{
    Host, Inspected,
    action::Invocation,
    host::port_of,
    narrow::{Content, query_pairs},
    path,
};
use crate::api::{Code, Protocol, Refusal};

/// Past a thousand, servers drop parameters, and with them a dry-run switch or a value that a rule pins.
const MOST_PARAMETERS: usize = 900;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(try_from = "Spelled", into = "Spelled")]
pub struct Call {
    pub protocol: Protocol,
    pub host: Host,
    pub port: u16,
    pub method: Method,
    /// Private, so that it has always passed the path check.
    target: PathAndQuery,
    /// Whether it asks to switch protocols.
    pub upgrade: bool,
    /// The named action that made it. A call that the agent spelled never has one.
    pub action: Option<Arc<Invocation>>,
    pub traceparent: Traceparent,
}

/// The agent's header, while telemetry is exported. No other role is sent it, and calls that differ only in it are equal.
#[derive(Clone, Debug, Default)]
pub struct Traceparent(pub Option<Arc<str>>);

impl PartialEq for Traceparent {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Call {
    /// A `tls` or `tcp` stream. It is also the origin from which [`Self::request`] makes HTTP calls.
    pub fn connection(protocol: Protocol, host: Host, port: u16) -> Self {
        Self {
            protocol,
            host,
            port,
            method: Method::CONNECT,
            target: PathAndQuery::from_static("/"),
            upgrade: false,
            action: None,
            traceparent: Traceparent::default(),
        }
    }

    /// A request to the same origin.
    pub fn request(&self, method: Method, target: PathAndQuery) -> Result<Self, Refusal> {
        if method == Method::CONNECT {
            return Err(invalid("CONNECT is not forwarded; call the host directly, with no proxy setting"));
        }
        if !target.as_str().starts_with('/') {
            return Err(invalid("the request's target is not a path"));
        }
        path::check(target.path()).map_err(invalid)?;
        if target.query().is_some_and(|query| query.matches(['&', ';']).count() >= MOST_PARAMETERS) {
            return Err(Refusal::new(Code::TooLarge, format!("a query is limited to {MOST_PARAMETERS} parameters")));
        }
        if target.query().is_some_and(|query| query_pairs(query).any(|(name, _)| name == "_method")) {
            return Err(invalid("the query overrides the method with _method; send the real method"));
        }
        Ok(Self { method, target, upgrade: false, ..self.clone() })
    }

    /// From a URL such as `https://host/path` or `tcp://host:5432`.
    pub fn from_url(method: &str, url: &str) -> Result<Self, Refusal> {
        let uri: Uri = url.parse().map_err(|error| invalid(format!("the URL is not valid: {error}")))?;
        let protocol = serde_json::from_value::<Protocol>(uri.scheme_str().into())
            .map_err(|_| invalid("the URL must start with https://, http://, tls:// or tcp://"))?;
        let host = Host::parse(uri.host().unwrap_or_default()).map_err(|why| invalid(format!("bad host: {why}")))?;
        let port = port_of(&uri).map_err(invalid)?.or(protocol.default_port());
        let port = port.ok_or_else(|| invalid("a tcp URL needs a port"))?;
        let origin = Self::connection(protocol, host, port);
        if !protocol.is_http() {
            return Ok(origin);
        }
        let target = uri.query().map_or_else(|| uri.path().into(), |query| format!("{}?{query}", uri.path()));
        origin.request_to(method.parse().map_err(|_| invalid("the method is not valid"))?, &target)
    }

    pub fn request_to(&self, method: Method, target: &str) -> Result<Self, Refusal> {
        self.request(method, target.parse().map_err(|error| invalid(format!("the path is not valid: {error}")))?)
    }

    /// The same call with these query parameters in place of any of the same name, in any letter case.
    pub fn with_query<'a>(&self, set: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Result<Self, Refusal> {
        let replaced = |pair: &str| {
            // Some servers split at `;` too.
            let mut names = pair.split(';').flat_map(query_pairs);
            names.any(|(name, _)| set.clone().any(|(ours, _)| name.eq_ignore_ascii_case(ours)))
        };
        let kept = self.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty() && !replaced(pair));
        let query =
            form_urlencoded::Serializer::new(kept.collect::<Vec<_>>().join("&")).extend_pairs(set.clone()).finish();
        let separator = if query.is_empty() { "" } else { "?" };
        let call = self.request_to(self.method.clone(), &format!("{}{separator}{query}", self.path()))?;
        Ok(Self { upgrade: self.upgrade, ..call })
    }

    pub fn target(&self) -> &PathAndQuery {
        &self.target
    }

    pub fn path(&self) -> &str {
        self.target.path()
    }

    pub fn query(&self) -> Option<&str> {
        self.target.query()
    }

    /// The host, with its port unless that is the default.
    pub fn authority(&self) -> String {
        if Some(self.port) == self.protocol.default_port() {
            self.host.to_string()
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }

    /// With the query's values, so never for a record or a log.
    pub fn url(&self) -> String {
        format!("{}://{}{}", self.protocol, self.authority(), self.target)
    }

    pub fn content<'a>(&'a self, body: Option<&'a Inspected>) -> Content<'a> {
        Content { method: &self.method, path: self.path(), query: self.query(), body }
    }

    pub(super) fn segments(&self) -> impl Iterator<Item = &str> + Clone {
        self.path()[1..].split('/')
    }
}

/// `METHOD URL`, without the query. The agent reads this, so an action's host is left out.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(action) = &self.action {
            let request =
                if self.protocol.is_http() { format!("{} {}", self.method, self.path()) } else { "ssh".into() };
            write!(f, "action {} ({request})", action.tool)
        } else if self.protocol.is_http() {
            write!(f, "{} {}://{}{}", self.method, self.protocol, self.authority(), self.path())
        } else {
            write!(f, "{}://{}:{}", self.protocol, self.host, self.port)
        }
    }
}

fn invalid(why: impl Into<String>) -> Refusal {
    Refusal::new(Code::InvalidRequest, why)
}

/// A call between the roles, which is checked again on arrival.
#[derive(Deserialize, Serialize)]
struct Spelled {
    method: String,
    url: String,
    #[serde(default)]
    upgrade: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    action: Option<Arc<Invocation>>,
}

impl From<Call> for Spelled {
    fn from(call: Call) -> Self {
        Self { method: call.method.to_string(), url: call.url(), upgrade: call.upgrade, action: call.action }
    }
}

impl TryFrom<Spelled> for Call {
    type Error = Refusal;

    fn try_from(spelled: Spelled) -> Result<Self, Refusal> {
        Ok(Self { upgrade: spelled.upgrade, action: spelled.action, ..Self::from_url(&spelled.method, &spelled.url)? })
    }
}
