//! The controller: streams each contract to its sidecars, and keeps the status of contracts and sessions.
//!
//! That much works on any store. [`cluster`] adds what only Kubernetes needs.

mod actions;
pub mod cluster;
pub mod collector;
mod contracts;
mod detection;
mod feed;
mod meters;
mod notes;
mod queue;
mod schemas;
mod sessions;
mod skills;
#[cfg(test)]
mod tests;
mod told;

use std::sync::Arc;

use axum::Router;
use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use self::{contracts::Compiled, notes::Notes, told::Told};
use crate::{
    api::{AgentSession, Credential, SessionPod},
    objects::{self, Index, Key, Mirror, Objects, Selection, schemas::Schemas},
    wire::spool::Spool,
};

/// Its tasks end when the last clone is dropped.
#[derive(Clone)]
pub struct Controller {
    shared: Arc<Shared>,
    _reconciler: Arc<AbortOnDropHandle<()>>,
}

struct Shared {
    objects: Objects,
    spool: Spool,
    notes: Notes,
    contracts: Mirror<Compiled>,
    contracts_by_credential: Index<Compiled>,
    credentials: Mirror<Credential>,
    sessions: Mirror<AgentSession>,
    sessions_by_contract: Index<AgentSession>,
    /// The sessions that have ever been halted, by their Job's UID.
    halted_by_job: Index<AgentSession>,
    skills: skills::Skills,
    actions: Mirror<actions::Known>,
    schemas: Schemas,
    told: Told,
    /// For sidecars' reports of a generation, which come all at once after an edit.
    reporting: Semaphore,
}

impl Controller {
    pub fn start(objects: Objects, spool: Spool) -> Self {
        let notes = Notes::new(spool.clone(), objects.leader().clone());
        let contracts = contracts::mirror(&objects, notes.clone());
        let credentials = objects.mirror(Selection::default(), Ok);
        let sessions = objects.mirror(Selection::default(), |session: AgentSession| Ok(session.unlabelled()));
        let schemas = Schemas::follow(&objects);
        let skills = skills::Skills::follow(&objects);
        let (actions, told) = (actions::mirror(&objects, notes.clone()), Told::default());
        let shared = Arc::new(Shared {
            objects,
            actions,
            skills,
            schemas,
            spool,
            notes,
            told,
            reporting: Semaphore::new(feed::MOST_REPORTS),
            contracts_by_credential: contracts.index(|compiled| compiled.spec.credentials().collect()),
            sessions_by_contract: sessions.index(|session| vec![&session.spec.contract]),
            halted_by_job: sessions.index(sessions::job_if_ever_halted),
            contracts,
            credentials,
            sessions,
        });
        let reconciler = tokio::spawn(shared.clone().reconcile());
        Self { shared, _reconciler: Arc::new(AbortOnDropHandle::new(reconciler)) }
    }

    /// Serves [`wire::session`](crate::wire::session).
    pub fn router(&self) -> Router {
        feed::router(self.clone())
    }

    /// Where Skills' reputations come from. Without it, they stay as they are.
    pub fn use_ledger(&self, ledger: crate::wire::Client) {
        self.shared.skills.ledger.get_or_init(|| ledger);
    }

    pub fn is_ready(&self) -> bool {
        self.shared.is_fresh()
    }

    pub async fn until_ready(&self) {
        self.shared.until_fresh().await;
    }

    /// Makes the pod's session, unless it exists. It starts halted if another pod of its Job is.
    pub async fn begin_session(&self, namespace: &str, contract: &str, pod: SessionPod) -> objects::Result<Key> {
        self.shared.begin_session(namespace, contract, pod).await
    }

    /// Ends the session. Every record that it still owes is in the spool when this returns.
    pub async fn end_session(&self, session: &Key) -> objects::Result<()> {
        self.shared.end_session(session).await
    }
}

impl Shared {
    fn is_fresh(&self) -> bool {
        self.schemas.mirror.is_fresh()
            && self.contracts.is_fresh()
            && self.credentials.is_fresh()
            && self.sessions.is_fresh()
            && self.skills.is_fresh()
            && self.actions.is_fresh()
    }

    async fn until_fresh(&self) {
        self.contracts.until_fresh().await;
        self.credentials.until_fresh().await;
        self.sessions.until_fresh().await;
        self.skills.until_fresh().await;
        self.actions.until_fresh().await;
        self.schemas.mirror.until_fresh().await;
    }

    async fn reconcile(self: Arc<Self>) {
        self.until_fresh().await;
        let of_sessions = queue::changes(&self.sessions).flat_map(|key| stream::iter(self.contract_of(&key)));
        let credentials = || queue::comings_and_goings(&self.credentials);
        let of_credentials = credentials().flat_map(|key| stream::iter(self.contracts_naming(&key)));
        let contracts = stream::select(queue::changes(&self.contracts), stream::select(of_sessions, of_credentials));
        let of_schemas = || queue::changes(&self.schemas.mirror).map(|key| key.namespace);
        let namespaces = stream::select(of_schemas(), queue::changes(&self.skills.mirror).map(|key| key.namespace));
        let namespaces = stream::select(namespaces, queue::changes(&self.actions).map(|key| key.namespace));
        let of_actions = stream::select(queue::changes(&self.actions), credentials()).map(|key| key.namespace);
        let of_contracts = queue::changes(&self.contracts).flat_map(|key| stream::iter(self.sessions_under(&key)));
        let sessions = stream::select(queue::changes(&self.sessions), of_contracts);
        let leader = self.objects.leader();
        tokio::join!(
            self.notes.run(),
            queue::drive("actions", leader, of_actions, |namespace| self.reconcile_actions(namespace)),
            self.reconcile_all_skills(),
            queue::drive("contracts", leader, namespaces, |namespace| self.reconcile_contracts(namespace)),
            queue::drive("contract", leader, contracts, |key| self.reconcile_contract(key)),
            queue::drive("schemas", leader, of_schemas(), |namespace| self.reconcile_schemas(namespace)),
            queue::drive("session", leader, sessions, |key| self.reconcile_session(key)),
        );
    }
}
