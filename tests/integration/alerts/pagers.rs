//! Pushover, text messages, calls and PagerDuty: they wake someone, and stop once somebody has the alert.

use crate::alerts::{alerting, end, fire};
use crate::support::services::*;
use crate::support::*;

fn paging<S: Service>(settings: Value) -> Stage<S> {
    let people = json!({"people": {"dev1": {S::NAME: S::CHAT}}});
    Stage::with_settings(
        alerting(json!({"deliver": "person:dev1", "direct_wait_seconds": 0})),
        merged(people, settings),
    )
}

fn owner(rig: &Rig, alert: &str) -> Value {
    rig.api(&format!("alerts/{alert}"), None)["by"].take()
}

#[test]
fn acknowledging_in_pushover_acks_the_alert_also_after_a_restart() {
    let stage @ Stage { rig, service } = &paging::<Pushover>(json!({}));
    fire(rig, "disk");
    assert!(stage.shows("disk").is_urgent);
    rig.reaches("ev_1", "delivered");
    rig.stop();
    service.receipts.lock().unwrap().get_mut("r1").unwrap().acknowledged_by = Some(Pushover::CHAT);
    rig.start();
    wait_until("the alert is acked", || owner(rig, "al_1") == "dev1");
}

#[test]
fn the_doctor_asks_for_an_ack_link_only_where_pushover_gets_no_page() {
    let chat = format!("pushover:{}", Pushover::CHAT);
    for (route, needs_link) in [
        (json!({"deliver": "person:dev1"}), false),
        (json!({"deliver": "telegram", "escalate": [{"after": "5m", "to": chat}]}), false),
        (json!({"deliver": chat}), true),
    ] {
        let people = json!({"people": {"dev1": {"pushover": Pushover::CHAT}}});
        let stage = Stage::<Pushover>::with_settings(alerting(route.clone()), people);
        let report = stage.rig.run(&["doctor"], "").stdout;
        assert_has(&report, &["dev1 on pushover", "can be reached"]);
        assert_eq!(report.contains("Ack link"), needs_link, "{route}: {report}");
    }
}

#[test]
fn status_says_that_pushovers_acks_cannot_be_read_for_as_long_as_a_page_is_open() {
    let stage @ Stage { rig, service } = &paging::<Pushover>(json!({}));
    let status = || rig.hermes(&["gateway", "status"]);
    service.poll_fault.always(Reply::Json(503, json!({"status": 0})));
    fire(rig, "disk");
    stage.shows("disk");
    wait_until("status has the failure", || status().contains("may not ack its alert"));
    rig.hermes(&["alerts", "ack", "al_1"]);
    wait_until("status no longer has it", || !status().contains("pushover"));
}

#[test]
fn a_page_whose_ack_can_be_read_does_not_hide_one_whose_ack_cannot() {
    let stage @ Stage { rig, service } = &paging::<Pushover>(json!({}));
    service.poll_fault.set(|receipt| (receipt == "r1.json").then(|| Reply::Json(503, json!({"status": 0}))));
    ["disk", "load"].iter().for_each(|name| fire(rig, name));
    stage.shows("load");
    rig.reaches("ev_2", "delivered");
    service.receipts.lock().unwrap().get_mut("r2").unwrap().acknowledged_by = Some(Pushover::CHAT);
    wait_until("the second alert is acked", || owner(rig, "al_2") == "dev1");
    rig.logs("may not ack its alert");
    assert_lacks(&rig.log(), &["Pushover: working again", "Pushover: connected"]);
}

#[test]
fn a_failed_poll_is_in_status_while_another_still_waits_for_its_answer() {
    let Stage { rig, service } = &paging::<Pushover>(json!({}));
    ["disk", "load"].iter().for_each(|name| fire(rig, name));
    rig.reaches("ev_2", "delivered");
    rig.stop();
    let gate = Gate::default();
    let unused_gate = std::sync::Mutex::new(Some(gate.clone()));
    // Only the poll that waits at the gate can tell of the ack.
    service.poll_fault.set(move |receipt| {
        let Some(gate) = unused_gate.lock().unwrap().take_if(|_| receipt == "r2.json") else {
            return Some(Reply::Json(503, json!({"status": 0})));
        };
        gate.pass();
        Some(Reply::Json(200, json!({"status": 1, "acknowledged": 1})))
    });
    rig.start();
    wait_until("status has the failure", || rig.hermes(&["gateway", "status"]).contains("may not ack"));
    gate.open();
    wait_until("the second alert is acked", || owner(rig, "al_2") == "dev1");
}

