//! Egress through a company's HTTP proxy, by CONNECT.

use std::{fmt, str::FromStr};

use anyhow::{anyhow, ensure};
use axum::body::Body;
use http::{HeaderValue, Request, header};
use hyper_util::{client::proxy::matcher::Matcher, rt::TokioIo};
use tokio::net::TcpStream;

use super::{DialError, Dialer, Socket};
use crate::policy::{Host, port_of};

#[derive(Clone)]
pub struct CompanyProxy {
    host: String,
    port: u16,
    authorization: Option<HeaderValue>,
}

impl FromStr for CompanyProxy {
    /// It never quotes the URL, which can hold a password.
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "the proxy must be given as http://[USER:PASSWORD@]HOST:PORT";
        let matcher = Matcher::builder().all(url).build_strict().map_err(|_| FORM)?;
        let proxy = matcher.intercept(&http::Uri::from_static("http://any")).ok_or(FORM)?;
        let uri = proxy.uri();
        let host = uri.host().filter(|_| uri.scheme_str() == Some("http")).ok_or(FORM)?;
        Ok(Self { host: host.into(), port: port_of(uri)?.unwrap_or(80), authorization: proxy.basic_auth().cloned() })
    }
}

impl fmt::Debug for CompanyProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl CompanyProxy {
    pub(super) async fn tunnel(&self, dialer: &Dialer, host: &Host, port: u16) -> Result<Socket, DialError> {
        let opened = self.open(dialer, format!("{host}:{port}")).await;
        opened.map_err(|error| DialError::failed("the company proxy gave no tunnel", error))
    }

    async fn open(&self, dialer: &Dialer, authority: String) -> anyhow::Result<Socket> {
        let tcp = dialer.connect_by_name(&self.host, self.port).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(tcp)).await?;
        let mut request = Request::connect(&authority).header(header::HOST, &authority).body(Body::empty())?;
        request.headers_mut().extend(self.authorization.clone().map(|value| (header::PROXY_AUTHORIZATION, value)));
        let _driver = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades()));
        let response = sender.send_request(request).await?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        let tunnel = hyper::upgrade::on(response).await?.downcast::<TokioIo<TcpStream>>();
        let tunnel = tunnel.map_err(|_| anyhow!("the tunnel is not the connection that was made"))?;
        let mut socket = Socket::new(tunnel.io.into_inner());
        socket.unread(&tunnel.read_buf);
        Ok(socket)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_port_is_not_read_as_80() {
        let port = |url: &str| url.parse::<CompanyProxy>().ok().map(|proxy| proxy.port);
        let urls = ["http://user:1@proxy.test", "http://proxy.test:3128", "http://user:1@proxy.test:312800"];
        assert_eq!(urls.map(port), [Some(80), Some(3128), None]);
    }
}
