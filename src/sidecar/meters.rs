//! The sidecar's gauges. Its counters are in `call::meters`.

use super::Sidecar;
use crate::{
    api::Code,
    telemetry::{
        Subject,
        meters::{describe_process, sample},
    },
};

impl Sidecar {
    /// Call it once in a process.
    pub fn export_gauges(&self) {
        let sidecar = self.clone();
        describe_process("sidecar", true, move || sidecar.ready());
        let session = self.shared.session.clone();
        let help = "Since the controller last confirmed the policy.";
        sample("postern_policy_age_seconds", help, &["contract"], move |add| {
            add(&[Subject::contract()], session.policy_age().as_secs_f64());
        });
        let standing = self.shared.standing.clone();
        sample("postern_session_halted", "1 while the session is halted.", &["contract"], move |add| {
            let is_halted = standing.policy().is_err_and(|refusal| refusal.code == Code::SessionHalted);
            add(&[Subject::contract()], is_halted.into());
        });
    }
}
