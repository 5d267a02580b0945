//! Taking a batch from a spool, exactly once.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use axum::body::{Body, to_bytes};

use super::{Log, group::Parcel};
use crate::{
    api::{Code, Refusal},
    sync::lock,
    telemetry::clock,
    wire::{Role, Sidecar, ledger::LARGEST_BATCH},
};

/// How long a writer may take to send a batch, while it holds one of the few places for it.
const SENDING_TIME: Duration = Duration::from_secs(10);
/// How far a session may overdraw its quota to empty its spool. At the default quota, that is a full spool.
const CREDIT: Duration = Duration::from_secs(6 * 3600);

#[derive(Clone)]
pub enum Writer {
    Sidecar(Sidecar),
    Role(Role),
}

impl Writer {
    /// The owner of its streams, so that no writer can move another's offset.
    fn name(&self) -> String {
        match self {
            Self::Sidecar(sidecar) => sidecar.session.to_string(),
            Self::Role(role) => role.name().into(),
        }
    }
}

/// A session has one batch in flight at a time, and every queue behind this is first come, first served. So a noisy
/// session gets one turn for each turn of a quiet one.
pub struct Turn {
    log: Arc<Log>,
    writer: Writer,
}

impl Turn {
    pub(super) fn take(log: &Arc<Log>, writer: Writer, overdraft: bool) -> Result<Self, Refusal> {
        if let Writer::Sidecar(_) = writer {
            let within_quota = log.quota.as_ref().map_or(Ok(()), |quota| quota.check(&writer.name(), clock::micros()));
            let within_quota =
                within_quota.or_else(|wait| if overdraft && wait <= CREDIT { Ok(()) } else { Err(wait) });
            within_quota.map_err(|wait| Refusal::rate_limited("this session's share of the ledger", wait))?;
            if !lock(&log.sending).insert(writer.name()) {
                return Err(Refusal::new(Code::RateLimited, "this session has a batch in flight already"));
            }
        }
        Ok(Self { log: log.clone(), writer })
    }

    /// Gives the offset up to which the stream is durable.
    pub async fn append(self, stream: String, offset: i64, body: Body) -> anyhow::Result<i64> {
        let _place = self.log.receiving.acquire().await?;
        let lines = tokio::time::timeout(SENDING_TIME, to_bytes(body, LARGEST_BATCH)).await;
        let lines = lines.context("the batch came too slowly")?.context("the batch was cut or is too large")?;
        let end = offset.checked_add(lines.len() as i64).context("the offset is too large")?;
        let (writer, name) = (self.writer.clone(), self.writer.name());
        self.log.store(Parcel { writer, name, stream, offset, end, lines }).await
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        lock(&self.log.sending).remove(&self.writer.name());
    }
}
