//! A job: a source and its targets.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use ferry_pipeline::Share;
use ferry_pipeline::connect::{Connection, FileFeed, Gait, Profile, Shared};
use ferry_pipeline::files::{self, AfterSend, Selection};
use ferry_pipeline::rows::{Archiving, Flow, Input, Mode, SourceConfig, Write};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::cluster::Sharing;
use super::document::suggest;
use super::ingest::Posts;
use super::values::{Target, Targets, short_hash, stable_text};
use crate::Folder;
use crate::actions::Action;
use crate::schedule::{Limit, Timing};

/// Under a low rate, a batch holds about a second's worth, but no less than these rows or bytes.
const SMALLEST_BATCH: (usize, usize) = (100, 16 << 10);
const MAX_ROUND: usize = 200;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Job {
    pub(crate) watch: bool,
    pub(crate) timing: Timing,
    /// For errors that show only beside the other jobs.
    pub(super) after_line: Option<usize>,
    pub(crate) source: Origin,
    /// The server that it reads, unless it reads local files.
    pub(crate) connection: Option<Connection>,
    /// What applications post to it, if its source is the ingest endpoint.
    pub(crate) posts: Option<Posts>,
    pub(crate) to: Targets,
    pub(super) params: BTreeMap<String, String>,
    /// Without a source, these are all that the job does.
    pub(crate) before_run: Vec<Action>,
    pub(crate) after_run: Vec<Action>,
    /// It came from the monitor, and stands only while it passes the exports.
    pub(crate) is_deployed: bool,
    /// Set by `cluster = true`.
    pub(crate) sharing: Option<Sharing>,
    /// Nodes share a run only if theirs are the same.
    pub(crate) recipe: u64,
    /// The part that one attempt sends.
    pub(crate) share: Share,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Origin {
    /// With the bytes that fill a batch, if fewer than usual.
    Files(Shared<dyn FileFeed>, Option<u64>),
    Rows(Box<Flow>),
    /// The job only runs actions, and has no target.
    Nothing,
}

/// What an operator may ask of one run.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub reload: bool,
    /// Limits a reload to these tables.
    pub tables: Vec<String>,
    /// In place of the job's `[params]`.
    pub params: BTreeMap<String, String>,
    /// Limits the run to one share of the work: which, counted from 1, and of how many.
    pub shard: Option<(u32, u32)>,
    /// Only shards that name the same round are published together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round: Option<String>,
}

impl Options {
    /// Whether a run with these reads at least what one with `other` does, on the same day.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        let has_its_tables = !other.tables.is_empty() && other.tables.iter().all(|table| self.tables.contains(table));
        let has_its_rows = self.params == other.params && (self.shard.is_none() || self.shard == other.shard);
        has_its_rows && (!other.reload || (self.reload && (self.tables.is_empty() || has_its_tables)))
    }
}

/// Changes when a job no longer joins the same two places, and so what it sent before no longer counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    pub(crate) source: u64,
    pub(crate) target: u64,
}

impl Job {
    /// The one-off job of a `ferry send`.
    pub(crate) fn send(paths: Vec<PathBuf>, to: Targets) -> Self {
        Self {
            watch: false,
            timing: Timing::default(),
            after_line: None,
            source: Origin::Files(Shared::files(Self::sent_files(paths)), None),
            connection: None,
            posts: None,
            to,
            params: BTreeMap::new(),
            before_run: Vec::new(),
            after_run: Vec::new(),
            is_deployed: false,
            sharing: None,
            recipe: 0,
            share: Share::WHOLE,
        }
    }

    pub(crate) fn sent_files(paths: Vec<PathBuf>) -> files::SourceConfig {
        let (selection, after_send) = (Selection::Paths(paths), AfterSend::Keep);
        let (include, settle, share) = (Vec::new(), Duration::ZERO, Share::WHOLE);
        files::SourceConfig { selection, include, settle, after_send, small_batches: None, share }
    }

    pub(crate) fn send_name(run: u64) -> String {
        format!("send-{run}")
    }

    pub(crate) fn is_send(name: &str) -> bool {
        name.strip_prefix("send-").is_some_and(|run| run.parse::<u64>().is_ok())
    }

    pub(crate) fn flow(&self) -> Option<&Flow> {
        if let Origin::Rows(flow) = &self.source { Some(flow) } else { None }
    }

    pub(crate) fn profile(&self) -> Profile {
        match &self.source {
            Origin::Files(files, _) => files.profile(),
            Origin::Rows(flow) => flow.input.profile(),
            Origin::Nothing => Profile { kind: "actions", ..Profile::default() },
        }
    }

