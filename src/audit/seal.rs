//! Sealing a batch of records to the auditor with HPKE (RFC 9180), and opening it again.

use std::fmt::Write;

use anyhow::{Context, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::crypto::{
    aws_lc_rs::hpke::{DH_KEM_X25519_HKDF_SHA256_CHACHA20_POLY1305, HpkeAwsLcRs},
    hpke::{EncapsulatedSecret, Hpke, HpkeOpener},
};
use serde_json::{Map, Value};

use super::{Auditor, Checkpoint, Envelope, FORMAT, Line, Purpose, Recipient, Record, Signer, Text, Tip};
use crate::api::BULK_BASE64;

static SUITE: &HpkeAwsLcRs<32, 32> = DH_KEM_X25519_HKDF_SHA256_CHACHA20_POLY1305;

/// A batch ends at this many records, or once it is this large. A reader fetches and opens a batch whole.
const MOST_RECORDS: usize = 1024;
const FULL_BATCH: usize = 1 << 20;

/// A record as the ledger takes it. The body stays text, so fields that this version doesn't know are kept.
#[derive(Clone, Debug)]
pub struct Unsealed<'a> {
    pub envelope: Envelope<'a>,
    /// A JSON object.
    pub body: Text<'a>,
}

impl<'a> From<Record<'a>> for Unsealed<'a> {
    fn from(Record { envelope, body }: Record<'a>) -> Self {
        Self { envelope, body: serde_json::to_string(&body).expect("a body has string keys").into() }
    }
}

/// A batch that is sealed but has no place in a chain yet, so the costly part needs no lock.
pub struct Sealed {
    seal: String,
    /// Each record's envelope, then its ciphertext.
    text: String,
    lengths: Vec<(usize, usize)>,
}

impl Sealed {
    /// A little more than a batch takes beside its records.
    pub const OVERHEAD: usize = 256;

    /// Seals as many of the records as fit in a batch, from the first on.
    pub fn new(recipient: &Recipient, records: &[Unsealed<'_>]) -> anyhow::Result<Self> {
        let (encapsulation, mut sealer) = SUITE.setup_sealer(FORMAT.as_bytes(), &recipient.0)?;
        let records = &records[..records.len().min(MOST_RECORDS)];
        let (mut text, mut lengths) = (Vec::with_capacity(640 * records.len()), Vec::with_capacity(records.len()));
        for Unsealed { envelope, body } in records {
            let start = text.len();
            envelope.spell(&mut text)?;
            let middle = text.len();
            let ciphertext = sealer.seal(&text[start..], body.as_bytes())?;
            text.resize(middle + ciphertext.len().div_ceil(3) * 4, 0);
            BULK_BASE64.encode_slice(ciphertext, &mut text[middle..])?;
            lengths.push((middle - start, text.len() - middle));
            if text.len() >= FULL_BATCH {
                break;
            }
        }
        let seal = format!("{}:{}", recipient.id(), BASE64_STANDARD.encode(encapsulation.0));
        Ok(Self { seal, text: String::from_utf8(text)?, lengths })
    }

    pub fn count(&self) -> usize {
        self.lengths.len()
    }

    /// A little more than the bytes of each line.
    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.lengths.iter().map(|(envelope, ciphertext)| envelope + ciphertext + 128)
    }

    /// The batch's lines, linked after `tip` and signed.
    pub fn chain(&self, tip: &mut Tip, signer: &Signer, namespace: &str, time: i64) -> String {
        let mut lines = String::with_capacity(self.sizes().sum::<usize>() + Self::OVERHEAD);
        let (mut rest, mut scratch) = (self.text.as_str(), Vec::new());
        for (index, &(envelope, ciphertext)) in self.lengths.iter().enumerate() {
            let (record, after) = rest.split_at(envelope + ciphertext);
            let (envelope, ciphertext) = record.split_at(envelope);
            rest = after;
            let seal = if index == 0 { self.seal.as_str() } else { "" };
            let hash = tip.link([envelope, seal, ciphertext], &mut scratch);

            let _ = write!(lines, r#"{{"seq":{},"envelope":"#, tip.seq);
            lines.push_str(envelope);
            if index == 0 {
                lines.extend([r#","seal":""#, seal, "\""]);
            }
            let hash = str::from_utf8(&hash).expect("hexadecimal is ASCII");
            lines.extend([r#","ciphertext":""#, ciphertext, r#"","hash":""#, hash, "\""]);
            if rest.is_empty() {
                let checkpoint = Checkpoint::sign(signer, Purpose::Batch, namespace, *tip, time);
                let _ = write!(lines, r#","checkpoint":{}"#, serde_json::json!(checkpoint));
            }
            lines.push_str("}\n");
        }
        lines
    }
}

/// Opens bodies. It must be given every line of a batch, in order.
pub struct Opener<'a> {
    auditor: &'a Auditor,
    context: Result<Box<dyn HpkeOpener>, String>,
}

impl<'a> Opener<'a> {
    pub fn new(auditor: &'a Auditor) -> Self {
        Self { auditor, context: Err("the start of its batch is missing".into()) }
    }

    pub fn open(&mut self, line: &Line<'_>) -> anyhow::Result<Map<String, Value>> {
        if let Some(seal) = line.seal {
            self.context = self.start(seal).map_err(|error| error.to_string());
        }
        let context = self.context.as_mut().map_err(|why| anyhow!("{why}"))?;
        let body = context.open(line.compact_envelope().as_bytes(), &BULK_BASE64.decode(line.ciphertext)?);
        Ok(serde_json::from_slice(&body.ok().context("it or an earlier record of its batch was altered")?)?)
    }

    fn start(&self, seal: &str) -> anyhow::Result<Box<dyn HpkeOpener>> {
        let (id, encapsulation) = seal.split_once(':').context("its seal is malformed")?;
        let key = self.auditor.find(id).with_context(|| format!("it is sealed to another auditor key, {id:?}"))?;
        Ok(SUITE.setup_opener(&EncapsulatedSecret(BASE64_STANDARD.decode(encapsulation)?), FORMAT.as_bytes(), key)?)
    }
}
