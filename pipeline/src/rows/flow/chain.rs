//! One pass's steps, each pulling batches from the one before.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::site::{Memory, Planned, Site};
use super::step::{Action, Step};
use super::store::Scratch;
use super::{Flow, blame, cast, columns, dedupe, engine, lookup, mask};
use crate::rows::batch::RowBatch;
use crate::rows::pattern::matches_loosely;
use crate::rows::schema::{Name, Table};
use crate::rows::terms::Write;
use crate::{Cursor, Result};

/// For each step. With more tables than this, plans are made again.
const MAX_PLANS: usize = 1024;

/// How long a stream's `lookup` goes by what it has read.
const LOOKUP_LIFE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Run,
    /// The rows that should stand at the target, so no deletions.
    Snapshot,
    /// Only the tables' definitions: no rows are read.
    Describe,
}

/// What the steps of one pass share.
pub(super) struct Context {
    pub flow: Arc<Flow>,
    pub scratch: Scratch,
    pub purpose: Purpose,
    /// What `now()` is, in microseconds since 1970.
    #[cfg_attr(not(feature = "steps"), allow(dead_code))]
    pub began: i64,
}

pub(super) struct Piece {
    pub batch: RowBatch,
    /// The input's cursor, if everything before it has now been passed on.
    pub cursor: Option<Cursor>,
}

pub(super) type Pull<'a> = &'a mut dyn FnMut() -> Result<Option<Piece>>;

/// Is shown each batch that a step has worked on, with the step's label.
type Watch<'a> = &'a mut dyn FnMut(&str, &RowBatch);

pub(super) struct Chain(Vec<Link>);

struct Link {
    label: String,
    step: Step,
    context: Arc<Context>,
    /// No `sql` step follows that would make a key of its own.
    keeps_key: bool,
    query: Option<engine::Query>,
    plans: HashMap<Name, Known>,
    memory: Memory,
    /// What `now()` is, in microseconds since 1970.
    now: i64,
    /// When `memory` was last empty.
    since: Instant,
    ready: VecDeque<Piece>,
}

/// A table as it last came and, if the step works on it, how.
struct Known {
    table: Arc<Table>,
    write: Write,
    planned: Option<Planned>,
}

impl Chain {
    pub(super) fn new(flow: Arc<Flow>, scratch: &Path, purpose: Purpose, began: i64) -> Result<Self> {
        let context = Arc::new(Context { flow: flow.clone(), scratch: Scratch::new(scratch), purpose, began });
        let last_sql = flow.steps.iter().rposition(|step| matches!(step.action, Action::Sql(_)));
        let link = |(index, (label, step)): (usize, (String, &Step))| {
            let query = match &step.action {
                Action::Sql(sql) => {
                    Some(engine::Query::new(sql, context.clone()).map_err(|error| blame(&label, error))?)
                }
                _ => None,
            };
            let keeps_key = flow.write() == Write::Merge && last_sql.is_none_or(|last| index > last);
            let (step, context, memory, ready) = (step.clone(), context.clone(), Memory::default(), VecDeque::new());
            let (plans, since) = (HashMap::new(), Instant::now());
            Ok(Link { label, step, context, keeps_key, query, plans, memory, now: began, since, ready })
        };
        flow.labelled_steps().enumerate().map(link).collect::<Result<_>>().map(Self)
    }

    /// Between two units of a stream. Keeps the plans that do not depend on the time.
    pub(super) fn renew(&mut self, now: i64) -> Result<()> {
        for link in &mut self.0 {
            link.now = now;
            match &link.step.action {
                Action::Dedupe(_) => link.memory.clear().map_err(|error| blame(&link.label, error))?,
                Action::Lookup(_) if link.memory.store.is_none() => link.since = Instant::now(),
                Action::Lookup(_) if link.since.elapsed() >= LOOKUP_LIFE => {
                    (link.plans, link.memory, link.since) = (HashMap::new(), Memory::default(), Instant::now());
                }
                _ => link.plans.retain(|_, known| known.planned.as_ref().is_none_or(|planned| !planned.is_fleeting)),
            }
        }
        Ok(())
    }

    pub(super) fn next(&mut self, input: Pull<'_>, watch: Watch<'_>) -> Result<Option<Piece>> {
        pull(&mut self.0, input, watch)
    }
}

