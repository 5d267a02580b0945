use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    judge::{self, State},
    look::{Seen, SeenCni, SeenRole, Unseen, Workloads, admission_from},
};
use crate::{admission::definitions, wire::Role};

const NOW: i64 = 1_800_000_000;

fn certificate(days_left: i64) -> String {
    let mut params = rcgen::CertificateParams::default();
    params.not_after = time::OffsetDateTime::from_unix_timestamp(NOW + days_left * 86_400).unwrap();
    params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem()
}

fn healthy() -> Seen {
    let ca = certificate(3000);
    let established = |definition: &Value| {
        let status = json!({"conditions": [{"type": "Established", "status": "True"}]});
        Ok(json!({"spec": definition["spec"], "status": status}))
    };
    let webhooks = ["pods.postern.dev", "resources.postern.dev"].map(
        |name| json!({"name": name, "failurePolicy": "Fail", "clientConfig": {"caBundle": BASE64_STANDARD.encode(&ca)}}),
    );
    let container = json!({"image": "postern:2", "args": ["--sidecar-image=postern:2"]});
    let deployment = json!({
        "spec": {"replicas": 2, "template": {"spec": {"containers": [container]}}},
        "status": {"readyReplicas": 2, "updatedReplicas": 2},
    });
    let role = |role| SeenRole { role, deployment: Ok(deployment.clone()), certificate: Ok(certificate(60)) };
    let metadata = |name| json!({"namespace": "agents", "name": name, "generation": 3});
    let sidecar = json!({"name": "postern-sidecar", "image": "postern:2"});
    let conditions =
        ["Accepted", "ResolvedRefs"].map(|it| json!({"type": it, "status": "True", "observedGeneration": 3}));
    let contract = json!({"metadata": metadata("triage"), "status": {"conditions": conditions}});
    let session = json!({
        "metadata": metadata("bot-1"),
        "spec": {"contract": "triage", "pod": {"name": "bot"}},
        "status": {"phase": "Running", "contractGeneration": 3},
    });
    Seen {
        home: "postern".into(),
        definitions: definitions().iter().map(established).collect(),
        webhooks: [0, 1].map(|_| Ok(json!({"webhooks": webhooks}))),
        admission: Ok(()),
        ca: Ok(ca),
        roles: [Role::Controller, Role::Issuer, Role::Ledger].map(role),
        pods: Ok(Vec::new()),
        query: Ok(()),
        cni: None,
        workloads: Workloads {
            pods: Ok(vec![json!({"metadata": metadata("bot"), "spec": {"initContainers": [sidecar]}})]),
            objects: [("SandboxContract".into(), Ok(vec![contract])), ("AgentSession".into(), Ok(vec![session]))]
                .into(),
        },
    }
}

fn faults(change: impl FnOnce(&mut Seen)) -> Vec<judge::Check> {
    let mut seen = healthy();
    change(&mut seen);
    let mut checks = judge::all(&seen, jiff::Timestamp::from_second(NOW).unwrap());
    checks.retain(|check| check.state != State::Ok);
    checks
}

/// After `change`, this check and no other is in this state, and says these words.
#[track_caller]
fn finds(name: &str, state: State, words: &str, change: impl FnOnce(&mut Seen)) {
    let checks = faults(change);
    assert!(matches!(&checks[..], [only] if (only.name, only.state) == (name, state)), "{checks:#?}");
    let text = super::text(&checks);
    assert!(text.contains(words) && text.contains("fix: "), "{text}");
}

fn first<'a>(seen: &'a mut Seen, kind: &str) -> &'a mut Value {
    &mut seen.workloads.objects.get_mut(kind).unwrap().as_mut().unwrap()[0]
}

#[test]
fn a_healthy_installation_has_no_fault() {
    assert!(faults(|_| {}).is_empty());
}

#[test]
fn a_crd_that_is_missing_unserved_or_left_behind_by_an_upgrade_fails() {
    finds("crds", State::Failed, "can't find the CRD sandboxcontracts", |seen| {
        seen.definitions[0] = Err(Unseen::Missing)
    });
    finds("crds", State::Failed, "doesn't serve v1alpha1", |seen| {
        seen.definitions[1].as_mut().unwrap()["status"] = Value::Null;
    });
    finds("crds", State::Failed, "lacks spec.rules.paths", |seen| {
        let rule = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/rules/items/properties";
        seen.definitions[0].as_mut().unwrap().pointer_mut(rule).unwrap().as_object_mut().unwrap().remove("paths");
    });
}

