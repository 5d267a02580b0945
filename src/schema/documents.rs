//! What `$ref` may lead to.

use std::{
    collections::BTreeMap,
    error::Error,
    sync::{Arc, Mutex},
};

use jsonschema::{Retrieve, Uri};
use serde_json::Value;

use crate::sync::lock;

pub(super) const UNRESOLVED: &str = "is not a known schema's file name or $id, and nothing is fetched";

/// Schemas in memory, each under its file name or its whole address.
#[derive(Clone, Debug, Default)]
pub struct Documents(Arc<BTreeMap<String, Arc<Value>>>);

impl Documents {
    pub fn get(&self, key: &str) -> Option<&Arc<Value>> {
        self.0.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Arc<Value>)> {
        self.0.iter()
    }

    /// By address, then by file name, then by `$id`.
    pub(super) fn find(&self, uri: &str) -> Option<(&String, &Arc<Value>)> {
        let file_name = uri.rsplit('/').next().unwrap_or(uri);
        let by_key = self.0.get_key_value(uri).or_else(|| self.0.get_key_value(file_name));
        by_key.or_else(|| self.iter().find(|(_, source)| id_of(source) == Some(uri)))
    }
}

/// A later document replaces an earlier one with its key.
impl FromIterator<(String, Arc<Value>)> for Documents {
    fn from_iter<I: IntoIterator<Item = (String, Arc<Value>)>>(documents: I) -> Self {
        Self(Arc::new(documents.into_iter().collect()))
    }
}

/// Whether a schema's fault is one that another schema's arrival could mend.
pub fn is_unresolved(fault: &str) -> bool {
    fault.ends_with(UNRESOLVED)
}

pub(super) fn id_of(source: &Value) -> Option<&str> {
    source["$id"].as_str().map(|id| id.trim_end_matches('#'))
}

/// Stands where the validator would fetch, and notes what it was asked for.
#[derive(Clone)]
pub(super) struct Lender {
    documents: Documents,
    lent: Arc<Mutex<BTreeMap<String, Arc<Value>>>>,
}

impl Lender {
    pub fn new(documents: &Documents) -> Self {
        Self { documents: documents.clone(), lent: Arc::default() }
    }

    pub fn lent(&self) -> BTreeMap<String, Arc<Value>> {
        lock(&self.lent).clone()
    }
}

impl Retrieve for Lender {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn Error + Send + Sync>> {
        let (key, source) = self.documents.find(uri.as_str()).ok_or("unknown")?;
        lock(&self.lent).insert(key.clone(), source.clone());
        Ok(Value::clone(source))
    }
}
