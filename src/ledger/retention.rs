//! Removing old rows. A chain loses whole batches from its start, and gets a signed mark of where it now begins.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use anyhow::{Context, anyhow};
use sqlx::{query, query_as, query_scalar};

use super::{
    Log,
    chain::{Chain, last_line},
};
use crate::{
    audit::{Mark, Purpose, Tip},
    telemetry::clock,
};

/// A spool that is away for longer than this may deliver its last batch twice.
const STREAM_MEMORY: Duration = Duration::from_secs(90 * 24 * 3600);
/// Of a change to an artifact. Longer than a sidecar's token lasts, so that a stray copy is known or else refused.
const CHANGE_MEMORY: Duration = Duration::from_secs(2 * 3600);
/// One transaction removes no more than this, so that writers wait little.
const MOST_BATCHES: i64 = 1024;
const MOST_BYTES: i64 = 16 << 20;
/// Sizes are remembered in about this many stretches, and so a cut by size is exact to this share of the limit.
const STRETCHES: u64 = 4096;

/// The default keeps everything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    pub age: Option<Duration>,
    /// For all chains together. The largest gives way, so a noisy namespace displaces only its own records.
    pub bytes: Option<u64>,
}

/// What each chain was found to hold, kept between rounds so that a record is read once.
#[derive(Default)]
pub(super) struct Sizes(HashMap<String, Size>);

#[derive(Default)]
struct Size {
    reached: Tip,
    /// The last sequence and the bytes of each.
    stretches: VecDeque<(u64, u64)>,
}

impl Size {
    fn bytes(&self) -> u64 {
        self.stretches.iter().map(|(_, bytes)| bytes).sum()
    }

    fn forget(&mut self, through: u64) {
        self.stretches.retain(|(last, _)| *last > through);
    }

    /// The sequence through which a cut frees this much.
    fn end_of_oldest(&self, bytes: u64) -> u64 {
        let mut freed = 0;
        let enough = self.stretches.iter().find(|(_, size)| {
            freed += size;
            freed >= bytes
        });
        enough.map_or(0, |(last, _)| *last)
    }
}

impl Log {
    pub(super) async fn trim(&self) -> anyhow::Result<()> {
        self.trim_knowing(&mut Sizes::default()).await
    }

    pub(super) async fn trim_knowing(&self, sizes: &mut Sizes) -> anyhow::Result<()> {
        let now = clock::micros();
        let before = |age: Duration| now.saturating_sub(age.as_micros().try_into().unwrap_or(i64::MAX));
        self.delete("DELETE FROM plans WHERE stage = 'open' AND expires < $1", now).await?;
        self.delete("DELETE FROM artifact_changes WHERE time < $1", before(CHANGE_MEMORY)).await?;
        self.delete("DELETE FROM streams WHERE used < $1", before(STREAM_MEMORY)).await?;
        self.delete("DELETE FROM budgets WHERE name LIKE '% of session %' AND time < $1", before(STREAM_MEMORY))
            .await?;

        if let Some(age) = self.config.retention.age {
            self.delete("DELETE FROM plans WHERE stage <> 'open' AND time < $1", before(age)).await?;
            for namespace in self.namespaces().await? {
                let trimmed = async {
                    let removable = self.removable(&namespace).await?;
                    while self.cut(&namespace, before(age), removable).await?.is_some() {}
                    anyhow::Ok(())
                };
                // One damaged chain must not let the others fill the disk.
                trimmed.await.unwrap_or_else(|error| tracing::error!(namespace, "can't apply retention: {error:#}"));
            }
        }
        match self.config.retention.bytes {
            Some(limit) => self.trim_to(limit, sizes).await,
            None => Ok(()),
        }
    }

    async fn delete(&self, sql: &'static str, before: i64) -> sqlx::Result<()> {
        let mut transaction = self.database.begin().await?;
        query(sql).bind(before).execute(&mut *transaction).await?;
        transaction.commit().await
    }

