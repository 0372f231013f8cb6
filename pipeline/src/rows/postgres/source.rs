//! Reads PostgreSQL tables with `COPY`, from one snapshot.

use std::sync::Arc;
use std::time::Duration;

use super::catalog::Relation;
use super::client::Client;
use super::config::Config;
use super::describe;
use super::dialect::Postgres;
use super::error::Explain;
use super::parser::RowParser;
use super::unpack::{Form, HEADER, RowUnpacker, TRAILER};
use crate::Result;
use crate::rows::arrays::Layout;
use crate::rows::connector::EachRow;
use crate::rows::pattern::Namespace;
use crate::rows::reader::{Canceller, Description, Dialect, Reader, Reference, Scan, changed};
use crate::rows::schema::{Name, Table, comma_separated, quote};
use crate::rows::source::Collector;
use crate::rows::value::Value;

/// With sorts off, plans look so costly that the server would compile them. A scan that joins another midway would
/// make the order of a keyless table's rows differ from run to run.
const SESSION: &str = "SET default_transaction_read_only = on; SET jit = off; SET synchronize_seqscans = off";

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// Other users' sessions show their times only to members of `pg_read_all_stats`.
const OLDEST: &str = "
    SELECT coalesce(extract(epoch FROM clock_timestamp() - min(began)), 0)::float8 FROM (
        SELECT xact_start FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'
        UNION ALL SELECT prepared FROM pg_prepared_xacts WHERE database = current_database()) open (began)";

/// Before version 14, each range of `ctid` would scan the whole table.
const PAGES: &str = "
    SELECT pg_relation_size($1::text::regclass) / current_setting('block_size')::int8
    WHERE current_setting('server_version_num')::int >= 140000";

/// Fewer are not worth a connection's turn.
const MIN_PAGES: i64 = 64;

pub(super) struct PostgresReader {
    config: Config,
    pub client: Client,
    namespace: Namespace,
    /// Locks are taken within a savepoint, so that they can be let go while the snapshot lasts.
    has_savepoint: bool,
}

impl PostgresReader {
    pub(super) fn connect(config: &Config) -> Result<Self> {
        let (mut client, namespace) = config.connect()?;
        client.batch_execute(SESSION).explain(|| format!("connect to {config}"))?;
        Ok(Self { config: config.clone(), client, namespace, has_savepoint: false })
    }

