//! Blocking calls to a cluster, each with a deadline. Calls about many partitions ask them all at once.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures_util::future::try_join_all;
use rskafka::BackoffConfig;
use rskafka::client::ClientBuilder;
use rskafka::client::error::{Error as KafkaError, ProtocolError};
use rskafka::client::partition::{Compression, OffsetAt, PartitionClient, UnknownTopicHandling};
use rskafka::record::{Record, RecordAndOffset};

use super::Brokers;
use crate::blocking::Driver;
use crate::rows::tls::Mode;
use crate::{Error, ErrorKind, Result};

/// Longer than the 30 seconds for which a broker may wait for its replicas.
const DEADLINE: Duration = Duration::from_secs(40);

/// Rides out a change of leader. Longer faults are for the node to wait for, which tells the operator.
const RETRIES: BackoffConfig = BackoffConfig {
    init_backoff: Duration::from_millis(50),
    max_backoff: Duration::from_millis(400),
    base: 2.0,
    deadline: Some(Duration::from_millis(1500)),
};

/// Leaves a new topic's partitions and replicas to the cluster's own settings.
const AS_CONFIGURED: i16 = -1;

/// Each topic's number of partitions.
pub(super) type Topics = BTreeMap<String, usize>;

pub(super) struct Client {
    kafka: rskafka::client::Client,
    /// Each has a connection of its own.
    partitions: HashMap<String, Vec<PartitionClient>>,
    caller: Caller,
}

struct Caller {
    driver: Driver,
    brokers: String,
}

impl Client {
    pub(super) fn connect(brokers: &Brokers) -> Result<Self> {
        let mut builder = ClientBuilder::new(brokers.endpoints()).client_id("ferry").backoff_config(RETRIES);
        if brokers.tls.mode != Mode::Off {
            builder = builder.tls_config(brokers.tls.client_config()?.into());
        }
        if let Some(sasl) = brokers.sasl() {
            builder = builder.sasl_config(sasl);
        }
        let caller = Caller { driver: Driver::new()?, brokers: brokers.to_string() };
        Ok(Self { kafka: caller.call("connect", builder.build())?, partitions: HashMap::new(), caller })
    }

    /// Those that the user may see. One that is still being created has no partitions, and is left out.
    pub(super) fn topics(&self) -> Result<Topics> {
        let topics = self.caller.call("list the topics", self.kafka.list_topics())?.into_iter();
        Ok(topics.map(|topic| (topic.name, topic.partitions.len())).filter(|(_, count)| *count > 0).collect())
    }

    /// Returns its number of partitions.
    pub(super) fn create(&self, topic: &str) -> Result<usize> {
        let doing = format!("create topic {topic}");
        let asked = self.caller.call(&doing, async {
            let patience = DEADLINE.as_millis() as i32 / 2;
            self.kafka.controller_client()?.create_topic(topic, AS_CONFIGURED.into(), AS_CONFIGURED, patience).await
        });
        // This waits for a leader, and makes a cluster that creates topics on first use do so.
        let used = self.caller.call(&doing, self.kafka.partition_client(topic, 0, UnknownTopicHandling::Retry));
        self.topics()?.get(topic).copied().ok_or_else(|| {
            let unlisted = || Error::new(ErrorKind::Unavailable, format!("topic {topic} is not ready yet"), "wait");
            asked.and(used).err().unwrap_or_else(unlisted)
        })
    }

    /// Connects to the leaders of the topic's first `count` partitions. The calls below are about those.
    pub(super) fn open(&mut self, topic: &str, count: usize) -> Result<()> {
        let known = self.partitions.entry(topic.to_owned()).or_default();
        known.truncate(count);
        let open = |index| self.kafka.partition_client(topic, index as i32, UnknownTopicHandling::Error);
        let opened = try_join_all((known.len()..count).map(open));
        known.extend(self.caller.call(&format!("open topic {topic}"), opened)?);
        Ok(())
    }

