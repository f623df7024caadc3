//! Databases that are locked, full, damaged, too new, or restored.

use std::fs;

use crate::alerts::{alerting, fire};
use crate::support::*;

fn mirrored() -> Value {
    json!({"r": direct(json!({"mirror_to_session": true}))})
}

#[test]
fn on_sqlite_a_locked_state_db_stops_no_delivery_and_the_mirror_is_made_up_after_a_kill() {
    let rig = Rig::serving(mirrored());
    rig.ask("hello");
    let lock = rig.database("state.db");
    lock.execute_batch("BEGIN EXCLUSIVE").unwrap();
    assert_eq!(rig.post_as("d-1", "r", "while locked").status, 200);
    assert_has(&rig.hermes(&["deliveries", "show", "d-1"]), &["owed"]);
    rig.kill();
    drop(lock);
    rig.start();
    assert_eq!(rig.ask("later").matches("while locked").count(), 1);
}

#[test]
fn on_sqlite_a_corrupt_state_db_is_kept_whole_and_mirrors_go_on() {
    let rig = Rig::serving(mirrored());
    rig.ask("hello");
    rig.stop();
    let garbage = "not a database ".repeat(500);
    rig.write("state.db", &garbage);
    ["state.db-wal", "state.db-shm"].iter().for_each(|name| drop(fs::remove_file(rig.path(name))));
    rig.start();
    assert_eq!(rig.post("r", "still here").status, 200);
    assert_has(&rig.ask("later"), &["still here"]);
    let names =
        rig.path("").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(
        names
            .filter(|name| name.starts_with("state.db.corrupt-"))
            .map(|name| rig.read(&name))
            .collect::<Vec<_>>(),
        [garbage]
    );
}

#[test]
fn on_sqlite_a_locked_ledger_gives_503_and_recovers() {
    let rig = Rig::serving(mirrored());
    let lock = rig.database("ledger.db");
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    let refused = rig.post_as("d-1", "r", "x");
    assert!(refused.status == 503 && refused.retry_after.is_some());
    drop(lock);
    assert_eq!((rig.post_as("d-1", "r", "x").status, rig.telegram.sent_count()), (200, 1));
}

#[test]
#[cfg(target_os = "linux")]
fn on_sqlite_a_file_size_limit_gives_503_and_nothing_accepted_is_lost() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
    let rig =
        Rig::serving(json!({"r": direct(json!({"mirror_to_session": true, "direct_wait_seconds": 0}))}));
    rig.ask("hello");
    let usual = getrlimit(Resource::Fsize);
    prlimit(Some(rig.pid()), Resource::Fsize, Rlimit { current: Some(1 << 20), ..usual }).unwrap();
    let post = |n: usize| {
        rig.post_with("r", &[], &json!({"text": format!("alert-{n:03}"), "pad": noise(100_000)})).status
    };
    let statuses: Vec<_> = (0..40).map(post).collect();
    assert!(
        statuses[0] == 202
            && statuses[39] == 503
            && statuses.iter().all(|status| [202, 503].contains(status)),
        "{statuses:?}"
    );

    prlimit(Some(rig.pid()), Resource::Fsize, usual).unwrap();
    assert_eq!(post(40), 202);
    rig.arrives("alert-040");
    let accepted: Vec<_> =
        (0..=40).filter(|n| statuses.get(*n) != Some(&503)).map(|n| format!("alert-{n:03}")).collect();
    assert_eq!(rig.telegram.texts("alert-"), accepted);
    wait_until("every mirror is written", || {
        rig.hermes_json(&["sessions", "list"])[0]["mirrors"] == accepted.len()
    });
}

#[test]
fn on_sqlite_a_file_from_a_newer_release_is_refused_untouched() {
    for (name, upgrade) in
        [("ledger.db", "PRAGMA user_version = 99"), ("state.db", "UPDATE gw_schema_version SET version = 99")]
    {
        let rig = Rig::serving(mirrored());
        rig.ask("hello");
        rig.stop();
        rig.database(name).execute_batch(upgrade).unwrap();
        let before = fs::read(rig.path(name)).unwrap();
        assert_has(&rig.refused(&["gateway", "run"]), &[name, "newer hermes"]);
        assert!(fs::read(rig.path(name)).unwrap() == before, "{name} was changed");
    }
}

