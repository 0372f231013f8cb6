//! What an operator does with rejects: list, retry and skip them.

use bytes::Bytes;
use serde_json::{Map, Value as Json};

use super::ledger::{Ledger, REJECTS, select, unreadable};
use super::policy::{DELETED, Plan, Policy};
use super::publish::{Delivery, deliver};
use super::quarantine::State;
use super::sift::{Bin, RefusedRow, stage};
use super::staging::Stagings;
use super::{atomically, job_lock};
use crate::rows::arrays::CellsBuilder;
use crate::rows::batch::Operation;
use crate::rows::connector::is_listed;
use crate::rows::inbox::InboxConfig;
use crate::rows::number::float_to_text;
use crate::rows::packing::unpack;
use crate::rows::pattern::Pattern;
use crate::rows::reject::{Reject, RejectFilter, Retried};
use crate::rows::schema::{Table, comma_separated};
use crate::rows::store::{Parcel, Store};
use crate::rows::terms::{OnError, Terms, Write};
use crate::rows::unread::Unread;
use crate::rows::value::Value::{self, Bytes as Blob, Int, Text};
use crate::{Error, ErrorKind, Result, Writer};

const PAGE: usize = 256;

/// A reject without its row.
struct Heading {
    id: i64,
    stops_job: bool,
    time: i64,
    writer: Writer,
    target: String,
    column: String,
    cause: String,
    table: Table,
    terms: Terms,
}

pub(in crate::rows) fn list_rejects(
    config: &InboxConfig,
    filter: &RejectFilter,
    with_rows: bool,
    each: &mut dyn FnMut(Reject) -> Result<()>,
) -> Result<()> {
    let mut store = config.database.connector().onlooker()?;
    for_each_page(store.as_mut(), config, filter, |store, page| {
        for Heading { id, stops_job, time, writer, target, column, cause, table, .. } in page {
            let mut row = Json::Null;
            if with_rows {
                let Some((deleted, values)) = read_row(store, id)? else { continue };
                row = to_json(&table, deleted, &unpack(&values).ok_or_else(unreadable)?);
            }
            each(Reject {
                id: id.unsigned_abs(),
                time: jiff::Timestamp::from_second(time).map_err(|_| unreadable())?,
                origin: writer.origin,
                job: writer.job,
                table: target,
                column: Some(column).filter(|column| !column.is_empty()),
                cause,
                stops_job,
                row,
            })?;
        }
        Ok(())
    })
}

/// Reads one row of each table that has any.
pub(in crate::rows) fn count_rejects(config: &InboxConfig, is_sender: &dyn Fn(&str) -> bool) -> Result<u64> {
    let mut store = config.database.connector().onlooker()?;
    let store = store.as_mut();
    if !Ledger(store).is_installed()? {
        return Ok(0);
    }
    let sql = &format!(
        "SELECT r.origin, r.definition, g.n FROM {REJECTS} r JOIN \
               (SELECT max(id) AS id, count(*) AS n FROM {REJECTS} WHERE state IN (?, ?) GROUP BY scope, origin) \
               g ON g.id = r.id"
    );
    let groups = select(store, sql, &[State::Kept.into(), State::Stopping.into()], |row| {
        let [Text(origin), Blob(table), Int(count)] = *row else { return None };
        Some((is_sender(origin), Table::decode(Bytes::copy_from_slice(table)).ok()?, count.unsigned_abs()))
    })?;
    let patterns = config.tables.as_deref().map(|tables| Pattern::all(tables, &store.namespace())).transpose()?;
    let is_in = |table, patterns: &Vec<_>| store.resolve(table).is_ok_and(|name| is_listed(patterns, &name));
    let own = groups.iter().filter(|(is_sent, table, _)| *is_sent && patterns.iter().all(|it| is_in(table, it)));
    Ok(own.map(|(.., count)| count).sum())
}

