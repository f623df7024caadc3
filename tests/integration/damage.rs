//! Rows that cannot be read, pages that are lost, and files that are removed while the gateway runs.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use crate::support::*;

fn told(routes: Value) -> Rig {
    Rig::configured(routes, json!({"notify_failures": format!("telegram:{COLLEAGUE}")}))
}

fn damage(rig: &Rig, sql: &str) {
    if rig.is_on_postgres() {
        let counted = format!("WITH changed AS ({sql} RETURNING 1) SELECT count(*) FROM changed");
        return assert_eq!(rig.count_in_ledger(&counted), 1, "{sql}");
    }
    let db = rig.database("ledger.db");
    db.pragma_update(None, "foreign_keys", false).unwrap();
    assert_eq!(db.execute(sql, []).unwrap(), 1, "{sql}");
}

/// Makes a stopped gateway with unsent messages. Their texts and ids are `alert-0`, `alert-1` and so on.
fn with_waiting_alerts(count: usize) -> Rig {
    let rig = told(json!({"r": direct(json!({"direct_wait_seconds": 0}))})).started();
    let gate = rig.telegram.fault.hold();
    for n in 0..count {
        rig.post_as(&format!("alert-{n}"), "r", &format!("alert-{n}"));
    }
    rig.kill();
    gate.open();
    rig
}

pub fn zero_a_page_of(rig: &Rig, table: &str) {
    let db = rig.database("ledger.db");
    db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let sql =
        "SELECT pageno FROM dbstat WHERE name = ?1 AND pagetype = 'leaf' ORDER BY path LIMIT 1 OFFSET 1";
    let page: u64 = db.query_row(sql, [table], |row| row.get(0)).unwrap();
    let page_bytes: u64 = db.pragma_query_value(None, "page_size", |row| row.get(0)).unwrap();
    drop(db);
    let file = File::options().write(true).open(rig.path("ledger.db")).unwrap();
    file.write_all_at(&vec![0; page_bytes as usize], (page - 1) * page_bytes).unwrap();
}

#[test]
fn a_message_that_cannot_be_read_dies_alone_and_can_be_replayed() {
    for sql in [
        "UPDATE messages SET json = '{not json' WHERE id = 2",
        "UPDATE messages SET json = CAST(x'ff' AS TEXT) WHERE id = 2",
        "UPDATE messages SET mirror = 'unknown' WHERE id = 2",
        "UPDATE outbox SET class = 'unknown' WHERE message = 2",
        "UPDATE outbox SET profile = 'Not A Name' WHERE message = 2",
        "UPDATE outbox SET sent_bytes = -1 WHERE message = 2",
    ] {
        let rig = with_waiting_alerts(3);
        damage(&rig, sql);
        rig.start();
        rig.arrives("alert-2");
        assert_has(
            &rig.reaches("alert-1", "dead")["last_step"].to_string(),
            &["row 2 of the table messages"],
        );
        assert_eq!(rig.arrives("ev_2 is a dead letter").chat, COLLEAGUE, "{sql}");
        assert_has(&rig.hermes(&["deliveries", "list", "--search", "nowhere"]), &["No events"]);
        rig.hermes(&["deliveries", "replay", "alert-1"]);
        rig.arrives("alert-1");
    }
}

#[test]
fn a_run_that_cannot_be_read_dies_alone_and_can_be_replayed() {
    for sql in [
        "UPDATE jobs SET json = '{}' WHERE event = 1",
        "DELETE FROM jobs WHERE event = 1",
        "UPDATE runs SET trail = 'x' WHERE event = 1",
        "UPDATE runs SET queue = 'x' WHERE event = 1",
    ] {
        let rig = told(json!({"r": agent(json!({}))})).started();
        let gate = rig.model.fault.hold();
        for mark in ["bad", "good"] {
            rig.post_as(mark, "r", &format!("ask-{mark}"));
        }
        rig.kill();
        gate.open();
        damage(&rig, sql);
        rig.start();
        rig.arrives("seen-good");
        rig.reaches("bad", "dead");
        rig.hermes(&["deliveries", "replay", "bad"]);
        rig.arrives("seen-bad");
    }
}

