//! What happens when a chat refuses, stalls or moves.

use std::time::Duration;

use crate::support::*;

fn unwaited(keys: Value) -> Value {
    direct(merged(json!({"direct_wait_seconds": 0}), keys))
}

#[test]
fn an_outage_is_ridden_out_in_order_with_no_mark() {
    let rig = Rig::serving(json!({"r": unwaited(json!({}))}));
    rig.telegram.fault.always(refusal(502, "Bad Gateway", Value::Null));
    ["1", "2", "3"].iter().for_each(|text| assert_eq!(rig.post("r", text).body["status"], "queued"));
    rig.logs("502 Bad Gateway");
    rig.telegram.fault.clear();
    rig.arrives("3");
    assert_eq!(rig.telegram.texts(""), ["1", "2", "3"]);
}

#[test]
fn an_unknown_outcome_marks_an_alert_or_an_answer_as_a_possible_duplicate() {
    let rig = Rig::serving(json!({"r": direct(json!({}))}));
    rig.telegram.fault_after.first([Reply::HangUp]);
    rig.post("r", "alert");
    rig.telegram.fault_after.first([Reply::HangUp]);
    rig.say("ask-question");
    wait_until("both are sent twice", || rig.telegram.sent_count() == 4);
    assert_eq!(
        rig.telegram.texts("").iter().map(|text| text.contains("may be a duplicate")).collect::<Vec<_>>(),
        [false, true, false, true]
    );
}

#[test]
fn a_stuck_chat_holds_no_other() {
    let rig = Rig::serving(
        json!({"group": unwaited(json!({"deliver_extra": {"chat_id": GROUP}})), "home": direct(json!({}))}),
    );
    let gate = rig.telegram.fault.hold();
    rig.post("group", "stuck");
    gate.wait_for(1);
    rig.telegram.fault.clear();
    assert_eq!((rig.post("home", "free").status, rig.telegram.texts("")), (200, vec!["free".into()]));
}

#[test]
fn retry_after_is_obeyed_across_a_restart() {
    let rig = Rig::serving(json!({"r": unwaited(json!({}))}));
    rig.telegram.fault.first([refusal(429, "Too Many Requests: retry after 2", json!({"retry_after": 2}))]);
    rig.post("r", "held");
    rig.logs("retry after 2");
    rig.kill();
    rig.start();
    assert_eq!(rig.arrives("held").text, "held");
    let attempts = rig.telegram.attempts();
    assert!(attempts[1] - attempts[0] >= Duration::from_secs(2));
}

#[test]
fn a_refusal_is_tried_once_and_a_redelivery_starts_afresh() {
    let rig = Rig::serving(json!({"r": direct(json!({}))}));
    rig.telegram.fault.first([refusal(403, "Forbidden: bot was blocked by the user", Value::Null)]);
    assert_eq!(rig.post_as("d-1", "r", "first").status, 502);
    assert_eq!(rig.post("r", "second").status, 200);
    assert_eq!(rig.post_as("d-1", "r", "first").status, 200);
    assert_eq!(
        (rig.telegram.texts(""), rig.telegram.attempts().len()),
        (vec!["second".into(), "first".into()], 3)
    );
}

#[test]
fn refused_markup_goes_out_as_plain_text() {
    let rig = Rig::serving(json!({"r": direct(json!({"prompt": "**{text}** [log](https://ci.example/1)"}))}));
    rig.telegram.fault.set(|request| {
        request.get("parse_mode").map(|_| refusal(400, "Bad Request: can't parse entities", Value::Null))
    });
    assert_eq!(rig.post("r", "failed").status, 200);
    assert_eq!(rig.arrives("failed").raw, "failed log (https://ci.example/1)");
}

#[test]
fn a_groups_upgrade_is_followed_with_its_session_and_access() {
    let old = -555;
    let member = 999;
    let routes = json!({"r": direct(json!({"mirror_to_session": true, "deliver_extra": {"chat_id": old}}))});
    let rig = Rig::configured(routes, json!({"telegram": {"group_allowed_chats": [old]}})).started();
    rig.ask_in(BOT, old, member, "before", json!({}));
    let moved = refusal(
        400,
        "Bad Request: group chat was upgraded to a supergroup chat",
        json!({"migrate_to_chat_id": GROUP}),
    );
    rig.telegram.fault.set(move |request| (request["chat_id"] == old).then(|| moved.clone()));
    rig.post("r", "disk full");
    assert_eq!(rig.arrives("disk full").chat, GROUP);
    rig.stop();
    rig.start();
    assert_has(&rig.ask_in(BOT, GROUP, member, "after", json!({})), &["ask-before", "disk full"]);
}