pub(in crate::rows) fn skip_rejects(config: &InboxConfig, filter: &RejectFilter) -> Result<u64> {
    let (mut store, mut skipped, mut spared) = (config.database.connector().onlooker()?, 0, None);
    for_each_page(store.as_mut(), config, filter, |store, mut page| {
        let must_stay = |it: &mut Heading| it.terms.family.is_some() && (it.stops_job || filter.ids.is_empty());
        spared = page.extract_if(.., must_stay).last().or(spared.take());
        for group in page.chunk_by(|one, other| one.writer == other.writer) {
            let ids = comma_separated(group.iter().map(|heading| heading.id.to_string()));
            skipped += atomically(store, &job_lock(&group[0].writer), |store| {
                let sql = format!("DELETE FROM {REJECTS} WHERE state = ? AND id IN ({ids})");
                let dropped = store.execute(&sql, &[State::Kept.into()])?;
                let sql = format!("UPDATE {REJECTS} SET state = ? WHERE state = ? AND id IN ({ids})");
                Ok(dropped + store.execute(&sql, &[State::Skipped.into(), State::Stopping.into()])?)
            })?;
        }
        Ok(())
    })?;
    let Some(Heading { id, target, stops_job, .. }) = spared else { return Ok(skipped) };
    let cause =
        format!("reject {id} of table {target} is part of an archive, and stays; {skipped} others were skipped");
    let remedy = match stops_job {
        true => "change the table so that the row fits; or cancel the job, and correct the row at its source",
        false => "it may be the only copy; to drop it all the same, name it by its id",
    };
    Err(Error::new(ErrorKind::NotAllowed, cause, remedy))
}

/// Goes round until nothing more applies, since a row may wait for a later one, such as its parent.
pub(in crate::rows) fn retry_rejects(config: &InboxConfig, filter: &RejectFilter) -> Result<Retried> {
    let (mut store, mut applied) = (config.database.connector().onlooker()?, 0);
    loop {
        let mut round = Retried::default();
        for_each_page(store.as_mut(), config, filter, |store, mut page| {
            // A row that an archive has set aside would join the record that took its place.
            let must_stay =
                |it: &mut Heading| it.stops_job || it.terms.family.is_some() || Unread::is_kept_in(&it.table);
            round.still_rejected += page.extract_if(.., must_stay).count() as u64;
            let is_alike = |one: &Heading, other: &Heading| {
                (&one.writer, &one.table, &one.terms) == (&other.writer, &other.table, &other.terms)
            };
            for group in page.chunk_by(is_alike) {
                let mut stagings = Stagings::new(&group[0].writer);
                let lock = job_lock(&group[0].writer);
                let retried = atomically(store, &lock, |store| retry(store, config, &mut stagings, group));
                let swept = stagings.sweep(store);
                let retried = retried.and_then(|retried| swept.map(|()| retried))?;
                round.applied += retried.applied;
                round.still_rejected += retried.still_rejected;
            }
            Ok(())
        })?;
        applied += round.applied;
        if round.applied == 0 || round.still_rejected == 0 {
            return Ok(Retried { applied, ..round });
        }
    }
}

/// The job's lock is held, so a reject that is still there has not been superseded.
fn retry(store: &mut dyn Store, config: &InboxConfig, stagings: &mut Stagings, group: &[Heading]) -> Result<Retried> {
    let Heading { writer, table, terms, .. } = &group[0];
    let mut policy = Policy::new(config, writer, &store.namespace())?;
    (policy.create, policy.follows_source) = (false, false);
    let write = if terms.write == Write::Merge { Write::Merge } else { Write::Append };
    let mut plan = policy.plan(store, table, &Terms { write, on_error: OnError::Stop, ..terms.clone() })?;
    stagings.provide(store, &mut plan, -1)?;

    let (mut tried, mut refused, mut staged) = (Vec::new(), StillRefused(Vec::new()), 0);
    for &Heading { id, .. } in group {
        let Some((deleted, values)) = read_row(store, id)? else { continue };
        let values = unpack(&values).filter(|values| values.len() == table.columns.len());
        let cells = table.columns.iter().zip(values.ok_or_else(unreadable)?).map(|(column, value)| {
            let mut cells = CellsBuilder::new(column.data_type);
            cells.push(value);
            cells.finish()
        });
        let columns: Vec<_> = cells.collect();
        let parcel = Parcel {
            rows: 0..1,
            columns: &columns,
            numbers: &[id],
            operations: &[Operation::deleting(deleted)],
            key_hashes: &[],
        };
        staged += stage(store, &plan, &parcel, &mut refused)?;
        tried.push(id);
    }
    let delivery = Delivery::new(plan, staged, write == Write::Merge);
    deliver(store, &mut [delivery], &mut None, &mut refused)?;

    let mut applied = 0;
    for id in tried.into_iter().filter(|id| !refused.0.contains(id)) {
        applied += store.execute(&format!("DELETE FROM {REJECTS} WHERE id = ?"), &[Int(id)])?;
    }
    Ok(Retried { applied, still_rejected: refused.0.len() as u64 })
}

/// A retried row is numbered by its id.
struct StillRefused(Vec<i64>);

