//! The rules, joined to the disk: what they decide is stored in one transaction with the events that it came from.

use std::collections::BTreeSet;
use std::sync::Arc;

use ferry_protocol::monitor::State;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rusqlite::Connection;

use super::message::Digest;
use super::records::{self, Bookmark};
use super::rules::{Book, Changes, Network, Rules};
use super::sender::Sender;
use super::{Counts, NewSilence, Settings, Severity, Silence, digest, outbox};
use crate::store::{Outcome, Recorded};
use crate::{Error, Result};

const MAX_SILENCES: usize = 1000;

pub(super) struct Desk {
    pub(super) rules: Rules,
    bookmark: Bookmark,
    stored: Bookmark,
    /// The channels that the outbox was last fitted to.
    senders: Option<Vec<Arc<Sender>>>,
    digests: Vec<(String, Digest)>,
    overflowing: BTreeSet<String>,
}

/// All that one transaction stores.
pub(super) struct Batch {
    now: Timestamp,
    bookmark: Bookmark,
    changes: Changes,
    senders: Vec<Arc<Sender>>,
    /// If the channels have changed: each with the open alerts that it wants.
    offers: Option<Vec<(String, u64)>>,
    digests: Vec<(String, Digest)>,
}

impl Desk {
    pub(super) fn load(reader: &Connection, now: Timestamp, settings: &Settings) -> Result<Self> {
        let bookmark = records::bookmark(reader)?;
        let since = now.saturating_sub(settings.flap_window.0.unwrap_or_default()).unwrap_or(now);
        let cases = records::cases(reader, since)?;
        let book = Book::new(cases, bookmark.last_alert, bookmark.silences.clone(), settings.flap_window);
        let (senders, digests, overflowing) = Default::default();
        Ok(Self { rules: Rules::new(book, now), stored: bookmark.clone(), bookmark, senders, digests, overflowing })
    }

    pub(super) fn cursor(&self) -> i64 {
        self.bookmark.cursor
    }

    pub(super) fn judge(
        &mut self,
        now: Timestamp,
        outcomes: &[Recorded<Outcome>],
        network: &Network<'_>,
        settings: &Settings,
    ) {
        self.rules.book.flap_window = settings.flap_window;
        for Recorded { id, node, what } in outcomes {
            self.rules.handle_outcome(now, network, node, what);
            self.bookmark.cursor = *id;
            if settings.digest.is_some() {
                let runs = self.bookmark.runs.entry(node.clone()).or_default();
                match what {
                    Outcome::Run(run) if run.state.is_success() => runs.applied += 1,
                    Outcome::Run(run) if run.state == State::Failed => runs.failed += 1,
                    Outcome::Missed(_) => runs.missed += 1,
                    Outcome::Run(_) | Outcome::Verified(_) => {}
                }
            }
        }
        self.rules.handle_network(now, network, settings);
    }

    pub(super) fn digest_if_due(
        &mut self,
        now: Timestamp,
        zone: &TimeZone,
        network: &Network<'_>,
        settings: &Settings,
        senders: &[Arc<Sender>],
    ) {
        let Some(at) = settings.digest else {
            self.bookmark.last_digest = None;
            return self.bookmark.runs.clear();
        };
        if !digest::is_due(*self.bookmark.last_digest.get_or_insert(now), now, at, zone) {
            return;
        }
        let readers = senders.iter().filter(|sender| sender.channel.keys.digest != Some(false));
        let compile = |channel| digest::compile(channel, now, network, &self.rules.book, &self.bookmark);
        self.digests = readers.map(|sender| (sender.id.clone(), compile(&sender.channel))).collect();
        self.bookmark.last_digest = Some(now);
        self.bookmark.runs.clear();
    }

