//! Ferry's own tables in a target database, and what they say of streams and their loads.

use bytes::Bytes;

use super::atomically;
use super::held::Held;
use super::load::Load;
use super::quarantine::State;
use crate::rows::batch::Digest;
use crate::rows::schema::{Name, Table};
use crate::rows::store::{OwnName, Store};
use crate::rows::terms::Terms;
use crate::rows::value::Value::{self, Bytes as Blob, Int, Null, Text};
use crate::{Error, ErrorKind, Position, Rejected, Result, Writer};

/// Of a stream's row and its loads.
const FORMAT: i64 = 1;

/// Held while Ferry's own tables are created, joined or dropped.
const LOCK: &str = "_ferry";

pub(super) const STREAMS: OwnName = OwnName("_ferry_streams");
pub(super) const LOADS: OwnName = OwnName("_ferry_loads");
pub(super) const CLAIMS: OwnName = OwnName("_ferry_tables");
pub(super) const REJECTS: OwnName = OwnName("_ferry_rejects");

/// The unique constraints of the rejects are there for their indexes, in a form that every engine takes.
const TABLES: [(OwnName, &str); 4] = [
    (
        STREAMS,
        "stream {varchar}(32) NOT NULL PRIMARY KEY, format {integer}, origin {text}, job {text}, shard {integer}, \
         epoch {integer}, revision {integer}, staged {integer}, applied {integer}, bookmark {bytes}, \
         closed {integer}, rejected_at {integer}, rejected {text}",
    ),
    (
        LOADS,
        "staging {varchar}(63) NOT NULL PRIMARY KEY, staging_schema {text}, stream {varchar}(32) NOT NULL, \
         definition {bytes}, terms {bytes}, shape {bytes}, staged {integer}, deletes {integer}, \
         part_start {integer}, row_count {integer}, byte_count {integer}, hash {bytes}, finished {integer}",
    ),
    (
        CLAIMS,
        "name {varchar}(600) NOT NULL, origin {varchar}(128) NOT NULL, job {text}, origin_column {text}, \
         created {integer}, definition {bytes}, PRIMARY KEY (name, origin)",
    ),
    (
        REJECTS,
        "id {serial}, state {integer}, rejected_at {integer}, origin {text}, job {text}, shard {integer}, \
         stream {varchar}(32) NOT NULL, place {integer}, target {text}, scope {integer}, key_hash {integer}, \
         column_name {text}, cause {text}, definition {bytes}, terms {bytes}, deleted {integer}, row_values {bytes}, \
         UNIQUE (scope, key_hash, id), UNIQUE (stream, state, id)",
    ),
];

#[derive(Default)]
pub(super) struct Stream {
    pub position: Position,
    /// Counts the transactions that have touched the stream.
    pub revision: i64,
}

/// Works within the caller's transaction.
pub(super) struct Ledger<'a>(pub &'a mut dyn Store);

