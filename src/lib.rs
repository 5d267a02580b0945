//! Postern confines an AI agent's outbound calls. `docs/architecture.md` explains the parts.
//!
//! Modules are listed by layer, and none depends on a layer above its own.

// Other systems lack the commands that capture traffic, and so leave some of what those share unused.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

// Entry points.
pub mod cli;
pub mod console;
pub mod local;

// What people see of live state and do to it.
pub mod operate;

// The roles. None imports another.
#[cfg(target_os = "linux")]
pub mod cni;
pub mod controller;
pub mod issuer;
pub mod ledger;
pub mod sidecar;

// Decide, gate, lease, record, send, return.
pub mod call;

// Shared I/O.
pub mod capture;
pub mod objects;
pub mod telemetry;
pub mod upstream;
pub mod wire;

// Pure logic: no sockets, no clock, no Kubernetes client.
pub mod admission;
pub mod audit;
pub mod draft;
pub mod policy;
pub mod schema;
pub mod skill;

// The resource types.
pub mod api;

// What every layer may use.
pub mod sync;
pub mod sys;
