//! The system calls for which rustix and the standard library have no safe form. All of Postern's `unsafe` is here.

#![allow(unsafe_code)]

mod pages;
#[cfg(target_os = "linux")]
mod process;

pub use pages::{Sparing, sparingly};
#[cfg(target_os = "linux")]
pub(crate) use process::*;
