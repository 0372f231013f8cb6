//! The records' rules, under any order of events.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;

use super::claim::Wish;
use super::records::*;
use super::report::Report;
use super::runs::{MAX_RUNS, Submission};
use super::view::{View, job_key, pulse_key, shard_key};
use crate::report::{State, Trigger};
use crate::schedule::{Rule, Timing};

const SECOND: Duration = Duration::from_secs(1);

fn worker(node: usize) -> Worker {
    Worker { node: node.to_string(), life: 1 }
}

fn order(ticket: &str, trigger: Trigger, second: i64) -> Order {
    let as_of = Timestamp::from_second(second).unwrap();
    Order { ticket: ticket.into(), options: Default::default(), trigger, as_of, attempt: 0 }
}

fn hear(view: &mut View, revision: u64, node: usize) {
    let pulse = Pulse { worker: worker(node), lease: 3 * SECOND, ..Pulse::default() };
    view.take_in(&pulse_key(&pulse.worker.node), revision, &serde_json::to_vec(&pulse).unwrap()).unwrap();
}

#[test]
fn a_worker_dies_by_this_ones_pulses_and_a_new_life_frees_its_claims() {
    let mut view = View::default();
    (0..2).for_each(|node| hear(&mut view, 1 + node as u64, node));
    (0..3).for_each(|_| view.age("0", SECOND));
    assert!(view.is_alive(&worker(1)) && !view.is_alive(&Worker { life: 2, ..worker(1) }));
    view.age("0", SECOND);
    assert!(view.is_alive(&worker(0)) && !view.is_alive(&worker(1)));

    // Reading the store anew brings nobody back, and forgets none of this worker's later writes.
    view.put(&job_key("j"), 9, JobRecord { last_number: 7, ..JobRecord::default() });
    let mut fresh = View::default();
    [(2, 1), (8, 0)].into_iter().for_each(|(revision, node)| hear(&mut fresh, revision, node));
    fresh.inherit(&view);
    assert_eq!((fresh.is_alive(&worker(1)), fresh.job("j").map(|it| it.last_number)), (false, Some(7)));

    let mut wiped = View::default();
    hear(&mut wiped, 1, 0);
    wiped.inherit(&fresh);
    assert_eq!(wiped.job("j"), None);
}

#[test]
fn the_records_are_pinned() {
    let job = r#"{"last_number":2,"last_due":"1970-01-01T00:00:05Z","runs":[{"number":2,"leader":"a","order":{"ticket":"t",
        "options":{},"trigger":"schedule","as_of":"1970-01-01T00:00:05Z","attempt":0},"phase":{"sharing":{"layout":{"era":1,
        "shards":4,"cut":{"\"t\"":{"numbers":[1,9]},"\"u\"":"hash"}},"recipe":3,"is_gathered":true,"snapshot":null,
        "expected":{},"notes":[]}}}],"layout":{"era":1,"shards":4,"cut":null},"published":[1,{"hq:rows":77}]}"#;
    let shard = r#"{"run":2,"worker":{"node":"a","life":5},"is_held":true,"epoch":6,"attempts":1,"kept":{"era":1,
        "memo":{"place":[1],"unsettled":[171,6]},"ledger":{"tables.db":[{"at":8,"hash":"ab"}]}}}"#;
    let mut view = View::default();
    view.take_in(&job_key("j"), 2, job.as_bytes()).unwrap();
    view.take_in(&shard_key("j", 3), 3, shard.as_bytes()).unwrap();
    assert_eq!(view.current_run("j").and_then(ClusterRun::plan).map(|plan| plan.layout.shards), Some(4));
    assert_eq!(view.shard_record("j", 3).unwrap().blocks().collect::<Vec<_>>(), [8]);
    assert_eq!(shard_key("", 3), "shard.af1349b9f5f9a1a6a0404dea.3");
}

