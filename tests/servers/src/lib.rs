//! Private database servers on loopback, for Ferry's tests.
//!
//! Each lives in a temporary folder and stops when it is dropped, or when the test process dies. Anything that goes
//! wrong here is a panic: only tests call it.

mod certificates;
mod hbase;
mod kafka;
mod mysql;
mod nats;
mod nginx;
mod opensearch;
mod postgres;
mod process;
pub mod remote;
mod spark;
pub mod web;

pub use self::certificates::Certificates;
pub use self::hbase::{HBaseFault, HBaseRows, MockHBase};
pub use self::kafka::{KafkaMessage, MockKafka};
pub use self::mysql::{MariaDb, MySql};
pub use self::nats::Nats;
pub use self::nginx::Nginx;
pub use self::opensearch::OpenSearch;
pub use self::postgres::Postgres;
pub use self::spark::Spark;
