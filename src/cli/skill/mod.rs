//! `postern skill`.

mod offline;
mod read;
mod registry;

use super::Outcome;
use crate::{cli::output::Output, skill::Report};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Scan a Skill, an Agent Skills folder, a plugin, an mcp.json, a server.json or a tools/list result.
    Scan(offline::Scan),
    /// Print any of those as Skills.
    Import(offline::Import),
    /// Print any of those as signed Skills.
    Sign(offline::Sign),
    /// Create Skills from any of those, and print their scans.
    Register(registry::Register),
    /// Set a Skill's mode, for its present content.
    Review(registry::Review),
    /// Scan a Skill again. That can only tighten its mode.
    Rescan(registry::Named),
    /// List Skills, with their scores and modes.
    List(registry::List),
}

pub fn run(command: Command) -> Outcome {
    match command {
        Command::Scan(args) => offline::scan(args),
        Command::Import(args) => offline::import(args),
        Command::Sign(args) => offline::sign(args),
        Command::Register(args) => super::block_on(registry::register(args)),
        Command::Review(args) => super::block_on(registry::review(args)),
        Command::Rescan(args) => super::block_on(registry::rescan(args)),
        Command::List(args) => super::block_on(registry::list(args)),
    }
}

/// As JSON, one report is an object and several are a list.
fn print(output: Output, reports: &[Report]) -> anyhow::Result<()> {
    let text = || reports.iter().map(Report::to_string).collect::<Vec<_>>().join("\n");
    match reports {
        [one] => output.print(one, text),
        _ => output.print(&reports, text),
    }
}
