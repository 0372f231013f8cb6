//! Puts local files on a server, each exactly once.
//!
//! 1. An upload is begun, and recorded. Nobody sees it: it is a hidden file, or an S3 multipart upload.
//! 2. It is filled. After a cut or a crash, that goes on from what the server has.
//! 3. It is recorded as *sealed*.
//! 4. One request shows the file and ends the upload.
//!
//! So a sealed upload that the server no longer has was delivered, whether or not a consumer has taken the file away.
//! If the server refuses step 4 the seal is lifted, so an upload that is lost at any other time is made again.

use std::fs::File;
use std::path::Path;

use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::client::{Failure, hidden_leaf};
use super::folder::Folder;
use super::session::{Fault, Upload, if_granted, if_there, join};
use super::target::Target;
use crate::files::{Name, OrCannot, Packed, Store};
use crate::{Error, ErrorKind, Result};

const SCHEMA: &str = "
    CREATE TABLE uploads (
        stream TEXT NOT NULL,
        item   TEXT NOT NULL,
        folder TEXT NOT NULL,
        record BLOB NOT NULL,
        PRIMARY KEY (stream, item, folder)
    ) STRICT, WITHOUT ROWID";

/// How often one file's upload may be lost, or find its name taken at the last moment, before that is an error.
const ROUNDS: usize = 10;

type Names<'n> = dyn Iterator<Item = Result<Name>> + 'n;

/// A file to deliver.
pub(crate) struct Parcel<'p> {
    pub stream: &'p str,
    /// Stands for this file, until the stream is swept.
    pub item: &'p str,
    pub file: &'p File,
    /// In Unix seconds.
    pub modified: Option<i64>,
    pub replaces: bool,
}

#[derive(Serialize, Deserialize)]
struct Record {
    name: Name,
    upload: Upload,
    is_sealed: bool,
}

pub(crate) struct Uploads {
    pub target: Target,
    folder: String,
    store: Store,
    is_in_doubt: bool,
}

impl Uploads {
    /// It does not connect yet.
    pub(crate) fn open(folder: &Folder, state: &Path) -> Result<Self> {
        let store = Store::open(&state.join("uploads.db"), SCHEMA)?;
        Ok(Self { target: Target::new(folder), folder: folder.identity(), store, is_in_doubt: false })
    }

    /// Delivers the parcel under the first of `names` that it may have. Returns false if there is none.
    ///
    /// Until the stream is swept, a second call with the same parcel only finishes the first.
    pub(crate) fn deliver(&mut self, parcel: &Parcel<'_>, names: &mut Names<'_>) -> Result<bool> {
        let mut record = self.recall(parcel)?;
        let mut wish = None;
        for round in 1.. {
            let begun = match record.take() {
                Some(record) => record,
                None => match self.free_name(parcel, wish.take(), names)? {
                    Some(name) => self.begin(parcel, name)?,
                    None => break,
                },
            };
            let Some(failed) = self.complete(parcel, begun)? else { return Ok(true) };
            self.abandon(&failed)?;
            self.store.execute("DELETE FROM uploads WHERE stream = ? AND item = ?", [parcel.stream, parcel.item])?;
            if round == ROUNDS {
                let cause =
                    format!("uploads of \"{}\" to {} keep getting lost", failed.name, self.target.client.folder());
                return Err(Error::new(ErrorKind::Other, cause, "make other programs leave unfinished uploads alone"));
            }
            wish = Some(failed.name);
        }
        Ok(false)
    }

    /// Whether the last delivery, though it failed, may have shown its file.
    pub(crate) fn is_in_doubt(&self) -> bool {
        self.is_in_doubt
    }

    /// Forgets the stream's uploads, none of which may be in doubt, and removes the unfinished ones from the server.
    pub(crate) fn sweep(&mut self, stream: &str) -> Result<()> {
        let mut unfinished = Vec::new();
        self.store.with(|db| {
            let mut query = db.prepare_cached("SELECT record FROM uploads WHERE stream = ? AND folder = ?")?;
            for record in query.query_map([stream, &self.folder], |row| row.get::<_, Packed<Record>>(0))? {
                unfinished.extend(Some(record?.0).filter(|record| !record.is_sealed));
            }
            Ok(())
        })?;
        unfinished.iter().try_for_each(|record| self.abandon(record))?;
        self.store.execute("DELETE FROM uploads WHERE stream = ?", [stream]).map(drop)
    }

