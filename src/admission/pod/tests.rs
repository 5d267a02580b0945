use serde_json::{Value, json};

use super::*;
use crate::{
    admission::{Findings, check_workload},
    api::pod::{PLACEHOLDER, TRUST_DIR},
};

fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

fn pod() -> Value {
    yaml(
        "{kind: Pod, metadata: {labels: {postern.dev/contract: triage}},
          spec: {initContainers: [{name: setup}], containers: [{name: agent, futureField: {a: 1}}], future: true}}",
    )
}

fn objects() -> [Value; 2] {
    [
        "{apiVersion: postern.dev/v1alpha1, kind: SandboxContract, metadata: {name: triage},
          spec: {serviceAccounts: [default], rules: [{name: a, host: a.example, credential: github}]}}",
        "{apiVersion: postern.dev/v1alpha1, kind: Credential, metadata: {name: github},
          spec: {source: {secret: {name: gh, key: k}}, inject: {bearer: {}}, placeholderEnv: [GH_TOKEN]}}",
    ]
    .map(yaml)
}

fn within<T>(run: impl FnOnce(&Surroundings) -> T) -> T {
    let [contract, credential] = objects();
    let contract = serde_json::from_value(contract["spec"].clone()).unwrap();
    let credential = serde_json::from_value(credential).unwrap();
    run(&Surroundings { namespace: "agents", contract: Some(&contract), credentials: vec![&credential] })
}

fn injected(mut pod: Value) -> Value {
    within(|surroundings| inject(&mut pod, &Sidecar::default(), surroundings));
    pod
}

fn with_sidecar_status(status: &str) -> Value {
    with(injected(pod()), "/status", &format!("{{initContainerStatuses: [{status}]}}"))
}

fn fields(findings: Findings) -> Vec<String> {
    findings.problems.into_iter().map(|problem| problem.field).collect()
}

fn refused(pod: &Value) -> Vec<String> {
    fields(within(|surroundings| validate(pod, &Sidecar::default(), surroundings)))
}

fn with(mut pod: Value, pointer: &str, value: &str) -> Value {
    json_patch::patch(
        &mut pod,
        &[serde_json::from_value(json!({"op": "add", "path": pointer, "value": yaml(value)})).unwrap()],
    )
    .unwrap();
    pod
}

#[test]
fn injection_is_idempotent_and_keeps_unknown_fields() {
    let once = injected(pod());
    assert_eq!(refused(&once), [""; 0]);
    assert_eq!(injected(once.clone()), once);
    assert_eq!(once["spec"]["future"], true);
    assert_eq!(once["spec"]["containers"][0]["futureField"]["a"], 1);
    for (_, agent) in agents(&once) {
        assert_eq!(named(&agent["env"], "GH_TOKEN").unwrap()["value"], PLACEHOLDER);
        assert_eq!(agent["volumeMounts"][0]["mountPath"], TRUST_DIR);
    }
}

#[test]
fn a_container_added_between_passes_is_refused_until_the_second() {
    let added = with(injected(pod()), "/spec/containers/-", "{name: late}");
    assert_eq!(refused(&added), ["spec.containers[1].securityContext.capabilities.drop"]);
    assert_eq!(refused(&injected(added)), [""; 0]);
}

#[test]
fn a_variable_that_the_user_set_is_kept_with_a_warning() {
    let mut pod = with(pod(), "/spec/containers/0/env", "[{name: SSL_CERT_FILE, value: /own.pem}]");
    let findings = within(|surroundings| inject(&mut pod, &Sidecar::default(), surroundings));
    assert_eq!(named(&pod["spec"]["containers"][0]["env"], "SSL_CERT_FILE").unwrap()["value"], "/own.pem");
    assert!(findings.warnings[0].message.starts_with("SSL_CERT_FILE is set already"));
}

#[test]
fn each_way_out_of_the_pod_is_refused() {
    for (field, value, at) in [
        ("hostNetwork", "true", ""),
        ("hostPID", "true", ""),
        ("hostIPC", "true", ""),
        ("shareProcessNamespace", "true", ""),
        ("serviceAccountName", "other", ""),
        ("securityContext", "{sysctls: [{name: net/ipv4/tcp_fwmark_accept}]}", ".sysctls[0]"),
        ("volumes", "[{name: v, hostPath: {path: /}}]", "[0].hostPath"),
        ("volumes", "[{name: v, nfs: {server: a.example, path: /}}]", "[0].nfs"),
        ("volumes", "[{name: v, iscsi: {targetPortal: a.example}}]", "[0].iscsi"),
        ("volumes", "[{name: v, gitRepo: {repository: a}}]", "[0].gitRepo"),
        ("volumes", "[{name: v, futureKind: {}}]", "[0].futureKind"),
        ("volumes", "[{name: v, secret: {secretName: gh}}]", "[0]"),
        ("volumes", "[{name: v, csi: {nodePublishSecretRef: {name: gh}}}]", "[0]"),
        ("volumes", "[{name: v, projected: {sources: [{secret: {name: gh}}]}}]", "[0]"),
        (
            "volumes",
            "[{name: v, projected: {sources: [{serviceAccountToken: {audience: postern.dev/issuer}}]}}]",
            "[0]",
        ),
        ("volumes", "[{name: postern-keys, persistentVolumeClaim: {claimName: mine}}]", ""),
        ("volumes", "[{name: postern-trust, configMap: {name: mine}}]", ""),
    ] {
        let pod = injected(with(pod(), &format!("/spec/{field}"), value));
        assert_eq!(refused(&pod), [format!("spec.{field}{at}")], "{value}");
    }
    let harmless = "[{name: gh, configMap: {name: gh}}, {name: v, secret: {secretName: other}}]";
    assert_eq!(refused(&injected(with(pod(), "/spec/volumes", harmless))), [""; 0]);
}

