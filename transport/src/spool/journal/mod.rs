//! One of this node's own streams: the only copy of its packets that safety rests on.

mod kept;

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use ferry_protocol::stream::Backlog;
use ferry_protocol::wire::{self, Lane, Progress};
use parking_lot::Mutex;

use super::checkpoint::{Checkpoint, CheckpointFile, Commit};
use super::segment::{Head, Kind, Record, Segment};
use super::shelf::Shelf;
use super::sync_folder;
use crate::error::Result;

/// Records gather up to this size between writes: enough to spare system calls, and still in the processor's cache.
const WRITE_SIZE: usize = 256 << 10;

pub(crate) struct Journal {
    pub(crate) destination: String,
    pub(crate) lane: Lane,
    pub(crate) label: Vec<u8>,
    shelf: Shelf,
    /// Held while a checkpoint is written, so that `state` never has to be.
    file: Mutex<CheckpointFile>,
    state: Mutex<State>,
    damage: OnceLock<String>,
    /// How many messages a destination would make visible, given all up to a commit.
    visible: OnceLock<fn(&Commit) -> u64>,
    /// How many kept packets could not be sent again.
    unsent: AtomicU64,
}

struct State {
    saved: Checkpoint,
    /// Those after `saved.staged`, oldest first.
    commits: VecDeque<Commit>,
}

impl Journal {
    /// An empty stream that starts at `cursor`.
    pub(crate) fn create(
        folder: PathBuf,
        destination: &str,
        lane: Lane,
        label: Vec<u8>,
        cursor: Vec<u8>,
    ) -> Result<Self> {
        let start = Commit { cursor, ..Commit::default() };
        let saved = Checkpoint {
            destination: destination.to_owned(),
            label,
            progress: Progress::default(),
            staged: start.clone(),
            applied: start,
            closing: false,
            remark: Vec::new(),
            lane,
            is_presumed: false,
        };
        Ok(Self::new(CheckpointFile::create(&folder, &saved)?, folder, saved))
    }

    /// `None` if there is no readable checkpoint, without which the segments mean nothing.
    pub(crate) fn open(folder: PathBuf) -> Result<Option<(Self, Backlog)>> {
        let Some((file, saved)) = CheckpointFile::open(&folder)? else { return Ok(None) };
        let progress = saved.progress;
        let mut backlog = Backlog { progress, messages: progress.staged.messages, ..Backlog::default() };
        let journal = Self::new(file, folder, saved);
        let numbers = journal.shelf.adopt()?;
        for &number in numbers.iter().filter(|_| !journal.is_closing() || journal.is_presumed()) {
            let segment = Segment::open(journal.shelf.folder(), number)?;
            if journal.damage().is_none() {
                let is_last = Some(&number) == numbers.last();
                let committed = journal.recover(&segment, is_last, &mut backlog)?;
                if is_last {
                    // Its tail must not pass for sound once it is no longer the last, and its commit may be unsynced.
                    Segment::cut(journal.shelf.folder(), number, committed)?;
                }
            }
        }
        if !journal.is_closing() && journal.spooled().mark != backlog.end_mark() {
            journal.report_damage("its last packets are missing from the spool".to_owned());
        }
        journal.release();
        journal.shelf.sweep()?;
        Ok(Some((journal, backlog)))
    }

    fn new(file: CheckpointFile, folder: PathBuf, saved: Checkpoint) -> Self {
        Self {
            destination: saved.destination.clone(),
            lane: saved.lane,
            label: saved.label.clone(),
            shelf: Shelf::new(folder),
            file: Mutex::new(file),
            state: Mutex::new(State { saved, commits: VecDeque::new() }),
            damage: OnceLock::new(),
            visible: OnceLock::new(),
            unsent: AtomicU64::new(0),
        }
    }

