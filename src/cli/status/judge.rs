//! From what was seen to what is wrong, and its fix.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::look::{Seen, SeenRole, Sight, Unseen, decoded};
use crate::{
    admission::{definitions, items, text},
    api::pod::SIDECAR_NAME,
    objects::status::{ACCEPTED, RESOLVED_REFS},
    wire::Role,
};

const MOST_LISTED: usize = 20;
/// The controller renews a certificate with 30 days left, so it has been failing to for a while.
const OVERDUE_DAYS: i64 = 25;
pub const REINSTALL: &str = "run `helm upgrade --install` with this version's chart, or apply deploy/ again";

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ok,
    Unknown,
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    /// That of its worst problem.
    pub state: State,
    pub summary: String,
    /// The worst first.
    pub problems: Vec<Problem>,
    pub unlisted: usize,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub state: State,
    pub message: String,
    pub fix: String,
}

pub fn all(seen: &Seen, now: Timestamp) -> Vec<Check> {
    let mut checks = vec![resources(seen), webhooks(seen), certificates(seen, now)];
    checks.extend(seen.roles.iter().map(|one| role(seen, one)));
    checks.extend(seen.cni.as_ref().map(super::cni::check));
    checks.extend([sidecars(seen), objects(seen)]);
    checks
}

pub fn sidecars(seen: &Seen) -> Check {
    let mut found = Findings::default();
    let injected = seen.roles[0].arguments().find_map(|argument| argument.strip_prefix("--sidecar-image="));
    let pods = found.sight("the agents' pods", &seen.workloads.pods, REINSTALL).into_iter().flatten();
    let pods: Vec<_> = pods.filter(|pod| !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")).collect();
    for pod in &pods {
        let (name, sidecar) = (key(pod), &pod["spec"]["initContainers"][0]);
        let image = text(&sidecar["image"]);
        if sidecar["name"] != SIDECAR_NAME {
            let fix = "delete the pod, so that admission sees its successor";
            found.add(State::Failed, format!("pod {name} names a contract but has no sidecar, and is unconfined"), fix);
        } else if let Some(injected) = injected.filter(|injected| *injected != image) {
            let fix = "replace the pod, as with `kubectl rollout restart`";
            found.add(State::Warning, format!("pod {name} runs the sidecar {image}, and new pods get {injected}"), fix);
        }
    }
    let [contracts, sessions] = ["SandboxContract", "AgentSession"].map(|kind| {
        let listed = seen.workloads.objects.get(kind);
        listed.and_then(|listed| found.sight(&format!("the {kind}s"), listed, REINSTALL)).into_iter().flatten()
    });
    let current: HashMap<_, _> = contracts.map(|it| (key(it), it["metadata"]["generation"].as_i64())).collect();
    for session in sessions.filter(|it| it["status"]["phase"] != "Ended" && it["status"]["endedAt"].is_null()) {
        let (namespace, pod) = (text(&session["metadata"]["namespace"]), text(&session["spec"]["pod"]["name"]));
        let contract = format!("{namespace}/{}", text(&session["spec"]["contract"]));
        let generations =
            session["status"]["contractGeneration"].as_i64().zip(current.get(&contract).copied().flatten());
        if let Some((enforced, current)) = generations.filter(|(enforced, current)| enforced < current) {
            found.add(
                State::Failed,
                format!("pod {namespace}/{pod} enforces generation {enforced} of {contract}, which is at {current}"),
                format!("see why with `kubectl logs -n {namespace} {pod} -c {SIDECAR_NAME}`, or replace the pod"),
            );
        }
    }
    found.into_check("sidecars", format!("{} running", pods.len()))
}

pub fn objects(seen: &Seen) -> Check {
    let (mut found, mut count) = (Findings::default(), 0);
    for (kind, listed) in seen.workloads.objects.iter().filter(|(kind, _)| *kind != "AgentSession") {
        for object in found.sight(&format!("the {kind}s"), listed, REINSTALL).into_iter().flatten() {
            count += 1;
            let (name, generation) = (key(object), &object["metadata"]["generation"]);
            let conditions = items(&object["status"]["conditions"]);
            if !conditions.iter().any(|it| it["type"] == ACCEPTED && it["observedGeneration"] == *generation) {
                let owner = if kind == "Credential" { Role::Issuer } else { Role::Controller };
                let message = format!("{kind} {name} has not been judged since it last changed");
                found.add(State::Failed, message, logs(&seen.home, owner));
                continue;
            }
            let is_fault =
                |it: &&Value| [ACCEPTED, RESOLVED_REFS].contains(&text(&it["type"])) && it["status"] == "False";
            if let Some(fault) = conditions.iter().find(is_fault) {
                let message = format!("{kind} {name}: {}: {}", text(&fault["reason"]), text(&fault["message"]));
                let fix = if fault["type"] == ACCEPTED { "correct it" } else { "supply what it names, or correct it" };
                found.add(State::Failed, message, fix);
            }
        }
    }
    found.into_check("objects", format!("{count} read"))
}

fn resources(seen: &Seen) -> Check {
    let mut found = Findings::default();
    for (own, stored) in definitions().iter().zip(&seen.definitions) {
        let name = format!("the CRD {}", text(&own["metadata"]["name"]));
        let Some(stored) = found.sight(&name, stored, REINSTALL) else { continue };
        let wanted = &own["spec"]["versions"][0];
        let mut versions = items(&stored["spec"]["versions"]).iter();
        let served = versions.find(|it| it["name"] == wanted["name"] && it["served"] == true);
        let conditions = items(&stored["status"]["conditions"]);
        let is_established = conditions.iter().any(|it| it["type"] == "Established" && it["status"] == "True");
        let Some(served) = served.filter(|_| is_established) else {
            found.add(State::Failed, format!("{name} doesn't serve {}", text(&wanted["name"])), REINSTALL);
            continue;
        };
        let [wanted, served] = [wanted, served].map(|version| &version["schema"]["openAPIV3Schema"]);
        if let Some(field) = missing_field(wanted, served) {
            found.add(State::Failed, format!("{name} is older than this command, and lacks {field}"), REINSTALL);
        }
    }
    found.into_check("crds", format!("{} kinds", definitions().len()))
}

fn webhooks(seen: &Seen) -> Check {
    let (mut found, mut count) = (Findings::default(), 0);
    let restart = logs(&seen.home, Role::Controller);
    for (kind, configuration) in ["Mutating", "Validating"].iter().zip(&seen.webhooks) {
        let what = format!("the {kind}WebhookConfiguration postern");
        let Some(configuration) = found.sight(&what, configuration, REINSTALL) else { continue };
        let webhooks = items(&configuration["webhooks"]);
        for needed in ["pods.postern.dev", "resources.postern.dev"] {
            if !webhooks.iter().any(|webhook| webhook["name"] == needed) {
                found.add(State::Failed, format!("{what} lacks {needed}"), REINSTALL);
            }
        }
        for webhook in webhooks {
            count += 1;
            let (name, bundle) = (text(&webhook["name"]), decoded(&webhook["clientConfig"]["caBundle"]));
            // That one only warns.
            if webhook["failurePolicy"] != "Fail" && name != "workloads.postern.dev" {
                found.add(State::Failed, format!("{name} of {what} fails open"), REINSTALL);
            }
            if bundle.is_empty() || seen.ca.as_ref().is_ok_and(|ca| *ca != bundle) {
                let fix = format!("the controller sets it; stop any GitOps tool from resetting it, and {restart}");
                found.add(State::Failed, format!("{name} of {what} lacks the current CA bundle"), fix);
            }
        }
    }
    found.sight("a dry run through admission", &seen.admission, &restart);
    found.into_check("webhooks", format!("{count} configured"))
}

fn certificates(seen: &Seen, now: Timestamp) -> Check {
    let (mut found, mut soonest) = (Findings::default(), None::<i64>);
    let fix = format!("the controller makes and renews it; {}", logs(&seen.home, Role::Controller));
    let leaves = seen.roles.iter().map(|one| (format!("the {}'s certificate", one.role.name()), &one.certificate));
    for (what, pem) in leaves.chain([("the control plane's CA".to_owned(), &seen.ca)]) {
        let Some(pem) = found.sight(&what, pem, &fix) else { continue };
        let Some(end) = last_expiry(pem) else {
            found.add(State::Failed, format!("{what} is not a certificate in PEM"), &fix);
            continue;
        };
        let days = (end - now.as_second()).div_euclid(86_400);
        soonest = Some(soonest.map_or(days, |soonest| soonest.min(days)));
        match days {
            ..0 => found.add(State::Failed, format!("{what} has expired"), &fix),
            0..OVERDUE_DAYS => found.add(State::Warning, format!("{what} expires in {days} days"), &fix),
            _ => {}
        }
    }
    let summary = soonest.filter(|days| *days >= 0).map(|days| format!("the first expires in {days} days"));
    found.into_check("certificates", summary.unwrap_or_default())
}

fn role(seen: &Seen, SeenRole { role, deployment, .. }: &SeenRole) -> Check {
    let (mut found, name, home) = (Findings::default(), role.name(), &seen.home);
    let what = format!("the Deployment {home}/postern-{name}");
    let fix = format!("if Postern is elsewhere, pass --postern-namespace; otherwise {REINSTALL}");
    let Some(deployment) = found.sight(&what, deployment, &fix) else { return found.into_check(name, String::new()) };
    let [wanted, ready, updated] = ["/spec/replicas", "/status/readyReplicas", "/status/updatedReplicas"]
        .map(|pointer| deployment.pointer(pointer).and_then(Value::as_i64).unwrap_or(0));
    if wanted == 0 {
        let fix = format!("run `kubectl scale -n {home} deployment/postern-{name} --replicas 1`");
        found.add(State::Failed, format!("{what} is scaled to 0"), fix);
    } else if ready < wanted || updated < wanted {
        let mut pods = seen.pods.iter().flatten();
        let why = pods.find_map(|pod| {
            why_stuck(pod).filter(|_| pod["metadata"]["labels"]["app.kubernetes.io/component"] == name)
        });
        let why = why.map(|why| format!(": {why}")).unwrap_or_default();
        let message = format!("of {wanted} replicas, {ready} are ready and {updated} are up to date{why}");
        found.add(if ready == 0 { State::Failed } else { State::Warning }, message, logs(home, *role));
    }
    if *role == Role::Ledger && ready > 0 {
        found.sight("a query of the log", &seen.query, &logs(home, *role));
    }
    let image = text(&deployment["spec"]["template"]["spec"]["containers"][0]["image"]);
    found.into_check(name, format!("{ready} of {wanted} ready, {image}"))
}

#[derive(Default)]
pub struct Findings(Vec<Problem>);

impl Findings {
    pub fn add(&mut self, state: State, message: String, fix: impl Into<String>) {
        self.0.push(Problem { state, message, fix: fix.into() });
    }

    /// What was seen. What wasn't becomes a problem.
    pub fn sight<'a, T>(&mut self, what: &str, sight: &'a Sight<T>, fix: &str) -> Option<&'a T> {
        match sight {
            Ok(_) => {}
            Err(Unseen::Missing) => self.add(State::Failed, format!("can't find {what}"), fix),
            Err(Unseen::Failed(why)) => self.add(State::Failed, format!("{what} failed: {why}"), fix),
            Err(Unseen::Unknown(why)) => {
                let fix = "run this as an administrator, with kubectl on the PATH";
                self.add(State::Unknown, format!("{what} went unchecked: {why}"), fix);
            }
        }
        sight.as_ref().ok()
    }

    pub fn into_check(self, name: &'static str, summary: String) -> Check {
        let Self(mut problems) = self;
        problems.sort_by_key(|problem| std::cmp::Reverse(problem.state));
        let state = problems.first().map_or(State::Ok, |worst| worst.state);
        let unlisted = problems.len().saturating_sub(MOST_LISTED);
        problems.truncate(MOST_LISTED);
        Check { name, state, summary, problems, unlisted }
    }
}