#[test]
fn an_ack_elsewhere_stops_pushovers_repeats_and_says_so_quietly() {
    let stage @ Stage { rig, service } = &paging::<Pushover>(json!({}));
    fire(rig, "disk");
    fire(rig, "load");
    stage.shows("load");
    rig.hermes(&["alerts", "ack", "al_1", "--by", "dev2"]);
    assert!(!stage.shows("Acked by dev2").is_urgent);
    let cancelled: Vec<_> = service.receipts.lock().unwrap().values().map(|it| it.is_cancelled).collect();
    assert_eq!(cancelled, [true, false]);
}

#[test]
fn pagerduty_follows_an_alert_from_its_trigger_to_its_end() {
    let Stage { rig, service } = &paging::<PagerDuty>(json!({}));
    let become_ = |expected: &[&str]| {
        wait_until(&format!("the incidents are {expected:?}"), || {
            service.incidents.lock().unwrap().iter().map(|[.., state]| state).eq(expected)
        })
    };
    fire(rig, "disk");
    fire(rig, "disk");
    fire(rig, "load");
    become_(&["trigger", "trigger"]);
    rig.hermes(&["alerts", "ack", "al_1"]);
    become_(&["acknowledge", "trigger"]);
    end(rig, "disk");
    rig.hermes(&["alerts", "resolve", "al_2"]);
    become_(&["resolve", "resolve"]);
    fire(rig, "disk");
    become_(&["resolve", "resolve", "trigger"]);
    assert_eq!(service.incidents.lock().unwrap()[0][1], "critical");
}

#[test]
fn a_key_takes_the_alert_during_a_call_and_its_end_rings_nobody() {
    let stage @ Stage { rig, .. } =
        &paging::<PhoneCall>(json!({"platforms": {"webhook": {"public_url": "https://hermes.example"}}}));
    fire(rig, "disk");
    let action = stage.shows("Press 1").links[0].replace("https://hermes.example", "");
    assert_eq!(rig.send(&action, &[], b"Digits=1").status, 200);
    assert_eq!(owner(rig, "al_1"), "dev1");
    end(rig, "disk");
    fire(rig, "load");
    stage.shows("load");
    assert_eq!(stage.posts().len(), 2);
}

#[test]
fn a_route_stops_at_its_daily_cap_through_a_restart_and_spares_other_routes() {
    let other = direct(json!({"deliver": format!("sms:{}", Sms::CHAT)}));
    let settings = json!({"platforms": {"sms": {"daily_cap": 2}, "webhook": {"routes": {"other": other}}}});
    let stage @ Stage { rig, .. } = &Stage::<Sms>::with_settings(json!({"fallback": "telegram"}), settings);
    rig.post("r", "🔥 one · “first”");
    rig.post("r", "two");
    rig.stop();
    rig.start();
    rig.post("r", "three");
    rig.arrives("three");
    assert_has(&rig.hermes(&["deliveries", "show", "ev_3"]), &["cap of 2", "platforms.sms.daily_cap"]);
    rig.post("other", "four");
    assert_eq!(
        Vec::from_iter(stage.posts().into_iter().map(|it| it.text)),
        ["one - \"first\"", "two", "four"]
    );
}

#[test]
fn a_call_that_is_never_confirmed_is_made_twice() {
    let Stage { rig, service } = &Stage::<PhoneCall>::with(json!({}));
    service.board().fault.always(Reply::HangUp);
    rig.post("r", "wake up");
    rig.reaches("ev_1", "dead");
    assert_eq!(service.attempts(rig).len(), 2);
}

fn states(pagerduty: &PagerDuty) -> Vec<String> {
    pagerduty.incidents.lock().unwrap().iter().map(|[.., state]| state.clone()).collect()
}

