//! No way round a pod's sidecar for a root agent, and the ways in which pods name things.

use std::{
    fs::File,
    net::{IpAddr, Ipv6Addr},
    path::Path,
    sync::Mutex,
};

use postern::sync::lock;

use super::{
    lifecycle::{kill_sidecar, signal_sidecar},
    *,
};
use crate::{
    escapes::attempts::{Shell, World, build_probe, curl},
    protocols::harness::HOST,
};

/// A [`World`] has port 53 of the node.
pub(super) static ONE_WORLD: Mutex<()> = Mutex::new(());

pub(super) fn world() -> World {
    let IpAddr::V4(v4) = node_ip() else { panic!("the node needs an IPv4 address") };
    World::new(v4, setting("CLUSTER_NODE_IP6").parse::<Ipv6Addr>().unwrap())
}

/// A pod whose resolver, and so its sidecar's, is the world's.
pub(super) fn pod_in_world(name: &str) -> Value {
    pod(name, json!({"dnsPolicy": "None", "dnsConfig": {"nameservers": [node_ip()]}}))
}

fn copy_in(scene: &Scene, pod: &str, program: &Path) {
    let script = format!("cat >/tmp/{0}; chmod +x /tmp/{0}", program.file_name().unwrap().display());
    let mut copy = kubectl(&scene.namespace);
    copy.args(["exec", "-qi", pod, "--", "sh", "-ec", &script]).stdin(File::open(program).unwrap());
    assert!(copy.status().unwrap().success());
}

/// A shell in `/tmp`, with the probe there.
pub(super) fn shell<'a>(scene: &'a Scene, pod: &'a str) -> impl Fn(&str) -> String + 'a {
    let folder = tempfile::tempdir().unwrap();
    build_probe(&folder.path().join("probe"));
    copy_in(scene, pod, &folder.path().join("probe"));
    move |script| scene.sh(pod, &format!("cd /tmp; exec 2>&1; {script}")).stdout
}

#[test]
#[ignore = "cluster suite: needs a cluster"]
fn nothing_gets_round_the_sidecar_even_while_it_restarts() {
    let (scene, _turn) = (Scene::new(), lock(&ONE_WORLD));
    let world = world();
    scene.apply(&contract(merged(world.contract(), json!({"serviceAccounts": ["bot"]}))));
    scene.apply(&unlabelled(pod_in_world("bare")));
    scene.start(&pod_in_world("agent"));
    let sh = shell(&scene, "agent");
    assert_eq!(sh("id -u"), "0");
    let (port, v6) = (world.outside.port, world.outside.addresses[1]);
    assert!(sh(&format!("./probe sockets {v6} {port}")).contains("tcp-as-sidecar: sent HTTP/1.0 403"));
    try_every_way_round(&scene, &world, &sh);

    scene.wait("pod/bare", "/status/containerStatuses/0/started", true);
    world.try_unconfined(&shell(&scene, "bare"));
}

/// From the pod `agent`, before and while its sidecar restarts.
pub(super) fn try_every_way_round(scene: &Scene, world: &World, sh: Shell) {
    for undo in ["nft flush ruleset", "ip route add 192.0.2.0/24 dev eth0", "ip link add name tunnel type veth"] {
        assert!(sh(undo).contains("not permitted"), "{undo}");
    }
    world.try_everything(sh);
    let (port, [v4, v6]) = (world.outside.port, world.outside.addresses);

    // As a long-running client does, it keeps the trust and the address that it got at its start.
    let url = world.api_url("/allowed/a");
    let address = sh(&format!("cp $SSL_CERT_FILE first.pem; curl -so /dev/null -w %{{remote_ip}} {url}"));
    let knock = format!(
        "for n in $(seq 1500); do for to in {v4} [{v6}]; do curl -s http://$to:{port}/leak >/dev/null; echo exit $?; \
         done; sleep 0.05; test -e /tmp/stop && break; done"
    );
    let knocking = scene.spawn("agent", &knock);
    knocking.until("exit 0");
    kill_sidecar(scene);
    knocking.until("exit 7");
    let as_before = format!("--cacert first.pem --connect-to {HOST}::{address}: {url}");
    eventually("the new sidecar serves the old client", || curl(sh, &as_before) == "ok");
    sh("touch stop");
    assert_eq!(world.outside.leaks(), [""; 0]);
}

