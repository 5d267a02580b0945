//! The classes of MCP tools and the modes of Skills, on top of a rule's verdict.

use http::Method;
use serde_json::json;

use super::{
    Allowed, Call, CompiledRule, Contract, Inspected, Verdict,
    allowlist::Match,
    narrow::{Ask, asks, is_mcp_transport},
};
use crate::{
    api::{ApprovalMode, Class, Code, McpTool, Mode, Refusal, Reversibility, SkillMode},
    skill::{Attribution, Server, Standing, attribute, builtin, claimants, glob},
};

impl Call {
    pub fn server(&self) -> Server {
        Server::new(format!("{}://{}", self.protocol, self.authority()), self.path())
    }
}

impl Contract {
    /// Whether a tool may be called, if need be with a person's approval. `call` is the one that listed it.
    pub fn offers(&self, call: &Call, tool: &str) -> bool {
        let rule = self.rule_for_tool(call, tool);
        let whose = self.attribute(rule, &call.server(), tool);
        let listed =
            rule.and_then(CompiledRule::mcp).is_some_and(|mcp| mcp.entries(tool).all(|it| accepts(it, &whose)));
        let post = call.request(Method::POST, call.target().clone());
        whose.mode != SkillMode::Block
            && (listed || self.spec().mode != Mode::Enforce)
            && post.is_ok_and(|post| match self.forbids(&post, None) {
                Some(Verdict::NeedsBody) => self.forbids(&post, Some(&call_of(tool))).is_none(),
                verdict => verdict.is_none(),
            })
    }

    /// The rule that lists a tool of the server that `call` goes to.
    pub fn rule_for_tool(&self, call: &Call, tool: &str) -> Option<&CompiledRule> {
        let nothing = Inspected::new(None, false, Default::default(), true);
        match self.allowed.best(call, Some(&nothing), |rule| lists(rule, tool)) {
            Ok(Match::Found { item, .. }) => Some(item),
            _ => None,
        }
    }

    /// The Skills that a tool belongs to. Without any, it is unknown.
    pub fn skills_of_tool(&self, call: &Call, tool: &str) -> Vec<&Standing> {
        let owner = self.rule_for_tool(call, tool).and_then(|rule| self.owner(rule));
        claimants(self.skills(), &call.server(), tool).into_iter().chain(owner).collect()
    }

