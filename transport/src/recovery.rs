//! Putting what the spool holds back into the switch, when a node starts.

use std::sync::Arc;

use ferry_protocol::stream::{Backlog, Body, Sender};
use ferry_protocol::switch::Inbound;
use ferry_protocol::wire::{Channel, Lane};
use ferry_protocol::{NodeId, StreamId};

use crate::error::Result;
use crate::hub::{Hub, random_id};
use crate::outgoing::Outgoing;
use crate::positions::Positions;
use crate::spool::{Depot, Journal, Tenant};

/// Returns this node's own streams, except those that it has closed.
pub(crate) fn recover(hub: &Arc<Hub>, positions: &Positions) -> Result<Vec<Outgoing>> {
    let mut streams = Vec::new();
    for stream in hub.spool.stored_streams()? {
        let folder = hub.spool.journal_folder(stream);
        let Some((journal, backlog)) = Journal::open(folder.clone())? else {
            tracing::warn!("dropping {}, whose checkpoint is unreadable; its job starts afresh", folder.display());
            hub.spool.delete_journal(stream)?;
            continue;
        };
        let is_closing = journal.is_closing();
        // Its job may be paused.
        let is_withheld = journal.lane == Lane::BULK;
        let outgoing = enlist(hub, stream, journal, Backlog { sent: positions.sent(stream), ..backlog }, is_withheld);
        streams.extend(Some(outgoing).filter(|_| !is_closing));
    }

    for (tenant, depot) in hub.spool.depots() {
        match tenant {
            Tenant::Relayed(flow) => hub.update(|state, _| {
                depot.stored().into_iter().for_each(|packets| state.switch.handle_relay_spooled(flow, packets));
            }),
            Tenant::Arrived(inbound) => reopen(hub, inbound, &depot),
        }
    }
    Ok(streams)
}

/// Starts delivering a journal.
pub(crate) fn enlist(hub: &Arc<Hub>, stream: StreamId, journal: Journal, backlog: Backlog, withheld: bool) -> Outgoing {
    let journal = Arc::new(journal);
    hub.spool.insert_journal(stream, Arc::clone(&journal));
    let channel = Channel { destination: NodeId::of(&journal.destination), lane: journal.lane };
    hub.update(|state, now| {
        let mut sender = Sender::new(now, channel, journal.label.clone(), backlog, random_id().0 as u64);
        sender.withhold(withheld);
        if journal.is_presumed() {
            sender.presume(now, sender.progress());
        }
        if journal.is_closing() {
            sender.close(now);
        }
        state.switch.insert_sender(stream, sender);
    });
    Outgoing::new(Arc::clone(hub), stream, journal)
}

fn reopen(hub: &Arc<Hub>, inbound: Inbound, depot: &Depot) {
    let stored = depot.stored();
    let label = stored.iter().cloned().flatten().find_map(|sequence| {
        let mut label = None;
        depot.read(sequence..sequence + 1, &mut Vec::new(), |_, body| {
            label = body.and_then(|body| Body::parse(body).ok()).map(|body| body.label.to_vec());
        });
        label
    });
    let reopened = hub.update(|state, now| {
        let receiver = state.switch.open_receiver(Lane::BULK, inbound, &label?)?;
        stored.into_iter().for_each(|packets| receiver.handle_spooled(now, packets));
        Some(())
    });
    if reopened.is_none() {
        depot.release(0..u64::MAX);
    }
}
