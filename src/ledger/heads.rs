//! Each chain's signed head, kept outside the database so that a cut tail shows.

use std::{fs, io::ErrorKind, path::PathBuf, sync::LazyLock};

use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, Patch, PatchParams};
use prometheus::IntGaugeVec;
use serde_json::json;

use super::{Log, chain::Chain, links::Link, replace_file};
use crate::{
    audit::{Mark, Purpose, Tip},
    sync::lock,
    telemetry::{clock, register},
};

pub const HEAD_CONFIG_MAP: &str = "postern-audit-head";
const HEAD_KEY: &str = "head.json";

static FORKED: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    let help = "1 while the database does not hold the namespace's published head";
    register(IntGaugeVec::new(prometheus::opts!("postern_ledger_head_mismatch", help), &["namespace"]))
});

pub enum Heads {
    /// `NAMESPACE.json` in this folder.
    Folder(PathBuf),
    /// A ConfigMap in each namespace.
    Cluster(kube::Client),
}

impl Heads {
    pub(super) fn listed(&self) -> Vec<String> {
        let Self::Folder(folder) = self else { return Vec::new() };
        let files = fs::read_dir(folder).into_iter().flatten().flatten();
        files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".json")?.into())).collect()
    }

    async fn read(&self, namespace: &str) -> anyhow::Result<Option<String>> {
        match self {
            Self::Folder(folder) => match fs::read(folder.join(format!("{namespace}.json"))) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                text => Ok(Some(String::from_utf8_lossy(&text?).into())),
            },
            Self::Cluster(client) => {
                let found = Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(HEAD_CONFIG_MAP).await?;
                Ok(found.and_then(|map| map.data?.remove(HEAD_KEY)))
            }
        }
    }

    async fn write(&self, head: &Mark) -> anyhow::Result<()> {
        let text = serde_json::to_string(head)? + "\n";
        match self {
            Self::Folder(folder) => {
                fs::create_dir_all(folder)?;
                let path = folder.join(format!("{}.json", head.namespace));
                tokio::task::spawn_blocking(move || replace_file(&path, &text)).await?
            }
            Self::Cluster(client) => {
                // Unlike a create, an apply carries the name, so RBAC can hold the ledger to this one ConfigMap.
                let map = json!({
                    "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": HEAD_CONFIG_MAP}, "data": {HEAD_KEY: text},
                });
                let maps = Api::<ConfigMap>::namespaced(client.clone(), &head.namespace);
                match maps
                    .patch(HEAD_CONFIG_MAP, &PatchParams::apply("postern-ledger").force(), &Patch::Apply(map))
                    .await
                {
                    // The namespace is gone, and its chain outlives it.
                    Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
                    applied => Ok(applied.map(drop)?),
                }
            }
        }
    }
}

impl Log {
    /// Anyone who may edit the namespace can write there, so only what the ledger signed counts.
    pub(super) async fn published_head(&self, namespace: &str) -> anyhow::Result<Option<Mark>> {
        let text = self.config.heads.read(namespace).await.context("can't read the published head")?;
        let head = text.and_then(|text| serde_json::from_str::<Mark>(&text).ok());
        let keys = self.current_keys();
        Ok(head.filter(|head| head.check(keys.signer.public(), Purpose::Head, namespace).is_ok()))
    }

    /// Says whether all went well. What did not is tried again the next time.
    pub(super) async fn publish_heads(&self) -> bool {
        let _alone = self.publishing.lock().await;
        let mut published = true;
        let namespaces = std::mem::take(&mut *lock(&self.unpublished));
        for namespace in namespaces {
            let current = self.publish_head(&namespace).await.unwrap_or_else(|error| {
                tracing::warn!(namespace, "can't publish the head: {error:#}");
                published = false;
                false
            });
            if !current {
                lock(&self.unpublished).insert(namespace);
                self.grown.notify_one();
            }
        }
        published
    }

    /// Says whether there is no more to do.
    async fn publish_head(&self, namespace: &str) -> anyhow::Result<bool> {
        // In this order, a head that another replica publishes meanwhile can't be ahead of the chain.
        let published = self.published_head(namespace).await?.map(|head| head.tip);
        let chain = self.chain(namespace).await?;
        let (tip, own) = (chain.tip, self.links.take(namespace, chain.tip.seq));
        let forked = match published {
            Some(published) if published != tip => !self.leads_on(namespace, published, chain, &own).await?,
            _ => false,
        };
        FORKED.with_label_values(&[namespace]).set(forked.into());
        if forked {
            // Publishing over it would erase the evidence.
            tracing::error!(
                namespace,
                "the database lacks the published head: its log was cut, or restored from a backup"
            );
            return Ok(true);
        }
        if published.unwrap_or_default() == tip {
            return Ok(true);
        }
        // The database decides how long that took, and another replica may have published a later head since.
        if self.published_head(namespace).await?.map(|head| head.tip) != published {
            return Ok(false);
        }
        let head = Mark::sign(&self.keys.load().signer, Purpose::Head, namespace, tip, clock::micros());
        self.config.heads.write(&head).await?;
        // It may have replaced a later head from another replica.
        Ok(self.chain(namespace).await?.tip == tip)
    }

    /// Whether the chain's tip follows from the published head.
    async fn leads_on(&self, namespace: &str, published: Tip, chain: Chain, own: &[Link]) -> anyhow::Result<bool> {
        let Chain { tip, start } = chain;
        // Another replica may have signed with a key that this one has yet to read.
        let keys = self.current_keys();
        let start = start.filter(|start| start.check(keys.signer.public(), Purpose::Start, namespace).is_ok());
        let from = start.map(|start| start.tip).filter(|start| start.seq > published.seq).unwrap_or(published);
        Ok(published.seq < tip.seq && self.links_up(namespace, from, tip, own).await?)
    }

    /// The last sequence that retention may remove. A start beyond the published head would hide that they disagree.
    pub(super) async fn removable(&self, namespace: &str) -> anyhow::Result<u64> {
        let _alone = self.publishing.lock().await;
        if let Err(error) = self.publish_head(namespace).await {
            tracing::warn!(namespace, "can't publish the head: {error:#}");
        }
        Ok(self.published_head(namespace).await?.map_or(u64::MAX, |head| head.tip.seq))
    }
}
