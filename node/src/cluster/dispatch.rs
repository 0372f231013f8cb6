//! A worker's own round: pulling shards while it has room, and seeing that each run has somebody to lead it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use async_nats::jetstream::AckKind;
use async_nats::jetstream::consumer::PullConsumer;
use ferry_pipeline::Share;
use ferry_pipeline::rows::Shard as Part;

use super::claim::{LEASES_CUT_OFF, Wish};
use super::records::{ClusterRun, Phase, Plan, ShardRecord};
use super::store::{self, trouble};
use super::view::{Shard, View};
use super::{Cluster, Duty, foreman};
use crate::Result;
use crate::config::Job;
use crate::courier::{Attempt, Harbour, Order, Term};

const PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Running {
    pub job: String,
    wish: Wish,
    epoch: u64,
    part: Part,
    definition: Arc<Job>,
    attempt: Attempt,
}

impl Running {
    /// An edit that leaves the rows as they are, such as a new rate, applies at once.
    pub(super) fn follow(&mut self, duty: Option<&Duty>) {
        let Some(Duty { job, hold }) = duty.filter(|duty| duty.job.recipe == self.definition.recipe) else {
            return self.attempt.courier.order(Order::Quit);
        };
        self.attempt.courier.set_hold(*hold);
        if !Arc::ptr_eq(job, &self.definition) {
            self.definition = Arc::clone(job);
            self.attempt.courier.order(Order::Define(Some(Arc::new(job.for_shard(self.part.clone())))));
        }
    }
}

struct Dispatcher<'a> {
    cluster: &'a Arc<Cluster>,
    harbour: &'a Arc<Harbour>,
    /// By job and run.
    foremen: BTreeMap<(String, u64), JoinHandle<()>>,
    consumers: BTreeMap<String, PullConsumer>,
    /// By job: a leader that cannot reach the target while another worker can, and since when.
    cut_off: BTreeMap<String, (String, Instant)>,
    /// Jobs take turns at being asked first.
    rounds: usize,
}

/// Never returns.
pub(super) fn run(cluster: &Arc<Cluster>, harbour: &Arc<Harbour>) {
    let mut dispatcher = Dispatcher {
        cluster,
        harbour,
        foremen: BTreeMap::new(),
        consumers: BTreeMap::new(),
        cut_off: BTreeMap::new(),
        rounds: 0,
    };
    let (mut told, mut news) = (None, 0);
    loop {
        let trouble = dispatcher.round().err().map(|error| error.to_string());
        if let Some(trouble) = trouble.as_ref().filter(|_| trouble != told) {
            tracing::warn!("cluster: {trouble}");
        }
        match trouble {
            Some(_) => std::thread::sleep(PAUSE),
            None => news = cluster.await_news(news),
        }
        told = trouble;
    }
}

