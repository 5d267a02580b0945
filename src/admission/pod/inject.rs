//! Adds what is missing and changes nothing else, so a second pass is empty and a forgery is left for validation.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    CONTAINER_LISTS, EPHEMERAL, Sidecar, Surroundings, contract_of,
    escapes::drops,
    identity::{self, ID_CAPABILITIES},
    is_sidecar, named,
    sidecar::{self, API_TOKEN_DIR, TRUST_VOLUME},
    sidecar_of,
};
use crate::{
    admission::{Findings, items, text},
    api::{
        Credential, Grant, Source,
        pod::{CAPTURE_ANNOTATION, PLACEHOLDER, TRUST_DIR, agent_env},
    },
};

/// Gives only warnings. Their fields point into the pod as it was before.
pub fn inject(pod: &mut Value, sidecar: &Sidecar, surroundings: &Surroundings) -> Findings {
    let findings = equip_agents(pod, &CONTAINER_LISTS, &Value::Null, sidecar.cni, surroundings);
    if sidecar.cni {
        set_if_missing(pod, &["metadata", "annotations", CAPTURE_ANNOTATION], "cni".into());
    }
    let has_sidecar = sidecar_of(pod).is_some();
    let Some(spec) = pod.get_mut("spec") else { return findings };
    if !has_sidecar {
        edit_list(spec, &["initContainers"], |list| list.insert(0, sidecar.container(surroundings.namespace)));
    }
    for volume in sidecar::volumes() {
        if named(&spec["volumes"], text(&volume["name"])).is_none() {
            edit_list(spec, &["volumes"], |list| list.push(volume));
        }
    }
    findings
}

/// For the ephemeral containers that an update adds to `old`. No other container may change by then.
pub fn inject_ephemeral(pod: &mut Value, old: &Value, surroundings: &Surroundings) -> Findings {
    let cni = identity::is_exempt_by_id(pod);
    match sidecar_of(pod) {
        Some(_) => equip_agents(pod, &[EPHEMERAL], &old["spec"][EPHEMERAL], cni, surroundings),
        None => Findings::default(),
    }
}

fn equip_agents(pod: &mut Value, lists: &[&str], settled: &Value, cni: bool, surroundings: &Surroundings) -> Findings {
    let mut findings = Findings::default();
    let used = used_credentials(contract_of(pod).unwrap_or_default(), surroundings);
    let (variables, calls_api_server) = (variables(&used), used.iter().copied().any(is_for_api_server));
    let inherited = pod["spec"]["securityContext"].clone();
    for list in lists {
        let containers = pod.pointer_mut(&format!("/spec/{list}")).and_then(Value::as_array_mut);
        for (index, container) in containers.into_iter().flatten().enumerate() {
            if !is_sidecar(list, container) && named(settled, text(&container["name"])).is_none() {
                equip(container, &format!("spec.{list}[{index}]"), &variables, &mut findings);
                if cni {
                    fix_identity(container, &inherited);
                }
                if calls_api_server {
                    replace_api_token(container);
                }
            }
        }
    }
    findings
}

fn equip(container: &mut Value, field: &str, variables: &[(String, String)], findings: &mut Findings) {
    let mut missing = Vec::new();
    for (name, value) in variables {
        match named(&container["env"], name) {
            None => missing.push(json!({"name": name, "value": value})),
            Some(own) if own["value"] == **value => {}
            Some(_) => findings.warn(
                format!("{field}.env"),
                format!("{name} is set already, and is kept; remove it to get Postern's value, {value}"),
            ),
        }
    }
    // First, so that the container's own variables can refer to them.
    edit_list(container, &["env"], |list| drop(list.splice(..0, missing)));
    if !items(&container["volumeMounts"]).iter().any(|mount| mount["mountPath"] == TRUST_DIR) {
        let mount = json!({"name": TRUST_VOLUME, "mountPath": TRUST_DIR, "readOnly": true});
        edit_list(container, &["volumeMounts"], |list| list.push(mount));
    }
    drop_capability(container, "NET_RAW");
}

/// Adds what [`identity::check`] asks for.
fn fix_identity(container: &mut Value, inherited: &Value) {
    for capability in ID_CAPABILITIES {
        drop_capability(container, capability);
    }
    set_if_missing(container, &["securityContext", "allowPrivilegeEscalation"], false.into());
    if identity::is_left_to_image(container, inherited) {
        // The image keeps its user. This is the group that a runtime gives to a user who has none.
        set_if_missing(container, &["securityContext", "runAsGroup"], 0.into());
    }
}

fn drop_capability(container: &mut Value, capability: &str) {
    if !drops(container, capability) {
        edit_list(container, &["securityContext", "capabilities", "drop"], |list| list.push(capability.into()));
    }
}

/// In-cluster clients then find a placeholder and the pod's CA where they look for a token and the cluster's.
fn replace_api_token(container: &mut Value) {
    let ours = json!({"name": TRUST_VOLUME, "mountPath": API_TOKEN_DIR, "readOnly": true});
    edit_list(container, &["volumeMounts"], |list| {
        match list.iter_mut().find(|mount| text(&mount["mountPath"]).trim_end_matches('/') == API_TOKEN_DIR) {
            Some(mount) => *mount = ours,
            None => list.push(ours),
        }
    });
}

fn is_for_api_server(credential: &Credential) -> bool {
    let reaches = |grant: &Grant| {
        grant.host.starts_with("kubernetes.default.svc")
            || (grant.host.is_empty() && grant.skill.as_deref() == Some("kubernetes-read"))
    };
    matches!(&credential.spec.source, Source::ServiceAccountToken(account) if account.audience.is_none())
        || credential.spec.grants.iter().any(reaches)
}

fn used_credentials<'a>(contract: &str, surroundings: &Surroundings<'a>) -> Vec<&'a Credential> {
    let named: BTreeSet<_> =
        surroundings.contract.iter().flat_map(|contract| contract.credentials()).map(Some).collect();
    let is_used = |credential: &&&Credential| {
        named.contains(&credential.metadata.name.as_deref())
            || credential.spec.grants.iter().any(|grant| grant.contracts.iter().any(|name| name == contract))
    };
    surroundings.credentials.iter().filter(is_used).copied().collect()
}

fn variables(used: &[&Credential]) -> Vec<(String, String)> {
    let mut variables: Vec<_> =
        agent_env(TRUST_DIR).into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    for name in used.iter().flat_map(|used| &used.spec.placeholder_env) {
        if variables.iter().all(|(taken, _)| taken != name) {
            variables.push((name.clone(), PLACEHOLDER.into()));
        }
    }
    variables
}

/// Makes the list if it is missing. Anything of another type is left as it is.
fn edit_list(value: &mut Value, path: &[&str], edit: impl FnOnce(&mut Vec<Value>)) {
    if let Some(Value::Array(list)) = set_if_missing(value, path, json!([])) {
        edit(list);
    }
}

/// Makes the maps on the way too, and gives what is then at `path`, unless something else is in the way.
fn set_if_missing<'a>(value: &'a mut Value, path: &[&str], default: Value) -> Option<&'a mut Value> {
    let [key, rest @ ..] = path else {
        if value.is_null() {
            *value = default;
        }
        return Some(value);
    };
    let map = set_if_missing(value, &[], json!({}))?.as_object_mut()?;
    set_if_missing(map.entry(*key).or_insert(Value::Null), rest, default)
}
