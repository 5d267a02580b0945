//! Connections and migrations. This is the only file that knows SQLite from PostgreSQL.

use std::{os::unix::ffi::OsStrExt, path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use secrecy::{ExposeSecret, SecretString};
use sqlx::{
    Any, AnyPool, AssertSqlSafe, ConnectOptions,
    any::{AnyConnectOptions, AnyPoolOptions},
    query, query_scalar, raw_sql,
};

use super::lock_folder;

pub type Transaction = sqlx::Transaction<'static, Any>;

/// Applied in order, each once. A released one is never edited.
const MIGRATIONS: [Migration; 5] = [
    Migration {
        shared: include_str!("migrations/1.sql"),
        // Ciphertext does not compress, and trying is slow.
        postgres: "ALTER TABLE batches ALTER lines SET STORAGE EXTERNAL",
    },
    Migration {
        shared: include_str!("migrations/2.sql"),
        postgres: "ALTER TABLE artifacts ALTER path TYPE TEXT COLLATE \"C\"",
    },
    Migration { shared: include_str!("migrations/3.sql"), postgres: "" },
    Migration { shared: include_str!("migrations/4.sql"), postgres: "" },
    Migration { shared: include_str!("migrations/5.sql"), postgres: "" },
];

const SQLITE: Dialect = Dialect {
    writers: 1,
    begin: "BEGIN IMMEDIATE",
    session: "PRAGMA busy_timeout = 10000; PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; \
              PRAGMA wal_autocheckpoint = 512; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 33554432",
};
const POSTGRES: Dialect = Dialect {
    writers: 8,
    begin: "BEGIN ISOLATION LEVEL READ COMMITTED",
    // A replica that stalls must not keep a chain locked.
    session: "SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '12s'; \
              SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
};
const READERS: u32 = 4;

#[derive(Clone)]
pub enum Location {
    /// The folder of `ledger.db`.
    Sqlite(PathBuf),
    /// A `postgres://` URL.
    Postgres(SecretString),
}

pub struct Database {
    /// Apart from the writers, so that no query holds up a record.
    pub readers: AnyPool,
    /// `None` on SQLite, which can't be lost.
    pub server: Option<AnyConnectOptions>,
    writers: AnyPool,
    dialect: &'static Dialect,
}

impl Database {
    pub async fn open(location: &Location) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        match location {
            Location::Sqlite(folder) => {
                let _lock = lock_folder(folder).await?;
                let file = std::path::absolute(folder.join("ledger.db"))?;
                let url = format!("sqlite:{}?mode=rwc", percent_encode(file.as_os_str().as_bytes(), NON_ALPHANUMERIC));
                Self::connect(&url, false).await.with_context(|| format!("can't open {}", file.display()))
            }
            Location::Postgres(url) => {
                ensure!(url.expose_secret().starts_with("postgres"), "the database's URL must start with postgres://");
                Self::connect(url.expose_secret(), true).await.context("can't open the PostgreSQL database")
            }
        }
    }

    pub async fn begin(&self) -> sqlx::Result<Transaction> {
        self.writers.begin_with(self.dialect.begin).await
    }

    pub fn writers(&self) -> usize {
        self.dialect.writers as usize
    }

    async fn connect(url: &str, postgres: bool) -> anyhow::Result<Self> {
        let dialect = if postgres { &POSTGRES } else { &SQLITE };
        let pool = |size| {
            AnyPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(Duration::from_secs(10))
                .test_before_acquire(postgres)
                .after_connect(|connection, _| {
                    Box::pin(async { raw_sql(dialect.session).execute(connection).await.map(drop) })
                })
        };
        let options = url.parse::<AnyConnectOptions>()?.disable_statement_logging();
        let writers = pool(dialect.writers).connect_with(options.clone()).await?;
        let server = postgres.then(|| options.clone());
        let database = Self { readers: pool(READERS).connect_lazy_with(options), server, writers, dialect };
        database.migrate(postgres).await?;
        Ok(database)
    }

    async fn migrate(&self, postgres: bool) -> anyhow::Result<()> {
        let mut transaction = self.begin().await?;
        if postgres {
            raw_sql("DO $$ BEGIN PERFORM pg_advisory_xact_lock(hashtext('postern')); END $$")
                .execute(&mut *transaction)
                .await?;
        }
        raw_sql("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)")
            .execute(&mut *transaction)
            .await?;
        let applied: i64 = query_scalar("SELECT COUNT(*) FROM migrations").fetch_one(&mut *transaction).await?;
        let pending = MIGRATIONS.get(applied as usize..).with_context(|| {
            format!("its schema has version {applied}, which is newer than this Postern's; run the newer release")
        })?;
        for (version, migration) in (applied + 1..).zip(pending) {
            raw_sql(migration.shared).execute(&mut *transaction).await?;
            if postgres {
                raw_sql(migration.postgres).execute(&mut *transaction).await?;
            }
            query("INSERT INTO migrations VALUES ($1)").bind(version).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}

/// A statement with `VALUES` between its two parts, and a parameter for each value.
pub fn with_rows(before: &'static str, rows: usize, columns: usize, after: &'static str) -> AssertSqlSafe<String> {
    let row = |row| Vec::from_iter((1..=columns).map(|column| format!("${}", row * columns + column))).join(",");
    AssertSqlSafe(format!("{before} VALUES ({}) {after}", Vec::from_iter((0..rows).map(row)).join("),(")))
}

struct Migration {
    shared: &'static str,
    postgres: &'static str,
}

struct Dialect {
    writers: u32,
    begin: &'static str,
    /// Run on each new connection.
    session: &'static str,
}
