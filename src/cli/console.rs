//! `postern console`.

use std::process::ExitCode;

use serde_json::json;

use super::{
    Outcome, block_on,
    output::{Output, tell},
    termination,
};
use crate::{console::Server, operate::source::KeyedSource};

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1. With 0, any that is free.
    #[arg(long, default_value_t = 0)]
    port: u16,
    #[command(flatten)]
    records: KeyedSource,
    #[command(flatten)]
    output: Output,
}

pub fn run(Args { port, records, output }: Args) -> Outcome {
    block_on(async {
        let stop = termination()?;
        let server = Server::bind(records, port).await?;
        let url = server.url();
        tell("open this address in a browser; it acts with your rights, so keep it to yourself. Ctrl-C ends it");
        output.print(&json!({"url": url}), || url.clone())?;
        tokio::select! {
            served = server.serve() => served,
            () = stop => Ok(()),
        }
    })?;
    Ok(ExitCode::SUCCESS)
}
