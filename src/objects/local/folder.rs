//! The state folder, which runs and `--state` commands share.
//!
//! ```text
//! ledger/                          the records of every run
//! patches/OBJECT.json              changes to objects of the -f files, such as a revocation
//! runs/SESSION/declared.json       the run's -f files, without Secrets
//! runs/SESSION/objects/OBJECT.json what the run has created: its session, its Approvals
//! runs/SESSION/spool/, sidecar/    the sidecar's own
//! ```

use std::{
    fs::{self, DirBuilder, File},
    io::{ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct StateFolder(PathBuf);

/// One run's part of the state folder.
#[derive(Clone, Debug)]
pub struct RunFolder(PathBuf);

impl StateFolder {
    /// Makes it if need be, for this user alone.
    pub fn create(path: &Path) -> anyhow::Result<Self> {
        for part in ["runs", "patches", "ledger"] {
            make_folder(&path.join(part))?;
        }
        Self::open(path)
    }

    pub fn open(path: &Path) -> anyhow::Result<Self> {
        ensure!(path.join("runs").is_dir(), "{} is not a state folder of `postern run`; check --state", path.display());
        Ok(Self(path.canonicalize()?))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn ledger(&self) -> PathBuf {
        self.0.join("ledger")
    }

    pub fn patches(&self) -> PathBuf {
        self.0.join("patches")
    }

    /// Starts a run's folder. The run counts as alive until the file is closed, as it is by `kill -9` too.
    pub fn begin_run(&self, session: &str) -> anyhow::Result<(RunFolder, File)> {
        let _others_wait = self.lock()?;
        let run = self.run(session);
        for part in [run.objects(), run.spool(), run.sidecar()] {
            make_folder(&part)?;
        }
        let alive = File::open(&run.0)?;
        alive.lock().with_context(|| format!("can't lock {}", run.0.display()))?;
        Ok((run, alive))
    }

    pub fn run(&self, session: &str) -> RunFolder {
        RunFolder(self.0.join("runs").join(session))
    }

    pub fn runs(&self) -> anyhow::Result<Vec<RunFolder>> {
        Ok(entries(&self.0.join("runs"))?.into_iter().filter(|path| path.is_dir()).map(RunFolder).collect())
    }

    /// Keeps other processes from writing until the file is dropped.
    pub fn lock(&self) -> anyhow::Result<File> {
        let locked = File::open(&self.0).and_then(|folder| folder.lock().map(|()| folder));
        locked.with_context(|| format!("can't lock {}", self.0.display()))
    }
}

impl RunFolder {
    pub fn objects(&self) -> PathBuf {
        self.0.join("objects")
    }

    pub fn spool(&self) -> PathBuf {
        self.0.join("spool")
    }

    pub fn sidecar(&self) -> PathBuf {
        self.0.join("sidecar")
    }

    pub fn is_alive(&self) -> bool {
        File::open(&self.0).is_ok_and(|folder| folder.try_lock_shared().is_err())
    }

    /// If the run is over, keeps other runs from tidying up after it too, until the file is dropped.
    pub fn claim_if_over(&self, state: &StateFolder) -> anyhow::Result<Option<File>> {
        let _none_is_beginning = state.lock()?;
        Ok(File::open(&self.0).ok().filter(|folder| folder.try_lock().is_ok()))
    }

    pub(super) fn declared(&self) -> PathBuf {
        self.0.join("declared.json")
    }

    pub(super) fn object_files(&self) -> anyhow::Result<Vec<PathBuf>> {
        let mut files = entries(&self.objects())?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
        Ok(files)
    }
}

/// `None` if there is no such file.
pub(super) fn read(file: &Path) -> anyhow::Result<Option<Value>> {
    let value = match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
    };
    value.map(Some).with_context(|| format!("can't read {}", file.display()))
}

/// A reader sees the old content or the new, never a part.
pub(super) fn write(file: &Path, value: &impl Serialize) -> anyhow::Result<()> {
    let replace = || -> anyhow::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(file.parent().context("it is in no folder")?)?;
        draft.write_all((serde_json::to_string_pretty(value)? + "\n").as_bytes())?;
        draft.as_file().sync_data()?;
        draft.persist(file)?;
        Ok(())
    };
    replace().with_context(|| format!("can't write {}", file.display()))
}

pub(super) fn entries(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
    }
    .with_context(|| format!("can't read {}", folder.display()))
}

fn make_folder(path: &Path) -> anyhow::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(|| format!("can't make {}", path.display()))
}
