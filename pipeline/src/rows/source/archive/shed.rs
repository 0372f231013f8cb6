//! Works through the lots that are confirmed, one transaction at a time, and gives way to the application.

use std::time::{Duration, Instant};

use super::books::{Books, Outcome, total};
use super::erase::{Attempt, Eraser, Fates};
use super::ledger::{Due, Fate, Ledger};
use super::replicas::Replicas;
use super::roster::{label, rosters};
use super::safety::Inspector;
use super::{Cancellers, cut_off};
use crate::rows::config::SourceConfig;
use crate::rows::editor::Access;
use crate::{ErrorKind, Remark, Result, Shed};

const PAUSE: Duration = Duration::from_secs(1);
/// After so many lock timeouts or lost connections in a row, the caller hears of it.
const MAX_SETBACKS: u32 = 30;
/// A foreign key may be added at any time, so a plan serves this long. One that was slow to make serves longer.
const PLAN_LIFE: Duration = Duration::from_secs(2);

pub(super) struct Shedder {
    config: SourceConfig,
    cancellers: Cancellers,
    replicas: Replicas,
    /// With the time at which its plan expires.
    eraser: Option<(Eraser, Instant)>,
    /// How many entries to try at once. It shrinks until a record that the database refuses is alone.
    stride: usize,
    setbacks: u32,
}

impl Shedder {
    pub(super) fn new(config: SourceConfig, cancellers: Cancellers) -> Self {
        let replicas = Replicas::new(&config.archiving);
        Self { config, cancellers, replicas, eraser: None, stride: usize::MAX, setbacks: 0 }
    }

    pub(super) fn shed(&mut self, ledger: &Ledger, books: &mut Books) -> Result<Shed> {
        let Some(due) = ledger.due()? else {
            self.disconnect();
            return Ok(Shed::Done);
        };
        if !due.lot.entries.is_empty()
            && let Some(why) = self.replicas.hindrance()
        {
            return Ok(Shed::Wait(PAUSE, why));
        }
        let outcome = self.work(due, ledger, books).inspect_err(|_| self.disconnect());
        let setbacks = std::mem::take(&mut self.setbacks);
        match outcome {
            Err(error) if error.kind == ErrorKind::Unavailable && setbacks < MAX_SETBACKS => {
                self.setbacks = setbacks + 1;
                Ok(Shed::Wait(PAUSE, error.cause))
            }
            outcome => outcome.map(Shed::Rows),
        }
    }

    /// Settles a delete that was interrupted as it committed, if there is one. It deletes nothing.
    pub(super) fn recover(&mut self, ledger: &Ledger, books: &mut Books) -> Result<()> {
        let due = ledger.due()?.filter(|due| !due.doomed.is_empty());
        let outcome = due.map_or(Ok(0), |due| self.work(due, ledger, books));
        self.disconnect();
        outcome.map(drop)
    }

    pub(super) fn disconnect(&mut self) {
        (self.eraser, self.cancellers.lock().deleting) = (None, None);
        self.replicas.disconnect();
    }

    /// Returns how many rows it went through.
    fn work(&mut self, due: Due, ledger: &Ledger, books: &mut Books) -> Result<u64> {
        let (lot, mut rows) = (&due.lot, 0);
        let mut fates = if lot.entries.is_empty() { Vec::new() } else { self.decide(&due, ledger, books)? };
        if self.config.changes_hands {
            // The node before this one may have deleted them, and its marks are lost.
            fates.iter_mut().flatten().filter(|fate| **fate == Fate::Vanished).for_each(|fate| *fate = Fate::Deleted);
        }
        let sum = |wanted: [Fate; 2]| {
            let entries =
                lot.entries.iter().zip(&fates).filter(|(_, fate)| fate.is_some_and(|it| wanted.contains(&it)));
            total(lot.tables.len(), entries.map(|(entry, _)| entry))
        };
        let (deleted, kept) = (sum([Fate::Deleted, Fate::Vanished]), sum([Fate::Outdated, Fate::Refused]));
        let (tables, copied) = (lot.tables.clone(), lot.copied.clone());
        ledger.settle(due, &fates)?;

        books.book(&tables, Outcome::Kept, &copied);
        for (outcome, counts) in [(Outcome::Deleted, deleted), (Outcome::Kept, kept)] {
            books.book(&tables, outcome, &counts);
            rows += counts.iter().sum::<u64>();
        }
        if fates.contains(&Some(Fate::Outdated)) {
            books.remark(Remark::Outdated);
        }
        Ok(rows)
    }

    fn decide(&mut self, due: &Due, ledger: &Ledger, books: &mut Books) -> Result<Fates> {
        let (count, stride) = (due.lot.entries.len(), self.stride);
        let Some(eraser) = self.eraser_for(due)? else {
            let fate = |at| if due.doomed.binary_search(&at).is_ok() { Fate::Deleted } else { Fate::Outdated };
            return Ok((0..count).map(|at| Some(fate(at))).collect());
        };
        if !due.doomed.is_empty() {
            return eraser.recover(due);
        }
        // From the end, since a row that refers to another of its table is usually the later one.
        let (tried, mut fates) = (stride.min(count), vec![None; count]);
        match eraser.attempt(ledger, due, count - tried..count)? {
            Attempt::Done(done) => (fates, self.stride) = (done, stride.saturating_mul(2)),
            Attempt::Undone(..) if tried > 1 => self.stride = tried / 2,
            Attempt::Undone(fate, cause) => {
                fates[count - 1] = Some(fate);
                if let Some(cause) = cause {
                    let root = &eraser.lineage.family.root;
                    books.remark(Remark::Note(format!("some units of table {root} stay in the source, since {cause}")));
                }
            }
        }
        Ok(fates)
    }

    /// `None` if the job or its tables are no longer what they were when the lot was sent.
    fn eraser_for(&mut self, due: &Due) -> Result<Option<&mut Eraser>> {
        let (root, began) = (&due.lot.keyspace.root, Instant::now());
        if self.config.archiving.only_copies {
            return Ok(None);
        }
        if !self.eraser.as_ref().is_some_and(|(it, expiry)| it.lineage.keyspace.root == *root && began < *expiry) {
            let mut editor = match self.eraser.take() {
                Some((eraser, _)) => eraser.editor,
                None => self.config.database.connector().editor(Access::Write)?,
            };
            self.cancellers.lock().deleting = Some(editor.canceller());
            let (namespace, rosters) = (editor.namespace(), rosters(&self.config, editor.as_mut(), &mut Vec::new())?);
            let Some(roster) = rosters.iter().find(|it| label(&namespace, &it.family.root) == *root) else {
                return Ok(None);
            };
            let lineage = Inspector::new(&self.config, editor.as_mut())?.plan(editor.as_mut(), roster)?;
            self.eraser = Some((Eraser { editor, lineage }, began + PLAN_LIFE.max(10 * began.elapsed())));
        }
        let (eraser, _) = self.eraser.as_mut().ok_or_else(cut_off)?;
        Ok(Some(eraser).filter(|eraser| eraser.lineage.fingerprint == due.lot.fingerprint))
    }
}
