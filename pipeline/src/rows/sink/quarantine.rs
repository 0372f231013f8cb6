//! Keeps the rows that a stream's targets refuse, in `_ferry_rejects`.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};

use super::RUN_AGAIN;
use super::ledger::{REJECTS, exists, integers, select};
use super::load::{key_hash, short_hash};
use super::policy::{KEY_HASH, Plan};
use super::sift::{Bin, RefusedRow};
use crate::rows::batch::Rows;
use crate::rows::packing::packed;
use crate::rows::store::{ROW, Refusal, RefusalKind, Store};
use crate::rows::terms::{OnError, Write};
use crate::rows::unread::Unread;
use crate::rows::value::Value::{self, Bytes as Blob, Int, Text};
use crate::{Error, ErrorKind, Result, Writer};

/// For each table and origin. Past this it is the table that is wrong, not the rows.
pub(super) const MAX_REJECTS: usize = 100_000;
/// A receipt would cut off a longer one.
const MAX_SUMMARY_BYTES: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// In quarantine once its unit is published.
    Pending = 0,
    Kept = 1,
    /// Its stream waits for it.
    Stopping = 2,
    /// Its stream may go on without it.
    Skipped = 3,
}

impl From<State> for Value<'_> {
    fn from(state: State) -> Self {
        Int(state as i64)
    }
}

/// A reject that is not written yet.
pub(super) struct Entry {
    place: i64,
    target: String,
    scope: i64,
    key_hash: i64,
    refusal: Refusal,
    definition: Vec<u8>,
    terms: Vec<u8>,
    deleted: bool,
    values: Vec<u8>,
}

pub(super) struct Quarantine {
    writer: Writer,
    /// Nothing is kept of a copy that fails.
    one_off: bool,
    /// By scope, once the open unit has added to it.
    counts: HashMap<i64, usize>,
    /// Can be written only after the transaction that met it is rolled back.
    stopper: Option<Entry>,
}

impl Bin for Quarantine {
    fn take(&mut self, store: &mut dyn Store, plan: &Plan, row: RefusedRow<'_>) -> Result<()> {
        let entry = Entry {
            place: row.number,
            target: plan.route.target.to_string(),
            scope: plan.scope(),
            key_hash: row.key_hash.unwrap_or_default(),
            refusal: row.refusal,
            definition: plan.source.encode(),
            terms: plan.terms.encode(),
            deleted: row.deleted,
            values: packed(row.values),
        };
        self.admit(store, plan, entry)
    }
}

impl Quarantine {
    /// `first_row` is that of their batch, whose last row numbers they take.
    pub(super) fn take_unread(
        &mut self,
        store: &mut dyn Store,
        plan: &Plan,
        first_row: i64,
        all: &[Unread],
    ) -> Result<()> {
        let numbers = first_row + (Rows::MAX_COUNT - Unread::MAX_COUNT) as i64..;
        numbers.zip(all).try_for_each(|(number, Unread { place, cause, text })| {
            let entry = Entry {
                place: number,
                target: plan.route.target.to_string(),
                scope: plan.scope(),
                // It has no key, so nothing supersedes it.
                key_hash: short_hash(format!("{}/{number}", self.writer.stream).as_bytes()),
                refusal: Refusal { kind: RefusalKind::Value, column: None, cause: cause.clone() },
                definition: Unread::table(plan.source.name.clone()).encode(),
                terms: plan.terms.encode(),
                deleted: false,
                values: packed([Text(place), Text(cause), Value::from_text(text)]),
            };
            self.admit(store, plan, entry)
        })
    }