    fn copy(
        &mut self,
        table: &Name,
        sql: &str,
        layouts: &[Layout],
        mut each: impl FnMut(&[Value<'_>]) -> Result<()>,
    ) -> Result<()> {
        let doing = || format!("read table {table}");
        let statement = describe::explain_sql(self.client.prepare(sql), doing)?;
        let forms = statement.columns().iter().zip(layouts).map(|(column, &layout)| Form::of(column.type_(), layout));
        let mut unpacker = forms.collect::<Option<_>>().map(RowUnpacker::new);
        let format = if unpacker.is_some() { " BINARY" } else { "" };
        let copy = self.client.copy_out(&format!("COPY ({sql}) TO STDOUT{format}"));
        let (mut copy, mut parser) = (describe::explain_execution(copy, doing)?, RowParser::new(layouts));
        while let Some(lines) = describe::explain_execution(copy.next_rows(), doing)? {
            for line in lines {
                let line = match line {
                    Ok(line) => line,
                    Err(error) => return describe::explain_execution(Err(error), doing),
                };
                let taken = match (&mut unpacker, line.strip_prefix(HEADER).unwrap_or(&line)) {
                    (Some(_), TRAILER | []) => Some(Ok(())),
                    (Some(unpacker), row) => unpacker.unpack(row, &mut each),
                    (None, _) => parser.parse(&line, &mut each),
                };
                taken.ok_or_else(|| changed(table))??;
            }
        }
        Ok(())
    }
}

impl Reader for PostgresReader {
    fn canceller(&self) -> Canceller {
        let (config, token) = (self.config.clone(), self.client.cancel_token());
        Arc::new(move || config.cancel(&token))
    }

    fn namespace(&self) -> Namespace {
        self.namespace.clone()
    }

    fn dialect(&self) -> &'static dyn Dialect {
        &Postgres
    }

    fn begin(&mut self) -> Result<()> {
        self.client.batch_execute(&format!("{BEGIN}; SELECT")).explain(|| "take a snapshot".into())
    }

    fn end(&mut self) -> Result<()> {
        self.has_savepoint = false;
        self.client.batch_execute("ROLLBACK").explain(|| "end the snapshot".into())
    }

    fn export(&mut self) -> Result<Option<String>> {
        let exported = self.client.query_one("SELECT pg_export_snapshot()", &[]);
        exported.and_then(|row| row.try_get(0)).explain(|| "share the snapshot".into())
    }

    fn begin_at(&mut self, snapshot: &str) -> Result<bool> {
        let join = format!("{BEGIN}; SET TRANSACTION SNAPSHOT {}", Postgres.literal(Value::Text(snapshot)));
        match self.client.batch_execute(&join) {
            Err(error) if error.as_db_error().is_some() => self.end().map(|()| false),
            joined => joined.map(|()| true).explain(|| "share the snapshot".into()),
        }
    }

    fn fork(&mut self, count: usize) -> Result<Vec<Box<dyn Reader>>> {
        let (snapshot, mut forks) = (self.export()?.unwrap_or_default(), Vec::<Box<dyn Reader>>::new());
        for _ in 0..count {
            let mut fork = Self::connect(&self.config)?;
            if fork.begin_at(&snapshot)? {
                forks.push(Box::new(fork));
            }
        }
        Ok(forks)
    }

    /// Locks out `TRUNCATE` and `ALTER TABLE`, which a snapshot does not hide.
    fn hold(&mut self, tables: &[&Description]) -> Result<()> {
        let had_savepoint = std::mem::replace(&mut self.has_savepoint, true);
        let release = if had_savepoint { "ROLLBACK TO held" } else { "SAVEPOINT held" };
        self.client.batch_execute(release).explain(|| "let go of the tables that were read".into())?;
        for Description { table: Table { name, .. }, from, .. } in tables {
            let locked = self.client.batch_execute(&format!("SELECT FROM {from} LIMIT 0"));
            locked.explain(|| format!("read table {name}"))?;
            let relation = Relation::find(&mut self.client, name)?.ok_or_else(|| changed(name))?;
            if relation.is_rewritten(&mut self.client, name)? {
                return Err(changed(name));
            }
        }
        Ok(())
    }

    fn list(&mut self) -> Result<Vec<Name>> {
        super::catalog::tables(&mut self.client)
    }

    fn references(&mut self) -> Result<Vec<Reference>> {
        describe::references(&mut self.client)
    }

    fn describe(&mut self, name: &Name) -> Result<Description> {
        describe::table(&mut self.client, name)
    }

    fn describe_query(&mut self, name: &Name, sql: &str) -> Result<Description> {
        describe::query(&mut self.client, name, sql)
    }

    fn scan(&mut self, scan: &Scan<'_>, out: &mut Collector<'_>) -> Result<()> {
        // Sorting a whole table spills to disk, and yields nothing until it is done.
        let sorts = scan.order.is_empty() || scan.is_filtered;
        let set = self.client.batch_execute(&format!("SET enable_sort = {sorts}"));
        set.explain(|| format!("read table {}", scan.table))?;
        let copied = self.copy(scan.table, &scan.sql(), scan.layouts, |row| {
            out.push(row)?;
            if out.is_full() { out.flush() } else { Ok(()) }
        });
        // Otherwise closing the connection reads the rest of the table.
        copied.inspect_err(|_| self.config.cancel(&self.client.cancel_token()))
    }

    fn query(&mut self, table: &Name, sql: &str, layouts: &[Layout], each: &mut EachRow<'_>) -> Result<()> {
        self.copy(table, sql, layouts, each)
    }

    fn logged_keys(&mut self, log: &str, table: &Table, condition: &str) -> Result<String> {
        let declared = describe::declared_key(&mut self.client, table)?;
        let parts = table.key_columns().zip(declared).zip(1..);
        let keys = parts.map(|((column, declared), at)| format!("key[{at}]::{declared} AS {}", quote(&column.name)));
        // The offset keeps the planner from casting other tables' keys.
        let entries = format!("SELECT DISTINCT key FROM {log} WHERE {condition} OFFSET 0");
        Ok(format!("SELECT {} FROM ({entries}) entries", comma_separated(keys)))
    }

    fn slices(&mut self, table: &Description, count: usize) -> Result<Vec<String>> {
        let name = &table.table.name;
        let size = self.client.query_opt(PAGES, &[&name.quoted()]);
        let pages = size.and_then(|row| row.map_or(Ok(0), |row| row.try_get::<_, i64>(0)));
        let pages = pages.explain(|| format!("look up table {name}"))?;
        let count = (pages / MIN_PAGES).min(count as i64);
        // Pages added since the snapshot hold no row that it sees.
        let edge = |slice| format!("'({},0)'", pages * slice / count);
        Ok((0..count).map(|slice| format!("ctid >= {} AND ctid < {}", edge(slice), edge(slice + 1))).collect())
    }

    fn oldest_transaction(&mut self) -> Result<Duration> {
        let seconds = self.client.query_one(OLDEST, &[]).and_then(|row| row.try_get(0));
        Ok(Duration::try_from_secs_f64(seconds.explain(|| "look for open transactions".into())?).unwrap_or_default())
    }

    fn blind_spots(&mut self, name: &Name) -> Result<Vec<String>> {
        let is_partitioned = describe::is_partitioned(&mut self.client, name)?;
        let spot = format!(
            "no trigger sees a partition of table {name} attached, detached, dropped or truncated by itself; run the \
             job with --reload after that"
        );
        Ok(is_partitioned.then_some(spot).into_iter().collect())
    }
}
