//! The monitor as a whole: what its node feeds, and what its API reads.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ferry_protocol::StreamId;
use ferry_protocol::monitor::{Event, Recorder, Switchboard};
use parking_lot::RwLock;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::access::audit::{AuditOutcome, Deed};
use crate::access::{Access, Gate, data_folder};
use crate::alerts::{self, Alerts};
use crate::api::Caller;
use crate::changes::{Changes, Topic};
use crate::commands::Commands;
use crate::store::{Parcel, Store};
use crate::survey::Survey;
use crate::{Config, Error, Result, server, upkeep};

/// Under this, the monitor's own node answers for a node that a command could not reach.
const STAND_IN: StreamId = StreamId(0);

pub struct Monitor {
    pub(crate) store: Store,
    pub(crate) alerts: Alerts,
    pub(crate) access: Access,
    pub(crate) gate: Gate,
    pub(crate) commands: Commands,
    pub(crate) changes: Changes,
    pub(crate) survey: RwLock<Arc<Survey>>,
    pub(crate) address: watch::Sender<Option<std::net::SocketAddr>>,
    folder: PathBuf,
    config: watch::Sender<Arc<Config>>,
    switchboard: RwLock<Option<Arc<dyn Switchboard>>>,
}

impl Monitor {
    /// Opens or creates `data/monitor/`. The monitor records from now on, whether or not it serves.
    pub fn open(node_folder: &Path, config: Config) -> Result<Arc<Self>> {
        config.validate().map_err(|message| Error::invalid(message, ""))?;
        let (access, changes) = (Access::open(node_folder)?, Changes::default());
        let store = Store::open(&data_folder(node_folder), changes.clone())?;
        Ok(Arc::new(Self {
            alerts: Alerts::open(&data_folder(node_folder), &store)?,
            store,
            gate: Gate::new(access.clone(), changes.clone()),
            commands: Commands::new(access.database.clone(), changes.clone()),
            access,
            changes,
            survey: RwLock::default(),
            address: watch::Sender::default(),
            folder: node_folder.to_owned(),
            config: watch::Sender::new(Arc::new(config)),
            switchboard: RwLock::default(),
        }))
    }

    /// Answers HTTP and does its chores until `stop` completes. Fails if it cannot listen.
    pub async fn serve(
        self: Arc<Self>,
        switchboard: Arc<dyn Switchboard>,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        *self.switchboard.write() = Some(switchboard);
        // Ends what outlives a request, also if this future is dropped.
        let ending = CancellationToken::new();
        let _guard = ending.drop_guard_ref();
        let work = async {
            upkeep::survey(&self).await?;
            tokio::select! {
                outcome = server::listen(&self, &ending) => outcome,
                never = upkeep::keep_surveying(&self) => match never {},
                never = upkeep::keep_pruning(&self) => match never {},
                never = alerts::run(&self) => match never {},
            }
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = stop => Ok(()),
        };
        self.address.send_replace(None);
        // The node holds the monitor, which must not hold the node for ever.
        *self.switchboard.write() = None;
        outcome
    }

    /// Takes effect at once, except for `listen` and for turning TLS on or off, which take a moment more.
    /// A table that is not valid is passed over.
    pub fn reconfigure(&self, config: Config) {
        match config.validate() {
            Ok(()) if *self.config() == config => {}
            Ok(()) => _ = self.config.send_replace(Arc::new(config)),
            Err(message) => tracing::error!("the monitor keeps its settings: {message}"),
        }
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        Arc::clone(&self.config.borrow())
    }

    pub(crate) fn configs(&self) -> watch::Receiver<Arc<Config>> {
        self.config.subscribe()
    }

    /// The node's folder.
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn switchboard(&self) -> Result<Arc<dyn Switchboard>> {
        self.switchboard
            .read()
            .clone()
            .ok_or_else(|| Error::unavailable("the monitor is stopping", "try again shortly"))
    }

    pub(crate) fn survey(&self) -> Arc<Survey> {
        Arc::clone(&self.survey.read())
    }

    pub(crate) fn announce(&self, topic: Topic) {
        self.changes.announce(topic);
    }

    /// Writes to the audit log what `caller` tried and how it went, and hands the result back.
    pub(crate) async fn audited<T>(
        &self,
        caller: &Caller,
        action: &str,
        subject: &str,
        result: Result<T>,
    ) -> Result<T> {
        let deed = Deed::done(action, subject);
        let deed = match &result {
            Ok(_) => deed,
            Err(error) => Deed { outcome: AuditOutcome::Failed, ..deed.with(&error.problem().cause) },
        };
        self.gate.log(&caller.actor, deed).await;
        result
    }

    fn take_in(&self, node: &str, stream: StreamId, mut events: Vec<Event>, bookmark: &[u8]) -> Result<()> {
        let answers = events.extract_if(.., |event| matches!(event, Event::Answer { .. }));
        let answers: Vec<_> = answers
            .filter_map(
                |event| if let Event::Answer { command, answer } = event { Some((command, answer)) } else { None },
            )
            .collect();
        // Before the bookmark moves: should the rest fail, they come again, and are then passed over.
        if !answers.is_empty() {
            self.commands.answer(node, answers)?;
        }
        if stream == STAND_IN && events.is_empty() {
            return Ok(());
        }
        self.store.record(Parcel { node: node.to_owned(), stream, events, bookmark: bookmark.to_vec() }, &self.config())
    }
}

impl Recorder for Monitor {
    fn bookmark(&self, node: &str, stream: StreamId) -> std::result::Result<Vec<u8>, String> {
        self.store.bookmark(node, stream).map_err(|error| error.to_string())
    }

    fn record(
        &self,
        node: &str,
        stream: StreamId,
        events: Vec<Event>,
        bookmark: &[u8],
    ) -> std::result::Result<(), String> {
        self.take_in(node, stream, events, bookmark).map_err(|error| error.to_string())
    }
}
