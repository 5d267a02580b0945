//! What the sidecar knows of its session, and the policy that follows from it.

use std::{
    fs,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde_json::Value;

use crate::{
    api::{Code, Halt, Refusal},
    call::Policy,
    policy::{Contract, action::Action},
    telemetry::Subject,
    wire::session::{self, State},
};

/// How long the last policy is enforced without word from the controller, unless its contract says otherwise.
const WITHOUT_CONTROLLER: Duration = Duration::from_secs(3600);

pub(super) struct View {
    pub state: State,
    /// A halt that the controller has yet to confirm.
    pub latch: Option<Halt>,
    pub policy: Result<Arc<Policy>, Refusal>,
    pub unreported_generation: Option<i64>,
    pub heard: SystemTime,
    pub connected: bool,
    /// Why a message that was no policy was not understood. It may have been a halt.
    pub confusion: Option<String>,
    /// The id of the halt that the issuer has taken in the controller's place.
    pub left_with_issuer: Option<String>,
    /// Whether the controller has answered, or been given up on.
    pub settled: bool,
    /// Where a copy of the latch outlives the pod's volumes.
    pub termination_log: Option<PathBuf>,
}

impl View {
    /// Gives the generation that is now enforced.
    pub fn take_policy(&mut self, policy: Result<session::Policy, String>) -> Option<i64> {
        self.settled = true;
        let compiled = policy.and_then(|policy| {
            Subject::set(&self.state.session, &policy.contract);
            let spec = serde_path_to_error::deserialize(policy.spec)
                .map_err(|error| format!("this version of the sidecar doesn't understand the contract: {error}"))?;
            let skills: Vec<_> = serde_json::from_value(policy.skills.into())
                .map_err(|error| format!("this version of the sidecar doesn't understand a Skill: {error}"))?;
            let actions: Vec<_> = policy.actions.into_iter().filter_map(compile_action).collect();
            let compiled = match &self.policy {
                Ok(current)
                    if *current.contract.spec() == spec
                        && current.contract.skills() == skills
                        && current.contract.has_actions(&actions)
                        && current.schemas.sources == policy.schemas =>
                {
                    current.clone()
                }
                _ => {
                    let contract = Contract::compile_with(spec, skills).map_err(|problems| problems.to_string())?;
                    let mut compiled = Policy::new(policy.contract, contract.with_actions(actions));
                    compiled.schemas.sources = policy.schemas;
                    Arc::new(compiled)
                }
            };
            Ok((compiled, policy.generation))
        });
        let generation = compiled.as_ref().ok().map(|(_, generation)| *generation);
        self.policy = compiled.map(|(policy, _)| policy).map_err(|why| {
            tracing::warn!("no policy: {why}");
            Refusal::new(Code::PolicyUnavailable, "the session has no valid contract; a person must fix it")
                .because(why)
        });
        generation
    }

    /// In place, since the file is a mount. It is emptied once the controller has the halt, which may then be lifted.
    pub fn write_termination_log(&self) {
        let Some(file) = &self.termination_log else { return };
        if let Err(error) = fs::write(file, self.latch.as_ref().map(Halt::to_message).unwrap_or_default()) {
            tracing::warn!("can't write {}: {error}", file.display());
        }
    }

    pub fn expire_policy(&mut self) {
        let Ok(policy) = &self.policy else { return };
        let limit = policy.contract.spec().timeouts.without_controller.map_or(WITHOUT_CONTROLLER, |limit| limit.0);
        if self.heard.elapsed().is_ok_and(|silence| silence > limit) {
            self.policy = Err(Refusal::new(Code::PolicyUnavailable, "the controller has been away for too long"));
        }
    }

    /// The latch, unless the issuer has it.
    pub fn unsent_halt(&self) -> Option<Halt> {
        self.latch.clone().filter(|latch| self.left_with_issuer.as_ref() != Some(&latch.id))
    }

    pub fn halted(&self) -> Refusal {
        let halt = self.latch.as_ref().or(self.state.last_halt.as_ref());
        let after = halt.and_then(|halt| halt.call.as_ref()).map(|call| format!(" after {call}")).unwrap_or_default();
        Refusal::new(Code::SessionHalted, format!("the session was halted{after}; a person must resume it"))
            .with("session", &self.state.session)
    }
}

/// One that this version doesn't understand can't be called, and the rest of the contract holds.
fn compile_action(spec: Value) -> Option<Arc<Action>> {
    let compiled = || anyhow::Ok(Action::compile(serde_path_to_error::deserialize(spec)?)?);
    compiled().inspect_err(|why| tracing::warn!("an Action is left out: {why}")).ok().map(Arc::new)
}
