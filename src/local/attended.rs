//! The roles without a sandbox, for a command that a person attends: a drill, a test, a proxy or a rollback.

use std::{fs::File, path::PathBuf};

use anyhow::{Context, ensure};

use super::{
    declared::Declared,
    environment::{EnvironmentSecrets, SecretVariable},
    files::Files,
    reload::{Loaded, Reloader},
    roles::{self, Roles},
    state_folder, trust_bundle,
};
use crate::{
    api::{SessionPod, random_id, session_name},
    capture::Listeners,
    issuer::Issuer,
    ledger::Ledger,
    objects::{
        Key, Objects,
        local::{Local, StateFolder},
    },
    sidecar::{Authority, Sidecar},
    upstream::{self, public_roots},
    wire::{Client, Role, Spool, spool::FLUSH},
};

pub struct Inputs {
    pub files: Vec<PathBuf>,
    pub secret_variables: Vec<SecretVariable>,
    pub upstream: upstream::Settings,
}

/// A new session that captures nothing. Its calls come from the command itself, or from a proxy's clients.
pub struct Unconfined {
    pub session: Key,
    pub objects: Objects,
    pub sidecar: Sidecar,
    pub state: StateFolder,
    pub(super) trust_bundle: String,
    /// The `placeholderEnv` of the contract's Credentials.
    pub(super) placeholders: Vec<String>,
    /// For a session that lasts long enough to need it.
    pub(super) reloader: Option<Reloader>,
    roles: Roles,
    _alive: File,
}

/// The issuer of a run that is over.
pub struct Revived {
    pub objects: Objects,
    spool: Spool,
    _issuer: Issuer,
    _claim: File,
}

impl Unconfined {
    /// The session is named after `name`.
    pub async fn start(
        name: &str,
        inputs: Inputs,
        contract: Option<&str>,
        state: Option<PathBuf>,
    ) -> anyhow::Result<Self> {
        let (files, secrets) = (Files::open(&inputs.files)?, EnvironmentSecrets::read(inputs.secret_variables)?);
        let (loaded, contract, _) = Loaded::new(files, secrets, contract)?;
        let placeholders = loaded.declared.placeholders_of(&contract);
        let contract = loaded.contract.clone();
        let pod = SessionPod { name: name.into(), uid: random_id(), ..SessionPod::default() };
        let session = Key::new(&contract.namespace, session_name(&pod.name, &pod.uid));
        let (state, _) = state_folder(state.as_deref(), &session.name)?;
        let (run, alive) = state.begin_run(&session.name)?;
        let reloader = Reloader::new(loaded, &state, &run)?;
        let (objects, reloader, upstream) = (reloader.objects(), Some(reloader), inputs.upstream);
        let ledger = Ledger::in_folder(state.path()).await?;
        let config =
            roles::Config { state: state.clone(), run, ledger, objects: objects.clone(), contract, pod, upstream };
        let roles = Roles::start(config).await?;
        let authority = Authority::ephemeral()?;
        let trust_bundle = trust_bundle(&authority, &public_roots());
        let sidecar = roles.start_sidecar(Listeners::default(), authority)?;
        sidecar.until_started().await;
        Ok(Self { session, objects, sidecar, state, trust_bundle, placeholders, reloader, roles, _alive: alive })
    }

    pub fn issuer(&self) -> Client {
        self.roles.client(Role::Issuer)
    }

    pub async fn finish(self) -> anyhow::Result<()> {
        self.sidecar.shutdown().await;
        self.roles.finish().await
    }
}

impl Revived {
    pub async fn start(state: StateFolder, session: &Key, inputs: Inputs) -> anyhow::Result<Self> {
        let run = state.run(&session.name);
        let claim = run.claim_if_over(&state)?.context("another command is at work on this session; try again")?;
        let (mut declared, _) = Declared::parse(&Files::open(&inputs.files)?.read()?)?;
        EnvironmentSecrets::read(inputs.secret_variables)?.add_to(&mut declared, &session.namespace);
        let store = Local::for_run(state.clone(), run.clone());
        store.declare(declared.into_objects())?;
        let objects = Objects::new(store);
        let (issuer, spool) = roles::revive_issuer(&state, &run, objects.clone(), inputs.upstream).await?;
        Ok(Self { objects, spool, _issuer: issuer, _claim: claim })
    }

    pub async fn finish(self) -> anyhow::Result<()> {
        ensure!(self.spool.drain(FLUSH).await, "some records are not in the ledger yet; the next run here adds them");
        Ok(())
    }
}
