//! `postern audit`: reading and checking the ledger.

mod calls;
mod print;
mod reading;
mod rotate;
mod sessions;
mod verify;

use std::process::ExitCode;

use anyhow::{Context, ensure};
use futures_util::StreamExt;

pub(super) use self::reading::{each_entry, envelopes};
use super::{Outcome, block_on, output, termination};
use crate::{
    operate::source::{self, Source},
    wire::ledger::{EXPORT, KEYS},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List sessions, or tell one session's run from start to end.
    Sessions(sessions::Args),
    /// List calls, each with its outcome.
    Calls(calls::Args),
    /// Print the signed log as JSON Lines.
    Export(Source),
    /// Print the public signing key, and after it those that it replaced.
    Key(Source),
    /// Check an export, offline.
    Verify(verify::Args),
    /// Replace a key. Old records stay readable and verifiable.
    Rotate(rotate::Args),
}

pub fn run(Args { command }: Args) -> Outcome {
    match command {
        Command::Sessions(args) => until_stopped(sessions::run(args)),
        Command::Calls(args) => until_stopped(calls::run(args)),
        Command::Export(source) => until_stopped(export(source)),
        Command::Key(source) => until_stopped(key(source)),
        Command::Verify(args) => verify::run(args),
        Command::Rotate(args) => until_stopped(rotate::run(args)),
    }
}

/// A signal drops the command, which ends its port-forward.
fn until_stopped(command: impl Future<Output = anyhow::Result<()>>) -> Outcome {
    block_on(async {
        let stopped = termination()?;
        tokio::select! {
            done = command => done.map(|()| ExitCode::SUCCESS),
            () = stopped => Ok(ExitCode::from(130)),
        }
    })
}

async fn export(source: Source) -> anyhow::Result<()> {
    let progress = output::Progress::bytes("exported", None).beside_output();
    for log in source.connect().await?.logs {
        let mut pieces = log.ledger.open(EXPORT).await.map_err(source::explain)?.into_data_stream();
        while let Some(piece) = pieces.next().await {
            output::bytes(&piece.inspect(|piece| progress.add(piece.len())).context("the export was cut short")?)?;
        }
    }
    Ok(())
}

async fn key(source: Source) -> anyhow::Result<()> {
    let connection = source.connect().await?;
    ensure!(!connection.logs.is_empty(), "no namespace has a log yet");
    output::line(connection.logs[0].ask::<String>(KEYS, &()).await?.trim_end())
}
