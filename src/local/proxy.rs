//! `postern proxy`: the four roles in one process, behind an explicit proxy on loopback.

use std::{collections::BTreeMap, net::Ipv4Addr, path::PathBuf};

use anyhow::Context;
use secrecy::ExposeSecret;
use tempfile::TempDir;
use tokio::net::TcpListener;

use super::attended::{Inputs, Unconfined};
use crate::{
    api::{
        pod::{PLACEHOLDER, agent_env},
        random_id,
    },
    sidecar::write_trust_folder,
    telemetry::otel::{self, Place},
};

const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];

pub struct Proxy {
    /// What a client's environment needs. The proxy's URL holds the token.
    pub variables: BTreeMap<String, String>,
    session: Unconfined,
    _trust: TempDir,
}

impl Proxy {
    pub async fn start(
        inputs: Inputs,
        contract: Option<&str>,
        state: Option<PathBuf>,
        port: u16,
    ) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("can't listen on port {port}; pass another --port"))?;
        let (telemetry, upstream) = (otel::Settings::from_env(Place::Machine)?, inputs.upstream.clone());
        let session = Unconfined::start("proxy", inputs, contract, state).await?;
        super::export(telemetry, &session.state, &upstream)?;
        let trust = tempfile::Builder::new().prefix("postern-trust-").tempdir()?;
        write_trust_folder(trust.path(), &session.trust_bundle).context("can't write the trust bundle")?;

        let login = secrecy::SecretString::from(format!("postern:{}", random_id()));
        let url = format!("http://{}@{}", login.expose_secret(), listener.local_addr()?);
        session.sidecar.serve_as_proxy(listener, &login);

        let placeholders = session.placeholders.iter().map(|name| (name.as_str(), PLACEHOLDER.into()));
        let variables = placeholders
            .chain(agent_env(&trust.path().to_string_lossy()))
            .chain(PROXY_VARIABLES.map(|name| (name, url.clone())))
            .map(|(name, value)| (name.to_owned(), value))
            .collect();
        Ok(Self { variables, session, _trust: trust })
    }

    /// Follows edits and halts until `stop`, and then writes the session's last records.
    pub async fn serve(mut self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let reloader = self.session.reloader.take().context("the files are being followed already")?;
        let served = tokio::select! {
            stopped = reloader.poll() => stopped.context("a halt or an edit would no longer be seen"),
            () = stop => Ok(()),
        };
        let finished = self.session.finish().await;
        otel::finish().await;
        finished.and(served)
    }
}
