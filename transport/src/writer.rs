//! Adding messages to a stream, and making them durable.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use ferry_protocol::StreamId;
use ferry_protocol::stream::Packer;
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use crate::error::{Error, Result, at_most};
use crate::hub::Hub;
use crate::spool::{Appender, Commit, Journal, MAX_CURSOR};

const COMMIT_BYTES: usize = 4 << 20;
/// A commit that follows on the heels of another keeps nothing waiting, and so may as well be larger.
const AHEAD_BYTES: usize = 8 << 20;

/// A packet's sequence number, running hash and body.
type Packet = (u64, u64, Vec<u8>);

/// Dropping it takes back the messages that no commit has included. After an error, drop it.
pub struct Writer {
    disk: Arc<Disk>,
    packer: Packer,
    /// The commit that is under way. What follows it waits in memory, so the disk sees the same order as without.
    ahead: Option<JoinHandle<Result<()>>>,
    waiting: Vec<Packet>,
    /// Its leave to hold them.
    lead: Option<OwnedSemaphorePermit>,
    messages: u64,
    committed: u64,
    uncommitted_bytes: usize,
    /// The spool counts only what is committed, so this is by how much it may overflow.
    most_bytes: usize,
}

struct Disk {
    hub: Arc<Hub>,
    id: StreamId,
    appender: Mutex<Appender>,
}

impl Writer {
    pub(crate) fn new(hub: Arc<Hub>, id: StreamId, journal: Arc<Journal>) -> Self {
        let (end, size) = (journal.spooled().mark, hub.terms().network.packet_size);
        let most_bytes = hub.lock().capacity_bytes as usize / 8;
        Self {
            packer: Packer::new(journal.label.clone(), size, end),
            disk: Arc::new(Disk { hub, id, appender: Mutex::new(Appender::new(journal)) }),
            ahead: None,
            waiting: Vec::new(),
            lead: None,
            messages: end.messages,
            committed: end.messages,
            uncommitted_bytes: 0,
            most_bytes,
        }
    }

    /// Returns the message's number.
    pub fn push(&mut self, message: &[u8]) -> Result<u64> {
        let mut outcome = Ok(());
        self.packer.push(message, |sequence, hash, body| {
            if self.ahead.is_some() {
                self.waiting.push((sequence, hash, body.to_vec()));
            } else if outcome.is_ok() {
                outcome = self.disk.appender.lock().push(sequence, hash, body);
            }
        })?;
        self.messages += 1;
        self.uncommitted_bytes += message.len();
        outcome.map(|()| self.messages - 1)
    }

    /// Whether enough has been pushed to be worth a sync.
    pub fn is_due(&self) -> bool {
        self.uncommitted_bytes >= self.most_bytes.min(if self.ahead.is_some() { AHEAD_BYTES } else { COMMIT_BYTES })
    }

    /// Makes the messages pushed so far durable together with `cursor`, and lets them leave. Without any, does nothing.
    pub fn commit(&mut self, cursor: Vec<u8>) -> Result<()> {
        let _lead = self.lead.take();
        self.next_commit(cursor)?.map_or(Ok(()), |commit| commit())
    }

    /// As [`commit`](Self::commit), but more can be pushed while the disk works. The next commit reports any failure.
    pub fn start_commit(&mut self, cursor: Vec<u8>) -> Result<()> {
        self.lead = self.lead.take().or_else(|| Arc::clone(&self.disk.hub.leads).try_acquire_owned().ok());
        if self.lead.is_none() || self.most_bytes < 2 * AHEAD_BYTES {
            return self.commit(cursor);
        }
        let spawn = |commit| thread::Builder::new().name("commit".into()).spawn(commit).map_err(Error::NoThread);
        self.ahead = self.next_commit(cursor)?.map(spawn).transpose()?;
        Ok(())
    }

    /// Waits for the one before.
    fn next_commit(&mut self, cursor: Vec<u8>) -> Result<Option<impl FnOnce() -> Result<()> + use<>>> {
        if let Some(ahead) = self.ahead.take() {
            ahead.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        if self.messages == self.committed {
            return Ok(None);
        }
        at_most("cursor", &cursor, MAX_CURSOR)?;
        let (disk, mut packets) = (Arc::clone(&self.disk), std::mem::take(&mut self.waiting));
        let mark = self.packer.flush(|sequence, hash, body| packets.push((sequence, hash, body.to_vec())));
        (self.committed, self.uncommitted_bytes) = (mark.messages, 0);
        Ok(Some(move || disk.commit(packets, Commit { mark, cursor })))
    }
}

impl Disk {
    fn commit(&self, packets: Vec<Packet>, commit: Commit) -> Result<()> {
        let (mut appender, messages) = (self.appender.lock(), commit.mark.messages);
        packets.into_iter().try_for_each(|(sequence, hash, body)| appender.push(sequence, hash, &body))?;
        let hashes = appender.commit(commit)?;
        self.hub.update(|state, now| state.switch.sender(self.id).map(|it| it.handle_spooled(now, hashes, messages)));
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some(Ok(Err(error))) = self.ahead.take().map(JoinHandle::join) {
            self.disk.hub.complaints.warn(error);
        }
        // The open segment may be all staged already, and then no receipt will come to get it deleted.
        self.disk.appender.lock().finish();
        self.disk.hub.call_janitor(self.disk.id);
    }
}
