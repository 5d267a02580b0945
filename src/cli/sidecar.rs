//! `postern sidecar`: the container that injection adds to a pod.

use std::{net::IpAddr, path::Path, process::ExitCode, sync::Arc};

use anyhow::{Context, anyhow};

use super::{Outcome, block_on, output::tell, server::drain_in_pod, termination};
use crate::{
    api::pod::{
        ADMIN_PORT, KEYS_DIR, SIDECAR_UID, STATE_DIR, TERMINATION_LOG, TOKENS_DIR, TRUST_DIR, UNCAPTURED_STATUS, env,
    },
    capture::{self, Exemption, Listeners, MARK},
    local::{environment::egress_proxy, trust_bundle},
    sidecar::{self, Authority, Sidecar},
    telemetry::{
        admin,
        otel::{self, Place, Surroundings},
    },
    upstream::{self, Upstreams},
    wire::{self, Client, Role, Secret, Spool, session::COLLECTOR_HEADERS, spool::SPOOL_LIMIT},
};

const PLUGIN_MISSED: &str = "If the pod came before Postern's CNI plugin was on its node, delete the pod. \
    Under a runtime with a network stack of its own, such as gVisor or Kata, the plugin has no effect";
const RULES_IGNORED: &str =
    "The rules are installed, but the runtime ignores them, or other rules in the pod come first";

#[derive(clap::Args)]
pub struct Args {
    /// The CNI plugin has installed capture, and this process runs as the user that it exempts.
    #[arg(long)]
    cni: bool,
    #[arg(long, env = env::CONTROLLER_URL)]
    controller_url: String,
    #[arg(long, env = env::ISSUER_URL)]
    issuer_url: String,
    #[arg(long, env = env::LEDGER_URL)]
    ledger_url: String,
    /// The control plane's CA certificates, as PEM text.
    #[arg(long, env = env::CA, hide_env_values = true, allow_hyphen_values = true)]
    ca: String,
    #[arg(long, env = env::POD_IPS, value_delimiter = ',')]
    pod_ips: Vec<IpAddr>,
    /// The cluster's own, whatever the pod's dnsConfig says.
    #[arg(long, env = env::NAMESERVERS, value_delimiter = ',')]
    nameservers: Vec<String>,
    /// The search list that goes with those nameservers.
    #[arg(long, env = env::SEARCH_DOMAINS, value_delimiter = ',')]
    search_domains: Vec<String>,
}

pub fn run(args: Args) -> Outcome {
    if !args.cni {
        capture::install(Exemption::Mark(MARK))?;
        let tokens = Path::new(TOKENS_DIR).join(Role::Controller.name());
        capture::shed_privileges(SIDECAR_UID, &tokens).context("can't become the sidecar's own user")?;
    }
    let listeners = Listeners::bind()?;
    if let Err(error) = capture::prove(&listeners) {
        let cause = if args.cni { PLUGIN_MISSED } else { RULES_IGNORED };
        tell(format_args!("this pod's traffic is not captured ({error:#}), so the agent is not started. {cause}"));
        return Ok(ExitCode::from(UNCAPTURED_STATUS));
    }
    block_on(serve(args, listeners))?;
    Ok(ExitCode::SUCCESS)
}

async fn serve(args: Args, listeners: Listeners) -> anyhow::Result<()> {
    let stop = termination()?;
    let authority = Authority::load_or_create(Path::new(KEYS_DIR))?;
    // The first search domain is NAMESPACE.svc.CLUSTER.
    let namespace = args.search_domains.first().and_then(|domain| domain.split('.').next()).unwrap_or_default();
    sidecar::write_trust_folder(Path::new(TRUST_DIR), &trust_bundle(&authority, &upstream::public_roots()))
        .and_then(|()| sidecar::write_api_stand_ins(Path::new(TRUST_DIR), authority.certificate_pem(), namespace))
        .with_context(|| format!("can't write the trust bundle in {TRUST_DIR}"))?;
    let spool = Spool::open(&Path::new(STATE_DIR).join("spool"), SPOOL_LIMIT).context("can't open the spool")?;

    let listed = |list: Vec<String>| list.into_iter().filter(|item| !item.is_empty());
    let nameservers = listed(args.nameservers).map(|address| address.parse()).collect::<Result<_, _>>();
    let namespace = namespace.to_owned();
    let mut network = upstream::Settings {
        mark: (!args.cni).then_some(MARK),
        cluster_nameservers: nameservers.context(env::NAMESERVERS)?,
        cluster_search_domains: listed(args.search_domains).collect(),
        proxy: egress_proxy()?,
        ..Default::default()
    };
    let upstream = Upstreams::new(network.clone());
    let client = |role: Role, url| {
        wire::remote::client(role, url, &args.ca, Path::new(TOKENS_DIR).join(role.name()), upstream.dialer().clone())
    };
    let ledger = client(Role::Ledger, &args.ledger_url)?;
    tokio::spawn(spool.clone().ship(ledger.clone()));
    let controller = client(Role::Controller, &args.controller_url)?;
    if let Some(telemetry) = otel::Settings::from_env(Place::Pod)? {
        // Or a Service in the agent's own namespace could pass for the collector.
        network.cluster_search_domains = network.cluster_search_domains.into_iter().skip(1).collect();
        let pod = std::env::var(env::POD_NAME).unwrap_or_default();
        let resource = vec![("k8s.namespace.name", namespace), ("k8s.pod.name", pod)];
        telemetry.start(Surroundings {
            upstream: network,
            headers: Some(collector_headers(controller.clone())),
            file: None,
            resource,
        })?;
    }
    let sidecar = Sidecar::start(sidecar::Config {
        listeners,
        authority,
        state_dir: STATE_DIR.into(),
        spool: spool.clone(),
        controller,
        issuer: client(Role::Issuer, &args.issuer_url)?,
        ledger,
        upstream,
        search_domains: upstream::search_domains(),
        ipv6_only: !args.pod_ips.is_empty() && args.pod_ips.iter().all(IpAddr::is_ipv6),
    })?;
    sidecar.leave_halts_in(TERMINATION_LOG.into());
    sidecar.export_gauges();

    let listener = admin::listen(ADMIN_PORT).await.with_context(|| format!("can't listen on port {ADMIN_PORT}"))?;
    let (for_startup, for_readiness) = (sidecar.clone(), sidecar.clone());
    tokio::select! {
        served = admin::serve(listener, move || for_startup.started(), move || for_readiness.ready()) => {
            served.context("the admin port failed")?;
        }
        () = stop => {}
    }
    sidecar.shutdown().await;
    tokio::join!(sidecar.deliver_halt(), drain_in_pod(&spool), otel::finish());
    Ok(())
}

fn collector_headers(controller: Client) -> otel::HeaderSource {
    Arc::new(move |url| {
        let controller = controller.clone();
        Box::pin(async move {
            let asked = controller.post::<Secret>(COLLECTOR_HEADERS, &url).await;
            otel::parse_headers(asked.map_err(|refusal| anyhow!("{}", refusal.exact_cause()))?.expose())
        })
    })
}
