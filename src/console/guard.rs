//! Keeps everyone but the user's own tab out.
//!
//! The token is the first segment of every path. A cookie would be sent to every other port of this host too.

use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, Method, StatusCode, Uri, uri::Authority};

use crate::{api::random_id, wire::Secret};

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'self'; frame-ancestors 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // With `no-referrer`, a browser would send the console's own forms with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Guard {
    token: Secret,
}

pub async fn admit(State(guard): State<Arc<Guard>>, mut request: Request, next: Next) -> Response {
    let mut response = match guard.check(&request) {
        Ok(inner) => {
            *request.uri_mut() = inner;
            next.run(request).await
        }
        Err(why) => (StatusCode::FORBIDDEN, why).into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

impl Guard {
    pub fn new() -> Self {
        Self { token: Secret::new(random_id()) }
    }

    pub fn root(&self) -> String {
        format!("/{}/", self.token.expose())
    }

    /// Gives the request's path and query without the token.
    fn check(&self, request: &Request) -> Result<Uri, &'static str> {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        // Any port, since an SSH tunnel may end on another. A name that was rebound to loopback is neither of these.
        let host = header("host").and_then(|host| host.parse::<Authority>().ok());
        let host = host.filter(|host| ["127.0.0.1", "localhost"].contains(&host.host()));
        let host = host.ok_or("The console answers only as 127.0.0.1 or localhost.\n")?;

        let is_own_origin = match header("origin") {
            Some(origin) => origin == format!("http://{host}"),
            None => matches!(*request.method(), Method::GET | Method::HEAD),
        };
        // Another port of this host is `same-site`.
        if !is_own_origin || !matches!(header("sec-fetch-site"), None | Some("same-origin" | "none")) {
            return Err("The console takes no request from another page. Paste its address into the address bar.\n");
        }

        let target = request.uri().path_and_query().and_then(|target| target.as_str().strip_prefix('/'));
        let (shown, inner) = target.and_then(|target| target.split_once('/')).unwrap_or_default();
        let is_token = verify_slices_are_equal(shown.as_bytes(), self.token.expose().as_bytes()).is_ok();
        let inner = format!("/{inner}").parse().ok().filter(|_| is_token);
        inner.ok_or("Open the whole address that `postern console` printed. It is new at each start.\n")
    }
}
