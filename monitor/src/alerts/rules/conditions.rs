//! The rules about states that last, which each heartbeat shows afresh.
//!
//! Times here are the node's own, so a wrong clock or a late heartbeat raises nothing.

use std::collections::{BTreeMap, BTreeSet};

use bytesize::ByteSize;
use ferry_protocol::monitor::{Gap, Heartbeat, Inbox, Job, Run, State, Tally};
use jiff::{SignedDuration, Timestamp};

use super::finding::{Finding, Key, Verdict, both, quoted, remedy_of, span};
use super::{Book, Memory, Network, workers};
use crate::alerts::config::Limit;
use crate::alerts::{Ending, Kind, Settings, Severity};

const CRITICAL_SPOOL_PERCENT: u64 = 95;
const CRITICAL_LOG_FACTOR: u64 = 4;
const JOBS_THAT_FIT: usize = 100;
/// A node that has just started has yet to count its rejects, to measure retained logs, to find its gaps, and to be
/// refused again.
const WAKING: SignedDuration = SignedDuration::from_secs(15);

/// For each job: how far its oldest run had come, and since when.
pub(super) type Progress = BTreeMap<String, (Position, Timestamp)>;

#[derive(PartialEq)]
pub(super) struct Position(u64, State, Tally, Tally);

pub(super) fn judge(
    book: &mut Book,
    now: Timestamp,
    network: &Network<'_>,
    node: &str,
    heartbeat: &Heartbeat,
    memory: &mut Memory,
    settings: &Settings,
) {
    let mut verdicts = BTreeMap::from([
        (Key::node(Kind::SpoolFilling, node), spool(heartbeat, settings.spool_percent)),
        (Key::node(Kind::ConfigRefused, node), refused_edits(&heartbeat.config_errors)),
        (Key::node(Kind::JobBlocked, node), workers::adrift(heartbeat, &mut memory.adrift_since)),
    ]);
    verdicts.extend(heartbeat.inboxes.iter().map(|it| (Key::node(Kind::Rejects, node).about(&it.name), rejects(it))));
    // A stream may name an inbox that does not exist.
    let inboxes = heartbeat.inboxes.iter().map(|it| &it.name).chain(heartbeat.gaps.iter().map(|it| &it.inbox));
    verdicts.extend(inboxes.map(|inbox| (Key::node(Kind::Gap, node).about(inbox), gaps(&heartbeat.gaps, inbox))));

    let mut earlier = std::mem::take(&mut memory.progress);
    for job in &heartbeat.jobs {
        let key = |kind| Key::job(kind, node, &job.name);
        let blocked = blocked(job);
        // One trouble makes one alert, and standing still on purpose makes none.
        let is_excused = heartbeat.is_braked || job.is_paused || matches!(blocked, Verdict::Raise(_));
        let is_excused = is_excused || workers::awaits_slot(heartbeat, &job.name);
        let is_anothers = workers::is_anothers_turn(node, heartbeat, &job.name);
        let stalled = match job.runs.iter().find(|run| !run.is_held && !is_excused) {
            _ if is_anothers => Verdict::Off,
            None if job.runs.is_empty() => Verdict::Clear,
            None => Verdict::Hold,
            Some(run) => {
                let position = Position(run.id, run.state, run.read, run.staged);
                let (since, has_moved) = match earlier.remove(&job.name) {
                    Some((before, since)) if before == position => (since, false),
                    before => (heartbeat.time, before.is_some()),
                };
                memory.progress.insert(job.name.clone(), (position, since));
                match settings.no_progress_after(node, &job.name) {
                    Limit(None) => Verdict::Off,
                    _ if has_moved => Verdict::Clear,
                    limit => no_progress(run, heartbeat.time.duration_since(since), limit),
                }
            }
        };
        let is_held = !job.runs.is_empty() && job.runs.iter().all(|run| run.is_held);
        let is_excused = is_excused || is_held || matches!(stalled, Verdict::Raise(_));
        let lag_limit = if is_anothers { Limit(None) } else { settings.lag(node, &job.name) };
        verdicts.insert(key(Kind::Lag), lag(job, lag_limit, is_excused));
        // Nothing excuses this one: a job that stands still is what fills its source's disk.
        let retained = match retained_log(job, settings.retained_log(node, &job.name)) {
            Verdict::Raise(_) if workers::is_told_by_peer(book, now, network, &key(Kind::LogRetained)) => Verdict::Hold,
            verdict => verdict,
        };
        verdicts.insert(key(Kind::LogRetained), retained);
        verdicts.insert(key(Kind::NoProgress), stalled);
        verdicts.insert(key(Kind::JobBlocked), blocked);
    }

    // A heartbeat that had no room for all jobs says so among these errors.
    if heartbeat.config_errors.is_empty() || heartbeat.jobs.len() < JOBS_THAT_FIT {
        // A `ferry send` is listed only while it is under way, and its failure outlives it.
        let before = memory.judged.iter().flat_map(|judged| &judged.jobs);
        let before = before.filter(|job| job.schedule.is_some() || (job.runs.is_empty() && job.problem.is_none()));
        let before: BTreeSet<_> = before.map(|job| &job.name).collect();
        book.end_all(now, Ending::Removed, |key| match &key.job {
            _ if key.node != node || key.kind == Kind::NodeSilent => false,
            Some(job) if key.kind.is_event() => {
                before.contains(job) && !heartbeat.jobs.iter().any(|it| it.name == *job)
            }
            _ => !verdicts.contains_key(key),
        });
    }
    let is_waking = (SignedDuration::ZERO..WAKING).contains(&heartbeat.time.duration_since(heartbeat.started));
    for (key, verdict) in verdicts {
        if !(is_waking
            && matches!(
                (key.kind, &verdict),
                (Kind::Rejects | Kind::Gap | Kind::JobBlocked | Kind::LogRetained, Verdict::Clear)
            ))
        {
            book.apply(now, key, verdict);
        }
    }
}

