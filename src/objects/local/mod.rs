//! The store of `postern run` and of `--state` commands.
//!
//! Objects of the `-f` files are *declared*: they and their status live in the run's memory, and a change that someone
//! makes to one is a patch in the state folder, laid over it. Every other object is a file. A run sees only its own, so
//! that runs which share a folder never reconcile each other's; a command sees those of every run.

mod folder;
#[cfg(test)]
mod tests;
mod view;

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::anyhow;
use futures_util::{
    StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::ApiResource;
use serde_json::{Value, json};
use tokio::sync::watch;

pub use self::folder::{RunFolder, StateFolder};
use self::view::{Id, Stored, View, revise};
use super::{Change, Error, Event, Key, Part, Result, Selection, Store};
use crate::{api::API_VERSION, sync::lock, telemetry::terminal::tell};

/// How often a command's watch looks at the folder. A run is told of changes, and calls [`Local::refresh`].
const COMMAND_POLL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Local(Arc<Shared>);

struct Shared {
    state: StateFolder,
    run: Option<RunFolder>,
    view: Mutex<View>,
    changed: watch::Sender<()>,
}

impl Local {
    pub fn for_run(state: StateFolder, run: RunFolder) -> Self {
        Self::new(state, Some(run))
    }

    pub fn for_command(state: StateFolder) -> Self {
        Self::new(state, None)
    }

    /// Replaces the run's declared objects. Each has a kind, a name and a namespace.
    pub fn declare(&self, objects: Vec<Value>) -> anyhow::Result<()> {
        self.declare_with_idle(objects, &[])
    }

    /// The same, with more objects that commands see and the run itself doesn't.
    pub fn declare_with_idle(&self, objects: Vec<Value>, idle: &[&Value]) -> anyhow::Result<()> {
        let all = objects.iter().chain(idle.iter().copied());
        let without_secrets: Vec<_> = all.filter(|object| object["apiVersion"] == API_VERSION).collect();
        let written = self.0.run.iter().try_for_each(|run| folder::write(&run.declared(), &without_secrets));
        self.view().declare(objects);
        self.refresh().and(written)
    }

    /// Takes in what other processes have written.
    pub fn refresh(&self) -> anyhow::Result<()> {
        self.refreshed().map(drop)
    }

    fn new(state: StateFolder, run: Option<RunFolder>) -> Self {
        Self(Arc::new(Shared { state, run, view: Mutex::default(), changed: watch::Sender::new(()) }))
    }

    fn view(&self) -> MutexGuard<'_, View> {
        lock(&self.0.view)
    }

    fn refreshed(&self) -> anyhow::Result<MutexGuard<'_, View>> {
        let mut view = self.view();
        if view.read(&self.0.state, self.0.run.as_ref())? {
            self.0.changed.send_replace(());
        }
        Ok(view)
    }

    /// Runs a write with every other writer, in any process, kept out.
    fn write(&self, id: &Id, write: impl FnOnce(&mut View) -> Result<()>) -> Result<Option<Value>> {
        let _others_wait = self.0.state.lock()?;
        write(&mut *self.refreshed()?)?;
        Ok(self.refreshed()?.get(id).ok().map(Stored::copy))
    }

    fn apply(&self, view: &mut View, id: &Id, part: Part, mut patch: Value) -> Result<()> {
        let stored = view.get(id)?.clone();
        let expected = patch.pointer_mut("/metadata/resourceVersion").map(Value::take).unwrap_or_default();
        if !expected.is_null() && expected != stored.object["metadata"]["resourceVersion"] {
            return Err(Error::Conflict(format!("{id} has changed; try again")));
        }
        if let Some(fields) = patch.as_object_mut() {
            fields.retain(|field, _| (field == "status") == (part == Part::Status));
        }
        let mut object = stored.copy();
        json_patch::merge(&mut object, &patch);
        revise(&mut object, Some(&stored.object));
        match (stored.file, part) {
            (Some(file), _) => folder::write(&file, &object)?,
            (None, Part::Status) => view.remember(id, object),
            (None, Part::Object) => {
                let file = self.0.state.patches().join(view.patch_name(id));
                let mut patches = folder::read(&file)?.unwrap_or_else(|| json!({}));
                json_patch::merge(&mut patches, &patch);
                folder::write(&file, &patches)?;
            }
        }
        Ok(())
    }
}

