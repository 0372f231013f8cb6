//! Makes requests of a unit's batches. The same batches always make the same requests.

use std::collections::HashSet;

use super::config::{Errand, KEY, OPERATION, ORIGIN, ROWS, TABLE, WebInbox};
use super::row::Row;
use crate::rows::batch::RowBatch;
use crate::rows::schema::Name;
use crate::rows::spooling::{empties, lists, rejects_of};
use crate::rows::web::client::Request;
use crate::rows::web::invalid;
use crate::rows::web::service::header;
use crate::rows::web::template::Arg;
use crate::{Error, ErrorKind, Result};

/// A request takes no more rows once it has this much of them.
const FULL_BYTES: usize = 4 << 20;

/// A request, with its place among the steps of its unit: rows and truncations.
pub(super) struct Parcel<'a> {
    pub errand: &'a Errand,
    pub request: Request,
    pub table: Name,
    pub key: String,
    /// The steps up to and with its own.
    pub done: u64,
}

/// Rows that will share a request.
struct Bundle<'a> {
    errand: &'a Errand,
    table: Name,
    operation: &'static str,
    rows: Vec<String>,
    bytes: usize,
}

pub(super) struct Composer<'a, F> {
    inbox: &'a WebInbox,
    origin: &'a str,
    /// Tells the unit from every other.
    unit: blake3::Hash,
    /// So many steps were taken by an earlier try.
    skipped: u64,
    steps: u64,
    bundle: Option<Bundle<'a>>,
    replaced: HashSet<Name>,
    send: F,
}

