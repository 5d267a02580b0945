//! Recorded calls, folded into routes. What is kept is bounded however many calls there are.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Brought, Seen,
    routes::{Route, is_telemetry},
    skills::Placement,
};
use crate::{
    api::{Code, Mode, Problems, Protocol, SandboxContractSpec, count, pod::AGENT_API_HOST},
    policy::{Call, Contract, Host, Verdict, narrow::is_tool_name},
};

const MOST_SITES: usize = 500;
/// Routes and tools together. With the next, it keeps a draft to a size that an API server stores.
const MOST_ENTRIES: usize = 4000;
const MOST_TEXT: usize = 384 << 10;
const LONGEST_PATH: usize = 2048;
const MOST_PLACEMENTS: usize = 32;
const MOST_PARAMETERS: usize = 16;
const LONGEST_PARAMETER: usize = 64;
const MOST_OMISSIONS: usize = 100;
const NO_ROOM: &str = "the draft is full; cover its most varied paths with a wildcard, and record again";

pub struct Traffic {
    /// The recorded contract, as `enforce` would have it.
    pub(super) base: Contract,
    pub(super) uses_skills: bool,
    /// By host, port and protocol.
    pub(super) sites: BTreeMap<(Host, u16, String), Site>,
    room: Room,
    /// By host and reason: how many calls, and the first one's cause.
    omitted: BTreeMap<(Host, String), (u64, String)>,
    omitted_beyond: u64,
    calls: u64,
}

pub(super) struct Site {
    pub origin: Call,
    pub calls: u64,
    /// Why it was out of reach, unless some call got there.
    pub failure: Option<(Code, String)>,
    pub routes: BTreeMap<Route, Uses>,
    /// By the name of the built-in skill.
    pub placements: BTreeMap<&'static str, Placement>,
}

#[derive(Clone, Default)]
pub(super) struct Uses {
    pub calls: u64,
    pub upgrade: bool,
    pub brought: Option<Brought>,
    pub parameters: Vec<String>,
    pub tools: BTreeSet<String>,
    pub mcp_content: bool,
}

struct Room {
    entries: usize,
    text: usize,
    placements: usize,
}

impl Traffic {
    /// `base` is the contract under which the calls were recorded.
    pub fn new(base: SandboxContractSpec, uses_skills: bool) -> Result<Self, Problems> {
        Ok(Self {
            base: Contract::compile(SandboxContractSpec { mode: Mode::Enforce, ..base })?,
            uses_skills,
            sites: BTreeMap::new(),
            room: Room {
                entries: MOST_ENTRIES,
                text: MOST_TEXT,
                placements: if uses_skills { MOST_PLACEMENTS } else { 0 },
            },
            omitted: BTreeMap::new(),
            omitted_beyond: 0,
            calls: 0,
        })
    }

    pub fn add(&mut self, seen: &Seen) {
        self.calls += 1;
        if seen.was_listed || seen.call.host.as_str() == AGENT_API_HOST {
            return;
        }
        if !seen.was_let_through() {
            let code = seen.code.map(|code| code.to_string()).unwrap_or_default();
            return self.omit(seen, format!("it was refused with {code}"), &seen.cause);
        }
        // A rule beside it would undo a narrowing that someone meant.
        if !seen.rule.is_empty() {
            let why = format!("it missed the narrowing of rule {}; widen that, if it should pass", seen.rule);
            return self.omit(seen, why, &seen.cause);
        }
        let verdict = self.base.decide(&seen.call, Some(&seen.typical_body()));
        let is_new = matches!(verdict, Verdict::Deny(refusal, None) if refusal.violation);
        if is_new && let Err(why) = self.keep(seen) {
            self.omit(seen, why.into(), "");
        }
    }

    pub fn calls(&self) -> u64 {
        self.calls
    }

