//! `ferry pause`, `resume` and `stop`, for one job or as the brake.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Jobs;
use crate::cluster::Duty;
use crate::config::Job;
use crate::courier::{Hold, Order, Stopped};
use crate::report::count;
use crate::{Error, Result};

/// Among the pauses, under a name that no job can have.
const BRAKE: &str = "*";
/// Before the name of a pause that the cluster has yet to hear of, so that no older word of its lifts that.
const UNSHARED: char = '?';
/// Only a disk that hangs keeps a courier this long.
const STOP_TIME: Duration = Duration::from_secs(10);

/// A stop that has been ordered. It takes effect whether or not anybody waits for it.
pub(crate) struct Stopping {
    job: Option<String>,
    answers: mpsc::Receiver<Result<Stopped>>,
    /// What happens next.
    outlook: Option<String>,
}

impl Jobs {
    /// Without a job, puts the brake on. Returns a summary.
    pub(crate) fn pause(&mut self, job: Option<&str>) -> Result<String> {
        let name = self.pausable(job)?;
        // A disk that is full must not keep the brake from working.
        let is_new = self.pauses.insert(name.to_owned());
        self.apply_holds(Timestamp::now());
        let summary = match job {
            Some(job) => format!("job {job} is paused; it reads and sends nothing until `ferry resume {job}`"),
            None => "the brake is on; no job reads or sends until `ferry resume --all`".to_owned(),
        };
        if is_new {
            tracing::info!("{summary}");
        }
        let unsaved = |error| Error::Failed(format!("the pause is in force, but a restart would end it: {error}"));
        let saved = self.harbour.history.set_paused(name, true).map_err(unsaved);
        self.share_pause(name, true).and_then(|everywhere| saved.map(|()| summary + everywhere))
    }

    /// Without a job, takes the brake off, and leaves alone the jobs that were paused by name. Returns a summary.
    pub(crate) fn resume(&mut self, job: Option<&str>) -> Result<String> {
        let name = self.pausable(job)?;
        self.harbour.history.set_paused(name, false)?;
        let was_paused = self.pauses.remove(name);
        self.apply_holds(Timestamp::now());

        let paused: Vec<_> = self.entries.keys().filter(|&name| self.pauses.contains(name)).cloned().collect();
        let (done, rest) = match job {
            Some(job) => (
                format!("job {job} {}", if was_paused { "is resumed" } else { "was not paused" }),
                self.hold_on(job).map(|hold| format!(", but {hold}")),
            ),
            None => (
                format!("the brake {}", if was_paused { "is off" } else { "was not on" }),
                (!paused.is_empty()).then(|| format!("; still paused by name: {}", paused.join(", "))),
            ),
        };
        let summary = done + &rest.unwrap_or_default();
        if was_paused {
            tracing::info!("{summary}");
        }
        Ok(summary + self.share_pause(name, false)?)
    }

