//! Deletes from PostgreSQL's tables, and tells what that would set off.

use std::time::Duration;

use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::catalog::link;
use super::error::{Explain, judge};
use super::source::PostgresReader;
use crate::rows::editor::{Editor, Fabric, ForeignKey, no_replica, not_replicating};
use crate::rows::reader::{Description, changed};
use crate::rows::schema::Name;
use crate::rows::store::{Index, Verdict};
use crate::{Error, ErrorKind, Result};

/// It gives up before `deadlock_timeout` could pick the application's transaction, and a node that hangs loses its
/// locks. Deferring lets rows that refer to each other go together.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; SET LOCAL lock_timeout = '400ms';
    SET LOCAL idle_in_transaction_session_timeout = '60s'; SET CONSTRAINTS ALL DEFERRED";

/// A key of or to a partition counts as its root's.
const FOREIGN_KEYS: &str = "
    SELECT cn.nspname::text, c.relname::text, pn.nspname::text, p.relname::text,
           ARRAY(SELECT attname::text FROM unnest(f.conkey) WITH ORDINALITY k (number, place)
                 JOIN pg_attribute ON attrelid = f.conrelid AND attnum = number ORDER BY place),
           ARRAY(SELECT attname::text FROM unnest(f.confkey) WITH ORDINALITY k (number, place)
                 JOIN pg_attribute ON attrelid = f.confrelid AND attnum = number ORDER BY place),
           CASE f.confdeltype WHEN 'a' THEN 'NO ACTION' WHEN 'r' THEN 'RESTRICT' WHEN 'n' THEN 'SET NULL'
                              WHEN 'd' THEN 'SET DEFAULT' ELSE 'CASCADE' END
    FROM pg_constraint f
    JOIN pg_class c ON c.oid = coalesce(pg_partition_root(f.conrelid), f.conrelid)
    JOIN pg_class p ON p.oid = coalesce(pg_partition_root(f.confrelid), f.confrelid)
    JOIN pg_namespace cn ON cn.oid = c.relnamespace JOIN pg_namespace pn ON pn.oid = p.relnamespace
    WHERE f.contype = 'f' AND f.conparentid = 0";

const INDEXES: &str = "
    SELECT indexrelid::text, indisunique AND indpred IS NULL, coalesce(attname::text, '')
    FROM pg_index CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY k (number, place)
    LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
    WHERE indrelid = $1::regclass AND indisvalid AND place <= indnkeyatts ORDER BY indexrelid, place";

const LOOSE_COLLATIONS: &str = "
    SELECT attname::text, format('%s.%I', collnamespace::regnamespace, collname) FROM pg_attribute
    JOIN pg_collation c ON c.oid = attcollation WHERE attrelid = $1::regclass AND NOT collisdeterministic";

/// Locking a row takes the right to update one of its columns.
const FABRIC: &str = "
    SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = t AND attgenerated <> '' AND NOT attisdropped),
           ARRAY(SELECT tgname::text FROM pg_trigger
                 WHERE (tgrelid = t OR tgrelid IN (SELECT relid FROM pg_partition_tree(t)))
                   AND tgtype & 8 <> 0 AND NOT tgisinternal AND tgenabled <> 'D'
                 UNION SELECT rulename::text FROM pg_rewrite WHERE ev_class = t AND ev_type = '4'),
           has_table_privilege(t, 'DELETE') AND has_any_column_privilege(t, 'UPDATE'), quote_ident(current_user),
           row_security_active(t)
    FROM CAST($1 AS regclass) t";

/// A standby that has replayed all that it received is not behind, however long ago the last commit was.
const LAG: &str = "
    SELECT pg_is_in_recovery(), EXISTS (SELECT FROM pg_stat_wal_receiver),
           CASE WHEN pg_last_wal_receive_lsn() <= pg_last_wal_replay_lsn() THEN 0
           ELSE extract(epoch FROM now() - coalesce(pg_last_xact_replay_timestamp(), pg_postmaster_start_time()))
           END::float8";

impl Editor for PostgresReader {
    fn foreign_keys(&mut self) -> Result<Vec<ForeignKey>> {
        let parse = |row: &Row| Ok(ForeignKey::new(link(row)?, row.try_get(6)?));
        let rows = self.client.query_typed(FOREIGN_KEYS, &[]);
        rows.and_then(|rows| rows.iter().map(parse).collect()).explain(|| "list the foreign keys".into())
    }

    fn fabric(&mut self, name: &Name) -> Result<Fabric> {
        let (doing, quoted) = (|| format!("look up table {name}"), name.quoted());
        let part = |row: &Row| Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?));
        let parts = self.client.query_typed(INDEXES, &[(&quoted, Type::TEXT)]);
        let parts: Vec<_> = parts.and_then(|rows| rows.iter().map(part).collect()).explain(doing)?;

        let row = self.client.query_typed(FABRIC, &[(&quoted, Type::TEXT)]).explain(doing)?.pop();
        let row = row.ok_or_else(|| changed(name))?;
        let (may_delete, user): (bool, &str) = (row.try_get(2).explain(doing)?, row.try_get(3).explain(doing)?);
        let lacks = (!may_delete).then(|| {
            let cause = format!("{user} may not lock and delete the rows of table {name}");
            Error::new(ErrorKind::NotAllowed, cause, format!("run GRANT UPDATE, DELETE ON {quoted} TO {user}"))
        });
        let hazard = row.try_get::<_, bool>(4).explain(doing)?.then(|| {
            let cause = format!("row-level security may hide rows of table {name} from {user}");
            Error::new(ErrorKind::NotAllowed, cause, format!("run ALTER ROLE {user} BYPASSRLS"))
        });
        let collation = |row: &Row| Ok((row.try_get(0)?, row.try_get(1)?));
        let loose = self.client.query_typed(LOOSE_COLLATIONS, &[(&quoted, Type::TEXT)]);
        let loose_collations = loose.and_then(|rows| rows.iter().map(collation).collect()).explain(doing)?;
        let (generated, on_delete) = (row.try_get(0).explain(doing)?, row.try_get(1).explain(doing)?);
        Ok(Fabric { indexes: Index::gather(&parts), generated, loose_collations, on_delete, hazard, lacks })
    }

    fn lag(&mut self) -> Result<Duration> {
        let parse = |row: Row| Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?));
        match self.client.query_one(LAG, &[]).and_then(parse).explain(|| "ask how far it is behind".into())? {
            (false, ..) => Err(no_replica()),
            (true, false, _) => Err(not_replicating()),
            (true, true, seconds) => Ok(Duration::try_from_secs_f64(seconds).unwrap_or_default()),
        }
    }

    fn begin_edit(&mut self) -> Result<()> {
        self.client.batch_execute(BEGIN).explain(|| "begin a transaction".into())
    }

    fn columns(&mut self, table: &Description) -> Result<Vec<String>> {
        let statement = self.client.prepare(&format!("SELECT * FROM {}", table.from));
        let statement = statement.explain(|| format!("read table {}", table.table.name))?;
        Ok(statement.columns().iter().map(|column| column.name().into()).collect())
    }

    fn change(&mut self, table: &Name, sql: &str) -> Result<Verdict<u64>> {
        self.client.execute_typed(sql, &[]).map_or_else(|error| judge(&error, table).map(Err), |rows| Ok(Ok(rows)))
    }
}
