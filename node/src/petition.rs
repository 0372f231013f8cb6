//! What a cluster asks of an inbox besides taking data. Each may be repeated, by any worker.

use std::time::Duration;

use ferry_pipeline::rows::{Gathered, Roll};
use ferry_protocol::StreamId;
use serde::{Deserialize, Serialize};

use crate::config::Target;
use crate::courier::Harbour;
use crate::message::Purpose;
use crate::talk::Conversation;
use crate::{Error, Result};

const PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Petition {
    /// Closes a predecessor's stream, and asks for the source's cursor at the last unit that it got applied.
    Handover {
        stream: StreamId,
        shard: u32,
        epoch: u64,
    },
    Gather {
        run: u64,
        roll: Roll,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Ruling {
    /// Empty if nothing was applied.
    Cursor(Vec<u8>),
    /// With why the inbox's `after_delivery` then failed, if it did.
    Gathered(Gathered, Option<String>),
    /// Asking again would not help.
    Refused(String),
}

/// Who asks whom.
#[derive(Clone, Copy)]
pub(crate) struct Petitioner<'a> {
    pub(crate) harbour: &'a Harbour,
    pub(crate) cluster: &'a str,
    pub(crate) job: &'a str,
    /// Told of any obstacle. An error from it ends the waiting.
    pub(crate) keep_waiting: &'a dyn Fn(Option<String>) -> Result<()>,
}

impl Petitioner<'_> {
    /// Asks until it has an answer.
    pub(crate) fn ask(&self, to: &Target, petition: &Petition) -> Result<Ruling> {
        let content = serde_json::to_vec(petition).map_err(|error| Error::Failed(error.to_string()))?;
        loop {
            let cluster = Some(self.cluster.to_owned());
            let mut conversation = Conversation::begin(self.harbour, cluster, self.job, to, Purpose::Petitions)?;
            match conversation.ask(content.clone(), self.keep_waiting) {
                Ok(answer) => return serde_json::from_slice(&answer).map_err(|_| strange_answer(to)),
                Err(trouble) => (self.keep_waiting)(Some(trouble.to_string()))?,
            }
            std::thread::sleep(PAUSE);
        }
    }

    /// Has `to` publish the shards of a run. The inner error says why the run has failed, and is then sure that
    /// nothing of it is published. The text beside a success says what went wrong after that.
    pub(crate) fn gather(
        &self,
        to: &Target,
        run: u64,
        roll: Roll,
    ) -> Result<std::result::Result<(Gathered, Option<String>), String>> {
        let withdrawal = Petition::Gather { run, roll: Roll { withdraws: true, ..roll.clone() } };
        let (gathered, trouble) = match self.ask(to, &Petition::Gather { run, roll })? {
            Ruling::Gathered(gathered, trouble) => (gathered, trouble),
            // An earlier leader's petition may have been granted, or may be still on its way.
            Ruling::Refused(cause) => match self.ask(to, &withdrawal)? {
                Ruling::Gathered(published @ Gathered::Published { .. }, trouble) => (published, trouble),
                Ruling::Gathered(Gathered::Withdrawn, _) => return Ok(Err(format!("{to} refused it: {cause}"))),
                _ => return Err(strange_answer(to)),
            },
            Ruling::Cursor(_) => return Err(strange_answer(to)),
        };
        let rejects = match &gathered {
            Gathered::Published { rejected: Some(summary), .. } => Some(to.tell_of_rejects(summary)),
            _ => None,
        };
        Ok(Ok((gathered, rejects.or(trouble))))
    }
}

pub(crate) fn strange_answer(to: &Target) -> Error {
    Error::Failed(format!("{to} gave an answer of an unknown form; upgrade the older node"))
}
