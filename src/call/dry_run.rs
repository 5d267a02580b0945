//! The calls that a plan's diff comes from. Each is permitted, limited and recorded like any other.

use std::sync::Arc;

use axum::body::Body;
use http::{HeaderMap, Method, header};
use serde_json::json;

use super::{
    Gateway, RequestId, answer,
    flight::Ticket,
    gate::Gated,
    gateway::Admitted,
    headers::remove_where,
    lease::disagreement,
    payload::Payload,
    permit::{Permit, Sending},
    present::Presented,
};
use crate::{
    api::{Class, Code, DryRunSwitch, Refusal},
    policy::{Call, Verdict},
    wire::issue::{Evidence, Issued},
};

impl Gateway {
    /// For `compare`: reads the resource as it is, if the contract and the grants allow that read.
    pub(super) async fn read_current(self: &Arc<Self>, gated: &Gated, read: Call) -> Result<Evidence, Refusal> {
        let mut headers = gated.headers.clone();
        remove_where(&mut headers, |name| {
            name.starts_with("content-") || name.starts_with("if-") || name == header::RANGE
        });
        let mut ticket =
            Ticket { trace: gated.ticket.trace.dry_run(&read), ..Ticket::new(read, self.standing.epoch()) };
        let admitted = match gated.policy.contract.decide(&ticket.call, None) {
            Verdict::Shadow(refusal) => Err(refusal),
            _ => self.admit(&mut ticket, &mut headers, &mut Payload::new(Body::empty())).await,
        };
        let refusal = match admitted {
            Ok(Admitted::Permitted(permit)) => return evidence(permit, gated, headers, Body::empty()).await,
            Ok(Admitted::Gated) => Refusal::new(Code::OutOfScope, "it is not a plain read"),
            Err(refusal) => refusal,
        };
        // The agent didn't make this read, so it is no violation of the agent's.
        let message = format!("the dry run needs {}, which is refused: {}", ticket.call, refusal.message);
        Err(self.refuse(&ticket, Refusal { message, violation: false, ..refusal }).await.refusal)
    }

    /// For `upstream`: makes the call with the API's own dry-run switch on, in place of any that the agent set.
    pub(super) async fn rehearse(
        &self,
        gated: &Gated,
        switch: &DryRunSwitch,
        issued: Issued,
    ) -> Result<Evidence, Refusal> {
        check_switch_holds(gated, switch)?;
        let query = switch.query.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut ticket =
            Ticket { id: RequestId::next(), call: gated.ticket.call.with_query(query)?, ..gated.ticket.clone() };
        ticket.trace = gated.ticket.trace.dry_run(&ticket.call);
        ticket.allowed = ticket.allowed.map(|(rule, _)| (rule, Class::Read));
        let mut headers = gated.headers.clone();
        for (name, value) in &switch.headers {
            let (name, value) =
                name.parse::<header::HeaderName>().ok().zip(value.parse().ok()).ok_or_else(disagreement)?;
            remove_where(&mut headers, |sent| sent.replace('_', "-") == name.as_str());
            headers.insert(name, value);
        }
        // The key would otherwise tie the real call to the dry run's answer.
        gated.rule().idempotency_header.iter().for_each(|name| drop(headers.remove(name)));
        let body = gated.spooled.replay().await?;
        let detail = json!({"dry_run_of": gated.ticket.id.as_str()});
        let permit = self.courier.permit(&ticket, Some(Arc::new(Presented::new(issued)?)), Some(detail)).await?;
        evidence(permit, gated, headers, body).await
    }
}

/// Some servers let the body outrank the query. Kubernetes, for one, ignores the query of a DELETE that has a body.
fn check_switch_holds(gated: &Gated, switch: &DryRunSwitch) -> Result<(), Refusal> {
    let seen = &gated.spooled.seen;
    if switch.query.is_empty() || seen.bytes.is_empty() {
        return Ok(());
    }
    let is_switch = |field: &String| switch.query.keys().any(|name| name.eq_ignore_ascii_case(field));
    // Many servers read JSON whatever it is called.
    let json = crate::schema::read_json(&seen.bytes).ok();
    let why = match json.as_ref().map_or_else(|| seen.value(), Ok) {
        _ if gated.ticket.call.method == Method::DELETE => "a DELETE's body can turn it off; send none",
        Ok(body) if body.as_object().is_some_and(|fields| fields.keys().any(is_switch)) => {
            "the body sets it too; remove that field"
        }
        Err(_)
            if seen
                .content_type
                .as_deref()
                .is_none_or(|kind| ["json", "form"].iter().any(|word| kind.to_lowercase().contains(word))) =>
        {
            "the body can't be read to see that it leaves it on; send valid JSON or a plain form"
        }
        _ => return Ok(()),
    };
    Err(Refusal::new(Code::InvalidArgument, format!("the dry run depends on a switch in the query, and {why}")))
}

async fn evidence(permit: Permit, gated: &Gated, mut headers: HeaderMap, body: Body) -> Result<Evidence, Refusal> {
    headers.remove(header::ACCEPT_ENCODING);
    let sent = permit.send(Sending { headers, body, http2: gated.http2, upgrade: None }).await;
    let mut response = sent.map_err(|unanswered| match unanswered.refusal.code {
        Code::OutcomeUnknown => Refusal::new(Code::RemoteUnreachable, "the dry run got no answer"),
        _ => unanswered.refusal,
    })?;
    let (mut evidence, call) = (answer::peek(&mut response).await?, &gated.ticket.call);
    if call.action.is_some() {
        evidence.body = crate::policy::action::conceal(&evidence.body, &call.host);
    }
    Ok(evidence)
}
