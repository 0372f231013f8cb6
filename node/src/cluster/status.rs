//! What an operator is told of the cluster.

use ferry_pipeline::{ErrorKind, Finding};
use ferry_protocol::monitor::{self, ClusterJob, ShardState};
use futures_util::StreamExt;

use super::Cluster;
use super::records::Pulse;
use super::store::{self, trouble};
use super::view::{Shard, View};
use crate::config::Nats;
use crate::report::count;
use crate::{Error, Result};

const MAX_SHARDS: usize = 256;

impl Cluster {
    pub(crate) fn status(&self) -> monitor::Cluster {
        let (duties, is_in_touch, state) = (self.duties(), self.is_in_touch(), self.state.lock());
        let worker = |(pulse, is_alive): (&Pulse, bool)| {
            let differs = |job: &&String| {
                duties.get(*job).zip(pulse.offers.get(*job)).is_some_and(|(own, its)| own.job.recipe != its.recipe)
            };
            monitor::Worker {
                name: pulse.worker.node.clone(),
                is_alive,
                busy: if is_alive { state.view.load(pulse) } else { 0 },
                slots: pulse.slots,
                differs_in: duties.keys().filter(differs).cloned().collect(),
            }
        };
        let mut workers: Vec<_> = state.view.pulses().map(worker).collect();
        workers.sort_by(|one, other| one.name.cmp(&other.name));
        let silence = || "NATS has not answered for most of a lease; see that most of its servers run".to_owned();
        monitor::Cluster {
            name: state.store.as_ref().map(|store| store.name.clone()).unwrap_or_default(),
            problem: (!is_in_touch).then(|| state.problem.clone().unwrap_or_else(silence)),
            workers,
            jobs: duties
                .iter()
                .filter_map(|(name, duty)| state.view.describe(name, duty.job.is_continuous()))
                .collect(),
        }
    }

    /// Whether this node is the one that follows the job's changes.
    pub(crate) fn follows(&self, job: &str) -> bool {
        self.look(|view| matches!(view.shard(job, None, 0), Shard::Held(record) if record.worker == self.me))
    }
}

impl View {
    fn describe(&self, job: &str, is_continuous: bool) -> Option<ClusterJob> {
        let name = job.to_owned();
        if is_continuous {
            let worker = if let Shard::Held(record) = self.shard(job, None, 0) {
                Some(record.worker.node.clone())
            } else {
                None
            };
            return self.job(job).is_none_or(|it| !it.is_retired).then(|| ClusterJob {
                name,
                worker,
                ..ClusterJob::default()
            });
        }
        let run = self.current_run(job)?;
        let shards = run.plan().into_iter().flat_map(|plan| self.shards(job, run.number, plan));
        let mut shards: Vec<_> = shards.map(|(number, shard)| self.describe_shard(job, number, shard)).collect();
        let (shard_count, shards_done) =
            (shards.len() as u32, shards.iter().filter(|it| it.state == ShardState::Done).count() as u32);
        shards.truncate(MAX_SHARDS);
        Some(ClusterJob {
            name,
            run: Some(run.number),
            worker: Some(run.leader.clone()),
            shard_count,
            shards_done,
            shards,
        })
    }

    fn describe_shard(&self, job: &str, number: u32, shard: Shard<'_>) -> monitor::Shard {
        let report = self.report(job, number, shard).map(|(report, _)| report);
        let (state, record) = match shard {
            Shard::Open(record) => (ShardState::Queued, record),
            Shard::Held(record) => (ShardState::Running, Some(record)),
            Shard::Ended(record) if report.is_some_and(|it| it.error.is_some()) => (ShardState::Failed, Some(record)),
            Shard::Ended(record) => (ShardState::Done, Some(record)),
        };
        let read = report.map(|report| report.read).unwrap_or_default();
        monitor::Shard {
            number: number + 1,
            state,
            worker: record.filter(|_| state != ShardState::Queued).map(|record| record.worker.node.clone()),
            attempts: record.map_or(0, |record| record.attempts),
            files: read.files,
            rows: read.rows,
            bytes: read.bytes,
        }
    }
}

/// Tries the connection, the login and JetStream, and changes nothing.
pub(crate) fn check(nats: &Nats, node: &str) -> Vec<Finding> {
    let probe = async {
        let client = store::connect(nats, node).await?;
        async_nats::jetstream::new(client.clone()).stream_names().next().await.transpose().map_err(trouble)?;
        Ok(client.server_info())
    };
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::no_thread);
    // On a thread of its own, since the caller may be inside a runtime.
    let server: Result<_> = std::thread::scope(|scope| {
        scope.spawn(|| runtime()?.block_on(probe)).join().unwrap_or(Err(Error::Interrupted))
    });
    match server {
        Ok(server) => {
            let servers = count(server.connect_urls.len().max(1) as u64, "server");
            let alone = "NATS is one server, and no cluster job runs while it is down; run three";
            let clear = "the login crosses the network in the clear; write tls:// in the `url`";
            let warnings =
                [server.cluster.is_none().then_some(alone), (nats.login.is_some() && !nats.needs_tls).then_some(clear)];
            let fine = Finding::Fine(format!("NATS {} answers, with JetStream, on {servers}", server.version));
            [fine].into_iter().chain(warnings.into_iter().flatten().map(|it| Finding::Warning(it.into()))).collect()
        }
        Err(error) => vec![Finding::Fault(ferry_pipeline::Error::new(ErrorKind::Unavailable, error.to_string(), ""))],
    }
}
