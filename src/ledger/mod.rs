//! The ledger: one signed, sealed chain of records for each namespace, and the plans of gated calls.

mod append;
mod blackboard;
mod chain;
mod contact;
mod database;
mod group;
mod heads;
mod intake;
mod keys;
mod latest;
mod links;
mod plans;
mod quota;
mod read;
mod retention;
mod routes;
mod skills;
mod spans;
mod upkeep;

use std::{
    collections::{BTreeSet, HashSet},
    fs::{DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::Context;
use arc_swap::ArcSwap;
use axum::Router;
use tokio::sync::{Notify, Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

use self::{database::Database, group::Waiting, keys::Keys, links::Links, quota::Quota};
pub use self::{
    database::Location,
    heads::{HEAD_CONFIG_MAP, Heads},
    keys::{KeyFiles, read_key, replace_file},
    retention::Retention,
};

/// How many batches may be in memory at once.
const MOST_BATCHES: usize = 32;

pub struct Config {
    pub database: Location,
    pub keys: KeyFiles,
    pub heads: Heads,
    pub retention: Retention,
    /// How many bytes a session may write at once, and then in each day.
    pub session_quota: Option<u64>,
    /// The chain for lines from the issuer or the controller that name no namespace.
    pub home: String,
}

impl Config {
    /// Where a state folder keeps its ledger.
    pub fn folder(state: &Path) -> PathBuf {
        state.join("ledger")
    }

    /// Everything in a state folder, with keys made on first use.
    pub async fn in_folder(state: &Path) -> anyhow::Result<Self> {
        let folder = Self::folder(state);
        let _lock = lock_folder(&folder).await?;
        Ok(Self {
            keys: KeyFiles::in_folder(&folder)?,
            heads: Heads::Folder(folder.join("heads")),
            database: Location::Sqlite(folder),
            retention: Retention::default(),
            session_quota: None,
            home: "default".into(),
        })
    }
}

/// Any number of these, in any number of processes, may share a database.
#[derive(Clone)]
pub struct Ledger {
    log: Arc<Log>,
    _upkeep: Option<Arc<AbortOnDropHandle<()>>>,
}

impl Ledger {
    /// Publishes heads, applies retention and follows key rotation until it and its routers are dropped.
    pub async fn open(config: Config) -> anyhow::Result<Self> {
        let log = Self::open_to_read(config).await?.log;
        let upkeep = AbortOnDropHandle::new(tokio::spawn(log.clone().keep_up()));
        Ok(Self { log, _upkeep: Some(Arc::new(upkeep)) })
    }

    pub async fn in_folder(state: &Path) -> anyhow::Result<Self> {
        Self::open(Config::in_folder(state).await?).await
    }

    /// Does no upkeep.
    pub async fn open_to_read(config: Config) -> anyhow::Result<Self> {
        let keys = ArcSwap::from_pointee(config.keys.load()?);
        let database = Database::open(&config.database).await?;
        let log = Log {
            // A gated call then waits behind one batch at most on SQLite, and always finds a connection on PostgreSQL.
            appending: Semaphore::new(database.writers().div_ceil(2)),
            receiving: Semaphore::new(MOST_BATCHES),
            quota: config.session_quota.map(Quota::new),
            database,
            in_contact: watch::Sender::new(true),
            keys,
            config,
            sending: Mutex::default(),
            waiting: Mutex::default(),
            links: Links::default(),
            unpublished: Mutex::default(),
            grown: Notify::new(),
            publishing: tokio::sync::Mutex::default(),
        };
        Ok(Self { log: Arc::new(log), _upkeep: None })
    }

    /// Its handlers expect a [`Caller`](crate::wire::Caller) in each request's extensions.
    pub fn router(&self) -> Router {
        routes::router(self.clone())
    }

    /// False within seconds of losing PostgreSQL, and until it answers again.
    pub fn reaches_database(&self) -> bool {
        *self.log.in_contact.borrow()
    }

    /// Every namespace that has a chain, or a head in a folder.
    pub async fn namespaces(&self) -> anyhow::Result<BTreeSet<String>> {
        Ok(self.log.namespaces().await?.into_iter().chain(self.log.config.heads.listed()).collect())
    }

    /// Applies retention now. Upkeep does so every minute.
    pub async fn trim(&self) -> anyhow::Result<()> {
        self.log.trim().await
    }

    /// Publishes the heads that are behind. Call it after the last record.
    pub async fn close(&self) {
        self.log.publish_heads().await;
    }
}

struct Log {
    config: Config,
    database: Database,
    in_contact: watch::Sender<bool>,
    keys: ArcSwap<Keys>,
    /// The sessions that have a batch in flight.
    sending: Mutex<HashSet<String>>,
    waiting: Mutex<Vec<Waiting>>,
    links: Links,
    quota: Option<Quota>,
    receiving: Semaphore,
    appending: Semaphore,
    /// The namespaces whose published head may be behind.
    unpublished: Mutex<BTreeSet<String>>,
    grown: Notify,
    publishing: tokio::sync::Mutex<()>,
}

/// Makes the folder, and keeps other processes from setting it up at the same time.
async fn lock_folder(folder: &Path) -> anyhow::Result<File> {
    let path = folder.to_owned();
    let lock = tokio::task::spawn_blocking(move || {
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        let lock = File::open(path)?;
        lock.lock().map(|()| lock)
    });
    lock.await?.with_context(|| format!("can't use the folder {}", folder.display()))
}
