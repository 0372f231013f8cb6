//! The node's side of the monitor: events out, commands in. `docs/protocol.md` specifies both.
//!
//! On every node, the `reporter` thread keeps one express stream to the monitor, and fills it from the `heartbeat`,
//! the history's news, the `ledger`'s notices and the `logs`. A stream of `commands` is read by a thread of its own,
//! which claims each in the ledger before any of its `actions` is taken.
//!
//! On the monitor's node there is also an `intake` for each node's events, and the `switchboard` that sends commands.
//! The monitor itself is another crate, which takes its [`Seat`] here.

mod actions;
mod census;
mod commands;
mod design;
mod heartbeat;
mod intake;
mod ledger;
mod logs;
mod lookups;
mod pace;
mod reporter;
mod seat;
mod stream;
mod switchboard;
mod telling;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;

use ferry_protocol::monitor::{Event, Recorder, Verification};
use ferry_protocol::wire::{Reason, Refusal};
use ferry_transport::{Incoming, Outgoing};
use parking_lot::Mutex;
use tokio::runtime::Handle;

pub use logs::LogBook;
pub use seat::Seat;
pub(crate) use telling::{problem, verification};

use crate::daemon::Node;
use crate::message::{Label, Purpose};
use crate::thread::spawn;
use crate::{Folder, Result};
use census::Census;
use ledger::Ledger;
use reporter::Reporter;

pub(crate) struct Oversight {
    pub(crate) census: Arc<Census>,
    /// Set a moment after the first streams can arrive.
    node: OnceLock<Weak<Node>>,
    runtime: Handle,
    ledger: Ledger,
    logs: LogBook,
    desk: commands::Desk,
    lines: switchboard::Lines,
    reporter: OnceLock<Thread>,
    /// A command may have changed what the heartbeat says.
    is_stirred: AtomicBool,
    recorder: Mutex<Option<Arc<dyn Recorder>>>,
    /// Why the monitor does not run here as it is configured.
    trouble: Mutex<Option<String>>,
}

impl Oversight {
    pub(crate) fn new(folder: &Folder, logs: LogBook) -> Self {
        Self {
            census: Arc::default(),
            node: OnceLock::new(),
            runtime: Handle::current(),
            ledger: Ledger::new(folder),
            logs,
            desk: commands::Desk::default(),
            lines: switchboard::Lines::default(),
            reporter: OnceLock::new(),
            is_stirred: AtomicBool::new(false),
            recorder: Mutex::default(),
            trouble: Mutex::default(),
        }
    }

    /// Whether a stream that a restart found is one of these.
    pub(crate) fn owns(stream: &Outgoing) -> bool {
        Label::decode(stream.label()).is_ok_and(|label| label.purpose.is_oversight())
    }

    /// Takes up `streams`, and starts to report.
    pub(crate) fn start(node: &Arc<Node>, streams: Vec<Outgoing>) -> Result<Seat> {
        let oversight = &node.oversight;
        let is_events = |it: &Outgoing| Label::decode(it.label()).is_ok_and(|it| it.purpose == Purpose::Events);
        let (events, commands): (Vec<_>, _) = streams.into_iter().partition(is_events);
        oversight.lines.recover(commands)?;
        if let Err(error) = commands::answer_interrupted(oversight) {
            tracing::warn!("{error}");
        }
        let reporter = Reporter::new(Arc::clone(node), events)?;
        let thread = spawn("reporter", move || reporter.work())?;
        oversight.reporter.get_or_init(|| thread.thread().clone());
        oversight.node.get_or_init(|| Arc::downgrade(node));
        Ok(Seat::new(Arc::clone(node)))
    }

    /// Reads a stream of events or commands until it is refused, or has gone quiet and is let go.
    pub(crate) fn read(&self, purpose: Purpose, incoming: &mut Incoming) -> std::result::Result<(), Refusal> {
        let node = self.node.wait().upgrade().ok_or_else(|| Refusal::new(Reason::UNAVAILABLE, "the node stops"))?;
        if purpose == Purpose::Events { intake::record(&node, incoming) } else { commands::obey(&node, incoming) }
    }

    /// Has the monitor told of these, after an outage or a crash if need be.
    pub(crate) fn tell(node: &Node, verifications: &[Verification]) {
        if node.setup.borrow().oversight.monitor().is_none() {
            return;
        }
        for verification in verifications {
            if let Err(error) = node.oversight.ledger.post(&Event::Verified(verification.clone())) {
                tracing::warn!("job {}: the monitor is not told of its verify: {error}", verification.job);
            }
        }
        node.oversight.wake();
    }

    pub(crate) fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    /// Gives the reporter a moment to send the last lines of the log.
    pub(crate) async fn finish(&self) {
        tracing::info!("the node is told to stop");
        self.logs.close();
        self.wake();
        self.logs.emptied().await;
    }

    fn stir(&self) {
        self.is_stirred.store(true, Ordering::Relaxed);
    }

    fn wake(&self) {
        self.reporter.get().inspect(|reporter| reporter.unpark());
    }
}
