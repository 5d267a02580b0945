//! Gives sidecars the headers for the OpenTelemetry collector, so that they are in no pod's spec or namespace.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use axum::{Extension, Json, Router, routing::post};

use crate::{
    telemetry::otel::{Place, Settings, is_secret_variable, parse_headers},
    wire::{Caller, Secret, session::COLLECTOR_HEADERS},
};

/// Fails on `variables` that a sidecar would fail on, so that they stop a rollout and not every agent.
pub fn router(variables: &BTreeMap<String, String>, headers: Secret) -> anyhow::Result<Router> {
    let are_public = !variables.keys().any(|name| is_secret_variable(name));
    ensure!(are_public, "an agent could read the collector's headers in its pod's spec; use telemetry.headersSecret");
    parse_headers(headers.expose())?;
    let settings =
        Settings::read(Place::Pod, |name| variables.get(name).cloned()).context("the sidecars' telemetry")?;
    let collectors = settings.map(|settings| settings.urls()).unwrap_or_default();
    let answer = move |Extension(caller): Extension<Caller>, Json(url): Json<String>| {
        // An older pod may still export to a collector for which these headers are not meant.
        let headers = if collectors.contains(&url) { headers.clone() } else { Secret::new("") };
        std::future::ready(caller.sidecar().map(|_| Json(headers)))
    };
    Ok(Router::new().route(COLLECTOR_HEADERS, post(answer)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        objects::Key,
        wire::{Client, Role, Sidecar},
    };

    fn with(name: &str, value: &str) -> anyhow::Result<Router> {
        let variables = [("OTEL_EXPORTER_OTLP_ENDPOINT", "https://collector.test"), (name, value)];
        router(&variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into(), Secret::new("key=secret"))
    }

    #[test]
    fn settings_that_would_fail_or_leak_in_a_pod_are_refused() {
        for (name, value, cause) in [
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "only http/protobuf"),
            ("OTEL_EXPORTER_OTLP_LOGS_HEADERS", "key=secret", "headersSecret"),
            ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://localhost:4318", "loopback"),
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://[::1]:4318", "loopback"),
        ] {
            assert!(format!("{:#}", with(name, value).unwrap_err()).contains(cause), "{name}");
        }
    }

    #[tokio::test]
    async fn only_a_sidecar_gets_the_headers_and_only_for_their_collector() {
        let ask = async |caller: &Caller, url: &str| {
            let (router, runtime) = (with("OTEL_SERVICE_NAME", "a").unwrap(), tokio::runtime::Handle::current());
            let client = Client::in_process(Role::Controller, router, caller.clone(), runtime);
            client.post::<String>(COLLECTOR_HEADERS, &url).await.ok()
        };
        let session = Key::new("agents", "one");
        let sidecar = Caller::Sidecar(Sidecar { session, contract: "a".into(), service_account: None });
        assert_eq!(ask(&sidecar, "https://collector.test/v1/traces").await.unwrap(), "key=secret");
        assert_eq!(ask(&sidecar, "https://earlier.test/v1/traces").await.unwrap(), "");
        assert_eq!(ask(&Caller::Role(Role::Issuer), "https://collector.test/v1/traces").await, None);
    }
}
