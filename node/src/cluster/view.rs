//! One worker's copy of the store, and what follows from it. It does no I/O and reads no clock.
//!
//! The store orders all writes. So a worker is dead once a lease's worth of *this* worker's pulses have followed its
//! last: no two clocks are compared, and nobody dies while NATS is down.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::records::{ClusterRun, JobRecord, Pause, Plan, Pulse, ShardRecord, Worker};
use super::report::Report;

#[derive(Default)]
pub(super) struct View {
    pulses: Shelf<Pulse>,
    pauses: Shelf<Pause>,
    jobs: Shelf<JobRecord>,
    shards: Shelf<ShardRecord>,
    /// By node: for how long it has not been heard.
    silences: BTreeMap<String, Duration>,
    /// The revision up to which it has every write. This worker's own may lie beyond.
    position: u64,
}

/// By key, each with its revision.
type Shelf<R> = BTreeMap<String, (u64, R)>;

pub(super) trait Record: Serialize + DeserializeOwned + Default + Clone + PartialEq {
    fn shelf(view: &mut View) -> &mut Shelf<Self>;
}

macro_rules! shelves {
    ($($record:ty: $shelf:ident),*) => {$(
        impl Record for $record {
            fn shelf(view: &mut View) -> &mut Shelf<Self> {
                &mut view.$shelf
            }
        }
    )*};
}
shelves!(Pulse: pulses, Pause: pauses, JobRecord: jobs, ShardRecord: shards);

/// Keys allow few characters, and are not sealed.
pub(super) fn token(name: &str) -> String {
    blake3::hash(name.as_bytes()).to_hex()[..24].to_owned()
}

pub(super) fn pulse_key(node: &str) -> String {
    format!("pulse.{}", token(node))
}

pub(super) fn pause_key(job: &str) -> String {
    format!("pause.{}", token(job))
}

pub(super) fn job_key(job: &str) -> String {
    format!("job.{}", token(job))
}

pub(super) fn shard_key(job: &str, shard: u32) -> String {
    format!("shard.{}.{shard}", token(job))
}

