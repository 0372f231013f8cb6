//! A job's log table and triggers in MySQL.

use std::collections::BTreeMap;

use super::catalog;
use super::dialect::{qualified, quote, to_log};
use super::error::Explain;
use super::grants::Grants;
use super::session::Session;
use crate::rows::reader::{Capture, Installed};
use crate::rows::schema::{Name, Table, comma_separated};
use crate::{Error, ErrorKind, Result};

/// MySQL's own limit for an index.
const MAX_KEY_PARTS: usize = 16;
const IDS_PER_STATEMENT: usize = 1000;
const NO_SUCH_COLUMN: u16 = 1054;

pub(super) fn key_column(part: usize) -> String {
    format!("key{part}")
}

pub(super) struct MysqlCapture {
    session: Session,
    prefix: String,
    log: Name,
}

impl MysqlCapture {
    pub(super) fn new(session: Session, prefix: &str) -> Self {
        let log = catalog::named((session.database.clone(), format!("{prefix}_log")));
        Self { session, prefix: prefix.into(), log }
    }

    /// The name and the table of each trigger that writes to this log, whose name starts with `prefix`. A job of the
    /// same name on another database of the server has the same prefix.
    fn triggers(&mut self, prefix: &str) -> Result<Vec<(String, Name)>> {
        let sql = "SELECT trigger_name, trigger_schema, event_object_table FROM information_schema.triggers
                   WHERE locate(?, trigger_name) = 1 AND locate(?, action_statement) > 0";
        let found = self.session.select(sql, (prefix, self.log())).explain(|| "list the triggers".into())?;
        Ok(found.into_iter().map(|(name, database, table)| (name, catalog::named((database, table)))).collect())
    }

    /// Finds the entries without locks, and gives `change` a join that looks each `entry` up by its id. A statement that
    /// searched the log, even for a list of ids, would wait for the entries that are not committed yet.
    fn change_entries(&mut self, condition: &str, change: impl Fn(&str) -> String) -> Result<()> {
        let log = self.log();
        let last = self.integers(&format!("SELECT coalesce(max(id), 0) FROM {log}"))?.concat().pop().unwrap_or(0);
        loop {
            let sql = format!("SELECT id FROM {log} WHERE {condition} AND id <= {last} LIMIT {IDS_PER_STATEMENT}");
            let ids = self.integers(&sql)?.concat();
            if !ids.is_empty() {
                let ids = ids.iter().map(|id| format!("SELECT {id} AS id")).collect::<Vec<_>>().join(" UNION ALL ");
                self.execute(&change(&format!(
                    "({ids}) ids STRAIGHT_JOIN {log} entry FORCE INDEX (PRIMARY) ON entry.id = ids.id"
                )))?;
            }
            if ids.len() < IDS_PER_STATEMENT {
                return Ok(());
            }
        }
    }
}

impl Capture for MysqlCapture {
    fn log(&self) -> String {
        qualified(&self.log)
    }

    fn has_log(&mut self) -> Result<bool> {
        Ok(catalog::Relation::find(&mut self.session, &self.log)?.is_some())
    }

