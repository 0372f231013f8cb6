//! A running node: starting it, taking in edits, and stopping it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ferry_transport::Transport;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::block_in_place;

use crate::cluster::Cluster;
use crate::config::{ConfigError, Setup, Snapshot};
use crate::courier::{Harbour, Turns};
use crate::history::History;
use crate::inbox::{ChoreLocks, Inboxes};
use crate::jobs::{Jobs, keep_time};
use crate::one_way::{gaps, resend};
use crate::oversight::{LogBook, Oversight, Seat};
use crate::report::{Arrival, Run, Status};
use crate::talk::Askers;
use crate::{Folder, Result, control, ingest};

/// An edit counts once two looks agree on it, so that a file is not taken while it is half written.
const LOOK_FOR_EDITS: Duration = Duration::from_millis(400);
const PRUNE_EVERY: Duration = Duration::from_hours(1);
const LAST_RUNS: u32 = 10;

pub(crate) struct Node {
    pub(crate) harbour: Arc<Harbour>,
    pub(crate) setup: watch::Sender<Arc<Setup>>,
    pub(crate) jobs: Mutex<Jobs>,
    pub(crate) oversight: Arc<Oversight>,
    pub(crate) posts: ingest::Store,
    inboxes: Arc<Inboxes>,
    edits: Mutex<Edits>,
    pub(crate) started: Timestamp,
}

struct Edits {
    /// The files as they were last acted on.
    seen: Snapshot,
    /// Why `node.toml`, `routes.toml` and the key in there are not in force.
    refused: Option<ConfigError>,
}

/// Runs the node in `folder` until `stop` completes. Needs a multi-threaded runtime.
///
/// The lines that `logs` gathers go to the monitor. `on_start` gets the place where the monitor can join this node.
pub async fn serve(
    folder: Folder,
    logs: LogBook,
    on_start: impl FnOnce(Seat),
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let seen = Snapshot::take(&folder);
    let setup = Arc::new(seen.setup(&folder)?);
    let definitions = seen.jobs(&folder, &setup)?;
    let _lock = folder.lock()?;
    // The usual soft limit of 1024 is too few for a relay with hundreds of neighbours.
    ferry_platform::process::allow_many_open_files();

    let (me, network) = (setup.network.me.clone(), setup.network.clone());
    tracing::info!("node {me} starts, version {}", env!("CARGO_PKG_VERSION"));
    let (history, setup) = (Arc::new(History::open(&folder)?), watch::Sender::new(setup));
    let oversight = Arc::new(Oversight::new(&folder, logs));
    let inboxes = Arc::new(Inboxes {
        oversight: Arc::clone(&oversight),
        folder: folder.clone(),
        setup: setup.subscribe(),
        history: Arc::clone(&history),
        harbour: OnceLock::new(),
        arrivals: Mutex::default(),
        chores: ChoreLocks::default(),
    });
    let porter = Arc::clone(&inboxes);
    let (transport, streams) =
        Transport::start(&folder.data(), network, move |incoming| porter.admit(incoming)).await?;
    let cluster = Cluster::new(setup.borrow().cluster.as_ref(), &me)?;
    let harbour = Arc::new(Harbour {
        cluster,
        me,
        folder,
        transport,
        history,
        setup: setup.subscribe(),
        askers: Askers::default(),
        turns: Turns::default(),
        run_ended: Notify::new(),
    });
    inboxes.harbour.get_or_init(|| Arc::clone(&harbour));
    let (overseen, streams) = streams.into_iter().partition(Oversight::owns);
    let posts = ingest::Store::recover(harbour.folder.clone());
    let jobs = Mutex::new(Jobs::recover(Arc::clone(&harbour), streams, definitions)?);
    harbour.cluster.iter().try_for_each(|cluster| cluster.start(&harbour))?;
    let edits = Mutex::new(Edits { seen, refused: None });
    let node = Arc::new(Node { harbour, setup, jobs, oversight, posts, inboxes, edits, started: Timestamp::now() });
    on_start(Oversight::start(&node, overseen)?);

    let outcome = tokio::select! {
        outcome = control::serve(Arc::clone(&node)) => outcome,
        () = node.follow_edits() => Ok(()),
        () = ingest::serve(&node) => Ok(()),
        () = keep_time(&node.jobs) => Ok(()),
        () = node.prune_history() => Ok(()),
        () = gaps::keep_log(&node.harbour) => Ok(()),
        () = stop => Ok(()),
    };
    block_in_place(|| node.harbour.cluster.iter().for_each(|cluster| cluster.leave(&node.harbour)));
    node.oversight.finish().await;
    node.harbour.transport.stop().await;
    tracing::info!("node {} has stopped", node.harbour.me);
    outcome
}

