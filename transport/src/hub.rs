//! The switch, shared between a node's links, streams and timers.
//!
//! One lock guards the switch. Nobody reads, writes, seals or opens while holding it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use ferry_protocol::switch::{Event, Inbound, Switch};
use ferry_protocol::wire::Trail;
use ferry_protocol::{NodeId, StreamId};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, Semaphore, oneshot, watch};

use crate::complaints::Complaints;
use crate::incoming::Incoming;
use crate::link::Health;
use crate::network::{Network, Terms};
use crate::spool::{Spool, Tenant};

/// Each holds up to two commits in memory.
const MAX_LEADS: usize = 2;

pub(crate) struct Hub {
    pub(crate) spool: Spool,
    pub(crate) terms: watch::Sender<Arc<Terms>>,
    /// About this node and its own links.
    pub(crate) complaints: Complaints,
    /// About what others send. Apart, so that a flood of these cannot silence the rest.
    pub(crate) refusals: Complaints,
    pub(crate) strangers: Complaints,
    /// For the writers that go on while they commit.
    pub(crate) leads: Arc<Semaphore>,
    pub(crate) janitor: OnceLock<Thread>,
    state: Mutex<State>,
    deadline_moved: Notify,
    on_incoming: Box<dyn Fn(Incoming) + Send + Sync>,
}

pub(crate) struct State {
    pub(crate) switch: Switch,
    pub(crate) links: BTreeMap<NodeId, Health>,
    /// The threads to wake when a stream has news.
    pub(crate) owners: HashMap<StreamId, Thread>,
    pub(crate) readers: HashMap<Inbound, Reader>,
    /// Streams whose journals the janitor should look at.
    pub(crate) untidy: BTreeSet<StreamId>,
    pub(crate) echoes: HashMap<StreamId, oneshot::Sender<Trail>>,
    pub(crate) capacity_bytes: u64,
    /// What each stream keeps of the packets that have left over a one-way path.
    pub(crate) kept_bytes: HashMap<StreamId, u64>,
    deadline: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Reader {
    pub(crate) thread: Option<Thread>,
    pub(crate) is_probed: bool,
}

impl Hub {
    pub(crate) fn new(spool: Spool, network: Network, on_incoming: Box<dyn Fn(Incoming) + Send + Sync>) -> Self {
        let mut switch = Switch::new(NodeId::of(&network.me));
        switch.set_topology(Instant::now(), &network.topology);
        let state = State {
            switch,
            links: BTreeMap::new(),
            owners: HashMap::new(),
            readers: HashMap::new(),
            untidy: BTreeSet::new(),
            echoes: HashMap::new(),
            capacity_bytes: 0,
            kept_bytes: HashMap::new(),
            deadline: None,
        };
        Self {
            spool,
            terms: watch::Sender::new(Arc::new(Terms::new(network))),
            complaints: Complaints::default(),
            refusals: Complaints::default(),
            strangers: Complaints::default(),
            leads: Semaphore::new(MAX_LEADS).into(),
            janitor: OnceLock::new(),
            state: Mutex::new(state),
            deadline_moved: Notify::new(),
            on_incoming,
        }
    }

    pub(crate) fn terms(&self) -> Arc<Terms> {
        Arc::clone(&self.terms.borrow())
    }

    /// For looking, or for a series of changes that ends with [`settle`](Self::settle).
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Makes a change, and wakes whoever it concerns.
    pub(crate) fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut State, Instant) -> T) -> T {
        let (mut state, now) = (self.lock(), Instant::now());
        let result = change(&mut state, now);

        let deadline = state.switch.settle(now);
        if deadline.is_some_and(|new| state.deadline.is_none_or(|old| new < old)) {
            self.deadline_moved.notify_one();
        }
        state.deadline = deadline;
        for neighbour in state.switch.ready_links() {
            state.links.get(&neighbour).inspect(|link| link.has_work.notify_one());
        }
        let events: Vec<_> = std::iter::from_fn(|| state.switch.poll_event()).collect();
        drop(state);

        events.into_iter().for_each(|event| self.dispatch(event));
        result
    }

    pub(crate) fn settle(self: &Arc<Self>) {
        self.update(|_, _| ());
    }

    /// Settles the switch whenever it has asked for that.
    pub(crate) async fn keep_time(self: Arc<Self>) {
        loop {
            self.settle();
            let deadline = self.lock().deadline.unwrap_or_else(|| Instant::now() + Duration::from_secs(60));
            let _ = tokio::time::timeout_at(deadline.into(), self.deadline_moved.notified()).await;
        }
    }

    pub(crate) fn note_repeat(&self, origin: &str) {
        let cause = "it was sent again after a cut, or replayed on the way";
        self.refusals.inform(format_args!("ignored a repeated packet from {origin}: {cause}"));
    }

    pub(crate) fn call_janitor(&self, stream: StreamId) {
        self.lock().untidy.insert(stream);
        self.janitor.get().inspect(|janitor| janitor.unpark());
    }

    pub(crate) fn wake_owner(&self, stream: StreamId) {
        self.lock().owners.get(&stream).inspect(|owner| owner.unpark());
    }

    pub(crate) fn wake_reader(&self, inbound: Inbound) {
        self.lock().readers.get(&inbound).and_then(|reader| reader.thread.as_ref()).inspect(|thread| thread.unpark());
    }

    fn dispatch(self: &Arc<Self>, event: Event) {
        match event {
            Event::Opened(inbound) => (self.on_incoming)(Incoming::new(Arc::clone(self), inbound)),
            Event::Probed(inbound) => {
                self.lock().readers.entry(inbound).and_modify(|reader| reader.is_probed = true);
                self.wake_reader(inbound);
            }
            Event::Receipted(stream) => self.call_janitor(stream),
            Event::Relayed(flow, packets) => self.spool.depot(Tenant::Relayed(flow)).release(packets),
            Event::Echoed(id, trail) => {
                if let Some(asker) = self.lock().echoes.remove(&id) {
                    let _ = asker.send(trail);
                }
            }
        }
    }
}

/// From the operating system each time, so that not even a restored snapshot of memory repeats a salt.
pub(crate) fn random() -> [u8; 16] {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    bytes
}

pub(crate) fn random_id() -> StreamId {
    StreamId(u128::from_be_bytes(random()))
}
