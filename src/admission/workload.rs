//! Objects that hold a pod or a template of one.

use std::{
    cell::OnceCell,
    collections::{BTreeSet, HashMap},
};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Findings, items,
    pod::{self, Sidecar, Surroundings},
    text,
};
use crate::api::{API_VERSION, Credential, SandboxContractSpec, pod::CONTRACT_LABEL};

/// A CronJob's, a Sandbox's, and everything else's.
const TEMPLATES: [&str; 3] = ["/spec/jobTemplate/spec/template", "/spec/podTemplate", "/spec/template"];

/// A JSON pointer to the object's pod. It is empty for a Pod.
pub fn template_pointer(object: &Value) -> Option<&'static str> {
    if object["kind"] == "Pod" {
        return Some("");
    }
    TEMPLATES
        .into_iter()
        .find(|pointer| object.pointer(pointer).is_some_and(|pod| pod["spec"]["containers"].is_array()))
}

pub fn template(object: &Value) -> Option<&Value> {
    object.pointer(template_pointer(object)?)
}

/// Does to the object's template what admission would do to its pods. Fields point into the object as it was before.
pub fn admit(object: &mut Value, sidecar: &Sidecar, surroundings: &Surroundings) -> Findings {
    let mut findings = Findings::default();
    let is_labelled = pod::contract_of(object).is_some();
    let Some(pointer) = template_pointer(object) else { return findings };
    let Some(template) = object.pointer_mut(pointer) else { return findings };
    if pod::contract_of(template).is_some() {
        let before = template.clone();
        findings = pod::inject(template, sidecar, surroundings);
        findings.problems = pod::validate(template, sidecar, surroundings).problems;
        for problem in &mut findings.problems {
            problem.field = before_injection(&problem.field, template, &before);
        }
    } else if is_labelled {
        let fix = format!("{CONTRACT_LABEL} is on the workload but not on its pods, which run unconfined; add it here");
        findings.warn("metadata.labels", fix);
    }
    let prefix: String = pointer.split('/').skip(1).map(|part| format!("{part}.")).collect();
    findings.problems.iter_mut().chain(&mut findings.warnings).for_each(|found| found.field.insert_str(0, &prefix));
    findings
}

/// The contracts and Credentials in some files, which stand in for a cluster's. Each is parsed once.
pub struct Offline<'a> {
    /// By name.
    contracts: HashMap<&'a str, Vec<Contract<'a>>>,
    credentials: Vec<Credential>,
    /// The places in `credentials` of those that have this name, or that name it as a contract or a Secret.
    linked: HashMap<String, Vec<usize>>,
}

/// The object, and its spec once a pod has named it.
type Contract<'a> = (&'a Value, OnceCell<Option<SandboxContractSpec>>);

impl<'a> Offline<'a> {
    pub fn new(objects: impl Iterator<Item = &'a Value> + Clone) -> Self {
        let of_kind = |kind| objects.clone().filter(move |it| it["apiVersion"] == API_VERSION && it["kind"] == kind);
        let mut contracts = HashMap::<_, Vec<_>>::new();
        for contract in of_kind("SandboxContract") {
            contracts.entry(text(&contract["metadata"]["name"])).or_default().push((contract, OnceCell::new()));
        }
        let credentials: Vec<_> = of_kind("Credential").flat_map(Credential::deserialize).collect();
        let mut linked = HashMap::<_, Vec<_>>::new();
        for (place, credential) in credentials.iter().enumerate() {
            links_of(credential).into_iter().for_each(|name| linked.entry(name.to_owned()).or_default().push(place));
        }
        Self { contracts, credentials, linked }
    }

    /// [`admit`] with no cluster. A contract that is not in the files is a warning.
    pub fn admit(&self, object: &mut Value, sidecar: &Sidecar) -> Findings {
        let Some(template) = template(object) else { return Findings::default() };
        let name = pod::contract_of(template).map(str::to_owned);
        let account = pod::service_account_of(template).to_owned();
        let namespace = text(&object["metadata"]["namespace"]).to_owned();
        let is_near = |theirs: &str| theirs.is_empty() || namespace.is_empty() || theirs == namespace;
        let mut named = name.as_deref().and_then(|name| self.contracts.get(name)).into_iter().flatten();
        let found = named.find(|(contract, _)| is_near(text(&contract["metadata"]["namespace"])));
        let contract = found.and_then(|(contract, spec)| {
            spec.get_or_init(|| SandboxContractSpec::deserialize(&contract["spec"]).ok()).as_ref()
        });
        let assumed = SandboxContractSpec { service_accounts: vec![account], ..Default::default() };
        let contract = contract.unwrap_or(&assumed);
        let mut credentials = self.credentials_linked_to(template, contract);
        credentials.retain(|credential| credential.metadata.namespace.as_deref().is_none_or(is_near));
        let namespace = if namespace.is_empty() { "default" } else { &namespace };
        let surroundings = Surroundings { namespace, contract: Some(contract), credentials };
        let mut findings = admit(object, sidecar, &surroundings);
        if let (Some(name), None) = (name, found) {
            let fix = format!("SandboxContract {name:?} is not in these files; add it to check against it");
            findings.warn("metadata", fix);
        }
        findings
    }

    /// What admission would say of the object's pods.
    pub fn check(&self, object: &Value) -> Findings {
        template(object).map(|_| self.admit(&mut object.clone(), &Sidecar::default())).unwrap_or_default()
    }

    fn credentials_linked_to(&self, pod: &Value, contract: &SandboxContractSpec) -> Vec<&Credential> {
        let names = links_in(pod, contract);
        let places: BTreeSet<_> = names.into_iter().filter_map(|name| self.linked.get(name)).flatten().collect();
        places.into_iter().map(|place| &self.credentials[*place]).collect()
    }
}

/// A Credential bears on a pod only if one of these names is among the pod's [`links_in`].
pub fn links_of(Credential { metadata, spec, .. }: &Credential) -> Vec<&str> {
    let granted = spec.grants.iter().flat_map(|grant| &grant.contracts);
    granted.chain(&metadata.name).map(String::as_str).chain(spec.source.secrets()).collect()
}

/// Every name that the pod or its contract holds.
pub fn links_in<'a>(pod: &'a Value, contract: &'a SandboxContractSpec) -> BTreeSet<&'a str> {
    let mut names = contract.credentials().collect();
    add_texts(pod, &mut names);
    names
}

#[cfg(test)]
pub(super) fn check_workload(object: &Value, others: &[Value]) -> Findings {
    Offline::new(others.iter()).check(object)
}

fn add_texts<'a>(value: &'a Value, texts: &mut BTreeSet<&'a str>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| add_texts(item, texts)),
        Value::Object(fields) => fields.values().for_each(|field| add_texts(field, texts)),
        scalar => texts.extend(scalar.as_str()),
    }
}

/// Injection puts its container and its variables first, which moves the user's own along.
fn before_injection(field: &str, after: &Value, before: &Value) -> String {
    let (mut after, mut before) = (after, before);
    let step = |part: &str| {
        let indexed = part.strip_suffix(']').and_then(|part| part.split_once('['));
        let Some((list, Ok(index))) = indexed.map(|(list, index)| (list, index.parse::<usize>())) else {
            (after, before) = (&after[part], &before[part]);
            return part.to_owned();
        };
        let added = items(&after[list]).len().saturating_sub(items(&before[list]).len());
        let was = if matches!(list, "initContainers" | "env") { index.saturating_sub(added) } else { index };
        (after, before) = (&after[list][index], &before[list][was]);
        format!("{list}[{was}]")
    };
    field.split('.').map(step).collect::<Vec<_>>().join(".")
}
