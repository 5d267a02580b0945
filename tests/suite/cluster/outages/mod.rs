//! Postern's parts fail, and are replaced, under load. These break the node, so they run last and one at a time.
//!
//! `POSTERN_TEST_STEPS`, words with commas between them, runs only the steps whose names have one.

mod changes;
mod load;

use std::time::{Duration, Instant};

use self::load::*;
use super::*;

const ROLES: [&str; 3] = ["controller", "issuer", "ledger"];

/// A fault as `node.sh fault` takes it, the error that gated calls must then get, and one that others may.
type Row = (&'static str, Option<&'static str>, Option<&'static str>);

const NO_POLICY: Option<&str> = Some("write POLICY_UNAVAILABLE");
const NO_AUDIT: Option<&str> = Some("write AUDIT_UNAVAILABLE");
const LEASE_ENDS: Option<&str> = Some("leased POLICY_UNAVAILABLE");

/// The table in docs/outages.md.
const OUTAGES: [Row; 15] = [
    ("kill controller", None, None),
    ("pause controller", None, None),
    ("cut controller", None, None),
    ("kill issuer", NO_POLICY, LEASE_ENDS),
    ("kill ledger", NO_AUDIT, None),
    ("pause issuer", NO_POLICY, LEASE_ENDS),
    ("pause ledger", NO_AUDIT, None),
    ("cut issuer", NO_POLICY, LEASE_ENDS),
    ("cut ledger", NO_AUDIT, None),
    ("kill postgres", NO_AUDIT, None),
    ("pause postgres", NO_AUDIT, None),
    ("cut postgres", NO_AUDIT, None),
    ("pause apiserver", NO_POLICY, LEASE_ENDS),
    ("cut apiserver", NO_POLICY, LEASE_ENDS),
    ("kill apiserver", NO_POLICY, LEASE_ENDS),
];

/// How one replica of each role is lost, and which. Each loss drives all callers, and the lead, to the next victim.
const LOSSES: [(&str, u8); 4] = [("pause", 1), ("cut", 2), ("kill", 1), ("blind", 2)];

/// Ends every fault, even when a test fails.
struct Healing;

impl Drop for Healing {
    fn drop(&mut self) {
        node("heal");
    }
}

#[test]
#[ignore = "cluster suite: needs the node of node.sh"]
fn under_load_each_outage_gives_its_documented_error_and_heals_and_no_record_is_lost() {
    // This namespace's log begins on SQLite, and so can't go on in PostgreSQL.
    let (first, old, new) = (Scene::alone(), changes::present_ca(), changes::new_ca());
    first.apply(&contract(json!({"serviceAccounts": ["bot"]})));
    admitting(&first, || changes::use_cas(&[&old, &new]));
    drop(first);
    let scene = Scene::alone();
    changes::install_earlier_chart(&scene);
    let load = Load::start(&scene);

    let (wanted, mut wrong) = (std::env::var("POSTERN_TEST_STEPS").unwrap_or_default(), Vec::new());
    let mut step = |name: &str, may_fail: &dyn Fn(&str) -> bool, work: &dyn Fn()| {
        if !wanted.split(',').any(|word| name.contains(word)) {
            return;
        }
        let (began, before, healing) = (Instant::now(), load.endings().len(), Healing);
        work();
        drop(healing);
        until_settled();
        load.until_healthy();
        let failures = load.failures(before);
        println!("{name}: {:.0?}, {} calls, failing as {failures:?}", began.elapsed(), load.endings().len() - before);
        wrong.extend(failures.iter().filter(|failure| !may_fail(failure)).map(|failure| format!("{name}: {failure}")));
    };

    step("a new CA", &|_| false, &|| {
        admitting(&scene, || {
            changes::use_cas(&[&new, &old]);
            changes::until_every_replica_chains_to(&new);
            changes::use_cas(&[&new]);
        });
    });
    step("an upgrade", &|_| false, &|| admitting(&scene, || changes::upgrade(&scene)));
    for (how, replica) in LOSSES {
        step(&format!("{how} one replica"), &|_| false, &|| {
            ROLES.iter().for_each(|role| drop(node(&format!("fault {how} {role} {replica}"))));
            edits_take_effect(&scene, how);
            load.until_healthy();
        });
    }
    // Whichever of the two its callers were on, they are on the second by its turn.
    for replica in [1, 2] {
        step(&format!("strand ledger {replica}"), &|_| false, &|| {
            node(&format!("fault strand ledger {replica}"));
            let ready = || at_home("get deployment postern-ledger -o jsonpath={.status.readyReplicas}").ok();
            eventually("it says that it is not ready", || ready() == "1");
            load.until_healthy();
        });
    }
    for (fault, certain, possible) in OUTAGES {
        let of_artifacts: &[&str] = match fault.split_once(' ') {
            Some((_, "ledger" | "postgres")) => &["artifact AUDIT_UNAVAILABLE"],
            Some((_, "apiserver")) => &["artifact POLICY_UNAVAILABLE", "artifact AUDIT_UNAVAILABLE"],
            _ => &[],
        };
        step(
            fault,
            &|failure| [certain, possible].contains(&Some(failure)) || of_artifacts.contains(&failure),
            &|| {
                let before = load.endings().len();
                node(&format!("fault {fault}"));
                match certain {
                    Some(failure) => eventually(failure, || load.failures(before).contains(failure)),
                    None => load.until_healthy(),
                }
            },
        );
    }
    // The agent is among them, so any call may be cut short.
    step("kill pods", &|failure| failure != "refused 200", &|| {
        let restarts = || scene.get("pod/agent")["status"]["containerStatuses"][0]["restartCount"].take();
        let before = restarts();
        node("fault kill pods");
        eventually("the agent runs again", || restarts() != before);
    });

    load.stop_and_audit(&scene);
    assert!(wrong.is_empty(), "calls failed as they must not: {wrong:#?}");
    if wanted.is_empty() || wanted.contains("uninstall") {
        changes::uninstall_and_install_again(&scene);
        admitting(&scene, || changes::renew_as_cert_manager(&changes::present_ca()));
    }
}

#[test]
#[ignore = "cluster suite: needs a cluster"]
fn status_is_written_by_a_leader_alone_and_a_version_without_one_is_still_recorded() {
    let scene = Scene::alone();
    let abdications = |role| {
        let logs = at_home(&format!("logs -l app.kubernetes.io/component={role} --tail -1")).ok();
        logs.matches("no longer leads").count()
    };
    let before = ["controller", "issuer"].map(|role| (role, abdications(role)));
    for (role, _) in before {
        at_home(&format!(r#"patch lease postern-{role} -p {{"spec":{{"holderIdentity":"outsider"}}}}"#)).ok();
    }
    // Nobody renews it, so the replicas take it back when its term ends.
    for (role, before) in before {
        eventually("the leader steps down", || abdications(role) > before);
    }
    scene.apply(&contract(json!({"serviceAccounts": ["passing"]})));
    scene.stage(&scene.plain_api(), json!({}));
    for (object, role) in [("contract/agent", "controller"), ("credential/api", "issuer")] {
        let has_status = scene.get(object)["status"].is_object();
        let holder = at_home(&format!("get lease postern-{role} -o jsonpath={{.spec.holderIdentity}}")).ok();
        assert!(!has_status || holder.starts_with("postern-"), "{object} got a status while {holder} led");
    }
    scene.wait("contract/agent", "/status/conditions/0/status", "True");
    scene.wait("credential/api", "/status/conditions/0/status", "True");
    eventually("the version is recorded", || scene.postern("audit calls --all -o json").stdout.contains("passing"));
}

#[test]
#[ignore = "cluster suite: needs a cluster"]
fn a_halt_outlives_a_pod_that_is_deleted_while_the_controller_is_down() {
    let scene = Scene::alone();
    let api = scene.plain_api();
    scene.stage(&api, json!({}));
    let script = format!("curl -sS {}; trap exit TERM; sleep 3600 & wait", api.url("/allowed/a"));
    scene.apply(&job("twice", 3, json!({"containers": [container("agent", &script)]})));
    eventually("the first pod has called", || api.upstream.requests().len() == 1);
    let first = scene.get("pods")["items"][0]["metadata"]["name"].as_str().unwrap().to_owned();
    let session = scene.session_of(&first);

    let outage = Outage::of("controller");
    assert!(scene.sh(&first, &format!("curl -sS {}", api.url("/other"))).stdout.contains("OUT_OF_SCOPE"));
    scene.kubectl(&format!("delete pod {first}")).ok();
    drop(outage);

    scene.wait(&format!("session/{session}"), "/spec/lastHalt/code", "OUT_OF_SCOPE");
    let calls = || scene.kubectl("logs job/twice -c agent").stdout;
    eventually("the Job's next pod starts halted", || calls().contains("SESSION_HALTED"));
    assert_eq!(api.upstream.requests().len(), 1);
}

#[test]
#[ignore = "cluster suite: needs a cluster"]
fn a_stored_object_that_no_longer_parses_grants_nothing_and_stops_nothing_else() {
    let (scene, api_path) = (Scene::alone(), "/allowed/a");
    let api = scene.plain_api();
    scene.stage(&api, json!({}));
    scene.apply(&resource(
        "SandboxContract",
        "old",
        json!({"serviceAccounts": ["bot"], "rules": [api.rule("read", json!({"credential": null}))]}),
    ));
    scene.apply(&merged(pod("old", json!({})), json!({"metadata": {"labels": {"postern.dev/contract": "old"}}})));
    scene.start(&pod("agent", json!({})));
    let old_gets = |words: &str| scene.sh("old", &format!("curl -sS {}", api.url(api_path))).stdout.contains(words);
    eventually("the pod may call", || old_gets("ok") && !old_gets("error"));

    // As if an earlier release had admitted it.
    let exempt = |selector: Value| {
        let patch =
            json!({"webhooks": [{"name": "resources.postern.dev", "objectSelector": {"matchExpressions": selector}}]});
        for kind in ["mutating", "validating"] {
            let words = format!("patch {kind}webhookconfiguration/postern --patch-file /dev/stdin");
            scene.kubectl_with(&words, &patch).ok();
        }
    };
    scene.kubectl("label contract/old unchecked=true").ok();
    exempt(json!([{"key": "unchecked", "operator": "DoesNotExist"}]));
    eventually("it is stored", || {
        scene.patch("contract/old", json!({"spec": {"timeouts": {"idle": "a while"}}})).succeeded
    });
    exempt(Value::Null);

    scene.wait("contract/old", "/status/conditions/0/status", "False");
    eventually("it grants nothing", || old_gets("POLICY_UNAVAILABLE"));
    // Replicas that start now find it in their first list.
    at_home("rollout restart deployment/postern-controller deployment/postern-issuer").ok();
    until_settled();
    assert!(old_gets("POLICY_UNAVAILABLE"));
    scene.patch("contract/agent", json!({"spec": {"onViolation": "deny"}})).ok();
    scene.wait("contract/agent", "/status/conditions/0/observedGeneration", 2);
    assert_eq!(scene.curl(&api.url(api_path)), "ok");
    scene.dry_run(&pod("another", json!({}))).ok();
}

/// An edit reaches the sidecar, and both roles have a leader. Admission may meet the lost replica first.
fn edits_take_effect(scene: &Scene, name: &str) {
    let edit = json!({"spec": {"tolerate": [{"host": format!("{name}.test")}]}});
    let spare = credential(name, "token", json!([{"contracts": ["none"], "methods": ["GET"], "host": "a.test"}]));
    eventually("the edit is admitted", || scene.patch("contract/agent --request-timeout 2s", edit.clone()).succeeded);
    eventually("the Credential is", || scene.kubectl_with("apply --request-timeout 2s -f -", &spare).succeeded);
    let generation = scene.get("contract/agent")["metadata"]["generation"].take();
    scene.wait("sessions", "/items/0/status/contractGeneration", generation.clone());
    scene.wait("contract/agent", "/status/conditions/0/observedGeneration", generation);
    scene.wait(&format!("credential/{name}"), "/status/conditions/0/status", "True");
}

/// Waits until each role has its newest replicas ready, and no other.
fn until_settled() {
    eventually("every replica is ready", || {
        let found = at_home("get deployments,pods -l app.kubernetes.io/name=postern -o json --request-timeout 5s");
        let found: Value = serde_json::from_str(&found.stdout).unwrap_or_default();
        let is_settled = |item: &Value| {
            let (status, wanted) = (&item["status"], &item["spec"]["replicas"]);
            match item["kind"] == "Pod" {
                true => {
                    item["metadata"]["deletionTimestamp"].is_null() && status["containerStatuses"][0]["ready"] == true
                }
                false => {
                    status["observedGeneration"] == item["metadata"]["generation"]
                        && ["replicas", "updatedReplicas", "readyReplicas"].iter().all(|count| status[count] == *wanted)
                }
            }
        };
        found["items"].as_array().is_some_and(|items| !items.is_empty() && items.iter().all(is_settled))
    });
}
