//! Publishes the shards of one run together.
//!
//! - When a shard's unit ends, its loads leave its stream and become that shard's *part*, in place of any earlier one.
//!   So the inbox keeps one finished attempt for each shard, and a stream that was fenced off can finish none.
//! - A [`Roll`] names attempts by their epochs, and enrols them in a round. Once the round has all that it needs, they
//!   are published in one transaction.
//! - A part that is published stays on record, so a roll can be repeated, or withdrawn, by one who missed the answer.
//!
//! A part is a row of `_ferry_streams` with a negative shard, so that it is no stream's rival.

use serde::{Deserialize, Serialize};

use super::ledger::{LOADS, Ledger, REJECTS, STREAMS, select, signed};
use super::quarantine::State;
use super::staging::Stagings;
use super::unit::Unit;
use super::{RUN_AGAIN, TableSink, job_lock};
use crate::rows::inbox::InboxConfig;
use crate::rows::store::Store;
use crate::rows::value::Value::{Bytes as Blob, Int, Text};
use crate::{Error, ErrorKind, Item, Result, Writer};

/// The shard of the row whose epoch is the highest that was ever published.
const LATEST: i64 = i64::MIN / 2;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roll {
    pub round: String,
    /// Each is a writer's shard and epoch.
    pub parts: Vec<(u32, u64)>,
    /// How many parts the round has in all.
    pub needed: u32,
    /// What the run before was told when it was published, if this one builds on it.
    pub follows: u64,
    /// Drops the parts instead, unless they are published already.
    pub withdraws: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Gathered {
    /// With what a later roll may follow, and a summary of the rows that went to quarantine.
    Published {
        mark: u64,
        rejected: Option<String>,
    },
    /// So many of the round's parts are in.
    Held(u32),
    Withdrawn,
}

struct Part {
    id: String,
    shard: i64,
    epoch: u64,
    round: Vec<u8>,
    is_published: bool,
    rejected: String,
}

/// One job's parts, within the caller's transaction.
struct Parts<'a> {
    store: &'a mut dyn Store,
    writer: &'a Writer,
}

impl<'a> Parts<'a> {
    fn lock(store: &'a mut dyn Store, writer: &'a Writer) -> Result<Self> {
        store.lock(&format!("{}/{}/parts", writer.origin, writer.job))?;
        Ok(Self { store, writer })
    }

    fn all(&mut self) -> Result<Vec<Part>> {
        let sql = &format!(
            "SELECT stream, shard, epoch, bookmark, closed, rejected FROM {STREAMS} \
             WHERE origin = ? AND job = ? AND shard < 0 ORDER BY shard DESC"
        );
        select(self.store, sql, &[Text(&self.writer.origin), Text(&self.writer.job)], |row| {
            let [Text(id), Int(shard), Int(epoch), Blob(round), Int(closed), Text(rejected)] = *row else {
                return None;
            };
            let (id, epoch, round, rejected) = (id.into(), epoch.try_into().ok()?, round.into(), rejected.into());
            Some(Part { id, shard, epoch, round, is_published: closed != 0, rejected })
        })
    }

    /// Returns its id.
    fn renew(&mut self, shard: i64, epoch: u64) -> Result<String> {
        let id = part_id(self.writer, shard);
        self.drop(&id)?;
        Ledger(self.store).insert(&id, self.writer, shard, signed(epoch)?).map(|()| id)
    }

    fn drop(&mut self, id: &str) -> Result<()> {
        Ledger(self.store).drop_unit(id)?;
        self.store.execute(&format!("DELETE FROM {STREAMS} WHERE stream = ?"), &[Text(id)]).map(drop)
    }

    /// Hands a unit's loads and rejects to another stream.
    fn pass(&mut self, from: &str, to: &str) -> Result<()> {
        self.store.execute(&format!("UPDATE {LOADS} SET stream = ? WHERE stream = ?"), &[Text(to), Text(from)])?;
        let sql = &format!("UPDATE {REJECTS} SET stream = ? WHERE stream = ? AND state = ?");
        self.store.execute(sql, &[Text(to), Text(from), State::Pending.into()]).map(drop)
    }
}

fn part_id(writer: &Writer, shard: i64) -> String {
    blake3::hash(format!("{}/{}/{shard}", writer.origin, writer.job).as_bytes()).to_hex()[..32].into()
}

fn shard_of_part(shard: u32) -> i64 {
    -1 - i64::from(shard)
}