#[test]
fn a_replay_after_a_markup_fallback_is_whole_and_every_part_is_marked() {
    let rig = Rig::serving(json!({"r": direct(json!({"payload_markup": true}))}));
    rig.telegram.fault.set(|request| {
        let text = request["text"].as_str()?;
        let is_html = request["parse_mode"] == "HTML";
        text.contains("two").then(|| match is_html {
            true => refusal(400, "Bad Request: can't parse entities", Value::Null),
            false => refusal(403, "Forbidden", Value::Null),
        })
    });
    let text = ["one", "two", "three"].map(|word| format!("**{word}** {}", "x".repeat(3000))).join("\n\n");
    assert_eq!(rig.post_as("d-1", "r", &text).status, 502);
    rig.telegram.fault.clear();
    rig.hermes(&["deliveries", "replay", "d-1"]);
    rig.reaches("d-1", "delivered");
    let replayed = &rig.telegram.texts("")[1..];
    assert_eq!(replayed.len(), 3);
    for (part, word) in replayed.iter().zip(["one", "two", "three"]) {
        assert_has(part, &["may be a duplicate", word]);
    }
}

#[test]
fn dropping_a_message_does_not_lift_retry_after() {
    let rig = Rig::serving(json!({"r": unwaited(json!({}))}));
    rig.telegram.fault.first([refusal(429, "Too Many Requests: retry after 2", json!({"retry_after": 2}))]);
    rig.post_as("d-1", "r", "first");
    rig.logs("retry after 2");
    rig.run(&["deliveries", "drop", "d-1"], "");
    rig.post("r", "second");
    rig.arrives("second");
    let attempts = rig.telegram.attempts();
    assert!(attempts[1] - attempts[0] >= Duration::from_secs(2));
}

#[test]
fn a_revoked_token_keeps_messages_waiting() {
    let rig = Rig::serving(json!({"r": unwaited(json!({}))}));
    rig.telegram.fault.first([refusal(401, "Unauthorized", Value::Null)]);
    rig.post("r", "kept");
    assert_eq!(rig.arrives("kept").text, "kept");
}

#[test]
fn a_bot_has_128_sends_in_flight_and_the_other_chats_wait_in_the_ledger() {
    let rig = Rig::serving(json!({"r": unwaited(json!({"deliver_extra": {"chat_id": "{chat}"}}))}));
    let gate = rig.telegram.fault.hold();
    for chat in 1..=150 {
        assert_eq!(rig.post_with("r", &[], &json!({"text": "alert", "chat": chat})).status, 202);
    }
    gate.wait_for(128);
    wait_until("all are queued", || rig.count_in_ledger("SELECT count(*) FROM outbox") == 150);
    // On a slow machine a held send times out, leaves its place for a moment, and is repeated.
    let in_flight = || rig.count_in_ledger("SELECT count(*) FROM outbox WHERE in_flight");
    assert_eq!(eventually("every place is taken", || Some(in_flight()).filter(|count| *count >= 128)), 128);
    gate.open();
    // This counts chats, since a repeated send arrives twice.
    let chats =
        || rig.telegram.sent("").iter().map(|sent| sent.chat).collect::<std::collections::HashSet<_>>().len();
    wait_until("every chat has its alert", || chats() == 150);
}

#[test]
fn a_chat_that_is_upgraded_in_mid_send_gets_each_message_once_and_in_order() {
    const UPGRADED: i64 = -1009999;
    let rig = Rig::serving(
        json!({"r": direct(json!({"deliver_extra": {"chat_id": GROUP}, "direct_wait_seconds": 0}))}),
    );
    let gate = Gate::default();
    let held = gate.clone();
    rig.telegram.fault.set(move |request| {
        if request["chat_id"] == GROUP {
            held.pass();
        }
        None
    });
    rig.post("r", "alert one");
    rig.post("r", "alert two");
    gate.wait_for(1);
    rig.telegram.say(BOT, GROUP, ME, "", json!({"text": null, "migrate_to_chat_id": UPGRADED}));
    rig.logs("was upgraded");
    // An answer is sent ahead of alerts. Once it has arrived, the new chat's lane has seen the alerts too.
    rig.ask_in(BOT, UPGRADED, ME, "here", json!({"text": "@gateway_bot ask-here"}));
    gate.open();
    assert_eq!(rig.arrives("alert two").chat, UPGRADED);
    assert_eq!(rig.telegram.texts("alert "), ["alert one", "alert two"]);
}
