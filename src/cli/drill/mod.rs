//! `postern drill`: proves with real calls that a safeguard works.

mod compensation;
mod revocation;
mod stopping;

use super::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a real call and its undo, and print the `proof` for its rule.
    Compensation(compensation::Args),
    /// Revoke a credential under a running agent for a moment, and judge how it stops.
    Revocation(revocation::Args),
}

pub fn run(command: Command) -> Outcome {
    match command {
        Command::Compensation(args) => compensation::run(args),
        Command::Revocation(args) => revocation::run(args),
    }
}
