//! `postern confine`: makes the namespaces, and is the first process inside them.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::ErrorKind,
    os::{
        fd::{AsFd, OwnedFd, RawFd},
        unix::process::ExitStatusExt,
    },
    path::Path,
    process::{Command, ExitStatus},
};

use anyhow::{Context, anyhow, bail};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::retry_on_intr,
    mount::{MountPropagationFlags, mount_change},
    process::{self, Pid, Signal, WaitOptions, WaitStatus},
};

use super::{
    channel::{self, News, Order},
    guard::Guard,
    mounts, restrictions, shell_status,
};
use crate::{
    capture::{self, Exemption, Listeners},
    sys,
    telemetry::terminal::tell,
};

/// Gives the command's exit status. Call it first thing, in a process with one thread.
pub fn confine(socket: RawFd, command: &[OsString]) -> anyhow::Result<u8> {
    let socket = sys::keep_only(socket).context("`postern confine` is only for `postern run` to start")?;
    let Some((Order::Prepare { hidden }, mut files)) = channel::receive(&socket)? else { bail!("no plan came") };
    let bundle = File::from(files.pop().context("no trust bundle came")?);
    let host_sockets = mounts::host_sockets()?;

    let first_process = enter_namespaces().map_err(with_remedy).and_then(|()| Ok(sys::fork()?));
    if let Ok(Some(first_process)) = first_process {
        // `postern run` learns of the end when the last copy of this closes.
        drop(socket);
        let ended = retry_on_intr(|| process::waitpid(Some(first_process), WaitOptions::empty()))?;
        return Ok(ended.map_or(1, |(_, status)| status_of(status)));
    }
    let status = first_process.and_then(|_| {
        mounts::own_proc()?;
        let mut guard = Guard::watch(hidden)?;
        mounts::isolate(bundle, &host_sockets)?;
        guard.hide()?;
        mounts::enter_working_folder()?;
        listen(&socket)?;
        supervise(&socket, guard, command)
    });
    status.or_else(|error| Ok(channel::send(&socket, &News::Failed(format!("{error:#}")), &[]).map(|()| 1)?))
}

fn enter_namespaces() -> anyhow::Result<()> {
    let (user, group) = (process::geteuid().as_raw(), process::getegid().as_raw());
    sys::enter_new_namespaces()?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    Ok(mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?)
}

fn with_remedy(error: anyhow::Error) -> anyhow::Error {
    let remedy = remedy(|name| fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).unwrap_or_default());
    anyhow!("this system doesn't let Postern make the user namespace that confines the command: {error:#}\n{remedy}")
}

fn remedy(setting: impl Fn(&str) -> String) -> String {
    if setting("kernel.apparmor_restrict_unprivileged_userns").trim() == "1" {
        let program = env::current_exe().unwrap_or_default();
        let profile =
            format!("abi <abi/4.0>, profile postern \"{}\" flags=(unconfined) {{ userns, }}", program.display());
        return format!(
            "AppArmor restricts them. Allow them for this program alone:\n  echo '{profile}' | sudo tee \
             /etc/apparmor.d/postern\n  sudo apparmor_parser -r /etc/apparmor.d/postern\nor for every program, until the \
             next boot:\n  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
        );
    }
    let switches = [("kernel.unprivileged_userns_clone", 1), ("user.max_user_namespaces", 15000)];
    match switches.into_iter().find(|(name, _)| setting(name).trim() == "0") {
        Some((name, value)) => format!("They are turned off. Turn them on:\n  sudo sysctl {name}={value}"),
        None => "In a container, start it with:\n  --security-opt seccomp=unconfined --security-opt \
                 apparmor=unconfined --security-opt systempaths=unconfined"
            .into(),
    }
}

fn listen(socket: &OwnedFd) -> anyhow::Result<()> {
    capture::route_to_nowhere().context("can't set up the sandbox's network")?;
    capture::install(Exemption::Nobody)?;
    let Listeners { tcp, dns_udp, dns_tcp } = Listeners::bind()?;
    let families = tcp.iter().zip(&dns_udp).zip(&dns_tcp);
    let sockets: Vec<_> = families.flat_map(|((a, b), c)| [a.as_fd(), b.as_fd(), c.as_fd()]).collect();
    Ok(channel::send(socket, &News::Ready, &sockets)?)
}

fn supervise(socket: &OwnedFd, mut guard: Guard, command: &[OsString]) -> anyhow::Result<u8> {
    let children = sys::divert_signals(&[libc::SIGCHLD])?;
    let mut agent = None;
    loop {
        let patience = guard.patience().map(Timespec::try_from).transpose()?;
        let sources = [socket.as_fd(), children.as_fd(), guard.as_fd()];
        let mut sources = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
        retry_on_intr(|| poll(&mut sources, patience.as_ref()))?;
        let has_order = !sources[0].revents().is_empty();

        for (news, file) in guard.check()? {
            channel::send(socket, &news, file.as_ref().map(File::as_fd).as_slice())?;
        }
        while sys::take_signal(&children).is_ok() {}
        while let Ok(Some((child, status))) = process::wait(WaitOptions::NOHANG) {
            if Some(child) == agent {
                return Ok(status_of(status));
            }
        }
        if !has_order {
            continue;
        }
        match (channel::receive(socket)?.map(|(order, _)| order), agent) {
            (Some(Order::Start), None) => match start(command) {
                Ok(started) => agent = Some(started),
                Err(status) => return Ok(status),
            },
            (Some(Order::Signal(number)), None) => return Ok(128 + number as u8),
            (Some(Order::Signal(number)), Some(agent)) => {
                process::kill_process(agent, Signal::from_named_raw(number).context("an unknown signal came")?)?;
            }
            // `postern run` has gone, and the agent must not outlive it.
            _ => return Ok(1),
        }
    }
}

/// Fails with the status that a shell would give.
fn start(words: &[OsString]) -> Result<Pid, u8> {
    let (program, arguments) = words.split_first().ok_or(2)?;
    let mut command = Command::new(program);
    restrictions::apply(command.args(arguments));
    command.spawn().map(|child| Pid::from_child(&child)).map_err(|error| {
        // A folder of the PATH that can't be searched gives "permission denied" for a program that is nowhere.
        let on_path = env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|it| it.join(program).exists());
        if error.kind() == ErrorKind::NotFound || !(on_path || Path::new(program).exists()) {
            tell(format_args!("can't find {}", program.display()));
            return 127;
        }
        tell(format_args!("can't run {}: {error}", program.display()));
        126
    })
}

fn status_of(status: WaitStatus) -> u8 {
    shell_status(ExitStatus::from_raw(status.as_raw()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remedy_fits_the_setting_that_forbids_namespaces() {
        let with =
            |name: &str, value: &str| remedy(|asked| if asked == name { format!("{value}\n") } else { String::new() });
        assert!(with("kernel.apparmor_restrict_unprivileged_userns", "1").contains("sudo apparmor_parser -r"));
        assert!(with("kernel.unprivileged_userns_clone", "0").ends_with("sysctl kernel.unprivileged_userns_clone=1"));
        assert!(with("kernel.apparmor_restrict_unprivileged_userns", "0").contains("seccomp=unconfined"));
    }
}
