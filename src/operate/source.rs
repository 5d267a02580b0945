//! Where the log is: in a state folder, or behind a cluster's ledger.

use std::{
    fmt::Debug,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use k8s_openapi::api::core::v1::{Secret, Service, ServiceAccount};
use kube::api::{Api, ListParams};
use serde::{Serialize, de::DeserializeOwned};
use tokio::runtime::Handle;

use super::{
    forward::Forward,
    target::{Live, Target},
};
use crate::{
    api::{Refusal, pod::READER_ACCOUNT},
    audit::Auditor,
    ledger::{Config, Ledger, read_key},
    objects::Kind,
    wire::{
        Caller, Client, Role,
        ledger::{AUDITOR_FILE, AUDITOR_SECRET},
    },
};

#[derive(Clone, clap::Args)]
pub struct Source {
    #[command(flatten)]
    pub target: Target,
    /// Where Postern is installed. The default is where its ledger's Service is, if you may list those, or `postern`.
    #[arg(long, value_name = "NAME", env = "POSTERN_NAMESPACE")]
    postern_namespace: Option<String>,
}

/// A [`Source`], for a command that opens the records' bodies.
#[derive(clap::Args)]
pub struct KeyedSource {
    /// The auditor's private key, which opens paths and causes. The default is the one that Postern made, if you may read it.
    #[arg(long, value_name = "PEM", env = "POSTERN_AUDITOR_KEY")]
    pub auditor_key: Option<PathBuf>,
    #[command(flatten)]
    pub source: Source,
}

pub struct Connection {
    pub logs: Vec<Log>,
    /// Those of Postern's namespace.
    secrets: Option<Api<Secret>>,
}

/// One namespace's log.
pub struct Log {
    pub namespace: String,
    pub ledger: Client,
}

impl Source {
    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let Live { namespace, selection, kube, .. } = self.target.connect().await?;
        let (mut logs, mut secrets) = (Vec::new(), None);
        if let Some(kube) = &kube {
            let home = self.home(kube).await?;
            let forward = Forward::start(&self.target, kube, &home).await?;
            secrets = Some(Api::namespaced(kube.clone(), &home));
            let namespaces = match selection.namespace {
                Some(namespace) => vec![namespace],
                None => namespaces_with::<ServiceAccount>(kube, READER_ACCOUNT)
                    .await
                    .context("can't list the namespaces that have a log; name one with -n")?,
            };
            for namespace in namespaces {
                logs.push(Log { ledger: forward.reader(&namespace).await?, namespace });
            }
        } else if let Some(state) = &self.target.state {
            ledger_folder(state)?;
            let ledger = Ledger::open_to_read(Config::in_folder(state).await?).await?;
            let mut namespaces = ledger.namespaces().await?;
            if selection.namespace.is_some() || namespaces.is_empty() {
                namespaces = [namespace].into();
            }
            logs.extend(namespaces.into_iter().map(|namespace| {
                let reader = Caller::Reader { namespace: namespace.clone() };
                Log { namespace, ledger: Client::in_process(Role::Ledger, ledger.router(), reader, Handle::current()) }
            }));
        }
        Ok(Connection { logs, secrets })
    }

    /// Postern's own namespace.
    pub async fn home(&self, kube: &kube::Client) -> anyhow::Result<String> {
        if let Some(home) = &self.postern_namespace {
            return Ok(home.clone());
        }
        // Anyone can give a Service that name, so two are never chosen between.
        let mut homes = namespaces_with::<Service>(kube, "postern-ledger").await.unwrap_or_default();
        ensure!(homes.len() <= 1, "{} each have a ledger; choose with --postern-namespace", homes.join(" and "));
        Ok(homes.pop().unwrap_or_else(|| "postern".into()))
    }
}

impl KeyedSource {
    /// Also gives the flag's key, or else the one that Postern made, if it is there and this user may read it.
    pub async fn connect(&self) -> anyhow::Result<(Connection, Option<Auditor>)> {
        let connection = self.source.connect().await?;
        let auditor = self.auditor(&connection).await?;
        Ok((connection, auditor))
    }

    pub fn is_local(&self) -> bool {
        self.source.target.state.is_some()
    }

    async fn auditor(&self, connection: &Connection) -> anyhow::Result<Option<Auditor>> {
        let beside_log = self.source.target.state.as_deref().map(|state| Config::folder(state).join(AUDITOR_FILE));
        if let Some(file) = self.auditor_key.as_deref().or(beside_log.as_deref().filter(|file| file.exists())) {
            return read_key(file, Auditor::from_pem).map(Some);
        }
        let Some(secrets) = &connection.secrets else { return Ok(None) };
        match secrets.get(AUDITOR_SECRET).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Ok(None),
            secret => Ok(Some(Auditor::from_pem(text_of(&secret?, AUDITOR_FILE)?)?)),
        }
    }
}

impl Log {
    pub async fn ask<T: DeserializeOwned>(&self, path: &str, question: &impl Serialize) -> anyhow::Result<T> {
        self.ledger.post(path, question).await.map_err(explain)
    }
}

/// A refusal's message is for an agent. A person needs its cause.
pub fn explain(refusal: Refusal) -> anyhow::Error {
    anyhow!("can't read the log: {}", refusal.exact_cause())
}

pub fn ledger_folder(state: &Path) -> anyhow::Result<PathBuf> {
    let folder = Config::folder(state);
    ensure!(folder.is_dir(), "{} holds no ledger; pass the folder that `postern run --state` had", state.display());
    Ok(folder)
}

pub fn text_of<'a>(secret: &'a Secret, key: &str) -> anyhow::Result<&'a str> {
    let text = secret.data.as_ref().and_then(|data| str::from_utf8(&data.get(key)?.0).ok());
    text.with_context(|| format!("the Secret {} has no {key}", secret.metadata.name.as_deref().unwrap_or_default()))
}

async fn namespaces_with<K: Kind + Clone + Debug>(kube: &kube::Client, name: &str) -> kube::Result<Vec<String>> {
    let found =
        Api::<K>::all(kube.clone()).list(&ListParams::default().fields(&format!("metadata.name={name}"))).await?;
    Ok(found.iter().filter_map(|object| object.meta().namespace.clone()).collect())
}