    /// For each topic, an offset in each of its partitions.
    pub(super) fn offsets(&self, topics: &Topics, at: OffsetAt) -> Result<Vec<Vec<i64>>> {
        let of_topic = |topic| try_join_all(self.of(topic).iter().map(move |partition| partition.get_offset(at)));
        self.caller.call("ask for offsets", try_join_all(topics.keys().map(|topic| of_topic(topic))))
    }

    /// For each partition and offset: about `bytes` of the messages from there on, and the partition's end. `None` if
    /// the partition does not reach to that offset, or no longer.
    #[allow(clippy::type_complexity, reason = "the comment says it")]
    pub(super) fn fetch(
        &self,
        topic: &str,
        from: &[(usize, i64)],
        bytes: usize,
    ) -> Result<Vec<Option<(Vec<RecordAndOffset>, i64)>>> {
        let fetch = async |&(index, offset): &(usize, i64)| match self.of(topic)[index]
            .fetch_records(offset, 1..bytes as i32, 0)
            .await
        {
            Err(KafkaError::ServerError { protocol_error: ProtocolError::OffsetOutOfRange, .. }) => Ok(None),
            other => other.map(Some),
        };
        self.caller.call(&format!("read topic {topic}"), try_join_all(from.iter().map(fetch)))
    }

    /// Sends each partition its messages, and returns once every replica that is in sync has them.
    pub(super) fn produce(&self, topic: &str, messages: Vec<Vec<Record>>) -> Result<()> {
        let sends = self.of(topic).iter().zip(messages).map(|(to, messages)| to.produce(messages, Compression::Lz4));
        self.caller.call(&format!("write to topic {topic}"), try_join_all(sends)).map(drop)
    }

    fn of(&self, topic: &str) -> &[PartitionClient] {
        self.partitions.get(topic).expect("a topic is opened before it is used")
    }
}

impl Caller {
    fn call<T>(&self, doing: &str, work: impl Future<Output = std::result::Result<T, KafkaError>>) -> Result<T> {
        let run = || self.driver.block_on(async { tokio::time::timeout(DEADLINE, work).await });
        // The library would log every connection and retry. What matters of that is in the error.
        let outcome = tracing::dispatcher::with_default(&tracing::Dispatch::none(), run);
        outcome.unwrap_or(Err(KafkaError::Timeout)).map_err(|error| {
            let (kind, problem, remedy) = diagnose(&error);
            Error::new(kind, format!("cannot {doing} at {}: {problem}", self.brokers), remedy)
        })
    }
}

fn diagnose(error: &KafkaError) -> (ErrorKind, String, &'static str) {
    use ProtocolError::*;
    if let KafkaError::ServerError { protocol_error, .. } = error {
        let (kind, remedy) = match protocol_error {
            TopicAuthorizationFailed | ClusterAuthorizationFailed | PolicyViolation => {
                (ErrorKind::NotAllowed, "allow the user Describe on the topic, and Read, or Write and Create")
            }
            MessageTooLarge | RecordListTooLarge => {
                (ErrorKind::Config, "raise the topic's max.message.bytes to the inbox's `max_message`")
            }
            InvalidRecord | CorruptMessage => {
                (ErrorKind::BadData, "see the broker's log: a compacted topic takes no truncation and no keyless row")
            }
            InvalidTopicException => (ErrorKind::Config, "choose a name that differs by more than . and _"),
            _ => (ErrorKind::Unavailable, "check the cluster's health"),
        };
        return (kind, format!("the broker says {protocol_error:?}"), remedy);
    }
    // The library keeps only the text of a failure to connect, behind an account of its retries.
    let text = error.to_string();
    let problem = text.rsplit("Source: ").next().unwrap_or_default().to_owned();
    let (kind, remedy) = if text.contains("Sasl handshake failed") {
        (ErrorKind::NotAllowed, "check the URL's user, password and `sasl`, and that this listener uses SASL")
    } else if text.contains("invalid peer certificate") {
        (ErrorKind::Config, "name the brokers' authority with sslrootcert=FILE, and use a host that they certify")
    } else {
        let remedy = "check that the brokers are up at the addresses that they advertise, and that the URL's \
                      sslmode and `sasl` suit this listener";
        (ErrorKind::Unavailable, remedy)
    };
    (kind, problem, remedy)
}
