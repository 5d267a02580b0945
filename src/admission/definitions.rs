//! The CustomResourceDefinitions.

use std::sync::LazyLock;

use kube::{CustomResourceExt, api::ApiResource};
use serde_json::{Value, json};

use crate::api::{
    Action, AgentSession, Approval, ArtifactSchema, Credential, SandboxContract, Skill, TrustedPublisher,
};

const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

/// Each takes milliseconds to make, and a command meets few of the kinds.
static KINDS: [Kind; 8] = [
    kind::<SandboxContract>(),
    kind::<Credential>(),
    kind::<Skill>(),
    kind::<TrustedPublisher>(),
    kind::<AgentSession>(),
    kind::<Approval>(),
    kind::<ArtifactSchema>(),
    kind::<Action>(),
];

struct Kind {
    resource: fn() -> ApiResource,
    definition: LazyLock<Value>,
}

pub fn definitions() -> &'static [Value] {
    static ALL: LazyLock<Vec<Value>> = LazyLock::new(|| KINDS.iter().map(|kind| kind.definition.clone()).collect());
    &ALL
}

pub(super) fn schema_of(kind: &str) -> Option<&'static Value> {
    KINDS.iter().find(|known| (known.resource)().kind == kind)?.definition.pointer(SCHEMA)
}

const fn kind<K: CustomResourceExt>() -> Kind {
    Kind { resource: K::api_resource, definition: LazyLock::new(define::<K>) }
}

fn define<K: CustomResourceExt>() -> Value {
    let mut definition = json!(K::crd());
    // Deleting a definition deletes every object of its kind, so uninstalling must leave it.
    definition["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    if let Some(spec) = definition.pointer_mut(&format!("{SCHEMA}/properties/spec")) {
        keep_unknown_fields(spec);
    }
    definition
}

/// The API server would drop a misspelt field before the webhook saw it, and a rule without its `paths` covers them all.
fn keep_unknown_fields(schema: &mut Value) {
    if schema["type"] == "object" && schema.get("additionalProperties").is_none() {
        schema["x-kubernetes-preserve-unknown-fields"] = true.into();
    }
    if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        properties.values_mut().for_each(keep_unknown_fields);
    }
    if let Some(item) = schema.get_mut("items") {
        keep_unknown_fields(item);
    }
}
