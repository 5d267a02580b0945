//! The controller, the issuer and the ledger of one run. They have a thread to themselves, off the path of calls.

use std::path::Path;

use anyhow::Context;
use axum::Router;
use tokio::runtime::Handle;

use super::environment::approval_webhook;
use crate::{
    api::{AgentSession, SessionPod},
    capture::Listeners,
    controller::Controller,
    issuer::{self, Issuer},
    ledger::Ledger,
    objects::{
        Key, Objects, Selection,
        local::{Local, RunFolder, StateFolder},
    },
    sidecar::{self, Authority, Sidecar},
    upstream::{self, Upstreams},
    wire::{
        self, Caller, Client, Role, Spool,
        spool::{FLUSH, SPOOL_LIMIT},
    },
};

/// A run's spools: the sidecar's, and the one that the controller and the issuer share.
const SPOOLS: [&str; 2] = ["sidecar", "roles"];

pub struct Roles {
    /// The sidecar's.
    spool: Spool,
    session: wire::Sidecar,
    controller: Controller,
    issuer: Issuer,
    ledger: Ledger,
    ledger_routes: axum::Router,
    own_spool: Spool,
    run: RunFolder,
    upstream: upstream::Settings,
    runtime: Handle,
}

pub struct Config {
    pub state: StateFolder,
    pub run: RunFolder,
    /// The state folder's.
    pub ledger: Ledger,
    pub objects: Objects,
    pub contract: Key,
    pub pod: SessionPod,
    pub upstream: upstream::Settings,
}

impl Roles {
    /// Starts them on the runtime that this runs on, and begins the session.
    pub async fn start(
        Config { state, run, ledger, objects, contract, pod, upstream }: Config,
    ) -> anyhow::Result<Self> {
        let runtime = Handle::current();
        let [spool, own_spool] = SPOOLS.map(|name| open_spool(&run.spool().join(name)));
        let (spool, own_spool) = (spool?, own_spool?);
        let ledger_routes = ledger.router_with_blackboard(&objects);
        let controller = Controller::start(objects.clone(), own_spool.clone());
        controller.use_ledger(to_ledger(&ledger, Caller::Role(Role::Controller)));
        let issuer = start_issuer(objects, &ledger, own_spool.clone(), upstream.clone());
        controller.until_ready().await;
        let session = controller.begin_session(&contract.namespace, &contract.name, pod).await?;
        let session = wire::Sidecar { session, contract: contract.name, service_account: None };
        for (spool, writer) in [&spool, &own_spool].into_iter().zip(writers(&session)) {
            tokio::spawn(spool.clone().ship(to_ledger(&ledger, writer)));
        }
        if let Err(error) = ship_leftovers(&state, &ledger).await {
            tracing::warn!("can't recover the records of an earlier run: {error:#}");
        }
        Ok(Self { spool, session, controller, issuer, ledger, ledger_routes, own_spool, run, upstream, runtime })
    }

    /// Starts the session's sidecar on the caller's runtime.
    pub fn start_sidecar(&self, listeners: Listeners, authority: Authority) -> anyhow::Result<Sidecar> {
        Sidecar::start(sidecar::Config {
            listeners,
            authority,
            state_dir: self.run.sidecar(),
            spool: self.spool.clone(),
            controller: self.client(Role::Controller),
            issuer: self.client(Role::Issuer),
            ledger: self.client(Role::Ledger),
            upstream: Upstreams::new(self.upstream.clone()),
            search_domains: Vec::new(),
            ipv6_only: false,
        })
    }

    /// How the sidecar speaks to a role.
    pub fn client(&self, role: Role) -> Client {
        let router: Router = match role {
            Role::Controller => self.controller.router(),
            Role::Issuer => self.issuer.router(),
            Role::Ledger => self.ledger_routes.clone(),
        };
        Client::in_process(role, router, Caller::Sidecar(self.session.clone()), self.runtime.clone())
    }

    /// Ends the session once the sidecar has stopped, and waits until the ledger has every record.
    pub async fn finish(self) -> anyhow::Result<()> {
        let calls_are_in = self.spool.drain(FLUSH).await;
        self.controller.end_session(&self.session.session).await?;
        let all_is_in = self.own_spool.drain(FLUSH).await && calls_are_in;
        self.ledger.close().await;
        anyhow::ensure!(all_is_in, "some records are not in the ledger yet; the next run in this folder adds them");
        Ok(std::fs::remove_dir_all(self.run.spool())?)
    }
}

/// An issuer for a run that is over, and its spool.
pub async fn revive_issuer(
    state: &StateFolder,
    run: &RunFolder,
    objects: Objects,
    upstream: upstream::Settings,
) -> anyhow::Result<(Issuer, Spool)> {
    let (ledger, spool) = (Ledger::in_folder(state.path()).await?, open_spool(&run.spool().join(SPOOLS[1]))?);
    tokio::spawn(spool.clone().ship(to_ledger(&ledger, Caller::Role(Role::Controller))));
    Ok((start_issuer(objects, &ledger, spool.clone(), upstream), spool))
}

fn start_issuer(objects: Objects, ledger: &Ledger, spool: Spool, upstream: upstream::Settings) -> Issuer {
    let ledger = to_ledger(ledger, Caller::Role(Role::Issuer));
    Issuer::start(issuer::Config {
        objects,
        namespaces: None,
        ledger,
        spool,
        upstream,
        approval_webhook: approval_webhook(),
    })
}

/// A run that was killed leaves its last records in its spools.
async fn ship_leftovers(state: &StateFolder, ledger: &Ledger) -> anyhow::Result<()> {
    for run in state.runs()?.into_iter().filter(|run| run.spool().exists()) {
        let Some(_claim) = run.claim_if_over(state)? else { continue };
        let objects = Objects::new(Local::for_run(state.clone(), run.clone()));
        let Some(session) = objects.list::<AgentSession>(Selection::default()).await?.pop() else { continue };
        let (key, contract) = (Key::of(&session.metadata), session.spec.contract);
        for (name, writer) in
            SPOOLS.into_iter().zip(writers(&wire::Sidecar { session: key, contract, service_account: None }))
        {
            let spool = open_spool(&run.spool().join(name))?;
            tokio::select! {
                () = spool.clone().ship(to_ledger(ledger, writer)) => {}
                drained = spool.drain(FLUSH) => anyhow::ensure!(drained, "the ledger didn't take them"),
            }
        }
        std::fs::remove_dir_all(run.spool())?;
    }
    Ok(())
}

/// Who writes each of [`SPOOLS`].
fn writers(session: &wire::Sidecar) -> [Caller; 2] {
    [Caller::Sidecar(session.clone()), Caller::Role(Role::Controller)]
}

fn to_ledger(ledger: &Ledger, caller: Caller) -> Client {
    Client::in_process(Role::Ledger, ledger.router(), caller, Handle::current())
}

fn open_spool(folder: &Path) -> anyhow::Result<Spool> {
    Spool::open(folder, SPOOL_LIMIT).with_context(|| format!("can't open the spool in {}", folder.display()))
}
