//! What each node holds when it has caught up.

use std::{fmt, fs};

use super::site::Site;
use crate::harness::{MIB, Node, files_below};

/// `data/` keeps a record of each file and each archived key, and of the runs that sent them.
const RECORD_BYTES: usize = 1_000;

pub(super) struct Levels {
    nodes: [Level; 5],
    /// How many files, transactions and orders there have been.
    made: usize,
}

struct Level {
    node: &'static str,
    memory: usize,
    threads: usize,
    open_files: usize,
    data: usize,
}

impl Levels {
    pub(super) fn measure(site: &Site, made: usize) -> Self {
        Self { nodes: site.nodes.each_ref().map(Level::measure), made }
    }

    /// The margins allow for what happens to be under way: a connection, a buffer, a segment of the spool.
    ///
    /// A backlog that has just passed leaves the heap high for a while. A leak would show in the round `before` too.
    pub(super) fn assert_level_with(&self, before: &Self, earlier: &Self) {
        let records = (self.made - earlier.made) * RECORD_BYTES;
        for ((now, before), then) in self.nodes.iter().zip(&before.nodes).zip(&earlier.nodes) {
            let is_level = now.memory.min(before.memory) <= then.memory + 24 * MIB
                && now.threads <= then.threads + 12
                && now.open_files <= then.open_files + 24
                && now.data <= then.data + records + 16 * MIB;
            assert!(is_level, "a node has grown from\n{then}\nto\n{now}");
        }
    }
}

impl Level {
    fn measure(node: &Node) -> Self {
        let process = format!("/proc/{}", node.process_id());
        let status = fs::read_to_string(format!("{process}/status")).unwrap();
        let field = |name| status.split(name).nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
        let sizes = files_below(&node.path("data")).into_iter().filter_map(|file| Some(file.metadata().ok()?.len()));
        Self {
            node: node.name,
            memory: 1024usize * field("RssAnon:"),
            threads: field("Threads:"),
            open_files: fs::read_dir(format!("{process}/fd")).unwrap().count(),
            data: sizes.sum::<u64>() as usize,
        }
    }
}

impl fmt::Display for Levels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.nodes.iter().try_for_each(|level| writeln!(f, "{level}"))
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { node, threads, open_files, .. } = self;
        let [memory, data] = [self.memory, self.data].map(|bytes| bytes.div_ceil(MIB));
        write!(
            f,
            "  {node:<6}{memory:>4} MiB of heap {threads:>4} threads {open_files:>4} open files {data:>4} MiB in data/"
        )
    }
}