impl Ledger<'_> {
    pub(super) fn names(&self) -> Vec<Name> {
        let schema = self.0.namespace().default_schema;
        TABLES.iter().map(|(table, _)| Name { schema: schema.clone(), table: table.0.into() }).collect()
    }

    /// The DDL of those that are absent.
    pub(super) fn installation(&mut self) -> Result<Vec<String>> {
        let (dialect, present) = (self.0.dialect(), self.0.tables_named("_ferry_")?);
        let absent = self.names().into_iter().zip(TABLES).filter(|(name, _)| !present.contains(name));
        let create = |(name, (_, columns)): (Name, (OwnName, &str))| {
            let columns = columns.replace("{integer}", &format!("{} NOT NULL", dialect.integer));
            let columns = columns.replace("{varchar}", dialect.varchar).replace("{text}", dialect.text);
            let columns = columns.replace("{bytes}", dialect.bytes).replace("{serial}", dialect.serial);
            format!("CREATE TABLE {} ({columns}) {}", self.0.for_dba(&name), dialect.table_options)
                .trim_end()
                .to_owned()
        };
        Ok(absent.map(create).collect())
    }

    pub(super) fn is_installed(&mut self) -> Result<bool> {
        Ok(self.installation()?.is_empty())
    }

    /// Returns whether all were absent.
    pub(super) fn install(&mut self) -> Result<bool> {
        self.0.lock(LOCK)?;
        let statements = self.installation()?;
        if !statements.is_empty() {
            self.0.define(&statements, "create Ferry's own tables").map_err(|mut error| {
                if error.kind == ErrorKind::NotAllowed {
                    error.remedy += &format!(", or {}", crate::rows::inbox::LEAVE_DDL_TO_DBA);
                }
                error
            })?;
        }
        Ok(statements.len() == TABLES.len())
    }

    /// Finds the writer's stream, or records it and closes those that it replaces.
    pub(super) fn join(&mut self, writer: &Writer) -> Result<Stream> {
        if let Some(stream) = self.stream(&writer.stream)? {
            return Ok(stream);
        }
        let (origin, job, shard) = (Text(&writer.origin), Text(&writer.job), Int(writer.shard.into()));
        let epoch = signed(writer.epoch)?;
        let sql = &format!("SELECT stream, epoch, closed FROM {STREAMS} WHERE origin = ? AND job = ? AND shard = ?");
        let rivals = select(self.0, sql, &[origin, job, shard], |row| match *row {
            [Text(stream), Int(epoch), Int(closed)] => Some((stream.to_owned(), epoch, closed != 0)),
            _ => None,
        })?;
        if rivals.iter().any(|&(_, theirs, _)| theirs >= epoch) {
            return Ok(Stream { position: Position { closed: true, ..Position::default() }, revision: 0 });
        }
        rivals.iter().filter(|(_, _, closed)| !closed).try_for_each(|(rival, ..)| self.close(rival))?;
        self.insert(&writer.stream, writer, writer.shard.into(), epoch).map(|()| Stream::default())
    }

    /// A row of the writer's job.
    pub(super) fn insert(&mut self, id: &str, writer: &Writer, shard: i64, epoch: i64) -> Result<()> {
        let row = [Text(id), Int(FORMAT), Text(&writer.origin), Text(&writer.job), Int(shard), Int(epoch), Blob(&[])];
        self.0
            .execute(&format!("INSERT INTO {STREAMS} VALUES (?, ?, ?, ?, ?, ?, 0, 0, 0, ?, 0, 0, '')"), &row)
            .map(drop)
    }

    fn stream(&mut self, id: &str) -> Result<Option<Stream>> {
        let sql = &format!(
            "SELECT format, revision, staged, applied, bookmark, closed, rejected_at, rejected \
                   FROM {STREAMS} WHERE stream = ?"
        );
        let mut found = select(self.0, sql, &[Text(id)], |row| {
            let [
                Int(FORMAT),
                Int(revision),
                Int(staged),
                Int(applied),
                Blob(mark),
                Int(closed),
                Int(at),
                Text(summary),
            ] = *row
            else {
                return None;
            };
            let (staged, applied, at) = (staged.try_into().ok()?, applied.try_into().ok()?, at.try_into().ok()?);
            let rejected = (!summary.is_empty()).then(|| Rejected { at, summary: summary.into() });
            let position = Position { staged, applied, bookmark: mark.to_vec(), closed: closed != 0, rejected };
            Some(Stream { position, revision })
        })?;
        Ok(found.pop())
    }

    /// The compare-and-set: fails unless the stream is open and at `revision`.
    pub(super) fn advance(&mut self, writer: &Writer, revision: i64) -> Result<()> {
        let sql =
            &format!("UPDATE {STREAMS} SET revision = revision + 1 WHERE stream = ? AND revision = ? AND closed = 0");
        if self.0.execute(sql, &[Text(&writer.stream), Int(revision)])? != 1 {
            let cause =
                format!("the stream of job {} of {} was closed or moved by another writer", writer.job, writer.origin);
            let remedy = "make sure that only one node writes it to this database, and run the job again";
            return Err(Error::new(ErrorKind::Other, cause, remedy));
        }
        Ok(())
    }

    pub(super) fn set_position(&mut self, stream: &str, position: &Position) -> Result<()> {
        let sql = &format!(
            "UPDATE {STREAMS} SET staged = ?, applied = ?, bookmark = ?, rejected_at = ?, rejected = ? \
                   WHERE stream = ?"
        );
        let (at, summary) = position.rejected.as_ref().map_or((0, ""), |rejected| (rejected.at, &rejected.summary));
        let (staged, applied) = (Int(signed(position.staged)?), Int(signed(position.applied)?));
        let row = [staged, applied, Blob(&position.bookmark), Int(signed(at)?), Text(summary), Text(stream)];
        self.0.execute(sql, &row).map(drop)
    }

    pub(super) fn close(&mut self, stream: &str) -> Result<()> {
        self.drop_loads(stream)?;
        let sql = &format!("DELETE FROM {REJECTS} WHERE stream = ? AND state <> ?");
        self.0.execute(sql, &[Text(stream), State::Kept.into()])?;
        self.0.execute(&format!("UPDATE {STREAMS} SET closed = 1 WHERE stream = ?"), &[Text(stream)]).map(drop)
    }

    /// In their order.
    pub(super) fn loads(&mut self, stream: &str) -> Result<Vec<Load>> {
        let sql = &format!(
            "SELECT staging, staging_schema, definition, terms, shape, staged, deletes, part_start, row_count, \
                   byte_count, hash, finished FROM {LOADS} WHERE stream = ? ORDER BY part_start"
        );
        select(self.0, sql, &[Text(stream)], |row| {
            let [Text(staging), Text(schema), Blob(table), Blob(terms), Blob(shape), ref progress @ ..] = *row else {
                return None;
            };
            let [Int(staged), Int(deletes), Int(part_start), Int(rows), Int(bytes), Blob(hash), Int(done)] = *progress
            else {
                return None;
            };
            let (rows, bytes) = (rows.try_into().ok()?, bytes.try_into().ok()?);
            Some(Load {
                table: Table::decode(Bytes::copy_from_slice(table)).ok()?,
                terms: Terms::decode(Bytes::copy_from_slice(terms)).ok()?,
                staging: Name { schema: (!schema.is_empty()).then(|| schema.into()), table: staging.into() },
                shape: shape.try_into().ok()?,
                staged: staged.try_into().ok()?,
                deletes: deletes != 0,
                part_start,
                received: Digest { rows, bytes, hash: hash.try_into().ok()? },
                finished: done != 0,
                is_saved: true,
                is_folded: false,
                held: Held::default(),
            })
        })
    }

    /// The staging tables that hold part of any stream's open unit.
    pub(super) fn stagings(&mut self) -> Result<Vec<String>> {
        select(self.0, &format!("SELECT staging FROM {LOADS}"), &[], one_text)
    }

    pub(super) fn save_load(&mut self, stream: &str, load: &Load) -> Result<()> {
        let Load { table, terms, staging, shape, staged, deletes, part_start, received, finished, .. } = load;
        self.drop_load(load)?;
        let row = [
            Text(&staging.table),
            Text(staging.schema.as_deref().unwrap_or_default()),
            Text(stream),
            Blob(&table.encode()),
            Blob(&terms.encode()),
            Blob(shape),
            Int(signed(*staged)?),
            Int((*deletes).into()),
            Int(*part_start),
            Int(signed(received.rows)?),
            Int(signed(received.bytes)?),
            Blob(&received.hash),
            Int((*finished).into()),
        ];
        self.0.execute(&format!("INSERT INTO {LOADS} VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"), &row).map(drop)
    }

    pub(super) fn drop_load(&mut self, load: &Load) -> Result<()> {
        self.0.execute(&format!("DELETE FROM {LOADS} WHERE staging = ?"), &[Text(&load.staging.table)]).map(drop)
    }

    /// By their keys, since MySQL would make a search wait for every other stream's transaction.
    pub(super) fn drop_loads(&mut self, stream: &str) -> Result<()> {
        let sql = &format!("SELECT staging FROM {LOADS} WHERE stream = ?");
        let stagings = select(self.0, sql, &[Text(stream)], one_text)?;
        let sql = &format!("DELETE FROM {LOADS} WHERE staging = ?");
        stagings.iter().try_for_each(|staging| self.0.execute(sql, &[Text(staging)]).map(drop))
    }

    pub(super) fn drop_unit(&mut self, stream: &str) -> Result<()> {
        self.drop_loads(stream)?;
        let sql = &format!("DELETE FROM {REJECTS} WHERE stream = ? AND state = ?");
        self.0.execute(sql, &[Text(stream), State::Pending.into()]).map(drop)
    }
}

