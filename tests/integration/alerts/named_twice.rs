//! A chat that a route names both plainly and as a person's.

use crate::alerts::{alerting, fire, fire_with};
use crate::support::services::*;
use crate::support::*;

/// Starts a route that names dev1's Pushover key as a plain chat before it pages dev1.
fn naming_a_pager_twice(route: Value) -> Stage<Pushover> {
    let targets = json!({"deliver": [format!("pushover:{}", Pushover::CHAT), "person:dev1", "telegram"]});
    let people = json!({"people": {"dev1": {"pushover": Pushover::CHAT}}});
    Stage::with_settings(alerting(merged(targets, route)), people)
}

/// Returns, for each message with `text` that Pushover got, whether it was a page.
fn urgency_of(stage: &Stage<Pushover>, text: &str) -> Vec<bool> {
    stage.posts().iter().filter(|post| post.text.contains(text)).map(|post| post.is_urgent).collect()
}

#[test]
fn it_gets_one_page_at_first_and_at_a_replay() {
    let stage = &naming_a_pager_twice(json!({}));
    fire(&stage.rig, "disk");
    stage.rig.reaches("ev_1", "delivered");
    stage.rig.hermes(&["deliveries", "replay", "ev_1"]);
    wait_until("the replay arrives", || urgency_of(stage, "disk").len() >= 2);
    assert_eq!(urgency_of(stage, "disk"), [true, true]);
}

#[test]
fn it_gets_one_page_after_a_mute() {
    let stage = &naming_a_pager_twice(json!({}));
    stage.rig.hermes(&["webhook", "mute", "r"]);
    fire(&stage.rig, "disk");
    stage.rig.hermes(&["webhook", "unmute", "r"]);
    stage.shows("disk");
    assert_eq!(urgency_of(stage, "disk"), [true]);
}

#[test]
fn it_gets_one_page_about_a_silent_route() {
    let stage = &naming_a_pager_twice(json!({"expect_every": "1s"}));
    stage.shows("has had no event");
    let stored = stage.rig.hermes_json(&["deliveries", "list"]);
    assert_eq!(stored.as_array().unwrap().len(), 2, "one for Pushover, and one for Telegram");
    assert_eq!(urgency_of(stage, "has had no event"), [true]);
}

#[test]
fn it_is_paged_when_the_model_fails_on_a_route_that_holds() {
    let stage = &naming_a_pager_twice(json!({"deliver_only": false, "on_model_failure": "hold"}));
    stage.rig.model.fault.always(Reply::model_error(402, "no credit"));
    fire(&stage.rig, "disk");
    assert!(stage.shows("disk").is_urgent);
}

#[test]
fn a_page_shares_no_group_with_a_plain_message() {
    let critical = json!({"field": "severity", "equals": "critical"});
    let stage = &naming_a_pager_twice(json!({
        "deliver": [
            {"when": critical, "to": "person:dev1", "continue": true},
            {"to": format!("pushover:{}", Pushover::CHAT)},
        ],
        "coalesce": {"key": "status", "window_seconds": 2},
    }));
    fire(&stage.rig, "disk");
    fire_with(&stage.rig, "load", json!({"severity": "warning"}));
    assert_eq!(["disk", "load"].map(|name| stage.shows(name).is_urgent), [true, false]);
}

#[test]
fn it_is_not_paged_again_by_the_replay_of_another_targets_dead_letter() {
    let deliver = |telegram: &str| json!({"deliver": ["pushover", "person:dev1", telegram]});
    let settings = json!({
        "people": {"dev1": {"pushover": Pushover::CHAT}},
        "platforms": {"pushover": {"home_channel": Pushover::CHAT}},
    });
    let stage = &Stage::<Pushover>::with_settings(alerting(deliver("telegram:typo")), settings);
    let rig = &stage.rig;
    fire(rig, "disk");
    rig.reaches("ev_1", "delivered");
    rig.reaches("ev_2", "dead");
    rig.change_settings(json!({"platforms": {"webhook": {"routes": {"r": deliver("telegram")}}}}));
    assert_has(&rig.hermes(&["deliveries", "replay", "ev_2"]), &["to telegram"]);
    rig.arrives("disk");
    assert_eq!(rig.hermes_json(&["deliveries", "list"]).as_array().unwrap().len(), 2);
    assert_eq!(urgency_of(stage, "disk"), [true]);
}