/// The path of a field that the first schema has and the second lacks.
fn missing_field(wanted: &Value, stored: &Value) -> Option<String> {
    let mut fields = wanted["properties"].as_object().into_iter().flatten();
    let lacking = fields.find_map(|(name, schema)| match stored["properties"].get(name) {
        Some(stored) => missing_field(schema, stored).map(|inner| format!("{name}.{inner}")),
        None => Some(name.clone()),
    });
    lacking.or_else(|| missing_field(wanted.get("items")?, &stored["items"]))
}

/// While a CA is being replaced there are two, and the later one counts.
fn last_expiry(pem: &str) -> Option<i64> {
    let expiry = |block: &pem::Pem| {
        Some(x509_parser::parse_x509_certificate(block.contents()).ok()?.1.validity().not_after.timestamp())
    };
    pem::parse_many(pem).ok()?.iter().filter_map(expiry).max()
}

pub fn why_stuck(pod: &Value) -> Option<String> {
    let waiting = items(&pod["status"]["containerStatuses"]).iter().find_map(|it| it["state"].get("waiting"));
    let unscheduled = items(&pod["status"]["conditions"]).iter().find(|it| it["reason"] == "Unschedulable");
    let cause = waiting.or(unscheduled)?;
    Some(format!("{} {}", text(&cause["reason"]), text(&cause["message"])).trim_end().into())
}

fn logs(home: &str, role: Role) -> String {
    format!("see `kubectl logs -n {home} deployment/postern-{}`", role.name())
}

fn key(object: &Value) -> String {
    format!("{}/{}", text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}
