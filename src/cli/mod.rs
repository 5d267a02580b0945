//! The `postern` command. Each subcommand is a file with its `Args` and a `run` that builds the runtime it needs.

mod action;
mod approvals;
mod artifact_files;
mod artifacts;
mod audit;
mod check;
#[cfg(target_os = "linux")]
mod cni;
mod console;
mod controller;
mod crds;
mod doctor;
mod drill;
mod explain;
mod files;
mod hook;
mod inject;
mod inventory;
mod issuer;
mod judge;
mod ledger;
pub mod output;
mod proxy;
mod reach;
mod recorded;
mod revoke;
mod rollback;
#[cfg(target_os = "linux")]
mod run;
pub mod server;
mod sessions;
#[cfg(target_os = "linux")]
mod sidecar;
mod skill;
mod status;
mod suggest;
mod test;
mod validate;
mod yaml;

use std::{process::ExitCode, sync::LazyLock};

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use tracing::Level;

use crate::api::Decision;
pub use crate::operate::target;
pub use crate::telemetry::terminal::WrongUse;

static VERSION: LazyLock<String> = LazyLock::new(|| {
    format!("{} (built-in schemas: generation {})", env!("CARGO_PKG_VERSION"), crate::schema::GENERATION)
});

/// Confines an AI agent's outbound calls.
#[derive(Parser)]
#[command(name = "postern", version = VERSION.as_str())]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command under a contract, on this machine.
    #[cfg(target_os = "linux")]
    Run(run::Args),
    /// Serve a contract as an explicit proxy on loopback, which a program can bypass.
    Proxy(proxy::Args),
    /// Make admission's checks on files, offline.
    Check(check::Args),
    /// Show the contract's and the Credential's decisions on one call.
    Explain(explain::Args),
    /// Run policy tests and try to escape through each action, offline; or replay recorded calls.
    Test(test::Args),
    /// Draft a contract and its Credentials from the calls of a shadow or observe run.
    Suggest(suggest::Args),
    /// List all that each agent can do, by class.
    Inventory(inventory::Args),
    /// Draft Actions.
    #[command(subcommand)]
    Action(action::Command),
    /// List sessions, and why any is halted.
    Sessions(sessions::List),
    /// Refuse every call of a session until it is resumed.
    Halt(sessions::HaltArgs),
    /// Lift a session's halt.
    Resume(sessions::Named),
    /// List the calls that wait for a person, or show one in full.
    Approvals(approvals::List),
    /// Let a waiting call through.
    Approve(approvals::Decide),
    /// Refuse a waiting call.
    Deny(approvals::Decide),
    /// Halt a session and undo its writes, newest first.
    Rollback(rollback::Args),
    /// Serve a web page of approvals, sessions and refusals, on loopback.
    Console(console::Args),
    /// Check an installation, and say what to fix.
    Status(status::Args),
    /// Prove, with real calls, that a safeguard works.
    #[command(subcommand)]
    Drill(drill::Command),
    /// Stop issuing a Credential, and close the streams that carry it.
    Revoke(revoke::Args),
    /// Scan, import, sign, register and review skills.
    #[command(subcommand)]
    Skill(skill::Command),
    /// Read, export and verify the ledger.
    Audit(audit::Args),
    /// Check an artifact against a hand-off schema.
    Validate(validate::Args),
    /// Check every artifact in a folder, or on the blackboard, against the schema that it names.
    Doctor(doctor::Args),
    /// A PostToolUse hook: tells a coding agent what is wrong with the artifact that it has just written.
    Hook(hook::Args),
    /// List the artifacts on the blackboard, or print one.
    Artifacts(artifacts::Args),
    /// Print a workload as admission would leave it, or why it is refused.
    Inject(inject::Args),
    /// Print the CustomResourceDefinitions.
    Crds(crds::Args),
    /// Print a shell's completion script.
    Completions { shell: clap_complete::Shell },
    /// Run the controller and its webhooks, in a cluster.
    Controller(controller::Args),
    /// Run the issuer, in a cluster.
    Issuer(issuer::Args),
    /// Run the ledger, in a cluster.
    Ledger(ledger::Args),
    /// Run the sidecar, in a pod.
    #[cfg(target_os = "linux")]
    Sidecar(sidecar::Args),
    /// Act as the CNI plugin, or keep it installed on a node.
    #[cfg(target_os = "linux")]
    Cni(cni::Args),
    #[command(hide = true)]
    #[cfg(target_os = "linux")]
    Confine(run::Confine),
}

