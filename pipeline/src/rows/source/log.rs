//! Mode `trigger`: the log table in which triggers leave the keys of changed rows.
//!
//! Entries commit out of the order of their ids, so ids are no cursor. Instead each pass claims the committed entries
//! for a new *round*, and one that commits late falls into a later round. A pass then sends the present state of every
//! key logged after its cursor's round, so reading an entry twice does no harm.

use std::collections::HashMap;

use super::collector::Collector;
use super::plan::Planned;
use crate::rows::arrays::Layout;
use crate::rows::config::SourceConfig;
use crate::rows::reader::{Capture, Reader, Scan};
use crate::rows::schema::{Name, Table};
use crate::rows::value::Value;
use crate::{Result, hash};

pub(super) struct Log {
    pub capture: Box<dyn Capture>,
    prefix: String,
    changes_hands: bool,
}

/// Kept in the log itself, negated, so that whatever empties or restores the log shows in them.
#[derive(Clone, Copy)]
pub(super) struct Rounds {
    pub claimed: i64,
    pub pruned: i64,
    /// The ids of the two rows.
    ids: [i64; 2],
}

impl Log {
    pub(super) fn connect(config: &SourceConfig) -> Result<Self> {
        let prefix = format!("_ferry_{}", hash::hex(config.owner.as_bytes(), 16));
        Ok(Self { capture: config.database.connector().capture(&prefix)?, prefix, changes_hands: config.changes_hands })
    }

    pub(super) fn tag(&self, table: &Table) -> String {
        tag(&self.prefix, table)
    }

    /// `None` if the log was never made, or was dropped or emptied.
    pub(super) fn rounds(&mut self) -> Result<Option<Rounds>> {
        if !self.capture.has_log()? {
            return Ok(None);
        }
        let sql = format!("SELECT id, -round FROM {} WHERE round <= 0 ORDER BY tag", self.capture.log());
        Ok(match self.capture.integers(&sql)?.concat()[..] {
            [first, claimed, second, pruned] => Some(Rounds { claimed, pruned, ids: [first, second] }),
            _ => None,
        })
    }

    /// Marks the log as if all up to `round` had been read and pruned.
    pub(super) fn reset(&mut self, round: i64) -> Result<()> {
        let (log, mark) = (self.capture.log(), -round);
        self.capture.execute(&format!("DELETE FROM {log} WHERE round <= 0"))?;
        let insert = |tag| self.capture.execute(&format!("INSERT INTO {log} (tag, round) VALUES ('{tag}', {mark})"));
        ["claimed", "pruned"].into_iter().try_for_each(insert)
    }

    pub(super) fn has_entries_after(&mut self, round: i64) -> Result<bool> {
        let log = self.capture.log();
        let any = |condition: &str| format!("EXISTS (SELECT 1 FROM {log} WHERE {condition})");
        // Some engines select nothing without a table, so it is asked of the marks.
        let sql = format!(
            "SELECT CASE WHEN {} OR {} THEN 1 ELSE 0 END FROM {log} WHERE round <= 0",
            any("round IS NULL"),
            any(&format!("round > {round}"))
        );
        Ok(self.capture.integers(&sql)?.concat().contains(&1))
    }

    /// Returns the new round.
    pub(super) fn claim(&mut self, rounds: Rounds) -> Result<i64> {
        let (mut round, mut condition) = (rounds.claimed + 1, "round IS NULL".to_owned());
        // A node that froze here must not wake to file new entries under a round that its successor has read. So no
        // two choose the same round, and only the latest can be given.
        if self.changes_hands {
            round = round.max(jiff::Timestamp::now().as_millisecond());
            let (log, id) = (self.capture.log(), rounds.ids[0]);
            condition +=
                &format!(" AND EXISTS (SELECT 1 FROM {log} mark WHERE mark.id = {id} AND mark.round = {})", -round);
        }
        self.mark(rounds.ids[0], round)?;
        self.capture.claim(round, &condition).map(|()| round)
    }

    pub(super) fn prune(&mut self, round: i64) -> Result<()> {
        match self.rounds()? {
            Some(rounds) if (rounds.pruned..=rounds.claimed).contains(&round) => {
                self.mark(rounds.ids[1], round)?;
                self.capture.prune(round)
            }
            _ => Ok(()),
        }
    }

