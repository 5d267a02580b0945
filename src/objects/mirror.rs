//! A live, in-memory copy of one kind of object.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard},
};

use futures_util::{StreamExt, stream::BoxStream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{broadcast, watch};
use tokio_util::task::AbortOnDropHandle;

use super::{Change, Key, Kind};
use crate::sync::lock;

/// One object. One that doesn't parse or convert is kept with the reason, so that it grants nothing and is reported.
pub struct Entry<T> {
    pub metadata: ObjectMeta,
    pub conditions: Vec<Condition>,
    pub value: Result<T, String>,
}

pub struct Mirror<T> {
    shared: Arc<Shared<T>>,
    _follower: Arc<AbortOnDropHandle<()>>,
}

struct Shared<T> {
    state: Mutex<State<T>>,
    changes: broadcast::Sender<Key>,
    fresh: watch::Sender<bool>,
}

struct State<T> {
    entries: BTreeMap<Key, Arc<Entry<T>>>,
    subscribers: HashMap<Key, watch::Sender<()>>,
    group_of: fn(&T) -> Option<&str>,
    /// By the group's key, then by name.
    grouped: BTreeMap<(Key, String), Arc<Entry<T>>>,
}

impl<T> Clone for Mirror<T> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), _follower: self._follower.clone() }
    }
}

impl<T: Send + Sync + 'static> Mirror<T> {
    pub(super) fn follow<K: Kind>(
        mut changes: BoxStream<'static, Change>,
        convert: impl Fn(K) -> Result<T, String> + Send + 'static,
    ) -> Self {
        let shared = Arc::new(Shared {
            state: Mutex::new(State {
                entries: BTreeMap::new(),
                subscribers: HashMap::new(),
                group_of: |_| None,
                grouped: BTreeMap::new(),
            }),
            changes: broadcast::Sender::new(1024),
            fresh: watch::Sender::new(false),
        });
        let target = shared.clone();
        let follower = tokio::spawn(async move {
            let (mut listed, mut sent_ahead) = (false, HashSet::new());
            while let Some(change) = changes.next().await {
                listed |= matches!(change, Change::Listed(_));
                let fresh = match change {
                    Change::Listing(_) => *target.fresh.borrow(),
                    Change::Lost => false,
                    _ => listed,
                };
                target.apply(change, &mut sent_ahead, &convert);
                target.fresh.send_if_modified(|was| std::mem::replace(was, fresh) != fresh);
            }
        });
        Self { shared, _follower: Arc::new(AbortOnDropHandle::new(follower)) }
    }

    /// Indexes the objects by a name in each, for [`Self::in_group`].
    pub fn grouped_by(self, group_of: fn(&T) -> Option<&str>) -> Self {
        let mut state = self.shared.state();
        state.group_of = group_of;
        let entries = state.entries.iter();
        state.grouped = entries.filter_map(|(key, entry)| Some((state.place(key, entry)?, entry.clone()))).collect();
        drop(state);
        self
    }

    /// The objects of `group`'s namespace that have its name as their group.
    pub fn in_group(&self, group: &Key) -> Vec<Arc<Entry<T>>> {
        let state = self.shared.state();
        let from = state.grouped.range((group.clone(), String::new())..);
        from.take_while(|((key, _), _)| key == group).map(|(_, entry)| entry.clone()).collect()
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Entry<T>>> {
        self.shared.state().entries.get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Entry<T>>> {
        self.shared.state().entries.values().cloned().collect()
    }

    /// The objects of a namespace whose names start with `prefix`, which may be empty.
    pub fn starting_with(&self, namespace: &str, prefix: &str) -> Vec<Arc<Entry<T>>> {
        let state = self.shared.state();
        let from = state.entries.range(Key::new(namespace, prefix)..);
        let within = from.take_while(|(key, _)| key.namespace == namespace && key.name.starts_with(prefix));
        within.map(|(_, entry)| entry.clone()).collect()
    }

    /// Wakes when that one object appears, changes or goes. Subscribe first, then read.
    pub fn subscribe(&self, key: &Key) -> watch::Receiver<()> {
        let subscribers = &mut self.shared.state().subscribers;
        if subscribers.len() == subscribers.capacity() {
            subscribers.retain(|_, sender| !sender.is_closed());
        }
        subscribers.entry(key.clone()).or_insert_with(|| watch::Sender::new(())).subscribe()
    }

    /// The key of every object that changes. A receiver that lags must look at [`Self::all`] again.
    pub fn changes(&self) -> broadcast::Receiver<Key> {
        self.shared.changes.subscribe()
    }

    /// False before the first list, and while changes may be going unseen.
    pub fn is_fresh(&self) -> bool {
        *self.shared.fresh.borrow()
    }

    pub async fn until_fresh(&self) {
        // The sender lives as long as `self`.
        let _ = self.shared.fresh.subscribe().wait_for(|fresh| *fresh).await;
    }
}

impl<T> Shared<T> {
    fn state(&self) -> MutexGuard<'_, State<T>> {
        lock(&self.state)
    }

    fn apply<K: Kind>(&self, change: Change, sent_ahead: &mut HashSet<Key>, convert: &impl Fn(K) -> Result<T, String>) {
        match change {
            Change::Listing(object) => drop(sent_ahead.insert(self.store(object, convert))),
            Change::Listed(objects) => {
                let mut listed = std::mem::take(sent_ahead);
                listed.extend(objects.into_iter().map(|object| self.store(object, convert)));
                let gone: Vec<_> = self.state().entries.keys().filter(|key| !listed.contains(key)).cloned().collect();
                gone.into_iter().for_each(|key| self.set(key, None));
            }
            Change::Applied(object) => drop(self.store(object, convert)),
            Change::Deleted(key) => self.set(key, None),
            Change::Lost => sent_ahead.clear(),
            Change::Regained => {}
        }
    }

    fn store<K: Kind>(&self, object: Value, convert: &impl Fn(K) -> Result<T, String>) -> Key {
        let metadata = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
        let key = Key::of(&metadata);
        let known = self.state().entries.get(&key).cloned();
        if known.is_none_or(|known| known.metadata != metadata) {
            let conditions = Vec::deserialize(&object["status"]["conditions"]).unwrap_or_default();
            let value = serde_path_to_error::deserialize(object).map_err(|error| error.to_string()).and_then(convert);
            self.set(key.clone(), Some(Entry { metadata, conditions, value }));
        }
        key
    }

    fn set(&self, key: Key, entry: Option<Entry<T>>) {
        let mut state = self.state();
        if let Some(place) = state.entries.remove(&key).and_then(|old| state.place(&key, &old)) {
            state.grouped.remove(&place);
        }
        if let Some(entry) = entry.map(Arc::new) {
            let place = state.place(&key, &entry);
            state.grouped.extend(place.map(|place| (place, entry.clone())));
            state.entries.insert(key.clone(), entry);
        }
        if let Some(subscriber) = state.subscribers.get(&key) {
            subscriber.send_replace(());
        }
        // Nobody may be listening.
        let _ = self.changes.send(key);
    }
}

