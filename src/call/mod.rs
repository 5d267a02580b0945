//! The life of a call once it is parsed: decide, gate, lease, record, send, return.
//!
//! [`Gateway`] takes the first steps. Only they, and the issuer's compensations, can make the `Permit` that sends.

mod action;
mod answer;
mod decode;
mod dry_run;
mod flight;
mod gate;
mod gateway;
mod hand_off;
pub mod headers;
mod id;
mod lease;
mod load;
mod mcp;
mod meters;
mod payload;
mod permit;
mod present;
mod range;
mod redact;
mod splice;
mod ssh;
mod standing;
mod tether;
mod trace;
mod traits;
mod undo;
mod versions;

pub use answer::Answer;
pub use gateway::{Gateway, Outbound, Parts, Refused};
pub use id::RequestId;
pub use load::has_no_memory_for_connection;
pub use mcp::McpRefused;
pub use permit::Courier;
pub use present::sigv4;
pub use standing::{Policy, Standing};
pub use tether::HEARING_OUT;
pub use trace::traceparent;
pub use traits::name_variables;
pub use undo::Compensating;
pub use versions::follow_credentials;
