//! What a plan must satisfy before anything is sent, and what else its operator should know.

use super::lineage::{Holder, Lineage, Member};
use super::proposal::propose;
use super::roster::{Roster, fold, label, refuse};
use crate::rows::config::SourceConfig;
use crate::rows::editor::{Editor, Fabric, ForeignKey};
use crate::rows::pattern::Namespace;
use crate::rows::reader::Syntax;
use crate::rows::schema::{Kind, Name, comma_separated};
use crate::rows::store::{Index, Link};
use crate::{ErrorKind, Result};

/// Plans the families of one job against the database's foreign keys.
pub(super) struct Inspector<'a> {
    config: &'a SourceConfig,
    namespace: Namespace,
    foreign_keys: Vec<ForeignKey>,
    pub warnings: Vec<String>,
}

impl<'a> Inspector<'a> {
    pub(super) fn new(config: &'a SourceConfig, editor: &mut dyn Editor) -> Result<Self> {
        let mut foreign_keys = editor.foreign_keys()?;
        foreign_keys.sort_by(|one, other| one.link.child.cmp(&other.link.child));
        Ok(Self { config, namespace: editor.namespace(), foreign_keys, warnings: Vec::new() })
    }

    pub(super) fn plan(&mut self, editor: &mut dyn Editor, roster: &Roster) -> Result<Lineage> {
        let mut lineage = Lineage::new(self.config, editor, roster)?;
        let fabrics = lineage.family.tables().map(|name| editor.fabric(name)).collect::<Result<Vec<_>>>()?;
        for place in 0..fabrics.len() {
            self.check_keys(&lineage, place, &fabrics)?;
            collate_as_parent(&mut lineage, place, &fabrics);
        }
        if !self.config.archiving.only_copies {
            for (member, fabric) in lineage.members.iter().zip(&fabrics) {
                self.check_deleting(member, fabric)?;
            }
            self.follow_foreign_keys(editor, &mut lineage, roster)?;
        }
        let line = propose(roster, &self.foreign_keys, &self.namespace, |_| true);
        self.warnings.extend(line.map(|line| {
            let root = &roster.family.root;
            format!("other tables refer to the units of {root}; if their rows belong to them, write {line}")
        }));
        Ok(lineage)
    }

    fn check_keys(&mut self, lineage: &Lineage, place: usize, fabrics: &[Fabric]) -> Result<()> {
        let (member, fabric) = (&lineage.members[place], &fabrics[place]);
        let (table, name) = (member.table(), member.planned.name());
        if !table.key.is_empty() && !is_unique(member, fabric, &table.key) {
            let cause = format!("nothing keeps the `key` of table {name} unique, so one row could replace another");
            return Err(refuse(cause, "choose its primary key, or give those columns a unique index"));
        }
        let split = lineage.split.iter().map(|split| vec![split.column]);
        for columns in if place == 0 { split.collect() } else { vec![member.link.clone()] } {
            let columns = names(member, &columns);
            if !indexes(member, fabric).any(|index| index.columns.first().is_some_and(|it| columns.contains(it))) {
                let columns = comma_separated(columns);
                self.warnings
                    .push(format!("table {name} has no index on ({columns}), so it is scanned again and again"));
            }
        }
        if place == 0 {
            return Ok(());
        }

        let parent = &lineage.members[member.parent];
        let above = parent.planned.name();
        if !is_unique(parent, &fabrics[member.parent], &member.parents_link) {
            let columns = comma_separated(names(parent, &member.parents_link));
            let cause = format!("({columns}) is not unique in table {above}, so a row of {name} could be in two units");
            return Err(refuse(cause, "link `on` to its key, or give those columns a unique index"));
        }
        let is_padded = |member: &Member, at: usize| member.table().columns[at].data_type.kind == Kind::PaddedText;
        let mut pairs = member.link.iter().zip(&member.parents_link);
        if lineage.dialect.syntax() == Syntax::Postgres
            && pairs.any(|(&own, &parents)| is_padded(member, own) != is_padded(parent, parents))
        {
            let cause = format!("table {name} is linked to {above} by a padded column and one that is not");
            return Err(refuse(cause, "give both columns of `on` the same type"));
        }
        Ok(())
    }

    fn check_deleting(&mut self, member: &Member, fabric: &Fabric) -> Result<()> {
        fabric.hazard.clone().map_or(Ok(()), Err)?;
        let (name, sent) = (member.planned.name(), &member.table().columns);
        let mut all = member.planned.source.table.columns.iter();
        if let Some(left) = all.find(|column| !sent.contains(column) && !fabric.generated.contains(&column.name)) {
            let cause = format!("`columns` leaves out {} of table {name}, which deleting would lose", left.name);
            return Err(refuse(cause, "remove `columns`; to lose a column on purpose, use a `drop` step"));
        }
        self.warnings.extend(fabric.lacks.iter().map(ToString::to_string));
        self.warnings.extend(fabric.on_delete.iter().map(|trigger| {
            format!("deleting from table {name} sets off {trigger}, and what that changes is not archived")
        }));
        Ok(())
    }

