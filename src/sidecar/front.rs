//! The way in for `postern proxy`: clients name their destination themselves, and show a token.

use std::{convert::Infallible, sync::Arc};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::body::Body;
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{
    Method, Response, StatusCode,
    header::{PROXY_AUTHENTICATE, PROXY_AUTHORIZATION},
    uri::Scheme,
};
use hyper_util::rt::TokioIo;
use secrecy::{ExposeSecret, SecretString};
use tokio::net::{TcpListener, TcpStream};

use super::{
    Shared, Sidecar,
    connection::{self, MOST_CONNECTIONS, each_connection},
    http::Connection,
    serving::{self, Asked, Muffled},
};
use crate::{
    api::Protocol,
    policy::{Call, Host, port_of},
    sync::lock,
    upstream::{Socket, Stream},
};

struct Front {
    shared: Arc<Shared>,
    authorization: SecretString,
}

impl Sidecar {
    /// Serves, until shutdown, as an HTTP proxy for clients that have this `USER:PASSWORD`.
    pub fn serve_as_proxy(&self, listener: TcpListener, login: &SecretString) {
        let authorization = format!("Basic {}", BASE64_STANDARD.encode(login.expose_secret())).into();
        let front = Arc::new(Front { shared: self.shared.clone(), authorization });
        lock(&self.tasks).spawn(each_connection(listener, MOST_CONNECTIONS, move |tcp| front.clone().serve(tcp)));
    }
}

impl Front {
    /// A tunnel is served here too, so that it keeps its place among the connections.
    async fn serve(self: Arc<Self>, tcp: TcpStream) {
        let _ = tcp.set_nodelay(true);
        let tunnel = std::sync::Mutex::new(None);
        let answer = async |mut request: Asked| {
            let origin = match self.origin(&request) {
                Ok(origin) => origin,
                Err((status, why)) => return Ok(turn_away(status, why)),
            };
            if origin.protocol == Protocol::Tcp {
                *lock(&tunnel) = Some((origin, hyper::upgrade::on(&mut request)));
                return Ok::<_, Infallible>(Response::default());
            }
            let connection = Arc::new(Connection { shared: self.shared.clone(), origin });
            connection.answer(request).await.map(|response| response.map(Body::new))
        };
        let served = serving::http1(Stream::Plain(Socket::new(tcp)), |request| Box::pin(answer(request))).await;
        // A client that fails here has named no call to record.
        if let Err(unparsed) = served {
            let response = turn_away(unparsed.refusal.code.status(), format!("{}\n", unparsed.refusal.message));
            return Box::pin(unparsed.answer(response)).await;
        }

        let tunnel = lock(&tunnel).take();
        if let Some((origin, upgrade)) = tunnel
            && let Ok(upgraded) = upgrade.await
            && let Ok(parts) = upgraded.downcast::<TokioIo<Muffled>>()
            && let Stream::Plain(mut socket) = parts.io.into_inner().stream
        {
            socket.unread(&parts.read_buf);
            drop(parts.read_buf);
            connection::serve(self.shared.clone(), socket, origin.host, origin.port).await;
        }
    }

    fn origin(&self, request: &Asked) -> Result<Call, (StatusCode, &'static str)> {
        let shown = request.headers().get(PROXY_AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
        if verify_slices_are_equal(shown, self.authorization.expose_secret().as_bytes()).is_err() {
            return Err((StatusCode::PROXY_AUTHENTICATION_REQUIRED, "use the URL that `postern proxy` printed\n"));
        }
        let uri = request.uri();
        let written = port_of(uri).map_err(|why| (StatusCode::BAD_REQUEST, why))?;
        let (protocol, port) = match *request.method() {
            Method::CONNECT => (Protocol::Tcp, written),
            _ => (Protocol::Http, written.or(Some(80)).filter(|_| uri.scheme() == Some(&Scheme::HTTP))),
        };
        let destination = uri.host().and_then(|host| Host::parse(host).ok()).zip(port);
        let (host, port) =
            destination.ok_or((StatusCode::BAD_REQUEST, "send CONNECT HOST:PORT, or an http:// URL\n"))?;
        Ok(Call::connection(protocol, host, port))
    }
}

fn turn_away(status: StatusCode, why: impl Into<Body>) -> Response<Body> {
    let mut response = Response::new(why.into());
    *response.status_mut() = status;
    response.headers_mut().insert(PROXY_AUTHENTICATE, http::HeaderValue::from_static("Basic realm=\"postern\""));
    response
}
