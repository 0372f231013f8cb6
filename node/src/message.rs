//! What nodes put in a stream: its label, and its messages. `docs/protocol.md` specifies the bytes.

use std::borrow::Cow;

use bytes::{Buf, Bytes};
use ferry_pipeline::{Batch, Rejected};
use ferry_protocol::StreamId;
use ferry_protocol::wire::{self, Reason, Refusal};
use ferry_transport::MAX_CURSOR;
use serde::{Deserialize, Serialize};

use crate::config::check_name;
use crate::talk::Answer;

const LABEL_VERSION: u8 = 1;
/// With a cluster's name after the hints. A node that would overlook that refuses it.
const CLUSTER_LABEL_VERSION: u8 = 2;
const BATCH: u8 = 1;
const END: u8 = 2;
const FOLLOWS: u8 = 3;
const QUESTION: u8 = 4;
const ANSWER: u8 = 5;
const NO_ANSWER: u8 = 6;
const CHANGE: u8 = 7;
const CURSOR: u8 = 8;

/// Tells the destination what a stream is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Label {
    pub(crate) inbox: String,
    pub(crate) job: String,
    pub(crate) shard: u32,
    /// A stream takes the place of the same job's streams with lower epochs.
    pub(crate) epoch: u64,
    pub(crate) purpose: Purpose,
    /// One byte after the other fields, unless it is 0.
    #[serde(skip)]
    pub(crate) hints: Hints,
    /// The name that its node shares with others, which the inbox then takes for its origin.
    #[serde(skip)]
    pub(crate) cluster: Option<String>,
}

/// What the far end must know of a stream before its first message.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Hints {
    /// It goes on from an earlier stream, and so does not make up for what that lacks.
    pub(crate) follows: bool,
    pub(crate) refuses_reload: bool,
    /// Its unit stays unseen until the run's shards are gathered.
    pub(crate) is_gathered: bool,
    /// Other streams carry the rest of the run.
    pub(crate) is_part: bool,
}

impl Hints {
    fn to_byte(self) -> u8 {
        let bits = [self.follows, self.refuses_reload, self.is_gathered, self.is_part];
        (0..).zip(bits).map(|(at, is_set)| u8::from(is_set) << at).sum()
    }

    fn from_byte(byte: u8) -> Self {
        let [follows, refuses_reload, is_gathered, is_part] = [1, 2, 4, 8].map(|bit| byte & bit != 0);
        Self { follows, refuses_reload, is_gathered, is_part }
    }
}

/// In a conversation's two streams, the epoch is a number that the asker chose for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    Data,
    Questions,
    Answers,
    /// These two hold JSON, not a [`Message`].
    Events,
    Commands,
    /// Questions that hold a [`Petition`](crate::petition::Petition).
    Petitions,
}

impl Purpose {
    pub(crate) fn is_oversight(self) -> bool {
        matches!(self, Self::Events | Self::Commands)
    }
}

impl Label {
    pub(crate) const MAX_EPOCH: u64 = i64::MAX as u64;

    /// In bytes, of the inbox's, the job's and the cluster's together.
    pub(crate) const MAX_NAMES: usize = 220;

