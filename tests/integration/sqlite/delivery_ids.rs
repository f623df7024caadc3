//! The list of delivery ids is made from old events, and trouble with those must not keep new ones out.

use crate::damage::zero_a_page_of;
use crate::support::*;

/// Ids are listed 2,048 at a time, so a ledger with this many events is about to list them.
const NEARLY_DUE: usize = 2045;

/// Makes a stopped gateway whose first event has the id `first`.
fn with_finished_events(count: usize) -> Rig {
    let rig = Rig::serving(json!({"r": direct(json!({}))}));
    rig.post_as("first", "r", "first");
    rig.stop();
    add_finished_events(&rig, count - 1);
    rig
}

fn add_finished_events(rig: &Rig, count: usize) {
    let sql = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
        INSERT INTO events (kind, profile, route, delivery_id, event_type, state, received_at, finished_at)
        SELECT kind, profile, route, hex(randomblob(16)), event_type, state, received_at, finished_at
        FROM numbers, events WHERE id = 1";
    rig.database("ledger.db").execute(sql, [count]).unwrap();
}

/// Posts enough events for a listing, and then each of them again, also after a restart.
fn assert_takes_each_event_once(rig: &Rig) {
    let assert_all = |status: &str| {
        for number in 0..8 {
            assert_eq!(rig.post_as(&format!("new-{number}"), "r", "new").body["status"], status, "{number}");
        }
        assert_eq!(rig.post_as("first", "r", "first").body["status"], "duplicate");
    };
    rig.start();
    assert_all("delivered");
    assert_all("duplicate");
    rig.kill();
    rig.start();
    assert_all("duplicate");
}

#[test]
fn a_lost_page_of_finished_events_keeps_no_event_out() {
    let rig = with_finished_events(NEARLY_DUE);
    zero_a_page_of(&rig, "events");
    assert_takes_each_event_once(&rig);
    assert_has(&rig.log(), &["are not recognized as duplicates", "malformed"]);
}

#[test]
fn a_lost_page_of_the_list_keeps_no_other_id_out() {
    let rig = with_finished_events(2048);
    rig.start();
    rig.post_as("lists them", "r", "text");
    rig.stop();
    add_finished_events(&rig, NEARLY_DUE - 1);
    zero_a_page_of(&rig, "delivery_ids");
    assert_takes_each_event_once(&rig);
}

#[test]
fn an_id_that_is_not_text_keeps_no_event_out() {
    let rig = with_finished_events(NEARLY_DUE);
    let set_type = |from: &str, to: &str| {
        let db = rig.database("ledger.db");
        db.pragma_update(None, "writable_schema", true).unwrap();
        let sql = "UPDATE sqlite_schema SET sql = replace(sql, ?1, ?2) WHERE name = 'events'";
        db.execute(sql, [from, to]).unwrap();
    };
    set_type("delivery_id TEXT", "delivery_id ANY");
    rig.database("ledger.db").execute("UPDATE events SET delivery_id = x'ff' WHERE id = 7", []).unwrap();
    set_type("delivery_id ANY", "delivery_id TEXT");
    assert_takes_each_event_once(&rig);
}

#[test]
fn a_ledger_that_has_lost_its_place_in_the_list_finds_it_again() {
    let rig = with_finished_events(NEARLY_DUE);
    rig.database("ledger.db").execute("DELETE FROM last_listed_event", []).unwrap();
    assert_takes_each_event_once(&rig);
}