impl Bin for StillRefused {
    fn take(&mut self, store: &mut dyn Store, _: &Plan, row: RefusedRow<'_>) -> Result<()> {
        self.0.push(row.number);
        let (column, cause) = (row.refusal.column.as_deref().unwrap_or_default(), &row.refusal.cause);
        let sql = &format!("UPDATE {REJECTS} SET column_name = ?, cause = ? WHERE id = ?");
        store.execute(sql, &[Text(column), Text(cause), Int(row.number)]).map(drop)
    }
}

fn for_each_page(
    store: &mut dyn Store,
    config: &InboxConfig,
    filter: &RejectFilter,
    mut each: impl FnMut(&mut dyn Store, Vec<Heading>) -> Result<()>,
) -> Result<()> {
    if !Ledger(store).is_installed()? {
        return Ok(());
    }
    let patterns = config.tables.as_deref().map(|tables| Pattern::all(tables, &store.namespace())).transpose()?;
    let mut last = 0;
    loop {
        let mut page = headings_after(store, last)?;
        let Some(end) = page.last() else { return Ok(()) };
        last = end.id;
        page.retain(|heading| {
            let is_in = |patterns: &Vec<_>| store.resolve(&heading.table).is_ok_and(|name| is_listed(patterns, &name));
            patterns.as_ref().is_none_or(is_in) && is_chosen(heading, filter)
        });
        each(store, page)?;
    }
}

fn is_chosen(heading: &Heading, RejectFilter { ids, table, job, origin }: &RejectFilter) -> bool {
    (ids.is_empty() || ids.contains(&heading.id.unsigned_abs()))
        && table.as_ref().is_none_or(|table| [&heading.target, &heading.table.name.table].contains(&table))
        && job.as_ref().is_none_or(|job| *job == heading.writer.job)
        && origin.as_ref().is_none_or(|origin| *origin == heading.writer.origin)
}

fn headings_after(store: &mut dyn Store, id: i64) -> Result<Vec<Heading>> {
    let sql = format!(
        "SELECT id, state, rejected_at, origin, job, shard, stream, target, column_name, cause, definition, terms \
         FROM {REJECTS} WHERE id > ? AND state IN (?, ?) ORDER BY id"
    );
    let sql = store.first_rows(&sql, PAGE);
    select(store, &sql, &[Int(id), State::Kept.into(), State::Stopping.into()], |row| {
        let [Int(id), state, Int(time), Text(origin), Text(job), Int(shard), Text(stream), ref rest @ ..] = *row else {
            return None;
        };
        let [Text(target), Text(column), Text(cause), Blob(table), Blob(terms)] = *rest else { return None };
        let shard = shard.try_into().ok()?;
        Some(Heading {
            id,
            stops_job: state == State::Stopping.into(),
            time,
            writer: Writer { stream: stream.into(), origin: origin.into(), job: job.into(), shard, epoch: 0 },
            target: target.into(),
            column: column.into(),
            cause: cause.into(),
            table: Table::decode(Bytes::copy_from_slice(table)).ok()?,
            terms: Terms::decode(Bytes::copy_from_slice(terms)).ok()?,
        })
    })
}

/// Whether it is a deletion, and its values. `None` if it has gone meanwhile.
fn read_row(store: &mut dyn Store, id: i64) -> Result<Option<(bool, Vec<u8>)>> {
    let sql = &format!("SELECT deleted, row_values FROM {REJECTS} WHERE id = ? AND state IN (?, ?)");
    let mut found = select(store, sql, &[Int(id), State::Kept.into(), State::Stopping.into()], |row| match *row {
        [Int(deleted), Blob(values)] => Some((deleted != 0, values.to_vec())),
        _ => None,
    })?;
    Ok(found.pop())
}

fn to_json(table: &Table, deleted: bool, values: &[Value<'_>]) -> Json {
    let is_whole = !deleted || table.key.is_empty();
    let shown = table.columns.iter().zip(values).enumerate().filter(|(index, _)| is_whole || table.key.contains(index));
    let fields = shown.map(|(_, (column, value))| {
        let value = match *value {
            Value::Null => Json::Null,
            Value::Bool(flag) => flag.into(),
            Int(integer) => integer.into(),
            Value::Float(float) if float.is_finite() => float.into(),
            Value::Float(float) => float_to_text(float).into(),
            Text(text) => text.into(),
            Blob(bytes) | Value::RawText(bytes) => format!("\\x{}", hex::encode(bytes)).into(),
        };
        (column.name.clone(), value)
    });
    fields.chain(deleted.then(|| (DELETED.0.into(), true.into()))).collect::<Map<_, _>>().into()
}
