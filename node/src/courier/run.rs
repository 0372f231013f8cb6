//! One run that has not ended, and what is shown of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_pipeline::rows::{Estimate, Repair};
use ferry_pipeline::{Item, Tally};
use jiff::Timestamp;
use tokio::sync::watch;

use super::Attempt;
use super::act::Performance;
use super::stopwatch::Stopwatch;
use crate::config::{Options, Targets};
use crate::report::{Run, State, TableProgress, add_note};

const MAX_TABLES: usize = 200;

/// What a run is to send.
#[derive(Clone)]
pub(crate) enum Task {
    Send(Options),
    /// `None` after a restart, which forgets what the comparison found.
    Repair(Option<Arc<Repair>>),
}

pub(crate) struct Errand {
    pub(super) id: u64,
    pub(super) task: Task,
    /// One of the many small runs of a job that follows changes. Only its failure is worth a record.
    pub(super) is_routine: bool,
    /// Somebody is waiting for this `ferry send`, so a mistyped target should leave nothing behind.
    pub(super) is_attended: bool,
    /// It is one attempt at a shard, and the run that it is part of goes on record instead.
    pub(super) is_shard: bool,
    /// Another node leads the cluster's run that it stands for.
    pub(super) is_onlooker: bool,
    /// Of a run that was asked for with `--shard`.
    pub(super) attempt: Option<Attempt>,
    /// When an operator asked for the run, until the courier has acted on that.
    pub(super) asked: Option<Instant>,
    /// If it fails, it is in a way that another try may mend.
    pub(super) may_retry: bool,
    pub(super) clock: Stopwatch,
    /// It is applied, and only its `after_run` is left.
    pub(super) is_delivered: bool,
    pub(super) performance: Option<Performance>,
    /// For an archive: some of what it sent has changed since, and was not deleted.
    pub(super) is_outdated: bool,
    /// How many passes have followed for that, and how many messages were spooled before the last of them.
    pub(super) extra_passes: u32,
    pub(super) next_pass_from: Option<u64>,
    /// The rows of the loads that have ended, by table.
    loaded: BTreeMap<String, u64>,
    view: watch::Sender<Run>,
}

impl Errand {
    /// A run that was not asked for just now: one found after a restart, or begun by a watch.
    pub(crate) fn new(run: Run, task: Task) -> Self {
        Self {
            id: run.id,
            task,
            is_routine: false,
            is_attended: false,
            is_shard: false,
            is_onlooker: false,
            attempt: None,
            asked: None,
            may_retry: false,
            clock: Stopwatch::default(),
            is_delivered: false,
            performance: None,
            is_outdated: run.accounts.iter().any(|account| account.kept > 0),
            extra_passes: 0,
            next_pass_from: None,
            loaded: BTreeMap::new(),
            view: watch::Sender::new(run),
        }
    }

    pub(crate) fn asked(self, is_attended: bool) -> Self {
        Self { asked: Some(Instant::now()), is_attended, ..self }
    }

    pub(crate) fn having_spent(self, spent: Duration) -> Self {
        Self { clock: Stopwatch::stopped_at(spent), ..self }
    }

    pub(crate) fn routine(self, is_routine: bool) -> Self {
        Self { is_routine, ..self }
    }

    pub(super) fn options(&self) -> Option<&Options> {
        if let Task::Send(options) = &self.task { Some(options) } else { None }
    }

    pub(super) fn reloads_all(&self) -> bool {
        self.options().is_some_and(|options| options.reload && options.tables.is_empty())
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Run> {
        self.view.subscribe()
    }

    pub(super) fn view(&self) -> Run {
        self.view.borrow().clone()
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut Run)) {
        self.view.send_modify(change);
    }

    pub(super) fn note(&self, note: String) {
        self.change(|run| {
            // A scheduled run's are logged when it ends, if it is worth a record.
            if add_note(&mut run.notes, &note) && !run.trigger.is_scheduled() {
                tracing::info!("job {}: {note}", run.job);
            }
        });
    }

    pub(super) fn state(&self) -> State {
        self.view.borrow().state
    }

    pub(super) fn expects_after(&self) -> bool {
        self.view.borrow().actions.expects_after
    }

    pub(super) fn has_begun(&self) -> bool {
        self.state() > State::Queued || self.view.borrow().began.is_some()
    }

    pub(super) fn is_scheduled(&self) -> bool {
        self.view.borrow().trigger.is_scheduled()
    }

    pub(super) fn begin(&mut self) {
        self.clock.set_running(true);
        self.change(|run| {
            (run.state, run.waiting, run.is_held) = (State::Reading, None, false);
            run.began.get_or_insert_with(Timestamp::now);
        });
    }

    pub(super) fn requeue(&mut self, to: &Targets) {
        self.clock.reset();
        self.loaded.clear();
        self.next_pass_from = None;
        self.change(|run| {
            (run.state, run.to, run.read, run.staged) = (State::Queued, to.clone(), Tally::default(), Tally::default());
            (run.began, run.waiting, run.refusal, run.error) = (None, None, None, None);
            run.tables.clear();
            // What was deleted stays so, and the rest is read again.
            run.accounts.iter_mut().for_each(|account| (account.read, account.rejected) = (account.written, 0));
        });
    }

    pub(super) fn expect(&self, estimates: &[Estimate]) {
        let mut rows = BTreeMap::<_, u64>::new();
        estimates.iter().for_each(|estimate| *rows.entry(estimate.subject()).or_default() += estimate.rows);
        self.change(|run| {
            for table in estimates.iter().map(Estimate::subject).take(MAX_TABLES) {
                progress(&mut run.tables, &table).expected = rows.get(&table).copied().filter(|&rows| rows > 0);
            }
        });
    }

    /// A batch of `table` has been read. `finished` has the load that it ends, if it does.
    pub(super) fn count(&mut self, table: &str, rows: u64, finished: &[Item]) {
        // A load that was interrupted may have begun again, so only its end gives the true count.
        let total = finished.iter().filter_map(|item| item.rows).next().map(|rows| {
            let loaded = self.loaded.entry(table.to_owned()).or_default();
            *loaded += rows;
            *loaded
        });
        self.change(|run| {
            let progress = progress(&mut run.tables, table);
            (progress.rows, progress.is_read) = (total.unwrap_or(progress.rows + rows), total.is_some());
        });
    }

    /// The run as it is if it ends now. An `error`, or one that it already has, makes it a failure.
    pub(super) fn outcome(&self, state: State, error: Option<String>) -> Run {
        let before = self.view();
        let error = error.or(before.error);
        Run {
            state: if state.is_success() && error.is_some() { State::Failed } else { state },
            staged: if state.is_success() { before.read } else { before.staged },
            ended: Some(Timestamp::now()),
            subject: None,
            waiting: None,
            is_held: false,
            refusal: None,
            error,
            ..before
        }
    }
}

/// The entry for `table`. If there are too many, a new one takes the place of the oldest.
fn progress<'a>(tables: &'a mut Vec<TableProgress>, table: &str) -> &'a mut TableProgress {
    let at = tables.iter().position(|it| it.table == table).unwrap_or_else(|| {
        tables.drain(..tables.len().saturating_sub(MAX_TABLES - 1));
        tables.push(TableProgress { table: table.to_owned(), ..TableProgress::default() });
        tables.len() - 1
    });
    &mut tables[at]
}
