//! Reads MySQL tables from one snapshot.

use std::time::Duration;

use mysql::prelude::Queryable;

use super::catalog::{self, Attribute, Relation};
use super::config::Config;
use super::decode;
use super::dialect::{self, MysqlDialect, qualified, quote};
use super::error::Explain;
use super::session::{Flavour, Session};
use super::types::Shape;
use crate::rows::arrays::Layout;
use crate::rows::connector::EachRow;
use crate::rows::pattern::Namespace;
use crate::rows::reader::{Canceller, Description, Dialect, Reader, Reference, Scan, Sort};
use crate::rows::schema::{Column, Kind, Name, Table, Type};
use crate::rows::source::Collector;
use crate::{Error, ErrorKind, Result};

pub(super) struct MysqlReader {
    config: Config,
    pub session: Session,
    in_snapshot: bool,
}

impl MysqlReader {
    pub(super) fn new(config: Config, session: Session) -> Self {
        Self { config, session, in_snapshot: false }
    }

    /// Lets go of the tables read so far, and keeps the snapshot. An `ALTER TABLE` that waited for one would make the
    /// application's queries wait too. The server refuses to read a table that was rebuilt since the snapshot.
    fn unlock(&mut self) -> mysql::Result<()> {
        if self.in_snapshot { self.session.run("ROLLBACK TO SAVEPOINT unlocked").map(drop) } else { Ok(()) }
    }

    /// Prepared, so that a job's SQL is one statement, and its rows come in binary.
    fn read(&mut self, table: &Name, sql: &str, layouts: &[Layout], each: &mut EachRow<'_>) -> Result<()> {
        let doing = || format!("read table {table}");
        let statement = self.session.connection.prep(sql).explain(doing)?;
        decode::each_row(
            self.session.connection.exec_iter(&statement, ()).explain(doing)?,
            Some(layouts),
            &doing,
            each,
        )?;
        self.session.connection.close(statement).and_then(|()| self.unlock()).explain(doing)
    }

    /// Tries the grant, and gives the types of the columns.
    pub(super) fn probe(&mut self, name: &Name, from: &str) -> Result<Vec<mysql::Column>> {
        let mut probe = || {
            let statement = self.session.connection.prep(format!("SELECT * FROM {from} LIMIT 0"))?;
            let columns = self.session.connection.exec_iter(&statement, ())?.columns().as_ref().to_vec();
            self.session.connection.close(statement)?;
            self.unlock().map(|()| columns)
        };
        probe().explain(|| format!("read table {name}"))
    }

    fn column(&self, table: &Name, attribute: Attribute, warnings: &mut Vec<String>) -> Column {
        let Attribute { slot, column_type, comment } = attribute;
        let form = match Shape::parse(&slot.declared) {
            Some(Shape::Geometry(_)) => Some("bytes: a 4-byte SRID and then WKB"),
            Some(_) => None,
            None => Some("bytes"),
        };
        let subject = format!("column {} of table {table} is of type {column_type}", slot.name);
        warnings.extend(form.map(|form| format!("{subject}, and travels as {form}")));
        // MariaDB's `json` is text, which MySQL's type of that name would rewrite.
        let is_alias = slot.declared == "json" && self.session.flavour == Flavour::MariaDb;
        Column {
            nullable: !slot.required,
            mysql_type: if is_alias { String::new() } else { slot.declared },
            comment,
            ..Column::new(slot.name, slot.data_type.unwrap_or(Type::of(Kind::Binary)))
        }
    }
}

impl Reader for MysqlReader {
    fn canceller(&self) -> Canceller {
        self.config.canceller(&self.session)
    }

    fn namespace(&self) -> Namespace {
        self.session.namespace.clone()
    }

