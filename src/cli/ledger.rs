//! `postern ledger`.

use std::path::PathBuf;

use super::{
    Outcome,
    server::{self, ServerArgs},
};
use crate::{
    api::Period,
    ledger::{Config, Heads, KeyFiles, Ledger, Location, Retention},
    wire::Role,
};

#[derive(clap::Args)]
#[command(
    after_help = "The log is kept on SQLite in --state-dir, or on the PostgreSQL that $POSTERN_DATABASE_URL names."
)]
pub struct Args {
    /// The Ed25519 private key, then the public keys that it replaced. It is read again every minute.
    #[arg(long, value_name = "PEM")]
    signing_key: PathBuf,
    /// The auditor's X25519 public key. It is read again every minute.
    #[arg(long, value_name = "PEM")]
    auditor_key: PathBuf,
    /// Remove records and finished plans that are older than this, such as 90d.
    #[arg(long, value_name = "TIME")]
    retain_for: Option<Period>,
    /// Remove the oldest records of the largest chains while all together take more than this.
    #[arg(long, value_name = "BYTES")]
    retain_bytes: Option<u64>,
    /// How many bytes of records a session may write at once, and then in each day; 0 is no limit. Beyond it they wait
    /// in its spool, and when that is full its calls are refused.
    #[arg(long, value_name = "BYTES", default_value_t = 1 << 30)]
    session_bytes_per_day: u64,
    #[command(flatten)]
    server: ServerArgs,
}

pub fn run(
    Args { signing_key, auditor_key, retain_for, retain_bytes, session_bytes_per_day, server }: Args,
) -> Outcome {
    server::run(async {
        let mut server = server.start(Role::Ledger).await?;
        // Not a flag, since it holds a password.
        let database = match std::env::var("POSTERN_DATABASE_URL") {
            Ok(url) => Location::Postgres(url.trim().into()),
            Err(_) => Location::Sqlite(server.args.state_dir.clone()),
        };
        let ledger = Ledger::open(Config {
            database,
            keys: KeyFiles { signing: signing_key, auditor: auditor_key },
            heads: Heads::Cluster(server.kube.clone()),
            retention: Retention { age: retain_for.map(|age| age.0), bytes: retain_bytes },
            session_quota: Some(session_bytes_per_day).filter(|bytes| *bytes > 0),
            home: server.args.namespace.clone(),
        })
        .await?;
        let router = ledger.router_with_blackboard(&server.objects);
        let [asked, probed] = [ledger.clone(), ledger.clone()];
        server.takes_connections = Box::new(move || asked.reaches_database());
        let ready = move || probed.reaches_database().then_some(()).ok_or("it can't reach PostgreSQL".into());
        server.serve(router, ready).await?;
        ledger.close().await;
        Ok(())
    })
}
