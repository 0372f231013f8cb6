//! The destination's handle on a stream.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use ferry_protocol::StreamId;
use ferry_protocol::stream::{Packed, Receiver, UnpackError, Unpacker};
use ferry_protocol::switch::Inbound;
use ferry_protocol::wire::{self, Mark, Progress, Reason, Refusal};

use crate::hub::{Hub, Reader};
use crate::spool::{Depot, Tenant};

const BYTES_PER_READ: usize = 512 << 10;

/// A stream that ends at this node, read by one thread.
///
/// The reader alone remembers where it stands: it stores the [`bookmark`](Self::bookmark) with what it has read,
/// passes it to [`seek`](Self::seek) to go on, and says so through [`report`](Self::report).
pub struct Incoming {
    hub: Arc<Hub>,
    inbound: Inbound,
    origin: String,
    label: Vec<u8>,
    depot: Arc<Depot>,
    unpacker: Unpacker,
    unpacked: VecDeque<(Packed, Mark)>,
    /// After the last message handed out.
    mark: Mark,
    /// Where the reader stands, if the origin has not been told since the last `seek`.
    untold: Option<Progress>,
    /// A stream that was refused once may be read again, so its packets are worth a place on disk.
    was_refused: bool,
    buffer: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Next {
    Message {
        number: u64,
        content: Bytes,
    },
    /// Nothing came in time.
    Quiet,
    /// The origin has ended the stream. Answer by refusing it as [`Reason::CLOSED`].
    Closing,
}

impl Incoming {
    pub(crate) fn new(hub: Arc<Hub>, inbound: Inbound) -> Self {
        let label = {
            let mut state = hub.lock();
            state.readers.insert(inbound, Reader::default());
            state.switch.receiver(inbound).map(|receiver| receiver.label().to_vec()).unwrap_or_default()
        };
        Self {
            origin: hub.terms().name(inbound.origin),
            depot: hub.spool.depot(Tenant::Arrived(inbound)),
            hub,
            inbound,
            label,
            unpacker: Unpacker::new(Mark::default()),
            unpacked: VecDeque::new(),
            mark: Mark::default(),
            untold: None,
            was_refused: false,
            buffer: Vec::new(),
        }
    }

    pub fn id(&self) -> StreamId {
        self.inbound.stream
    }

    /// The node that sealed the stream.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn label(&self) -> &[u8] {
        &self.label
    }

    /// Whether nothing that is said here can reach the origin.
    pub fn is_one_way(&self) -> bool {
        self.hub.lock().switch.receiver(self.inbound).is_some_and(|receiver| receiver.is_one_way())
    }

    /// Goes on past a gap that has lasted, for a reader that can do without some messages and has reported all before.
    ///
    /// Each of the stream's messages must start with `signature`. Returns how many packets it has passed over.
    pub fn skip_gap(&mut self, signature: &[u8]) -> Option<u64> {
        let gap = self.hub.lock().switch.receiver(self.inbound)?.gap(Instant::now())?;
        let next = self.unpacker.next_packet();
        if gap.span.start != next {
            return None;
        }
        let mut later = self.depot.stored().into_iter().flatten().filter(|&sequence| sequence > next);
        let mark = later.find_map(|sequence| {
            let mut start = None;
            self.depot.read(sequence..sequence + 1, &mut self.buffer, |_, body| {
                start = body.and_then(|body| Unpacker::find_start(sequence, body, signature, self.mark.messages));
            });
            start
        })?;
        (self.mark, self.unpacker) = (mark, Unpacker::new(mark));
        Some(mark.packets - next)
    }

    /// The stream's first message, without reading it. `None` unless its first packet waits here and holds all of that.
    pub fn peek_first(&mut self) -> Option<Bytes> {
        let mut first = None;
        self.depot.read(0..1, &mut self.buffer, |_, body| {
            let mut unpacker = Unpacker::new(Mark::default());
            // Reading it says what is wrong with it.
            let _ = body.map(|body| unpacker.push(body, |content, _| _ = first.get_or_insert(content)));
        });
        first?.open().ok().map(Bytes::from)
    }

    /// How many messages have been read, and an opaque record of that place.
    pub fn bookmark(&self) -> (u64, Vec<u8>) {
        let mut bookmark = Vec::new();
        wire::encode(&self.mark, &mut bookmark);
        (self.mark.messages, bookmark)
    }

    /// Goes on from `bookmark`, or from the start if it is empty. `applied` messages are visible.
    pub fn seek(&mut self, bookmark: &[u8], applied: u64) -> Result<(), Refusal> {
        self.mark = mark_in(bookmark)?;
        self.unpacker = Unpacker::new(self.mark);
        self.unpacked.clear();
        self.untold = Some(Progress { staged: self.mark, applied });
        if self.depot.forget(0..self.mark.needed()) > 0 {
            self.hub.note_repeat(&self.origin);
        }
        // Telling would lift the refusal before the cause is known to be gone.
        if !self.was_refused {
            self.tell();
        }
        Ok(())
    }

