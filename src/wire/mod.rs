//! The protocol between the roles: JSON over HTTP/2, versioned by path.
//!
//! A role is an `axum::Router` whose handlers find the [`Caller`] in the request's extensions. A handler fails with a
//! [`Refusal`](crate::api::Refusal), which [`Client`] gives back as it was.

pub mod blackboard;
mod caller;
mod client;
mod follow;
pub mod identity;
pub mod issue;
pub mod ledger;
pub mod plan;
pub mod remote;
mod secret;
pub mod server;
pub mod session;
pub mod spool;
mod stream;

pub use caller::*;
pub use client::{Client, Transport};
pub use follow::Followed;
pub use secret::Secret;
pub use spool::Spool;
pub use stream::{HEARTBEAT, lines};
