//! Writes one stream's files into an inbox, each exactly once.
//!
//! Files are written to the stream's hidden [`Staging`] folder and checked against their hashes. A commit then:
//!
//! 1. makes them durable, along with a manifest of their real names;
//! 2. records in the [`Journal`] its intent to publish that manifest;
//! 3. renames each file into place, and makes the renames durable;
//! 4. moves the stream's position, which ends the intent.
//!
//! A crash before step 2 is a return to the last commit. After it, the next `open` does steps 3 and 4 again. A file
//! that has left the staging folder was delivered, whether or not it is still in the inbox, and so is never repeated.
//!
//! For an [`Inbox`] on a server the staging folder lies in the node's data folder, and step 3 uploads.

mod inbox;
mod journal;
mod local;
mod part;
mod publish;
mod remote;
mod staging;
mod turn;

use std::path::Path;

use blake3::Hash;

use self::inbox::Inbox;
pub(crate) use self::inbox::in_the_way;
use self::journal::{Intent, Journal, Record, State};
use self::local::LocalInbox;
use self::part::Part;
use self::publish::{Attempt, publish};
use self::remote::RemoteInbox;
use self::staging::{Arrival, Slot, StagedFile, Staging};
use self::turn::Turn;
use super::config::{Existing, InboxConfig};
use super::disk::OrCannot;
use super::name::Name;
use super::wire::{Chunk, Content, Entry, Flags, Header};
use crate::remote::Folder;
use crate::{Batch, Error, ErrorKind, Position, Result, Sink, Writer};

pub(super) struct FileSink {
    turn: Turn,
    stream: Stream,
}

struct Stream {
    id: String,
    inbox: Box<dyn Inbox>,
    staging: Staging,
    journal: Journal,
    position: Position,
    /// Messages below this number have been staged, though perhaps not committed.
    next_number: u64,
    /// The large file that is under way.
    part: Option<Part>,
    declined: Vec<String>,
}

impl FileSink {
    pub(super) fn open(config: &InboxConfig, journal: &Path, writer: &Writer) -> Result<Self> {
        Self::writing_to(Box::new(LocalInbox::open(config)?), journal, writer)
    }

    /// `state` is one folder for all of a node's inboxes on servers.
    pub(super) fn open_remote(folder: &Folder, existing: Existing, state: &Path, writer: &Writer) -> Result<Self> {
        Self::writing_to(Box::new(RemoteInbox::open(folder, existing, state)?), &state.join("journal.db"), writer)
    }

    fn writing_to(mut inbox: Box<dyn Inbox>, journal: &Path, writer: &Writer) -> Result<Self> {
        check_id(&writer.stream)?;
        let mut turn = Turn::new(inbox.identity(), writer);
        let journal = Journal::open(journal, inbox.identity(), writer)?;

        let shared = turn.clone();
        let mut latest = shared.wait();
        for outdated in journal.enrol(writer)? {
            retire(outdated, &mut *inbox, &journal)?;
        }
        let Record { mut state, intent, closed, .. } = journal.record(&writer.stream)?;
        if !closed {
            turn.take_over(&mut latest);
        }
        let mut staging = Staging::open(&*inbox, &writer.stream)?;
        if let Some(intent) = intent {
            publish(&writer.stream, &intent, Attempt::Repeated, &mut *inbox, &staging, &journal)?;
            state = intent.state;
        }
        let part = state.part.clone().filter(|_| !closed).map(Part::interrupted);
        staging.sweep(part.as_ref().map(Part::slot))?;
        inbox.sweep(&writer.stream)?;

        let (id, position) = (writer.stream.clone(), state.position(closed));
        Ok(Self {
            turn,
            stream: Stream {
                id,
                inbox,
                staging,
                journal,
                next_number: state.staged,
                position,
                part,
                declined: Vec::new(),
            },
        })
    }

    fn in_turn(&mut self, work: impl FnOnce(&mut Stream) -> Result<()>) -> Result<()> {
        match self.turn.hold() {
            Some(_held) if !self.stream.position.closed => work(&mut self.stream),
            _ => Err(journal::superseded()),
        }
    }
}

/// The id becomes part of a file name.
fn check_id(stream: &str) -> Result<()> {
    if stream.len() == 32 && stream.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::BadData, "a stream's id is not 32 hex digits", "report this fault in Ferry"))
}

/// Closes a stream whose place a newer one has taken.
fn retire(record: Record, inbox: &mut dyn Inbox, journal: &Journal) -> Result<()> {
    let mut staging = Staging::open(inbox, &record.stream)?;
    if let Some(intent) = &record.intent {
        publish(&record.stream, intent, Attempt::Last, inbox, &staging, journal)?;
    }
    staging.sweep(None)?;
    inbox.sweep(&record.stream)?;
    journal.close(&record.stream)
}

impl Stream {
    fn stage(&mut self, number: u64, content: &Content) -> Result<()> {
        if number < self.next_number {
            return Ok(());
        }
        self.next_number = number.saturating_add(1);
        if self.staging.is_empty() {
            self.inbox.reopen()?;
            self.staging = Staging::open(&*self.inbox, &self.id)?;
        }
        self.inbox.refresh();
        let part = self.part.take();
        match content {
            Content::Entries(entries) => {
                (0..).zip(entries).try_for_each(|(index, entry)| self.stage_entry(Slot { number, index }, entry))
            }
            Content::Chunk(chunk) => self.stage_chunk(Slot { number, index: 0 }, chunk, part),
            Content::Abandon => Ok(()),
        }
    }

