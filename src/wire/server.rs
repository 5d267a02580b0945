//! A role's TLS server.

use std::{path::PathBuf, pin::pin, sync::Arc, time::Duration};

use anyhow::Context;
use arc_swap::ArcSwapOption;
use axum::{Router, middleware, response::Response};
use futures_util::{FutureExt, TryFutureExt};
use http::{HeaderValue, StatusCode};
use hyper::server::conn::{http1, http2};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use rustls::{
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::HEARTBEAT;
use crate::{sys::sparingly, upstream::server_tls};

/// The names of a Secret's keys, and so of its mounted files.
pub const CHAIN_FILE: &str = "tls.crt";
pub const KEY_FILE: &str = "tls.key";
pub const CA_FILE: &str = "ca.crt";

/// On a refusal by a replica that is not ready, so that its caller turns to another.
pub const UNFIT: &str = "postern-unfit";

const RELOAD: Duration = Duration::from_secs(10);
const HANDSHAKE: Duration = Duration::from_secs(10);
/// Streams never end by themselves, so a shutdown waits only this long for requests in flight.
const DRAIN: Duration = Duration::from_secs(2);
const MOST_CONNECTIONS: usize = 16_384;
const MOST_STREAMS: u32 = 1024;

/// The certificate that new connections get. Until there is one, handshakes fail.
#[derive(Debug, Default)]
pub struct Certificate(ArcSwapOption<CertifiedKey>);

impl Certificate {
    /// Takes PEM. A pair that doesn't parse or match leaves the last good one in use.
    pub fn set(&self, chain: &[u8], key: &[u8]) -> anyhow::Result<()> {
        let chain =
            CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().context("reading the certificate")?;
        let key = PrivateKeyDer::from_pem_slice(key).ok().context("the key is not a private key in PEM")?;
        let pair = CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider())?;
        crate::telemetry::meters::note_expiry("serving", pair.cert.first());
        self.0.store(Some(Arc::new(pair)));
        Ok(())
    }

    pub fn is_set(&self) -> bool {
        self.0.load().is_some()
    }

    /// Keeps to the files of a mounted Secret. Never returns.
    pub async fn follow(self: Arc<Self>, dir: PathBuf) {
        loop {
            let load = async {
                self.set(&tokio::fs::read(dir.join(CHAIN_FILE)).await?, &tokio::fs::read(dir.join(KEY_FILE)).await?)
            };
            if let Err(error) = load.await {
                tracing::warn!("can't load the certificate in {}: {error:#}", dir.display());
            }
            sleep(RELOAD).await;
        }
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load_full()
    }
}

/// A Service stops leading to a replica that is not ready, but closes none of its connections.
pub fn marking_unfit(router: Router, is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static) -> Router {
    router.layer(middleware::map_response(move |mut answer: Response| {
        if matches!(answer.status(), StatusCode::UNAUTHORIZED | StatusCode::SERVICE_UNAVAILABLE) && !is_ready() {
            answer.headers_mut().insert(UNFIT, HeaderValue::from_static("true"));
        }
        std::future::ready(answer)
    }))
}

/// Serves HTTP/2, and HTTP/1.1 for the API server's calls to the webhooks, until `stop`.
pub async fn serve(
    listener: TcpListener,
    certificate: Arc<Certificate>,
    router: Router,
    takes_connections: impl Fn() -> bool,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let mut tls = server_tls().with_cert_resolver(certificate);
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let tls = TlsAcceptor::from(Arc::new(tls));
    let (mut http1, mut http2) = (http1::Builder::new(), http2::Builder::new(TokioExecutor::new()));
    // Longer than the API server keeps an idle connection, so that it is never the one surprised.
    http1.timer(TokioTimer::new()).header_read_timeout(Duration::from_secs(120));
    http2.timer(TokioTimer::new()).keep_alive_interval(3 * HEARTBEAT).max_concurrent_streams(MOST_STREAMS);
    // Each remembered header would pin the 4 KiB buffer that it was decoded into, on every connection.
    http2.header_table_size(0).auto_date_header(false);
    let http = Arc::new((http1, http2));

    let (room, connections) = (Arc::new(Semaphore::new(MOST_CONNECTIONS)), GracefulShutdown::new());
    let (mut listener, mut stop) = (listener, pin!(stop));
    loop {
        let (stream, peer) = tokio::select! {
            accepted = axum::serve::Listener::accept(&mut listener) => accepted,
            () = &mut stop => break,
        };
        let Some(place) = room.clone().try_acquire_owned().ok().filter(|_| takes_connections()) else { continue };
        let (tls, http, watcher) = (tls.clone(), http.clone(), connections.watcher());
        let service = TowerToHyperService::new(router.clone());
        // Each stage is boxed, so that a connection holds only the one that it is in.
        let converse = async move {
            let _place = place;
            stream.set_nodelay(true)?;
            let conversation = {
                let stream = Box::new(Box::pin(timeout(HANDSHAKE, tls.accept(stream))).await??);
                match stream.get_ref().1.alpn_protocol() {
                    Some(b"h2") => {
                        watcher.watch(sparingly(|| http.1.serve_connection(TokioIo::new(stream), service))).boxed()
                    }
                    _ => watcher.watch(http.0.serve_connection(TokioIo::new(stream), service)).boxed(),
                }
            };
            anyhow::Ok(conversation.await?)
        };
        // An async block around it would hold the whole future twice.
        tokio::spawn(converse.inspect_err(move |error| tracing::debug!("the connection from {peer} ended: {error}")));
    }
    drop(listener);
    let _ = timeout(DRAIN, connections.shutdown()).await;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn changed_files_are_picked_up_but_a_half_written_pair_is_not() {
        let pair = || rcgen::generate_simple_self_signed(["a.test".into()]).unwrap();
        let (first, second, dir) = (pair(), pair(), tempfile::tempdir().unwrap());
        let certificate = Arc::new(Certificate::default());
        let serves_after = async |file, text: String| {
            std::fs::write(dir.path().join(file), text).unwrap();
            sleep(2 * RELOAD).await;
            certificate.0.load().as_ref().map(|pair| pair.cert[0].clone())
        };
        tokio::spawn(certificate.clone().follow(dir.path().into()));
        assert_eq!(serves_after(CHAIN_FILE, first.cert.pem()).await, None);
        assert_eq!(serves_after(KEY_FILE, first.signing_key.serialize_pem()).await.as_ref(), Some(first.cert.der()));
        assert_eq!(serves_after(CHAIN_FILE, second.cert.pem()).await.as_ref(), Some(first.cert.der()));
        assert_eq!(serves_after(KEY_FILE, second.signing_key.serialize_pem()).await.as_ref(), Some(second.cert.der()));
    }
}
