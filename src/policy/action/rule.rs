//! Each target of an action as a rule, so that its calls take the same steps as any other.

use serde_json::{Value, json};

use super::fill::pieces;
use crate::{
    api::{
        ActionSpec, ApprovalMode, Class, Compensation, DryRun, Problem, Problems, Protocol, Reversibility, Rule,
        digest_of,
    },
    policy::actions::check_rule,
};

/// An action's rules are named `action/TOOL/N`, for the target at N.
pub const RULE_PREFIX: &str = "action/";
const TARGETS_OWN: [&str; 5] = ["host", "port", "credential", "networks", "caBundle"];

/// The targets of one action share its rate.
pub fn bucket_name(rule: &str) -> &str {
    rule.rsplit_once('/').filter(|_| rule.starts_with(RULE_PREFIX)).map_or(rule, |(action, _)| action)
}

pub(super) fn for_targets(spec: &ActionSpec, problems: &mut Problems) -> Vec<Rule> {
    let shared = shared(spec);
    let (mut rules, mut found) = (Vec::new(), Problems::default());
    for (n, target) in spec.targets.iter().cloned().enumerate() {
        let rule = Rule {
            name: format!("{RULE_PREFIX}{}/{n}", spec.tool),
            approval: shared.approval.max(target.approval),
            protocol: if spec.ssh.is_some() { Protocol::Ssh } else { target.protocol },
            host: target.host,
            port: target.port,
            credential: target.credential,
            networks: target.networks,
            ca_bundle: target.ca_bundle,
            ..shared.clone()
        };
        found.0.extend(check_rule(&rule).0.into_iter().map(|problem| relocate(problem, n)));
        rules.push(rule);
    }
    problems.extend_distinct(found);
    rules
}

fn shared(spec: &ActionSpec) -> Rule {
    let writes = spec.class.is_some_and(|class| class != Class::Read);
    let safe_to_repeat = spec.reversibility == Some(Reversibility::Idempotent) || spec.idempotency_header.is_some();
    let compensation = spec.compensation.clone().map(|undo| Compensation {
        path: from_invocation(&undo.path, "filled"),
        body: undo.body.map(in_strings),
        ..undo
    });
    let mut unproven = spec.clone();
    unproven.compensation.iter_mut().for_each(|compensation| compensation.proof = None);
    Rule {
        methods: spec.http.iter().map(|http| http.method.clone()).collect(),
        // Plans, approvals and proofs rest on the rule's digest, so any edit of the Action must change that.
        body: Some(json!({"$comment": digest_of(&unproven)})),
        class: spec.class,
        reversibility: spec.reversibility,
        compensation,
        dry_run: DryRun {
            kind: spec.dry_run.kind,
            path: spec.dry_run.path.as_ref().map(|path| from_invocation(path, "filled")),
        },
        attestation: spec.attestation,
        approval: if writes && !safe_to_repeat { ApprovalMode::Always } else { spec.approval },
        summary: spec.summary.as_ref().map(|summary| from_invocation(summary, "input")),
        idempotency_header: spec.idempotency_header.clone(),
        success: spec.success.clone().filter(|_| writes),
        rate: spec.rate,
        ..Rule::default()
    }
}

/// Points each placeholder at a part of [`Invocation::values`](super::Invocation::values).
fn from_invocation(template: &str, part: &str) -> String {
    let moved = |(text, name): (&str, Option<&str>)| match name {
        None => text.to_owned(),
        Some(name) if name.starts_with("response.") => format!("{text}{{{name}}}"),
        Some(name) if name.contains('.') => format!("{text}{{body.filled.{name}}}"),
        Some(name) => format!("{text}{{body.{part}.{name}}}"),
    };
    pieces(template).map(moved).collect()
}

fn in_strings(template: Value) -> Value {
    match template {
        Value::String(text) => from_invocation(&text, "filled").into(),
        Value::Array(items) => items.into_iter().map(in_strings).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, in_strings(field))).collect(),
        other => other,
    }
}

/// From a rule's field to the Action's.
fn relocate(Problem { field, message }: Problem, target: usize) -> Problem {
    let field = match field.trim_start_matches('.') {
        own if TARGETS_OWN.iter().any(|name| own.starts_with(name)) => format!("spec.targets[{target}].{own}"),
        methods if methods.starts_with("methods") => "spec.http.method".into(),
        other => format!("spec.{other}"),
    };
    Problem { field, message }
}
