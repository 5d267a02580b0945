//! Serves sidecars: the stream of their policy and state, and their reports.

use std::time::Duration;

use anyhow::anyhow;
use axum::{
    Extension, Json, Router,
    extract::State,
    response::Response,
    routing::{get, post},
};
use futures_util::{StreamExt, stream, stream::FuturesUnordered};
use serde_json::json;
use tokio::{
    sync::{broadcast, watch},
    time::{sleep, timeout},
};

use super::{
    Controller, Shared,
    sessions::{ATTEMPTS, has_ended, usable, whole},
};
use crate::{
    api::{AgentSession, Halt, Refusal, SandboxContractSpec},
    objects::{self, Error, Key, Part},
    schema::Sources,
    wire::{
        self, Caller, Role, Sidecar,
        session::{self, Policy, Report, Update},
    },
};

/// That are written at once. Each takes a connection to the API server.
pub const MOST_REPORTS: usize = 16;
/// How often a quiet stream looks whether the controller's own watches are stale.
const STALENESS_CHECK: Duration = Duration::from_secs(2);
/// A sidecar can be up a moment before its session is seen.
const SESSION_WAIT: Duration = Duration::from_secs(5);
/// Of each text in a halt, which holds an agent's words and is stored in an object.
const LONGEST_TEXT: usize = 1000;

pub fn router(controller: Controller) -> Router {
    Router::new().route(session::WATCH, get(follow)).route(session::REPORT, post(report)).with_state(controller)
}

async fn follow(
    State(controller): State<Controller>,
    Extension(caller): Extension<Caller>,
) -> Result<Response, Refusal> {
    let mut feed = Feed::new(controller, caller.sidecar()?.clone());
    let appears = async {
        while feed.state().is_none() {
            feed.change().await;
        }
    };
    timeout(SESSION_WAIT, appears).await.map_err(|_| {
        Role::Controller
            .unavailable()
            .because("the session is missing or has ended, or the controller's watch is stale")
    })?;
    Ok(wire::lines(stream::unfold(feed, async |mut feed| Some((feed.next().await?, feed)))))
}

async fn report(
    State(controller): State<Controller>,
    Extension(caller): Extension<Caller>,
    Json(report): Json<Report>,
) -> Result<Json<()>, Refusal> {
    let (shared, session) = (&controller.shared, &caller.sidecar()?.session);
    let stored = match report {
        Report::Enforcing(generation) => shared.note_generation(session, generation).await,
        Report::Saw(sighting) => shared.note_sighting(session, sighting).await,
        Report::Halted(halt) => shared.halt(session, halt).await,
    };
    stored.map(Json).map_err(|error| Role::Controller.unavailable().because(error))
}

struct Feed {
    controller: Controller,
    sidecar: Sidecar,
    contract: Key,
    session_changes: watch::Receiver<()>,
    contract_changes: watch::Receiver<()>,
    /// To the schemas, Skills and Actions, of only those kinds that the contract has a use for.
    other_changes: Vec<broadcast::Receiver<Key>>,
    sent_skills: Vec<crate::skill::Standing>,
    /// Their digests.
    sent_actions: Vec<String>,
    sent_state: Option<session::State>,
    sent_schemas: Sources,
    /// The contract's UID and generation, or why there was none.
    sent_policy: Option<Result<(Option<String>, i64), String>>,
}

impl Feed {
    fn new(controller: Controller, sidecar: Sidecar) -> Self {
        let contract = Key::new(&sidecar.session.namespace, &sidecar.contract);
        let session_changes = controller.shared.sessions.subscribe(&sidecar.session);
        let contract_changes = controller.shared.contracts.subscribe_to_spec(&contract);
        Self {
            other_changes: Vec::new(),
            sent_skills: Vec::new(),
            sent_actions: Vec::new(),
            controller,
            sidecar,
            sent_schemas: Sources::new(),
            contract,
            session_changes,
            contract_changes,
            sent_state: None,
            sent_policy: None,
        }
    }

    async fn next(&mut self) -> Option<Update> {
        loop {
            let state = self.state()?;
            if self.sent_state.replace(state.clone()).as_ref() != Some(&state) {
                return Some(Update::State(state));
            }
            if let Some(policy) = self.unsent_policy() {
                return Some(Update::Policy(policy));
            }
            self.change().await;
        }
    }

    async fn change(&mut self) {
        let namespace = &self.contract.namespace;
        let others = self.other_changes.iter_mut().map(|changes| change_in(namespace, changes));
        let mut others: FuturesUnordered<_> = others.collect();
        let staleness = async {
            sleep(STALENESS_CHECK).await;
            while self.sent_state.is_some() && self.controller.shared.is_fresh() {
                sleep(STALENESS_CHECK).await;
            }
        };
        tokio::select! {
            _ = self.session_changes.changed() => {}
            _ = self.contract_changes.changed() => {}
            Some(()) = others.next() => {}
            () = staleness => {}
        }
    }