/// Forgets the closed streams of a one-off job.
pub(super) fn leave(store: &mut dyn Store, writer: &Writer) -> Result<()> {
    let sql = &format!("DELETE FROM {STREAMS} WHERE origin = ? AND job = ? AND closed = 1");
    atomically(store, LOCK, |store| store.execute(sql, &[Text(&writer.origin), Text(&writer.job)]).map(drop))
}

/// Drops Ferry's tables if nothing uses them. MySQL would make the drop wait for a transaction that had read them, so
/// the `onlooker` does the reading.
pub(super) fn uninstall(store: &mut dyn Store, onlooker: &mut dyn Store) -> Result<()> {
    let drop_tables = |store: &mut dyn Store| {
        let names = Ledger(store).names();
        for name in &names {
            if exists(onlooker, &name.quoted())? {
                return Ok(false);
            }
        }
        let drops: Vec<_> = names.iter().map(|name| store.removal(name)).collect();
        store.define(&drops, "drop Ferry's own tables").map(|()| true)
    };
    if atomically(store, LOCK, drop_tables)? { store.uninstall() } else { Ok(()) }
}

/// `parse` returns `None` for a row that is not as Ferry wrote it.
pub(super) fn select<T>(
    store: &mut dyn Store,
    sql: &str,
    parameters: &[Value<'_>],
    parse: impl Fn(&[Value<'_>]) -> Option<T>,
) -> Result<Vec<T>> {
    let mut found = Vec::new();
    store.query(sql, parameters, &mut |row| {
        found.push(parse(row).ok_or_else(unreadable)?);
        Ok(())
    })?;
    Ok(found)
}

pub(super) fn one_text(row: &[Value<'_>]) -> Option<String> {
    if let [Text(text)] = *row { Some(text.into()) } else { None }
}

/// The rows of a query of `N` integers, without those that have a NULL.
pub(super) fn integers<const N: usize>(
    store: &mut dyn Store,
    sql: &str,
    parameters: &[Value<'_>],
) -> Result<Vec<[i64; N]>> {
    let rows = select(store, sql, parameters, |row| {
        let integers = row.iter().filter_map(|value| if let Int(integer) = value { Some(*integer) } else { None });
        if row.contains(&Null) { Some(None) } else { integers.collect::<Vec<_>>().try_into().ok().map(Some) }
    })?;
    Ok(rows.into_iter().flatten().collect())
}

/// Whether there is any row in `from`, which is what follows `FROM`.
pub(super) fn exists(store: &mut dyn Store, from: &str) -> Result<bool> {
    let sql = store.first_rows(&format!("SELECT 1 FROM {from}"), 1);
    Ok(!select(store, &sql, &[], |_| Some(()))?.is_empty())
}

pub(super) fn signed(number: u64) -> Result<i64> {
    let cause = "a stream's position or epoch is too large to store";
    number.try_into().map_err(|_| Error::new(ErrorKind::BadData, cause, "cancel the job and run it again"))
}

pub(super) fn unreadable() -> Error {
    let cause = "the target's _ferry tables were edited, or written by a newer Ferry";
    Error::new(ErrorKind::Other, cause, "upgrade this node, or restore those tables")
}
