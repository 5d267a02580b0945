//! The one place where a refusal becomes a response, in the form that the client will show.

use axum::body::Body;
use http::{
    HeaderValue, Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT},
    request::Parts,
};
use memchr::memmem;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{
    api::with_entities,
    call::{Refused, headers::POSTERN_ERROR},
};

const GRPC_ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
const LONGEST_LINE: usize = 1000;

/// Who will read a refusal.
#[derive(Clone, Copy)]
pub(super) enum Reader {
    Plain,
    Grpc,
    /// Of a failed discovery, git and kubectl show only plain text.
    Discovery,
    /// Of a failed POST, git shows only what comes in its own protocol.
    GitFetch,
    GitPush,
    Kubectl,
    /// It shows a top-level `message`.
    Gh,
    /// It shows only the reason phrase.
    Pip,
    /// Of an index page it shows no error at all, but it quotes a media type that it doesn't know.
    PipIndex,
    /// An AWS SDK that calls S3, whose errors are XML.
    S3,
}

impl Reader {
    pub fn of(head: &Parts) -> Self {
        let header = |name| head.headers.get(name).map_or(&[][..], HeaderValue::as_bytes);
        let accepts = |kind: &[u8]| memmem::find(header(ACCEPT), kind).is_some();
        match (header(CONTENT_TYPE), header(USER_AGENT)) {
            (b"application/x-git-upload-pack-request", _) => Self::GitFetch,
            (b"application/x-git-receive-pack-request", _) => Self::GitPush,
            (kind, _) if kind.starts_with(b"application/grpc") => Self::Grpc,
            (_, agent) if agent.starts_with(b"git/") => Self::Discovery,
            (_, agent) if agent.starts_with(b"kubectl") && accepts(b"apidiscovery.k8s.io") => Self::Discovery,
            (_, agent) if agent.starts_with(b"kubectl") => Self::Kubectl,
            (_, agent) if agent.starts_with(b"GitHub CLI") => Self::Gh,
            (_, agent) if agent.starts_with(b"pip/") && accepts(b"text/html") => Self::PipIndex,
            (_, agent) if agent.starts_with(b"pip/") => Self::Pip,
            _ if ["amz-sdk-invocation-id", "x-amz-content-sha256"]
                .iter()
                .all(|name| head.headers.contains_key(*name)) =>
            {
                Self::S3
            }
            _ => Self::Plain,
        }
    }

    pub fn render(self, refused: &Refused) -> Response<Body> {
        let Refused { id, refusal } = refused;
        let (status, message) = (refusal.code.status(), &refusal.message);
        let line = format!(
            "Postern {}: {} (request {})",
            refusal.code,
            &message[..message.floor_char_boundary(LONGEST_LINE)],
            id.as_str()
        );
        let mut body = error_body(refused);
        let json = |body: Value| (status, "application/json", format!("{body}\n"));
        let quoting;
        let (status, kind, text) = match self {
            // pip tries again by itself if the status says that it may.
            Self::PipIndex if !refusal.code.is_retryable() => {
                quoting = format!("text/plain; refusal={line:?}");
                (StatusCode::OK, quoting.as_str(), format!("{line}\n"))
            }
            Self::Plain | Self::Pip | Self::PipIndex => json(body),
            Self::Gh => {
                body["message"] = line.as_str().into();
                json(body)
            }
            Self::Kubectl => json(json!({
                "kind": "Status", "apiVersion": "v1", "status": "Failure", "message": line,
                "reason": refusal.code, "code": status.as_u16(), "ok": false, "error": body["error"],
            })),
            Self::S3 => {
                let text = with_entities(&line);
                (
                    status,
                    "application/xml",
                    format!("<Error><Code>{}</Code><Message>{text}</Message></Error>", refusal.code),
                )
            }
            Self::Grpc => (StatusCode::OK, "application/grpc", String::new()),
            Self::Discovery => (status, "text/plain; charset=utf-8", format!("{line}\n")),
            Self::GitFetch => (StatusCode::OK, "application/x-git-upload-pack-result", packet(&format!("ERR {line}"))),
            // Side band 3 is a fatal error.
            Self::GitPush => (StatusCode::OK, "application/x-git-receive-pack-result", packet(&format!("\x03{line}"))),
        };
        let mut response = Response::new(if text.is_empty() { Body::empty() } else { text.into() });
        *response.status_mut() = status;
        let mut set = |name: http::HeaderName, value: String| {
            response.headers_mut().extend(value.parse::<HeaderValue>().ok().map(|value| (name, value)))
        };
        set(CONTENT_TYPE, kind.into());
        set(POSTERN_ERROR, refusal.code.to_string());
        refusal.details.get("retry_after").iter().for_each(|seconds| set(RETRY_AFTER, seconds.to_string()));
        match self {
            Self::Grpc => {
                set(http::HeaderName::from_static("grpc-status"), grpc_status(refusal.code.status()).to_string());
                set(
                    http::HeaderName::from_static("grpc-message"),
                    utf8_percent_encode(&line, GRPC_ESCAPED).to_string(),
                );
            }
            Self::Pip => hyper::ext::ReasonPhrase::try_from(line)
                .into_iter()
                .for_each(|reason| drop(response.extensions_mut().insert(reason))),
            _ => {}
        }
        response
    }
}

/// For an MCP client, which ends its session on many an HTTP error. `ids` is a list for a batch.
pub(super) fn json_rpc(refused: &Refused, ids: Value) -> Response<Body> {
    /// Outside the ranges that JSON-RPC and MCP reserve.
    const REFUSED: i32 = -31403;
    let message = format!("Postern {}: {}", refused.refusal.code, refused.refusal.message);
    let error = json!({"code": REFUSED, "message": message, "data": error_body(refused)["error"]});
    let answer = |id| json!({"jsonrpc": "2.0", "id": id, "error": error});
    let answers = match ids {
        Value::Array(ids) => ids.into_iter().map(answer).collect(),
        id => answer(id),
    };
    let mut response = Reader::Plain.render(refused).map(|_| answers.to_string().into());
    *response.status_mut() = StatusCode::OK;
    response
}

pub(super) fn error_body(Refused { id, refusal }: &Refused) -> Value {
    json!({"ok": false, "error": {
        "code": refusal.code,
        "message": refusal.message,
        "retryable": refusal.code.is_retryable(),
        "request_id": id.as_str(),
        "details": refusal.details,
    }})
}

/// One pkt-line of git's protocol.
fn packet(text: &str) -> String {
    format!("{:04x}{text}\n", text.len() + 5)
}

fn grpc_status(status: StatusCode) -> u8 {
    match status.as_u16() {
        400 => 3,       // INVALID_ARGUMENT
        403 => 7,       // PERMISSION_DENIED
        413 | 429 => 8, // RESOURCE_EXHAUSTED
        421 | 428 => 9, // FAILED_PRECONDITION
        504 => 2,       // UNKNOWN, which no client retries
        _ => 14,        // UNAVAILABLE
    }
}