impl<'a, F: FnMut(Parcel<'a>) -> Result<()>> Composer<'a, F> {
    pub(super) fn new(inbox: &'a WebInbox, origin: &'a str, unit: blake3::Hash, skipped: u64, send: F) -> Self {
        Self { inbox, origin, unit, skipped, steps: 0, bundle: None, replaced: HashSet::new(), send }
    }

    pub(super) fn add(&mut self, batch: &RowBatch) -> Result<()> {
        let (inbox, RowBatch { table, terms, .. }) = (self.inbox, batch);
        self.admit(batch)?;
        if empties(batch, table.name.clone(), &mut self.replaced) {
            match &inbox.truncate {
                Some(errand) => self.push(errand, &table.name, "truncate", None)?,
                None if terms.changes_only && !inbox.ignore_truncate => {
                    let remedy = "give the inbox a `truncate` request, or set `ignore_truncate = true`";
                    return Err(invalid(
                        format!("table {} was truncated, and the service cannot be told", table.name),
                        remedy,
                    ));
                }
                // It counts all the same, so that an edit of `truncate` does not shift a unit's progress.
                None => self.steps += 1,
            }
        }
        self.add_rows(batch)?;
        if !batch.unread.is_empty() {
            let rejects = rejects_of(batch)?;
            if !inbox.put.names.contains(TABLE) && !inbox.row_names.contains(TABLE) {
                let cause = format!("the service could not tell the rows of {} from others", rejects.table.name);
                return Err(invalid(cause, "put :table in the inbox's request"));
            }
            self.add_rows(&rejects)?;
        }
        Ok(())
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.bundle.take().map_or(Ok(()), |bundle| self.dispatch(bundle, None))
    }

    fn admit(&self, RowBatch { table, terms, rows, .. }: &RowBatch) -> Result<()> {
        let WebInbox { tables, put, delete, row, row_names, operation, .. } = self.inbox;
        terms.refuse_archive("web requests")?;
        if !lists(tables.as_deref(), &table.name, self.origin)? {
            let cause = format!("the inbox does not take table {}", table.name);
            return Err(Error::new(ErrorKind::NotAllowed, cause, "add it to the inbox's `tables`, or leave it out"));
        }
        let rows_say = put.names.contains(ROWS)
            && if row.is_some() { row_names.contains(OPERATION) } else { !operation.is_empty() };
        let can_delete = delete.is_some() || put.names.contains(OPERATION) || rows_say;
        if !can_delete && rows.as_ref().is_some_and(|rows| rows.has_deletions()) {
            let cause =
                format!("a row of table {} was deleted, and the service would take it for a new one", table.name);
            return Err(invalid(cause, "give the inbox a `delete` request, or put :operation in its own"));
        }
        Ok(())
    }

    fn add_rows(&mut self, batch: &RowBatch) -> Result<()> {
        let (inbox, origin, Some(rows)) = (self.inbox, self.origin, &batch.rows) else { return Ok(()) };
        (0..rows.count).map(|index| Row { batch, rows, index, origin }).try_for_each(|row| {
            let errand = inbox.delete.as_ref().filter(|_| row.is_deleted()).unwrap_or(&inbox.put);
            self.push(errand, &batch.table.name, row.operation(), Some(&row))
        })
    }

    fn push(&mut self, errand: &'a Errand, table: &Name, operation: &'static str, row: Option<&Row<'_>>) -> Result<()> {
        if self.steps < self.skipped {
            self.steps += 1;
            return Ok(());
        }
        let fits = |bundle: &Bundle<'_>| {
            let is_alike = bundle.operation == operation || !errand.names.contains(OPERATION);
            std::ptr::eq(bundle.errand, errand) && bundle.table == *table && is_alike
        };
        let mut bundle = match self.bundle.take_if(|bundle| fits(bundle)) {
            Some(bundle) => bundle,
            None => {
                self.flush().map(|()| Bundle { errand, table: table.clone(), operation, rows: Vec::new(), bytes: 0 })?
            }
        };
        if let Some(row) = row.filter(|_| errand.names.contains(ROWS)) {
            let text = row.text(self.inbox, errand.call.envelope.is_some()).map_err(|error| unfit(table, error))?;
            bundle.bytes += text.len();
            bundle.rows.push(text);
        }
        self.steps += 1;
        if bundle.rows.is_empty() || bundle.rows.len() >= errand.batch || bundle.bytes >= FULL_BYTES {
            return self.dispatch(bundle, row);
        }
        self.bundle = Some(bundle);
        Ok(())
    }

    fn dispatch(
        &mut self,
        Bundle { errand, table, operation, rows, .. }: Bundle<'a>,
        last: Option<&Row<'_>>,
    ) -> Result<()> {
        let rows = match errand.call.envelope {
            Some(_) => Arg::Markup(rows.concat()),
            None if errand.batch == 1 => Arg::Bare(rows.concat()),
            None => Arg::Bare(format!("[{}]", rows.join(","))),
        };
        let compose = |key: &str| {
            let args = |name: &str| match (name, last) {
                (ROWS, _) => Ok(rows.clone()),
                (TABLE, _) => Ok(Arg::Text(table.to_string())),
                (ORIGIN, _) => Ok(Arg::Text(self.origin.into())),
                (OPERATION, _) => Ok(Arg::Text(operation.into())),
                (KEY, _) => Ok(Arg::Text(key.into())),
                (_, row) => row.map_or(Ok(Arg::Null), |row| row.arg(name)),
            };
            errand.call.request(&self.inbox.service, &args).map_err(|error| unfit(&table, error))
        };
        let mut request = compose(KEY)?;
        let key = self.key_of(&request, errand);
        if errand.names.contains(KEY) {
            request = compose(&key)?;
        }
        if !self.inbox.idempotency_header.is_empty() {
            request.headers.extend([header(&self.inbox.idempotency_header, &key)?]);
        }
        (self.send)(Parcel { errand, request, table, key, done: self.steps })
    }

    /// Shaped as a UUID, which many services demand. A request that was corrected gets another, as a service may
    /// remember its refusal under the first.
    fn key_of(&self, request: &Request, errand: &Errand) -> String {
        let mut hasher = blake3::Hasher::new_keyed(self.unit.as_bytes());
        let action = errand.call.action.as_deref().unwrap_or("");
        hasher.update(format!("{} {} {} {action}\n", self.steps, request.method, request.url).as_bytes());
        let mut bytes = *hasher.update(request.body.as_deref().unwrap_or_default()).finalize().as_bytes();
        (bytes[6], bytes[8]) = (0x40 | bytes[6] & 0x0f, 0x80 | bytes[8] & 0x3f);
        [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-")
    }
}

fn unfit(table: &Name, error: Error) -> Error {
    Error { cause: format!("no request can be made of table {table}: {}", error.cause), ..error }
}