    fn mark(&mut self, id: i64, round: i64) -> Result<()> {
        let (log, mark) = (self.capture.log(), -round);
        self.capture.execute(&format!("UPDATE {log} SET round = {mark} WHERE id = {id} AND round >= {mark}"))
    }

    /// What the reader's snapshot has in the log after `round`. Entries not yet claimed count too, so that the
    /// destination gets every table as of that one moment.
    pub(super) fn changes(&self, reader: &mut dyn Reader, round: i64) -> Result<Changes> {
        let (log, unread) = (self.capture.log(), format!("(round IS NULL OR round > {round})"));
        let sql = format!("SELECT tag, max(whole) FROM {log} WHERE {unread} GROUP BY tag");
        let (name, mut tags) = (Name { schema: None, table: log.clone() }, HashMap::new());
        reader.query(&name, &sql, &[Layout::Text, Layout::Int], &mut |row| {
            if let [Value::Text(tag), whole] = *row {
                tags.insert(tag.to_owned(), whole == Value::Int(1));
            }
            Ok(())
        })?;
        Ok(Changes { prefix: self.prefix.clone(), log, unread, tags })
    }
}

pub(super) struct Changes {
    prefix: String,
    log: String,
    unread: String,
    /// Of each table that changed: whether it must be copied whole.
    pub tags: HashMap<String, bool>,
}

impl Changes {
    pub(super) fn tag(&self, planned: &Planned) -> String {
        tag(&self.prefix, &planned.table)
    }

    pub(super) fn touches(&self, planned: &Planned) -> bool {
        self.tags.contains_key(&self.tag(planned))
    }

    pub(super) fn is_whole(&self, planned: &Planned) -> bool {
        self.tags.get(&self.tag(planned)) == Some(&true)
    }

    /// Deletions come first, for a destination that takes two keys of the source's for the same.
    pub(super) fn read(&self, reader: &mut dyn Reader, planned: &Planned, out: &mut Collector<'_>) -> Result<()> {
        let tag = self.tag(planned);
        if !self.tags.contains_key(&tag) {
            return Ok(());
        }
        let (table, dialect, Scan { from, condition: filter, .. }) = (&planned.table, reader.dialect(), planned.scan());
        let keys = reader.logged_keys(&self.log, table, &format!("tag = '{tag}' AND {}", self.unread))?;
        let stored = |name: &str| dialect.column(&table.name, name);
        let alias = dialect.quote("_ferry_keys");
        let (keys, logged) = (format!("({keys}) {alias}"), |name: &str| format!("{alias}.{}", dialect.quote(name)));

        let same = table.key_columns().map(|it| dialect.is_same(it, &stored(&it.name), &logged(&it.name)));
        let same = same.collect::<Vec<_>>().join(" AND ");
        let gone = format!(
            "(SELECT * FROM {keys} WHERE NOT EXISTS (SELECT 1 FROM {from} WHERE {same} AND {filter})) {}",
            dialect.quote(&table.name.table)
        );
        let mut outputs = vec!["NULL".to_owned(); table.columns.len()];
        table.key.iter().for_each(|&index| outputs[index].clone_from(&planned.outputs[index]));
        out.deleting(|out| {
            reader.scan(&Scan { outputs: &outputs, from: &gone, condition: "1 = 1", ..planned.scan() }, out)
        })?;

        let list = |column: &dyn Fn(&str) -> String| table.key_columns().map(|it| column(&it.name)).collect::<Vec<_>>();
        let condition = format!("{} AND {filter}", dialect.is_among(&list(&stored), &list(&logged), &keys));
        reader.scan(&Scan { condition: &condition, ..planned.scan() }, out)
    }
}

/// A table whose key changes gets other triggers, and its old entries are never read as keys of the new kind.
fn tag(prefix: &str, table: &Table) -> String {
    let mut identity = table.name.quoted().into_bytes();
    for column in table.key_columns() {
        identity.extend([0, column.data_type.kind as u8]);
        identity.extend(column.name.as_bytes());
    }
    format!("{prefix}_{}", hash::hex(&identity, 16))
}
