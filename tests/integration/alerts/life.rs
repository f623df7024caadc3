//! An alert through kills and damage, and what programs, sessions and strangers get of it. The tests in
//! `src/app/clock_tests/alerts` cover its rules over time.

use std::sync::{Arc, Mutex};

use super::{alerting, end, fire};
use crate::support::*;

const LEAD: i64 = 900;

fn say_in_group(rig: &Rig, user: i64, text: &str) {
    rig.telegram.say(BOT, GROUP, user, text, json!({}));
}

fn in_chat(rig: &Rig, chat: i64) -> Vec<String> {
    rig.telegram.sent("").into_iter().filter(|it| it.chat == chat).map(|it| it.text).collect()
}

#[test]
fn an_escalation_outlives_a_kill_and_pages_once() {
    let rig = Rig::serving(
        json!({"r": alerting(json!({"escalate": {"after": "1h", "to": format!("telegram:{LEAD}")}}))}),
    );
    fire(&rig, "DiskFull");
    rig.kill();
    rig.change_ledger("UPDATE alerts SET unowned_since = unowned_since - 3600000000, due_at = 1");
    rig.start();
    assert_eq!(rig.arrives("Not acked for 60 min: DiskFull").chat, LEAD);
    wait_until("the page has its receipt", || rig.count_in_ledger("SELECT count(*) FROM outbox") == 0);
    rig.kill();
    rig.change_ledger("UPDATE alerts SET due_at = 1");
    rig.start();
    wait_until("the timer has run", || rig.count_in_ledger("SELECT due_at FROM alerts") > 1);
    assert_eq!(rig.count_in_ledger("SELECT count(*) FROM events WHERE kind = 'alert'"), 1);
    assert_eq!(in_chat(&rig, LEAD).len(), 1);
}

#[test]
fn an_alert_that_cannot_be_read_is_closed_alone_and_reported() {
    let route = alerting(json!({"escalate": {"after": "1h", "to": format!("telegram:{LEAD}")}}));
    let rig =
        Rig::configured(json!({"r": route}), json!({"gateway": {"notify_failures": "telegram"}})).started();
    fire(&rig, "Damaged");
    fire(&rig, "Sound");
    rig.stop();
    rig.change_ledger(
        "UPDATE alerts SET unowned_since = 0, due_at = id; UPDATE alerts SET json = '{' WHERE id = 1",
    );
    rig.start();
    rig.arrives("the row of al_1 cannot be read");
    assert_has(&rig.arrives("Not acked").text, &["Sound"]);
    fire(&rig, "Damaged");
    rig.arrives("Alert al_3");
}

