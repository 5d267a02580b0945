//! Notices tools that are unknown or have changed, and tells the controller off the request path.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

use crate::{
    api::{Code, Refusal, SkillMode},
    call::Gateway,
    policy::{Call, Contract, narrow::is_tool_name},
    skill::{Novelty, Sighting, definition_digest, is_poisoned, novelty},
    sync::lock,
    wire::{
        Client,
        session::{REPORT, Report},
    },
};

const MOST_TOOLS: usize = 4096;
const MOST_REPORTS_AT_ONCE: usize = 8;
/// Of the definitions in one report, and so in one Skill, as that spells them.
const LARGEST_REPORT: usize = 768 << 10;
const MOST_IN_A_REPORT: usize = 500;
/// A report that had no effect is repeated when the tool is next seen after this long.
const REPEAT_AFTER: Duration = Duration::from_secs(30);
/// How long a call of a changed tool waits for the Skill that will hold it.
const WAIT_FOR_SKILL: Duration = Duration::from_secs(5);

pub struct Lookout {
    controller: Client,
    /// By the server's origin and the tool's name.
    tools: Mutex<HashMap<(String, String), Seen>>,
    reporting: Arc<Semaphore>,
}

#[derive(Clone, Default)]
struct Seen {
    /// Of its definition as it was last listed.
    digest: Option<String>,
    poisoned: bool,
    reported: Option<(Novelty, Instant)>,
}

impl Lookout {
    pub fn new(controller: Client) -> Self {
        Self { controller, tools: Mutex::default(), reporting: Semaphore::new(MOST_REPORTS_AT_ONCE).into() }
    }

    /// Notes a tool that was listed or, with no definition, called. `None` if there is no room to remember it.
    fn see(
        &self,
        contract: &Contract,
        call: &Call,
        name: &str,
        definition: Option<&Value>,
        sighting: &mut Sighting,
    ) -> Option<(Novelty, bool)> {
        let (key, mut tools) = ((sighting.server.clone(), name.to_owned()), lock(&self.tools));
        // An agent can make up names, and they must not crowd out what servers list.
        let room = if definition.is_some() { MOST_TOOLS } else { MOST_TOOLS / 4 };
        if tools.len() >= room && !tools.contains_key(&key) {
            return None;
        }
        let seen = tools.entry(key).or_default();
        if let Some((definition, digest)) =
            definition.map(|definition| (definition, Some(definition_digest(definition))))
            && digest != seen.digest
        {
            *seen = Seen { digest, poisoned: is_poisoned(definition), reported: None };
        }
        let skills = contract.skills_of_tool(call, name);
        let novelty = novelty(&skills, name, seen.digest.as_deref(), seen.poisoned);
        let is_due = seen.reported.is_none_or(|(then, at)| then != novelty || at.elapsed() > REPEAT_AFTER);
        match (novelty, &seen.digest) {
            (Novelty::Familiar, _) => {}
            _ if !is_due => {}
            (Novelty::FirstSeen, Some(digest)) => skills.iter().for_each(|skill| {
                sighting.first_seen.entry(skill.name.clone()).or_default().insert(name.into(), digest.clone());
            }),
            (_, digest) => {
                sighting.held.push(definition.cloned().unwrap_or_else(|| json!({"name": name})));
                sighting.digests.extend(digest.clone().map(|digest| (name.into(), digest)));
            }
        }
        if is_due {
            seen.reported = Some((novelty, Instant::now()));
        }
        Some((novelty, seen.poisoned))
    }
}

impl Gateway {
    /// Leaves the tools that may be called. One whose description has an injection stays only if a reviewer passed it.
    pub(super) fn look_at_listing(&self, call: &Call, tools: &mut Vec<Value>) -> Result<(), Refusal> {
        let (policy, mut sighting) = (self.standing.policy()?, blank(call));
        let (contract, server) = (&policy.contract, call.server());
        let mut names = std::collections::HashSet::new();
        tools.retain(|tool| {
            let name = tool["name"].as_str().filter(|name| is_tool_name(name) && contract.offers(call, name));
            let Some(name) = name.filter(|name| names.insert(name.to_string())) else { return false };
            let mode = || contract.attribute(contract.rule_for_tool(call, name), &server, name).mode;
            let seen = self.lookout.see(contract, call, name, Some(tool), &mut sighting);
            seen.is_some_and(|(novelty, poisoned)| {
                !poisoned || novelty == Novelty::Familiar && mode() == SkillMode::Allow
            })
        });
        self.report(sighting);
        Ok(())
    }

    /// A changed tool is held by the Skill that the controller makes of it. Until that arrives, it is held here.
    pub(super) async fn look_at_call(&self, call: &Call, name: &str) -> Result<(), Refusal> {
        let until_familiar = async {
            loop {
                let (changed, policy, mut sighting) = (self.standing.changed(), self.standing.policy()?, blank(call));
                let contract = &policy.contract;
                let seen =
                    contract.offers(call, name).then(|| self.lookout.see(contract, call, name, None, &mut sighting));
                self.report(sighting);
                if !matches!(seen, Some(Some((Novelty::Changed, _)))) {
                    return Ok(());
                }
                changed.await;
            }
        };
        timeout(WAIT_FOR_SKILL, until_familiar).await.unwrap_or_else(|_| {
            Err(Refusal::new(Code::ApprovalRequired, format!("the tool {name} has changed; a person must review it")))
        })
    }

    fn report(&self, mut sighting: Sighting) {
        if sighting.held.is_empty() && sighting.first_seen.is_empty() {
            return;
        }
        let Ok(turn) = self.lookout.reporting.clone().try_acquire_owned() else { return };
        sighting.held.truncate(MOST_IN_A_REPORT);
        let (mut room, mut digests) = (LARGEST_REPORT, std::mem::take(&mut sighting.digests));
        for tool in &mut sighting.held {
            let name = tool["name"].as_str().unwrap_or_default().to_owned();
            match room.checked_sub(2 * format!("{tool:#}").len()) {
                Some(left) => room = left,
                None => *tool = json!({"name": name, "description": "(too large to show)"}),
            }
            sighting.digests.extend(digests.remove_entry(&name));
        }
        let controller = self.lookout.controller.clone();
        self.commits.spawn(async move {
            if let Err(refusal) = controller.post::<()>(REPORT, &Report::Saw(sighting)).await {
                tracing::warn!("can't report a tool: {}", refusal.exact_cause());
            }
            drop(turn);
        });
    }
}

fn blank(call: &Call) -> Sighting {
    Sighting { server: call.server().origin().into(), ..Sighting::default() }
}