    fn stage_entry(&mut self, slot: Slot, entry: &Entry) -> Result<()> {
        match entry {
            Entry::Folder { name, modified, flags } => {
                let arrival = Arrival { name: name.clone(), modified: *modified, file: None };
                if self.is_repeat(&arrival, *flags)? {
                    return Ok(());
                }
                self.inbox.check_folder(name)?;
                self.staging.list(&arrival)
            }
            Entry::File { header, hash, data } => {
                if data.len() as u64 != header.size || blake3::hash(data) != *hash {
                    return Err(damaged(&header.name));
                }
                let Some(arrival) = self.admit(slot, header, hash)? else { return Ok(()) };
                let file = self.staging.create(slot, data).or_cannot("write", &header.name)?;
                self.staging.finish(&file, &arrival)
            }
        }
    }

    fn stage_chunk(&mut self, slot: Slot, chunk: &Chunk, under_way: Option<Part>) -> Result<()> {
        let name = &chunk.header.name;
        let mut part = match under_way {
            _ if chunk.offset == 0 => {
                self.inbox.check_file(name)?;
                Part::begin(&mut self.staging, slot, &chunk.header)?
            }
            Some(part) if part.is_continued_by(chunk) => part,
            _ => {
                let cause = format!("a piece of \"{name}\" arrived without the one before it");
                return Err(Error::new(ErrorKind::BadData, cause, "cancel the job and run it again"));
            }
        };
        part.append(&self.staging, &chunk.data)?;
        let Some(hash) = &chunk.hash else {
            self.part = Some(part);
            return Ok(());
        };
        let slot = part.slot();
        let file = part.into_checked_file(hash)?;
        self.admit(slot, &chunk.header, hash)?.map_or(Ok(()), |arrival| self.staging.finish(&file, &arrival))
    }

    /// Decides whether a file is to be published. What can be refused is refused here, before any of a commit shows.
    fn admit(&mut self, slot: Slot, header: &Header, hash: &Hash) -> Result<Option<Arrival>> {
        let file = StagedFile { slot, size: header.size, hash: *hash.as_bytes(), moved: header.flags.moved };
        let arrival = Arrival { name: header.name.clone(), modified: header.modified, file: Some(file) };
        let wanted = !self.is_repeat(&arrival, header.flags)? && self.inbox.wants(&header.name, &file, header.flags)?;
        self.declined.extend((!wanted).then(|| header.name.to_string()));
        Ok(wanted.then_some(arrival))
    }

    fn is_repeat(&self, arrival: &Arrival, flags: Flags) -> Result<bool> {
        Ok(flags.resync && self.journal.has_delivered(arrival)?)
    }

    fn commit(&mut self, staged: u64, bookmark: &[u8]) -> Result<()> {
        if staged < self.next_number {
            let cause = format!("a commit at message {staged} came after {} were staged", self.next_number);
            return Err(Error::new(ErrorKind::Other, cause, "report this fault in Ferry"));
        }
        let part = self.part.as_mut().map(Part::make_durable).transpose()?;
        let arrivals = self.staging.make_durable()?;
        let intent = Intent { state: State { staged, bookmark: bookmark.to_vec(), part }, arrivals };
        if arrivals == 0 {
            self.journal.advance(&self.id, self.position.staged, &intent.state)?;
        } else {
            self.journal.intend(&self.id, self.position.staged, &intent)?;
            publish(&self.id, &intent, Attempt::First, &mut *self.inbox, &self.staging, &self.journal)?;
            self.inbox.sweep(&self.id)?;
        }
        (self.position, self.next_number) = (intent.state.position(false), staged);
        self.staging.sweep(self.part.as_ref().map(Part::slot))
    }

    fn close(&mut self) -> Result<()> {
        self.journal.close(&self.id)?;
        (self.position.closed, self.part) = (true, None);
        self.staging.sweep(None)?;
        self.inbox.sweep(&self.id)
    }
}

fn damaged(name: &Name) -> Error {
    let cause = format!("\"{name}\" does not match its size and hash");
    Error::new(ErrorKind::BadData, cause, "check the disks at both ends, then cancel the job and run it again")
}

impl Sink for FileSink {
    fn position(&self) -> &Position {
        &self.stream.position
    }

    fn stage(&mut self, number: u64, batch: &Batch) -> Result<()> {
        let Batch::Files(batch) = batch else {
            let remedy = "send them to an inbox that has a `connection`";
            return Err(Error::new(ErrorKind::Config, "rows were sent to an inbox for files", remedy));
        };
        self.in_turn(|stream| stream.stage(number, &batch.0))
    }

    fn take_declined(&mut self) -> Vec<String> {
        std::mem::take(&mut self.stream.declined)
    }

    fn commit(&mut self, staged: u64, bookmark: &[u8]) -> Result<()> {
        self.in_turn(|stream| stream.commit(staged, bookmark))
    }

    /// The part stays on disk until the next commit, since a crash before then returns to it.
    fn abort(&mut self) -> Result<()> {
        self.stream.part = None;
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        if self.stream.position.closed || self.stream.journal.record(&self.stream.id)?.closed {
            self.stream.position.closed = true;
            return Ok(());
        }
        self.in_turn(Stream::close)
    }
}
