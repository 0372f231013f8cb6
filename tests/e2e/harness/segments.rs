//! Changing a stopped node's spool segments. `transport/src/spool/segment.rs` has their format.

use std::fs;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Node, files_below};

/// The magic and the salt.
const HEADER: usize = 16;
const HEAD: usize = 25;
/// The kind, sequence number and length, which come before the two checksums.
const FIELDS: usize = 13;

/// The segments in `area` (`out`, `via` or `in`), oldest first. There must be some.
#[track_caller]
pub(crate) fn of(node: &Node, area: &str) -> Vec<PathBuf> {
    let mut files = files_below(&node.path("data/spool").join(area));
    files.retain(|path| path.extension().is_some_and(|it| it == "seg"));
    assert!(!files.is_empty(), "{} has no segment in {area}", node.name);
    files
}

/// Lets `change` alter the records' contents, though not their lengths, and makes the checksums fit again.
pub(crate) fn rewrite(segment: &Path, change: impl FnOnce(&mut [Vec<u8>])) {
    let bytes = fs::read(segment).unwrap();
    let (mut rest, mut heads, mut contents) = (&bytes[HEADER..], Vec::new(), Vec::new());
    while !rest.is_empty() {
        let end = HEAD + u32::from_be_bytes(rest[FIELDS - 4..FIELDS].try_into().unwrap()) as usize;
        heads.push(rest[..FIELDS].to_vec());
        contents.push(rest[HEAD..end].to_vec());
        rest = &rest[end..];
    }
    change(&mut contents);

    let number = u64::from_str_radix(segment.file_stem().unwrap().to_str().unwrap(), 16).unwrap();
    let seed = u64::from_be_bytes(bytes[HEADER - 8..HEADER].try_into().unwrap()) ^ number;
    let mut rewritten = bytes[..HEADER].to_vec();
    for (mut head, content) in heads.into_iter().zip(contents) {
        head.extend(xxh3_64(&content).to_be_bytes());
        head.extend((xxh3_64_with_seed(&head, seed) as u32).to_be_bytes());
        rewritten.extend([head, content].concat());
    }
    fs::write(segment, rewritten).unwrap();
}