    pub(crate) fn has_actions(&self) -> bool {
        !self.before_run.is_empty() || !self.after_run.is_empty()
    }

    /// The folder whose changes start a run.
    pub(crate) fn watched(&self) -> Option<PathBuf> {
        self.profile().path.filter(|_| self.watch)
    }

    /// Whether it sends changes for as long as the node runs.
    pub(crate) fn is_continuous(&self) -> bool {
        let Profile { mode, gait, .. } = self.profile();
        (mode.follows_changes() || gait == Gait::Endless) && self.timing.rule.is_none()
    }

    /// Whether it starts its own runs, on finding something new.
    pub(crate) fn looks_for_work(&self) -> bool {
        self.watch || self.is_continuous()
    }

    /// Whether it stays with its source between runs, and sends each change as it comes. Triggers are polled instead.
    pub(crate) fn streams(&self) -> bool {
        self.is_continuous() && self.profile().gait == Gait::Endless
    }

    /// Whether its loads are so many that only their sums are worth a record.
    pub(crate) fn sums_changes(&self) -> bool {
        self.streams() || self.profile().sums_loads
    }

    /// Its source, if that is a database's log.
    pub(crate) fn logged_source(&self) -> Option<&SourceConfig> {
        self.tables_in(Mode::Log)
    }

    pub(crate) fn archives(&self) -> bool {
        self.profile().mode == Mode::Archive
    }

    /// Its source, if that is a database that it archives.
    pub(crate) fn archived_tables(&self) -> Option<&SourceConfig> {
        self.tables_in(Mode::Archive)
    }

    pub(crate) fn deletes_rows(&self) -> bool {
        self.archives() && self.archived_tables().is_none_or(|source| !source.archiving.only_copies)
    }

    /// What starts it, such as `every 10s`. `None` if it runs only on request.
    pub(crate) fn schedule(&self) -> Option<String> {
        let by_itself = if self.watch { Some("watch") } else { self.is_continuous().then_some("continuous") };
        self.timing.describe().or(by_itself.map(str::to_owned))
    }

    /// When its next `count` runs would start, if it were defined now.
    pub(crate) fn next_runs(&self, count: usize) -> Vec<Timestamp> {
        self.timing.starts(Timestamp::now()).take(count).collect()
    }

    /// The `:today` of a run that is due at `time`.
    pub(crate) fn day_of(&self, time: Timestamp) -> Date {
        self.timing.zone.to_datetime(time).date()
    }

    pub(crate) fn limit_at(&self, time: Timestamp) -> Limit {
        self.timing.rates.at(self.timing.zone.to_datetime(time).time())
    }

    /// With batches that suit its rate at `time`.
    pub(crate) fn paced(mut self, time: Timestamp) -> Self {
        let batches = match self.limit_at(time) {
            Limit::Unlimited => None,
            Limit::Rows(rows) => Some(((rows.get() as usize).max(SMALLEST_BATCH.0), usize::MAX)),
            Limit::Bytes(bytes) => Some((usize::MAX, (bytes.get() as usize).max(SMALLEST_BATCH.1))),
        };
        match &mut self.source {
            Origin::Files(_, small_batches) => *small_batches = batches.map(|(_, bytes)| bytes as u64),
            Origin::Rows(flow) => match &mut flow.input {
                Input::Tables(source) => source.small_batches = batches,
                Input::Feed(feed) => feed.usage.small_batches = batches,
            },
            Origin::Nothing => {}
        }
        self
    }

    /// Whether sending a row twice would double it.
    pub(crate) fn appends(&self) -> bool {
        self.flow().is_some_and(|flow| flow.target.write == Some(Write::Append))
    }

    /// Whether starting afresh would append all that it has ever sent.
    pub(crate) fn appends_what_is_new(&self) -> bool {
        self.appends() && self.profile().gait != Gait::Whole
    }

    /// Whether each run makes up for all the earlier ones.
    pub(crate) fn sends_everything(&self) -> bool {
        let replaces = self.flow().is_none_or(|flow| flow.target.write.unwrap_or_default() == Write::Replace);
        replaces && self.profile().gait == Gait::Whole
    }

    /// Whether a run reads all that has changed since the last applied one, whatever the day.
    pub(crate) fn reads_on_from_cursor(&self) -> bool {
        let Some(Flow { input: Input::Tables(source), steps, .. }) = self.flow() else { return false };
        // A mention that is not a parameter errs on the safe side.
        let sql = stable_text(&(&source.query, &source.settings, &source.table, steps));
        source.mode != Mode::Full && !sql.contains(":today") && !sql.contains(":yesterday")
    }

