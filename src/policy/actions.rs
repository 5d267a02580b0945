//! A contract's actions. Their rules are kept out of the allowlist, so no proxied call can match one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use http::Method;

use super::{
    Allowed, Call, CompiledRule, Contract, Inspected, Values, Verdict,
    action::{Action, Invocation, RULE_PREFIX},
};
use crate::{
    api::{
        ApprovalMode, Class, Code, DryRunKind, Mode, Problems, Protocol, Refusal, Reversibility, Rule,
        SandboxContractSpec, digest_of,
    },
    schema::printable,
};

#[derive(Debug, Default)]
pub(super) struct Actions {
    given: Vec<Arc<Action>>,
    /// With the place of its first rule in `rules`.
    by_tool: BTreeMap<String, (Arc<Action>, usize)>,
    rules: Vec<CompiledRule>,
}

/// The faults of one rule, each at a field such as `.host`.
pub(super) fn check_rule(rule: &Rule) -> Problems {
    let mut problems = Problems::default();
    CompiledRule::compile(rule.clone(), String::new(), &mut problems);
    problems
}

pub(super) fn check(spec: &SandboxContractSpec, rules: &[CompiledRule], problems: &mut Problems) {
    let mut listed = BTreeSet::new();
    for (n, _) in spec.actions.iter().enumerate().filter(|(_, name)| !listed.insert(*name)) {
        problems.add(format!("spec.actions[{n}]"), "is listed already; remove it");
    }
    for CompiledRule { spec, coverage, .. } in rules {
        if spec.name.starts_with(RULE_PREFIX) && !listed.is_empty() {
            problems.add(format!("{}.name", coverage.field), format!("{RULE_PREFIX} is for Actions; choose another"));
        }
        if spec.protocol == Protocol::Ssh && spec.reversibility != Some(Reversibility::Forbidden) {
            problems.add(format!("{}.protocol", coverage.field), "ssh is for Actions; write one, or use tcp");
        }
    }
}

impl Contract {
    /// Takes those of `spec.actions` that exist and are valid. Of two that claim one tool, neither counts.
    pub fn with_actions(mut self, given: Vec<Arc<Action>>) -> Self {
        let mut actions = Actions::default();
        let mut claims = BTreeMap::<_, usize>::new();
        given.iter().for_each(|action| *claims.entry(&action.spec.tool).or_default() += 1);
        for action in given.iter().filter(|action| claims[&action.spec.tool] == 1) {
            actions.by_tool.insert(action.spec.tool.clone(), (action.clone(), actions.rules.len()));
            for rule in &action.rules {
                let mut rule = CompiledRule::compile(rule.clone(), String::new(), &mut Problems::default());
                rule.position = self.unlisted.position + 1 + actions.rules.len();
                actions.rules.push(rule);
            }
        }
        if !given.is_empty() {
            self.edition = digest_of(&(&self.edition, Vec::from_iter(given.iter().map(|action| &action.digest))));
        }
        self.actions = Actions { given, ..actions };
        self
    }

    /// Whether [`Self::with_actions`] was given these.
    pub fn has_actions(&self, actions: &[Arc<Action>]) -> bool {
        self.actions.given.iter().map(|action| &action.digest).eq(actions.iter().map(|action| &action.digest))
    }

    pub fn actions(&self) -> impl Iterator<Item = &Arc<Action>> {
        self.actions.by_tool.values().map(|(action, _)| action)
    }

    pub fn action_rules(&self) -> &[CompiledRule] {
        &self.actions.rules
    }

    pub fn action(&self, tool: &str) -> Result<&Arc<Action>, Refusal> {
        self.actions.by_tool.get(tool).map(|(action, _)| action).ok_or_else(|| {
            let message = format!("the contract has no action {}", printable(tool));
            let refusal =
                Refusal::new(Code::OutOfScope, message).with("actions", Vec::from_iter(self.actions.by_tool.keys()));
            // It may be one that the contract lists, whose object is missing.
            let is_whole = self.actions.by_tool.len() == self.spec().actions.len();
            Refusal { violation: is_whole && self.spec().mode == Mode::Enforce, ..refusal }
        })
    }

    /// Builds the request again from the input, and allows only that, or the read for its dry run.
    pub(super) fn decide_action(&self, invocation: &Invocation, call: &Call, body: Option<&Inspected>) -> Verdict<'_> {
        let allowed = self.actions.by_tool.get(&invocation.tool).and_then(|(action, first)| {
            let built = action.build(invocation.input.clone()).ok()?;
            let rule = &self.actions.rules[first + built.target];
            let carries = |bytes: &[u8]| body.is_none_or(|body| body.complete && body.bytes == bytes);
            if *call == built.call && carries(&built.body) {
                return Some(Allowed::new(rule, 0));
            }
            let read = Allowed { class: Class::Read, approval: ApprovalMode::Never, ..Allowed::new(rule, 0) };
            (*call == compared(rule, &built.call)? && carries(&[])).then_some(read)
        });
        let differs = || {
            let message = format!("{call} is not what its Action gives for that input; if that changed, try again");
            Verdict::Deny(Refusal::new(Code::PolicyUnavailable, message), None)
        };
        allowed.map_or_else(differs, Verdict::Allow)
    }
}

fn compared(rule: &CompiledRule, call: &Call) -> Option<Call> {
    let values = call.action.as_ref().filter(|_| rule.spec.dry_run.kind == DryRunKind::Compare)?.values();
    let values = Values { path: &BTreeMap::new(), body: Some(&values), response: None };
    let path = rule.compare_path.as_ref().map(|path| path.target(values)).transpose().ok()?;
    call.request_to(Method::GET, path.as_deref().unwrap_or(call.path())).ok()
}