impl Dispatcher<'_> {
    fn round(&mut self) -> Result<()> {
        let cluster = self.cluster;
        cluster.attempts.lock().retain(|running| {
            !running.attempt.courier.is_finished() && cluster.look(|view| running.wish.is_wanted(view, running.epoch))
        });
        self.foremen.retain(|_, foreman| !foreman.is_finished());
        if !cluster.is_in_touch() {
            return Ok(());
        }
        self.let_go()?;
        let mut duties: Vec<_> = cluster.duties().into_iter().filter(|(_, duty)| !duty.job.is_continuous()).collect();
        self.rounds += 1;
        let first = self.rounds % duties.len().max(1);
        duties.rotate_left(first);
        for (name, duty) in &duties {
            self.see_to_leader(name)?;
            self.pull(name, duty).inspect_err(|_| _ = self.consumers.remove(name))?;
        }
        Ok(())
    }

    /// Frees the shards that this worker has given up.
    fn let_go(&self) -> Result<()> {
        let cluster = self.cluster;
        let held: Vec<_> =
            cluster.look(|view| view.held_by(&cluster.me).map(|(key, it)| (key.clone(), it.epoch)).collect());
        for (key, epoch) in held.into_iter().filter(|(key, _)| !cluster.work.lock().contains_key(key)) {
            cluster.change(&key, |record: &mut ShardRecord| record.is_held &= record.epoch != epoch)?;
        }
        Ok(())
    }

    fn see_to_leader(&mut self, name: &str) -> Result<()> {
        let (cluster, me) = (self.cluster, &self.cluster.me.node);
        let is_cut_off = |view: &View, node: &str| {
            let mut willing = view.willing(name, None).peekable();
            willing.peek().is_some() && willing.all(|pulse| pulse.worker.node != node)
        };
        let cut_off =
            cluster.look(|view| view.current_run(name).map(|run| run.leader.clone()).filter(|it| is_cut_off(view, it)));
        let since =
            self.cut_off.remove(name).filter(|(leader, _)| Some(leader) == cut_off.as_ref()).map(|(_, since)| since);
        let is_overdue = since.is_some_and(|since| since.elapsed() > cluster.config.lease * LEASES_CUT_OFF);
        self.cut_off.extend(cut_off.map(|leader| (name.to_owned(), (leader, since.unwrap_or_else(Instant::now)))));
        cluster.take_over(name, |view, leader| {
            let is_gone = view.crew(name).all(|pulse| pulse.worker.node != leader);
            view.timekeeper(name) == Some(me) && (is_gone || (is_overdue && is_cut_off(view, leader)))
        })?;
        let needs_foreman =
            |run: &&ClusterRun| run.leader == *me && !matches!(run.phase, Phase::Queued | Phase::Done(_));
        let Some(number) = cluster.look(|view| view.current_run(name).filter(needs_foreman).map(|run| run.number))
        else {
            return Ok(());
        };
        if !self.foremen.contains_key(&(name.to_owned(), number)) {
            let job = name.to_owned();
            let foreman = cluster
                .spawn("foreman", self.harbour, move |cluster, harbour| foreman::run(cluster, harbour, &job, number))?;
            self.foremen.insert((name.to_owned(), number), foreman);
        }
        Ok(())
    }

    /// Whether a shard is open, and no worker that has nothing to do is better placed to take it.
    fn should_pull(&self, view: &View, name: &str, duty: &Duty, busy: usize) -> bool {
        let Some(run) = view.current_run(name) else { return false };
        let Phase::Sharing(plan) = &run.phase else { return false };
        let open = view.shards(name, run.number, plan).filter(|(_, shard)| matches!(shard, Shard::Open(_))).count();
        let others = view.willing(name, Some(plan.recipe)).filter(|pulse| pulse.worker != self.cluster.me);
        let idle = if busy == 0 { 0 } else { others.filter(|pulse| view.load(pulse) == 0).count() };
        plan.recipe == duty.job.recipe && open > idle
    }

    fn pull(&mut self, name: &str, duty: &Duty) -> Result<()> {
        let (cluster, is_moving) = (self.cluster, |it: &&Running| it.attempt.courier.board.lock().hold().is_none());
        let busy = cluster.attempts.lock().iter().filter(is_moving).count();
        let has_room = busy < cluster.config.slots as usize && !cluster.is_shy(name);
        if !has_room || !cluster.look(|view| self.should_pull(view, name, duty, busy)) || !duty.is_ready(self.harbour) {
            return Ok(());
        }
        let consumer = match self.consumers.remove(name) {
            Some(consumer) => consumer,
            None => cluster.wait(cluster.store()?.streams.consumer(name))?,
        };
        let pulled = cluster.wait(store::pull(&consumer))?;
        self.consumers.insert(name.to_owned(), consumer);
        let Some((message, item)) = pulled else { return Ok(()) };
        let is_for_another = item.map_or(Ok(false), |(run, shard)| self.take(name, duty, run, shard))?;
        let answer = if is_for_another { AckKind::Nak(Some(PAUSE)) } else { AckKind::Ack };
        cluster.wait(async { message.ack_with(answer).await.map_err(trouble) })
    }

    /// Returns whether the shard still needs a worker.
    fn take(&self, name: &str, duty: &Duty, number: u64, shard: u32) -> Result<bool> {
        let (cluster, me) = (self.cluster, &self.cluster.me);
        let Some(record) = cluster.look(|view| view.job(name).cloned()) else { return Ok(true) };
        let Some(ClusterRun { order, phase: Phase::Sharing(plan), .. }) =
            record.runs.first().filter(|it| it.number == number)
        else {
            // This worker may have yet to hear of it.
            return Ok(record.runs.first().is_some_and(|run| run.number < number));
        };
        let Plan { layout, is_gathered, snapshot, .. } = plan.clone();
        let Some(share) = Share::new(shard, layout.shards) else { return Ok(false) };
        let (is_open, is_better_elsewhere) = cluster.look(|view| match view.shard(name, Some(number), shard) {
            Shard::Open(Some(ShardRecord { failed_on, .. })) if failed_on.contains(&me.node) => {
                (true, view.relief(name, Some(plan.recipe), failed_on).is_some_and(|(_, is_ready)| is_ready))
            }
            Shard::Open(_) => (true, false),
            Shard::Held(_) | Shard::Ended(_) => (false, false),
        });
        if !is_open || is_better_elsewhere {
            return Ok(is_open);
        }

        let published = record.published.0;
        let wish = Wish {
            job: name.to_owned(),
            run: Some(number),
            shard,
            era: layout.era,
            recipe: Some(plan.recipe),
            is_gathered,
            published,
        };
        let Some(claim) = cluster.claim(self.harbour, wish.clone())? else { return Ok(true) };
        let part = Part { share, cut: layout.cut, snapshot, is_gathered };
        let (job, epoch) = (duty.job.for_shard(part.clone()), claim.epoch);
        let term = Term::new(&job, cluster.name()?, epoch, claim);
        let attempt = Attempt::start(self.harbour, name, job, term, &order.options, order.as_of)?;
        let mut running =
            Running { job: name.to_owned(), wish, epoch, part, definition: Arc::clone(&duty.job), attempt };
        let mut attempts = cluster.attempts.lock();
        running.follow(cluster.duties.lock().get(name));
        attempts.push(running);
        Ok(false)
    }
}
