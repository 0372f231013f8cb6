//! `ferry run --shard`: an attempt that an outside scheduler asks for, and whose memory stays on this node.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ferry_pipeline::rows::{Gathered, Roll, Shard};
use ferry_pipeline::{Share, Writer};

use super::term::{Keeper, Memo};
use super::{Attempt, Courier, Errand, Term};
use crate::cluster::Report;
use crate::config::{Job, Options, stable_text};
use crate::message::Label;
use crate::petition::Petitioner;
use crate::report::{Run, State};
use crate::{Error, Result};

const GLANCE: Duration = Duration::from_millis(50);
const MEMO: &str = "memo.json";

struct LoneKeeper {
    ledger: PathBuf,
    share: Share,
    /// The run that somebody asked for.
    run: u64,
    /// Set if the shards are gathered.
    gathered: Option<Job>,
    /// Shards that differ in this are never published together.
    round: String,
    /// Set if the round has a name, and publishing it again would double its rows.
    once: Option<String>,
    kept: Memo,
}

impl Keeper for LoneKeeper {
    fn ledger(&self) -> &Path {
        &self.ledger
    }

    fn recall(&mut self) -> Result<Option<Memo>> {
        // Another shard may know other tables, and those would be replaced by a part of their rows. If the source does
        // not answer, reading it says so.
        let tables = self.gathered.as_ref().and_then(Job::flow).and_then(|flow| flow.hash_tables().ok());
        self.round += &tables.unwrap_or_default();
        let path = self.ledger.join(MEMO);
        self.kept = match fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Memo::default(),
            memo => memo.map_err(Error::io(&path))?,
        };
        Ok(Some(self.kept.clone()))
    }

    fn keep(&mut self, memo: &Memo) -> Result<()> {
        let write = || {
            fs::create_dir_all(&self.ledger)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.ledger)?;
            file.write_all(&serde_json::to_vec(memo)?)?;
            file.as_file().sync_all()?;
            file.persist(self.ledger.join(MEMO))?;
            File::open(&self.ledger)?.sync_all()
        };
        if *memo != self.kept {
            write().map_err(Error::io(&self.ledger))?;
            self.kept = memo.clone();
        }
        Ok(())
    }

    fn conclude(&mut self, run: &mut Run, (lane, epoch): (u32, u64), petitioner: Petitioner<'_>) -> Result<()> {
        let Some(job) = self.gathered.as_ref().filter(|_| run.state.is_success()) else { return Ok(()) };
        let needed = self.share.count();
        for (target, to) in (0..).zip(job.to.iter()) {
            let parts = vec![(lane + target, epoch)];
            let once = self.once.as_ref().map(|round| format!("{target}/{round}"));
            let roll = Roll { round: format!("{target}/{}", self.round), once, parts, needed, ..Roll::default() };
            match petitioner.gather(to, self.run, roll)? {
                Ok((Gathered::Held(held), _)) => {
                    run.notes.push(format!("{to} holds {held} of {needed} shards, and shows none until all are in, from the same job and tables"));
                }
                Ok((Gathered::Repeated, _)) => {
                    run.notes.push(format!("{to} has appended this round before, so it drops the shard"));
                }
                Ok((_, trouble)) => run.error = run.error.take().or(trouble),
                Err(refusal) => run.error = Some(refusal),
            }
        }
        Ok(())
    }

    /// All shards may be running elsewhere.
    fn sharers(&self) -> u32 {
        self.share.count()
    }
}

impl Errand {
    /// The share that it is to send as an attempt. An archive of one node alone has one ledger for all its shards.
    pub(super) fn lone_share(&self, job: &Job) -> Option<Share> {
        let whole = job.sharing.as_ref().filter(|sharing| !sharing.is_led).map(|_| (1, 1));
        let (index, count) = self.options()?.shard.filter(|_| !job.archives() || whole.is_some()).or(whole)?;
        Share::new(index.checked_sub(1)?, count).filter(|_| !self.is_shard)
    }
}

