//! Where secrets come from: one module for each kind of source.

mod asker;
mod aws;
mod fault;
mod github;
mod http;
mod jwt;
mod leases;
mod oauth;
mod refresh;
mod renewal;
mod secrets;
#[cfg(test)]
mod tests;
mod vault;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use tokio::sync::{broadcast, watch};

use self::{
    asker::Asker,
    fault::{CONDITION, Fault, Reason},
    leases::Leases,
    renewal::Renewal,
    secrets::{Missing, Secrets},
};
use super::view::{Held, denied};
use crate::{
    api::{CredentialSpec, Inject, Refusal, Source, digest_of},
    objects::{Key, Objects, status::Check},
    sync::lock,
    upstream::Upstreams,
    wire::{Secret, issue::Material},
};

pub(super) struct Sources {
    secrets: Arc<Secrets>,
    objects: Objects,
    upstreams: Upstreams,
    /// Each with the digest of the spec and the Secrets' values that it is for.
    renewals: Mutex<HashMap<Key, (String, Renewal)>>,
    leases: Arc<Leases>,
    /// How the last request to a provider ended, until the Credential's status says so.
    news: Arc<Mutex<HashMap<Key, Option<Fault>>>>,
    announce: broadcast::Sender<Key>,
}

pub(super) struct Fetched {
    pub material: Material,
    /// `None` if it doesn't expire.
    pub valid_for: Option<Duration>,
}

/// A secret as the issuer holds it.
#[derive(Clone)]
enum Obtained {
    Token(Secret),
    Aws(aws::Keys),
    Certificate { chain: Secret, key: Secret },
}

/// What a source gave, and how long that lasts from when it was asked.
struct Minted {
    secret: Obtained,
    life: Duration,
}

impl Sources {
    pub fn new(objects: &Objects, namespaces: Option<Vec<String>>, upstreams: Upstreams) -> Self {
        Self {
            secrets: Arc::new(Secrets::new(objects, namespaces)),
            objects: objects.clone(),
            upstreams,
            renewals: Mutex::default(),
            leases: Arc::default(),
            news: Arc::default(),
            announce: broadcast::Sender::new(64),
        }
    }

    /// No more of the secret than this presentation needs.
    pub async fn fetch(&self, held: &Held, inject: &Inject) -> Result<Fetched, Refusal> {
        let (name, source) = (&held.key.name, &held.grants.spec().source);
        let inputs = self.inputs(held).map_err(|missing| missing.refusal(name))?;
        let (secret, valid_for) = if source.endpoint().is_some() || source.service_account().is_some() {
            let renewal = self.renewal(held, digest_of(&(&held.edition, inputs)));
            let (asker, grants) = (Asker { refused: renewal.doubted(), ..self.asker(held) }, held.grants.clone());
            let minting = || async move { mint(&asker, grants.spec()).await };
            renewal.get(minting, self.teller(held.key.clone())).await.map(|(secret, left)| (secret, Some(left)))
        } else {
            mint(&self.asker(held), held.grants.spec()).await.map(|minted| (minted.secret, None))
        }
        .map_err(|fault| fault.refusal(name))?;
        let material = match (secret, inject) {
            (Obtained::Token(token), _) => Material::Token(token),
            (Obtained::Certificate { chain, key }, _) => Material::Certificate { chain, key },
            (Obtained::Aws(keys), Inject::Sigv4(scope)) => Material::Aws(keys.derive(scope, jiff::Timestamp::now())),
            (Obtained::Aws(_), _) => return Err(denied(format!("credential {name} can only be presented as sigv4"))),
        };
        Ok(Fetched { material, valid_for })
    }

    /// A sidecar says that an upstream answered 401 to the token with this digest.
    pub fn doubt(&self, credential: &Key, digest: &str) {
        if let Some((_, renewal)) = lock(&self.renewals).get(credential) {
            renewal.doubt(digest);
        }
    }

    /// Changes whenever what was issued must be withdrawn. Replicas agree on it.
    pub fn version(&self, held: &Held) -> String {
        let secrets: Vec<_> = secret_keys(held).map(|key| self.secrets.version(&key)).collect();
        digest_of(&(&held.edition, secrets))
    }

    /// Wakes when [`Self::version`] may have changed, other than by an edit of the Credential.
    pub fn subscribe(&self, held: &Held) -> Vec<watch::Receiver<()>> {
        secret_keys(held).filter_map(|key| self.secrets.subscribe(&key)).collect()
    }

    /// Wakes when any Credential's conditions may have changed.
    pub fn changes(&self) -> Vec<broadcast::Receiver<Key>> {
        self.secrets.changes().into_iter().chain([self.announce.subscribe()]).collect()
    }

