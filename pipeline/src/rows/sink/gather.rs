//! Publishes the `parts` of one run together.
//!
//! A [`Roll`] names attempts by their epochs, and enrols them in a round. Once the round has all that it needs, they are
//! published in one transaction. A part that is published stays on record, so a roll can be repeated, or withdrawn, by
//! one who missed the answer.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use super::parts::{Part, Parts, row_id};
use super::staging::Stagings;
use super::unit::Unit;
use super::{RUN_AGAIN, TableSink, job_lock};
use crate::rows::inbox::InboxConfig;
use crate::{Error, ErrorKind, Item, Result, Writer};

/// Names the note of the highest epoch that was ever published.
const LATEST: &str = "latest";
/// Epochs follow the clock, in milliseconds. A round that has waited a week will not be finished.
const KEPT_FOR: u64 = 7 * 24 * 3600 * 1000;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Roll {
    pub round: String,
    /// Each is a writer's shard and epoch.
    pub parts: Vec<(u32, u64)>,
    /// How many parts the round has in all.
    pub needed: u32,
    /// What the run before was told when it was published, if this one builds on it.
    pub follows: u64,
    /// Of the rounds with this name, only the first is published.
    pub once: Option<String>,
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
    /// The parts are dropped, as their round was published before.
    Repeated,
    Withdrawn,
}

/// `expect` is told what is about to be published, and may prevent it.
pub(in crate::rows) fn gather(
    config: &InboxConfig,
    asker: &Writer,
    roll: &Roll,
    expect: &mut dyn FnMut(Vec<Item>) -> Result<()>,
) -> Result<Gathered> {
    let writer = &Writer { stream: row_id(asker, "gathering"), shard: u32::MAX, epoch: 0, ..asker.clone() };
    let mut sink = TableSink::open(config, writer)?;
    // All who gather share this stream and take turns, so its revision counts for nothing.
    sink.in_transaction = true;
    sink.shop.store.begin(&job_lock(writer))?;
    let (mut call, mut gathered) = (Call { writer, roll, spent: Vec::new() }, Gathered::Withdrawn);
    sink.transact(|sink| {
        gathered = call.answer(sink, expect)?;
        sink.finish(sink.stream.position.clone())
    })?;
    for shard in call.spent {
        // What was committed stands even if this fails, and that shard's next sink tidies up again.
        let _ = Stagings::new(&Writer { shard, ..writer.clone() }).sweep(sink.shop.store.as_mut());
    }
    Ok(gathered)
}

struct Call<'a> {
    writer: &'a Writer,
    roll: &'a Roll,
    /// The shards whose staging tables are no longer needed.
    spent: Vec<u32>,
}

impl Call<'_> {
    fn answer(&mut self, sink: &mut TableSink, expect: &mut dyn FnMut(Vec<Item>) -> Result<()>) -> Result<Gathered> {
        let (roll, mut parts) = (self.roll, Parts { store: sink.shop.store.as_mut(), writer: self.writer });
        let (mark, once) = (parts.noted(LATEST)?.unwrap_or(0), roll.once.as_ref().map(|name| format!("once {name}")));
        let names = BTreeSet::from_iter(roll.parts.iter().copied());
        let (mut members, others): (Vec<_>, Vec<_>) =
            parts.all()?.into_iter().partition(|part| names.contains(&(part.shard, part.epoch)));
        if let Some(Part { rejected, .. }) = members.iter().find(|part| part.is_published) {
            return Ok(Gathered::Published { mark, rejected: Some(rejected.clone()).filter(|it| !it.is_empty()) });
        }
        let is_repeated = once.as_ref().map(|once| parts.noted(once)).transpose()?.flatten().is_some();
        if roll.withdraws || is_repeated {
            members.iter().try_for_each(|part| self.discard(&mut parts, part))?;
            return Ok(if roll.withdraws { Gathered::Withdrawn } else { Gathered::Repeated });
        }
        if mark < roll.follows {
            let cause = "gap: the target was restored from a backup, and lacks a run that it confirmed";
            return Err(Error::new(ErrorKind::Other, cause, "run the job with --reload"));
        }
        if members.len() < names.len() {
            let cause = "a shard that had arrived is gone: another attempt took its place, or the target was restored";
            return Err(Error::new(ErrorKind::Other, cause, RUN_AGAIN));
        }

        let newest = members.iter().map(|part| part.epoch).max().unwrap_or(0);
        let expiry = newest.saturating_sub(KEPT_FOR);
        for part in others {
            if !part.is_published && part.round == roll.round.as_bytes() {
                members.push(part);
            } else if part.epoch < expiry {
                self.discard(&mut parts, &part).and_then(|()| parts.drop_streams(part.shard, expiry))?;
            }
        }
        members.sort_by_key(|part| part.shard);
        members.iter().try_for_each(|part| parts.enrol(part, &roll.round))?;
        if members.len() < roll.needed as usize {
            return Ok(Gathered::Held(members.len() as u32));
        }
        let mark = newest.max(mark + 1);
        [LATEST].into_iter().chain(once.as_deref()).try_for_each(|name| parts.note(name, mark, expiry))?;
        self.publish(sink, &members, expect).map(|rejected| Gathered::Published { mark, rejected })
    }

    fn discard(&mut self, parts: &mut Parts<'_>, part: &Part) -> Result<()> {
        self.spent.extend((!part.is_published).then_some(part.shard));
        parts.enrol(part, "").and_then(|()| parts.drop(&part.id))
    }

    /// Returns a summary of the rows that went to quarantine, if any did.
    fn publish(
        &mut self,
        sink: &mut TableSink,
        members: &[Part],
        expect: &mut dyn FnMut(Vec<Item>) -> Result<()>,
    ) -> Result<Option<String>> {
        let (mut parts, mut loads) = (Parts { store: sink.shop.store.as_mut(), writer: self.writer }, Vec::new());
        for part in members {
            loads.extend(Ledger(parts.store).loads(&part.id)?);
            parts.pass(&part.id, &self.writer.stream)?;
            self.spent.push(part.shard);
        }
        expect(loads.iter().map(|load| load.received.item(&load.table.name)).collect())?;
        let rejected = Unit::resumed(0, loads).publish(&mut sink.shop, u32::MAX.into())?;
        sink.shop.stagings.forget_spares();
        let mut parts = Parts { store: sink.shop.store.as_mut(), writer: self.writer };
        members.iter().try_for_each(|part| parts.mark_published(part, rejected.as_deref().unwrap_or_default()))?;
        Ok(rejected)
    }
}
