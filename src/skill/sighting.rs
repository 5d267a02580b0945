//! Tools that turn up at run time: whether they are as they were reviewed, and the Skill that holds those that aren't.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Server, Standing, import, injection, scan::hosts_in};
use crate::api::{Skill, SkillSource, slug};

/// The longest stem of a detected Skill's name.
const LONGEST_STEM: usize = 45;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Novelty {
    Familiar,
    /// It belongs to a Skill, and this is the first that anyone has seen of its definition.
    FirstSeen,
    /// It is not as its Skills know it, or is described for the first time with an injection.
    Changed,
    Unknown,
}

/// What a sidecar tells the controller about one server.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Sighting {
    /// Only the origin, since a path may hold a token.
    pub server: String,
    /// The definitions of unknown and changed tools. One that was called and never listed has only its name.
    pub held: Vec<Value>,
    /// The digests of those that were listed.
    pub digests: BTreeMap<String, String>,
    /// For each Skill, the digests of its tools that were seen for the first time.
    pub first_seen: BTreeMap<String, BTreeMap<String, String>>,
}

/// `skills` are those that the tool belongs to, and `digest` is that of its definition, if it has been listed.
pub fn novelty(skills: &[&Standing], tool: &str, digest: Option<&str>, poisoned: bool) -> Novelty {
    let known: Vec<_> = skills.iter().filter_map(|skill| skill.definitions.get(tool)).collect();
    match digest {
        _ if skills.is_empty() => Novelty::Unknown,
        Some(digest) if known.iter().any(|known| *known == digest) => Novelty::Familiar,
        Some(_) if known.is_empty() && !poisoned => Novelty::FirstSeen,
        Some(_) => Novelty::Changed,
        None => Novelty::Familiar,
    }
}

/// Whether a tool's definition tries to override the model's instructions.
pub fn is_poisoned(definition: &Value) -> bool {
    !injection::find(&definition.to_string(), 1).is_empty()
}

impl Sighting {
    /// The Skill that holds the tools. Its name follows from its content, so that pods which see the same make one.
    pub fn skill(&self) -> anyhow::Result<Skill> {
        let server = Server::parse(&self.server).ok_or_else(|| anyhow::anyhow!("the server is not a URL"))?;
        let host = hosts_in(server.origin()).next().map(|(host, _)| host);
        let mut spec = import::tool_list("", &self.held)?.skill.spec;
        spec.definitions = self.digests.clone();
        (spec.source, spec.servers) = (SkillSource::AutoDetected, vec![server.origin().into()]);
        let subject = match self.held.as_slice() {
            [tool] => tool["name"].as_str().unwrap_or_default(),
            _ => host.as_deref().unwrap_or_default(),
        };
        let stem = slug(subject, LONGEST_STEM);
        spec.scopes.network.extend(host);
        let digest = spec.digest();
        Ok(Skill::new(&format!("auto-{stem}-{}", &digest[digest.len() - 10..]), spec))
    }
}