#[test]
fn a_member_that_cannot_be_read_holds_up_neither_its_group_nor_another() {
    for sql in ["UPDATE held SET json = '[' WHERE event = 1", "UPDATE events SET kind = 'x' WHERE id = 1"] {
        let rig =
            told(json!({"r": direct(json!({"coalesce": {"key": "key", "window_seconds": 600}}))})).started();
        for (key, text) in [("a", "bad"), ("a", "same group"), ("b", "other group")] {
            rig.post_with("r", &[("X-GitHub-Delivery", text)], &json!({"key": key, "text": text}));
        }
        rig.stop();
        damage(&rig, sql);
        damage(&rig, "UPDATE bundles SET due_at = 0 WHERE id = 1");
        damage(&rig, "UPDATE bundles SET due_at = 9000000000000000000 WHERE id = 2");
        rig.start();
        rig.arrives("same group");
        rig.arrives("other group");
        let dead = rig.hermes_json(&["deliveries", "list", "--state", "dead"]);
        assert_has(&dead[0]["last_step"].to_string(), &["table held"]);
    }
}

#[test]
fn an_update_notifies_if_its_thread_or_the_end_before_it_is_lost() {
    let threaded = json!({"thread_key": "{route}", "on_update": "edit", "thread_ends_on": ["resolved"], "direct_wait_seconds": 0});
    for sql in [
        "UPDATE messages SET json = 'x' WHERE event = 2",
        "UPDATE threads SET message_id = CAST(x'ff' AS TEXT)",
        "",
    ] {
        let rig = Rig::serving(json!({"r": direct(threaded.clone())}));
        rig.post_as("first", "r", "fired once");
        rig.reaches("first", "delivered");
        rig.telegram.fault.always(refusal(502, "Bad Gateway", Value::Null));
        rig.post_with("r", &[("X-GitHub-Event", "resolved")], &json!({"text": "over"}));
        if sql.is_empty() {
            rig.hermes(&["deliveries", "drop", "ev_2"]);
        } else {
            rig.stop();
            damage(&rig, sql);
            rig.start();
        }
        rig.telegram.fault.clear();
        rig.post("r", "fired twice");
        rig.arrives("fired twice");
        assert_eq!(rig.telegram.texts("fired"), ["fired once", "fired twice"], "{sql}");
    }
}

#[test]
fn on_sqlite_a_backup_holds_what_a_removed_log_held() {
    let rig = Rig::serving(json!({"r": direct(json!({}))}));
    (0..3).for_each(|_| drop(rig.post("r", "x")));
    ["ledger.db-wal", "ledger.db-shm"].iter().for_each(|name| fs::remove_file(rig.path(name)).unwrap());
    rig.hermes(&["backup", "copy"]);
    let count =
        rig.database("../copy/ledger.db").query_row("SELECT count(*) FROM events", [], |row| row.get(0));
    assert_eq!(count, Ok(3));
}

#[test]
fn an_entry_that_cannot_be_read_or_written_stops_no_answer() {
    let rig = told(json!({"r": direct(json!({"mirror_to_session": true}))})).started();
    rig.ask("hello");
    damage(&rig, "INSERT INTO owed (profile, json) VALUES ('default', 'what it held')");
    rig.change_sessions(if rig.is_on_postgres() {
        "ALTER TABLE gw_turns ADD CHECK (text NOT LIKE '%poison%')"
    } else {
        "CREATE TRIGGER refuse BEFORE INSERT ON gw_turns WHEN new.text LIKE '%poison%' BEGIN SELECT raise(ABORT, 'no'); END"
    });
    rig.post_as("d-1", "r", "poison");
    rig.post("r", "a good mirror");
    assert_has(&rig.ask("later"), &["ask-hello", "a good mirror"]);
    let dead = rig.hermes_json(&["deliveries", "list", "--state", "dead"]);
    assert_eq!(dead.as_array().unwrap().len(), 2);
    assert_eq!(rig.reaches(dead[1]["id"].as_str().unwrap(), "dead")["payload"]["row"], "what it held");
    assert_eq!(rig.reaches("d-1", "delivered")["mirror"]["outcome"], "failed");

    rig.change_sessions("UPDATE gw_turns SET kind = 'unknown' WHERE kind = 'mirror'");
    assert_has(&rig.ask("last"), &["ask-hello"]);
}

