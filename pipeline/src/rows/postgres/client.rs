//! The driver, for threads that block.
//!
//! Its own blocking client enters a runtime for every row of a `COPY`, which costs as much as reading the row does.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::ReadyChunks;
use futures_util::{SinkExt, Stream, StreamExt, stream};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, CancelToken, Config, CopyInSink, CopyOutStream, Error, Row, Statement};
use tokio_postgres::{SimpleQueryMessage, ToStatement};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::blocking::Driver;

/// More than one read from the socket brings.
const ROWS_AT_ONCE: usize = 256;

type Result<T> = std::result::Result<T, Error>;
type Parameter<'a> = &'a (dyn ToSql + Sync);

pub(super) struct Client {
    /// Dropped first, which is what ends the connection.
    requests: tokio_postgres::Client,
    connection: Connection,
}

/// It reads and writes only while a call waits.
struct Connection {
    messages: Pin<Box<dyn Stream<Item = Result<AsyncMessage>> + Send>>,
    runtime: Driver,
}

macro_rules! blocking {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        pub(super) fn $name(&mut self, $($argument: $type),*) -> Result<$output> {
            self.connection.wait(self.requests.$name($($argument),*))
        }
    )*};
}

impl Client {
    pub(super) fn connect(runtime: Driver, config: &Config, tls: MakeRustlsConnect) -> Result<Self> {
        let (requests, mut connection) = runtime.block_on(config.connect(tls))?;
        let messages = Box::pin(stream::poll_fn(move |context| connection.poll_message(context)));
        Ok(Self { requests, connection: Connection { messages, runtime } })
    }

    blocking! {
        batch_execute(sql: &str) -> ();
        simple_query(sql: &str) -> Vec<SimpleQueryMessage>;
        prepare(sql: &str) -> Statement;
        execute(sql: &(impl ToStatement + ?Sized), parameters: &[Parameter<'_>]) -> u64;
        query(sql: &(impl ToStatement + ?Sized), parameters: &[Parameter<'_>]) -> Vec<Row>;
        query_one(sql: &(impl ToStatement + ?Sized), parameters: &[Parameter<'_>]) -> Row;
        query_opt(sql: &(impl ToStatement + ?Sized), parameters: &[Parameter<'_>]) -> Option<Row>;
        execute_typed(sql: &str, parameters: &[(Parameter<'_>, Type)]) -> u64;
        query_typed(sql: &str, parameters: &[(Parameter<'_>, Type)]) -> Vec<Row>;
        query_typed_one(sql: &str, parameters: &[(Parameter<'_>, Type)]) -> Row;
    }

    pub(super) fn cancel_token(&self) -> CancelToken {
        self.requests.cancel_token()
    }

    pub(super) fn copy_out(&mut self, sql: &str) -> Result<CopyOut<'_>> {
        let rows = self.connection.wait(self.requests.copy_out(sql))?;
        Ok(CopyOut { rows: Box::pin(rows.ready_chunks(ROWS_AT_ONCE)), connection: &mut self.connection })
    }

    pub(super) fn copy_in(&mut self, statement: &Statement) -> Result<CopyIn<'_>> {
        let sink = self.connection.wait(self.requests.copy_in(statement))?;
        Ok(CopyIn { sink: Box::pin(sink), connection: &mut self.connection })
    }
}

impl Connection {
    fn wait<T>(&mut self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let (Self { messages, runtime }, mut call) = (self, pin!(call));
        runtime.block_on(poll_fn(|context| match poll_end(messages, context) {
            Poll::Ready(Err(error)) => Poll::Ready(Err(error)),
            _ => call.as_mut().poll(context),
        }))
    }
}

/// Says goodbye, or the server would log a broken connection.
impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.runtime.block_on(poll_fn(|context| poll_end(&mut self.messages, context)));
    }
}

/// Passes over notices.
fn poll_end(
    messages: &mut (impl Stream<Item = Result<AsyncMessage>> + Unpin),
    context: &mut Context<'_>,
) -> Poll<Result<()>> {
    while ready!(messages.poll_next_unpin(context)).transpose()?.is_some() {}
    Poll::Ready(Ok(()))
}

pub(super) struct CopyOut<'a> {
    rows: Pin<Box<ReadyChunks<CopyOutStream>>>,
    connection: &'a mut Connection,
}

impl CopyOut<'_> {
    /// As many as have arrived. The protocol sends each as one message.
    pub(super) fn next_rows(&mut self) -> Result<Option<Vec<Result<Bytes>>>> {
        self.connection.wait(async { Ok(self.rows.next().await) })
    }
}

/// Dropping it takes back all that it has sent.
pub(super) struct CopyIn<'a> {
    sink: Pin<Box<CopyInSink<Bytes>>>,
    connection: &'a mut Connection,
}

impl CopyIn<'_> {
    /// The second wait gives the connection a turn to write it, or the server would get it only at the next call.
    pub(super) fn send(&mut self, data: Vec<u8>) -> Result<()> {
        self.connection.wait(self.sink.send(data.into()))?;
        self.connection.wait(async { Ok(()) })
    }

    /// Returns how many rows the server took.
    pub(super) fn finish(mut self) -> Result<u64> {
        self.connection.wait(self.sink.as_mut().finish())
    }
}