#[test]
fn a_webhook_that_is_gone_fails_open_has_another_ca_or_is_silent_fails() {
    finds("webhooks", State::Failed, "can't find the Mutating", |seen| seen.webhooks[0] = Err(Unseen::Missing));
    for (field, value, words) in [
        ("name", json!("other"), "lacks pods.postern.dev"),
        ("failurePolicy", json!("Ignore"), "fails open"),
        ("clientConfig", json!({}), "lacks the current CA bundle"),
        ("clientConfig", json!({"caBundle": BASE64_STANDARD.encode(certificate(9))}), "lacks the current CA bundle"),
    ] {
        finds("webhooks", State::Failed, words, |seen| {
            seen.webhooks[1].as_mut().unwrap()["webhooks"][0][field] = value
        });
    }
    finds("webhooks", State::Failed, "connection refused", |seen| {
        seen.admission = admission_from(r#"failed calling webhook "resources.postern.dev": connection refused"#);
    });
    finds("webhooks", State::Unknown, "unchecked", |seen| {
        seen.admission = admission_from(r#"admission webhook "policy.example.com" denied the request"#);
    });
    assert!(admission_from(r#"admission webhook "resources.postern.dev" denied the request: no"#).is_ok());
}

#[test]
fn a_certificate_warns_when_its_renewal_is_overdue_and_fails_once_it_has_expired() {
    let with = |pem: String| move |seen: &mut Seen| seen.roles[1].certificate = Ok(pem);
    assert!(faults(with(certificate(29))).is_empty());
    finds("certificates", State::Warning, "issuer's certificate expires in 10 days", with(certificate(10)));
    finds("certificates", State::Failed, "issuer's certificate has expired", with(certificate(-1)));
    finds("certificates", State::Failed, "not a certificate", with("junk".into()));
    finds("certificates", State::Unknown, "forbidden", |seen| {
        seen.roles[0].certificate = Err(Unseen::Unknown("forbidden".into()));
    });
}

#[test]
fn a_role_warns_with_a_replica_down_and_fails_with_none_up() {
    fn deployment(seen: &mut Seen, index: usize) -> &mut Value {
        seen.roles[index].deployment.as_mut().unwrap()
    }
    finds("controller", State::Warning, "1 are ready", |seen| {
        deployment(seen, 0)["status"]["readyReplicas"] = json!(1)
    });
    finds("issuer", State::Failed, "ImagePullBackOff", |seen| {
        deployment(seen, 1)["status"] = json!({});
        let status = json!({"containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]});
        seen.pods =
            Ok(vec![json!({"metadata": {"labels": {"app.kubernetes.io/component": "issuer"}}, "status": status})]);
    });
    finds("ledger", State::Failed, "scaled to 0", |seen| deployment(seen, 2)["spec"]["replicas"] = json!(0));
    finds("ledger", State::Failed, "disk is full", |seen| seen.query = Err(Unseen::Failed("disk is full".into())));
}

#[test]
fn the_cni_plugin_warns_with_a_node_that_lacks_it_and_fails_on_none() {
    let on = |wanted: i64, ready: i64| {
        let status = json!({"desiredNumberScheduled": wanted, "numberReady": ready, "updatedNumberScheduled": wanted});
        let daemon_set = Ok(json!({"metadata": {"namespace": "kube-system"}, "status": status}));
        let pod = move |n| json!({"spec": {"nodeName": format!("n{n}")}, "status": {"containerStatuses": [{"ready": n < ready}]}});
        move |seen: &mut Seen| seen.cni = Some(SeenCni { daemon_set, pods: (0..wanted).map(pod).collect() })
    };
    assert!(faults(on(3, 3)).is_empty());
    finds("cni", State::Warning, "may not start on node n2", on(3, 2));
    finds("cni", State::Failed, "0 have the plugin", on(3, 0));
    finds("cni", State::Failed, "on no node", on(0, 0));
    finds("cni", State::Failed, "can't find the DaemonSet", |seen| {
        seen.cni = Some(SeenCni { daemon_set: Err(Unseen::Missing), pods: Vec::new() });
    });
}

#[test]
fn a_sidecar_that_is_missing_or_on_an_old_policy_fails_and_an_old_version_warns() {
    fn sidecar(seen: &mut Seen) -> &mut Value {
        &mut seen.workloads.pods.as_mut().unwrap()[0]["spec"]["initContainers"][0]
    }
    finds("sidecars", State::Failed, "agents/bot names a contract but has no sidecar", |seen| {
        *sidecar(seen) = json!({})
    });
    finds("sidecars", State::Warning, "runs the sidecar postern:1", |seen| sidecar(seen)["image"] = json!("postern:1"));
    finds("sidecars", State::Failed, "generation 2 of agents/triage, which is at 3", |seen| {
        first(seen, "AgentSession")["status"]["contractGeneration"] = json!(2);
    });
    let ended = json!({"phase": "Ended", "contractGeneration": 2});
    assert!(faults(|seen| first(seen, "AgentSession")["status"] = ended).is_empty());
}

#[test]
fn an_object_that_is_refused_or_unjudged_fails_and_its_words_stay_text() {
    finds("objects", State::Failed, r"SandboxContract agents/triage: Invalid: a\u{1b}[2J", |seen| {
        first(seen, "SandboxContract")["status"]["conditions"][0] = json!({
            "type": "Accepted", "status": "False", "observedGeneration": 3, "reason": "Invalid", "message": "a\u{1b}[2J",
        });
    });
    finds("objects", State::Failed, "and 80 more", |seen| {
        let unjudged = json!({"metadata": {"name": "a", "generation": 1}});
        seen.workloads.objects.insert("Credential".into(), Ok(vec![unjudged; 100]));
    });
}
