//! The part of a sink that keeps its stream's place, and each unit until that is complete.
//!
//! A unit is spooled in the journal's folder. A commit syncs the spool, then records its length with the position.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::journal::{Journal, Rename, State};
use super::spool::{Spool, out_of_turn, rows_of};
use crate::files::{OrCannot, RESERVED_PREFIX, if_present};
use crate::rows::batch::RowBatch;
use crate::{Batch, Error, Interrupter, Position, Result, Sink, Writer};

/// What an inbox does with complete units.
pub(in crate::rows) trait Outlet: Send {
    /// Where it keeps files under a [`hidden_prefix`]. The sink creates it, and removes those that were not committed.
    fn folder(&self) -> Option<&Path> {
        None
    }

    /// Refuses now what it would refuse after the whole load.
    fn admit(&self, batch: &RowBatch) -> Result<()>;

    /// Takes the unit that message `number` ended. Unless it hides it until the commit, a crash may repeat it.
    fn take(&mut self, journal: &Journal, number: u64, unit: Spool) -> Result<()>;

    /// Whether it should take no more before a commit.
    fn is_full(&self) -> bool {
        false
    }

    /// See [`Sink::is_midway`].
    fn is_midway(&self) -> bool {
        false
    }

    /// See [`Sink::interrupter`].
    fn interrupter(&self) -> Option<Interrupter> {
        None
    }

    /// Saves `state` with what it owes for the units taken, and then publishes them.
    fn commit(&mut self, journal: &Journal, state: &mut State) -> Result<()> {
        journal.save(state, false)
    }

    /// Publishes what a commit owed, unless that has been done.
    fn publish(&self, _journal: &Journal, _owed: &[Rename]) -> Result<()> {
        Ok(())
    }
}

pub(in crate::rows) struct SpoolingSink<O> {
    outlet: O,
    spools: PathBuf,
    stream: String,
    journal: Journal,
    position: Position,
    /// The open unit, with the number of the batch that began it.
    unit: Option<(u64, Spool)>,
    /// Spools that the last commit may still count on.
    spent: Vec<PathBuf>,
    /// After a failure part of a batch may be staged, and must never be committed.
    failure: Option<Error>,
}

impl<O: Outlet> SpoolingSink<O> {
    /// `place` tells the inbox from the others whose journal is in `folder`.
    pub(in crate::rows) fn open(outlet: O, place: &Path, folder: &Path, writer: &Writer) -> Result<Self> {
        if let Some(inbox) = outlet.folder() {
            fs::create_dir_all(inbox).or_cannot("create the inbox", inbox.display())?;
        }
        let (journal, state, closed) = Journal::open(folder, place, writer)?;
        let State { staged, applied, bookmark, spooled, owed } = state;
        let mut sink = Self {
            outlet,
            spools: folder.to_owned(),
            stream: writer.stream.clone(),
            journal,
            position: Position { staged, applied, bookmark, closed, ..Position::default() },
            unit: None,
            spent: Vec::new(),
            failure: None,
        };
        let mut streams = Vec::new();
        for (stream, state) in sink.journal.closed_streams()? {
            sink.outlet.publish(&sink.journal, &state.owed)?;
            streams.push(stream);
        }
        sink.outlet.publish(&sink.journal, &owed)?;
        if let Some(length) = spooled.filter(|_| !closed) {
            let path = sink.spool_path(applied);
            let file = File::options().read(true).write(true).open(&path).or_cannot("open", path.display())?;
            sink.unit = Some((applied, Spool { file, name: path.display().to_string(), length }));
        }
        streams.push(writer.stream.clone());
        sink.sweep(&streams)?;
        Ok(sink)
    }

    fn spool_path(&self, began: u64) -> PathBuf {
        self.spools.join(format!("{}{began}", hidden_prefix(&self.stream)))
    }

