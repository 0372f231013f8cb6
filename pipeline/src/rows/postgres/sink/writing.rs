//! The statements that carry rows, each in as few round trips as the server allows.

use std::collections::hash_map::Entry;
use std::{iter, mem};

use tokio_postgres::SimpleQueryMessage;

use super::PostgresStore;
use crate::Result;
use crate::rows::postgres::client::CopyIn;
use crate::rows::postgres::copy::end_row;
use crate::rows::postgres::error::{Explain, judge_copy};
use crate::rows::postgres::fit;
use crate::rows::postgres::pack::Packer;
use crate::rows::postgres::unpack::{HEADER, TRAILER};
use crate::rows::schema::{comma_separated, quote};
use crate::rows::store::{Parcel, Refusal, Route, Verdict};

const COPY_CHUNK_BYTES: usize = 64 << 10;

impl PostgresStore {
    pub(super) fn after_prelude(&mut self, sql: &str) -> String {
        self.prelude.drain(..).chain([sql]).collect::<Vec<_>>().join("; ")
    }

    /// Foreign keys are checked when a statement ends, so tables that are changed by one may refer to each other.
    pub(super) fn change_at_once(
        &mut self,
        statements: &[String],
    ) -> std::result::Result<Vec<u64>, tokio_postgres::Error> {
        let parts =
            statements.iter().enumerate().map(|(number, sql)| format!("_ferry_{number} AS ({sql} RETURNING 1)"));
        let counts = (0..statements.len()).map(|number| format!("(SELECT count(*) FROM _ferry_{number})"));
        let sql = format!("WITH {} SELECT unnest(ARRAY[{}])", comma_separated(parts), comma_separated(counts));
        let sql = self.after_prelude(&sql);
        let counts = self.client.simple_query(&sql)?.into_iter().filter_map(|reply| match reply {
            SimpleQueryMessage::Row(row) => row.get(0)?.parse().ok(),
            _ => None::<u64>,
        });
        Ok(counts.collect())
    }

    pub(super) fn change_in_turn(
        &mut self,
        statements: &[String],
    ) -> std::result::Result<Vec<u64>, tokio_postgres::Error> {
        let (skipped, sql) = (self.prelude.len(), self.after_prelude(&statements.join("; ")));
        let counts = self.client.simple_query(&sql)?.into_iter().filter_map(|reply| match reply {
            SimpleQueryMessage::CommandComplete(count) => Some(count),
            _ => None,
        });
        Ok(counts.skip(skipped).collect())
    }

    /// `format` ends the statement.
    fn copy_in(&mut self, route: &Route, format: &str) -> std::result::Result<CopyIn<'_>, tokio_postgres::Error> {
        let columns = comma_separated(route.fields.iter().map(|field| quote(&field.slot.name)));
        let (prelude, staging) = (self.after_prelude(""), route.staging.quoted());
        self.client.batch_execute(&prelude)?;
        let statement = match self.copies.entry(format!("COPY {staging} ({columns}) FROM STDIN {format}")) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let statement = self.client.prepare(unknown.key())?;
                unknown.insert(statement)
            }
        };
        self.client.copy_in(statement)
    }

    /// In the binary format as far as that goes, and the rest as text.
    pub(super) fn copy(&mut self, route: &Route, parcel: &Parcel<'_>) -> Result<Verdict<()>> {
        let Some(mut packer) = Packer::new(route, parcel) else { return self.copy_text(route, parcel) };
        let Some(first) = packer.next(COPY_CHUNK_BYTES) else { return self.copy_text(route, parcel) };
        let mut copy = self.copy_in(route, "BINARY").explain(loading(route))?;
        let rows = iter::once(first).chain(iter::from_fn(|| packer.next(COPY_CHUNK_BYTES)));
        let mut chunks = iter::once(HEADER.into()).chain(rows).chain([TRAILER.into()]);
        chunks.try_for_each(|chunk| copy.send(chunk)).explain(loading(route))?;
        let rest = packer.rest();
        match finish(copy, route, parcel.rows.len() - rest.rows.len())? {
            Ok(()) if !rest.rows.is_empty() => self.copy_text(route, &rest),
            verdict => Ok(verdict),
        }
    }

    fn copy_text(&mut self, route: &Route, parcel: &Parcel<'_>) -> Result<Verdict<()>> {
        let (mut copy, mut lines) = (self.copy_in(route, "").explain(loading(route))?, Vec::new());
        for row in parcel.rows.clone() {
            let put =
                parcel.put_row(route, row, |value, source, slot| fit::put(&mut lines, value, source, slot.data_type));
            if put.is_err() {
                return Ok(put);
            }
            end_row(&mut lines);
            if lines.len() >= COPY_CHUNK_BYTES {
                copy.send(mem::replace(&mut lines, Vec::with_capacity(2 * COPY_CHUNK_BYTES)))
                    .explain(loading(route))?;
            }
        }
        copy.send(lines).explain(loading(route))?;
        finish(copy, route, parcel.rows.len())
    }
}

fn finish(copy: CopyIn<'_>, route: &Route, sent: usize) -> Result<Verdict<()>> {
    match copy.finish() {
        Ok(count) if count == sent as u64 => Ok(Ok(())),
        Ok(_) => Ok(Err(Refusal::not_taken())),
        Err(error) => judge_copy(&error, route).map(Err),
    }
}

fn loading(route: &Route) -> impl FnOnce() -> String {
    || format!("load table {}", route.target)
}
