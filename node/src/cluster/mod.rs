//! A node as one of several workers that share a NATS JetStream. `docs/cluster.md` is the manual.
//!
//! All workers are alike. Each writes a `pulse`, and keeps a `view` of the `records`, which change only by
//! compare-and-set. A job's `runs` wait in its record. The node that leads the first has a `foreman` cut it into shards
//! and queue them; every worker's `dispatch` pulls one when it has room, and makes a `claim` on it.
//!
//! - The records are the truth. The queue only says where to look, so a message may be lost or repeated.
//! - Being wrong about who is alive costs work, never rows: each claim has a higher epoch, and inboxes heed the highest.
//! - A worker's spool and disk count for nothing. What a shard remembers is in its record and its `mirror`.

mod charter;
mod claim;
mod dispatch;
mod foreman;
mod mirror;
mod pulse;
mod records;
mod relief;
mod report;
mod runs;
mod status;
mod store;
#[cfg(test)]
mod tests;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::runtime::{self, Runtime};

pub(crate) use records::Order;
pub(crate) use report::Report;
pub(crate) use runs::{Stage, Submission};
pub(crate) use status::check;

use crate::config::{self, Job, Nats};
use crate::courier::{Harbour, Hold};
use crate::{Error, Result};
use dispatch::Running;
use records::{Pause, Work, Worker};
use relief::Shyness;
use store::{PATIENCE, Store, damaged, trouble};
use view::{Record, View, pause_key};

/// Only a record's change is announced. What else a thread may wait for, it looks at this often.
const GLANCE: Duration = Duration::from_millis(40);
const NOT_JOINED: &str = "this node has not joined it yet";

pub(crate) struct Cluster {
    config: config::Cluster,
    nats: Nats,
    me: Worker,
    /// Of its own, so that nothing else that the node does can delay a pulse.
    runtime: Runtime,
    state: Mutex<State>,
    has_news: Condvar,
    duties: Mutex<BTreeMap<String, Duty>>,
    attempts: Mutex<Vec<Running>>,
    /// What this worker has claimed, or is about to, by the shard's key.
    work: Mutex<BTreeMap<String, Work>>,
    /// By job: why the run that this node leads stands still.
    obstacles: Mutex<BTreeMap<String, String>>,
    /// By job.
    shyness: Mutex<BTreeMap<String, Shyness>>,
    beats: AtomicU64,
    has_left: AtomicBool,
}

#[derive(Default)]
struct State {
    store: Option<Arc<Store>>,
    view: View,
    /// Counts the changes to records other than pulses.
    news: u64,
    sure_until: Option<Instant>,
    problem: Option<String>,
}

/// A job of the cluster's for which this node has a file.
#[derive(Clone)]
pub(crate) struct Duty {
    pub(crate) job: Arc<Job>,
    pub(crate) hold: Option<Hold>,
}

impl Duty {
    fn is_ready(&self, harbour: &Harbour) -> bool {
        self.hold.is_none() && self.job.to.iter().all(|to| harbour.transport.obstacle(&to.node).is_none())
    }
}

impl Cluster {
    /// `None` if there is no NATS to join.
    pub(crate) fn new(config: Option<&config::Cluster>, node: &str) -> Result<Option<Arc<Self>>> {
        let Some((config, nats)) = config.and_then(|config| Some((config.clone(), config.nats.clone()?))) else {
            return Ok(None);
        };
        let cluster = Arc::new(Self {
            config,
            nats,
            me: Worker { node: node.to_owned(), life: u64::from_be_bytes(store::random()?) },
            runtime: runtime::Builder::new_current_thread().enable_all().build().map_err(Error::no_thread)?,
            state: Mutex::new(State { problem: Some(NOT_JOINED.into()), ..State::default() }),
            has_news: Condvar::new(),
            duties: Mutex::default(),
            attempts: Mutex::default(),
            work: Mutex::default(),
            obstacles: Mutex::default(),
            shyness: Mutex::default(),
            beats: AtomicU64::default(),
            has_left: AtomicBool::default(),
        });
        // A runtime cannot be dropped from within another, and its threads last as long as the process anyway.
        std::mem::forget(Arc::clone(&cluster));
        Ok(Some(cluster))
    }