    fn free_name(&mut self, parcel: &Parcel<'_>, wish: Option<Name>, names: &mut Names<'_>) -> Result<Option<Name>> {
        for name in wish.map(Ok).into_iter().chain(names) {
            let name = name?;
            if parcel.replaces || self.target.client.kind(Some(&name))?.is_none() {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    fn begin(&mut self, parcel: &Parcel<'_>, name: Name) -> Result<Record> {
        let leaf = hidden_leaf("part", format!("{} {} {name}", parcel.stream, parcel.item).as_bytes());
        let hidden = join(&self.target.client.folder().path_of(None)?, &leaf);
        let upload = self.target.client.call("write", Some(&name), |session, path| session.begin(path, &hidden))?;
        let record = Record { name, upload, is_sealed: false };
        self.save(parcel, &record).map(|()| record)
    }

    /// Steps 2 to 4. Returns the record if its upload was lost, or its name was taken.
    fn complete(&mut self, parcel: &Parcel<'_>, mut record: Record) -> Result<Option<Record>> {
        let (name, upload, was_sealed) = (record.name.clone(), record.upload.clone(), record.is_sealed);
        self.is_in_doubt = was_sealed;
        let size = parcel.file.metadata().or_cannot("read", &name)?.len();
        // Under a seal no folder is made: a new and empty inbox would pass for one whose upload was finished.
        if !was_sealed {
            self.target.make_folder(None, &name)?;
            let filled = self.target.client.call("write", Some(&name), |session, _| {
                if_there(session.fill(&upload, parcel.file, size, parcel.modified))
            });
            if filled?.is_none() {
                self.target.refresh();
                return Ok(Some(record));
            }
            self.target.make_folder(name.parent().as_ref(), &name)?;
            record.is_sealed = true;
            self.save(parcel, &record)?;
            self.is_in_doubt = true;
        }

        let mut may_be_done = was_sealed;
        let finished = self.target.client.call("publish", Some(&name), |session, _| {
            let may_be_done = std::mem::replace(&mut may_be_done, true);
            if may_be_done && !(session.is_waiting(&upload)? && session.is_whole(&upload, parcel.file, size)?) {
                return Ok(if session.is_waiting(&upload)? { Err(Fault::Absent) } else { Ok(true) });
            }
            match session.finish(&upload, parcel.replaces) {
                Err(fault @ (Fault::Broken(_) | Fault::Local(_))) => Err(fault),
                // The earlier request may have been still under way.
                Ok(false) | Err(_) if may_be_done && !session.is_waiting(&upload)? => Ok(Ok(true)),
                answer => Ok(answer),
            }
        })?;
        if !matches!(finished, Ok(true)) {
            record.is_sealed = false;
            self.save(parcel, &record)?;
            self.target.refresh();
        }
        self.is_in_doubt = false;
        match finished {
            Ok(true) => Ok(None),
            Ok(false) | Err(Fault::Absent) => Ok(Some(record)),
            Err(refusal) => Err(self.target.client.explain(refusal, "publish", Some(&name)).into()),
        }
    }

    /// A server that will not remove it is no reason to stop.
    fn abandon(&mut self, record: &Record) -> std::result::Result<(), Failure> {
        self.target.client.call("clear up in", None, |session, _| if_granted(session.abandon(&record.upload))).map(drop)
    }

    fn recall(&self, parcel: &Parcel<'_>) -> Result<Option<Record>> {
        let query = "SELECT record FROM uploads WHERE stream = ? AND item = ? AND folder = ?";
        let key = [parcel.stream, parcel.item, &self.folder];
        self.store
            .with(|db| db.prepare_cached(query)?.query_row(key, |row| Ok(row.get::<_, Packed<_>>(0)?.0)).optional())
    }

    fn save(&self, parcel: &Parcel<'_>, record: &Record) -> Result<()> {
        let values = params![parcel.stream, parcel.item, self.folder, Packed(record)];
        self.store.execute("INSERT OR REPLACE INTO uploads VALUES (?, ?, ?, ?)", values).map(drop)
    }
}
