//! Records of what every replica sees for itself, such as a contract's new version. The leader writes them.
//!
//! The others hold theirs until the leader has been seen alive since, and write them if they take its place. So a
//! change of leader may repeat a record, and loses none.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{audit::Record, objects::Leader, sync::lock, wire::spool::Spool};

/// Beyond this many, the oldest is written after all.
const MOST_HELD: usize = 1024;
/// How far the leader's watch or clock may be behind, in microseconds.
const LAG: i64 = 5_000_000;

#[derive(Clone)]
pub struct Notes {
    spool: Spool,
    leader: Leader,
    held: Arc<Mutex<VecDeque<(i64, Value)>>>,
}

impl Notes {
    pub fn new(spool: Spool, leader: Leader) -> Self {
        Self { spool, leader, held: Arc::default() }
    }

    pub fn note_now(&self, record: &Record<'_>) {
        if self.leader.leads() {
            return self.spool.note_now(record);
        }
        let mut held = self.held();
        held.push_back((record.envelope.time, json!(record)));
        let excess = held.len().saturating_sub(MOST_HELD);
        held.drain(..excess).for_each(|(_, record)| self.write(&record));
    }

    /// Never returns.
    pub async fn run(&self) {
        let mut leader = self.leader.clone();
        loop {
            self.settle();
            leader.changed().await;
        }
    }

    fn settle(&self) {
        if self.leader.leads() {
            self.held().drain(..).for_each(|(_, record)| self.write(&record));
        } else if let Some(renewed) = self.leader.rival_renewed() {
            self.held().retain(|(time, _)| time + LAG > renewed);
        }
    }

    fn write(&self, record: &Value) {
        match Record::deserialize(record) {
            Ok(record) => self.spool.note_now(&record),
            Err(error) => tracing::error!("a held record is lost: {error}"),
        }
    }

    fn held(&self) -> MutexGuard<'_, VecDeque<(i64, Value)>> {
        lock(&self.held)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{audit::Envelope, objects::leader::Seat};

    #[tokio::test]
    async fn a_successor_writes_only_what_the_last_leader_may_have_missed() {
        let (dir, (seat, leader)) = (tempfile::tempdir().unwrap(), Leader::seated(Seat::Vacant));
        let notes = Notes::new(Spool::open(dir.path(), 1 << 20).unwrap(), leader);
        for (time, contract) in [(0, "early"), (3 * LAG, "late")] {
            let envelope = Envelope { time, contract: contract.into(), ..Default::default() };
            notes.note_now(&Record { envelope, ..Default::default() });
        }
        seat.send_replace(Seat::Theirs { renewed: 2 * LAG });
        notes.settle();
        assert_eq!(notes.spool.depth(), 0);

        seat.send_replace(Seat::Ours { until: tokio::time::Instant::now() + Duration::from_secs(600) });
        notes.settle();
        let files = std::fs::read_dir(dir.path()).unwrap();
        let written: String = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
        assert!(written.contains("late") && !written.contains("early"), "{written}");
    }
}