    pub(crate) fn start(self: &Arc<Self>, harbour: &Arc<Harbour>) -> Result<()> {
        self.spawn("pulse", harbour, |cluster, harbour| {
            cluster.runtime.block_on(pulse::stay_in_touch(cluster, harbour))
        })?;
        self.spawn("dispatch", harbour, dispatch::run).map(drop)
    }

    fn spawn(
        self: &Arc<Self>,
        name: &str,
        harbour: &Arc<Harbour>,
        work: impl FnOnce(&Arc<Self>, &Arc<Harbour>) + Send + 'static,
    ) -> Result<std::thread::JoinHandle<()>> {
        let (cluster, harbour) = (Arc::clone(self), Arc::clone(harbour));
        crate::thread::spawn(name, move || work(&cluster, &harbour))
    }

    /// Spares the others the wait for its lease to run out.
    pub(crate) fn leave(&self, harbour: &Harbour) {
        self.has_left.store(true, Ordering::Relaxed);
        if let Ok(store) = self.store() {
            // If this fails, they wait.
            let _ = self.wait(self.write_pulse(&store, &self.pulse(harbour)));
        }
    }

    /// Whether its view is recent enough to act on.
    pub(crate) fn is_in_touch(&self) -> bool {
        !self.has_left.load(Ordering::Relaxed)
            && self.state.lock().sure_until.is_some_and(|until| Instant::now() < until)
    }

    /// The sender that inboxes see.
    pub(crate) fn name(&self) -> Result<String> {
        self.store().map(|store| store.name.clone())
    }

    /// Once this returns, no shard of a job that is held sends any more.
    pub(crate) fn assign(&self, duties: BTreeMap<String, Duty>) {
        let mut attempts = self.attempts.lock();
        attempts.iter_mut().for_each(|running| running.follow(duties.get(&running.job)));
        *self.duties.lock() = duties;
    }

    fn duties(&self) -> BTreeMap<String, Duty> {
        self.duties.lock().clone()
    }

    pub(crate) fn set_paused(&self, job: &str, is_paused: bool) -> Result<()> {
        // Even if it says so already: a node may have done otherwise while it was out of touch.
        let pause = |pause: &mut Pause| *pause = Pause { job: job.to_owned(), is_paused, count: pause.count + 1 };
        self.change(&pause_key(job), pause)
    }

    /// Each pause or resume that any worker was last given, with a number that changes when it is given again.
    pub(crate) fn pauses(&self) -> Vec<(String, bool, u64)> {
        self.look(|view| view.pauses().map(|(revision, it)| (it.job.clone(), it.is_paused, *revision)).collect())
    }

    fn look<T>(&self, look: impl FnOnce(&View) -> T) -> T {
        look(&self.state.lock().view)
    }

    /// Waits a moment, unless a record has changed since the call that returned `seen`.
    fn await_news(&self, seen: u64) -> u64 {
        let mut state = self.state.lock();
        self.has_news.wait_while_for(&mut state, |state| state.news == seen, GLANCE);
        state.news
    }

    fn store(&self) -> Result<Arc<Store>> {
        let state = self.state.lock();
        let problem = || Error::Failed(format!("the cluster: {}", state.problem.as_deref().unwrap_or(NOT_JOINED)));
        state.store.clone().ok_or_else(problem)
    }

    /// Blocks on one call to NATS.
    fn wait<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.handle().block_on(async { tokio::time::timeout(PATIENCE, call).await.map_err(trouble)? })
    }

    /// Applies `change` to the latest record, again if another worker comes between.
    ///
    /// After an error the change may have been made all the same, so making it twice must do no harm.
    fn change<R: Record, T>(&self, key: &str, mut change: impl FnMut(&mut R) -> T) -> Result<T> {
        let store = self.store()?;
        loop {
            let (mut revision, sealed) = self.wait(store.streams.read(key))?;
            let old: R = match sealed.is_empty() {
                true => R::default(),
                false => serde_json::from_slice(&store.open(key, &sealed)?).map_err(|_| damaged(key))?,
            };
            let mut record = old.clone();
            let outcome = change(&mut record);
            if record != old {
                let sealed = store.seal(key, &serde_json::to_vec(&record).map_err(trouble)?)?;
                let Some(new) = self.wait(store.streams.swap(key, revision, sealed))? else { continue };
                revision = new;
            }
            self.state.lock().view.put(key, revision, record);
            return Ok(outcome);
        }
    }
}
