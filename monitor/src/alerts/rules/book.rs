//! The life of an alert: raised, counted, reminded of, acknowledged, silenced and ended.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::finding::{Finding, Key, Verdict};
use crate::alerts::config::Limit;
use crate::alerts::{Acknowledgement, Alert, Ending, Kind, Resolution, Silence};

/// So that a node that invents jobs cannot fill the monitor's memory.
pub(super) const MAX_OPEN_PER_NODE: usize = 250;
const MAX_RECENT: usize = 10_000;
const LAPSE: SignedDuration = SignedDuration::from_hours(24);

/// An alert, and what the rules keep beside it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Case {
    pub(crate) alert: Alert,
    pub(crate) cut_off: Vec<String>,
    /// By the node's clock: when the latest work that went wrong began.
    began: Option<Timestamp>,
    /// By the monitor's clock, as are the rest.
    last_raised: Timestamp,
    /// A flapping alert's trouble has been gone since then.
    clear_since: Option<Timestamp>,
    /// `None` while there is news of it that no channel has been offered.
    announced: Option<Timestamp>,
}

impl Case {
    pub(crate) fn is_unattended(&self) -> bool {
        self.alert.acknowledged.is_none() && self.alert.silenced_until.is_none()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Changes {
    /// Each as it is now, by id. Those that have ended are here for the last time.
    pub(crate) cases: BTreeMap<u64, Case>,
    /// Those that every channel that wants them must be told of.
    pub(crate) announced: BTreeSet<u64>,
    /// The nodes that have more troubles than alerts may be open.
    pub(crate) overflowing: BTreeSet<String>,
}

pub(crate) struct Book {
    open: BTreeMap<Key, Case>,
    /// When each trouble last ended, if that was within the flap window.
    recent: BTreeMap<Key, Timestamp>,
    last_id: u64,
    changes: Changes,
    pub(crate) silences: Vec<Silence>,
    pub(crate) flap_window: Limit,
}

impl Book {
    /// `cases` are the open ones, and those that ended lately, oldest first.
    pub(crate) fn new(cases: Vec<Case>, last_id: u64, silences: Vec<Silence>, flap_window: Limit) -> Self {
        let (mut open, mut recent) = (BTreeMap::new(), BTreeMap::new());
        for case in cases {
            match case.alert.resolved {
                Some(Resolution { time, how: Ending::Recovered }) => _ = recent.insert(Key::of(&case.alert), time),
                Some(_) => {}
                None => _ = open.insert(Key::of(&case.alert), case),
            }
        }
        Self { open, recent, last_id, changes: Changes::default(), silences, flap_window }
    }

    pub(crate) fn open(&self) -> impl Iterator<Item = &Case> {
        self.open.values()
    }

    pub(super) fn is_open(&self, key: &Key) -> bool {
        self.open.contains_key(key)
    }

    pub(crate) fn last_id(&self) -> u64 {
        self.last_id
    }

    pub(crate) fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    /// The first to acknowledge it is remembered. `None` unless it is open.
    pub(crate) fn acknowledge(&mut self, now: Timestamp, id: u64, by: &str) -> Option<Alert> {
        let case = self.open.values_mut().find(|case| case.alert.id == id)?;
        case.alert.acknowledged.get_or_insert_with(|| Acknowledgement { by: by.to_owned(), time: now });
        self.changes.cases.insert(id, case.clone());
        Some(case.alert.clone())
    }

    pub(super) fn apply(&mut self, now: Timestamp, key: Key, verdict: Verdict) {
        match verdict {
            Verdict::Raise(finding) => self.raise(now, key, *finding),
            Verdict::Hold => {}
            Verdict::Clear => self.clear(now, &key),
            Verdict::Off => self.end(now, &key, Ending::Removed),
        }
    }

    pub(super) fn raise(&mut self, now: Timestamp, key: Key, finding: Finding) {
        let Finding { severity, en, zh, event, cut_off } = finding;
        let Some(mut case) = self.open.get(&key).cloned().or_else(|| self.begin(now, &key)) else { return };
        let alert = &mut case.alert;
        if case.clear_since.take().is_some() || event.is_some() || alert.count == 0 {
            alert.count += 1;
            alert.happened = event.map_or(now, |event| event.time);
            case.last_raised = now;
            case.began = case.began.max(event.map(|event| event.began));
        }
        // Whoever acknowledged it knew only of the lesser trouble.
        if severity > alert.severity {
            (alert.severity, alert.acknowledged, case.announced) = (severity, None, None);
        }
        (alert.cause, alert.remedy, alert.zh, case.cut_off) = (en.cause, en.remedy, zh, cut_off);
        // At once, since it may end again before anybody looks.
        review(&mut case, now, &self.silences, Limit(None), &mut self.changes);
        if self.open.get(&key) != Some(&case) {
            self.changes.cases.insert(case.alert.id, case.clone());
            self.open.insert(key, case);
        }
    }

    /// Work that `began` before the trouble did says nothing about it, however late it ends.
    pub(super) fn clear_event(&mut self, now: Timestamp, key: &Key, began: Timestamp) {
        if self.open.get(key).is_some_and(|case| case.began <= Some(began)) {
            self.clear(now, key);
        }
    }

    pub(super) fn end_all(&mut self, now: Timestamp, how: Ending, is_over: impl Fn(&Key) -> bool) {
        let over: Vec<_> = self.open.keys().filter(|key| is_over(key)).cloned().collect();
        over.iter().for_each(|key| self.end(now, key, how));
    }

    pub(crate) fn handle_time(&mut self, now: Timestamp, remind_every: Limit) {
        let is_calm = |since| self.flap_window.0.is_none_or(|window| now.duration_since(since) >= window);
        self.silences.retain(|silence| silence.until > now);
        self.recent.retain(|_, ended| !is_calm(*ended));
        let mut over = Vec::new();
        for (key, case) in &mut self.open {
            let acknowledged = case.alert.acknowledged.as_ref().filter(|_| key.kind.is_event());
            if case.clear_since.is_some_and(is_calm) {
                over.push((key.clone(), Ending::Recovered));
            } else if acknowledged.is_some_and(|it| now.duration_since(it.time.max(case.last_raised)) >= LAPSE) {
                over.push((key.clone(), Ending::Lapsed));
            } else {
                review(case, now, &self.silences, remind_every, &mut self.changes);
            }
        }
        over.into_iter().for_each(|(key, how)| self.end(now, &key, how));
    }

    fn begin(&mut self, now: Timestamp, key: &Key) -> Option<Case> {
        let first = Key::node(Kind::RunFailed, &key.node);
        let of_node = self.open.range(first..).take_while(|(open, _)| open.node == key.node);
        if key.kind != Kind::NodeSilent && of_node.count() >= MAX_OPEN_PER_NODE {
            self.changes.overflowing.insert(key.node.clone());
            return None;
        }
        let Key { node, job, subject, kind } = key.clone();
        let is_recent = |ended| self.flap_window.0.is_some_and(|window| now.duration_since(ended) < window);
        self.last_id += 1;
        let alert = Alert {
            id: self.last_id,
            kind,
            severity: Default::default(),
            node,
            job,
            subject,
            cause: String::new(),
            remedy: String::new(),
            zh: Default::default(),
            count: 0,
            raised: now,
            happened: now,
            is_flapping: self.recent.remove(key).is_some_and(is_recent),
            acknowledged: None,
            silenced_until: None,
            resolved: None,
        };
        Some(Case { alert, cut_off: Vec::new(), began: None, last_raised: now, clear_since: None, announced: None })
    }

    fn clear(&mut self, now: Timestamp, key: &Key) {
        match self.open.get_mut(key) {
            Some(case) if !case.alert.is_flapping => self.end(now, key, Ending::Recovered),
            Some(case) if case.clear_since.is_none() => {
                case.clear_since = Some(now);
                self.changes.cases.insert(case.alert.id, case.clone());
            }
            _ => {}
        }
    }

    fn end(&mut self, now: Timestamp, key: &Key, how: Ending) {
        let Some((key, mut case)) = self.open.remove_entry(key) else { return };
        case.alert.resolved = Some(Resolution { time: now, how });
        self.changes.cases.insert(case.alert.id, case);
        if how == Ending::Recovered && self.recent.len() < MAX_RECENT {
            self.recent.insert(key, now);
        }
    }
}

/// Applies the silences, and announces the alert if that is due.
fn review(case: &mut Case, now: Timestamp, silences: &[Silence], remind_every: Limit, changes: &mut Changes) {
    let covering = silences.iter().filter(|silence| silence.until > now && silence.covers(&case.alert));
    let silenced_until = covering.map(|silence| silence.until).max();
    let mut has_changed = std::mem::replace(&mut case.alert.silenced_until, silenced_until) != silenced_until;
    if silenced_until.is_some() {
        // If it outlasts the silence, that is news.
        case.announced = None;
    }
    let is_due = case.announced.is_none_or(|time| remind_every.is_reached_by(now.duration_since(time)));
    if is_due && case.is_unattended() && case.clear_since.is_none() {
        case.announced = Some(now);
        changes.announced.insert(case.alert.id);
        has_changed = true;
    }
    if has_changed {
        changes.cases.insert(case.alert.id, case.clone());
    }
}