#[test]
fn the_size_cap_removes_finished_events_and_never_waiting_ones() {
    let routes = json!({"r": direct(json!({})), "stuck": direct(json!({"deliver_extra": {"chat_id": GROUP}, "direct_wait_seconds": 0}))});
    let rig = Rig::configured(routes, json!({"retention": {"max_ledger_mb": 1}})).started();
    rig.telegram.fault.set(|request| {
        (request["chat_id"] == GROUP).then(|| refusal(429, "later", json!({"retry_after": 3600})))
    });
    rig.post_as("oldest", "stuck", "x");
    (0..100).for_each(|_| {
        assert_eq!(rig.post_with("r", &[], &json!({"text": "x", "pad": noise(50_000)})).status, 200)
    });
    assert!(rig.hermes_json(&["deliveries", "list", "--limit", "0"]).as_array().unwrap().len() < 30);
    assert_eq!(rig.hermes_json(&["deliveries", "show", "oldest"])["state"], "sending");
}

/// Follows the steps in docs/operating.md.
#[test]
fn on_sqlite_a_backup_of_a_running_gateway_restores_history_duplicates_and_waiting_work() {
    let routes = merged(mirrored(), json!({"slow": agent(json!({}))}));
    let rig = Rig::configured(routes, json!({})).with_work_profile().started();
    rig.ask("hello");
    rig.ask_in(WORK_BOT, ME, ME, "work1", json!({}));
    rig.post_as("d-1", "r", "before the backup");
    let gate = rig.model.fault.hold();
    rig.post("slow", "ask-waiting");
    gate.wait_for(1);
    rig.hermes(&["backup", "copy"]);
    assert_has(&rig.refused(&["backup", "copy"]), &["holds files already"]);
    rig.post_as("d-2", "r", "after the backup");
    assert_has(&rig.refused(&["restore", "copy"]), &["Stop it first"]);
    rig.kill();
    gate.open();

    fs::remove_dir_all(rig.path("profiles")).unwrap();
    assert_has(&rig.hermes(&["restore", "copy"]), &["Those they replace"]);
    assert_has(&rig.refused(&["deliveries", "show", "d-2"]), &["no event"]);
    rig.start();
    assert_has(&rig.arrives("seen-waiting").text, &["may be a duplicate"]);
    assert_eq!(rig.post_as("d-1", "r", "again").body["status"], "duplicate");
    assert_eq!(rig.ask("later").matches("before the backup").count(), 1);
    assert_has(&rig.ask_in(WORK_BOT, ME, ME, "work2", json!({})), &["ask-work1"]);
    assert_lacks(&rig.log(), &["was removed"]);
}

#[test]
fn on_sqlite_a_backup_moves_to_an_empty_home() {
    let old = Rig::serving(json!({"r": direct(json!({}))}));
    let new = Rig::bare();
    let long_id = "d".repeat(201);
    old.post_as(&long_id, "r", "x");
    old.hermes(&["backup", "copy"]);
    assert_lacks(&new.hermes(&["restore", old.path("../copy").to_str().unwrap()]), &["replace"]);
    assert_eq!(new.hermes_json(&["deliveries", "show", &long_id])["state"], "delivered");
}

#[test]
fn on_sqlite_restoring_sessions_alone_keeps_events_that_came_after_the_backup() {
    let rig = Rig::serving(json!({"r": direct(json!({"direct_wait_seconds": 0}))}));
    rig.ask("hello");
    rig.stop();
    rig.hermes(&["backup", "copy"]);
    rig.start();
    rig.telegram.fault.always(refusal(502, "Bad Gateway", Value::Null));
    rig.post("r", "late");
    rig.stop();
    rig.telegram.fault.clear();
    rig.write("state.db", "ruined");

    assert_has(&rig.refused(&["backup", "second"]), &["incomplete", "state.db"]);
    assert!(rig.path("../second/.env").exists() && !rig.path("../second/state.db").exists());
    rig.hermes(&["restore", "copy", "--sessions-only"]);
    rig.start();
    rig.arrives("late");
    assert_has(&rig.ask("again"), &["ask-hello"]);
}

#[test]
fn a_delivery_id_outlives_an_event_that_the_size_cap_removed() {
    let routes =
        json!({"r": direct(json!({})), "dead": direct(json!({"deliver_extra": {"chat_id": "{none}"}}))});
    let rig = Rig::configured(routes, json!({"retention": {"max_ledger_mb": 1}})).started();
    rig.post_as("d-1", "r", "once");
    (0..15).for_each(|_| assert_eq!(rig.post("dead", &noise(100_000)).status, 422));
    assert_has(&rig.refused(&["deliveries", "show", "d-1"]), &["no event"]);
    assert_eq!(rig.post_as("d-1", "r", "twice").body["status"], "duplicate");
}

