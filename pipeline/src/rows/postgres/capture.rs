//! PostgreSQL's triggers and their log. Each table has a function of its own, named by its tag, and two triggers.

use tokio_postgres::Row;

use super::client::Client;
use super::config::Config;
use super::describe;
use super::dialect::Postgres;
use super::error::Explain;
use crate::rows::reader::{Capture, Dialect, Installed};
use crate::rows::schema::{Name, Table, comma_separated, quote};
use crate::rows::value::Value;
use crate::{Error, ErrorKind, Result};

/// The application's writes queue behind a `CREATE TRIGGER` that waits for its lock.
const SESSION: &str = "SET lock_timeout = '2s'; SET default_transaction_isolation = 'read committed'";

/// A trigger has an argument if it was set to fire always. Disabling and enabling it undoes that, and so shows.
const INSTALLED: &str = "
    SELECT p.proname::text, min(n.nspname::text) FILTER (WHERE NOT c.relispartition),
           min(c.relname::text) FILTER (WHERE NOT c.relispartition),
           count(*) FILTER (WHERE NOT c.relispartition) = 2
               AND bool_and(t.tgenabled = 'A' OR (t.tgenabled = 'O' AND t.tgnargs = 0))
    FROM pg_proc p LEFT JOIN pg_trigger t ON t.tgfoid = p.oid
    LEFT JOIN pg_class c ON c.oid = t.tgrelid LEFT JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE p.proname > $1::text::name AND p.proname < ($1 || '~')::name AND p.pronamespace = to_regnamespace($2)
    GROUP BY p.proname";

pub(super) struct PostgresCapture {
    client: Client,
    /// Quoted. It holds the log and the functions.
    schema: String,
    prefix: String,
}

impl PostgresCapture {
    pub(super) fn connect(config: &Config, prefix: &str) -> Result<Self> {
        let (mut client, namespace) = config.connect()?;
        client.batch_execute(SESSION).explain(|| format!("connect to {config}"))?;
        Ok(Self { client, schema: quote(&namespace.default_schema.unwrap_or_default()), prefix: prefix.into() })
    }

    fn holds(&mut self, condition: &str, name: &str) -> Result<bool> {
        let row = self.client.query_one(&format!("SELECT {condition}"), &[&name]);
        row.and_then(|row| row.try_get(0)).explain(|| format!("look up {name}"))
    }

    /// Nothing that the application does to its table makes this fail:
    ///
    /// - A session's plan goes stale when a key column changes its type, so the keys are then read by `EXECUTE`.
    /// - If a key column is gone, the entry asks for the whole table.
    /// - With the log gone, nothing is logged. The next pass reports that.
    ///
    /// The blocks that catch errors write nothing, and so use up no transaction ids.
    fn body(&self, table: &Table) -> String {
        let literal = |text: &str| Postgres.literal(Value::Text(text));
        let key = |row: &str| {
            let parts = table.key_columns().map(|column| format!("format('%s', {row}.{})", quote(&column.name)));
            format!("ARRAY[{}]", comma_separated(parts))
        };
        let (log, old, new) = (self.log(), key("OLD"), key("NEW"));
        let (log_name, replanned) = (literal(&log), literal(&format!("SELECT {}, {}", key("($1)"), key("($2)"))));
        format!(
            "DECLARE old_key text[]; new_key text[];
             BEGIN
                 IF to_regclass({log_name}) IS NULL THEN RETURN NULL; END IF;
                 IF TG_LEVEL = 'ROW' THEN
                     BEGIN
                         old_key := {old}; new_key := {new};
                     EXCEPTION WHEN OTHERS THEN
                         BEGIN
                             EXECUTE {replanned} INTO old_key, new_key USING OLD, NEW;
                         EXCEPTION WHEN OTHERS THEN new_key := NULL;
                         END;
                     END;
                 END IF;
                 IF new_key IS NULL THEN
                     INSERT INTO {log} (tag, whole) VALUES (left(TG_NAME, -2), 1);
                     RETURN NULL;
                 END IF;
                 IF TG_OP <> 'INSERT' THEN
                     INSERT INTO {log} (tag, key) VALUES (left(TG_NAME, -2), old_key);
                 END IF;
                 IF TG_OP = 'INSERT' OR (TG_OP = 'UPDATE' AND new_key <> old_key COLLATE \"C\") THEN
                     INSERT INTO {log} (tag, key) VALUES (left(TG_NAME, -2), new_key);
                 END IF;
                 RETURN NULL;
             END"
        )
    }
}

impl Capture for PostgresCapture {
    fn log(&self) -> String {
        format!("{}.{}_log", self.schema, self.prefix)
    }