fn pull(links: &mut [Link], input: Pull<'_>, watch: Watch<'_>) -> Result<Option<Piece>> {
    let Some((link, earlier)) = links.split_last_mut() else { return input() };
    loop {
        if let Some(piece) = link.ready.pop_front() {
            return Ok(Some(piece));
        }
        let result = link.query.as_mut().map_or(Ok(None), engine::Query::next_result);
        if let Some(piece) = result.map_err(|error| blame(&link.label, error))? {
            link.hand_on(piece, watch);
            continue;
        }
        let Some(piece) = pull(earlier, input, watch)? else { return Ok(None) };
        link.take(piece, watch).map_err(|error| blame(&link.label, error))?;
    }
}

impl Link {
    fn take(&mut self, mut piece: Piece, watch: Watch<'_>) -> Result<()> {
        let batch = &mut piece.batch;
        if let Some(query) = &mut self.query {
            let is_offered = self.step.covers(&batch.table.name);
            self.ready.extend(query.take(piece, is_offered)?);
            return Ok(());
        }
        let (name, write) = (&batch.table.name, batch.terms.write);
        if self.plans.get(name).is_none_or(|known| known.table != batch.table || known.write != write) {
            let planned = self.step.covers(name).then(|| self.plan(batch)).transpose()?;
            if self.plans.len() >= MAX_PLANS {
                self.plans.clear();
            }
            self.plans.insert(name.clone(), Known { table: batch.table.clone(), write, planned });
        }
        let Some(Known { planned: Some(planned), .. }) = self.plans.get_mut(name) else {
            self.ready.push_back(piece);
            return Ok(());
        };
        // A truncation takes away the rows that later ones would be duplicates of.
        if write == Write::Replace && batch.terms.changes_only && matches!(self.step.action, Action::Dedupe(_)) {
            self.memory.clear()?;
        }
        batch.table = planned.table.clone();
        batch.unread.iter_mut().for_each(|unread| unread.text.clear());
        if let Some(rows) = batch.rows.take() {
            batch.rows = Some((planned.apply)(rows, &mut self.memory)?).filter(|rows| rows.count > 0);
        }
        self.hand_on(piece, watch);
        Ok(())
    }

    fn plan(&mut self, batch: &RowBatch) -> Result<Planned> {
        if self.context.flow.is_archive() {
            self.step.action.check_spares_key(&batch.table)?;
        }
        let merges = self.context.purpose == Purpose::Run && batch.terms.write == Write::Merge;
        let site = Site {
            table: batch.table.clone(),
            context: self.context.clone(),
            now: self.now,
            keeps_key: self.keeps_key,
            deletes: merges && !batch.table.key.is_empty(),
        };
        let planned = match &self.step.action {
            Action::Filter(condition) => engine::filter(site, condition),
            Action::Derive(columns) => engine::derive(site, columns),
            Action::Rename(names) => columns::rename(&site, names),
            Action::Select(names) => columns::select(&site, names),
            Action::Drop(names) => columns::drop(&site, names),
            Action::Cast(types) => cast::plan(site, types),
            Action::Mask(masks) => mask::plan(site, masks),
            Action::Lookup(settings) => lookup::plan(site, settings, &mut self.memory),
            Action::Dedupe(names) => dedupe::plan(site, names),
            Action::Sql(_) => unreachable!("a query takes its own batches"),
        }?;
        planned.table.validate().map(|()| planned)
    }

    /// Cuts up a batch that the step has made too large.
    fn hand_on(&mut self, Piece { mut batch, cursor }: Piece, watch: Watch<'_>) {
        watch(&self.label, &batch);
        let mut parts = batch.rows.take().map(|rows| rows.split(&batch.table)).unwrap_or_default();
        let last = parts.pop();
        for rows in parts {
            let early = RowBatch { rows: Some(rows), ends_load: None, ends_unit: false, ..batch.clone() };
            self.ready.push_back(Piece { batch: early, cursor: None });
            (batch.begins_unit, batch.begins_load, batch.unread) = (false, false, Vec::new());
        }
        self.ready.push_back(Piece { batch: RowBatch { rows: last, ..batch }, cursor });
    }
}

impl Step {
    pub(super) fn covers(&self, name: &Name) -> bool {
        self.tables.is_empty() || self.tables.iter().any(|pattern| matches_loosely(pattern, name))
    }
}