    pub(crate) fn check_options(&self, options: &Options) -> Result<(), String> {
        if let Some(name) = options.params.keys().find(|&name| !self.params.contains_key(name)) {
            let advice = suggest(name, self.params.keys().map(String::as_str));
            return Err(format!("the job's [params] have no {name}; {advice}"));
        }
        if !options.params.is_empty() && self.profile().mode.follows_changes() {
            return Err("a job that follows changes cannot take other values for one run; edit its [params]".into());
        }
        options.shard.map_or(Ok(()), |(index, count)| self.check_share(index, count))?;
        if options.round.as_ref().is_some_and(|round| round.len() > MAX_ROUND) {
            return Err(format!("--round is too long; use at most {MAX_ROUND} bytes"));
        }
        if options.reload && self.archives() {
            return Err("an archive cannot be reloaded, since its target may hold the only copy; every run reads all \
                        the rows that are due"
                .into());
        }
        if options.reload && self.appends() && !self.profile().reload_skips {
            return Err("a job that appends cannot be reloaded, since its rows would be doubled".into());
        }
        if !options.tables.is_empty() && !matches!(self.flow(), Some(Flow { input: Input::Tables(_), .. })) {
            return Err("--table is for jobs that read a database".into());
        }
        Ok(())
    }

    pub(crate) fn check_verify(&self) -> Result<(), String> {
        let refusal = "an archive's target is meant to hold rows that its source lacks, so the two cannot be compared or \
                       repaired; `ferry history --accounts` says what was moved, and `ferry lookup` finds any of it";
        if self.archives() { Err(refusal.into()) } else { Ok(()) }
    }

    /// The values of `:name` in one run, on the day `today`.
    pub(crate) fn params_for(&self, options: &Options, today: Date) -> BTreeMap<String, String> {
        let days = [("today", today), ("yesterday", today.yesterday().unwrap_or(today))];
        let days = days.map(|(name, day)| (name.to_owned(), day.to_string()));
        self.params.clone().into_iter().chain(days).chain(options.params.clone()).collect()
    }

    /// As it stands for one run, on the day `today`.
    pub(crate) fn for_run(&self, options: &Options, today: Date) -> Self {
        let params = self.params_for(options, today);
        let mut job = Self { params: params.clone(), ..self.clone() };
        if let Origin::Rows(flow) = &mut job.source {
            flow.surroundings.params.clone_from(&params);
            match &mut flow.input {
                Input::Tables(source) => {
                    (source.params, source.reload_only) = (params, options.tables.clone());
                    (source.lingers, source.archiving.shard) = (self.streams(), options.shard);
                }
                Input::Feed(feed) => feed.usage.params = params,
            }
        }
        job
    }

    /// As it would stand for a run that began now.
    pub(crate) fn for_run_now(&self, options: &Options) -> Self {
        self.for_run(options, self.day_of(Timestamp::now()))
    }

    pub(crate) fn fingerprint(&self, folder: &Folder) -> Fingerprint {
        let Profile { kind, identity, path, .. } = self.profile();
        // Relative, so that moving the node's folder changes nothing.
        let path = path.as_deref().map(|path| path.strip_prefix(folder.path()).unwrap_or(path));
        let path: PathBuf = path.into_iter().flat_map(|path| path.components()).collect();
        let names = self.flow().map(|flow| &flow.target).into_iter().flat_map(|target| {
            let case = target.naming.lowercase.then(|| "lowercase".to_owned());
            [target.naming.schema.clone(), target.naming.table.clone(), case, target.origin_column.clone()]
        });
        let inboxes = self.to.iter().map(Target::to_string);
        let target: Vec<_> = inboxes.chain(names.map(Option::unwrap_or_default)).chain(self.archive_plan()).collect();
        Fingerprint {
            source: short_hash(&[kind.as_bytes(), identity.as_bytes(), path.as_os_str().as_encoded_bytes()].join(&0)),
            target: short_hash(target.join("\0").as_bytes()),
        }
    }

    /// All that decides what a receipt vouches for. Under another plan, the same receipt must delete nothing.
    pub(super) fn archive_plan(&self) -> Option<String> {
        let Flow { input, steps, .. } = self.flow().filter(|_| self.archives())?;
        let Input::Tables(SourceConfig { tables, exclude, settings, table, archiving, .. }) = input else {
            return input.profile().plan;
        };
        let Archiving { children, only_copies, split, .. } = archiving;
        Some(stable_text(&(tables, exclude, settings, table, children, only_copies, split, steps)))
    }

    fn tables_in(&self, mode: Mode) -> Option<&SourceConfig> {
        if let Input::Tables(source) = &self.flow()?.input { (source.mode == mode).then_some(source) } else { None }
    }
}