#[test]
fn a_reply_to_a_message_that_cannot_be_read_is_answered() {
    let rig = Rig::serving(json!({"r": direct(json!({}))}));
    rig.post("r", "alert");
    damage(&rig, "UPDATE messages SET json = 'x'");
    let replied = json!({"reply_to_message": {"message_id": rig.arrives("alert").id, "text": "alert"}});
    assert_has(&rig.ask_in(BOT, ME, ME, "reply", replied), &["ask-reply"]);
}

#[test]
fn on_sqlite_a_lost_page_of_messages_costs_only_those_messages_and_shows() {
    let rig = with_waiting_alerts(120);
    zero_a_page_of(&rig, "messages");
    rig.start();
    rig.arrives("alert-119");
    let dead = rig.hermes_json(&["deliveries", "list", "--state", "dead", "--limit", "0"]);
    assert!(dead.as_array().unwrap().len() > 1);
    assert_eq!((rig.problems(), rig.metric("ledger_damaged")), (vec!["ledger_damaged".to_owned()], 1.0));
    rig.stop();
    rig.start();
    wait_until("a restart has not hidden it", || rig.problems() == ["ledger_damaged"]);
    assert_eq!(rig.telegram.texts("has recovered"), [""; 0]);
    rig.hermes(&["deliveries", "replay", "--dead"]);
    for n in 0..120 {
        wait_until("each arrives", || {
            rig.telegram.texts("alert-").iter().any(|it| it.ends_with(&format!("alert-{n}")))
        });
    }
}

#[test]
fn on_sqlite_damage_that_cannot_be_set_aside_gives_503_and_no_green_status() {
    let rig = with_waiting_alerts(300);
    zero_a_page_of(&rig, "outbox");
    rig.start();
    wait_until("it is not ready", || rig.get(&rig.admin_url("/ready")).status == 503);
    assert_eq!(rig.post("r", "would never be sent").status, 503);
    assert_has(&rig.refused(&["gateway", "status"]), &["damaged"]);
}

#[test]
fn on_sqlite_a_removed_write_ahead_log_loses_nothing_that_was_acknowledged() {
    for removed in [&["-wal"][..], &["-shm"], &["-wal", "-shm"]] {
        let rig = Rig::serving(json!({"r": direct(json!({"mirror_to_session": true}))}));
        rig.ask("hello");
        rig.post_as("before", "r", "before the removal");
        rig.logs("Mirrored into");
        for database in ["ledger.db", "state.db"] {
            removed
                .iter()
                .for_each(|ending| fs::remove_file(rig.path(&format!("{database}{ending}"))).unwrap());
        }
        assert_eq!(rig.post_as("after", "r", "after the removal").status, 200);
        wait_until("it is mirrored", || rig.log().matches("Mirrored into").count() == 2);
        rig.kill();
        rig.start();
        for id in ["before", "after"] {
            assert_eq!(rig.post_as(id, "r", "again").body["status"], "duplicate", "{removed:?}");
        }
        assert_has(&rig.ask("later"), &["ask-hello", "before the removal", "after the removal"]);
    }
}

#[test]
fn on_sqlite_mirrors_go_into_a_new_state_db_once_it_is_removed() {
    for removed in [&["state.db"][..], &["state.db", "state.db-wal", "state.db-shm"]] {
        let rig = Rig::serving(json!({"r": direct(json!({"mirror_to_session": true}))}));
        rig.ask("hello");
        removed.iter().for_each(|name| fs::remove_file(rig.path(name)).unwrap());
        rig.post("r", "after the removal");
        rig.logs("Mirrored into");
        rig.kill();
        rig.start();
        assert_has(&rig.ask("later"), &["after the removal"]);
    }
}
