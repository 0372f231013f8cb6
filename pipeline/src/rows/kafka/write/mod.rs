//! Makes messages of rows.

mod canal;
mod debezium;
mod maxwell;
mod values;

use serde::Serialize;

use super::{Envelope, KafkaInbox, topic};
use crate::rows::batch::{Operation, RowBatch};
use crate::rows::schema::{Column, Name, Table};
use crate::rows::spooling::{lists, rejects_of};
use crate::rows::terms::Write;
use crate::rows::value::{Misfit, Value};
use crate::{Error, ErrorKind, Result};

/// Covers a record's own framing, and its share of its batch's.
const OVERHEAD_BYTES: usize = 128;

pub(super) struct Message {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

/// What became of a row.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    /// It is part of a copy of the whole table.
    Read,
    Create,
    /// Or it was created: not every source can tell.
    Update,
    Delete,
}

/// The table that messages are about.
struct Subject<'a> {
    origin: &'a str,
    schema: &'a str,
    table: &'a Table,
    /// Milliseconds since 1970.
    now: i64,
}

/// One envelope's messages about one table. All the strings are JSON.
trait Dialect {
    fn value(&self, column: &Column, value: Value<'_>) -> Fit<String>;

    fn key(&self, names_and_values: &[(&str, &str)]) -> String;

    fn change(&self, verb: Verb, row: &str) -> String;

    fn truncation(&self) -> String;

    /// Follows the rows that follow a truncation.
    fn completion(&self) -> Option<String> {
        None
    }
}

pub(super) struct Encoder<'a> {
    pub topic: String,
    config: &'a KafkaInbox,
    origin: &'a str,
    table: &'a Table,
    dialect: Box<dyn Dialect>,
}

type Fit<T> = std::result::Result<T, Misfit>;

type Outlet<'a> = dyn FnMut(&str, Message) -> Result<()> + 'a;

impl Message {
    pub(super) fn size(&self) -> usize {
        OVERHEAD_BYTES + self.key.iter().chain(&self.value).map(Vec::len).sum::<usize>()
    }
}

impl<'a> Encoder<'a> {
    /// A table that comes with no schema has the name of its `origin` for one.
    pub(super) fn topic(config: &KafkaInbox, origin: &str, name: &Name) -> Result<String> {
        let topic = format!("{}{}.{}", config.prefix, name.schema.as_deref().unwrap_or(origin), name.table);
        if !topic::is_legal(&topic) || topic::is_reserved(&topic) {
            let remedy = "give the job's target a `schema` and `table` of letters, digits, dots, _ and -";
            return Err(Error::new(ErrorKind::Config, format!("no topic can be named {topic:?}"), remedy));
        }
        Ok(topic)
    }

    pub(super) fn new(config: &'a KafkaInbox, origin: &'a str, table: &'a Table) -> Result<Self> {
        let (topic, schema) =
            (Self::topic(config, origin, &table.name)?, table.name.schema.as_deref().unwrap_or(origin));
        let subject = Subject { origin, schema, table, now: jiff::Timestamp::now().as_millisecond() };
        let dialect: Box<dyn Dialect> = match config.envelope {
            Envelope::Canal => Box::new(canal::Canal::new(&subject)),
            Envelope::Maxwell => Box::new(maxwell::Maxwell::new(&subject)),
            _ => Box::new(debezium::Debezium::new(&subject, &topic)),
        };
        Ok(Self { topic, config, origin, table, dialect })
    }

    /// Passes on the messages for the batch's rows and rejects, each with its topic, unless the inbox refuses them.
    pub(super) fn each(&self, batch: &RowBatch, out: &mut Outlet<'_>) -> Result<()> {
        admit(self.config, self.origin, batch)?;
        self.rows(batch, out)?;
        if batch.unread.is_empty() {
            return Ok(());
        }
        let rejects = rejects_of(batch)?;
        Encoder::new(self.config, self.origin, &rejects.table)?.rows(&rejects, out)
    }

    fn rows(&self, batch: &RowBatch, out: &mut Outlet<'_>) -> Result<()> {
        for (rows, row) in batch.rows.iter().flat_map(|rows| (0..rows.count).map(move |row| (rows, row))) {
            let verb = match (rows.operation(row), batch.terms.write) {
                (Operation::Delete, _) => Verb::Delete,
                (_, Write::Replace) => Verb::Read,
                (Operation::Put, Write::Merge) if !batch.table.key.is_empty() => Verb::Update,
                _ => Verb::Create,
            };
            self.row(verb, rows.columns.iter().map(|cells| cells.get(row)), out)?;
        }
        Ok(())
    }

    pub(super) fn truncation(&self) -> Message {
        Message { key: None, value: Some(self.dialect.truncation().into()) }
    }

    pub(super) fn completion(&self) -> Option<Message> {
        self.dialect.completion().map(|value| Message { key: None, value: Some(value.into()) })
    }

    fn row<'v>(&self, verb: Verb, values: impl Iterator<Item = Value<'v>>, out: &mut Outlet<'_>) -> Result<()> {
        let Table { name, columns, key, .. } = self.table;
        let spell = |(column, value): (&Column, Value<'_>)| match value {
            Value::Null => Ok("null".to_owned()),
            _ => self.dialect.value(column, value).map_err(|misfit| {
                let cause =
                    format!("a value in column {} of table {name} {misfit}, so no message holds it", column.name);
                Error::new(ErrorKind::BadData, cause, "cast the column to text in a step, and reload the job")
            }),
        };
        let values = columns.iter().zip(values).map(spell).collect::<Result<Vec<_>>>()?;
        let member = |index: usize| (columns[index].name.as_str(), values[index].as_str());
        let key = (!key.is_empty()).then(|| self.dialect.key(&key.iter().copied().map(member).collect::<Vec<_>>()));
        let value = self.dialect.change(verb, &object((0..columns.len()).map(member)));
        let message = Message { key: key.clone().map(Into::into), value: Some(value.into()) };
        if message.size() > self.config.max_message {
            let cause = format!("a row of table {name} makes a message of {} bytes", message.size());
            let remedy = "raise the topic's max.message.bytes, and then the inbox's `max_message`";
            return Err(Error::new(ErrorKind::Config, cause, remedy));
        }
        out(&self.topic, message)?;
        match key.filter(|_| verb == Verb::Delete && self.config.envelope == Envelope::Debezium) {
            Some(key) => out(&self.topic, Message { key: Some(key.into()), value: None }),
            None => Ok(()),
        }
    }
}

fn admit(config: &KafkaInbox, origin: &str, RowBatch { table, terms, .. }: &RowBatch) -> Result<()> {
    if !lists(config.tables.as_deref(), &table.name, origin)? {
        let cause = format!(
            "the inbox does not take table {}.{}",
            table.name.schema.as_deref().unwrap_or(origin),
            table.name.table
        );
        return Err(Error::new(ErrorKind::NotAllowed, cause, "add it to the inbox's `tables`, or leave it out"));
    }
    if terms.origin_column.is_some() {
        let cause = "origins cannot share a topic by `origin_column`, since one's truncation would be everyone's";
        return Err(Error::new(
            ErrorKind::Config,
            cause,
            "remove it and `schema`, and each origin gets its own topics",
        ));
    }
    Ok(())
}

fn json(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("plain data can be written as JSON")
}

/// Of names, and values that are JSON already. The members keep their order.
fn object<'a>(members: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut out = String::from("{");
    for (name, value) in members {
        out.extend([if out.len() > 1 { "," } else { "" }, &json(name), ":", value]);
    }
    out + "}"
}
