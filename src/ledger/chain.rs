//! A namespace's chain in the database.

use std::sync::LazyLock;

use anyhow::Context;
use prometheus::IntCounter;
use sqlx::{query, query_as, query_scalar};

use super::{Log, database::Transaction, links::Link, skills::Tally, spans::Span};
use crate::{
    audit::{Line, Mark, Recipient, Sealed, Signer, Tip, Unsealed},
    sync::lock,
    telemetry::{clock, register},
};

static RECORDS: LazyLock<IntCounter> =
    LazyLock::new(|| register(IntCounter::new("postern_ledger_records_total", "Records that were stored")));

/// A chain's row.
#[derive(Default)]
pub struct Chain {
    pub tip: Tip,
    pub start: Option<Mark>,
}

impl Chain {
    /// Keeps every other writer out of the namespace until the transaction ends.
    pub async fn lock(transaction: &mut Transaction, namespace: &str) -> anyhow::Result<Self> {
        let lock = query_as(
            "INSERT INTO chains VALUES ($1, 0, $2, 0, '')
             ON CONFLICT (namespace) DO UPDATE SET seq = chains.seq RETURNING seq, hash, start",
        );
        Self::parse(lock.bind(namespace).bind(hex::encode(Tip::default().hash)).fetch_one(&mut **transaction).await?)
    }

    /// The chain must be locked.
    pub async fn extend(
        mut self,
        transaction: &mut Transaction,
        signer: &Signer,
        namespace: &str,
        batches: &[Batch],
    ) -> anyhow::Result<Link> {
        let (from, now, mut bytes) = (self.tip, clock::micros(), 0);
        for batch in batches {
            let before = self.tip.seq as i64;
            let lines = batch.sealed.chain(&mut self.tip, signer, namespace, now);
            bytes += lines.len() as i64;
            let last = self.tip.seq as i64;
            let insert = query("INSERT INTO batches VALUES ($1, $2, $3, $4, $5)").bind(namespace).bind(last);
            insert.bind(now).bind(lines.len() as i64).bind(lines).execute(&mut **transaction).await?;
            batch.skills.save(transaction, namespace, now).await?;
            Span::save(&batch.spans, transaction, namespace, (before, last)).await?;
        }
        query("UPDATE chains SET seq = $2, hash = $3, bytes = bytes + $4 WHERE namespace = $1")
            .bind(namespace)
            .bind(self.tip.seq as i64)
            .bind(hex::encode(self.tip.hash))
            .bind(bytes)
            .execute(&mut **transaction)
            .await?;
        Ok(Link { from, to: self.tip })
    }

    fn parse((seq, hash, start): (i64, String, String)) -> anyhow::Result<Self> {
        let parse = || {
            let start = if start.is_empty() { None } else { Some(serde_json::from_str(&start)?) };
            anyhow::Ok(Self { tip: Tip { seq: seq.try_into()?, hash: hex::FromHex::from_hex(hash)? }, start })
        };
        parse().context("a row of the table `chains` is damaged")
    }
}

impl Log {
    pub(super) async fn chain(&self, namespace: &str) -> anyhow::Result<Chain> {
        let select = query_as("SELECT seq, hash, start FROM chains WHERE namespace = $1").bind(namespace);
        select.fetch_optional(&self.database.readers).await?.map_or_else(|| Ok(Chain::default()), Chain::parse)
    }

    pub(super) async fn namespaces(&self) -> sqlx::Result<Vec<String>> {
        query_scalar("SELECT namespace FROM chains").fetch_all(&self.database.readers).await
    }

    /// The lines of the batch that ends at this sequence.
    pub(super) async fn batch(&self, namespace: &str, last_seq: i64) -> sqlx::Result<Option<String>> {
        let select = query_scalar("SELECT lines FROM batches WHERE namespace = $1 AND last_seq = $2");
        select.bind(namespace).bind(last_seq).fetch_optional(&self.database.readers).await
    }

    /// Call it once the batches are committed.
    pub(super) fn grew(&self, namespace: &str, batches: &[Batch]) {
        RECORDS.inc_by(batches.iter().map(|batch| batch.sealed.count() as u64).sum());
        lock(&self.unpublished).insert(namespace.into());
        self.grown.notify_one();
    }
}

/// The last record of a batch, which holds its checkpoint.
pub fn last_line(lines: &str) -> anyhow::Result<(Tip, Line<'_>)> {
    let line: Line = serde_json::from_str(lines.lines().next_back().unwrap_or_default())?;
    Ok((Tip { seq: line.seq, hash: hex::FromHex::from_hex(line.hash)? }, line))
}

/// Sealed records for one row, with their entries in the index.
pub struct Batch {
    sealed: Sealed,
    spans: Vec<Span>,
    skills: Tally,
}

impl Batch {
    /// About how many bytes each session has in it.
    pub fn shares(&self) -> impl Iterator<Item = (&str, usize)> {
        self.spans.iter().map(|span| (span.session.as_str(), span.bytes + Sealed::OVERHEAD))
    }

    pub fn seal_all(recipient: &Recipient, mut records: &[Unsealed<'_>]) -> anyhow::Result<Vec<Self>> {
        let mut batches = Vec::new();
        while !records.is_empty() {
            let sealed = Sealed::new(recipient, records)?;
            let (taken, rest) = records.split_at(sealed.count());
            records = rest;
            let spans = Span::all(taken.iter().zip(sealed.sizes()));
            batches.push(Self { sealed, spans, skills: Tally::of(taken) });
        }
        Ok(batches)
    }
}
