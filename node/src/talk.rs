//! Questions to another node's inbox, and their answers: a stream each way, for as long as the asker needs.
//!
//! Neither side remembers a conversation. A restart closes its streams, and the asker is told to try again.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use ferry_pipeline::ErrorKind;
use ferry_protocol::wire::Refusal;
use ferry_transport::{Outgoing, Transport};
use parking_lot::Mutex;

use crate::config::{Job, Target};
use crate::courier::Harbour;
use crate::message::{Label, Message, Purpose};
use crate::{Error, Result};

const GLANCE: Duration = Duration::from_millis(200);

/// An answer's bytes, or why the inbox gave none. They are empty if its kind has no answers.
pub(crate) type Answer = std::result::Result<Vec<u8>, String>;

/// What came back for a question.
pub(crate) enum Response {
    Answered(Answer),
    NotADatabase,
    /// The question did not get as far as the inbox.
    Refused(Refusal),
}

impl Response {
    pub(crate) fn into_content(self, from: &Target) -> Result<Vec<u8>> {
        Err(Error::Failed(match self {
            Self::Answered(Ok(content)) => return Ok(content),
            Self::Answered(Err(cause)) => format!("{from}: {cause}"),
            Self::NotADatabase => format!("{from}: it is not a database, so its tables cannot be read back"),
            Self::Refused(refusal) => format!("{from} refused it: {refusal}"),
        }))
    }
}

/// Takes answers, each with its question's number.
type Asker = mpsc::Sender<(u64, Answer)>;

/// Who waits for answers: by the node asked, and the conversation's number.
#[derive(Default)]
pub(crate) struct Askers(Mutex<HashMap<(String, u64), Asker>>);

impl Askers {
    pub(crate) fn find(&self, node: &str, conversation: u64) -> Option<Asker> {
        self.0.lock().get(&(node.to_owned(), conversation)).cloned()
    }

    /// The other side has hung up.
    pub(crate) fn forget(&self, node: &str, conversation: u64) {
        self.0.lock().remove(&(node.to_owned(), conversation));
    }
}

/// One direction of a conversation. It closes when dropped.
pub(crate) struct Line(Outgoing);

impl Line {
    pub(crate) fn open(transport: &Transport, node: &str, label: &Label) -> Result<Self> {
        Ok(Self(transport.open(node, label.encode(), Vec::new())?))
    }

    pub(crate) fn say(&mut self, message: &Message<'_>) -> Result<()> {
        let (mut bytes, mut writer) = (Vec::new(), self.0.writer());
        message.encode(&mut bytes)?;
        writer.push(&bytes)?;
        Ok(writer.commit(Vec::new())?)
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        // If this fails, the next start closes it.
        let _ = self.0.close();
    }
}

/// For a call that the pipeline makes back into the node.
pub(crate) fn as_pipeline_error(error: Error) -> ferry_pipeline::Error {
    ferry_pipeline::Error::new(ErrorKind::Other, error.to_string(), "")
}

pub(crate) struct Conversation<'a> {
    harbour: &'a Harbour,
    to: Target,
    number: u64,
    line: Line,
    answers: mpsc::Receiver<(u64, Answer)>,
    asked: u64,
}

impl<'a> Conversation<'a> {
    pub(crate) fn open(harbour: &'a Harbour, name: &str, job: &Job, to: &Target) -> Result<Self> {
        Self::begin(harbour, harbour.sender_of(job)?, name, to, Purpose::Questions)
    }

    pub(crate) fn begin(
        harbour: &'a Harbour,
        cluster: Option<String>,
        job: &str,
        to: &Target,
        purpose: Purpose,
    ) -> Result<Self> {
        harbour.setup.borrow().check_way_back(&to.node).map_err(Error::Usage)?;
        let number = getrandom::u64().map_err(|error| Error::Failed(error.to_string()))? & Label::MAX_EPOCH;
        let label = Label {
            hints: Default::default(),
            inbox: to.inbox.clone(),
            job: job.to_owned(),
            shard: 0,
            epoch: number,
            purpose,
            cluster,
        };
        let (line, (sender, answers)) = (Line::open(&harbour.transport, &to.node, &label)?, mpsc::channel());
        harbour.askers.0.lock().insert((to.node.clone(), number), sender);
        Ok(Self { harbour, to: to.clone(), number, line, answers, asked: 0 })
    }

    /// Waits for the answer for as long as `keep_waiting` allows. That is told of any obstacle on the way.
    pub(crate) fn ask(
        &mut self,
        content: Vec<u8>,
        keep_waiting: &dyn Fn(Option<String>) -> Result<()>,
    ) -> ferry_pipeline::Result<Vec<u8>> {
        self.exchange(content, keep_waiting).and_then(|it| it.into_content(&self.to)).map_err(as_pipeline_error)
    }

    /// As [`Self::ask`], for one who must tell the failures apart.
    pub(crate) fn exchange(
        &mut self,
        content: Vec<u8>,
        keep_waiting: &dyn Fn(Option<String>) -> Result<()>,
    ) -> Result<Response> {
        self.asked += 1;
        self.line.say(&Message::Question { number: self.asked, content })?;
        let node = &self.to.node;
        let restarted = || Error::Failed(format!("{node} restarted before it answered; try again"));
        loop {
            match self.answers.recv_timeout(GLANCE) {
                Ok((number, answer)) if number == self.asked => {
                    let is_empty = answer.as_ref().is_ok_and(Vec::is_empty);
                    return Ok(if is_empty { Response::NotADatabase } else { Response::Answered(answer) });
                }
                Ok(_) | Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(restarted()),
            }
            let standing = self.line.0.standing();
            match (standing.breach, standing.refusal) {
                (Some(_), _) => return Err(restarted()),
                (_, Some(refusal)) => return Ok(Response::Refused(refusal)),
                _ => keep_waiting(self.harbour.transport.obstacle(node))?,
            }
        }
    }
}

impl Drop for Conversation<'_> {
    fn drop(&mut self) {
        self.harbour.askers.forget(&self.to.node, self.number);
    }
}
