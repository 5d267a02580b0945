//! Keeps a run's store in step with its files and its state folder.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    declared::{Declared, Finding},
    environment::EnvironmentSecrets,
    files::Files,
};
use crate::{
    api::SandboxContract,
    objects::{
        Key, Objects,
        local::{Local, RunFolder, StateFolder},
        manifest::Text,
    },
    telemetry::terminal::tell,
};

/// Files are read once they have been left alone this long, since half a contract may allow more than the whole.
pub(super) const QUIET: Duration = Duration::from_millis(50);
/// Or after this long, if something in a folder never rests.
pub(super) const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// A file, with its inode, its length and when it last changed.
type Stamp = (PathBuf, Option<(u64, u64, i64, i64)>);

/// What a session's files last held that was fit to use.
pub struct Loaded {
    pub files: Files,
    pub secrets: EnvironmentSecrets,
    pub contract: Key,
    pub declared: Declared,
    texts: Vec<Text>,
}

pub struct Reloader {
    pub(super) loaded: Loaded,
    pub(super) store: Local,
    pub(super) state_folders: [PathBuf; 2],
    /// What was last said to be wrong with the files.
    fault: Option<String>,
}

impl Loaded {
    /// Gives the contract that `name` chooses, and the warnings.
    pub fn new(
        files: Files,
        secrets: EnvironmentSecrets,
        name: Option<&str>,
    ) -> anyhow::Result<(Self, SandboxContract, Vec<Finding>)> {
        let texts = files.read()?;
        let (declared, contract, warnings) = for_session(&texts, &secrets, name)?;
        Ok((Self { files, secrets, contract: Key::of(&contract.metadata), declared, texts }, contract, warnings))
    }

    /// The roles would compile and record every contract that they saw, so they see only the session's.
    fn declare_in(&self, store: &Local) -> anyhow::Result<()> {
        let (others, rest) = self.declared.split_contracts(Some(&self.contract));
        store.declare_with_idle(rest, &others)
    }

    /// Reads the files again, and gives whether any object has changed.
    fn update(&mut self) -> anyhow::Result<bool> {
        let texts = self.files.read()?;
        if texts == self.texts {
            return Ok(false);
        }
        let (declared, ..) = for_session(&texts, &self.secrets, Some(&self.contract.to_string()))?;
        self.texts = texts;
        Ok(std::mem::replace(&mut self.declared, declared) != self.declared)
    }
}

impl Reloader {
    /// Makes the run's store, and fills it.
    pub fn new(loaded: Loaded, state: &StateFolder, run: &RunFolder) -> anyhow::Result<Self> {
        let store = Local::for_run(state.clone(), run.clone());
        loaded.declare_in(&store)?;
        Ok(Self { loaded, store, state_folders: [state.patches(), run.objects()], fault: None })
    }

    pub fn objects(&self) -> Objects {
        Objects::new(self.store.clone())
    }

    /// Follows by looking, which any system can do. Returns only if it can't go on.
    pub async fn poll(mut self) -> anyhow::Result<()> {
        self.loaded.files.let_go();
        let (mut state, mut files, mut edited) = (Vec::new(), Vec::new(), Some(Instant::now()));
        loop {
            let entries = self.state_folders.iter().flat_map(fs::read_dir).flatten().flatten();
            if has_changed(&mut state, entries.map(|entry| entry.path())) {
                self.store.refresh()?;
            }
            let is_quiet = !has_changed(&mut files, self.loaded.files.listed());
            if !is_quiet {
                edited.get_or_insert_with(Instant::now);
            }
            if edited.take_if(|first| is_quiet || first.elapsed() >= LONGEST_WAIT).is_some() {
                self.reload()?;
            }
            sleep(QUIET).await;
        }
    }

    /// A broken edit may have been meant to take a right away, so the contract is withdrawn until it is mended.
    pub(super) fn reload(&mut self) -> anyhow::Result<()> {
        match self.loaded.update() {
            Ok(false) if self.fault.is_none() => self.store.refresh(),
            Ok(_) => {
                self.loaded.declare_in(&self.store)?;
                match self.fault.take() {
                    Some(_) => tell("the files are valid again, and in force"),
                    None => tracing::info!("the edited files are in force"),
                }
                Ok(())
            }
            Err(error) => {
                let (_withdrawn, rest) = self.loaded.declared.split_contracts(None);
                self.store.declare(rest)?;
                let fault = format!("{error:#}");
                if self.fault.replace(fault.clone()).as_ref() != Some(&fault) {
                    tell(format_args!("{fault}\nevery call is refused until this is put right"));
                }
                Ok(())
            }
        }
    }
}

fn for_session(
    texts: &[Text],
    secrets: &EnvironmentSecrets,
    name: Option<&str>,
) -> anyhow::Result<(Declared, SandboxContract, Vec<Finding>)> {
    let (mut declared, warnings) = Declared::parse(texts)?;
    let contract = declared.contract(name)?;
    secrets.add_to(&mut declared, &Key::of(&contract.metadata).namespace);
    Ok((declared, contract, warnings))
}

fn has_changed(known: &mut Vec<Stamp>, paths: impl Iterator<Item = PathBuf>) -> bool {
    let stamp = |path: PathBuf| {
        let version = path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        (path, version)
    };
    std::mem::replace(known, paths.map(stamp).collect()) != *known
}
