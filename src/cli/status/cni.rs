//! The check of the CNI plugin's installers, in an installation whose sidecars depend on them.

use serde_json::Value;

use super::{
    judge::{Check, Findings, REINSTALL, State, why_stuck},
    look::SeenCni,
};
use crate::admission::text;

pub fn check(SeenCni { daemon_set, pods }: &SeenCni) -> Check {
    let mut found = Findings::default();
    let Some(daemon_set) = found.sight("the DaemonSet postern-cni", daemon_set, REINSTALL) else {
        return found.into_check("cni", String::new());
    };
    let namespace = text(&daemon_set["metadata"]["namespace"]);
    let [wanted, ready, updated] = ["desiredNumberScheduled", "numberReady", "updatedNumberScheduled"]
        .map(|count| daemon_set["status"][count].as_i64().unwrap_or(0));
    if wanted == 0 {
        let message = format!("the DaemonSet {namespace}/postern-cni is on no node, so no agent can start");
        found.add(State::Failed, message, "correct the chart's `cni.nodeSelector`");
    } else if ready < wanted || updated < wanted {
        let message = format!("of {wanted} nodes, {ready} have the plugin chained and {updated} are up to date");
        let fix = format!("see `kubectl describe -n {namespace} daemonset/postern-cni`");
        found.add(if ready == 0 { State::Failed } else { State::Warning }, message, fix);
        for pod in pods.iter().filter(|pod| !is_ready(pod)) {
            let (name, node) = (text(&pod["metadata"]["name"]), text(&pod["spec"]["nodeName"]));
            let why = why_stuck(pod).map(|why| format!(": {why}")).unwrap_or_default();
            let message = format!("the installer {name} is not ready, so agents may not start on node {node}{why}");
            found.add(State::Warning, message, format!("see `kubectl logs -n {namespace} {name}`"));
        }
    }
    let image = text(&daemon_set["spec"]["template"]["spec"]["containers"][0]["image"]);
    found.into_check("cni", format!("{ready} of {wanted} nodes ready, {image}"))
}

fn is_ready(pod: &Value) -> bool {
    pod["status"]["containerStatuses"][0]["ready"] == true
}
