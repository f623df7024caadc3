//! Inline keyboards in Telegram.

use super::ALL_BUTTONS;
use crate::alerts::{alerting, fire};
use crate::support::*;

const STRANGER: i64 = 999;

#[test]
fn buttons_follow_the_alert_and_only_a_press_of_ours_by_an_admitted_person_counts() {
    let telegram = json!({"allowed_topics": ["42"], "group_allowed_chats": ["-5"]});
    let routes =
        json!({"r": alerting(json!({"deliver": [format!("telegram:{GROUP}:42"), "telegram:-5:42"]}))});
    let rig = Rig::configured(routes, json!({"platforms": {"telegram": telegram}})).started();
    fire(&rig, "disk");
    let copy_in =
        |chat| eventually("a copy", || rig.telegram.sent("disk").into_iter().find(|it| it.chat == chat));
    let message = copy_in(GROUP);
    assert_eq!(message.labels(), ALL_BUTTONS);

    let resolve = &message.buttons[2].1;
    let answer = |on, user, fields| rig.telegram.answer_to(&rig.telegram.queue_press(on, user, fields));
    for foreign in [json!({"data": "menu:7"}), json!({}), json!({"data": resolve, "message": null})] {
        assert_eq!(answer(&message, ME, foreign)["text"], Value::Null);
    }
    let in_open_chat = copy_in(-5);
    let as_reader = json!({"data": resolve, "message": {"chat": {"type": "channel"}}});
    for refused in
        [answer(&message, STRANGER, json!({"data": resolve})), answer(&in_open_chat, STRANGER, as_reader)]
    {
        assert_has(refused["text"].as_str().unwrap(), &["may not act"]);
        assert_eq!(refused["show_alert"], true);
    }

    assert_has(&rig.telegram.press(&message, ME, "Ack"), &["Acked by U777"]);
    assert_eq!(rig.telegram.edited(&message, "Acked by U777").labels(), ["Snooze 1h", "Resolve"]);
    rig.telegram.press(&in_open_chat, STRANGER, "Resolve");
    let resolved = rig.telegram.edited(&message, "Resolved by U999");
    assert_eq!((resolved.buttons.len(), resolved.edits), (0, 2));
    assert_has(&rig.telegram.menu().join(" "), &["alerts ack snooze resolve investigate oncall"]);
}

#[test]
fn an_answer_that_hangs_or_fails_holds_up_no_press_and_repeats_none() {
    let rig = Rig::serving(json!({"r": alerting(json!({}))}));
    fire(&rig, "disk");
    let message = rig.arrives("disk");
    let press =
        |index: usize| rig.telegram.queue_press(&message, ME, json!({"data": message.buttons[index].1}));

    let gate = rig.telegram.answer_fault.hold();
    press(0);
    gate.wait_for(1);
    rig.telegram.edited(&message, "Acked by");
    rig.telegram.answer_fault.always(refusal(400, "Bad Request: query is too old", Value::Null));
    press(1);
    rig.telegram.edited(&message, "Snoozed by");
    wait_until("both presses are confirmed", || rig.telegram.unconfirmed_updates() == 0);
    gate.open();
    assert_eq!(rig.arrives("disk").edits, 2);
}

#[test]
fn a_test_alert_still_says_so_on_its_last_line_after_a_press() {
    let rig = Rig::serving(json!({"r": alerting(json!({}))}));
    rig.hermes(&["webhook", "test", "r", "--payload", r#"{"name": "disk", "status": "firing"}"#]);
    let message = rig.arrives("disk");
    rig.telegram.press(&message, ME, "Ack");
    let edited = rig.telegram.edited(&message, "Acked by");
    assert!(edited.text.ends_with("This is a test."), "{}", edited.text);
}

#[test]
fn on_sqlite_a_button_from_before_a_restore_does_not_act_on_the_alert_that_has_its_id_now() {
    let rig = Rig::serving(json!({"r": alerting(json!({}))}));
    rig.hermes(&["backup", "copy"]);
    fire(&rig, "Earlier");
    let earlier = rig.arrives("Earlier");
    rig.stop();
    rig.hermes(&["restore", "copy"]);
    rig.start();
    fire(&rig, "Later");
    assert_has(&rig.arrives("Later").text, &["al_1"]);
    assert_has(&rig.telegram.press(&earlier, ME, "Resolve"), &["no longer has this alert"]);
    assert_has(&rig.hermes(&["alerts", "list", "--state", "firing"]), &["Later"]);
}

#[test]
fn on_sqlite_an_ack_that_waited_for_the_gateway_comes_before_the_step_that_is_overdue() {
    let route = alerting(json!({"escalate": [{"after": "100s", "to": format!("telegram:{COLLEAGUE}")}]}));
    let rig = Rig::serving(json!({"r": route}));
    ["Taken", "Left"].iter().for_each(|name| fire(&rig, name));
    let taken = rig.arrives("Taken");
    rig.stop();
    rig.telegram.queue_press(&taken, ME, json!({"data": taken.buttons[0].1}));
    rig.database("ledger.db").execute_batch("UPDATE alerts SET due_at = 0, unowned_since = 0").unwrap();
    let first_poll = rig.telegram.polling_fault.hold();
    rig.start();
    fire(&rig, "Retried");
    first_poll.open();
    wait_until("the other alert escalates", || {
        rig.telegram.sent("Left").iter().any(|it| it.chat == COLLEAGUE)
    });
    assert_lacks(&rig.hermes(&["alerts", "show", "al_1"]), &["paged"]);
}
