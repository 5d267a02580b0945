//! Carries the SDK's batches to a collector, through the same dialler as any call.

use std::{
    fmt,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::{Context, anyhow};
use arc_swap::ArcSwapOption;
use axum::body::Body;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};
use opentelemetry_http::{HttpClient, HttpError};
use prometheus::{IntCounterVec, opts};
use tokio::{runtime::Handle, time::timeout};

use super::settings::Endpoint;
use crate::{
    api::Protocol,
    telemetry::register,
    upstream::{Flavour, Target, Upstreams},
};

const LARGEST_ANSWER: usize = 64 << 10;

static EXPORTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let options = opts!("postern_otlp_exports_total", "Tries to send a batch to the OpenTelemetry collector.");
    register(IntCounterVec::new(options, &["signal", "result"]))
});

/// Gives the headers for the collector at a URL.
pub type HeaderSource = Arc<dyn Fn(String) -> BoxFuture<'static, anyhow::Result<HeaderMap>> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Collector(Arc<Inner>);

struct Inner {
    signal: &'static str,
    endpoint: Endpoint,
    link: Link,
    /// The link's, kept until the collector turns them down.
    headers: ArcSwapOption<HeaderMap>,
    failing: AtomicBool,
}

/// What the signals share.
#[derive(Clone)]
pub(super) struct Link {
    pub upstreams: Upstreams,
    /// Not the one that serves calls.
    pub runtime: Handle,
    pub headers: Option<HeaderSource>,
}

impl Collector {
    pub fn new(signal: &'static str, endpoint: Endpoint, link: Link) -> Self {
        for result in ["sent", "failed"] {
            EXPORTS.with_label_values(&[signal, result]);
        }
        Self(Arc::new(Inner { signal, endpoint, link, headers: ArcSwapOption::empty(), failing: false.into() }))
    }
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let inner = self.0.clone();
        let sending = self.0.link.runtime.spawn(async move {
            let sent = timeout(inner.endpoint.timeout, inner.send(request)).await;
            let sent = sent.unwrap_or_else(|_| Err(anyhow!("it didn't answer in time")));
            inner.note(&sent);
            sent
        });
        Ok(sending.await??)
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the collector of {}", self.0.signal)
    }
}

impl Inner {
    async fn send(&self, request: Request<Bytes>) -> anyhow::Result<Response<Bytes>> {
        let Endpoint { call, route, timeout } = &self.endpoint;
        let (mut head, batch) = request.into_parts();
        head.headers.extend(self.headers().await?);
        let target = Target {
            host: call.host.clone(),
            port: call.port,
            route: route.clone(),
            // Keeps the pod's own DNS settings and hosts file out of it.
            credentialed: true,
            listed: true,
            patience: *timeout,
        };
        let flavour = Flavour { tls: call.protocol == Protocol::Https, http2: false };
        let destination = self.link.upstreams.destination(target, flavour)?;
        let answer = destination.send(head.method, call.target().clone(), head.headers, batch.into()).await?;
        if matches!(answer.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            self.headers.store(None);
        }
        let (head, body) = answer.into_parts();
        Ok(Response::from_parts(head, axum::body::to_bytes(Body::new(body), LARGEST_ANSWER).await?))
    }

    async fn headers(&self) -> anyhow::Result<HeaderMap> {
        let Some(ask) = &self.link.headers else { return Ok(HeaderMap::new()) };
        if let Some(known) = self.headers.load_full() {
            return Ok((*known).clone());
        }
        let headers = ask(self.endpoint.call.url()).await?;
        self.headers.store(Some(Arc::new(headers.clone())));
        Ok(headers)
    }

    /// Logs the first failure of a series.
    fn note(&self, sent: &anyhow::Result<Response<Bytes>>) {
        let failure = match sent {
            Ok(answer) if answer.status().is_success() => None,
            Ok(answer) => Some(format!("it answered {}", answer.status())),
            Err(error) => Some(format!("{error:#}")),
        };
        EXPORTS.with_label_values(&[self.signal, if failure.is_some() { "failed" } else { "sent" }]).inc();
        if let (false, Some(why)) = (self.failing.swap(failure.is_some(), Relaxed), failure) {
            tracing::warn!("can't send {} to the collector at {}: {why}", self.signal, self.endpoint.call.authority());
        }
    }
}

/// Reads `name=value,name=value`, with percent-encoded values, as `OTEL_EXPORTER_OTLP_HEADERS` has them.
pub fn parse_headers(list: &str) -> anyhow::Result<HeaderMap> {
    let parse = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let value = Vec::from_iter(percent_encoding::percent_decode_str(value.trim()));
        let mut value = HeaderValue::from_bytes(&value).ok()?;
        value.set_sensitive(true);
        Some((name.trim().parse::<HeaderName>().ok()?, value))
    };
    let pairs = list.split(',').filter(|pair| !pair.trim().is_empty());
    pairs.map(parse).collect::<Option<_>>().context("the collector's headers must be written as name=value,name=value")
}
