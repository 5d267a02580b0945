//! The sidecar's decision: a compiled contract, and its verdict on a call.

use std::{
    collections::{BTreeMap, HashMap},
    net::Ipv4Addr,
};

use http::Method;

use super::{
    BucketName, Call, CompiledRule, Host, Inspected,
    allowlist::{Allowlist, Denylist, Match, too_large},
    coverage::Coverage,
    host::HostPattern,
    narrow::{Fit, is_git_push_preamble},
    review, skills, standin,
};
use crate::api::{
    ApprovalMode, Class, Code, GitOperation, Mode, Problem, Problems, Protocol, Rate, Refusal, SandboxContractSpec,
    Scope, digest_of,
};

use crate::skill::Standing;

pub const MOST_RULES: usize = 20_000;

#[derive(Debug)]
pub struct Contract {
    spec: SandboxContractSpec,
    digest: String,
    pub(super) edition: String,
    pub(super) actions: super::actions::Actions,
    skills: Vec<Standing>,
    may_call_tools: bool,
    pub(super) unlisted: CompiledRule,
    pub(super) allowed: Allowlist<CompiledRule>,
    forbidden: (Vec<CompiledRule>, Denylist),
    tolerated: (Vec<Coverage>, Denylist),
    tcp_hosts: HashMap<(Ipv4Addr, u16), Host>,
    warnings: Vec<Problem>,
}

#[derive(Debug)]
pub enum Verdict<'a> {
    Allow(Allowed<'a>),
    /// Out of scope, and let through by the mode. The refusal is what `enforce` would have given.
    Shadow(Refusal),
    /// With the rule that decided, if one did.
    Deny(Refusal, Option<&'a CompiledRule>),
    /// Ask again with the body.
    NeedsBody,
}

#[derive(Clone, Copy, Debug)]
pub struct Allowed<'a> {
    pub rule: &'a CompiledRule,
    /// The rule's class, except for the steps before a git push, which only read.
    pub class: Class,
    pub approval: ApprovalMode,
    /// The skill that the call is attributed to.
    pub skill: Option<&'a str>,
    /// Whether it waits for a person because its skill is in quarantine, or is unknown.
    pub held: bool,
    pub(super) path: usize,
}

impl<'a> Allowed<'a> {
    pub(super) fn new(rule: &'a CompiledRule, path: usize) -> Self {
        Self { rule, class: rule.class, approval: rule.approval, skill: rule.skill.as_deref(), held: false, path }
    }

    /// Whether the issuer must see this very call, rather than lease for its kind.
    pub fn is_gated(&self) -> bool {
        self.class != Class::Read || self.approval != ApprovalMode::Never
    }

    pub fn variables(&self, call: &Call) -> BTreeMap<String, String> {
        self.rule.coverage.paths.get(self.path).map(|path| path.capture(call.path())).unwrap_or_default()
    }
}

impl Contract {
    /// With the built-in skills, and no others.
    pub fn compile(spec: SandboxContractSpec) -> Result<Self, Problems> {
        Self::compile_with(spec, Vec::new())
    }

    /// `skills` are those of [`Standing::for_contract`].
    pub fn compile_with(spec: SandboxContractSpec, skills: Vec<Standing>) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        if spec.rules.len().max(spec.tolerate.len()) > MOST_RULES {
            problems.add("spec.rules", format!("has more than {MOST_RULES} entries; cover more with wildcards"));
            return Err(problems);
        }
        let mut rules = Vec::with_capacity(spec.rules.len());
        for (n, rule) in spec.rules.iter().enumerate() {
            rules.push(CompiledRule::compile(rule.clone(), format!("spec.rules[{n}]"), &mut problems));
        }
        let brought = skills::bring(&spec, &skills, &mut problems);
        rules.extend(brought.rules);
        let mut tolerated = Vec::new();
        let own = spec.tolerate.iter().enumerate().map(|(n, entry)| (format!("spec.tolerate[{n}]"), entry.clone()));
        for (field, entry) in own.chain(brought.tolerations) {
            let scope =
                Scope { host: &entry.host, methods: &entry.methods, paths: entry.paths.as_deref(), ..Scope::default() };
            tolerated.push(Coverage::compile(&scope, field, &mut problems));
        }
        review::check(&spec, &rules, &mut problems);

