//! The blackboard. The ledger reads contracts and schemas for itself, and takes only its identity from a sidecar.

mod agents;
mod published;
mod readers;
mod store;

use std::{sync::Arc, time::Duration};

use axum::{Extension, Router, middleware};
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::task::AbortOnDropHandle;

pub(super) use self::readers::routes as reader_routes;
use super::{Ledger, Log, contact::refuse_when_lost};
use crate::{
    api::{Code, Refusal, SandboxContract, SandboxContractSpec},
    objects::{Mirror, Objects, Selection, schemas::Schemas},
};

/// How many artifacts may be in memory to be checked.
const MOST_CHECKS: usize = 8;
/// How long a request waits for a turn, or for a watch to catch up.
const PATIENCE: Duration = Duration::from_secs(5);

struct Blackboard {
    log: Arc<Log>,
    contracts: Mirror<Arc<SandboxContractSpec>>,
    schemas: Schemas,
    checking: Semaphore,
}

impl Ledger {
    /// [`Self::router`], and the routes by which agents use the blackboard under the contracts in `objects`.
    pub fn router_with_blackboard(&self, objects: &Objects) -> Router {
        let without_rules =
            |contract: SandboxContract| Ok(SandboxContractSpec { rules: Vec::new(), ..contract.spec }.into());
        let board = Arc::new(Blackboard {
            log: self.log.clone(),
            contracts: objects.mirror(Selection::default(), without_rules),
            schemas: Schemas::follow(objects),
            checking: Semaphore::new(MOST_CHECKS),
        });
        let publisher = Arc::new(AbortOnDropHandle::new(tokio::spawn(board.clone().keep_publishing())));
        let own = agents::routes().merge(published::routes()).layer(Extension(publisher)).with_state(board);
        self.router().merge(own).layer(middleware::from_fn_with_state(self.log.clone(), refuse_when_lost))
    }
}

impl Blackboard {
    async fn until_fresh(&self) -> Result<(), Refusal> {
        let fresh = async { tokio::join!(self.contracts.until_fresh(), self.schemas.mirror.until_fresh()) };
        let stale =
            |_| Refusal::new(Code::PolicyUnavailable, "the ledger can't see the contracts now; try again shortly");
        timeout(PATIENCE, fresh).await.map(drop).map_err(stale)
    }
}
