//! How a table is stored and published, from which it follows what the log leaves out.

use serde::{Deserialize, Serialize};
use tokio_postgres::types::Type;

use crate::Result;
use crate::rows::changelog::{Drift, Shape};
use crate::rows::postgres::client::Client;
use crate::rows::postgres::error::Explain;
use crate::rows::schema::Name;

/// It takes no lock. Attaching a table updates all its columns' rows in the catalogue, and creating a partition does
/// not, which tells the two apart.
const LAYOUTS: &str = "
    WITH RECURSIVE tree (at, root, member) AS (
        SELECT at, c.oid, c.oid FROM unnest($1::text[], $2::text[]) WITH ORDINALITY t (schema, name, at)
        JOIN pg_namespace n ON n.nspname = t.schema::name
        JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.name::name AND c.relkind IN ('r', 'p')
        UNION ALL
        SELECT at, root, c.oid FROM tree JOIN pg_inherits ON inhparent = member
        JOIN pg_class c ON c.oid = inhrelid AND c.relispartition)
    SELECT at, json_build_object(
        'members', json_agg(json_build_object(
            'oid', c.oid::int8, 'name', format('%I.%I', n.nspname, c.relname), 'file', c.relfilenode::int8,
            'has_rows', c.relkind <> 'p', 'is_logged', c.relpersistence = 'p' AND c.relkind <> 'f',
            'is_owned', pg_has_role(c.relowner, 'USAGE'), 'logs_old_rows', c.relreplident = 'f',
            'identity', ARRAY(
                SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid
                                                              AND attnum = ANY ((indkey::int2[])[:indnkeyatts - 1])
                WHERE indrelid = c.oid AND indimmediate AND indisvalid
                  AND CASE c.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END ORDER BY attnum),
            'defers_key', EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisunique AND NOT indimmediate),
            'publication', (SELECT r.oid::int8 FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
                            WHERE prrelid = c.oid AND pubname = $3::text::name),
            'attachment', (SELECT xmin::text::int8 FROM pg_inherits WHERE inhrelid = c.oid AND c.oid <> root),
            'began_empty', c.relispartition AND EXISTS (
                SELECT FROM pg_attribute a JOIN pg_attribute first ON first.attrelid = c.oid AND first.attnum = -1
                WHERE a.attrelid = c.oid AND a.attnum > 0 AND a.xmin = first.xmin AND a.cmin = first.cmin)
        ) ORDER BY c.oid <> root, c.oid),
        'columns', (SELECT coalesce(json_agg(json_build_object(
            'number', attnum, 'name', attname, 'type_id', atttypid::int8, 'modifier', atttypmod,
            'version', a.xmin::text::int8, 'is_generated', attgenerated <> '', 'has_default', atthasmissing OR atthasdef,
            'is_money', (SELECT typoutput = 'cash_out'::regproc FROM pg_type WHERE oid = atttypid)
        ) ORDER BY attnum), '[]') FROM pg_attribute a WHERE attrelid = root AND attnum > 0 AND NOT attisdropped)
    )::text
    FROM tree JOIN pg_class c ON c.oid = member JOIN pg_namespace n ON n.oid = c.relnamespace GROUP BY at, root";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Layout {
    /// The table, and then its partitions.
    pub members: Vec<Member>,
    pub columns: Vec<Attribute>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Member {
    pub oid: u32,
    /// As SQL.
    pub name: String,
    file: u32,
    pub has_rows: bool,
    pub is_logged: bool,
    pub is_owned: bool,
    pub logs_old_rows: bool,
    /// Otherwise, the columns by which the log names a row that changes.
    pub identity: Vec<String>,
    defers_key: bool,
    /// Its entry in the job's publication.
    pub publication: Option<u32>,
    /// The transaction that last made it a partition.
    attachment: Option<u32>,
    began_empty: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Attribute {
    number: i16,
    pub name: String,
    pub type_id: u32,
    pub modifier: i32,
    /// The transaction that last altered it.
    version: u32,
    pub is_generated: bool,
    has_default: bool,
    /// Its text depends on the server's locale.
    pub is_money: bool,
}

impl Member {
    pub(super) fn names_its_rows(&self) -> bool {
        self.logs_old_rows || !self.identity.is_empty()
    }
}

impl Attribute {
    /// Whether a value that was logged under this type is a value of the column too, and spelt the same.
    pub(super) fn holds(&self, type_id: u32, modifier: i32) -> bool {
        let is_unlimited = self.modifier < 0;
        let is_wider = is_unlimited || (0..=self.modifier).contains(&modifier);
        match (Type::from_oid(type_id), Type::from_oid(self.type_id)) {
            _ if (type_id, modifier) == (self.type_id, self.modifier) => true,
            (Some(Type::VARCHAR | Type::TEXT), Some(Type::VARCHAR | Type::TEXT)) => is_wider,
            (Some(Type::INT2 | Type::INT4), Some(Type::INT4 | Type::INT8)) => true,
            // The scale is in the modifier's lower half.
            (Some(Type::NUMERIC), Some(Type::NUMERIC)) => {
                is_unlimited || (is_wider && modifier & 0xffff == self.modifier & 0xffff)
            }
            _ => false,
        }
    }
}

impl Layout {
    pub(super) fn of(client: &mut Client, publication: &str, tables: &[&Name]) -> Result<Vec<Option<Self>>> {
        let (schemas, names): (Vec<_>, Vec<_>) = tables.iter().map(|name| (&name.schema, &name.table)).unzip();
        let doing = || "look up how the tables are stored".into();
        let mut layouts = vec![None; tables.len()];
        for row in client.query(LAYOUTS, &[&schemas, &names, &publication]).explain(doing)? {
            let (at, json): (i64, &str) = (row.try_get(0).explain(doing)?, row.try_get(1).explain(doing)?);
            let layout = layouts.get_mut((at - 1) as usize).ok_or_else(super::garbled)?;
            *layout = Some(serde_json::from_str(json).map_err(|_| super::garbled())?);
        }
        Ok(layouts)
    }

    pub(super) fn shape(&self) -> Shape {
        let bytes = serde_json::to_vec(self).expect("a layout is plain data");
        // A key that is the identity is checked at once, whatever other constraints are.
        let has_deferred_key = self.members.iter().any(|member| member.defers_key && member.logs_old_rows);
        Shape { bytes, has_deferred_key }
    }

    pub(super) fn from_shape(shape: &Shape) -> Option<Self> {
        serde_json::from_slice(&shape.bytes).ok()
    }

    pub(super) fn leaves(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.has_rows)
    }

    /// What to publish. With a member that has no identity, the server would refuse the application's own updates.
    ///
    /// A parent covers its future partitions, which is safe only if they will inherit a primary key.
    pub(super) fn publishable(&self) -> Vec<&Member> {
        let is_safe = |leaf: &Member| leaf.is_logged && leaf.names_its_rows();
        match self.members.first() {
            _ if !self.leaves().all(is_safe) => Vec::new(),
            Some(root) if !root.identity.is_empty() => vec![root],
            _ => self.leaves().collect(),
        }
    }

    pub(super) fn drift(&self, old: &Self) -> Drift {
        let before = |member: &Member| old.members.iter().find(|it| it.oid == member.oid);
        let covers_all = self.members.first().is_some_and(|root| root.publication.is_some());
        let was_logged = |member: &Member| match before(member) {
            Some(old) => (old.publication, old.attachment) == (member.publication, member.attachment),
            None => !member.has_rows || (covers_all && member.began_empty),
        };
        let is_same_table = self.members.first().map(|it| it.oid) == old.members.first().map(|it| it.oid);
        if !is_same_table || !self.members.iter().all(was_logged) {
            return Drift::Replaced;
        }
        if old.leaves().any(|leaf| !self.members.iter().any(|it| it.oid == leaf.oid)) {
            return Drift::Shrunk;
        }

        // `TRUNCATE` and `VACUUM FULL` make new files too, but alter no column.
        let has_new_files = self.leaves().any(|leaf| before(leaf).is_some_and(|old| old.file != leaf.file));
        let (mut added, mut is_rewritten) = (Vec::new(), false);
        for column in &self.columns {
            let is_identity = |leaf: &Member| leaf.logs_old_rows || leaf.identity.contains(&column.name);
            match old.columns.iter().find(|it| it.name == column.name) {
                Some(old)
                    if old.number != column.number
                        || old.type_id != column.type_id
                        || (has_new_files && old.version != column.version) =>
                {
                    if self.leaves().any(is_identity) {
                        return Drift::Replaced;
                    }
                    is_rewritten = true;
                }
                Some(_) => {}
                None => {
                    let is_renamed = old.columns.iter().any(|it| it.number == column.number);
                    // Only partitions remember a default that has been dropped since.
                    let has_values = is_renamed || has_new_files || column.has_default || self.members.len() > 1;
                    added.extend(has_values.then(|| column.name.clone()));
                }
            }
        }
        if is_rewritten { Drift::Rewritten } else { Drift::Added(added) }
    }
}
