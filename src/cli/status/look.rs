//! Reads what the checks judge, with the user's rights. It changes nothing.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::future::join_all;
use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        apps::v1::{DaemonSet, Deployment},
        core::v1::{ConfigMap, Pod, Secret},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    api::{Api, ApiResource, PostParams},
    core::GroupVersionKind,
};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    admission::{definitions, items},
    api::{GROUP, SandboxContract, pod::CONTRACT_LABEL},
    objects::{Error, Key, Kind, Objects, Selection},
    operate::{source::Source, target::Live},
    wire::{
        Role,
        ledger::{Found, LATEST, Latest},
        server::{CA_FILE, CHAIN_FILE},
    },
};

/// Longer than the API server waits for a webhook.
pub const PATIENCE: Duration = Duration::from_secs(25);

/// What was read, or why it wasn't.
pub type Sight<T> = Result<T, Unseen>;

#[derive(Clone, Debug)]
pub enum Unseen {
    Missing,
    /// It says nothing of the installation: the user lacks a right, or there is nothing to try it on.
    Unknown(String),
    Failed(String),
}

pub struct Seen {
    pub home: String,
    /// In the order of [`definitions`].
    pub definitions: Vec<Sight<Value>>,
    /// The mutating configuration and the validating one.
    pub webhooks: [Sight<Value>; 2],
    pub admission: Sight<()>,
    /// PEM.
    pub ca: Sight<String>,
    /// The controller, the issuer and the ledger.
    pub roles: [SeenRole; 3],
    /// The pods of Postern's namespace.
    pub pods: Sight<Vec<Value>>,
    pub query: Sight<()>,
    /// `None` unless the controller leaves capture to the CNI plugin.
    pub cni: Option<SeenCni>,
    pub workloads: Workloads,
}

pub struct SeenRole {
    pub role: Role,
    pub deployment: Sight<Value>,
    /// PEM.
    pub certificate: Sight<String>,
}

pub struct SeenCni {
    pub daemon_set: Sight<Value>,
    /// The installers, if they can be listed.
    pub pods: Vec<Value>,
}

pub struct Workloads {
    /// Those that name a contract.
    pub pods: Sight<Vec<Value>>,
    /// Postern's objects, by kind.
    pub objects: BTreeMap<String, Sight<Vec<Value>>>,
}

impl SeenRole {
    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        let deployment = self.deployment.as_ref().unwrap_or(&Value::Null);
        items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]).iter().filter_map(Value::as_str)
    }
}

pub async fn installation(source: &Source, live: &Live, kube: &kube::Client) -> anyhow::Result<Seen> {
    let (home, objects) = (source.home(kube).await?, &live.objects);
    let names = definitions().iter().map(|definition| definition["metadata"]["name"].as_str().unwrap_or_default());
    let at_home = Selection { namespace: Some(home.clone()), label: None };
    let (definitions, mutating, validating, admission, ca, controller, issuer, ledger, pods, workloads) = tokio::join!(
        join_all(names.map(|name| get::<CustomResourceDefinition>(objects, "", name))),
        get::<MutatingWebhookConfiguration>(objects, "", "postern"),
        get::<ValidatingWebhookConfiguration>(objects, "", "postern"),
        try_admission(kube, &live.namespace),
        get::<ConfigMap>(objects, &home, "postern-ca"),
        role(objects, &home, Role::Controller),
        role(objects, &home, Role::Issuer),
        role(objects, &home, Role::Ledger),
        objects.list_raw(ApiResource::erase::<Pod>(&()), at_home),
        workloads(live),
    );
    let ca = ca.map(|ca| ca["data"][CA_FILE].as_str().unwrap_or_default().to_owned());
    let query = try_ledger(source, &workloads).await;
    let uses_cni = controller.arguments().any(|argument| argument == "--cni");
    let cni = if uses_cni { Some(cni(objects).await) } else { None };
    let (webhooks, roles, pods) = ([mutating, validating], [controller, issuer, ledger], pods.map_err(Unseen::from));
    Ok(Seen { home, definitions, webhooks, admission, ca, roles, pods, query, cni, workloads })
}

