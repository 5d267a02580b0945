//! From recorded calls to a contract and its Credentials.
//!
//! [`Traffic`] folds any number of calls into a bounded set of routes, and [`Draft`] turns those into objects.

mod credentials;
mod routes;
mod rules;
mod seen;
mod shape;
mod skills;
mod traffic;
mod yaml;

use std::collections::{HashMap, HashSet};

pub use self::{
    seen::{AWS_SCHEME, Brought, Seen, Traits},
    shape::pattern,
    skills::skill_of_client,
    traffic::Traffic,
};
use crate::{
    api::{Problems, Rule, SandboxContractSpec, SkillUse, Toleration},
    policy::{Contract, Grants},
};

/// Keeps a name, with a contract's before it, well within what Kubernetes and rules allow.
const LONGEST_SLUG: usize = 60;

pub struct Draft {
    name: String,
    /// The contract under which the calls were recorded, without the three lists below.
    rest: SandboxContractSpec,
    skills: Vec<Noted<SkillUse>>,
    rules: Vec<Noted<Rule>>,
    tolerate: Vec<Noted<Toleration>>,
    credentials: Vec<credentials::Drafted>,
    /// What was recorded and has no place in the contract.
    omissions: Vec<String>,
    /// Its rules that say how to reach a private host.
    private: Vec<Rule>,
    rule_names: Names,
    credential_names: Names,
}

/// An entry, and the comment above it.
struct Noted<T> {
    item: T,
    note: String,
}

#[derive(Default)]
struct Names {
    taken: HashSet<String>,
    tries: HashMap<String, usize>,
}

impl Draft {
    /// It keeps all that the recorded contract has, and adds what that lacked.
    pub fn new(name: &str, traffic: &Traffic) -> Result<Self, Problems> {
        let mut rest = traffic.base.spec().clone();
        let rules = traffic.base.rules().iter().map(|rule| &rule.spec);
        let mut draft = Self {
            private: rules.filter(|rule| !rule.networks.is_empty() || rule.ca_bundle.is_some()).cloned().collect(),
            name: name.into(),
            rule_names: Names::beside(rest.rules.iter().map(|rule| rule.name.as_str())),
            credential_names: Names::beside(rest.credentials()),
            skills: Noted::kept(&mut rest.skills),
            rules: Noted::kept(&mut rest.rules),
            tolerate: Noted::kept(&mut rest.tolerate),
            credentials: Vec::new(),
            omissions: traffic.omissions(),
            rest,
        };
        if traffic.uses_skills {
            draft.add_skills(traffic);
        }
        draft.add_rules(traffic, &Contract::compile(draft.spec())?);
        Ok(draft)
    }

    pub fn spec(&self) -> SandboxContractSpec {
        let (skills, rules) = (Noted::items(&self.skills), Noted::items(&self.rules));
        SandboxContractSpec { skills, rules, tolerate: Noted::items(&self.tolerate), ..self.rest.clone() }
    }

    /// What admission would refuse. A new rule may tie with one that the contract already had.
    pub fn check(&self) -> Result<(), Problems> {
        Contract::compile(self.spec())?;
        self.credentials.iter().try_for_each(|credential| Grants::compile(credential.spec.clone()).map(drop))
    }

    pub fn omissions(&self) -> &[String] {
        &self.omissions
    }
}

impl<T: Clone> Noted<T> {
    fn kept(items: &mut Vec<T>) -> Vec<Self> {
        items.drain(..).map(|item| Self { item, note: String::new() }).collect()
    }

    fn items(list: &[Self]) -> Vec<T> {
        list.iter().map(|noted| noted.item.clone()).collect()
    }
}

impl Names {
    fn beside<'a>(taken: impl Iterator<Item = &'a str>) -> Self {
        Self { taken: taken.map(String::from).collect(), ..Self::default() }
    }

    /// The name, with a number if it is taken.
    fn take(&mut self, wanted: &str) -> String {
        let tries = self.tries.entry(wanted.into()).or_default();
        loop {
            *tries += 1;
            let name = if *tries == 1 { wanted.to_owned() } else { format!("{wanted}-{tries}") };
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}
