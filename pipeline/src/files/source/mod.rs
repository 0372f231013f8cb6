//! Reads new and changed files.
//!
//! A pass scans first, and lists in the [`Ledger`] what it means to send, each file with its stamp. It then reads down
//! that list, and a cursor is a place in it. These hold:
//!
//! - Every line up to a cursor was yielded, in the version that its stamp names. A line that could not be is struck
//!   out, durably, before a later cursor is handed over.
//! - A file is finished only if it still has the listed stamp after it was read, so versions never mix.
//! - Only `confirm` deletes, and only the version that was sent.
//!
//! The files lie on a [`Site`]: this machine, or a server.
//!
//! Files that have not settled, or that changed after the scan, get one second look at the end of the pass.

mod digest;
mod ledger;
mod local;
mod place;
mod reader;
mod remarks;
mod remote;
mod scan;
mod site;
mod whole;

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use self::ledger::{Ledger, Line};
use self::local::Local;
pub(super) use self::local::Roots;
use self::place::{Midway, Place};
use self::reader::Reader;
use self::remarks::Remarks;
use self::remote::Remote;
pub(crate) use self::scan::Include;
use self::scan::Scan;
use self::site::{Site, Unsent};
pub(crate) use self::whole::WholeFiles;
use super::config::{AfterSend, Selection, SourceConfig};
use super::disk::CHUNK_BYTES;
use super::name::Name;
use super::wire::{Chunk, Content, Entry, FileBatch, Flags, Header};
use crate::remote::Folder;
use crate::{Batch, Cursor, Error, ErrorKind, Pass, Remark, Result, Share, Source, Tally};

const BATCH_ENTRIES: usize = 1000;

pub(super) struct FileSource {
    site: Box<dyn Site>,
    include: Include,
    share: Share,
    settle: Duration,
    deletes: bool,
    /// A file that is larger goes in chunks.
    batch_bytes: u64,
    ledger: Ledger,
    remarks: Remarks,
    /// Just after the last batch yielded.
    place: Place,
    /// The next few lines of the ledger.
    upcoming: VecDeque<Line>,
    state: State,
    /// Deletions up to this line have been tried since the pass began. Those that failed wait for the next.
    deletions_tried: i64,
}

enum State {
    Unstarted,
    BetweenFiles,
    InLargeFile(Box<Reader>),
    /// The sink holds the start of a file that cannot be finished.
    Abandoning,
    /// Lines may have been passed over and not yielded, so the pass must start again from a cursor.
    Failed(Error),
}

impl FileSource {
    pub(super) fn open(config: &SourceConfig, ledger: &Path) -> Result<Self> {
        Self::on(Box::new(Local::new(&config.selection)?), config, ledger)
    }

    /// Reads `folder`, or `only` one file in it, in place of the folder that `config` selects.
    pub(super) fn open_remote(
        folder: &Folder,
        only: Option<Name>,
        config: &SourceConfig,
        ledger: &Path,
    ) -> Result<Self> {
        Self::on(Box::new(Remote::open(folder, only, config, ledger)?), config, ledger)
    }

    fn on(site: Box<dyn Site>, config: &SourceConfig, ledger: &Path) -> Result<Self> {
        Ok(Self {
            site,
            include: Include::new(&config.include)?,
            share: config.share,
            settle: config.settle,
            deletes: config.after_send == AfterSend::Delete,
            batch_bytes: config.small_batches.unwrap_or(CHUNK_BYTES).clamp(1, CHUNK_BYTES),
            ledger: Ledger::open(ledger)?,
            remarks: Remarks::new(matches!(config.selection, Selection::Below(_))),
            place: Place::default(),
            upcoming: VecDeque::new(),
            state: State::Unstarted,
            deletions_tried: 0,
        })
    }

    fn scan(&mut self, resuming: bool) -> Result<Tally> {
        self.ledger.save()?;
        let scan = Scan {
            include: &self.include,
            share: self.share,
            settle: self.settle,
            deletes: self.deletes,
            disregard_through: self.place.reloading_through,
            resuming,
            ledger: &self.ledger,
            remarks: &mut self.remarks,
            expected: Tally::default(),
            blind_spell: Duration::ZERO,
        };
        scan.run(&mut *self.site)
    }

    /// Picks up the large file that the sink is in the middle of. Returns what is left of it.
    fn resume(&mut self, midway: Midway) -> Result<Tally> {
        self.state = State::Abandoning;
        let Some(line) = self.next_line_if(|line| line.number == midway.line)? else { return Ok(Tally::default()) };
        match Reader::resume(&mut *self.site, &line, &midway) {
            Ok(reader) => {
                self.state = State::InLargeFile(Box::new(reader));
                Ok(Tally { files: 1, bytes: line.stamp.size.saturating_sub(midway.offset), ..Tally::default() })
            }
            Err(why) => self.leave_out(&line, why).map(|()| Tally::default()),
        }
    }

    fn next_line_if(&mut self, wanted: impl FnOnce(&Line) -> bool) -> Result<Option<Line>> {
        if self.upcoming.is_empty() {
            self.upcoming = self.ledger.lines_after(self.place.through)?.into();
        }
        Ok(self.upcoming.pop_front_if(|line| wanted(line)))
    }

    fn fail(&mut self, error: &Error) {
        self.state = State::Failed(error.clone());
    }

    fn next_batch(&mut self) -> Result<Option<(Batch, Cursor)>> {
        self.site.refresh();
        loop {
            let step = self.step()?;
            self.ledger.save_if_due()?;
            match step {
                Step::Yield(content) => return Ok(Some((Batch::Files(FileBatch(content)), self.place.encode()))),
                Step::Continue => {}
                Step::End if self.look_again()? => {}
                Step::End => return Ok(None),
            }
        }
    }

