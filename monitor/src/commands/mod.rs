//! Commands to nodes, and their answers.
//!
//! A command is written down, with its audit entry, before it is sent. Only the node that was asked can answer, and only
//! once. Answers that may hold rows or job files stay in memory, for a few minutes.

mod describe;
mod ledger;
mod shelf;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ferry_protocol::monitor::{Action, Answer, Command, Problem, Switchboard};
use futures_util::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use utoipa::ToSchema;

pub(crate) use self::describe::{Description, describe};
pub(crate) use self::ledger::remove_old;
use self::ledger::{Entry, Order};
use self::shelf::Shelf;
use crate::access::{Actor, Role, Via};
use crate::changes::{Changes, Topic};
use crate::database::Database;
use crate::store::Node;
use crate::{Error, Result};

/// The brake is still wanted by a node that was cut off when it was pulled, and is safe to apply late.
const BRAKE_LIFETIME: Duration = Duration::from_hours(24);
/// Nobody waits longer for a page of something.
const QUESTION_LIFETIME: Duration = Duration::from_mins(2);
const SENDERS: usize = 16;

/// A command, and what has become of it.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub(crate) struct Ticket {
    pub(crate) id: u64,
    pub(crate) node: String,
    /// The `action` that was asked for, or `brake` or `release_brake`.
    pub(crate) action: String,
    pub(crate) subject: String,
    pub(crate) by: String,
    pub(crate) issued: Timestamp,
    /// By the monitor's clock. The node refuses the command if it arrives later.
    pub(crate) expires: Timestamp,
    pub(crate) state: CommandState,
    pub(crate) answer: Option<Answer>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CommandState {
    Pending,
    Done,
    /// The answer says why.
    Failed,
    /// It has expired. If the node got it in time, an answer may still come.
    Unanswered,
}

#[derive(Clone)]
pub(crate) struct Commands {
    database: Database,
    changes: Changes,
    shelf: Arc<Mutex<Shelf>>,
    answered: watch::Sender<()>,
}

impl Commands {
    pub(crate) fn new(database: Database, changes: Changes) -> Self {
        Self { database, changes, shelf: Arc::default(), answered: watch::Sender::default() }
    }

    /// Sends `action` to each node, and returns the commands' ids. Where a node would refuse it, it fails at once.
    pub(crate) async fn issue(
        &self,
        switchboard: Arc<dyn Switchboard>,
        actor: Actor,
        nodes: Vec<Arc<Node>>,
        action: Action,
        lifetime: Duration,
    ) -> Result<Vec<u64>> {
        let commands = self.clone();
        // A task of its own, so that a caller who hangs up does not leave half of the nodes unbraked.
        tokio::spawn(async move { commands.send(switchboard, actor, nodes, action, lifetime).await }).await?
    }

    async fn send(
        &self,
        switchboard: Arc<dyn Switchboard>,
        actor: Actor,
        nodes: Vec<Arc<Node>>,
        action: Action,
        lifetime: Duration,
    ) -> Result<Vec<u64>> {
        let description = describe(&action);
        let lifetime = match action {
            Action::Pause { job: None } => lifetime.max(BRAKE_LIFETIME),
            _ if description.is_question => lifetime.min(QUESTION_LIFETIME),
            _ => lifetime,
        };
        let by = if actor.via == Via::Token { format!("token {}", actor.name) } else { actor.name.clone() };
        let order = Order { actor, by: by.clone(), role: action.needs().into(), description, lifetime };
        let names: Vec<_> = nodes.iter().map(|node| node.name.clone()).collect();
        let entered = self.database.write(move |writer| names.iter().map(|node| order.enter(writer, node)).collect());
        let entered: Vec<(u64, Timestamp)> = entered.await?;
        [Topic::Commands, Topic::Audit].into_iter().for_each(|topic| self.changes.announce(topic));

        let ids = entered.iter().map(|(id, _)| *id).collect();
        let mut sendings = Vec::new();
        for (node, (id, expires)) in nodes.into_iter().zip(entered) {
            let expires = expires.saturating_add(node.clock_offset()).unwrap_or(expires);
            let command = Command { id, by: by.clone(), expires, action: action.clone() };
            sendings.push(self.clone().send_one(Arc::clone(&switchboard), node, command));
        }
        let outcomes: Vec<_> = stream::iter(sendings).buffer_unordered(SENDERS).collect().await;
        outcomes.into_iter().collect::<Result<()>>().map(|()| ids)
    }

