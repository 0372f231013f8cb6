//! The origin's handle on a stream.

use std::sync::Arc;

use ferry_protocol::StreamId;
use ferry_protocol::stream::Fate;
use ferry_protocol::wire::Refusal;

use crate::error::Result;
use crate::hub::Hub;
use crate::spool::{Commit, Journal};
use crate::writer::Writer;

/// A durable, ordered stream of messages to one node. It goes on being delivered, across restarts, until it is closed.
pub struct Outgoing {
    hub: Arc<Hub>,
    id: StreamId,
    journal: Arc<Journal>,
}

/// Where a stream stands. Each commit carries the cursor that its writer stored there.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Standing {
    pub spooled: Commit,
    /// Durable at the destination.
    pub staged: Commit,
    /// Visible at the destination, and never to be forgotten by this node.
    pub applied: Commit,
    /// How many messages are visible: at least those of `applied`.
    pub applied_messages: u64,
    /// What the destination said of them.
    pub remark: Vec<u8>,
    pub refusal: Option<Refusal>,
    pub breach: Option<Breach>,
    /// Nothing vouches for `staged` and `applied`: they are what has left over a one-way path.
    pub is_presumed: bool,
}

/// Why a stream can never go on. Its owner closes it, and decides where a new one starts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Breach {
    /// The destination holds something other than what the spool does: this node was restored from a backup.
    Diverged,
    /// The destination has only this many of the messages that it had staged: it was restored from a backup.
    Gap { has: u64 },
    /// The destination has closed the stream.
    Closed,
    /// The spool cannot supply a packet that is still needed.
    Damaged(String),
}

impl Outgoing {
    pub(crate) fn new(hub: Arc<Hub>, id: StreamId, journal: Arc<Journal>) -> Self {
        Self { hub, id, journal }
    }

    pub fn id(&self) -> StreamId {
        self.id
    }

    pub fn destination(&self) -> &str {
        &self.journal.destination
    }

    pub fn label(&self) -> &[u8] {
        &self.journal.label
    }

    /// The calling thread will be unparked whenever the standing may have changed.
    pub fn wake_me(&self) {
        self.hub.lock().owners.insert(self.id, std::thread::current());
    }

    pub fn standing(&self) -> Standing {
        let mut state = self.hub.lock();
        let sender = state.switch.sender(self.id).map(|it| (it.progress(), it.refusal().cloned(), it.fate()));
        drop(state);
        let (progress, refusal, fate) = sender.unwrap_or_default();

        // In this order, what is said of the applied messages is never older than the commit.
        let (applied, (applied_messages, remark)) = (self.journal.applied(), self.journal.applied_messages());
        let breach = fate.map(|fate| match fate {
            Fate::Diverged => Breach::Diverged,
            Fate::Gap { has, .. } => Breach::Gap { has },
            Fate::Closed => Breach::Closed,
        });
        // Bad news waits for the good news that came with it, so that nothing applied is taken for lost.
        let is_current = applied_messages >= progress.applied;
        Standing {
            is_presumed: self.journal.is_presumed(),
            applied,
            remark,
            staged: self.journal.staged(progress.staged.messages),
            spooled: self.journal.spooled(),
            applied_messages,
            refusal: refusal.filter(|_| is_current),
            breach: breach.or(self.journal.damage().map(|cause| Breach::Damaged(cause.into()))).filter(|_| is_current),
        }
    }

    /// Whether the spool can take another message. If not, commit and wait.
    pub fn has_room(&self) -> bool {
        self.hub.lock().switch.has_room(self.id)
    }

    /// Asks the destination now, rather than at the next probe, whether it still refuses.
    pub fn ask_again(&self) {
        self.hub.update(|state, now| state.switch.sender(self.id).map(|sender| sender.handle_new_path(now)));
    }

    /// For a one-way path: says how many messages a destination makes visible once it has all up to a commit. By
    /// default that is every one. Set it before the [`Valve`] opens.
    pub fn reckon_visible(&self, visible: fn(&Commit) -> u64) {
        self.journal.set_visible(visible);
    }

    pub fn valve(&self) -> Valve {
        Valve { hub: Arc::clone(&self.hub), id: self.id }
    }

    /// Continues from the last commit. A stream has one writer at a time.
    pub fn writer(&mut self) -> Writer {
        Writer::new(Arc::clone(&self.hub), self.id, Arc::clone(&self.journal))
    }

    /// Drops what is still spooled, here and at the relays, and tells the destination that the stream is over.
    ///
    /// On a one-way path, what has left is still delivered, and kept to be sent again.
    pub fn close(&self) -> Result<()> {
        self.journal.close()?;
        self.hub.update(|state, now| state.switch.sender(self.id).map(|sender| sender.close(now)));
        Ok(())
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.hub.lock().owners.remove(&self.id);
    }
}

/// Lets any thread keep a stream's packets on this node.
pub struct Valve {
    hub: Arc<Hub>,
    id: StreamId,
}

impl Valve {
    pub fn set_open(&self, is_open: bool) {
        self.hub.update(|state, _| state.switch.sender(self.id).map(|sender| sender.withhold(!is_open)));
    }
}
