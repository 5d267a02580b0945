//! Reads a log from its oldest record on, a page at a time.

use crate::{
    audit::{Auditor, Entry, Envelope, Filter, Joiner, Selector, Taken},
    cli::output::tell,
    operate::source::{Log, Source},
    wire::ledger::{Found, SEARCH, Search},
};

/// All that the filter takes, each call with its outcome.
pub async fn envelopes(source: &Source, filter: Filter) -> anyhow::Result<Vec<Envelope<'static>>> {
    let mut all = Vec::new();
    for log in &source.connect().await?.logs {
        each_entry(log, filter.clone(), None, |entry| {
            all.push(entry.envelope);
            Ok(())
        })
        .await?;
    }
    Ok(all)
}

/// The same for one log, a page at a time.
pub async fn each_entry(
    log: &Log,
    filter: Filter,
    auditor: Option<&Auditor>,
    mut visit: impl FnMut(Entry) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (mut reading, mut more) = (Reading::new(filter, auditor), true);
    while more {
        let entries;
        (entries, more) = reading.next_page(log, u64::MAX).await?;
        entries.into_iter().try_for_each(&mut visit)?;
    }
    Ok(())
}

/// A place in one log.
pub(super) struct Reading<'a> {
    pub search: Search,
    joiner: Joiner,
    pub auditor: Option<&'a Auditor>,
    warned: bool,
}

impl<'a> Reading<'a> {
    pub fn new(filter: Filter, auditor: Option<&'a Auditor>) -> Self {
        let search = Search { selector: Selector::new(filter), after: 0 };
        Self { search, joiner: Joiner::default(), auditor, warned: false }
    }

    /// Some entries, and whether the log has more. At its end, calls up to `waited_through` wait for no outcome.
    pub async fn next_page(&mut self, log: &Log, waited_through: u64) -> anyhow::Result<(Vec<Entry>, bool)> {
        let Found { lines, through, more } = log.ask(SEARCH, &self.search).await?;
        self.search.after = through;
        let Taken { entries, sealed } = Taken::of(&lines, through, &mut self.search.selector, self.auditor)?;
        if let Some(why) = sealed
            && !std::mem::replace(&mut self.warned, true)
        {
            tell(why);
        }
        entries.into_iter().for_each(|entry| self.joiner.push(entry));
        let joined = std::iter::from_fn(|| self.joiner.pop(if more { 0 } else { waited_through }));
        Ok((joined.filter(|entry| self.search.selector.filter.shows(entry)).collect(), more))
    }
}