impl Store for Local {
    fn watch(&self, kind: ApiResource, selection: Selection) -> BoxStream<'static, Change> {
        let mut changed = self.0.changed.subscribe();
        changed.mark_changed();
        let changes = stream::unfold((self.clone(), changed, None), move |(store, mut changed, mut seen)| {
            let (kind, selection) = (kind.kind.clone(), selection.clone());
            async move {
                let news = if store.0.run.is_some() {
                    changed.changed().await.ok()?;
                    store.view().news(&kind, &selection, &mut seen)
                } else {
                    let _ = tokio::time::timeout(COMMAND_POLL, changed.changed()).await;
                    vec![store.refreshed().map_or(Change::Lost, |view| Change::Listed(view.select(&kind, &selection)))]
                };
                Some((stream::iter(news), (store, changed, seen)))
            }
        });
        changes.flatten().boxed()
    }

    fn list(&self, kind: ApiResource, selection: Selection) -> BoxFuture<'_, Result<Vec<Value>>> {
        Box::pin(async move { Ok(self.refreshed()?.select(&kind.kind, &selection)) })
    }

    fn get(&self, kind: ApiResource, key: Key) -> BoxFuture<'_, Result<Value>> {
        Box::pin(async move { Ok(self.refreshed()?.get(&Id { kind: kind.kind, key })?.copy()) })
    }

    fn create(&self, kind: ApiResource, key: Key, mut object: Value) -> BoxFuture<'_, Result<Value>> {
        Box::pin(async move {
            let id = Id { kind: kind.kind, key };
            let run = self.0.run.as_ref().filter(|_| kind.api_version == API_VERSION);
            let run = run.ok_or_else(|| anyhow!("{id} can't be created in a state folder"))?;
            object["metadata"]["namespace"] = json!(id.key.namespace);
            revise(&mut object, None);
            self.write(&id, |view| match view.get(&id) {
                Ok(_) => Err(Error::Conflict(format!("{id} exists already"))),
                Err(_) => Ok(folder::write(&run.objects().join(id.file_name()), &object)?),
            })?;
            Ok(object)
        })
    }

    fn patch(&self, kind: ApiResource, key: Key, part: Part, patch: Value) -> BoxFuture<'_, Result<Value>> {
        Box::pin(async move {
            let id = Id { kind: kind.kind, key };
            // A declared object's status is only in this process, so no other writer and no file bears on it.
            if part == Part::Status && self.0.run.is_some() && self.view().get(&id).is_ok_and(|it| it.file.is_none()) {
                let mut view = self.view();
                self.apply(&mut view, &id, part, patch)?;
                self.0.changed.send_replace(());
                return Ok(view.get(&id)?.copy());
            }
            self.write(&id, |view| self.apply(view, &id, part, patch))?.ok_or_else(|| Error::NotFound(id.to_string()))
        })
    }

    fn delete(&self, kind: ApiResource, key: Key) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let id = Id { kind: kind.kind, key };
            let removed = self.write(&id, |view| {
                let file = view.get(&id)?.file.as_ref().ok_or_else(|| anyhow!("remove {id} from its file"))?;
                Ok(std::fs::remove_file(file).map_err(anyhow::Error::from)?)
            });
            removed.map(drop)
        })
    }

    /// There is no `kubectl get events` here, so what needs a person goes to stderr, with the command that answers it.
    fn publish(&self, about: ObjectReference, event: Event) -> BoxFuture<'_, Result<()>> {
        let (kind, name) = (about.kind.unwrap_or_default(), about.name.unwrap_or_default());
        let note = crate::telemetry::terminal::safe(&event.note);
        let state = shell_word(&self.0.state.path().to_string_lossy());
        match (kind.as_str(), event.reason) {
            ("AgentSession", "Halted") => {
                tell(format_args!(
                    "the session is halted: {note}\nto resume it: postern resume {name} --state {state}"
                ));
            }
            ("Approval", _) => tell(format_args!("Approval {name}: {note}\nsee: postern approvals --state {state}")),
            _ if event.warning => tell(format_args!("{kind} {name}: {note}")),
            _ => tracing::info!("{kind} {name}: {note}"),
        }
        Box::pin(async { Ok(()) })
    }
}

pub fn shell_word(text: &str) -> String {
    if text.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
