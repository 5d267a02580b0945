//! Checks of a contract as a whole: errors between its rules, and warnings.

use std::{cell::LazyCell, collections::HashMap, time::Duration};

use super::{
    CompiledRule,
    coverage::Coverage,
    host::HostPattern,
    pattern::{PathPattern, Segment},
    rule::check_rate,
};
use crate::api::{Class, Problem, Problems, Protocol, SandboxContractSpec, Timeouts};

const LONGEST_APPROVAL_WAIT: Duration = Duration::from_secs(300);
const LONGEST_WITHOUT_CONTROLLER: Duration = Duration::from_secs(24 * 3600);

pub(super) fn check(spec: &SandboxContractSpec, rules: &[CompiledRule], problems: &mut Problems) {
    for class in Class::ALL {
        check_rate(&spec.rates.of(class), class, &format!("spec.rates.{class}"), problems);
    }
    check_timeouts(&spec.timeouts, problems);
    let mut names = HashMap::new();
    for rule in rules {
        if let Some(earlier) = names.insert(rule.name(), &rule.coverage.field) {
            problems.add(format!("{}.name", rule.coverage.field), format!("is also the name of {earlier}; rename one"));
        }
    }
    check_shared_ports(rules, problems);
    super::hand_off::check(spec, problems);
    super::actions::check(spec, rules, problems);
}

pub(super) fn warnings(allowed: &[CompiledRule], forbidden: &[CompiledRule]) -> Vec<Problem> {
    let mut bans = HashMap::<_, Vec<_>>::new();
    for rule in forbidden.iter().filter(|rule| rule.coverage.narrowing.is_none() && !rule.spec.upgrade) {
        bans.entry(&rule.coverage.host).or_default().push((rule, folded(&rule.coverage)));
    }
    let mut warnings = Problems::default();
    for rule in allowed {
        let (coverage, field) = (&rule.coverage, &rule.coverage.field);
        if coverage.host == HostPattern::Any {
            warnings.add(format!("{field}.host"), "\"*\" is a way out for data: a URL on any public host can carry it");
        }
        if rule.spec.credential.is_some() && coverage.protocol == Protocol::Http {
            warnings.add(format!("{field}.protocol"), "http sends the credential in the clear; use https if you can");
        }
        if rule.lacks_proof() && rule.spec.compensation.as_ref().is_some_and(|undo| undo.proof.is_some()) {
            let message = "doesn't match the rule, so a person approves each call; run `postern drill compensation`";
            warnings.add(format!("{field}.compensation.proof"), message);
        }
        let mut hosts = coverage.host.wider();
        hosts.extend([coverage.host.clone(), HostPattern::Any]);
        // A warning is not worth comparing every pair of a large contract.
        let mut candidates = hosts.iter().filter_map(|host| bans.get(host)).flat_map(|bans| bans.iter().take(100));
        let paths = LazyCell::new(|| folded(coverage));
        if let Some((ban, _)) = candidates.find(|(ban, wide)| swallows(ban, coverage) && contains_all(wide, &paths)) {
            warnings
                .add(field, format!("can never match, since the forbidden rule {} covers it; narrow that", ban.name()));
        }
    }
    warnings.0
}

fn check_timeouts(timeouts: &Timeouts, problems: &mut Problems) {
    let Timeouts { connect, first_byte, idle, approval_wait, session_approval, plan, without_controller } = timeouts;
    let positive = [
        ("connect", connect),
        ("firstByte", first_byte),
        ("idle", idle),
        ("sessionApproval", session_approval),
        ("plan", plan),
    ];
    for (name, _) in positive.iter().filter(|(_, period)| period.0.is_zero()) {
        problems.add(format!("spec.timeouts.{name}"), "must be above zero; remove it for the default");
    }
    if approval_wait.0 > LONGEST_APPROVAL_WAIT {
        problems.add("spec.timeouts.approvalWait", "is above 5m; lower it, and let the agent repeat the call");
    }
    if without_controller.is_some_and(|limit| limit.0 > LONGEST_WITHOUT_CONTROLLER) {
        problems.add("spec.timeouts.withoutController", "is above 24h, during which no edit would count; lower it");
    }
}

/// An unopened stream to a host and port would be a way round the HTTP rules there.
fn check_shared_ports(rules: &[CompiledRule], problems: &mut Problems) {
    let named = || rules.iter().filter(|rule| rule.coverage.host != HostPattern::Any);
    let mut places = HashMap::new();
    for rule in named().filter(|rule| rule.spec.protocol.is_http() || !rule.is_forbidden()) {
        let coverage = &rule.coverage;
        places.entry((coverage.host.clone(), coverage.port, coverage.protocol.is_http())).or_insert(&coverage.field);
    }
    for coverage in
        named().filter(|rule| rule.spec.protocol.is_http() || !rule.is_forbidden()).map(|rule| &rule.coverage)
    {
        let mut hosts = coverage.host.wider();
        hosts.extend((!coverage.protocol.is_http()).then(|| coverage.host.clone()));
        if let Some(other) =
            hosts.into_iter().find_map(|host| places.get(&(host, coverage.port, !coverage.protocol.is_http())))
        {
            let message =
                format!("shares a host and port with {other}, and only one of them opens the stream; keep one");
            problems.add(&coverage.field, message);
        }
    }
}

/// Whether a forbidden rule on the same host plainly covers all of another, paths aside.
fn swallows(ban: &CompiledRule, rule: &Coverage) -> bool {
    let methods = &ban.coverage.methods;
    (ban.spec.protocol == rule.protocol || ban.spec.protocol.is_http() && rule.protocol.is_http())
        && ban.spec.port.is_none_or(|port| port == rule.port)
        && (methods.is_empty() || rule.methods.iter().all(|method| methods.contains(method)))
}

fn folded(coverage: &Coverage) -> Vec<Vec<Segment>> {
    coverage.paths.iter().map(PathPattern::folded).collect()
}

fn contains_all(wide: &[Vec<Segment>], narrow: &[Vec<Segment>]) -> bool {
    narrow.iter().all(|narrow| wide.iter().any(|wide| contains(wide, narrow)))
}

fn contains(wide: &[Segment], narrow: &[Segment]) -> bool {
    match (wide, narrow) {
        ([Segment::Any], _) | ([], []) => true,
        ([a, wide @ ..], [b, narrow @ ..]) => {
            (a == b || *a == Segment::One && *b != Segment::Any) && contains(wide, narrow)
        }
        _ => false,
    }
}
