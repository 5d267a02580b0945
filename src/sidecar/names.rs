//! Between the names that the agent uses, the stand-in addresses that it is given, and the names in the contract.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::{Arc, Mutex},
};

use foldhash::HashMap;

use crate::{
    call::Standing,
    policy::{Host, standin},
    sync::lock,
};

const MOST_REMEMBERED: usize = 4096;
const API_SERVER_NAMES: [&str; 2] = ["kubernetes.default.svc", "kubernetes.default.svc.cluster.local"];

pub(super) struct Names {
    standing: Arc<Standing>,
    /// Longest first.
    search_domains: Vec<String>,
    /// In-cluster clients dial the API server by this address.
    api_server: Option<Host>,
    pub ipv6_only: bool,
    /// Names a connection that says nothing itself. A `tcp` rule needs no entry, so it works across a restart.
    recent: Mutex<HashMap<Ipv4Addr, Host>>,
}

impl Names {
    pub fn new(standing: Arc<Standing>, mut search_domains: Vec<String>, ipv6_only: bool) -> Self {
        search_domains.sort_by_key(|domain| std::cmp::Reverse(domain.len()));
        let api_server = std::env::var("KUBERNETES_SERVICE_HOST").ok().and_then(|host| Host::parse(&host).ok());
        Self { standing, search_domains, api_server, ipv6_only, recent: Mutex::default() }
    }

    /// The name that a DNS question is about. A resolver asks for `api.example.com` with each search domain first.
    pub fn asked_for(&self, question: Host) -> Host {
        let is_named = self.standing.policy().is_ok_and(|policy| policy.contract.names(&question));
        let typed = |domain: &String| question.as_str().strip_suffix(domain.as_str())?.strip_suffix('.');
        let typed = self.search_domains.iter().find_map(typed).and_then(|name| Host::parse(name).ok());
        let host = typed.filter(|_| !is_named).map_or(question, |typed| self.in_contract(typed));
        let mut recent = lock(&self.recent);
        if recent.len() >= MOST_REMEMBERED {
            recent.clear();
        }
        recent.insert(standin::ipv4(&host), host.clone());
        host
    }

    /// The contract's own name for a host that the agent knows by a Service's short name or the API server's address.
    pub fn in_contract(&self, host: Host) -> Host {
        if self.search_domains.is_empty() && self.api_server.is_none() {
            return host;
        }
        let Some(policy) = self.standing.policy().ok().filter(|policy| !policy.contract.names(&host)) else {
            return host;
        };
        let api_server =
            API_SERVER_NAMES.iter().filter(|_| self.api_server.as_ref() == Some(&host)).map(ToString::to_string);
        let searched = self.search_domains.iter().map(|domain| format!("{host}.{domain}"));
        let mut longer = api_server.chain(searched).filter_map(|name| Host::parse(&name).ok());
        longer.find(|name| policy.contract.names(name)).unwrap_or_else(|| host.clone())
    }

    /// The host that a connection to this address and port is for, as far as the address tells.
    pub fn behind(&self, address: IpAddr, port: u16) -> Host {
        let name = standin::recognise(address).and_then(|standin| {
            let ruled = self.standing.policy().ok().and_then(|policy| policy.contract.tcp_host(standin, port).cloned());
            ruled.or_else(|| lock(&self.recent).get(&standin).cloned())
        });
        name.unwrap_or_else(|| address.into())
    }
}
