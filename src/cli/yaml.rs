//! A YAML or JSON file that is no manifest.

use std::{io, path::Path};

use anyhow::Context;
use serde::de::DeserializeOwned;

use crate::objects::manifest;

/// `what` completes "FILE is not".
pub fn read<T: DeserializeOwned>(file: &Path, what: &str) -> anyhow::Result<T> {
    let text = io::read_to_string(manifest::open(file)?).with_context(|| format!("can't read {}", file.display()))?;
    // The parser would count a byte-order mark as indentation.
    serde_yaml::from_str(text.trim_start_matches('\u{feff}'))
        .with_context(|| format!("{} is not {what}", file.display()))
}
