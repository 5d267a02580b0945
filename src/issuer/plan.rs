//! Plans as the issuer sees them. They live in the ledger, so any replica can take the next step, and only one does.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    api::{ApprovalMode, Class, Code, Rate, RateScope, Refusal, Rule, digest_of, random_id},
    objects::Key,
    policy::{BucketName, Undo},
    telemetry::clock,
    wire::{
        Client, Role,
        issue::AttestationRecord,
        plan::{self, By, Debit, MOST_OPEN, Query, State, Step, Transition, Transitioned},
    },
};

/// In a stored plan's data: a random name for the transition that wrote it.
const WRITE: &str = "write";

pub(super) struct Plans(Client);

#[derive(Clone)]
pub(super) struct Plan {
    /// Its `data` is empty until it is stored.
    pub row: plan::Plan,
    pub details: Details,
    /// The state that the ledger has it in. `None` until it is stored.
    stored: Option<State>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Details {
    /// As it was, since a rollback may come after the contract has changed.
    pub rule: Rule,
    pub class: Class,
    /// `METHOD URL` without the query.
    pub call: String,
    /// Dropped at the commit: from then on only the sealed record has it.
    pub proposal: Option<Proposal>,
    pub basis: String,
    pub approval: ApprovalMode,
    /// Of the try that made the plan, and from the commit on, of the one that used it.
    pub request_id: String,
    pub idempotency_key: String,
    /// Whether it took the place of a call whose outcome is unknown.
    #[serde(default)]
    pub repeats: bool,
    /// The digest of the record that was attested.
    pub attestation: Option<String>,
    /// For a compensable call that succeeded: its compensation, or why there is none.
    pub undo: Option<Result<Undo, String>>,
    pub undoing: Option<Undoing>,
}

/// What the agent attests and a person approves.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Proposal {
    pub record: AttestationRecord,
    pub summary: String,
    /// Why a person is asked, if one is.
    pub why: String,
}

/// A rollback's claim on a plan, and what came of it.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Undoing {
    pub rollback: String,
    /// Until this time, in microseconds, a replica may still be at work on it.
    pub until: i64,
    pub detail: Option<String>,
}

impl Plans {
    pub fn new(ledger: Client) -> Self {
        Self(ledger)
    }

    pub async fn find(&self, namespace: &str, by: By) -> Result<Vec<Plan>, Refusal> {
        let rows: Vec<plan::Plan> = self.0.post(plan::FIND, &Query { namespace: namespace.into(), by }).await?;
        let parse = |mut row: plan::Plan| {
            let details =
                serde_json::from_value(row.data.take()).map_err(|error| Role::Ledger.unavailable().because(error))?;
            Ok(Plan { stored: Some(row.state), row, details })
        };
        rows.into_iter().map(parse).collect()
    }

    pub async fn get(&self, namespace: &str, id: &str) -> Result<Option<Plan>, Refusal> {
        // The agent chooses this text.
        if id.len() > 64 || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Ok(None);
        }
        Ok(self.find(namespace, By::Id(id.into())).await?.pop())
    }

    /// Stores the plans as they now are, with the records, in one transaction. False if another step came first.
    pub async fn save(
        &self,
        plans: &mut [&mut Plan],
        debit: Option<(BucketName<'_>, Rate)>,
        records: Vec<Value>,
    ) -> Result<bool, Refusal> {
        let write = random_id();
        let step = |plan: &&mut Plan| {
            let mut data = json!(plan.details);
            data[WRITE] = write.as_str().into();
            Step { from: plan.stored, to: plan::Plan { data, ..plan.row.clone() } }
        };
        let session = plans.first().map_or("", |plan| &plan.row.session);
        let budget = debit.map(|(name, rate)| match rate.scope {
            RateScope::Contract => Debit { name: format!("{name}, which the contract's pods share,"), rate },
            RateScope::Session => Debit { name: format!("{name} of session {session}"), rate },
        });
        let transition = Transition { steps: plans.iter().map(step).collect(), debit: budget, records };
        match self.0.post(plan::TRANSITION, &transition).await? {
            Transitioned::Conflict if !self.is_stored(&transition).await? => Ok(false),
            Transitioned::Done | Transitioned::Conflict => {
                plans.iter_mut().for_each(|plan| plan.stored = Some(plan.row.state));
                Ok(true)
            }
            Transitioned::OverBudget { wait } => {
                let name = transition.debit.map(|debit| debit.name).unwrap_or_default();
                Err(Refusal::rate_limited(name, wait))
            }
            Transitioned::TooManyOpen => {
                Err(Refusal::rate_limited(format!("the limit of {MOST_OPEN} unused plans"), Duration::from_secs(60)))
            }
        }
    }

    /// A transition that is sent again, because its ledger died after the commit, conflicts with itself.
    async fn is_stored(&self, transition: &Transition) -> Result<bool, Refusal> {
        let Some(Step { to, .. }) = transition.steps.first() else { return Ok(false) };
        let query = Query { namespace: to.namespace.clone(), by: By::Id(to.id.clone()) };
        let rows: Vec<plan::Plan> = self.0.post(plan::FIND, &query).await?;
        Ok(rows.iter().any(|row| row.data[WRITE] == to.data[WRITE]))
    }
}

impl Plan {
    pub fn new(
        id: String,
        session: &Key,
        contract: &str,
        fingerprint: String,
        life: Duration,
        details: impl FnOnce(&str) -> Details,
    ) -> Self {
        let time = clock::micros();
        let row = plan::Plan {
            namespace: session.namespace.clone(),
            session: session.name.clone(),
            contract: contract.into(),
            fingerprint,
            state: State::Planned,
            time,
            expires: time + life.as_micros() as i64,
            data: Value::Null,
            id,
        };
        Self { details: details(&row.id), row, stored: None }
    }

    pub fn is_stored(&self) -> bool {
        self.stored.is_some()
    }

    /// Whether it can still be attested or committed.
    pub fn is_open(&self) -> bool {
        matches!(self.row.state, State::Planned | State::Attested) && self.row.expires > clock::micros()
    }

    pub fn proposal(&self) -> Result<&Proposal, Refusal> {
        self.details.proposal.as_ref().ok_or_else(|| Refusal::new(Code::AttestationInvalid, "the plan has been used"))
    }

    /// Marks it attested, and gives the detail of that record.
    pub fn attest(&mut self, by: &'static str, reason: Option<String>) -> Value {
        if let Some(proposal) = &mut self.details.proposal {
            proposal.record.reason = reason.clone();
            self.details.attestation = Some(digest_of(&proposal.record));
        }
        self.row.state = State::Attested;
        json!({"plan": self.row.id, "by": by, "attestation": self.details.attestation, "agent_reason": reason})
    }
}
