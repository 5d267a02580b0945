//! The namespaces that the command runs in, as `postern run` sees them from outside.
//!
//! ```text
//! postern run          the four roles, in the host's namespaces
//! └─ postern confine   makes the namespaces, and waits
//!    └─ process 1      sets them up, keeps paths hidden, passes signals on; when it ends, so does all inside
//!       └─ the command
//! ```
//!
//! All four stay in one process group, so the terminal's Ctrl-C and Ctrl-Z reach the command directly.

mod channel;
mod guard;
mod history;
mod init;
mod mounts;
mod restrictions;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::File,
    io::{self, Write},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::process::{CommandExt, ExitStatusExt},
    },
    path::PathBuf,
    process::{Child, Command, ExitStatus},
};

use anyhow::{Context, bail};
use rustix::io::FdFlags;
use tokio::io::{Interest, unix::AsyncFd};

use self::channel::{News, Order};
pub use self::{init::confine, mounts::TRUST_DIR};
use crate::{capture::Listeners, sys};

const PASSED_ON: [i32; 6] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

pub struct Plan<'a> {
    pub command: &'a [OsString],
    /// All of it.
    pub environment: BTreeMap<OsString, OsString>,
    /// Real paths, of things that exist.
    pub hidden: Vec<PathBuf>,
    pub trust_bundle: String,
}

/// Dropping it ends everything inside.
pub struct Sandbox {
    process: Child,
    socket: AsyncFd<OwnedFd>,
    signals: AsyncFd<OwnedFd>,
    started: bool,
}

pub enum Event {
    Swapped(Swap),
    /// The command has ended with this status, and nothing that it started is left.
    Exited(u8),
}

pub enum Swap {
    /// Someone outside has put this file in a hidden one's place.
    Replaced(PathBuf, File),
    /// What is now at this hidden path may be the agent's work.
    Compromised(PathBuf),
}

impl Sandbox {
    /// Begins to ready everything but the command. Call it while the process has one thread.
    pub fn prepare(plan: Plan<'_>) -> anyhow::Result<Self> {
        let signals = sys::awaitable(sys::divert_signals(&PASSED_ON)?)?;
        let (socket, theirs) = channel::pair()?;
        let mut bundle = File::from(rustix::fs::memfd_create("bundle", rustix::fs::MemfdFlags::CLOEXEC)?);
        bundle.write_all(plan.trust_bundle.as_bytes())?;
        channel::send(&socket, &Order::Prepare { hidden: plan.hidden }, &[bundle.as_fd()])?;

        // A new program, so that no secret from this one's memory or environment is ever inside.
        rustix::io::fcntl_setfd(&theirs, FdFlags::empty())?;
        let mut confine = Command::new("/proc/self/exe");
        confine.arg0("postern").args(["confine", &theirs.as_raw_fd().to_string(), "--"]).args(plan.command);
        let process = confine.env_clear().envs(plan.environment).spawn().context("can't start the sandbox")?;
        drop(theirs);

        Ok(Self { process, socket: sys::awaitable(socket)?, signals, started: false })
    }

    /// Gives the sockets at which the command's traffic will arrive.
    pub async fn until_ready(&self) -> anyhow::Result<Listeners> {
        let sockets = match receive(&self.socket).await? {
            Some((News::Ready, sockets)) => sockets,
            Some((News::Failed(why), _)) => bail!(why),
            _ => bail!("the sandbox ended before it was ready"),
        };
        let (mut listeners, mut sockets) = (Listeners::default(), sockets.into_iter());
        while let (Some(tcp), Some(dns_udp), Some(dns_tcp)) = (sockets.next(), sockets.next(), sockets.next()) {
            listeners.tcp.push(tcp.into());
            listeners.dns_udp.push(dns_udp.into());
            listeners.dns_tcp.push(dns_tcp.into());
        }
        Ok(listeners)
    }

    pub fn has_started(&self) -> bool {
        self.started
    }

    pub fn start(&mut self) -> io::Result<()> {
        self.started = true;
        channel::send(&self.socket, &Order::Start, &[])
    }

    /// Waits for the next event, and passes signals on meanwhile. It is safe to cancel.
    pub async fn next(&mut self) -> anyhow::Result<Event> {
        loop {
            tokio::select! {
                news = receive(&self.socket) => return match news? {
                    Some((News::Replaced(path), mut files)) => {
                        Ok(Event::Swapped(Swap::Replaced(path, files.pop().context("no file came")?.into())))
                    }
                    Some((News::Compromised(path), _)) => Ok(Event::Swapped(Swap::Compromised(path))),
                    Some((News::Failed(why), _)) => bail!(why),
                    Some((News::Ready, _)) => bail!("the sandbox was ready twice"),
                    None => self.finish().map(Event::Exited),
                },
                signal = self.signals.async_io(Interest::READABLE, sys::take_signal) => {
                    let signal = signal?;
                    // The terminal signals the whole group, but when it hangs up, only the session's leader.
                    if !self.started || !signal.from_kernel || signal.number == libc::SIGHUP {
                        // If the sandbox has just ended, the next turn finds out.
                        let _ = channel::send(&self.socket, &Order::Signal(signal.number), &[]);
                    }
                }
            }
        }
    }

    fn finish(&mut self) -> anyhow::Result<u8> {
        let status = self.process.wait()?;
        if sys::foreground_is_abandoned() {
            sys::take_foreground().context("can't take the terminal back")?;
        }
        Ok(shell_status(status))
    }
}

async fn receive(socket: &AsyncFd<OwnedFd>) -> io::Result<Option<(News, Vec<OwnedFd>)>> {
    socket.async_io(Interest::READABLE, |socket| channel::receive(socket)).await
}

/// As a shell gives it: the exit code, or 128 and the signal's number.
fn shell_status(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|number| 128 + number)).unwrap_or(1) as u8
}