    pub(super) fn omissions(&self) -> Vec<String> {
        let listed = self.omitted.iter().map(|((host, why), (calls, cause))| {
            let cause = if cause.is_empty() { String::new() } else { format!(" ({cause})") };
            format!("{} to {host}: {why}{cause}", count(*calls, "call"))
        });
        let rest = (self.omitted_beyond > 0).then(|| format!("{} to more hosts", count(self.omitted_beyond, "call")));
        listed.chain(rest).collect()
    }

    fn keep(&mut self, seen: &Seen) -> Result<(), &'static str> {
        let Call { protocol, host, port, .. } = &seen.call;
        let key = (host.clone(), *port, protocol.to_string());
        if *protocol == Protocol::Ssh || *port == 0 {
            return Err("no rule can name its protocol and port");
        }
        if self.sites.len() >= MOST_SITES && !self.sites.contains_key(&key) {
            return Err("the draft has too many hosts; cover some with a wildcard, and record again");
        }
        let site = self.sites.entry(key).or_insert_with(|| Site {
            origin: Call::connection(*protocol, host.clone(), *port),
            calls: 0,
            failure: seen.code.map(|code| (code, seen.cause.clone())),
            routes: BTreeMap::new(),
            placements: BTreeMap::new(),
        });
        site.calls += 1;
        if !seen.was_out_of_reach() {
            site.failure = None;
        }
        if seen.call.path().len() > LONGEST_PATH {
            return Err("its path is longer than 2,048 bytes");
        }
        if is_telemetry(host) || site.place(seen, &mut self.room) {
            return Ok(());
        }
        let route = Route::of(seen)?;
        if seen.had_body && seen.call.method.is_safe() && !seen.call.upgrade {
            return Err("it is a read with a body; write its rule by hand, with a schema in `body`");
        }
        if !site.routes.contains_key(&route) {
            self.room.take(&route.path)?;
        }
        site.routes.entry(route).or_default().add(seen, &mut self.room)
    }

    fn omit(&mut self, seen: &Seen, why: String, cause: &str) {
        let key = (seen.call.host.clone(), why);
        if self.omitted.len() < MOST_OMISSIONS || self.omitted.contains_key(&key) {
            self.omitted.entry(key).or_insert_with(|| (0, cause.into())).0 += 1;
        } else {
            self.omitted_beyond += 1;
        }
    }
}

impl Site {
    /// Notes where a call says that a skill could go. True if that skill is then sure to cover it.
    fn place(&mut self, seen: &Seen, room: &mut Room) -> bool {
        let Some((skill, placement)) = Placement::of(seen) else { return false };
        let covers = placement.is_certain;
        match self.placements.get_mut(skill) {
            Some(earlier) => earlier.merge(placement),
            None if room.placements == 0 => return false,
            None => {
                room.placements -= 1;
                self.placements.insert(skill, placement);
            }
        }
        covers
    }
}

impl Uses {
    fn add(&mut self, seen: &Seen, room: &mut Room) -> Result<(), &'static str> {
        self.calls += 1;
        self.upgrade |= seen.call.upgrade;
        self.mcp_content |= seen.traits.mcp_content;
        Brought::keep_better(&mut self.brought, seen.traits.brought.as_ref());
        for name in &seen.parameters {
            let name = &name[..name.floor_char_boundary(LONGEST_PARAMETER)];
            if self.parameters.len() < MOST_PARAMETERS && self.parameters.iter().all(|known| known != name) {
                self.parameters.push(name.into());
            }
        }
        for tool in &seen.traits.tools {
            if !is_tool_name(tool) {
                return Err("no rule can name its tool");
            }
            if !self.tools.contains(tool) {
                room.take(tool)?;
                self.tools.insert(tool.clone());
            }
        }
        Ok(())
    }
}

impl Room {
    fn take(&mut self, text: &str) -> Result<(), &'static str> {
        (self.entries, self.text) =
            self.entries.checked_sub(1).zip(self.text.checked_sub(text.len())).ok_or(NO_ROOM)?;
        Ok(())
    }
}
