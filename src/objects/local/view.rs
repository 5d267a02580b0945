//! The declared objects and the state folder, put together.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    path::PathBuf,
    sync::Arc,
};

use serde_json::{Value, json};

use super::folder::{self, RunFolder, StateFolder};
use crate::{
    api::{digest_of, random_id},
    objects::{Change, Error, Key, Result, Selection},
    telemetry::clock,
};

#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
pub struct Id {
    pub kind: String,
    pub key: Key,
}

#[derive(Clone, PartialEq)]
pub struct Stored {
    pub object: Arc<Value>,
    /// `None` for a declared object.
    pub file: Option<PathBuf>,
}

#[derive(Default)]
pub struct View {
    declared: BTreeMap<Id, Value>,
    /// Each declared object as it last was. One that leaves the files and comes back goes on from its generation.
    remembered: BTreeMap<Id, Arc<Value>>,
    current: BTreeMap<Id, Stored>,
    /// The patch that is laid over each of a run's declared objects in `current`. While it stays, so does the object.
    laid: BTreeMap<Id, Value>,
    /// By kind.
    changes: BTreeMap<String, Changes>,
}

/// A run's roles write the status of every object, so a watcher gets those one by one, and anything else as a new list.
#[derive(Default)]
struct Changes {
    lists: u64,
    /// The objects with a new status since the last list.
    statuses: Vec<Id>,
}

/// How many lists and statuses a watcher has had.
pub type Seen = Option<(u64, usize)>;

impl Id {
    fn of(object: &Value) -> Self {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        Self { kind: text("/kind").into(), key: Key::new(text("/metadata/namespace"), text("/metadata/name")) }
    }

