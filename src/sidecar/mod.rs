//! The sidecar: takes each captured connection of one agent, and hands its calls to the gateway.

mod actions;
mod api;
mod artifacts;
mod authority;
mod connection;
mod dns;
mod front;
mod http;
mod linger;
mod mcp;
mod meters;
mod names;
mod render;
mod serving;
mod session;
mod trust;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, UdpSocket},
    task::JoinSet,
};

pub use authority::Authority;
pub use trust::{write_api_stand_ins, write_trust_folder};

use self::{names::Names, session::Session};
use crate::{
    api::pod::AGENT_API_HOST,
    call::{self, Gateway, Standing},
    capture::Listeners,
    policy::Call,
    sync::lock,
    upstream::Upstreams,
    wire::{Client, spool::Spool},
};

pub struct Config {
    pub listeners: Listeners,
    pub authority: Authority,
    /// For the halt latch, the last policy and large request bodies.
    pub state_dir: PathBuf,
    pub spool: Spool,
    pub controller: Client,
    pub issuer: Client,
    pub ledger: Client,
    pub upstream: Upstreams,
    /// The search list of the agent's resolver.
    pub search_domains: Vec<String>,
    /// Whether the agent has no IPv4 route, and so needs stand-in addresses of the other family.
    pub ipv6_only: bool,
}

#[derive(Clone)]
pub struct Sidecar {
    shared: Arc<Shared>,
    tasks: Arc<Mutex<JoinSet<()>>>,
}

struct Shared {
    authority: Authority,
    gateway: Arc<Gateway>,
    standing: Arc<Standing>,
    session: Arc<Session>,
    names: Names,
    issuer: Client,
    ledger: Client,
}

impl Sidecar {
    /// Call it within a runtime.
    pub fn start(config: Config) -> anyhow::Result<Self> {
        allow_all_descriptors();
        let standing = Arc::new(Standing::default());
        let (controller, issuer) = (config.controller.clone(), config.issuer.clone());
        let session = Session::open(config.state_dir.clone(), standing.clone(), controller, issuer)
            .with_context(|| format!("opening {}", config.state_dir.display()))?;
        let latch = session.clone();
        let gateway = Gateway::new(call::Parts {
            standing: standing.clone(),
            issuer: config.issuer.clone(),
            controller: config.controller,
            spool: config.spool,
            upstreams: config.upstream,
            scratch: config.state_dir,
            halt: Box::new(move |halt| latch.halt(halt)),
        });
        let names = Names::new(standing.clone(), config.search_domains, config.ipv6_only);
        let shared = Arc::new(Shared {
            authority: config.authority,
            gateway,
            standing,
            session,
            names,
            issuer: config.issuer,
            ledger: config.ledger,
        });

        let mut tasks = JoinSet::new();
        tasks.spawn(shared.session.clone().run());
        tasks.spawn(call::follow_credentials(shared.issuer.clone(), shared.standing.clone()));
        for listener in config.listeners.tcp {
            tasks.spawn(connection::accept(shared.clone(), TcpListener::from_std(listener)?));
        }
        for socket in config.listeners.dns_udp {
            tasks.spawn(dns::serve_udp(shared.clone(), UdpSocket::from_std(socket)?));
        }
        for listener in config.listeners.dns_tcp {
            tasks.spawn(dns::serve_tcp(shared.clone(), TcpListener::from_std(listener)?));
        }
        Ok(Self { shared, tasks: Arc::new(Mutex::new(tasks)) })
    }

    /// Whether the agent may start: there is a policy to enforce, or a halt.
    pub fn started(&self) -> Result<(), String> {
        self.shared.session.started()
    }

    /// Whether calls can be made. A halted session's pod is unready.
    pub fn ready(&self) -> Result<(), String> {
        self.shared.standing.policy().map(drop).map_err(|refusal| refusal.message)
    }

    pub async fn until_ready_is(&self, wanted: bool) {
        self.shared.standing.until(|| self.ready().is_ok() == wanted).await;
    }

    /// Makes a request of the agent's API as the agent would, and gives the answer's body.
    pub async fn ask(&self, method: &str, path: &str, body: String) -> anyhow::Result<serde_json::Value> {
        let call = Call::from_url(method, &format!("http://{AGENT_API_HOST}{path}"))?;
        let request = ::http::Request::builder().method(method).uri(path).body(body.into())?;
        match api::route(&self.shared, call, request).await {
            Ok(answer) => Ok(serde_json::from_slice(&axum::body::to_bytes(answer.into_body(), usize::MAX).await?)?),
            Err(refused) => Ok(render::error_body(&refused)),
        }
    }

    pub async fn until_started(&self) {
        self.shared.standing.until(|| self.started().is_ok()).await;
    }

    /// For calls that a command makes itself, with no connection to capture.
    pub fn gateway(&self) -> &Arc<Gateway> {
        &self.shared.gateway
    }

    /// Keeps any halt that the controller lacks in this file, as a termination message.
    pub fn leave_halts_in(&self, file: PathBuf) {
        self.shared.session.leave_halts_in(file);
    }

    /// After [`shutdown`](Self::shutdown): returns once the controller or the issuer has any halt, however long that takes.
    pub async fn deliver_halt(&self) {
        self.shared.session.deliver_halt().await;
    }

    /// The caller then drains the spool.
    pub async fn shutdown(&self) {
        self.shared.session.until_halt_is_reported().await;
        lock(&self.tasks).abort_all();
        self.shared.gateway.close().await;
    }
}

/// A call takes two descriptors, and the usual soft limit is 1024.
fn allow_all_descriptors() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("can't raise the limit on open files: {error}");
    }
}