#[test]
fn on_sqlite_a_gateway_starts_on_a_locked_ledger_after_a_crash_and_reports_the_refusals() {
    let rig =
        Rig::configured(json!({"r": agent(json!({}))}), json!({"notify_failures": "telegram"})).started();
    let gate = rig.model.fault.hold();
    rig.post("r", "ask-interrupted");
    gate.wait_for(1);
    rig.kill();
    gate.open();
    let holder = rig.database("ledger.db");
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    rig.start();
    assert_eq!(rig.post("r", "ask-refused").status, 503);
    drop(holder);
    rig.arrives("seen-interrupted");
    rig.post("r", "ask-later");
    rig.arrives("1 requests got 503");
}

#[test]
fn on_sqlite_a_refused_resolve_that_the_route_would_not_post_is_reported_too() {
    let route = alerting(json!({"filters": [{"field": "status", "equals": "firing"}]}));
    let rig = Rig::configured(json!({"r": route}), json!({"notify_failures": "telegram"})).started();
    let holder = rig.database("ledger.db");
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(rig.post_with("r", &[], &json!({"name": "Disk", "status": "resolved"})).status, 503);
    drop(holder);
    fire(&rig, "Later");
    rig.arrives("1 requests got 503");
}

#[test]
fn on_sqlite_a_ledger_that_was_moved_away_accepts_nothing() {
    let rig = Rig::serving(json!({"r": direct(json!({}))}));
    fs::rename(rig.path("ledger.db"), rig.path("aside")).unwrap();
    assert_eq!(rig.post("r", "refused").status, 503);
    fs::rename(rig.path("aside"), rig.path("ledger.db")).unwrap();
    assert_eq!(rig.post("r", "taken").status, 200);
}

#[test]
fn on_sqlite_a_large_payload_is_stored_small_and_comes_back_whole() {
    let routes = |prompt| json!({"r": direct(json!({"prompt": prompt, "deliver": ["telegram", "local"]}))});
    let rig = Rig::serving(routes("{text}"));
    let payload =
        json!({"text": "first", "log": "a line, ünïcode\n".repeat(20_000), "unread": {"n": "needle"}});
    rig.post_with("r", &[("X-GitHub-Delivery", "large")], &payload);
    let stored: Vec<_> =
        rig.hermes_json(&["deliveries", "list", "--search", "NEEDLE"]).as_array().unwrap().clone();
    assert_eq!(stored.len(), 2);
    for event in stored {
        assert_eq!(
            rig.hermes_json(&["deliveries", "show", event["id"].as_str().unwrap()])["payload"],
            payload
        );
    }
    let sql = "SELECT max(length(json) + length(lz4)) FROM payloads";
    assert!(rig.database("ledger.db").query_row(sql, [], |row| row.get::<_, u32>(0)).unwrap() < 20_000);

    rig.change_settings(json!({"platforms": {"webhook": {"routes": routes("now {unread.n}")}}}));
    rig.post("r", "reads the new route");
    rig.hermes(&["deliveries", "replay", "large", "--rerun"]);
    rig.arrives("now needle");

    let damage = "UPDATE payloads SET lz4 = substr(lz4, 1, 99) WHERE event = 1";
    rig.database("ledger.db").execute(damage, []).unwrap();
    assert_has(&rig.hermes(&["deliveries", "list", "--search", "ünïcode"]), &["ev_2"]);
    assert_has(&rig.refused(&["deliveries", "show", "ev_1", "--json"]), &["payload of ev_1 is damaged"]);
}

#[test]
fn on_sqlite_a_dead_letter_that_was_rolled_back_is_not_logged() {
    let route = direct(json!({"deliver_extra": {"chat_id": "{chat}"}}));
    let rig = Rig::configured(json!({"r": route}), json!({"notify_failures": "telegram"})).started();
    let ledger = rig.database("ledger.db");
    ledger
        .execute_batch("CREATE TRIGGER broken BEFORE INSERT ON troubles BEGIN SELECT RAISE(ABORT, 'no'); END")
        .unwrap();
    assert_eq!(rig.post("r", "refused").status, 503);
    ledger.execute_batch("DROP TRIGGER broken").unwrap();
    rig.post("r", "stored");
    rig.stop();
    assert_eq!(rig.log().matches("Dead letter:").count(), 1);
}

#[test]
fn on_sqlite_mirrors_that_cannot_be_pruned_are_logged() {
    let route = direct(json!({"mirror_to_session": true}));
    let rig = Rig::serving(json!({"r": route}));
    rig.ask("first");
    rig.post("r", "old");
    rig.logs("Mirrored into");
    rig.stop();
    let break_pruning = "UPDATE gw_turns SET at = 0;
        CREATE TRIGGER broken BEFORE DELETE ON gw_turns BEGIN SELECT RAISE(ABORT, 'no'); END";
    rig.database("state.db").execute_batch(break_pruning).unwrap();
    rig.start();
    rig.logs("Old mirrors cannot be removed");
}