    /// The counters only say when to look. Whoever can edit the database could inflate them, or pad it with rows.
    async fn trim_to(&self, limit: u64, Sizes(sizes): &mut Sizes) -> anyhow::Result<()> {
        let select = query_as::<_, (String, i64)>("SELECT namespace, bytes FROM chains");
        let counted = select.fetch_all(&self.database.readers).await?;
        if counted.iter().map(|(_, bytes)| i128::from(*bytes)).sum::<i128>() <= limit.into() {
            return Ok(());
        }
        let mut measured = Vec::new();
        for (namespace, _) in counted {
            let mut size = sizes.remove(&namespace).unwrap_or_default();
            match self.measure(&namespace, &mut size, limit / STRETCHES).await {
                Ok(()) => measured.push((namespace, size)),
                Err(error) => tracing::error!(namespace, "can't measure the chain: {error:#}"),
            }
        }
        *sizes = measured.into_iter().collect();

        loop {
            let excess = sizes.values().map(Size::bytes).sum::<u64>().saturating_sub(limit);
            let largest = sizes.iter_mut().max_by_key(|(_, size)| size.bytes());
            let Some((namespace, size)) = largest.filter(|_| excess > 0) else { return Ok(()) };
            // An eighth at most, before another chain is looked at.
            let wanted = size.end_of_oldest(excess.min(size.bytes() / 8 + 1));
            let cut = self.cut(namespace, i64::MAX, wanted.min(self.removable(namespace).await?)).await;
            match cut.with_context(|| format!("in {namespace}"))? {
                Some(through) => size.forget(through),
                None => return Ok(()),
            }
        }
    }

    /// Adds the signed batches that `size` has not seen, and drops those that are gone.
    async fn measure(&self, namespace: &str, size: &mut Size, grain: u64) -> anyhow::Result<()> {
        let chain = self.chain(namespace).await?;
        let start = chain.start.map(|start| start.tip).unwrap_or_default();
        size.forget(start.seq);
        let from = if start.seq > size.reached.seq { start } else { size.reached };
        let add = |last, bytes| match size.stretches.back_mut() {
            Some(stretch) if stretch.1 < grain => *stretch = (last, stretch.1 + bytes),
            _ => size.stretches.push_back((last, bytes)),
        };
        size.reached = self.follow(namespace, from, chain.tip.seq, add).await?;
        if size.reached != chain.tip {
            tracing::error!(namespace, "the chain is broken after {}, and the rest is not counted", size.reached.seq);
        }
        Ok(())
    }

    /// Removes some of the oldest batches, written before a time and up to a sequence. Gives the last sequence removed.
    async fn cut(&self, namespace: &str, before: i64, up_to: u64) -> anyhow::Result<Option<u64>> {
        let mut transaction = self.database.begin().await?;
        Chain::lock(&mut transaction, namespace).await?;
        let oldest =
            query_as("SELECT last_seq, written, bytes FROM batches WHERE namespace = $1 ORDER BY last_seq LIMIT $2");
        let oldest: Vec<(i64, i64, i64)> =
            oldest.bind(namespace).bind(MOST_BATCHES).fetch_all(&mut *transaction).await?;
        let (mut through, mut freed) = (0, 0_i64);
        let is_due = |(last_seq, written, _): &(i64, i64, i64)| *written < before && *last_seq as u64 <= up_to;
        for (last_seq, _, size) in oldest.into_iter().take_while(is_due) {
            (through, freed) = (last_seq, freed.saturating_add(size));
            if freed >= MOST_BYTES {
                break;
            }
        }
        if through == 0 {
            return Ok(None);
        }

        let lines = query_scalar("SELECT lines FROM batches WHERE namespace = $1 AND last_seq = $2");
        let lines: String = lines.bind(namespace).bind(through).fetch_one(&mut *transaction).await?;
        let (tip, line) = last_line(&lines)?;
        let keys = self.keys.load_full();
        // Whoever can edit the database must not get a start signed by making rows look old.
        let checkpoint = line.checkpoint.filter(|checkpoint| checkpoint.time < before && tip.seq == through as u64);
        let checkpoint = checkpoint.with_context(|| format!("the batch that ends at {through} was altered"))?;
        let checked = checkpoint.check(keys.signer.public(), Purpose::Batch, namespace, tip);
        checked.map_err(|why| anyhow!("the batch that ends at {through} {why}"))?;

        for sql in [
            "DELETE FROM batches WHERE namespace = $1 AND last_seq <= $2",
            "DELETE FROM spans WHERE namespace = $1 AND last_seq <= $2",
        ] {
            query(sql).bind(namespace).bind(through).execute(&mut *transaction).await?;
        }
        let start = serde_json::to_string(&Mark::sign(&keys.signer, Purpose::Start, namespace, tip, clock::micros()))?;
        let update = query("UPDATE chains SET start = $2, bytes = bytes - $3 WHERE namespace = $1");
        update.bind(namespace).bind(start).bind(freed).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(Some(tip.seq))
    }
}
