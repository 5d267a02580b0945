//! The recorded calls of one contract, for `postern suggest` and `postern test --replay`.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use serde::Deserialize;

use super::{
    WrongUse,
    audit::each_entry,
    output::{Progress, tell},
};
use crate::{
    api::{SandboxContractSpec, count},
    audit::{Auditor, Filter, Kind},
    draft::Seen,
    objects::Key,
    operate::source::{Connection, KeyedSource},
    telemetry::clock,
};

/// Flatten it into a command's arguments.
#[derive(clap::Args)]
pub struct Recorded {
    /// Only this session's calls.
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Only calls from this time on: 2027-01-02T09:00:00Z, or a length of time ago, such as 2h.
    #[arg(long, value_name = "TIME", value_parser = clock::parse_moment)]
    since: Option<i64>,
    #[command(flatten)]
    pub source: KeyedSource,
}

pub struct Records<'a> {
    wanted: &'a Recorded,
    connection: Connection,
    auditor: Auditor,
}

impl Recorded {
    pub async fn open(&self) -> anyhow::Result<Records<'_>> {
        let (connection, auditor) = self.source.connect().await?;
        let auditor = auditor.context("paths are sealed, and you can't read the auditor's key; pass --auditor-key")?;
        Ok(Records { wanted: self, connection, auditor })
    }
}

impl Records<'_> {
    /// Each recorded contract's last version that is `wanted`.
    pub async fn contracts(
        &self,
        wanted: impl Fn(&SandboxContractSpec) -> bool,
    ) -> anyhow::Result<BTreeMap<Key, SandboxContractSpec>> {
        let (mut contracts, filter) = (BTreeMap::new(), Filter { session: Some(String::new()), ..Filter::default() });
        for log in &self.connection.logs {
            each_entry(log, filter.clone(), Some(&self.auditor), |entry| {
                if entry.envelope.kind == Kind::Contract {
                    let body = entry.body.as_ref().context("this key doesn't open the records; pass --auditor-key")?;
                    let spec = body.get("detail").and_then(|it| SandboxContractSpec::deserialize(&it["spec"]).ok());
                    let key = Key::new(&log.namespace, entry.envelope.contract);
                    contracts.extend(spec.filter(&wanted).map(|spec| (key, spec)));
                }
                Ok(())
            })
            .await?;
        }
        Ok(contracts)
    }

    /// The contract with this name, or else the only one. `flag` is how the user names one.
    pub fn choose<'a>(
        &self,
        known: impl Iterator<Item = &'a Key> + Clone,
        name: Option<&str>,
        flag: &str,
    ) -> Result<Key, WrongUse> {
        let all = known.clone().map(Key::to_string).collect::<Vec<_>>().join(", ");
        let fitting = known.filter(|key| name.is_none_or(|name| key.name == name || key.to_string() == name));
        match (&fitting.collect::<Vec<_>>()[..], name, &self.connection.logs[..]) {
            ([only], ..) => Ok((*only).clone()),
            // Retention may have removed the record of its version.
            ([], Some(name), [log]) => Ok(Key::new(&log.namespace, name)),
            _ if all.is_empty() => Err(WrongUse(format!("the log has no version of a contract; name one with {flag}"))),
            _ => Err(WrongUse(format!("choose a contract with {flag}; the log has {all}"))),
        }
    }

    /// Reads a page at a time, so that it holds few calls however many there are.
    pub async fn each_call(&self, contract: &Key, mut visit: impl FnMut(&Seen)) -> anyhow::Result<()> {
        let Recorded { session, since, .. } = self.wanted;
        let (session, name) = (session.clone(), Some(contract.name.clone()));
        let filter = Filter { calls_only: true, contract: name, session, since: *since, ..Filter::default() };
        let (progress, mut read, mut unread) = (Progress::items("calls read", None), 0_u64, 0);
        for log in self.connection.logs.iter().filter(|log| log.namespace == contract.namespace) {
            each_entry(log, filter.clone(), Some(&self.auditor), |entry| {
                match Seen::of(&entry) {
                    Some(seen) => {
                        visit(&seen);
                        read += 1;
                        progress.add(1);
                    }
                    None => unread += u64::from(entry.envelope.kind == Kind::Call),
                }
                Ok(())
            })
            .await?;
        }
        drop(progress);
        if unread > 0 {
            tell(format_args!("warning: {} can't be opened or read as a call", count(unread, "record")));
        }
        ensure!(read > 0, "the log has no calls under {contract}; `postern audit sessions` lists what it has");
        Ok(())
    }
}