    /// Epochs follow the clock, in milliseconds, so that they outbid the streams that a node has forgotten.
    pub(crate) fn epoch_now() -> u64 {
        jiff::Timestamp::now().as_millisecond().max(0).cast_unsigned()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        wire::encode(&(if self.cluster.is_some() { CLUSTER_LABEL_VERSION } else { LABEL_VERSION }, self), &mut bytes);
        bytes.extend(Some(self.hints.to_byte()).filter(|&hints| hints != 0 || self.cluster.is_some()));
        if let Some(name) = &self.cluster {
            bytes.push(name.len() as u8);
            bytes.extend(name.as_bytes());
        }
        bytes
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Refusal> {
        let is_sound = |label: &Self| {
            let mut names = [&label.inbox, &label.job].into_iter().chain(&label.cluster);
            label.epoch <= Self::MAX_EPOCH && names.all(|name| check_name("anything", name).is_ok())
        };
        let label = match wire::decode::<(u8, Self)>(bytes) {
            Ok(((LABEL_VERSION, label), rest)) => {
                Some(Self { hints: Hints::from_byte(rest.first().map_or(0, |hints| hints & 3)), ..label })
            }
            Ok(((CLUSTER_LABEL_VERSION, label), [hints, length, rest @ ..])) => {
                let name = rest.get(..usize::from(*length)).and_then(|name| str::from_utf8(name).ok());
                name.map(|name| Self { hints: Hints::from_byte(*hints), cluster: Some(name.into()), ..label })
            }
            _ => None,
        };
        match label {
            Some(label) if is_sound(&label) => Ok(label),
            _ => Err(Refusal::new(
                Reason::UNKNOWN_INBOX,
                "the stream's label is of an unknown form; upgrade the destination",
            )),
        }
    }
}

/// An earlier stream of the same job, and how many of its messages a new one takes to be applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Predecessor {
    pub(crate) stream: StreamId,
    pub(crate) epoch: u64,
    pub(crate) applied: u64,
    /// The job appends, so any more that were applied would be doubled.
    pub(crate) is_exact: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Message<'a> {
    /// Comes first, so that a new stream cannot hide that its destination was restored from a backup.
    Follows {
        run: u64,
        predecessor: Predecessor,
    },
    Batch {
        run: u64,
        batch: Cow<'a, Batch>,
        /// It is part of a stream of changes: to be published at once, and recorded only in sum.
        is_change: bool,
        /// The source's, for the inbox to store with the unit that this batch ends. Empty if it need not.
        cursor: Cow<'a, [u8]>,
    },
    /// The run has no more to send. Any unit that it left open is dropped.
    End {
        run: u64,
    },
    Question {
        number: u64,
        content: Vec<u8>,
    },
    Answer {
        number: u64,
        answer: Answer,
    },
}

impl Message<'_> {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) -> ferry_pipeline::Result<()> {
        let mut put = |tag: u8, number: &u64, content: &[u8]| {
            wire::encode(&(tag, number), out);
            out.extend_from_slice(content);
        };
        match self {
            Self::Batch { run, batch, is_change, cursor } => {
                if !cursor.is_empty() {
                    put(CURSOR, &(cursor.len() as u64), cursor);
                }
                put(if *is_change { CHANGE } else { BATCH }, run, &[]);
                batch.encode(out)?;
            }
            Self::Follows { run, predecessor } => wire::encode(&(FOLLOWS, run, predecessor), out),
            Self::End { run } => put(END, run, &[]),
            Self::Question { number, content } => put(QUESTION, number, content),
            Self::Answer { number, answer: Ok(content) } => put(ANSWER, number, content),
            Self::Answer { number, answer: Err(cause) } => put(NO_ANSWER, number, cause.as_bytes()),
        }
        Ok(())
    }

    pub(crate) fn decode(mut bytes: Bytes) -> Result<Self, Refusal> {
        let unreadable = |cause: &dyn ToString| Refusal::new(Reason::BAD_DATA, cause.to_string());
        let (mut head, mut cursor) = ((bytes.try_get_u8(), bytes.try_get_u64()), Vec::new());
        if let (Ok(CURSOR), Ok(length)) = head
            && length <= bytes.len().min(MAX_CURSOR) as u64
        {
            cursor = bytes.split_to(length as usize).to_vec();
            head = (bytes.try_get_u8(), bytes.try_get_u64());
        }
        match head {
            (Ok(tag @ (BATCH | CHANGE)), Ok(run)) => {
                let batch = Batch::decode(bytes).map_err(|error| unreadable(&error))?;
                Ok(Self::Batch { run, batch: Cow::Owned(batch), is_change: tag == CHANGE, cursor: cursor.into() })
            }
            (Ok(END), Ok(run)) => Ok(Self::End { run }),
            (Ok(QUESTION), Ok(number)) => Ok(Self::Question { number, content: bytes.into() }),
            (Ok(ANSWER), Ok(number)) => Ok(Self::Answer { number, answer: Ok(bytes.into()) }),
            (Ok(NO_ANSWER), Ok(number)) => {
                Ok(Self::Answer { number, answer: Err(String::from_utf8_lossy(&bytes).into()) })
            }
            (Ok(FOLLOWS), Ok(run)) => {
                Ok(Self::Follows { run, predecessor: wire::decode(&bytes).map_err(|error| unreadable(&error))?.0 })
            }
            _ => Err(unreadable(&"a message is of an unknown kind; upgrade the destination")),
        }
    }
}

