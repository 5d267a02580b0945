//! The objects of the `-f` files: checked as admission would, and put in the form that an API server would give back.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    path::PathBuf,
};

use anyhow::{Context, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    admission::{Findings, skill::Publishers},
    api::{API_VERSION, Credential, Problem, SandboxContract, Skill},
    objects::{
        Key, Kind,
        manifest::{Document, Text},
    },
    skill::{Standing, assess},
    telemetry::terminal::WrongUse,
};

const CONTRACT: &str = "SandboxContract";

/// A problem or a warning, and where it is.
#[derive(Serialize)]
pub struct Finding {
    pub file: PathBuf,
    pub line: u64,
    /// `KIND/NAME`.
    pub object: String,
    pub warning: bool,
    #[serde(flatten)]
    pub problem: Problem,
}

/// Postern's own objects and Secrets, by kind and key, with no problem among them. It holds secrets: it can't be printed.
#[derive(Clone, PartialEq)]
pub struct Declared(BTreeMap<(String, Key), Value>);

/// Checks each document: for what keeps it from being stored, then by `admit`.
pub fn review(documents: &[Document], admit: impl Fn(&Value) -> Findings) -> Vec<Finding> {
    let mut seen = HashMap::new();
    let mut all = Vec::new();
    for document in documents {
        let object = &document.value;
        let (kind, key) = (text(&object["kind"]), key_of(object));
        let mut findings = admit(object);
        if is_ours(object) || is_secret(object) {
            check_storable(object, &mut findings);
            if let Some(first) = seen.insert((kind, key.clone()), document) {
                let place = format!("{}:{}", first.file.display(), first.line_of(""));
                findings
                    .refuse("metadata.name", format!("is also that of the {kind} at {place}; rename or remove one"));
            }
        }
        let (problems, warnings) = (findings.problems.into_iter(), findings.warnings.into_iter());
        all.extend(problems.map(|it| (it, false)).chain(warnings.map(|it| (it, true))).map(|(problem, warning)| {
            Finding {
                file: document.file.clone(),
                line: document.line_of(&problem.field),
                object: format!("{kind}/{}", key.name),
                warning,
                problem,
            }
        }));
    }
    all
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let warning = if self.warning { "warning: " } else { "" };
        write!(f, "{}:{}: {warning}{}: {}", self.file.display(), self.line, self.object, self.problem)
    }
}

impl Declared {
    /// Gives the warnings too. Other kinds, such as a Deployment in the same file, are left out.
    pub fn accept(documents: Vec<Document>) -> anyhow::Result<(Self, Vec<Finding>)> {
        let publishers = Publishers::among(documents.iter().map(|document| &document.value));
        let findings = review(&documents, |object| publishers.check(object));
        let (warnings, problems): (Vec<_>, Vec<_>) = findings.into_iter().partition(|finding| finding.warning);
        if !problems.is_empty() {
            bail!(problems.iter().map(Finding::to_string).collect::<Vec<_>>().join("\n"));
        }
        let objects = documents.into_iter().map(|document| document.value);
        let stored = objects.filter(|object| is_ours(object) || is_secret(object)).map(as_stored);
        Ok((Self(stored.map(|object| ((text(&object["kind"]).into(), key_of(&object)), object)).collect()), warnings))
    }

    pub fn parse(texts: &[Text]) -> anyhow::Result<(Self, Vec<Finding>)> {
        let documents = texts.iter().map(Text::documents).collect::<anyhow::Result<Vec<_>>>()?;
        Self::accept(documents.into_iter().flatten().collect())
    }

    /// The contract with this name, which may be `NAMESPACE/NAME`, or else the only one.
    pub fn contract(&self, name: Option<&str>) -> anyhow::Result<SandboxContract> {
        let keys: Vec<&Key> = self.0.keys().filter(|(kind, _)| kind == CONTRACT).map(|(_, key)| key).collect();
        let all = keys.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let fits = |key: &&Key| name.is_none_or(|name| key.name == name || key.to_string() == name);
        match (&keys.iter().copied().filter(fits).collect::<Vec<_>>()[..], name) {
            ([only], _) => self.get(only).context("the contract doesn't parse"),
            _ if keys.is_empty() => Err(WrongUse("the -f files hold no SandboxContract".into()).into()),
            ([], Some(name)) => {
                Err(WrongUse(format!("there is no SandboxContract {name}; the files hold {all}")).into())
            }
            _ => Err(WrongUse(format!("choose a contract with --contract; the files hold {all}")).into()),
        }
    }

    /// Each Skill as a first scan leaves it, with its namespace.
    pub fn skills(&self) -> impl Iterator<Item = (String, Standing)> {
        let publishers = Publishers::among(self.0.values());
        self.all::<Skill>().into_iter().map(move |skill| {
            let namespace = Key::of(&skill.metadata).namespace;
            let status = assess(&skill.spec, None, publishers.of(&namespace), None);
            (namespace, Standing::new(&skill, status))
        })
    }

