//! Sidecars without a data path: each has its own token and connections, follows both streams, and reports.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use postern::{
    policy::{Call, Contract},
    sync::lock,
    upstream::Dialer,
    wire::{
        self, Client, Followed, Role,
        issue::{self, Facts, Leased, Version, Versions},
        session::{self, Policy, Report, Update},
    },
};
use tokio::{sync::Notify, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::{HOME, HOST};

const PATIENCE: Duration = Duration::from_secs(180);
const REPEAT_REPORT: Duration = Duration::from_millis(500);

pub struct Fleet {
    pub sidecars: Vec<Sidecar>,
    ca: String,
    dialer: Dialer,
    tokens: tempfile::TempDir,
}

pub struct Sidecar {
    issuer: Client,
    heard: Arc<Mutex<Heard>>,
    _streams: AbortOnDropHandle<()>,
}

/// The last of each message, and when it came.
#[derive(Default)]
struct Heard {
    policy: Option<(Policy, Instant)>,
    versions: Option<(Versions, Instant)>,
    is_reported: bool,
}

/// Waits until `arrival` gives a time for each of the sidecars, and gives those times.
pub async fn until(
    sidecars: &[Sidecar],
    what: &str,
    arrival: impl Fn(&Sidecar) -> Option<Instant>,
) -> anyhow::Result<Vec<Instant>> {
    let (began, mut arrivals) = (Instant::now(), Vec::new());
    while let Some(sidecar) = sidecars.get(arrivals.len()) {
        ensure!(began.elapsed() < PATIENCE, "sidecar {} never got {what}", arrivals.len());
        match arrival(sidecar) {
            Some(time) => arrivals.push(time),
            None => sleep(Duration::from_millis(5)).await,
        }
    }
    Ok(arrivals)
}

impl Fleet {
    pub fn new(ca: String) -> anyhow::Result<Self> {
        Ok(Self { sidecars: Vec::new(), ca, dialer: Dialer::plain(), tokens: tempfile::tempdir()? })
    }

    pub fn add(&mut self, token: &str) -> anyhow::Result<()> {
        std::fs::write(self.token_file(self.sidecars.len()), token)?;
        self.sidecars.push(self.start(self.sidecars.len())?);
        Ok(())
    }

    /// Closes every connection, and makes every one anew.
    pub fn reconnect(&mut self) -> anyhow::Result<()> {
        let count = std::mem::take(&mut self.sidecars).len();
        self.sidecars = (0..count).map(|number| self.start(number)).collect::<Result<_, _>>()?;
        Ok(())
    }

    /// A new connection, with that sidecar's token.
    pub fn client(&self, role: Role, number: usize) -> anyhow::Result<Client> {
        let url = format!("https://postern-{}.{HOME}.svc.cluster.local", role.name());
        wire::remote::client(role, &url, &self.ca, self.token_file(number), self.dialer.clone())
    }

    fn start(&self, number: usize) -> anyhow::Result<Sidecar> {
        let (controller, issuer) = (self.client(Role::Controller, number)?, self.client(Role::Issuer, number)?);
        let heard = Arc::<Mutex<Heard>>::default();
        let streams = tokio::spawn(follow(controller, issuer.clone(), heard.clone()));
        Ok(Sidecar { issuer, heard, _streams: AbortOnDropHandle::new(streams) })
    }

    fn token_file(&self, number: usize) -> PathBuf {
        self.tokens.path().join(number.to_string())
    }
}

impl Sidecar {
    /// When the older of its two streams last spoke, once the controller has taken its report.
    pub fn settled_at(&self) -> Option<Instant> {
        let heard = lock(&self.heard);
        Some(heard.policy.as_ref()?.1.min(heard.versions.as_ref()?.1)).filter(|_| heard.is_reported)
    }

    pub fn got_generation(&self, generation: i64) -> Option<Instant> {
        lock(&self.heard).policy.as_ref().filter(|(policy, _)| policy.generation == generation).map(|(_, time)| *time)
    }

    pub fn got_version(&self, credential: &str, is_wanted: impl Fn(&Version) -> bool) -> Option<Instant> {
        let heard = lock(&self.heard);
        let (versions, time) = heard.versions.as_ref()?;
        is_wanted(versions.get(credential)?).then_some(*time)
    }

    pub async fn lease(&self) -> anyhow::Result<()> {
        let spec = lock(&self.heard).policy.as_ref().context("it has no policy")?.0.spec.clone();
        let policy = Contract::compile(serde_json::from_value(spec)?)?.edition().into();
        let call = Call::from_url("GET", &format!("https://{HOST}/r0/a"))?;
        let leased =
            self.issuer.post(issue::LEASE, &Facts { request_id: "1".into(), policy, call, body: None }).await?;
        ensure!(matches!(leased, Leased::Lease(_)), "the issuer answered {leased:?}");
        Ok(())
    }
}

async fn follow(controller: Client, issuer: Client, heard: Arc<Mutex<Heard>>) {
    let to_report = Notify::new();
    let policies = controller.follow(session::WATCH, |followed: Followed<Update>| {
        if let Followed::Message(Update::Policy(Ok(policy))) = followed {
            let mut heard = lock(&heard);
            (heard.policy, heard.is_reported) = (Some((policy, Instant::now())), false);
            to_report.notify_one();
        }
    });
    let versions = issuer.follow(issue::WATCH, |followed: Followed<Versions>| {
        if let Followed::Message(versions) = followed {
            lock(&heard).versions = Some((versions, Instant::now()));
        }
    });
    let reports = async {
        loop {
            to_report.notified().await;
            let generation = lock(&heard).policy.as_ref().map_or(0, |(policy, _)| policy.generation);
            while controller.post::<()>(session::REPORT, &Report::Enforcing(generation)).await.is_err() {
                sleep(REPEAT_REPORT).await;
            }
            lock(&heard).is_reported = true;
        }
    };
    tokio::join!(policies, versions, reports);
}
