//! Notices that this replica has lost PostgreSQL, so that its callers can turn to one that hasn't.

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use sqlx::{AnyConnection, Connection, any::AnyConnectOptions};
use tokio::time::{sleep, timeout};

use super::Log;
use crate::wire::Role;

const PAUSE: Duration = Duration::from_secs(1);
/// With the pause, this leaves a caller time to ask another replica before its own patience ends.
const SILENCE: Duration = Duration::from_secs(4);
const TOO_MANY_CONNECTIONS: &str = "53300";

impl Log {
    /// On a connection of its own, so that busy pools don't look like a lost server.
    pub(super) async fn keep_in_contact(&self) {
        let Some(server) = &self.database.server else { return };
        let mut connection = None;
        loop {
            let answer = timeout(SILENCE, ping(connection.take(), server)).await;
            let answer = answer.unwrap_or_else(|_| Err(anyhow!("it doesn't answer")));
            let is_there = answer.is_ok();
            if self.in_contact.send_if_modified(|was| std::mem::replace(was, is_there) != is_there) {
                match &answer {
                    Ok(_) => tracing::info!("PostgreSQL answers again"),
                    Err(error) => tracing::error!("lost PostgreSQL: {error:#}"),
                }
            }
            connection = answer.ok().flatten();
            sleep(PAUSE).await;
        }
    }
}

/// Refuses the requests in hand too, which would otherwise wait for as long as TCP does.
pub(super) async fn refuse_when_lost(State(log): State<Arc<Log>>, request: Request, next: Next) -> Response {
    let mut in_contact = log.in_contact.subscribe();
    tokio::select! {
        biased;
        _ = in_contact.wait_for(|is_there| !is_there) => {
            Role::Ledger.unavailable().because("the ledger can't reach PostgreSQL").into_response()
        }
        answer = next.run(request) => answer,
    }
}

/// `None` if the server answers, but has no room for the connection.
async fn ping(earlier: Option<AnyConnection>, server: &AnyConnectOptions) -> anyhow::Result<Option<AnyConnection>> {
    if let Some(mut connection) = earlier
        && connection.ping().await.is_ok()
    {
        return Ok(Some(connection));
    }
    match AnyConnection::connect_with(server).await {
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(TOO_MANY_CONNECTIONS) => Ok(None),
        connected => Ok(Some(connected?)),
    }
}