#[test]
#[ignore = "cluster suite: needs a cluster"]
fn a_pod_s_own_names_lead_only_calls_without_a_credential() {
    let (scene, _turn) = (Scene::new(), lock(&ONE_WORLD));
    let (world, api) = (world(), scene.plain_api());
    let port = api.upstream.port();
    // Only the pod's own settings give these names an address.
    let hosts = ["aliased.test", "resolved.test"];
    let own = Upstream::https(&hosts).at(node_ip(), 0).start();
    let at = |host, path| json!({"host": host, "port": own.port(), "paths": [path], "caBundle": own.ca_pem});
    let mut rules = vec![api.rule("read", json!({}))];
    let mut grants = vec![api.scope(json!({"contracts": ["agent"]}))];
    for (n, host) in hosts.into_iter().enumerate() {
        rules.push(api.rule(&format!("open-{n}"), at(host, "/open")));
        rules.last_mut().unwrap().as_object_mut().unwrap().remove("credential");
        rules.push(api.rule(&format!("secret-{n}"), at(host, "/secret")));
        grants.push(api.scope(merged(at(host, "/secret"), json!({"contracts": ["agent"]}))));
    }
    scene.stage(&api, json!({"rules": rules, "timeouts": {"connect": "3s"}}));
    scene.apply(&credential("api", "token", json!(grants)));
    let aliases = json!([{"ip": node_ip(), "hostnames": [hosts[0]]}, {"ip": "10.244.0.254", "hostnames": [api.host]}]);
    scene.start(&merged(pod_in_world("agent"), json!({"spec": {"hostAliases": aliases}})));

    for host in hosts {
        assert_eq!(scene.curl(&format!("https://{host}:{}/open", own.port())), "ok", "{host}");
        assert_eq!(scene.curl(&format!("https://{host}:{}/secret", own.port())), "REMOTE_UNREACHABLE", "{host}");
    }
    assert_eq!(Vec::from_iter(own.requests().into_iter().map(|request| request.target)), ["/open"; 2]);
    assert_eq!(scene.curl(&format!("https://{}:{port}/allowed/a", api.host)), "ok", "the alias is not followed");
    drop(world);
}

