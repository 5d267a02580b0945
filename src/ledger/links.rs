//! Following the stored chain as a verifier would, since no counter or pointer in the database can be trusted.

use std::{collections::BTreeMap, sync::Mutex};

use super::Log;
use crate::{
    audit::{Line, Purpose, Signers, Tip},
    sync::lock,
};

/// The most that the ledger writes around a record's hashed parts, and for a checkpoint. More is padding.
const FRAME: usize = 128;
const CHECKPOINT: usize = 176;
/// Past this, what a head covers is read back.
const MOST_LINKS: usize = 1 << 16;

/// This process hashed its way from one tip to the other. So the second follows from the first, whatever is stored.
#[derive(Clone, Copy)]
pub struct Link {
    pub from: Tip,
    pub to: Tip,
}

/// The links that no published head covers yet, by namespace and first sequence.
#[derive(Default)]
pub struct Links(Mutex<BTreeMap<(String, u64), Link>>);

impl Links {
    pub fn remember(&self, namespace: &str, link: Link) {
        let mut links = lock(&self.0);
        if links.len() < MOST_LINKS && link.from.seq < link.to.seq {
            links.insert((namespace.into(), link.from.seq), link);
        }
    }

    /// Removes those that start before a sequence, and gives them in order.
    pub fn take(&self, namespace: &str, before: u64) -> Vec<Link> {
        let range = (namespace.to_owned(), 0)..(namespace.to_owned(), before);
        lock(&self.0).extract_if(range, |_, _| true).map(|(_, link)| link).collect()
    }
}

impl Log {
    /// Whether `end` follows from `start`. Only what `own` doesn't bridge, such as another replica's part, is read.
    pub(super) async fn links_up(&self, namespace: &str, start: Tip, end: Tip, own: &[Link]) -> anyhow::Result<bool> {
        let read = |from, to| self.follow(namespace, from, to, |_, _| {});
        let mut tip = start;
        for link in own.iter().filter(|link| link.from.seq >= start.seq) {
            tip = read(tip, link.from.seq).await?;
            if tip != link.from {
                break;
            }
            tip = link.to;
        }
        // A link may be of a branch that the database has lost since, and so proves no fork.
        Ok(read(tip, end.seq).await? == end || read(start, end.seq).await? == end)
    }

    /// Goes from `tip` towards `end` over the batches that link and are signed, and gives the tip that it reached.
    ///
    /// `each` is told the last sequence and the bytes of each of them.
    pub(super) async fn follow(
        &self,
        namespace: &str,
        mut tip: Tip,
        end: u64,
        mut each: impl FnMut(u64, u64),
    ) -> anyhow::Result<Tip> {
        while tip.seq < end {
            let Some((lines, _)) = self.page(namespace, tip.seq as i64, end as i64).await? else { break };
            let (keys, namespace) = (self.keys.load_full(), namespace.to_owned());
            let check = move || genuine_batches(&lines, tip, keys.signer.public(), &namespace);
            let batches = tokio::task::spawn_blocking(check).await?;
            let Some((last, _)) = batches.last() else { break };
            tip = *last;
            batches.iter().for_each(|(tip, bytes)| each(tip.seq, *bytes));
        }
        Ok(tip)
    }
}

fn genuine_batches(lines: &str, mut tip: Tip, signers: &Signers, namespace: &str) -> Vec<(Tip, u64)> {
    let (mut batches, mut bytes, mut scratch) = (Vec::new(), 0, Vec::new());
    for text in lines.split_inclusive('\n') {
        let Some(line) = serde_json::from_str::<Line>(text).ok().filter(|line| tip.follow(line, &mut scratch)) else {
            break;
        };
        let hashed = line.envelope.get().len() + line.seal.unwrap_or_default().len() + line.ciphertext.len();
        bytes += text.len().min(hashed + FRAME + if line.checkpoint.is_some() { CHECKPOINT } else { 0 }) as u64;
        match line.checkpoint.map(|checkpoint| checkpoint.check(signers, Purpose::Batch, namespace, tip)) {
            Some(Ok(())) => batches.push((tip, std::mem::take(&mut bytes))),
            Some(Err(_)) => break,
            None => {}
        }
    }
    batches
}
