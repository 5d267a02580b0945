//! Signals, namespaces and the terminal, for the sandbox of `postern run`.

use std::{
    io,
    mem::{MaybeUninit, size_of},
    os::{
        fd::{FromRawFd, OwnedFd, RawFd},
        unix::process::CommandExt,
    },
    process::Command,
    ptr,
};

use rustix::{process::Pid, thread::UnshareFlags};
use tokio::io::{Interest, unix::AsyncFd};

pub struct Arrival {
    pub number: i32,
    /// From the terminal, and not from `kill`.
    pub from_kernel: bool,
}

/// Blocks these signals, and gives a descriptor to read them from, which unlike a handler says who sent them.
/// Call it before any other thread starts, so that they all inherit the block.
pub fn divert_signals(numbers: &[i32]) -> io::Result<OwnedFd> {
    let set = mask(libc::SIG_BLOCK, numbers)?;
    // SAFETY: the set is initialised, and the descriptor that comes back is new.
    unsafe { Ok(OwnedFd::from_raw_fd(check(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?)) }
}

/// Fails with `WouldBlock` if none is waiting.
pub fn take_signal(signals: &OwnedFd) -> io::Result<Arrival> {
    let mut bytes = [0u8; size_of::<libc::signalfd_siginfo>()];
    rustix::io::read(signals, &mut bytes)?;
    // SAFETY: the buffer has the struct's size, and the struct is all integers.
    let info: libc::signalfd_siginfo = unsafe { ptr::read_unaligned(bytes.as_ptr().cast()) };
    Ok(Arrival { number: info.ssi_signo as i32, from_kernel: info.ssi_code == libc::SI_KERNEL })
}

/// Lets the runtime wait until a descriptor can be read.
pub fn awaitable(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    rustix::io::ioctl_fionbio(&descriptor, true)?;
    // SAFETY: it is owned, so it stays open and the same for as long as it is registered.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?)
}

/// Takes the descriptor that the parent left open, and closes every other that was inherited, but the standard three.
/// Call it before anything is opened.
pub fn keep_only(kept: RawFd) -> io::Result<OwnedFd> {
    let names =
        std::fs::read_dir("/proc/self/fd")?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    let inherited = names.iter().filter_map(|name| name.to_str()?.parse::<RawFd>().ok());
    for other in inherited.filter(|number| *number > libc::STDERR_FILENO && *number != kept) {
        // SAFETY: nothing in this process owns it yet.
        unsafe { libc::close(other) };
    }
    // SAFETY: `fcntl` shows that it is open, and nothing in this process owns it yet.
    unsafe { check(libc::fcntl(kept, libc::F_SETFD, libc::FD_CLOEXEC)).map(|_| OwnedFd::from_raw_fd(kept)) }
}

pub fn enter_new_namespaces() -> io::Result<()> {
    use UnshareFlags as New;
    // SAFETY: what is unsafe about `unshare` is splitting the table of descriptors, which this doesn't ask for.
    Ok(unsafe { rustix::thread::unshare_unsafe(New::NEWUSER | New::NEWNET | New::NEWNS | New::NEWPID | New::NEWIPC) }?)
}

/// Gives the child's id in the parent, and `None` in the child. Call it only while the process has one thread.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: with one thread, the child can inherit no lock that is held.
    Ok(Pid::from_raw(check(unsafe { libc::fork() })?))
}

/// Makes the command start with no signal blocked, under this seccomp program, after `prepare` has run in its process.
/// Spawn it only while this process has one thread.
pub fn restrict(command: &mut Command, prepare: fn() -> io::Result<()>, mut filter: Vec<libc::sock_filter>) {
    let in_child = move || {
        prepare()?;
        mask(libc::SIG_SETMASK, &[])?;
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // SAFETY: the program and its instructions outlive the call.
        check(unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as libc::c_ulong, &program) })
            .map(drop)
    };
    // SAFETY: with one thread, the child can inherit no lock that is held.
    unsafe { command.pre_exec(in_child) };
}

/// Whether the group that reads our terminal has no process left.
pub fn foreground_is_abandoned() -> bool {
    // SAFETY: it takes and gives a plain number.
    let group = check(unsafe { libc::tcgetpgrp(libc::STDIN_FILENO) }).ok().and_then(Pid::from_raw);
    group.is_some_and(|group| rustix::process::test_kill_process_group(group) == Err(rustix::io::Errno::SRCH))
}

/// A shell in the sandbox takes the terminal, and can't name our group to give it back.
pub fn take_foreground() -> io::Result<()> {
    mask(libc::SIG_BLOCK, &[libc::SIGTTOU])?;
    // SAFETY: these take and give plain numbers.
    check(unsafe { libc::tcsetpgrp(libc::STDIN_FILENO, libc::getpgrp()) }).map(drop)
}

fn mask(how: i32, numbers: &[i32]) -> io::Result<libc::sigset_t> {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before anything reads it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for number in numbers {
            check(libc::sigaddset(set.as_mut_ptr(), *number))?;
        }
        check(libc::sigprocmask(how, set.as_ptr(), ptr::null_mut()))?;
        Ok(set.assume_init())
    }
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
