//! A named action. Once its request is built it is a call like any other, whose answer the agent never sees whole.

use std::sync::Arc;

use http::header::RETRY_AFTER;
use serde_json::Value;

use super::{Gateway, Refused, answer, flight::Ticket, payload::Payload, permit::outcome_unknown};
use crate::{
    api::{Class, Code, Refusal},
    policy::{
        Call,
        action::{Request, remote_failure},
    },
};

impl Gateway {
    /// Gives the action's `output`. `asked` is the agent's own request, for the record of a refused input.
    pub async fn act(self: &Arc<Self>, asked: &Call, tool: &str, input: Value) -> Result<Value, Refused> {
        let built = self.standing.policy().and_then(|policy| {
            let action = policy.contract.action(tool)?.clone();
            let rule = || crate::policy::action::bucket_name(&action.rules[0].name);
            Ok((action.build(input).map_err(|refusal| refusal.with("rule", rule()))?, action))
        });
        let (Request { mut call, body, .. }, action) = match built {
            Ok(built) => built,
            Err(refusal) => return Err(Box::pin(self.reject(asked.clone(), refusal)).await),
        };
        call.traceparent = asked.traceparent.clone();
        let (host, ticket): (_, Ticket) = (call.host.clone(), self.ticket(call));
        let id = ticket.id;
        let answered = async {
            let carried = self.carry(ticket, action.headers.clone(), Payload::new(body.into()), false, None).await;
            let mut response = carried.map_err(|refused| refused.refusal)?;
            let read = answer::peek(&mut response).await;
            if action.spec.ssh.is_some() && !response.status().is_success() {
                let answer: Value =
                    read.ok().and_then(|read| serde_json::from_str(&read.body).ok()).unwrap_or_default();
                return Err(
                    Refusal::new(Code::RemoteError, "the command failed").with("exit_code", &answer["exitCode"])
                );
            }
            if let Some(refusal) = remote_failure(response.status().as_u16()) {
                let wait = response.headers().get(RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse::<u32>().ok());
                return Err(wait.into_iter().fold(refusal, |refusal, seconds| refusal.with("retry_after", seconds)));
            }
            let read = read.map_err(|cut| if action.class() == Class::Read { cut } else { outcome_unknown(cut) })?;
            action.result(&host, &read.body, read.complete)
        };
        answered.await.map_err(|refusal| Refused { id, refusal: without_destination(refusal) })
    }
}

/// Faults of the network name the host or its address. The record has their own words.
fn without_destination(mut refusal: Refusal) -> Refusal {
    refusal.details.retain(|name, _| !matches!(name.as_str(), "answer" | "host"));
    let message = match refusal.code {
        Code::RemoteUnreachable => "the action's destination can't be reached, or gave no answer",
        Code::AddressNotAllowed => "the action's destination has an address that is not allowed; a person must fix it",
        Code::OutcomeUnknown => "the action was sent and may have taken effect, but there is no word that it did",
        _ => return refusal,
    };
    Refusal { message: message.into(), ..refusal }
}