    fn create_log(&mut self) -> Result<()> {
        let key = comma_separated((0..MAX_KEY_PARTS).map(|part| format!("{} longblob", key_column(part))));
        let sql = format!(
            "CREATE TABLE IF NOT EXISTS {} (id bigint AUTO_INCREMENT PRIMARY KEY, tag varchar(64) NOT NULL,
             whole int NOT NULL DEFAULT 0, round bigint, {key}, KEY (round)){}",
            self.log(),
            self.session.flavour.table_options()
        );
        self.session.run(&sql).map(drop).explain(|| format!("create table {}", self.log))
    }

    fn installed(&mut self) -> Result<Vec<Installed>> {
        let mut tables = BTreeMap::<String, Vec<Name>>::new();
        for (name, table) in self.triggers(&self.prefix.clone())? {
            tables.entry(name.rsplit_once('_').map_or(&*name, |(tag, _)| tag).into()).or_default().push(table);
        }
        let complete = |(tag, mut tables): (String, Vec<Name>)| Installed {
            tag,
            table: tables.pop().filter(|_| tables.len() == 2),
        };
        Ok(tables.into_iter().map(complete).collect())
    }

    fn check(&mut self, tables: &[&Table]) -> Result<()> {
        let (grants, home) = (Grants::read(&mut self.session)?, self.session.database.clone());
        let rights = ["SELECT", "INSERT", "UPDATE", "DELETE", "CREATE"];
        grants.require(&rights[..if self.has_log()? { 4 } else { 5 }], &home, Some(&self.log.table))?;
        for Table { name, key, .. } in tables {
            grants.require(&["TRIGGER"], name.schema.as_ref().unwrap_or(&home), Some(&name.table))?;
            if key.len() > MAX_KEY_PARTS {
                let cause = format!("the key of table {name} has more than {MAX_KEY_PARTS} columns");
                return Err(Error::new(ErrorKind::Config, cause, "name a shorter `key`, or use another mode"));
            }
        }
        let sql = "SELECT @@log_bin AND NOT @@log_bin_trust_function_creators";
        let is_guarded: bool = self.session.one(sql).explain(|| "check the server's settings".into())?;
        if is_guarded && !tables.is_empty() && !grants.allows("SUPER", &home, None) {
            let cause = "the server keeps a binary log, so it lets only an account with SUPER create triggers";
            return Err(Error::new(ErrorKind::NotAllowed, cause, "set its log_bin_trust_function_creators to ON"));
        }
        Ok(())
    }

    /// Creating a trigger waits for the transactions that have used the table. It runs with this account's rights.
    fn install(&mut self, table: &Table, tag: &str) -> Result<()> {
        let (log, parts) = (self.log(), comma_separated((0..table.key.len()).map(key_column)));
        let key = |row: &str| {
            comma_separated(table.key_columns().map(|it| to_log(it, &format!("{row}.{}", quote(&it.name)))))
        };
        let entry = |row| format!("INSERT INTO {log} (tag, {parts}) VALUES ('{tag}', {});", key(row));
        let update =
            format!("{} IF NOT (({}) <=> ({})) THEN {} END IF;", entry("OLD"), key("OLD"), key("NEW"), entry("NEW"));
        // If a column of the key is renamed, the application's writes must still succeed.
        let handler =
            format!("DECLARE EXIT HANDLER FOR {NO_SUCH_COLUMN} INSERT INTO {log} (tag, whole) VALUES ('{tag}', 1);");
        for (event, body) in [("insert", entry("NEW")), ("update", update), ("delete", entry("OLD"))] {
            let name = qualified(&Name { table: format!("{tag}_{event}"), ..table.name.clone() });
            let on = qualified(&table.name);
            let sql = format!("CREATE TRIGGER {name} AFTER {event} ON {on} FOR EACH ROW BEGIN {handler} {body} END");
            let created =
                self.session.run(&format!("DROP TRIGGER IF EXISTS {name}")).and_then(|_| self.session.run(&sql));
            if created.is_err() {
                // It has the better words for a missing right.
                self.check(&[table])?;
            }
            created.explain(|| format!("create a trigger on table {}", table.name))?;
        }
        Ok(())
    }

    fn remove(&mut self, tag: &str) -> Result<()> {
        self.triggers(&format!("{tag}_"))?.into_iter().try_for_each(|(name, table)| {
            let sql = format!("DROP TRIGGER IF EXISTS {}", qualified(&Name { table: name, ..table.clone() }));
            self.session.run(&sql).map(drop).explain(|| format!("drop a trigger from table {table}"))
        })
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        self.session.run(sql).map(drop).explain(|| format!("change table {}", self.log))
    }

    fn claim(&mut self, round: i64, condition: &str) -> Result<()> {
        self.change_entries(condition, |entries| format!("UPDATE {entries} SET entry.round = {round}"))
    }

    fn prune(&mut self, round: i64) -> Result<()> {
        self.change_entries(&format!("round BETWEEN 1 AND {round}"), |entries| format!("DELETE entry FROM {entries}"))
    }

    fn integers(&mut self, sql: &str) -> Result<Vec<Vec<i64>>> {
        let parse = |row: mysql::Row| row.unwrap().into_iter().map(|it| mysql::from_value_opt(it).ok()).collect();
        let rows = self.session.show(sql).and_then(|rows| {
            rows.into_iter().map(parse).collect::<Option<_>>().ok_or(mysql::DriverError::UnexpectedPacket.into())
        });
        rows.explain(|| format!("read table {}", self.log))
    }
}
