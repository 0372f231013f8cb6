//! At the monitor's node: one node's events into the recorder, each exactly once.
//!
//! Whatever has arrived is recorded in one go. So the slower the recorder, the fewer and larger its transactions, and
//! since nodes pace themselves by their receipts, the less it is sent.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_protocol::monitor::{Event, MAX_EVENT, Recorder};
use ferry_protocol::wire::{Reason, Refusal};
use ferry_transport::{Incoming, Next};

use super::logs::muted;
use super::stream::{self, IDLE, unavailable};
use crate::daemon::Node;
use crate::inbox::closed;
use crate::report::count;

const EVENTS_AT_ONCE: usize = 1000;
const BYTES_AT_ONCE: usize = 1 << 20;
/// The monitor opens its files a moment after the node has started.
const START_TIME: Duration = Duration::from_secs(5);
/// On a one-way path, how often a reader that waits looks whether it does so at a gap.
const LOOK_FOR_GAP: Duration = Duration::from_secs(1);
const EVENT_START: &[u8] = br#"{"event":"#;

pub(super) fn record(node: &Node, incoming: &mut Incoming) -> Result<(), Refusal> {
    let (origin, id) = (incoming.origin().to_owned(), incoming.id());
    let until = Instant::now() + START_TIME;
    while node.oversight.recorder.lock().is_none() && is_configured(node) && Instant::now() < until {
        std::thread::sleep(Duration::from_millis(20));
    }
    let recorder = current(node)?;
    stream::seek(incoming, &muted(|| recorder.bookmark(&origin, id)).map_err(unavailable)?)?;

    let (mut events, mut bytes, mut has_complained) = (Vec::new(), 0, false);
    let (patience, mut heard) = (if incoming.is_one_way() { LOOK_FOR_GAP } else { IDLE }, Instant::now());
    loop {
        let is_lull = match incoming.next(if bytes == 0 { patience } else { Duration::ZERO })? {
            Next::Message { content, .. } => {
                (bytes, heard) = (bytes + content.len().max(1), Instant::now());
                match parse(&content) {
                    Ok(Event::Unknown) => {}
                    Ok(event) => events.push(event),
                    // Refusing it would silence the node for good.
                    Err(_) if has_complained => {}
                    Err(cause) => {
                        tracing::warn!("skipped an event from {origin}: {cause}; upgrade the older node");
                        has_complained = true;
                    }
                }
                false
            }
            // Nobody sends events again, and the newest matter most.
            Next::Quiet
                if bytes == 0
                    && let Some(packets) = incoming.skip_gap(EVENT_START) =>
            {
                let bookmark = stream::bookmark(incoming);
                muted(|| recorder.record(&origin, id, Vec::new(), &bookmark)).map_err(unavailable)?;
                stream::confirm(incoming);
                let lost = count(packets, "packet");
                tracing::warn!(
                    "{lost} of events from {origin} did not arrive; `ferry status` there shows its last runs"
                );
                true
            }
            Next::Quiet if bytes == 0 && heard.elapsed() >= IDLE && incoming.retire() => return Ok(()),
            Next::Quiet => true,
            Next::Closing => return Err(closed()),
        };
        if bytes > 0 && (is_lull || bytes >= BYTES_AT_ONCE || events.len() >= EVENTS_AT_ONCE) {
            if !Arc::ptr_eq(&recorder, &current(node)?) {
                return Err(unavailable("the monitor has restarted"));
            }
            let (events, bookmark) = (std::mem::take(&mut events), stream::bookmark(incoming));
            muted(|| recorder.record(&origin, id, events, &bookmark)).map_err(unavailable)?;
            stream::confirm(incoming);
            bytes = 0;
        }
    }
}

fn is_configured(node: &Node) -> bool {
    let oversight = &node.setup.borrow().oversight;
    oversight.monitor() == Some(&node.harbour.me) && oversight.table.is_some()
}

fn current(node: &Node) -> Result<Arc<dyn Recorder>, Refusal> {
    let me = &node.harbour.me;
    if node.setup.borrow().oversight.monitor() != Some(me) {
        let cause = format!("routes.toml on {me} does not name it as the monitor; install the same file everywhere");
        return Err(Refusal::new(Reason::NOT_ALLOWED, cause));
    }
    let recorder = node.oversight.recorder.lock().clone();
    recorder.ok_or_else(|| unavailable(format!("no monitor runs on {me}; `ferry check` there says why")))
}

/// The cause quotes nothing, since the sender chose it.
fn parse(content: &[u8]) -> Result<Event, String> {
    if content.len() > MAX_EVENT {
        return Err(format!("its {} bytes are over the limit of {MAX_EVENT}", content.len()));
    }
    serde_json::from_slice(content).map_err(|_| "it is of an unknown form".to_owned())
}