    /// Takes in a segment's whole commits, and returns where they end. Only the last can be torn, so only it is read.
    fn recover(&self, segment: &Segment, is_last: bool, backlog: &mut Backlog) -> Result<u64> {
        let (mut packets, mut committed) = (Vec::new(), 0);
        for record in segment.records()? {
            let must_read = is_last || record.head.kind == Kind::Commit;
            let Some(content) = (if must_read { segment.content(&record)? } else { Some(Vec::new()) }) else { break };
            if record.head.kind == Kind::Packet {
                packets.push(record);
                continue;
            }
            let Ok((commit, _)) = wire::decode::<Commit>(&content) else { break };
            let staged = backlog.progress.staged.packets;
            for Record { head, .. } in packets.iter().filter(|it| it.head.sequence >= staged) {
                if head.sequence != backlog.end() {
                    self.report_damage(format!("packet {} is missing from the spool", backlog.end()));
                    return Ok(segment.length());
                }
                backlog.hashes.push_back(head.hash);
            }
            backlog.messages = backlog.messages.max(commit.mark.messages);
            self.admit(segment.number, packets.drain(..), commit);
            committed = record.offset + record.head.stride();
        }
        Ok(committed)
    }

    fn admit(&self, segment: u64, packets: impl IntoIterator<Item = Record>, commit: Commit) {
        self.shelf.insert(segment, packets);
        let mut state = self.state.lock();
        if commit.mark.messages > state.saved.staged.mark.messages {
            state.commits.push_back(commit);
        }
    }

    /// The last commit.
    pub(crate) fn spooled(&self) -> Commit {
        self.state.lock().newest(u64::MAX).clone()
    }

    /// The newest commit that the destination has staged, when it has staged `messages`.
    pub(crate) fn staged(&self, messages: u64) -> Commit {
        self.state.lock().newest(messages).clone()
    }

    /// The newest commit that is durably known to be applied.
    pub(crate) fn applied(&self) -> Commit {
        self.state.lock().saved.applied.clone()
    }

    /// How many messages are durably known to be applied, and what the destination said of them.
    pub(crate) fn applied_messages(&self) -> (u64, Vec<u8>) {
        let saved = &self.state.lock().saved;
        (saved.progress.applied, saved.remark.clone())
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.state.lock().saved.closing
    }

    pub(crate) fn damage(&self) -> Option<&str> {
        self.damage.get().map(String::as_str)
    }

    pub(crate) fn report_damage(&self, cause: String) {
        self.damage.get_or_init(|| cause);
    }

    pub(crate) fn read(&self, packets: Range<u64>, buffer: &mut Vec<u8>, each: impl FnMut(u64, Option<&[u8]>)) {
        self.shelf.read(packets, buffer, each);
    }

    /// Saves the destination's progress if that frees a segment or applies more, and deletes what it frees.
    pub(crate) fn advance(&self, progress: Progress, remark: Vec<u8>) -> Result<()> {
        self.save(progress, remark, false)
    }

    fn save(&self, progress: Progress, remark: Vec<u8>, is_presumed: bool) -> Result<()> {
        let mut file = self.file.lock();
        let needed = progress.staged.needed();
        let checkpoint = {
            let state = self.state.lock();
            let saved = &state.saved;
            let has_moved = if is_presumed { progress != saved.progress } else { self.shelf.would_free(needed) };
            let is_worth_saving =
                has_moved || progress.applied > saved.progress.applied || is_presumed != saved.is_presumed;
            (is_worth_saving && !state.saved.closing).then(|| Checkpoint {
                progress,
                remark,
                is_presumed,
                staged: state.newest(progress.staged.messages).clone(),
                applied: state.newest(progress.applied).clone(),
                ..state.saved.clone()
            })
        };
        if let Some(checkpoint) = checkpoint {
            file.write(&checkpoint)?;
            let mut state = self.state.lock();
            state.commits.retain(|commit| commit.mark.messages > progress.staged.messages);
            state.saved = checkpoint;
            drop(state);
            self.release();
        }
        self.shelf.sweep()
    }

    /// Deletes the segments that were kept for a writer that has since slowed down.
    pub(crate) fn sweep(&self) -> Result<()> {
        self.shelf.sweep()
    }

    /// Durably gives up every packet, except those that are kept to be sent again.
    pub(crate) fn close(&self) -> Result<()> {
        let mut file = self.file.lock();
        let checkpoint = Checkpoint { closing: true, ..self.state.lock().saved.clone() };
        file.write(&checkpoint)?;
        self.state.lock().saved = checkpoint;
        self.release();
        self.shelf.sweep()
    }

