//! A bank on PostgreSQL, followed through its log. Transfers keep the sum of its balances, so half of one would show.

use rand::RngExt;
use rand::rngs::StdRng;

use super::site::Site;
use super::{Workload, compare};
use crate::harness::Database;

const ACCOUNTS: u32 = 5_000;
const TABLES: &str = "
    CREATE TABLE accounts(id int PRIMARY KEY, balance bigint NOT NULL, note text);
    CREATE TABLE holds(id int PRIMARY KEY, account int);
    CREATE TABLE journal(id bigint, amount int);
    ALTER TABLE journal REPLICA IDENTITY FULL";
/// Too large to stay in its row, so the log leaves it out of updates.
const LONG_NOTE: &str = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 200))";
const LINES: &str = "SELECT 'account ' || id || ' ' || balance || ' ' || md5(coalesce(note, '-')) FROM accounts
    UNION ALL SELECT 'hold ' || id || ' ' || account FROM holds
    UNION ALL SELECT 'entry ' || id || ' ' || amount FROM journal";

pub(super) struct Changes {
    source: Session,
    target: Session,
    transactions: usize,
}

impl Changes {
    pub(super) fn new(site: &Site) -> Self {
        let (source, target) = (site.erp.new_database(), site.warehouse.new_database());
        let fill = format!("INSERT INTO accounts SELECT generate_series(1, {ACCOUNTS}), 0");
        Database::Postgres(source.clone()).execute(&format!("{TABLES}; {fill}"));
        site.join("erp", &source, &target);
        // Merging a change twice would leave no trace. Appending it would.
        for (job, tables, write) in [("bank", "'accounts', 'holds'", "merge"), ("journal", "'journal'", "append")] {
            let source = format!("[source]\nconnection = 'erp'\nmode = 'log'\ntables = [{tables}]");
            site.plant()
                .write(format!("jobs/{job}.toml"), format!("{source}\n[target]\nto = 'hq:erp'\nwrite = '{write}'"));
        }
        let [source, target] = [source, target].map(|url| Session { url, client: None });
        Self { source, target, transactions: 0 }
    }
}

impl Workload for Changes {
    fn step(&mut self, random: &mut StdRng) {
        let [from, to, hold] = [(); 3].map(|()| random.random_range(1..=ACCOUNTS));
        let (id, amount) = (self.transactions, random.random_range(1..1_000));
        let more = match random.random_range(0..1_000) {
            0 => "UPDATE accounts SET balance = -balance".to_owned(),
            1..20 => format!("UPDATE accounts SET note = {LONG_NOTE} WHERE id = {to}"),
            20..400 => format!("DELETE FROM holds WHERE id = {hold}"),
            _ => format!("INSERT INTO holds VALUES ({hold}, {from}) ON CONFLICT (id) DO UPDATE SET account = {from}"),
        };
        let transfer = format!(
            "UPDATE accounts SET balance = balance - {amount} WHERE id = {from};
             INSERT INTO journal VALUES ({id}, {amount});
             UPDATE accounts SET balance = balance + {amount} WHERE id = {to}; {more}"
        );
        // After an error it may still have committed. The comparison reads the source, and so need not know.
        self.transactions += usize::from(self.source.lines(&transfer).is_some());
        if let Some(sum) = self.target.lines("SELECT coalesce(sum(balance), 0) FROM accounts") {
            assert_eq!(sum, ["0"], "a transaction shows in part");
        }
    }

    fn difference(&mut self) -> Option<String> {
        match (self.source.lines(LINES), self.target.lines(LINES)) {
            (Some(source), Some(target)) => compare("the bank's tables", source, target),
            _ => Some("the bank's tables cannot be read".into()),
        }
    }

    fn made(&self) -> (usize, &'static str) {
        (self.transactions, "transactions")
    }
}

/// A connection that is made again after any error.
struct Session {
    url: String,
    client: Option<postgres::Client>,
}

impl Session {
    /// Runs the statements as one transaction, and returns the first column of their rows.
    fn lines(&mut self, sql: &str) -> Option<Vec<String>> {
        let mut client = self.client.take().or_else(|| postgres::Client::connect(&self.url, postgres::NoTls).ok())?;
        let messages = client.simple_query(sql).ok()?;
        self.client = Some(client);
        let first_column = |message| match message {
            postgres::SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        };
        Some(messages.into_iter().filter_map(first_column).collect())
    }
}
