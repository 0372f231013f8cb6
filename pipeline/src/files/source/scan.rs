//! Lists in the ledger what is new or changed, among all that a walk finds.

use std::path::Path;
use std::time::Duration;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::ledger::{Ledger, Line};
use super::remarks::Remarks;
use super::site::Site;
use crate::files::name::Name;
use crate::files::stamp::Stamp;
use crate::{Error, ErrorKind, Result, Share, Tally};

/// A job's `include` patterns.
pub(crate) struct Include(GlobSet);

impl Include {
    pub(crate) fn new(patterns: &[String]) -> Result<Self> {
        let invalid = |error: globset::Error| {
            Error::new(ErrorKind::Config, format!("`include`: {error}"), "write a pattern such as \"*.pdf\"")
        };
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            GlobBuilder::new(pattern).build().map_err(invalid)?;
            let anchored = match pattern.strip_prefix("./").or(pattern.strip_prefix('/')) {
                Some(from_the_top) => from_the_top.to_owned(),
                None if pattern.contains('/') => pattern.clone(),
                None => format!("**/{pattern}"),
            };
            set.add(GlobBuilder::new(&anchored).literal_separator(true).build().map_err(invalid)?);
        }
        set.build().map(Self).map_err(invalid)
    }

    fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn matches(&self, name: &Name) -> bool {
        self.matches_path(name.as_path())
    }

    pub(crate) fn matches_path(&self, path: &Path) -> bool {
        self.is_everything() || self.0.is_match(path)
    }
}

pub(super) struct Scan<'a> {
    pub include: &'a Include,
    pub share: Share,
    pub settle: Duration,
    pub deletes: bool,
    /// Lines up to this one do not count as sent.
    pub disregard_through: i64,
    pub resuming: bool,
    pub ledger: &'a Ledger,
    pub remarks: &'a mut Remarks,
    pub expected: Tally,
    pub blind_spell: Duration,
}

/// What became of an entry. For a folder's contents, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    Skipped,
    SentBefore,
    Listed,
}

impl Scan<'_> {
    /// Returns once any further write to a listed file is sure to change its stamp.
    pub(super) fn run(mut self, site: &mut dyn Site) -> Result<Tally> {
        let ledger = self.ledger;
        ledger.atomically(|| site.walk(&mut self).and_then(|()| ledger.forget_long_gone()))?;
        std::thread::sleep(self.blind_spell);
        Ok(self.expected)
    }

    /// Passes over what is neither a file nor a folder.
    pub(super) fn oddity(&mut self, name: &Name, is_link: bool) -> Outcome {
        let kind = if is_link { "a symbolic link" } else { "a pipe, socket or device" };
        self.remarks.note(format!("skipped \"{name}\", which is {kind}"));
        Outcome::Skipped
    }

    /// Lists a folder after its contents, whose arrival would move its modification time again.
    pub(super) fn folder(&mut self, name: &Name, stamp: &Stamp, contents: Outcome) -> Result<Outcome> {
        if contents == Outcome::Skipped && !(self.include.is_everything() && self.share.has(name.as_bytes())) {
            return Ok(Outcome::Skipped);
        }
        let latest = self.ledger.latest(name)?;
        if let Some(line) = self.if_sent(&latest)
            && line.stamp.is_folder
            && contents != Outcome::Listed
            // The interruption may have come between the folder's contents and the folder.
            && (!self.resuming || line.stamp.modified == stamp.modified)
        {
            self.ledger.note_seen(line, &line.stamp)?;
            return Ok(Outcome::SentBefore);
        }
        self.ledger.append(name, stamp, false, latest.as_ref())?;
        Ok(Outcome::Listed)
    }

    /// `is_as_sent` compares the file with a line. `wait` tells how much longer it needs to rest for a given time.
    pub(super) fn file(
        &mut self,
        name: &Name,
        stamp: &Stamp,
        is_as_sent: impl FnOnce(&Line) -> bool,
        wait: impl FnOnce(Duration) -> Result<Duration>,
    ) -> Result<Outcome> {
        if !self.share.has(name.as_bytes()) {
            return Ok(Outcome::Skipped);
        }
        let latest = self.ledger.latest(name)?;
        if let Some(line) = self.if_sent(&latest)
            && is_as_sent(line)
        {
            // A stamp that is still blind cannot stand in for the hash.
            self.ledger.note_seen(line, if stamp.blind_spell().is_zero() { stamp } else { &line.stamp })?;
            return Ok(Outcome::SentBefore);
        }
        let wait = wait(self.settle)?;
        let settled = wait.is_zero();
        if settled || self.remarks.not_ready(name, wait) {
            self.expected += Tally { files: 1, bytes: stamp.size, ..Tally::default() };
        }
        if !settled {
            return Ok(Outcome::Skipped);
        }
        self.blind_spell = self.blind_spell.max(stamp.blind_spell());
        self.ledger.append(name, stamp, self.deletes, latest.as_ref())?;
        Ok(Outcome::Listed)
    }

    fn if_sent<'l>(&self, line: &'l Option<Line>) -> Option<&'l Line> {
        line.as_ref().filter(|line| line.number > self.disregard_through)
    }
}
