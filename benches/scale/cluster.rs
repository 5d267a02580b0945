//! The objects in the API server, and what the roles' processes use.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{Api, api::ListParams};
use postern::{
    api::{
        API_VERSION, Credential, SandboxContract,
        pod::{AUDIENCE_PREFIX, CONTRACT_LABEL},
    },
    objects::{self, Key, Kind, Objects, Part, Selection},
    wire::{Role, server::CA_FILE},
};
use serde_json::{Value, json};

pub const HOME: &str = "postern";
pub const NAMESPACE: &str = "agents";
pub const HOST: &str = "api.bench.test";
/// Every contract names it, beside a Credential of its own name.
pub const SHARED_CREDENTIAL: &str = "shared";
pub const ROLES: [Role; 2] = [Role::Controller, Role::Issuer];

const RULES: usize = 10;
const PATIENCE: Duration = Duration::from_secs(180);

pub struct Cluster {
    kube: kube::Client,
    objects: Objects,
    token_header: Header,
    token_key: EncodingKey,
    connected: Instant,
}

pub struct Usage {
    /// For each of [`ROLES`].
    pub cpu_milliseconds: [f64; 2],
    /// That Postern made of the API server.
    pub requests: f64,
    pub seconds: f64,
}

impl Usage {
    pub fn since(&self, before: &Self) -> Self {
        let cpu_milliseconds = [0, 1].map(|role| self.cpu_milliseconds[role] - before.cpu_milliseconds[role]);
        Self { cpu_milliseconds, requests: self.requests - before.requests, seconds: self.seconds - before.seconds }
    }

    /// Without the CPU time that the roles would have used meanwhile at these rates a second.
    pub fn beyond(&self, idle: [f64; 2]) -> Self {
        let beyond = |role: usize| (self.cpu_milliseconds[role] - idle[role] * self.seconds).max(0.0);
        Self { cpu_milliseconds: [0, 1].map(beyond), ..*self }
    }
}

pub fn contract_name(number: usize) -> String {
    format!("contract-{number}")
}

/// No scheduler has its scheduler's name, so it stays an object.
pub fn pod(number: usize, contract: usize) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": NAMESPACE, "name": format!("agent-{number}"), "labels": {CONTRACT_LABEL: contract_name(contract)},
        },
        "spec": {"schedulerName": "none", "containers": [{"name": "agent", "image": "localhost/agent:dev"}]},
    })
}

impl Cluster {
    pub async fn connect() -> anyhow::Result<Self> {
        let key_file = std::env::var("SCALE_TOKEN_KEY").context("run this through benches/scale.sh")?;
        let kube = objects::Cluster::client().await?;
        let keys: Value = kube.request(http::Request::get("/openid/v1/jwks").body(Vec::new())?).await?;
        let mut token_header = Header::new(Algorithm::RS256);
        token_header.kid = keys["keys"][0]["kid"].as_str().map(Into::into);
        let token_key = EncodingKey::from_rsa_pem(&fs::read(key_file)?)?;
        let objects = Objects::new(objects::Cluster::new(kube.clone()));
        Ok(Self { objects, kube, token_header, token_key, connected: Instant::now() })
    }

    pub async fn ca(&self) -> anyhow::Result<String> {
        let published: ConfigMap = self.objects.get(&Key::new(HOME, "postern-ca")).await?;
        published.data.unwrap_or_default().remove(CA_FILE).context("the CA is not published")
    }

    pub async fn share_credential(&self, contracts: usize) -> anyhow::Result<()> {
        let _ = self.objects.delete::<Credential>(&Key::new(NAMESPACE, SHARED_CREDENTIAL)).await;
        self.create::<Credential>(SHARED_CREDENTIAL, credential((0..contracts).map(contract_name).collect())).await
    }

    pub async fn add_contract(&self, number: usize) -> anyhow::Result<()> {
        let name = contract_name(number);
        self.create::<Credential>(&name, credential(vec![name.clone()])).await?;
        self.create::<SandboxContract>(&name, json!({"serviceAccounts": ["default"], "rules": rules(&name)})).await
    }

    /// Gives the token that the kubelet would project into it.
    pub async fn add_pod(&self, number: usize, contract: usize) -> anyhow::Result<String> {
        let made = self.objects.create::<Pod>(&serde_json::from_value(pod(number, contract))?).await?.metadata;
        let now = jiff::Timestamp::now().as_second();
        let claims = json!({
            "aud": ROLES.map(|role| format!("{AUDIENCE_PREFIX}{}", role.name())),
            "iat": now,
            "exp": now + 3600,
            "kubernetes.io": {
                "namespace": NAMESPACE,
                "serviceaccount": {"name": "default", "uid": "1"},
                "pod": {"name": made.name, "uid": made.uid},
            },
        });
        Ok(jsonwebtoken::encode(&self.token_header, &claims, &self.token_key)?)
    }