#[test]
fn neither_a_recovery_with_no_alert_nor_a_notice_opens_an_incident() {
    let Stage { rig, service } =
        &Stage::<PagerDuty>::with(alerting(json!({"deliver": "pagerduty", "direct_wait_seconds": 0})));
    end(rig, "never fired");
    rig.hermes(&["webhook", "mute", "r"]);
    rig.hermes(&["webhook", "unmute", "r"]);
    wait_until("nothing waits", || {
        rig.hermes_json(&["deliveries", "list", "--state", "sending"]) == json!([])
    });
    assert_eq!(states(service), [""; 0]);
}

#[test]
fn every_resolve_of_a_storm_reaches_pagerduty_after_an_outage() {
    let Stage { rig, service } = &paging::<PagerDuty>(json!({}));
    (0..60).for_each(|number| fire(rig, &format!("disk{number}")));
    rig.reaches("ev_60", "delivered");
    let outage = service.board().fault.hold();
    let ids: Vec<_> = (1..=60).map(|number| format!("al_{number}")).collect();
    rig.api("alerts/resolve", Some(json!({"ids": ids})));
    outage.open();
    wait_until("all are resolved", || states(service) == ["resolve"; 60]);
}

#[test]
fn a_page_that_arrived_unconfirmed_is_still_resolved() {
    let Stage { rig, service } = &paging::<PagerDuty>(json!({}));
    let gate = service.board().fault.hold();
    service.have(rig, Trouble::TakesAndFails(504));
    fire(rig, "disk");
    gate.wait_for(1);
    rig.hermes(&["alerts", "resolve", "al_1"]);
    gate.open();
    wait_until("it is resolved", || states(service) == ["resolve"]);
}

#[test]
fn a_senders_resolve_stops_pushover_with_one_message_even_where_updates_edit() {
    let route = json!({"deliver": "person:dev1", "thread_key": "{name}", "on_update": "edit"});
    let people = json!({"people": {"dev1": {"pushover": Pushover::CHAT}}});
    let stage @ Stage { rig, service } = &Stage::<Pushover>::with_settings(alerting(route), people);
    fire(rig, "disk");
    end(rig, "disk");
    wait_until("nothing waits", || {
        rig.hermes_json(&["deliveries", "list", "--state", "sending"]) == json!([])
    });
    assert_eq!((service.receipts.lock().unwrap()["r1"].is_cancelled, stage.posts().len()), (true, 2));
}

#[test]
fn no_phone_rings_for_what_ended_while_it_waited_or_at_a_guessed_number() {
    let route = json!({"deliver": [format!("call:{}", PhoneCall::CHAT), "call:555-123-0000"], "direct_wait_seconds": 0});
    let stage @ Stage { rig, service } = &Stage::<PhoneCall>::with(alerting(route));
    let gate = service.board().fault.hold();
    fire(rig, "disk");
    gate.wait_for(1);
    fire(rig, "load");
    rig.hermes(&["alerts", "resolve", "al_2"]);
    gate.open();
    fire(rig, "queue");
    stage.shows("queue");
    assert_eq!(Vec::from_iter(stage.posts().into_iter().map(|it| it.chat)), [PhoneCall::CHAT; 2]);
}

#[test]
fn the_news_of_resolves_leaves_the_cap_to_what_fires() {
    let stage @ Stage { rig, .. } = &paging::<Sms>(json!({"platforms": {"sms": {"daily_cap": 2}}}));
    fire(rig, "disk");
    stage.shows("disk");
    end(rig, "disk");
    fire(rig, "load");
    assert_has(&stage.shows("load").text, &["firing"]);
}

#[test]
fn a_refused_cancel_in_pushover_is_tried_again_or_logged() {
    let stage @ Stage { rig, service } = &paging::<Pushover>(json!({}));
    ["disk", "load"].iter().for_each(|name| fire(rig, name));
    stage.shows("load");
    service.cancel_fault.first([Reply::Json(400, json!({"status": 0, "token": "invalid"}))]);
    rig.hermes(&["alerts", "ack", "al_1"]);
    wait_until("the page stops", || service.receipts.lock().unwrap()["r1"].is_cancelled);
    service.cancel_fault.first([Reply::Json(403, json!({"status": 0}))]);
    rig.hermes(&["alerts", "ack", "al_2"]);
    rig.logs("the pages of al_2 cannot be stopped");
}
