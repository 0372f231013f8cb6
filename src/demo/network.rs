//! The demo's node folders and processes.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ferry_node::control::{Client, Request};
use ferry_node::{Folder, keys};
use tempfile::TempDir;

use crate::terminal::say;

/// The files below one folder of `examples/`, each with its path from there.
macro_rules! examples {
    ($folder:literal: $($path:literal),*) => { [$(($path, include_str!(concat!("../../examples/", $folder, $path)))),*] };
}
pub(super) use examples;

pub(super) struct Blueprint {
    /// The relay first, and then an origin.
    pub(super) nodes: &'static [&'static str],
    pub(super) routes: &'static str,
    pub(super) files: &'static [(&'static str, &'static str)],
}

/// As `hq/node.toml` has it.
const USUAL_MONITOR: &str = "127.0.0.1:7480";
const START_TIME: Duration = Duration::from_secs(30);

pub(super) struct Network {
    pub(super) monitor: SocketAddr,
    pub(super) nodes: &'static [&'static str],
    root: TempDir,
    processes: Vec<(&'static str, Child)>,
}

impl Network {
    pub(super) fn create(&Blueprint { nodes, routes, files }: &Blueprint, monitor_port: u16) -> Result<Self> {
        let reserved = TcpListener::bind(("127.0.0.1", monitor_port))
            .with_context(|| format!("the monitor needs another --port than {monitor_port}"))?;
        let monitor = reserved.local_addr()?;
        let network = Self { monitor, nodes, root: TempDir::with_prefix("ferry-demo-")?, processes: Vec::new() };
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut routes = routes.replace("${DMZ_ADDRESS}", &address.to_string());
        for name in nodes {
            let key = keys::init(&network.folder(name)?, name)?;
            routes = routes.replace(&format!("${{{}_KEY}}", name.to_uppercase().replace('-', "_")), &key.to_string());
        }
        nodes.iter().try_for_each(|name| fs::write(network.path(name).join("routes.toml"), &routes))?;
        for (path, text) in files {
            fs::write(network.path(path), text.replace(USUAL_MONITOR, &monitor.to_string()))?;
        }
        Ok(network)
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub(super) fn folder(&self, name: &str) -> Result<Folder> {
        Ok(Folder::new(&self.path(name))?)
    }

    fn ferry(&self, name: &str) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("-C").arg(self.path(name)).stdin(Stdio::null());
        Ok(command)
    }

    /// What `ferry ARGUMENTS` prints in a node's folder.
    pub(super) fn output(&self, name: &str, arguments: &str) -> Result<String> {
        let output = self.ferry(name)?.args(arguments.split(' ')).output()?;
        ensure!(output.status.success(), "`ferry {arguments}` said {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    pub(super) fn spawn(&mut self, name: &'static str) -> Result<()> {
        let log = File::create(self.path(name).join("node.log"))?;
        let process = self.ferry(name)?.arg("node").stdout(Stdio::null()).stderr(log).spawn()?;
        self.adopt(name, process)
    }

    /// It ends with the demo.
    pub(super) fn adopt(&mut self, name: &'static str, process: Child) -> Result<()> {
        let id = process.id();
        self.processes.push((name, process));
        Ok(say!("  {name:<7} process {id:<8} {}", self.path(name).display())?)
    }

    pub(super) fn kill(&mut self, name: &str) {
        for (_, mut process) in self.processes.extract_if(.., |(it, _)| *it == name) {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Returns once the first origin can reach hq.
    pub(super) fn start(&mut self) -> Result<()> {
        self.nodes.iter().try_for_each(|name| self.spawn(name))?;
        let (plant, began) = (self.folder(self.nodes[1])?, Instant::now());
        let trace =
            || Client::ask(&plant, &Request::Trace { node: "hq".into() })?.try_for_each(|reply| reply.map(drop));
        while let Err(error) = trace() {
            let has_exited = self.processes.iter_mut().any(|(_, process)| !matches!(process.try_wait(), Ok(None)));
            if has_exited || began.elapsed() > START_TIME {
                let log = |name: &&str| fs::read_to_string(self.path(name).join("node.log")).unwrap_or_default();
                say!("{}", self.nodes.iter().map(log).collect::<String>())?;
                bail!("the nodes did not come up ({error}); their logs are above");
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        while let Some(&(name, _)) = self.processes.last() {
            self.kill(name);
        }
    }
}
