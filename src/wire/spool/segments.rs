//! The spool's files, named `NUMBER-STREAM-OFFSET.jsonl`.
//!
//! Each process writes a stream of its own and never appends to an earlier one. So a torn line is always the end of
//! its stream, and an offset is never used twice, even after the node lost a tail that the ledger had taken.

use std::{
    collections::VecDeque,
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, FileExt},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use prometheus::IntGauge;

use crate::{api::random_id, telemetry::register, wire::ledger::LARGEST_BATCH};

const FULL_SEGMENT: u64 = 512 << 10;

static DEPTH: LazyLock<IntGauge> = LazyLock::new(|| {
    register(IntGauge::new("postern_spool_bytes", "Bytes of records that the ledger has not acknowledged"))
});

pub struct Segments {
    dir: PathBuf,
    _lock: File,
    full_segment: u64,
    /// Closed segments, oldest first.
    closed: VecDeque<Segment>,
    open: Segment,
    /// Made with the open segment's first line.
    file: Option<File>,
    depth: u64,
}

/// Bytes that the ledger has not acknowledged.
pub struct Unsent {
    pub stream: String,
    pub offset: u64,
    path: PathBuf,
    position: u64,
    length: u64,
}

impl Segments {
    pub fn open(dir: &Path, limit: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let lock = File::open(dir)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::new(io::ErrorKind::ResourceBusy, "another process has it open"),
            TryLockError::Error(error) => error,
        })?;

        let mut closed = Vec::new();
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let length = entry.metadata()?.len();
            closed.extend(entry.file_name().to_str().and_then(|name| Segment::parse(name, length)));
        }
        closed.sort_by_key(|segment| segment.number);

        let number = closed.last().map_or(0, |last: &Segment| last.number.saturating_add(1));
        let depth = closed.iter().map(|segment| segment.length).sum();
        DEPTH.add(depth as i64);
        Ok(Self {
            dir: dir.into(),
            _lock: lock,
            full_segment: FULL_SEGMENT.min(limit / 8).max(1),
            closed: closed.into(),
            open: Segment { number, stream: random_id(), start: 0, length: 0, acknowledged: 0 },
            file: None,
            depth,
        })
    }

    pub fn depth(&self) -> u64 {
        self.depth
    }

    /// Whether a closed segment waits to be sent.
    pub fn has_backlog(&self) -> bool {
        self.depth > self.open.length - self.open.acknowledged
    }

    /// Writes all of `lines` or none.
    pub fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(File::create(self.open.path(&self.dir))?),
        };
        if let Err(error) = file.write_all_at(lines, self.open.length) {
            // Should this fail too, the next write starts at the same place.
            let _ = file.set_len(self.open.length);
            return Err(error);
        }
        self.open.length += lines.len() as u64;
        self.depth += lines.len() as u64;
        DEPTH.add(lines.len() as i64);
        if self.open.length >= self.full_segment {
            self.close();
        }
        Ok(())
    }

    pub fn oldest_unsent(&mut self) -> Option<Unsent> {
        while let Some(done) = self.closed.pop_front_if(|segment| segment.acknowledged == segment.length) {
            // A file that stays is sent again by the next process, and the ledger skips it.
            let _ = fs::remove_file(done.path(&self.dir));
        }
        let segment = self.closed.front().unwrap_or(&self.open);
        (segment.acknowledged < segment.length).then(|| Unsent {
            stream: segment.stream.clone(),
            offset: segment.start + segment.acknowledged,
            path: segment.path(&self.dir),
            position: segment.acknowledged,
            length: segment.length - segment.acknowledged,
        })
    }

    /// Lets go of the oldest segment's bytes up to this offset of its stream.
    pub fn acknowledge(&mut self, offset: u64) {
        let segment = self.closed.front_mut().unwrap_or(&mut self.open);
        let acknowledged = offset.saturating_sub(segment.start).clamp(segment.acknowledged, segment.length);
        let freed = acknowledged - std::mem::replace(&mut segment.acknowledged, acknowledged);
        self.depth -= freed;
        DEPTH.sub(freed as i64);
    }

    /// Starts the next segment, so that this one can be deleted.
    pub fn close(&mut self) {
        if self.file.take().is_some() {
            let next = Segment {
                number: self.open.number.saturating_add(1),
                stream: self.open.stream.clone(),
                start: self.open.start + self.open.length,
                length: 0,
                acknowledged: 0,
            };
            self.closed.push_back(std::mem::replace(&mut self.open, next));
        }
    }
}

impl Unsent {
    /// The next whole lines. There are none if all that is left is a torn line, or the file is gone.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut lines = vec![0; self.length.min(LARGEST_BATCH as u64) as usize];
        match File::open(&self.path).and_then(|file| file.read_exact_at(&mut lines, self.position)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof) => {
                tracing::error!("records are lost: {} was deleted or cut short", self.path.display());
                return Ok(Vec::new());
            }
            read => read?,
        }
        lines.truncate(memchr::memrchr(b'\n', &lines).map_or(0, |last| last + 1));
        Ok(lines)
    }

    pub fn end(&self) -> u64 {
        self.offset + self.length
    }
}

struct Segment {
    number: u64,
    stream: String,
    /// The offset in the stream of its first byte.
    start: u64,
    length: u64,
    acknowledged: u64,
}

impl Segment {
    fn parse(name: &str, length: u64) -> Option<Self> {
        let (number, rest) = name.strip_suffix(".jsonl")?.split_once('-')?;
        let (stream, start) =
            rest.split_once('-').filter(|(stream, _)| stream.len() == 32 && hex::decode(stream).is_ok())?;
        let start = start.parse::<u64>().ok().filter(|start| start.checked_add(length).is_some())?;
        Some(Self { number: number.parse().ok()?, stream: stream.into(), start, length, acknowledged: 0 })
    }

    fn path(&self, dir: &Path) -> PathBuf {
        dir.join(format!("{:08}-{}-{}.jsonl", self.number, self.stream, self.start))
    }
}
