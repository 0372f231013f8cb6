//! The disk work that nobody waits for: checkpoints, deleting segments, and watching the free space.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_protocol::StreamId;
use ferry_protocol::stream::Fate;
use tokio_util::sync::CancellationToken;

use crate::error::Result;
use crate::hub::Hub;
use crate::one_way;

const ROUND: Duration = Duration::from_millis(100);
const EXPIRE_EVERY: Duration = Duration::from_secs(1);
/// What a node can pass on from memory alone. So a relay with a full disk still relays.
const LEAST_CAPACITY: u64 = 4 << 20;

pub(crate) fn run(hub: &Arc<Hub>, stop: &CancellationToken) {
    hub.janitor.get_or_init(std::thread::current);
    let report = |outcome: Result<()>| outcome.unwrap_or_else(|error| hub.complaints.warn(error));
    let (mut next_round, mut next_expiry) = (Instant::now(), Instant::now());
    while !stop.is_cancelled() {
        let untidy = std::mem::take(&mut hub.lock().untidy);
        for stream in untidy {
            report(tidy_journal(hub, stream).inspect_err(|_| _ = hub.lock().untidy.insert(stream)));
            hub.wake_owner(stream);
        }
        let now = Instant::now();
        if next_round <= now {
            next_round = now + ROUND;
            hub.spool.depots().into_iter().for_each(|(_, depot)| report(depot.tidy(now)));
            hub.spool.drop_vacant_depots();
            report(measure_capacity(hub));
        }
        if next_expiry <= now {
            report(one_way::expire(hub));
            hub.spool.journals().into_iter().for_each(|(_, journal)| report(journal.sweep()));
            // It looks at every segment that is kept, and must not become the janitor's main work.
            next_expiry = now + EXPIRE_EVERY.max(now.elapsed() * 50);
        }
        std::thread::park_timeout(next_round.saturating_duration_since(Instant::now()));
    }
    hub.spool.depots().into_iter().for_each(|(_, depot)| report(depot.flush()));
}

pub(crate) fn measure_capacity(hub: &Arc<Hub>) -> Result<()> {
    let (free, terms) = (hub.spool.free_bytes()?, hub.terms());
    let packet = terms.network.packet_size.bytes() as u64;
    hub.update(|state, _| {
        let limit = terms.network.spool_limit;
        let limit = limit.saturating_sub(state.kept_bytes.values().sum()).max(limit / 2);
        state.capacity_bytes = (state.switch.held() * packet + free).max(LEAST_CAPACITY).min(limit);
        state.switch.set_capacity(state.capacity_bytes / packet);
    });
    Ok(())
}

fn tidy_journal(hub: &Arc<Hub>, stream: StreamId) -> Result<()> {
    let Some(journal) = hub.spool.journal(stream) else { return Ok(()) };
    let handed = hub.lock().switch.sender(stream).and_then(|sender| sender.handed());
    if let Some(progress) = handed.and_then(|packets| journal.presumption(packets)) {
        hub.update(|state, now| state.switch.sender(stream).map(|sender| sender.presume(now, progress)));
    }

    let mut state = hub.lock();
    let Some(sender) = state.switch.sender(stream) else { return Ok(()) };
    let (progress, remark, is_presumed) = (sender.progress(), sender.remark().to_vec(), sender.is_presumed());
    let is_over = sender.is_closing() && sender.fate() == Some(Fate::Closed);
    drop(state);
    match (is_over, is_presumed) {
        (true, _) => delete(hub, stream),
        (false, true) => journal.presume(progress),
        (false, false) => journal.advance(progress, remark),
    }
}

pub(crate) fn delete(hub: &Hub, stream: StreamId) -> Result<()> {
    hub.spool.delete_journal(stream)?;
    hub.lock().switch.remove_sender(stream);
    Ok(())
}