    /// Takes one step down the list. Not every step has something to yield.
    fn step(&mut self) -> Result<Step> {
        let full = self.batch_bytes;
        match std::mem::replace(&mut self.state, State::BetweenFiles) {
            State::Unstarted => {
                Err(Error::new(ErrorKind::Other, "files were read before a pass began", "report this fault in Ferry"))
            }
            State::Failed(error) => Err(error),
            State::Abandoning => {
                self.place.midway = None;
                Ok(Step::Yield(Content::Abandon))
            }
            State::InLargeFile(reader) => self.read_chunk(reader),
            State::BetweenFiles => match self.next_line_if(|line| line.content_bytes() > full)? {
                Some(line) => self.read_chunk(Box::new(Reader::new(line))),
                None if self.upcoming.is_empty() => Ok(Step::End),
                None => self.read_entries(),
            },
        }
    }

    fn read_chunk(&mut self, mut reader: Box<Reader>) -> Result<Step> {
        let offset = reader.offset();
        let data = match reader.read(&mut *self.site, self.batch_bytes) {
            Ok(data) => data,
            Err(why) => {
                self.leave_out(&reader.line, why)?;
                if offset > 0 {
                    self.state = State::Abandoning;
                }
                return Ok(Step::Continue);
            }
        };
        let (header, hash) = (self.header(&reader.line), reader.hash());
        let last = reader.offset() == header.size;
        if last {
            self.ledger.note_hash(&reader.line, hash);
            (self.place.through, self.place.midway) = (reader.line.number, None);
        } else {
            self.place.midway = Some(reader.midway(&*self.site));
            self.state = State::InLargeFile(reader);
        }
        Ok(Step::Yield(Content::Chunk(Chunk { header, offset, data, hash: last.then_some(hash) })))
    }

    fn read_entries(&mut self) -> Result<Step> {
        let (mut entries, mut bytes, full) = (Vec::new(), 0, self.batch_bytes);
        for _ in 0..BATCH_ENTRIES {
            let Some(line) = self.next_line_if(|line| bytes < full && line.content_bytes() <= full)? else { break };
            self.place.through = line.number;
            bytes += line.content_bytes() + line.name.as_bytes().len() as u64;
            match self.read_entry(&line) {
                Ok(entry) => entries.push(entry),
                Err(why) => self.leave_out(&line, why)?,
            }
        }
        Ok(if entries.is_empty() { Step::Continue } else { Step::Yield(Content::Entries(entries)) })
    }

    fn read_entry(&mut self, line: &Line) -> std::result::Result<Entry, Unsent> {
        let header = self.header(line);
        if line.stamp.is_folder {
            return Ok(Entry::Folder { name: header.name, modified: header.modified, flags: header.flags });
        }
        let data = self.site.read(line, 0, line.stamp.size)?;
        let hash = blake3::hash(&data);
        self.ledger.note_hash(line, hash);
        Ok(Entry::File { header, hash, data })
    }

    fn header(&self, line: &Line) -> Header {
        let flags = Flags { resync: self.place.resync, moved: line.to_delete };
        Header { name: line.name.clone(), modified: line.stamp.modified, size: line.stamp.size, flags }
    }

    fn leave_out(&mut self, line: &Line, why: Unsent) -> Result<()> {
        match why {
            Unsent::Changed => _ = self.remarks.not_ready(&line.name, self.settle),
            Unsent::Gone => self.remarks.gone(&line.name),
            Unsent::Unreadable(error) => self.remarks.missed(error),
            Unsent::Unreachable(error) => return Err(error),
        }
        self.ledger.strike_out(line);
        self.place.through = line.number;
        Ok(())
    }

    /// At the end of the list. Returns whether a second look may have made it longer.
    fn look_again(&mut self) -> Result<bool> {
        let Some(wait) = self.remarks.take_second_look() else {
            self.site.rest();
            return self.ledger.save().map(|()| false);
        };
        std::thread::sleep(wait);
        self.site.refresh();
        self.scan(false).map(|_| true)
    }
}

enum Step {
    Yield(Content),
    Continue,
    End,
}

impl Source for FileSource {
    fn start(&mut self, from: &[u8], pass: Pass) -> Result<Tally> {
        self.state = State::Unstarted;
        self.upcoming.clear();
        self.site.rest();
        self.remarks.begin_pass();
        self.deletions_tried = 0;

        self.place = Place::decode(from)?.begin(pass, &mut self.ledger)?;
        let mut expected = self.scan(pass == Pass::Resume)?;
        match self.place.midway.clone() {
            Some(midway) => expected += self.resume(midway).inspect_err(|error| self.fail(error))?,
            None => self.state = State::BetweenFiles,
        }
        Ok(expected)
    }

    fn read(&mut self) -> Result<Option<(Batch, Cursor)>> {
        self.next_batch().inspect_err(|error| self.fail(error))
    }

    fn confirm(&mut self, cursor: &[u8]) -> Result<()> {
        let through = Place::decode(cursor)?.through;
        self.ledger.save()?;
        self.ledger.drop_replaced(through)?;
        while self.deletes && through > self.deletions_tried {
            let lines = self.ledger.deletions(self.deletions_tried, through)?;
            self.site.delete(&lines, &self.ledger, &mut self.remarks)?;
            self.deletions_tried = lines.last().map_or(through, |line| line.number);
        }
        if self.upcoming.is_empty() && !matches!(self.state, State::InLargeFile(_)) {
            self.site.rest();
        }
        Ok(())
    }

    fn take_remarks(&mut self) -> Vec<Remark> {
        self.remarks.take()
    }
}
