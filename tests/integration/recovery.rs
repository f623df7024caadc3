//! Crashes, restarts and shutdowns.

use std::thread;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn accepted_events_and_unanswered_questions_go_on_after_a_kill() {
    let rig = Rig::serving(json!({"r": agent(json!({}))}));
    let gate = rig.model.fault.hold();
    (0..12).for_each(|n| assert_eq!(rig.post("r", &format!("ask-e{n:02}")).status, 202));
    rig.say("ask-question");
    // Eight is the default bound on webhook runs, and the question has a slot of its own.
    gate.wait_for(9);
    rig.kill();
    assert_eq!(gate.reached(), 9);
    gate.open();
    rig.start();
    wait_until("all arrive", || rig.telegram.sent_count() >= 13);
    rig.stop();
    let mut texts = rig.telegram.texts("");
    texts.sort();
    assert_eq!(
        texts,
        (0..12).map(|n| format!("seen-e{n:02}")).chain(["seen-question".into()]).collect::<Vec<_>>()
    );
}

#[test]
fn a_kill_in_mid_send_repeats_one_part_marked_and_pays_for_no_second_run() {
    let rig = Rig::serving(json!({"r": agent(json!({}))}));
    let parts = ["A", "B", "C"].map(|letter| letter.repeat(3000));
    rig.model.fault.always(Reply::answer(&parts.join("\n\n")));
    let gate = Gate::default();
    let held = gate.clone();
    rig.telegram
        .fault_after
        .set(move |request| request["text"].as_str()?.starts_with('B').then(|| held.pass()).and(None));
    rig.post("r", "x");
    gate.wait_for(1);
    rig.kill();
    rig.start();
    rig.arrives("CCC");
    let seen: Vec<_> = rig
        .telegram
        .texts("")
        .iter()
        .map(|text| (text.trim().chars().last().unwrap(), text.contains("duplicate")))
        .collect();
    assert_eq!((seen, rig.model.calls()), (vec![('A', false), ('B', false), ('B', true), ('C', false)], 1));
}

#[test]
fn duplicates_are_known_at_once_and_across_restarts() {
    let rig = Rig::serving(json!({"a": direct(json!({})), "b": direct(json!({}))}));
    thread::scope(|scope| (0..16).for_each(|_| drop(scope.spawn(|| rig.post_as("d-1", "a", "once")))));
    rig.kill();
    rig.start();
    assert_eq!(rig.post_as("d-1", "a", "once").body["status"], "duplicate");
    rig.post_as("d-1", "b", "another route");
    rig.post("a", "no id");
    rig.post("a", "no id");
    assert_eq!(rig.telegram.texts(""), ["once", "another route", "no id", "no id"]);
}

#[test]
fn on_sqlite_an_update_is_confirmed_only_once_it_is_stored() {
    let rig = Rig::serving(json!({}));
    let lock = rig.database("ledger.db");
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    rig.say("ask-kept");
    rig.logs("The ledger cannot commit");
    rig.kill();
    assert_eq!(rig.telegram.unconfirmed_updates(), 1);
    drop(lock);
    rig.start();
    rig.arrives("seen-kept");
}

#[test]
fn an_event_in_flight_at_every_crash_becomes_a_dead_letter() {
    let rig = Rig::serving(json!({"r": agent(json!({}))}));
    let gate = rig.model.fault.hold();
    rig.post_as("poison", "r", "x");
    for crashes in 1..=15 {
        gate.wait_for(crashes);
        rig.kill();
        rig.start();
    }
    assert_has(&rig.reaches("poison", "dead").to_string(), &["crashed 15 times"]);
}

#[test]
fn sigterm_and_sigint_stop_intake_and_finish_what_is_in_flight() {
    for signal in [Signal::TERM, Signal::INT] {
        let rig = Rig::serving(json!({"r": agent(json!({}))}));
        let gate = rig.model.fault.hold();
        rig.post("r", "ask-last");
        gate.wait_for(1);
        // A stop sends only through a bot that has connected.
        rig.logs("Telegram: connected");
        rig.signal(signal);
        wait_until("the port is closed", || std::net::TcpStream::connect(rig.address()).is_err());
        gate.open();
        assert_eq!((rig.wait_for_exit().code(), rig.telegram.texts("")), (Some(0), vec!["seen-last".into()]));
    }
}

#[test]
fn a_second_gateway_is_refused_unless_it_replaces_the_first() {
    let rig = Rig::serving(json!({}));
    assert_has(
        &rig.refused(&["gateway", "run"]),
        &["already running", &format!("pid {}", rig.pid().as_raw_nonzero())],
    );
    let mut second = rig.command(&["gateway", "run", "--replace", "-q"]).spawn().unwrap();
    let first_exit = rig.wait_for_exit().code();
    wait_until("the second has the lock", || {
        rig.read("ledger.lock").contains(&format!("\"pid\":{},", second.id()))
    });
    second.kill().and_then(|()| second.wait()).unwrap();
    assert_eq!(first_exit, Some(0));
}

#[test]
fn duplicates_are_counted_in_one_step_of_the_original() {
    let rig =
        Rig::configured(json!({"r": direct(json!({})), "s": direct(json!({"script": "s.sh"}))}), json!({}));
    rig.write("scripts/s.sh", "echo '{}'");
    rig.start();
    for route in ["r", "s"] {
        (0..4).for_each(|_| drop(rig.post_as(route, route, "x")));
        // In a cluster, the leader counts a duplicate after its sender has been answered.
        let event = eventually("all three are counted", || {
            Some(rig.reaches(route, "delivered")).filter(|event| event.to_string().contains("3 more times"))
        });
        let steps = event["timeline"].as_array().unwrap().iter().filter(|step| step["stage"] == "duplicate");
        let details: Vec<_> = steps.map(|step| step["detail"].as_str().unwrap()).collect();
        assert!(matches!(details[..], [only] if only.contains("3 more times")), "{details:?}");
        assert_has(event["last_step"].as_str().unwrap(), &["delivered: "]);
    }
}

#[test]
fn a_clock_that_was_set_back_while_the_gateway_was_down_holds_no_retry() {
    let rig = Rig::serving(json!({"r": direct(json!({"direct_wait_seconds": 0}))}));
    rig.telegram.fault.always(refusal(502, "Bad Gateway", Value::Null));
    rig.post("r", "alert");
    rig.logs("Bad Gateway");
    rig.stop();
    let an_hour_ahead =
        "UPDATE outbox SET not_before = not_before + 3600000000; UPDATE clock SET at = at + 3600000000";
    rig.change_ledger(an_hour_ahead);
    rig.telegram.fault.clear();
    rig.start();
    rig.arrives("alert");
    rig.logs("The clock was set back");
}
