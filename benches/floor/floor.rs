//! What a call costs with none of Postern's work, on the same sockets, TLS and pool. `benches/peers.sh` runs it.
//!
//! `floor CERTS` only copies bytes. `floor CERTS RULES LOG` is a bare proxy that does the peers' job and no more.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use axum::body::Body;
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{Either, Empty};
use hyper::{
    body::{Body as _, Bytes, Incoming},
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use postern::{
    policy::Host,
    upstream::{self, Destination, Flavour, HTTP1_BUFFER, Settings, Socket, Stream, Target, Upstreams},
};
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::{TlsAcceptor, TlsConnector};

const HOST: &str = "api.bench.test";
const UPSTREAM: [u8; 4] = [127, 0, 0, 2];

enum Floor {
    Relay(TlsConnector),
    Proxy(Proxy),
}

struct Proxy {
    /// Methods and the prefixes of paths.
    rules: HashSet<(&'static str, &'static str)>,
    upstream: Arc<Destination>,
    log: Mutex<BufWriter<File>>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let certs = Path::new(arguments.first().context("usage: floor CERTS [RULES LOG]")?);
    let ca = CertificateDer::from_pem_file(certs.join("ca.crt"))?;
    let floor = &*Box::leak(Box::new(match &arguments[1..] {
        [rules, log] => Floor::Proxy(Proxy::new(ca, rules, log)?),
        _ => {
            let mut roots = RootCertStore::empty();
            roots.add(ca)?;
            Floor::Relay(Arc::new(upstream::client_tls(roots.into()).with_no_client_auth()).into())
        }
    }));

    let chain = vec![CertificateDer::from_pem_file(certs.join("leaf.crt"))?];
    let mut tls =
        upstream::server_tls().with_single_cert(chain, PrivateKeyDer::from_pem_file(certs.join("leaf.key"))?)?;
    (tls.alpn_protocols, tls.send_tls13_tickets) = (vec![b"h2".into(), b"http/1.1".into()], 0);
    let tls = TlsAcceptor::from(Arc::new(tls));
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?;
    socket.bind(([127, 0, 0, 1], 8443).into())?;
    let listener = socket.listen(4096)?;
    loop {
        let shaking = tls.accept(Socket::new(listener.accept().await?.0));
        tokio::spawn(async move {
            let client = Stream::tls(shaking.await?);
            match floor {
                Floor::Relay(connector) => relay(client, connector).await,
                Floor::Proxy(proxy) => proxy.serve(client).await,
            }
        });
    }
}

async fn relay(mut client: Stream, connector: &TlsConnector) -> Result<()> {
    let tcp = TcpStream::connect(std::net::SocketAddr::from((UPSTREAM, 443))).await?;
    tcp.set_nodelay(true)?;
    let mut server = Stream::tls(connector.connect(HOST.try_into()?, Socket::new(tcp)).await?);
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, HTTP1_BUFFER, HTTP1_BUFFER).await?;
    Ok(())
}

impl Proxy {
    fn new(ca: CertificateDer<'static>, rules: &str, log: &str) -> Result<Self> {
        let for_host = |line: &'static str| line.split_once(&format!(" {HOST} "));
        let pinned = vec![(HOST.into(), UPSTREAM.into())];
        let target = Target {
            host: Host::parse(HOST).map_err(|why| anyhow!("{why}"))?,
            port: 443,
            route: Arc::default(),
            credentialed: true,
            listed: true,
            patience: Duration::from_secs(10),
        };
        let upstreams = Upstreams::new(Settings { pinned, extra_roots: vec![ca], ..Settings::default() });
        Ok(Self {
            rules: fs::read_to_string(rules)?.leak().lines().filter_map(for_host).collect(),
            upstream: upstreams.destination(target, Flavour { tls: true, http2: false })?,
            log: BufWriter::with_capacity(64 << 10, File::create(log)?).into(),
        })
    }

    async fn serve(&'static self, client: Stream) -> Result<()> {
        let service = service_fn(|request| self.answer(request));
        if client.negotiated_h2() {
            http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(client), service).await?;
        } else {
            http1::Builder::new().max_buf_size(HTTP1_BUFFER).serve_connection(TokioIo::new(client), service).await?;
        }
        Ok(())
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Either<Incoming, Empty<Bytes>>>> {
        let (mut head, body) = request.into_parts();
        let (method, path) = (head.method.as_str(), head.uri.path());
        if !path.rmatch_indices('/').any(|(end, _)| self.rules.contains(&(method, &path[..=end]))) {
            return Ok(Response::builder().status(StatusCode::FORBIDDEN).body(Either::Right(Empty::new()))?);
        }
        head.headers.insert(header::AUTHORIZATION, HeaderValue::from_static("Bearer bench-token"));
        let target = head.uri.path_and_query().context("no path")?.clone();
        let body = if body.is_end_stream() { Body::empty() } else { Body::new(body) };
        let response = self.upstream.send(head.method.clone(), target, head.headers, body).await?;

        let mut log = postern::sync::lock(&self.log);
        serde_json::to_writer(&mut *log, &(method, HOST, path, response.status().as_u16()))?;
        writeln!(log)?;
        Ok(response.map(Either::Left))
    }
}
