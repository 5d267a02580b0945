//! The agent's own API, at `POSTERN_URL`.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use axum::{
    Extension, Json, Router,
    body::Body,
    extract::{Path, RawQuery},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http::Request;
use serde_json::{Value, json};
use tower::ServiceExt;

use super::{Shared, actions, mcp};
use crate::{
    api::{ApprovalMode, Class, Code, Period, Refusal, Rule, SkillMode},
    call::{Refused, RequestId},
    policy::{Call, narrow::query_pairs},
    schema::read_json,
    wire::issue::{self, Filing, PlanQuery, PlanStatus},
};

const LARGEST_BODY: usize = 1 << 20;
const LONGEST_WAIT: Duration = Duration::from_secs(300);

static ROUTES: LazyLock<Router> = LazyLock::new(|| {
    let unknown = async || {
        Failure::from(Refusal::new(Code::InvalidRequest, "no such route or method; start with GET /v1/contract"))
    };
    Router::new()
        .route("/v1/contract", get(async |Extension(shared): Sidecar| reply(describe_contract(&shared))))
        .route("/v1/attestations", post(post_attestation))
        .route("/v1/plans/{id}", get(get_plan))
        .merge(super::artifacts::routes())
        .fallback(unknown)
        .method_not_allowed_fallback(unknown)
});

pub(super) type Sidecar = Extension<Arc<Shared>>;

/// A handler's refusal, on its way to being recorded and rendered like any other.
pub(super) struct Failure(Refusal);

pub(super) async fn route(shared: &Arc<Shared>, call: Call, request: Request<Body>) -> Result<Response, Refused> {
    let (head, body) = request.into_parts();
    let request = match shared.gateway.buffer(&head.headers, body).await {
        Ok(body) => Request::from_parts(head, body),
        Err(refusal) => return Err(Box::pin(shared.gateway.reject(call, refusal)).await),
    };
    if let Some(tool) = actions::tool(&call) {
        return actions::answer(shared, &call, tool, request.into_body()).await;
    }
    if call.path() == mcp::PATH {
        return Ok(Box::pin(mcp::answer(shared, &call, request)).await);
    }
    match Box::pin(answer(shared, request)).await {
        Ok(response) => Ok(response),
        Err(refusal) => Err(Box::pin(shared.gateway.reject(call, refusal)).await),
    }
}

async fn answer(shared: &Arc<Shared>, mut request: Request<Body>) -> Result<Response, Refusal> {
    shared.standing.policy()?;
    request.extensions_mut().insert(shared.clone());
    let Ok(mut response) = ROUTES.clone().oneshot(request).await;
    response.extensions_mut().remove::<Refusal>().map_or(Ok(response), Err)
}

/// What the agent may do, without the operator's networks and certificates.
pub(super) fn describe_contract(shared: &Shared) -> Result<Value, Refusal> {
    let policy = shared.standing.policy()?;
    let (contract, spec) = (&policy.contract, policy.contract.spec());
    let shown = |rule: &Rule| {
        let compiled = contract.rule(&rule.name);
        let approval = match compiled.map(|rule| (contract.owners_mode(rule), rule.approval)) {
            Some((SkillMode::Block, _)) => return None,
            Some((SkillMode::Quarantine, _)) => ApprovalMode::Always,
            Some((SkillMode::Allow, approval)) => approval,
            None => ApprovalMode::default(),
        };
        let class = compiled.map(|rule| rule.class);
        Some(Rule { networks: Vec::new(), ca_bundle: None, class, approval, ..rule.clone() })
    };
    let of_skills = contract.rules().iter().filter(|rule| rule.skill.is_some()).map(|rule| &rule.spec);
    Ok(json!({
        "contract": policy.name,
        "digest": contract.digest(),
        "session": shared.session.name(),
        "mode": spec.mode,
        "onViolation": spec.on_violation,
        "rates": Class::ALL.map(|class| (class.name().to_owned(), json!(spec.rates.of(class)))).into_iter().collect::<Value>(),
        "rules": spec.rules.iter().chain(of_skills).filter_map(shown).collect::<Vec<_>>(),
        "actions": contract.actions().map(|action| action.describe()).collect::<Vec<_>>(),
        "tolerate": spec.tolerate,
        "produces": spec.produces,
        "consumes": spec.consumes,
        "artifactQuota": spec.artifact_quota,
        "schemaGeneration": crate::schema::GENERATION,
    }))
}

pub(super) async fn attest(shared: &Shared, record: Value) -> Result<Value, Refusal> {
    let record = serde_path_to_error::deserialize(record).map_err(|error| {
        let why = crate::schema::printable(&error.to_string());
        Refusal::new(
            Code::InvalidArgument,
            format!("post `error.details.attestation` as it is, with a `reason` if you have one: {why}"),
        )
    })?;
    shared.gateway.take_read_token()?;
    let filing = Filing { request_id: RequestId::next().as_str().into(), record };
    shared.issuer.post::<PlanStatus>(issue::ATTEST, &filing).await.map(|status| json!(status))
}

pub(super) async fn plan_status(shared: &Shared, plan: String, wait: Duration) -> Result<Value, Refusal> {
    shared.gateway.take_read_token()?;
    let query = PlanQuery { plan, wait: wait.min(LONGEST_WAIT) };
    shared.issuer.post_held::<PlanStatus>(query.wait, issue::PLAN_STATUS, &query).await.map(|status| json!(status))
}

/// Adds `"ok": true` to an object.
pub(super) fn reply(result: Result<Value, Refusal>) -> Result<Json<Value>, Failure> {
    let mut body = result?;
    body["ok"] = true.into();
    Ok(Json(body))
}

pub(super) async fn read_body(body: Body) -> Result<Value, Refusal> {
    let too_large =
        |_| Refusal::new(Code::TooLarge, format!("the body is cut short, or beyond {} MiB", LARGEST_BODY >> 20));
    let bytes = axum::body::to_bytes(body, LARGEST_BODY).await.map_err(too_large)?;
    read_json(&bytes)
        .map_err(|error| Refusal::new(Code::InvalidArgument, format!("the body is not valid JSON: {error}")))
}

async fn post_attestation(Extension(shared): Sidecar, body: Body) -> Result<Json<Value>, Failure> {
    reply(attest(&shared, read_body(body).await?).await)
}

/// `?wait=30s`, or a number of seconds, waits for a person's decision.
async fn get_plan(
    Extension(shared): Sidecar,
    Path(id): Path<String>,
    RawQuery(query): RawQuery,
) -> Result<Json<Value>, Failure> {
    let wait = query_pairs(query.as_deref().unwrap_or_default()).find(|(name, _)| name == "wait").map(|(_, wait)| {
        wait.parse()
            .map(Period::seconds)
            .or_else(|_| wait.parse())
            .map_err(|why| Refusal::new(Code::InvalidArgument, why))
    });
    reply(plan_status(&shared, id, wait.transpose()?.map_or(Duration::ZERO, |wait| wait.0)).await)
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        Extension(self.0).into_response()
    }
}
