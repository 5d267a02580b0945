//! `postern audit sessions`.

use std::collections::VecDeque;

use anyhow::ensure;

use super::{
    print::{self, Printer},
    reading::Reading,
};
use crate::{
    audit::{Auditor, Entry, Filter, Kind},
    cli::output::{Output, tell},
    operate::source::{KeyedSource, Log},
    telemetry::clock,
    wire::ledger::{SESSIONS, SessionQuery, SessionSummary},
};

#[derive(clap::Args)]
pub struct Args {
    /// Tell this session's story.
    name: Option<String>,
    /// Only sessions under this contract.
    #[arg(long, value_name = "NAME", conflicts_with = "name")]
    contract: Option<String>,
    /// Only what has a record from this time on: 2027-01-02T09:00:00Z, or a length of time ago, such as 2h.
    #[arg(long, value_name = "TIME", value_parser = clock::parse_moment)]
    since: Option<i64>,
    #[command(flatten)]
    records: KeyedSource,
    #[command(flatten)]
    output: Output,
}

pub async fn run(Args { name, contract, since, records, output }: Args) -> anyhow::Result<()> {
    let Some(name) = name else {
        let mut sessions = Vec::new();
        for log in &records.source.connect().await?.logs {
            let mut query = SessionQuery { contract: contract.clone(), since, after: String::new() };
            loop {
                let page: Vec<SessionSummary> = log.ask(SESSIONS, &query).await?;
                let Some(last) = page.last() else { break };
                query.after.clone_from(&last.name);
                sessions.extend(page);
            }
        }
        sessions.sort_by_key(|session| session.first);
        return print::sessions(output, &sessions);
    };

    let (connection, auditor) = records.connect().await?;
    let (mut printer, mut found) = (Printer::new(output), false);
    for log in &connection.logs {
        let filter = Filter { session: Some(name.clone()), since, ..Filter::default() };
        found |= story(log, Reading::new(filter, auditor.as_ref()), &mut printer).await?;
    }
    ensure!(found, "the log has no record of a session named {name}; `postern audit sessions` lists those it has");
    Ok(())
}

/// Prints a session's records, with the versions of its contract that were in force. Says whether it has any.
async fn story(log: &Log, mut reading: Reading<'_>, printer: &mut Printer) -> anyhow::Result<bool> {
    let mut versions = None;
    let (mut ended, mut closed) = (false, false);
    loop {
        let (entries, more) = reading.next_page(log, u64::MAX).await?;
        if let (None, Some(first)) = (&versions, entries.first()) {
            printer.title(&first.envelope)?;
            versions = Some(contract_versions(log, first, reading.auditor).await?);
        }
        let mut page = Vec::new();
        for entry in entries {
            let is_earlier = |version: &mut Entry| version.envelope.time <= entry.envelope.time;
            page.extend(std::iter::from_fn(|| versions.as_mut()?.pop_front_if(is_earlier)));
            let kind = entry.envelope.kind;
            ended |= kind == Kind::SessionEnded;
            closed = kind == Kind::SessionClosed || (closed && kind != Kind::Call);
            page.push(entry);
        }
        printer.story(&page)?;
        if !more {
            break;
        }
    }
    if ended && !closed {
        tell("this session never closed: its pod ended before its last records reached the ledger, or without any");
    }
    Ok(versions.is_some())
}

/// The version in force at `first`, and the later ones.
async fn contract_versions(log: &Log, first: &Entry, auditor: Option<&Auditor>) -> anyhow::Result<VecDeque<Entry>> {
    let contract = Some(first.envelope.contract.to_string());
    let mut reading = Reading::new(Filter { contract, session: Some(String::new()), ..Filter::default() }, auditor);
    let mut versions = VecDeque::new();
    loop {
        let (entries, more) = reading.next_page(log, u64::MAX).await?;
        for version in entries.into_iter().filter(|entry| entry.envelope.kind == Kind::Contract) {
            if version.envelope.time <= first.envelope.time {
                versions.clear();
            }
            versions.push_back(version);
        }
        if !more {
            return Ok(versions);
        }
    }
}
