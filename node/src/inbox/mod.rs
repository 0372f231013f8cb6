//! Applying one arriving stream to its inbox, on a thread of its own.

mod follow_up;
mod intake;
mod petitions;
mod talk;
mod turn;
mod vigil;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ferry_pipeline::Writer;
use ferry_protocol::StreamId;
use ferry_protocol::wire::{Reason, Refusal};
use ferry_transport::Incoming;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::Folder;
use crate::config::{Inbox, Setup};
use crate::courier::Harbour;
use crate::history::History;
use crate::message::{Label, Purpose};
use crate::oversight::Oversight;
use crate::report::Arrival;
pub(crate) use follow_up::ChoreLocks;

/// A stream that is quiet for this long gives up its thread and its connection.
const IDLE: Duration = Duration::from_secs(5);
const EDIT_TIME: Duration = Duration::from_secs(1);
const GLANCE: Duration = Duration::from_millis(200);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What the threads of all arriving streams share.
pub(crate) struct Inboxes {
    pub(crate) folder: Folder,
    pub(crate) setup: watch::Receiver<Arc<Setup>>,
    pub(crate) history: Arc<History>,
    /// Set a moment after the first streams can arrive.
    pub(crate) harbour: OnceLock<Arc<Harbour>>,
    pub(crate) oversight: Arc<Oversight>,
    pub(crate) arrivals: Mutex<BTreeMap<StreamId, Arrival>>,
    pub(crate) chores: ChoreLocks,
}

impl Inboxes {
    pub(crate) fn admit(self: &Arc<Self>, incoming: Incoming) {
        let (inboxes, setup) = (Arc::clone(self), self.setup.clone());
        let cluster = Label::decode(incoming.label()).ok().and_then(|label| label.cluster);
        let id = local_id(cluster.as_deref().unwrap_or(incoming.origin()), incoming.id());
        let porter = Porter { inboxes, setup, incoming, id, is_new: true, has_stale_refusal: false };
        if let Err(error) = crate::thread::spawn("inbox", move || porter.work()) {
            tracing::error!("an arriving stream is not read: {error}, and restart the node");
        }
    }
}

/// How a refused stream waits for its next try.
struct Backoff {
    pause: Duration,
    /// After this, a probe from the origin cuts the pause short.
    ignores_probes_for: Duration,
}

impl Backoff {
    fn after(reason: Reason, pause: Duration) -> Self {
        let ignores_probes_for = match reason {
            // Costly to try again, and a probe says nothing of whether it will now fit.
            Reason::BAD_DATA | Reason::GAP => Duration::MAX,
            // These tries call a service or run an action, so they may not come in quick succession.
            Reason::FOLLOW_UP | Reason::MIDWAY => FIRST_PAUSE,
            _ => Duration::ZERO,
        };
        Self { pause: if reason.discards() { IDLE } else { pause }, ignores_probes_for }
    }
}

struct Porter {
    inboxes: Arc<Inboxes>,
    setup: watch::Receiver<Arc<Setup>>,
    incoming: Incoming,
    /// The stream's name on this node.
    id: StreamId,
    is_new: bool,
    /// The origin still sees a refusal whose cause may be gone.
    has_stale_refusal: bool,
}

