//! Files on a server. A file's stamp is looked at before and after it is read, since FTP cannot look in between.

mod looks;
mod walk;

use std::path::Path;

use bytes::Bytes;

use self::looks::Looks;
use self::walk::Walk;
use super::ledger::{Ledger, Line};
use super::remarks::Remarks;
use super::scan::Scan;
use super::site::{Site, Unsent};
use crate::files::config::{AfterSend, SourceConfig};
use crate::files::name::Name;
use crate::remote::{Client, Failure, Folder};
use crate::{Error, ErrorKind, Result};

pub(super) struct Remote {
    client: Client,
    /// The one file to read, if the job names one.
    only: Option<Name>,
    deletes: bool,
    looks: Looks,
}

impl Remote {
    pub(super) fn open(folder: &Folder, only: Option<Name>, config: &SourceConfig, ledger: &Path) -> Result<Self> {
        let deletes = config.after_send == AfterSend::Delete;
        let looks = Looks::open(&ledger.with_extension("looks"), folder.tick(), !deletes)?;
        Ok(Self { client: Client::new(folder), only, deletes, looks })
    }

    fn vouch(&mut self, line: &Line) -> std::result::Result<(), Unsent> {
        match self.client.stamp(&line.name)? {
            Some(stamp) if stamp == line.stamp => Ok(()),
            Some(_) => Err(Unsent::Changed),
            None => Err(Unsent::Gone),
        }
    }
}

impl From<Failure> for Unsent {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unreachable(error) => Self::Unreachable(error),
            Failure::Absent(_) => Self::Gone,
            Failure::Refused(error) => Self::Unreadable(error),
        }
    }
}

impl Site for Remote {
    fn walk(&mut self, scan: &mut Scan<'_>) -> Result<()> {
        let Self { client, looks, only, deletes } = self;
        client.check_way()?;
        looks.during_one(|looks| {
            let mut walk = Walk { client, looks, scan };
            match only {
                Some(name) => walk.one_file(name, *deletes),
                None => walk.everything(),
            }
        })
    }

    fn read(&mut self, line: &Line, offset: u64, length: u64) -> std::result::Result<Bytes, Unsent> {
        let is_last = offset + length == line.stamp.size;
        if offset == 0 && !is_last {
            self.vouch(line)?;
        }
        let data = self.client.read(&line.name, offset, length);
        // A change also explains a read that failed or fell short.
        match &data {
            Ok(data) if data.len() as u64 == length && !is_last => {}
            Err(Failure::Unreachable(_)) => {}
            _ => self.vouch(line)?,
        }
        let data = data?;
        if data.len() as u64 == length {
            return Ok(data.into());
        }
        let cause = format!("the server sends less of \"{}\" than it lists", line.name);
        Err(Unsent::Unreadable(Error::new(ErrorKind::Other, cause, "look for the reason in the server's log")))
    }

    fn delete(&mut self, lines: &[Line], ledger: &Ledger, remarks: &mut Remarks) -> Result<()> {
        // Each outcome is recorded even if the server is lost before the last.
        let mut lost = None;
        ledger.atomically(|| {
            for line in lines {
                match self.client.delete_if_unchanged(&line.name, &line.stamp) {
                    // Whatever has the name now is new, even should it look the same.
                    Ok(()) => ledger.remove(line.number)?,
                    // Its share may be unmounted, and it must not count as new when that is back.
                    Err(Failure::Absent(_)) => ledger.spare(line.number)?,
                    Err(Failure::Refused(error)) => remarks.missed(error),
                    Err(Failure::Unreachable(error)) => {
                        lost = Some(error);
                        break;
                    }
                }
            }
            Ok(())
        })?;
        lost.map_or(Ok(()), Err)
    }

    fn rereads(&self) -> bool {
        false
    }

    fn rest(&mut self) {
        self.client.hang_up();
    }
}
