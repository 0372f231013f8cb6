//! Taking the monitor's commands: who may send them, when, and how many at once.
//!
//! A command is claimed durably before it is begun, so a crash may lose one but never repeats one. Each is begun in
//! its turn. Whatever then has to wait for a database or another node does so on a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use ferry_protocol::monitor::{Action, Answer, Command, MAX_COMMAND, MAX_EVENT};
use ferry_protocol::wire::{Reason, Refusal};
use ferry_transport::{Incoming, Next};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Oversight;
use super::actions::{self, Begun, Work};
use super::ledger::Claim;
use super::stream::{self, IDLE, unavailable};
use super::telling::{problem, tidy};
use crate::daemon::Node;
use crate::inbox::closed;
use crate::thread::spawn;
use crate::{Error, Result};

/// Of each kind of slow work.
const AT_ONCE: usize = 8;
const PATIENCE: Duration = Duration::from_mins(1);
const PATIENCE_WITH_LABOUR: Duration = Duration::from_hours(12);
const MAX_AUTHOR: usize = 100;
const BUG: &str = "the command hit a bug in Ferry; report it with the node's log";

pub(super) struct Desk {
    /// Two streams overlap while one takes the other's place.
    turn: Mutex<()>,
    waits: Arc<Semaphore>,
    questions: Arc<Semaphore>,
    labours: Arc<Semaphore>,
}

impl Default for Desk {
    fn default() -> Self {
        let [waits, questions, labours] = [(); 3].map(|()| Arc::new(Semaphore::new(AT_ONCE)));
        Self { turn: Mutex::default(), waits, questions, labours }
    }
}

/// What can be read of a command whose action cannot.
#[derive(Deserialize)]
struct Cover {
    id: u64,
    expires: Timestamp,
}

pub(super) fn obey(node: &Arc<Node>, incoming: &mut Incoming) -> std::result::Result<(), Refusal> {
    // Taking in an edit may start tasks.
    let _runtime = node.oversight.runtime.enter();
    let (ledger, origin) = (&node.oversight.ledger, incoming.origin().to_owned());
    check_sender(node, &origin)?;
    stream::seek(incoming, &ledger.bookmark(incoming.id()).map_err(unavailable)?)?;
    loop {
        let content = match incoming.next(IDLE)? {
            Next::Message { content, .. } => content,
            Next::Quiet if incoming.retire() => return Ok(()),
            Next::Quiet => continue,
            Next::Closing => return Err(closed()),
        };
        let _turn = node.oversight.desk.turn.lock();
        check_sender(node, &origin)?;
        let cover = (content.len() <= MAX_COMMAND).then(|| serde_json::from_slice::<Cover>(&content).ok()).flatten();
        if cover.is_none() {
            tracing::warn!("skipped a command from {origin} that is too large or malformed; upgrade the older node");
        }
        let place = (incoming.id(), &stream::bookmark(incoming)[..]);
        let claim = ledger.claim(&origin, place, cover.map(|it| (it.id, it.expires))).map_err(unavailable)?;
        stream::confirm(incoming);
        if let Some(claim) = claim {
            let begun = catch_unwind(AssertUnwindSafe(|| begin(node, &origin, &content)));
            finish(node, claim, begun.unwrap_or_else(|_| Err(Error::Failed(BUG.into()))));
        }
    }
}

pub(super) fn answer_interrupted(oversight: &Oversight) -> Result<()> {
    let problem = problem("the node stopped before it could answer; see how far it got, and try again if need be");
    let answer = |claim| oversight.ledger.answer(claim, Answer::Failed { problem: problem.clone() });
    oversight.ledger.unanswered()?.into_iter().try_for_each(answer)
}

/// Takes in any edit first, so that a permission that was just withdrawn no longer counts.
fn check_sender(node: &Node, origin: &str) -> std::result::Result<(), Refusal> {
    node.reload();
    if node.setup.borrow().oversight.monitor() == Some(origin) {
        return Ok(());
    }
    let me = &node.harbour.me;
    let cause = format!("routes.toml on {me} does not name {origin} as the monitor; install the same file everywhere");
    Err(Refusal::new(Reason::NOT_ALLOWED, cause))
}

