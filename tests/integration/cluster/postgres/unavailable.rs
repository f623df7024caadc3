//! A database that is away, or in a format that is too new.

use super::*;

#[test]
#[ignore = "needs PostgreSQL: run tests/with-postgres"]
fn while_the_database_is_away_every_node_says_so_and_then_recovers() {
    let Pair { leader, follower, database } = &Pair::serving(one_route());
    database.go_away();
    for node in [leader, follower] {
        let refused = node.post_as("d-1", "r", "alert");
        assert!(refused.status == 503 && refused.retry_after.is_some());
        node.logs("senders get 503 meanwhile");
        assert_eq!(node.public_ready(), (503, json!({"status": "unavailable"})));
        assert_eq!(node.metric("ready"), 0.0);
        assert_has(&node.refused(&["gateway", "status"]), &["senders get 503", "PostgreSQL"]);
        assert_has(&node.refused(&["deliveries", "list"]), &["PostgreSQL"]);
        let of_jobs = node.run(&["cron", "status"], "");
        assert_eq!((&*of_jobs.stdout, of_jobs.stderr.contains("PostgreSQL")), ("", true));
        let doctor = node.run(&["doctor"], "");
        assert_eq!(doctor.status, Some(1));
        assert_has(&doctor.stdout, &["Check storage.url"]);
    }
    assert_has(&follower.refused(&["send", "--to", "telegram", "by hand"]), &["PostgreSQL"]);

    database.come_back();
    for node in [leader, follower] {
        wait_until("it is ready", || node.public_ready().0 == 200);
    }
    assert_eq!(follower.post_as("d-1", "r", "alert").body["status"], "delivered");
    assert_eq!(leader.telegram.texts(""), ["alert"]);
}

#[test]
#[ignore = "needs PostgreSQL: run tests/with-postgres"]
fn a_node_that_starts_while_the_database_is_away_gives_503_and_joins_later() {
    let database = Postgres::create();
    let node = Rig::configured(one_route(), database.storage(LONG_LEASE));
    node.hermes(&[
        "webhook",
        "subscribe",
        "shared",
        "--deliver",
        "telegram",
        "--deliver-only",
        "--secret",
        SECRET,
    ]);
    database.go_away();
    node.start();
    // A 404 for a route that is in the database would make its sender give up.
    assert_eq!(["r", "shared"].map(|route| node.post(route, "early").status), [503; 2]);
    assert_eq!(node.public_ready().0, 503);

    database.come_back();
    node.wait_to_lead();
    wait_until("it is ready", || node.public_ready().0 == 200);
    assert_eq!(["r", "shared", "nowhere"].map(|route| node.post(route, "late").status), [200, 200, 404]);
    assert_eq!(node.problems(), [""; 0]);
    assert!(!node.path("ledger.db").exists());
}

#[test]
#[ignore = "needs PostgreSQL: run tests/with-postgres"]
fn a_newer_format_is_refused_untouched() {
    for table in ["ledger_format", "profile_format"] {
        let database = Postgres::create();
        let node = Rig::configured(one_route(), database.storage(LONG_LEASE)).started();
        node.post("r", "alert");
        node.stop();
        database.sql(&format!("UPDATE {table} SET version = 99"));
        let before = database.all_rows();
        for command in [&["gateway", "run"][..], &["cron", "create", "1h", "x"]] {
            assert_has(&node.refused(command), &["format 99", "newer hermes"]);
        }
        assert!(database.all_rows() == before, "the database was changed");
    }
}

#[test]
#[ignore = "needs PostgreSQL: run tests/with-postgres"]
fn running_nodes_stop_working_once_a_newer_release_has_changed_the_format() {
    let Pair { leader, follower, database } = &Pair::serving(one_route());
    database.sql("UPDATE ledger_format SET version = 99");
    for node in [leader, follower] {
        node.logs("newer hermes");
        assert_eq!((node.post("r", "x").status, node.public_ready().0), (503, 503));
    }
    wait_until("the leader steps down", || !leader.leads());
    assert_eq!(database.sql("SELECT count(*) FROM events"), "0");
}
