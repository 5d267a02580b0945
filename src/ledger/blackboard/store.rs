//! Artifacts as rows. The outer error is the database's, and the inner one the agent's.

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sqlx::{AnyConnection, Row, any::AnyRow, query, query_as, query_scalar};

use crate::{
    api::{ArtifactQuota, Code, Refusal, digest_of_bytes},
    audit::{Body, Envelope, Kind, Record},
    ledger::{
        Log,
        chain::{Batch, Chain},
        database::Transaction,
    },
    telemetry::clock,
    wire::{
        Sidecar,
        blackboard::{Artifact, ArtifactPath, ChangeId, Listed, Listing, PAGE, Page},
    },
};

/// Of one session, within the time that they are remembered. A sidecar is a new one at each start.
const MOST_SENDERS: i64 = 256;

type Stored<T> = anyhow::Result<Result<T, Refusal>>;

/// An agent sees its own artifacts, and those of the schemas that it consumes.
pub struct Viewer<'a> {
    pub contract: &'a str,
    pub consumes: &'a [String],
}

/// A write or a removal.
pub struct Change {
    pub author: Sidecar,
    pub id: Option<ChangeId>,
}

impl Log {
    pub(super) async fn lock_blackboard(&self, namespace: &str) -> sqlx::Result<Transaction> {
        let mut transaction = self.database.begin().await?;
        let lock = query("INSERT INTO blackboards VALUES ($1) ON CONFLICT (namespace) DO UPDATE SET namespace = $1");
        lock.bind(namespace).execute(&mut *transaction).await?;
        Ok(transaction)
    }

    pub(super) async fn put_artifact(
        &self,
        change: &Change,
        quota: ArtifactQuota,
        path: &ArtifactPath,
        schema: String,
        text: String,
    ) -> Stored<Listed> {
        let (author, namespace) = (&change.author, &change.author.session.namespace);
        let listed = Listed {
            path: path.to_string(),
            schema,
            produced_by: author.contract.clone(),
            session: author.session.name.clone(),
            bytes: text.len() as i64,
            digest: digest_of_bytes(text.as_bytes()),
            written: Timestamp::from_microsecond(clock::micros())?,
        };
        let mut transaction = self.lock_blackboard(namespace).await?;
        if let Some(answer) = answer_without_change(&mut transaction, change).await? {
            return Ok(answer);
        }
        let replaced = match own_size(&mut transaction, author, path).await? {
            Ok(size) => size,
            Err(refusal) => return self.conclude(transaction, change, Err(refusal), None).await,
        };
        let usage = query_as(
            "SELECT COUNT(*), CAST(COALESCE(SUM(bytes), 0) AS BIGINT) FROM artifacts
             WHERE namespace = $1 AND contract = $2",
        );
        let (count, bytes): (i64, i64) =
            usage.bind(namespace).bind(&author.contract).fetch_one(&mut *transaction).await?;
        let (count, bytes) = replaced.map_or((count, bytes), |replaced| (count - 1, bytes - replaced));
        if count >= quota.count.into() || bytes + listed.bytes > quota.bytes.into() {
            let limit = format!("{} artifacts and {} bytes", quota.count, quota.bytes);
            let message = format!("contract {} may keep at most {limit}; replace or delete one", author.contract);
            return self.conclude(transaction, change, Err(Refusal::new(Code::TooLarge, message)), None).await;
        }
        remove(&mut transaction, namespace, path).await?;
        let names = [namespace, &listed.path, &listed.schema, &listed.produced_by, &listed.session];
        let insert = query("INSERT INTO artifacts VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)");
        let insert = names.into_iter().fold(insert, |insert, name| insert.bind(name));
        let insert = insert.bind(listed.bytes).bind(&listed.digest).bind(listed.written.as_microsecond()).bind(text);
        insert.execute(&mut *transaction).await?;
        let detail = json!({"written": listed});
        self.conclude(transaction, change, Ok(listed), Some(detail)).await
    }

