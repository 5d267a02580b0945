//! A record as a role writes it: a clear envelope, and a body that the ledger seals.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::spell::{Field, spelled};
use crate::api::{Class, Code, Protocol};

/// Borrowed on the request path, where a record is written for every call.
pub type Text<'a> = Cow<'a, str>;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Record<'a> {
    #[serde(borrow)]
    pub envelope: Envelope<'a>,
    #[serde(borrow)]
    pub body: Body<'a>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The sidecar's decision on a call, written before anything is sent.
    #[default]
    Call,
    /// How an allowed call ended. It shares the call's request id.
    Outcome,
    /// The issuer's decision on a lease, a dry run or a commit.
    Issue,
    Plan,
    Attestation,
    Approval,
    Undo,
    /// An accepted version of a contract, in full.
    Contract,
    /// An accepted version of an Action, in full.
    Action,
    /// The ledger's own: an artifact was written or removed.
    Artifact,
    /// A Skill's scan, review or deletion. Only a review has a verdict.
    Skill,
    SessionStarted,
    SessionHalted,
    SessionResumed,
    /// The sidecar's last record. A session without one may have lost records with its pod.
    SessionClosed,
    /// The controller saw the pod end.
    SessionEnded,
    /// The ledger's own: lines of a batch that were not records, or that their writer may not write.
    Rejected,
}

impl Kind {
    /// Whether it is a request to an upstream, which an `Outcome` follows unless it is denied.
    pub fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::Undo)
    }
}

/// An outcome's `Deny` overrules its call's verdict: the call was refused after it was recorded, and was not sent.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    Deny,
    /// Let through by `shadow` or `observe`. The code is the one that `enforce` would have given.
    Shadow,
}

spelled! {
    /// What queries use. Empty fields are left out.
    #[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
    #[serde(default)]
    pub struct Envelope<'a> {
        pub kind: Kind,
        /// Microseconds since 1970, by the writer's clock.
        pub time: i64,
        /// A sidecar leaves this, the session and the contract empty: the ledger sets them from its identity.
        #[serde(borrow)]
        pub namespace: Text<'a>,
        #[serde(borrow)]
        pub session: Text<'a>,
        #[serde(borrow)]
        pub contract: Text<'a>,
        #[serde(borrow)]
        pub request_id: Text<'a>,
        #[serde(borrow)]
        pub rule: Text<'a>,
        #[serde(borrow)]
        pub skill: Text<'a>,
        #[serde(borrow)]
        pub host: Text<'a>,
        #[serde(borrow)]
        pub credential: Text<'a>,
        pub class: Option<Class>,
        pub verdict: Option<Verdict>,
        pub code: Option<Code>,
        /// The upstream's HTTP status.
        pub status: Option<u16>,
        /// The time of the call's outcome, where the ledger has folded that into the call's record.
        pub ended: Option<i64>,
    }
}

impl Envelope<'_> {
    pub fn into_owned(self) -> Envelope<'static> {
        let owned = |text: Text<'_>| Text::Owned(text.into_owned());
        Envelope {
            kind: self.kind,
            time: self.time,
            namespace: owned(self.namespace),
            session: owned(self.session),
            contract: owned(self.contract),
            request_id: owned(self.request_id),
            rule: owned(self.rule),
            skill: owned(self.skill),
            host: owned(self.host),
            credential: owned(self.credential),
            class: self.class,
            verdict: self.verdict,
            code: self.code,
            status: self.status,
            ended: self.ended,
        }
    }
}

spelled! {
    /// What only the auditor reads. It never holds a secret, an authorization header or a query's values.
    #[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
    #[serde(default)]
    pub struct Body<'a> {
        /// The digest of the contract that decided.
        #[serde(borrow)]
        pub policy: Text<'a>,
        pub protocol: Option<Protocol>,
        #[serde(borrow)]
        pub method: Text<'a>,
        pub port: Option<u16>,
        #[serde(borrow)]
        pub path: Text<'a>,
        /// The names of the query's parameters.
        #[serde(borrow)]
        pub query: Vec<Text<'a>>,
        /// The exact cause of a refusal, a halt or a cut stream.
        #[serde(borrow)]
        pub cause: Text<'a>,
        pub sent: Option<u64>,
        pub received: Option<u64>,
        /// Microseconds from the request to the end of its answer.
        pub duration: Option<u64>,
        /// What is particular to the kind: a contract, an identity, a plan with its diff, an approval.
        pub detail: Option<Value>,
    }
}
