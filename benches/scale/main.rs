//! Simulated sidecars on one real controller and one real issuer. `benches/scale.sh` makes the cluster and runs this.
//!
//! Everything is in one namespace, which is the worst case for whatever looks at a namespace at a time.

mod cluster;
mod fleet;
mod table;

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{StreamExt, TryStreamExt, stream};
use postern::wire::{Role, issue::Version};
use serde_json::{Value, json};
use tokio::time::sleep;

use self::{
    cluster::{Cluster, NAMESPACE, ROLES, SHARED_CREDENTIAL, Usage, contract_name},
    fleet::{Fleet, Sidecar, until},
    table::Table,
};

const SESSIONS_A_CONTRACT: usize = 5;
/// How many contracts are edited, and how many Credentials are revoked.
const CHANGES: usize = 60;
const REVIEWS: usize = 500;
const AT_ONCE: usize = 32;
/// One period of the heartbeats, and of the roles' watches.
const IDLE: Duration = Duration::from_secs(10);

struct Bench {
    cluster: Cluster,
    fleet: Fleet,
    table: Table,
    /// Each role's CPU time in an idle second, at the present size.
    idle: [f64; 2],
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let sizes: Vec<usize> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    let cluster = Cluster::connect().await?;
    let mut bench = Bench { fleet: Fleet::new(cluster.ca().await?)?, cluster, table: Table::default(), idle: [0.0; 2] };
    for sessions in if sizes.is_empty() { vec![500, 5000] } else { sizes } {
        bench.table.begin_column(format!("{sessions} sessions, {} contracts", sessions / SESSIONS_A_CONTRACT));
        bench.grow_to(sessions).await?;
        bench.note_memory("Peak memory until all are connected").await?;
        bench.lease().await?;
        bench.edit_contracts().await?;
        bench.revoke_credentials().await?;
        bench.revoke_for_all().await?;
        bench.admit().await?;
        bench.reconnect().await?;
        bench.note_memory("Peak memory after they reconnect").await?;
        bench.restart_roles().await?;
        bench.note_memory("Peak memory since the restart").await?;
    }
    print!("{}", bench.table);
    Ok(())
}

impl Bench {
    async fn grow_to(&mut self, sessions: usize) -> anyhow::Result<()> {
        let (cluster, new) = (&self.cluster, self.fleet.sidecars.len()..sessions);
        let contracts = new.start / SESSIONS_A_CONTRACT..new.end / SESSIONS_A_CONTRACT;
        cluster.share_credential(contracts.end).await?;
        stream::iter(contracts).map(Ok).try_for_each_concurrent(AT_ONCE, |n| cluster.add_contract(n)).await?;
        cluster.until_current(new.start).await?;
        let before = cluster.usage().await?;
        let pods = stream::iter(new.clone()).map(|n| cluster.add_pod(n, n / SESSIONS_A_CONTRACT));
        let mut tokens = pods.buffered(AT_ONCE);
        while let Some(token) = tokens.try_next().await? {
            self.fleet.add(&token)?;
        }
        drop(tokens);
        until(&self.fleet.sidecars, "its first policy", Sidecar::settled_at).await?;
        cluster.until_current(sessions).await?;
        let (used, idle_before) = (cluster.usage().await?.since(&before), self.idle);
        self.idle().await?;
        let idle_meanwhile = [0, 1].map(|role| idle_before[role].midpoint(self.idle[role]));
        self.table.cost("A new pod, until it enforces", used.beyond(idle_meanwhile), new.len());
        Ok(())
    }

    async fn idle(&mut self) -> anyhow::Result<()> {
        let before = self.cluster.usage().await?;
        sleep(IDLE).await;
        let used = self.cluster.usage().await?.since(&before);
        self.idle = used.cpu_milliseconds.map(|total| total / used.seconds);
        self.table.cost("An idle second", used, IDLE.as_secs() as usize);
        Ok(())
    }

    /// Heartbeats go on meanwhile, and at a large size they would outweigh a small operation.
    async fn work_since(&self, before: &Usage) -> anyhow::Result<Usage> {
        Ok(self.cluster.usage().await?.since(before).beyond(self.idle))
    }

    async fn lease(&mut self) -> anyhow::Result<()> {
        let (before, sidecars) = (self.cluster.usage().await?, &self.fleet.sidecars);
        stream::iter(sidecars).map(Ok).try_for_each_concurrent(AT_ONCE, Sidecar::lease).await?;
        self.table.cost("A lease", self.work_since(&before).await?, sidecars.len());
        Ok(())
    }

    async fn edit_contracts(&mut self) -> anyhow::Result<()> {
        let (before, mut delays) = (self.cluster.usage().await?, Vec::new());
        let edited = self.fleet.sidecars.chunks(SESSIONS_A_CONTRACT).take(CHANGES);
        for (n, sidecars) in edited.clone().enumerate() {
            let began = Instant::now();
            let generation = self.cluster.edit_contract(n).await?;
            let arrivals = until(sidecars, "an edit", |sidecar| sidecar.got_generation(generation)).await?;
            delays.extend(arrivals.into_iter().map(|arrival| arrival - began));
        }
        self.cluster.until_current(self.fleet.sidecars.len()).await?;
        self.table.cost("A contract's edit", self.work_since(&before).await?, edited.len());
        self.table.delays("A contract's edit reaches a session", delays);
        Ok(())
    }

