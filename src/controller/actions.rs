//! Compiles Actions, records each accepted version, and keeps their status.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::json;

use super::{Shared, notes::Notes};
use crate::{
    api::{self, ActionStatus, SandboxContractSpec},
    audit::{Body, Envelope, Kind, Record},
    objects::{
        self, Entry, Key, Mirror, Objects, Selection,
        status::{self, Check},
    },
    policy::action::Action,
    telemetry::clock,
};

type Resolved = Result<(), (&'static str, String)>;

pub(super) struct Known {
    action: Arc<Action>,
    status: Option<ActionStatus>,
}

pub(super) fn mirror(objects: &Objects, notes: Notes) -> Mirror<Known> {
    objects.mirror(Selection::default(), move |object: api::Action| {
        let action = Action::compile(object.spec).map_err(|problems| problems.to_string())?;
        if object.status.as_ref().is_none_or(|status| status.digest != action.digest) {
            let key = Key::of(&object.metadata);
            let detail = Some(json!({"action": key.name, "uid": object.metadata.uid, "spec": action.spec}));
            let (kind, time, namespace) = (Kind::Action, clock::micros(), key.namespace.into());
            notes.note_now(&Record {
                envelope: Envelope { kind, time, namespace, ..Envelope::default() },
                body: Body { policy: action.digest.as_str().into(), detail, ..Body::default() },
            });
        }
        Ok(Known { action: Arc::new(action), status: object.status })
    })
}

impl Shared {
    /// Those that the contract lists, and that are there and valid.
    pub(super) fn actions_of(&self, namespace: &str, contract: &SandboxContractSpec) -> Vec<Arc<Action>> {
        contract.actions.iter().filter_map(|name| self.action(namespace, name)).collect()
    }

    pub(super) fn resolve_actions(&self, namespace: &str, contract: &SandboxContractSpec) -> Resolved {
        let mut tools = BTreeSet::new();
        for name in &contract.actions {
            let missing = || ("ActionNotFound", format!("there is no valid Action named {name}"));
            let tool = self.action(namespace, name).ok_or_else(missing)?.spec.tool.clone();
            if let Some(tool) = tools.replace(tool) {
                return Err(("ToolConflict", format!("two of its Actions are the tool {tool}, so neither counts")));
            }
        }
        Ok(())
    }

    pub(super) async fn reconcile_actions(&self, namespace: String) -> objects::Result<()> {
        let mut outcome = Ok(());
        for entry in self.actions.starting_with(&namespace, "") {
            let Entry { metadata, conditions, value } = &*entry;
            let (resolved, current, digest) = match value {
                Ok(Known { action, status }) => (self.resolve(&namespace, action), json!(status), Some(&action.digest)),
                Err(_) => {
                    (Err(("Invalid", "the action is not accepted".into())), json!({"conditions": conditions}), None)
                }
            };
            let checks = [Check::accepted(value.as_ref().map(drop).map_err(Clone::clone)), Check::resolved(resolved)];
            let fields = json!({"digest": digest});
            let wrote = status::write::<api::Action>(&self.objects, metadata, &current, &checks, fields).await;
            outcome = wrote.map(drop).and(outcome);
        }
        outcome
    }

    fn action(&self, namespace: &str, name: &str) -> Option<Arc<Action>> {
        Some(self.actions.get(&Key::new(namespace, name))?.value.as_ref().ok()?.action.clone())
    }

    fn resolve(&self, namespace: &str, action: &Action) -> Resolved {
        let mut named = action.spec.targets.iter().filter_map(|target| target.credential.as_ref());
        let missing = named.find(|name| self.credentials.get(&Key::new(namespace, *name)).is_none());
        missing.map_or(Ok(()), |name| Err(("CredentialNotFound", format!("there is no Credential named {name}"))))
    }
}
