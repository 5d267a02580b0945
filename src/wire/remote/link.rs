//! One connection to one replica, and how it is found behind a Service that may still lead to a dead one.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::body::{Body, to_bytes};
use futures_util::{StreamExt, stream::FuturesUnordered};
use http::{Request, Response, Uri};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::ServerName;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;

use crate::{sync::lock, upstream::Dialer, wire::client::LARGEST_MESSAGE};

/// Each attempt goes to a replica at random, so with one of two gone, all of them miss once in 65,000 times.
const MOST_ATTEMPTS: usize = 16;
/// How long an attempt has before the next is made beside it.
const HEAD_START: Duration = Duration::from_millis(400);
const AFTER_FAILURE: Duration = Duration::from_millis(10);
/// A little longer than a stream's heartbeat, so that a healthy replica is never pinged.
const PING: Duration = Duration::from_secs(12);
const PONG: Duration = Duration::from_secs(5);

pub struct Service {
    pub url: Uri,
    pub tls: TlsConnector,
    pub dialer: Dialer,
}

pub struct Link {
    sender: SendRequest<Body>,
    tasks: Tasks,
    opened: Instant,
    heard: Mutex<Instant>,
    retired: AtomicBool,
}

/// hyper keeps a connection while any stream is open on it, so only ending its tasks closes it.
#[derive(Clone, Default)]
struct Tasks(CancellationToken);

impl Service {
    /// A paused replica's kernel still takes connections, so the first to finish its handshake wins.
    pub async fn dial(&self) -> anyhow::Result<Link> {
        let (mut attempts, mut made) = (FuturesUnordered::new(), 0);
        loop {
            if made < MOST_ATTEMPTS {
                attempts.push(self.connect());
                made += 1;
            }
            match timeout(HEAD_START, attempts.next()).await {
                Ok(Some(Ok(link))) => return Ok(link),
                Ok(Some(Err(error))) if made == MOST_ATTEMPTS && attempts.is_empty() => return Err(error),
                _ => sleep(AFTER_FAILURE).await,
            }
        }
    }

    async fn connect(&self) -> anyhow::Result<Link> {
        let host = self.url.host().unwrap_or_default();
        let stream = self.dialer.connect_by_name(host, self.url.port_u16().unwrap_or(443)).await?;
        let stream = self.tls.connect(ServerName::try_from(host.to_owned())?, stream).await?;
        let tasks = Tasks::default();
        let (sender, connection) = http2::Builder::new(tasks.clone())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING)
            .keep_alive_timeout(PONG)
            .handshake(TokioIo::new(stream))
            .await?;
        hyper::rt::Executor::execute(&tasks, connection);
        let opened = Instant::now();
        Ok(Link { sender, tasks, opened, heard: Mutex::new(opened), retired: false.into() })
    }
}

impl Link {
    /// Reads all of an answer that is no stream, so that one which is cut short counts as none.
    pub async fn exchange(&self, request: Request<Body>, is_stream: bool) -> anyhow::Result<Response<Body>> {
        let (head, body) = self.sender.clone().send_request(request).await?.map(Body::new).into_parts();
        *lock(&self.heard) = Instant::now();
        let body = if is_stream { body } else { to_bytes(body, LARGEST_MESSAGE).await?.into() };
        Ok(Response::from_parts(head, body))
    }

    /// Returns at any answer, even a refusal, and at a failure, which the requests beside it meet too.
    pub async fn probe(&self, url: Uri) {
        let mut request = Request::new(Body::empty());
        *request.uri_mut() = url;
        let _ = self.exchange(request, true).await;
    }

    pub fn is_usable(&self) -> bool {
        !self.retired.load(Relaxed) && !self.sender.is_closed()
    }

    pub fn age(&self) -> Duration {
        self.opened.elapsed()
    }

    pub fn silence(&self) -> Duration {
        lock(&self.heard).elapsed()
    }

    /// It gets no more requests. Those that it has go on.
    pub fn retire(&self) {
        self.retired.store(true, Relaxed);
    }

    /// Its requests and streams fail at once.
    pub fn close(&self) {
        self.retire();
        self.tasks.0.cancel();
    }
}

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, task: F) {
        let closed = self.0.clone();
        tokio::spawn(async move {
            closed.run_until_cancelled(task).await;
        });
    }
}