    pub(super) async fn remove_artifact(&self, change: &Change, path: &ArtifactPath) -> Stored<()> {
        let namespace = &change.author.session.namespace;
        let mut transaction = self.lock_blackboard(namespace).await?;
        if let Some(answer) = answer_without_change(&mut transaction, change).await? {
            return Ok(answer);
        }
        let found = own_size(&mut transaction, &change.author, path).await?;
        let is_there = matches!(found, Ok(Some(_)));
        if is_there {
            remove(&mut transaction, namespace, path).await?;
        }
        self.conclude(transaction, change, found.map(drop), is_there.then(|| json!({"removed": path}))).await
    }

    /// For a write that is no longer admissible, but may have been made while it was.
    pub(super) async fn answer_or(&self, change: &Change, refusal: Refusal) -> Stored<Listed> {
        let mut connection = self.database.readers.acquire().await?;
        Ok(earlier_answer(&mut connection, change).await?.unwrap_or(Err(refusal)))
    }

    pub(super) async fn artifact(&self, namespace: &str, path: &ArtifactPath) -> Stored<Artifact> {
        let select = query("SELECT * FROM artifacts WHERE namespace = $1 AND path = $2");
        Ok(match select.bind(namespace).bind(path.as_str()).fetch_optional(&self.database.readers).await? {
            Some(row) => Ok(Artifact { listed: listed(&row)?, text: row.try_get("body")? }),
            None => Err(Refusal::new(Code::NotFound, format!("there is no artifact at {path}"))),
        })
    }

    pub(super) async fn list_artifacts(
        &self,
        namespace: &str,
        viewer: Option<Viewer<'_>>,
        Listing { prefix, schema, after }: &Listing,
    ) -> anyhow::Result<Page<Listed>> {
        // No path or name has one, and PostgreSQL would fail on it.
        if [prefix, schema, after].iter().any(|text| text.contains('\0')) {
            return Ok(Page { artifacts: Vec::new(), next: None });
        }
        let select = query(
            "SELECT path, schema_name, contract, session, bytes, digest, written FROM artifacts
             WHERE namespace = $1 AND path > $2 AND substr(path, 1, length($3)) = $3 AND $4 IN ('', schema_name)
             AND ($5 IN ('', contract) OR $6 LIKE '% ' || schema_name || ' %') ORDER BY path LIMIT $7",
        );
        let Viewer { contract, consumes } = viewer.unwrap_or(Viewer { contract: "", consumes: &[] });
        let select = select.bind(namespace).bind(after).bind(prefix).bind(schema).bind(contract);
        let select = select.bind(format!(" {} ", consumes.join(" "))).bind(PAGE as i64);
        let artifacts: Vec<_> =
            select.fetch_all(&self.database.readers).await?.iter().map(listed).collect::<Result<_, _>>()?;
        Ok(Page { next: artifacts.get(PAGE - 1).map(|last| last.path.clone()), artifacts })
    }

    async fn conclude<T: Serialize>(
        &self,
        mut transaction: Transaction,
        Change { author, id }: &Change,
        answer: Result<T, Refusal>,
        changed: Option<Value>,
    ) -> Stored<T> {
        if let Some(id) = id {
            let insert = query(
                "INSERT INTO artifact_changes VALUES ($1, $2, $3, $4, $5, $6)
                 ON CONFLICT (namespace, session, sender) DO UPDATE SET number = $4, time = $5, answer = $6",
            );
            let insert = insert.bind(&author.session.namespace).bind(&author.session.name).bind(id.sender);
            let insert = insert.bind(id.number).bind(clock::micros());
            insert.bind(serde_json::to_string(&answer)?).execute(&mut *transaction).await?;
        }
        match changed {
            Some(detail) => self.commit_with_record(transaction, author, detail).await?,
            None => transaction.commit().await?,
        }
        Ok(answer)
    }

