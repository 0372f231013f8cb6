//! What a job reads from Kafka, and what an inbox writes to it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::client::{Client, Topics};
use super::read::Decoder;
use super::sample::Sample;
use super::sink::KafkaOutlet;
use super::source::TopicSource;
use super::{Brokers, topic, validate_topics};
use crate::rows::Start;
use crate::rows::database::findings;
use crate::rows::pattern::Pattern;
use crate::rows::schema::Table;
use crate::rows::spooling::SpoolingSink;
use crate::{Error, ErrorKind, Finding, Result, Sink, Source, Writer, wildcard};

/// What a topic's messages hold.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Envelope {
    #[default]
    Debezium,
    Canal,
    Maxwell,
    /// Objects, each a row.
    Json,
    /// Lines, each a row.
    Text,
}

impl Envelope {
    /// Whether its messages say what became of a row, and in which table.
    pub(super) fn has_changes(self) -> bool {
        matches!(self, Self::Debezium | Self::Canal | Self::Maxwell)
    }
}

/// A job's source.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KafkaSource {
    pub brokers: Brokers,
    pub envelope: Envelope,
    /// Names, or patterns with `*`.
    pub topics: Vec<String>,
    pub exclude: Vec<String>,
    pub start: Start,
    /// Takes the place of the key that messages name, in every table.
    pub key: Vec<String>,
    /// By `column` or `table.column`. Each takes the place of the type that messages give or suggest.
    pub types: BTreeMap<String, String>,
    /// Columns to leave unread, as `column` or `table.column`.
    pub omit: Vec<String>,
    /// The target keeps every row that it is sent, so a second copy would double them. A flow sets this.
    pub appends: bool,
    /// A message that does not parse is sent as a reject, and does not end the pass. A flow sets this.
    pub quarantines: bool,
    /// Batches end sooner than usual, at this many rows or bytes, so that a slow rate is kept smoothly.
    pub small_batches: Option<(usize, usize)>,
}

impl KafkaSource {
    pub fn new(brokers: Brokers, envelope: Envelope, topics: Vec<String>) -> Self {
        Self {
            brokers,
            envelope,
            topics,
            exclude: Vec::new(),
            start: Start::default(),
            key: Vec::new(),
            types: BTreeMap::new(),
            omit: Vec::new(),
            appends: false,
            quarantines: false,
            small_batches: None,
        }
    }

    /// Whether its rows only ever add to their tables.
    pub(super) fn only_adds(&self) -> bool {
        !self.envelope.has_changes() && self.key.is_empty()
    }

    /// Finds the mistakes that show without touching the cluster.
    pub(super) fn validate(&self) -> Result<()> {
        if self.topics.is_empty() {
            return Err(Error::new(
                ErrorKind::Config,
                "the source names no topics",
                "list names or patterns in `topics`",
            ));
        }
        validate_topics(&self.topics)?;
        validate_topics(&self.exclude)?;
        Decoder::new(self).map(drop)
    }

    /// Tries the connection, and looks for the topics.
    pub(super) fn check(&self) -> Vec<Finding> {
        findings(self.validate().and_then(|()| {
            let topics = self.choose(&Client::connect(&self.brokers)?)?;
            let (count, partitions) = (topics.len(), topics.values().sum::<usize>());
            let found = Finding::Fine(format!("topics to read: {count}, with {partitions} partitions"));
            Ok(self.idle_patterns(&topics).map(Finding::Warning).chain((count > 0).then_some(found)).collect())
        }))
    }

    /// Does not connect: a pass does. `state` is a folder that belongs to this job alone, and outlives the process.
    pub fn open(&self, state: &Path) -> Result<Box<dyn Source>> {
        self.validate()?;
        Ok(Box::new(TopicSource::new(self.clone(), state)?))
    }

    /// A source of the rows in each topic's oldest messages. It keeps no state.
    pub(in crate::rows) fn sample(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(Sample::take(self)?))
    }

    /// The tables of a [`sample`](Self::sample).
    pub(in crate::rows) fn describe(&self) -> Result<Vec<Table>> {
        Ok(Sample::take(self)?.tables)
    }

    pub(super) fn choose(&self, client: &Client) -> Result<Topics> {
        let mut topics = client.topics()?;
        topics.retain(|name, _| {
            let is_match = |pattern: &String| wildcard::covers(pattern, name);
            let is_meant = |pattern: &String| topic::is_reserved(pattern) || !topic::is_reserved(name);
            self.topics.iter().any(|it| is_match(it) && is_meant(it)) && !self.exclude.iter().any(is_match)
        });
        Ok(topics)
    }

    /// Topics come and go, so these are no errors.
    pub(super) fn idle_patterns(&self, topics: &Topics) -> impl Iterator<Item = String> {
        let idle = self.topics.iter().filter(|pattern| !topics.keys().any(|name| wildcard::covers(pattern, name)));
        idle.map(|pattern| format!("no topic that the user may see matches {pattern:?} yet"))
    }
}

/// An inbox that writes each table's rows to a topic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KafkaInbox {
    pub brokers: Brokers,
    pub envelope: Envelope,
    /// Comes before `schema.table` in each topic's name.
    pub prefix: String,
    /// Names or patterns of the tables that senders may write. `None` is any table in any schema.
    pub tables: Option<Vec<String>>,
    /// Whether absent topics are created.
    pub create: bool,
    /// The most that the cluster takes at once, in bytes.
    pub max_message: usize,
}

impl KafkaInbox {
    const LEAST_MAX_MESSAGE: usize = 4 << 10;

    /// Takes any table, and creates the topics that are absent.
    pub fn new(brokers: Brokers, envelope: Envelope) -> Self {
        Self { brokers, envelope, prefix: String::new(), tables: None, create: true, max_message: 1_000_000 }
    }

    /// Finds the mistakes that show without touching the cluster.
    pub(super) fn validate(&self) -> Result<()> {
        let refuse = |cause, remedy| Err(Error::new(ErrorKind::Config, cause, remedy));
        if !self.envelope.has_changes() {
            return refuse("this envelope is only for reading", "use \"debezium\", \"canal\" or \"maxwell\"");
        }
        if !topic::is_legal(&format!("{}x", self.prefix)) || topic::is_reserved(&self.prefix) {
            return refuse("`prefix` cannot start a topic's name", "use letters, digits, dots, _ and -, like \"erp.\"");
        }
        if self.max_message < Self::LEAST_MAX_MESSAGE {
            return refuse("`max_message` is too small", "give at least 4KiB");
        }
        Pattern::validate(self.tables.as_deref().unwrap_or_default())
    }

    /// Tries the connection. Whether the user may write shows only when it does.
    pub(super) fn check(&self) -> Vec<Finding> {
        let tried = self.validate().and_then(|()| Client::connect(&self.brokers));
        findings(tried.map(|_| vec![Finding::Fine(format!("writes to topics at {}", self.brokers))]))
    }

    /// Finds where `writer`'s stream stands, and does not connect. `journal` is a folder that belongs to the node's
    /// inboxes for Kafka, and outlives the process.
    pub fn open(&self, journal: &Path, writer: &Writer) -> Result<Box<dyn Sink>> {
        self.validate()?;
        // Nothing that an edit can change is part of the place, so a job's newer stream always closes its older one.
        // The writer's shard keeps apart the streams that one job has to several inboxes.
        Ok(Box::new(SpoolingSink::open(KafkaOutlet::new(self, writer), Path::new(""), journal, writer)?))
    }
}
