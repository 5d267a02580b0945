//! A Credential for each secret that the agent brought to a host, granted for the calls that had it.

use super::{AWS_SCHEME, Brought, Draft, LONGEST_SLUG};
use crate::{
    api::{CredentialSpec, Grant, Inject, SecretKey, Source, slug},
    policy::{Host, parse_header_name},
};

const KEY: &str = "token";
/// The variables that a skill's usual clients read, for where the record names none.
const USUAL_VARIABLES: [(&str, &str); 6] = [
    ("anthropic", "ANTHROPIC_API_KEY"),
    ("gemini", "GEMINI_API_KEY"),
    ("github-read", "GH_TOKEN"),
    ("gitlab-read", "GITLAB_TOKEN"),
    ("openai", "OPENAI_API_KEY"),
    ("slack-read", "SLACK_BOT_TOKEN"),
];

pub(super) struct Drafted {
    pub name: String,
    pub spec: CredentialSpec,
    pub note: String,
    host: Host,
    brought: Brought,
}

impl Draft {
    /// The flags that give `postern run` each Credential's secret.
    pub fn secret_flags(&self) -> Vec<String> {
        self.credentials.iter().map(Drafted::flag).collect()
    }

    /// Gives the Credential's name. What no Credential can stand in for is added to `note`.
    pub(super) fn grant(
        &mut self,
        host: &Host,
        brought: Option<&Brought>,
        grant: Grant,
        note: &mut String,
    ) -> Option<String> {
        let brought = brought?;
        let inject = brought.inject().inspect_err(|why| *note += &format!(" TODO: {why}")).ok()?;
        let known = self.credentials.iter().position(|it| it.host == *host && it.brought == *brought);
        let position = known.unwrap_or_else(|| {
            let drafted = self.credential(host, brought, inject, &grant);
            self.credentials.push(drafted);
            self.credentials.len() - 1
        });
        let credential = &mut self.credentials[position];
        credential.spec.grants.push(Grant { contracts: vec![self.name.clone()], ..grant });
        Some(credential.name.clone())
    }

    fn credential(&mut self, host: &Host, brought: &Brought, inject: Inject, grant: &Grant) -> Drafted {
        // With the contract's name in it, and the host unless that is the skill's own. So no host that the agent chose
        // gets a Secret that is there already, and no Credential of someone else's is replaced.
        let service = grant.skill.as_deref().filter(|_| grant.host.is_empty()).unwrap_or(host.as_str());
        let name = self.credential_names.take(&format!("{}-{}", self.name, slug(service, LONGEST_SLUG)));
        let is_variable =
            |name: &&String| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let mut placeholder_env: Vec<_> = brought.variables.iter().filter(is_variable).cloned().collect();
        if placeholder_env.is_empty() {
            let usual = USUAL_VARIABLES.iter().filter(|(known, _)| *known == service);
            placeholder_env.extend(usual.map(|(_, variable)| variable.to_string()));
        }
        let mut note = format!(
            "The agent sent its own credential to {host}, in {}{}. Move that into the Secret {name}, under {KEY}.",
            brought.header, brought.parameter
        );
        if placeholder_env.is_empty() {
            note += " TODO: if the agent reads it from a variable, list that in placeholderEnv.";
        }
        if matches!(inject, Inject::Basic { .. }) && brought.username.is_empty() {
            note += " TODO: set the username, which is not recorded.";
        }
        if !brought.also.is_empty() {
            note += &format!(" TODO: it also sent {}, which enforce removes.", brought.also);
        }
        let source = Source::Secret(SecretKey { name: name.clone(), key: KEY.into() });
        let spec = CredentialSpec { source, inject, placeholder_env, grants: Vec::new(), revoked: None };
        Drafted { name, spec, note, host: host.clone(), brought: brought.clone() }
    }
}

impl Drafted {
    fn flag(&self) -> String {
        let variable = self.spec.placeholder_env.first().map_or("VARIABLE", String::as_str);
        format!("--secret-env {}/{KEY}={variable}", self.name)
    }
}

impl Brought {
    /// The first that a Credential can stand in for, or else the first.
    pub(super) fn keep_better(kept: &mut Option<Self>, other: Option<&Self>) {
        if other.is_some_and(|other| kept.as_ref().is_none_or(|kept| kept.inject().is_err() && other.inject().is_ok()))
        {
            *kept = other.cloned();
        }
    }

    fn inject(&self) -> Result<Inject, &'static str> {
        let header = |prefix| Inject::Header { name: self.header.clone(), prefix };
        Ok(match self.scheme.as_str() {
            _ if !self.parameter.is_empty() => Inject::Query { name: self.parameter.clone() },
            _ if self.header == "cookie" => {
                return Err(
                    "these calls had a cookie, which enforce removes; if they need it, use keepAgentCredentials.",
                );
            }
            _ if parse_header_name(&self.header).is_err() => return Err("these calls had a credential; add one."),
            AWS_SCHEME => return Err("these calls were signed for AWS; add a Credential with `inject: {sigv4}`."),
            "Bearer" if self.header == "authorization" => Inject::Bearer {},
            "Basic" if self.header == "authorization" => {
                let is_known = !self.username.is_empty() && !self.username.contains(':');
                Inject::Basic { username: if is_known { self.username.clone() } else { "USERNAME".into() } }
            }
            scheme if !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
                header(format!("{scheme} "))
            }
            _ => header(String::new()),
        })
    }
}
