//! The nodes and databases, and the levers that faults pull.
//!
//!     plant ──► dmz ◄────────── hq
//!       └─────► gate ──► yard ◄──┘

use std::path::Path;

use ferry_test_servers::{MariaDb, Postgres};

use crate::harness::{Api, Node, Proxy, Routes, SmallDisk, has_root, postgres, skip};

const NAMES: [&str; 5] = ["plant", "hq", "dmz", "gate", "yard"];
pub(super) const FIRST_RELAY: usize = 2;
const LINKS: [(usize, usize); 5] = [(0, 2), (1, 2), (0, 3), (3, 4), (1, 4)];
const DISK_MIB: usize = 256;

pub(super) struct Site {
    /// Each node's `data/`, and then hq's inbox. They are unmounted before the nodes' folders go.
    pub(super) disks: Vec<SmallDisk>,
    pub(super) nodes: [Node; 5],
    pub(super) links: [Proxy; 5],
    pub(super) erp: Postgres,
    pub(super) shop: MariaDb,
    pub(super) warehouse: Postgres,
}

impl Site {
    /// `None` if the test is skipped.
    pub(super) fn new() -> Option<Self> {
        let faketime = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
        if !Path::new(&faketime).exists() {
            skip("libfaketime is not installed");
            return None;
        }
        let (erp, shop, warehouse) = has_root().then(|| Some((postgres()?, MariaDb::start()?, postgres()?)))??;

        let nodes = NAMES.map(Node::new);
        let links = LINKS.map(|(_, to)| Proxy::to(&nodes[to]));
        let mut routes = Routes::new(&nodes.each_ref());
        for ((from, to), proxy) in LINKS.into_iter().zip(&links) {
            routes = routes.link(&nodes[from], &nodes[to], &proxy.setting());
        }
        routes.install();
        let folders = nodes.iter().map(|node| node.path("data")).chain([nodes[1].path("files")]);
        let disks = folders.map(|folder| SmallDisk::mount(folder, DISK_MIB)).collect();
        Api::set_up(&nodes[1], &nodes.each_ref());
        nodes.iter().for_each(|node| loosen_clock(node, &faketime));
        Some(Self { disks, nodes, links, erp, shop, warehouse })
    }

    pub(super) fn plant(&self) -> &Node {
        &self.nodes[0]
    }

    pub(super) fn hq(&self) -> &Node {
        &self.nodes[1]
    }

    /// Gives plant the connection `name`, and hq a connection and an inbox of that name.
    pub(super) fn join(&self, name: &str, source: &str, target: &str) {
        self.plant().configure(&format!("[connections.{name}]\nurl = \"{source}\""));
        self.hq().configure(&format!("[connections.{name}]\nurl = \"{target}\""));
        self.hq().configure(&format!("[inboxes.{name}]\nconnection = \"{name}\"\nallow = [\"plant\"]"));
    }

    pub(super) fn start(&self) {
        self.nodes.iter().for_each(Node::start);
    }

    pub(super) fn statuses(&self) -> String {
        self.nodes.iter().map(|node| node.ok("status")).collect()
    }
}

pub(super) fn set_clock(node: &Node, seconds_ahead: i64) {
    node.write("clock", format!("{seconds_ahead:+}"));
}

/// Only the time of day is moved, as by `date` or NTP.
fn loosen_clock(node: &Node, faketime: &str) {
    set_clock(node, 0);
    node.set_variable("LD_PRELOAD", faketime);
    node.set_variable("FAKETIME_TIMESTAMP_FILE", &node.path("clock").to_string_lossy());
    for variable in ["FAKETIME_CACHE_DURATION", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"] {
        node.set_variable(variable, "1");
    }
}
