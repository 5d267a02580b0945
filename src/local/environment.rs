//! What is taken from the environment of `postern run`, and what the agent gets of it.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStringExt,
    str::FromStr,
};

use anyhow::Context;
use secrecy::{ExposeSecret, SecretSlice};

use super::declared::Declared;
use crate::{
    api::pod::{self, JAVA_OPTIONS, PLACEHOLDER, agent_env},
    objects::Key,
    telemetry::{otel::is_secret_variable, terminal::WrongUse},
    upstream::CompanyProxy,
    wire::Secret,
};

/// The agent must call hosts directly. In either letter case.
const PROXY_VARIABLES: [&str; 5] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "FTP_PROXY", pod::env::EGRESS_PROXY];
/// Its URL is a secret, so the agent doesn't get it.
const APPROVAL_WEBHOOK: &str = "POSTERN_APPROVAL_WEBHOOK";
/// Anything shorter turns up in other variables by chance.
const SHORTEST_TELLING_SECRET: usize = 8;

/// `--secret-env NAME/KEY=VARIABLE`.
#[derive(Clone)]
pub struct SecretVariable {
    secret: String,
    key: String,
    variable: String,
}

pub struct EnvironmentSecrets(Vec<(SecretVariable, SecretSlice<u8>)>);

impl FromStr for SecretVariable {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('=').and_then(|(place, variable)| Some((place.split_once('/')?, variable)));
        match parts {
            Some(((secret, key), variable)) if ![secret, key, variable].contains(&"") => {
                Ok(Self { secret: secret.into(), key: key.into(), variable: variable.into() })
            }
            _ => Err("write the Secret's name, its key and the variable's name, as in github/token=GITHUB_TOKEN"),
        }
    }
}

impl EnvironmentSecrets {
    pub fn read(variables: Vec<SecretVariable>) -> Result<Self, WrongUse> {
        let read = |source: SecretVariable| match env::var_os(&source.variable).filter(|value| !value.is_empty()) {
            Some(value) => Ok((source, value.into_vec().into())),
            // The name is left out, because it is the secret itself when someone has written `=$TOKEN`.
            None => Err(WrongUse(format!(
                "the variable of --secret-env {}/{} is not set; export it, and give its name without a $",
                source.secret, source.key
            ))),
        };
        variables.into_iter().map(read).collect::<Result<_, _>>().map(Self)
    }

    pub fn add_to(&self, declared: &mut Declared, namespace: &str) {
        for (source, value) in &self.0 {
            declared.set_secret(&Key::new(namespace, &source.secret), &source.key, value.expose_secret());
        }
    }

    /// Ours without proxies and without these secrets, under any name; then what a pod would get.
    pub fn agent_environment(
        &self,
        placeholders: impl Iterator<Item = String>,
        trust_folder: &str,
    ) -> BTreeMap<OsString, OsString> {
        let mut variables: BTreeMap<_, _> = env::vars_os().collect();
        variables.retain(|name, _| !PROXY_VARIABLES.iter().any(|proxy| name.eq_ignore_ascii_case(proxy)));
        variables.retain(|name, _| name != APPROVAL_WEBHOOK && !is_secret_variable(&name.to_string_lossy()));
        for (source, secret) in &self.0 {
            let secret = secret.expose_secret();
            let holds = |value: &OsString| memchr::memmem::find(value.as_encoded_bytes(), secret).is_some();
            variables.retain(|name, value| {
                *name != *source.variable && !(secret.len() >= SHORTEST_TELLING_SECRET && holds(value))
            });
        }
        let own_java_options = variables.remove(OsStr::new(JAVA_OPTIONS));
        variables.extend(placeholders.map(|name| (name.into(), PLACEHOLDER.into())));
        variables.extend(agent_env(trust_folder).into_iter().map(|(name, value)| (name.into(), value.into())));
        if let Some((own, ours)) = own_java_options.zip(variables.get_mut(OsStr::new(JAVA_OPTIONS))) {
            *ours = [own, std::mem::take(ours)].join(OsStr::new(" "));
        }
        variables
    }
}

/// A company's HTTP proxy, from a variable because its URL may hold a password.
pub fn egress_proxy() -> anyhow::Result<Option<CompanyProxy>> {
    let url = env::var(pod::env::EGRESS_PROXY).ok().filter(|url| !url.is_empty());
    url.map(|url| url.parse().map_err(anyhow::Error::msg)).transpose().context(pod::env::EGRESS_PROXY)
}

/// The URL that is told of each pending Approval.
pub fn approval_webhook() -> Option<Secret> {
    env::var(APPROVAL_WEBHOOK).ok().filter(|url| !url.is_empty()).map(|url| Secret::new(url.trim()))
}
