//! The pools of HTTP connections. Two calls share one only if every term on which it was made is the same.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::{ClientIdentity, Destination, DialError, Dialer, Settings, Target, trust::Trust};
use crate::{policy::Host, sync::lock};

const MOST_HOSTS: usize = 256;
const MOST_POOLS_PER_HOST: usize = 16;

#[derive(Clone)]
pub struct Upstreams(Arc<Inner>);

struct Inner {
    dialer: Dialer,
    trust: Trust,
    pools: Mutex<HashMap<Host, Vec<Arc<Destination>>>>,
}

/// How to speak. HTTP/2 is offered only for a client that uses it, so each upstream sees what it would have seen.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Flavour {
    pub tls: bool,
    pub http2: bool,
}

impl Upstreams {
    pub fn new(settings: Settings) -> Self {
        let trust = Trust::new(settings.extra_roots.clone());
        Self(Arc::new(Inner { dialer: Dialer::new(settings), trust, pools: Mutex::default() }))
    }

    pub fn dialer(&self) -> &Dialer {
        &self.0.dialer
    }

    pub fn destination(&self, target: Target, flavour: Flavour) -> Result<Arc<Destination>, DialError> {
        self.destination_as(target, flavour, None)
    }

    /// A pool whose connections, and whose TLS sessions, belong to this client certificate alone.
    pub fn destination_as(
        &self,
        target: Target,
        flavour: Flavour,
        identity: Option<&ClientIdentity>,
    ) -> Result<Arc<Destination>, DialError> {
        let mut hosts = lock(&self.0.pools);
        let mut pools = hosts.get(&target.host).into_iter().flatten();
        if let Some(pool) = pools.find(|pool| pool.serves(&target, flavour, identity)) {
            return Ok(pool.clone());
        }
        if hosts.len() >= MOST_HOSTS {
            hosts.clear();
        }
        let pools = hosts.entry(target.host.clone()).or_default();
        pools.truncate(MOST_POOLS_PER_HOST - 1);
        let pool = Destination::new(self.0.dialer.clone(), &self.0.trust, target, flavour, identity.cloned())
            .map_err(|error| DialError::failed("its name is not valid", error))?;
        pools.insert(0, Arc::new(pool));
        Ok(pools[0].clone())
    }
}