    /// Keeps a row of an archive that must make way for another record's, until the record with this key comes again.
    pub(super) fn set_aside<'a>(
        &mut self,
        store: &mut dyn Store,
        (root, key): (&Plan, impl Iterator<Item = Value<'a>>),
        (plan, values): (&Plan, &[Value<'_>]),
    ) -> Result<()> {
        let cause = "set aside, since another unit came with its key or its parent's".into();
        let entry = Entry {
            place: 0,
            target: plan.route.target.to_string(),
            scope: root.scope(),
            key_hash: key_hash(key),
            refusal: Refusal { kind: RefusalKind::Duplicate, column: None, cause },
            definition: plan.source.encode(),
            terms: plan.terms.encode(),
            deleted: false,
            values: packed(values.iter().copied()),
        };
        self.count(store, root, &entry)?;
        self.insert(store, State::Pending, &entry)
    }

    fn admit(&mut self, store: &mut dyn Store, plan: &Plan, entry: Entry) -> Result<()> {
        match plan.terms.on_error {
            OnError::Quarantine => {
                self.count(store, plan, &entry)?;
                self.insert(store, State::Pending, &entry)
            }
            OnError::Stop if plan.terms.family.is_none() && self.has(store, State::Skipped, entry.place)? => Ok(()),
            OnError::Stop => {
                let cause = format!("table {} refuses a row: {}", entry.target, describe(&entry.refusal));
                self.stopper = Some(entry);
                let shown = if self.one_off { "" } else { "`ferry rejects list` at the destination shows the row; " };
                let remedy = format!("{shown}correct the row or the table, and {RUN_AGAIN}");
                Err(Error::new(ErrorKind::BadData, cause, remedy))
            }
        }
    }

    pub(super) fn new(writer: &Writer, one_off: bool) -> Self {
        Self { writer: writer.clone(), one_off, counts: HashMap::new(), stopper: None }
    }

    pub(super) fn take_stopper(&mut self) -> Option<Entry> {
        self.stopper.take()
    }

    pub(super) fn forget_counts(&mut self) {
        self.counts.clear();
    }

    /// A row keeps its id however often the node tries it.
    pub(super) fn show(&self, store: &mut dyn Store, stopper: &Entry) -> Result<()> {
        let sql = &format!("DELETE FROM {REJECTS} WHERE stream = ? AND state = ? AND (place <> ? OR cause <> ?)");
        let (stream, cause) = (Text(&self.writer.stream), Text(&stopper.refusal.cause));
        store.execute(sql, &[stream, State::Stopping.into(), Int(stopper.place), cause])?;
        if self.has(store, State::Stopping, stopper.place)? {
            Ok(())
        } else {
            self.insert(store, State::Stopping, stopper)
        }
    }

    /// Forgets those of an attempt that starts again.
    pub(super) fn drop_from(&mut self, store: &mut dyn Store, place: i64) -> Result<()> {
        self.forget_counts();
        let sql = &format!("DELETE FROM {REJECTS} WHERE stream = ? AND state = ? AND place >= ?");
        store.execute(sql, &[Text(&self.writer.stream), State::Pending.into(), Int(place)]).map(drop)
    }

    /// Forgets those of the unit's loads so far, which a later one replaces.
    pub(super) fn drop_pending(&mut self, store: &mut dyn Store, plan: &Plan) -> Result<()> {
        self.forget_counts();
        let sql = &format!("DELETE FROM {REJECTS} WHERE stream = ? AND state = ? AND scope = ?");
        store.execute(sql, &[Text(&self.writer.stream), State::Pending.into(), Int(plan.scope())]).map(drop)
    }

    /// Forgets those of earlier units.
    pub(super) fn clear(&mut self, store: &mut dyn Store, plan: &Plan) -> Result<()> {
        let sql = &format!("DELETE FROM {REJECTS} WHERE scope = ? AND state = ?");
        store.execute(sql, &[Int(plan.scope()), State::Kept.into()]).map(drop)
    }

    pub(super) fn holds_any(&self, store: &mut dyn Store, plan: &Plan) -> Result<bool> {
        exists(store, &format!("{REJECTS} WHERE scope = {}", plan.scope()))
    }

    /// Drops the rejects that a merge has overtaken with a later change of their key, whether applied or rejected.
    pub(super) fn supersede(&self, store: &mut dyn Store, plan: &Plan) -> Result<()> {
        if plan.write() != Write::Merge || plan.source.key.is_empty() || !self.holds_any(store, plan)? {
            return Ok(());
        }
        let (scope, pending, kept) = (Int(plan.scope()), State::Pending.into(), State::Kept.into());
        let sql = format!(
            "SELECT r.key_hash, max(s.{ROW}) FROM {} s JOIN {REJECTS} r ON r.key_hash = s.{KEY_HASH} \
             WHERE r.scope = ? GROUP BY r.key_hash",
            plan.route.staging.quoted()
        );
        let mut changes = integers(store, &sql, &[scope])?;
        let sql = &format!(
            "SELECT key_hash, max(place) FROM {REJECTS} WHERE stream = ? AND state = ? AND scope = ? \
                   GROUP BY key_hash"
        );
        // What an archive sets aside is no later change of its root.
        if plan.terms.family.is_none() {
            changes.extend(integers(store, sql, &[Text(&self.writer.stream), pending, scope])?);
        }
        let sql = &format!(
            "DELETE FROM {REJECTS} WHERE scope = ? AND key_hash = ? \
                   AND (state = ? OR (state = ? AND stream = ? AND place < ?))"
        );
        changes.into_iter().try_for_each(|[key_hash, place]| {
            store.execute(sql, &[scope, Int(key_hash), kept, pending, Text(&self.writer.stream), Int(place)]).map(drop)
        })
    }

    /// Ends the unit, whose rows are all below `end`. Returns a summary of its rejects, if it has any.
    pub(super) fn publish(&mut self, store: &mut dyn Store, end: i64) -> Result<Option<String>> {
        self.forget_counts();
        let (stream, pending) = (Text(&self.writer.stream), State::Pending.into());
        let sql = &format!("DELETE FROM {REJECTS} WHERE stream = ? AND state IN (?, ?) AND place < ?");
        store.execute(sql, &[stream, State::Stopping.into(), State::Skipped.into(), Int(end)])?;

        let sql = &format!(
            "SELECT target, column_name, cause, count(*) FROM {REJECTS} WHERE stream = ? AND state = ? \
                   GROUP BY target, column_name, cause ORDER BY 4 DESC, 1, 2, 3"
        );
        let groups = select(store, sql, &[stream, pending], |row| {
            let [Text(target), Text(column), Text(cause), Int(count)] = *row else { return None };
            let column = if column.is_empty() { String::new() } else { format!(", column {column}") };
            Some((count, format!("{} of table {target}{column}", rows(count)), cause.to_owned()))
        })?;
        if groups.is_empty() {
            return Ok(None);
        }
        let sql = &format!("UPDATE {REJECTS} SET state = ? WHERE stream = ? AND state = ?");
        store.execute(sql, &[State::Kept.into(), stream, pending])?;
        Ok(Some(summarise(&groups)))
    }

    fn count(&mut self, store: &mut dyn Store, plan: &Plan, entry: &Entry) -> Result<()> {
        let count = match self.counts.entry(entry.scope) {
            Occupied(known) => known.into_mut(),
            Vacant(unknown) => {
                let stays =
                    if plan.terms.write == Write::Replace || !plan.exists { State::Pending } else { State::Kept };
                let sql = &format!("SELECT count(*) FROM {REJECTS} WHERE scope = ? AND state IN (?, ?)");
                let count = integers(store, sql, &[Int(entry.scope), State::Pending.into(), stays.into()])?;
                unknown.insert(count.first().map_or(0, |&[count]| count as usize))
            }
        };
        *count += 1;
        if *count > MAX_REJECTS { Err(too_many(plan, &entry.refusal)) } else { Ok(()) }
    }

    fn has(&self, store: &mut dyn Store, state: State, place: i64) -> Result<bool> {
        let sql = &format!("SELECT id FROM {REJECTS} WHERE stream = ? AND state = ? AND place = ?");
        Ok(!integers::<1>(store, sql, &[Text(&self.writer.stream), state.into(), Int(place)])?.is_empty())
    }

    fn insert(&self, store: &mut dyn Store, state: State, entry: &Entry) -> Result<()> {
        let sql = &format!(
            "INSERT INTO {REJECTS} (state, rejected_at, origin, job, shard, stream, place, target, scope, \
                   key_hash, column_name, cause, definition, terms, deleted, row_values) \
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        );
        let row = [
            state.into(),
            Int(jiff::Timestamp::now().as_second()),
            Text(&self.writer.origin),
            Text(&self.writer.job),
            Int(self.writer.shard.into()),
            Text(&self.writer.stream),
            Int(entry.place),
            Text(&entry.target),
            Int(entry.scope),
            Int(entry.key_hash),
            Text(entry.refusal.column.as_deref().unwrap_or_default()),
            Text(&entry.refusal.cause),
            Blob(&entry.definition),
            Blob(&entry.terms),
            Int(entry.deleted.into()),
            Blob(&entry.values),
        ];
        store.execute(sql, &row).map(drop)
    }
}

pub(super) fn too_many(plan: &Plan, last: &Refusal) -> Error {
    let (target, last) = (&plan.route.target, describe(last));
    let cause = format!("table {target} would have more than {MAX_REJECTS} rejects, the last of them because {last}");
    let remedy =
        format!("correct the table or the source, or empty the quarantine with `ferry rejects`; then {RUN_AGAIN}");
    Error::new(ErrorKind::BadData, cause, remedy)
}

pub(super) fn describe(Refusal { column, cause, .. }: &Refusal) -> String {
    column.as_ref().map_or_else(|| cause.clone(), |column| format!("in column {column}, {cause}"))
}

fn rows(count: i64) -> String {
    if count == 1 { "1 row".into() } else { format!("{count} rows") }
}

/// As many whole groups as fit, and a count of the rest. Each is a count, a place and a cause; the first may lose its cause.
fn summarise(groups: &[(i64, String, String)]) -> String {
    const ROOM: usize = MAX_SUMMARY_BYTES - "; and 9223372036854775807 rows more".len();
    let (mut summary, mut left_out) = (String::new(), 0);
    for (count, place, cause) in groups {
        let text = format!("{place}: {cause}");
        if summary.is_empty() {
            summary = [text, place.clone()].into_iter().find(|text| text.len() <= ROOM).unwrap_or_else(|| rows(*count));
        } else if summary.len() + "; ".len() + text.len() <= ROOM {
            summary = format!("{summary}; {text}");
        } else {
            left_out += count;
        }
    }
    if left_out > 0 { format!("{summary}; and {} more", rows(left_out)) } else { summary }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_summary_fits_a_receipt_and_cuts_no_phrase(
            groups in prop::collection::vec((1..i64::MAX / 9, "<[a港]{1,250}>", "<[a港]{1,250}>"), 1..9)
        ) {
            let summary = summarise(&groups);
            prop_assert!((1..=500).contains(&summary.len()));
            prop_assert_eq!(summary.matches('<').count(), summary.matches('>').count());
        }

        #[test]
        fn values_round_trip(text: String, bytes: Vec<u8>, integer: i64) {
            let row = vec![Value::Null, Text(&text), Blob(&bytes), Int(integer)];
            let encoded = packed(row.iter().copied());
            prop_assert_eq!(crate::rows::packing::unpack(&encoded), Some(row));
        }
    }
}
