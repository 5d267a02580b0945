//! The `-f` files of a run. They are held open and read through their descriptors, so that nothing which the agent
//! does to a path changes what is read.

use std::{
    fs::File,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use serde_json::json;

use super::path_of;
use crate::{
    api::API_VERSION,
    objects::manifest::{self, Text},
};

#[derive(Default)]
pub struct Files {
    held: Vec<Held>,
    /// From pipes, which can be read only once.
    piped: Vec<Text>,
    compromised: Option<PathBuf>,
}

/// A file or a folder.
struct Held {
    /// As the user wrote it.
    name: PathBuf,
    real: PathBuf,
    /// Without one, it is read by its name.
    handle: Option<File>,
}

impl Held {
    fn path(&self) -> PathBuf {
        self.handle.as_ref().map_or_else(|| self.real.clone(), path_of)
    }
}

impl Files {
    pub fn open(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut files = Self::default();
        for path in paths {
            let handle = manifest::open(path)?;
            let kind = handle.metadata()?;
            // A shell's here-document may be a file that has no name.
            if !kind.is_dir() && (!kind.is_file() || kind.nlink() == 0) {
                files.piped.push(Text::read(path, handle)?);
                continue;
            }
            let real = files.hold(path, handle)?;
            for entry in if kind.is_dir() { manifest::files_in(path)? } else { Vec::new() } {
                if !real_path(&entry)?.starts_with(&real) {
                    files.hold(&entry, manifest::open(&entry)?)?;
                }
            }
        }
        Ok(files)
    }

    /// In place of files, a contract that only records.
    pub fn observing(name: Option<&str>) -> anyhow::Result<Self> {
        let metadata = json!({"name": name.unwrap_or("agent")});
        let contract = json!({"apiVersion": API_VERSION, "kind": "SandboxContract", "metadata": metadata, "spec": {"mode": "observe"}});
        let piped = vec![Text::read(Path::new("--contract"), contract.to_string().as_bytes())?];
        Ok(Self { piped, ..Self::default() })
    }

    pub fn real_paths(&self) -> impl Iterator<Item = &Path> {
        self.held.iter().map(|held| held.real.as_path())
    }

    /// Whether this is one of the files that are read.
    pub fn includes(&self, real: &Path) -> bool {
        let lists = |folder| {
            manifest::files_in(folder)
                .is_ok_and(|files| files.iter().any(|file| file.canonicalize().is_ok_and(|file| file == real)))
        };
        self.real_paths().any(|held| held == real || lists(held))
    }

    /// A path that leads to each held file and folder, wherever it now is.
    pub fn handles(&self) -> impl Iterator<Item = PathBuf> {
        self.held.iter().map(Held::path)
    }

    /// From now on they are read by name, which is enough where no agent is kept from them.
    pub fn let_go(&mut self) {
        self.held.iter_mut().for_each(|held| held.handle = None);
    }

    /// Each file that would be read now.
    pub fn listed(&self) -> impl Iterator<Item = PathBuf> {
        self.handles()
            .flat_map(|path| if path.is_dir() { manifest::files_in(&path).unwrap_or_default() } else { vec![path] })
    }

    pub fn replace(&mut self, real: &Path, handle: File) {
        if let Some(held) = self.held.iter_mut().find(|held| held.real == real) {
            held.handle = Some(handle);
        }
    }

    /// Makes every later [`Self::read`] fail.
    pub fn compromise(&mut self, real: PathBuf) {
        self.compromised.get_or_insert(real);
    }

    pub fn read(&self) -> anyhow::Result<Vec<Text>> {
        if let Some(path) = &self.compromised {
            bail!(
                "{} was removed or replaced, and the agent may have written what is there now; check it, then start \
                 `postern run` again. Files in a folder that is passed with -f can be replaced safely",
                path.display()
            );
        }
        let mut texts = self.piped.clone();
        for held in &self.held {
            let handle = held.path();
            if !handle.is_dir() {
                texts.push(read_file(&held.name, &handle)?);
                continue;
            }
            for entry in manifest::files_in(&handle)? {
                let name = held.name.join(entry.strip_prefix(&handle)?);
                let real = entry.canonicalize().with_context(|| format!("can't read {}", name.display()))?;
                if self.real_paths().any(|other| other == real) {
                    continue;
                }
                let fix = "which the agent can reach; move the file in, or start `postern run` again";
                ensure!(real.starts_with(&held.real), "{} is a new link out of its folder, {fix}", name.display());
                texts.push(read_file(&name, &entry)?);
            }
        }
        Ok(texts)
    }

    fn hold(&mut self, name: &Path, handle: File) -> anyhow::Result<PathBuf> {
        // Only Linux gives a descriptor a path.
        let handle = cfg!(target_os = "linux").then_some(handle);
        let real = real_path(&handle.as_ref().map_or_else(|| name.into(), path_of))?;
        if self.real_paths().all(|other| other != real) {
            self.held.push(Held { name: name.into(), real: real.clone(), handle });
        }
        Ok(real)
    }
}

fn read_file(name: &Path, path: &Path) -> anyhow::Result<Text> {
    let metadata = path.metadata().with_context(|| format!("can't read {}", name.display()))?;
    ensure!(metadata.is_file(), "{} is not a plain file", name.display());
    let fix = "by which the agent could reach it; use a copy";
    ensure!(metadata.nlink() <= 1, "{} has a second name (a hard link), {fix}", name.display());
    Text::read(name, File::open(path).with_context(|| format!("can't read {}", name.display()))?)
}

fn real_path(path: &Path) -> anyhow::Result<PathBuf> {
    path.canonicalize().with_context(|| format!("can't read {}", path.display()))
}