    /// Waits up to `patience` for a packet, and for as long as packets keep coming.
    pub fn next(&mut self, patience: Duration) -> Result<Next, Refusal> {
        let mut deadline = Instant::now() + patience;
        loop {
            if self.is_closing() {
                return Ok(Next::Closing);
            }
            if let Some((content, mark)) = self.unpacked.pop_front() {
                let content = content.open().map_err(refusal_for)?.into();
                self.mark = mark;
                return Ok(Next::Message { number: mark.messages - 1, content });
            }
            if self.unpack().map_err(refusal_for)? {
                deadline = Instant::now() + patience;
                continue;
            }
            self.tell();
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(Next::Quiet) };
            std::thread::park_timeout(left);
        }
    }

    /// Everything read so far is durable, and `applied` messages are visible.
    pub fn report(&mut self, applied: u64) {
        self.untold = Some(Progress { staged: self.mark, applied });
        self.tell();
    }

    /// Goes to the origin with every [`seek`](Self::seek) or [`report`](Self::report) from now on.
    pub fn set_remark(&self, remark: &[u8]) {
        self.hub.lock().switch.receiver(self.inbound).into_iter().for_each(|receiver| receiver.set_remark(remark));
    }

    /// Tells the origin why the stream goes no further. To try again, [`seek`](Self::seek).
    pub fn refuse(&mut self, refusal: Refusal) {
        (self.was_refused, self.untold) = (true, None);
        let mut discards = refusal.reason.discards();
        self.update(|receiver, now| {
            receiver.handle_refusal(now, refusal);
            discards = receiver.discards();
        });
        if discards {
            self.depot.release(0..u64::MAX);
        }
    }

    /// Whether the origin has ended the stream. From this call on, news of the stream unparks the calling thread.
    pub fn is_closing(&self) -> bool {
        let mut state = self.hub.lock();
        state.readers.entry(self.inbound).or_default().thread.get_or_insert_with(std::thread::current);
        state.switch.receiver(self.inbound).is_some_and(|receiver| receiver.is_closing())
    }

    /// Whether the origin has asked after the stream since the last call.
    pub fn was_probed(&self) -> bool {
        self.hub.lock().readers.get_mut(&self.inbound).is_some_and(|reader| std::mem::take(&mut reader.is_probed))
    }

    /// Lets go of the stream unless packets wait, and says whether it did. Its next packet makes a new `Incoming`.
    pub fn retire(&mut self) -> bool {
        self.hub.update(|state, now| {
            let is_idle = state.switch.receiver(self.inbound).is_none_or(|it| it.held() == 0 && !it.awaits_packets());
            if is_idle {
                state.switch.remove_receiver(now, self.inbound);
                state.readers.remove(&self.inbound);
            }
            is_idle
        })
    }

    /// Takes in the packets that are next in line. Returns whether there were any.
    fn unpack(&mut self) -> Result<bool, UnpackError> {
        let (start, most) =
            (self.unpacker.next_packet(), BYTES_PER_READ / self.hub.terms().network.packet_size.bytes());
        let count = self.hub.lock().switch.receiver(self.inbound).map_or(0, |receiver| {
            (start..u64::MAX).take(most).take_while(|&sequence| receiver.holds(sequence)).count() as u64
        });
        if count == 0 {
            return Ok(false);
        }

        let (mut outcome, mut lost) = (Ok(()), Vec::new());
        self.depot.read(start..start + count, &mut self.buffer, |sequence, body| match body {
            None => lost.push(sequence),
            Some(body) if outcome.is_ok() && lost.is_empty() => {
                outcome = self.unpacker.push(body, |content, mark| self.unpacked.push_back((content, mark)));
            }
            Some(_) => {}
        });
        let next = self.unpacker.next_packet();
        if !self.was_refused {
            // The last packet may begin the next message, and is then needed again after a restart.
            self.depot.forget(0..next.saturating_sub(1));
        }
        self.update(|receiver, now| {
            receiver.handle_read(now, self.unpacker.tip());
            lost.iter().for_each(|&sequence| receiver.handle_lost(now, sequence..sequence + 1));
        });
        if !lost.is_empty() {
            self.find_losses(start + count);
        }
        outcome.map(|()| true)
    }

    /// Losses come in runs. Finding a whole run at once lets the origin send it again in one go.
    fn find_losses(&mut self, from: u64) {
        let mut end = from;
        while self.hub.lock().switch.receiver(self.inbound).is_some_and(|it| it.holds(end)) && !self.depot.holds(end) {
            end += 1;
        }
        self.update(|receiver, now| receiver.handle_lost(now, from..end));
    }

    fn tell(&mut self) {
        if let Some(progress) = self.untold.take() {
            self.update(|receiver, now| receiver.handle_progress(now, progress));
            self.depot.release(0..progress.staged.needed());
        }
    }

    fn update(&self, change: impl FnOnce(&mut Receiver, Instant)) {
        self.hub.update(|state, now| state.switch.receiver(self.inbound).map(|receiver| change(receiver, now)));
    }
}

/// To take a damaged bookmark for the start would deliver the stream again.
fn mark_in(bookmark: &[u8]) -> Result<Mark, Refusal> {
    match wire::decode(bookmark) {
        Ok((mark, _)) => Ok(mark),
        Err(_) if bookmark.is_empty() => Ok(Mark::default()),
        Err(_) => Err(Refusal::new(
            Reason::OTHER,
            "the destination's record of its place in the stream is damaged; restore it, or cancel and reload the job",
        )),
    }
}

fn refusal_for(error: UnpackError) -> Refusal {
    let reason = if matches!(error, UnpackError::Diverged { .. }) { Reason::DIVERGED } else { Reason::BAD_DATA };
    Refusal::new(reason, error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_empty_bookmark_stands_for_the_start() {
        let (mark, mut bookmark) = (Mark { messages: 7, ..Mark::default() }, Vec::new());
        wire::encode(&(mark, "a cursor"), &mut bookmark);
        assert_eq!((mark_in(&[]), mark_in(&bookmark)), (Ok(Mark::default()), Ok(mark)));
        assert!(mark_in(&bookmark[..9]).is_err());
    }
}