        // Among equals the first name wins, so that the order of rules never matters.
        rules.sort_by(|a, b| a.name().cmp(b.name()));
        let (forbidden, mut allowed): (Vec<_>, Vec<_>) = rules.into_iter().partition(CompiledRule::is_forbidden);
        allowed.iter_mut().enumerate().for_each(|(position, rule)| rule.position = position);
        let forbidden_index = Denylist::new(forbidden.iter().map(|rule| &rule.coverage), &mut problems);
        let tolerated_index = Denylist::new(tolerated.iter(), &mut problems);
        let digest = digest_of(&spec);
        let contract = Self {
            edition: if skills.is_empty() { digest.clone() } else { digest_of(&(&digest, &skills)) },
            actions: <_>::default(),
            may_call_tools: spec.may_call_tools(),
            unlisted: skills::unlisted_rule(allowed.len()),
            skills,
            digest,
            warnings: review::warnings(&allowed, &forbidden),
            tcp_hosts: tcp_hosts(allowed.iter().chain(&forbidden), &mut problems),
            allowed: Allowlist::new(allowed, &mut problems),
            forbidden: (forbidden, forbidden_index),
            tolerated: (tolerated, tolerated_index),
            spec,
        };
        problems.or_else(contract)
    }

    pub fn spec(&self) -> &SandboxContractSpec {
        &self.spec
    }

    pub fn skills(&self) -> &[Standing] {
        &self.skills
    }

    pub fn may_call_tools(&self) -> bool {
        self.may_call_tools
    }

    /// Like the digest, but it also changes with the Skills and the Actions.
    pub fn edition(&self) -> &str {
        &self.edition
    }

    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    /// The rules that allow, by name.
    pub fn rules(&self) -> &[CompiledRule] {
        &self.allowed.items
    }

    pub fn rule(&self, name: &str) -> Option<&CompiledRule> {
        let position = self.rules().binary_search_by(|rule| rule.name().cmp(name)).ok();
        let other = || self.action_rules().iter().chain([&self.unlisted]).find(|rule| rule.name() == name);
        position.map(|position| &self.rules()[position]).or_else(other)
    }

    /// The rule with this [`CompiledRule::position`].
    pub fn rule_at(&self, position: usize) -> &CompiledRule {
        let of_action = || self.action_rules().get(position.checked_sub(self.unlisted.position + 1)?);
        self.rules().get(position).or_else(of_action).unwrap_or(&self.unlisted)
    }

    /// Whether a rule has exactly this host.
    pub fn names(&self, host: &Host) -> bool {
        self.allowed.names(host) || self.forbidden.1.names(host)
    }

    /// Whether a rule with `mcp`, or a Skill's `servers`, has this call's destination.
    pub fn is_mcp_server(&self, call: &Call) -> bool {
        let forbids_tools = |position: &usize| self.forbidden.0[*position].mcp().is_some();
        !matches!(self.allowed.best(call, None, |rule| rule.mcp().is_some()), Ok(Match::Miss(None)))
            || self.forbidden.1.matches(call).iter().any(forbids_tools)
            || self.spec.mode != Mode::Enforce && self.skills.iter().any(|skill| skill.serves(&call.server()))
    }

    /// The host of the `tcp` rule whose stand-in address this is.
    pub fn tcp_host(&self, standin: Ipv4Addr, port: u16) -> Option<&Host> {
        self.tcp_hosts.get(&(standin, port))
    }

    /// Whether a `tls` or `tcp` rule, allowing or forbidding, decides this connection, so that it is not opened.
    pub fn has_stream_rule(&self, connection: &Call) -> bool {
        matches!(self.allowed.best(connection, None, |_| true), Ok(Match::Found { .. }))
            || self.forbids(connection, None).is_some()
    }

    /// The bucket that a rule's calls of this class draw on, and its rate.
    pub fn bucket<'a>(&self, rule: &'a CompiledRule, class: Class) -> (BucketName<'a>, Rate) {
        match rule.spec.rate.filter(|_| class == rule.class) {
            Some(rate) => (BucketName::Rule(super::action::bucket_name(rule.name())), rate),
            None => (BucketName::Class(class), self.spec.rates.of(class)),
        }
    }

    pub fn decide(&self, call: &Call, body: Option<&Inspected>) -> Verdict<'_> {
        if self.spec.is_suspended() {
            let message = "the contract is suspended; a person must remove `suspended` from it";
            return Verdict::Deny(Refusal::new(Code::SessionHalted, message), None);
        }
        if let Some(verdict) = self.forbids(call, body) {
            return verdict;
        }
        if let Some(invocation) = &call.action {
            return self.decide_action(invocation, call, body);
        }
        match self.allowed.best(call, body, |_| true) {
            Ok(Match::Found { item, path }) if item.skill.is_some() || item.spec.mcp.is_some() => {
                self.govern(allow(item, path, call, body), call, body)
            }
            Ok(Match::Found { item, path }) => Verdict::Allow(allow(item, path, call, body)),
            Ok(Match::NeedsBody) => Verdict::NeedsBody,
            Ok(Match::Miss(near)) => self.govern_unlisted(call, body, near),
            Err(refusal) => Verdict::Deny(refusal, None),
        }
    }

    /// The verdict of the forbidden rules alone, if they have one.
    pub fn forbids(&self, call: &Call, body: Option<&Inspected>) -> Option<Verdict<'_>> {
        let (rules, index) = &self.forbidden;
        let applies = |rule: &&CompiledRule| {
            let protocol = rule.spec.protocol;
            (protocol == call.protocol || protocol.is_http() && call.protocol.is_http())
                && rule.spec.port.is_none_or(|port| port == call.port)
                && loosely_lists(&rule.coverage, &call.method)
                && (call.upgrade || !rule.spec.upgrade)
        };
        index.matches(call).into_iter().map(|position| &rules[position]).filter(applies).find_map(|rule| {
            match rule.coverage.narrowing.as_ref().map_or(Fit::Yes, |narrowing| narrowing.touches(call.content(body))) {
                Fit::Yes => {
                    let refusal = Refusal::new(Code::ForbiddenAction, format!("rule {} forbids {call}", rule.name()));
                    Some(Verdict::Deny(refusal.with("rule", rule.name()).violating(), Some(rule)))
                }
                Fit::No(_) => None,
                Fit::NeedsBody => Some(Verdict::NeedsBody),
                Fit::TooLarge => Some(Verdict::Deny(too_large(), Some(rule))),
            }
        })
    }

    pub(super) fn out_of_scope<'a>(
        &'a self,
        call: &Call,
        body: Option<&Inspected>,
        near: Option<(&'a CompiledRule, String)>,
        excused: bool,
    ) -> Verdict<'a> {
        let upgrade = if call.upgrade { " with an upgrade" } else { "" };
        let mut refusal = match &near {
            Some((rule, why)) if excused || body.is_some() && is_bad_argument(&rule.coverage, call) => {
                Refusal::new(Code::InvalidArgument, format!("the body doesn't fit rule {}: {why}", rule.name()))
            }
            Some((rule, why)) => {
                Refusal::new(Code::OutOfScope, format!("rule {} doesn't cover {call}: {why}", rule.name())).violating()
            }
            None => {
                Refusal::new(Code::OutOfScope, format!("no rule of the contract allows {call}{upgrade}")).violating()
            }
        };
        if let Some((rule, _)) = &near {
            refusal = refusal.with("rule", rule.name());
        }
        let (tolerations, index) = &self.tolerated;
        if index.matches(call).into_iter().any(|position| loosely_lists(&tolerations[position], &call.method)) {
            refusal.violation = false;
        }
        // A stream can't be held to the host's forbidden rules, so no mode lets one through.
        let hides_forbidden = (call.upgrade || !call.protocol.is_http()) && self.forbidden.1.covers(&call.host);
        if self.spec.mode == Mode::Enforce || hides_forbidden {
            return Verdict::Deny(refusal, near.map(|(rule, _)| rule));
        }
        Verdict::Shadow(refusal)
    }
}

