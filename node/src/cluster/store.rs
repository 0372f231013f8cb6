//! The cluster's three streams in JetStream: its records, its queue of shards, and the blocks of its ledgers.

use std::fmt::Display;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::kv::{self, UpdateErrorKind};
use async_nats::jetstream::stream::{self, DiscardPolicy, LastRawMessageErrorKind, RetentionPolicy, Stream};
use async_nats::jetstream::{self, Context, Message};
use async_nats::{Client, ConnectOptions};
use bytes::Bytes;
use ferry_protocol::crypto::Locker;
use futures_util::StreamExt;

use super::view::token;
use crate::config::{Login, Nats};
use crate::{Error, Result};

/// For any one call.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);
const REPLICAS: usize = 3;

pub(super) fn trouble(error: impl Display) -> Error {
    Error::Failed(format!(
        "NATS does not answer as it should ({error}); see that most of its servers run, with JetStream"
    ))
}

pub(super) async fn connect(nats: &Nats, node: &str) -> Result<Client> {
    // Other libraries bring in a second provider, and the client does not choose.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut options = ConnectOptions::new().name(format!("ferry {node}")).require_tls(nats.needs_tls);
    // A server that has frozen is left for another well within a lease.
    options =
        options.connection_timeout(PATIENCE).ping_interval(Duration::from_secs(1)).request_timeout(Some(PATIENCE));
    options = match nats.login.clone() {
        Some(Login::Password(user, password)) => options.user_and_password(user, password),
        Some(Login::Token(token)) => options.token(token),
        Some(Login::File(path)) => options.credentials_file(&path).await.map_err(Error::io(&path))?,
        None => options,
    };
    options = nats.ca.iter().cloned().fold(options, ConnectOptions::add_root_certificates);
    options = nats.identity.iter().cloned().fold(options, |options, (it, key)| options.add_client_certificate(it, key));
    options.connect(&nats.servers).await.map_err(|error| {
        let servers = nats.servers.join(", ");
        Error::Failed(format!(
            "cannot connect to NATS at {servers}: {error}; check the login and certificates in [cluster], and that it runs"
        ))
    })
}

#[derive(Clone)]
pub(super) struct Streams {
    context: Context,
    prefix: String,
    pub records: kv::Store,
    /// The stream under `records`. Only its leader is sure to have the latest.
    latest: Stream,
    queue: Stream,
    blocks: Stream,
}

impl Streams {
    /// Creates those that are absent. Several clusters on one NATS differ in `name`.
    pub(super) async fn open(client: &Client, nats: &Nats, name: Option<&str>) -> Result<Self> {
        let prefix = name.map_or_else(|| "ferry".to_owned(), |name| format!("ferry-{}", token(name)));
        let num_replicas = nats.replicas.unwrap_or(if client.server_info().cluster.is_some() { REPLICAS } else { 1 });
        let mut context = jetstream::new(client.clone());
        context.set_timeout(PATIENCE);
        // By default a full stream would drop what is still needed.
        let stream = |kind: &str, retention| stream::Config {
            name: format!("{prefix}-{kind}"),
            subjects: vec![format!("{prefix}.{kind}.*")],
            retention,
            num_replicas,
            discard: DiscardPolicy::New,
            ..stream::Config::default()
        };
        // The client's own way to create a bucket needs NATS 2.10.
        let bucket = stream::Config {
            name: format!("KV_{prefix}"),
            subjects: vec![format!("$KV.{prefix}.>")],
            max_messages_per_subject: 1,
            allow_rollup: true,
            deny_delete: true,
            ..stream("", RetentionPolicy::Limits)
        };
        Ok(Self {
            latest: context.get_or_create_stream(bucket).await.map_err(trouble)?,
            records: context.get_key_value(&prefix).await.map_err(trouble)?,
            queue: context.get_or_create_stream(stream("shards", RetentionPolicy::WorkQueue)).await.map_err(trouble)?,
            blocks: context.get_or_create_stream(stream("ledgers", RetentionPolicy::Limits)).await.map_err(trouble)?,
            context,
            prefix,
        })
    }

    /// With its revision, which is 0 if it is absent.
    pub(super) async fn read(&self, key: &str) -> Result<(u64, Bytes)> {
        match self.latest.get_last_raw_message_by_subject(&format!("{}{key}", self.records.prefix)).await {
            Ok(message) => Ok((message.sequence, message.payload)),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok((0, Bytes::new())),
            Err(error) => Err(trouble(error)),
        }
    }

