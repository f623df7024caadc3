//! What status, the doctor and the metrics say about the nodes.

use super::*;
use crate::tokens::create_token;

fn said_by(node: &Rig, command: &[&str]) -> String {
    let output = node.run(command, "");
    output.stdout + &output.stderr
}

#[track_caller]
fn shows(node: &Rig, kind: &str, text: &str) {
    wait_until(kind, || node.problems().iter().any(|it| it == kind));
    assert_has(&said_by(node, &["gateway", "status"]), &[text]);
    assert_has(&said_by(node, &["doctor"]), &[text]);
}

fn nodes_by_role(node: &Rig) -> [f64; 3] {
    ["leader", "follower", "lost"].map(|role| node.metric(&format!(r#"cluster_nodes{{role="{role}"}}"#)))
}

#[test]
#[ignore = "needs PostgreSQL: run tests/with-postgres"]
fn every_node_shows_the_cluster_and_the_leaders_bots() {
    let Pair { leader, follower, .. } = &Pair::serving(one_route());
    leader.ask("hello");
    for (node, role) in [(leader, "leader"), (follower, "follower")] {
        let status = node.hermes(&["gateway", "status"]);
        assert_has(status.lines().find(|line| line.contains("(this one)")).unwrap(), &[role]);
        assert_has(&status, &["connected  @gateway_bot"]);
        assert_has(&node.hermes(&["doctor"]), &["answers at", "2 node(s) use the schema hermes_default"]);
        assert_eq!(node.problems(), [""; 0]);
        assert_eq!(nodes_by_role(node), [1.0, 1.0, 0.0]);
        assert_eq!(
            ["cluster_has_leader", "ready", "node_settings_differ"].map(|it| node.metric(it)),
            [1.0, 1.0, 0.0]
        );
        assert_eq!(node.public_ready(), (200, json!({"status": "ready"})));
    }
    leader.model.fault.always(Reply::model_error(500, "overloaded"));
    leader.say("ask-again");
    wait_until("the follower knows", || said_by(follower, &["gateway", "status"]).contains("overloaded"));
}

#[test]
#[ignore = "needs PostgreSQL: run tests/with-postgres"]
fn a_killed_node_is_reported_and_a_stopped_one_is_not() {
    let Pair { leader, follower, database } = &Pair::serving(json!({}));
    let third = leader.another_node().started();
    assert_eq!(nodes_by_role(leader), [1.0, 2.0, 0.0]);
    third.stop();
    assert_eq!((nodes_by_role(leader), leader.problems()), ([1.0, 1.0, 0.0], vec![]));

    third.start();
    let port = third.address().replace("127.0.0.1", "");
    third.kill();
    database.sql(&format!("UPDATE nodes SET seen_at = seen_at - 1200000000 WHERE name LIKE '%{port}'"));
    for node in [leader, follower] {
        shows(node, "node_lost", &format!("{port} has sent no heartbeat"));
        assert_eq!(nodes_by_role(node), [1.0, 1.0, 1.0]);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run tests/with-postgres"]
fn routes_that_differ_are_reported_until_they_agree() {
    let Pair { leader, follower, .. } = &Pair::serving(one_route());
    let change = json!({"platforms": {"webhook": {"routes": {"r": {"prompt": "new {text}"}}}}});
    follower.change_settings(change.clone());
    for node in [leader, follower] {
        shows(node, "settings_differ", "has other settings than the leader: routes");
    }
    assert_eq!([leader, follower].map(|node| node.metric("node_settings_differ")), [0.0, 1.0]);
    leader.change_settings(change);
    wait_until("they agree", || follower.problems().is_empty());
}

#[test]
#[ignore = "needs PostgreSQL: run tests/with-postgres"]
fn a_profile_or_a_key_that_differs_is_named() {
    let Pair { leader, .. } = &Pair::serving(one_route());
    for (change, part) in [
        (json!({"model": {"default": "another"}}), "profile default"),
        (json!({"model": {"api_key": "another-key-of-the-model"}}), "profile default"),
        (json!({"storage": {"secret_key": "ab".repeat(32)}}), "storage"),
    ] {
        let odd = leader.another_node();
        odd.change_settings(change);
        odd.start();
        shows(leader, "settings_differ", &format!("has other settings than the leader: {part}"));
        odd.stop();
        assert_eq!(leader.problems(), [""; 0]);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run tests/with-postgres"]
fn with_no_leader_events_are_stored_and_every_node_says_that_nothing_is_sent() {
    let Pair { leader, follower, database } = &Pair::serving(unwaited());
    forbid_leading(database);
    wait_until("the leader steps down", || !leader.leads());
    assert_eq!(follower.post("r", "kept").status, 202);
    for node in [leader, follower] {
        shows(node, "no_leader", "no node has led for");
        assert_has(&said_by(node, &["gateway", "status"]), &["1 event(s) are stored"]);
        assert_eq!(node.run(&["doctor"], "").status, Some(1));
        assert_eq!(
            ["cluster_has_leader", r#"backlog_items{stage="admit"}"#].map(|it| node.metric(it)),
            [0.0, 1.0]
        );
        assert_eq!(node.public_ready().0, 200);
    }
    assert_eq!(leader.telegram.sent_count(), 0);
    allow_leading(database);
    leader.arrives("kept");
    wait_until("all is well", || follower.problems().is_empty());
}

#[test]
#[ignore = "needs PostgreSQL: run tests/with-postgres"]
fn a_dead_leader_whose_lease_still_runs_is_reported() {
    let Pair { leader, follower, .. } = &Pair::serving(json!({}));
    leader.kill();
    assert_eq!(follower.problems(), ["leader_silent"]);
}

#[test]
#[ignore = "needs PostgreSQL: run tests/with-postgres"]
fn a_profile_that_only_a_follower_serves_is_an_error() {
    let Pair { leader, follower, database: _database } = Pair::serving(one_route());
    follower.stop();
    let follower = follower.with_work_profile().started();
    for node in [&leader, &follower] {
        shows(node, "profile_unserved", "profile 'work', which the leader does not serve");
    }
    for (profile, is_told) in [("work", true), ("default", false)] {
        let token = create_token(&follower, profile, "viewer", &["--profile", profile]);
        let problems = follower.call_as(&token, "/api/status", None).body["problems"].to_string();
        assert_eq!(
            [problems.contains("profile_unserved"), problems.contains("work")],
            [is_told; 2],
            "{problems}"
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL: run tests/with-postgres"]
fn a_stopped_node_names_the_ones_that_are_running() {
    let Pair { leader, follower, .. } = &Pair::serving(one_route());
    follower.stop();
    let name = leader.api("status", None)["node"].as_str().unwrap().to_owned();
    for command in [&["gateway", "status"][..], &["doctor"]] {
        let said = said_by(follower, command);
        assert_has(&said, &["this node is not running", &name]);
        assert_lacks(&said, &["no event is accepted"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run tests/with-postgres"]
fn status_answers_while_a_table_is_locked() {
    let Pair { follower, database, .. } = &Pair::serving(one_route());
    let mut holder = std::process::Command::new("psql")
        .args([&database.url(), "--command", "BEGIN; LOCK hermes_default.outbox; SELECT pg_sleep(600)"])
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let sleeping = "FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    wait_until("the table is locked", || database.sql(&format!("SELECT count(*) {sleeping}")) == "1");
    let said = said_by(follower, &["gateway", "status"]);
    database.sql(&format!("SELECT pg_terminate_backend(pid) {sleeping}"));
    holder.wait().unwrap();
    assert_has(&said, &["follower", "unknown: PostgreSQL cannot be read"]);
}
