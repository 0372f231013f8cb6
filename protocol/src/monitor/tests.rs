use proptest::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;

const TIME: &str = "2027-01-05T02:00:00Z";

/// The JSON is read, and written back the same. So no field can be renamed, dropped or made compulsory unnoticed.
#[track_caller]
fn assert_pinned<T: Serialize + DeserializeOwned>(pinned: &Value) {
    let read: T = serde_json::from_str(&pinned.to_string()).unwrap();
    assert_eq!(serde_json::to_value(read).unwrap(), *pinned);
}

fn run() -> Value {
    let (tally, problem) =
        (json!({"files": 1, "tables": 2, "rows": 3, "bytes": 4}), json!({"cause": "a", "remedy": "b"}));
    json!({
        "id": 7, "job": "erp", "to": ["hq:dw"], "state": "failed", "trigger": "schedule", "accepted": TIME,
        "began": TIME, "ended": null, "expected": tally, "read": tally, "staged": tally, "subject": "t",
        "tables": [{"table": "t", "rows": 1, "expected": 2, "is_read": false}], "waiting": null, "is_held": false,
        "refusal": null, "error": problem, "retry_at": TIME, "notes": ["n"]
    })
}

fn verification() -> Value {
    let table = json!({
        "table": "t", "is_match": false, "source_rows": 5, "target_rows": 4, "missing": 2, "changed": 0, "extra": 1,
        "note": null
    });
    json!({"job": "erp", "to": "hq:dw", "time": TIME, "is_match": false, "tables": [table]})
}

fn with(mut object: Value, key: &str, value: &str) -> Value {
    object[key] = value.into();
    object
}

#[test]
fn events_are_pinned() {
    let heartbeat = json!({
        "event": "heartbeat", "time": TIME, "started": TIME, "version": "0.1.0", "time_zone": "Asia/Shanghai",
        "monitor_may": "control", "is_braked": false, "routes_hash": "00ff", "config_errors": ["e"], "spool_used": 1,
        "spool_capacity": 2,
        "links": [{"neighbour": "dmz", "up": true, "since": TIME, "problem": null, "sent": 1, "received": 2}],
        "queues": [
            {"origin": "a", "destination": "b", "waiting": 1, "unconfirmed": 2, "next_hop": "dmz", "reachable": true}
        ],
        "jobs": [{
            "name": "erp", "mode": "full", "source": "erp", "to": ["hq:dw"], "schedule": "every 10s", "next_run": TIME,
            "is_paused": false, "is_deployed": true, "is_in_cluster": true, "problem": null, "lag": 3, "untold": null,
            "runs": [run()]
        }],
        "cluster": {
            "name": "plant", "problem": null,
            "workers": [{"name": "a", "is_alive": true, "busy": 1, "slots": 2, "differs_in": ["erp"]}],
            "jobs": [{
                "name": "erp", "run": 7, "worker": "a", "shard_count": 1, "shards_done": 1,
                "shards": [{"number": 1, "state": "done", "worker": "a", "attempts": 2, "files": 0, "rows": 3, "bytes": 4}]
            }]
        },
        "inboxes": [{"name": "dw", "kind": "rows", "allow": ["a"], "rejects": 4}],
        "exports": [
            {"kind": "database", "connection": "erp", "path": null, "tables": ["t*"], "to": ["hq"], "modify": false}
        ]
    });
    let events = [
        heartbeat,
        with(run(), "event", "run"),
        json!({"event": "missed", "job": "erp", "due": TIME, "problem": {"cause": "a", "remedy": ""}}),
        with(verification(), "event", "verified"),
        json!({"event": "log", "time": TIME, "level": "warn", "job": null, "text": "港"}),
        json!({"event": "answer", "command": u64::MAX, "answer": {"answer": "started", "run": 7}}),
    ];
    events.iter().for_each(assert_pinned::<Event>);
}

#[test]
fn commands_and_what_each_needs_are_pinned() {
    use Permission::{Control, Edit, View};
    let rejects =
        |action| json!({"action": action, "ids": [1], "inbox": "dw", "origin": "a", "job": null, "table": "t"});
    for (action, needs) in [
        (json!({"action": "run", "job": "j", "reload": true, "tables": ["t"], "params": {}}), Control),
        (json!({"action": "run", "job": "j", "reload": false, "tables": [], "params": {"a": "b"}}), Edit),
        (json!({"action": "stop", "job": "j"}), Control),
        (json!({"action": "pause", "job": null}), Control),
        (json!({"action": "resume", "job": null}), Control),
        (json!({"action": "cancel", "job": "j"}), Control),
        (json!({"action": "verify", "job": "j", "repair": true}), Control),
        (json!({"action": "retire", "job": "j"}), Edit),
        (rejects("list_rejects"), View),
        (rejects("retry_rejects"), Control),
        (rejects("skip_rejects"), Control),
        (json!({"action": "list_deliveries", "job": "j", "since": TIME, "after": "1+2"}), View),
        (json!({"action": "list_keys", "job": "j"}), Control),
        (json!({"action": "lookup", "job": "j", "table": null, "key": ["7"]}), Control),
        (
            json!({"action": "browse", "job": "j", "table": "t", "from": ["7"], "to": [], "after": "a", "limit": 5}),
            Control,
        ),
        (json!({"action": "list_tables", "connection": "c"}), Edit),
        (json!({"action": "describe_table", "connection": "c", "table": "t"}), Edit),
        (json!({"action": "read_job", "job": "j", "version": 2}), Edit),
        (json!({"action": "check_job", "job": "j", "toml": "#"}), Edit),
        (json!({"action": "preview_job", "job": "j", "toml": "#", "rows": 5}), Edit),
        (json!({"action": "deploy_job", "job": "j", "toml": "#", "replaces": "ab"}), Edit),
        (json!({"action": "remove_job", "job": "j"}), Edit),
    ] {
        assert_pinned::<Command>(&json!({"id": 1, "by": "ann", "expires": TIME, "action": action}));
        assert_eq!(serde_json::from_value::<Action>(action).unwrap().needs(), needs);
    }
}

