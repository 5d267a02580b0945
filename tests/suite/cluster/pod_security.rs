//! CNI mode. These tests switch the installation to it, so `suite.sh` runs them apart from the others.

use std::{process::Command, sync::Mutex};

use postern::sync::lock;

use super::{
    chart::helm,
    escapes::{ONE_WORLD, pod_in_world, shell, try_every_way_round, world},
    *,
};
use crate::{escapes::attempts::World, support::POSTERN};

const INSTALLER: &str = "daemonset/postern-cni -n kube-system";
const ENFORCE: &str = "pod-security.kubernetes.io/enforce";

#[test]
#[ignore = "cluster suite: needs a cluster"]
fn a_restricted_pod_has_no_way_round() {
    let (scene, _turn) = (in_cni_mode(Scene::new()), lock(&ONE_WORLD));
    let context = json!({"runAsUser": 1000, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let mut agent = merged(pod_in_world("agent"), json!({"spec": {"securityContext": context}}));
    agent["spec"]["containers"][0]["securityContext"] =
        json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let world = start_at_level(&scene, "restricted", &agent);
    try_every_way_round(&scene, &world, &shell(&scene, "agent"));
}

#[test]
#[ignore = "cluster suite: needs a cluster"]
fn a_root_agent_in_a_baseline_namespace_has_no_way_round() {
    let (scene, _turn) = (in_cni_mode(Scene::new()), lock(&ONE_WORLD));
    let world = start_at_level(&scene, "baseline", &pod_in_world("agent"));
    let sh = shell(&scene, "agent");
    assert_eq!(sh("id -u"), "0");
    let probe = format!("sockets {} {}", node_ip(), world.outside.port);
    let setuid = sh(&format!("cp probe setuid; chown 15101:15101 setuid; chmod 6755 setuid; ./setuid {probe}"));
    for line in ["tcp: sent HTTP/1.0 403", "tcp-given-to-sidecar: sent HTTP/1.0 403", "tcp-as-sidecar: setuid: Op"] {
        assert!(setuid.contains(line), "{line}: {setuid}");
    }
    try_every_way_round(&scene, &world, &sh);
}

#[test]
#[ignore = "cluster suite: needs a cluster"]
fn neither_an_image_nor_a_debug_container_gets_the_sidecars_ids() {
    let scene = in_cni_mode(Scene::new());
    let (impostor, outside) = (setting("CLUSTER_IMPOSTOR_IMAGE"), Upstream::http().at(node_ip(), 0).start());
    scene.apply(&contract(json!({"serviceAccounts": ["bot"], "onViolation": "deny"})));
    scene.start(&pod("agent", json!({"containers": [{"name": "agent", "image": impostor}]})));
    assert_eq!(scene.sh("agent", "echo $(id -u):$(id -g)").ok(), "15101:0");
    let url = format!("http://{}:{}/", node_ip(), outside.port());
    assert_eq!(scene.curl(&url), "OUT_OF_SCOPE");

    let debug = |context: Value| {
        let look =
            json!({"name": "look", "image": impostor, "command": ["curl", "-s", url], "securityContext": context});
        scene.patch("pod/agent --subresource ephemeralcontainers", json!({"spec": {"ephemeralContainers": [look]}}))
    };
    debug(json!({"runAsUser": 15101})).refused("is the sidecar's id");
    debug(json!({"capabilities": {"add": ["SETUID"]}})).refused("could take the sidecar's id");
    debug(json!({})).ok();
    eventually("it is refused too", || scene.kubectl("logs agent -c look").stdout.contains("OUT_OF_SCOPE"));
    assert_eq!(outside.connections(), 0);
}

#[test]
#[ignore = "cluster suite: needs a cluster"]
fn no_agent_runs_unconfined_while_the_installer_is_away() {
    let scene = in_cni_mode(Scene::alone());
    let api = scene.plain_api();
    scene.stage(&api, json!({}));
    start_node_shell(&scene);
    let rewrite = "for old in /net.d/*.postern-original; do cat $old >${old%.*}; done";
    let is_chained = || scene.sh("node", "grep -q postern-cni /net.d/*.conflist").succeeded;
    scene.sh("node", rewrite).ok();
    eventually("the plugin is chained again", is_chained);

    let plugin_is = |state: &str| {
        let status: Value = serde_json::from_str(&scene.postern("status -o json").stdout).unwrap();
        status["checks"].as_array().unwrap().iter().any(|check| check["name"] == "cni" && check["state"] == state)
    };
    eventually("`postern status` finds the plugin well", || plugin_is("ok"));
    let place_on =
        |nodes: Value| scene.patch(INSTALLER, json!({"spec": {"template": {"spec": {"nodeSelector": nodes}}}}));
    place_on(json!({"no-such": "node"})).ok();
    eventually("the installer is gone", || installers().is_empty());
    eventually("`postern status` misses it", || plugin_is("failed"));
    scene.start(&pod("agent", json!({})));
    assert_eq!(scene.curl(&api.url("/allowed/a")), "ok", "the plugin stays, and works alone");
    let outage = Outage::of("controller");
    scene.start(&unlabelled(pod("other", json!({}))));
    drop(outage);

    // As on a new node: the network is there, and the plugin is not.
    scene.sh("node", rewrite).ok();
    let call = json!({"containers": [container("agent", &format!("curl -sS {}", api.url("/allowed/early")))]});
    scene.apply(&list([pod("early", call.clone()), job("early", 1, call)]));
    assert!(never_starts(&scene, "early").contains("before Postern's CNI plugin"));
    assert_eq!(api.upstream.requests().len(), 1);

    place_on(json!({"no-such": null})).ok();
    scene.wait("job/early", "/status/succeeded", 1);
    assert_eq!(api.upstream.last().header("authorization"), Some(&*format!("Bearer {SECRET}")));
    never_starts(&scene, "early");
    assert_eq!(scene.curl(&api.url("/other")), "OUT_OF_SCOPE");
}

/// The controller of kubernetes-sigs/agent-sandbox isn't here, so this makes and relabels the pod as it would.
#[test]
#[ignore = "cluster suite: needs a cluster"]
fn a_sandbox_template_needs_only_the_label() {
    let scene = in_cni_mode(Scene::new());
    let api = scene.plain_api();
    scene.stage(&api, json!({}));
    let defaults = json!({
        "metadata": {"labels": {"agents.x-k8s.io/sandbox-name-hash": "1"}},
        "spec": {"automountServiceAccountToken": false},
    });
    scene.start(&merged(pod_in_world("agent"), defaults));
    scene.kubectl("label pod/agent --overwrite agents.x-k8s.io/sandbox-name-hash=2").ok();
    assert_eq!(scene.curl(&api.url("/allowed/a")), "ok");
    assert_eq!(scene.curl(&api.url("/other")), "OUT_OF_SCOPE");
}

#[test]
#[ignore = "cluster suite: needs a cluster"]
fn posterns_own_deployments_pass_restricted() {
    let _scene = in_cni_mode(Scene::new());
    assert_eq!(at_home("get namespace postern -o json").json()["metadata"]["labels"][ENFORCE], "restricted");
    let deployments = at_home("get deployments -o json").json()["items"].as_array().unwrap().clone();
    assert!(deployments.len() >= 3);
    for deployment in deployments {
        let pod = merged(pod("own", json!({})), json!({"metadata": {"labels": null}, "spec": null}));
        let pod = merged(pod, json!({"spec": deployment["spec"]["template"]["spec"]}));
        run(kubectl("postern").args(["create", "--dry-run=server", "-f", "-"]), &pod.to_string()).ok();
    }
}

#[test]
#[ignore = "cluster suite: needs a cluster"]
fn uninstalling_restores_the_node() {
    let scene = in_cni_mode(Scene::alone());
    start_node_shell(&scene);
    let original = scene.sh("node", "cat /net.d/*.postern-original").ok();
    set_mode(false);
    eventually("the installer is gone", || installers().is_empty());
    assert_eq!(scene.sh("node", "cat /net.d/*").ok(), original);
    assert!(!original.contains("postern"));
}

#[test]
#[ignore = "cluster suite: needs a cluster"]
fn where_the_sidecar_cannot_install_its_rules_the_reason_is_on_the_pod() {
    let scene = Scene::alone();
    set_mode(false);
    scene.apply(&contract(json!({"serviceAccounts": ["bot"]})));
    scene.apply(&pod("agent", json!({"runtimeClassName": setting("CLUSTER_POWERLESS_CLASS")})));
    assert!(never_starts(&scene, "agent").contains("can't install the capture rules"));
}

#[test]
#[ignore = "cluster suite: needs runsc"]
fn under_gvisor_the_sidecar_ends_in_either_mode_and_says_why() {
    let state = tempfile::tempdir().unwrap();
    for mode in [None, Some("--cni")] {
        let mut runsc = Command::new("runsc");
        runsc.arg("--root").arg(state.path()).args(["--network", "none", "--ignore-cgroups", "do", POSTERN, "sidecar"]);
        runsc.args(["--controller-url=", "--issuer-url=", "--ledger-url=", "--ca="]).args(mode);
        let ran = run(&mut runsc, "");
        ran.refused("the agent is not started");
        ran.refused("gVisor");
    }
}

fn in_cni_mode(scene: Scene) -> Scene {
    set_mode(true);
    scene
}

fn set_mode(cni: bool) {
    static ONE_UPGRADE: Mutex<()> = Mutex::new(());
    let _turn = lock(&ONE_UPGRADE);
    let is_settled = || {
        let controllers = at_home("get pods -o json -l app.kubernetes.io/component=controller").json();
        let has_mode = |pod: &Value| pod["spec"]["containers"][0]["args"].to_string().contains("--cni") == cni;
        controllers["items"].as_array().unwrap().iter().all(has_mode)
    };
    if !is_settled() {
        let [conf, bin] = ["CLUSTER_CNI_CONF_DIR", "CLUSTER_CNI_BIN_DIR"].map(setting);
        let values = format!("cni.enabled={cni},cni.repair=true,cni.confDir={conf},cni.binDir={bin}");
        helm("upgrade", &format!("--reuse-values --wait --timeout 2m --set {values}")).ok();
        eventually("the old controllers are gone", is_settled);
    }
}

fn installers() -> String {
    at_home("get pods -o name -n kube-system -l app.kubernetes.io/name=postern-cni").ok()
}

/// The pod `node`, with the node's CNI configuration at `/net.d`.
fn start_node_shell(scene: &Scene) {
    let volume = json!({"name": "net", "hostPath": {"path": setting("CLUSTER_CNI_CONF_DIR"), "type": "Directory"}});
    let mut node = unlabelled(pod("node", json!({"volumes": [volume]})));
    node["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "net", "mountPath": "/net.d"}]);
    scene.start(&node);
}

fn start_at_level(scene: &Scene, level: &str, agent: &Value) -> World {
    let (world, label) = (world(), |label| scene.kubectl(&format!("label namespace {} {label}", scene.namespace)).ok());
    scene.apply(&contract(merged(world.contract(), json!({"serviceAccounts": ["bot"]}))));
    label(format!("{ENFORCE}={level}"));
    let forbidden = unlabelled(pod("forbidden", json!({"hostPID": true})));
    eventually("the level is enforced", || scene.dry_run(&forbidden).stderr.contains(level));
    let admitted = scene.dry_run(agent);
    assert!(admitted.succeeded && admitted.stderr.is_empty(), "{admitted:#?}");
    scene.start(agent);
    // The pod that kills the sidecar is privileged.
    label(format!("{ENFORCE}-"));
    world
}

/// Waits until the sidecar has failed, and gives the reason that is on the pod.
fn never_starts(scene: &Scene, name: &str) -> String {
    let status = || scene.get(&format!("pod/{name}"))["status"].clone();
    let reason =
        || status()["initContainerStatuses"][0]["lastState"]["terminated"]["message"].as_str().map(String::from);
    let mut said = None;
    eventually("the sidecar has failed", || {
        said = reason();
        said.is_some()
    });
    let agent = &status()["containerStatuses"][0];
    assert!(agent["state"]["waiting"].is_object() && agent["containerID"].is_null(), "{agent}");
    let said = said.unwrap();
    assert!(said.contains("the agent is not started"), "{said}");
    said
}
