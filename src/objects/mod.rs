//! Where objects come from: the Kubernetes API, or files under `postern run`. The roles can't tell which.

mod cluster;
pub(crate) mod leader;
pub mod local;
pub mod manifest;
mod mirror;
mod pods;
pub mod schemas;
pub mod status;

use std::{fmt, sync::Arc};

use futures_util::{future::BoxFuture, stream::BoxStream};
use kube::{Resource, api::ApiResource};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

pub use cluster::Cluster;
pub use leader::{Candidacy, Leader};
pub use mirror::{Entry, Index, Mirror};
pub use pods::AgentPod;

/// A namespaced kind of object.
pub trait Kind: Resource<DynamicType = ()> + DeserializeOwned + Serialize + Send + Sync + 'static {}
impl<K: Resource<DynamicType = ()> + DeserializeOwned + Serialize + Send + Sync + 'static> Kind for K {}

#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn of(metadata: &kube::api::ObjectMeta) -> Self {
        Self::new(metadata.namespace.clone().unwrap_or_default(), metadata.name.clone().unwrap_or_default())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} was not found")]
    NotFound(String),
    /// It exists already, or its `resourceVersion` has moved on.
    #[error("{0}")]
    Conflict(String),
    /// Asking again won't help until someone grants the right.
    #[error("{0}")]
    Forbidden(String),
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Which objects of a kind to list or watch.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// `None` is every namespace.
    pub namespace: Option<String>,
    /// Only objects that have this label.
    pub label: Option<&'static str>,
}

pub enum Change {
    /// One object of a long list, sent ahead so that the list is never in memory whole.
    Listing(Value),
    /// Everything there is, with what was sent ahead. It comes first, and again after each break.
    Listed(Vec<Value>),
    Applied(Value),
    Deleted(Key),
    /// Changes may be going unseen.
    Lost,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Part {
    Object,
    Status,
}

/// A Kubernetes Event.
#[derive(Clone, Debug)]
pub struct Event {
    pub warning: bool,
    pub reason: &'static str,
    pub note: String,
}

/// Objects as raw JSON. Every object has `metadata.uid`, `generation` and `resourceVersion` as Kubernetes would set them.
pub trait Store: Send + Sync + 'static {
    /// Never ends, and retries by itself.
    fn watch(&self, kind: ApiResource, selection: Selection) -> BoxStream<'static, Change>;
    fn list(&self, kind: ApiResource, selection: Selection) -> BoxFuture<'_, Result<Vec<Value>>>;
    fn get(&self, kind: ApiResource, key: Key) -> BoxFuture<'_, Result<Value>>;
    fn create(&self, kind: ApiResource, key: Key, object: Value) -> BoxFuture<'_, Result<Value>>;
    /// A JSON merge patch. A `metadata.resourceVersion` in it is a precondition.
    fn patch(&self, kind: ApiResource, key: Key, part: Part, patch: Value) -> BoxFuture<'_, Result<Value>>;
    fn delete(&self, kind: ApiResource, key: Key) -> BoxFuture<'_, Result<()>>;
    fn publish(&self, about: k8s_openapi::api::core::v1::ObjectReference, event: Event) -> BoxFuture<'_, Result<()>>;

    /// Makes a TokenRequest for a ServiceAccount.
    fn request_token(&self, _account: Key, _request: Value) -> BoxFuture<'_, Result<Value>> {
        Box::pin(async { Err(Error::Forbidden("only a cluster has ServiceAccounts".into())) })
    }
}

/// Typed access to a [`Store`].
#[derive(Clone)]
pub struct Objects(Arc<dyn Store>, Leader);

impl Objects {
    pub fn new(store: impl Store) -> Self {
        Self(Arc::new(store), Leader::default())
    }

    /// For a role with several replicas.
    pub fn led_by(self, leader: Leader) -> Self {
        Self(self.0, leader)
    }

    /// Says whether it falls to this replica to keep the objects' status.
    pub fn leader(&self) -> &Leader {
        &self.1
    }

    /// Keeps a live copy of the selected objects, each converted once by `convert`.
    pub fn mirror<K: Kind, T: Send + Sync + 'static>(
        &self,
        selection: Selection,
        convert: impl Fn(K) -> std::result::Result<T, String> + Send + 'static,
    ) -> Mirror<T> {
        self.mirror_reusing(selection, move |object, _| convert(object))
    }

    /// For a costly conversion, which is also given its last result for the object. Most changes are of status alone.
    pub fn mirror_reusing<K: Kind, T: Send + Sync + 'static>(
        &self,
        selection: Selection,
        convert: impl Fn(K, Option<&T>) -> std::result::Result<T, String> + Send + 'static,
    ) -> Mirror<T> {
        Mirror::follow(self.0.watch(resource::<K>(), selection), convert)
    }

    /// Leaves out, with a warning, an object that doesn't parse.
    pub async fn list<K: Kind>(&self, selection: Selection) -> Result<Vec<K>> {
        let objects = self.0.list(resource::<K>(), selection).await?;
        let parsed = objects.into_iter().map(parse::<K>);
        Ok(parsed.filter_map(|object| object.inspect_err(|error| tracing::warn!("{error:#}")).ok()).collect())
    }

    /// With those that don't parse.
    pub async fn list_raw(&self, kind: ApiResource, selection: Selection) -> Result<Vec<Value>> {
        self.0.list(kind, selection).await
    }

    pub async fn get<K: Kind>(&self, key: &Key) -> Result<K> {
        parse(self.0.get(resource::<K>(), key.clone()).await?)
    }

    pub async fn create<K: Kind>(&self, object: &K) -> Result<K> {
        let json = serde_json::to_value(object).map_err(anyhow::Error::from)?;
        parse(self.0.create(resource::<K>(), Key::of(object.meta()), json).await?)
    }

    /// Gives the patched object as JSON, since one that doesn't parse still gets a status.
    pub async fn patch<K: Kind>(&self, key: &Key, part: Part, patch: Value) -> Result<Value> {
        self.0.patch(resource::<K>(), key.clone(), part, patch).await
    }

    pub async fn delete<K: Kind>(&self, key: &Key) -> Result<()> {
        self.0.delete(resource::<K>(), key.clone()).await
    }

    pub async fn request_token(&self, account: &Key, request: Value) -> Result<Value> {
        self.0.request_token(account.clone(), request).await
    }

    /// Events are a courtesy, so a failure is only logged.
    pub async fn publish<K: Kind>(&self, about: &kube::api::ObjectMeta, event: Event) {
        let reference = k8s_openapi::api::core::v1::ObjectReference {
            api_version: Some(K::api_version(&()).into()),
            kind: Some(K::kind(&()).into()),
            namespace: about.namespace.clone(),
            name: about.name.clone(),
            uid: about.uid.clone(),
            ..Default::default()
        };
        if let Err(error) = self.0.publish(reference, event).await {
            tracing::warn!("can't publish an Event about {}: {error:#}", Key::of(about));
        }
    }
}

fn resource<K: Kind>() -> ApiResource {
    ApiResource::erase::<K>(&())
}

fn parse<K: Kind>(object: Value) -> Result<K> {
    let name = object["metadata"]["name"].clone();
    serde_path_to_error::deserialize(object)
        .map_err(|error| anyhow::anyhow!("{} {name} doesn't parse: {error}", K::kind(&())).into())
}
