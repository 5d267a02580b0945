//! The ArtifactSchemas of each namespace, and what was last made of them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use serde_json::Value;

use super::{Key, Mirror, Objects, Selection};
use crate::{
    api::ArtifactSchema,
    schema::{Publication, Sources},
    sync::lock,
};

pub struct Schemas {
    pub mirror: Mirror<Arc<Value>>,
    latest: Mutex<HashMap<String, Arc<Publication>>>,
}

impl Schemas {
    pub fn follow(objects: &Objects) -> Self {
        let mirror = objects.mirror(Selection::default(), |object: ArtifactSchema| Ok(object.spec.schema));
        Self { mirror, latest: Mutex::default() }
    }

    /// The namespace's publication; or, if its objects have changed since that was kept, what they now offer.
    pub fn current(&self, namespace: &str) -> Result<Arc<Publication>, Sources> {
        let entries = self.mirror.starting_with(namespace, "");
        let offered = entries
            .iter()
            .filter_map(|entry| Some((Key::of(&entry.metadata).name, entry.value.clone().ok()?)))
            .collect();
        let latest = lock(&self.latest).get(namespace).cloned();
        latest.filter(|latest| latest.offered == offered).ok_or(offered)
    }

    pub fn keep(&self, namespace: &str, publication: Publication) -> Arc<Publication> {
        let publication = Arc::new(publication);
        let mut latest = lock(&self.latest);
        // Most namespaces have no schemas, and those may come and go without end.
        if latest.len() == latest.capacity() {
            latest.retain(|_, kept| !kept.offered.is_empty());
        }
        latest.insert(namespace.into(), publication.clone());
        publication
    }
}
