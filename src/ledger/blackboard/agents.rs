//! What an agent may do on the blackboard.

use std::sync::Arc;

use anyhow::anyhow;
use axum::{
    Json, Router,
    body::{Body, Bytes, to_bytes},
    extract::{DefaultBodyLimit, FromRequestParts, Path, State},
    routing::post,
};
use http::request::Parts;
use serde_json::Value;
use tokio::{sync::SemaphorePermit, time::timeout};

use super::{
    Blackboard, PATIENCE,
    store::{Change, Viewer},
};
use crate::{
    api::{Code, Refusal, SandboxContractSpec},
    ledger::routes::{Answer, answer, denied, failed, to_the_end},
    objects::Key,
    schema::{Catalog, LARGEST_ARTIFACT, Rejection, Violation, declared_schema, parse_artifact, printable, too_large},
    wire::{
        Caller, Sidecar,
        blackboard::{self, Artifact, ArtifactPath, ChangeId, Listed, Listing, Page, Trial},
    },
};

type Board = State<Arc<Blackboard>>;

/// A sidecar, with the contract that the ledger itself has found for it.
struct Agent {
    sidecar: Sidecar,
    contract: Arc<SandboxContractSpec>,
    change_id: Option<ChangeId>,
}

pub fn routes() -> Router<Arc<Blackboard>> {
    Router::new()
        .route(&format!("{}/{{*path}}", blackboard::WRITE), post(write))
        .route(blackboard::REMOVE, post(remove))
        .route(blackboard::READ, post(read))
        .route(blackboard::LIST, post(list))
        .route(blackboard::VALIDATE, post(validate))
        .layer(DefaultBodyLimit::max(3 * LARGEST_ARTIFACT))
}

async fn write(State(board): Board, agent: Agent, Path(path): Path<String>, body: Body) -> Answer<Listed> {
    let path = ArtifactPath::try_from(path)?;
    let _turn = board.turn().await?;
    let body = timeout(PATIENCE, to_bytes(body, LARGEST_ARTIFACT)).await.map_err(|late| failed(late.into()))?;
    let body = body.map_err(|_| too_large())?;
    let (change, quota) = (agent.change(), agent.contract.artifact_quota);
    let (schema, text) = match board.judge(&change.author, move |catalog| agent.admit(catalog, body)).await? {
        Ok(admitted) => admitted,
        Err(refusal) => return board.log.answer_or(&change, refusal).await.map_err(failed)?.map(Json),
    };
    let log = board.log.clone();
    to_the_end(async move { log.put_artifact(&change, quota, &path, schema, text).await }).await?.0.map(Json)
}

async fn remove(State(board): Board, agent: Agent, Json(path): Json<ArtifactPath>) -> Answer<()> {
    to_the_end(async move { board.log.remove_artifact(&agent.change(), &path).await }).await?.0.map(Json)
}

async fn read(State(board): Board, agent: Agent, Json(path): Json<ArtifactPath>) -> Answer<Artifact> {
    let artifact = board.log.artifact(&agent.sidecar.session.namespace, &path).await.map_err(failed)??;
    let Listed { schema, produced_by, .. } = &artifact.listed;
    if *produced_by != agent.sidecar.contract && !agent.contract.consumes.contains(schema) {
        return Err(agent.lacks("consume", schema, &agent.contract.consumes));
    }
    Ok(Json(artifact))
}

async fn list(State(board): Board, agent: Agent, Json(listing): Json<Listing>) -> Answer<Page<Listed>> {
    let viewer = Viewer { contract: &agent.sidecar.contract, consumes: &agent.contract.consumes };
    answer(board.log.list_artifacts(&agent.sidecar.session.namespace, Some(viewer), &listing).await)
}

async fn validate(State(board): Board, agent: Agent, Json(trial): Json<Trial>) -> Answer<Option<Rejection>> {
    let _turn = board.turn().await?;
    let check = move |catalog: &Catalog| catalog.read(trial.schema.as_deref(), trial.text.as_bytes()).err();
    board.judge(&agent.sidecar, check).await.map(Json)
}

impl Blackboard {
    async fn turn(&self) -> Result<SemaphorePermit<'_>, Refusal> {
        let turn = timeout(PATIENCE, self.checking.acquire()).await.ok().and_then(Result::ok);
        turn.ok_or_else(|| failed(anyhow!("too many artifacts are being checked at once")))
    }

    /// On a thread of its own, so that a large artifact holds up no record.
    async fn judge<T: Send + 'static>(
        &self,
        sidecar: &Sidecar,
        judge: impl FnOnce(&Catalog) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let publication = self.publication(&sidecar.session.namespace).await.map_err(failed)?;
        tokio::task::spawn_blocking(move || judge(&publication.catalog)).await.map_err(|error| failed(error.into()))
    }
}

impl Agent {
    fn change(&self) -> Change {
        Change { author: self.sidecar.clone(), id: self.change_id }
    }

    /// Gives the artifact's schema and text, if this agent may write it.
    fn admit(&self, catalog: &Catalog, body: Bytes) -> Result<(String, String), Refusal> {
        let artifact = parse_artifact(None, &body)?;
        let schema = declared_schema(&artifact)?;
        if catalog.source(schema).is_some() && !self.contract.produces.iter().any(|name| name == schema) {
            return Err(self.lacks("produce", schema, &self.contract.produces));
        }
        let outcome = catalog.check(None, &artifact);
        let mut rejection = outcome.err().unwrap_or(Rejection { schema: Some(schema.into()), violations: Vec::new() });
        if artifact.get("producedBy").is_some_and(|author| *author != self.sidecar.contract) {
            let problem = format!("must equal {}, the name of your contract", Value::from(&*self.sidecar.contract));
            rejection.violations.push(Violation { pointer: "#/producedBy".into(), problem });
        }
        if !rejection.violations.is_empty() {
            return Err(rejection.into());
        }
        Ok((schema.into(), String::from_utf8(body.into()).map_err(|error| failed(error.into()))?))
    }

    fn lacks(&self, verb: &str, schema: &str, listed: &[String]) -> Refusal {
        let listed = if listed.is_empty() { "nothing".into() } else { listed.join(", ") };
        let (contract, schema) = (&self.sidecar.contract, printable(schema));
        Refusal::new(Code::OutOfScope, format!("contract {contract} may not {verb} {schema}; it {verb}s {listed}"))
    }
}

impl FromRequestParts<Arc<Blackboard>> for Agent {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, board: &Arc<Blackboard>) -> Result<Self, Refusal> {
        let Some(Caller::Sidecar(sidecar)) = request.extensions.get() else {
            return Err(denied("only a sidecar may use the blackboard for an agent"));
        };
        board.until_fresh().await?;
        let entry = board.contracts.get(&Key::new(&sidecar.session.namespace, &sidecar.contract));
        let contract = entry.and_then(|entry| entry.value.clone().ok()).filter(|contract| {
            sidecar.service_account.as_ref().is_none_or(|account| contract.service_accounts.contains(account))
        });
        let missing = || format!("the ledger knows no contract {} for this pod", sidecar.contract);
        let contract = contract.ok_or_else(|| Refusal::new(Code::PolicyUnavailable, missing()))?;
        if contract.is_suspended() {
            return Err(Refusal::new(Code::SessionHalted, "the contract is suspended"));
        }
        let change_id = request.headers.get(blackboard::CHANGE_ID).map(|id| serde_json::from_slice(id.as_bytes()));
        let change_id = change_id.transpose().map_err(|_| Refusal::new(Code::InvalidRequest, "its id is malformed"))?;
        Ok(Self { sidecar: sidecar.clone(), contract, change_id })
    }
}