    fn dialect(&self) -> &'static dyn Dialect {
        &MysqlDialect
    }

    fn begin(&mut self) -> Result<()> {
        for sql in ["START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY", "SAVEPOINT unlocked"] {
            self.session.run(sql).explain(|| "take a snapshot".into())?;
        }
        self.in_snapshot = true;
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        self.in_snapshot = false;
        self.session.run("ROLLBACK").map(drop).explain(|| "let go of a snapshot".into())
    }

    fn list(&mut self) -> Result<Vec<Name>> {
        catalog::tables(&mut self.session)
    }

    fn references(&mut self) -> Result<Vec<Reference>> {
        let cascades = catalog::cascades(&mut self.session)?;
        let references = catalog::links(&mut self.session)?.into_iter().map(|(constraint, link)| Reference {
            evades_triggers: cascades.iter().any(|(table, name)| *table == link.child && *name == constraint),
            constraint,
            child: link.child,
            parent: link.parent,
        });
        Ok(references.collect())
    }

    fn describe(&mut self, name: &Name) -> Result<Description> {
        // The catalogue hides the columns that the account may not read, and `SELECT *` does not.
        let from = qualified(name);
        self.probe(name, &from)?;
        let gone = || Error::new(ErrorKind::Unavailable, format!("table {name} was just dropped"), "run the job again");
        let relation = Relation::find(&mut self.session, name)?.ok_or_else(gone)?;
        let attributes = catalog::columns(&mut self.session, name)?;
        let key = catalog::primary_key(&mut self.session, name, &attributes)?;

        let mut warnings = Vec::new();
        if !relation.is_transactional() {
            let engine = &relation.engine;
            warnings.push(format!("table {name} uses {engine}, so it has no snapshot and its writers wait for a read"));
        }
        let columns = attributes.into_iter().map(|it| self.column(name, it, &mut warnings)).collect();
        let table = Table { comment: relation.comment, ..Table::new(name.clone(), columns, key.columns) };
        let outputs = table.columns.iter().map(|column| output(name, column)).collect();
        let resumable = key.is_plain && !table.key.is_empty() && table.key_columns().all(compares_as_it_sorts);
        let order =
            table.key_columns().map(|it| Sort { column: MysqlDialect.column(name, &it.name), collate: "".into() });
        let order = order.filter(|_| resumable).collect();
        Ok(Description { table, from, outputs, order, resumable, estimated_rows: relation.estimated_rows, warnings })
    }

    fn describe_query(&mut self, name: &Name, sql: &str) -> Result<Description> {
        let from = format!("({sql}\n) {}", quote(&name.table));
        let columns = self.probe(name, &from)?.into_iter().map(|column| {
            let shape = decode::shape(&column);
            let is_alias = shape == Shape::Json && self.session.flavour == Flavour::MariaDb;
            let mysql_type = if is_alias { String::new() } else { shape.to_string() };
            Column { mysql_type, ..Column::new(column.name_str(), shape.data_type()) }
        });
        let table = Table::new(name.clone(), columns.collect(), Vec::new());
        let outputs = table.columns.iter().map(|column| output(name, column)).collect();
        Ok(Description { outputs, ..Description::new(table, from) })
    }

    fn scan(&mut self, scan: &Scan<'_>, out: &mut Collector<'_>) -> Result<()> {
        self.read(scan.table, &scan.sql(), scan.layouts, &mut |row| {
            out.push(row)?;
            if out.is_full() { out.flush() } else { Ok(()) }
        })
    }

    fn query(&mut self, table: &Name, sql: &str, layouts: &[Layout], each: &mut EachRow<'_>) -> Result<()> {
        self.read(table, sql, layouts, each)
    }

    fn logged_keys(&mut self, log: &str, table: &Table, condition: &str) -> Result<String> {
        Ok(dialect::logged_keys(log, table, condition))
    }

    fn oldest_transaction(&mut self) -> Result<Duration> {
        // The start is shown in the zone of the server's host.
        let sql = "SELECT coalesce(max(timestampdiff(SECOND, trx_started, convert_tz(now(), '+00:00', 'SYSTEM'))), 0)
                   FROM information_schema.innodb_trx WHERE trx_rows_modified > 0";
        match self.session.one::<i64>(sql) {
            // Without the PROCESS right, the account sees none.
            Err(mysql::Error::MySqlError(report)) if report.code == 1227 => Ok(Duration::ZERO),
            age => age.map(|age| Duration::from_secs(age.max(0) as u64)).explain(|| "list open transactions".into()),
        }
    }

    fn blind_spots(&mut self, name: &Name) -> Result<Vec<String>> {
        Ok(vec![format!("TRUNCATE of table {name} fires no trigger; reload the job after one")])
    }
}

/// Reads the column, or a logged key that stands in for it and cannot have its type.
fn output(table: &Name, column: &Column) -> String {
    let stored = MysqlDialect.column(table, &column.name);
    match column.data_type {
        Type { kind: Kind::FixedBits, size: Some(bits), .. } => format!("lpad(bin({stored} + 0), {bits}, '0')"),
        Type { kind: Kind::Instant, .. } => format!("{stored} AS {}", decode::INSTANT),
        _ => stored,
    }
}

/// An enum or a set sorts by its labels' positions, and compares by their text.
fn compares_as_it_sorts(column: &Column) -> bool {
    !matches!(Shape::parse(&column.mysql_type), None | Some(Shape::Enum(_) | Shape::Set(_) | Shape::Geometry(_)))
}
