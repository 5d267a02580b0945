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
    /// Without its labels, which would take more room than all the rest.
    pub metadata: ObjectMeta,
    pub conditions: Vec<Condition>,
    pub value: Result<T, String>,
}

/// Turns an object into what is kept of it, given what was kept of it before.
pub trait Convert<K, T>: Fn(K, Option<&T>) -> Result<T, String> {}

impl<K, T, F: Fn(K, Option<&T>) -> Result<T, String>> Convert<K, T> for F {}

pub struct Mirror<T> {
    shared: Arc<Shared<T>>,
    _follower: Arc<AbortOnDropHandle<()>>,
}

/// A mirror's objects in named groups, so that finding a few takes no pass over all.
pub struct Index<T> {
    mirror: Mirror<T>,
    number: usize,
}

struct Shared<T> {
    state: Mutex<State<T>>,
    changes: broadcast::Sender<Key>,
    fresh: watch::Sender<bool>,
}

struct State<T> {
    entries: BTreeMap<Key, Arc<Entry<T>>>,
    subscribers: Subscribers,
    spec_subscribers: Subscribers,
    indexes: Vec<Groups<T>>,
}

#[derive(Default)]
struct Subscribers(HashMap<Key, watch::Sender<()>>);

struct Groups<T> {
    groups_of: fn(&T) -> Vec<&str>,
    /// By the group's key, then by name.
    members: BTreeMap<(Key, String), Arc<Entry<T>>>,
}

impl<T> Clone for Mirror<T> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), _follower: self._follower.clone() }
    }
}

