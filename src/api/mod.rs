//! The resources that users write and read. Doc comments here become the text of `kubectl explain`.

// clippy reads two printer columns of one type as a repeated attribute.
#![allow(clippy::duplicated_attributes)]

mod action;
mod approval;
mod artifact;
mod contract;
mod credential;
mod digest;
mod gate;
mod id;
mod mcp;
mod period;
pub mod pod;
mod problem;
mod provider;
mod publisher;
mod refusal;
mod rule;
mod scope;
mod session;
mod skill;
mod source;
mod text;

pub use action::*;
pub use approval::*;
pub use artifact::*;
pub use contract::*;
pub use credential::*;
pub use digest::*;
pub use id::random_id;
pub use mcp::*;
pub use period::Period;
pub use problem::*;
pub use provider::*;
pub use publisher::*;
pub use refusal::*;
pub use rule::*;
pub use scope::*;
pub use session::*;
pub use skill::*;
pub use source::*;
pub use text::*;

pub const GROUP: &str = "postern.dev";
pub const API_VERSION: &str = "postern.dev/v1alpha1";
/// The User-Agent of the requests that Postern makes itself.
pub const OWN_USER_AGENT: &str = concat!("postern/", env!("CARGO_PKG_VERSION"));

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The schema of a field that holds any JSON value.
fn any_json(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}