pub async fn workloads(live: &Live) -> Workloads {
    let labelled = Selection { label: Some(CONTRACT_LABEL), ..live.selection.clone() };
    let pods = live.objects.list_raw(ApiResource::erase::<Pod>(&()), labelled).await.map_err(Unseen::from);
    let mut objects = BTreeMap::new();
    for definition in definitions() {
        let [kind, plural, version] = ["/spec/names/kind", "/spec/names/plural", "/spec/versions/0/name"]
            .map(|pointer| definition.pointer(pointer).and_then(Value::as_str).unwrap_or_default());
        if kind != "Approval" {
            let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(GROUP, version, kind), plural);
            let listed = live.objects.list_raw(resource, live.selection.clone()).await;
            objects.insert(kind.to_owned(), listed.map_err(Unseen::from));
        }
    }
    Workloads { pods, objects }
}

async fn role(objects: &Objects, home: &str, role: Role) -> SeenRole {
    let name = format!("postern-{}", role.name());
    let certificate = get::<Secret>(objects, home, &format!("{name}-tls")).await;
    let certificate = certificate.map(|secret| decoded(&secret["data"][CHAIN_FILE]));
    SeenRole { role, deployment: get::<Deployment>(objects, home, &name).await, certificate }
}

/// The chart puts it in a namespace of the user's choice.
async fn cni(objects: &Objects) -> SeenCni {
    let labelled = |label| Selection { namespace: None, label: Some(label) };
    let (daemon_sets, pods) = tokio::join!(
        objects.list_raw(ApiResource::erase::<DaemonSet>(&()), labelled("app.kubernetes.io/name=postern")),
        objects.list_raw(ApiResource::erase::<Pod>(&()), labelled("app.kubernetes.io/name=postern-cni")),
    );
    let own =
        |all: Vec<Value>| all.into_iter().find(|it| it["metadata"]["name"] == "postern-cni").ok_or(Unseen::Missing);
    SeenCni { daemon_set: daemon_sets.map_err(Unseen::from).and_then(own), pods: pods.unwrap_or_default() }
}

/// The text in a base64 field, or nothing.
pub fn decoded(field: &Value) -> String {
    let bytes = BASE64_STANDARD.decode(field.as_str().unwrap_or_default()).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into()
}

/// A dry run goes the whole way: from the API server, through the Service and TLS, to the controller.
async fn try_admission(kube: &kube::Client, namespace: &str) -> Sight<()> {
    let contracts = Api::<SandboxContract>::namespaced(kube.clone(), namespace);
    let probe = SandboxContract::new("postern-status-probe", Default::default());
    let dry_run = PostParams { dry_run: true, ..Default::default() };
    match timeout(PATIENCE, contracts.create(&dry_run, &probe)).await {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(kube::Error::Api(status))) => admission_from(&status.message),
        Ok(Err(error)) => Err(Unseen::Failed(error.to_string())),
        Err(_) => Err(Unseen::Failed("a dry run got no answer".into())),
    }
}

/// What the API server's refusal of the dry run says of Postern's webhooks.
pub fn admission_from(refusal: &str) -> Sight<()> {
    match refusal.contains(r#".postern.dev""#) {
        true if refusal.contains("failed calling webhook") => Err(Unseen::Failed(refusal.into())),
        true if refusal.contains("denied the request") => Ok(()),
        _ => Err(Unseen::Unknown(refusal.into())),
    }
}

/// Reads the end of one namespace's log, which takes the ledger's certificate, its view of tokens and its database.
async fn try_ledger(source: &Source, workloads: &Workloads) -> Sight<()> {
    let contract = workloads.objects.get("SandboxContract").and_then(|listed| listed.as_ref().ok()?.first());
    let Some(namespace) = contract.and_then(|contract| contract["metadata"]["namespace"].as_str()) else {
        // With no contract there is no log, and nothing that the ledger could be failing at.
        return Ok(());
    };
    let mut source = source.clone();
    (source.target.namespace, source.target.all_namespaces) = (Some(namespace.into()), false);
    let connection = source.connect().await.map_err(|error| Unseen::Unknown(format!("{error:#}")))?;
    for log in &connection.logs {
        let nothing = Latest { after: i64::MAX as u64, ..Latest::default() };
        log.ask::<Found>(LATEST, &nothing).await.map_err(|error| Unseen::Failed(format!("{error:#}")))?;
    }
    Ok(())
}

async fn get<K: Kind>(objects: &Objects, namespace: &str, name: &str) -> Sight<Value> {
    Ok(json!(objects.get::<K>(&Key::new(namespace, name)).await?))
}

impl From<Error> for Unseen {
    fn from(error: Error) -> Self {
        match error {
            Error::NotFound(_) => Self::Missing,
            Error::Forbidden(why) => Self::Unknown(why),
            error => Self::Failed(format!("{error:#}")),
        }
    }
}