    async fn revoke_credentials(&mut self) -> anyhow::Result<()> {
        let (before, mut delays) = (self.cluster.usage().await?, Vec::new());
        let revoked = self.fleet.sidecars.chunks(SESSIONS_A_CONTRACT).take(CHANGES);
        for (n, sidecars) in revoked.clone().enumerate() {
            delays.extend(self.revoke_and_restore(&contract_name(n), sidecars).await?);
        }
        self.table.cost("A revocation and its undoing", self.work_since(&before).await?, revoked.len());
        self.table.delays("A revocation reaches a session", delays);
        Ok(())
    }

    async fn revoke_for_all(&mut self) -> anyhow::Result<()> {
        let before = self.cluster.usage().await?;
        let delays = self.revoke_and_restore(SHARED_CREDENTIAL, &self.fleet.sidecars).await?;
        let cost = self.work_since(&before).await?;
        self.table.cost("The same for a Credential that all use, per session", cost, delays.len());
        self.table.delays("A revocation for all sessions reaches one", delays);
        Ok(())
    }

    /// Gives how long the revocation took to reach each.
    async fn revoke_and_restore(&self, credential: &str, sidecars: &[Sidecar]) -> anyhow::Result<Vec<Duration>> {
        let switch = async |revoked| {
            let began = Instant::now();
            self.cluster.set_revoked(credential, revoked).await?;
            let is_wanted = |version: &Version| (*version == Version::Revoked) == revoked;
            let arrivals = until(sidecars, "a revocation", |it| it.got_version(credential, is_wanted)).await?;
            anyhow::Ok(arrivals.into_iter().map(|arrival| arrival - began).collect::<Vec<_>>())
        };
        let delays = switch(true).await?;
        switch(false).await?;
        Ok(delays)
    }

    /// Calls the webhooks as the API server does, so that its own time is left out.
    async fn admit(&mut self) -> anyhow::Result<()> {
        let webhooks = self.fleet.client(Role::Controller, 0)?;
        let review = async |path: &str, pod: &Value| {
            let request = json!({"uid": "1", "kind": {"kind": "Pod"}, "namespace": NAMESPACE, "object": pod});
            let mut answer: Value = webhooks.post(path, &json!({"request": request})).await?;
            ensure!(answer["response"]["allowed"] == true, "the pod was refused: {answer}");
            Ok(answer["response"].take())
        };
        let pod = cluster::pod(0, 0);
        let (mut injected, response) = (pod.clone(), review("/mutate", &pod).await?);
        let patch = BASE64_STANDARD.decode(response["patch"].as_str().context("nothing was injected")?)?;
        json_patch::patch(&mut injected, &serde_json::from_slice::<json_patch::Patch>(&patch)?)?;

        let (before, mut delays) = (self.cluster.usage().await?, Vec::new());
        for _ in 0..REVIEWS {
            let began = Instant::now();
            review("/mutate", &pod).await?;
            review("/validate", &injected).await?;
            delays.push(began.elapsed());
        }
        self.table.cost("A pod's admission", self.work_since(&before).await?, REVIEWS);
        self.table.delays("A pod passes both webhooks", delays);
        Ok(())
    }

    async fn reconnect(&mut self) -> anyhow::Result<()> {
        let (before, began) = (self.cluster.usage().await?, Instant::now());
        self.fleet.reconnect()?;
        self.until_all_are_back("All reconnect at once", began).await?;
        let cost = self.work_since(&before).await?;
        self.table.number("All reconnect at once: API requests", cost.requests);
        self.table.cost("A reconnection", cost, self.fleet.sidecars.len());
        Ok(())
    }

    async fn restart_roles(&mut self) -> anyhow::Result<()> {
        let (before, began) = (self.cluster.requests().await?, Instant::now());
        self.cluster.delete_roles().await?;
        self.until_all_are_back("Both roles' pods are deleted", began).await?;
        self.table.number("Both roles' pods are deleted: API requests", self.cluster.requests().await? - before);
        Ok(())
    }

    async fn until_all_are_back(&mut self, title: &str, began: Instant) -> anyhow::Result<()> {
        let is_back = |sidecar: &Sidecar| sidecar.settled_at().filter(|time| *time > began);
        let last = until(&self.fleet.sidecars, "its streams again", is_back).await?.into_iter().max();
        self.table.number(&format!("{title}: the last is back (s)"), (last.unwrap_or(began) - began).as_secs_f64());
        Ok(())
    }

    async fn note_memory(&mut self, title: &str) -> anyhow::Result<()> {
        for role in ROLES {
            self.table.number(&format!("{title}, {} (MiB)", role.name()), self.cluster.peak_mebibytes(role).await?);
        }
        Ok(())
    }
}
