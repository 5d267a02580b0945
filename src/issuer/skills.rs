//! The issuer's own view of Skills and Actions, joined to the contracts that they bear on.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use crate::{
    api::{self, Skill},
    objects::{Key, Mirror, Objects, Selection},
    policy::{Contract, action::Action},
    skill::Standing,
    sync::lock,
};

pub(super) struct Skills {
    pub mirror: Mirror<Standing>,
    pub actions: Mirror<Arc<Action>>,
    joined: Mutex<HashMap<Key, Joined>>,
}

struct Joined {
    /// The contract as it compiles without Skills.
    alone: Weak<Contract>,
    contract: Arc<Contract>,
}

impl Skills {
    pub fn new(objects: &Objects) -> Self {
        let mirror = objects.mirror(Selection::default(), |skill: Skill| Ok(Standing::of(&skill)));
        let actions = objects.mirror(Selection::default(), |action: api::Action| {
            Action::compile(action.spec).map(Arc::new).map_err(|problems| problems.to_string())
        });
        Self { mirror, actions, joined: Mutex::default() }
    }

    /// The contract with its namespace's Skills and Actions as they are now. `None` if their rules don't go with its own.
    pub fn join(&self, key: Key, alone: Arc<Contract>) -> Option<Arc<Contract>> {
        if !alone.may_call_tools() && alone.spec().actions.is_empty() {
            return Some(alone);
        }
        let action = |name| self.actions.get(&Key::new(&key.namespace, name))?.value.clone().ok();
        let actions: Vec<_> = alone.spec().actions.iter().filter_map(action).collect();
        let entries = if alone.may_call_tools() { self.mirror.starting_with(&key.namespace, "") } else { Vec::new() };
        let skills = Standing::for_contract(alone.spec(), entries.iter().flat_map(|entry| &entry.value));
        let alone_now = Arc::downgrade(&alone);
        let current = |joined: &&Joined| {
            joined.alone.ptr_eq(&alone_now)
                && joined.contract.skills() == skills
                && joined.contract.has_actions(&actions)
        };
        if let Some(joined) = lock(&self.joined).get(&key).filter(current) {
            return Some(joined.contract.clone());
        }
        let contract = Arc::new(Contract::compile_with(alone.spec().clone(), skills).ok()?.with_actions(actions));
        let mut joined = lock(&self.joined);
        joined.retain(|_, joined| joined.alone.strong_count() > 0);
        joined.insert(key, Joined { alone: alone_now, contract: contract.clone() });
        Some(contract)
    }
}
