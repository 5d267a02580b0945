//! What `postern controller`, `issuer` and `ledger` share: their flags, and a server that identifies its callers.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use axum::Router;
use tokio::task::JoinSet;

use super::termination;
use crate::{
    api::pod::{STATE_DIR, TOKENS_DIR},
    objects::{AgentPod, Candidacy, Cluster, Key, Leader, Mirror, Objects},
    telemetry::{
        admin::{self, Probe},
        meters,
    },
    upstream::Dialer,
    wire::{
        self, Role,
        identity::Identities,
        server::{CA_FILE, Certificate},
        spool::{FLUSH, SPOOL_LIMIT, Spool},
    },
};

#[derive(clap::Args)]
pub struct ServerArgs {
    /// Postern's own namespace.
    #[arg(long, env = "POSTERN_NAMESPACE")]
    pub namespace: String,
    /// This replica's name in the election of a leader.
    #[arg(long, value_name = "NAME", env = "POSTERN_REPLICA", default_value = "postern")]
    replica: String,
    /// The cluster's DNS suffix.
    #[arg(long, default_value = "cluster.local")]
    pub cluster_domain: String,
    /// The TLS port.
    #[arg(long, default_value_t = 8443)]
    port: u16,
    /// The plain port for probes and metrics.
    #[arg(long, default_value_t = 8080)]
    admin_port: u16,
    /// A mounted Secret with tls.crt, tls.key and ca.crt. The controller, which issues them, needs none.
    #[arg(long, value_name = "DIR", default_value = "/var/run/postern/tls")]
    tls_dir: PathBuf,
    /// Projected tokens, in files named after the roles that accept them.
    #[arg(long, value_name = "DIR", default_value = TOKENS_DIR)]
    tokens_dir: PathBuf,
    /// Where this role keeps its files.
    #[arg(long, value_name = "DIR", default_value = STATE_DIR)]
    pub state_dir: PathBuf,
}

/// A role that has found its cluster, and doesn't listen yet.
pub struct Server {
    pub args: ServerArgs,
    pub kube: kube::Client,
    pub objects: Objects,
    pub pods: Mirror<AgentPod>,
    pub certificate: Arc<Certificate>,
    /// Routes that need no token.
    pub open_routes: Router,
    /// While it is false, a caller that dials is sent on to another replica, even before the Service would.
    pub takes_connections: Box<dyn Fn() -> bool + Send + Sync>,
    role: Role,
    identities: Arc<Identities>,
    spool: Option<Spool>,
    candidacy: Option<Candidacy>,
    tasks: JoinSet<()>,
}

/// Runs a role on all of its cores.
pub fn run(role: impl Future<Output = anyhow::Result<()>>) -> super::Outcome {
    let runtime = tokio::runtime::Runtime::new().context("starting a runtime")?;
    let outcome = runtime.block_on(role);
    runtime.shutdown_background();
    outcome.map(|()| std::process::ExitCode::SUCCESS)
}

/// A pod's spool ends with it, so this gives up only at the kubelet's SIGKILL.
pub async fn drain_in_pod(spool: &Spool) {
    if !spool.drain(FLUSH).await {
        tracing::warn!("the ledger has not taken every record; waiting for it until the pod is killed");
        spool.drain(Duration::MAX).await;
    }
}

impl ServerArgs {
    pub async fn start(self, role: Role) -> anyhow::Result<Server> {
        let kube = Cluster::client().await?;
        let lease = Key::new(&self.namespace, format!("postern-{}", role.name()));
        let elected = (role != Role::Ledger).then(|| Leader::elect(kube.clone(), lease, self.replica.clone()));
        let (leader, candidacy) = elected.unzip();
        let objects = Objects::new(Cluster::new(kube.clone())).led_by(leader.unwrap_or_default());
        let pods = AgentPod::mirror(&objects);
        let identities = Identities::new(role, self.namespace.clone(), pods.clone());
        let certificate = Arc::<Certificate>::default();
        let mut tasks = JoinSet::new();
        tasks.spawn(identities.clone().follow_keys(kube.clone()));
        if role != Role::Controller {
            tasks.spawn(certificate.clone().follow(self.tls_dir.clone()));
        }
        let open_routes = Router::new();
        Ok(Server {
            args: self,
            kube,
            objects,
            pods,
            certificate,
            open_routes,
            takes_connections: Box::new(|| true),
            role,
            identities,
            spool: None,
            candidacy,
            tasks,
        })
    }
}

impl Server {
    /// The control plane's CA certificates, from the mounted Secret.
    pub fn mounted_ca(&self) -> anyhow::Result<String> {
        let file = self.args.tls_dir.join(CA_FILE);
        std::fs::read_to_string(&file).with_context(|| format!("reading {}", file.display()))
    }

    pub fn open_spool(&self) -> anyhow::Result<Spool> {
        let dir = self.args.state_dir.join("spool");
        Spool::open(&dir, SPOOL_LIMIT).with_context(|| format!("opening the spool in {}", dir.display()))
    }

    /// Ships `spool` to the ledger until the server has stopped, and gives the client that it uses.
    pub fn connect_ledger(&mut self, ca: &str, spool: Spool) -> anyhow::Result<wire::Client> {
        let ServerArgs { namespace, cluster_domain, tokens_dir, .. } = &self.args;
        let url = format!("https://postern-ledger.{namespace}.svc.{cluster_domain}");
        let token = tokens_dir.join(Role::Ledger.name());
        let ledger = wire::remote::client(Role::Ledger, &url, ca, token, Dialer::plain())?;
        self.tasks.spawn(self.spool.insert(spool).clone().ship(ledger.clone()));
        Ok(ledger)
    }

    /// Serves `router` to identified callers until SIGTERM.
    pub async fn serve(mut self, router: Router, ready: impl Probe) -> anyhow::Result<()> {
        let stop = termination()?;
        let listen = async |port| admin::listen(port).await.with_context(|| format!("listening on port {port}"));
        let (listener, admin_listener) = (listen(self.args.port).await?, listen(self.args.admin_port).await?);
        let (identities, certificate) = (self.identities.clone(), self.certificate.clone());
        let ready = move || match (certificate.is_set(), identities.is_ready()) {
            (false, _) => Err("there is no certificate yet".into()),
            (_, false) => Err("the API server's pods or token keys are not known".into()),
            _ => ready(),
        };
        meters::describe_process(self.role.name(), self.role != Role::Ledger, ready.clone());
        if self.candidacy.is_some() {
            let leader = self.objects.leader().clone();
            meters::sample("postern_leader", "1 on the replica that leads.", &[], move |add| {
                add(&[], leader.leads().into())
            });
        }
        let readiness = ready.clone();
        self.tasks.spawn(async move {
            if let Err(error) = admin::serve(admin_listener, || Ok(()), ready).await {
                tracing::error!("the admin port failed: {error}");
            }
        });
        tracing::info!("serving on port {}", self.args.port);
        let router = wire::server::marking_unfit(self.identities.guard(router), move || readiness().is_ok());
        let router = self.open_routes.merge(router);
        let stop = async move {
            stop.await;
            if let Some(candidacy) = self.candidacy {
                candidacy.resign().await;
            }
        };
        wire::server::serve(listener, self.certificate, router, self.takes_connections, stop).await?;
        if let Some(spool) = self.spool {
            drain_in_pod(&spool).await;
        }
        Ok(())
    }
}
