//! Names that are safe to resolve below a folder.

use std::fmt::{self, Write};
use std::path::Path;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

/// Starts the names that Ferry keeps for itself. They are never sent and never accepted.
pub(crate) const RESERVED_PREFIX: &str = ".ferry-";

pub(super) const MAX_PART_BYTES: usize = 255;
const MAX_BYTES: usize = 2048;
const MAX_DEPTH: usize = 64;

/// A relative path in raw bytes, with `/` between its parts, that cannot climb out of the folder it starts from.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Bytes")]
pub(crate) struct Name(Bytes);

impl Name {
    pub(crate) fn new(bytes: impl Into<Bytes>) -> Result<Self> {
        let name = Self(bytes.into());
        match name.fault() {
            None => Ok(name),
            Some(fault) => {
                let shown = Self(name.0.slice(..name.0.len().min(MAX_PART_BYTES)));
                Err(Error::new(ErrorKind::BadData, format!("the name \"{shown}\" {fault}"), "rename it at the source"))
            }
        }
    }

    fn fault(&self) -> Option<String> {
        if self.0.len() > MAX_BYTES {
            return Some(format!("is longer than {MAX_BYTES} bytes"));
        }
        if self.parts().count() > MAX_DEPTH {
            return Some(format!("has more than {MAX_DEPTH} parts"));
        }
        self.parts().find_map(|part| match part {
            b"" => Some("is absolute or has an empty part".into()),
            b"." | b".." => Some("holds `.` or `..`".into()),
            _ if part.contains(&0) => Some("holds a NUL".into()),
            _ if part.len() > MAX_PART_BYTES => Some(format!("has a part longer than {MAX_PART_BYTES} bytes")),
            _ if is_reserved(part) => Some(format!("has a part that starts with `{RESERVED_PREFIX}`")),
            _ => None,
        })
    }

    /// The name of `leaf` inside `folder`, or at the top.
    pub(crate) fn inside(folder: Option<&Self>, leaf: &[u8]) -> Result<Self> {
        Self::new(folder.map_or_else(|| leaf.to_vec(), |folder| [&folder.0, &b"/"[..], leaf].concat()))
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn as_path(&self) -> &Path {
        ferry_platform::path_from(&self.0)
    }

    pub(crate) fn parts(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|&byte| byte == b'/')
    }

    /// The last part.
    pub(crate) fn leaf(&self) -> &[u8] {
        self.parts().next_back().unwrap_or_default()
    }

    /// All but the last part, or `None` at the top.
    pub(crate) fn parent(&self) -> Option<Self> {
        self.0.iter().rposition(|&byte| byte == b'/').map(|slash| Self(self.0.slice(..slash)))
    }

    /// The first part, and the name below it if there is one.
    pub(super) fn split_top(&self) -> (&[u8], Option<Self>) {
        match self.0.iter().position(|&byte| byte == b'/') {
            Some(slash) => (&self.0[..slash], Some(Self(self.0.slice(slash + 1..)))),
            None => (&self.0, None),
        }
    }

    /// A copy that does not keep alive the batch that this name was decoded from.
    pub(super) fn detached(&self) -> Self {
        Self(Bytes::copy_from_slice(&self.0))
    }
}

impl TryFrom<Bytes> for Name {
    type Error = Error;

    fn try_from(bytes: Bytes) -> Result<Self> {
        Self::new(bytes)
    }
}

pub(super) fn is_reserved(part: &[u8]) -> bool {
    part.starts_with(RESERVED_PREFIX.as_bytes())
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&Escaped(&self.0), f)
    }
}

/// Escapes what is not UTF-8, and control characters, so that a name cannot forge a line in a log.
pub(crate) struct Escaped<'b>(pub &'b [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() {
                    write!(f, "{}", character.escape_default())?;
                } else {
                    f.write_char(character)?;
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}