fn blocked(job: &Job) -> Verdict {
    match job.runs.iter().find_map(|run| run.refusal.as_ref()).or(job.problem.as_ref()) {
        Some(problem) => Finding::new(Severity::Critical, quoted(&problem.cause), remedy_of(problem)).into(),
        None => Verdict::Clear,
    }
}

fn no_progress(run: &Run, still_for: SignedDuration, limit: Limit) -> Verdict {
    if !limit.is_reached_by(still_for) {
        return Verdict::Hold;
    }
    let (id, [en, zh]) = (run.id, span(still_for));
    let why = run.waiting.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
    let cause = [format!("run {id} has not moved for {en}{why}"), format!("第 {id} 次运行已有 {zh}没有进展{why}")];
    let remedy = match run.state {
        State::Reading if run.waiting.is_none() => both(
            "look for a lock or a slow query at the source, or stop the run",
            "请检查数据源是否有锁或慢查询，或停止本次运行",
        ),
        _ => both(
            "see on the map which hop holds the data, and check that node and its links",
            "请在拓扑图上查看数据停在哪一跳，并检查该节点及其链路",
        ),
    };
    Finding::new(Severity::Warning, cause, remedy).into()
}

fn lag(job: &Job, limit: Limit, is_excused: bool) -> Verdict {
    let lag = SignedDuration::from_secs(job.lag.try_into().unwrap_or(i64::MAX));
    match limit.0 {
        None => Verdict::Off,
        Some(limit) if lag < limit / 2 => Verdict::Clear,
        Some(limit) if lag < limit || is_excused => Verdict::Hold,
        Some(_) => {
            let [en, zh] = span(lag);
            let cause = [format!("data from {en} ago is not applied yet"), format!("{zh}前的数据仍未写入目标")];
            let remedy = both(
                "look for a slow link, rate or target; if this is normal, raise `lag` for the job",
                "请检查链路、限速和目标库是否过慢；若属正常，请调高该作业的 `lag`",
            );
            Finding::new(Severity::Warning, cause, remedy).into()
        }
    }
}