impl Porter {
    fn work(mut self) {
        let (mut pause, mut last) = (FIRST_PAUSE, None);
        loop {
            let was_closing = self.incoming.is_closing();
            let bug =
                |_| Err(Refusal::new(Reason::OTHER, "the inbox hit a bug in Ferry; report it, with that node's log"));
            let Err(mut refusal) = catch_unwind(AssertUnwindSafe(|| self.apply())).unwrap_or_else(bug) else { break };
            if was_closing && refusal.reason != Reason::UNAVAILABLE {
                refusal = closed();
            }
            if last.replace(refusal.clone()).as_ref() != Some(&refusal) {
                self.log(&refusal);
                pause = FIRST_PAUSE;
            }
            let reason = refusal.reason;
            self.incoming.refuse(refusal);
            if !self.wait(Backoff::after(reason, pause), was_closing) && self.incoming.retire() {
                break;
            }
            self.has_stale_refusal = match reason {
                Reason::UNAVAILABLE => false,
                Reason::MIDWAY => self.setup.has_changed().unwrap_or_default(),
                _ => true,
            };
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        self.inboxes.arrivals.lock().remove(&self.id);
    }

    /// Returns early, and true, if there is reason to try again at once.
    fn wait(&self, Backoff { pause, ignores_probes_for }: Backoff, was_closing: bool) -> bool {
        let began = Instant::now();
        // Those that came during the try do not count.
        self.incoming.was_probed();
        while began.elapsed() < pause {
            std::thread::park_timeout(GLANCE);
            let is_asked = self.incoming.was_probed() && began.elapsed() >= ignores_probes_for;
            if is_asked || self.incoming.is_closing() != was_closing || self.setup.has_changed().unwrap_or_default() {
                return true;
            }
        }
        false
    }

    /// Applies messages until the stream is refused, or has gone quiet and is let go.
    fn apply(&mut self) -> Result<(), Refusal> {
        let label = Label::decode(self.incoming.label())?;
        if label.purpose.is_oversight() {
            self.setup.mark_unchanged();
            return self.inboxes.oversight.read(label.purpose, &mut self.incoming);
        }
        if label.purpose == Purpose::Answers {
            return self.take_answers(&label);
        }
        self.show(|arrival| (arrival.job, arrival.inbox) = (label.job.clone(), label.inbox.clone()));
        if std::mem::take(&mut self.is_new) && self.inbox(&label).is_err() {
            // An edit that allows it may be only a moment old.
            std::thread::sleep(EDIT_TIME);
        }
        if matches!(label.purpose, Purpose::Questions | Purpose::Petitions) {
            return self.answer_questions(&label);
        }
        if self.incoming.is_one_way() {
            self.await_turn(&label)?;
        }
        self.apply_data(&label)
    }

    /// The inbox as it is configured now, if the stream's origin may write to it.
    fn inbox(&mut self, label: &Label) -> Result<Inbox, Refusal> {
        let setup = Arc::clone(&self.setup.borrow_and_update());
        let (me, origin, name) = (&setup.network.me, self.incoming.origin(), &label.inbox);
        let unknown =
            || format!("there is no inbox \"{name}\"; check the name, or add [inboxes.{name}] to node.toml on {me}");
        let inbox = setup.inboxes.get(name).ok_or_else(|| Refusal::new(Reason::UNKNOWN_INBOX, unknown()))?;
        if origin != me && !inbox.allow.iter().any(|allowed| allowed == origin) {
            let remedy = format!("on {me}, add \"{origin}\" to `allow` under [inboxes.{name}]");
            return Err(Refusal::new(
                Reason::NOT_ALLOWED,
                format!("{origin} is not allowed to write to \"{name}\"; {remedy}"),
            ));
        }
        if let Some(cluster) = label.cluster.as_ref().filter(|cluster| *cluster != origin) {
            let is_open = inbox.clusters.is_empty() && !setup.network.nodes.contains_key(cluster);
            if !inbox.clusters.get(cluster).map_or(is_open, |workers| workers.iter().any(|worker| worker == origin)) {
                let remedy = format!("on {me}, list it in `clusters = {{ {cluster:?} = […] }}` under [inboxes.{name}]");
                let cause = format!("{origin} is not allowed to write to \"{name}\" as {cluster}; {remedy}");
                return Err(Refusal::new(Reason::NOT_ALLOWED, cause));
            }
        }
        Ok(inbox.clone())
    }

    /// Whose the stream's tables and files are.
    fn sender<'a>(&'a self, label: &'a Label) -> &'a str {
        label.cluster.as_deref().unwrap_or(self.incoming.origin())
    }

    /// The source's cursor, which follows the stream's own record of its place.
    fn cursor_in(&self, bookmark: &[u8]) -> Vec<u8> {
        bookmark.get(self.incoming.bookmark().1.len()..).unwrap_or_default().to_vec()
    }

    fn writer(&self, stream: StreamId, label: &Label) -> Writer {
        let (origin, Label { job, shard, epoch, .. }) = (self.sender(label).to_owned(), label.clone());
        Writer { stream: stream.to_string(), origin, job, shard, epoch }
    }

    fn log(&self, refusal: &Refusal) {
        if refusal.reason == Reason::CLOSED {
            self.inboxes.arrivals.lock().remove(&self.id);
            return;
        }
        let origin = self.incoming.origin();
        match Label::decode(self.incoming.label()).map(|label| label.purpose) {
            Ok(Purpose::Commands) => return tracing::warn!("refused commands from {origin}: {refusal}"),
            // Each node logs that for itself, the monitor's own among them.
            Ok(Purpose::Events) => return,
            _ => {}
        }
        self.show(|arrival| {
            self.inboxes.oversight.census.note(&arrival.inbox, true);
            tracing::warn!("refused {}'s job {} for inbox {}: {refusal}", arrival.origin, arrival.job, arrival.inbox);
            arrival.refusal = Some(refusal.to_string());
        });
    }

    fn show(&self, change: impl FnOnce(&mut Arrival)) {
        let new = || Arrival { origin: self.incoming.origin().to_owned(), ..Arrival::default() };
        change(self.inboxes.arrivals.lock().entry(self.id).or_insert_with(new));
    }
}

/// Relays see stream ids. With the origin mixed in, none can pass its own stream off as another's.
fn local_id(origin: &str, stream: StreamId) -> StreamId {
    let hash = blake3::Hasher::new().update(&stream.0.to_be_bytes()).update(origin.as_bytes()).finalize();
    StreamId(u128::from_be_bytes(std::array::from_fn(|at| hash.as_bytes()[at])))
}

pub(crate) fn closed() -> Refusal {
    Refusal::new(Reason::CLOSED, "the stream is closed")
}
