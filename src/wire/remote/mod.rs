//! Reaches a role in the cluster: HTTP/2 over TLS that is verified against the control plane's CA alone.
//!
//! A role's Service leads to any of its replicas. When one dies, falls silent or says that it is unfit, the request is
//! sent again on a new connection, so every route must be safe to repeat.

mod link;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};
use axum::body::{Body, to_bytes};
use futures_util::future::BoxFuture;
use http::{HeaderValue, Method, Request, Response, Uri, header::AUTHORIZATION};
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout},
};
use tokio_rustls::TlsConnector;

use self::link::{Link, Service};
use super::{
    Client, Role, Transport,
    blackboard::{self, ChangeId},
    client::LARGEST_MESSAGE,
    server::UNFIT,
};
use crate::upstream::{Dialer, client_tls};

/// On a request that a replica may have acted on already.
pub const RESENT: &str = "postern-resent";

/// Without an id, a first try that was only slow could land after the agent's next write, and undo it.
const NEED_AN_ID: [&str; 2] = [blackboard::WRITE, blackboard::REMOVE];

const CONNECT: Duration = Duration::from_secs(5);
/// A replica that owes an answer and has been silent this long is probed. After as long again, another is dialled.
const SUSPICION: Duration = Duration::from_secs(1);
const MOST_TRIES: usize = 5;
/// While every replica is unfit, a stream that is opened again and again dials no more often than this.
const SOONEST_MOVE: Duration = Duration::from_secs(10);
/// The kubelet replaces a token minutes before it expires.
const TOKEN_REREAD: Duration = Duration::from_secs(30);

/// Connects at the first request, and again whenever the connection has closed.
pub fn client(role: Role, url: &str, ca_pem: &str, token_file: PathBuf, dialer: Dialer) -> anyhow::Result<Client> {
    Ok(Client::new(role, Remote { token_file: Some(token_file), ..Remote::new(role, url, ca_pem, dialer)? }))
}

/// For the routes that need no token.
pub fn anonymous(role: Role, url: &str, ca_pem: &str, dialer: Dialer) -> anyhow::Result<Client> {
    Ok(Client::new(role, Remote::new(role, url, ca_pem, dialer)?))
}

/// Trusts only `ca_pem`, and asks for HTTP/2.
pub fn connector(ca_pem: &str) -> anyhow::Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca_pem.as_bytes()).flatten());
    ensure!(!roots.is_empty(), "the control plane's CA holds no PEM certificate");
    let mut config = client_tls(roots.into()).with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

struct Remote {
    service: Service,
    token_file: Option<PathBuf>,
    link: Mutex<Option<Arc<Link>>>,
    token: Mutex<Option<(Instant, HeaderValue)>>,
    /// Held while a change to an artifact is under way.
    last_change: Mutex<ChangeId>,
}

impl Transport for Remote {
    fn send(&self, request: Request<Body>) -> BoxFuture<'_, anyhow::Result<Response<Body>>> {
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            let mut url = self.service.url.clone().into_parts();
            url.path_and_query = head.uri.path_and_query().cloned();
            head.uri = Uri::from_parts(url)?;
            head.headers.extend(self.authorization().await?.map(|token| (AUTHORIZATION, token)));
            let (body, is_stream) = (to_bytes(body, LARGEST_MESSAGE).await?, head.method == Method::GET);
            let is_change = NEED_AN_ID.iter().any(|route| head.uri.path().starts_with(route));
            let mut turn = if is_change { Some(self.last_change.lock().await) } else { None };
            if let Some(id) = turn.as_deref_mut() {
                id.number += 1;
                head.headers.insert(blackboard::CHANGE_ID, serde_json::to_string(id)?.try_into()?);
            }
            let mut tries = 0;
            loop {
                let link = self.link(None).await?;
                let answer = tokio::select! {
                    biased;
                    answer = link.exchange(Request::from_parts(head.clone(), body.clone().into()), is_stream) => answer,
                    moved = self.leave_if_silent(&link) => moved.map(|()| Err(anyhow!("it fell silent")))?,
                };
                let is_unfit = answer.as_ref().is_ok_and(|answer| answer.headers().contains_key(UNFIT));
                if answer.is_err() || is_unfit && (!is_stream || link.age() > SOONEST_MOVE) {
                    link.retire();
                }
                tries += 1;
                if tries == MOST_TRIES || answer.is_ok() && (is_stream || !is_unfit) {
                    return answer;
                }
                head.headers.insert(RESENT, HeaderValue::from_static("true"));
            }
        })
    }
}

impl Remote {
    fn new(role: Role, url: &str, ca_pem: &str, dialer: Dialer) -> anyhow::Result<Self> {
        let url = url.parse::<Uri>().ok().filter(|url| url.scheme_str() == Some("https"));
        let url = url.with_context(|| format!("the {}'s address must be an https URL", role.name()))?;
        let service = Service { url, tls: connector(ca_pem)?, dialer };
        let mut sender = [0; 8];
        aws_lc_rs::rand::fill(&mut sender)?;
        let last_change = Mutex::new(ChangeId { sender: i64::from_le_bytes(sender), number: 0 });
        Ok(Self { service, token_file: None, link: Mutex::default(), token: Mutex::default(), last_change })
    }

    /// The connection in use, or a new one if that is closed or is `suspect`.
    async fn link(&self, suspect: Option<&Arc<Link>>) -> anyhow::Result<Arc<Link>> {
        let shared = async {
            let mut current = self.link.lock().await;
            let usable = current.clone().filter(|link| link.is_usable());
            match usable.filter(|link| suspect.is_none_or(|suspect| !Arc::ptr_eq(link, suspect))) {
                Some(link) => Ok(link),
                None => Ok(current.insert(Arc::new(Box::pin(self.service.dial()).await?)).clone()),
            }
        };
        timeout(CONNECT, shared)
            .await
            .unwrap_or_else(|late| Err(anyhow!(late)))
            .with_context(|| format!("dialling {}", self.service.url))
    }

    /// Returns when the replica has been given up, with an error if no other answers either.
    ///
    /// One that is only slow is kept: it answers the probe no later than it would a new handshake.
    async fn leave_if_silent(&self, link: &Arc<Link>) -> anyhow::Result<()> {
        loop {
            sleep(SUSPICION).await;
            if link.silence() < SUSPICION {
                continue;
            }
            let another = async {
                sleep(SUSPICION).await;
                self.link(Some(link)).await
            };
            tokio::select! {
                biased;
                () = Box::pin(link.probe(self.service.url.clone())) => {}
                dialled = Box::pin(another) => {
                    link.close();
                    return dialled.map(drop);
                }
            }
        }
    }

    async fn authorization(&self) -> anyhow::Result<Option<HeaderValue>> {
        let Some(file) = &self.token_file else { return Ok(None) };
        let mut cached = self.token.lock().await;
        if let Some((_, header)) = cached.as_ref().filter(|(read, _)| read.elapsed() < TOKEN_REREAD) {
            return Ok(Some(header.clone()));
        }
        // A few hundred bytes in memory, which is not worth a thread.
        let token = std::fs::read_to_string(file).with_context(|| format!("reading {}", file.display()))?;
        let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim()))?;
        header.set_sensitive(true);
        *cached = Some((Instant::now(), header.clone()));
        Ok(Some(header))
    }
}
