//! A node's couriers: one for each job, and one for each `ferry send` under way.

mod clockwork;
mod gauge;
mod holds;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use ferry_pipeline::rows::Repair;
use ferry_transport::Outgoing;
use jiff::Timestamp;
use tokio::sync::{oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

pub(crate) use clockwork::keep_time;

use crate::cluster::Cluster;
use crate::config::{ConfigError, Job, Options, Target, Targets, no_such_job, refuse_bad_chains};
use crate::courier::{Courier, Errand, Handle, Harbour, Order, Task};
use crate::history::{Occasion, Request, Sequel};
use crate::message::{Label, Purpose};
use crate::report::{JobStatus, Run, Trigger};
use crate::schedule::Agenda;
use crate::{Error, Result};
use clockwork::Movement;
use gauge::LogGauge;

/// Each costs a thread. More than this belong in one folder, or in a job.
const MAX_SENDS: usize = 1000;

pub(crate) type Definitions = BTreeMap<String, std::result::Result<Job, ConfigError>>;

pub(crate) struct Jobs {
    harbour: Arc<Harbour>,
    entries: BTreeMap<String, Entry>,
    /// Files that cannot be used. Such a job keeps its last good definition, if it had one.
    errors: BTreeMap<String, ConfigError>,
    /// These two are as the history has them.
    agendas: BTreeMap<String, Agenda>,
    pauses: BTreeSet<String>,
    /// The number of the last pause or resume that was taken from the cluster, by name.
    shared_pauses: BTreeMap<String, u64>,
    /// This node's view of its cluster is too old to act on.
    is_adrift: bool,
    /// The agendas have not been looked at since the node started.
    was_down: bool,
    /// Why the scheduler last failed, so that the log says it once.
    trouble: Option<String>,
}

struct Entry {
    job: Option<Arc<Job>>,
    courier: Arc<Handle>,
    movement: Option<Movement>,
    gauge: Option<LogGauge>,
    _watcher: Option<AbortOnDropHandle<()>>,
}

/// What a restart finds of one job.
#[derive(Default)]
struct Found {
    job: Option<Job>,
    streams: Vec<(Outgoing, Label)>,
    errands: Vec<Errand>,
}

impl Jobs {
    /// Takes up the streams and runs that were under way when the node stopped.
    pub(crate) fn recover(harbour: Arc<Harbour>, streams: Vec<Outgoing>, definitions: Definitions) -> Result<Self> {
        let mut found = BTreeMap::<String, Found>::new();
        for stream in streams {
            let label = Label::decode(stream.label()).map_err(|refusal| Error::Failed(refusal.to_string()))?;
            match label.purpose {
                Purpose::Data if label.cluster.is_none() => {
                    found.entry(label.job.clone()).or_default().streams.push((stream, label))
                }
                _ => stream.close()?,
            }
        }
        for (request, run) in harbour.history.unfinished()? {
            if let Request::Shard { .. } = request {
                harbour.history.end(&run, &Sequel { is_forgotten: true, ..Sequel::default() })?;
                continue;
            }
            let found = found.entry(run.job.clone()).or_default();
            let task = match request {
                Request::Job { options, .. } => Task::Send(options),
                Request::Repair { .. } | Request::Shard { .. } => Task::Repair(None),
                Request::Send { paths } => {
                    found.job = Some(Job::send(paths.iter().map(PathBuf::from).collect(), run.to.clone()));
                    Task::Send(Options::default())
                }
            };
            let spent = harbour.history.spent(run.id)?;
            found.errands.push(Errand::new(run, task).having_spent(spent));
        }

        let (agendas, pauses) = (harbour.history.agendas()?, harbour.history.pauses()?);
        let (entries, errors, shared_pauses) = Default::default();
        let mut jobs = Self {
            harbour,
            entries,
            errors,
            agendas,
            pauses,
            shared_pauses,
            is_adrift: true,
            was_down: true,
            trouble: None,
        };
        for (name, Found { job, streams, errands }) in found {
            let job = job.or_else(|| definitions.get(&name)?.clone().ok()).map(Arc::new);
            jobs.hire(name, job, streams, errands)?;
        }
        jobs.define(definitions)?;
        Ok(jobs)
    }

    fn hire(
        &mut self,
        name: String,
        job: Option<Arc<Job>>,
        streams: Vec<(Outgoing, Label)>,
        errands: Vec<Errand>,
    ) -> Result<()> {
        let hold = self.hold(&name, job.as_deref(), Timestamp::now());
        let courier = Courier::spawn(Arc::clone(&self.harbour), name.clone(), job.clone(), streams, errands, hold)?;
        self.entries.insert(name, Entry::new(job, Arc::new(courier)));
        Ok(())
    }

    pub(crate) fn define(&mut self, mut definitions: Definitions) -> Result<()> {
        self.refuse_cycles_with_old_versions(&mut definitions);
        for (name, _) in definitions.iter().filter(|(_, job)| job.as_ref().is_ok_and(|job| job.posts.is_some())) {
            // If this fails, the job says that it cannot read the folder.
            let _ = std::fs::create_dir_all(self.harbour.folder.posts(name));
        }
        let is_gone = |name: &String, entry: &Entry| {
            entry.job.is_some() && !Job::is_send(name) && !definitions.contains_key(name)
        };
        for (name, entry) in self.entries.iter_mut().filter(|(name, entry)| is_gone(name, entry)) {
            tracing::info!("job {name} is removed; what it has spooled is still delivered");
            entry.redefine(None);
        }

        let known = std::mem::take(&mut self.errors);
        for (name, definition) in definitions {
            match (definition.map(Arc::new), self.entries.get_mut(&name)) {
                (Err(error), mut entry) => {
                    // The error may be that its export is gone.
                    let is_deployed = |entry: &&mut &mut Entry| entry.job.as_ref().is_some_and(|job| job.is_deployed);
                    entry.iter_mut().filter(is_deployed).for_each(|entry| entry.redefine(None));
                    if known.get(&name) != Some(&error) {
                        let effect =
                            if entry.is_some_and(|it| it.job.is_some()) { "stays as it was" } else { "cannot run" };
                        tracing::error!("job {name} {effect}: {error}");
                    }
                    self.errors.insert(name, error);
                }
                (Ok(job), Some(entry)) if entry.job.as_ref() == Some(&job) => {}
                (Ok(job), Some(entry)) => {
                    tracing::info!("job {name} is updated");
                    entry.redefine(Some(job));
                }
                (Ok(job), None) => self.hire(name, Some(job), Vec::new(), Vec::new())?,
            }
        }
        self.enforce_exports();
        self.revise_plans()
    }

    /// A run keeps the version of its job with which it began, and that may have lost its export since.
    fn enforce_exports(&self) {
        let setup = Arc::clone(&self.harbour.setup.borrow());
        let is_barred = |job: &Arc<Job>| job.is_deployed && !setup.oversight.exports.allow(job);
        for Entry { courier, .. } in self.entries.values() {
            let read_as = courier.board.lock().read_as.clone();
            if read_as.as_ref().is_some_and(is_barred) {
                courier.order(Order::Revoke);
            }
        }
    }

    /// A job whose file has an error keeps its last good version, and with that its `after`.
    fn refuse_cycles_with_old_versions(&self, definitions: &mut Definitions) {
        loop {
            let old = |name: &String| self.entries.get(name)?.job.as_deref().cloned();
            let in_force =
                definitions.iter().map(|(name, job)| (name.clone(), job.clone().or_else(|it| old(name).ok_or(it))));
            let mut in_force = in_force.collect();
            refuse_bad_chains(&mut in_force, &self.harbour.folder);
            in_force.retain(|name, job| job.is_err() && definitions[name].is_ok());
            if in_force.is_empty() {
                return;
            }
            definitions.extend(in_force);
        }
    }

    pub(crate) fn errors(&self) -> &BTreeMap<String, ConfigError> {
        &self.errors
    }

    pub(crate) fn definition(&self, name: &str) -> Result<Arc<Job>> {
        Ok(Arc::clone(self.find(name)?.0))
    }

    /// The job's runs that have not ended.
    pub(crate) fn runs(&self, name: &str) -> Vec<watch::Receiver<Run>> {
        self.entries.get(name).map(|entry| entry.courier.board.lock().runs.clone()).unwrap_or_default()
    }

    /// The run waits while its job is paused, or outside its window.
    pub(crate) fn run(&mut self, name: &str, options: Options, trigger: Trigger) -> Result<watch::Receiver<Run>> {
        let job = self.definition(name)?;
        job.check_options(&options).map_err(Error::Usage)?;
        if options.shard.is_some() && !job.archives() {
            let setup = self.harbour.setup.borrow();
            job.to.iter().try_for_each(|to| setup.check_way_back(&to.node)).map_err(Error::Usage)?;
        }
        let mut agenda = self.agendas.get(name).cloned().unwrap_or_default();
        agenda.handle_request(&self.successes(&job)?);

        let today = job.day_of(Timestamp::now());
        let retries = self.harbour.history.retries(name)?.into_iter();
        let needless = retries.filter(|retry| retry.options == options && job.day_of(retry.due) == today);
        let settles: Vec<_> = needless.map(|retry| retry.run).collect();
        let occasion = Occasion { trigger, agenda: Some(&agenda), settles: &settles, ..Occasion::default() };
        let request = Request::Job { name: name.to_owned(), options: options.clone() };
        let view = self.queue(name, &request, occasion, |run| Errand::new(run, Task::Send(options)).asked(false))?;
        self.agendas.insert(name.to_owned(), agenda);
        Ok(view)
    }

    /// Has a job that follows changes send those committed so far, unless it is retired.
    pub(crate) fn catch_up(&self, name: &str, options: Options) -> Result<Option<watch::Receiver<Run>>> {
        let request = Request::Job { name: name.to_owned(), options: options.clone() };
        let errand = |run| Errand::new(run, Task::Send(options)).routine(true);
        let queue = || self.queue(name, &request, Occasion::default(), errand);
        (!self.harbour.retirement(name).exists()).then(queue).transpose()
    }

    pub(crate) fn repair(&self, name: &str, repair: Arc<Repair>) -> Result<watch::Receiver<Run>> {
        self.queue(name, &Request::Repair { name: name.to_owned() }, Occasion::default(), |run| {
            Errand::new(run, Task::Repair(Some(repair))).asked(false)
        })
    }

    pub(crate) fn retire(&self, name: &str) -> Result<oneshot::Receiver<Result<Vec<String>>>> {
        let (answer, answered) = oneshot::channel();
        self.find(name)?.1.order(Order::Retire(answer));
        Ok(answered)
    }

    fn queue(
        &self,
        name: &str,
        request: &Request,
        occasion: Occasion<'_>,
        errand: impl FnOnce(Run) -> Errand,
    ) -> Result<watch::Receiver<Run>> {
        let (job, courier) = self.find(name)?;
        courier.run(|| self.harbour.history.accept(request, &job.to, occasion).map(errand))
    }

    fn find(&self, name: &str) -> Result<(&Arc<Job>, &Handle)> {
        match self.entries.get(name).filter(|_| !Job::is_send(name)) {
            Some(Entry { courier, .. }) if courier.is_finished() => Err(Error::Failed(format!(
                "job {name} hit a bug in Ferry; report it with the node's log, and restart the node"
            ))),
            Some(Entry { job: Some(job), courier, .. }) => Ok((job, courier)),
            _ => Err(self.errors.get(name).map_or_else(|| self.unknown(name), |error| error.clone().into())),
        }
    }

    pub(crate) fn send(&mut self, paths: Vec<OsString>, to: Target, is_attended: bool) -> Result<watch::Receiver<Run>> {
        self.forget_finished();
        if self.entries.keys().filter(|name| Job::is_send(name)).count() >= MAX_SENDS {
            return Err(Error::Failed(format!("{MAX_SENDS} sends are already queued; wait for them, or use a job")));
        }
        Job::sent_files(paths.iter().map(PathBuf::from).collect())
            .validate()
            .map_err(|it| Error::Usage(it.to_string()))?;
        let job = Arc::new(Job::send(paths.iter().map(PathBuf::from).collect(), Targets(vec![to])));
        let run = self.harbour.history.accept(&Request::Send { paths }, &job.to, Occasion::default())?;
        let errand = Errand::new(run.clone(), Task::Send(Options::default())).asked(is_attended);
        let view = errand.subscribe();
        if let Err(error) = self.hire(run.job.clone(), Some(job), Vec::new(), vec![errand]) {
            // A restart would otherwise take up a send that was refused.
            self.harbour.history.end(&run, &Sequel { is_forgotten: true, ..Sequel::default() })?;
            return Err(error);
        }
        Ok(view)
    }

    pub(crate) fn cancel(&mut self, name: &str) -> Result<oneshot::Receiver<Result<usize>>> {
        self.forget_finished();
        let (answer, answered) = oneshot::channel();
        match self.entries.get(name) {
            Some(entry) if entry.is_spent() && !self.errors.contains_key(name) => return Err(self.unknown(name)),
            Some(entry) => entry.courier.order(Order::Cancel(answer)),
            None if self.errors.contains_key(name) => _ = answer.send(Ok(0)),
            None if Job::is_send(name) => {
                return Err(Error::Usage(format!("{name} is not under way; `ferry status` lists the sends that are")));
            }
            None => return Err(self.unknown(name)),
        }
        Ok(answered)
    }

    pub(crate) fn status(&mut self) -> Vec<JobStatus> {
        self.forget_finished();
        let statuses = self.entries.iter().map(|(name, Entry { job, courier, gauge, .. })| {
            let is_retired = self.harbour.retirement(name).exists();
            let planned = job.as_ref().filter(|_| !is_retired && !self.is_paused(name)).zip(self.agendas.get(name));
            let retries = job.as_ref().and_then(|job| self.retries(name, job).ok()).unwrap_or_default();
            let board = courier.board.lock();
            JobStatus {
                name: name.clone(),
                to: job.as_ref().map(|job| job.to.clone()),
                watch: job.as_ref().is_some_and(|job| job.looks_for_work()) && !is_retired,
                schedule: job.as_ref().filter(|_| !is_retired).and_then(|job| job.schedule()),
                next_run: planned.and_then(|(job, agenda)| agenda.next_start(&job.timing, Timestamp::now())),
                retry_at: retries.iter().filter_map(|retry| Some(job.as_ref()?.timing.admit(retry.at))).min(),
                is_paused: self.pauses.contains(name),
                held: board.hold().map(|hold| hold.to_string()),
                problem: board.problem.clone(),
                lag: job
                    .as_ref()
                    .filter(|job| {
                        job.streams() && !is_retired && self.cluster_of(job).is_none_or(|it| it.follows(name))
                    })
                    .map(|_| board.lag.seconds(Timestamp::now())),
                retained_log: gauge.as_ref().and_then(LogGauge::bytes),
                untold: job.as_ref().is_some_and(|job| job.is_continuous()).then_some(board.forgotten),
                runs: board.runs.iter().map(|run| run.borrow().clone()).filter(|run| !run.state.is_over()).collect(),
            }
        });
        let is_standing = |status: &JobStatus| status.to.is_some() && !Job::is_send(&status.name);
        statuses
            .filter(|status| {
                is_standing(status) || status.is_paused || !status.runs.is_empty() || status.problem.is_some()
            })
            .collect()
    }

    fn cluster_of(&self, job: &Job) -> Option<&Arc<Cluster>> {
        self.harbour.cluster.as_ref().filter(|_| job.is_led())
    }

    fn forget_finished(&mut self) {
        self.entries.retain(|name, entry| !(Job::is_send(name) && entry.courier.is_finished()));
    }

    fn unknown(&self, name: &str) -> Error {
        let jobs = self.entries.iter().filter(|(name, entry)| entry.job.is_some() && !Job::is_send(name));
        Error::Usage(no_such_job(name, jobs.map(|(name, _)| name.as_str())))
    }
}

impl Entry {
    fn new(job: Option<Arc<Job>>, courier: Arc<Handle>) -> Self {
        let watcher = job.as_ref().and_then(|job| job.watched()).map(|folder| {
            let courier = Arc::clone(&courier);
            AbortOnDropHandle::new(tokio::spawn(crate::watch::watch(folder, move || courier.order(Order::Look))))
        });
        let gauge = job.as_ref().and_then(|job| job.logged_source()).cloned().and_then(LogGauge::start);
        Self { job, courier, movement: None, gauge, _watcher: watcher }
    }

    /// Its file is gone, and it has left nothing behind.
    fn is_spent(&self) -> bool {
        let board = self.courier.board.lock();
        self.job.is_none() && board.problem.is_none() && board.runs.iter().all(|run| run.borrow().state.is_over())
    }

    fn redefine(&mut self, job: Option<Arc<Job>>) {
        self.courier.order(Order::Define(job.clone()));
        *self = Self::new(job, Arc::clone(&self.courier));
    }
}
