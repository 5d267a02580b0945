//! Two issuers on one ledger, spoken to as a sidecar that skips its own checks would.

use axum::{
    extract::Request,
    middleware::{Next, from_fn, map_request},
};
use postern::{
    api::{Code, SessionPod, digest_of_bytes},
    controller::Controller,
    issuer::{self, Issuer},
    ledger::Ledger,
    objects::{
        Objects,
        local::{Local, StateFolder},
    },
    policy::{Call, Inspected},
    wire::{
        Caller, Client, Role, Sidecar, Spool,
        issue::{ATTEST, Ask, Facts, Filing, GATE, PlanStatus, Ruling},
        remote::RESENT,
    },
};
use tokio::runtime::Handle;

use super::*;

fn ask(scene: &Scene, body: &'static str, hashed: &str) -> Ask {
    let call = Call::from_url("POST", &scene.url("/things")).unwrap();
    let shown = Inspected::new(None, false, body.into(), true);
    let policy = std::fs::read(scene.space.path("conf/agent.json")).unwrap();
    let spec = serde_json::from_value(serde_json::from_slice::<Value>(&policy).unwrap()["spec"].take()).unwrap();
    let policy = postern::policy::Contract::compile(spec).unwrap().digest().into();
    Ask {
        facts: Facts { request_id: "race".into(), policy, call, body: Some(shown.into()) },
        headers: Vec::new(),
        payload_hash: digest_of_bytes(hashed.as_bytes()),
        payload_length: body.len() as u64,
        evidence: None,
        refused: None,
    }
}

/// As if the ledger had died before each first answer.
async fn twice(request: Request, next: Next) -> axum::response::Response {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    next.clone().run(Request::from_parts(head.clone(), body.clone().into())).await;
    next.run(Request::from_parts(head, body.into())).await
}

async fn mark_resent(mut request: Request) -> Request {
    if request.uri().query() == Some("resent") {
        request.headers_mut().insert(RESENT, "true".parse().unwrap());
    }
    request
}

/// Gives what must stay alive, and a client of each issuer.
pub async fn two_issuers(scene: &Scene) -> ((Local, impl Sized), [Client; 2]) {
    let state = StateFolder::create(&scene.space.path("state")).unwrap();
    let (run, alive) = state.begin_run("race").unwrap();
    let store = Local::for_run(state.clone(), run.clone());
    declare(scene, &store);
    let (objects, spool) = (Objects::new(store.clone()), Spool::open(&run.spool(), 1 << 24).unwrap());
    let controller = Controller::start(objects.clone(), spool.clone());
    controller.until_ready().await;
    let pod = SessionPod { name: "race".into(), uid: "12345678".into(), ..SessionPod::default() };
    let session = controller.begin_session("default", "agent", pod).await.unwrap();
    let sidecar = Caller::Sidecar(Sidecar { session, contract: "agent".into(), service_account: None });
    let ledger = Ledger::in_folder(state.path()).await.unwrap();
    let issuers = [(); 2].map(|()| {
        let router = ledger.router().layer(from_fn(twice));
        let ledger = Client::in_process(Role::Ledger, router, Caller::Role(Role::Issuer), Handle::current());
        let (objects, spool, upstream) = (objects.clone(), spool.clone(), Default::default());
        Issuer::start(issuer::Config { objects, namespaces: None, ledger, spool, upstream, approval_webhook: None })
    });
    let clients = issuers
        .each_ref()
        .map(|issuer| issuer.router().layer(map_request(mark_resent)))
        .map(|router| Client::in_process(Role::Issuer, router, sidecar.clone(), Handle::current()));
    ((store, (alive, controller, ledger, issuers)), clients)
}

pub fn declare(scene: &Scene, store: &Local) {
    let documents = postern::objects::manifest::read(&[scene.space.path("conf")]).unwrap();
    store.declare(postern::local::declared::Declared::accept(documents).unwrap().0.into_objects()).unwrap();
}

#[test]
fn of_racing_commits_on_two_replicas_exactly_one_wins() {
    let scene = Scene::new(json!([{}]));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (_roles, issuers) = two_issuers(&scene).await;
        let lie = issuers[0].post::<Ruling>(GATE, &ask(&scene, "shown", "sent!")).await;
        assert_eq!(lie.unwrap_err().code, Code::CredentialDenied);

        let ask = ask(&scene, "body", "body");
        let planned = issuers[0].post::<Ruling>(GATE, &ask).await.unwrap_err();
        let record = serde_json::from_value(planned.details["attestation"].clone()).unwrap();
        issuers[1].post::<PlanStatus>(ATTEST, &Filing { request_id: "race".into(), record }).await.unwrap();
        let tries = issuers.iter().cycle().take(100).map(|issuer| issuer.post::<Ruling>(GATE, &ask));
        let (commits, refusals): (Vec<_>, Vec<_>) =
            futures_util::future::join_all(tries).await.into_iter().partition(Result::is_ok);
        assert!(matches!(&commits[..], [Ok(Ruling::Commit(commit))] if commit.issued.is_some()), "{commits:?}");
        assert!(
            refusals
                .iter()
                .flat_map(|ruling| ruling.as_ref().err())
                .all(|refusal| refusal.code == Code::AttestationRequired)
        );
    });
}

#[test]
fn one_try_on_two_replicas_at_once_commits_one_plan() {
    let scene = Scene::new(json!([{"attestation": "gateway"}]));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let ((_roles, issuers), ask) = (two_issuers(&scene).await, ask(&scene, "body", "body"));
        let resent = format!("{GATE}?resent");
        let (one, other) =
            tokio::join!(issuers[0].post::<Value>(&resent, &ask), issuers[1].post::<Value>(&resent, &ask));
        let [one, other] = [one, other].map(|ruling| ruling.unwrap()["commit"]["plan"].take());
        assert!(one.is_string() && one == other, "{one} and {other}");
    });
}

#[test]
fn a_try_whose_ruling_was_lost_gets_it_from_the_other_replica_and_no_other_try_does() {
    let scene = Scene::new(json!([{}]));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let ((_roles, issuers), mut ask) = (two_issuers(&scene).await, ask(&scene, "body", "body"));
        let planned = issuers[0].post::<Ruling>(GATE, &ask).await.unwrap_err();
        let record = serde_json::from_value(planned.details["attestation"].clone()).unwrap();
        issuers[0].post::<PlanStatus>(ATTEST, &Filing { request_id: "race".into(), record }).await.unwrap();
        let (lost, resent) = (issuers[0].post::<Value>(GATE, &ask).await.unwrap(), format!("{GATE}?resent"));
        assert!(lost["commit"]["issued"].is_object(), "{lost}");
        assert_eq!(issuers[1].post::<Value>(&resent, &ask).await.unwrap(), lost);

        ask.facts.request_id = "another".into();
        assert_eq!(issuers[1].post::<Ruling>(&resent, &ask).await.unwrap_err().code, Code::AttestationRequired);
    });
}
