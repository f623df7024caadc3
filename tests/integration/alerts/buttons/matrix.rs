//! Reactions in Matrix, and private rooms.

use std::sync::atomic::Ordering;

use super::stage;
use crate::alerts::fire;
use crate::support::services::{Matrix, Saying};
use crate::support::*;

#[test]
fn only_an_admitted_persons_reaction_to_an_alert_counts() {
    let stage = stage::<Matrix>(&["matrix:!ops"], json!({}));
    let matrix = &stage.service;
    stage.say(Saying::of("!alerts"));
    let no_alert = stage.shows("No alert is open");
    fire(&stage.rig, "disk");
    let alert = stage.shows("disk");
    assert!(alert.text.ends_with("React: 👀 Ack · 💤 Snooze 1h · ✅ Resolve"), "{}", alert.text);
    wait_until("the reactions are offered", || matrix.offered(&alert) == ["👀", "💤", "✅"]);

    matrix.react(&no_alert, "@u0:a", "✅");
    matrix.react(&alert, "@u1:a", "✅");
    matrix.react(&alert, "@u0:a", "🎉");
    matrix.react(&alert, "@u0:a", "👍\u{FE0F}");
    assert!(stage.shows("Acked by @u0:a").text.ends_with("React: 💤 Snooze 1h · ✅ Resolve"));
    assert_lacks(&stage.rig.log(), &["press by user @bot:a"]);
    matrix.react(&alert, "@u0:a", "✅");
    assert_lacks(&stage.shows("Resolved by @u0:a").text, &["React"]);
    assert_eq!((matrix.offered(&alert).len(), matrix.offered(&no_alert).len()), (3, 0));
}

#[test]
fn reactions_that_hang_hold_up_no_alert_and_one_private_room_serves_every_page() {
    let stage = stage::<Matrix>(&["matrix:@u0:a"], json!({}));
    let rooms = &stage.service.created_rooms;
    let gate = stage.service.reaction_fault.hold();
    fire(&stage.rig, "disk");
    let first = stage.shows_in("!direct0", "disk");
    gate.wait_for(1);
    assert_eq!(*rooms.lock().unwrap(), ["invite"]);

    rooms.lock().unwrap()[0] = "leave";
    fire(&stage.rig, "load");
    stage.shows_in("!direct0", "load");
    assert_eq!(*rooms.lock().unwrap(), ["invite"]);

    rooms.lock().unwrap()[0] = "join";
    fire(&stage.rig, "heat");
    stage.shows_in("!direct0", "heat");
    stage.service.react(&first, "@u0:a", "💤");
    assert_eq!(stage.shows("Snoozed by").id, first.id);
    assert_eq!(stage.posts().len(), 3);
    gate.open();
}

#[test]
fn a_reaction_counts_once_though_its_batch_is_read_again() {
    let stage = stage::<Matrix>(&["matrix:!ops"], json!({}));
    stage.ask("before");
    fire(&stage.rig, "disk");
    let alert = stage.shows("disk");
    stage.rig.stop();
    stage.service.members_fault.always(Reply::Json(502, Value::Null));
    stage.service.react(&alert, "@u0:a", "👀");
    stage.say(Saying { is_private: true, ..Saying::of("ask-later") });
    stage.rig.start();
    stage.shows("Acked by");
    stage.rig.hermes(&["alerts", "snooze", "al_1"]);
    stage.service.members_fault.clear();
    wait_until("the rest of the batch is read", || stage.rig.model.calls() == 2);
    assert_eq!(stage.rig.api("alerts/al_1", None)["state"], "snoozed");
}

#[test]
fn a_sync_that_is_too_large_is_read_in_smaller_parts() {
    let stage = stage::<Matrix>(&["matrix:!ops"], json!({}));
    stage.ask("before");
    stage.rig.stop();
    stage.service.has_huge_timelines.store(true, Ordering::Relaxed);
    stage.say(Saying::of("!alerts"));
    stage.rig.start();
    stage.shows("No alert is open");
}
