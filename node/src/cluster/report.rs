//! How far a shard has come, and the sum of a run's shards.

use ferry_pipeline::Tally;
use serde::{Deserialize, Serialize};

use crate::report::{Run, State, TableAccount, TableProgress, add_note};

const MAX_TABLES: usize = 200;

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

impl Run {
    /// Shows the progress that others make on its behalf. The error is left to whoever ends the run.
    pub(crate) fn take_progress(&mut self, report: &Report) {
        let Report { expected, read, staged, tables, accounts, notes, waiting, refusal, .. } = report.clone();
        (self.expected, self.read, self.staged, self.refusal) = (expected, read, staged, refusal);
        (self.tables, self.accounts, self.notes) = (tables, accounts, notes);
        if !self.is_held {
            self.waiting = waiting;
        }
        if self.state == State::Reading && self.actions.before.is_empty() {
            self.subject = self.tables.iter().find(|table| !table.is_read).map(|table| table.table.clone());
        }
    }
}

impl Report {
    pub(crate) fn of(run: Run) -> Self {
        let Run { expected, read, staged, tables, accounts, notes, waiting, refusal, error, .. } = run;
        let must_go_on = refusal.is_some() && !run.is_data_refused;
        Self { expected, read, staged, tables, accounts, notes, waiting, refusal, must_go_on, error }
    }

    pub(super) fn failure(error: String) -> Self {
        Self { error: Some(error), ..Self::default() }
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
                Some(sum) => *sum += account,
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
        add_note(&mut self.notes, note);
    }
}