#[test]
fn answers_are_pinned() {
    let columns = json!([{"name": "id", "data_type": "integer"}]);
    let reject = json!({
        "id": 1, "inbox": "dw", "time": TIME, "origin": "a", "job": "j", "table": "t", "column": null, "cause": "c",
        "stops_job": true
    });
    let delivery = json!({
        "time": TIME, "direction": "sent", "from": "a", "to": "hq:dw", "job": "j", "run": 7, "name": "t", "rows": 3,
        "bytes": 4, "blake3": "ab"
    });
    let unit = json!({"table": "t", "key": ["7"], "found": "live", "at": "a", "document": "{}", "hidden": ["t.c"]});
    let unsearched = json!({"place": "archive", "problem": {"cause": "a", "remedy": "b"}});
    let answers = [
        json!({"answer": "invalid", "problem": {"cause": "a", "remedy": "b"}}),
        json!({"answer": "keys", "tables": [{"table": "t", "key": columns}]}),
        json!({"answer": "units", "units": [unit], "next": "a", "unsearched": [unsearched]}),
        json!({"answer": "failed", "problem": {"cause": "a", "remedy": "b"}}),
        json!({"answer": "done", "summary": "s"}),
        json!({"answer": "verified", "results": [verification()]}),
        json!({"answer": "rejects", "rejects": [reject], "total": 9}),
        json!({"answer": "deliveries", "deliveries": [delivery], "next": null}),
        json!({"answer": "tables", "tables": ["t"]}),
        json!({"answer": "table", "columns": columns, "key": ["id"]}),
        json!({"answer": "job", "toml": "#", "hash": "ab", "versions": [{"number": 1, "time": TIME, "by": "ann"}]}),
        json!({"answer": "checked", "flaws": [{"line": 3, "message": "m"}], "next_runs": [TIME]}),
        json!({"answer": "preview", "stages": [{"table": "t", "step": "source", "columns": columns, "rows": [[null]]}]}),
    ];
    answers.iter().for_each(assert_pinned::<Answer>);
}

#[test]
fn a_later_versions_kinds_are_unknown_and_its_fields_are_skipped() {
    let event = |json| serde_json::from_value::<Event>(json).unwrap();
    assert_eq!(event(json!({"event": "weather", "wind": [3]})), Event::Unknown);
    let answer = event(json!({"event": "answer", "command": 1, "answer": {"answer": "maybe", "odds": 0.5}}));
    assert_eq!(answer, Event::Answer { command: 1, answer: Answer::Unknown });
    let later = event(with(with(with(run(), "event", "run"), "state", "airborne"), "height", "3"));
    assert!(matches!(later, Event::Run(run) if run.state == State::Unknown && run.id == 7));

    let action = |action| {
        let command = json!({"id": 1, "by": "ann", "expires": TIME, "action": action, "urgency": 9});
        serde_json::from_value::<Command>(command).unwrap().action
    };
    assert_eq!(action(json!({"action": "dance", "job": "j"})), Action::Unknown);
    assert_eq!(action(json!({"action": "pause", "until": TIME})), Action::Pause { job: None });
    assert_eq!(Action::Unknown.needs(), Permission::Edit);
}

proptest! {
    #[test]
    fn any_text_survives_the_journey(text: String, id: u64) {
        let event = Event::Answer { command: id, answer: Answer::Done { summary: text } };
        prop_assert_eq!(serde_json::from_slice::<Event>(&serde_json::to_vec(&event).unwrap()).unwrap(), event);
    }
}

#[test]
fn what_tells_of_one_way_paths_is_pinned() {
    let problem = json!({"cause": "a", "remedy": "b"});
    assert_pinned::<Gap>(
        &json!({"origin": "a", "job": "j", "inbox": "i", "missing": 1, "from": 2, "waiting": 3, "problem": problem}),
    );
    assert_pinned::<Unconfirmed>(&json!({"job": "j", "to": "hq:i", "packets": 3, "kept_from": 1, "kept_bytes": 2}));
    assert_pinned::<Link>(&json!({
        "neighbour": "dmz", "up": true, "since": null, "problem": null, "sent": 1, "received": 0,
        "is_folder": true, "direction": "out",
    }));
    assert_pinned::<State>(&json!("sent"));
}

#[test]
fn a_permission_from_a_later_version_does_not_cost_the_heartbeat() {
    for (name, read) in [("edit", Permission::Edit), ("view", Permission::View), ("later", Permission::View)] {
        let mut heartbeat = serde_json::to_value(Heartbeat::default()).unwrap();
        heartbeat["monitor_may"] = name.into();
        assert_eq!(serde_json::from_value::<Heartbeat>(heartbeat).unwrap().monitor_may, read);
    }
}
