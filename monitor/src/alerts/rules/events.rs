//! The rules about things that happened: failed and missed runs, and verifications.

use ferry_protocol::monitor::{Missed, Run, State, Verdict, Verification};
use jiff::Timestamp;

use super::finding::{Finding, Key, Occurrence, both, quoted, remedy_of, span};
use super::workers::{Successes, is_told_by_peer};
use super::{Book, Network};
use crate::alerts::{Kind, Severity};
use crate::store::Outcome;

const TABLES_NAMED: usize = 5;

pub(super) fn judge(
    book: &mut Book,
    now: Timestamp,
    network: &Network<'_>,
    node: &str,
    outcome: &Outcome,
    successes: &mut Successes,
) {
    let mut succeed = |book: &mut Book, key: Key, began: Timestamp| {
        book.clear_event(now, &key, began);
        successes.entry(key).and_modify(|latest| *latest = began.max(*latest)).or_insert(began);
    };
    match outcome {
        Outcome::Run(run) if run.state == State::Failed => {
            book.raise(now, Key::job(Kind::RunFailed, node, &run.job), failed(run));
        }
        Outcome::Run(run) if run.state.is_success() => {
            for kind in [Kind::RunFailed, Kind::RunMissed] {
                succeed(book, Key::job(kind, node, &run.job), run.accepted);
            }
        }
        Outcome::Run(_) => {}
        Outcome::Missed(run) => {
            let key = Key::job(Kind::RunMissed, node, &run.job);
            if !is_told_by_peer(book, now, network, &key) {
                book.raise(now, key, missed(run));
            }
        }
        Outcome::Verified(result) => {
            let key = Key::job(Kind::VerifyMismatch, node, &result.job).about(&result.to);
            match result.is_match {
                true => succeed(book, key, result.time),
                false => book.raise(now, key, mismatch(result)),
            }
        }
    }
}

fn failed(run: &Run) -> Finding {
    let problem = run.error.clone().or_else(|| run.refusal.clone()).unwrap_or_default();
    let cause = match problem.cause.as_str() {
        "" => both("the node gave no cause", "节点未说明原因"),
        cause => quoted(cause),
    };
    let (time, [en, zh]) = (run.ended.unwrap_or(run.accepted), remedy_of(&problem));
    let (severity, remedy) = match run.retry_at.map(|retry_at| span(retry_at.duration_since(time))) {
        Some([wait_en, wait_zh]) => {
            (Severity::Warning, [format!("{en} (retried after {wait_en})"), format!("{zh}（{wait_zh}后自动重试）")])
        }
        None => (Severity::Critical, [format!("{en} (it will not be retried)"), format!("{zh}（不会自动重试）")]),
    };
    Finding { event: Some(Occurrence { time, began: run.accepted }), ..Finding::new(severity, cause, remedy) }
}

fn missed(Missed { due, problem, .. }: &Missed) -> Finding {
    let finding = Finding::new(Severity::Warning, quoted(&problem.cause), remedy_of(problem));
    Finding { event: Some(Occurrence { time: *due, began: *due }), ..finding }
}

fn mismatch(Verification { time, tables, .. }: &Verification) -> Finding {
    let differing: Vec<_> = tables.iter().filter(|table| !table.is_match).collect();
    let describe = |Verdict { table, missing, changed, extra, note, .. }: &Verdict| match note {
        Some(note) => [format!("{table}: {note}"), format!("{table}：{note}")],
        None => [
            format!("rows of {table}: {missing} missing, {changed} changed, {extra} extra"),
            format!("{table} 缺少 {missing} 行，{changed} 行不同，多出 {extra} 行"),
        ],
    };
    let mut parts = vec![both("the target differs from the source", "目标与数据源不一致")];
    parts.extend(differing.iter().take(TABLES_NAMED).map(|table| describe(table)));
    if let more @ 1.. = differing.len().saturating_sub(TABLES_NAMED) {
        parts.push([format!("{more} more tables differ"), format!("另有 {more} 张表不一致")]);
    }
    let (en, zh): (Vec<_>, Vec<_>) = parts.into_iter().map(|[en, zh]| (en, zh)).unzip();
    let remedy = both("repair or reload the job", "请修复或重新加载该作业");
    let finding = Finding::new(Severity::Critical, [en.join("; "), zh.join("；")], remedy);
    Finding { event: Some(Occurrence { time: *time, began: *time }), ..finding }
}
