//! A shop on MariaDB, whose closed orders are archived while it still edits them.
//!
//! Triggers copy every row that the shop writes into `truth`, from which nothing is deleted. What is left in the shop
//! and what is in the archive must add up to that. A second job follows `truth` itself, through the binlog.

use mysql::prelude::Queryable;
use rand::RngExt;
use rand::rngs::StdRng;

use super::site::Site;
use super::{Workload, compare};
use crate::harness::Database;

const TABLES: &str = "
    CREATE TABLE orders(id int PRIMARY KEY, closed int, version int, INDEX (closed));
    CREATE TABLE item(id int PRIMARY KEY, order_id int, FOREIGN KEY (order_id) REFERENCES orders(id));
    CREATE TABLE truth(name varchar(30) PRIMARY KEY, state varchar(30));
    CREATE TRIGGER ordered AFTER INSERT ON orders FOR EACH ROW
        INSERT INTO truth VALUES (concat('order ', NEW.id), concat(NEW.closed, ' ', NEW.version));
    CREATE TRIGGER edited AFTER UPDATE ON orders FOR EACH ROW
        UPDATE truth SET state = concat(NEW.closed, ' ', NEW.version) WHERE name = concat('order ', NEW.id);
    CREATE TRIGGER added AFTER INSERT ON item FOR EACH ROW
        INSERT INTO truth VALUES (concat('item ', NEW.id), NEW.order_id)";
const ARCHIVE_JOB: &str = "every = '2s'
    [source]
    connection = 'shop'
    mode = 'archive'
    tables = ['orders']
    where = 'closed = 1'
    children = [{ table = 'item', on = { order_id = 'id' } }]
    batch = 20
    [target]
    to = 'hq:shop'";
const TRUTH_JOB: &str = "[source]\nconnection = 'shop'\nmode = 'log'\ntables = ['truth']\n[target]\nto = 'hq:shop'";
const LINES: &str = "SELECT concat('order ', id, ' ', closed, ' ', version) FROM orders
    UNION ALL SELECT concat('item ', id, ' ', order_id) FROM item";
const TRUE_LINES: &str = "SELECT concat(name, ' ', state) FROM truth";
/// How many of the latest orders the shop still edits.
const RECENT: usize = 150;

pub(super) struct Archive {
    shop: Database,
    archive: Database,
    connection: Option<mysql::Conn>,
    orders: usize,
}

impl Archive {
    pub(super) fn new(site: &Site) -> Self {
        let (shop, archive) =
            (Database::MySql(site.shop.new_database()), Database::Postgres(site.warehouse.new_database()));
        shop.execute(TABLES);
        site.join("shop", &shop.url(), &archive.url());
        site.plant().write("jobs/cold.toml", ARCHIVE_JOB);
        site.plant().write("jobs/truth.toml", TRUTH_JOB);
        Self { shop, archive, connection: None, orders: 0 }
    }

    /// Gives up at the first error, and connects again next time.
    fn transact(&mut self, statements: &[String]) -> Option<()> {
        let url = format!("{}?prefer_socket=false", self.shop.url());
        let mut connection = self.connection.take().or_else(|| mysql::Conn::new(url.as_str()).ok())?;
        let mut transaction = connection.start_transaction(mysql::TxOpts::default()).ok()?;
        statements.iter().try_for_each(|statement| transaction.query_drop(statement)).ok()?;
        transaction.commit().ok()?;
        self.connection = Some(connection);
        Some(())
    }
}

impl Workload for Archive {
    fn step(&mut self, random: &mut StdRng) {
        let id = self.orders;
        let [edited, extended] = [(); 2].map(|()| id.saturating_sub(random.random_range(..RECENT)));
        let closed = u8::from(random.random_ratio(9, 10));
        let _ = self.transact(&[
            format!("INSERT INTO orders VALUES ({id}, 0, 0)"),
            format!("INSERT INTO item VALUES ({}, {id})", 2 * id),
            format!("UPDATE orders SET closed = {closed}, version = version + 1 WHERE id = {edited}"),
            format!("INSERT INTO item SELECT {}, id FROM orders WHERE id = {extended}", 2 * id + 1),
        ]);
        self.orders += 1;
    }

    fn difference(&mut self) -> Option<String> {
        let tables = self.archive.tables();
        if !["orders", "item", "truth"].iter().all(|name| tables.iter().any(|table| table == name)) {
            return Some(format!("the archive has only the tables {tables:?}"));
        }
        let truth = self.shop.column(TRUE_LINES);
        compare("the closed orders", Vec::new(), self.shop.column("SELECT concat(id) FROM orders WHERE closed = 1"))
            .or_else(|| compare("the copies of truth", truth.clone(), self.archive.column(TRUE_LINES)))
            .or_else(|| compare("the orders", truth, [self.shop.column(LINES), self.archive.column(LINES)].concat()))
    }

    fn made(&self) -> (usize, &'static str) {
        (self.orders, "orders")
    }
}
