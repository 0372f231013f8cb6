//! A term's ledger, and its copy in NATS: each SQLite file as sealed blocks, of which only those that changed travel.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use ferry_platform::disk::MetadataExt;
use rusqlite::backup::Backup;
use rusqlite::{Connection, OpenFlags};
use tempfile::TempDir;

use super::Cluster;
use super::records::{Block, Files};
use crate::{Error, Result};

const BLOCK_BYTES: u64 = 256 << 10;
/// The list of its blocks must fit a record twice over.
const MAX_BYTES: u64 = 1 << 30;
const BUSY_PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Mirror {
    scratch: TempDir,
    folder: PathBuf,
    /// As NATS has them.
    files: Files,
    watched: BTreeMap<String, Watched>,
}

/// A connection of its own sees from a counter whether any other has written.
struct Watched {
    inode: u64,
    connection: Connection,
    captured: Option<i64>,
}

impl Mirror {
    pub(super) fn new(scratch: TempDir) -> Self {
        Self { folder: scratch.path().join("ledger"), scratch, files: Files::new(), watched: BTreeMap::new() }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns false, and leaves the ledger empty, if NATS has lost any of it.
    pub(super) fn restore(&mut self, cluster: &Cluster, job: &str, files: Files) -> Result<bool> {
        let store = cluster.store()?;
        fs::create_dir_all(&self.folder).map_err(Error::io(&self.folder))?;
        for (name, blocks) in files.iter().filter(|(name, _)| is_ledger(name)) {
            let path = self.folder.join(name);
            let mut file = File::create(&path).map_err(Error::io(&path))?;
            for block in blocks {
                let content =
                    cluster.wait(store.streams.block(block.at))?.and_then(|sealed| store.open(job, &sealed).ok());
                let Some(content) = content.filter(|content| hash(content) == block.hash) else {
                    return fs::remove_dir_all(&self.folder).map(|()| false).map_err(Error::io(&self.folder));
                };
                file.write_all(&content).map_err(Error::io(&path))?;
            }
        }
        self.files = files;
        Ok(true)
    }

    /// Uploads what has changed. The source may go on writing meanwhile.
    pub(super) fn capture(&mut self, cluster: &Cluster, job: &str) -> Result<Files> {
        fs::create_dir_all(&self.folder).map_err(Error::io(&self.folder))?;
        let mut files = Files::new();
        for entry in fs::read_dir(&self.folder).map_err(Error::io(&self.folder))? {
            let path = entry.map_err(Error::io(&self.folder))?.path();
            let Some(name) = path.file_name().and_then(|name| name.to_str()).filter(|name| is_ledger(name)) else {
                continue;
            };
            let inode = fs::metadata(&path).map_err(Error::io(&path))?.ino();
            let mut watched = match self.watched.remove(name).filter(|watched| watched.inode == inode) {
                Some(watched) => watched,
                None => Watched::open(&path, inode).map_err(unreadable)?,
            };
            let version =
                watched.connection.pragma_query_value(None, "data_version", |row| row.get(0)).map_err(unreadable)?;
            if watched.captured.replace(version) != Some(version) {
                let blocks = self.upload(cluster, job, &watched.connection, name)?;
                self.files.insert(name.to_owned(), blocks);
            }
            files.extend(self.files.get_key_value(name).map(|(name, blocks)| (name.clone(), blocks.clone())));
            self.watched.insert(name.to_owned(), watched);
        }
        self.files.clone_from(&files);
        Ok(files)
    }

    fn upload(&self, cluster: &Cluster, job: &str, ledger: &Connection, name: &str) -> Result<Vec<Block>> {
        let (store, path) = (cluster.store()?, self.scratch.path().join("copy"));
        let _ = fs::remove_file(&path);
        copy(ledger, &path).map_err(unreadable)?;
        let (mut file, mut blocks, mut content) =
            (File::open(&path).map_err(Error::io(&path))?, Vec::new(), Vec::new());
        if file.metadata().map_err(Error::io(&path))?.len() > MAX_BYTES {
            let remedy = "the job needs more `shards`, which take effect with --reload, or after `ferry retire`";
            return Err(Error::Failed(format!("a shard's ledger is larger than {}; {remedy}", ByteSize(MAX_BYTES))));
        }
        loop {
            content.clear();
            if (&mut file).take(BLOCK_BYTES).read_to_end(&mut content).map_err(Error::io(&path))? == 0 {
                return Ok(blocks);
            }
            let (hash, known) = (hash(&content), self.files.get(name).and_then(|known| known.get(blocks.len())));
            let at = match known.filter(|known| known.hash == hash) {
                Some(known) => known.at,
                None => cluster.wait(store.streams.put_block(job, store.seal(job, &content)?))?,
            };
            blocks.push(Block { at, hash });
        }
    }
}

impl Watched {
    fn open(path: &Path, inode: u64) -> rusqlite::Result<Self> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.busy_timeout(BUSY_PATIENCE)?;
        Ok(Self { inode, connection, captured: None })
    }
}

/// Page for page, as of one moment.
fn copy(ledger: &Connection, path: &Path) -> rusqlite::Result<()> {
    let mut copy = Connection::open(path)?;
    copy.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")?;
    Backup::new(ledger, &mut copy)?.run_to_completion(i32::MAX, Duration::from_millis(10), None)
}

fn is_ledger(name: &str) -> bool {
    name.ends_with(".db") && !name.contains('/')
}

fn hash(content: &[u8]) -> String {
    blake3::hash(content).to_hex()[..32].to_owned()
}

fn unreadable(error: rusqlite::Error) -> Error {
    Error::Failed(format!("cannot copy the job's ledger: {error}; check the disk that holds data/"))
}
