//! Takes every table from SQLite to PostgreSQL and back.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use rusqlite::types::Value as Cell;
use rusqlite::{Connection, params_from_iter};

use super::{exported, number, routes};
use crate::support::*;

const DATABASES: [&str; 3] = ["ledger.db", "state.db", "profiles/work/state.db"];
const DOCUMENTS: [&str; 3] =
    ["webhook_subscriptions.json", "cron/jobs.json", "profiles/work/pairing/telegram-approved.json"];

/// The list of delivery ids is left out, since an export makes it anew from the events.
fn tables(db: &Connection) -> Vec<String> {
    let sql = "SELECT name FROM pragma_table_list
        WHERE type = 'table' AND name NOT LIKE 'sqlite%'
            AND name NOT IN ('gw_schema_version', 'delivery_ids', 'last_listed_event')";
    db.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// Replaces each table's rows with one that has a value in every column. Every id is 1, and so is every reference.
fn fill_every_table(db: &Connection) {
    db.execute_batch("PRAGMA foreign_keys = OFF").unwrap();
    for table in tables(db) {
        let sql = r#"SELECT name, type, name IN (SELECT "from" FROM pragma_foreign_key_list(?1)) OR pk
            FROM pragma_table_info(?1)"#;
        let cell = |row: &rusqlite::Row| {
            let name: String = row.get(0)?;
            Ok(match row.get::<_, String>(1)?.as_str() {
                "INTEGER" => Cell::Integer(1),
                "BLOB" if name == "lz4" => Cell::Null,
                "BLOB" => Cell::Blob(vec![0, 255]),
                _ if row.get(2)? => Cell::Text("key\0".into()),
                _ => Cell::Text(format!("{table} {name} \0 \u{FFFF}0 \"é\\")),
            })
        };
        let cells: Vec<_> =
            db.prepare(sql).unwrap().query_map([&table], cell).unwrap().map(Result::unwrap).collect();
        db.execute(&format!("DELETE FROM {table}"), []).unwrap();
        let marks = vec!["?"; cells.len()].join(", ");
        db.execute(&format!("INSERT INTO {table} VALUES ({marks})"), params_from_iter(cells)).unwrap();
    }
}

fn contents(rig: &Rig) -> BTreeMap<String, Vec<Vec<Cell>>> {
    let mut contents = BTreeMap::new();
    for file in DATABASES {
        let db = rig.database(file);
        for table in tables(&db) {
            let mut statement = db.prepare(&format!("SELECT * FROM {table} ORDER BY 1")).unwrap();
            let width = statement.column_count();
            let rows = statement.query_map([], |row| (0..width).map(|index| row.get(index)).collect());
            contents.insert(format!("{file} {table}"), rows.unwrap().map(Result::unwrap).collect());
        }
    }
    contents
}

#[test]
#[ignore = "needs PostgreSQL: run tests/with-postgres"]
fn every_table_and_document_comes_back_as_it_was_and_can_be_imported_again() {
    let rig = Rig::configured(routes(), json!({})).with_work_profile().started();
    rig.ask("home");
    rig.ask_in(WORK_BOT, ME, ME, "work", json!({}));
    rig.stop();
    rig.hermes(&["webhook", "subscribe", "added", "--secret", "a-subscriptions-secret"]);
    rig.hermes(&["cron", "create", "every 2h", "say hello"]);
    rig.write(DOCUMENTS[2], r#"{"900": {"user_name": "Ada"}}"#);
    DATABASES.iter().for_each(|file| fill_every_table(&rig.database(file)));
    let large = json!({"log": "linking ".repeat(1000)}).to_string();
    let ledger = rig.database("ledger.db");
    let compressed = lz4_flex::compress_prepend_size(large.as_bytes());
    ledger.execute("UPDATE payloads SET json = '', lz4 = ?1", [compressed]).unwrap();
    ledger.execute("UPDATE sqlite_sequence SET seq = 5000", []).unwrap();
    drop(ledger);
    let before = contents(&rig);
    let bytes = || DATABASES.iter().chain(&DOCUMENTS).map(|file| std::fs::read(rig.path(file)).unwrap());
    let bytes_before: Vec<_> = bytes().collect();

    let database = Postgres::create();
    rig.change_settings(database.storage(60));
    assert_has(&rig.hermes(&["storage", "import"]), &["notice_groups", "gw_turns", "cron/jobs.json", "work"]);
    assert!(bytes().eq(bytes_before), "the import changed a file");
    assert_eq!(database.sql("SELECT json FROM payloads WHERE lz4 IS NULL"), large);
    assert_lacks(&database.sql("SELECT text FROM documents"), &["a-subscriptions-secret"]);
    assert_eq!(database.sql("SELECT count FROM document_changes"), "1");
    assert_eq!(database.sql("SELECT reltuples FROM pg_class WHERE oid = 'events'::regclass"), "1");
    assert_eq!(
        database.sql("SELECT nextval('events_id_seq'), nextval('hermes_work.gw_turns_id_seq')"),
        "5001|2"
    );

    let copy = exported(&rig);
    assert_eq!(contents(&copy), before);
    assert!(before.len() > 30 && before.values().all(|rows| rows.len() == 1));
    assert_eq!(number(&copy, "SELECT seq FROM sqlite_sequence WHERE name = 'events'"), 5001);
    assert_eq!(number(&copy, "SELECT event FROM delivery_ids JOIN events USING (delivery_id)"), 1);
    for file in DOCUMENTS {
        assert_eq!(copy.read(file), rig.read(file));
    }
    for file in DATABASES.iter().chain(&DOCUMENTS) {
        assert_eq!(copy.path(file).metadata().unwrap().mode() & 0o777, 0o600, "{file}");
    }
    assert_eq!(copy.read_json("config.yaml").get("storage"), None);

    let second = Postgres::create();
    copy.change_settings(second.storage(60));
    copy.hermes(&["storage", "import"]);
    assert_eq!(contents(&exported(&copy)), before);
}
