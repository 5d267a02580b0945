//! Tells a webhook of each pending approval, in the form that Slack's incoming webhooks take.

use std::{sync::Arc, time::Duration};

use anyhow::{anyhow, ensure};
use http::{HeaderMap, HeaderValue, header::CONTENT_TYPE};
use serde_json::json;
use tokio::{sync::Semaphore, time::timeout};

use crate::{
    api::{Protocol, with_entities},
    policy::{Call, Route},
    upstream::{Flavour, Target, Upstreams},
    wire::Secret,
};

const MOST_IN_FLIGHT: usize = 32;
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Notifier {
    url: Option<Secret>,
    upstreams: Upstreams,
    places: Arc<Semaphore>,
}

impl Notifier {
    pub fn new(url: Option<Secret>, upstreams: Upstreams) -> Self {
        Self { url, upstreams, places: Arc::new(Semaphore::new(MOST_IN_FLIGHT)) }
    }

    /// Never holds up a call. The Approval and its Event stand whether or not the message arrives.
    pub fn send(&self, text: &str) {
        let Some(url) = self.url.clone() else { return };
        let Ok(place) = self.places.clone().try_acquire_owned() else {
            return tracing::warn!("the approval webhook is too slow, so a message was dropped");
        };
        let (upstreams, body) = (self.upstreams.clone(), message(text));
        tokio::spawn(async move {
            let posted = timeout(PATIENCE, post(&upstreams, &url, body)).await.unwrap_or_else(|late| Err(late.into()));
            if let Err(error) = posted {
                tracing::warn!("the approval webhook failed: {error:#}");
            }
            drop(place);
        });
    }
}

/// The text has the agent's words in it, and Slack's links and mentions all start with `<`.
fn message(text: &str) -> String {
    let text = with_entities(text);
    json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false}).to_string()
}

async fn post(upstreams: &Upstreams, url: &Secret, body: String) -> anyhow::Result<()> {
    let call = Call::from_url("POST", url.expose()).map_err(|refusal| anyhow!(refusal.message))?;
    // The operator chose this URL, so it may be a private one.
    let route = Route { networks: ["0.0.0.0/0", "::/0"].iter().flat_map(|range| range.parse()).collect(), roots: None };
    let target = Target {
        host: call.host.clone(),
        port: call.port,
        route: Arc::new(route),
        credentialed: true,
        listed: true,
        patience: PATIENCE,
    };
    let destination = upstreams.destination(target, Flavour { tls: call.protocol == Protocol::Https, http2: false })?;
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    let status = destination.send(call.method.clone(), call.target().clone(), headers, body.into()).await?.status();
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}