    pub fn get<K: Kind>(&self, key: &Key) -> Option<K> {
        K::deserialize(self.0.get(&(K::kind(&()).into(), key.clone()))?).ok()
    }

    pub fn all<K: Kind>(&self) -> Vec<K> {
        self.0.iter().filter(|((kind, _), _)| *kind == K::kind(&())).flat_map(|(_, it)| K::deserialize(it)).collect()
    }

    /// The name of each Credential that the contract uses, with the Credential if the files hold it.
    pub fn credentials_of<'a>(&self, contract: &'a SandboxContract) -> Vec<(&'a str, Option<Credential>)> {
        let namespace = Key::of(&contract.metadata).namespace;
        let mut names: Vec<&str> = contract.spec.credentials().collect();
        names.sort_unstable();
        names.dedup();
        names.into_iter().map(|name| (name, self.get(&Key::new(&namespace, name)))).collect()
    }

    /// The `placeholderEnv` of those Credentials.
    pub fn placeholders_of(&self, contract: &SandboxContract) -> Vec<String> {
        let credentials = self.credentials_of(contract).into_iter().filter_map(|(_, credential)| credential);
        credentials.flat_map(|used| used.spec.placeholder_env).collect()
    }

    /// Sets one key of a Secret, which the files need not hold.
    pub fn set_secret(&mut self, secret: &Key, key: &str, value: &[u8]) {
        let object = self.0.entry(("Secret".into(), secret.clone())).or_insert_with(|| {
            let metadata = json!({"name": secret.name, "namespace": secret.namespace});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
        });
        object["data"][key] = BASE64_STANDARD.encode(value).into();
    }

    /// The contracts other than `own`, and then all the rest.
    pub fn split_contracts(&self, own: Option<&Key>) -> (Vec<&Value>, Vec<Value>) {
        let (mut others, mut rest) = (Vec::new(), Vec::new());
        for ((kind, key), object) in &self.0 {
            if kind == CONTRACT && Some(key) != own { others.push(object) } else { rest.push(object.clone()) }
        }
        (others, rest)
    }

    pub fn into_objects(self) -> Vec<Value> {
        self.0.into_values().collect()
    }
}

/// What an API server checks before any webhook. No message quotes a value, which may be a secret.
fn check_storable(object: &Value, findings: &mut Findings) {
    let metadata = &object["metadata"];
    for (field, longest, marks, required) in [("name", 253, "-.", true), ("namespace", 63, "-", false)] {
        let (name, plain) = (text(&metadata[field]), |it: char| it.is_ascii_lowercase() || it.is_ascii_digit());
        let fits = name.len() <= longest && name.chars().all(|it| plain(it) || marks.contains(it));
        if metadata[field].is_null() {
            if required {
                findings.refuse(format!("metadata.{field}"), "is missing; add it");
            }
        } else if !(fits && name.starts_with(plain) && name.ends_with(plain)) {
            let fix =
                format!("is not a valid name; use text of at most {longest} lower-case letters, digits and dashes");
            findings.refuse(format!("metadata.{field}"), fix);
        }
    }
    if matches!(text(&object["kind"]), "AgentSession" | "Approval") {
        findings.refuse("kind", "is one that only Postern makes; remove this object");
    }
    for field in ["data", "stringData"].into_iter().filter(|field| is_secret(object) && !object[field].is_null()) {
        let Some(entries) = object[field].as_object() else {
            findings.refuse(field, "must map keys to values, as in `token: VALUE`");
            continue;
        };
        for (key, value) in entries {
            if !value.is_string() {
                findings.refuse(format!("{field}.{key}"), "must be text; put it in quotes");
            } else if field == "data" && BASE64_STANDARD.decode(without_breaks(value)).is_err() {
                findings.refuse(format!("{field}.{key}"), "is not base64; encode it, or move it to stringData");
            }
        }
    }
}

fn as_stored(mut object: Value) -> Value {
    let Key { namespace, name } = key_of(&object);
    object["metadata"] = json!({"name": name, "namespace": namespace});
    if !is_secret(&object) {
        return object;
    }
    let entries = |field| object[field].as_object().into_iter().flatten();
    let encoded = entries("data").map(|(key, value)| (key, without_breaks(value)));
    let plain = entries("stringData").map(|(key, value)| (key, BASE64_STANDARD.encode(text(value))));
    let data: HashMap<_, _> = encoded.chain(plain).collect();
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": object["metadata"], "data": data})
}

/// `base64` wraps its output, and Kubernetes takes it so.
fn without_breaks(value: &Value) -> String {
    text(value).replace(['\r', '\n'], "")
}

fn key_of(object: &Value) -> Key {
    Key::new(object["metadata"]["namespace"].as_str().unwrap_or("default"), text(&object["metadata"]["name"]))
}

fn is_ours(object: &Value) -> bool {
    object["apiVersion"] == API_VERSION
}

fn is_secret(object: &Value) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Secret"
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