    /// `None` while that can't be told. `written` is what the status says about this generation.
    pub fn conditions(&self, held: &Held, written: &[Condition]) -> Option<Vec<Check>> {
        let resolved = self.inputs(held).map_or_else(|missing| missing.condition().map(Err), |_| Some(Ok(())))?;
        let written = written.iter().find(|condition| condition.type_ == CONDITION);
        let written = written.and_then(|condition| Some(Reason::named(&condition.reason)?.fault(&condition.message)));
        // A replica speaks only when it has news, or two that had fared differently would overwrite each other for ever.
        let mut news = lock(&self.news);
        if news.get(&held.key) == Some(&written) {
            news.remove(&held.key);
        }
        let fault = news.get(&held.key).cloned().unwrap_or(written);
        let fault = fault.map(|fault| Check::fault(CONDITION, fault.reason.name(), fault.message));
        Some([Check::resolved(resolved)].into_iter().chain(fault).collect())
    }

    /// Whether this replica has heard from the provider what the status doesn't say yet.
    pub fn has_news(&self, credential: &Key) -> bool {
        lock(&self.news).contains_key(credential)
    }

    /// The Credentials for which anything is kept.
    pub fn known(&self) -> Vec<Key> {
        let mut known = self.leases.credentials();
        known.extend(lock(&self.renewals).keys().cloned());
        known.extend(lock(&self.news).keys().cloned());
        known
    }

    /// Drops what is kept for the Credential, and revokes its leases.
    pub fn forget(&self, credential: &Key) {
        lock(&self.renewals).remove(credential);
        lock(&self.news).remove(credential);
        self.leases.revoke(credential);
    }

    /// The values that the source reads from Secrets.
    fn inputs(&self, held: &Held) -> Result<Vec<Secret>, Missing> {
        self.secrets.bound(&held.key.namespace)?;
        let keys = held.grants.spec().source.secret_keys();
        keys.into_iter().map(|key| self.secrets.text(&held.key.namespace, key)).collect()
    }

    fn renewal(&self, held: &Held, basis: String) -> Renewal {
        let mut renewals = lock(&self.renewals);
        let entry = renewals.entry(held.key.clone()).or_default();
        if entry.0 != basis {
            *entry = (basis, entry.1.successor());
        }
        entry.1.clone()
    }

    fn teller(&self, credential: Key) -> impl FnOnce(Option<Fault>) + use<> {
        let (news, announce) = (self.news.clone(), self.announce.clone());
        move |fault| {
            fault.iter().for_each(|fault| tracing::info!("{credential} can't be issued: {}", fault.message));
            lock(&news).insert(credential.clone(), fault);
            let _ = announce.send(credential);
        }
    }

    fn asker(&self, held: &Held) -> Asker {
        let (secrets, objects, upstreams) = (self.secrets.clone(), self.objects.clone(), self.upstreams.clone());
        Asker { credential: held.key.clone(), secrets, objects, upstreams, leases: self.leases.clone(), refused: None }
    }
}

impl Minted {
    fn token(token: Secret, life: Duration) -> Self {
        Self { secret: Obtained::Token(token), life }
    }
}

async fn mint(asker: &Asker, spec: &CredentialSpec) -> Result<Minted, Fault> {
    let lasting = |secret| Ok(Minted { secret, life: Duration::MAX });
    match &spec.source {
        Source::Secret(key) => lasting(Obtained::Token(asker.secret(key)?)),
        Source::Aws(keys) => lasting(Obtained::Aws(aws::Keys {
            id: asker.secret(&keys.access_key_id)?,
            secret: asker.secret(&keys.secret_access_key)?,
            session_token: keys.session_token.as_ref().map(|key| asker.secret(key)).transpose()?,
        })),
        Source::ClientCertificate(pair) => lasting(Obtained::Certificate {
            chain: asker.secret(&pair.certificate)?,
            key: asker.secret(&pair.private_key)?,
        }),
        Source::Oauth2(oauth) => Box::pin(oauth::mint(asker, oauth)).await,
        Source::GithubApp(app) => Box::pin(github::mint(asker, app)).await,
        Source::Vault(vault) => Box::pin(vault::mint(asker, vault, spec.inject.form())).await,
        Source::AwsWebIdentity(role) => Box::pin(aws::assume_role(asker, role)).await,
        Source::ServiceAccountToken(account) => {
            Box::pin(asker.account_token(account)).await.map(|(token, life)| Minted::token(token, life))
        }
    }
}

fn secret_keys(held: &Held) -> impl Iterator<Item = Key> {
    held.grants.spec().source.secrets().into_iter().map(|name| Key::new(&held.key.namespace, name))
}
