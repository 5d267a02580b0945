//! Sends a compensation that the issuer has decided on.

use std::sync::Arc;

use axum::body::Body;
use http::{HeaderMap, HeaderValue, header};
use serde_json::Value;

use super::{Courier, Policy, answer, flight::Ticket, permit::Sending, present::Presented};
use crate::{
    api::{OWN_USER_AGENT, Refusal},
    policy::Undo,
    wire::issue::{Ending, Issued},
};

pub struct Compensating {
    /// Holds one rule: that of the call to undo, as it was then.
    pub policy: Arc<Policy>,
    pub undo: Undo,
    pub issued: Option<Issued>,
    /// For the record: which call this undoes, and at whose request.
    pub detail: Value,
}

impl Courier {
    /// Gives how it ended, and why if there was no answer.
    pub async fn compensate(self: &Arc<Self>, compensating: Compensating) -> (Ending, Option<Refusal>) {
        let Compensating { policy, undo, issued, detail } = compensating;
        let allowed = policy.contract.rules().first().map(|rule| (rule.position, rule.class));
        let ticket = Ticket { policy: Some(policy), allowed, ..Ticket::new(undo.call, 0) };
        let permitted = async {
            let presented = issued.map(Presented::new).transpose()?.map(Arc::new);
            self.permit(&ticket, presented, Some(detail)).await
        };
        let permit = match permitted.await {
            Ok(permit) => permit,
            Err(refusal) => return (Ending::NotSent, Some(refusal)),
        };
        let mut headers = HeaderMap::new();
        headers.insert(header::USER_AGENT, HeaderValue::from_static(OWN_USER_AGENT));
        headers
            .extend(undo.body.as_ref().map(|_| (header::CONTENT_TYPE, HeaderValue::from_static("application/json"))));
        let body = undo.body.map_or_else(Body::empty, |body| body.to_string().into());
        match permit.send(Sending { headers, body, http2: false, upgrade: None }).await {
            Ok(mut response) => match answer::peek(&mut response).await {
                Ok(evidence) => (Ending::Answered(evidence), None),
                Err(refusal) => (Ending::Unknown, Some(refusal)),
            },
            Err(lost) if lost.maybe_sent => (Ending::Unknown, Some(lost.refusal)),
            Err(unsent) => (Ending::NotSent, Some(unsent.refusal)),
        }
    }
}
