//! The views as tables and as JSON Lines. They are printed a page at a time, so a column can only grow.

use serde::Serialize;

use crate::{
    audit::{Entry, Envelope, Kind, name_of as name},
    cli::output::{self, Format, Output, safe, tell},
    wire::ledger::{SessionState, SessionSummary},
};

/// A longer cell does not widen its column.
const WIDEST: usize = 64;

pub struct Printer {
    format: Format,
    /// Empty until the heading is printed.
    widths: Vec<usize>,
}

impl Printer {
    pub fn new(output: Output) -> Self {
        Self { format: output.format, widths: Vec::new() }
    }

    pub fn calls(&mut self, entries: &[Entry]) -> anyhow::Result<()> {
        let header = ["TIME", "SESSION", "REQUEST", "VERDICT", "RESULT", "CLASS", "RULE", "CREDENTIAL", "CALL"];
        self.page(entries, header, |entry @ Entry { envelope, .. }| {
            let Envelope { session, request_id, rule, credential, .. } = envelope;
            let [session, request, rule, credential] = [session, request_id, rule, credential].map(ToString::to_string);
            let (verdict, class) = (name(envelope.verdict), name(envelope.class));
            let kind = if envelope.kind == Kind::Call { String::new() } else { name(envelope.kind) + ":" };
            let call = words([kind, entry.destination(), cause(entry)]);
            [time(envelope.time), session, request, verdict, result(envelope), class, rule, credential, call]
        })
    }

    pub fn finish_calls(&self) {
        if self.format == Format::Text && self.widths.is_empty() {
            tell("no calls match");
        }
    }

    pub fn title(&mut self, Envelope { namespace, session, contract, .. }: &Envelope<'_>) -> anyhow::Result<()> {
        self.widths.clear();
        match self.format {
            Format::Text => {
                output::line(&(safe(&format!("session {namespace}/{session}, contract {contract}")) + "\n"))
            }
            Format::Json => Ok(()),
        }
    }

    pub fn story(&mut self, entries: &[Entry]) -> anyhow::Result<()> {
        self.page(
            entries,
            ["TIME", "SEQ", "EVENT", "REQUEST", "RESULT", "WHAT"],
            |entry @ Entry { envelope, .. }| {
                let labelled =
                    |label, text: &str| if text.is_empty() { String::new() } else { format!("{label}={text}") };
                let what = words([
                    entry.destination(),
                    labelled("class", &name(envelope.class)),
                    labelled("rule", &envelope.rule),
                    labelled("credential", &envelope.credential),
                    labelled("policy", if envelope.kind == Kind::Contract { entry.field("policy") } else { "" }),
                    cause(entry),
                    facts(entry),
                ]);
                let result = words([name(envelope.verdict), result(envelope)]);
                [
                    time(envelope.time),
                    entry.seq.to_string(),
                    name(envelope.kind),
                    envelope.request_id.to_string(),
                    result,
                    what,
                ]
            },
        )
    }

    fn page<const N: usize>(
        &mut self,
        entries: &[Entry],
        header: [&str; N],
        row: impl Fn(&Entry) -> [String; N],
    ) -> anyhow::Result<()> {
        if self.format == Format::Json || entries.is_empty() {
            return json_lines(entries);
        }
        let header = self.widths.is_empty().then(|| header.map(String::from));
        let shown = |cell: String| if cell.is_empty() { "-".into() } else { safe(&cell) };
        let rows: Vec<_> = header.into_iter().chain(entries.iter().map(|entry| row(entry).map(shown))).collect();
        self.widths.resize(N, 0);
        for row in &rows {
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.chars().count().clamp(*width, WIDEST);
            }
        }
        let line = |row: &[String; N]| {
            let cells = row.iter().zip(&self.widths).map(|(cell, width)| format!("{cell:width$}   "));
            cells.collect::<String>().trim_end().to_owned() + "\n"
        };
        output::bytes(rows.iter().map(line).collect::<String>().as_bytes())
    }
}

pub fn sessions(output: Output, sessions: &[SessionSummary]) -> anyhow::Result<()> {
    if output.format == Format::Json {
        return json_lines(sessions);
    }
    let header = ["NAMESPACE", "NAME", "CONTRACT", "FIRST", "LAST", "CALLS", "DENIED", "STATE"];
    output.list(sessions, header, |session| {
        let SessionSummary { namespace, name, contract, first, last, calls, denied, halted, state } = session.clone();
        let state = match state {
            SessionState::Open => "open",
            SessionState::Closed => "closed",
            SessionState::NeverClosed => "never closed",
        };
        let state = if halted { format!("{state}, halted") } else { state.into() };
        [namespace, name, contract, time(first), time(last), calls.to_string(), denied.to_string(), state]
    })
}

pub fn time(micros: i64) -> String {
    jiff::Timestamp::from_microsecond(micros).map_or_else(|_| micros.to_string(), |time| format!("{time:.3}"))
}

fn json_lines(items: &[impl Serialize]) -> anyhow::Result<()> {
    let mut lines = Vec::new();
    for item in items {
        serde_json::to_writer(&mut lines, item)?;
        lines.push(b'\n');
    }
    output::bytes(&lines)
}

fn result(envelope: &Envelope<'_>) -> String {
    words([envelope.status.map(|status| status.to_string()).unwrap_or_default(), name(envelope.code)])
}

fn cause(entry: &Entry) -> String {
    Some(entry.field("cause")).filter(|cause| !cause.is_empty()).map(|cause| format!("({cause})")).unwrap_or_default()
}

/// The short values of a record's detail. A contract's text or a long diff is left to `-o json`.
fn facts(entry: &Entry) -> String {
    let detail = entry.body.as_ref().and_then(|body| body.get("detail")?.as_object());
    // A halt's detail repeats its other fields.
    let detail = detail.filter(|_| entry.envelope.kind != Kind::SessionHalted).into_iter().flatten();
    let facts = detail.filter(|(_, value)| !value.is_null()).map(|(key, value)| format!("{key}={value}"));
    words(facts.filter(|fact| fact.len() <= 160))
}

fn words(words: impl IntoIterator<Item = String>) -> String {
    words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
