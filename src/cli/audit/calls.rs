//! `postern audit calls`.

use std::{collections::HashMap, time::Duration};

use serde::de::DeserializeOwned;

use super::{print::Printer, reading::Reading};
use crate::{
    api::Class,
    audit::{Filter, Verdict},
    cli::output::{Output, tell},
    operate::source::KeyedSource,
    telemetry::clock,
};

/// How often `--follow` asks. A call waits one such round for its outcome.
const POLL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// Only calls under this contract.
    #[arg(long, value_name = "NAME")]
    contract: Option<String>,
    /// Only this session's.
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Only calls to this host.
    #[arg(long)]
    host: Option<String>,
    /// Only calls with this Credential.
    #[arg(long, value_name = "NAME")]
    credential: Option<String>,
    /// Only calls that were attributed to this Skill.
    #[arg(long, value_name = "NAME")]
    skill: Option<String>,
    /// allow, deny or shadow.
    #[arg(long, value_parser = named::<Verdict>)]
    verdict: Option<Verdict>,
    /// read, write, spend or publish.
    #[arg(long, value_parser = named::<Class>)]
    class: Option<Class>,
    /// From this time on: 2027-01-02T09:00:00Z, or a length of time ago, such as 2h.
    #[arg(long, value_name = "TIME", value_parser = clock::parse_moment)]
    since: Option<i64>,
    /// Up to this time.
    #[arg(long, value_name = "TIME", value_parser = clock::parse_moment)]
    until: Option<i64>,
    /// Every record with the request id that an agent's error gave.
    #[arg(long, value_name = "ID", visible_alias = "request")]
    request_id: Option<String>,
    /// Records of every kind: also contracts, leases, plans, approvals and halts.
    #[arg(long)]
    all: bool,
    /// Keep printing calls as they are recorded.
    #[arg(short, long, conflicts_with = "until")]
    follow: bool,
    #[command(flatten)]
    records: KeyedSource,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let Args { contract, session, host, credential, skill, verdict, class, since, until, request_id, .. } = args;
    let Args { all, follow, records, output, .. } = args;
    let host = host.map(|host| host.trim_end_matches('.').to_ascii_lowercase());
    let calls_only = !all && request_id.is_none();
    let filter =
        Filter { calls_only, contract, session, host, credential, skill, request_id, verdict, class, since, until };

    let (mut connection, auditor) = records.connect().await?;
    let mut printer = Printer::new(output);
    let mut readings = HashMap::new();
    loop {
        let mut failure = None;
        for log in &connection.logs {
            let reading = readings.entry(log.namespace.clone());
            let reading = reading.or_insert_with(|| Reading::new(filter.clone(), auditor.as_ref()));
            let waited_through = if follow { reading.search.after } else { u64::MAX };
            loop {
                match reading.next_page(log, waited_through).await {
                    Ok((entries, more)) => {
                        printer.calls(&entries)?;
                        if !more {
                            break;
                        }
                    }
                    Err(error) => break failure = Some(error),
                }
            }
        }
        if !follow {
            failure.map_or(Ok(()), Err)?;
            printer.finish_calls();
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
        // A reader's token lapses, and a port-forward ends with its pod. A state folder may gain a namespace.
        if let Some(failure) = &failure {
            tell(format_args!("{failure:#}; connecting again"));
        }
        if failure.is_some() || records.is_local() {
            connection = records.source.connect().await.unwrap_or(connection);
        }
    }
}

fn named<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_value(text.into())
}