    /// Returns the new revision, or `None` if another has written since `revision`.
    pub(super) async fn swap(&self, key: &str, revision: u64, value: Vec<u8>) -> Result<Option<u64>> {
        match self.records.update(key, value.into(), revision).await {
            Err(error) if error.kind() == UpdateErrorKind::WrongLastRevision => Ok(None),
            outcome => outcome.map(Some).map_err(trouble),
        }
    }

    fn subject(&self, kind: &str, job: &str) -> String {
        format!("{}.{kind}.{}", self.prefix, token(job))
    }

    async fn publish(&self, subject: String, payload: Vec<u8>) -> Result<u64> {
        Ok(self.context.publish(subject, payload.into()).await.map_err(trouble)?.await.map_err(trouble)?.sequence)
    }

    pub(super) async fn enqueue(&self, job: &str, run: u64, shard: u32) -> Result<()> {
        self.publish(self.subject("shards", job), format!("{run} {shard}").into_bytes()).await.map(drop)
    }

    pub(super) async fn empty_queue(&self, job: &str) -> Result<()> {
        self.queue.purge().filter(self.subject("shards", job)).await.map(drop).map_err(trouble)
    }

    /// All workers that have the job pull from the same one.
    pub(super) async fn consumer(&self, job: &str) -> Result<PullConsumer> {
        let config = pull::Config {
            durable_name: Some(token(job)),
            filter_subject: self.subject("shards", job),
            ack_policy: AckPolicy::Explicit,
            ack_wait: 2 * PATIENCE,
            ..pull::Config::default()
        };
        self.queue.get_or_create_consumer(&token(job), config).await.map_err(trouble)
    }

    pub(super) async fn put_block(&self, job: &str, sealed: Vec<u8>) -> Result<u64> {
        self.publish(self.subject("ledgers", job), sealed).await
    }

    pub(super) async fn block(&self, at: u64) -> Result<Option<Bytes>> {
        match self.blocks.get_raw_message(at).await {
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            message => message.map(|message| Some(message.payload)).map_err(trouble),
        }
    }

    pub(super) async fn drop_block(&self, at: u64) -> Result<()> {
        // The client's own call overwrites the block on disk, and after a crash NATS 2.9 can lose others by that.
        let subject = format!("STREAM.MSG.DELETE.{}", self.blocks.cached_info().config.name);
        let request = serde_json::json!({ "seq": at, "no_erase": true });
        self.context.request::<_, _, serde_json::Value>(subject, &request).await.map(drop).map_err(trouble)
    }

    pub(super) async fn drop_blocks(&self, job: &str) -> Result<()> {
        self.blocks.purge().filter(self.subject("ledgers", job)).await.map(drop).map_err(trouble)
    }
}

/// The next message in the queue, if there is one now, with its run and shard.
pub(super) async fn pull(consumer: &PullConsumer) -> Result<Option<(Message, Option<(u64, u32)>)>> {
    let mut batch = consumer.fetch().max_messages(1).messages().await.map_err(trouble)?;
    let parse = |payload: &[u8]| {
        let (run, shard) = str::from_utf8(payload).ok()?.split_once(' ')?;
        run.parse().ok().zip(shard.parse().ok())
    };
    let message = batch.next().await.transpose().map_err(trouble)?;
    Ok(message.map(|message| (parse(&message.payload), message)).map(|(item, message)| (message, item)))
}

/// The streams of a cluster whose key this node has.
pub(super) struct Store {
    pub streams: Streams,
    pub name: String,
    pub locker: Locker,
}

impl Store {
    pub(super) fn seal(&self, place: &str, content: &[u8]) -> Result<Vec<u8>> {
        Ok(self.locker.seal(place, random()?, content))
    }

    pub(super) fn open(&self, place: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        self.locker.open(place, sealed).ok_or_else(|| damaged(place))
    }
}

pub(super) fn damaged(place: &str) -> Error {
    Error::Failed(format!(
        "{place} in NATS was altered, or written by a later Ferry; upgrade this node, or restore NATS"
    ))
}

pub(super) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map(|()| bytes).map_err(|error| Error::Failed(error.to_string()))
}