    /// Lets go of the packets that the checkpoint makes needless.
    fn release(&self) {
        let saved = &self.state.lock().saved;
        let needed = saved.progress.staged.needed();
        if !saved.is_presumed || saved.lane != Lane::BULK {
            self.shelf.release(0..needed);
        }
        if saved.closing {
            self.shelf.release(needed..u64::MAX);
        }
    }
}

impl State {
    fn newest(&self, messages: u64) -> &Commit {
        let mut newest_first = self.commits.iter().rev().chain([&self.saved.staged]);
        newest_first.find(|commit| commit.mark.messages <= messages).unwrap_or(&self.saved.applied)
    }
}

/// Adds packets to a journal. After an error, it is fit only to [`finish`](Self::finish).
pub(crate) struct Appender {
    journal: Arc<Journal>,
    /// The open segment, and its length at the last commit.
    tail: Option<(Segment, u64)>,
    unwritten: Vec<u8>,
    uncommitted: Vec<Record>,
}

impl Appender {
    pub(crate) fn new(journal: Arc<Journal>) -> Self {
        Self { journal, tail: None, unwritten: Vec::new(), uncommitted: Vec::new() }
    }

    /// `hash` is the body's running hash, which serves as its checksum too.
    pub(crate) fn push(&mut self, sequence: u64, hash: u64, body: &[u8]) -> Result<()> {
        let head = Head { kind: Kind::Packet, sequence, length: body.len() as u32, hash };
        let (seed, written) = self.segment().map(|segment| (segment.seed, segment.length()))?;
        self.uncommitted.push(Record { head, offset: written + self.unwritten.len() as u64 });
        head.encode(seed, body, &mut self.unwritten);
        let bytes = self.unwritten.len();
        if bytes >= WRITE_SIZE {
            self.write()?;
            self.segment()?.write_back(bytes);
        }
        Ok(())
    }

    /// Makes the packets and the cursor durable together. Returns the packets' running hashes.
    pub(crate) fn commit(&mut self, commit: Commit) -> Result<Vec<u64>> {
        let mut content = Vec::new();
        wire::encode(&commit, &mut content);
        let seed = self.segment()?.seed;
        Head::of(Kind::Commit, commit.mark.packets, &content).encode(seed, &content, &mut self.unwritten);
        self.write()?;
        self.segment()?.sync()?;

        let hashes = self.uncommitted.iter().map(|record| record.head.hash).collect();
        if let Some((segment, committed)) = &mut self.tail {
            if *committed == 0 {
                sync_folder(self.journal.shelf.folder())?;
            }
            *committed = segment.length();
            self.journal.admit(segment.number, self.uncommitted.drain(..), commit);
        }
        if let Some((segment, _)) = self.tail.take_if(|(segment, _)| segment.is_full()) {
            segment.trim();
            self.journal.shelf.turn_over();
        }
        Ok(hashes)
    }

    /// Takes back whatever was not committed, and closes the segment.
    pub(crate) fn finish(&mut self) {
        match self.tail.take() {
            None => {}
            Some((segment, _)) if self.uncommitted.is_empty() => segment.trim(),
            // A commit whose sync failed may be on disk all the same, and others are about to take its numbers.
            Some((segment, committed)) => Segment::cut(self.journal.shelf.folder(), segment.number, committed)
                .unwrap_or_else(|error| self.journal.report_damage(error.to_string())),
        }
        self.journal.shelf.finish();
    }

    fn write(&mut self) -> Result<()> {
        let mut bytes = std::mem::take(&mut self.unwritten);
        self.segment()?.append(&bytes)?;
        bytes.clear();
        self.unwritten = bytes;
        Ok(())
    }

    fn segment(&mut self) -> Result<&mut Segment> {
        let tail = match self.tail.take() {
            Some(tail) => tail,
            None => (self.journal.shelf.begin()?, 0),
        };
        Ok(&mut self.tail.insert(tail).0)
    }
}