    /// `None` when there is nothing true to tell.
    fn state(&self) -> Option<session::State> {
        let shared = &self.controller.shared;
        let entry = shared.sessions.get(&self.sidecar.session).filter(|_| shared.is_fresh())?;
        let session = entry.value.as_ref().ok()?;
        (!has_ended(session) && session.spec.contract == self.sidecar.contract).then(|| session::State {
            session: self.sidecar.session.name.clone(),
            halted: session.spec.halted,
            last_halt: session.spec.last_halt.clone(),
        })
    }

    fn unsent_policy(&mut self) -> Option<Result<Policy, String>> {
        let entry = self.controller.shared.contracts.get(&self.contract);
        let uid = entry.as_ref().and_then(|entry| entry.metadata.uid.clone());
        let generation = entry.as_ref().and_then(|entry| entry.metadata.generation).unwrap_or_default();
        let account = self.sidecar.service_account.as_deref();
        let compiled = usable(entry.as_ref(), &self.contract.name, account).map_err(|(_, message)| message);
        let version = compiled.clone().map(|_| (uid, generation));
        // Subscribed before they are read, so that no change is missed.
        self.other_changes = compiled.iter().flat_map(|it| self.controller.shared.changes_for(&it.spec)).collect();
        let named = compiled.as_ref().map(|compiled| compiled.spec.wire_schemas()).unwrap_or_default();
        let schemas = self.controller.shared.publication(&self.contract.namespace).needed_for(named);
        let has_other_schemas = std::mem::replace(&mut self.sent_schemas, schemas.clone()) != schemas;
        let bearing = |spec| self.controller.shared.skills.bearing_on(&self.contract.namespace, spec);
        let skills = compiled.as_ref().map(|compiled| bearing(&compiled.spec)).unwrap_or_default();
        let has_other_skills = std::mem::replace(&mut self.sent_skills, skills) != self.sent_skills;
        let listed = |spec| self.controller.shared.actions_of(&self.contract.namespace, spec);
        let actions = compiled.as_ref().map(|compiled| listed(&compiled.spec)).unwrap_or_default();
        let digests = actions.iter().map(|action| action.digest.clone()).collect();
        let has_other_actions = std::mem::replace(&mut self.sent_actions, digests) != self.sent_actions;
        (self.sent_policy.replace(version.clone()) != Some(version)
            || has_other_schemas
            || has_other_skills
            || has_other_actions)
            .then(|| {
                compiled.map(|compiled| Policy {
                    contract: self.contract.name.clone(),
                    generation,
                    spec: json!(compiled.spec),
                    actions: actions.iter().map(|action| json!(action.spec)).collect(),
                    skills: self.sent_skills.iter().map(|skill| json!(skill)).collect(),
                    schemas,
                })
            })
    }
}

impl Shared {
    fn changes_for(&self, contract: &SandboxContractSpec) -> impl Iterator<Item = broadcast::Receiver<Key>> + use<> {
        let schemas = (!contract.wire_schemas().is_empty()).then(|| self.schemas.mirror.changes());
        let skills = contract.may_call_tools().then(|| self.skills.mirror.changes());
        let actions = (!contract.actions.is_empty()).then(|| self.actions.changes());
        [schemas, skills, actions].into_iter().flatten()
    }

    async fn note_generation(&self, session: &Key, generation: i64) -> objects::Result<()> {
        let known = self.sessions.get(session);
        let known = known.as_ref().and_then(|entry| entry.value.as_ref().ok()?.status.as_ref()?.contract_generation);
        if known != Some(generation) {
            let _turn = self.reporting.acquire().await;
            let patch = json!({"status": {"contractGeneration": generation}});
            self.objects.patch::<AgentSession>(session, Part::Status, patch).await?;
        }
        Ok(())
    }

    /// Reads the session itself and not the mirror, so that a repeated report never undoes a resume.
    pub(super) async fn halt(&self, key: &Key, halt: Halt) -> objects::Result<()> {
        let halt = Halt { id: tidy(halt.id), reason: tidy(halt.reason), call: halt.call.map(tidy), ..halt };
        for _ in 0..ATTEMPTS {
            let session: AgentSession = self.objects.get(key).await?;
            if session.spec.last_halt.is_some_and(|last| last.id == halt.id) {
                return Ok(());
            }
            let patch = json!({
                "metadata": {"resourceVersion": session.metadata.resource_version},
                "spec": {"halted": true, "lastHalt": whole(&halt)},
            });
            match self.objects.patch::<AgentSession>(key, Part::Object, patch).await {
                Err(Error::Conflict(_)) => {}
                patched => return patched.map(drop),
            }
        }
        Err(anyhow!("session {key} keeps changing, so its halt was not written").into())
    }
}

/// A receiver that lags may have missed one.
async fn change_in(namespace: &str, changes: &mut broadcast::Receiver<Key>) {
    while changes.recv().await.is_ok_and(|key| key.namespace != namespace) {}
}

fn tidy(text: String) -> String {
    text.chars().take(LONGEST_TEXT).map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}
