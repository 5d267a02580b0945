//! The pure policy core, which sidecar, issuer, admission and the command all share.

pub mod action;
mod actions;
mod address;
mod allowlist;
mod bucket;
mod call;
mod contract;
mod coverage;
mod govern;
mod grants;
mod hand_off;
mod host;
mod index;
pub mod narrow;
mod path;
mod pattern;
mod review;
mod rule;
mod skills;
mod source;
pub mod standin;
mod template;
#[cfg(test)]
mod tests;
mod ties;

pub use address::{AddressRefusal, Route};
pub use bucket::{Bucket, BucketName, Buckets};
pub use call::{Call, Traceparent};
pub use contract::{Allowed, Contract, MOST_RULES, Verdict};
pub use grants::{Granted, Grants, Terms, parse_header_name};
pub use host::{Host, port_of};
pub use narrow::Inspected;
pub use rule::{CompiledRule, Undo};
pub use skills::check_skill_rules;
pub use source::compile_endpoint;
pub use template::{RESERVED, Template, Values};

/// The most of a request's body that is read in order to judge it.
pub const INSPECT_LIMIT: usize = 16 << 20;