    pub(super) fn silence(&mut self, now: Timestamp, new: NewSilence, by: &str) -> Result<Silence> {
        if self.rules.book.silences.len() >= MAX_SILENCES {
            return Err(Error::conflict(format!("there are {MAX_SILENCES} silences already"), "end some of them"));
        }
        self.bookmark.last_silence += 1;
        let NewSilence { node, job, kind, until, comment } = new;
        let id = self.bookmark.last_silence;
        let silence = Silence { id, node, job, kind, until, comment, by: by.to_owned(), created: now };
        self.rules.book.silences.push(silence.clone());
        Ok(silence)
    }

    /// Without the channels.
    pub(super) fn counts(&self) -> Counts {
        self.rules.book.open().fold(Counts::default(), |counts, case| Counts {
            open: counts.open + 1,
            critical: counts.critical + u64::from(case.alert.severity == Severity::Critical),
            unattended: counts.unattended + u64::from(case.is_unattended()),
            ..counts
        })
    }

    /// `None` if the disk is up to date. If the batch cannot be stored, this desk must be dropped.
    pub(super) fn take_batch(&mut self, now: Timestamp, senders: &[Arc<Sender>]) -> Option<Batch> {
        let book = &mut self.rules.book;
        let changes = book.take_changes();
        for node in changes.overflowing.iter().filter(|node| self.overflowing.insert((*node).clone())) {
            tracing::warn!("alerts: {node} has too many open to raise more; see to those that it has");
        }
        (self.bookmark.last_alert, self.bookmark.silences) = (book.last_id(), book.silences.clone());

        let is_same = |known: &Vec<Arc<Sender>>| known.iter().map(Arc::as_ptr).eq(senders.iter().map(Arc::as_ptr));
        let offers = (!self.senders.as_ref().is_some_and(is_same)).then(|| {
            self.senders = Some(senders.to_vec());
            let pairs = book.open().filter(|case| case.is_unattended()).flat_map(|case| {
                let wanting = senders.iter().filter(|sender| sender.channel.wants(&case.alert, &case.cut_off));
                wanting.map(|sender| (sender.id.clone(), case.alert.id))
            });
            pairs.collect()
        });
        if changes.cases.is_empty() && offers.is_none() && self.bookmark == self.stored {
            return None;
        }
        self.stored = self.bookmark.clone();
        let digests = std::mem::take(&mut self.digests);
        Some(Batch { now, bookmark: self.bookmark.clone(), changes, senders: senders.to_vec(), offers, digests })
    }
}

impl Batch {
    /// Whether it holds more than a cursor that has moved.
    pub(super) fn is_news(&self) -> bool {
        !self.changes.cases.is_empty() || self.offers.is_some() || !self.digests.is_empty()
    }

    pub(super) fn store(&self, writer: &Connection) -> Result<()> {
        let Self { now, bookmark, changes, senders, offers, digests } = self;
        records::save_bookmark(writer, bookmark)?;
        if let Some(offers) = offers {
            let ids: Vec<_> = senders.iter().map(|sender| &*sender.id).collect();
            if let lost @ 1.. = outbox::keep_channels(writer, &ids)? {
                tracing::warn!("alerts: {lost} were still due for channels that are no longer in node.toml");
            }
            offers.iter().try_for_each(|(channel, alert)| outbox::offer(writer, channel, *alert, *now))?;
        }
        for (id, case) in &changes.cases {
            records::save_case(writer, case)?;
            if changes.announced.contains(id) {
                let mut wanting = senders.iter().filter(|sender| sender.channel.wants(&case.alert, &case.cut_off));
                wanting.try_for_each(|sender| outbox::announce(writer, &sender.id, *id, *now))?;
            }
            if let Some(resolved) = case.alert.resolved {
                outbox::conclude(writer, *id, resolved.how, *now)?;
            }
        }
        if !changes.announced.is_empty() {
            senders.iter().try_for_each(|sender| outbox::trim(writer, &sender.id))?;
        }
        digests.iter().try_for_each(|(channel, digest)| outbox::put_digest(writer, channel, digest))
    }
}
