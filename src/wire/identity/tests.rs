use axum::{Extension, Json, routing::post};
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use serde_json::{Value, json};

use super::*;
use crate::{
    api::{Code, SessionPod},
    objects::{
        Objects,
        local::{Local, StateFolder},
    },
    upstream::Dialer,
    wire::{remote, server},
};

fn claims(namespace: &str, account: &str, pod_uid: Option<&str>, seconds: u64) -> Claims {
    let pod = pod_uid.map(|uid| json!({"name": "agent", "uid": uid}));
    let subject = json!({"namespace": namespace, "serviceaccount": {"name": account, "uid": "u"}, "pod": pod});
    serde_json::from_value(json!({"iat": 0, "exp": seconds, "kubernetes.io": subject})).unwrap()
}

#[test]
fn a_sidecars_token_lasts_only_as_long_as_its_own_pod() {
    let identity = SessionPod { uid: "1".into(), ..Default::default() };
    let running = AgentPod { contract: "triage".into(), identity, finished: false, unreported_halt: None };
    let finished = AgentPod { finished: true, ..running.clone() };
    let who = |uid, known| caller(&claims("agents", "bot", uid, 60), known, "postern").ok();
    assert_eq!(who(Some("1"), Some(&running)).unwrap().sidecar().unwrap().session, Key::new("agents", "agent-1"));
    assert_eq!(who(Some("2"), Some(&running)), None);
    assert_eq!(who(Some("1"), Some(&finished)), None);
    assert_eq!(who(Some("1"), None), None);
    assert_eq!(who(None, None), None);
}

#[test]
fn roles_and_readers_are_known_by_their_service_accounts() {
    let who =
        |namespace, account, pod, seconds| caller(&claims(namespace, account, pod, seconds), None, "postern").ok();
    assert_eq!(who("postern", "postern-issuer", Some("1"), 60), Some(Caller::Role(Role::Issuer)));
    assert_eq!(who("agents", "postern-issuer", Some("1"), 60), None);
    assert_eq!(who("agents", READER_ACCOUNT, None, 600), Some(Caller::Reader { namespace: "agents".into() }));
    assert_eq!(who("agents", READER_ACCOUNT, None, 7200), None);
    assert_eq!(who("agents", READER_ACCOUNT, Some("1"), 600), None, "the right to run pods is no right to read");
}

fn signing_key() -> EncodingKey {
    EncodingKey::from_ec_pem(rcgen::KeyPair::generate().unwrap().serialize_pem().as_bytes()).unwrap()
}

/// A reader's token for the ledger, with `changes` merged into its claims.
fn token(key: &EncodingKey, changes: Value) -> String {
    let now = jsonwebtoken::get_current_timestamp();
    let subject = json!({"namespace": "agents", "serviceaccount": {"name": READER_ACCOUNT, "uid": "u"}});
    let mut claims = json!({"aud": ["postern.dev/ledger"], "iat": now, "exp": now + 600, "kubernetes.io": subject});
    json_patch::merge(&mut claims, &changes);
    jsonwebtoken::encode(&Header { kid: Some("1".into()), ..Header::new(Algorithm::ES384) }, &claims, key).unwrap()
}

#[tokio::test]
async fn only_a_live_token_for_this_role_reaches_it_and_only_over_verified_tls() {
    let (dir, key) = (tempfile::tempdir().unwrap(), signing_key());
    let objects = Objects::new(Local::for_command(StateFolder::create(&dir.path().join("state")).unwrap()));
    let identities = Identities::new(Role::Ledger, "postern".into(), AgentPod::mirror(&objects));
    let mut public = Jwk::from_encoding_key(&key, Algorithm::ES384).unwrap();
    public.common.key_id = Some("1".into());
    identities.set_keys(&JwkSet { keys: vec![public] }).unwrap();

    let pair = || rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let (own, other, certificate) = (pair(), pair(), Arc::<server::Certificate>::default());
    certificate.set(own.cert.pem().as_bytes(), own.signing_key.serialize_pem().as_bytes()).unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let router = Router::new().route("/who", post(async |Extension(who): Extension<Caller>| Json(format!("{who:?}"))));
    tokio::spawn(server::serve(listener, certificate, identities.guard(router), || true, std::future::pending()));

    let ask = async |token: String, ca: &rcgen::Certificate| {
        let file = dir.path().join("token");
        std::fs::write(&file, token).unwrap();
        let client = remote::client(Role::Ledger, &url, &ca.pem(), file, Dialer::plain()).unwrap();
        client.post::<String>("/who", &()).await
    };
    assert_eq!(ask(token(&key, json!({})), &own.cert).await.unwrap(), r#"Reader { namespace: "agents" }"#);
    let untrusted = ask(token(&key, json!({})), &other.cert).await.unwrap_err();
    assert!(untrusted.exact_cause().contains("invalid peer certificate"), "{untrusted:?}");
    for bad in [
        token(&key, json!({"aud": ["postern.dev/issuer"]})),
        token(&key, json!({"aud": null})),
        token(&key, json!({"iat": 1, "exp": 2})),
        token(&signing_key(), json!({})),
        "not a token".into(),
    ] {
        let refusal = ask(bad, &own.cert).await.unwrap_err();
        assert!(refusal.code == Code::AuditUnavailable && refusal.exact_cause().contains("401"), "{refusal:?}");
    }
}
