//! What the controller does only in a cluster: webhooks, certificates, and a session for each pod.

mod authority;
mod certificates;
mod intake;
pub mod ledger_keys;
mod peers;
mod pods;
mod review;
mod schemas;
mod webhook;

use std::{sync::Arc, time::Duration};

use axum::Router;
use k8s_openapi::api::core::v1::Namespace;
use tokio::{sync::watch, task::JoinSet};

use super::Controller;
use crate::{
    admission::{pod::Sidecar, workload},
    objects::{AgentPod, Mirror, Selection},
    wire::{Client, server::Certificate},
};

const POD_SECURITY_LABEL: &str = "pod-security.kubernetes.io/enforce";

pub struct Config {
    pub kube: kube::Client,
    pub pods: Mirror<AgentPod>,
    /// The controller's own, which it issues and renews.
    pub certificate: Arc<Certificate>,
    /// What to inject, but for the CA.
    pub sidecar: Sidecar,
    /// How long a session is kept after its pod has ended.
    pub retention: Duration,
    /// False where something else fills the roles' Secrets.
    pub makes_certificates: bool,
    /// False where the ledger is given an auditor's own public key.
    pub makes_auditor_key: bool,
}

/// Its tasks end when it is dropped.
pub struct InCluster {
    webhook: Arc<webhook::Webhook>,
    _tasks: JoinSet<()>,
}

impl InCluster {
    /// Waits until the certificates are made and the API server has been told to trust them.
    pub async fn start(controller: Controller, config: Config) -> anyhow::Result<Self> {
        let Config { kube, pods, certificate, sidecar, retention, makes_certificates, makes_auditor_key } = config;
        let objects = controller.shared.objects.clone();
        let namespaces = Selection { namespace: None, label: Some(POD_SECURITY_LABEL) };
        let namespaces = objects.mirror(namespaces, |namespace: Namespace| {
            Ok(namespace.metadata.labels.and_then(|mut labels| labels.remove(POD_SECURITY_LABEL)))
        });
        let secrets = kube::Api::namespaced(kube.clone(), &sidecar.home);
        let (sidecar, mut settings) = watch::channel(sidecar);

        let mut tasks = JoinSet::new();
        tasks.spawn(ledger_keys::provide(secrets, makes_auditor_key));
        let (former, former_ca) = watch::channel(None);
        let keeper =
            certificates::Keeper { objects, kube: kube.clone(), certificate, sidecar, former, makes_certificates };
        tasks.spawn(keeper.run());
        tasks.spawn(pods::Pods::new(controller.clone(), pods, retention).run());
        settings.wait_for(|sidecar| !sidecar.ca.is_empty()).await?;
        let credentials_by_link = controller.shared.credentials.index(workload::links_of);
        let webhook = webhook::Webhook { controller, kube, namespaces, credentials_by_link, settings, former_ca };
        Ok(Self { webhook: Arc::new(webhook), _tasks: tasks })
    }

    /// The control plane's CA certificates, as PEM.
    pub fn ca(&self) -> String {
        self.webhook.settings.borrow().ca.clone()
    }

    /// For the API server, which presents no token.
    pub fn webhooks(&self, ledger: Client) -> Router {
        self.webhook.clone().router(ledger)
    }
}