/// Makes the stream's unit, which is saved and has ended, its shard's part.
pub(super) fn hold(store: &mut dyn Store, writer: &Writer) -> Result<()> {
    let mut parts = Parts::lock(store, writer)?;
    let id = parts.renew(shard_of_part(writer.shard), writer.epoch)?;
    parts.pass(&writer.stream, &id)?;
    // Each run leaves a closed stream for each shard. This one's epoch keeps those closed without their rows.
    let sql = &format!("DELETE FROM {STREAMS} WHERE origin = ? AND job = ? AND shard = ? AND closed = 1");
    store.execute(sql, &[Text(&writer.origin), Text(&writer.job), Int(writer.shard.into())]).map(drop)
}

/// `expect` is told what is about to be published, and may prevent it.
pub(in crate::rows) fn gather(
    config: &InboxConfig,
    writer: &Writer,
    roll: &Roll,
    expect: &mut dyn FnMut(Vec<Item>) -> Result<()>,
) -> Result<Gathered> {
    let writer = &Writer { stream: part_id(writer, u32::MAX.into()), shard: u32::MAX, epoch: 0, ..writer.clone() };
    let mut sink = TableSink::open(config, writer)?;
    // All who gather share this stream and take turns, so its revision counts for nothing.
    sink.in_transaction = true;
    sink.shop.store.begin(&job_lock(writer))?;
    let (mut gathered, mut spent) = (Gathered::Withdrawn, Vec::new());
    sink.transact(|sink| {
        (gathered, spent) = sink.call(writer, roll, expect)?;
        sink.finish(sink.stream.position.clone())
    })?;
    for shard in spent {
        // What was committed stands even if this fails, and that shard's next sink tidies up again.
        let _ = Stagings::new(&Writer { shard, ..writer.clone() }).sweep(sink.shop.store.as_mut());
    }
    Ok(gathered)
}

impl TableSink {
    /// Also returns the shards whose staging tables are no longer needed.
    fn call(
        &mut self,
        writer: &Writer,
        roll: &Roll,
        expect: &mut dyn FnMut(Vec<Item>) -> Result<()>,
    ) -> Result<(Gathered, Vec<u32>)> {
        let mut parts = Parts::lock(self.shop.store.as_mut(), writer)?;
        let mut all = parts.all()?;
        let mark = all.pop_if(|part| part.shard == LATEST).map_or(0, |latest| latest.epoch);
        let is_named =
            |part: &Part| roll.parts.iter().any(|&(it, epoch)| (shard_of_part(it), epoch) == (part.shard, part.epoch));
        let shards = |parts: &[Part]| parts.iter().map(|part| (-1 - part.shard) as u32).collect();
        if let Some(part) = all.iter().find(|part| part.is_published && is_named(part)) {
            let rejected = Some(part.rejected.clone()).filter(|summary| !summary.is_empty());
            return Ok((Gathered::Published { mark, rejected }, Vec::new()));
        }
        let named = all.iter().filter(|part| is_named(part)).count();
        all.retain(|part| {
            is_named(part) || (!roll.withdraws && !part.is_published && part.round == roll.round.as_bytes())
        });
        if roll.withdraws {
            all.iter().try_for_each(|part| parts.drop(&part.id))?;
            return Ok((Gathered::Withdrawn, shards(&all)));
        }
        if mark < roll.follows {
            let cause = "gap: the target was restored from a backup, and lacks a run that it confirmed";
            return Err(Error::new(ErrorKind::Other, cause, "run the job with --reload"));
        }
        if named < roll.parts.len() {
            let cause = "a shard that had arrived is gone: another attempt took its place, or the target was restored";
            return Err(Error::new(ErrorKind::Other, cause, RUN_AGAIN));
        }
        if all.len() < roll.needed as usize {
            let sql = &format!("UPDATE {STREAMS} SET bookmark = ? WHERE stream = ?");
            let mut enrol = |part: &Part| parts.store.execute(sql, &[Blob(roll.round.as_bytes()), Text(&part.id)]);
            all.iter().try_for_each(|part| enrol(part).map(drop))?;
            return Ok((Gathered::Held(all.len() as u32), Vec::new()));
        }

        let mark = all.iter().map(|part| part.epoch).fold(mark + 1, u64::max);
        parts.renew(LATEST, mark)?;
        let mut loads = Vec::new();
        for part in &all {
            loads.extend(Ledger(parts.store).loads(&part.id)?);
            parts.pass(&part.id, &writer.stream)?;
        }
        expect(loads.iter().map(|load| load.received.item(&load.table.name)).collect())?;
        let rejected = Unit::resumed(0, loads).publish(&mut self.shop, u32::MAX.into())?;
        self.shop.stagings.forget_spares();
        let sql = &format!("UPDATE {STREAMS} SET closed = 1, rejected = ? WHERE stream = ?");
        for part in &all {
            self.shop.store.execute(sql, &[Text(rejected.as_deref().unwrap_or_default()), Text(&part.id)])?;
        }
        Ok((Gathered::Published { mark, rejected }, shards(&all)))
    }
}