impl<T> State<T> {
    fn place(&self, key: &Key, entry: &Entry<T>) -> Option<(Key, String)> {
        let group = (self.group_of)(entry.value.as_ref().ok()?)?;
        Some((Key::new(&key.namespace, group), key.name.clone()))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::stream;
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::json;

    use super::*;

    fn pod(name: &str, node: &str) -> Value {
        json!({"metadata": {"namespace": "n", "name": name, "resourceVersion": node}, "spec": {"nodeName": node}})
    }

    /// Pods, grouped by their node.
    async fn after(changes: Vec<Change>) -> Mirror<Pod> {
        let mirror = Mirror::follow(stream::iter(changes).boxed(), Ok::<Pod, _>);
        let mirror = mirror.grouped_by(|pod| pod.spec.as_ref()?.node_name.as_deref());
        tokio::time::sleep(Duration::from_secs(1)).await;
        mirror
    }

    fn names(entries: Vec<Arc<Entry<Pod>>>) -> Vec<String> {
        entries.iter().map(|entry| Key::of(&entry.metadata).name).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_counts_only_once_it_is_whole() {
        let broken = || vec![Change::Listed(vec![pod("a", "x")]), Change::Lost, Change::Listing(pod("b", "x"))];
        assert!(!after(broken()).await.is_fresh());

        let again = [Change::Lost, Change::Listing(pod("c", "x")), Change::Listed(vec![pod("d", "x")])];
        let mirror = after(broken().into_iter().chain(again).collect()).await;
        assert!(mirror.is_fresh());
        assert_eq!(names(mirror.all()), ["c", "d"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_group_follows_its_members() {
        let listed = Change::Listed(vec![pod("a", "x"), pod("b", "x"), pod("c", "x"), pod("d", "xx")]);
        let mirror = after(vec![listed, Change::Applied(pod("b", "xx")), Change::Deleted(Key::new("n", "c"))]).await;
        assert_eq!(names(mirror.in_group(&Key::new("n", "x"))), ["a"]);
        assert_eq!(names(mirror.in_group(&Key::new("n", "xx"))), ["b", "d"]);
        assert!(mirror.in_group(&Key::new("other", "x")).is_empty());
    }
}
