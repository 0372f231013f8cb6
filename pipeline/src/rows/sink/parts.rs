//! The shards that wait for the rest of their run.
//!
//! When a shard's unit ends, its loads leave its stream and become that shard's *part*, in place of any earlier one. So
//! the inbox keeps one finished attempt for each shard, and a stream that was fenced off can finish none.
//!
//! A part is a row of `_ferry_streams` with a negative shard, so that it is no stream's rival. Whoever changes a part
//! writes that row first, and so takes turns. Rows go by their keys alone: MySQL would make a search wait for every
//! other shard's transaction.

use super::ledger::{LOADS, Ledger, REJECTS, STREAMS, integers, one_text, select, signed};
use super::quarantine::State;
use crate::rows::store::Store;
use crate::rows::value::Value::{Bytes as Blob, Int, Text};
use crate::{Error, ErrorKind, Result, Writer, hash};

/// The shard of the rows that are no parts, but [`Parts::note`]s.
const NOTE: i64 = i64::MIN / 2;

pub(super) struct Part {
    pub id: String,
    pub shard: u32,
    pub epoch: u64,
    /// Empty until it is enrolled in one.
    pub round: Vec<u8>,
    pub is_published: bool,
    /// What its run put in quarantine.
    pub rejected: String,
}

/// One job's, within the caller's transaction.
pub(super) struct Parts<'a> {
    pub store: &'a mut dyn Store,
    pub writer: &'a Writer,
}

/// Of one of the job's rows that is no stream's.
pub(super) fn row_id(writer: &Writer, name: &str) -> String {
    hash::hex(format!("{}/{}/{name}", writer.origin, writer.job).as_bytes(), 32)
}

impl Parts<'_> {
    /// Makes the writer's unit, which is saved and has ended, its shard's part.
    pub(super) fn hold(&mut self) -> Result<()> {
        let Writer { stream, shard, epoch, .. } = self.writer;
        let id = row_id(self.writer, &shard.to_string());
        self.drop(&id)?;
        Ledger(self.store).insert(&id, self.writer, -1 - i64::from(*shard), signed(*epoch)?)?;
        self.pass(stream, &id)
    }

    /// In the order of their shards.
    pub(super) fn all(&mut self) -> Result<Vec<Part>> {
        let sql = &format!(
            "SELECT stream, shard, epoch, bookmark, closed, rejected FROM {STREAMS} \
             WHERE origin = ? AND job = ? AND shard < 0 AND shard > ? ORDER BY shard DESC"
        );
        select(self.store, sql, &[Text(&self.writer.origin), Text(&self.writer.job), Int(NOTE)], |row| {
            let [Text(id), Int(shard), Int(epoch), Blob(round), Int(closed), Text(rejected)] = *row else {
                return None;
            };
            let (shard, epoch) = ((-1 - shard).try_into().ok()?, epoch.try_into().ok()?);
            Some(Part {
                id: id.into(),
                shard,
                epoch,
                round: round.into(),
                is_published: closed != 0,
                rejected: rejected.into(),
            })
        })
    }

    /// Also keeps another attempt from taking its place until the transaction ends.
    pub(super) fn enrol(&mut self, part: &Part, round: &str) -> Result<()> {
        let sql = &format!("UPDATE {STREAMS} SET revision = revision + 1, bookmark = ? WHERE stream = ? AND epoch = ?");
        if self.store.execute(sql, &[Blob(round.as_bytes()), Text(&part.id), Int(signed(part.epoch)?)])? == 1 {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unavailable, "a shard arrived anew just as it was wanted", "try again"))
    }

    pub(super) fn mark_published(&mut self, part: &Part, rejected: &str) -> Result<()> {
        let sql = &format!("UPDATE {STREAMS} SET closed = 1, rejected = ? WHERE stream = ?");
        self.store.execute(sql, &[Text(rejected), Text(&part.id)]).map(drop)
    }

    pub(super) fn drop(&mut self, id: &str) -> Result<()> {
        self.store.execute(&format!("DELETE FROM {STREAMS} WHERE stream = ?"), &[Text(id)])?;
        Ledger(self.store).drop_unit(id)
    }

    /// Hands a unit's loads and rejects to another stream.
    pub(super) fn pass(&mut self, from: &str, to: &str) -> Result<()> {
        self.store.execute(&format!("UPDATE {LOADS} SET stream = ? WHERE stream = ?"), &[Text(to), Text(from)])?;
        let sql = &format!("UPDATE {REJECTS} SET stream = ? WHERE stream = ? AND state = ?");
        self.store.execute(sql, &[Text(to), Text(from), State::Pending.into()]).map(drop)
    }

    /// Forgets a shard's streams from before `epoch`, of which each run leaves one.
    pub(super) fn drop_streams(&mut self, shard: u32, epoch: u64) -> Result<()> {
        self.drop_older(shard.into(), epoch)
    }

    /// The epoch that was last noted under `name`.
    pub(super) fn noted(&mut self, name: &str) -> Result<Option<u64>> {
        let (sql, id) = (&format!("SELECT epoch FROM {STREAMS} WHERE stream = ?"), row_id(self.writer, name));
        Ok(integers(self.store, sql, &[Text(&id)])?.pop().map(|[epoch]| epoch.unsigned_abs()))
    }

    /// Also forgets the notes from before `expiry`.
    pub(super) fn note(&mut self, name: &str, epoch: u64, expiry: u64) -> Result<()> {
        let id = row_id(self.writer, name);
        self.drop(&id).and_then(|()| self.drop_older(NOTE, expiry))?;
        Ledger(self.store).insert(&id, self.writer, NOTE, signed(epoch)?)
    }

    fn drop_older(&mut self, shard: i64, epoch: u64) -> Result<()> {
        let sql = &format!("SELECT stream FROM {STREAMS} WHERE origin = ? AND job = ? AND shard = ? AND epoch < ?");
        let key = [Text(&self.writer.origin), Text(&self.writer.job), Int(shard), Int(signed(epoch)?)];
        let ids = select(self.store, sql, &key, one_text)?;
        ids.iter().try_for_each(|id| self.drop(id))
    }
}
