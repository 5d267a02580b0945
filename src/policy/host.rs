//! Host names in their one spelling, and the patterns that cover them.

use std::{fmt, net::IpAddr, sync::Arc};

/// A lower-case name without a final dot, or an address in its canonical form without brackets.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Host(Arc<str>);

impl Host {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let bare = text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(text);
        let name = text.strip_suffix('.').unwrap_or(text);
        if let Ok(address) = bare.parse::<IpAddr>().or_else(|_| name.parse()) {
            return Ok(address.into());
        }
        let is_label = |label: &str| {
            (1..=63).contains(&label.len()) && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
        };
        if name.len() > 253 || !name.split('.').all(is_label) {
            return Err("it is neither a DNS name nor an address");
        }
        Ok(Self(name.to_ascii_lowercase().into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.0.parse().ok()
    }

    /// `a.b.c` gives `b.c`, then `c`.
    pub(super) fn parents(&self) -> impl Iterator<Item = &str> {
        self.0.match_indices('.').map(|(dot, _)| &self.0[dot + 1..])
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self(address.to_canonical().to_string().into())
    }
}

/// As in a URL: an IPv6 address is in brackets.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.contains(':') { write!(f, "[{}]", self.0) } else { f.write_str(&self.0) }
    }
}

#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) enum HostPattern {
    Any,
    Below(Host),
    Exact(Host),
}

impl HostPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let parsed = match text.strip_prefix("*.") {
            _ if text == "*" => Ok(Self::Any),
            Some(parent) => Host::parse(parent).map(Self::Below),
            None => Host::parse(text).map(Self::Exact),
        };
        match parsed {
            Ok(Self::Below(parent)) if is_numeric(&parent) => {
                Err(format!("{text:?} puts a wildcard in an address; list each address in a rule of its own"))
            }
            Ok(pattern) => Ok(pattern),
            Err(_) => Err(format!("{text:?} {}", advice(text))),
        }
    }

    /// Higher is more specific.
    pub fn rank(&self) -> usize {
        match self {
            Self::Any => 0,
            Self::Below(parent) => parent.as_str().len(),
            Self::Exact(_) => usize::MAX,
        }
    }

    /// The wildcards, other than `*`, that cover all that this pattern does.
    pub fn wider(&self) -> Vec<Self> {
        match self {
            Self::Any => Vec::new(),
            Self::Below(host) | Self::Exact(host) => {
                host.parents().map(|name| Self::Below(Host(name.into()))).collect()
            }
        }
    }
}

/// Unlike `Uri::port_u16`, this tells a mistyped port from none.
pub fn port_of(uri: &http::Uri) -> Result<Option<u16>, &'static str> {
    let written = uri.authority().and_then(|authority| authority.as_str().rsplit(['@', ']']).next()?.split_once(':'));
    let written = written.map(|(_, port)| port).filter(|port| !port.is_empty());
    written.map(|port| port.parse().map_err(|_| "the URL's port is not a number up to 65535")).transpose()
}

fn is_numeric(host: &Host) -> bool {
    host.address().is_some() || host.as_str().rsplit('.').next().is_some_and(|last| last.parse::<u32>().is_ok())
}

fn advice(text: &str) -> String {
    let uri = text.parse::<http::Uri>().ok();
    match uri.as_ref().and_then(|uri| Some((uri, uri.host()?))) {
        Some((uri, host)) if uri.scheme().is_some() => {
            format!("is a URL; write `host: {host}`, and put the rest in `protocol`, `port` and `paths`")
        }
        Some((uri, host)) if let Some(port) = uri.port() => {
            format!("includes a port; write `host: {host}` and `port: {port}`")
        }
        _ if text.contains('/') => "includes a path; keep the name here and put the path in `paths`".into(),
        _ if text.contains('*') => "has a misplaced wildcard; only `*.example.com` and `*` are allowed".into(),
        _ if !text.is_ascii() => "is not ASCII; write the name in its xn-- form".into(),
        _ => "is not a host; write a DNS name such as api.example.com, or an address".into(),
    }
}
