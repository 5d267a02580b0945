//! Stores what spools have sent. Sidecars' small batches that wait at the same time share one transaction.

use std::sync::Arc;

use bytes::Bytes;
use sqlx::{query, query_as};
use tokio::sync::oneshot;

use super::{
    Log,
    append::Writer,
    chain::{Batch, Chain},
    database::with_rows,
    intake::{Author, Intake},
};
use crate::{objects::Key, sync::lock, telemetry::clock};

/// A parcel up to this size may share a transaction.
const SMALL: usize = 64 << 10;
/// One up to this size may share a batch too, with its seal and its signature. Readers then fetch the others with it.
const TINY: usize = 4 << 10;

/// Lines of a stream, from `offset` to `end`.
pub struct Parcel {
    pub writer: Writer,
    /// The writer's.
    pub name: String,
    pub stream: String,
    pub offset: i64,
    pub end: i64,
    pub lines: Bytes,
}

/// Its sender is used once it is stored, and dropped if it must be tried alone.
pub type Waiting = (Arc<Parcel>, oneshot::Sender<()>);

/// Batches by namespace, in the order in which they are locked.
type Chains = std::collections::BTreeMap<String, Vec<Batch>>;

enum Stored {
    All,
    /// Nothing was, because a stream is durable up to this offset already.
    Repeated(i64),
}

impl Log {
    /// Gives the offset up to which the stream is durable.
    pub(super) async fn store(self: &Arc<Self>, parcel: Parcel) -> anyhow::Result<i64> {
        let parcel = Arc::new(parcel);
        // A sidecar has one parcel in flight, so no group has a stream twice.
        let may_share = matches!(parcel.writer, Writer::Sidecar(_)) && parcel.lines.len() <= SMALL;
        if may_share && self.store_in_group(parcel.clone()).await {
            return Ok(parcel.end);
        }
        let alone = [parcel];
        let chains = self.seal(&alone).await?;
        let _writing = self.appending.acquire().await?;
        Ok(match self.commit(&alone, &chains).await? {
            Stored::All => alone[0].end,
            Stored::Repeated(taken) => taken,
        })
    }

    /// Whoever gets to write takes along all that wait. After a failure each tries alone, so that only its cause hears.
    async fn store_in_group(self: &Arc<Self>, parcel: Arc<Parcel>) -> bool {
        let (sender, mut stored) = oneshot::channel();
        lock(&self.waiting).push((parcel, sender));
        let writing = tokio::select! {
            biased;
            stored = &mut stored => return stored.is_ok(),
            writing = self.appending.acquire() => writing,
        };
        let (mut parcels, senders): (Vec<_>, Vec<_>) = std::mem::take(&mut *lock(&self.waiting)).into_iter().unzip();
        // Streams are locked in this order, so two replicas can't deadlock.
        parcels.sort_by(|one, other| one.name.cmp(&other.name));
        let is_stored = !parcels.is_empty()
            && match self.seal(&parcels).await {
                Ok(chains) => matches!(self.commit(&parcels, &chains).await, Ok(Stored::All)),
                Err(_) => false,
            };
        for sender in senders.into_iter().filter(|_| is_stored) {
            let _ = sender.send(());
        }
        drop(writing);
        stored.await.is_ok()
    }

    async fn seal(self: &Arc<Self>, parcels: &[Arc<Parcel>]) -> anyhow::Result<Chains> {
        let (log, parcels) = (self.clone(), parcels.to_vec());
        tokio::task::spawn_blocking(move || {
            let (keys, mut chains) = (log.keys.load_full(), Chains::new());
            for together in parcels.chunk_by(|one, next| one.lines.len().max(next.lines.len()) <= TINY) {
                let mut intake = Intake::default();
                for parcel in together {
                    let author = match &parcel.writer {
                        Writer::Sidecar(sidecar) => Author::Sidecar(sidecar),
                        Writer::Role(_) => Author::Role { home: &log.config.home },
                    };
                    intake.take(&parcel.lines, author, clock::micros());
                }
                for (namespace, records) in intake.into_chains() {
                    chains.entry(namespace).or_default().extend(Batch::seal_all(&keys.recipient, &records)?);
                }
            }
            Ok(chains)
        })
        .await?
    }

    async fn commit(&self, parcels: &[Arc<Parcel>], chains: &Chains) -> anyhow::Result<Stored> {
        let now = clock::micros();
        let upsert = |on_conflict| with_rows("INSERT INTO streams", parcels.len(), 4, on_conflict);
        let mut lock = query_as::<_, (String, i64)>(upsert(
            "ON CONFLICT (writer, stream) DO UPDATE SET used = excluded.used RETURNING writer, taken",
        ));
        let mut advance = query(upsert("ON CONFLICT (writer, stream) DO UPDATE SET taken = excluded.taken"));
        for parcel in parcels {
            lock = lock.bind(&parcel.name).bind(&parcel.stream).bind(0_i64).bind(now);
            advance = advance.bind(&parcel.name).bind(&parcel.stream).bind(parcel.end).bind(now);
        }

        let mut transaction = self.database.begin().await?;
        for (writer, taken) in lock.fetch_all(&mut *transaction).await? {
            let offset = parcels.iter().find(|parcel| parcel.name == writer).map_or(0, |parcel| parcel.offset);
            if taken > offset {
                return Ok(Stored::Repeated(taken));
            }
            if taken < offset {
                tracing::warn!(writer, "a stream skips {} bytes, which may be lost", offset - taken);
            }
        }
        let mut links = Vec::new();
        for (namespace, batches) in chains {
            let chain = Chain::lock(&mut transaction, namespace).await?;
            links.push(chain.extend(&mut transaction, &self.keys.load_full().signer, namespace, batches).await?);
        }
        advance.execute(&mut *transaction).await?;
        transaction.commit().await?;

        let quota = self.quota.as_ref().filter(|_| parcels.iter().all(|it| matches!(it.writer, Writer::Sidecar(_))));
        for ((namespace, batches), link) in chains.iter().zip(links) {
            self.grew(namespace, batches);
            self.links.remember(namespace, link);
            let Some(quota) = quota else { continue };
            for (session, bytes) in batches.iter().flat_map(Batch::shares) {
                quota.charge(Key::new(namespace, session).to_string(), bytes, now);
            }
        }
        Ok(Stored::All)
    }
}
