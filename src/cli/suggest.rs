//! `postern suggest`.

use std::process::ExitCode;

use anyhow::{Context, ensure};

use super::{
    Outcome, block_on,
    output::{self, Output, tell},
    recorded::Recorded,
};
use crate::{
    api::{Mode, count},
    draft::{Draft, Traffic},
};

#[derive(clap::Args)]
pub struct Args {
    /// The contract under which the calls were recorded, if several have run in shadow or observe.
    #[arg(long, value_name = "NAME")]
    contract: Option<String>,
    /// The draft's name. The default is that contract's.
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// List each recorded path, even where a built-in skill would cover it and more.
    #[arg(long)]
    no_skills: bool,
    #[command(flatten)]
    recorded: Recorded,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Outcome {
    let (key, traffic) = block_on(async {
        let records = args.recorded.open().await?;
        let mut contracts = records.contracts(|spec| spec.mode != Mode::Enforce).await?;
        ensure!(
            !contracts.is_empty() || args.contract.is_some(),
            "nothing here has run in shadow or observe; record a run with `postern run --observe`, or set a \
             contract's `mode`"
        );
        let key = records.choose(contracts.keys(), args.contract.as_deref(), "--contract")?;
        let base = contracts.remove(&key).unwrap_or_else(|| {
            tell(format_args!("warning: the log has no shadow or observe version of {key}, so its rules are not kept"));
            Default::default()
        });
        let mut traffic = Traffic::new(base, !args.no_skills).context("the recorded contract is no longer valid")?;
        records.each_call(&key, |seen| traffic.add(seen)).await?;
        Ok((key, traffic))
    })?;
    let draft = Draft::new(args.name.as_deref().unwrap_or(&key.name), &traffic)?;
    let is_local = args.recorded.source.is_local();
    let yaml = draft.yaml(Some(key.namespace.as_str()).filter(|namespace| !is_local || *namespace != "default"))?;
    match args.output.format {
        output::Format::Text => output::line(yaml.trim_end())?,
        output::Format::Json => {
            let items: Vec<serde_json::Value> = serde_saphyr::from_multiple(&yaml)?;
            args.output.print(&serde_json::json!({"apiVersion": "v1", "kind": "List", "items": items}), String::new)?;
        }
    }

    draft.omissions().iter().for_each(|omission| tell(format_args!("left out: {}", output::safe(omission))));
    let open =
        match yaml.lines().filter(|line| line.trim_start().starts_with('#')).flat_map(|it| it.matches("TODO:")).count()
        {
            0 => String::new(),
            open => format!(", with {} for you", count(open as u64, "TODO")),
        };
    tell(format_args!("drafted from {}{open}", count(traffic.calls(), "call")));
    if is_local {
        let flags: String = draft.secret_flags().iter().map(|flag| format!(" {flag}")).collect();
        tell(format_args!("to enforce it: postern run -f FILE{flags} -- COMMAND"));
    }
    draft.check().context("the draft needs an edit before it passes `postern check`")?;
    Ok(ExitCode::SUCCESS)
}

fn parse_name(name: &str) -> Result<String, &'static str> {
    let plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let fits = name.len() <= 63 && name.starts_with(plain) && name.ends_with(plain);
    let fits = fits && name.chars().all(|letter| plain(letter) || letter == '-');
    fits.then(|| name.into()).ok_or("use at most 63 lower-case letters, digits and dashes")
}
