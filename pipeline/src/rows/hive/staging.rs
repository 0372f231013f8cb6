//! Changing tables' folders exactly once. Whoever calls this has the turn at those folders.
//!
//! 1. A table's new files are written to a hidden draft, with a plan of where they go and what they replace.
//! 2. The journal records the stream's position, and that it owes these drafts.
//! 3. Each draft becomes *due*. From then on it needs no journal, and whichever writer comes next finishes it.
//! 4. The plans are carried out, in steps that are safe to repeat.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::{OrCannot, RESERVED_PREFIX, if_present};
use crate::rows::spooling::{Journal, Rename, sync_folder};
use crate::{Error, ErrorKind, Result};

const PLAN: &str = "plan.json";

/// Its paths are below the table's folder.
#[derive(Default, Serialize, Deserialize)]
struct Plan {
    stream: String,
    /// Tells the stream's commits apart.
    commit: String,
    /// Where the draft's files go, which are numbered from 0.
    moves: Vec<String>,
    removals: Vec<String>,
    /// The partitions of an earlier design, which Hive could not register with the new ones.
    obsolete: Vec<String>,
}

/// The places of one table in an inbox.
pub(super) struct Site<'a> {
    inbox: &'a Path,
    folder: &'a str,
}

pub(super) struct Draft<'a> {
    site: Site<'a>,
    plan: Plan,
}

impl<'a> Site<'a> {
    pub(super) fn new(inbox: &'a Path, folder: &'a str) -> Self {
        Self { inbox, folder }
    }

    pub(super) fn begin(self, stream: &str, commit: u64) -> Draft<'a> {
        Draft { site: self, plan: Plan { stream: stream.into(), commit: commit.to_string(), ..Plan::default() } }
    }

    /// Whether the table's files may not be those that its manifest lists.
    pub(super) fn is_changing(&self) -> Result<bool> {
        exists(&self.due())
    }

    pub(super) fn is_settled(&self) -> Result<bool> {
        Ok(!exists(&self.draft())? && !self.is_changing()?)
    }

    fn table(&self) -> PathBuf {
        self.inbox.join(self.folder)
    }

    fn draft(&self) -> PathBuf {
        self.inbox.join(format!("{RESERVED_PREFIX}draft-{}", self.folder))
    }

    fn due(&self) -> PathBuf {
        self.inbox.join(format!("{RESERVED_PREFIX}due-{}", self.folder))
    }

    /// Makes a draft due if it was committed, and otherwise drops it.
    fn judge(&self, journal: &Journal) -> Result<()> {
        let (draft, plan) = (self.draft(), read_plan(&self.draft())?);
        // A plan that is missing or torn was never synced, and so never committed.
        let is_owed = match plan.and_then(|bytes| serde_json::from_slice::<Plan>(&bytes).ok()) {
            Some(plan) => journal.owed_by(&plan.stream)?.iter().any(|it| it.hidden == plan.commit),
            None => false,
        };
        if !is_owed {
            return if_present(fs::remove_dir_all(&draft)).map(drop).or_cannot("remove", draft.display());
        }
        fs::rename(&draft, self.due()).or_cannot("publish", draft.display())?;
        sync_folder(self.inbox)
    }

    fn finish(&self) -> Result<()> {
        let due = self.due();
        if !exists(&due)? {
            return Ok(());
        }
        if let Some(bytes) = read_plan(&due)? {
            let plan = serde_json::from_slice(&bytes).map_err(|_| {
                let cause = format!("\"{}\" is damaged", due.join(PLAN).display());
                Error::new(ErrorKind::Other, cause, "check the disk, and restore the table's folder from a backup")
            })?;
            // Partitions are named by rows' values, so the message names none.
            self.carry_out(&plan).or_cannot("publish files in", self.table().display())?;
        }
        fs::remove_dir_all(&due).or_cannot("remove", due.display())?;
        sync_folder(self.inbox)
    }

    fn carry_out(&self, plan: &Plan) -> std::io::Result<()> {
        let (due, table) = (self.due(), self.table());
        for (number, path) in plan.moves.iter().enumerate() {
            let (from, to) = (due.join(number.to_string()), table.join(path));
            if from.try_exists()? {
                fs::create_dir_all(to.parent().unwrap_or(&table))?;
                fs::rename(from, to)?;
            }
        }
        for path in &plan.removals {
            if_present(fs::remove_file(table.join(path)))?;
        }
        for folder in plan.obsolete.iter().flat_map(|partition| Path::new(partition).ancestors()) {
            // Whatever is not empty is to stay.
            let _ = fs::remove_dir(table.join(folder));
        }
        let touched = plan.moves.iter().chain(&plan.removals).flat_map(|path| Path::new(path).ancestors().skip(1));
        for folder in touched.collect::<BTreeSet<_>>() {
            if_present(File::open(table.join(folder)))?.as_ref().map(File::sync_all).transpose()?;
        }
        File::open(self.inbox)?.sync_all()
    }
}

/// Publishes what was committed for these tables, by any stream, and drops what was not.
pub(super) fn settle(inbox: &Path, folders: &BTreeSet<String>, journal: &Journal) -> Result<()> {
    let sites = || folders.iter().map(|folder| Site::new(inbox, folder));
    // All become due before any changes, so that a lookup can tell that a family is half published.
    sites().try_for_each(|site| site.judge(journal))?;
    sites().try_for_each(|site| site.finish())
}

impl Draft<'_> {
    /// A file that will get this path, in place of any that has it. The caller syncs it.
    pub(super) fn create(&mut self, path: String) -> Result<File> {
        let file = self.create_hidden(&self.plan.moves.len().to_string())?;
        self.plan.moves.push(path);
        Ok(file)
    }

    /// Does nothing if the table has this file already.
    pub(super) fn put(&mut self, name: &str, text: &str) -> Result<()> {
        if fs::read(self.site.table().join(name)).is_ok_and(|old| old == text.as_bytes()) {
            return Ok(());
        }
        fill(self.create(name.into())?, text.as_bytes()).or_cannot("write to", self.site.draft().display())
    }

    pub(super) fn remove(&mut self, path: String) {
        self.plan.removals.push(path);
    }

    pub(super) fn remove_partition(&mut self, partition: String) {
        self.plan.obsolete.push(partition);
    }

    /// Makes the draft durable, and returns what the journal is to owe for it, if it changes anything.
    pub(super) fn seal(self) -> Result<Option<Rename>> {
        if self.plan.moves.is_empty() && self.plan.removals.is_empty() {
            return Ok(None);
        }
        let (draft, plan) = (self.site.draft(), serde_json::to_vec(&self.plan).expect("plain data is always JSON"));
        fill(self.create_hidden(PLAN)?, &plan).or_cannot("write to", draft.display())?;
        sync_folder(&draft)?;
        sync_folder(self.site.inbox)?;
        Ok(Some(Rename { hidden: self.plan.commit, stem: self.site.folder.into(), replaces: true }))
    }

    fn create_hidden(&self, name: &str) -> Result<File> {
        let draft = self.site.draft();
        fs::create_dir_all(&draft)
            .and_then(|()| File::create_new(draft.join(name)))
            .or_cannot("write to", draft.display())
    }
}

fn fill(mut file: File, bytes: &[u8]) -> std::io::Result<()> {
    file.write_all(bytes)?;
    file.sync_all()
}

fn read_plan(folder: &Path) -> Result<Option<Vec<u8>>> {
    if_present(fs::read(folder.join(PLAN))).or_cannot("read", folder.display())
}

fn exists(path: &Path) -> Result<bool> {
    path.try_exists().or_cannot("read", path.display())
}
