//! The real `postern proxy`, which lets a test put any bytes that it likes before the sidecar.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufRead, BufReader},
    net::SocketAddr,
    process::{Child, Stdio},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
pub use bytes::Bytes;
pub use http::{Request, StatusCode};
pub use http_body_util::BodyExt;
use hyper::{body::Incoming, client::conn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::{CertificateDer, pem::PemObject};
pub use serde_json::{Value, json};
pub use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{TlsConnector, client::TlsStream};

pub use crate::support::upstream::{Body, Response, Upstream, streamed};
use crate::support::{PATIENCE, sandbox::Workspace};

pub const HOST: &str = "api.example.test";
pub const OTHER: &str = "other.example.test";
pub const SECRET: &str = "s3cr3t-0f-the-protocol-tests";
pub const VERSIONS: [&str; 2] = ["http/1.1", "h2"];

pub struct Proxy {
    pub space: Workspace,
    pub process: Child,
    /// What it tells clients to set.
    pub variables: BTreeMap<String, String>,
    pub address: SocketAddr,
    pub authorization: String,
}

/// A process that gets SIGTERM when this is dropped.
pub struct Ended(pub Child);

/// One connection, through the proxy.
pub struct Client {
    origin: String,
    sender: Sender,
}

enum Sender {
    One(conn::http1::SendRequest<Body>),
    Two(conn::http2::SendRequest<Body>),
}

/// A rule for `GET /**` of [`HOST`], with `changes` merged in.
pub fn rule(name: &str, port: u16, changes: Value) -> Value {
    let mut rule = json!({"name": name, "host": HOST, "port": port, "methods": ["GET"], "paths": ["/**"]});
    json_patch::merge(&mut rule, &changes);
    rule
}

/// Lets plain HTTP read and send anything.
pub fn plain_rule(port: u16) -> Value {
    rule("plain", port, json!({"protocol": "http", "methods": ["GET", "POST", "PUT"], "class": "read"}))
}

/// Writes `conf/`: the contract, which denies unless it says otherwise, and a Credential `api` that grants each
/// rule and skill that names it.
pub fn declare(space: &Workspace, mut spec: Value) {
    spec.as_object_mut().unwrap().entry("onViolation").or_insert("deny".into());
    let users = |list: &str| spec[list].as_array().cloned().unwrap_or_default().into_iter();
    let skills = users("skills").map(|mut entry| {
        entry["skill"] = entry["name"].take();
        entry
    });
    let grant = |mut user: Value| {
        let rules_only = json!({"name": null, "credential": null, "reversibility": null, "keepSetCookie": null});
        json_patch::merge(&mut user, &rules_only);
        user["contracts"] = json!(["agent"]);
        user
    };
    let grants: Vec<_> = users("rules").chain(skills).filter(|user| user["credential"] == "api").map(grant).collect();
    let resource = |kind, name, spec| json!({"apiVersion": "postern.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    if !grants.is_empty() {
        let source = json!({"secret": {"name": "api", "key": "token"}});
        let variables = ["GH_TOKEN", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"];
        let spec = json!({"source": source, "inject": {"bearer": {}}, "placeholderEnv": variables, "grants": grants});
        space.write("conf/credential.yaml", &resource("Credential", "api", spec).to_string());
        let secret =
            format!("{{apiVersion: v1, kind: Secret, metadata: {{name: api}}, stringData: {{token: {SECRET}}}}}");
        space.write("conf/secret.yaml", &secret);
    }
    space.write("conf/contract.yaml", &resource("SandboxContract", "agent", spec).to_string());
}

/// Waits until the ledger has a record whose JSON holds all of these.
pub fn recorded(space: &Workspace, parts: &[&str]) -> Value {
    crate::support::wait_for(&format!("a record has {parts:?}"), || {
        let records = String::from_utf8(space.output("audit calls --state state -o json --all").stdout).unwrap();
        let found = records.lines().find(|line| parts.iter().all(|part| line.contains(part)));
        if found.is_none() {
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        found.map(|line| serde_json::from_str(line).unwrap())
    })
}

impl Proxy {
    /// [`HOST`] and [`OTHER`] lead to loopback, and these upstreams' CAs are trusted.
    pub fn start(spec: Value, upstreams: &[&Upstream]) -> Self {
        let space = Workspace::new();
        declare(&space, spec);
        let trusted: Vec<_> = upstreams.iter().map(|upstream| space.reach(upstream, &[])).collect();
        let files = fs::read_dir(space.path("conf")).unwrap();
        let files = String::from_iter(files.map(|file| format!("-f {} ", file.unwrap().path().display())));
        let pins = format!("--resolve {HOST}=127.0.0.1 --resolve {OTHER}=127.0.0.1");
        let mut command = space.postern(&format!("proxy {files} --state state -o json {pins} {}", trusted.join(" ")));
        command.env("TMPDIR", space.path(""));
        let log = File::create(space.path("log")).unwrap();
        let mut process = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let mut stdout = BufReader::new(process.stdout.take().unwrap());
        assert!(!stdout.fill_buf().unwrap().is_empty(), "{}", fs::read_to_string(space.path("log")).unwrap());
        let variables: BTreeMap<String, String> =
            serde_json::Deserializer::from_reader(stdout).into_iter().next().unwrap().unwrap();
        let (user, address) = variables["HTTPS_PROXY"].trim_start_matches("http://").split_once('@').unwrap();
        let (address, authorization) = (address.parse().unwrap(), BASE64_STANDARD.encode(user));
        Self { space, process, variables, address, authorization }
    }

    pub async fn tcp(&self, host: &str, port: u16) -> TcpStream {
        self.tunnel(TcpStream::connect(self.address).await.unwrap(), host, port).await
    }

    /// One on which the kernel buffers little of what is not read.
    pub async fn narrow_tcp(&self, port: u16) -> TcpStream {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(4096).and(socket2::SockRef::from(&socket).set_tcp_mss(1400)).unwrap();
        self.tunnel(socket.connect(self.address).await.unwrap(), HOST, port).await
    }

    async fn tunnel(&self, mut stream: TcpStream, host: &str, port: u16) -> TcpStream {
        stream.set_nodelay(true).unwrap();
        let authorization = format!("Proxy-Authorization: Basic {}", self.authorization);
        send(&mut stream, &format!("CONNECT {host}:{port} HTTP/1.1\r\n{authorization}\r\n\r\n")).await;
        let answer = read_until(&mut stream, "\r\n\r\n").await;
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
        stream
    }

    /// Trusts the bundle that the proxy gives out.
    pub async fn tls(&self, host: &str, port: u16, version: &str) -> TlsStream<TcpStream> {
        let bundle = fs::read_to_string(&self.variables["SSL_CERT_FILE"]).unwrap();
        shake_hands(self.tcp(host, port).await, host, &bundle, version).await.unwrap()
    }

    pub async fn https(&self, host: &str, port: u16, version: &str) -> Client {
        Client::over(self.tls(host, port, version).await, format!("https://{host}:{port}"), version).await
    }

    pub async fn http(&self, port: u16, version: &str) -> Client {
        Client::over(self.tcp(HOST, port).await, format!("http://{HOST}:{port}"), version).await
    }

    /// Sends these bytes in the clear, and gives all that comes back.
    pub async fn exchange(&self, port: u16, request: &str) -> String {
        let (mut stream, mut answer) = (self.tcp(HOST, port).await, Vec::new());
        // A refusal may come, and the connection close, before all is sent.
        let _ = stream.write_all(request.as_bytes()).await;
        let _ = soon(stream.read_to_end(&mut answer)).await;
        String::from_utf8_lossy(&answer).into()
    }

    pub fn recorded(&self, parts: &[&str]) -> Value {
        tokio::task::block_in_place(|| recorded(&self.space, parts))
    }

    /// The most memory that the process has held, in MiB, with its code counted at the size of a release build's.
    pub fn peak_memory(&self) -> usize {
        const RELEASE_CODE: usize = 32;
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let mebibytes = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            line.trim_end_matches("kB").trim().parse::<usize>().unwrap() >> 10
        };
        mebibytes("VmHWM:") - mebibytes("RssFile:").saturating_sub(RELEASE_CODE)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.space.path("log")).unwrap_or_default()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("postern proxy said:\n{}", self.log());
        }
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Drop for Ended {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), rustix::process::Signal::TERM);
        let _ = self.0.wait();
    }
}

