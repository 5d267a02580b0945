//! What the command gives up: every capability, and the few system calls that reach past its namespaces.

use std::{io, mem::offset_of, process::Command};

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};
use rustix::{
    io::Errno,
    thread::{self, CapabilitySet, CapabilitySets},
};

use crate::sys;

/// `AUDIT_ARCH_*`: the ELF machine, marked as 64-bit and little-endian.
const ARCHITECTURE: u32 = 0xc000_0000
    | cfg_select! {
        target_arch = "x86_64" => libc::EM_X86_64,
        target_arch = "aarch64" => libc::EM_AARCH64,
        target_arch = "riscv64" => libc::EM_RISCV,
    } as u32;
/// The calls of x86's x32 interface, which has other numbers for the same things, start here.
const FIRST_X32_CALL: u32 = 0x4000_0000;

pub fn apply(command: &mut Command) {
    sys::restrict(command, drop_capabilities, filter());
}

fn drop_capabilities() -> io::Result<()> {
    // An empty bounding set keeps uid 0 from getting them back at `exec`.
    for bit in 0..u64::BITS {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
            Err(Errno::INVAL) => break,
            removed => removed?,
        }
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    Ok(thread::set_no_new_privs(true)?)
}

fn filter() -> Vec<sock_filter> {
    let (call, missing) = (load(offset_of!(seccomp_data, nr)), refuse(libc::ENOSYS));
    let refuse_call = |number| [call, jump(BPF_JEQ, number as u32, 0, 1), missing];
    // The kernel reads only the low half of these arguments, and so does this.
    let refuse_argument = |number, index: usize, value, error| {
        let argument = load(offset_of!(seccomp_data, args) + 8 * index);
        [call, jump(BPF_JEQ, number as u32, 0, 3), argument, jump(BPF_JEQ, value, 0, 1), refuse(error)]
    };
    [
        &[load(offset_of!(seccomp_data, arch)), jump(BPF_JEQ, ARCHITECTURE, 1, 0), missing][..],
        &[call, jump(BPF_JGE, FIRST_X32_CALL, 0, 1), missing],
        // These type into the terminal, where the user's own shell would read it.
        &refuse_argument(libc::SYS_ioctl, 1, libc::TIOCSTI as u32, libc::EPERM),
        &refuse_argument(libc::SYS_ioctl, 1, libc::TIOCLINUX as u32, libc::EPERM),
        // A virtual machine's link to its host ignores network namespaces, and io_uring opens sockets unseen.
        &refuse_argument(libc::SYS_socket, 0, libc::AF_VSOCK as u32, libc::EAFNOSUPPORT),
        &refuse_call(libc::SYS_io_uring_setup),
        // The user's keyrings hold credentials, and asking for a key can run a helper in the host's network.
        &refuse_call(libc::SYS_keyctl),
        &refuse_call(libc::SYS_add_key),
        &refuse_call(libc::SYS_request_key),
        &[answer(libc::SECCOMP_RET_ALLOW)],
    ]
    .concat()
}

fn load(offset: usize) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset as u32 }
}

fn jump(test: u32, value: u32, skip_if_true: u8, skip_if_false: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | test | BPF_K) as u16, jt: skip_if_true, jf: skip_if_false, k: value }
}

fn refuse(error: i32) -> sock_filter {
    answer(libc::SECCOMP_RET_ERRNO | error as u32)
}

fn answer(action: u32) -> sock_filter {
    sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: action }
}
