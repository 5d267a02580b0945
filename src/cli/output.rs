//! What commands print on stdout, and their progress on stderr.

use std::{
    env,
    io::{self, ErrorKind, IsTerminal, Read, Write},
};

use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;

pub use crate::telemetry::terminal::{safe, tell};

/// The `-o` flag. Flatten it into a command's arguments.
#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// How to print the result.
    #[arg(short = 'o', long = "output", value_enum, default_value_t = Format::Text, value_name = "FORMAT")]
    pub format: Format,
}

#[derive(Clone, Copy, Eq, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Whoever read stdout has gone, which is no failure.
#[derive(Debug, thiserror::Error)]
#[error("stdout is closed")]
pub struct Closed;

#[derive(Clone, Copy)]
pub enum Tone {
    Good,
    Bad,
    Doubt,
    Heading,
}

/// A line on stderr, if that is a terminal. It is cleared when this is dropped.
pub struct Progress(ProgressBar);

impl Output {
    /// Prints `data` as JSON, or else what `text` makes, which must pass an agent's words through [`safe`].
    pub fn print(self, data: &impl Serialize, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        match self.format {
            Format::Text => line(&text()),
            Format::Json => line(&serde_json::to_string_pretty(data)?),
        }
    }

    /// Prints `items` as a JSON list, or as a table with one row for each.
    pub fn list<T: Serialize, const N: usize>(
        self,
        items: &[T],
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> anyhow::Result<()> {
        self.print(&items, || {
            let table = table(header, items.iter().map(row));
            let (header, rows) = table.split_at(table.find('\n').unwrap_or(table.len()));
            paint(Tone::Heading, header) + rows
        })
    }
}

impl Progress {
    pub fn items(what: &str, total: Option<usize>) -> Self {
        let figures = if total.is_some() { "{human_pos} of {human_len}" } else { "{human_pos}" };
        Self::new(figures, what, total.map(|total| total as u64))
    }

    pub fn bytes(what: &str, total: Option<u64>) -> Self {
        Self::new(if total.is_some() { "{bytes} of {total_bytes}" } else { "{bytes}" }, what, total)
    }

    /// For a command that prints as it goes. On a terminal that shows its progress, and this line would break it up.
    pub fn beside_output(self) -> Self {
        if io::stdout().is_terminal() { Self(ProgressBar::hidden()) } else { self }
    }

    pub fn add(&self, done: usize) {
        self.0.inc(done as u64);
    }

    pub fn reading(self, input: impl Read) -> impl Read {
        self.0.wrap_read(input)
    }

    fn new(figures: &str, what: &str, total: Option<u64>) -> Self {
        let style = ProgressStyle::with_template(&format!("postern: {figures} {what}, in {{elapsed}}"));
        let style = style.expect("the templates are fixed");
        Self(ProgressBar::with_draw_target(total, ProgressDrawTarget::stderr_with_hz(5)).with_style(style))
    }
}

/// Colours text for stdout, if that is a terminal and NO_COLOR is not set.
pub fn paint(tone: Tone, text: &str) -> String {
    let is_wanted = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_some_and(|term| term != "dumb")
        && io::stdout().is_terminal();
    let style = match tone {
        _ if !is_wanted => Style::new(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
        Tone::Doubt => AnsiColor::Yellow.on_default(),
        Tone::Heading => Style::new().bold(),
    };
    format!("{style}{text}{style:#}")
}

/// Columns as kubectl prints them. Every cell is made [`safe`].
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| safe(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    table.trim_fmt()
}

/// Objects as a YAML stream.
pub fn documents<T: Serialize>(objects: impl IntoIterator<Item = T>) -> anyhow::Result<()> {
    let texts: Vec<_> = objects.into_iter().map(|object| serde_saphyr::to_string(&object)).collect::<Result<_, _>>()?;
    bytes(texts.join("---\n").as_bytes())
}

/// `println!` without its panic when stdout is closed.
pub fn line(text: &str) -> anyhow::Result<()> {
    bytes(format!("{text}\n").as_bytes())
}

pub fn bytes(bytes: &[u8]) -> anyhow::Result<()> {
    let mut stdout = io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Closed.into()),
        written => Ok(written?),
    }
}