impl Client {
    pub async fn over(io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, origin: String, version: &str) -> Self {
        let sender = if version == "h2" {
            let (sender, connection) = conn::http2::handshake(TokioExecutor::new(), TokioIo::new(io)).await.unwrap();
            tokio::spawn(connection);
            Sender::Two(sender)
        } else {
            let (sender, connection) = conn::http1::handshake(TokioIo::new(io)).await.unwrap();
            tokio::spawn(connection.with_upgrades());
            Sender::One(sender)
        };
        Self { origin, sender }
    }

    /// A request whose target is only a path goes to this connection's host.
    pub async fn send(&mut self, mut request: Request<Body>) -> http::Response<Incoming> {
        if request.uri().authority().is_none() {
            *request.uri_mut() = format!("{}{}", self.origin, request.uri()).parse().unwrap();
        }
        match &mut self.sender {
            Sender::One(sender) => {
                soon(sender.ready()).await.unwrap();
                soon(sender.send_request(request)).await.unwrap()
            }
            Sender::Two(sender) => soon(sender.send_request(request)).await.unwrap(),
        }
    }

    pub async fn get(&mut self, target: &str) -> http::Response<Incoming> {
        self.send(Request::get(target).body(Body::empty()).unwrap()).await
    }

    /// The body, or the code of Postern's refusal.
    pub async fn read(&mut self, target: &str) -> String {
        outcome(self.get(target).await).await
    }
}

