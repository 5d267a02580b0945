//! Tells a run of each change to its files and its state folder as it happens.

use std::{mem::MaybeUninit, os::fd::OwnedFd};

use anyhow::Context;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::{
    io::Interest,
    sync::mpsc,
    task::spawn_blocking,
    time::{Instant, sleep_until},
};

use super::{
    reload::{LONGEST_WAIT, QUIET, Reloader},
    sandbox::Swap,
};
use crate::sys;

impl Reloader {
    /// Until `swaps` is closed. An error must end the run.
    pub async fn follow(mut self, mut swaps: mpsc::Receiver<Swap>) -> anyhow::Result<()> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
            .context("can't watch the files; raise fs.inotify.max_user_instances")?;
        let inotify = sys::awaitable(inotify)?;
        let watch = |path, changes| inotify::add_watch(&inotify, path, changes).context("can't watch the files");
        let of_state =
            self.state_folders.clone().map(|folder| watch(folder, WatchFlags::MOVED_TO | WatchFlags::DELETE));
        let of_state = of_state.into_iter().collect::<anyhow::Result<Vec<_>>>()?;
        loop {
            let edits = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::CREATE;
            self.loaded
                .files
                .handles()
                .try_for_each(|path| watch(path, edits | WatchFlags::MOVE | WatchFlags::DELETE).map(drop))?;
            self.reload()?;
            // When the first unread edit came, and the last.
            let mut edited: Option<(Instant, Instant)> = None;
            loop {
                let due = edited.map(|(first, last)| (last + QUIET).min(first + LONGEST_WAIT));
                tokio::select! {
                    watches = inotify.async_io(Interest::READABLE, read_watches) => {
                        if watches?.iter().any(|watch| !of_state.contains(watch)) {
                            edited = Some((edited.map_or_else(Instant::now, |(first, _)| first), Instant::now()));
                        }
                        self.store.refresh()?;
                    }
                    () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => break,
                    swap = swaps.recv() => break match swap {
                        Some(Swap::Replaced(path, file)) => self.loaded.files.replace(&path, file),
                        Some(Swap::Compromised(path)) => self.loaded.files.compromise(path),
                        None => {
                            // The kernel takes some 10 ms to close it, which the process's exit would wait for.
                            let inotify = inotify.into_inner();
                            return Ok(spawn_blocking(move || drop(inotify)).await?);
                        }
                    },
                }
            }
        }
    }
}

/// The watches of the events that one read gives.
fn read_watches(inotify: &OwnedFd) -> std::io::Result<Vec<i32>> {
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut events = inotify::Reader::new(inotify, &mut buffer);
    let mut watches = vec![events.next()?.wd()];
    while !events.is_buffer_empty() {
        watches.push(events.next()?.wd());
    }
    Ok(watches)
}