    async fn send_one(self, switchboard: Arc<dyn Switchboard>, node: Arc<Node>, command: Command) -> Result<()> {
        let sending = tokio::task::spawn_blocking(move || {
            let sent =
                check_permission(&node, &command.action).map_err(|error| error.problem().clone()).and_then(|()| {
                    switchboard.send(&node.name, &command).map_err(|cause| Problem { cause, remedy: String::new() })
                });
            sent.or_else(|problem| self.answer(&node.name, vec![(command.id, Answer::Failed { problem })]))
        });
        sending.await?
    }

    /// Blocks. What `node` was not asked, or has answered before, is passed over.
    pub(crate) fn answer(&self, node: &str, answers: Vec<(u64, Answer)>) -> Result<()> {
        self.database.write_blocking(|writer| {
            for (id, answer) in answers {
                if let Some(fleeting) = ledger::answer(writer, node, id, answer)? {
                    self.shelf.lock().put(id, &fleeting)?;
                }
            }
            Ok(())
        })?;
        self.answered.send_replace(());
        [Topic::Commands, Topic::Audit].into_iter().for_each(|topic| self.changes.announce(topic));
        Ok(())
    }

    /// The least role that may ask for this command, and so read its answer.
    pub(crate) async fn role(&self, id: u64) -> Result<Role> {
        self.database.read(move |reader| Ok(ledger::find(reader, id)?.role)).await
    }

    /// Returns when none is pending, or after `patience`.
    pub(crate) async fn wait(&self, ids: &[u64], patience: Duration) -> Result<Vec<Ticket>> {
        let (mut answered, deadline) = (self.answered.subscribe(), Instant::now() + patience);
        let mut tickets = HashMap::<u64, Ticket>::new();
        let mut pending = ids.to_vec();
        loop {
            let reading =
                self.database.read(move |reader| pending.iter().map(|id| ledger::find(reader, *id)).collect());
            let entries: Vec<Entry> = reading.await?;
            for entry in entries {
                tickets.insert(entry.ticket.id, self.complete(entry)?);
            }
            let open = tickets.values().filter(|ticket| ticket.state == CommandState::Pending);
            let (first_expiry, left) = (open.clone().map(|ticket| ticket.expires).min(), deadline - Instant::now());
            pending = open.map(|ticket| ticket.id).collect();
            let Some(first_expiry) = first_expiry.filter(|_| !left.is_zero()) else {
                return Ok(ids.iter().filter_map(|id| tickets.remove(id)).collect());
            };
            let until_expiry = Timestamp::now().duration_until(first_expiry).unsigned_abs();
            let _ = timeout(left.min(until_expiry), answered.changed()).await;
        }
    }

    /// Newest first, without those that only ask something.
    pub(crate) async fn newest(
        &self,
        node: Option<String>,
        role: Role,
        before: i64,
        limit: usize,
    ) -> Result<Vec<Ticket>> {
        let entries = self.database.read(move |reader| ledger::newest(reader, node.as_deref(), before, limit)).await?;
        let visible =
            |Entry { ticket, role: needed }| Ticket { answer: ticket.answer.filter(|_| role >= needed), ..ticket };
        Ok(entries.into_iter().map(visible).collect())
    }

    /// If it is held in memory only.
    pub(crate) fn forget_answer(&self, id: u64) {
        self.shelf.lock().remove(id);
    }

    pub(crate) fn forget_old_answers(&self) {
        self.shelf.lock().sweep();
    }

    fn complete(&self, Entry { mut ticket, .. }: Entry) -> Result<Ticket> {
        if ticket.answer.is_none() && matches!(ticket.state, CommandState::Done | CommandState::Failed) {
            let Some(json) = self.shelf.lock().get(ticket.id) else {
                let cause = "the monitor holds such an answer only for a few minutes, and never on disk";
                return Err(Error::new(axum::http::StatusCode::GONE, cause, "ask the node again"));
            };
            ticket.answer = Some(serde_json::from_str(&json)?);
        }
        Ok(ticket)
    }
}

/// The node decides for itself. This only spares the wait, and is no guard.
pub(crate) fn check_permission(node: &Node, action: &Action) -> Result<()> {
    match node.heartbeat.as_ref().map(|heartbeat| heartbeat.monitor_may) {
        Some(allowed) if allowed < action.needs() => Err(Error::conflict(
            format!("{} lets the monitor do no more than {}", node.name, allowed.name()),
            format!("on {}, set monitor_may = \"{}\" in node.toml", node.name, action.needs().name()),
        )),
        _ => Ok(()),
    }
}

fn after(lifetime: Duration) -> Timestamp {
    let lifetime = SignedDuration::try_from(lifetime).unwrap_or(SignedDuration::MAX);
    Timestamp::now().saturating_add(lifetime).unwrap_or(Timestamp::MAX)
}