    /// Refuses those that would change rows outside a unit, and notes those that can keep a unit from being deleted.
    fn follow_foreign_keys(&mut self, editor: &mut dyn Editor, lineage: &mut Lineage, roster: &Roster) -> Result<()> {
        let (family, dialect) = (lineage.family.clone(), lineage.dialect);
        let folded: Vec<_> = family.tables().map(|name| fold(&self.namespace, name)).collect();
        let place_of = |name: &Name| folded.iter().position(|it| *it == fold(&self.namespace, name));
        let is_same = |one: &str, other: &str| {
            one == other || (dialect.syntax() != Syntax::Postgres && one.eq_ignore_ascii_case(other))
        };
        let mut unguarded: Vec<_> = (1..folded.len()).collect();
        for ForeignKey { link: Link { child, parent, columns }, action } in &self.foreign_keys {
            let Some(above) = place_of(parent) else { continue };
            let place = place_of(child);
            let is_part = |(own, parents): &(String, String)| {
                columns.iter().any(|pair| is_same(&pair.0, own) && is_same(&pair.1, parents))
            };
            let planned = place.and_then(|place| family.children.get(place.checked_sub(1)?));
            if planned.is_some_and(|it| it.parent == above && it.on.iter().all(is_part)) {
                unguarded.retain(|&it| Some(it) != place);
            } else if let Some(action) = action {
                let cause = format!(
                    "table {child} refers to {parent} by ({}) with ON DELETE {action}, so deleting would change rows \
                     that were not archived",
                    comma_separated(columns.iter().map(|(own, _)| own.clone()))
                );
                let line = propose(roster, &self.foreign_keys, &self.namespace, |key| key.action.is_some());
                let line = line.filter(|_| place.is_none()).map(|line| format!(", or write {line}"));
                return Err(refuse(cause, &format!("make that foreign key RESTRICT{}", line.unwrap_or_default())));
            } else if place.is_none() {
                // If it may not be read, the delete finds out.
                let from = match editor.describe(child) {
                    Err(error) if error.kind == ErrorKind::NotAllowed => continue,
                    described => described?.from,
                };
                let pairs = columns.iter().map(|(own, parents)| {
                    format!("{} = _ferry_holder.{}", dialect.column(parent, parents), dialect.quote(own))
                });
                let pairs = pairs.collect::<Vec<_>>().join(" AND ");
                let condition = format!("EXISTS (SELECT 1 FROM {from} _ferry_holder WHERE {pairs})");
                lineage.members[above].holders.push(Holder { label: label(&self.namespace, child), condition });
            }
        }
        self.warnings.extend(unguarded.into_iter().map(|place| {
            let name = lineage.members[place].planned.name();
            format!(
                "no foreign key ties table {name} to its parent, so a row added as its unit is deleted stays behind"
            )
        }));
        lineage.deletions = lineage.deletion_order(&self.foreign_keys);
        Ok(())
    }
}

/// So that a child which a cascade would take is read too, even if it matches only loosely.
fn collate_as_parent(lineage: &mut Lineage, place: usize, fabrics: &[Fabric]) {
    let Member { parent, parents_link, .. } = &lineage.members[place];
    let (columns, loose) = (names(&lineage.members[*parent], parents_link), &fabrics[*parent].loose_collations);
    for (own, parents) in lineage.members[place].compared.iter_mut().zip(columns) {
        own.extend(loose.iter().find(|(name, _)| *name == parents).map(|(_, it)| format!(" COLLATE {it}")));
    }
}

fn names(member: &Member, columns: &[usize]) -> Vec<String> {
    columns.iter().map(|&column| member.table().columns[column].name.clone()).collect()
}

/// With the primary key, which need not have an index of its own.
fn indexes(member: &Member, fabric: &Fabric) -> impl Iterator<Item = Index> {
    let columns = member.planned.source.table.key_columns().map(|column| column.name.clone()).collect();
    fabric.indexes.iter().cloned().chain([Index { columns, is_unique: true }]).filter(|it| !it.columns.is_empty())
}

fn is_unique(member: &Member, fabric: &Fabric, columns: &[usize]) -> bool {
    let columns = names(member, columns);
    indexes(member, fabric).any(|index| index.is_unique && index.columns.iter().all(|it| columns.contains(it)))
}