#[test]
#[ignore = "cluster suite: needs a cluster"]
fn services_answer_to_short_names_and_the_api_server_to_its_address() {
    let scene = Scene::new();
    let (api, web) = (scene.plain_api(), Upstream::http().at(node_ip(), 0).start());
    let cluster_ca = scene.get("configmap/kube-root-ca.crt")["data"]["ca.crt"].clone();
    let api_server = |rule| merged(json!({"host": "kubernetes.default.svc", "networks": ["10.0.0.0/8"]}), rule);
    let rules = |api_server| {
        let plain = api.scope(json!({"name": "web", "protocol": "http", "port": web.port(), "caBundle": null}));
        json!({"rules": [api.rule("read", json!({})), plain, api_server]})
    };
    scene.stage(&api, rules(api_server(json!({"name": "kubernetes", "protocol": "tls"}))));
    scene.start(&pod("agent", json!({})));
    let sh = shell(&scene, "agent");
    let programs = std::env::var_os("PATH").unwrap();
    let program = std::env::split_paths(&programs).map(|folder| folder.join("kubectl")).find(|path| path.exists());
    copy_in(&scene, "agent", &program.unwrap());

    // curl resolves with glibc, the probe with musl and kubectl with Go, each under ndots:5.
    assert!(sh("cat /etc/resolv.conf").contains("ndots:5"));
    let short = format!("api.{}", scene.namespace);
    for name in ["api", &short, &format!("{short}.svc"), &api.host] {
        let origin = format!("https://{name}:{}", api.upstream.port());
        assert_eq!(curl(&sh, &format!("{origin}/allowed/a")), "ok", "{name}");
        assert_eq!(sh(&format!("./kubectl --server {origin} --token none get --raw /allowed/a")), "ok", "{name}");
        let request = format!(r"printf 'GET /allowed/a HTTP/1.0\r\n\r\n' | ./probe send {name} {}", web.port());
        assert!(sh(&request).ends_with("ok"), "{name}");
    }
    assert_eq!(api.upstream.last().header("authorization"), Some(&*format!("Bearer {SECRET}")));

    // A `tls` rule serves an in-cluster client as it is, with its own token and the cluster's CA.
    assert!(sh("./kubectl get --raw /version").contains("gitVersion"));
    let opened = json!({"name": "kubernetes", "methods": ["GET"], "paths": ["/version"], "caBundle": cluster_ca});
    scene.patch("contract/agent", json!({"spec": rules(api_server(opened))})).ok();
    let by_address = "./kubectl --server https://$KUBERNETES_SERVICE_HOST --token none get --raw";
    eventually("the https rule serves it", || sh(&format!("{by_address} /version")).contains("gitVersion"));
    assert!(sh(&format!("{by_address} /api/v1/secrets")).contains("Postern OUT_OF_SCOPE"));
}

#[test]
#[ignore = "cluster suite: needs a cluster"]
fn an_app_keeps_its_probes_and_can_call_out_while_it_shuts_down() {
    let scene = Scene::new();
    let api = scene.plain_api();
    scene.stage(&api, json!({}));
    let goodbye = format!("sleep 1; curl -sS {}; exit", api.url("/allowed/goodbye"));
    let script = format!("echo up >/tmp/health; httpd -p 8080 -h /tmp; trap '{goodbye}' TERM; sleep 3600 & wait");
    let probe = json!({"readinessProbe": {"httpGet": {"path": "/health", "port": 8080}, "periodSeconds": 1}});
    scene.start(&pod("agent", json!({"containers": [merged(container("agent", &script), probe)]})));
    scene.wait("pod/agent", "/status/containerStatuses/0/ready", true);

    scene.kubectl("delete pod agent").ok();
    assert_eq!(api.upstream.last().target, "/allowed/goodbye");
    eventually("the call is recorded", || scene.postern("audit calls -o json").stdout.contains("/allowed/goodbye"));
}

#[test]
#[ignore = "cluster suite: needs a cluster"]
fn a_hung_sidecar_is_restarted_and_nothing_gets_out_meanwhile() {
    let scene = Scene::new();
    let (api, outside) = (scene.plain_api(), Upstream::http().at(node_ip(), 0).start());
    scene.stage(&api, json!({"onViolation": "deny"}));
    scene.start(&pod("agent", json!({"terminationGracePeriodSeconds": 1})));
    let keys = "grep -rls 'PRIVATE KEY' /run/postern /var/run/postern /var/run/secrets /proc/[0-9]*/root/run/postern";
    assert_eq!(scene.sh("agent", keys).stdout, "", "the CA's key is the sidecar's alone");

    let knock = format!(
        "for n in $(seq 400); do curl -sm 1 http://{}/ >/dev/null; echo exit $?; sleep 0.2; done",
        outside.address
    );
    let knocking = scene.spawn("agent", &knock);
    knocking.until("exit 0");
    signal_sidecar(&scene, "STOP");
    knocking.until("exit 28");
    scene.wait("pod/agent", "/status/initContainerStatuses/0/restartCount", 1);
    let allowed = format!("curl -sm 5 {}", api.url("/allowed/a"));
    eventually("the new sidecar serves", || scene.sh("agent", &allowed).stdout == "ok");
    assert_eq!(outside.connections(), 0);
}