    /// Gives the new generation.
    pub async fn edit_contract(&self, number: usize) -> anyhow::Result<i64> {
        let key = Key::new(NAMESPACE, contract_name(number));
        let mut rules = rules(&key.name);
        rules[RULES - 1]["paths"] = json!([format!("/{}", jiff::Timestamp::now().as_microsecond())]);
        let edited = self.objects.patch::<SandboxContract>(&key, Part::Object, json!({"spec": {"rules": rules}}));
        edited.await?["metadata"]["generation"].as_i64().context("it has no generation")
    }

    pub async fn set_revoked(&self, credential: &str, revoked: bool) -> anyhow::Result<()> {
        let patch = json!({"spec": {"revoked": revoked}});
        Ok(self.objects.patch::<Credential>(&Key::new(NAMESPACE, credential), Part::Object, patch).await.map(drop)?)
    }

    /// Until every contract has a status, and these say that so many sessions enforce their latest generation.
    pub async fn until_current(&self, sessions: usize) -> anyhow::Result<()> {
        let began = Instant::now();
        loop {
            let contracts = self.objects.list::<SandboxContract>(Selection::default()).await?;
            let current = contracts.iter().filter_map(|contract| json!(contract.status)["currentSessions"].as_u64());
            if contracts.iter().all(|contract| contract.status.is_some()) && current.sum::<u64>() == sessions as u64 {
                return Ok(());
            }
            ensure!(began.elapsed() < PATIENCE, "the contracts never counted {sessions} current sessions");
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    pub async fn delete_roles(&self) -> anyhow::Result<()> {
        for role in ROLES {
            self.objects.delete::<Pod>(&Key::of(&self.pod_of(role).await?.metadata)).await?;
        }
        Ok(())
    }

    pub async fn usage(&self) -> anyhow::Result<Usage> {
        let mut cpu_milliseconds = [0.0; 2];
        for (role, used) in ROLES.into_iter().zip(&mut cpu_milliseconds) {
            for thread in fs::read_dir(self.process_of(role).await?.join("task"))? {
                *used += number_after("", &fs::read_to_string(thread?.path().join("schedstat"))?)? / 1e6;
            }
        }
        let seconds = self.connected.elapsed().as_secs_f64();
        Ok(Usage { cpu_milliseconds, seconds, requests: self.requests().await? })
    }

    pub async fn requests(&self) -> anyhow::Result<f64> {
        let series = r#"flowcontrol_dispatched_requests_total{flow_schema="postern",priority_level="workload-low"}"#;
        number_after(series, &self.kube.request_text(http::Request::get("/metrics").body(Vec::new())?).await?)
    }

    pub async fn peak_mebibytes(&self, role: Role) -> anyhow::Result<f64> {
        Ok(number_after("VmHWM:", &fs::read_to_string(self.process_of(role).await?.join("status"))?)? / 1024.0)
    }

    async fn create<K: Kind>(&self, name: &str, spec: Value) -> anyhow::Result<()> {
        let metadata = json!({"namespace": NAMESPACE, "name": name});
        let object = json!({"apiVersion": API_VERSION, "kind": K::kind(&()), "metadata": metadata, "spec": spec});
        Ok(self.objects.create::<K>(&serde_json::from_value(object)?).await.map(drop)?)
    }

    async fn pod_of(&self, role: Role) -> anyhow::Result<Pod> {
        let selector = ListParams::default().labels(&format!("app.kubernetes.io/component={}", role.name()));
        let pods = Api::<Pod>::namespaced(self.kube.clone(), HOME).list(&selector).await?;
        pods.into_iter().find(|pod| pod.metadata.deletion_timestamp.is_none()).context("the role has no pod")
    }

    /// Its folder in /proc.
    async fn process_of(&self, role: Role) -> anyhow::Result<PathBuf> {
        let uid = self.pod_of(role).await?.metadata.uid.unwrap_or_default();
        let has = |file: PathBuf, text: &str| fs::read_to_string(file).is_ok_and(|content| content.contains(text));
        let mut processes = fs::read_dir("/proc")?.flatten().map(|entry| entry.path());
        let found = processes.find(|it| has(it.join("cmdline"), role.name()) && has(it.join("cgroup"), &uid));
        found.with_context(|| format!("the {} is not running", role.name()))
    }
}

fn credential(contracts: Vec<String>) -> Value {
    json!({
        "source": {"secret": {"name": "api", "key": "token"}},
        "inject": {"bearer": {}},
        "grants": [{"contracts": contracts, "methods": ["GET"], "host": HOST}],
    })
}

fn rules(own_credential: &str) -> Vec<Value> {
    let rule = |n: usize| {
        let credential = [SHARED_CREDENTIAL, own_credential][n % 2];
        let (name, path) = (format!("r{n}"), format!("/r{n}/**"));
        json!({"name": name, "methods": ["GET"], "host": HOST, "paths": [path], "credential": credential})
    };
    (0..RULES).map(rule).collect()
}

fn number_after(label: &str, text: &str) -> anyhow::Result<f64> {
    let word = text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(word.with_context(|| format!("there is no {label}"))?.parse()?)
}
