//! Copies one table over several connections, into one load.

use std::sync::mpsc;
use std::thread;

use super::collector::Collector;
use super::cursor::{Key, Lane};
use super::outlet::Load;
use super::plan::Planned;
use super::window::Sieve;
use super::{cut_off, no_thread};
use crate::Result;
use crate::rows::arrays::Layout;
use crate::rows::batch::Rows;
use crate::rows::reader::{Dialect, Reader, Scan, Sort};
use crate::rows::schema::comma_separated;
use crate::rows::value::Value;

/// Less is not worth a connection's turn.
const MIN_ROWS: i128 = 500;

/// Reads the load's lanes, or the whole table if it has none. Returns the last rows, and what the sieves saw.
pub(super) fn copy(
    readers: &mut [Box<dyn Reader>],
    planned: &Planned,
    scan: &Scan<'_>,
    load: &mut Load<'_>,
) -> Result<(Option<Rows>, Vec<u64>)> {
    let (count, reader) = (readers.len(), readers[0].as_mut());
    let mut parts = Vec::new();
    if planned.resume_key.is_some() {
        if load.lanes.is_empty() {
            load.lanes = split(reader, planned, count)?;
        }
        parts.extend(load.lanes.iter().map(|lane| condition(lane, planned, reader.dialect())));
    } else if count > 1 && planned.chosen.query.is_none() {
        parts.extend(reader.slices(&planned.source, count)?.iter().map(|it| format!("{} AND {it}", planned.filter)));
    }
    if parts.is_empty() {
        parts.push(planned.filter.clone());
    }
    let order = if parts.len() == 1 || planned.resume_key.is_some() { &planned.source.order[..] } else { &[] };
    let scans: Vec<_> = parts.iter().map(|condition| Scan { condition, order, ..*scan }).collect();
    let [scan] = &scans[..] else { return Ok((None, in_parallel(readers, planned, &scans, load)?)) };

    let (mut sieve, mut deliver) = (Sieve::default(), |item| load.take(0, item));
    let mut collector = Collector::new(planned, &mut sieve, &mut deliver);
    reader.scan(scan, &mut collector)?;
    Ok((collector.take()?, sieve.seen))
}

fn in_parallel(
    readers: &mut [Box<dyn Reader>],
    planned: &Planned,
    scans: &[Scan<'_>],
    load: &mut Load<'_>,
) -> Result<Vec<u64>> {
    let count = readers.len();
    thread::scope(|scope| {
        // Returning drops the receiver, which ends the threads that the scope then waits for.
        let (sender, receiver) = mpsc::sync_channel(0);
        let mut threads = Vec::new();
        for (first, reader) in readers.iter_mut().enumerate().take(scans.len()) {
            let sender = sender.clone();
            let read = move || {
                let mut sieve = Sieve::default();
                // A run that resumes may have more lanes than connections.
                let outcome = scans.iter().enumerate().skip(first).step_by(count).try_for_each(|(lane, scan)| {
                    let mut deliver = |item| sender.send(Ok((lane, item))).map_err(|_| cut_off());
                    let mut collector = Collector::new(planned, &mut sieve, &mut deliver);
                    reader.scan(scan, &mut collector)?;
                    collector.flush()
                });
                if let Err(error) = outcome {
                    let _ = sender.send(Err(error));
                }
                sieve.seen
            };
            threads
                .push(thread::Builder::new().name("ferry-shard".into()).spawn_scoped(scope, read).map_err(no_thread)?);
        }
        drop(sender);
        for item in receiver {
            item.and_then(|(lane, item)| load.take(lane, item))?;
        }
        let seen: Result<Vec<_>> = threads.into_iter().map(|thread| thread.join().map_err(|_| cut_off())).collect();
        Ok(seen?.concat())
    })
}

pub(super) fn condition(lane: &Lane, planned: &Planned, dialect: &dyn Dialect) -> String {
    let (mut condition, order) = (planned.filter.clone(), &planned.source.order[..planned.source.table.key.len()]);
    for (bound, after) in [(&lane.after, true), (&lane.until, false)] {
        if let Some(key) = bound {
            let parts = planned.source.table.key_columns().zip(key.values());
            let literals: Vec<_> = parts.map(|(column, value)| dialect.literal_for(column, value)).collect();
            condition += &format!(" AND ({})", dialect.is_after(order, &literals, after));
        }
    }
    condition
}

/// At least one lane and at most `count`, which together cover every key.
fn split(reader: &mut dyn Reader, planned: &Planned, count: usize) -> Result<Vec<Lane>> {
    let table = &planned.source.table;
    let layouts: Vec<_> = table.key_columns().map(|column| Layout::of(column.data_type)).collect();
    let bounds = match layouts[..] {
        _ if count == 1 => Vec::new(),
        [Layout::Int] => by_value(reader, planned, count as i128)?,
        _ => by_position(reader, planned, count as i128)?,
    };
    let edges: Vec<_> = [None].into_iter().chain(bounds.into_iter().map(Some)).chain([None]).collect();
    Ok(edges.windows(2).map(|pair| Lane { after: pair[0].clone(), until: pair[1].clone() }).collect())
}

/// Equal spans of an integer key, which take two probes of its index to find.
fn by_value(reader: &mut dyn Reader, planned: &Planned, count: i128) -> Result<Vec<Key>> {
    let key = &planned.source.order[0].column;
    let (sql, mut bounds) = (format!("SELECT min({key}), max({key}) FROM {}", planned.source.from), Vec::new());
    reader.query(planned.name(), &sql, &[Layout::Int; 2], &mut |row| {
        if let [Value::Int(low), Value::Int(high)] = *row {
            let (low, span) = (i128::from(low), i128::from(high) - i128::from(low));
            let count = count.min(span / MIN_ROWS);
            bounds.extend((1..count).filter_map(|lane| Key::new(&[Value::Int((low + span * lane / count) as i64)])));
        }
        Ok(())
    })?;
    Ok(bounds)
}

/// Equal numbers of rows, found by walking the index.
fn by_position(reader: &mut dyn Reader, planned: &Planned, count: i128) -> Result<Vec<Key>> {
    let (source, mut rows) = (&planned.source, 0);
    let sql = format!("SELECT count(*) FROM {} WHERE {}", source.from, planned.filter);
    reader.query(planned.name(), &sql, &[Layout::Int], &mut |row| {
        if let [Value::Int(counted)] = *row {
            rows = counted.into();
        }
        Ok(())
    })?;
    let count = count.min(rows / MIN_ROWS);
    let mut bounds: Vec<Key> = Vec::new();
    for _ in 1..count {
        bounds.extend(stride(reader, planned, bounds.last(), (rows / count) as usize)?);
    }
    Ok(bounds)
}

/// The key that lies `rows` rows on from `after`, if there are so many.
pub(super) fn stride(
    reader: &mut dyn Reader,
    planned: &Planned,
    after: Option<&Key>,
    rows: usize,
) -> Result<Option<Key>> {
    let (source, mut found) = (&planned.source, None);
    let layouts: Vec<_> = source.table.key_columns().map(|column| Layout::of(column.data_type)).collect();
    let key = comma_separated(source.table.key.iter().map(|&index| source.outputs[index].clone()));
    let order = Sort::list(&source.order);
    let rest = condition(&Lane { after: after.cloned(), until: None }, planned, reader.dialect());
    let sql = format!("SELECT {key} FROM {} WHERE {rest} ORDER BY {order} LIMIT 1 OFFSET {}", source.from, rows - 1);
    reader.query(planned.name(), &sql, &layouts, &mut |row| {
        found = Key::new(row);
        Ok(())
    })?;
    Ok(found)
}