fn begin(node: &Node, monitor: &str, content: &[u8]) -> Result<Begun> {
    let (me, may) = (&node.harbour.me, node.setup.borrow().oversight.may);
    let command = serde_json::from_slice::<Command>(content).ok().filter(|it| it.action != Action::Unknown);
    let Command { by, expires, action, .. } = command.ok_or_else(|| {
        tracing::warn!("refused a command from {monitor} of a kind that this version does not know");
        Error::Failed(format!("{me} does not know this command; upgrade it"))
    })?;
    let by = tidy(&by[..by.floor_char_boundary(MAX_AUTHOR)]);
    let (job, deed) = actions::describe(&action);
    let about = job.map(|job| format!("job {job}: ")).unwrap_or_default();

    let refusal = if action.needs() > may {
        let (may, needs) = (may.name(), action.needs().name());
        Some(format!("{me} lets the monitor only {may}; to allow this, set monitor_may = \"{needs}\" in its node.toml"))
    } else {
        let remedy = format!("send it again, and check the clock on {me}");
        (Timestamp::now() > expires)
            .then(|| format!("the command had expired at {expires:.0} when it arrived; {remedy}"))
    };
    if let Some(refusal) = refusal {
        tracing::warn!("{about}refused to {deed} for {by} at the monitor: {refusal}");
        return Err(Error::Failed(refusal));
    }
    // An editor checks its draft at every pause in the typing.
    if !matches!(action, Action::CheckJob { .. }) {
        tracing::info!("{about}{by} at the monitor asks to {deed}");
    }
    let begun = actions::begin(node, monitor, &by, action);
    begun.inspect_err(|error| tracing::info!("{about}cannot {deed}: {error}"))
}

fn finish(node: &Arc<Node>, claim: Claim, begun: Result<Begun>) {
    let desk = &node.oversight.desk;
    let seat = |seats: &Arc<Semaphore>| Arc::clone(seats).try_acquire_owned().ok();
    let busy = || Err(Error::Failed(format!("{} is busy with {AT_ONCE} such commands; try later", node.harbour.me)));
    let (seat, patience, work) = match begun {
        Err(error) => return answer(node, claim, Err(error)),
        Ok(Begun::Answered(given)) => return answer(node, claim, Ok(given)),
        Ok(Begun::Ordered(work)) => match seat(&desk.waits) {
            None => return answer(node, claim, Ok(Answer::Done { summary: "the job has its order".into() })),
            seat => (seat, PATIENCE, work),
        },
        Ok(Begun::Question(work)) => (seat(&desk.questions), PATIENCE, work),
        Ok(Begun::Labour(work)) => (seat(&desk.labours), PATIENCE_WITH_LABOUR, work),
    };
    let Some(seat) = seat else { return answer(node, claim, busy()) };
    let own = Arc::clone(node);
    if let Err(error) = spawn("command", move || answer(&own, claim, supervise(&own, seat, patience, work))) {
        answer(node, claim, Err(error));
    }
}

/// Work that outlasts `patience` keeps its seat until it ends.
fn supervise(node: &Arc<Node>, seat: OwnedSemaphorePermit, patience: Duration, work: Work) -> Result<Answer> {
    let (own, (sender, outcome)) = (Arc::clone(node), mpsc::channel());
    spawn("command", move || {
        let answer = work(&own);
        drop(seat);
        let _ = sender.send(answer);
    })?;
    outcome.recv_timeout(patience).unwrap_or_else(|silence| {
        Err(Error::Failed(match silence {
            RecvTimeoutError::Timeout => {
                format!("the node is still at it after {}; check the database", humantime::format_duration(patience))
            }
            RecvTimeoutError::Disconnected => BUG.into(),
        }))
    })
}

fn answer(node: &Node, claim: Claim, outcome: Result<Answer>) {
    let too_large = || Error::Failed("the answer is too large to send; ask for less".into());
    let outcome = outcome.and_then(|it| if stream::size(&it) < MAX_EVENT - 100 { Ok(it) } else { Err(too_large()) });
    let answer = outcome.unwrap_or_else(|error| Answer::Failed { problem: problem(&error) });
    if matches!(answer, Answer::Done { .. } | Answer::Started { .. } | Answer::Job { .. } | Answer::Verified { .. }) {
        node.oversight.stir();
    }
    if let Err(error) = node.oversight.ledger.answer(claim, answer) {
        tracing::warn!("cannot answer the monitor: {error}");
    }
    node.oversight.wake();
}