/// Where a shard of one run stands.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Shard<'a> {
    Open(Option<&'a ShardRecord>),
    Held(&'a ShardRecord),
    Ended(&'a ShardRecord),
}

impl View {
    /// A worker learns of its own writes twice, and perhaps out of turn.
    pub(super) fn put<R: Record>(&mut self, key: &str, revision: u64, record: R) {
        let shelf = R::shelf(self);
        if shelf.get(key).is_none_or(|(known, _)| *known < revision) {
            shelf.insert(key.to_owned(), (revision, record));
        }
    }

    /// Takes in the store's next write. A kind from a later version is passed over. Returns a pulse's worker and beat.
    pub(super) fn take_in(
        &mut self,
        key: &str,
        revision: u64,
        json: &[u8],
    ) -> serde_json::Result<Option<(Worker, u64)>> {
        self.position = revision;
        match key.split('.').next() {
            Some("pause") => self.put::<Pause>(key, revision, serde_json::from_slice(json)?),
            Some("job") => self.put::<JobRecord>(key, revision, serde_json::from_slice(json)?),
            Some("shard") => self.put::<ShardRecord>(key, revision, serde_json::from_slice(json)?),
            Some("pulse") => {
                let pulse: Pulse = serde_json::from_slice(json)?;
                let heard = (pulse.worker.clone(), pulse.beat);
                self.silences.insert(pulse.worker.node.clone(), Duration::ZERO);
                self.put(key, revision, pulse);
                return Ok(Some(heard));
            }
            _ => {}
        }
        Ok(None)
    }

    /// One of this worker's pulses has come back, `period` after the one before.
    pub(super) fn age(&mut self, me: &str, period: Duration) {
        self.silences.iter_mut().filter(|(node, _)| *node != me).for_each(|(_, silence)| *silence += period);
    }

    /// For a view that was read anew. Who has not been heard since the `old` one stays as silent as they were, and what
    /// this worker has written meanwhile is not forgotten.
    pub(super) fn inherit(&mut self, old: &Self) {
        // Otherwise NATS has lost its store, or was restored from a backup.
        if old.position <= self.position {
            self.take_later(&old.pauses);
            self.take_later(&old.jobs);
            self.take_later(&old.shards);
        }
        for (key, (revision, pulse)) in &self.pulses {
            if old.pulses.get(key).is_some_and(|(known, _)| known == revision) {
                self.silences
                    .extend(old.silences.get_key_value(&pulse.worker.node).map(|(node, it)| (node.clone(), *it)));
            }
        }
    }

    fn take_later<R: Record>(&mut self, shelf: &Shelf<R>) {
        let position = self.position;
        for (key, (revision, record)) in shelf.iter().filter(|(_, (revision, _))| *revision > position) {
            self.put(key, *revision, record.clone());
        }
    }

    pub(super) fn pulses(&self) -> impl Iterator<Item = (&Pulse, bool)> {
        self.pulses.values().map(|(_, pulse)| (pulse, self.is_beating(pulse)))
    }

    fn is_beating(&self, pulse: &Pulse) -> bool {
        !pulse.has_left && self.silences.get(&pulse.worker.node).is_some_and(|silence| *silence <= pulse.lease)
    }

    pub(super) fn live_pulse(&self, node: &str) -> Option<&Pulse> {
        self.pulses.get(&pulse_key(node)).map(|(_, pulse)| pulse).filter(|pulse| self.is_beating(pulse))
    }

    pub(super) fn is_alive(&self, worker: &Worker) -> bool {
        self.live_pulse(&worker.node).is_some_and(|pulse| pulse.worker == *worker)
    }

    /// The live workers that have a file for the job.
    pub(super) fn crew(&self, job: &str) -> impl Iterator<Item = &Pulse> {
        self.pulses()
            .filter(move |(pulse, is_alive)| *is_alive && pulse.offers.contains_key(job))
            .map(|(pulse, _)| pulse)
    }

    /// Those of them whose file has the `recipe`, each with whether it is ready.
    pub(super) fn able(&self, job: &str, recipe: Option<u64>) -> impl Iterator<Item = (&Pulse, bool)> {
        self.crew(job).filter_map(move |pulse| {
            let offer = pulse.offers.get(job).filter(|offer| recipe.is_none_or(|recipe| recipe == offer.recipe))?;
            Some((pulse, offer.is_ready))
        })
    }

    /// Those that would take a shard, given room.
    pub(super) fn willing(&self, job: &str, recipe: Option<u64>) -> impl Iterator<Item = &Pulse> {
        self.able(job, recipe).filter_map(|(pulse, is_ready)| is_ready.then_some(pulse))
    }

    /// Who begins the job's scheduled runs, and takes up those whose leader is gone. Two who both think so do no harm.
    pub(super) fn timekeeper<'a>(&'a self, job: &str) -> Option<&'a str> {
        let first = |pulses: &mut dyn Iterator<Item = &'a Pulse>| pulses.map(|pulse| pulse.worker.node.as_str()).min();
        first(&mut self.willing(job, None)).or_else(|| first(&mut self.crew(job)))
    }

    pub(super) fn pauses(&self) -> impl Iterator<Item = &(u64, Pause)> {
        self.pauses.values()
    }

    pub(super) fn job(&self, job: &str) -> Option<&JobRecord> {
        self.jobs.get(&job_key(job)).map(|(_, record)| record)
    }

    pub(super) fn current_run(&self, job: &str) -> Option<&ClusterRun> {
        self.job(job)?.runs.first()
    }

    pub(super) fn shard_record(&self, job: &str, shard: u32) -> Option<&ShardRecord> {
        self.shards.get(&shard_key(job, shard)).map(|(_, record)| record)
    }

    pub(super) fn held_by<'a>(&'a self, worker: &'a Worker) -> impl Iterator<Item = (&'a String, &'a ShardRecord)> {
        self.shards
            .iter()
            .map(|(key, (_, record))| (key, record))
            .filter(move |(_, it)| it.is_held && it.worker == *worker)
    }

    /// How many shards the worker has of runs that can go on. One that is paused leaves its slot to other jobs.
    pub(super) fn load(&self, pulse: &Pulse) -> u32 {
        let counts =
            |it: &ShardRecord| it.run.is_some() && pulse.offers.get(&it.job).is_some_and(|offer| offer.is_ready);
        self.held_by(&pulse.worker).filter(|(_, record)| counts(record)).count() as u32
    }

    fn judge<'a>(&self, record: Option<&'a ShardRecord>, run: Option<u64>) -> Shard<'a> {
        match record.filter(|record| record.run == run) {
            Some(record) if record.outcome.is_some() => Shard::Ended(record),
            Some(record) if record.is_held && self.is_alive(&record.worker) => Shard::Held(record),
            record => Shard::Open(record),
        }
    }

    pub(super) fn shard(&self, job: &str, run: Option<u64>, shard: u32) -> Shard<'_> {
        self.judge(self.shard_record(job, shard), run)
    }

    pub(super) fn shards<'a>(
        &'a self,
        job: &'a str,
        run: u64,
        plan: &Plan,
    ) -> impl Iterator<Item = (u32, Shard<'a>)> + use<'a> {
        (0..plan.layout.shards).map(move |shard| (shard, self.shard(job, Some(run), shard)))
    }

    /// How far a shard has come, and on which node.
    pub(super) fn report<'a>(&'a self, job: &str, number: u32, shard: Shard<'a>) -> Option<(&'a Report, &'a str)> {
        let (record, report) = match shard {
            Shard::Open(_) => return None,
            Shard::Ended(record) => (record, &record.outcome.as_ref()?.0),
            Shard::Held(record) => {
                let mut work = self.live_pulse(&record.worker.node)?.work.iter();
                (record, &work.find(|it| (&it.job[..], it.run, it.shard) == (job, record.run, number))?.report)
            }
        };
        Some((report, &record.worker.node))
    }

    pub(super) fn sum(&self, job: &str, run: u64, plan: &Plan) -> Report {
        let (mut sum, mut is_moving, mut is_whole, mut repeated) = (Report::default(), false, true, 0);
        plan.notes.iter().for_each(|note| sum.note(note));
        for (number, shard) in self.shards(job, run, plan) {
            if let Some((report, worker)) = self.report(job, number, shard) {
                sum.add(report, worker);
            }
            is_moving |= matches!(shard, Shard::Held(_));
            is_whole &= matches!(shard, Shard::Ended(_));
            repeated += u32::from(matches!(shard, Shard::Ended(record) if record.attempts > 1));
        }
        if plan.expected.rows > 0 {
            sum.expected = plan.expected;
        }
        if repeated > 0 {
            let counts = if plan.is_gathered { "" } else { "; the counts leave out what earlier attempts delivered" };
            sum.note(&format!("{repeated} of {} shards took more than one attempt{counts}", plan.layout.shards));
        }
        if !is_whole {
            sum.tables.iter_mut().for_each(|table| (table.is_read, table.expected) = (false, None));
        }
        if !is_whole && !is_moving && self.willing(job, Some(plan.recipe)).next().is_none() {
            sum.waiting = Some("no worker can take its shards; `ferry status` on each says why".into());
        }
        sum
    }
}