    /// Removes what these streams had staged and never committed.
    fn sweep(&self, streams: &[String]) -> Result<()> {
        let prefixes: Vec<_> = streams.iter().map(|stream| hidden_prefix(stream)).collect();
        let kept = self.unit.as_ref().map(|(began, _)| self.spool_path(*began));
        for folder in self.outlet.folder().into_iter().chain([self.spools.as_path()]) {
            for entry in fs::read_dir(folder).or_cannot("read the folder", folder.display())? {
                let entry = entry.or_cannot("read the folder", folder.display())?;
                let is_ours =
                    entry.file_name().to_str().is_some_and(|name| prefixes.iter().any(|it| name.starts_with(it)));
                if is_ours && Some(entry.path()) != kept {
                    remove(&entry.path())?;
                }
            }
        }
        Ok(())
    }

    fn guarded(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.journal.check_turn().and_then(|()| work(self)).inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn take_unit(&mut self) -> Option<Spool> {
        let (began, spool) = self.unit.take()?;
        self.spent.push(self.spool_path(began));
        Some(spool)
    }

    fn apply(&mut self, number: u64, batch: &Batch) -> Result<()> {
        let batch = rows_of(batch)?;
        if number < self.position.staged {
            return Err(out_of_turn());
        }
        self.outlet.admit(batch)?;
        if batch.begins_unit {
            self.take_unit();
            let path = self.spool_path(number);
            let file = File::create_new(&path).or_cannot("create", path.display())?;
            self.unit = Some((number, Spool { file, name: path.display().to_string(), length: 0 }));
        }
        self.unit.as_mut().ok_or_else(out_of_turn)?.1.push(batch)?;
        if !batch.ends_unit {
            return Ok(());
        }
        let unit = self.take_unit().ok_or_else(out_of_turn)?;
        self.outlet.take(&self.journal, number, unit)
    }

    fn record(&mut self, staged: u64, bookmark: &[u8]) -> Result<()> {
        if let Some((began, spool)) = &self.unit {
            spool.file.sync_data().or_cannot("write", &spool.name)?;
            if *began >= self.position.staged {
                sync_folder(&self.spools)?;
            }
        }
        let mut state = State {
            staged,
            applied: self.unit.as_ref().map_or(staged, |(began, _)| *began),
            bookmark: bookmark.to_vec(),
            spooled: self.unit.as_ref().map(|(_, spool)| spool.length),
            owed: Vec::new(),
        };
        self.outlet.commit(&self.journal, &mut state)?;
        self.position = Position { staged, applied: state.applied, bookmark: state.bookmark, ..Position::default() };
        self.spent.drain(..).try_for_each(|path| remove(&path))
    }
}

impl<O: Outlet> Sink for SpoolingSink<O> {
    fn position(&self) -> &Position {
        &self.position
    }

    fn stage(&mut self, number: u64, batch: &Batch) -> Result<()> {
        self.guarded(|sink| sink.apply(number, batch))
    }

    fn wants_commit(&self) -> bool {
        self.outlet.is_full()
    }

    fn is_midway(&self) -> bool {
        self.outlet.is_midway()
    }

    fn interrupter(&self) -> Option<Interrupter> {
        self.outlet.interrupter()
    }

    fn commit(&mut self, staged: u64, bookmark: &[u8]) -> Result<()> {
        self.guarded(|sink| sink.record(staged, bookmark))
    }

    fn abort(&mut self) -> Result<()> {
        self.take_unit();
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        if self.position.closed {
            return Ok(());
        }
        self.guarded(|sink| {
            let Position { staged, applied, ref bookmark, .. } = sink.position;
            sink.journal.save(&State { staged, applied, bookmark: bookmark.clone(), ..State::default() }, true)?;
            (sink.position.closed, sink.unit) = (true, None);
            sink.sweep(std::slice::from_ref(&sink.stream))
        })
    }
}

/// Starts the names of a stream's spools and hidden files. The next sink removes those that a crash has left.
pub(in crate::rows) fn hidden_prefix(stream: &str) -> String {
    format!("{RESERVED_PREFIX}rows-{stream}-")
}

fn remove(path: &Path) -> Result<()> {
    if_present(fs::remove_file(path)).map(drop).or_cannot("remove", path.display())
}

pub(in crate::rows) fn sync_folder(path: &Path) -> Result<()> {
    File::open(path).and_then(|folder| folder.sync_all()).or_cannot("sync", path.display())
}
