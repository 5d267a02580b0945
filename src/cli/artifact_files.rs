//! Hand-off schemas and artifacts as files, for `postern validate`, `doctor` and `hook`.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use serde::Serialize;

use crate::schema::{Catalog, FILE_SUFFIX, LARGEST_ARTIFACT, Rejection, Sources, read_json};

pub const BLACKBOARD_FOLDER: &str = ".postern/blackboard";

/// The `--schemas` flag.
#[derive(clap::Args)]
pub struct Schemas {
    /// A folder of NOUN.vMAJOR.schema.json files, to add to the built-in schemas or replace them.
    #[arg(long = "schemas", env = "POSTERN_SCHEMAS", value_name = "DIR")]
    folders: Vec<PathBuf>,
}

/// What came of checking one artifact.
#[derive(Serialize)]
pub struct Checked {
    pub file: String,
    pub schema: Option<String>,
    pub valid: bool,
    pub violations: Vec<String>,
}

impl Schemas {
    /// Fails on any schema that can't be used, whether or not an artifact names it.
    pub fn load(&self) -> anyhow::Result<Catalog> {
        let (mut own, mut files) = (Sources::new(), Vec::new());
        for folder in &self.folders {
            let before = files.len();
            for entry in fs::read_dir(folder).with_context(|| format!("can't read {}", folder.display()))? {
                let entry = entry?;
                let (file_name, path) = (entry.file_name(), entry.path());
                let Some(name) = file_name.to_str().and_then(|name| name.strip_suffix(FILE_SUFFIX)) else { continue };
                let bytes = read_regular(&path).with_context(|| format!("can't read {}", path.display()))?;
                ensure!(bytes.len() <= LARGEST_ARTIFACT, "{} is larger than {LARGEST_ARTIFACT} bytes", path.display());
                let source = read_json(&bytes).with_context(|| format!("{} is not valid JSON", path.display()))?;
                if own.insert(name.into(), source.into()).is_some() {
                    bail!("{} is a second schema named {name}; remove one", path.display());
                }
                files.push((path, name.to_owned()));
            }
            ensure!(files.len() > before, "{} has no file named NOUN.vMAJOR{FILE_SUFFIX}", folder.display());
        }
        files.sort();
        let catalog = Catalog::new(&own);
        let faults: Vec<_> = files
            .iter()
            .flat_map(|(path, name)| catalog.faults(name).iter().map(|fault| format!("{}: {fault}", path.display())))
            .collect();
        ensure!(faults.is_empty(), "{}", faults.join("\n"));
        Ok(catalog)
    }
}

impl Checked {
    pub fn invalid(file: String, rejection: &Rejection) -> Self {
        Self { file, schema: rejection.schema.clone(), valid: false, violations: rejection.lines().collect() }
    }
}

/// Holds a file that an agent wrote to the schema that it names.
pub fn check_file(catalog: &Catalog, path: &Path) -> Option<Rejection> {
    match read_regular(path) {
        Ok(bytes) => catalog.read(None, &bytes).err(),
        Err(error) => Some(Rejection::of(None, "#", format!("can't be read: {error}"))),
    }
}

pub fn is_artifact_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
        && !path.as_os_str().as_encoded_bytes().ends_with(FILE_SUFFIX.as_bytes())
}

/// Reads one byte past the limit, to show that there is more.
pub fn bounded(input: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(8 << 10);
    input.take(LARGEST_ARTIFACT as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Opening a named pipe would wait for ever.
fn read_regular(path: &Path) -> io::Result<Vec<u8>> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    bounded(File::open(path)?)
}
