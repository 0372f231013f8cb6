//! What the streams of events and of commands have in common.

use std::time::Duration;

use ferry_protocol::wire::{Reason, Refusal};
use ferry_transport::{Incoming, Outgoing, Transport};
use serde::Serialize;

use crate::message::{Label, Purpose};
use crate::{Error, Result};

/// Longer than between two heartbeats, so that a node that reports keeps its thread.
pub(super) const IDLE: Duration = Duration::from_secs(45);

pub(super) fn open(transport: &Transport, node: &str, purpose: Purpose, cursor: Vec<u8>) -> Result<Outgoing> {
    let label = Label {
        inbox: "monitor".into(),
        job: "monitor".into(),
        shard: 0,
        epoch: 0,
        purpose,
        hints: Default::default(),
        cluster: None,
    };
    Ok(transport.open_express(node, label.encode(), cursor)?)
}

pub(super) fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(message).map_err(|error| Error::Failed(format!("cannot encode a message: {error}")))
}

/// The length of `message` as JSON.
pub(super) fn size(message: &impl Serialize) -> usize {
    encode(message).map_or(0, |bytes| bytes.len())
}

/// Where the reader stands, after a count of the messages before that place.
pub(super) fn bookmark(incoming: &Incoming) -> Vec<u8> {
    let (messages, place) = incoming.bookmark();
    [&messages.to_be_bytes()[..], &place].concat()
}

/// Goes on from a [`bookmark`], or from the start if it is empty.
pub(super) fn seek(incoming: &mut Incoming, bookmark: &[u8]) -> std::result::Result<(), Refusal> {
    let (messages, place) = bookmark.split_first_chunk().unwrap_or((&[0; 8], bookmark));
    incoming.seek(place, u64::from_be_bytes(*messages))
}

pub(super) fn confirm(incoming: &mut Incoming) {
    incoming.report(incoming.bookmark().0);
}

pub(super) fn unavailable(cause: impl ToString) -> Refusal {
    Refusal::new(Reason::UNAVAILABLE, cause.to_string())
}
