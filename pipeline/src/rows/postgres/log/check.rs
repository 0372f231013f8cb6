//! What following PostgreSQL's log needs, each with the statement that provides it.

use super::PostgresLog;
use super::layout::{Layout, Member};
use crate::rows::postgres::error::Explain;
use crate::rows::schema::{Table, comma_separated, quote};
use crate::{Error, ErrorKind, Finding, Result};

const SERVER: &str = "
    SELECT current_setting('server_version_num')::int, pg_is_in_recovery(), current_setting('wal_level') = 'logical',
           EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1)
               OR (SELECT count(*) FROM pg_replication_slots) < current_setting('max_replication_slots')::int,
           current_setting('max_replication_slots')::int, current_setting('max_slot_wal_keep_size', true) = '-1',
           has_database_privilege(current_database(), 'CREATE'),
           (SELECT pg_has_role(pubowner, 'USAGE') FROM pg_publication WHERE pubname = $1),
           EXISTS (SELECT FROM pg_publication p WHERE pubname = $1 AND NOT to_jsonb(p) @> '{\"pubinsert\": true,
                   \"pubupdate\": true, \"pubdelete\": true, \"pubtruncate\": true, \"pubviaroot\": false}')";

struct Server {
    version: i32,
    is_standby: bool,
    is_logical: bool,
    has_room: bool,
    slots: i32,
    keeps_any_amount: Option<bool>,
    may_create: bool,
    /// `None` if there is none yet.
    owns_publication: Option<bool>,
    has_odd_publication: bool,
}

pub(super) fn check(log: &mut PostgresLog, tables: &[&Table]) -> Result<Vec<Finding>> {
    let (server, database, name) = (Server::read(log)?, log.config.to_string(), log.name.clone());
    if server.version < 130_000 {
        let cause = format!("{database} is older than PostgreSQL 13");
        return Ok(vec![fault(cause, "upgrade it, or use mode \"trigger\"")]);
    }
    if server.is_standby {
        return Ok(vec![fault(format!("{database} is a standby"), "point the connection at the primary server")]);
    }
    let mut found = Vec::new();
    if !server.is_logical {
        let remedy = "run ALTER SYSTEM SET wal_level = logical, and restart the server";
        found.push(fault(format!("{database} does not write a logical log"), remedy));
    }
    if !server.has_room {
        let remedy = format!("run ALTER SYSTEM SET max_replication_slots = {}, and restart it", server.slots + 10);
        found.push(fault(format!("{database} has no free replication slot"), remedy));
    }
    if server.has_odd_publication {
        let remedy = format!(
            "run ALTER PUBLICATION {name} SET (publish = 'insert, update, delete, truncate', \
             publish_via_partition_root = false), and then the job with --reload"
        );
        found.push(fault(format!("publication {name} leaves out some changes"), remedy));
    }
    let login = log.login()?;
    found.extend(login.try_out().err().map(Finding::Fault));

    let layouts = log.layouts(&tables.iter().map(|table| &table.name).collect::<Vec<_>>())?;
    let mut unpublished = Vec::new();
    for (table, layout) in tables.iter().zip(&layouts).filter_map(|(table, layout)| Some((table, layout.as_ref()?))) {
        found.extend(check_table(table, layout, server.version));
        unpublished.extend(layout.publishable().into_iter().filter(|member| member.publication.is_none()));
    }
    found.extend(check_grants(&server, &unpublished, &name, &login.user, &login.database));

    if found.is_empty() {
        found.push(Finding::Fine(format!("the log of {database} can be followed, through slot {name}")));
    }
    if server.keeps_any_amount == Some(true) {
        found.push(Finding::Warning(format!(
            "{database} keeps its log without limit while this node is down; cap it with ALTER SYSTEM SET \
             max_slot_wal_keep_size = '50GB', or whatever its disk can spare"
        )));
    }
    Ok(found)
}

impl Server {
    fn read(log: &mut PostgresLog) -> Result<Self> {
        let read = |row: tokio_postgres::Row| {
            Ok(Self {
                version: row.try_get(0)?,
                is_standby: row.try_get(1)?,
                is_logical: row.try_get(2)?,
                has_room: row.try_get(3)?,
                slots: row.try_get(4)?,
                keeps_any_amount: row.try_get(5)?,
                may_create: row.try_get(6)?,
                owns_publication: row.try_get(7)?,
                has_odd_publication: row.try_get(8)?,
            })
        };
        log.client.query_one(SERVER, &[&log.name]).and_then(read).explain(|| "read the server's settings".into())
    }
}

fn check_table(table: &Table, layout: &Layout, version: i32) -> Option<Finding> {
    let name = &table.name;
    let statements = |is_at_fault: &dyn Fn(&Member) -> bool, change: &str| {
        let leaves = layout.leaves().filter(|leaf| is_at_fault(leaf));
        let statements: Vec<_> = leaves.map(|leaf| format!("ALTER TABLE {} {change}", leaf.name)).collect();
        (!statements.is_empty()).then(|| format!("run {}, or exclude the table", statements.join("; ")))
    };
    if let Some(remedy) = statements(&|leaf| !leaf.is_logged, "SET LOGGED") {
        return Some(fault(format!("table {name} is not written to the log"), remedy));
    }
    let names_key =
        |leaf: &Member| !table.key.is_empty() && table.key_columns().all(|it| leaf.identity.contains(&it.name));
    if let Some(remedy) = statements(&|leaf| !leaf.logs_old_rows && !names_key(leaf), "REPLICA IDENTITY FULL") {
        return Some(fault(format!("the log would not say which row of table {name} an update is about"), remedy));
    }
    let identifies = |column: &str| match table.key.is_empty() {
        true => table.columns.iter().any(|it| it.name == column),
        false => table.key_columns().any(|it| it.name == column),
    };
    if let Some(column) = layout.columns.iter().find(|it| (it.is_generated || it.is_money) && identifies(&it.name)) {
        let cause = format!("the log does not spell out column {} of table {name}, which names its rows", column.name);
        return Some(fault(cause, "give the table another key, or leave the column out of `columns`"));
    }
    let has_generated = layout.columns.iter().any(|column| column.is_generated);
    (version >= 180_000 && has_generated && layout.leaves().any(|leaf| leaf.logs_old_rows)).then(|| {
        let cause = format!("table {name} has generated columns and REPLICA IDENTITY FULL, which blocks its updates");
        fault(cause, "give it a primary key and REPLICA IDENTITY DEFAULT, or exclude it")
    })
}

/// A user who owns nothing will do, once an administrator has made the publication.
fn check_grants(server: &Server, unpublished: &[&Member], name: &str, user: &str, database: &str) -> Option<Finding> {
    let owns_tables = unpublished.iter().all(|member| member.is_owned);
    let tables = comma_separated(unpublished.iter().map(|member| format!("ONLY {}", member.name)));
    let remedy = match server.owns_publication {
        // No table could be read, so it is not known yet who owns them.
        None if unpublished.is_empty() => return None,
        None if owns_tables && !server.may_create => {
            format!("run GRANT CREATE ON DATABASE {} TO {}", quote(database), quote(user))
        }
        None if !owns_tables => format!("have a superuser run CREATE PUBLICATION {name} FOR TABLE {tables}"),
        Some(owns) if !(unpublished.is_empty() || (owns && owns_tables)) => {
            format!("have a superuser run ALTER PUBLICATION {name} ADD TABLE {tables}")
        }
        _ => return None,
    };
    Some(Finding::Fault(Error::new(ErrorKind::NotAllowed, format!("{user} may not publish the job's tables"), remedy)))
}

fn fault(cause: String, remedy: impl Into<String>) -> Finding {
    Finding::Fault(Error::new(ErrorKind::Config, cause, remedy))
}