    /// Returns what to add to the summary.
    fn share_pause(&mut self, name: &str, is_paused: bool) -> Result<&'static str> {
        let Some(cluster) = self.harbour.cluster.clone().filter(|_| self.is_shared(name)) else { return Ok("") };
        let shared = cluster.set_paused(name, is_paused);
        self.note_pause(&format!("{UNSHARED}{name}"), is_paused && shared.is_err());
        let remedy = if is_paused { "the others follow once NATS answers" } else { "repeat it once NATS answers" };
        let alone = |error| Error::Failed(format!("it is done on this node alone, and {remedy}: {error}"));
        shared.map(|()| " (on every worker)").map_err(alone)
    }

    /// Returns whether that is news.
    fn note_pause(&mut self, name: &str, is_paused: bool) -> bool {
        let is_news = if is_paused { self.pauses.insert(name.to_owned()) } else { self.pauses.remove(name) };
        if is_news && let Err(error) = self.harbour.history.set_paused(name, is_paused) {
            tracing::warn!("a restart would forget a pause or its end: {error}");
        }
        is_news
    }

    fn is_shared(&self, name: &str) -> bool {
        name == BRAKE || self.entries.get(name).and_then(|entry| entry.job.as_ref()).is_some_and(|job| job.is_led())
    }

    /// Takes in the pauses that other workers were given.
    pub(super) fn follow_cluster(&mut self) {
        let Some(cluster) = self.harbour.cluster.clone() else { return };
        // First, so that no job begins under pauses that are older than this.
        self.is_adrift = !cluster.is_in_touch();
        let unshared: Vec<_> =
            self.pauses.iter().filter_map(|name| name.strip_prefix(UNSHARED).map(str::to_owned)).collect();
        if !self.is_adrift {
            // If this fails, it stays owed.
            unshared.iter().for_each(|name| _ = self.share_pause(name, true));
        }
        for (name, is_paused, number) in cluster.pauses().into_iter().filter(|(name, ..)| !unshared.contains(name)) {
            let is_new = self.is_shared(&name) && self.shared_pauses.insert(name.clone(), number) != Some(number);
            if is_new && self.note_pause(&name, is_paused) {
                let subject = if name == BRAKE { "all jobs".to_owned() } else { format!("job {name}") };
                tracing::info!("another worker has {} {subject}", if is_paused { "paused" } else { "resumed" });
            }
        }
    }

    /// Ends the job's current run. Without a job, ends every job's and puts the brake on, so that none starts again.
    pub(crate) fn stop(&mut self, job: Option<&str>) -> Result<Stopping> {
        self.forget_finished();
        let outlook = match job {
            None => self.pause(None).map(Some),
            Some(name) => {
                self.pausable(job)?;
                let job = self.entries.get(name).and_then(|entry| entry.job.as_ref());
                let looks = job.is_some_and(|job| job.looks_for_work()) && !self.is_paused(name);
                Ok(looks.then(|| format!("it looks for new data by itself, unless you use `ferry pause {name}`")))
            }
        };
        let (answer, answers) = mpsc::channel();
        let chosen = self.entries.iter().filter(|(name, _)| job.is_none_or(|job| job == *name));
        chosen.for_each(|(_, entry)| entry.courier.order(Order::Stop(answer.clone())));
        Ok(Stopping { job: job.map(str::to_owned), answers, outlook: outlook? })
    }

    pub(crate) fn is_braked(&self) -> bool {
        self.pauses.contains(BRAKE)
    }

    /// Why the job may not work now, if that is so.
    pub(crate) fn hold_on(&self, name: &str) -> Option<Hold> {
        self.entries.get(name)?.courier.board.lock().hold()
    }

    /// By name, or by the brake.
    pub(super) fn is_paused(&self, name: &str) -> bool {
        self.is_braked() || self.pauses.contains(name)
    }

    pub(super) fn hold(&self, name: &str, job: Option<&Job>, now: Timestamp) -> Option<Hold> {
        if self.is_paused(name) {
            return Some(if self.is_braked() { Hold::Braked } else { Hold::Paused });
        }
        if job?.is_led() && self.is_adrift {
            return Some(Hold::Adrift);
        }
        let timing = &job?.timing;
        timing.window.filter(|_| !timing.is_open(now)).map(Hold::Outside)
    }

    pub(super) fn apply_holds(&self, now: Timestamp) {
        let mut duties = BTreeMap::new();
        for (name, entry) in &self.entries {
            let hold = self.hold(name, entry.job.as_deref(), now);
            entry.courier.set_hold(hold);
            duties.extend(entry.job.clone().filter(|job| job.is_led()).map(|job| (name.clone(), Duty { job, hold })));
        }
        if let Some(cluster) = &self.harbour.cluster {
            cluster.assign(duties);
        }
    }

    /// A job whose file is broken or gone may still have something spooled, or be about to come back.
    fn pausable<'a>(&self, job: Option<&'a str>) -> Result<&'a str> {
        let Some(name) = job else { return Ok(BRAKE) };
        let is_known = self.entries.contains_key(name) || self.errors.contains_key(name) || self.pauses.contains(name);
        if is_known && name != BRAKE { Ok(name) } else { Err(self.unknown(name)) }
    }
}

impl Stopping {
    /// Blocks until the runs have ended. Returns a summary.
    pub(crate) fn wait(self) -> Result<String> {
        let (deadline, mut all) = (Instant::now() + STOP_TIME, Stopped::default());
        loop {
            match self.answers.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(stopped) => {
                    let Stopped { runs, retries, spared } = stopped?;
                    all =
                        Stopped { runs: all.runs + runs, retries: all.retries + retries, spared: all.spared + spared };
                }
                Err(RecvTimeoutError::Disconnected) => return Ok(self.summary(all)),
                Err(RecvTimeoutError::Timeout) => {
                    return Err(Error::Failed("the stop is ordered, but not done yet; watch `ferry status`".into()));
                }
            }
        }
    }

    fn summary(self, Stopped { runs, retries, spared }: Stopped) -> String {
        let of = self.job.map(|job| format!(" of {job}")).unwrap_or_default();
        let parts = [
            (runs > 0).then(|| format!("stopped {}{of}; what was already applied stays", count(runs as u64, "run"))),
            (runs + spared == 0).then(|| format!("no run{of} is under way")),
            (spared > 0).then(|| {
                let spared = count(spared as u64, "run");
                format!("kept {spared}{of}, all spooled, since taking appended rows back could double them")
            }),
            (retries > 0).then(|| "what had failed is not tried again".to_owned()),
            self.outlook,
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}