fn allow<'a>(rule: &'a CompiledRule, path: usize, call: &Call, body: Option<&Inspected>) -> Allowed<'a> {
    let pushes = rule.spec.git.as_ref().is_some_and(|git| git.operation == GitOperation::Push);
    let (class, approval) = if pushes && is_git_push_preamble(call.content(body)) {
        (Class::Read, ApprovalMode::Never)
    } else {
        (rule.class, rule.approval)
    };
    Allowed { class, approval, ..Allowed::new(rule, path) }
}

/// Whether only the body's schema stands between the call and the rule.
fn is_bad_argument(coverage: &Coverage, call: &Call) -> bool {
    let all_but_body = coverage.narrowing.as_ref().map(|narrowing| narrowing.covers(call.content(None)));
    coverage.body_is_argument && matches!(all_but_body, Some(Fit::NeedsBody))
}

/// Servers take a method in any case, and answer HEAD by running GET.
fn loosely_lists(coverage: &Coverage, method: &Method) -> bool {
    let is = |listed: &Method| listed.as_str().eq_ignore_ascii_case(method.as_str());
    let covers = |listed: &Method| is(listed) || listed == Method::GET && is(&Method::HEAD);
    coverage.methods.is_empty() || coverage.methods.iter().any(covers)
}

fn tcp_hosts<'a>(
    rules: impl Iterator<Item = &'a CompiledRule>,
    problems: &mut Problems,
) -> HashMap<(Ipv4Addr, u16), Host> {
    let mut hosts = HashMap::new();
    for coverage in rules.map(|rule| &rule.coverage).filter(|coverage| coverage.protocol == Protocol::Tcp) {
        if let HostPattern::Exact(host) = &coverage.host
            && let Some(other) = hosts.insert((standin::ipv4(host), coverage.port), host.clone())
            && other != *host
        {
            let message = format!("has the same stand-in address as {other}; use another name for one of them");
            problems.add(format!("{}.host", coverage.field), message);
        }
    }
    hosts
}
