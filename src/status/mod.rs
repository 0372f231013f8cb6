//! `ferry status`.

mod cluster;

use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use ferry_node::Folder;
use ferry_node::control::Client;
use ferry_node::report::{
    Arrival, Cluster, Direction, Gap, JobStatus, LinkStatus, Queue, Run, Status, TableProgress, Unconfirmed, count,
    describe,
};

pub(crate) use cluster::show as show_cluster;

use crate::progress::{account, deleted, progress};
use crate::terminal::{local, say, section};

const TABLES_SHOWN: usize = 8;
const UNCONFIRMED_SHOWN: usize = 20;

pub(crate) fn show(folder: &Folder, json: bool) -> Result<()> {
    let status = Client::status(folder)?;
    if json {
        return Ok(say!("{}", serde_json::to_string_pretty(&status)?)?);
    }
    let Status { node, version, started, transport, .. } = &status;
    let (used, capacity) = (ByteSize(transport.spool_used), ByteSize(transport.spool_capacity));
    say!("Node {node}, version {version}, running since {}", local(*started))?;
    say!("Routes {}, spool {used} of {capacity}", transport.routes_hash)?;
    if status.is_braked {
        say!("The brake is on: no job reads or sends until `ferry resume --all`")?;
    }

    section("Edits that are not in force", status.config_errors.iter().map(|error| vec![error.clone()]))?;
    section("Links", transport.links.iter().flat_map(|it| link(it, &transport.routes_hash)))?;
    section("Turned away in the last minute", transport.refused.iter().map(|it| vec![it.clone()]))?;
    section("Queues", transport.queues.iter().map(|it| queue(it, node)))?;
    section("Missing or refused on one-way paths", status.gaps.iter().flat_map(gap))?;
    section(
        "Last given up on one-way paths",
        status.given_up.iter().map(|it| vec![local(it.time).to_string(), it.inbox.clone(), it.summary()]),
    )?;
    let sent = status.unconfirmed.iter().take(UNCONFIRMED_SHOWN);
    let older = status.unconfirmed.len().checked_sub(UNCONFIRMED_SHOWN).filter(|&older| older > 0);
    let older = older.map(|older| remark(format!("and {older} more, which --json lists")));
    section("Sent, unconfirmed", sent.map(|it| vec![it.job.clone(), format!("→ {}", it.to), kept(it)]).chain(older))?;
    status.cluster.iter().try_for_each(show_cluster)?;
    section("Jobs", status.jobs.iter().flat_map(|it| job(it, status.cluster.as_ref())))?;
    section("Arriving", status.arrivals.iter().map(arrival))?;
    Ok(section("Last runs", status.last_runs.iter().map(last_run))?)
}

fn link(link: &LinkStatus, routes_hash: &str) -> impl Iterator<Item = Vec<String>> {
    let way = match (&link.folder, &link.dials) {
        (Some(folder), _) => format!("through {folder}"),
        (None, Some(address)) => format!("at {address}"),
        (None, None) => "dials in".to_owned(),
    };
    let direction = match link.direction {
        Some(Direction::Out) => ", outward only",
        Some(Direction::In) => ", inward only",
        None => "",
    };
    let row = vec![
        link.neighbour.clone(),
        if link.up { "up" } else { "down" }.to_owned(),
        link.since.map(|since| format!("since {}", local(since))).unwrap_or_default(),
        way + direction,
        format!("sent {}, received {}", ByteSize(link.sent), ByteSize(link.received)),
    ];
    let other_routes = link.routes_hash.as_ref().filter(|theirs| link.up && *theirs != routes_hash);
    let other_routes = other_routes.map(|theirs| format!("its routes differ ({theirs}); install the same routes.toml"));
    [row].into_iter().chain(link.problem.clone().into_iter().chain(other_routes).map(remark))
}

fn queue(queue: &Queue, me: &str) -> Vec<String> {
    let Queue { origin, destination, waiting, unconfirmed, next_hop, reachable } = queue;
    let onward = next_hop.as_ref().map_or(destination.clone(), |hop| format!("{hop} or beyond"));
    let parts = [
        (*waiting > 0).then(|| format!("{} waits here", ByteSize(*waiting))),
        (*unconfirmed > 0).then(|| format!("{} is at {onward}, unconfirmed", ByteSize(*unconfirmed))),
        (!reachable && destination != me).then(|| format!("{destination} is unreachable")),
    ];
    vec![format!("{origin} → {destination}"), parts.into_iter().flatten().collect::<Vec<_>>().join("; ")]
}

fn gap(Gap { inbox, waiting, problem, .. }: &Gap) -> [Vec<String>; 2] {
    let waiting = if *waiting > 0 { format!("; {} waits here", ByteSize(*waiting)) } else { String::new() };
    [vec![inbox.clone(), format!("{}{waiting}", problem.cause)], remark(problem.remedy.clone())]
}

