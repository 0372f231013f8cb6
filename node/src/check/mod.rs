//! `ferry check`: the files, then the things that they name.

mod network;

use ferry_pipeline::{Error, ErrorKind, Finding};
use ferry_platform::permissions;
use ferry_transport::{Network, spell_hash};

use crate::actions::Action;
use crate::config::{ConfigError, Job, MonitorTable, Options, Origin, Setup, Snapshot, ignored_in_jobs};
use crate::control::Client;
use crate::jobs::Definitions;
use crate::report::{Status, count};
use crate::schedule::Rule;
use crate::{Folder, keys};

#[derive(Debug, Default)]
pub struct Report {
    pub errors: Vec<ConfigError>,
    /// Each with what it is about.
    pub findings: Vec<(String, Finding)>,
    /// What firewalls must let through for this node.
    pub openings: Vec<String>,
    /// The jobs whose sources can be read, and whose targets a running node can ask what they would make of a run.
    pub sound_jobs: Vec<String>,
    /// Left for the caller to check.
    pub monitor: Option<MonitorTable>,
    /// What the node says, if it runs and was asked.
    pub status: Option<Status>,
    /// It is known not to run, so its ports should be free.
    is_stopped: bool,
}

/// With `offline`, only the configuration files are read.
pub fn check(folder: &Folder, offline: bool) -> Report {
    let (snapshot, mut report) = (Snapshot::take(folder), Report::default());
    let (jobs, setup) = match snapshot.setup(folder).and_then(|setup| Ok((snapshot.jobs(folder, &setup)?, setup))) {
        Ok(parsed) => parsed,
        Err(error) => return Report { errors: vec![error], ..report },
    };
    report.errors.extend(jobs.values().filter_map(|job| job.clone().err()));
    report.openings = openings(&setup);

    let network = &setup.network;
    let (nodes, hash) = (count(network.nodes.len() as u64, "node"), spell_hash(network.routes_hash));
    report.add("routes.toml", [Finding::Fine(format!("{nodes}, hash {hash}"))]);
    report.add("node.key", key_warnings(folder, network));
    report.add("monitor", oversight_findings(&setup));
    report.findings.extend(crate::one_way::findings::of(&setup, offline));
    report.monitor.clone_from(&setup.oversight.table);
    for (name, inbox) in &setup.inboxes {
        let strangers = inbox.allow.iter().filter(|node| !network.nodes.contains_key(*node));
        let warn =
            |node| Finding::Warning(format!("`allow` names {node}, which routes.toml does not; correct or remove it"));
        report.add(&format!("inbox {name}"), strangers.map(warn));
    }
    for (name, job) in jobs.iter().filter_map(|(name, job)| Some((name, job.as_ref().ok()?))) {
        report.add(&format!("job {name}"), next_runs(job));
    }
    for name in ignored_in_jobs(folder) {
        let warning = "it is ignored; if it is a job, make it a file in jobs/ whose name ends in .toml";
        report.add(&format!("jobs/{name}"), [Finding::Warning(warning.into())]);
    }
    report.add("ingest", ingest_findings(&setup, &jobs));
    if offline {
        return report;
    }

    report.ask_the_node(folder);
    report.add(
        "user",
        folder.rightful_user().map(|(owner, command)| {
            Finding::Warning(format!("all was tested as root, who may do more than {owner}; run `{command} check`"))
        }),
    );
    report.try_links(network);
    if let Some(address) = &network.listen {
        report.try_listening("listen", address, "free the port, or set `listen` in node.toml to a local address");
    }
    if let Some(ingest) = &setup.ingest {
        report.try_listening(
            "ingest",
            &ingest.listen.to_string(),
            "free that address, or change `listen` under [ingest]",
        );
    }
    if let Some(nats) = setup.cluster.as_ref().and_then(|cluster| cluster.nats.as_ref()) {
        report.add("cluster", crate::cluster::check(nats, &network.me));
    }
    for (name, connection) in setup.connections.iter() {
        report.add(&format!("connection {name}"), connection.check());
    }
    for (name, inbox) in &setup.inboxes {
        report.add(&format!("inbox {name}"), inbox.store.check());
        report.add(&format!("inbox {name}"), try_actions(inbox.after_delivery.iter(), folder));
    }
    for (name, job) in jobs.iter().filter_map(|(name, job)| Some((name, job.as_ref().ok()?))) {
        let findings = match job.for_run_now(&Options::default()).source {
            // Their folder comes when the node takes them in.
            _ if job.posts.is_some() => continue,
            Origin::Files(files, _) => files.check(),
            Origin::Rows(flow) => flow.check(),
            Origin::Nothing => Vec::new(),
        };
        if !job.to.0.is_empty() && !findings.iter().any(|finding| matches!(finding, Finding::Fault(_))) {
            report.sound_jobs.push(name.clone());
        }
        report.add(&format!("job {name}"), findings);
        report.add(&format!("job {name}"), try_actions(job.before_run.iter().chain(&job.after_run), folder));
    }
    report
}

impl Report {
    fn ask_the_node(&mut self, folder: &Folder) {
        let status = Client::status(folder);
        self.is_stopped = matches!(status, Err(crate::Error::NotRunning(_)));
        self.status = status.ok();
    }

