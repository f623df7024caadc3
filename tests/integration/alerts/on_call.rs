//! People, schedules and overrides.

use super::{alerting, fire};
use crate::support::*;

/// dev1 is on call, since the rotation has not begun.
fn rotation() -> Value {
    json!({
        "timezone": "UTC",
        "people": {"dev1": {"telegram": ME}, "dev2": {"telegram": COLLEAGUE}},
        "schedules": {"primary": {"people": ["dev1", "dev2"], "rotate": "7d", "from": "2100-01-04T09:00"}},
    })
}

#[test]
fn an_override_holds_from_the_next_event_until_it_is_cleared() {
    let rig =
        Rig::configured(json!({"r": alerting(json!({"deliver": "oncall:primary"}))}), rotation()).started();
    assert_eq!(rig.hermes(&["oncall"]), "primary: dev1 until Mon 2100-01-11 09:00 UTC, then dev2\n");
    fire(&rig, "Usual");
    assert_has(
        &rig.hermes(&["oncall", "override", "primary", "dev2", "2h"]),
        &["primary: dev2 (override) until"],
    );
    fire(&rig, "Covered");
    rig.say("/oncall");
    assert_has(&rig.arrives("primary:").text, &["dev2 (override)", "then dev1"]);
    assert_eq!(rig.hermes_json(&["oncall"])[0]["next"]["person"], "dev1");
    if !rig.is_on_postgres() {
        rig.hermes(&["backup", "backup"]);
        assert_has(&rig.read("../backup/oncall_overrides.json"), &["dev2"]);
    }
    assert_has(&rig.hermes(&["oncall", "clear", "primary"]), &["Removed 1"]);
    fire(&rig, "Back");
    assert_eq!(["Usual", "Covered", "Back"].map(|name| rig.arrives(name).chat), [ME, COLLEAGUE, ME]);

    let refused = |args: &[&str]| rig.refused(&[&["oncall", "override"], args].concat());
    assert_has(&refused(&["primry", "dev2", "2h"]), &["Did you mean 'primary'?"]);
    assert_has(&refused(&["primary", "nobody", "2h"]), &["not listed under people"]);
    assert_has(&refused(&["primary", "dev2", "2"]), &["with its unit"]);
    assert_has(&refused(&["primary", "dev2", "2h", "--from", "2020-01-01"]), &["ended already"]);
}

#[test]
fn unmute_is_answered_once_in_its_chat_whether_or_not_that_is_the_chat_of_the_person_on_call() {
    for (on_call, told) in [("dev1", vec![ME]), ("dev2", vec![ME, COLLEAGUE])] {
        let settings = merged(rotation(), json!({"schedules": {"primary": {"people": [on_call]}}}));
        let rig =
            Rig::configured(json!({"r": alerting(json!({"deliver": "oncall:primary"}))}), settings).started();
        rig.say("/mute r 1h");
        rig.arrives("is muted until");
        rig.say("/unmute");
        let ends = || Vec::from_iter(rig.telegram.sent("no longer muted").iter().map(|it| it.chat));
        wait_until("each chat hears", || told.iter().all(|chat| ends().contains(chat)));
        rig.ask("afterwards");
        assert_eq!(ends().len(), told.len());
    }
}

#[test]
fn a_new_rotation_needs_no_restart_and_a_mistake_in_it_loses_no_page() {
    let rig =
        Rig::configured(json!({"r": alerting(json!({"deliver": "oncall:primary"}))}), rotation()).started();
    rig.change_settings(json!({"schedules": {"primary": {"people": ["dev2", "dev1"]}}}));
    fire(&rig, "Changed");
    rig.change_settings(json!({"schedules": {"primary": {"people": ["nobody"]}}}));
    fire(&rig, "Mistaken");
    rig.change_settings(json!({"schedules": null}));
    fire(&rig, "Removed");
    assert_eq!(["Changed", "Mistaken", "Removed"].map(|name| rig.arrives(name).chat), [COLLEAGUE; 3]);
    assert_has(&rig.api("status", None)["problems"].to_string(), &["primary"]);
}

#[test]
fn a_profile_has_people_of_its_own() {
    let route = alerting(json!({"deliver": "person:dev1", "profile": "work"}));
    let rig = Rig::configured(json!({"r": route}), rotation()).with_work_profile();
    let checked = rig.run(&["config", "check"], "");
    assert_has(
        &(checked.stdout + &checked.stderr),
        &["not listed under people in the profile work's config.yaml"],
    );
    let settings = "profiles/work/config.yaml";
    rig.write(
        settings,
        merged(rig.read_json(settings), json!({"people": {"dev1": {"telegram": 5}}})).to_string(),
    );
    rig.start();
    rig.try_send_signed("/p/work/webhooks/r", &[], br#"{"name": "DiskFull", "status": "firing"}"#);
    let page = rig.arrives("DiskFull");
    assert_eq!((page.token.as_str(), page.chat), (WORK_BOT, 5));
}

#[test]
fn an_override_of_whole_days_ends_at_its_hour_though_the_clocks_change() {
    let rig = Rig::configured(json!({}), merged(rotation(), json!({"timezone": "Europe/Berlin"})));
    let shown = rig.hermes(&["oncall", "override", "primary", "dev2", "7d", "--from", "2100-10-25 09:00"]);
    assert_has(&shown, &["09:00 CEST until Mon 2100-11-01 09:00 CET"]);

    rig.change_settings(json!({"people": {"dev2": null}, "schedules": {"primary": {"people": ["dev1"]}}}));
    assert_has(&rig.hermes(&["oncall"]), &["It has no effect"]);
}

#[test]
fn oncall_and_the_doctor_say_that_a_new_time_zone_needs_a_restart() {
    let rig = Rig::configured(json!({}), rotation()).started();
    assert_eq!(rig.run(&["oncall"], "").stderr, "");
    rig.change_settings(json!({"timezone": "America/New_York"}));
    assert_has(&rig.run(&["oncall"], "").stderr, &["Restart it"]);
    assert_has(&rig.run(&["doctor"], "").stdout, &["changed since it started"]);
}

#[test]
fn config_check_names_each_likely_slip_in_a_rotation_and_no_other() {
    for (change, expected) in [
        (json!({"schedules": {"primary": {"rotate": "1M"}}}), "no unit for months"),
        (json!({"schedules": {"primary": {"rotate": "weekly"}}}), "rotate"),
        (
            json!({"schedules": {"primary": {"from": "2026-01-05T09:00[America/New_York]"}}}),
            "give the zone under",
        ),
        (json!({"people": {"dev2": {"telegram": ME}}}), "'dev1' has the same id"),
    ] {
        let routes = json!({"r": alerting(json!({"deliver": "oncall:primary"}))});
        let output = Rig::configured(routes, merged(rotation(), change)).run(&["config", "check"], "");
        let said = output.stdout + &output.stderr;
        assert_has(&said, &[expected]);
        assert_lacks(&said, &["not listed under schedules"]);
    }
}
