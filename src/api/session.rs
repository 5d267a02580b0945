use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Code;

/// One pod's life under a contract.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "postern.dev",
    version = "v1alpha1",
    kind = "AgentSession",
    shortname = "session",
    shortname = "sessions",
    category = "postern",
    namespaced,
    status = "AgentSessionStatus",
    doc = "An AgentSession is one pod's life under a contract. Postern makes it; people halt, resume and roll it back.",
    printcolumn(name = "Contract", type_ = "string", json_path = ".spec.contract"),
    printcolumn(name = "Pod", type_ = "string", json_path = ".spec.pod.name"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Cause", type_ = "string", json_path = ".status.halt.call"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AgentSessionSpec {
    /// The SandboxContract. It can't change.
    pub contract: String,
    /// Who runs. It can't change.
    pub pod: SessionPod,
    /// While true, every call is refused. Set it to false to resume.
    #[serde(default)]
    pub halted: bool,
    /// The cause of the latest halt. It stays after a resume, which is how the sidecar learns that its halt was lifted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_halt: Option<Halt>,
    /// Asks the issuer to undo the session's writes. The session must be halted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback: Option<Rollback>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SessionPod {
    pub name: String,
    pub uid: String,
    pub service_account: String,
    /// The images of the agent's containers; under `postern run`, its program.
    #[serde(default)]
    pub images: Vec<String>,
    /// The UID of the Job that owns the pod. Its next pod inherits a halt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_uid: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Halt {
    /// Tells one halt from another. For a violation, it is the call's request id.
    pub id: String,
    pub time: Time,
    pub reason: String,
    /// The call that caused it, as `METHOD URL` without the query.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// The error that the call got.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub code: Option<Code>,
}

impl AgentSession {
    /// For keeping in memory. Its one label repeats `spec.contract`.
    pub fn unlabelled(mut self) -> Self {
        self.metadata.labels = None;
        self
    }
}

impl Halt {
    const MESSAGE_PREFIX: &str = "halted ";

    /// As a container's termination message, for which the kubelet has little room.
    pub fn to_message(&self) -> String {
        format!("{}{}", Self::MESSAGE_PREFIX, serde_json::json!(self.shortened()))
    }

    pub fn shortened(&self) -> Self {
        let shorten = |text: &String| text[..text.floor_char_boundary(300)].to_owned();
        Self { reason: shorten(&self.reason), call: self.call.as_ref().map(shorten), ..self.clone() }
    }

    /// One that the kubelet cut short is still a halt, with this id and time.
    pub fn from_message(message: &str, id: &str, time: Time) -> Option<Self> {
        let reason = "the sidecar ended with a halt whose cause was cut short; see the ledger".into();
        let parsed = serde_json::from_str(message.strip_prefix(Self::MESSAGE_PREFIX)?);
        Some(parsed.unwrap_or(Self { id: id.into(), time, reason, call: None, code: None }))
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rollback {
    /// Any text that differs from the last request's. The status repeats it.
    pub id: String,
    /// Until this is true, the issuer only lists what it would do.
    #[serde(default)]
    pub confirmed: bool,
    /// Only calls from this time on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// Only the call with this request id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentSessionStatus {
    /// `Accepted` and `ResolvedRefs`.
    pub conditions: Vec<Condition>,
    /// `Running`, `Halted` or `Ended`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// Why the session is halted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Halt>,
    /// A halt that the issuer took while the controller was away. The controller moves it to the spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_halt: Option<Halt>,
    /// The id of the latest halt that the ledger was told of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded_halt: Option<String>,
    /// The generation of the contract that the sidecar enforces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contract_generation: Option<i64>,
    /// When the pod finished or went away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
    /// The progress of `spec.rollback`, which the issuer writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback: Option<RollbackStatus>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum Phase {
    Running,
    Halted,
    Ended,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RollbackStatus {
    /// The `id` of the request that this answers.
    pub id: String,
    /// `Listed` until it is confirmed, then `Finished`.
    pub phase: RollbackPhase,
    /// The session's writes, newest first.
    pub steps: Vec<RollbackStep>,
    /// How many more steps there are than fit in this list. Those that need attention are listed first.
    pub unlisted: u32,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum RollbackPhase {
    Listed,
    Finished,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RollbackStep {
    /// The request id of the call to undo.
    pub request: String,
    pub call: String,
    /// The compensation, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo: Option<String>,
    pub state: UndoState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum UndoState {
    Pending,
    Undone,
    Failed,
    Unknown,
    Irreversible,
}

/// A pod's name can come back, as in a StatefulSet, while its earlier session is still kept.
pub fn session_name(pod_name: &str, pod_uid: &str) -> String {
    let stem: String = pod_name.chars().take(240).collect();
    let suffix: String = pod_uid.chars().take(8).collect();
    format!("{}-{suffix}", stem.trim_end_matches(['.', '-']))
}
