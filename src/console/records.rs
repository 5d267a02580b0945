//! The newest records of a session, and the newest refusals. An open page asks the ledger only for what is new.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::ensure;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use serde_json::Value;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use super::problem::Problem;
use crate::{
    audit::{Auditor, Entry, Filter, Joiner, Kind, Selector, Taken, Verdict},
    operate::source::{KeyedSource, Log},
    sync::lock,
    wire::ledger::{Found, LATEST, LATEST_RECORDS, Latest},
};

/// A slow ledger must not keep the button that halts a session off the screen.
const PATIENCE: Duration = Duration::from_secs(4);
/// A reader's token lasts ten minutes.
const RECONNECT: Duration = Duration::from_secs(300);
/// After a failure, and for a state folder, which may gain a namespace.
const RECONNECT_SOON: Duration = Duration::from_secs(5);
const MOST_TAILS: usize = 512;
const LOGS_AT_ONCE: usize = 4;
/// Of each text in a record's body.
const LONGEST_TEXT: usize = 1000;

pub struct Records {
    source: KeyedSource,
    opened: watch::Sender<Option<Result<Arc<Opened>, Problem>>>,
    failed: Notify,
    tails: Mutex<HashMap<Question, Tail>>,
}

#[derive(Clone, Default, Eq, Hash, PartialEq)]
pub struct Question {
    /// Without it, every log.
    pub namespace: Option<String>,
    /// Without it, refused calls.
    pub session: Option<String>,
    pub before: Option<u64>,
}

pub struct Page {
    /// Newest first.
    pub entries: Vec<Entry>,
    /// The `before` of the next page. Several logs have no one order, and so no next page.
    pub earlier: Option<u64>,
    /// Whether the user lacks the key to paths and causes.
    pub sealed: bool,
}

struct Opened {
    logs: Vec<Log>,
    auditor: Option<Auditor>,
}

#[derive(Clone, Default)]
struct Tail {
    entries: Vec<Entry>,
    through: u64,
    has_earlier: bool,
}

impl Records {
    pub fn new(source: KeyedSource) -> Self {
        Self { source, opened: watch::Sender::new(None), failed: Notify::new(), tails: Mutex::default() }
    }

    /// Never returns.
    pub async fn keep_connected(&self) {
        loop {
            let opened = self.open().await.map(Arc::new).map_err(unreadable);
            let lasts = opened.is_ok() && !self.source.is_local();
            self.opened.send_replace(Some(opened));
            sleep(RECONNECT_SOON).await;
            if lasts {
                let _ = timeout(RECONNECT, self.failed.notified()).await;
            }
        }
    }

    pub async fn page(self: &Arc<Self>, question: Question) -> Result<Page, Problem> {
        // It goes on after this page has given up, so that the next one finds its work done.
        let reading = tokio::spawn(self.clone().read(question));
        let late = || Problem::new(StatusCode::GATEWAY_TIMEOUT, "The ledger hasn't answered yet.");
        timeout(PATIENCE, reading).await.ok().and_then(Result::ok).unwrap_or_else(|| Err(late()))
    }

    async fn open(&self) -> anyhow::Result<Opened> {
        let (connection, auditor) = self.source.connect().await?;
        Ok(Opened { logs: connection.logs, auditor })
    }

    async fn read(self: Arc<Self>, question: Question) -> Result<Page, Problem> {
        let opened = self.opened.subscribe().wait_for(Option::is_some).await.ok().and_then(|opened| opened.clone());
        let opened = opened.expect("the sender is in `self`, and has sent")?;
        let is_asked = |log: &&Log| question.namespace.as_ref().is_none_or(|namespace| *namespace == log.namespace);
        let mut readings = Vec::new();
        for log in opened.logs.iter().filter(is_asked) {
            let question = Question { namespace: Some(log.namespace.clone()), ..question.clone() };
            readings.push(self.tail(log, opened.auditor.as_ref(), question));
        }
        let tails = stream::iter(readings).buffer_unordered(LOGS_AT_ONCE).try_collect::<Vec<Tail>>().await;
        let tails = tails.inspect_err(|_| self.start_over()).map_err(unreadable)?;
        let earlier = match tails.as_slice() {
            [only] if only.has_earlier => only.entries.first().map(|entry| entry.seq),
            _ => None,
        };
        let mut entries: Vec<_> = tails.into_iter().flat_map(|tail| tail.entries).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse((entry.envelope.time, entry.seq)));
        entries.truncate(LATEST_RECORDS);
        Ok(Page { entries, earlier, sealed: opened.auditor.is_none() })
    }

    async fn tail(&self, log: &Log, auditor: Option<&Auditor>, question: Question) -> anyhow::Result<Tail> {
        let known = self.tails().get(&question).cloned().unwrap_or_default();
        let latest = Latest { session: question.session.clone(), after: known.through, before: question.before };
        let tail = known.extended(log.ask(LATEST, &latest).await?, &question, auditor)?;
        let mut tails = self.tails();
        if tails.len() >= MOST_TAILS {
            tails.clear();
        }
        tails.insert(question, tail.clone());
        Ok(tail)
    }

    /// The ledger that comes back may have been restored, and have other records at the same sequences.
    fn start_over(&self) {
        self.tails().clear();
        self.failed.notify_one();
    }

    fn tails(&self) -> MutexGuard<'_, HashMap<Question, Tail>> {
        lock(&self.tails)
    }
}

impl Tail {
    fn extended(self, found: Found, question: &Question, auditor: Option<&Auditor>) -> anyhow::Result<Self> {
        ensure!(found.through >= self.through, "the log has become shorter");
        let verdict = question.session.is_none().then_some(Verdict::Deny);
        let filter = Filter { session: question.session.clone(), verdict, ..Filter::default() };
        let new = Taken::of(&found.lines, found.through, &mut Selector::new(filter.clone()), auditor)?.entries;
        // With more between what is known and what is new, the two don't join up.
        let known = if found.more { Vec::new() } else { self.entries };
        let mut joiner = Joiner::default();
        known.into_iter().chain(new).for_each(|entry| joiner.push(entry));
        let is_wanted = |entry: &Entry| {
            let is_call = entry.envelope.kind.is_call() || entry.envelope.kind == Kind::Outcome;
            filter.shows(entry) && (is_call || verdict.is_none()) && question.before.is_none_or(|end| entry.seq < end)
        };
        let mut entries: Vec<_> = std::iter::from_fn(|| joiner.pop(u64::MAX)).filter(is_wanted).collect();
        let surplus = entries.len().saturating_sub(LATEST_RECORDS);
        let mut entries = entries.split_off(surplus);
        entries.iter_mut().filter_map(|entry| entry.body.as_mut()).flat_map(|body| body.values_mut()).for_each(shorten);
        Ok(Self { entries, through: found.through, has_earlier: self.has_earlier || found.more || surplus > 0 })
    }
}

/// A record may be megabytes long, and a page shows a line of it.
fn shorten(value: &mut Value) {
    match value {
        Value::String(text) if text.len() > LONGEST_TEXT => {
            *text = format!("{}…", &text[..text.floor_char_boundary(LONGEST_TEXT - '…'.len_utf8())]);
        }
        Value::Object(fields) => {
            fields.retain(|_, field| field.is_string());
            fields.values_mut().for_each(shorten);
        }
        Value::Array(_) => *value = Value::Null,
        _ => {}
    }
}

fn unreadable(error: anyhow::Error) -> Problem {
    Problem::of(error, "read the log", "postern-audit-reader, and postern-audit-connect in Postern's namespace")
}
