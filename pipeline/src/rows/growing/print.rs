//! Recognises a log by its content.

use std::fs::File;
use std::io;

use ferry_platform::disk::{FileExt, next_data};
use serde::{Deserialize, Serialize};

use crate::hash::prefix as hash;

/// The size of a print's head, and of each stretch that it has a hash of.
pub(super) const WINDOW: u64 = 2 << 10;

/// Samples of the part of a log that has been sent.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Print {
    pub length: u64,
    /// As it is, since a copy may end anywhere in it.
    head: Vec<u8>,
    /// Hashes of the windows that end at 4 KiB, 8 KiB, 16 KiB and so on. They tell a shorter copy from a log that only
    /// begins alike.
    rungs: Vec<[u8; 16]>,
    /// The hash of the last window.
    tail: [u8; 16],
}

impl Print {
    /// Where the bytes that [`extended`](Self::extended) needs begin.
    pub(super) fn tail_start(&self) -> u64 {
        self.length.saturating_sub(WINDOW)
    }

    /// `bytes` run from [`tail_start`](Self::tail_start) to the new end.
    pub(super) fn extended(&self, bytes: &[u8]) -> Self {
        let (start, mut print) = (self.tail_start(), self.clone());
        let between = |from: u64, to: u64| &bytes[(from - start) as usize..(to - start) as usize];
        print.length = start + bytes.len() as u64;
        if self.length < WINDOW {
            print.head = between(0, print.length.min(WINDOW)).to_vec();
        }
        let ends = rung_ends().skip(self.rungs.len()).take_while(|&end| end <= print.length);
        print.rungs.extend(ends.map(|end| hash(between(end - WINDOW, end))));
        print.tail = hash(between(print.tail_start(), print.length));
        print
    }

    /// Whether `bytes`, read from [`tail_start`](Self::tail_start), begin as this ends.
    pub(super) fn leads_into(&self, bytes: &[u8]) -> bool {
        let tail = bytes.get(..(self.length - self.tail_start()) as usize);
        self.length == 0 || tail.is_some_and(|tail| hash(tail) == self.tail)
    }

    /// Up to where the samples show that `content` is this log, unless one shows that it is not.
    pub(super) fn agreement(&self, content: &Content) -> io::Result<Option<u64>> {
        let common = self.head.len().min(content.head.len());
        if self.head[..common] != content.head[..common] {
            return Ok(None);
        }
        let mut agreed = common as u64;
        let samples = rung_ends().zip(&self.rungs).chain([(self.length, &self.tail)]);
        for (end, expected) in samples.take_while(|(end, _)| *end <= content.length) {
            if hash(&content.read(end.saturating_sub(WINDOW), end)?) != *expected {
                return Ok(None);
            }
            agreed = end;
        }
        Ok(Some(agreed))
    }
}

fn rung_ends() -> impl Iterator<Item = u64> {
    (1..u64::BITS - WINDOW.ilog2()).map(|doublings| WINDOW << doublings)
}

/// What a file held when it was opened.
pub(super) struct Content {
    pub file: File,
    /// A writer that does not append leaves a hole of zeros where its file was truncated. Offsets count from after it.
    origin: u64,
    pub length: u64,
    pub head: Vec<u8>,
}

impl Content {
    pub(super) fn of(file: File) -> io::Result<Self> {
        let size = file.metadata()?.len();
        let mut content = Self { file, origin: 0, length: size, head: Vec::new() };
        loop {
            content.head = content.read(0, content.length.min(WINDOW))?;
            let zeros = content.head.iter().take_while(|&&byte| byte == 0).count() as u64;
            if zeros == 0 {
                content.length = if content.head.is_empty() { 0 } else { content.length };
                return Ok(content);
            }
            let after = content.origin + zeros;
            content.origin = next_data(&content.file, after).unwrap_or(after);
            content.length = size.saturating_sub(content.origin);
        }
    }

    /// Less, if the file has been truncated since.
    pub(super) fn read(&self, from: u64, to: u64) -> io::Result<Vec<u8>> {
        let (mut bytes, mut filled) = (vec![0; (to - from) as usize], 0);
        while filled < bytes.len() {
            match self.file.read_at(&mut bytes[filled..], self.origin + from + filled as u64) {
                Ok(0) => break,
                Ok(read) => filled += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        bytes.truncate(filled);
        Ok(bytes)
    }

    /// Whether the file still begins as it did.
    pub(super) fn is_intact(&self) -> io::Result<bool> {
        Ok(self.read(0, self.head.len() as u64)? == self.head)
    }
}
