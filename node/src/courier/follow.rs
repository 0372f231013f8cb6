//! Acting on receipts: confirming the source, ending runs, and telling of refusals.

use std::sync::Arc;
use std::time::Duration;

use ferry_pipeline::{Remark, Source};
use ferry_protocol::wire::{Reason, Refusal};
use ferry_transport::Outgoing;

use super::one_way::lost_on_the_way;
use super::passage::{Passage, Situation};
use super::place::{Place, Start};
use super::{Courier, Errand, Term};
use crate::Result;
use crate::config::Target;
use crate::report::State;

/// How long a destination has to withdraw an old refusal, before a new run is told of it.
const GRACE: Duration = Duration::from_secs(3);

impl Courier {
    /// Returns how soon to call it again, if no news comes.
    pub(super) fn follow(&mut self) -> Result<Option<Duration>> {
        let Some(situation) = self.passage.as_ref().map(|passage| passage.situation()) else {
            self.errands.iter_mut().for_each(|errand| errand.asked = None);
            return Ok(None);
        };
        let [spooled, staged, applied] = [&situation.spooled, &situation.staged, &situation.applied].map(Place::of);
        let (spooled, staged, applied) = (spooled?, staged?, applied?);
        for errand in &self.errands {
            errand.change(|run| {
                run.is_unconfirmed = situation.is_presumed;
                if spooled.is_past(run.id) {
                    run.state = State::Spooled;
                }
                if run.id <= staged.run {
                    run.staged = if run.id == staged.run { staged.tally } else { run.read };
                }
            });
        }
        self.confirm(&situation, &applied)?;

        match (&situation.breach, &situation.refusal) {
            (Some((end, breach, had)), _) => self.mend_breach(end, breach, *had),
            (None, Some((to, gap))) if gap.reason == Reason::GAP => {
                let cause = if situation.is_in_doubt() { lost_on_the_way(&to.node) } else { gap.to_string() };
                self.mend_gap(&cause, None)
            }
            (None, Some((to, refusal))) => self.handle_refusal(to, refusal),
            (None, None) => {
                for errand in &mut self.errands {
                    errand.asked = None;
                    errand.change(|run| run.refusal = None);
                }
                self.withdraw_refusal();
                Ok(None)
            }
        }
    }

    /// Tells the history and the source what is now applied, and only then ends the runs that this completes.
    fn confirm(&mut self, situation: &Situation, applied: &Place) -> Result<()> {
        let jobs =
            [self.reading.as_ref().map(|it| &it.job), self.source.as_ref().map(|(job, _)| job), self.job.as_ref()];
        if situation.is_presumed && jobs.into_iter().flatten().any(|job| job.needs_receipts()) {
            return Ok(());
        }
        let messages = situation.applied_messages;
        self.board.lock().lag.handle_applied(messages);
        // Telling may cost a sync, which is too much for each unit of a stream.
        let is_mid_streak = self.reading.as_ref().is_some_and(|it| it.streak.is_some() && it.has_written)
            && !self.errands.iter().any(|errand| applied.is_past(errand.id));
        let may_tell_source = self.board.lock().hold().is_none() && !self.porter.is_busy() && !is_mid_streak;
        let has_news =
            |passage: &&Passage| passage.confirmed != Some(messages) || (passage.owes_source && may_tell_source);
        let Some(passage) = self.passage.as_ref().filter(has_news) else { return Ok(()) };
        passage.stamp(&self.harbour, messages)?;
        self.blame_rejects(situation, applied, passage.confirmed);

        // What a gathered shard has sent is not visible yet.
        let is_early = messages > 0 && self.term.as_ref().is_some_and(Term::is_gathered);
        let is_told = may_tell_source && (is_early || self.tell_source(applied, situation.is_in_doubt())?);
        let state = if situation.is_presumed { State::Sent } else { State::Applied };
        self.end_runs(|errand| applied.is_past(errand.id), state, None)?;
        self.passage
            .iter_mut()
            .for_each(|passage| (passage.confirmed, passage.owes_source) = (Some(messages), !is_told));
        if messages > 0 {
            self.leap = 1;
        }
        Ok(())
    }

    /// Returns false if it gave up waiting for the source.
    fn tell_source(&mut self, applied: &Place, is_in_doubt: bool) -> Result<bool> {
        // Not another version of the job than is being read, or that pass would be cut off.
        let open = self.reading.as_ref().map(|reading| &reading.job).or(self.source.as_ref().map(|(job, _)| job));
        let job = open.or(self.job.as_ref()).map(Arc::clone);
        let job = job.filter(|job| job.fingerprint(&self.harbour.folder).source == applied.fingerprint.source);
        let job = job.filter(|job| !(is_in_doubt && job.needs_receipts()));
        // An archive is told by its run, as that deletes.
        let Some(job) = job.filter(|job| !applied.cursor.is_empty() && !job.archives()) else { return Ok(true) };

        self.keep_before_confirming()?;
        let cursor = applied.cursor.clone();
        let confirm = move |source: &mut dyn Source| source.confirm(&cursor).map(|()| source.take_remarks());
        let remarks = match self.take_source(&job).and_then(|source| self.attend(source, false, confirm)) {
            Ok(Some((source, remarks))) => {
                self.source = Some((job, source));
                remarks
            }
            Ok(None) => return self.suspend().map(|()| false),
            Err(error) => self.suspend().map(|()| Err(error))?,
        };
        remarks.unwrap_or_else(|error| vec![Remark::Missed(error)]).into_iter().for_each(|remark| self.heed(remark));
        Ok(true)
    }