    fn add(&mut self, subject: &str, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings.into_iter().map(|finding| (subject.to_owned(), finding)));
    }
}

fn try_actions<'a>(actions: impl Iterator<Item = &'a Action>, folder: &Folder) -> impl Iterator<Item = Finding> {
    actions.filter_map(|action| action.flaw(folder)).map(|flaw| Finding::Fault(Error::new(ErrorKind::Config, flaw, "")))
}

fn next_runs(job: &Job) -> Option<Finding> {
    let rule = job.timing.describe()?;
    let times: Vec<_> = job.next_runs(3).into_iter().map(|time| job.timing.spell(time)).collect();
    let zone = job.timing.zone.iana_name().unwrap_or("local time");
    Some(match job.timing.rule.as_ref()? {
        Rule::Every(_) | Rule::After { .. } => Finding::Fine(format!("runs {rule}")),
        _ if times.is_empty() => Finding::Warning(format!("`{rule}` has no time left; change it, or remove it")),
        _ => Finding::Fine(format!("runs next at {} ({zone})", times.join(", "))),
    })
}

fn ingest_findings(setup: &Setup, jobs: &Definitions) -> Vec<Finding> {
    let takes_posts = |name: &String| jobs.get(name).is_some_and(|job| job.iter().all(|job| job.posts.is_some()));
    let clients = || setup.ingest.iter().flat_map(|ingest| &ingest.clients);
    let listed = || clients().flat_map(|client| &client.jobs);
    let idle = jobs.iter().filter(|(name, job)| job.is_ok() && takes_posts(name) && !listed().any(|it| it == *name));
    let idle = idle.map(|(name, _)| format!("nobody may post to job {name}; list it in a client's `jobs`"));
    let unknown = listed().filter(|name| !takes_posts(name));
    let unknown = unknown.map(|name| format!("a client lists {name}, which is no job with `posted`; correct it"));
    let mut findings: Vec<_> = idle.chain(unknown).map(Finding::Warning).collect();
    findings.extend(setup.ingest.as_ref().and_then(|ingest| {
        match &ingest.tls {
            Some((certificate, key)) => (ferry_listen::read_tls(certificate, key).err())
                .map(|cause| Finding::Fault(Error::new(ErrorKind::Config, cause, ferry_listen::TLS_REMEDY))),
            None if ingest.listen.ip().is_loopback() => None,
            None => Some(Finding::Warning("tokens and posts cross the network unencrypted; set `certificate`".into())),
        }
    }));
    findings
}

fn oversight_findings(setup: &Setup) -> Vec<Finding> {
    let (me, oversight) = (&setup.network.me, &setup.oversight);
    let mut warnings = Vec::new();
    match (oversight.monitor() == Some(me), &oversight.table) {
        (true, None) => warnings.push(format!("routes.toml names {me}, whose node.toml has no [monitor]; add it")),
        (false, Some(_)) => warnings.push(format!("[monitor] has no effect; put monitor = \"{me}\" in routes.toml")),
        _ => {}
    }
    warnings.extend(oversight.monitor().and_then(|monitor| setup.check_destination(monitor).err()));
    let recipients = oversight.exports.terms().flat_map(|export| &export.to).filter_map(|to| to.split(':').next());
    let strangers = recipients.filter(|node| !setup.network.nodes.contains_key(*node));
    warnings.extend(strangers.map(|node| format!("an export names {node}, which routes.toml does not; correct it")));

    let may = oversight.may.name();
    let fine = oversight.monitor().map(|monitor| Finding::Fine(format!("{monitor} may {may} this node")));
    fine.into_iter().chain(warnings.into_iter().map(Finding::Warning)).collect()
}

fn key_warnings(folder: &Folder, network: &Network) -> impl Iterator<Item = Finding> {
    let is_exposed = folder.key().metadata().is_ok_and(|file| !permissions::is_private(&file));
    let is_unused = keys::newest(folder).is_ok_and(|newest| newest != network.key.public());
    let warnings = [
        (is_exposed, "other users can read it; run `chmod 600` on it"),
        (is_unused, "routes.toml does not name the newest key yet; put in the line that `ferry key` prints"),
    ];
    warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| Finding::Warning(warning.into()))
}

fn openings(setup: &Setup) -> Vec<String> {
    let Network { links, listen, .. } = &setup.network;
    let links = links.iter().filter_map(|(neighbour, link)| match &link.dial {
        Some(address) => Some(format!("out: TCP to {address} (link to {neighbour})")),
        None if link.folder.is_some() => None,
        None => Some(format!("in:  TCP to {} from {neighbour}", listen.as_ref()?)),
    });
    let servers = setup.connections.iter();
    let servers = servers.filter_map(|(name, it)| Some(format!("out: TCP to {} (connection {name})", it.opening()?)));
    let ingest = setup.ingest.iter().map(|ingest| format!("in:  TCP to {} from applications that post", ingest.listen));
    let nats = setup.cluster.iter().flat_map(|cluster| &cluster.nats).flat_map(|nats| &nats.servers);
    links.chain(servers).chain(nats.map(|server| format!("out: TCP to {server} (NATS)"))).chain(ingest).collect()
}
