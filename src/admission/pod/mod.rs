//! Pods under a contract: what is added to them, and what is refused.

mod escapes;
mod identity;
mod inject;
mod sidecar;
#[cfg(test)]
mod tests;
mod validate;

use serde_json::Value;

pub use inject::{inject, inject_ephemeral};
pub use sidecar::Sidecar;
pub use validate::{validate, validate_update};

use super::{items, text};
use crate::api::{
    Credential, SandboxContractSpec,
    pod::{CONTRACT_LABEL, SIDECAR_NAME},
};

const EPHEMERAL: &str = "ephemeralContainers";
const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", EPHEMERAL];

/// What a pod's namespace holds.
#[derive(Default)]
pub struct Surroundings<'a> {
    pub namespace: &'a str,
    /// The contract that the pod names, if it exists and is valid.
    pub contract: Option<&'a SandboxContractSpec>,
    /// The namespace's Credentials, or at least those that a name links to the pod or its contract.
    pub credentials: Vec<&'a Credential>,
}

/// The contract that a pod, or a template of one, opts in to.
pub fn contract_of(pod: &Value) -> Option<&str> {
    pod["metadata"]["labels"][CONTRACT_LABEL].as_str()
}

pub fn service_account_of(pod: &Value) -> &str {
    let named = ["serviceAccountName", "serviceAccount"].map(|field| text(&pod["spec"][field]));
    named.into_iter().find(|name| !name.is_empty()).unwrap_or("default")
}

pub fn count_containers(pod: &Value) -> usize {
    CONTAINER_LISTS.iter().map(|list| items(&pod["spec"][list]).len()).sum()
}

/// Every container but the sidecar, with the path to it.
fn agents(pod: &Value) -> impl Iterator<Item = (String, &Value)> {
    CONTAINER_LISTS.into_iter().flat_map(move |list| {
        let containers = items(&pod["spec"][list]).iter().enumerate();
        let agents = containers.filter(move |(_, container)| !is_sidecar(list, container));
        agents.map(move |(index, container)| (format!("spec.{list}[{index}]"), container))
    })
}

fn is_sidecar(list: &str, container: &Value) -> bool {
    list == "initContainers" && container["name"] == SIDECAR_NAME
}

fn named<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    items(list).iter().find(|item| item["name"] == name)
}

fn sidecar_of(pod: &Value) -> Option<&Value> {
    named(&pod["spec"]["initContainers"], SIDECAR_NAME)
}