/// The body, or the code of Postern's refusal.
pub async fn outcome(response: http::Response<Incoming>) -> String {
    let code = response.headers().get("postern-error").map(|code| code.to_str().unwrap().to_owned());
    let body = text(response).await;
    code.unwrap_or(body)
}

pub async fn text(response: http::Response<Incoming>) -> String {
    String::from_utf8_lossy(&soon(response.collect()).await.unwrap().to_bytes()).into()
}

pub async fn next_piece(body: &mut Incoming) -> Bytes {
    soon(body.frame()).await.unwrap().unwrap().into_data().unwrap()
}

pub async fn shake_hands(
    tcp: TcpStream,
    host: &str,
    pem: &str,
    version: &str,
) -> std::io::Result<TlsStream<TcpStream>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    let mut config = postern::upstream::client_tls(roots.into()).with_no_client_auth();
    config.alpn_protocols = vec![version.into()];
    soon(TlsConnector::from(Arc::new(config)).connect(host.to_owned().try_into().unwrap(), tcp)).await
}

/// An upstream on loopback that says exactly what the test tells it to. Gives its port.
pub async fn raw_upstream<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> u16
where
    F: Future<Output = ()> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
    port
}

/// An upstream that gives each request's body's sender to the test.
pub fn streaming_upstream() -> (Upstream, tokio::sync::mpsc::UnboundedReceiver<Feed>) {
    let (feeds, fed) = tokio::sync::mpsc::unbounded_channel();
    let upstream = Upstream::https(&[HOST]).serve(move |_| {
        let (feed, body) = streamed();
        feeds.send(feed).unwrap();
        async { Response::builder().header("content-type", "text/event-stream").body(body).unwrap() }
    });
    (upstream, fed)
}

pub type Feed = tokio::sync::mpsc::UnboundedSender<std::io::Result<Bytes>>;

pub async fn send(stream: &mut (impl AsyncWrite + Unpin), text: &str) {
    stream.write_all(text.as_bytes()).await.and(stream.flush().await).unwrap();
}

/// Reads no further than the end of `ending`.
pub async fn read_until(stream: &mut (impl AsyncRead + Unpin), ending: &str) -> String {
    let mut read = Vec::new();
    while !read.ends_with(ending.as_bytes()) {
        let byte = soon(stream.read_u8()).await;
        read.push(byte.unwrap_or_else(|error| panic!("{error} after {:?}", String::from_utf8_lossy(&read))));
    }
    String::from_utf8_lossy(&read).into()
}

pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("it is done in time")
}
