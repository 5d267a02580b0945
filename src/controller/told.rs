//! Which turns of each object this process has recorded.
//!
//! A turn is recorded before the status that says so is written, so that no kill loses it. Until the status shows it,
//! this keeps a retry, or a reconciler with an older view, from recording it again.

use std::{collections::HashMap, sync::Mutex};

use kube::api::ObjectMeta;
use serde::Serialize;

use crate::{api::digest_of, objects::Key, sync::lock};

/// Of each object. No view is older than this many.
const MOST_TURNS: usize = 8;

/// For objects of one kind.
#[derive(Default)]
pub struct Told(Mutex<HashMap<Key, Vec<String>>>);

impl Told {
    /// Calls `tell` if the turn is news.
    pub fn once(&self, object: &ObjectMeta, turn: impl Serialize, tell: impl FnOnce()) {
        let (turn, mut told) = (digest_of(&(&object.uid, turn)), lock(&self.0));
        let turns = told.entry(Key::of(object)).or_default();
        if !turns.contains(&turn) {
            tell();
            turns.insert(0, turn);
            turns.truncate(MOST_TURNS);
        }
    }

    pub fn forget(&self, object: &Key) {
        lock(&self.0).remove(object);
    }
}