#[test]
fn each_way_out_of_a_container_is_refused_wherever_the_container_is() {
    for (field, value, at) in [
        ("securityContext", "{privileged: true}", ".privileged"),
        ("securityContext", "{procMount: Unmasked}", ".procMount"),
        ("securityContext", "{capabilities: {add: [CHOWN, cap_net_admin]}}", ".capabilities.add[1]"),
        ("securityContext", "{capabilities: {add: [NET_RAW], drop: [ALL]}}", ".capabilities.add[0]"),
        ("securityContext", "{capabilities: {add: [ALL]}}", ".capabilities.add[0]"),
        ("volumeMounts", "[{name: postern-tokens, mountPath: /t, readOnly: true}]", "[0]"),
        ("volumeMounts", "[{name: postern-trust, mountPath: /t}]", "[0]"),
        ("env", "[{name: A, valueFrom: {secretKeyRef: {name: gh}}}]", "[0]"),
        ("env", "[{name: A, valueFrom: {fileKeyRef: {volumeName: postern-keys}}}]", "[0]"),
        ("envFrom", "[{secretRef: {name: gh}}]", "[0]"),
        ("startupProbe", "{httpGet: {host: a.example}}", ".httpGet.host"),
        ("livenessProbe", "{tcpSocket: {host: a.example}}", ".tcpSocket.host"),
        ("readinessProbe", "{httpGet: {host: 127.0.0.1}}", ".httpGet.host"),
        ("lifecycle", "{postStart: {httpGet: {host: a.example}}}", ".postStart.httpGet.host"),
        ("lifecycle", "{preStop: {tcpSocket: {host: a.example}}}", ".preStop.tcpSocket.host"),
        ("targetContainerName", "postern-sidecar", ""),
    ] {
        for list in ["initContainers", "containers"] {
            let template = with(pod(), &format!("/spec/{list}/0/{field}"), value);
            let deployment = json!({"kind": "Deployment", "spec": {"template": template}});
            let expected = format!("spec.template.spec.{list}[0].{field}{at}");
            assert_eq!(fields(check_workload(&deployment, &objects())), [expected], "{value}");
        }
        let running = with_sidecar_status("{name: postern-sidecar, started: true}");
        let mut debugged =
            with(running.clone(), "/spec/ephemeralContainers", &format!("[{{name: d, {field}: {value}}}]"));
        within(|surroundings| inject_ephemeral(&mut debugged, &running, surroundings));
        assert_eq!(
            fields(within(|surroundings| validate_update(&debugged, &running, surroundings))).len(),
            1,
            "{value}"
        );
    }
}

#[test]
fn a_forged_altered_or_displaced_sidecar_is_refused() {
    for (pointer, value) in [
        ("/image", "other"),
        ("/restartPolicy", "null"),
        ("/command", "[sh]"),
        ("/startupProbe", "null"),
        ("/env/-", "{name: POSTERN_ISSUER_URL, value: 'https://other'}"),
        ("/env/-", "{name: AWS_A, valueFrom: {secretKeyRef: {name: gh, key: k}}}"),
        ("/volumeMounts/-", "{name: v, mountPath: /postern, readOnly: true}"),
        ("/volumeMounts/-", "{name: v, mountPath: /var/run/secrets/../../../postern, readOnly: true}"),
        ("", "{name: earlier}"),
    ] {
        let altered = injected(with(injected(pod()), &format!("/spec/initContainers/0{pointer}"), value));
        assert!(matches!(&refused(&altered)[..], [field] if field.starts_with("spec.initContainers")), "{value}");
    }
    let tuned = with(injected(pod()), "/spec/initContainers/0/resources", "{limits: {cpu: 1}}");
    let tuned = with(tuned, "/spec/initContainers/0/env/-", "{name: AWS_ROLE_ARN, value: a}");
    let tuned = with(tuned, "/spec/volumes/-", "{name: aws, projected: {sources: [{serviceAccountToken: {}}]}}");
    let mount = "{name: aws, mountPath: /var/run/secrets/eks.amazonaws.com/serviceaccount, readOnly: true}";
    assert_eq!(refused(&with(tuned, "/spec/initContainers/0/volumeMounts/-", mount)), [""; 0]);
}