impl<T: Send + Sync + 'static> Mirror<T> {
    pub(super) fn follow<K: Kind>(
        mut changes: BoxStream<'static, Change>,
        convert: impl Convert<K, T> + Send + 'static,
    ) -> Self {
        let shared = Arc::new(Shared {
            state: Mutex::new(State {
                entries: BTreeMap::new(),
                subscribers: Subscribers::default(),
                spec_subscribers: Subscribers::default(),
                indexes: Vec::new(),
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

    /// `groups_of` names the groups that an object is in. The index lasts as long as the mirror.
    pub fn index(&self, groups_of: fn(&T) -> Vec<&str>) -> Index<T> {
        let (mut state, mut groups) = (self.shared.state(), Groups { groups_of, members: BTreeMap::new() });
        state.entries.iter().for_each(|(key, entry)| groups.replace(key, None, Some(entry)));
        state.indexes.push(groups);
        Index { mirror: self.clone(), number: state.indexes.len() - 1 }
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
        self.shared.state().subscribers.add(key)
    }

    /// As [`Self::subscribe`], but not for a change of status alone.
    pub fn subscribe_to_spec(&self, key: &Key) -> watch::Receiver<()> {
        self.shared.state().spec_subscribers.add(key)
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

impl<T> Index<T> {
    /// The objects of `group`'s namespace that are in the group of its name.
    pub fn get(&self, group: &Key) -> Vec<Arc<Entry<T>>> {
        let state = self.mirror.shared.state();
        let from = state.indexes[self.number].members.range((group.clone(), String::new())..);
        from.take_while(|((key, _), _)| key == group).map(|(_, entry)| entry.clone()).collect()
    }

    /// The members of every group.
    pub fn all(&self) -> Vec<Arc<Entry<T>>> {
        self.mirror.shared.state().indexes[self.number].members.values().cloned().collect()
    }
}

impl<T> Shared<T> {
    fn state(&self) -> MutexGuard<'_, State<T>> {
        lock(&self.state)
    }

    fn apply<K: Kind>(&self, change: Change, sent_ahead: &mut HashSet<Key>, convert: &impl Convert<K, T>) {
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
        }
    }

    fn store<K: Kind>(&self, object: Value, convert: &impl Convert<K, T>) -> Key {
        let metadata = ObjectMeta { labels: None, ..ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default() };
        let key = Key::of(&metadata);
        let known = self.state().entries.get(&key).cloned();
        if known.as_ref().is_none_or(|known| known.metadata != metadata) {
            let conditions = Vec::deserialize(&object["status"]["conditions"]).unwrap_or_default();
            let value = serde_path_to_error::deserialize(object).map_err(|error| error.to_string());
            let value = value.and_then(|object| convert(object, known.as_ref().and_then(|it| it.value.as_ref().ok())));
            self.set(key.clone(), Some(Entry { metadata, conditions, value }));
        }
        key
    }

    fn set(&self, key: Key, entry: Option<Entry<T>>) {
        let mut state = self.state();
        let new = entry.map(Arc::new);
        let old = match new.clone() {
            Some(new) => state.entries.insert(key.clone(), new),
            None => state.entries.remove(&key),
        };
        state.indexes.iter_mut().for_each(|groups| groups.replace(&key, old.as_ref(), new.as_ref()));
        state.subscribers.wake(&key);
        if old.as_deref().map(Entry::edition) != new.as_deref().map(Entry::edition) {
            state.spec_subscribers.wake(&key);
        }
        // Nobody may be listening.
        let _ = self.changes.send(key);
    }
}

impl<T> Entry<T> {
    fn edition(&self) -> (&Option<String>, Option<i64>, bool) {
        (&self.metadata.uid, self.metadata.generation, self.value.is_ok())
    }
}

impl Subscribers {
    fn add(&mut self, key: &Key) -> watch::Receiver<()> {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, sender| !sender.is_closed());
        }
        self.0.entry(key.clone()).or_insert_with(|| watch::Sender::new(())).subscribe()
    }

    fn wake(&self, key: &Key) {
        if let Some(sender) = self.0.get(key) {
            sender.send_replace(());
        }
    }
}

impl<T> Groups<T> {
    fn replace(&mut self, key: &Key, old: Option<&Arc<Entry<T>>>, new: Option<&Arc<Entry<T>>>) {
        let groups_of = self.groups_of;
        let places = |entry: &Entry<T>| -> Vec<_> {
            let groups = entry.value.iter().flat_map(groups_of);
            groups.map(|group| (Key::new(&key.namespace, group), key.name.clone())).collect()
        };
        for place in old.into_iter().flat_map(|old| places(old)) {
            self.members.remove(&place);
        }
        if let Some(new) = new {
            self.members.extend(places(new).into_iter().map(|place| (place, new.clone())));
        }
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
    async fn after(changes: Vec<Change>) -> (Mirror<Pod>, Index<Pod>) {
        let mirror = Mirror::follow(stream::iter(changes).boxed(), |pod: Pod, _: Option<&Pod>| Ok(pod));
        let by_node = mirror.index(|pod| pod.spec.iter().filter_map(|spec| spec.node_name.as_deref()).collect());
        tokio::time::sleep(Duration::from_secs(1)).await;
        (mirror, by_node)
    }

    fn names(entries: Vec<Arc<Entry<Pod>>>) -> Vec<String> {
        entries.iter().map(|entry| Key::of(&entry.metadata).name).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_counts_only_once_it_is_whole() {
        let broken = || vec![Change::Listed(vec![pod("a", "x")]), Change::Lost, Change::Listing(pod("b", "x"))];
        assert!(!after(broken()).await.0.is_fresh());

        let again = [Change::Lost, Change::Listing(pod("c", "x")), Change::Listed(vec![pod("d", "x")])];
        let (mirror, _) = after(broken().into_iter().chain(again).collect()).await;
        assert!(mirror.is_fresh());
        assert_eq!(names(mirror.all()), ["c", "d"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_of_status_alone_wakes_no_subscriber_to_the_spec() {
        let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
        let changes = stream::poll_fn(move |context| receiver.poll_recv(context)).boxed();
        let mirror = Mirror::follow(changes, |_: Pod, before: Option<&u8>| Ok(before.map_or(1, |count| count + 1)));
        let key = Key::new("n", "a");
        let mut both = [mirror.subscribe(&key), mirror.subscribe_to_spec(&key)];
        let mut wakes = async |change| {
            sender.send(change).unwrap();
            tokio::time::sleep(Duration::from_secs(1)).await;
            both.each_mut().map(|subscriber| subscriber.borrow_and_update().has_changed())
        };
        let at = |uid: &str, generation: i64, version: &str| {
            let mut pod = pod("a", version);
            json_patch::merge(&mut pod["metadata"], &json!({"uid": uid, "generation": generation}));
            Change::Applied(pod)
        };
        assert_eq!(wakes(at("old", 1, "1")).await, [true, true]);
        assert_eq!(wakes(at("old", 1, "2")).await, [true, false]);
        assert_eq!(wakes(at("old", 2, "3")).await, [true, true]);
        assert_eq!(wakes(at("new", 2, "4")).await, [true, true]);
        assert_eq!(mirror.get(&key).unwrap().value, Ok(4));
        assert_eq!(wakes(Change::Deleted(key.clone())).await, [true, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_group_follows_its_members() {
        let listed = Change::Listed(vec![pod("a", "x"), pod("b", "x"), pod("c", "x"), pod("d", "xx")]);
        let changes = vec![listed, Change::Applied(pod("b", "xx")), Change::Deleted(Key::new("n", "c"))];
        let (mirror, by_node) = after(changes).await;
        assert_eq!(names(by_node.get(&Key::new("n", "x"))), ["a"]);
        assert_eq!(names(by_node.get(&Key::new("n", "xx"))), ["b", "d"]);
        assert!(by_node.get(&Key::new("other", "x")).is_empty());

        let late = mirror.index(|pod| if pod.metadata.name.as_deref() == Some("b") { vec!["1", "2"] } else { vec![] });
        assert_eq!(names(late.get(&Key::new("n", "2"))), ["b"]);
        assert_eq!(names(late.all()), ["b", "b"]);
    }
}
