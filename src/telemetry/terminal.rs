//! Text for a person's terminal.

use std::{
    fmt::Display,
    io::Write,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

pub use crate::api::safe;

static HUSHED: AtomicBool = AtomicBool::new(false);

/// The command line asks for something that makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongUse(pub String);

/// While it lasts, [`tell`] says nothing.
pub struct Hush(());

impl Hush {
    pub fn begin() -> Self {
        HUSHED.store(true, Relaxed);
        Self(())
    }
}

impl Drop for Hush {
    fn drop(&mut self) {
        HUSHED.store(false, Relaxed);
    }
}

/// Writes Postern's own message to stderr, where it may be mixed with an agent's output.
pub fn tell(message: impl Display) {
    if HUSHED.load(Relaxed) {
        return;
    }
    let lines: String = message.to_string().lines().map(|line| format!("postern: {}\n", safe(line))).collect();
    // With stderr closed there is nobody to tell.
    let _ = std::io::stderr().write_all(lines.as_bytes());
}
