use std::fs::File;

use k8s_openapi::api::core::v1::Secret;
use tempfile::TempDir;

use super::*;
use crate::{
    api::{AgentSession, Credential, Phase},
    objects::Objects,
};

struct Run {
    store: Local,
    objects: Objects,
    _alive: File,
}

fn run(folder: &TempDir, name: &str) -> Run {
    let state = StateFolder::create(folder.path()).unwrap();
    let (run, alive) = state.begin_run(name).unwrap();
    let store = Local::for_run(state, run);
    store.declare(vec![credential("token")]).unwrap();
    Run { objects: Objects::new(store.clone()), store, _alive: alive }
}

fn command(folder: &TempDir) -> Objects {
    Objects::new(Local::for_command(StateFolder::open(folder.path()).unwrap()))
}

fn key(name: &str) -> Key {
    Key::new("default", name)
}

fn credential(secret_key: &str) -> Value {
    let spec = json!({"source": {"secret": {"name": "api", "key": secret_key}}, "inject": {"bearer": {}}});
    json!({"apiVersion": API_VERSION, "kind": "Credential", "metadata": {"name": "api", "namespace": "default"}, "spec": spec})
}

async fn begin_session(run: &Run, name: &str) {
    let mut session = AgentSession::new(name, Default::default());
    session.metadata.namespace = Some("default".into());
    run.objects.create(&session).await.unwrap();
    let running = json!({"status": {"phase": "Running"}});
    run.objects.patch::<AgentSession>(&key(name), Part::Status, running).await.unwrap();
}

#[tokio::test]
async fn a_watcher_gets_a_new_status_alone_and_an_edit_as_a_list() {
    let folder = TempDir::new().unwrap();
    let run = run(&folder, "one");
    let mut changes = run.store.watch(ApiResource::erase::<Credential>(&()), Selection::default());
    assert!(matches!(changes.next().await, Some(Change::Listed(all)) if all.len() == 1));

    run.objects.patch::<Credential>(&key("api"), Part::Status, json!({"status": {"conditions": []}})).await.unwrap();
    assert!(matches!(changes.next().await, Some(Change::Applied(one)) if one["status"].is_object()));

    run.store.declare(vec![]).unwrap();
    assert!(matches!(changes.next().await, Some(Change::Listed(all)) if all.is_empty()));
}

#[tokio::test]
async fn the_generation_follows_the_spec_and_the_version_follows_everything() {
    let folder = TempDir::new().unwrap();
    let run = run(&folder, "one");
    let versions = async || {
        let metadata = run.objects.get::<Credential>(&key("api")).await.unwrap().metadata;
        (metadata.generation.unwrap(), metadata.resource_version.unwrap())
    };
    run.store.declare(vec![credential("token")]).unwrap();
    assert_eq!(versions().await, (1, "1".into()));

    let status = json!({"metadata": {"resourceVersion": "1"}, "status": {"conditions": []}});
    run.objects.patch::<Credential>(&key("api"), Part::Status, status.clone()).await.unwrap();
    assert_eq!(versions().await, (1, "2".into()));
    let stale = run.objects.patch::<Credential>(&key("api"), Part::Status, status).await;
    assert!(matches!(stale, Err(Error::Conflict(_))));

    run.store.declare(vec![]).unwrap();
    assert!(matches!(run.objects.get::<Credential>(&key("api")).await, Err(Error::NotFound(_))));
    run.store.declare(vec![credential("other")]).unwrap();
    assert_eq!(versions().await, (2, "3".into()));
}

#[tokio::test]
async fn a_revocation_outlasts_an_edit_and_a_run_and_fails_closed() {
    let folder = TempDir::new().unwrap();
    let first = run(&folder, "one");
    command(&folder).patch::<Credential>(&key("api"), Part::Object, json!({"spec": {"revoked": true}})).await.unwrap();
    first.store.declare(vec![credential("other")]).unwrap();
    for run in [&first, &run(&folder, "two")] {
        assert!(run.objects.get::<Credential>(&key("api")).await.unwrap().spec.is_revoked());
    }
    let patch = std::fs::read_dir(folder.path().join("patches")).unwrap().next().unwrap().unwrap();
    std::fs::write(patch.path(), "{\"spec\":").unwrap();
    assert!(matches!(first.objects.get::<Credential>(&key("api")).await, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn a_run_sees_its_own_sessions_and_a_command_sees_all_and_which_have_died() {
    let folder = TempDir::new().unwrap();
    let (one, two) = (run(&folder, "one"), run(&folder, "two"));
    begin_session(&one, "one").await;
    begin_session(&two, "two").await;
    drop(two);
    assert_eq!(one.objects.list::<AgentSession>(Selection::default()).await.unwrap().len(), 1);
    let all = command(&folder).list::<AgentSession>(Selection::default()).await.unwrap();
    let phases: Vec<_> = all.into_iter().map(|session| session.status.unwrap().phase.unwrap()).collect();
    assert_eq!(phases, [Phase::Running, Phase::Ended]);
}

#[tokio::test]
async fn a_secret_is_the_run_s_alone_and_a_rotation_lasts_until_its_file_changes() {
    let folder = TempDir::new().unwrap();
    let run = run(&folder, "one");
    let metadata = json!({"name": "api", "namespace": "default"});
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"token": "aGk="}});
    run.store.declare(vec![secret.clone()]).unwrap();
    let token = async || run.objects.get::<Secret>(&key("api")).await.unwrap().data.unwrap()["token"].0.clone();
    assert_eq!(token().await, b"hi");
    // A rotated token holds until the file gives the Secret a new one.
    run.objects.patch::<Secret>(&key("api"), Part::Object, json!({"data": {"token": "aG8="}})).await.unwrap();
    assert_eq!(token().await, b"ho");
    assert!(command(&folder).list::<Secret>(Selection::default()).await.unwrap().is_empty());
    secret["data"]["token"] = json!("aGE=");
    run.store.declare(vec![secret]).unwrap();
    assert_eq!(token().await, b"ha");
}