#[test]
fn a_program_gets_every_event_as_it_always_did() {
    let received = Arc::new(Mutex::new(Vec::new()));
    let bodies = received.clone();
    let url = serve(move |call| {
        bodies.lock().unwrap().push(call.body["data"]["text"].as_str().unwrap().to_owned());
        Reply::Json(200, json!({}))
    });
    let route = alerting(json!({"deliver": [format!("telegram:{GROUP}"), "http:tickets"]}));
    let settings = json!({"platforms": {"http": {"endpoints": {"tickets": {"url": url, "secret": SECRET}}}}});
    let rig = Rig::configured(json!({"r": route}), settings).started();
    fire(&rig, "DiskFull");
    say_in_group(&rig, ME, "/ack al_1");
    rig.arrives("DiskFull (al_1)");
    fire(&rig, "DiskFull");
    end(&rig, "DiskFull");
    rig.hermes(&["webhook", "test", "r", "--wait", "--payload", r#"{"name": "Trial", "status": "firing"}"#]);
    assert_eq!(
        *received.lock().unwrap(),
        ["firing: DiskFull", "firing: DiskFull", "resolved: DiskFull", "firing: Trial"]
    );
    assert_eq!(rig.telegram.texts("firing: DiskFull").len(), 1);
}

#[test]
fn a_test_says_so_and_leaves_the_real_alert_alone() {
    let route = alerting(json!({"escalate": {"after": "0s", "to": format!("telegram:{LEAD}")}}));
    let rig = Rig::serving(json!({"r": route, "plain": direct(json!({}))}));
    let test = |payload: Value, flags: &[&str]| {
        rig.hermes(&[&["webhook", "test", "r", "--wait", "--payload", &payload.to_string()], flags].concat())
    };
    test(json!({"name": "Quiet", "status": "firing"}), &[]);
    fire(&rig, "Real");
    test(json!({"name": "Real", "status": "resolved"}), &[]);
    test(json!({"name": "Loud", "status": "firing"}), &["--escalate"]);
    rig.hermes(&["webhook", "test", "plain", "--wait", "--payload", r#"{"text": "no alert"}"#]);

    rig.arrives("yet: Loud");
    for part in ["firing: Quiet", "resolved: Real", "yet: Loud", "no alert"] {
        assert!(rig.arrives(part).text.ends_with("\n🧪 This is a test."), "{part}");
    }
    assert_eq!(in_chat(&rig, LEAD).len(), 2);
    say_in_group(&rig, ME, "/alerts");
    assert_has(&rig.arrives("Open alerts").text, &["3 firing", "al_2 Real"]);
}

#[test]
fn a_member_of_an_open_group_acts_only_on_its_alerts() {
    const GUEST: i64 = 555;
    let rig = Rig::configured(json!({"r": alerting(json!({"deliver": "telegram:{chat}"}))}), json!({}));
    rig.start_with(&[("TELEGRAM_GROUP_ALLOWED_CHATS", &GROUP.to_string())]);
    super::fire_with(&rig, "Ours", json!({"chat": GROUP}));
    super::fire_with(&rig, "Theirs", json!({"chat": LEAD}));
    say_in_group(&rig, GUEST, "/ack al_1 al_2");
    let answer = rig.arrives("Ours (al_1)").text;
    assert_has(&answer, &["Acked by U555", "There is no alert al_2 here."]);
    rig.say("/ack al_2");
    rig.arrives("Theirs (al_2)");
}

#[test]
fn the_agent_knows_of_an_ack_and_a_resolve() {
    let route =
        alerting(json!({"deliver": "telegram", "mirror_to_session": true, "mirror_creates_session": true}));
    let rig = Rig::serving(json!({"r": route}));
    fire(&rig, "DiskFull");
    rig.say("/ack");
    rig.arrives("DiskFull (al_1)");
    let held = rig.post_with("r", &[], &json!({"name": "DiskFull", "status": "firing"}));
    assert_eq!((held.status, &held.body["status"]), (202, &json!("accepted")));
    rig.say("/resolve grew the volume");
    assert_has(
        &rig.ask("what"),
        &["firing: DiskFull", "Acked by U777", "Resolved by U777", "grew the volume"],
    );
}

#[test]
fn a_preset_tracks_alerts_unless_that_is_switched_off() {
    let route = |alert: Value| json!({"preset": "alertmanager", "deliver": "telegram", "deliver_only": true, "alert": alert});
    let rig = Rig::serving(json!({"on": route(Value::Null), "off": route(false.into())}));
    for name in ["on", "off"] {
        rig.hermes(&["webhook", "test", name, "--wait"]);
    }
    let has_line: Vec<_> =
        rig.telegram.texts("DiskAlmostFull").iter().map(|it| it.contains("Alert al_1")).collect();
    assert_eq!(has_line, [true, false]);
}

#[test]
fn a_member_of_an_open_group_cannot_mute_a_route_that_serves_other_teams() {
    let rules = json!([
        {"when": {"field": "labels.team", "equals": "db"}, "to": format!("telegram:{LEAD}")},
        {"to": format!("telegram:{GROUP}")},
    ]);
    let rig = Rig::configured(json!({"r": alerting(json!({"deliver": rules}))}), json!({}));
    rig.start_with(&[("TELEGRAM_GROUP_ALLOWED_CHATS", &GROUP.to_string())]);
    say_in_group(&rig, 555, "/mute r team=db 30d");
    say_in_group(&rig, 555, "/mute r 30d");
    wait_until("both are answered", || in_chat(&rig, GROUP).len() == 2);
    assert_eq!(rig.telegram.texts("You may not mute").len(), 2);
}

#[test]
fn a_test_neither_joins_a_real_group_nor_ends_a_silence() {
    let grouping = alerting(json!({"coalesce": {"key": "name", "window_seconds": 3600}}));
    let rig = Rig::serving(json!({"r": grouping, "watched": direct(json!({"expect_every": "1s"}))}));
    fire(&rig, "Disk");
    rig.post_with("r", &[("X-Hermes-Test", "1")], &json!({"name": "Disk", "status": "firing"}));
    assert_eq!(rig.count_in_ledger("SELECT count(*) FROM bundles"), 2);

    rig.arrives("has had no event since");
    rig.hermes(&["webhook", "test", "watched", "--wait", "--payload", r#"{"text": "trial"}"#]);
    assert_eq!(rig.count_in_ledger("SELECT count(*) FROM alerts WHERE state = 'resolved'"), 0);
}

#[test]
fn a_dead_letter_that_a_later_event_has_overtaken_does_not_change_its_alert() {
    let rig = Rig::configured(json!({"r": alerting(json!({"script": "pass.sh"}))}), json!({}));
    rig.write("scripts/pass.sh", "cat");
    rig.start();
    ["Disk", "Load"].iter().for_each(|name| fire(&rig, name));
    rig.write("scripts/pass.sh", "exit 1");
    end(&rig, "Disk");
    fire(&rig, "Load");
    rig.write("scripts/pass.sh", "cat");
    fire(&rig, "Disk");
    end(&rig, "Load");

    let refusals = rig.refused(&["deliveries", "replay", "--dead"]);
    assert_has(&refusals, &["out of date", "its alert al_3", "its alert al_2"]);
    let open = rig.hermes(&["alerts", "list"]);
    assert_eq!(["Disk", "Load"].map(|name| open.contains(name)), [true, false]);
}

#[test]
fn a_dead_letter_that_a_later_event_has_overtaken_still_goes_to_programs() {
    let route = alerting(json!({"script": "pass.sh", "deliver": ["telegram", "log"]}));
    let rig = Rig::configured(json!({"r": route}), json!({}));
    rig.write("scripts/pass.sh", "exit 1");
    rig.start();
    fire(&rig, "Disk");
    rig.write("scripts/pass.sh", "cat");
    fire(&rig, "Disk");
    assert_has(&rig.hermes(&["deliveries", "replay", "ev_1"]), &["to log"]);
    rig.reaches("ev_1", "delivered");
    assert_eq!(rig.telegram.sent("Disk").len(), 1);
}

#[test]
fn a_script_that_fails_keeps_no_alert_open_and_a_replay_begins_one() {
    let rig = Rig::configured(json!({"r": alerting(json!({"script": "pass.sh"}))}), json!({}));
    rig.write("scripts/pass.sh", "cat");
    rig.start();
    fire(&rig, "Disk");
    rig.write("scripts/pass.sh", "exit 1");
    end(&rig, "Disk");
    fire(&rig, "Load");
    assert_has(&rig.hermes(&["alerts", "list", "--state", "resolved"]), &["Disk"]);

    rig.write("scripts/pass.sh", "cat");
    rig.hermes(&["deliveries", "replay", "--dead"]);
    assert_has(&rig.arrives("firing: Load").text, &["Alert al_2"]);
}