    /// A digest, since a name may be longer than a file's can be.
    pub fn file_name(&self) -> String {
        format!("{}-{}.json", self.kind, digest_of(&self.key.to_string()).replace(':', "-"))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

impl Stored {
    pub fn copy(&self) -> Value {
        Value::clone(&self.object)
    }
}

impl View {
    pub fn declare(&mut self, objects: Vec<Value>) {
        self.declared = objects.into_iter().map(|object| (Id::of(&object), object)).collect();
        self.laid.clear();
    }

    /// Takes a declared object's new status.
    pub fn remember(&mut self, id: &Id, object: Value) {
        let object = Arc::new(object);
        self.remembered.insert(id.clone(), object.clone());
        self.current.insert(id.clone(), Stored { object, file: None });
        let statuses = &mut self.changes.entry(id.kind.clone()).or_default().statuses;
        statuses.push(id.clone());
        if statuses.len() > self.current.len() {
            self.note_change(id);
        }
    }

    /// What a watcher has yet to hear.
    pub fn news(&self, kind: &str, selection: &Selection, seen: &mut Seen) -> Vec<Change> {
        let (lists, statuses) = self.changes.get(kind).map_or((0, &[][..]), |it| (it.lists, &it.statuses));
        let Some((_, heard)) = seen.replace((lists, statuses.len())).filter(|(heard, _)| *heard == lists) else {
            return vec![Change::Listed(self.select(kind, selection))];
        };
        let changed = statuses[heard..].iter().filter_map(|id| self.current.get_key_value(id));
        selected(changed, kind, selection).into_iter().map(Change::Applied).collect()
    }

    /// A Secret's patch holds a rotated refresh token, and must lapse once a person gives the Secret new values.
    pub fn patch_name(&self, id: &Id) -> String {
        let secret = self.declared.get(id).filter(|_| id.kind == "Secret");
        secret.map_or_else(|| id.file_name(), |secret| format!("Secret-{}.json", digest_of(secret).replace(':', "-")))
    }

    pub fn get(&self, id: &Id) -> Result<&Stored> {
        self.current.get(id).ok_or_else(|| Error::NotFound(id.to_string()))
    }

    pub fn select(&self, kind: &str, selection: &Selection) -> Vec<Value> {
        selected(self.current.iter(), kind, selection)
    }

    /// Reads one run's objects again, or every run's, and gives whether any has changed.
    pub fn read(&mut self, state: &StateFolder, own: Option<&RunFolder>) -> anyhow::Result<bool> {
        let (mut next, mut of_runs) = (BTreeMap::new(), BTreeMap::new());
        for run in own.map_or_else(|| state.runs(), |own| Ok(vec![own.clone()]))? {
            if own.is_none()
                && let Ok(Some(Value::Array(objects))) = usable(folder::read(&run.declared()))
            {
                of_runs.extend(objects.into_iter().map(|object| (Id::of(&object), object)));
            }
            let is_over = own.is_none() && !run.is_alive();
            for file in run.object_files()? {
                let Ok(Some(mut object)) = usable(folder::read(&file)) else { continue };
                // A run that was killed could not say so itself.
                if is_over && object["kind"] == "AgentSession" && object["status"]["phase"] == "Running" {
                    object["status"]["phase"] = json!("Ended");
                }
                next.insert(Id::of(&object), Stored { object: object.into(), file: Some(file) });
            }
        }
        let (mut laid, mut kept) = (BTreeMap::new(), BTreeMap::new());
        let patches: HashSet<_> = folder::entries(&state.patches())?.into_iter().collect();
        for (id, declared) in if own.is_some() { &self.declared } else { &of_runs } {
            let file = (!patches.is_empty()).then(|| state.patches().join(self.patch_name(id)));
            let patch = file.filter(|file| patches.contains(file)).map_or(Ok(None), |file| folder::read(&file));
            // A patch that can't be read may have been a revocation, so its object is left out.
            let Ok(patch) = usable(patch) else { continue };
            let patch = patch.unwrap_or_else(|| json!({}));
            if own.is_some() && self.laid.get(id) == Some(&patch) {
                next.remove(id);
                kept.extend(self.current.remove_entry(id));
            } else {
                let object = Arc::new(patched(declared.clone(), &patch, self.remembered.get(id).map(Arc::as_ref)));
                self.remembered.insert(id.clone(), object.clone());
                next.insert(id.clone(), Stored { object, file: None });
            }
            laid.insert(id.clone(), patch);
        }
        let ids = next.keys().chain(self.current.keys());
        let changed: Vec<_> = ids.filter(|id| next.get(id) != self.current.get(id)).cloned().collect();
        next.append(&mut kept);
        (self.current, self.laid) = (next, laid);
        changed.iter().for_each(|id| self.note_change(id));
        Ok(!changed.is_empty())
    }

    fn note_change(&mut self, id: &Id) {
        let changes = self.changes.entry(id.kind.clone()).or_default();
        *changes = Changes { lists: changes.lists + 1, statuses: Vec::new() };
    }
}

fn selected<'a>(objects: impl Iterator<Item = (&'a Id, &'a Stored)>, kind: &str, selection: &Selection) -> Vec<Value> {
    let selected = objects.filter(|(id, stored)| {
        id.kind == kind
            && selection.namespace.as_ref().is_none_or(|namespace| *namespace == id.key.namespace)
            && selection.label.is_none_or(|label| stored.object["metadata"]["labels"].get(label).is_some())
    });
    selected.map(|(_, stored)| stored.copy()).collect()
}

/// A declared object with its patch, and with the status that it had before.
fn patched(mut object: Value, patch: &Value, before: Option<&Value>) -> Value {
    json_patch::merge(&mut object, patch);
    json_patch::merge(&mut object, &json!({"status": null}));
    if let Some(status) = before.and_then(|before| before.get("status")) {
        object["status"] = status.clone();
    }
    revise(&mut object, before);
    object
}

/// Sets the metadata that an API server keeps, given what the object was before.
pub fn revise(object: &mut Value, before: Option<&Value>) {
    let Some(before) = before else {
        let first =
            json!({"uid": random_id(), "creationTimestamp": clock::now(), "generation": 1, "resourceVersion": "1"});
        return json_patch::merge(&mut object["metadata"], &first);
    };
    for field in ["uid", "creationTimestamp", "generation", "resourceVersion"] {
        object["metadata"][field] = before["metadata"][field].clone();
    }
    if object != before {
        let version: u64 =
            before["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0);
        object["metadata"]["resourceVersion"] = json!(version.wrapping_add(1).to_string());
    }
    if object["spec"] != before["spec"] {
        object["metadata"]["generation"] =
            json!(before["metadata"]["generation"].as_i64().unwrap_or(0).wrapping_add(1));
    }
}

/// One damaged file stops nothing else.
fn usable(read: anyhow::Result<Option<Value>>) -> anyhow::Result<Option<Value>> {
    let checked = read.and_then(|value| match value {
        Some(Value::Object(_) | Value::Array(_)) | None => Ok(value),
        Some(_) => Err(anyhow::anyhow!("a file in the state folder holds no object")),
    });
    checked.inspect_err(|error| tracing::warn!("{error:#}; mend or remove it"))
}
