use std::{collections::BTreeMap, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Protocol, Rule, Toleration, digest_of, is_default};

/// Setting it to a new value has a Skill scanned again.
pub const RESCAN_ANNOTATION: &str = "postern.dev/rescan";

/// An installable capability: a skill, an MCP server or a plugin.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "postern.dev",
    version = "v1alpha1",
    kind = "Skill",
    category = "postern",
    namespaced,
    status = "SkillStatus",
    doc = "A Skill is an installable capability. Its status holds the scan, which decides what its calls may do.",
    selectable = ".spec.type",
    selectable = ".spec.source",
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"),
    printcolumn(name = "Source", type_ = "string", json_path = ".spec.source"),
    printcolumn(name = "Score", type_ = "integer", json_path = ".status.riskScore"),
    printcolumn(name = "Verdict", type_ = "string", json_path = ".status.verdict"),
    printcolumn(name = "Mode", type_ = "string", json_path = ".status.mode"),
    printcolumn(name = "Digest", type_ = "string", json_path = ".status.digest", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SkillSpec {
    /// `skill` (default), `mcp_server` or `plugin`.
    #[serde(default, rename = "type")]
    pub kind: SkillType,
    /// `private` (default), `registry`, `byo_mcp`, `auto_detected` or `builtin`.
    #[serde(default)]
    pub source: SkillSource,
    /// Its text, prompt fragment included.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub manifest: String,
    /// The text of its other files, by path. They are scanned like the manifest.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// Tools that it uses, beside those that the text names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<String>,
    /// Tools that it may use, as globs. An MCP call to one of them is attributed to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_tools: Vec<String>,
    /// URL prefixes of its MCP servers. If any is given, only calls to these are attributed to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<String>,
    /// The digest of each MCP tool's description and schemas. A tool that is listed otherwise is held.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub definitions: BTreeMap<String, String>,
    /// What it says that it reaches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scopes: SkillScopes,
    /// As in a contract. They count only where a contract lists this Skill with its digest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    /// As in a contract, and counting where the rules do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerate: Vec<Toleration>,
    /// From `postern skill sign`. It counts if a TrustedPublisher in this namespace has the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// Sets the mode explicitly. Loosening it takes the `review` verb.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
}

impl SkillSpec {
    /// What contracts pin, reviews name and publishers sign: all but the signature and the review.
    pub fn digest(&self) -> String {
        digest_of(&Self { signature: None, review: None, ..self.clone() })
    }
}

/// Declares an enum that is written, printed and parsed from the command line in snake case.
macro_rules! words {
    ($($(#[$attribute:meta])* pub enum $name:ident { $($variants:tt)* })*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $name { $($variants)* }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }

        impl std::str::FromStr for $name {
            type Err = serde::de::value::Error;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                Self::deserialize(serde::de::value::StrDeserializer::new(word))
            }
        }
    )*};
}

// Those that have an order go from lax to strict.
words! {
    #[derive(Default)]
    pub enum SkillType { #[default] Skill, McpServer, Plugin }
    #[derive(Default)]
    pub enum SkillSource { Builtin, Registry, #[default] Private, ByoMcp, AutoDetected }
    #[derive(Default)]
    pub enum SkillMode { #[default] Allow, Quarantine, Block }
    #[derive(Default)]
    pub enum RiskBand { #[default] Low, Medium, High, Critical }
    #[derive(Default)]
    pub enum ScanVerdict { #[default] Clean, Flagged, Blocked }
    pub enum Severity { Info, Warn, Error }
    pub enum FindingKind { PromptInjection, ToolCreep, NetworkEgress, FsWriteUnsafe, DataScope, Unsigned }
    pub enum FileMode { Read, Write }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct SkillScopes {
    /// Hosts, written as in a rule.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub network: Vec<String>,
    /// Paths that it reads or writes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filesystem: Vec<FileScope>,
    /// Kinds of data, such as `pii`, `financial` and `customer`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub data: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct FileScope {
    pub path: String,
    /// `read` or `write`.
    pub mode: FileMode,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Review {
    /// `allow`, `quarantine` or `block`.
    pub mode: SkillMode,
    /// The `status.digest` that was reviewed. For any other content the review is void.
    pub digest: String,
    /// Who reviewed. Admission sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// When. A later time makes it a new review, which overrules what has tightened the mode since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SkillStatus {
    /// `Accepted` and `ResolvedRefs`.
    pub conditions: Vec<Condition>,
    /// The digest of what was scanned, for a contract to pin or a review to name.
    pub digest: String,
    /// From 0 to 100.
    pub risk_score: u8,
    /// `low`, `medium`, `high` or `critical`.
    pub risk_band: RiskBand,
    /// `clean`, `flagged` or `blocked`.
    pub verdict: ScanVerdict,
    pub findings: Vec<Finding>,
    /// The TrustedPublisher whose signature it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub publisher: Option<String>,
    /// What its calls' history adds to the score.
    pub reputation: i8,
    /// Whether that history puts it in the high band.
    pub disreputable: bool,
    /// What is enforced: `allow`, `quarantine` or `block`.
    pub mode: SkillMode,
    /// The review that the mode has taken into account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    /// The value of the `postern.dev/rescan` annotation at the last scan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rescan: Option<String>,
    /// The digest of each MCP tool that `spec.definitions` doesn't have, as a server first listed it.
    pub definitions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// The phrase, tool, host, path or kind of data.
    pub target: String,
    pub severity: Severity,
    /// A field, such as `spec.manifest` or `spec.files[run.sh]`.
    pub place: String,
    /// The line within that field's text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

/// A skill whose rules are part of a contract.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SkillUse {
    /// A built-in skill, or a Skill in this namespace.
    pub name: String,
    /// For a Skill, its `status.digest`. Its rules count only while they match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The Credential for its calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential: Option<String>,
    /// For a built-in skill, the host in place of its usual one. The package skills need it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// For a built-in skill, the port of that host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// For a built-in skill, `https` or `http`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Protocol>,
    /// For a built-in skill, a path that goes before each of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_prefix: Option<String>,
    /// For a built-in skill, private address ranges that the host may resolve to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub networks: Vec<String>,
    /// For a built-in skill, PEM certificates to trust for the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_bundle: Option<String>,
    /// For a model's skill, lets requests make the provider fetch URLs or call MCP servers. That is a way out for data.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_provider_fetch: bool,
}