    fn has_log(&mut self) -> Result<bool> {
        self.holds("to_regclass($1) IS NOT NULL", &self.log())
    }

    fn create_log(&mut self) -> Result<()> {
        let log = self.log();
        let sql = format!(
            "CREATE TABLE {log} (id int8 GENERATED ALWAYS AS IDENTITY PRIMARY KEY, tag text NOT NULL,
                                 whole int2 NOT NULL DEFAULT 0, round int8, key text[]);
             CREATE INDEX ON {log} (round)"
        );
        self.client.batch_execute(&sql).explain(|| format!("create the log table {log}"))
    }

    fn installed(&mut self) -> Result<Vec<Installed>> {
        let parse = |row: &Row| {
            let is_whole = row.try_get::<_, Option<bool>>(3)? == Some(true);
            let table = is_whole.then(|| Ok(Name { schema: row.try_get(1)?, table: row.try_get(2)? })).transpose()?;
            Ok(Installed { tag: row.try_get(0)?, table })
        };
        let rows = self.client.query(INSTALLED, &[&self.prefix, &self.schema]);
        rows.and_then(|rows| rows.iter().map(parse).collect()).explain(|| "list the job's triggers".into())
    }

    fn check(&mut self, tables: &[&Table]) -> Result<()> {
        let refuse = |cause: String, remedy: String| Err(Error::new(ErrorKind::NotAllowed, cause, remedy));
        let schema = self.schema.clone();
        if !self.holds("has_schema_privilege(to_regnamespace($1), 'CREATE') IS TRUE", &schema)? {
            return refuse(
                "the job's log table cannot be created".into(),
                format!("grant CREATE on schema {schema} to the URL's user"),
            );
        }
        let mut refused = Vec::new();
        for Table { name, .. } in tables {
            if !self.holds("has_table_privilege($1::text, 'TRIGGER')", &name.quoted())? {
                refused.push(name.to_string());
            }
        }
        match refused.is_empty() {
            true => Ok(()),
            false => refuse(
                format!("triggers cannot be created on {}", refused.join(", ")),
                "grant TRIGGER to the URL's user".into(),
            ),
        }
    }

    fn install(&mut self, table: &Table, tag: &str) -> Result<()> {
        let (function, target) = (format!("{}.{tag}", self.schema), table.name.quoted());
        let is_owner =
            self.holds("pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = $1::text::regclass", &target)?;
        let (argument, body) = (if is_owner { "always" } else { "" }, Postgres.literal(Value::Text(&self.body(table))));
        let mut sql = format!(
            "CREATE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
                 SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO, YMD' SET intervalstyle = 'iso_8601'
                 SET extra_float_digits = 3 AS {body};
             CREATE TRIGGER {tag}_r AFTER INSERT OR UPDATE OR DELETE ON {target}
                 FOR EACH ROW EXECUTE FUNCTION {function}({argument});
             CREATE TRIGGER {tag}_t AFTER TRUNCATE ON {target} EXECUTE FUNCTION {function}({argument});"
        );
        if is_owner {
            // Otherwise they sleep through writes that arrive by logical replication.
            sql += &format!("ALTER TABLE {target} ENABLE ALWAYS TRIGGER {tag}_r, ENABLE ALWAYS TRIGGER {tag}_t;");
        }
        // Firing needs no grant, but adding a partition does.
        if !describe::is_partitioned(&mut self.client, &table.name)? {
            sql += &format!("REVOKE ALL ON FUNCTION {function}() FROM PUBLIC");
        }
        self.client.batch_execute(&sql).explain(|| format!("create triggers on table {}", table.name))
    }

    fn remove(&mut self, tag: &str) -> Result<()> {
        // Dropping a trigger by name is for the table's owner alone.
        let sql = format!("DROP FUNCTION IF EXISTS {}.{}() CASCADE", self.schema, quote(tag));
        self.client.batch_execute(&sql).explain(|| format!("remove the triggers {tag}"))
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        self.client.batch_execute(sql).explain(|| format!("write to the log table {}", self.log()))
    }

    fn integers(&mut self, sql: &str) -> Result<Vec<Vec<i64>>> {
        let integer = |row: &Row, at| row.try_get(at).or_else(|_| row.try_get::<_, i32>(at).map(i64::from));
        let parse = |row: &Row| (0..row.len()).map(|at| integer(row, at)).collect();
        let rows = self.client.query_typed(sql, &[]);
        rows.and_then(|rows| rows.iter().map(parse).collect()).explain(|| format!("read the log table {}", self.log()))
    }
}
