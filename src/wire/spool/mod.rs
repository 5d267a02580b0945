//! A bounded queue of records on disk, between a role and the ledger.
//!
//! A record is in the kernel's hands before its call is sent, so it outlives the process. It is not synced, so it may
//! not outlive the node.

mod segments;
mod ship;
#[cfg(test)]
mod tests;

use std::{
    future::poll_fn,
    io,
    ops::Range,
    path::Path,
    sync::{Arc, LazyLock, Mutex, MutexGuard},
    task::Poll,
    time::Duration,
};

use prometheus::IntCounter;
use tokio::{sync::Notify, time::Instant};

use self::segments::Segments;
use super::{Role, ledger::LARGEST_RECORD};
use crate::{api::Refusal, audit::Record, sync::lock, telemetry::register};

/// The most bytes that wait in a spool for the ledger.
pub const SPOOL_LIMIT: u64 = 256 << 20;
/// How long the last records may take to reach the ledger.
pub const FLUSH: Duration = Duration::from_secs(5);
/// A buffer of this size is written at once, and one that grew larger is given back.
const FULL_BUFFER: usize = 64 << 10;
/// How much waits in memory while the disk refuses it.
const LARGEST_BUFFER: usize = 2 * LARGEST_RECORD;

static DROPPED: LazyLock<IntCounter> = LazyLock::new(|| {
    register(IntCounter::new("postern_spool_dropped_total", "Outcomes and lifecycle records that found no room"))
});

#[derive(Clone)]
pub struct Spool(Arc<Shared>);

impl Spool {
    /// Takes over what an earlier process left in `dir`. One process at a time may have a folder open.
    pub fn open(dir: &Path, limit_bytes: u64) -> io::Result<Self> {
        let segments = Segments::open(dir, limit_bytes).map_err(|error| {
            io::Error::new(error.kind(), format!("can't open the spool {}: {error}", dir.display()))
        })?;
        LazyLock::force(&DROPPED);
        Ok(Self(Arc::new(Shared {
            limit: limit_bytes,
            state: Mutex::new(State {
                segments,
                buffer: Vec::new(),
                awaited: Vec::new(),
                round: 0,
                failure: None,
                dropping: false,
                over_quota_until: None,
            }),
            noted: Notify::new(),
            written: Notify::new(),
            hurry: Notify::new(),
            shipped: Notify::new(),
        })))
    }

    /// Returns once the record is written. Tasks that are ready together share one write.
    pub async fn record(&self, record: &Record<'_>) -> Result<(), Refusal> {
        let round = {
            let mut state = self.0.lock();
            if state.over_quota_until.is_some_and(|until| Instant::now() < until) {
                return Err(refusal("the session has used up its share of the ledger"));
            }
            // The last eighth is for notes.
            let line = state.push(record, self.0.limit - self.0.limit / 8).map_err(refusal)?;
            state.awaited.push(line);
            state.round
        };
        let_ready_tasks_run().await;

        let mut state = self.0.lock();
        if state.round == round {
            self.0.flush(&mut state);
        }
        match &state.failure {
            Some((failed, error)) if *failed >= round => Err(refusal(format!("the spool can't be written: {error}"))),
            _ => Ok(()),
        }
    }

    /// For a record on which nothing waits. It goes with the next write, or soon after while [`ship`](Self::ship) runs.
    pub fn note(&self, record: &Record<'_>) {
        let mut state = self.0.lock();
        let pushed = state.push(record, self.0.limit);
        if let Err(why) = pushed {
            DROPPED.inc();
            if !state.dropping {
                tracing::error!("records are being dropped: {why}");
            }
        }
        state.dropping = pushed.is_err();
        if state.buffer.len() >= FULL_BUFFER {
            self.0.flush(&mut state);
        }
        self.0.noted.notify_one();
    }

    /// A [`note`](Self::note) that is written before this returns, for a record that nothing would write again.
    pub fn note_now(&self, record: &Record<'_>) {
        self.note(record);
        self.0.flush(&mut self.0.lock());
    }

    /// How many bytes the ledger has not acknowledged.
    pub fn depth(&self) -> u64 {
        self.0.lock().depth()
    }
}

struct Shared {
    limit: u64,
    state: Mutex<State>,
    noted: Notify,
    written: Notify,
    hurry: Notify,
    shipped: Notify,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Says whether the buffer is now on disk.
    fn flush(&self, state: &mut State) -> bool {
        let flushed = state.flush();
        if flushed {
            self.written.notify_one();
        }
        flushed
    }
}

struct State {
    segments: Segments,
    buffer: Vec<u8>,
    /// The lines of the buffer whose callers will hear of a failure.
    awaited: Vec<Range<usize>>,
    /// Counts attempts to write.
    round: u64,
    /// The latest round that failed.
    failure: Option<(u64, io::Error)>,
    dropping: bool,
    over_quota_until: Option<Instant>,
}

impl State {
    fn depth(&self) -> u64 {
        self.segments.depth() + self.buffer.len() as u64
    }

    fn push(&mut self, record: &Record<'_>, limit: u64) -> Result<Range<usize>, &'static str> {
        let start = self.buffer.len();
        let serialised = record.spell(&mut self.buffer);
        self.buffer.push(b'\n');
        let why = if serialised.is_err() || self.buffer.len() - start > LARGEST_RECORD {
            "the record is too large"
        } else if self.depth() > limit || self.buffer.len() > LARGEST_BUFFER {
            "the spool is full, because the ledger is away or behind"
        } else {
            return Ok(start..self.buffer.len());
        };
        self.buffer.truncate(start);
        Err(why)
    }

    fn flush(&mut self) -> bool {
        let written = if self.buffer.is_empty() { Ok(()) } else { self.segments.append(&self.buffer) };
        self.round += 1;
        let Err(error) = written else {
            self.awaited.clear();
            self.buffer.clear();
            self.buffer.shrink_to(2 * FULL_BUFFER);
            return true;
        };
        if self.failure.as_ref().is_none_or(|(failed, _)| failed + 2 < self.round) {
            tracing::error!("the spool can't be written, so calls are refused: {error}");
        }
        self.failure = Some((self.round - 1, error));
        // Those calls are refused and not made. The notes stay for the next attempt.
        for line in self.awaited.drain(..).rev() {
            self.buffer.drain(line);
        }
        false
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.flush();
    }
}

fn refusal(cause: impl std::fmt::Display) -> Refusal {
    Role::Ledger.unavailable().because(cause)
}

/// Goes to the back of the run queue. `tokio::task::yield_now` would also poll the driver, which is a system call.
fn let_ready_tasks_run() -> impl Future<Output = ()> {
    let mut yielded = false;
    poll_fn(move |context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}
