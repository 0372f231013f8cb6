//! Jobs that start by themselves: by the clock, after others, and again after a failure.

use std::time::Duration;

use ferry_node::Folder;
use ferry_node::history::History;
use ferry_node::report::{Run, State, Trigger};
use ferry_node::testing::{self, News};
use jiff::{SignedDuration, Timestamp};

use crate::harness::{Database, Node, assert_says, names, start, table_job, trio, wait_for};

/// A job from the folder of its name to `hq:files`. The folder is left for the test to make.
fn job(node: &Node, name: &str, top: &str) {
    let text = format!("{top}\n[source]\npath = \"{name}\"\nsettle = \"0s\"\n[target]\nto = \"hq:files\"\n");
    node.write(format!("jobs/{name}.toml"), text);
}

fn news(node: &Node) -> Vec<News> {
    let history = History::read(&Folder::new(&node.path("")).unwrap()).unwrap().unwrap();
    testing::news(&history).unwrap()
}

/// Those on record, oldest first.
fn runs(node: &Node, job: &str) -> Vec<Run> {
    let runs = news(node).into_iter().filter_map(|news| if let News::Ended(run) = news { Some(*run) } else { None });
    runs.filter(|run| run.job == job).collect()
}

/// Lets a job with `every = "1s"` come due a few more times.
fn wait_for_beats(node: &Node, job: &str) {
    let until = Timestamp::now() + SignedDuration::from_secs(3);
    wait_for("some more beats", || {
        let next = node.status().jobs.into_iter().find(|it| it.name == job).unwrap().next_run;
        next.is_some_and(|next| next > until)
    });
}

#[test]
fn a_frequent_job_sends_what_is_new_and_keeps_quiet_otherwise() {
    let [plant, dmz, hq] = trio();
    let inbox = hq.path("files");
    job(&plant, "docs", "every = \"1s\"");
    plant.write("docs/first", "1");
    start([&plant, &dmz, &hq]);
    wait_for("the first file", || inbox.join("first").exists());
    wait_for_beats(&plant, "docs");
    plant.write("docs/second", "2");
    wait_for("the second file", || inbox.join("second").exists());
    wait_for_beats(&plant, "docs");

    let runs = runs(&plant, "docs");
    assert_eq!(runs.iter().map(|run| (run.trigger, run.read.files)).collect::<Vec<_>>(), [(Trigger::Schedule, 1); 2]);
    assert_eq!((news(&plant).len(), plant.log().matches("job docs").count()), (2, 2), "{}", plant.log());
    assert_says(&plant.ok("status"), &["every 1s", "next at"]);
}

#[test]
fn an_outage_piles_nothing_up() {
    let [plant, dmz, hq] = trio();
    let inbox = hq.path("files");
    job(&plant, "docs", "schedule = \"* * * * * ?\"");
    plant.write("docs/first", "1");
    plant.start();
    wait_for("a run", || plant.status().jobs[0].runs.first().is_some_and(|run| run.state == State::Spooled));
    plant.write("docs/second", "2");
    wait_for_beats(&plant, "docs");
    plant.crash();
    wait_for_beats(&plant, "docs");
    assert_eq!(plant.status().jobs[0].runs.len(), 1);

    start([&dmz, &hq]);
    wait_for("both runs", || runs(&plant, "docs").len() == 2);
    assert_eq!((names(&inbox), news(&plant).len()), (vec!["first".to_owned(), "second".to_owned()], 2));
}

