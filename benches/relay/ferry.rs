//! Nodes with default settings: plant, any other origins and hq all dial dmz.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ferry_node::report::Status;

use crate::figure::Figure;
use crate::long_line::{LongLine, NEAR_ADDRESS};
use crate::{Server, await_success, free_port, succeed};

const TICKS_PER_SECOND: f64 = 100.0;

pub(crate) struct Ferry {
    root: PathBuf,
    origins: &'static [&'static str],
    servers: Vec<(&'static str, Server)>,
}

impl Ferry {
    pub(crate) fn start(root: &Path) -> Result<Self> {
        Self::start_with(root, "")
    }

    /// With more settings for both links.
    pub(crate) fn start_with(root: &Path, link: &str) -> Result<Self> {
        Self::start_origins(root, &["plant"], "", [link; 2])
    }

    /// The first origin is plant. Each has `settings` in its `node.toml` and the first `links`, and hq has the second.
    pub(crate) fn start_origins(
        root: &Path,
        origins: &'static [&'static str],
        settings: &str,
        links: [&str; 2],
    ) -> Result<Self> {
        Self::launch(root, origins, settings, links, None)
    }

    /// With plant at the far end of `line`.
    pub(crate) fn start_across(root: &Path, line: &LongLine) -> Result<Self> {
        Self::launch(root, &["plant"], "", ["", ""], Some(line))
    }

    fn launch(
        root: &Path,
        origins: &'static [&'static str],
        settings: &str,
        links: [&str; 2],
        line: Option<&LongLine>,
    ) -> Result<Self> {
        let (mut ferry, mut routes) = (Self { root: root.to_owned(), origins, servers: Vec::new() }, String::new());
        let nodes = [origins, &["hq", "dmz"]].concat();
        for name in &nodes {
            routes += &succeed(ferry.at(name).args(["init", name]))?;
        }
        routes += &format!("address = '{}:{}'\n", line.map_or("127.0.0.1", |_| NEAR_ADDRESS), free_port()?);
        for (from, link) in origins.iter().map(|origin| (*origin, links[0])).chain([("hq", links[1])]) {
            routes += &format!("[[links]]\nfrom = '{from}'\nto = 'dmz'\n{link}\n");
        }
        origins.iter().try_for_each(|origin| ferry.append(&format!("{origin}/node.toml"), settings))?;
        fs::write(root.join("hq/node.toml"), "name = 'hq'\n[inboxes.files]\npath = 'files'\nallow = ['plant']\n")?;
        fs::create_dir(ferry.inbox())?;
        for name in nodes {
            fs::write(root.join(name).join("routes.toml"), &routes)?;
            let log = File::create(root.join(name).join("node.log"))?;
            let mut node = ferry.at(name);
            if let Some(line) = line.filter(|_| name == "plant") {
                let inside = std::mem::replace(&mut node, Command::new("ip"));
                node.args(["netns", "exec", &line.namespace]).arg(inside.get_program()).args(inside.get_args());
            }
            ferry.servers.push((name, Server(node.arg("node").stderr(log).spawn()?)));
        }
        await_success(ferry.at("plant").args(["trace", "hq"]))?;
        Ok(ferry)
    }

    pub(crate) fn inbox(&self) -> PathBuf {
        self.root.join("hq/files")
    }

    pub(crate) fn send(&self, path: &Path) -> Result<()> {
        succeed(self.at("plant").arg("send").arg(path).arg("hq:files")).map(drop)
    }

    /// Gives plant the job `name`, which copies every table from one database into another at hq.
    pub(crate) fn table_job(&self, name: &str, from: &str, to: &str) -> Result<()> {
        self.table_job_with(name, "", from, to)
    }

    /// With more lines under `[source]`.
    pub(crate) fn table_job_with(&self, name: &str, settings: &str, from: &str, to: &str) -> Result<()> {
        self.table_job_of(name, ["", settings], from, to)
    }

    /// On every origin, with more lines at the top too.
    pub(crate) fn table_job_of(&self, name: &str, [top, settings]: [&str; 2], from: &str, to: &str) -> Result<()> {
        let job =
            format!("{top}[source]\nconnection = '{name}'\ntables = ['*']\n{settings}\n[target]\nto = 'hq:{name}'\n");
        for origin in self.origins {
            self.append(&format!("{origin}/node.toml"), &format!("[connections.{name}]\nurl = '{from}'\n"))?;
            fs::write(self.root.join(format!("{origin}/jobs/{name}.toml")), &job)?;
        }
        let inbox = format!("[inboxes.{name}]\nconnection = '{name}'\nallow = {:?}", self.origins);
        self.append("hq/node.toml", &format!("[connections.{name}]\nurl = '{to}'\n{inbox}\n"))?;
        // Any command but `status` makes a node take in its edits at once.
        succeed(self.at("hq").args(["trace", "plant"])).map(drop)
    }

    /// Makes hq the monitor, with these lines in its `node.toml`.
    pub(crate) fn watch(&self, settings: &str) -> Result<()> {
        let routes = format!("monitor = 'hq'\n{}", fs::read_to_string(self.root.join("hq/routes.toml"))?);
        self.servers.iter().try_for_each(|(name, _)| fs::write(self.root.join(name).join("routes.toml"), &routes))?;
        self.append("hq/node.toml", settings)
    }

    pub(crate) fn monitor_token(&self) -> Result<String> {
        Ok(succeed(self.at("hq").args(["token", "create", "bench", "--role", "operator"]))?.trim().to_owned())
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Result<String> {
        succeed(self.at("plant").args(arguments))
    }

    /// The bytes of all packets that have crossed plant's link, either way.
    pub(crate) fn traffic(&self) -> Result<u64> {
        Ok(self.status()?.transport.links.iter().map(|link| link.sent + link.received).sum())
    }

    pub(crate) fn status(&self) -> Result<Status> {
        Ok(serde_json::from_str(&self.command(&["status", "--json"])?)?)
    }

    /// What each node has used since it started, in its own code and in the kernel.
    pub(crate) fn processor_seconds(&self) -> Result<Vec<(&str, f64)>> {
        let seconds = |(name, Server(process)): &(&'static str, Server)| {
            let stat = fs::read_to_string(format!("/proc/{}/stat", process.id()))?;
            let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
            Ok((*name, ticks / TICKS_PER_SECOND))
        };
        self.servers.iter().map(seconds).collect()
    }

    /// The most memory that any node has held since it started.
    pub(crate) fn peak(&self, during: &str) -> Result<Figure> {
        let mut most = 0;
        for (name, Server(process)) in &self.servers {
            let status = fs::read_to_string(format!("/proc/{}/status", process.id()))?;
            let kib = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
            let mebibytes = kib.context("no VmHWM")?.parse::<u32>()?.div_ceil(1024);
            println!("  {name}: {mebibytes} MiB");
            most = most.max(mebibytes);
        }
        Ok(Figure::alone(format!("Peak memory of any node, {during}"), most.into(), " MiB"))
    }

    fn append(&self, file: &str, text: &str) -> Result<()> {
        Ok(File::options().append(true).open(self.root.join(file))?.write_all(text.as_bytes())?)
    }

    fn at(&self, node: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ferry"));
        command.arg("-C").arg(self.root.join(node));
        command
    }
}