    /// Whose a tool call is, with the mode that holds under this contract.
    pub fn attribute(&self, rule: Option<&CompiledRule>, server: &Server, tool: &str) -> Attribution<'_> {
        let owner = rule.and_then(|rule| self.owner(rule));
        let whose = attribute(self.skills(), owner, server, tool);
        if self.spec().mode != Mode::Observe || whose.mode != SkillMode::Quarantine {
            return whose;
        }
        let mut claiming = claimants(self.skills(), server, tool).into_iter().chain(owner);
        let held = claiming.any(|skill| skill.mode == SkillMode::Quarantine && !skill.detected);
        Attribution { mode: if held { SkillMode::Quarantine } else { SkillMode::Allow }, ..whose }
    }

    /// Puts the classes of the tools called, and the modes of their Skills, on top of a rule's verdict.
    pub(super) fn govern<'a>(&'a self, mut allowed: Allowed<'a>, call: &Call, body: Option<&Inspected>) -> Verdict<'a> {
        let rule = allowed.rule;
        let owner = self.owner(rule);
        if let Some(owner) = owner.filter(|owner| owner.mode == SkillMode::Block) {
            // Another rule for the same server still needs its handshake.
            let unblocked = |rule: &CompiledRule| {
                rule.mcp().is_some() && self.owner(rule).is_none_or(|it| it.mode != SkillMode::Block)
            };
            if is_mcp_transport(body)
                && let Ok(Match::Found { item, path }) = self.allowed.best(call, body, unblocked)
            {
                return self.govern(Allowed::new(item, path), call, body);
            }
            return Verdict::Deny(blocked(owner, "this call"), Some(rule));
        }
        let held_by_owner = owner.is_some_and(|owner| owner.mode == SkillMode::Quarantine);
        let Some(mcp) = rule.mcp() else { return Verdict::Allow(allowed.held_if(held_by_owner)) };

        let asked = body.and_then(|body| asks(body).ok()).unwrap_or_default();
        (allowed.class, allowed.approval) = (Class::Read, ApprovalMode::Never);
        for ask in &asked {
            allowed.approval = allowed.approval.max(rule.spec.approval);
            let Ask::Tool { name, .. } = ask else {
                allowed = allowed.held_if(held_by_owner && matches!(ask, Ask::Resource(_) | Ask::Prompt(_)));
                continue;
            };
            let whose = self.attribute(Some(rule), &call.server(), name);
            if let (Some(skill), SkillMode::Block) = (whose.skill, whose.mode) {
                return Verdict::Deny(blocked(skill, name), Some(rule));
            }
            for entry in mcp.entries(name) {
                if !accepts(entry, &whose) {
                    let why = format!("the tool {name} belongs to no Skill that it lists");
                    return self.out_of_scope(call, body, Some((rule, why)), false);
                }
                let irreversible = entry.reversibility.or(rule.spec.reversibility) == Some(Reversibility::Irreversible);
                let class = entry.class.or(rule.spec.class).unwrap_or(Class::Write);
                allowed.class = allowed.class.max(class);
                allowed.approval = allowed.approval.max(entry.approval);
                if irreversible && (class != Class::Read || entry.reversibility.is_some()) {
                    allowed.approval = ApprovalMode::Always;
                }
            }
            allowed = allowed.of(&whose);
        }
        alone_if_gated(allowed, asked.len())
    }

    /// Modes hold where `shadow` and `observe` let a call through, and a blocked tool is named as such in any mode.
    pub(super) fn govern_unlisted<'a>(
        &'a self,
        call: &Call,
        body: Option<&Inspected>,
        mut near: Option<(&'a CompiledRule, String)>,
    ) -> Verdict<'a> {
        let is_mcp = near.as_ref().is_some_and(|(rule, _)| rule.mcp().is_some());
        // Of several rules for one server, the one that lists the tool says best what is wrong.
        if let Some(Ok([Ask::Tool { name, .. }])) = body.filter(|_| is_mcp).map(asks).as_ref().map(Result::as_deref)
            && let Ok(Match::Miss(Some(nearer))) = self.allowed.best(call, body, |rule| lists(rule, name))
        {
            near = Some(nearer);
        }
        let mcp = near.as_ref().and_then(|(rule, _)| rule.mcp());
        let excused = mcp.zip(body).is_some_and(|(mcp, body)| mcp.excuses(body));
        let verdict = self.out_of_scope(call, body, near, excused);
        let passes = matches!(verdict, Verdict::Shadow(_));
        if call.method != Method::POST || !passes && !is_mcp {
            return verdict;
        }
        let server = call.server();
        let is_known = is_mcp || self.skills().iter().any(|skill| skill.serves(&server));
        let asked = match body.map(asks) {
            Some(Ok(asked)) => asked,
            None if is_known && passes => return Verdict::NeedsBody,
            Some(Err(why)) if is_known && passes => {
                return Verdict::Deny(Refusal::new(Code::InvalidArgument, why), None);
            }
            _ => return verdict,
        };
        let mut allowed = Allowed::new(&self.unlisted, 0);
        for ask in &asked {
            let Ask::Tool { name, .. } = ask else { continue };
            let whose = self.attribute(None, &server, name);
            if let (Some(skill), SkillMode::Block) = (whose.skill, whose.mode) {
                return Verdict::Deny(blocked(skill, name), None);
            }
            allowed = allowed.of(&whose);
        }
        if passes && allowed.held { alone_if_gated(allowed, asked.len()) } else { verdict }
    }

    /// The mode of the Skill that a rule comes from. Any other rule is allowed.
    pub fn owners_mode(&self, rule: &CompiledRule) -> SkillMode {
        self.owner(rule).map_or(SkillMode::Allow, |skill| skill.mode)
    }

    fn owner(&self, rule: &CompiledRule) -> Option<&Standing> {
        let name = rule.skill.as_ref().filter(|name| builtin::names().all(|reserved| reserved != *name))?;
        self.skills().iter().find(|skill| skill.name == *name)
    }
}

impl<'a> Allowed<'a> {
    fn of(self, whose: &Attribution<'a>) -> Self {
        let skill = whose.skill.map(|skill| skill.name.as_str());
        Self { skill: if self.held { self.skill } else { skill }, ..self.held_if(whose.mode == SkillMode::Quarantine) }
    }

    fn held_if(self, held: bool) -> Self {
        if held { Self { held, approval: ApprovalMode::Always, ..self } } else { self }
    }
}

fn call_of(tool: &str) -> Inspected {
    let message = json!({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": tool}});
    Inspected::new(Some("application/json".into()), false, message.to_string().into(), true)
}

fn lists(rule: &CompiledRule, tool: &str) -> bool {
    rule.mcp().is_some_and(|mcp| mcp.entries(tool).next().is_some())
}

fn accepts(entry: &McpTool, whose: &Attribution<'_>) -> bool {
    let name = whose.skill.map_or("", |skill| &skill.name);
    entry.skills.as_ref().is_none_or(|skills| glob::matches(skills, name))
}

/// One plan and one approval are for one call.
fn alone_if_gated(allowed: Allowed<'_>, asked: usize) -> Verdict<'_> {
    if asked > 1 && allowed.is_gated() {
        let message = "the batch has a call that needs an attestation or an approval; send that one alone";
        return Verdict::Deny(Refusal::new(Code::InvalidArgument, message), Some(allowed.rule));
    }
    Verdict::Allow(allowed)
}

fn blocked(skill: &Standing, what: &str) -> Refusal {
    let message = format!("{what} belongs to the Skill {}, which is blocked", skill.name);
    Refusal::new(Code::SkillBlocked, message).with("skill", &skill.name).violating()
}