#[test]
fn a_time_that_passed_while_the_node_was_down_is_made_up_for_once_or_reported() {
    let [plant, dmz, hq] = trio();
    let inbox = hq.path("files");
    start([&plant, &dmz, &hq]);
    let at = Timestamp::now() + SignedDuration::from_secs(6);
    for (name, missed) in [("late", "run"), ("skipped", "skip"), ("broken", "run")] {
        job(&plant, name, &format!("at = \"{at}\"\nmissed = \"{missed}\""));
        plant.write(format!("{name}/{name}"), name);
    }
    // Any command makes the node take the files in.
    plant.ok("resume --all");
    plant.kill();
    assert!(Timestamp::now() < at, "the machine is too slow for this test");
    plant.edit("jobs/broken.toml", "[source]", "[sauce]");
    wait_for("the time to pass", || Timestamp::now() > at);

    plant.start();
    wait_for("the late run", || runs(&plant, "late").len() == 1);
    plant.crash();
    plant.ok("run late");
    let late: Vec<_> = runs(&plant, "late").iter().map(|run| (run.trigger, run.due)).collect();
    assert_eq!(late, [(Trigger::Schedule, Some(at)), (Trigger::Request, None)]);
    assert_eq!(names(&inbox), ["late"]);

    let missed = news(&plant).into_iter().filter_map(|news| if let News::Missed(it) = news { Some(it) } else { None });
    let mut missed: Vec<_> = missed.map(|it| format!("{} {} {}", it.job, it.due == at, it.problem.cause)).collect();
    missed.sort();
    assert_eq!(missed.len(), 2, "{missed:?}");
    assert_says(&missed[0], &["broken true", "file has an error"]);
    assert_says(&missed[1], &["skipped true", "the node was down"]);
}

#[test]
fn a_job_runs_after_all_the_others_are_applied() {
    let [plant, dmz, hq] = trio();
    let inbox = hq.path("files");
    for (name, top) in [("orders", ""), ("items", ""), ("done", "after = [\"orders\", \"items\"]")] {
        job(&plant, name, top);
    }
    plant.write("orders/orders", "1");
    plant.write("done/done", "3");
    start([&plant, &dmz, &hq]);
    plant.ok("run orders");
    plant.fails(1, "run items");
    plant.crash();
    plant.ok("run orders");
    assert_eq!(names(&inbox), ["orders"]);

    plant.write("items/items", "2");
    plant.ok("run items");
    wait_for("the last job", || !runs(&plant, "done").is_empty());
    let (items, done) = (runs(&plant, "items"), runs(&plant, "done"));
    assert!(done[0].trigger == Trigger::After && done[0].began > items[1].ended, "{done:?}");
    assert_eq!(names(&inbox), ["done", "items", "orders"]);
}

#[test]
fn check_refuses_cycles_and_shows_the_next_times() {
    let [plant, _dmz, _hq] = trio();
    job(&plant, "yearly", "schedule = \"0 0 2 L FEB ? 2127\"");
    job(&plant, "once", "at = \"2020-01-05 02:00\"");
    assert_says(&plant.ok("check --offline"), &["runs next at 2127-02-28 02:00", "has no time left"]);
    for (name, after) in [("a", "c"), ("b", "a"), ("c", "b"), ("d", "yeerly")] {
        job(&plant, name, &format!("after = [\"{after}\"]"));
    }
    let said = plant.fails(2, "check --offline");
    assert_says(&said, &["a.toml:1", "a after c after b after a", "b.toml:1", "d.toml:1", "did you mean `yearly`"]);
}

#[test]
fn no_cycle_forms_with_the_old_version_of_a_broken_job() {
    let [plant, _dmz, _hq] = trio();
    job(&plant, "a", "after = \"b\"");
    job(&plant, "b", "");
    plant.start();
    plant.edit("jobs/a.toml", "[source]", "[sauce]");
    job(&plant, "b", "after = \"a\"");
    plant.wait_for_log("job b stays as it was");
    assert_says(&plant.ok("status"), &["b after a after b"]);
}

