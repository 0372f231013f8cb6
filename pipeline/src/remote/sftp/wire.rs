//! The packets of SFTP version 3, on an SSH channel.
//!
//! `russh-sftp` turns names and handles into UTF-8 with replacement, so it can reach neither a name in GBK nor a
//! server whose handles are binary.

use std::any::Any;
use std::io;

use bytes::{Buf, BufMut, Bytes};
use russh::ChannelStream;
use russh::client::Msg;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::ErrorKind;
use crate::blocking::Driver;
use crate::remote::session::{Fault, Outcome, PATIENCE, quoted};

const VERSION: u32 = 3;
/// Four times what OpenSSH sends.
const MAX_PACKET_BYTES: u32 = 1 << 20;

#[derive(Clone, Copy)]
pub(super) enum Verb {
    Init = 1,
    Open = 3,
    Close = 4,
    Read = 5,
    Write = 6,
    Lstat = 7,
    SetStat = 9,
    OpenFolder = 11,
    ReadFolder = 12,
    Remove = 13,
    MakeFolder = 14,
    Rename = 18,
    Extended = 200,
}

#[derive(Clone, Copy)]
pub(super) enum Answer {
    Version = 2,
    Status = 101,
    Handle = 102,
    Data = 103,
    Names = 104,
    Attributes = 105,
}

pub(super) struct Request(Verb, Vec<u8>);

/// A reply's fields that are not read yet.
pub(super) struct Fields(Bytes);

pub(super) struct Reply(u8, Fields);

pub(super) struct Wire {
    /// `None` only while it is dropped.
    open: Option<(ChannelStream<Msg>, Box<dyn Any + Send>)>,
    driver: Driver,
    next_id: u32,
    extensions: Vec<Bytes>,
}

impl Request {
    pub(super) fn new(verb: Verb, subject: &[u8]) -> Self {
        Self(verb, Vec::new()).blob(subject)
    }

    pub(super) fn blob(self, blob: &[u8]) -> Self {
        let mut request = self.word(blob.len() as u32);
        request.1.put_slice(blob);
        request
    }

    pub(super) fn word(mut self, word: u32) -> Self {
        self.1.put_u32(word);
        self
    }

    pub(super) fn offset(mut self, offset: u64) -> Self {
        self.1.put_u64(offset);
        self
    }
}

impl Fields {
    pub(super) fn word(&mut self) -> Outcome<u32> {
        self.0.try_get_u32().map_err(|_| Fault::strange())
    }

    pub(super) fn long(&mut self) -> Outcome<u64> {
        self.0.try_get_u64().map_err(|_| Fault::strange())
    }

    pub(super) fn blob(&mut self) -> Outcome<Bytes> {
        let length = self.word()? as usize;
        if length <= self.0.len() { Ok(self.0.split_to(length)) } else { Err(Fault::strange()) }
    }
}

impl Reply {
    /// `None` at the end of a file or folder.
    pub(super) fn unless_ended(self, expected: Answer) -> Outcome<Option<Fields>> {
        let Self(kind, mut fields) = self;
        if kind != Answer::Status as u8 {
            return if kind == expected as u8 { Ok(Some(fields)) } else { Err(Fault::strange()) };
        }
        let (kind, remedy) = match fields.word()? {
            0 if kind == expected as u8 => return Ok(Some(fields)),
            1 => return Ok(None),
            2 | 10 => return Err(Fault::Absent),
            3 => (ErrorKind::NotAllowed, "give the URL's user the right to do so"),
            14 | 15 => (ErrorKind::DiskFull, "free some space there, or raise the quota"),
            0 | 6 | 7 => return Err(Fault::strange()),
            _ => (ErrorKind::Other, "check the server's free space and its log"),
        };
        Err(Fault::refused(kind, format!("it answers {}", quoted(&fields.blob().unwrap_or_default())), remedy))
    }

    pub(super) fn expect(self, expected: Answer) -> Outcome<Fields> {
        self.unless_ended(expected)?.ok_or_else(Fault::strange)
    }
}

pub(super) fn wait<T>(driver: &Driver, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    driver.block_on(async { tokio::time::timeout(PATIENCE, work).await.map_err(io::Error::from)? })
}

impl Wire {
    /// `connection` is kept for as long as the channel.
    pub(super) fn start(driver: Driver, channel: ChannelStream<Msg>, connection: Box<dyn Any + Send>) -> Outcome<Self> {
        let mut wire = Self { open: Some((channel, connection)), driver, next_id: 0, extensions: Vec::new() };
        // The version stands where other packets have their id.
        wire.send(VERSION, &Request(Verb::Init, Vec::new()))?;
        let (version, reply) = wire.receive()?;
        let mut fields = reply
            .expect(Answer::Version)
            .and_then(|it| if version == VERSION { Ok(it) } else { Err(Fault::strange()) })?;
        while let (Ok(name), Ok(_)) = (fields.blob(), fields.blob()) {
            wire.extensions.push(name);
        }
        Ok(wire)
    }

    /// The start of a request of this extension, if the server has it.
    pub(super) fn extended(&self, name: &str) -> Option<Request> {
        self.extensions.iter().any(|it| it == name).then(|| Request::new(Verb::Extended, name.as_bytes()))
    }

    pub(super) fn ask(&mut self, request: Request) -> Outcome<Reply> {
        self.ask_all(&[request])?.pop().ok_or_else(Fault::strange)
    }

    pub(super) fn demand(&mut self, request: Request) -> Outcome<()> {
        self.ask(request)?.expect(Answer::Status).map(drop)
    }

    /// Sends all before it waits for any. The replies are in the same order.
    pub(super) fn ask_all(&mut self, requests: &[Request]) -> Outcome<Vec<Reply>> {
        let first = self.next_id;
        for request in requests {
            self.send(self.next_id, request)?;
            self.next_id = self.next_id.wrapping_add(1);
        }
        let mut replies: Vec<_> = requests.iter().map(|_| None).collect();
        for _ in requests {
            let (id, reply) = self.receive()?;
            *replies.get_mut(id.wrapping_sub(first) as usize).ok_or_else(Fault::strange)? = Some(reply);
        }
        replies.into_iter().collect::<Option<_>>().ok_or_else(Fault::strange)
    }

    fn send(&mut self, id: u32, Request(verb, fields): &Request) -> Outcome<()> {
        let packet = [&(fields.len() as u32 + 5).to_be_bytes()[..], &[*verb as u8], &id.to_be_bytes(), fields].concat();
        let (channel, _) = self.open.as_mut().ok_or_else(Fault::strange)?;
        wait(&self.driver, async { Ok(channel.write_all(&packet).await?) })
    }

    fn receive(&mut self) -> Outcome<(u32, Reply)> {
        let (channel, _) = self.open.as_mut().ok_or_else(Fault::strange)?;
        wait(&self.driver, async {
            let length = channel.read_u32().await?;
            if !(5..=MAX_PACKET_BYTES).contains(&length) {
                return Err(Fault::strange());
            }
            let mut packet = vec![0; length as usize];
            channel.read_exact(&mut packet).await?;
            let mut packet = Bytes::from(packet);
            let (kind, id) = (packet.get_u8(), packet.get_u32());
            Ok((id, Reply(kind, Fields(packet))))
        })
    }
}

/// A channel starts a task to close itself.
impl Drop for Wire {
    fn drop(&mut self) {
        let _inside = self.driver.enter();
        self.open = None;
    }
}
