//! Between a sidecar and the issuer. A sidecar says what the agent asked for, and never what it made of that.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::Secret;
use crate::{
    api::{DryRunSwitch, Inject, digest_of},
    policy::{Call, INSPECT_LIMIT, Inspected, Route, Terms, narrow::tool_call_identity},
};

/// POST a [`LeaseAsk`]; the answer is a [`Leased`].
pub const LEASE: &str = "/v1/leases";
/// GET: a stream of [`Versions`], at once and on each change.
pub const WATCH: &str = "/v1/credentials/watch";
/// POST an [`Ask`]; the answer is a [`Ruling`].
pub const GATE: &str = "/v1/calls";
/// POST a [`Settlement`]; the answer is `null`.
pub const SETTLE: &str = "/v1/calls/settle";
/// POST a [`Filing`]; the answer is a [`PlanStatus`].
pub const ATTEST: &str = "/v1/attestations";
/// POST a [`PlanQuery`]; the answer is a [`PlanStatus`].
pub const PLAN_STATUS: &str = "/v1/plans/status";
/// POST a `Halt` that the controller has not taken; the answer is `null`.
pub const HALT: &str = "/v1/halts";

pub const LONGEST_LEASE: Duration = Duration::from_secs(60);
/// The most of a body, or of an answer, that is sent for a diff or a compensation.
pub const PREVIEW_LIMIT: usize = 1 << 20;
/// Room for a whole inspected body in base64, and for an answer as a JSON string.
pub const LARGEST_REQUEST: usize = 2 * INSPECT_LIMIT;

#[derive(Clone, Deserialize, Serialize)]
pub struct Facts {
    pub request_id: String,
    /// The edition of the contract that the sidecar holds. The issuer waits a moment for it, then uses its own.
    pub policy: String,
    pub call: Call,
    #[serde(default, with = "shown")]
    pub body: Option<Arc<Inspected>>,
}

#[derive(Deserialize, Serialize)]
pub struct LeaseAsk {
    #[serde(flatten)]
    pub facts: Facts,
    /// The digest of the rule's last token, if an upstream has answered it with 401.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
}

/// A secret, and the terms on which it may be sent.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Issued {
    pub credential: String,
    /// As [`Versions`] gives it.
    pub version: String,
    pub inject: Inject,
    pub material: Material,
    pub route: Route,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Material {
    Token(Secret),
    Aws(SigningKey),
    /// Both are PEM.
    Certificate {
        chain: Secret,
        key: Secret,
    },
}

/// Signs AWS requests for one day, region and service. The secret key can't be recovered from it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct SigningKey {
    pub access_key_id: Secret,
    pub day: jiff::civil::Date,
    /// In hexadecimal.
    pub key: Secret,
    pub session_token: Option<Secret>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Leased {
    Lease(Box<Lease>),
    /// A grant is narrowed by the body: ask again with it.
    NeedsBody,
    /// A person must approve, so ask at [`GATE`].
    NeedsGate,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Lease {
    pub issued: Issued,
    pub rule: String,
    /// It covers the rule's calls for which the first of these grants wins.
    pub terms: Terms,
    pub lasts: Duration,
}

/// The state of each Credential that the session's contract names.
pub type Versions = BTreeMap<String, Version>;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Version {
    Live {
        /// It changes whenever the Credential or its Secret does.
        version: String,
        /// A digest of each grant that lists the session's contract.
        grants: BTreeSet<String>,
    },
    Revoked,
    Missing,
}

/// One try of a gated call.
#[derive(Clone, Deserialize, Serialize)]
pub struct Ask {
    pub facts: Facts,
    /// Sorted, and without those that may differ between tries. The agent's own credentials are digests.
    pub headers: Vec<(String, String)>,
    pub payload_hash: String,
    pub payload_length: u64,
    /// What the dry run that the issuer asked for gave.
    pub evidence: Option<Evidence>,
    /// The digest of the token in the rule's last gated call, if the upstream answered it with 401.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
}

impl Ask {
    /// Two tries are the same call if this is equal.
    pub fn fingerprint(&self) -> String {
        let body = self.facts.body.as_deref().filter(|body| memchr::memmem::find(&body.bytes, b"tools/call").is_some());
        let Some(tool_call) = body.and_then(tool_call_identity) else {
            return digest_of(&(&self.facts.call, &self.headers, &self.payload_hash));
        };
        // An MCP client repeats a call with a new id, and perhaps in a new session.
        let stable = self.headers.iter().filter(|(name, _)| !name.starts_with("mcp-") && name != "content-length");
        digest_of(&(&self.facts.call, stable.collect::<Vec<_>>(), tool_call))
    }
}

/// An upstream's answer, with the secret removed.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Evidence {
    pub status: u16,
    pub body: String,
    /// False if the body was cut at [`PREVIEW_LIMIT`].
    pub complete: bool,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    /// Ask again with the whole body.
    NeedsBody,
    /// Make this read as an ordinary call, and ask again with the evidence.
    Compare(Call),
    /// Make the call with the switch on, and ask again with the evidence.
    DryRun { switch: DryRunSwitch, issued: Box<Issued> },
    /// The plan is used up, and the call may be made once.
    Commit(Box<Commit>),
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Commit {
    pub plan: String,
    /// The rule by which the issuer decided.
    pub rule: String,
    pub issued: Option<Issued>,
    pub idempotency_key: String,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Settlement {
    pub plan: String,
    /// The committed try again, since the ledger keeps no request bodies.
    pub ask: Ask,
    pub ending: Ending,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The body is empty unless the rule has a use for it.
    Answered(Evidence),
    NotSent,
    Unknown,
}

/// What the agent is shown in `error.details.attestation`, and must post back.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AttestationRecord {
    pub plan: String,
    pub contract: String,
    pub endpoint: String,
    pub payload_hash: String,
    pub diff: String,
    pub credential: Option<String>,
    /// The agent's own words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Filing {
    pub request_id: String,
    pub record: AttestationRecord,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct PlanQuery {
    pub plan: String,
    /// How long to wait while a person has yet to decide.
    pub wait: Duration,
}

/// What the agent is told of a plan.
#[derive(Debug, Deserialize, Serialize)]
pub struct PlanStatus {
    pub plan: String,
    pub state: PlanPhase,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanPhase {
    Planned,
    /// Repeating the request now commits it.
    Attested,
    Pending,
    Approved,
    Denied,
    Expired,
    Committed,
    Failed,
    Unknown,
    Undone,
}

mod shown {
    use base64::Engine;
    use serde::{Deserializer, Serializer, de::Error};

    use super::*;
    use crate::api::BULK_BASE64;

    #[derive(Deserialize, Serialize)]
    struct Shown {
        content_type: Option<String>,
        encoded: bool,
        base64: String,
        complete: bool,
    }

    pub fn serialize<S: Serializer>(body: &Option<Arc<Inspected>>, serializer: S) -> Result<S::Ok, S::Error> {
        let shown = body.as_ref().map(|body| Shown {
            content_type: body.content_type.clone(),
            encoded: body.encoded,
            base64: BULK_BASE64.encode(&body.bytes),
            complete: body.complete,
        });
        shown.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Arc<Inspected>>, D::Error> {
        let Some(shown) = Option::<Shown>::deserialize(deserializer)? else { return Ok(None) };
        let bytes = BULK_BASE64.decode(shown.base64).map_err(D::Error::custom)?;
        Ok(Some(Arc::new(Inspected::new(shown.content_type, shown.encoded, bytes.into(), shown.complete))))
    }
}