#[test]
fn a_failed_run_is_tried_again_with_back_off_until_its_retries_are_used_up() {
    let [plant, dmz, hq] = trio();
    job(&plant, "docs", "retries = 2\nretry_delay = \"1s\"");
    start([&plant, &dmz, &hq]);
    assert_says(&plant.fails(1, "run docs"), &["It is tried again at"]);
    plant.crash();
    wait_for("three tries", || runs(&plant, "docs").len() == 3);

    let tries = runs(&plant, "docs");
    let wait = |run: &Run| run.retry_at.map(|at| at.duration_since(run.ended.unwrap()).as_secs());
    let story: Vec<_> = tries.iter().map(|run| (run.trigger, run.attempt, wait(run))).collect();
    assert_eq!(story, [(Trigger::Request, 0, Some(1)), (Trigger::Retry, 1, Some(2)), (Trigger::Retry, 2, None)]);
    assert!(tries.windows(2).all(|pair| Some(pair[1].accepted) >= pair[0].retry_at));
    assert_eq!(tries[2].due, Some(tries[0].accepted));

    plant.edit("jobs/docs.toml", "\"1s\"", "\"1h\"");
    plant.fails(1, "run docs");
    assert_says(&plant.ok("status"), &["retry at"]);
    assert_says(&plant.ok("stop docs"), &["not tried again"]);
    assert_eq!(plant.status().jobs[0].retry_at, None);

    plant.fails(1, "run docs");
    plant.write("docs/first", "1");
    plant.ok("run docs");
    assert_eq!(plant.status().jobs[0].retry_at, None);
}

#[test]
fn the_same_failure_every_second_is_recorded_once_and_so_is_the_recovery() {
    let [plant, _dmz, _hq] = trio();
    job(&plant, "docs", "every = \"1s\"");
    plant.start();
    wait_for_beats(&plant, "docs");
    std::fs::create_dir(plant.path("docs")).unwrap();
    wait_for_beats(&plant, "docs");
    let states: Vec<_> = runs(&plant, "docs").iter().map(|run| run.state).collect();
    assert_eq!(states, [State::Failed, State::Applied]);
}

#[test]
fn a_late_and_retried_run_reads_the_day_on_which_it_was_due() {
    let [plant, dmz, hq] = trio();
    let (source, target) = (Database::sqlite(&plant), Database::sqlite(&hq));
    source.execute("CREATE TABLE other(id)");
    table_job(&plant, &source, &hq, &target);
    // A zone in which midnight was a minute ago, and a run that was due a minute before that.
    let now = Timestamp::now();
    let behind = (now.as_second() - 60).rem_euclid(86_400);
    let zone = format!("XYZ{}:{:02}:{:02}", behind / 3600, behind / 60 % 60, behind % 60);
    plant.set_variable("TZ", &zone);
    let due = now - SignedDuration::from_secs(120);
    let day = (due - SignedDuration::from_secs(behind)).strftime("%F").to_string();
    plant.write(
        "jobs/erp.toml",
        format!(
            "at = \"{due}\"\nretries = 100\nretry_delay = \"1s\"\n\
             [source]\nconnection = \"source\"\nquery = \"SELECT CAST(:today AS TEXT) AS day FROM ready\"\n\
             [target]\nto = \"hq:rows\"\ntable = \"days\"\nwrite = \"append\"\n"
        ),
    );
    start([&dmz, &hq, &plant]);
    wait_for("a failure", || !runs(&plant, "erp").is_empty());
    source.execute("CREATE TABLE ready AS SELECT 1 AS id");
    wait_for("a retry", || runs(&plant, "erp").last().unwrap().state == State::Applied);
    plant.ok("run erp");
    let days = target.column("SELECT day FROM days ORDER BY day");
    assert!(days.len() == 2 && days[0] == day && days[1] > day, "{days:?}, due on {day}");
}

#[test]
fn a_job_with_triggers_and_a_schedule_runs_only_on_it() {
    let [plant, dmz, hq] = trio();
    let (source, target) = (Database::sqlite(&plant), Database::sqlite(&hq));
    source.execute("CREATE TABLE t(id INTEGER PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a')");
    table_job(&plant, &source, &hq, &target);
    plant.edit("jobs/erp.toml", "[source]", "every = \"1h\"\n[source]\nmode = \"trigger\"");
    start([&dmz, &hq, &plant]);
    wait_for("the first copy", || runs(&plant, "erp").len() == 1);
    source.execute("UPDATE t SET v = 'b'");
    plant.crash();
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(target.column("SELECT v FROM t"), ["a"]);

    plant.edit("jobs/erp.toml", "1h", "1s");
    wait_for("the change", || target.column("SELECT v FROM t") == ["b"]);
}
