//! Sends a permitted call that is an SSH command, and gives its result as an answer.

use std::{pin::pin, time::Duration};

use anyhow::Context;
use axum::body::Body;
use bytes::Bytes;
use http::{Response, StatusCode};
use serde_json::json;
use tokio::time::timeout;

use super::{
    Answer,
    flight::{Ending, Flight, Outcome},
    permit::{Unanswered, lost, target, unsent},
    present::Presented,
    tether::Tether,
};
use crate::{
    api::{Code, Inject, Period, Refusal},
    policy::action::ssh::Command,
    upstream::ssh::{Login, Rejected, Session},
    wire::issue::Material,
};

const USUAL_LIMIT: Period = Period::seconds(60);

pub(super) async fn send(
    mut outcome: Outcome,
    presented: Option<&Presented>,
    body: Body,
) -> Result<Response<Answer>, Unanswered> {
    let flight = outcome.flight.clone();
    let ticket = &flight.ticket;
    let stated =
        || ticket.policy.as_ref()?.contract.action(&ticket.call.action.as_ref()?.tool).ok()?.spec.ssh.as_ref()?.timeout;
    let limit = stated().unwrap_or(USUAL_LIMIT).0;
    // Only a backstop, since each step has a limit of its own.
    let patience = limit + 3 * ticket.timeouts().connect.0;
    let mut tether = Tether::new(flight.clone(), Period(patience));
    let opened = tether.hold(pin!(open(&flight, presented, body, patience))).await.and_then(|opened| opened);
    let (session, line) = opened.map_err(|refusal| unsent(&mut outcome, refusal))?;

    flight.count(&flight.sent, line.len());
    let no_end = |error| Refusal::new(Code::RemoteUnreachable, "the command gave no result").because(error);
    let ran = tether.hold(pin!(session.run(&line, limit))).await.and_then(|ran| ran.map_err(no_end));
    let finished = ran.map_err(|refusal| lost(&mut outcome, refusal))?;
    flight.count(&flight.received, finished.stdout.len() + finished.stderr.len());

    let [stdout, stderr] = [finished.stdout, finished.stderr].map(|bytes| {
        let redacted = presented.map(|presented| presented.redactor.chunk(&mut Bytes::new(), bytes.into(), true));
        String::from_utf8_lossy(&redacted.unwrap_or_default()).into_owned()
    });
    let (code, truncated) = (finished.exit_code, finished.truncated);
    let answer = json!({"exitCode": code, "stdout": stdout, "stderr": stderr, "truncated": truncated}).to_string();
    let status = if code == Some(0) { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR };
    (outcome.status, outcome.ending) = (Some(status.as_u16()), Ending::Complete);
    outcome.overhear(answer.as_bytes());
    let mut response = Response::new(Answer::whole(answer.into()));
    *response.status_mut() = status;
    Ok(response)
}

/// Gives the session and the command's line. Nothing has been run if it fails.
async fn open(
    flight: &Flight,
    presented: Option<&Presented>,
    body: Body,
    patience: Duration,
) -> Result<(Session, String), Refusal> {
    let issued = presented.map(|presented| (&presented.issued.inject, &presented.issued.material));
    let Some((Inject::Ssh { username, host_keys }, Material::Token(identity))) = issued else {
        return Err(Refusal::new(Code::CredentialDenied, "the credential is not an SSH identity"));
    };
    let target = target(&flight.ticket, presented);
    let socket =
        flight.courier.upstreams.dialer().connect(&target).await.map_err(|error| error.refusal(&target.host))?;
    let opened = async {
        let command: Command = serde_json::from_slice(&axum::body::to_bytes(body, usize::MAX).await?)?;
        let login = Login { username, identity: identity.expose(), host_keys };
        let session = timeout(target.patience, Session::open(socket, login, patience)).await;
        anyhow::Ok((session.context("the handshake timed out")??, command.line()))
    };
    opened.await.map_err(|error| {
        let code = if error.is::<Rejected>() { Code::RemoteDenied } else { Code::RemoteUnreachable };
        Refusal::new(code, "the destination gave no SSH session").because(error)
    })
}