    fn heed(&mut self, remark: Remark) {
        match (remark, self.errands.front()) {
            (Remark::LookAgain(delay), _) => self.look_in(delay),
            (Remark::Outdated, _) => self.errands.front_mut().into_iter().for_each(|it| it.is_outdated = true),
            (Remark::Note(note), Some(errand)) => errand.note(note),
            (Remark::Note(note), None) => tracing::info!("job {}: {note}", self.name),
            (Remark::Missed(error), Some(errand)) => {
                errand.change(|run| _ = run.error.get_or_insert(error.to_string()))
            }
            (Remark::Missed(error), None) => self.complain(&error.to_string()),
        }
    }

    /// A run that lost rows to a quarantine is no success. A receipt tells only of the latest such rows, so where one
    /// receipt ends several runs, all of them are blamed.
    fn blame_rejects(&self, situation: &Situation, applied: &Place, confirmed: Option<u64>) {
        let Some(first) = self.errands.front() else { return };
        let since = confirmed.unwrap_or(match first.id.cmp(&applied.run) {
            std::cmp::Ordering::Less => 0,
            std::cmp::Ordering::Equal => applied.began,
            std::cmp::Ordering::Greater => situation.applied.mark.messages,
        });
        for (_, summary) in situation.rejects.iter().filter(|(at, _)| (since..situation.applied_messages).contains(at))
        {
            let blamed = self.errands.iter().filter(|errand| errand.id <= applied.run.max(first.id));
            blamed.for_each(|errand| errand.change(|run| run.error = Some(summary.clone())));
        }
    }

    fn handle_refusal(&mut self, to: &Target, refusal: &Refusal) -> Result<Option<Duration>> {
        let is_passing = refusal.reason == Reason::UNAVAILABLE;
        let text = format!("{to} {}: {refusal}", if is_passing { "is not ready" } else { "refused it" });

        if refusal.reason.discards() && self.errands.iter().any(|errand| errand.is_attended) {
            self.hang_up()?;
            return self.end_runs(|_| true, State::Failed, Some(text)).map(|_| Some(Duration::ZERO));
        }
        // The fault may lie in what was read, so a new run reads it again instead of queuing behind it.
        let is_about_data =
            ![Reason::UNAVAILABLE, Reason::DISK_FULL, Reason::CIPHER, Reason::FOLLOW_UP, Reason::MIDWAY]
                .contains(&refusal.reason);
        if let Some(newest) = self.errands.iter().rfind(|errand| is_about_data && errand.asked.is_some()) {
            // An earlier run that read something else, such as another day, is read again too.
            let covered = self.errands.iter().filter(|it| it.id < newest.id && self.makes_up_for(newest, it));
            let (id, covered): (_, Vec<_>) = (newest.id, covered.map(|errand| errand.id).collect());
            self.errands.iter_mut().for_each(|errand| errand.asked = None);
            let error = format!("{text} (run {id} takes its place)");
            self.end_runs(|errand| covered.contains(&errand.id), State::Failed, Some(error))?;
            return self.restart(Start::Resync).map(|()| Some(Duration::ZERO));
        }

        for errand in &mut self.errands {
            errand.asked.take_if(|asked| asked.elapsed() >= GRACE);
            errand.change(|run| match (is_passing, errand.asked) {
                (true, _) => (run.waiting, run.refusal) = (Some(text.clone()), None),
                (false, Some(_)) => {}
                (false, None) => (run.refusal, run.is_data_refused) = (Some(text.clone()), is_about_data),
            });
        }
        let is_in_grace = self.errands.iter().any(|errand| errand.asked.is_some());
        if is_in_grace {
            self.passage.iter().flat_map(|passage| passage.streams()).for_each(Outgoing::ask_again);
        }
        self.complain(&text);
        self.passage.iter_mut().for_each(|passage| passage.refusal = Some(text.clone()));
        Ok(is_in_grace.then_some(GRACE / 4))
    }

    /// Whether the run `newer` reads all that `older` would.
    fn makes_up_for(&self, newer: &Errand, older: &Errand) -> bool {
        let Some(job) = &self.job else { return newer.options() == older.options() };
        let is_same_day = job.day_of(newer.view().as_of()) == job.day_of(older.view().as_of());
        job.sends_everything()
            || match (newer.options(), older.options()) {
                (Some(new), Some(old)) => new.includes(old) && (is_same_day || job.reads_on_from_cursor()),
                (new, old) => new == old,
            }
    }

    fn withdraw_refusal(&mut self) {
        let Some(text) = self.passage.as_mut().and_then(|passage| passage.refusal.take()) else { return };
        self.board.lock().problem.take_if(|problem| *problem == text);
        self.errands.iter().for_each(|errand| errand.change(|run| _ = run.waiting.take_if(|why| *why == text)));
    }
}
