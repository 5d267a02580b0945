use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A key whose signature on a Skill counts.
#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "postern.dev",
    version = "v1alpha1",
    kind = "TrustedPublisher",
    category = "postern",
    namespaced,
    status = "TrustedPublisherStatus",
    doc = "A TrustedPublisher is a key whose signature on a Skill in this namespace counts.",
    printcolumn(name = "Accepted", type_ = "string", json_path = ".status.conditions[?(@.type==\"Accepted\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TrustedPublisherSpec {
    /// An Ed25519, P-256, P-384 or RSA public key in PEM form, as `openssl pkey -pubout` or cosign writes it.
    pub public_key: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct TrustedPublisherStatus {
    /// `Accepted` and `ResolvedRefs`.
    pub conditions: Vec<Condition>,
}
