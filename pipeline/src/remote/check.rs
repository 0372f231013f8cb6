//! What `ferry check` tries on a server.

use std::fs::File;
use std::io::Write;

use super::client::{Client, hidden_leaf};
use super::folder::Folder;
use super::session::{Fault, Outcome, Session, Upload, if_granted, join, split};
use crate::files::{OrCannot, RESERVED_PREFIX};
use crate::{Finding, Result};

const PROBE: &[u8] = b"Written by `ferry check`. It may be removed.\n";

impl Folder {
    pub(super) fn check_login(&self) -> Vec<Finding> {
        match Client::new(self).kind(None) {
            Ok(_) => [Finding::Fine(format!("{self} takes the login"))].into_iter().chain(self.privacy()).collect(),
            Err(failure) => vec![Finding::Fault(failure.into())],
        }
    }

    pub(crate) fn check_source(&self, deletes: bool) -> Finding {
        let check = || -> Result<Finding> {
            let (mut client, mut count, mut faults) = (Client::new(self), 0, None);
            client.check_way()?;
            client.list(None, &mut |entry| {
                let is_ferrys = entry.leaf.starts_with(RESERVED_PREFIX.as_bytes());
                faults = faults.take().or_else(|| self.name_of(None, &entry).err().filter(|_| !is_ferrys));
                count += 1;
                Ok(())
            })?;
            // Only writing could show whether files may be deleted, and a source is not to be written to.
            let untried = if deletes { "; deleting was not tried" } else { "" };
            Ok(match faults {
                Some(fault) => Finding::Warning(fault.to_string()),
                None if count == 0 && !self.has_folders() => {
                    Finding::Warning(format!("{self} holds nothing; a mistyped `path` would look the same"))
                }
                None => Finding::Fine(format!("{self} can be listed, and has {count} entries{untried}")),
            })
        };
        check().unwrap_or_else(Finding::Fault)
    }

    /// Writes a hidden file, renames it and removes it. In a bucket, it makes an upload and abandons it.
    pub(crate) fn check_inbox(&self, replaces: bool) -> Finding {
        let check = || -> Result<Finding> {
            let mut file = tempfile::tempfile().or_cannot("create", "a temporary file")?;
            file.write_all(PROBE).or_cannot("write", "a temporary file")?;
            let (is_there, is_clean) = Client::new(self).call("write to", None, |session, path| {
                let mut nearest = path;
                while self.has_folders() && split(nearest).0 != nearest && session.kind(nearest)?.is_none() {
                    nearest = split(nearest).0;
                }
                let rounds = if self.has_folders() { 1 + usize::from(replaces) } else { 0 };
                probe(session, nearest, &file, rounds).map(|is_clean| (nearest == path, is_clean))
            })?;
            if !is_clean {
                let rest = "so this check's `.ferry-*` file stays there, as abandoned uploads will";
                return Ok(Finding::Warning(format!(
                    "{self} can be written, but nothing can be removed from it, {rest}"
                )));
            }
            Ok(Finding::Fine(format!("{self} {}", if is_there { "can be written" } else { "will be created" })))
        };
        check().unwrap_or_else(Finding::Fault)
    }
}

/// Publishes under one hidden name `rounds` times, or only uploads. Returns whether it could clear up after itself.
fn probe(session: &mut dyn Session, folder: &[u8], file: &File, rounds: usize) -> Outcome<bool> {
    let unique = format!("{} {}", std::process::id(), jiff::Timestamp::now().as_nanosecond());
    let [path, hidden] = ["check", "part"].map(|purpose| join(folder, &hidden_leaf(purpose, unique.as_bytes())));
    let upload = session.begin(&path, &hidden)?;
    let mut try_all = || {
        for round in 0..rounds.max(1) {
            session.fill(&upload, file, PROBE.len() as u64, None)?;
            if rounds > 0 {
                session.finish(&upload, round > 0)?;
            }
        }
        Ok(())
    };
    let tried = match try_all() {
        Err(lost @ Fault::Broken(_)) => return Err(lost),
        tried => tried,
    };
    let mut is_clean = if_granted(session.abandon(&upload))?.is_some();
    if rounds > 0 {
        // It is a hidden file like any upload's.
        is_clean = if_granted(session.abandon(&Upload { ticket: path.clone(), path }))?.is_some();
    }
    tried.map(|()| is_clean)
}
