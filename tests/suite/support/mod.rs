//! What the suites share.

pub mod collector;
pub mod console;
pub mod namespace;
pub mod sandbox;
pub mod upstream;

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// The binary under test.
pub const POSTERN: &str = env!("CARGO_BIN_EXE_postern");

/// Long enough for a loaded machine. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Asks until `probe` gives a value, and panics after [`PATIENCE`].
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// At any depth.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

pub fn files_ending(folder: &Path, extension: &str) -> Vec<PathBuf> {
    files_under(folder).into_iter().filter(|file| file.extension().is_some_and(|its| its == extension)).collect()
}