fn retained_log(job: &Job, limit: Option<ByteSize>) -> Verdict {
    let Some(limit) = limit else { return Verdict::Off };
    let size = ByteSize(job.retained_log.unwrap_or_default());
    if size < limit {
        return if size.0 < limit.0 / 2 { Verdict::Clear } else { Verdict::Hold };
    }
    let name = &job.name;
    let cause = [format!("the source keeps {size} of its log for this job"), format!("源库为该作业保留了 {size} 日志")];
    let remedy = [
        format!("get the job going before the source's disk fills, or free the log with `ferry retire {name}`"),
        format!("请在源库磁盘写满之前恢复该作业，或用 `ferry retire {name}` 释放日志"),
    ];
    let severity = if size.0 / CRITICAL_LOG_FACTOR >= limit.0 { Severity::Critical } else { Severity::Warning };
    Finding::new(severity, cause, remedy).into()
}

fn spool(heartbeat: &Heartbeat, limit: u64) -> Verdict {
    let percent = heartbeat.spool_used.saturating_mul(100).checked_div(heartbeat.spool_capacity).unwrap_or_default();
    if percent < limit {
        return if percent * 4 < limit * 3 { Verdict::Clear } else { Verdict::Hold };
    }
    let size = ByteSize(heartbeat.spool_capacity);
    let (mut en, mut zh) =
        (format!("the spool of {size} is {percent}% full"), format!("缓存队列（{size}）已用 {percent}%"));
    if let Some(queue) = heartbeat.queues.iter().max_by_key(|queue| queue.waiting.saturating_add(queue.unconfirmed)) {
        let (from, to) = (&queue.origin, &queue.destination);
        en += &format!(", mostly with data from {from} to {to}");
        zh += &format!("，主要是 {from} 发往 {to} 的数据");
    }
    let remedy = both(
        "check the destination and its links, or raise `spool_limit`; a full spool slows sources and drops nothing",
        "请检查目标节点及其链路，或调高 `spool_limit`；队列满后只会减慢读取，不会丢数据",
    );
    let severity = if percent >= CRITICAL_SPOOL_PERCENT { Severity::Critical } else { Severity::Warning };
    Finding::new(severity, [en, zh], remedy).into()
}

fn rejects(Inbox { rejects, .. }: &Inbox) -> Verdict {
    let en = match rejects {
        0 => return Verdict::Clear,
        1 => "1 row could not be applied".to_owned(),
        _ => format!("{rejects} rows could not be applied"),
    };
    let remedy = both(
        "see why in the node's list of rejects, then retry or skip them",
        "请在节点的拒收列表中查看原因，然后重试或跳过",
    );
    Finding::new(Severity::Warning, [en, format!("有 {rejects} 行无法写入")], remedy).into()
}

fn gaps(all: &[Gap], inbox: &str) -> Verdict {
    let mut gaps = all.iter().filter(|gap| gap.inbox == inbox);
    let Some(Gap { origin, job, missing, from, problem, .. }) = gaps.next() else { return Verdict::Clear };
    let [mut en, mut zh] = quoted(&problem.cause);
    if let Some(from) = from {
        zh = format!("{origin} 的作业 {job} 从第 {from} 号起缺少 {missing} 个数据包");
    }
    if let others @ 1.. = gaps.count() {
        en += &format!(" (and {others} more)");
        zh += &format!("（另有 {others} 处）");
    }
    Finding::new(Severity::Critical, [en, zh], remedy_of(problem)).into()
}

fn refused_edits(errors: &[String]) -> Verdict {
    if errors.is_empty() {
        return Verdict::Clear;
    }
    let remedy = both(
        "correct the file; until then the node keeps what it last accepted",
        "请修正该文件；在此之前节点沿用上一次有效的配置",
    );
    Finding::new(Severity::Warning, quoted(&errors.join("; ")), remedy).into()
}
