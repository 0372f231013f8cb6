//! The connector against real folders. This file is the rig; each of the others tests one side of it.

mod crashes;
mod deleting;
mod inbox;
mod sending;
mod streams;
mod wire;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use tempfile::TempDir;

use super::stamp::Time;
use super::wire::{Chunk, Content, Entry, Flags, Header};
use super::{AfterSend, Existing, FileBatch, InboxConfig, Selection, SourceConfig, name::Name};
use crate::{Batch, Cursor, Error, ErrorKind, Pass, Remark, Result, Sink, Source, Writer};

const MIB: usize = 1 << 20;

/// A job from the folder `out` to the inbox `in`.
struct Rig {
    home: TempDir,
    job: SourceConfig,
    inbox: InboxConfig,
    cursor: Cursor,
    epoch: u64,
    /// Of the latest run.
    remarks: Vec<Remark>,
}

impl Rig {
    fn new() -> Self {
        let home = TempDir::new().unwrap();
        let (out, inbox) = (home.path().join("out"), home.path().join("in"));
        fs::create_dir(&out).unwrap();
        fs::create_dir(&inbox).unwrap();
        let selection = Selection::Below(out);
        Self {
            job: SourceConfig {
                selection,
                include: Vec::new(),
                settle: Duration::ZERO,
                after_send: AfterSend::Keep,
                small_batches: None,
                share: crate::Share::WHOLE,
            },
            inbox: InboxConfig { path: inbox, existing: Existing::Replace },
            home,
            cursor: Cursor::new(),
            epoch: 1,
            remarks: Vec::new(),
        }
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.home.path().join(name)
    }

    fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn chmod(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Every path below `folder`, hidden ones too.
    fn names(&self, folder: &str) -> Vec<String> {
        self.tree(folder).keys().map(|name| name.to_string_lossy().into_owned()).collect()
    }

    /// Every path below `folder`, with its time and, for a file, its hash.
    fn tree(&self, folder: &str) -> BTreeMap<PathBuf, (std::time::SystemTime, Option<blake3::Hash>)> {
        let (root, mut tree) = (self.path(folder), BTreeMap::new());
        let mut folders = vec![root.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(std::io::Result::unwrap) {
                let (path, metadata) = (entry.path(), entry.metadata().unwrap());
                let hash = metadata.is_file().then(|| blake3::hash(&fs::read(&path).unwrap()));
                tree.insert(path.strip_prefix(&root).unwrap().to_owned(), (metadata.modified().unwrap(), hash));
                folders.extend(metadata.is_dir().then_some(path));
            }
        }
        tree
    }

    fn source(&self) -> Box<dyn Source> {
        self.job.open(&self.path("data/ledger")).unwrap()
    }

    fn started(&self, pass: Pass) -> Box<dyn Source> {
        let mut source = self.source();
        source.start(&self.cursor, pass).unwrap();
        source
    }

    fn writer(&self) -> Writer {
        let stream = format!("{:032x}", self.epoch);
        Writer { stream, origin: "plant".into(), job: "reports".into(), shard: 0, epoch: self.epoch }
    }

    fn try_sink(&self) -> Result<Box<dyn Sink>> {
        self.inbox.open(&self.path("data/journal"), &self.writer())
    }

    fn sink(&self) -> Box<dyn Sink> {
        self.try_sink().unwrap()
    }

    fn staging(&self) -> PathBuf {
        self.path(format!("in/.ferry-{}", self.writer().stream))
    }

    /// Delivers the rest of a pass without confirming it. Returns the names of the files that were sent.
    fn deliver(&mut self, source: &mut dyn Source) -> Result<Vec<String>> {
        let (mut sink, mut sent) = (self.try_sink()?, Vec::new());
        let (mut number, mut cursor) = (sink.position().staged, self.cursor.clone());
        while let Some((batch, after)) = source.read()? {
            sent.extend(batch.finished().into_iter().map(|item| item.name));
            sink.stage(number, &over_the_wire(&batch))?;
            (number, cursor) = (number + 1, after);
        }
        sink.commit(number, b"")?;
        assert_eq!(sink.position().applied, number, "a pass leaves no unit open");
        (self.cursor, self.remarks) = (cursor, source.take_remarks());
        Ok(sent)
    }

    /// Delivers and commits one batch.
    fn deliver_one(&mut self, source: &mut dyn Source) {
        let (batch, cursor) = source.read().unwrap().unwrap();
        apply(&mut *self.sink(), &batch).unwrap();
        self.cursor = cursor;
    }

    fn try_pass(&mut self, pass: Pass) -> Result<Vec<String>> {
        let mut source = self.source();
        source.start(&self.cursor, pass)?;
        let sent = self.deliver(&mut *source)?;
        source.confirm(&self.cursor)?;
        self.remarks.extend(source.take_remarks());
        Ok(sent)
    }

    fn pass(&mut self, pass: Pass) -> Vec<String> {
        self.try_pass(pass).unwrap()
    }

    fn run(&mut self) -> Vec<String> {
        self.pass(Pass::Next)
    }

    /// Takes everything out of the inbox, as a consumer would.
    fn consume(&self) {
        fs::remove_dir_all(self.path("in")).unwrap();
        fs::create_dir(self.path("in")).unwrap();
    }
}

const NOTHING: [&str; 0] = [];

fn over_the_wire(batch: &Batch) -> Batch {
    let mut bytes = Vec::new();
    batch.encode(&mut bytes).unwrap();
    Batch::decode(bytes.into()).unwrap()
}

/// Stages and commits the stream's next message.
fn apply(sink: &mut dyn Sink, batch: &Batch) -> Result<()> {
    let number = sink.position().staged;
    sink.stage(number, batch)?;
    sink.commit(number + 1, b"")
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&seed.to_be_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

fn header(name: &str, size: usize) -> Header {
    let (name, modified) = (Name::new(name.to_owned()).unwrap(), Time { seconds: 1_700_000_000, nanos: 5 });
    Header { name, modified, size: size as u64, flags: Flags::default() }
}

fn entry(name: &str, content: &str) -> Entry {
    let data = Bytes::from(content.to_owned());
    Entry::File { header: header(name, data.len()), hash: blake3::hash(&data), data }
}

fn batch(content: Content) -> Batch {
    Batch::Files(FileBatch(content))
}

fn files(files: &[(&str, &str)]) -> Batch {
    batch(Content::Entries(files.iter().map(|(name, content)| entry(name, content)).collect()))
}

fn chunk(name: &str, content: &str, range: std::ops::Range<usize>) -> Batch {
    let hash = (range.end == content.len()).then(|| blake3::hash(content.as_bytes()));
    let (offset, data) = (range.start as u64, content[range].to_owned().into());
    batch(Content::Chunk(Chunk { header: header(name, content.len()), offset, data, hash }))
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error: Error = result.err().expect("it should have failed");
    assert!(error.kind == kind && error.to_string().contains(words), "{error:?}");
}

/// Root is refused nothing, so the tests of permissions expect success there.
fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
