//! The blackboard: the artifacts that a namespace's agents hand each other, kept by the ledger.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    api::{Code, Refusal},
    schema::{Rejection, printable},
};

/// For a sidecar. POST the artifact itself to `WRITE/PATH`; the answer is a [`Listed`].
pub const WRITE: &str = "/v1/blackboard/write";
/// For a sidecar. POST an [`ArtifactPath`]; the answer is `null`.
pub const REMOVE: &str = "/v1/blackboard/remove";
/// A header of both, with a [`ChangeId`] as JSON.
pub const CHANGE_ID: &str = "postern-change";
/// For a sidecar. POST an [`ArtifactPath`]; the answer is an [`Artifact`].
pub const READ: &str = "/v1/blackboard/read";
/// For a sidecar. POST a [`Listing`]; the answer is a [`Page`] of [`Listed`].
pub const LIST: &str = "/v1/blackboard/list";
/// For a sidecar. POST a [`Trial`]; the answer is a [`Rejection`], or `null` if it is valid.
pub const VALIDATE: &str = "/v1/blackboard/validate";

/// For a reader: as [`READ`] and [`LIST`], for every artifact of the namespace.
pub const READ_ANY: &str = "/v1/blackboard/any/read";
pub const LIST_ALL: &str = "/v1/blackboard/any/list";
/// For a reader. POST the last path of the page before; the answer is a [`Page`] of [`Swept`].
pub const SWEEP: &str = "/v1/blackboard/any/sweep";

/// For the controller. POST an [`Offer`]; the answer lists why it can't be published.
pub const JUDGE: &str = "/v1/blackboard/judge";

/// The most items in a [`Page`].
pub const PAGE: usize = 200;
const LONGEST_PATH: usize = 256;

/// A sender makes one change at a time. A repeat of its latest gets the same answer, and an earlier one is refused.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct ChangeId {
    /// Random, for each process.
    pub sender: i64,
    pub number: i64,
}

/// Where an artifact is. It is safe in a URL and as a relative file name.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(try_from = "String")]
pub struct ArtifactPath(String);

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub path: String,
    pub schema: String,
    /// The contract that owns it.
    pub produced_by: String,
    /// The session that wrote it last.
    pub session: String,
    pub bytes: i64,
    pub digest: String,
    pub written: jiff::Timestamp,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Artifact {
    pub listed: Listed,
    /// Exactly as it was written.
    pub text: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Listing {
    pub prefix: String,
    pub schema: String,
    /// The `next` of the page before.
    pub after: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Page<T> {
    pub artifacts: Vec<T>,
    /// Where to go on from, if there may be more.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Trial {
    /// Left out, the one that the artifact names.
    pub schema: Option<String>,
    pub text: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Swept {
    pub path: String,
    pub rejection: Option<Rejection>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Offer {
    pub namespace: String,
    pub name: String,
    /// What the object holds now, which the ledger may not have seen yet.
    pub old: Option<Arc<Value>>,
    pub new: Arc<Value>,
}

impl ArtifactPath {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ArtifactPath {
    type Error = Refusal;

    fn try_from(path: String) -> Result<Self, Refusal> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let is_name = |name: &str| !matches!(name, "" | "." | "..") && name.bytes().all(is_plain);
        if path.len() <= LONGEST_PATH && path.split('/').all(is_name) {
            return Ok(Self(path));
        }
        let form = format!("use up to {LONGEST_PATH} letters, digits and . _ - /, as in wave-1/finding.json");
        Err(Refusal::new(Code::InvalidArgument, format!("\"{}\" is not an artifact's path; {form}", printable(&path))))
    }
}

impl fmt::Display for ArtifactPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