#[derive(Debug, Clone)]
enum Event {
    /// By a worker that takes the holder for dead, or not, with its clock at some time.
    Take {
        node: usize,
        is_suspicious: bool,
        clock: u64,
    },
    /// A message of an earlier run comes late.
    Straggle,
    Finish,
    NextRun {
        is_published: bool,
    },
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        3 => (0..3usize, any::<bool>(), 0..500u64).prop_map(|(node, is_suspicious, clock)| Event::Take { node, is_suspicious, clock }),
        1 => Just(Event::Straggle),
        2 => Just(Event::Finish),
        2 => any::<bool>().prop_map(|is_published| Event::NextRun { is_published }),
    ]
}

proptest! {
    /// A keepsake's ledger stands for the run that left it.
    #[test]
    fn an_attempt_starts_from_the_last_published_run_under_a_higher_epoch(events in prop::collection::vec(event(), 0..60)) {
        let left_by = |run: u64| Keepsake { ledger: [(run.to_string(), Vec::new())].into(), ..Keepsake::default() };
        let mut wish = Wish { job: "j".into(), run: Some(1), shard: 0, era: 0, recipe: None, is_gathered: true, published: 0 };
        let mut record = ShardRecord::default();
        for event in events {
            let (before, run) = (record.clone(), wish.run.unwrap());
            let is_done = record.run == wish.run && record.outcome.is_some();
            match event {
                Event::Take { node, is_suspicious, clock } => {
                    if record.take(&wish, &worker(node), |_| !is_suspicious, clock) {
                        prop_assert!(record.epoch > before.epoch && !is_done);
                        prop_assert_eq!(&record.kept, &(wish.published > 0).then(|| left_by(wish.published)));
                    } else {
                        prop_assert!(record == before && (is_done || !is_suspicious));
                    }
                }
                Event::Straggle if record.run == wish.run => {
                    prop_assert!(!record.take(&Wish { run: Some(run - 1), ..wish.clone() }, &worker(0), |_| false, 0), "it went back");
                }
                Event::Finish if record.run == wish.run => {
                    (record.is_held, record.outcome, record.proposed) = (false, Some((Report::default(), 0)), Some(left_by(run)));
                }
                Event::NextRun { is_published } => {
                    wish.published = if is_published && is_done { run } else { wish.published };
                    wish.run = Some(run + 1);
                }
                Event::Straggle | Event::Finish => {}
            }
        }
    }

    /// Three workers' clocks beat at the same period, each from its own start, and every submission may be repeated.
    #[test]
    fn a_schedule_fires_once_in_each_period(offsets in [0..10i64, 0..10, 0..10], awake in prop::collection::vec(0..8u8, 1..40)) {
        let (timing, mut record) = (Timing { rule: Some(Rule::Every(10 * SECOND)), ..Timing::default() }, JobRecord::default());
        let dues = (0..).zip(awake).flat_map(|(beat, awake)| {
            (0..3).filter(move |node| awake >> node & 1 == 1).map(move |node| (10 * beat + offsets[node], node))
        });
        let mut last = None;
        for (due, node) in BTreeSet::from_iter(dues) {
            let order = order(&format!("{node}/{due}"), Trigger::Schedule, due);
            let submission = record.submit(&order, "a", &timing, None);
            prop_assert_eq!(&submission, &record.submit(&order, "a", &timing, None));
            prop_assert_eq!(submission != Submission::Needless, last.is_none_or(|last| due - last >= 10));
            if let Submission::Accepted(number) = submission {
                record.call_off(number, State::Cancelled, None);
                last = Some(due);
            }
        }
    }
}

#[test]
fn a_run_that_may_be_published_cannot_be_called_off_and_the_queue_has_an_end() {
    let (timing, mut record) = (Timing::default(), JobRecord::default());
    let submit = |record: &mut JobRecord, at: usize| {
        record.submit(&order(&at.to_string(), Trigger::Request, 0), "a", &timing, None)
    };
    (1..=MAX_RUNS).for_each(|at| assert_eq!(submit(&mut record, at), Submission::Accepted(at as u64)));
    assert!(matches!(submit(&mut record, 0), Submission::Refused(_)));
    record.runs[0].phase = Phase::Gathering(Plan::default());
    assert_eq!([1, 2].map(|run| record.call_off(run, State::Cancelled, None)), [false, true]);
    assert_eq!(record.runs.len(), MAX_RUNS - 1);
}