impl Courier {
    /// Sees to the oldest run, which is of one `share`. Returns how soon to call it again.
    pub(super) fn run_lone_shard(&mut self, job: &Arc<Job>, share: Share) -> Result<Option<Duration>> {
        let is_due = self.errands.front().is_some_and(|errand| errand.attempt.is_none());
        let started = is_due.then(|| self.start_lone_shard(job, share)).transpose()?;
        let Some(errand) = self.errands.front_mut() else { return Ok(None) };
        if started.is_some() {
            errand.begin();
            errand.attempt = started;
        }
        let Some(attempt) = &errand.attempt else { return Ok(None) };
        let (is_finished, seen) = (attempt.courier.is_finished(), attempt.view.borrow().clone());
        errand.change(|run| {
            run.take_progress(&Report::of(seen.clone()));
            (run.subject, run.is_spool_full) = (seen.subject.clone(), seen.is_spool_full);
        });
        errand.attempt.take_if(|_| is_finished);
        // An attempt that was given up is followed by another.
        if is_finished && matches!(seen.state, State::Applied | State::Failed) {
            let (id, state) = (errand.id, if seen.error.is_some() { State::Failed } else { State::Applied });
            errand.may_retry = state == State::Failed;
            return self.end_runs(|errand| errand.id == id, state, seen.error).map(|_| Some(Duration::ZERO));
        }
        Ok(Some(GLANCE))
    }

    fn start_lone_shard(&self, job: &Job, share: Share) -> Result<Attempt> {
        let errand = self.errands.front().ok_or(Error::Interrupted)?;
        let options = errand.options().cloned().unwrap_or_default();
        let is_gathered = job.is_gathered(share.count());
        let job = job.for_shard(Shard { share, cut: None, snapshot: None, is_gathered });
        // The tables that this node has written whole are its own.
        let is_own = job.flow().is_none() || self.passage.is_some();
        let unnamed = if is_own { &self.harbour.me } else { Writer::ANY_SHARD };
        let sender = self.harbour.sender_of(&job)?.unwrap_or_else(|| unnamed.to_owned());
        let round = round_of(share.count(), &options, job.recipe);
        let keeper = LoneKeeper {
            ledger: self.harbour.folder.ledger(&self.name).join(format!("{}-of-{}", share.index() + 1, share.count())),
            share,
            run: errand.id,
            gathered: is_gathered
                .then(|| job.for_run(&Options { shard: None, ..options.clone() }, job.day_of(errand.view().as_of()))),
            round: round.clone(),
            once: once_of(&options).filter(|_| job.appends()),
            kept: Memo::default(),
        };
        let term = Term::new(&job, sender, Label::epoch_now(), keeper);
        let term = if is_gathered { term.in_round(&round) } else { term };
        Attempt::start(&self.harbour, &self.name, job, term, &Options { round: None, ..options }, errand.view().as_of())
    }
}

/// What the shards of one round have in common. Inboxes store it, and nodes of different versions must agree on it.
fn round_of(shards: u32, options: &Options, recipe: u64) -> String {
    stable_text(&(shards, &options.round, &options.params, &options.tables, recipe)) + "/"
}

/// What an inbox remembers of a named round for good, so as to append it only once.
fn once_of(options: &Options) -> Option<String> {
    options.round.as_ref().map(|name| stable_text(&(name, &options.params)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_a_round_are_pinned() {
        let params = [("day".to_owned(), "2027-01-05".to_owned())].into();
        let options = Options { round: Some("夜 1".into()), params, tables: vec!["t".into()], ..Options::default() };
        assert_eq!(round_of(4, &options, 7), r#"[4,"夜 1",{"day":"2027-01-05"},["t"],7]/"#);
        assert_eq!(once_of(&options).unwrap(), r#"["夜 1",{"day":"2027-01-05"}]"#);
        assert_eq!(round_of(1, &Options::default(), 0), "[1,null,{},[],0]/");
        assert_eq!(once_of(&Options::default()), None);
    }
}
