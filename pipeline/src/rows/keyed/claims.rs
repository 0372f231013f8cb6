//! Who writes each of a store's tables, and how.

use std::path::Path;

use rusqlite::params;

use super::Target;
use crate::files::{OrCannot, Store};
use crate::{Error, ErrorKind, Result, Writer};

const FILE: &str = "claims.db";
const SCHEMA: &str = "
    CREATE TABLE claims (
        place         TEXT NOT NULL, -- the server, and its name for the table
        origin        TEXT NOT NULL,
        job           TEXT NOT NULL,
        source        TEXT NOT NULL,
        origin_column TEXT,
        layout        TEXT NOT NULL,
        mark          INTEGER NOT NULL,
        PRIMARY KEY (place, origin)
    ) STRICT";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Claim {
    origin: String,
    job: String,
    /// The job's name for the table. A store may have one name for several of those.
    source: String,
    origin_column: Option<String>,
    layout: String,
    pub mark: u64,
}

pub(super) struct Claims(Store);

/// Marks follow the clock, so that a node that has lost its claims does not use one again.
pub(super) fn mark_after(mark: u64) -> u64 {
    jiff::Timestamp::now().as_millisecond().unsigned_abs().max(mark + 1)
}

impl Claim {
    pub(super) fn new(Writer { origin, job, .. }: &Writer, target: &Target, layout: String) -> Self {
        let (source, origin_column) = (target.family.root.to_string(), target.origin.clone().map(|it| it.column));
        Self { origin: origin.clone(), job: job.clone(), source, origin_column, layout, mark: target.mark }
    }

    pub(super) fn has_owner_of(&self, other: &Self) -> bool {
        (&self.origin, &self.job) == (&other.origin, &other.job)
    }

    /// Refuses this claim unless it can stand beside those that are `held`. Returns the one that it follows.
    pub(super) fn check<'a>(&self, held: &'a [Self], title: &str, replaces: bool) -> Result<Option<&'a Self>> {
        let shares = |other: &Self| {
            other.origin_column.is_some() && other.origin_column == self.origin_column && other.origin != self.origin
        };
        if let Some(rival) = held.iter().find(|other| !other.has_owner_of(self) && !shares(other)) {
            let share = match &rival.origin_column {
                Some(column) if rival.origin != self.origin => format!("set `origin_column = {column:?}`, "),
                _ => String::new(),
            };
            let cause = format!("{title} belongs to job {} of {}", rival.job, rival.origin);
            let remedy = format!("{share}choose another target table, or delete its row in the inbox's {FILE}");
            return Err(Error::new(ErrorKind::NotAllowed, cause, remedy));
        }
        let own = held.iter().find(|other| other.has_owner_of(self));
        own.map(|own| self.check_change(own, title, replaces).map(|()| own)).transpose()
    }

    fn check_change(&self, own: &Self, title: &str, replaces: bool) -> Result<()> {
        let refuse = |kind, cause: String, remedy| Err(Error::new(kind, cause, remedy));
        if own.mark == Target::ARCHIVED && self.mark != Target::ARCHIVED {
            let cause = format!("{title} holds an archive, which may be the only copy of its rows");
            return refuse(ErrorKind::NotAllowed, cause, "keep `mode = \"archive\"`, or choose another target table");
        }
        if own.source != self.source {
            let cause = format!("tables {} and {} would both become {title}", own.source, self.source);
            return refuse(ErrorKind::Config, cause, "exclude one, or give it another name");
        }
        if own.origin_column != self.origin_column {
            let cause = format!("{title} was written with another `origin_column`, or none");
            return refuse(ErrorKind::Config, cause, "set it back, or choose another target table");
        }
        if own.layout != self.layout && !replaces {
            let cause = format!("{title} was written by {}, and would now be by {}", own.layout, self.layout);
            let remedy = match self.mark {
                Target::ARCHIVED => "set that back, or choose another target table",
                _ => "set that back, or run the job with --reload",
            };
            return refuse(ErrorKind::Config, cause, remedy);
        }
        Ok(())
    }
}

impl Claims {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        Store::open(&folder.join(FILE), SCHEMA).map(Self)
    }

    /// As [`on`](Self::on), for one who may create nothing.
    pub(super) fn peek(folder: &Path, place: &str) -> Result<Vec<Claim>> {
        let exists = folder.join(FILE).try_exists().or_cannot("read the folder", folder.display())?;
        if exists { Self::open(folder)?.on(place) } else { Ok(Vec::new()) }
    }

    pub(super) fn on(&self, place: &str) -> Result<Vec<Claim>> {
        let query = "SELECT origin, job, source, origin_column, layout, mark FROM claims WHERE place = ?";
        let read = |row: &rusqlite::Row<'_>| {
            let (origin, job, source, origin_column) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
            let (layout, mark) = (row.get(4)?, row.get::<_, i64>(5)?.unsigned_abs());
            Ok(Claim { origin, job, source, origin_column, layout, mark })
        };
        self.0.with(|db| db.prepare_cached(query)?.query_map([place], read)?.collect())
    }

    /// Ends a claim on a table that has been dropped.
    pub(super) fn end(&self, place: &str, claim: &Claim) -> Result<()> {
        let delete = "DELETE FROM claims WHERE place = ? AND origin = ? AND job = ?";
        self.0.execute(delete, [place, &claim.origin, &claim.job]).map(drop)
    }

    /// Makes the claim durable, unless a rival has come first. Returns the mark that its items get.
    pub(super) fn take(&self, place: &str, mut claim: Claim, title: &str, replaces: bool) -> Result<u64> {
        self.0.atomically(|| {
            let held = self.on(place)?;
            let own = claim.check(&held, title, replaces)?;
            if let Some(own) = own.filter(|_| claim.mark != Target::ARCHIVED) {
                claim.mark = if replaces { mark_after(own.mark) } else { own.mark };
            }
            if own != Some(&claim) {
                let Claim { origin, job, source, origin_column, layout, mark } = &claim;
                let row = params![place, origin, job, source, origin_column, layout, mark.cast_signed()];
                self.0.execute("REPLACE INTO claims VALUES (?, ?, ?, ?, ?, ?, ?)", row)?;
            }
            Ok(claim.mark)
        })
    }
}
