//! An inbox's `after_delivery`. It runs between a run's last commit and the receipt that ends the run, so the job's next
//! run waits for it, and its failure reaches the origin as a refusal.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use ferry_protocol::wire::{Reason, Refusal};
use parking_lot::Mutex;

use super::Porter;
use super::intake::from_history;
use crate::actions::{self, Action, Scene};
use crate::history::{Chore, End};
use crate::{Error, Result};

/// By origin, inbox and job. A job's shards end side by side, and each would do the same `after_delivery`.
#[derive(Default)]
pub(crate) struct ChoreLocks(Mutex<BTreeMap<[String; 3], Arc<Mutex<()>>>>);

impl ChoreLocks {
    fn of(&self, job: [String; 3]) -> Arc<Mutex<()>> {
        let mut locks = self.0.lock();
        // Each `ferry send` is a job of its own.
        locks.retain(|_, lock| Arc::strong_count(lock) > 1);
        Arc::clone(locks.entry(job).or_default())
    }
}

impl Porter {
    /// Does what is due for the job at `end`, whose stream is applied below `applied`.
    pub(super) fn follow_up(&self, end: &End, actions: &[Action], applied: u64) -> std::result::Result<(), Refusal> {
        let (history, job) = (&self.inboxes.history, [&end.origin, &end.to.inbox, &end.job].map(String::clone));
        let turn = (!actions.is_empty()).then(|| self.inboxes.chores.of(job));
        let _turn = turn.as_ref().map(|turn| turn.lock());
        while let Some(mut chore) = history.next_chore(end, applied).map_err(from_history)? {
            // The stream that has taken its place sees to it.
            if self.incoming.is_closing() {
                return Ok(());
            }
            let scratch = self.inboxes.folder.scratch().map_err(from_history)?;
            let list = scratch.path().join("delivered.jsonl");
            let has_delivered = self.list_deliveries(&chore, &list).map_err(from_history)?;
            let scene = self.scene(end, &chore, &list);
            while let Some((number, action)) = actions::next(actions, &chore.done).filter(|_| has_delivered) {
                action.perform(&scene, &|| false).map_err(|error| {
                    let (run, node) = (chore.run, &end.to.node);
                    let failed =
                        format!("run {run} is applied, but on {node} number {number} of [[after_delivery]] failed");
                    Refusal::new(Reason::FOLLOW_UP, format!("{failed}: {error}"))
                })?;
                history.advance_chore(&mut chore, action.mark()).map_err(from_history)?;
            }
            history.drop_chore(&chore).map_err(from_history)?;
        }
        Ok(())
    }

    /// Writes them as `ferry history --json` has them, one on each line. Returns whether there are any.
    fn list_deliveries(&self, chore: &Chore, path: &Path) -> Result<bool> {
        let (mut file, mut has_any) = (BufWriter::new(File::create(path).map_err(Error::io(path))?), false);
        self.inboxes.history.delivered_for(chore, |delivery| {
            has_any = true;
            let written = serde_json::to_writer(&mut file, &delivery).map_err(Into::into);
            written.and_then(|()| file.write_all(b"\n")).map_err(Error::io(path))
        })?;
        file.flush().map(|()| has_any).map_err(Error::io(path))
    }

    fn scene(&self, End { origin, to, job, .. }: &End, chore: &Chore, list: &Path) -> Scene {
        let (run, today) = (chore.run.to_string(), self.setup.borrow().today().to_string());
        let values = [
            ("node", &to.node),
            ("inbox", &to.inbox),
            ("origin", origin),
            ("job", job),
            ("run", &run),
            ("today", &today),
        ];
        Scene {
            folder: self.inboxes.folder.clone(),
            owner: format!("inbox-{}", to.inbox),
            values: values.into_iter().map(|(name, value)| (name.to_owned(), value.clone())).collect(),
            input: Some(list.to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_locks_in_use_are_kept() {
        let (locks, job) = (ChoreLocks::default(), |name: &str| ["plant", "files", name].map(String::from));
        let held = locks.of(job("docs"));
        (0..100).for_each(|run| drop(locks.of(job(&format!("send-{run}")))));
        assert!(Arc::ptr_eq(&held, &locks.of(job("docs"))));
        assert_eq!(locks.0.lock().len(), 1);
    }
}
