//! A server on loopback that stands in for every host of an action, and keeps what it is sent.

use std::{
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex},
};

use axum::body::Body;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::{api::DryRunKind, policy::action::Action, sync::lock, upstream::server_tls};

const TLS_HANDSHAKE: u8 = 0x16;

pub(super) struct Recorder {
    pub address: SocketAddr,
    pub certificate: CertificateDer<'static>,
    tape: Arc<Tape>,
    _serving: AbortOnDropHandle<()>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Sent {
    pub method: String,
    pub host: String,
    pub target: String,
    pub headers: Vec<String>,
    pub body: String,
}

pub(super) struct Tape {
    sent: Mutex<Vec<Sent>>,
    action: Arc<Action>,
    /// Whether to take the action's own request, after any dry run, and never answer it.
    hangs: bool,
}

impl Recorder {
    pub async fn start(action: Arc<Action>, hangs: bool) -> anyhow::Result<Self> {
        let host = |host: &str| host.trim_end_matches('.').trim_matches(['[', ']']).to_lowercase();
        let hosts: Vec<_> = action.spec.targets.iter().map(|target| host(&target.host)).collect();
        let signed = rcgen::generate_simple_self_signed(hosts)?;
        let (certificate, key) =
            (signed.cert.der().clone(), PrivatePkcs8KeyDer::from(signed.signing_key.serialize_der()));
        let tls = TlsAcceptor::from(Arc::new(server_tls().with_single_cert(vec![certificate.clone()], key.into())?));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, tape) = (listener.local_addr()?, Arc::new(Tape { sent: Mutex::default(), action, hangs }));
        let recording = tape.clone();
        let serving = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((tcp, _)) = listener.accept().await {
                connections.spawn(recording.clone().connection(tcp, tls.clone()));
            }
        });
        Ok(Self { address, certificate, tape, _serving: AbortOnDropHandle::new(serving) })
    }

    /// What has come since this was last called.
    pub fn take(&self) -> Vec<Sent> {
        std::mem::take(&mut lock(&self.tape.sent))
    }
}

impl Tape {
    /// Gives the answer: one that succeeds, with the whole request, and so the secret, in each `output` field.
    pub async fn record(&self, sent: Sent) -> Value {
        let (spec, echo) = (&self.action.spec, format!("{sent:?}"));
        let count = {
            let mut tape = lock(&self.sent);
            tape.push(sent);
            tape.len()
        };
        if self.hangs && count > usize::from(spec.dry_run.kind != DryRunKind::Payload) {
            std::future::pending::<()>().await;
        }
        let fields = spec.output.values().map(|pointer| (pointer, json!(echo)));
        let mut answer = json!({});
        for (pointer, value) in fields.chain(spec.success.iter().map(|it| (&it.pointer, it.equals.clone()))) {
            let keys = pointer.strip_prefix('/').into_iter().flat_map(|keys| keys.rsplit('/'));
            json_patch::merge(&mut answer, &keys.fold(value, |inner, key| json!({key: inner})));
        }
        answer
    }

    async fn connection(self: Arc<Self>, tcp: TcpStream, tls: TlsAcceptor) -> anyhow::Result<()> {
        if self.action.spec.ssh.is_some() {
            return super::recorder_ssh::serve(self, tcp).await;
        }
        let mut first = [0];
        tcp.peek(&mut first).await?;
        match first[0] {
            TLS_HANDSHAKE => self.http(tls.accept(tcp).await?).await,
            _ => self.http(tcp).await,
        }
    }

    async fn http(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> anyhow::Result<()> {
        let service = service_fn(|request| self.answer(request));
        Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        let (head, body) = request.into_parts();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let sent = Sent {
            method: head.method.to_string(),
            host: head.headers.get("host").map(|host| text(host.as_bytes())).unwrap_or_default(),
            target: head.uri.to_string(),
            headers: head.headers.iter().map(|(name, value)| format!("{name}: {}", text(value.as_bytes()))).collect(),
            body: text(&body.collect().await.unwrap_or_default().to_bytes()),
        };
        Ok(Response::new(self.record(sent).await.to_string().into()))
    }
}
