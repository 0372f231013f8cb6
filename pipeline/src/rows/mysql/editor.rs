//! Deletes from MySQL's tables, and tells what that would set off.

use std::collections::HashMap;
use std::time::Duration;

use super::catalog::{self, NOT_OWN, OF_TABLE, Relation, about};
use super::dialect::qualified;
use super::error::{self, Explain};
use super::grants::{self, Grants};
use super::session::Flavour;
use super::source::MysqlReader;
use crate::rows::editor::{Editor, Fabric, ForeignKey, no_replica, not_replicating};
use crate::rows::reader::Description;
use crate::rows::schema::Name;
use crate::rows::store::{Index, Refusal, RefusalKind, Verdict};
use crate::{Error, ErrorKind, Result};

/// Any of these shows a table's foreign keys, and a table in any database may refer to ours. In MariaDB, `SELECT` hides
/// their rules.
const REVEALING: [&str; 4] = ["REFERENCES", "INSERT", "UPDATE", "DELETE"];

impl Editor for MysqlReader {
    fn foreign_keys(&mut self) -> Result<Vec<ForeignKey>> {
        let sql = format!(
            "SELECT constraint_schema, table_name, constraint_name, delete_rule
             FROM information_schema.referential_constraints WHERE constraint_schema {NOT_OWN}"
        );
        let rules = self.session.show(&sql).explain(|| "list the foreign keys".into())?.into_iter();
        let mut rules: HashMap<(Name, String), String> =
            rules.map(|(database, table, name, rule)| ((catalog::named((database, table)), name), rule)).collect();
        let keys = catalog::links(&mut self.session)?.into_iter().map(|(name, link)| {
            let rule = rules.remove(&(link.child.clone(), name));
            ForeignKey::new(link, rule.unwrap_or_else(|| "rule that the account may not see".into()))
        });
        Ok(keys.collect())
    }

    fn fabric(&mut self, name: &Name) -> Result<Fabric> {
        let session = &mut self.session;
        let indexes = format!(
            "SELECT index_name, non_unique = 0, coalesce(column_name, '') FROM information_schema.statistics
             WHERE {OF_TABLE} ORDER BY index_name, seq_in_index"
        );
        let triggers = "SELECT trigger_name FROM information_schema.triggers
                        WHERE event_object_schema = ? AND event_object_table = ? AND event_manipulation = 'DELETE'";
        let slots = catalog::columns(session, name)?.into_iter().map(|column| column.slot);

        let (grants, database) = (Grants::read(session)?, name.schema.as_deref().unwrap_or_default());
        let hazard = match Relation::find(session, name)? {
            Some(relation) if !relation.is_transactional() => {
                let cause = format!("table {name} uses {}, which can neither lock rows nor roll back", relation.engine);
                let remedy = format!("run ALTER TABLE {} ENGINE = InnoDB, or set delete = false", qualified(name));
                Some(Error::new(ErrorKind::Config, cause, remedy))
            }
            _ if !REVEALING.iter().any(|right| grants.allows_everywhere(right)) => {
                let account = grants::account(session)?;
                let cause = format!("{account} may not see every foreign key that could cascade from table {name}");
                let remedy = format!("run GRANT REFERENCES ON *.* TO {account}, which shows no rows");
                Some(Error::new(ErrorKind::NotAllowed, cause, remedy))
            }
            _ => None,
        };
        Ok(Fabric {
            indexes: Index::gather(&about(session, name, &indexes)?),
            generated: slots.filter(|slot| slot.generated).map(|slot| slot.name).collect(),
            on_delete: about(session, name, triggers)?,
            hazard,
            // A foreign key needs the same collation on both sides.
            loose_collations: Vec::new(),
            lacks: grants.require(&["DELETE"], database, Some(&name.table)).err(),
        })
    }

    fn lag(&mut self) -> Result<Duration> {
        let (sql, column) = match self.session.flavour {
            Flavour::Mysql => ("SHOW REPLICA STATUS", "Seconds_Behind_Source"),
            Flavour::MariaDb => ("SHOW ALL REPLICAS STATUS", "Seconds_Behind_Master"),
        };
        let channels: Vec<mysql::Row> = self.session.show(sql).explain(|| "ask how far it is behind".into())?;
        // It is NULL unless both of the channel's threads run.
        let lags: Option<Vec<u64>> = channels.iter().map(|channel| channel.get_opt(column)?.ok()).collect();
        lags.ok_or_else(not_replicating)?.into_iter().max().map(Duration::from_secs).ok_or_else(no_replica)
    }

    fn begin_edit(&mut self) -> Result<()> {
        self.session.run("START TRANSACTION").map(drop).explain(|| "begin a transaction".into())
    }

    fn columns(&mut self, table: &Description) -> Result<Vec<String>> {
        Ok(self.probe(&table.table.name, &table.from)?.iter().map(|column| column.name_str().into()).collect())
    }

    fn change(&mut self, table: &Name, sql: &str) -> Result<Verdict<u64>> {
        // Not for the whole session, or `SKIP LOCKED` would fail.
        let never_waits = self.session.flavour == Flavour::MariaDb && sql.starts_with("DELETE");
        let prefix = if never_waits { "SET STATEMENT innodb_lock_wait_timeout = 0 FOR " } else { "" };
        match self.session.run(&[prefix, sql].concat()) {
            Err(mysql::Error::MySqlError(report)) if matches!(report.code, 1216 | 1217 | 1451 | 1452) => {
                Ok(Err(Refusal { kind: RefusalKind::Link, column: None, cause: "a row breaks a foreign key".into() }))
            }
            Err(mysql::Error::MySqlError(report))
                if let Some(refusal) = error::refusal(report.code, &report.state, &report.message, [].into_iter()) =>
            {
                Ok(Err(refusal))
            }
            outcome => outcome.map(Ok).explain(|| format!("write table {table}")),
        }
    }
}