impl Command {
    fn run(self) -> Outcome {
        match self {
            #[cfg(target_os = "linux")]
            Self::Run(args) => run::run(args),
            Self::Proxy(args) => proxy::run(args),
            #[cfg(target_os = "linux")]
            Self::Confine(args) => run::confine(args),
            Self::Check(args) => check::run(args),
            Self::Explain(args) => explain::run(args),
            Self::Test(args) => test::run(args),
            Self::Suggest(args) => suggest::run(args),
            Self::Inventory(args) => inventory::run(args),
            Self::Completions { shell } => completions(shell),
            Self::Action(command) => action::run(command),
            #[cfg(target_os = "linux")]
            Self::Sidecar(args) => sidecar::run(args),
            #[cfg(target_os = "linux")]
            Self::Cni(args) => cni::run(args),
            Self::Sessions(args) => sessions::list(args),
            Self::Halt(args) => sessions::halt(args),
            Self::Resume(args) => sessions::resume(args),
            Self::Approvals(args) => approvals::list(args),
            Self::Approve(args) => approvals::decide(args, Decision::Approved),
            Self::Deny(args) => approvals::decide(args, Decision::Denied),
            Self::Rollback(args) => rollback::run(args),
            Self::Console(args) => console::run(args),
            Self::Status(args) => status::run(args),
            Self::Drill(command) => drill::run(command),
            Self::Revoke(args) => revoke::run(args),
            Self::Skill(command) => skill::run(command),
            Self::Audit(args) => audit::run(args),
            Self::Inject(args) => inject::run(args),
            Self::Crds(args) => crds::run(args),
            Self::Controller(args) => controller::run(args),
            Self::Issuer(args) => issuer::run(args),
            Self::Ledger(args) => ledger::run(args),
            Self::Validate(args) => validate::run(args),
            Self::Doctor(args) => doctor::run(args),
            Self::Hook(args) => hook::run(args),
            Self::Artifacts(args) => artifacts::run(args),
        }
    }

    /// A role in a cluster logs JSON from `info` up. A command for people logs text from `warn` up.
    fn is_role(&self) -> bool {
        match self {
            #[cfg(target_os = "linux")]
            Self::Sidecar(_) | Self::Cni(_) => true,
            Self::Controller(_) | Self::Issuer(_) | Self::Ledger(_) => true,
            _ => false,
        }
    }
}

/// How a subcommand ends. An error is printed, and is exit status 1, or 2 if it is a [`WrongUse`].
pub type Outcome = anyhow::Result<ExitCode>;

pub fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if cni::is_called_as_plugin() {
        return crate::cni::plugin::run();
    }
    let command = Cli::parse().command;
    // It fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    init_logs(command.is_role()).and_then(|()| command.run()).unwrap_or_else(|error| {
        // A reader such as `head` has seen enough.
        if error.downcast_ref::<output::Closed>().is_some() {
            return ExitCode::SUCCESS;
        }
        output::tell(format_args!("{error:#}"));
        ExitCode::from(if error.is::<WrongUse>() { 2 } else { 1 })
    })
}

/// Runs a command on a current-thread runtime.
pub fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("starting a runtime")?;
    let outcome = runtime.block_on(command);
    runtime.shutdown_background();
    outcome
}

/// Resolves at the first SIGTERM or SIGINT after this call.
pub fn termination() -> anyhow::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

fn completions(shell: clap_complete::Shell) -> Outcome {
    // The generator would offer hidden commands too.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("postern").version(VERSION.as_str()).subcommands(shown);
    // It also panics if its writer fails, as a closed pipe would.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "postern", &mut script);
    output::line(String::from_utf8(script)?.trim_end())?;
    Ok(ExitCode::SUCCESS)
}

fn init_logs(role: bool) -> anyhow::Result<()> {
    let level = match std::env::var("POSTERN_LOG").unwrap_or_default().as_str() {
        "" if role => Level::INFO,
        "" => Level::WARN,
        name => name
            .parse()
            .map_err(|_| WrongUse(format!("POSTERN_LOG is {name:?}; use error, warn, info, debug or trace")))?,
    };
    crate::telemetry::init_logs(level, role);
    Ok(())
}
