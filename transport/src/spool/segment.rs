//! One file of records.
//!
//! ```text
//! segment = "ferrysp" version:u8 salt:u64 record*
//! record  = kind:u8 sequence:u64 length:u32 hash:u64 check:u32 content
//! ```
//! `hash` covers the content and `check` the fields before it, so recovery can index a segment without reading it all.
//!
//! The seed of `check` is `salt` xor the segment's number. So nothing that a reused file held before passes for a
//! record, whether or not its new name reached the disk. Version 1 has no salt, and its seed is 0.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};
use ferry_platform::disk::{FileExt, write_back};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::error::{At, Error, Result};
use crate::hub::random_id;

const MAGIC: [u8; 8] = *b"ferrysp\x02";
const UNSALTED: [u8; 8] = *b"ferrysp\x01";
/// Of what a reused file has beyond its records, so much may stay.
const SLACK: u64 = 1 << 20;
/// A segment takes no more once it is this large.
const FULL: u64 = 8 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Packet = 0,
    Commit = 1,
}

/// What precedes a record's content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Head {
    pub(super) kind: Kind,
    pub(super) sequence: u64,
    pub(super) length: u32,
    pub(super) hash: u64,
}

impl Head {
    pub(super) const BYTES: usize = 25;

    pub(super) fn of(kind: Kind, sequence: u64, content: &[u8]) -> Self {
        Self { kind, sequence, length: content.len() as u32, hash: xxh3_64(content) }
    }

    /// The whole record's size.
    pub(super) fn stride(&self) -> u64 {
        Self::BYTES as u64 + u64::from(self.length)
    }

    pub(super) fn encode(&self, seed: u64, content: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        out.put_u8(self.kind as u8);
        out.put_u64(self.sequence);
        out.put_u32(self.length);
        out.put_u64(self.hash);
        out.put_u32(xxh3_64_with_seed(&out[start..], seed) as u32);
        out.extend_from_slice(content);
    }

    /// The record at the start of `bytes`, if it is whole and unharmed.
    pub(super) fn decode(seed: u64, bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (head, rest) = bytes.split_first_chunk()?;
        let head = Self::parse(seed, head)?;
        let content = rest.get(..head.length as usize)?;
        (xxh3_64(content) == head.hash).then_some((head, content))
    }

    fn parse(seed: u64, bytes: &[u8; Self::BYTES]) -> Option<Self> {
        let (mut fields, mut check) = bytes.split_at(Self::BYTES - 4);
        if xxh3_64_with_seed(fields, seed) as u32 != check.get_u32() {
            return None;
        }
        let kind = *[Kind::Packet, Kind::Commit].get(usize::from(fields.get_u8()))?;
        Some(Self { kind, sequence: fields.get_u64(), length: fields.get_u32(), hash: fields.get_u64() })
    }
}

/// A record and where it lies.
#[derive(Debug, Clone, Copy)]
pub(super) struct Record {
    pub(super) head: Head,
    pub(super) offset: u64,
}

pub(super) struct Segment {
    pub(super) number: u64,
    pub(super) seed: u64,
    path: PathBuf,
    file: File,
    /// Where its records begin.
    start: u64,
    length: u64,
}

impl Segment {
    pub(super) fn path(folder: &Path, number: u64) -> PathBuf {
        folder.join(format!("{number:016x}.seg"))
    }

    pub(super) fn number_of(name: &str) -> Option<u64> {
        u64::from_str_radix(name.strip_suffix(".seg")?, 16).ok()
    }

    pub(super) fn create(folder: &Path, number: u64) -> Result<Self> {
        let path = Self::path(folder, number);
        Self::start(number, File::create_new(&path).at(&path)?, path)
    }

    /// Writes over the file of the segment `spent`, which spares the disk freeing its blocks and finding others.
    pub(super) fn reuse(folder: &Path, spent: u64, number: u64) -> Result<Self> {
        let path = Self::path(folder, number);
        let file = fs::rename(Self::path(folder, spent), &path).and_then(|()| File::options().write(true).open(&path));
        Self::start(number, file.at(&path)?, path)
    }

    fn start(number: u64, file: File, path: PathBuf) -> Result<Self> {
        let (salt, mut header) = (random_id().0 as u64, MAGIC.to_vec());
        header.put_u64(salt);
        let mut segment = Self { number, seed: salt ^ number, path, file, start: header.len() as u64, length: 0 };
        segment.append(&header).map(|()| segment)
    }

    pub(super) fn open(folder: &Path, number: u64) -> Result<Self> {
        let path = Self::path(folder, number);
        let (file, mut header) = (File::open(&path).at(&path)?, [[0; 8]; 2]);
        let length = file.metadata().at(&path)?.len();
        file.read_exact_at(&mut header.as_flattened_mut()[..length.min(16) as usize], 0).at(&path)?;
        let (seed, start) = match header {
            [UNSALTED, _] => (0, 8),
            [magic, _] if magic[..7] == MAGIC[..7] && magic[7] > MAGIC[7] => return Err(Error::NewerFormat { path }),
            [_, salt] => (u64::from_be_bytes(salt) ^ number, 16),
        };
        Ok(Self { number, seed, path, file, start, length })
    }

    pub(super) fn length(&self) -> u64 {
        self.length
    }

    pub(super) fn is_full(&self) -> bool {
        self.length >= FULL
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, self.length).at(&self.path)?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Has the disk begin on the last `bytes`, so that a sync has less to wait for.
    pub(super) fn write_back(&self, bytes: usize) {
        write_back(&self.file, self.length - bytes as u64..self.length);
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.file.sync_data().at(&self.path)
    }

    /// Gives back what a reused file has to spare, which no quota counts. If that fails, it only takes room.
    pub(super) fn trim(self) {
        if self.file.metadata().is_ok_and(|file| file.len() > self.length + SLACK) {
            let _ = self.file.set_len(self.length);
        }
    }

    /// Durably leaves a segment with its first `length` bytes.
    pub(super) fn cut(folder: &Path, number: u64, length: u64) -> Result<()> {
        let path = Self::path(folder, number);
        let file = File::options().write(true).open(&path).at(&path)?;
        file.set_len(length).and_then(|()| file.sync_data()).at(&path)?;
        super::sync_folder(folder)
    }

    pub(super) fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset)
    }

    /// The records up to the first whose head is torn or damaged. Their contents are not checked.
    pub(super) fn records(&self) -> Result<Vec<Record>> {
        let (mut records, mut offset, mut bytes) = (Vec::new(), self.start, [0; Head::BYTES]);
        while offset + Head::BYTES as u64 <= self.length {
            self.read(offset, &mut bytes).at(&self.path)?;
            let Some(head) = Head::parse(self.seed, &bytes).filter(|head| offset + head.stride() <= self.length) else {
                break;
            };
            records.push(Record { head, offset });
            offset += head.stride();
        }
        Ok(records)
    }

    /// A record's content, unless it is damaged.
    pub(super) fn content(&self, record: &Record) -> Result<Option<Vec<u8>>> {
        let mut bytes = vec![0; record.head.stride() as usize];
        self.read(record.offset, &mut bytes).at(&self.path)?;
        Ok(Head::decode(self.seed, &bytes).map(|(_, content)| content.to_vec()))
    }
}