/// What receipts say of rejected rows: the message that published their unit, and then the summary.
pub(crate) fn encode_remark(rejected: Option<&Rejected>) -> Vec<u8> {
    rejected.map(|Rejected { at, summary }| [&at.to_be_bytes(), summary.as_bytes()].concat()).unwrap_or_default()
}

/// A receipt may have cut the summary short.
pub(crate) fn decode_remark(remark: &[u8]) -> Option<(u64, String)> {
    let (at, summary) = remark.split_first_chunk()?;
    Some((u64::from_be_bytes(*at), String::from_utf8_lossy(summary).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn label(job: &str) -> Label {
        Label {
            inbox: "in".into(),
            job: job.into(),
            shard: 3,
            epoch: 258,
            purpose: Purpose::Answers,
            hints: Hints::default(),
            cluster: None,
        }
    }

    #[test]
    fn the_bytes_are_pinned() {
        let pinned =
            ["01", "0000000000000002", "696e", "0000000000000001", "6a", "00000003", "0000000000000102", "00000002"];
        assert_eq!(hex::encode(label("j").encode()), pinned.concat());
        assert_eq!(Label::decode(&hex::decode(pinned.concat()).unwrap()), Ok(label("j")));

        for (purpose, number) in [(Purpose::Events, 3), (Purpose::Commands, 4)] {
            assert!(Label { purpose, ..label("j") }.encode().ends_with(&[0, 0, 0, number]));
        }

        let hinted = Label { hints: Hints { refuses_reload: true, ..Hints::default() }, ..label("j") };
        assert_eq!(hex::encode(hinted.encode()), pinned.concat() + "02");
        assert_eq!(Label::decode(&hinted.encode()), Ok(hinted));

        let hints = Hints { is_gathered: true, is_part: true, ..Hints::default() };
        let shared = Label { hints, cluster: Some("c".into()), ..label("j") };
        assert_eq!(hex::encode(shared.encode()), format!("02{}0c0163", pinned[1..].concat()));
        assert_eq!(Label::decode(&shared.encode()), Ok(shared));

        let mut end = Vec::new();
        Message::End { run: 7 }.encode(&mut end).unwrap();
        assert_eq!(hex::encode(&end), "020000000000000007");
        assert_eq!(Message::decode(end.into()), Ok(Message::End { run: 7 }));

        let pinned = ["03", "0000000000000007", &"00".repeat(15), "ab", "0000000000000001", "0000000000000002", "01"];
        let predecessor = Predecessor { stream: StreamId(0xab), epoch: 1, applied: 2, is_exact: true };
        let (follows, mut bytes) = (Message::Follows { run: 7, predecessor }, Vec::new());
        follows.encode(&mut bytes).unwrap();
        assert_eq!((hex::encode(&bytes), Message::decode(bytes.into())), (pinned.concat(), Ok(follows)));
    }

    #[test]
    fn the_longest_names_fit_in_a_label() {
        let longest = Label { inbox: "i".repeat(100), ..label(&"j".repeat(100)) };
        assert!(longest.encode().len() <= ferry_protocol::stream::MAX_LABEL);
        let shared = Label { cluster: Some("c".repeat(Label::MAX_NAMES - 200)), ..longest.clone() };
        assert_eq!(shared.encode().len(), ferry_protocol::stream::MAX_LABEL);
        assert_eq!(Label::decode(&longest.encode()), Ok(longest));
    }

    #[test]
    fn a_label_cannot_smuggle_a_path_or_a_line_into_the_log() {
        for job in ["../x", "a\nb", ""] {
            assert_eq!(Label::decode(&label(job).encode()).unwrap_err().reason, Reason::UNKNOWN_INBOX);
        }
    }

    #[test]
    fn a_message_from_a_later_version_is_refused_not_skipped() {
        for bytes in [&[9, 0, 0, 0, 0, 0, 0, 0, 1][..], &[END], &[]] {
            assert_eq!(Message::decode(Bytes::copy_from_slice(bytes)).unwrap_err().reason, Reason::BAD_DATA);
        }
    }
}