fn kept(&Unconfirmed { packets, kept_from, kept_bytes, .. }: &Unconfirmed) -> String {
    let kept = match kept_from {
        0 => "all".to_owned(),
        _ if kept_from == packets => return format!("{}; none is kept any more", count(packets, "packet")),
        _ => format!("those from number {kept_from} on"),
    };
    format!("{}; {kept} can be sent again ({})", count(packets, "packet"), ByteSize(kept_bytes))
}

fn job(job: &JobStatus, cluster: Option<&Cluster>) -> Vec<Vec<String>> {
    let row = |state: String| {
        let to = job
            .to
            .as_ref()
            .map_or("(removed)".into(), |to| if to.is_empty() { String::new() } else { format!("→ {to}") });
        vec![job.name.clone(), to, job.schedule.clone().unwrap_or_else(|| "on request".into()), state]
    };
    let times = [("retry at", job.retry_at), ("next at", job.next_run)].into_iter();
    let times = times.filter_map(|(what, time)| Some(format!("{what} {}", local(time?))));
    let is_elsewhere = cluster.is_some_and(|it| it.jobs.iter().any(|it| it.name == job.name && it.worker.is_some()));
    let state = match (job.is_paused, &job.held, job.watch) {
        (true, ..) => "paused",
        (_, Some(_), _) => "held",
        _ if job.lag.is_some() && job.problem.is_none() => "streaming",
        _ if !job.runs.is_empty() => "running",
        _ if is_elsewhere => "running in the cluster",
        _ if job.lag.is_some() => "stalled",
        (.., true) => "watching",
        _ => "idle",
    };
    let lag = job.lag.map(|seconds| format!("lag {}", humantime::format_duration(Duration::from_secs(seconds))));
    // A job that has never read its source counts from the node's start.
    let lag = lag.map(|lag| if state == "stalled" { lag + " or more" } else { lag });
    let retained = job.retained_log.map(|bytes| format!("{} of log kept at the source", ByteSize(bytes)));
    let parts = [state.to_owned()].into_iter().chain(times).chain(lag).chain(retained);
    let mut rows = vec![row(parts.collect::<Vec<_>>().join(", "))];
    for run in &job.runs {
        let retry = if run.attempt > 0 { format!(" (retry {})", run.attempt) } else { String::new() };
        rows.push(remark(format!("run {}{retry} {}: {}", run.id, run.state, progress(run))));
        let lines = if run.accounts.is_empty() { tables(run) } else { accounts(run) };
        rows.extend(lines.into_iter().map(|line| remark(format!("  {line}"))));
    }
    let waiting = job.runs.first().and_then(|run| run.waiting.clone()).or(job.held.clone());
    let waiting = waiting.filter(|why| Some(why) != job.problem.as_ref());
    rows.extend(job.problem.clone().into_iter().chain(waiting).map(remark));
    rows
}

/// The tables around the one that is being read.
fn tables(run: &Run) -> Vec<String> {
    let current = run.tables.iter().position(|table| !table.is_read).unwrap_or(run.tables.len());
    let first = current.saturating_sub(TABLES_SHOWN / 2).min(run.tables.len().saturating_sub(TABLES_SHOWN));
    let line = |TableProgress { table, rows, expected, is_read }: &TableProgress| match expected {
        _ if *is_read => format!("{table}: all {} read", count(*rows, "row")),
        Some(expected) if expected >= rows => format!("{table}: {rows} of about {}", count(*expected, "row")),
        _ => format!("{table}: {} so far", count(*rows, "row")),
    };
    abridge(run.tables.iter().skip(first).map(line), run.tables.len())
}

fn accounts(run: &Run) -> Vec<String> {
    abridge(run.accounts.iter().map(account), run.accounts.len())
}

fn abridge(lines: impl Iterator<Item = String>, tables: usize) -> Vec<String> {
    let mut lines: Vec<_> = lines.take(TABLES_SHOWN).collect();
    let others = tables - lines.len();
    lines.extend((others > 0).then(|| format!("and {others} more, which --json lists")));
    lines
}

fn arrival(Arrival { origin, job, inbox, subject, refusal }: &Arrival) -> Vec<String> {
    let state = refusal.as_ref().map(|refusal| format!("refused: {refusal}")).or(subject.clone());
    vec![format!("{origin}'s {job}"), format!("→ {inbox}"), state.unwrap_or_else(|| "idle".to_owned())]
}

fn last_run(run: &Run) -> Vec<String> {
    let outcome = run.error.clone().unwrap_or_else(|| describe(run.staged)) + &deleted(run);
    vec![
        run.ended.map(local).unwrap_or_default(),
        format!("run {}", run.id),
        run.job.clone(),
        run.state.to_string(),
        outcome,
    ]
}

fn remark(text: String) -> Vec<String> {
    vec![String::new(), text]
}
