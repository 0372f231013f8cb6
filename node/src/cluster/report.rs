//! How far a shard has come, and the sum of a run's shards.

use ferry_pipeline::Tally;
use serde::{Deserialize, Serialize};

use crate::report::{Run, State, TableAccount, TableProgress};

const MAX_TABLES: usize = 200;
const MAX_NOTES: usize = 20;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Report {
    pub(super) expected: Tally,
    pub(super) read: Tally,
    pub(super) staged: Tally,
    pub(super) tables: Vec<TableProgress>,
    pub(super) accounts: Vec<TableAccount>,
    pub(super) notes: Vec<String>,
    pub(super) waiting: Option<String>,
    pub(super) refusal: Option<String>,
    /// Something is refused for a reason that a new run would not mend, or that forbids one.
    pub(super) must_go_on: bool,
    pub(crate) error: Option<String>,
}

impl Report {
    pub(super) fn of(run: Run) -> Self {
        let Run { expected, read, staged, tables, accounts, notes, waiting, refusal, error, .. } = run;
        let must_go_on = refusal.is_some() && !run.is_data_refused;
        Self { expected, read, staged, tables, accounts, notes, waiting, refusal, must_go_on, error }
    }

    pub(super) fn failure(error: String) -> Self {
        Self { error: Some(error), ..Self::default() }
    }

    /// Its error is left to whoever ends the run, and why it waits to the run's own holds.
    pub(crate) fn show_in(&self, run: &mut Run) {
        let Self { expected, read, staged, tables, accounts, notes, waiting, refusal, .. } = self.clone();
        (run.expected, run.read, run.staged, run.refusal) = (expected, read, staged, refusal);
        (run.tables, run.accounts, run.notes) = (tables, accounts, notes);
        if !run.is_held {
            run.waiting = waiting;
        }
        if run.state == State::Reading && run.actions.before.is_empty() {
            run.subject = run.tables.iter().find(|table| !table.is_read).map(|table| table.table.clone());
        }
    }

    /// A table counts once, however many shards have rows of it.
    pub(super) fn add(&mut self, shard: &Self, worker: &str) {
        self.expected += Tally { tables: 0, ..shard.expected };
        self.read += shard.read;
        self.staged += shard.staged;
        for table in &shard.tables {
            match self.tables.iter_mut().find(|it| it.table == table.table) {
                Some(sum) => {
                    sum.rows += table.rows;
                    sum.expected = sum.expected.into_iter().chain(table.expected).reduce(u64::saturating_add);
                    sum.is_read |= table.is_read;
                }
                None => self.tables.extend(Some(table.clone()).filter(|_| self.tables.len() < MAX_TABLES)),
            }
        }
        if self.tables.len() < MAX_TABLES {
            self.read.tables = self.read.tables.min(self.tables.len() as u64);
        }
        self.staged.tables = self.staged.tables.min(self.read.tables);
        for account in &shard.accounts {
            match self.accounts.iter_mut().find(|it| it.table == account.table) {
                Some(sum) => {
                    sum.read += account.read;
                    sum.written += account.written;
                    sum.rejected += account.rejected;
                    sum.deleted += account.deleted;
                    sum.kept += account.kept;
                }
                None => self.accounts.push(account.clone()),
            }
        }
        shard.notes.iter().for_each(|note| self.note(note));
        let on_worker = |text: &Option<String>| text.as_ref().map(|text| format!("on {worker}: {text}"));
        self.waiting = self.waiting.take().or_else(|| on_worker(&shard.waiting));
        self.refusal = self.refusal.take().or_else(|| shard.refusal.clone());
        self.must_go_on |= shard.must_go_on;
        self.error = self.error.take().or_else(|| on_worker(&shard.error));
    }

    pub(super) fn note(&mut self, note: &str) {
        if self.notes.len() < MAX_NOTES && !self.notes.iter().any(|it| it == note) {
            self.notes.push(note.to_owned());
        }
    }
}
