//! Checks of a Skill and a TrustedPublisher.

use std::collections::HashMap;

use serde_json::Value;

use super::{
    Findings,
    change::{Change, Right},
    check_resource,
    resource::parse,
    text,
};
use crate::{
    api::{GROUP, Problem, Problems, SkillMode, SkillSource, SkillSpec, TrustedPublisherSpec, is_digest},
    policy::check_skill_rules,
    skill::{Publisher, Server, assess, builtin, loosens, secrets},
};

/// An object must fit in etcd, with its status.
const LARGEST_SPEC: usize = 1 << 20;
/// A rule's name has the Skill's in front.
const LONGEST_NAME: usize = 63;
/// Sidecars are sent the lists of every Skill in their namespace.
pub const LONGEST_LIST: usize = 1000;

/// Gives the warnings, which hold the findings.
pub fn check_skill(object: &Value, publishers: &[Publisher]) -> Result<Vec<Problem>, Problems> {
    let spec: SkillSpec = parse(&object["spec"])?;
    let name = text(&object["metadata"]["name"]);
    let mut problems = Problems::default();
    if builtin::named(name).is_some() {
        problems.add("metadata.name", "is reserved for a built-in skill; choose another");
    }
    if name.len() > LONGEST_NAME {
        problems.add("metadata.name", format!("is too long; use {LONGEST_NAME} characters or fewer"));
    }
    if spec.source == SkillSource::Builtin {
        problems.add("spec.source", "builtin is for the skills in Postern itself; use private");
    }
    if object["spec"].to_string().len() > LARGEST_SPEC {
        problems.add("spec", "is larger than 1 MiB; leave out the files that the agent doesn't need");
    }
    let lists = [
        ("allowedTools", spec.allowed_tools.len()),
        ("tools", spec.tools.len()),
        ("servers", spec.servers.len()),
        ("definitions", spec.definitions.len()),
        ("scopes.network", spec.scopes.network.len()),
    ];
    for (field, _) in lists.iter().filter(|(_, length)| *length > LONGEST_LIST) {
        problems.add(format!("spec.{field}"), format!("has more than {LONGEST_LIST} entries; split the Skill"));
    }
    for field in secrets::fields_with_secrets(&object["spec"], "spec") {
        problems.add(field, "holds a literal secret, which every viewer could read; put it in a Credential");
    }
    for (n, _) in spec.servers.iter().enumerate().filter(|(_, url)| Server::parse(url).is_none()) {
        problems.add(format!("spec.servers[{n}]"), "is not a URL; write one such as https://mcp.example.com/mcp");
    }
    if spec.review.as_ref().is_some_and(|review| !is_digest(&review.digest)) {
        problems.add("spec.review.digest", "is not a digest; give the one that `postern skill scan` prints");
    }
    problems.or_else(())?;
    let mut warnings = check_skill_rules(&spec)?;

    let status = assess(&spec, None, publishers, None);
    for finding in &status.findings {
        let line = finding.line.map(|line| format!(" (line {line})")).unwrap_or_default();
        warnings.push(Problem::new(crate::schema::printable(&finding.place), format!("{finding}{line}")));
    }
    if spec.review.is_some() && status.review.is_none() {
        warnings.push(Problem::new("spec.review", format!("is void, since the digest is now {}", status.digest)));
    }
    if status.mode != SkillMode::Allow {
        let (verdict, score, mode) = (status.verdict, status.risk_score, status.mode);
        warnings.push(Problem::new("spec", format!("is {verdict} with a score of {score}; its mode is {mode}")));
    }
    Ok(warnings)
}

/// The valid TrustedPublishers in some files, by namespace.
pub struct Publishers(HashMap<String, Vec<Publisher>>);

impl Publishers {
    pub fn among<'a>(objects: impl Iterator<Item = &'a Value>) -> Self {
        let mut all = HashMap::<_, Vec<_>>::new();
        for object in objects.filter(|object| object["kind"] == "TrustedPublisher") {
            let publisher = Publisher::new(text(&object["metadata"]["name"]), text(&object["spec"]["publicKey"]));
            all.entry(text(&object["metadata"]["namespace"]).into()).or_default().extend(publisher);
        }
        Self(all)
    }

    pub fn of(&self, namespace: &str) -> &[Publisher] {
        self.0.get(namespace).map_or(&[], Vec::as_slice)
    }

    /// [`check_resource`], where a Skill's signature counts if its publisher is among these.
    pub fn check(&self, object: &Value) -> Findings {
        let mut findings = check_resource(object);
        if object["kind"] == "Skill" && object["spec"]["signature"].is_string() && findings.problems.is_empty() {
            let publishers = self.of(text(&object["metadata"]["namespace"]));
            findings.warnings = check_skill(object, publishers).unwrap_or_default();
        }
        findings
    }
}

/// The digest of the content that a change registers, unless the Skill had that content already.
pub fn new_content(change: &Change<'_>) -> Option<String> {
    let digest = |object: &Value| parse::<SkillSpec>(&object["spec"]).ok().map(|spec| spec.digest());
    digest(change.new)
        .filter(|new| change.kind == "Skill" && (change.old.is_null() || digest(change.old).as_ref() != Some(new)))
}

/// A review is its author's, unless it is the one that was there.
pub(super) fn stamp_review(change: &Change<'_>, object: &mut Value) {
    let Some(review) = object.pointer_mut("/spec/review").filter(|review| review.is_object()) else { return };
    let old = &change.old["spec"]["review"];
    let is_kept = ["mode", "digest", "at"].iter().all(|field| old[field] == review[field]) && old["by"].is_string();
    review["by"] = if is_kept { old["by"].clone() } else { change.user.into() };
}

pub(super) fn right_to_loosen(change: &Change<'_>) -> Option<Right> {
    // One that doesn't parse is refused for that.
    let new = parse(&change.new["spec"]).ok()?;
    let (old, status) =
        (parse::<SkillSpec>(&change.old["spec"]).unwrap_or_default(), parse(&change.old["status"]).ok());
    loosens(Some((&old, status.as_ref())), &new).then(|| Right {
        verb: "review",
        group: GROUP,
        resource: "skills",
        subresource: None,
        name: text(&change.new["metadata"]["name"]).into(),
        field: "spec.review",
        because: "loosening a mode takes that verb, which the postern-skill-reviewer ClusterRole has",
    })
}

pub(super) fn check_publisher(spec: &Value) -> Result<(), Problems> {
    let spec: TrustedPublisherSpec = parse(spec)?;
    let mut problems = Problems::default();
    problems.note("spec.publicKey", Publisher::new("", &spec.public_key));
    problems.or_else(())
}
