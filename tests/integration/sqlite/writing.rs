//! Tests how much an event writes, since small machines run on SD cards.

use crate::support::*;

const EVENTS: u64 = 20;
const MOST_PAGES_PER_EVENT: u64 = 30;

/// Each event here has commits of its own, which is the worst case.
fn logged_bytes_per_event(rig: &Rig) -> u64 {
    let logged = || rig.path("ledger.db-wal").metadata().unwrap().len();
    rig.database("ledger.db").execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    for number in 0..EVENTS {
        rig.post_as(&format!("{:032x}", fastrand::u128(..)), "r", &format!("event {number}"));
    }
    logged() / EVENTS
}

#[test]
fn an_event_alone_writes_a_few_dozen_pages() {
    let rig = Rig::serving(json!({"r": direct(json!({}))}));
    let pages = logged_bytes_per_event(&rig) / 4096;
    assert!((1..=MOST_PAGES_PER_EVENT).contains(&pages), "{pages}");
}

/// The statements are those that docs/deployment.md gives for an SD card.
#[test]
fn a_ledger_with_small_pages_writes_less_than_half_and_keeps_them_through_a_restore() {
    let rig = Rig::serving(json!({"r": direct(json!({}))}));
    let with_usual_pages = logged_bytes_per_event(&rig);
    rig.stop();
    let shrink = "PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM";
    rig.database("ledger.db").execute_batch(shrink).unwrap();
    rig.hermes(&["backup", "copy"]);
    rig.hermes(&["restore", "copy"]);
    rig.start();
    let bytes = logged_bytes_per_event(&rig);
    assert!(bytes < with_usual_pages / 2, "{bytes} and {with_usual_pages}");
    let events: u64 =
        rig.database("ledger.db").query_row("SELECT count(*) FROM events", [], |row| row.get(0)).unwrap();
    assert_eq!(events, 2 * EVENTS);
}

#[test]
fn pruning_gives_the_space_of_large_events_back() {
    let rig = Rig::serving(json!({"r": direct(json!({"prompt": "large"}))}));
    for number in 0..EVENTS {
        let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(300_000).collect();
        rig.post_as(&number.to_string(), "r", &noise);
    }
    rig.stop();
    let number =
        |sql: &str| rig.database("ledger.db").query_row(sql, [], |row| row.get::<_, u64>(0)).unwrap();
    let file_bytes = || number("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size");
    assert!(file_bytes() > 6_000_000);
    rig.database("ledger.db").execute("UPDATE events SET finished_at = 1", []).unwrap();
    rig.start();
    wait_until("the events are pruned", || number("SELECT count(*) FROM events") == 0);
    assert!(file_bytes() < 1_000_000, "{}", file_bytes());
}
