//! Arriving streams that carry questions or answers, not data.

use std::time::{Duration, Instant};

use ferry_protocol::wire::{Reason, Refusal};
use ferry_transport::Next;

use super::{IDLE, Porter, closed};
use crate::message::{Label, Message, Purpose};
use crate::talk::{Answer, Line};

/// The asker may read a large table between two questions.
const PATIENCE: Duration = Duration::from_hours(12);

impl Porter {
    pub(super) fn answer_questions(&mut self, label: &Label) -> Result<(), Refusal> {
        self.inbox(label)?;
        self.incoming.seek(&[], 0)?;
        let (mut line, mut heard) = (None, Instant::now());
        loop {
            match self.incoming.next(IDLE)? {
                Next::Message { content, .. } => {
                    let Message::Question { number, content } = Message::decode(content)? else {
                        return Err(out_of_place());
                    };
                    let answer = Message::Answer { number, answer: self.answer(label, &content)? };
                    let (transport, back) =
                        (&self.inboxes.harbour.wait().transport, Label { purpose: Purpose::Answers, ..label.clone() });
                    let mut say = || match &mut line {
                        Some(line) => Line::say(line, &answer),
                        None => line.insert(Line::open(transport, self.incoming.origin(), &back)?).say(&answer),
                    };
                    say().map_err(|error| Refusal::new(Reason::OTHER, error.to_string()))?;
                    // Only now, so that the asker keeps probing and learns of a crash in between.
                    self.incoming.report(self.incoming.bookmark().0);
                    heard = Instant::now();
                }
                Next::Quiet if heard.elapsed() > PATIENCE && self.incoming.retire() => return Ok(()),
                Next::Quiet => {}
                Next::Closing => return Err(closed()),
            }
        }
    }

    pub(super) fn take_answers(&mut self, label: &Label) -> Result<(), Refusal> {
        let (inboxes, node) = (self.inboxes.clone(), self.incoming.origin().to_owned());
        let askers = &inboxes.harbour.wait().askers;
        self.incoming.seek(&[], 0)?;
        loop {
            askers.find(&node, label.epoch).ok_or_else(closed)?;
            match self.incoming.next(IDLE)? {
                Next::Message { content, .. } => {
                    let Message::Answer { number, answer } = Message::decode(content)? else {
                        return Err(out_of_place());
                    };
                    self.incoming.report(self.incoming.bookmark().0);
                    askers.find(&node, label.epoch).inspect(|asker| drop(asker.send((number, answer))));
                }
                Next::Quiet => {}
                Next::Closing => askers.forget(&node, label.epoch),
            }
        }
    }

    fn answer(&mut self, label: &Label, question: &[u8]) -> Result<Answer, Refusal> {
        if label.purpose == Purpose::Petitions {
            self.show(|arrival| arrival.subject = Some("publishing shards, or handing the job over".into()));
            return self.inbox(label).map(|inbox| self.rule(label, &inbox, question));
        }
        self.show(|arrival| arrival.subject = Some("answering a verify, check, preview or lookup".into()));
        let answer = self.inbox(label)?.answer(&self.inboxes.folder, &self.writer(self.id, label), question);
        Ok(answer.unwrap_or(Ok(Vec::new())).map_err(|error| error.to_string()))
    }
}

pub(super) fn out_of_place() -> Refusal {
    Refusal::new(Reason::BAD_DATA, "a message does not belong in its stream; upgrade the older node")
}
