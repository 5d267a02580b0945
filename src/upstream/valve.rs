//! Keeps transfers that are open already from taking the process past its memory limit.
//!
//! An open call may grow to a megabyte or two, and nearly none does, so reserving that much would admit very few.
//! But buffers grow only by what is read. So every read passes here, memory is measured every [`STRIDE`] bytes, and
//! when it has grown past its mark, all reading stops until the connections that hold the most have been cut.

use std::{
    cell::Cell,
    cmp::Reverse,
    collections::BTreeMap,
    pin::Pin,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::task::AtomicWaker;
use hyper::body::{Body, Frame, SizeHint};

use super::memory::{self, Mark};
use crate::sync::lock;

/// For the record of a call that ends this way.
pub const CUT: &str = "it ended while the sidecar was cutting connections for lack of memory";

const STRIDE: usize = 256 << 10;
/// In KiB. Freed memory stays resident and is used again, so only growth shows that a cut was not enough.
const GROWTH: u64 = 1 << 10;
/// Time for the tasks of the connections that were cut to end.
const PAUSE: Duration = Duration::from_millis(20);
/// So few can't be what fills the memory.
const HARMLESS: usize = 16;

static OPEN: Mutex<Open> = Mutex::new(Open { holds: BTreeMap::new(), next: 0, cut_at: 0 });

thread_local! {
    static TAKEN: Cell<usize> = const { Cell::new(0) };
    static SHUT_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// A connection's place among those that may be cut.
pub struct Holder {
    number: u64,
    pub hold: Arc<Hold>,
}

/// What one connection holds. Each of its open bodies has a reference.
#[derive(Default)]
pub struct Hold {
    backed_up: AtomicUsize,
    is_cut: AtomicBool,
    /// Set once a body was dropped before its end.
    is_torn: AtomicBool,
    waker: AtomicWaker,
}

/// A body that counts as backed up while its reader isn't asking for more.
pub struct Watched<B> {
    body: B,
    /// `None` for one that is empty.
    hold: Option<Arc<Hold>>,
    is_backed_up: bool,
    has_ended: bool,
}

struct Open {
    holds: BTreeMap<u64, Arc<Hold>>,
    next: u64,
    /// The memory held at the last cut, until it falls below the mark again.
    cut_at: u64,
}

/// Call it before a read.
pub fn poll_open(cx: &mut Context<'_>) -> Poll<()> {
    if is_shut() {
        cx.waker().wake_by_ref();
        return Poll::Pending;
    }
    Poll::Ready(())
}

/// Call it after a read.
pub fn took(bytes: usize) {
    let taken = TAKEN.get() + bytes;
    TAKEN.set(taken % STRIDE);
    if taken >= STRIDE && memory::held().is_some_and(|held| open().relieve(held)) {
        SHUT_UNTIL.set(Some(Instant::now() + PAUSE));
    }
}

/// Whether connections are being cut at this moment.
pub fn is_shut() -> bool {
    SHUT_UNTIL.set(SHUT_UNTIL.get().filter(|until| Instant::now() < *until));
    SHUT_UNTIL.get().is_some()
}

impl Holder {
    pub fn enrol() -> Self {
        let (mut open, hold) = (open(), Arc::<Hold>::default());
        open.next += 1;
        let number = open.next;
        open.holds.insert(number, hold.clone());
        Self { number, hold }
    }

    /// Gives `None` if the connection must be dropped.
    pub async fn unless_cut<T>(&self, mut work: Pin<&mut impl Future<Output = T>>) -> Option<T> {
        std::future::poll_fn(|cx| {
            self.hold.waker.register(cx.waker());
            if self.hold.is_cut.load(Relaxed) { Poll::Ready(None) } else { work.as_mut().poll(cx).map(Some) }
        })
        .await
    }
}

impl Hold {
    pub fn cut(&self) {
        self.is_cut.store(true, Relaxed);
        self.waker.wake();
    }

    /// Beside its bodies, the holder and the list of open connections have a reference.
    fn open_bodies(self: &Arc<Self>) -> usize {
        Arc::strong_count(self).saturating_sub(2)
    }

    /// Whether each body so far was taken to its end, so that the next byte can only begin a message.
    pub fn is_between_bodies(self: &Arc<Self>) -> bool {
        self.open_bodies() == 0 && !self.is_torn.load(Relaxed)
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        open().holds.remove(&self.number);
    }
}

impl<B: Body> Watched<B> {
    pub fn new(body: B, hold: &Arc<Hold>) -> Self {
        let hold = (!body.is_end_stream()).then(|| hold.clone());
        let mut watched = Self { body, hold, is_backed_up: false, has_ended: false };
        watched.set_backed_up(true);
        watched
    }
}

impl<B> Watched<B> {
    /// Weak, since a reference counts as an open body.
    #[cfg(test)]
    pub fn hold(&self) -> Option<std::sync::Weak<Hold>> {
        self.hold.as_ref().map(Arc::downgrade)
    }

    fn set_backed_up(&mut self, now: bool) {
        match (&self.hold, std::mem::replace(&mut self.is_backed_up, now), now) {
            (Some(hold), false, true) => drop(hold.backed_up.fetch_add(1, Relaxed)),
            (Some(hold), true, false) => drop(hold.backed_up.fetch_sub(1, Relaxed)),
            _ => {}
        }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for Watched<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        ready!(poll_open(cx));
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        self.set_backed_up(matches!(polled, Poll::Ready(Some(Ok(_)))));
        self.has_ended = matches!(polled, Poll::Ready(None)) || self.body.is_end_stream();
        if let Poll::Ready(Some(Ok(frame))) = &polled {
            // An answer that is decompressed gives far more than was read.
            took(frame.data_ref().map_or(0, Bytes::len));
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl<B> Drop for Watched<B> {
    fn drop(&mut self) {
        self.set_backed_up(false);
        if let Some(hold) = self.hold.as_ref().filter(|_| !self.has_ended) {
            hold.is_torn.store(true, Relaxed);
        }
    }
}

impl Open {
    /// Gives whether it cut any.
    fn relieve(&mut self, held: u64) -> bool {
        if held <= Mark::CutBackedUp.level() {
            self.cut_at = 0;
            return false;
        }
        if held < self.cut_at + GROWTH {
            return false;
        }
        let mut count = self.cut_a_quarter(|hold| hold.backed_up.load(Relaxed));
        if held > Mark::CutAny.level() {
            count += self.cut_a_quarter(|hold| 1 + hold.open_bodies());
        }
        if count > 0 {
            self.cut_at = held;
            tracing::warn!("cutting {count} connections that hold unread data: {} MiB of memory is in use", held >> 10);
        }
        count > 0
    }

    /// The heaviest go first, and of equals the newest. Gives how many.
    fn cut_a_quarter(&self, weigh: impl Fn(&Arc<Hold>) -> usize) -> usize {
        let uncut = self.holds.values().rev().filter(|hold| !hold.is_cut.load(Relaxed));
        let mut weighed: Vec<_> = uncut.map(|hold| (weigh(hold), hold)).collect();
        weighed.sort_by_key(|(weight, _)| Reverse(*weight));
        let total: usize = weighed.iter().map(|(weight, _)| weight).sum();
        let (mut owed, mut count) = (if total > HARMLESS { total / 4 } else { 0 }, 0);
        for (weight, hold) in weighed {
            if owed == 0 {
                break;
            }
            hold.cut();
            (owed, count) = (owed.saturating_sub(weight), count + 1);
        }
        count
    }
}

fn open() -> MutexGuard<'static, Open> {
    lock(&OPEN)
}