#[test]
fn the_sidecar_takes_only_whole_unnested_mounts_of_tokens() {
    let admits = |source: &str, mounts: &[&str]| {
        let pod = with(injected(pod()), "/spec/volumes/-", &format!("{{name: v, {source}}}"));
        let mount = |pod, mount: &&str| {
            let mount = format!("{{name: v, readOnly: true, mountPath: /var/run/secrets/{mount}}}");
            with(pod, "/spec/initContainers/0/volumeMounts/-", &mount)
        };
        let refused = refused(&mounts.iter().fold(pod, mount));
        assert!(refused.iter().all(|field| field == "spec.initContainers[0].volumeMounts"), "{refused:?}");
        refused.is_empty()
    };
    let token = "projected: {sources: [{serviceAccountToken: {}}, {configMap: {name: kube-root-ca.crt}}]}";
    assert!(admits(token, &["a", "ab"]));
    for source in [
        "persistentVolumeClaim: {claimName: mine}",
        "emptyDir: {}",
        "projected: {sources: [{serviceAccountToken: {}}, {configMap: {name: mine}}]}",
        "projected: {sources: [{serviceAccountToken: {}, secret: {name: mine}}]}",
    ] {
        assert!(!admits(source, &["a"]), "{source}");
    }
    for mounts in [
        &["a, subPath: b"][..],
        &["a, subPathExpr: $(AWS_A)"],
        &["a", "a/b"],
        &["a/b", "/./a/"],
        &["kubernetes.io"],
        &["kubernetes.io/serviceaccount/a"],
    ] {
        assert!(!admits(token, mounts), "{mounts:?}");
    }
}

#[test]
fn an_ephemeral_container_waits_for_the_sidecar() {
    for (status, expected) in [
        ("", &["spec.ephemeralContainers[0]"][..]),
        ("{name: postern-sidecar, started: false}, {name: setup, started: true}", &["spec.ephemeralContainers[0]"]),
        ("{name: postern-sidecar, started: true}", &[]),
    ] {
        let old = with_sidecar_status(status);
        let claimed = with_sidecar_status("{name: postern-sidecar, started: true}");
        let mut new = with(claimed, "/spec/ephemeralContainers", "[{name: debug}]");
        inject_ephemeral(&mut new, &old, &Surroundings::default());
        assert_eq!(fields(validate_update(&new, &old, &Surroundings::default())), expected, "{status}");
    }
}

#[test]
fn an_update_keeps_the_label_and_the_sidecar() {
    let running = injected(pod());
    let update = |old: &Value, new: &Value| fields(validate_update(new, old, &Surroundings::default()));
    let bare = with(running.clone(), "/metadata/labels", "{}");
    assert_eq!(update(&running, &bare), ["metadata.labels"]);
    assert_eq!(update(&bare, &running), ["metadata.labels"]);
    let swapped = |container| with(running.clone(), &format!("/spec/{container}/0/image"), "other");
    assert_eq!(update(&running, &swapped("initContainers")), ["spec.initContainers[0].image"]);
    assert_eq!(update(&running, &swapped("containers")), [""; 0]);
}

#[test]
fn a_label_in_the_wrong_place_draws_a_warning() {
    let template = with(pod(), "/metadata/labels", "{}");
    let job = json!({"kind": "Job", "metadata": pod()["metadata"], "spec": {"template": template}});
    assert_eq!(check_workload(&job, &objects()).warnings[0].field, "spec.template.metadata.labels");
}

#[test]
fn a_secret_is_kept_from_a_pod_whose_contract_has_no_use_for_its_credential() {
    let [mut contract, credential] = objects();
    contract["spec"]["rules"] = json!([]);
    let pod = yaml(
        "{kind: Pod, metadata: {labels: {postern.dev/contract: triage}},
          spec: {containers: [{name: a, envFrom: [{secretRef: {name: gh}}]}]}}",
    );
    assert_eq!(fields(check_workload(&pod, &[contract, credential])), ["spec.containers[0].envFrom[0]"]);
}

#[test]
fn a_malformed_pod_never_panics() {
    for pointer in ["/spec", "/spec/containers", "/spec/containers/0", "/spec/volumes", "/spec/containers/0/env"] {
        for value in ["null", "3", "[3]", "{a: b}"] {
            let pod = with(pod(), pointer, value);
            assert!(check_workload(&pod, &objects()).problems.iter().all(|problem| !problem.message.is_empty()));
        }
    }
}
