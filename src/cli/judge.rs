//! Compiles a contract and judges calls as the roles would, with none of them running.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use serde::Serialize;

use crate::{
    api::{
        self, ApprovalMode, Class, Code, Credential, Grant, Mode, OnViolation, Problems, Refusal, Rule,
        SandboxContract, Scope,
    },
    local::declared::Declared,
    objects::Key,
    policy::{Allowed, Call, Contract, Grants, Inspected, Verdict, action::Action},
    skill::Standing,
};

/// The Skills and the valid Actions that contracts draw on.
pub(super) struct Library {
    /// By namespace.
    skills: HashMap<String, Vec<Standing>>,
    actions: HashMap<Key, Arc<Action>>,
}

/// Makes the sidecar's and the issuer's decisions from files.
pub(super) struct Judge {
    pub contract: Contract,
    name: String,
    /// Of each Credential that a rule names. `None` if the files don't hold it.
    grants: BTreeMap<String, Option<Grants>>,
}

#[derive(Serialize)]
pub(super) struct Explanation {
    pub call: String,
    pub allowed: bool,
    pub contract: Decision,
    /// The issuer's decision, if the rule names a Credential.
    pub credential: Option<Decision>,
}

#[derive(Default, Serialize)]
pub(super) struct Decision {
    pub name: String,
    pub allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// Such as `spec.grants[0]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    grant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<Class>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    pub halts: bool,
    pub message: String,
}

impl Library {
    pub fn new(skills: impl Iterator<Item = (String, Standing)>, actions: Vec<api::Action>) -> Self {
        let compiled = |it: api::Action| Some((Key::of(&it.metadata), Arc::new(Action::compile(it.spec).ok()?)));
        let mut library = Self { skills: HashMap::new(), actions: actions.into_iter().filter_map(compiled).collect() };
        skills.for_each(|(namespace, skill)| library.skills.entry(namespace).or_default().push(skill));
        library
    }

    pub fn compile(&self, SandboxContract { metadata, spec, .. }: &SandboxContract) -> Result<Contract, Problems> {
        let namespace = Key::of(metadata).namespace;
        let skills = Standing::for_contract(spec, self.skills.get(&namespace).into_iter().flatten());
        let listed = spec.actions.iter().filter_map(|name| self.actions.get(&Key::new(&namespace, name)).cloned());
        Ok(Contract::compile_with(spec.clone(), skills)?.with_actions(listed.collect()))
    }
}

impl Judge {
    pub fn new(declared: &Declared, resource: SandboxContract) -> anyhow::Result<Self> {
        let Key { namespace, name } = Key::of(&resource.metadata);
        let contract = Library::new(declared.skills(), declared.all()).compile(&resource)?;
        let rules = contract.rules().iter().chain(contract.action_rules());
        let mut grants = BTreeMap::new();
        for name in rules.filter_map(|rule| rule.spec.credential.as_ref()).collect::<BTreeSet<_>>() {
            let credential = declared.get::<Credential>(&Key::new(&namespace, name));
            grants.insert(name.clone(), credential.map(|credential| Grants::compile(credential.spec)).transpose()?);
        }
        Ok(Self { contract, name, grants })
    }

    /// `None` if a decision needs a body, and there is none.
    pub fn explain(&self, call: &Call, body: Option<&Inspected>) -> Option<Explanation> {
        // As in the sidecar, the body is looked at only when a rule asks for it.
        let verdict = match self.contract.decide(call, None) {
            Verdict::NeedsBody => self.contract.decide(call, Some(body?)),
            verdict => verdict,
        };
        let mut credential = None;
        if let Verdict::Allow(allowed) = &verdict
            && let Some(name) = &allowed.rule.spec.credential
        {
            let grants = self.grants.get(name).and_then(Option::as_ref);
            credential = Some(Decision { name: name.clone(), ..ask_issuer(grants, &self.name, allowed, call, body)? });
        }
        let contract = Decision { name: self.name.clone(), ..ask_sidecar(&self.contract, verdict)? };
        let allowed = contract.allowed && credential.as_ref().is_none_or(|credential| credential.allowed);
        Some(Explanation { call: call.to_string(), allowed, contract, credential })
    }

    pub fn missing_credentials(&self) -> impl Iterator<Item = &str> {
        self.grants.iter().filter(|(_, grants)| grants.is_none()).map(|(name, _)| name.as_str())
    }

    /// The scope of each rule and grant.
    pub fn scopes(&self) -> impl Iterator<Item = Scope<'_>> {
        let of_skills = self.contract.rules().iter().filter(|rule| rule.skill.is_some()).map(|rule| &rule.spec);
        let grants = self.grants.values().flatten().flat_map(|grants| &grants.spec().grants);
        self.contract.spec().rules.iter().chain(of_skills).map(Rule::scope).chain(grants.map(Grant::scope))
    }
}

fn ask_sidecar(contract: &Contract, verdict: Verdict<'_>) -> Option<Decision> {
    Some(match verdict {
        Verdict::Allow(Allowed { rule, class, approval, .. }) => {
            let gate = if class == Class::Read { "" } else { ", after a dry run and an attestation" };
            let message = format!("rule {} allows it as a {class}{gate}", rule.name());
            Decision { rule: Some(rule.name().into()), class: Some(class), ..Decision::allow(message, approval) }
        }
        Verdict::Shadow(refusal) => {
            let mode = if contract.spec().mode == Mode::Observe { "observe" } else { "shadow" };
            let message = format!("{mode} mode lets it through with no credential; enforce would give {refusal}");
            Decision { allowed: true, code: Some(refusal.code), message, ..Decision::default() }
        }
        Verdict::Deny(refusal, rule) => {
            let halts = refusal.violation && contract.spec().on_violation == OnViolation::Halt;
            Decision { rule: rule.map(|rule| rule.name().into()), halts, ..Decision::refuse(&refusal) }
        }
        Verdict::NeedsBody => return None,
    })
}

fn ask_issuer(
    grants: Option<&Grants>,
    contract: &str,
    allowed: &Allowed<'_>,
    call: &Call,
    body: Option<&Inspected>,
) -> Option<Decision> {
    let Some(grants) = grants else {
        return Some(Decision::refuse(&Refusal::new(
            Code::CredentialDenied,
            "the files don't hold it; add it with -f",
        )));
    };
    Some(match grants.decide(contract, allowed.class, call, body) {
        Ok(granted) => {
            let granted = granted?;
            // A grant that names a skill is spelled out, and then equals none that was written.
            let written = grants.spec().grants.iter().position(|grant| grant == granted.grant);
            let grant = written.map_or_else(|| "the grant of a built-in skill".into(), |n| format!("spec.grants[{n}]"));
            Decision { grant: Some(grant.clone()), ..Decision::allow(format!("{grant} covers it"), granted.approval) }
        }
        Err(refusal) => Decision::refuse(&refusal),
    })
}

impl Decision {
    fn allow(why: String, approval: ApprovalMode) -> Self {
        let person = match approval {
            ApprovalMode::Never => "",
            ApprovalMode::Session => "; a person must approve once in each session",
            ApprovalMode::Always => "; a person must approve each call",
        };
        Self { allowed: true, approval: Some(approval), message: why + person, ..Self::default() }
    }

    fn refuse(refusal: &Refusal) -> Self {
        Self { code: Some(refusal.code), message: refusal.message.clone(), ..Self::default() }
    }
}