impl Node {
    /// Takes in any edit at once, so that a command sees the files as its user left them.
    pub(crate) fn reload(&self) {
        let mut edits = self.edits.lock();
        self.take_in(&mut edits, Snapshot::take(&self.harbour.folder));
    }

    pub(crate) fn refused_edit(&self) -> Option<ConfigError> {
        self.edits.lock().refused.clone()
    }

    /// Whether the job's file came from the monitor, even if it cannot be used.
    pub(crate) fn is_deployed(&self, job: &str) -> bool {
        self.edits.lock().seen.is_deployed(job)
    }

    pub(crate) fn status(&self) -> Result<Status> {
        let refused = self.refused_edit();
        let mut jobs = self.jobs.lock();
        let mut status = Status {
            node: self.harbour.me.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            started: self.started,
            is_braked: jobs.is_braked(),
            config_errors: refused.iter().chain(jobs.errors().values()).map(ToString::to_string).collect(),
            transport: self.harbour.transport.status(),
            unconfirmed: resend::list(&self.harbour.transport),
            gaps: gaps::list(&self.harbour),
            given_up: self.harbour.history.last_losses()?,
            cluster: self.harbour.cluster.as_ref().map(|cluster| cluster.status()),
            jobs: jobs.status(),
            arrivals: self.arrivals(),
            last_runs: self.harbour.history.last_runs(LAST_RUNS)?,
        };
        status.config_errors.extend(self.oversight.trouble().into_iter().chain(self.posts.trouble.lock().clone()));
        for run in status.jobs.iter_mut().flat_map(|job| &mut job.runs) {
            run.waiting = self.obstacle(run);
        }
        Ok(status)
    }

    pub(crate) fn arrivals(&self) -> Vec<Arrival> {
        self.inboxes.arrivals.lock().values().cloned().collect()
    }

    /// Why a run that has not ended stands still, if it does.
    pub(crate) fn obstacle(&self, run: &Run) -> Option<String> {
        let on_the_way = || run.to.iter().find_map(|to| self.harbour.transport.obstacle(&to.node));
        run.waiting.clone().filter(|_| run.is_held).or_else(on_the_way).or(run.waiting.clone())
    }

    async fn follow_edits(&self) {
        let mut before = None;
        loop {
            tokio::time::sleep(LOOK_FOR_EDITS).await;
            block_in_place(|| {
                let mut edits = self.edits.lock();
                let now = Snapshot::take(&self.harbour.folder);
                match before.take() {
                    Some(before) if before == now => self.take_in(&mut edits, now),
                    _ => before = Some(now).filter(|now| *now != edits.seen),
                }
            });
        }
    }

    fn take_in(&self, edits: &mut Edits, snapshot: Snapshot) {
        if snapshot == edits.seen {
            return;
        }
        let Harbour { me, folder, transport, .. } = &*self.harbour;
        if !snapshot.has_same_setup(&edits.seen) {
            let needs_restart = |what| {
                ConfigError::new(&folder.node_toml(), format!("a running node cannot change {what}; restart it"))
            };
            let setup = snapshot.setup(folder).and_then(|setup| match setup {
                _ if setup.network.me != *me => Err(needs_restart("its name")),
                _ if setup.cluster != self.setup.borrow().cluster => Err(needs_restart("[cluster]")),
                _ => Ok(setup),
            });
            edits.refused = setup.as_ref().err().cloned();
            match setup {
                Ok(setup) => {
                    transport.reconfigure(setup.network.clone());
                    self.setup.send_replace(Arc::new(setup));
                    tracing::info!("the edited configuration is in force");
                }
                Err(error) => tracing::error!("the running configuration stays in force: {error}"),
            }
        }
        let setup = Arc::clone(&self.setup.borrow());
        if let Err(error) =
            snapshot.jobs(folder, &setup).map_err(Into::into).and_then(|jobs| self.jobs.lock().define(jobs))
        {
            tracing::error!("the running jobs stay in force: {error}");
        }
        edits.seen = snapshot;
    }

    async fn prune_history(&self) {
        loop {
            let keep = self.setup.borrow().keep_history;
            if let Err(error) = block_in_place(|| self.harbour.history.prune(keep)) {
                tracing::warn!("{error}");
            }
            tokio::time::sleep(PRUNE_EVERY).await;
        }
    }
}