    /// No change is kept without its record.
    async fn commit_with_record(
        &self,
        mut transaction: Transaction,
        author: &Sidecar,
        detail: Value,
    ) -> anyhow::Result<()> {
        let (namespace, keys) = (&author.session.namespace, self.keys.load_full());
        let envelope = Envelope {
            kind: Kind::Artifact,
            time: clock::micros(),
            namespace: namespace.into(),
            session: (&author.session.name).into(),
            contract: (&author.contract).into(),
            ..Envelope::default()
        };
        let record = Record { envelope, body: Body { detail: Some(detail), ..Body::default() } };
        let batches = Batch::seal_all(&keys.recipient, &[record.into()])?;
        let chain = Chain::lock(&mut transaction, namespace).await?;
        chain.extend(&mut transaction, &keys.signer, namespace, &batches).await?;
        transaction.commit().await?;
        self.grew(namespace, &batches);
        Ok(())
    }
}

/// `None` if the change is to be tried.
async fn answer_without_change<T: DeserializeOwned>(
    transaction: &mut Transaction,
    change: &Change,
) -> anyhow::Result<Option<Result<T, Refusal>>> {
    let (session, Some(id)) = (&change.author.session, change.id) else { return Ok(None) };
    if let Some(answer) = earlier_answer(transaction, change).await? {
        return Ok(Some(answer));
    }
    let count =
        query_scalar("SELECT COUNT(*) FROM artifact_changes WHERE namespace = $1 AND session = $2 AND sender <> $3");
    let count = count.bind(&session.namespace).bind(&session.name).bind(id.sender);
    let others: i64 = count.fetch_one(&mut **transaction).await?;
    let message = "this pod's sidecar has started too often to change artifacts; try again later";
    Ok((others >= MOST_SENDERS).then(|| Err(Refusal::new(Code::RateLimited, message))))
}

async fn earlier_answer<T: DeserializeOwned>(
    connection: &mut AnyConnection,
    Change { author, id }: &Change,
) -> anyhow::Result<Option<Result<T, Refusal>>> {
    let Some(id) = id else { return Ok(None) };
    let select =
        query_as("SELECT number, answer FROM artifact_changes WHERE namespace = $1 AND session = $2 AND sender = $3");
    let select = select.bind(&author.session.namespace).bind(&author.session.name).bind(id.sender);
    let latest: Option<(i64, String)> = select.fetch_optional(connection).await?;
    Ok(match latest {
        Some((number, answer)) if number == id.number => Some(serde_json::from_str(&answer)?),
        // Its sender has given up on it.
        Some((number, _)) if number > id.number => {
            Some(Err(Refusal::new(Code::InvalidRequest, "a later change has been made")))
        }
        _ => None,
    })
}

/// The size of the artifact at `path`, if there is one. Another contract's is refused.
async fn own_size(transaction: &mut Transaction, author: &Sidecar, path: &ArtifactPath) -> Stored<Option<i64>> {
    let select = query_as("SELECT contract, bytes FROM artifacts WHERE namespace = $1 AND path = $2");
    let found: Option<(String, i64)> =
        select.bind(&author.session.namespace).bind(path.as_str()).fetch_optional(&mut **transaction).await?;
    if found.as_ref().is_some_and(|(owner, _)| *owner != author.contract) {
        let message = format!("the artifact at {path} is another contract's; use a path of your own");
        return Ok(Err(Refusal::new(Code::OutOfScope, message)));
    }
    Ok(Ok(found.map(|(_, bytes)| bytes)))
}

async fn remove(transaction: &mut Transaction, namespace: &str, path: &ArtifactPath) -> sqlx::Result<()> {
    let delete = query("DELETE FROM artifacts WHERE namespace = $1 AND path = $2");
    delete.bind(namespace).bind(path.as_str()).execute(&mut **transaction).await.map(drop)
}

fn listed(row: &AnyRow) -> anyhow::Result<Listed> {
    Ok(Listed {
        path: row.try_get("path")?,
        schema: row.try_get("schema_name")?,
        produced_by: row.try_get("contract")?,
        session: row.try_get("session")?,
        bytes: row.try_get("bytes")?,
        digest: row.try_get("digest")?,
        written: Timestamp::from_microsecond(row.try_get("written")?)?,
    })
}
