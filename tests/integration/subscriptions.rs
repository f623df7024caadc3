//! `hermes webhook` and `hermes profile`.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const FILE: &str = "webhook_subscriptions.json";

#[test]
fn a_route_is_served_from_subscribe_until_remove() {
    let rig = Rig::configured(
        json!({}),
        json!({"platforms": {"webhook": {"public_url": "https://hooks.example/"}}}),
    )
    .started();
    let prompt = "build {route} failed: {payload}";
    let said = rig.hermes(&[
        "webhook",
        "subscribe",
        "CI Alerts",
        "--prompt",
        prompt,
        "--deliver",
        "telegram",
        "--mirror-to-session",
    ]);
    let secret = format!("  Secret: {}", rig.read_json(FILE)["ci-alerts"]["secret"].as_str().unwrap());
    let expected = [
        "",
        "  Created webhook subscription: ci-alerts",
        "  URL:    https://hooks.example/webhooks/ci-alerts",
        "  Profile: default",
        &secret,
        "  Events: (all)",
        "  Deliver: telegram",
        "  Replies: each delivery is mirrored into the target chat's session",
    ];
    assert_eq!(said.lines().take(expected.len()).collect::<Vec<_>>(), expected);
    let mode = rig.path(FILE).metadata().ok().map(|file| file.permissions().mode() & 0o777);
    assert_eq!(mode, (!rig.is_on_postgres()).then_some(0o600));

    rig.hermes(&["webhook", "test", "ci-alerts", "--payload", r#"{"job": "ask-77"}"#]);
    rig.arrives("seen-77");
    assert_has(&rig.model.shown_for("77"), &["build ci-alerts failed: {"]);
    rig.hermes(&["webhook", "remove", "ci-alerts"]);
    assert_eq!(rig.post("ci-alerts", "x").status, 404);
    assert_has(&rig.refused(&["webhook", "remove", "ci-alerts"]), &["No subscription named 'ci-alerts'."]);
}

#[test]
fn subscribing_again_changes_only_what_is_named() {
    let rig = Rig::configured(json!({}), json!({}));
    let before = direct(
        json!({"secret": "kept", "profile": "default", "rate_limit": 5, "deliver_extra": {"thread_id": 9}}),
    );
    rig.write(FILE, json!({"r": before}).to_string());
    let output =
        rig.run(&["webhook", "subscribe", "r", "--deliver-chat-id", "-100", "--mirror-to-session"], "");
    assert_has(&output.stdout, &["Updated webhook subscription: r", "Secret: kept"]);
    assert_has(&output.stderr, &["outsiders' text will enter the conversation with a user's authority"]);
    assert_eq!(
        rig.read_json(FILE)["r"],
        merged(before, json!({"deliver_extra": {"chat_id": "-100"}, "mirror_to_session": true}))
    );
}

#[test]
fn a_route_that_could_not_work_is_not_saved() {
    let rig = Rig::configured(json!({"fixed": direct(json!({}))}), json!({}));
    let cases: [(&[&str], &str); 5] = [
        (&["r", "--deliver", "telegramm"], "Did you mean 'telegram'?"),
        (&["r", "--deliver-only"], "needs a chat"),
        (&["r", "--route-profile", "nobody"], "no profile 'nobody'"),
        (&["../r"], "cannot be a route's name"),
        (&["fixed"], "config.yaml"),
    ];
    for (args, cause) in cases {
        assert_has(&rig.refused(&[&["webhook", "subscribe"], args].concat()), &[cause]);
    }
    assert!(!rig.has(FILE));
    rig.write(FILE, "{\"old\": {");
    assert_has(&rig.refused(&["webhook", "subscribe", "r"]), &["not valid JSON"]);
    assert_eq!(rig.read(FILE), "{\"old\": {");
}

#[test]
fn routes_of_the_config_file_are_listed_and_tested() {
    let rig = Rig::serving(
        json!({"fixed": direct(json!({"prompt": "got {event_type}", "events": ["push"], "mirror_to_session": true}))}),
    );
    let listed = rig.hermes(&["webhook", "list"]);
    assert_has(&listed, &["◆ fixed", &rig.url("/webhooks/fixed"), "Mirror:  on", "config.yaml"]);
    assert_lacks(&listed, &[SECRET]);
    assert_has(&rig.hermes(&["webhook", "test", "fixed"]), &["Response (200)", "delivered"]);
    assert_eq!(rig.telegram.texts(""), [marked_as_test("got push")]);
    rig.stop();
    assert_has(&rig.refused(&["webhook", "test", "fixed"]), &["not running"]);
}

#[test]
fn a_named_profile_subscribes_where_the_gateway_reads() {
    let rig = Rig::configured(json!({}), json!({})).with_work_profile().started();
    let said =
        rig.hermes(&["-p", "work", "webhook", "subscribe", "r", "--deliver", "telegram", "--deliver-only"]);
    assert_has(&said, &["/p/work/webhooks/r", "Profile: work"]);
    rig.hermes(&["-p", "work", "webhook", "test", "r"]);
    assert_eq!(rig.arrives("test event").token, WORK_BOT);

    let secret = rig.read_json(FILE)["r"]["secret"].as_str().unwrap().to_owned();
    assert_has(
        &rig.refused(&["webhook", "subscribe", "r", "--route-profile", "default", "--secret", &secret]),
        &["new secret"],
    );
    assert_lacks(
        &rig.hermes(&["webhook", "subscribe", "r", "--route-profile", "default"]),
        &[&secret, "/p/work"],
    );
    assert_eq!(rig.run(&["-p", "work", "gateway", "run"], "").status, Some(78));

    assert_has(&rig.hermes(&["profile", "create", "late"]), &["Restart the gateway"]);
    assert_has(&rig.refused(&["-p", "late", "webhook", "subscribe", "other"]), &["Restart"]);
}

#[test]
fn a_profile_that_no_gateway_serves_gets_no_route() {
    let rig = Rig::serving(json!({}));
    rig.hermes(&["profile", "create", "work"]);
    for args in [
        ["-p", "work", "webhook", "subscribe", "r"],
        ["webhook", "subscribe", "r", "--route-profile", "work"],
    ] {
        assert_has(&rig.refused(&args), &["multiplex_profiles"]);
    }
    assert!(!rig.has(FILE) && !rig.has(&format!("profiles/work/{FILE}")));
}

#[test]
fn profiles_are_made_listed_and_chosen() {
    let rig = Rig::configured(json!({}), json!({}));
    rig.hermes(&["profile", "create", "Work", "--clone"]);
    assert_eq!(rig.read("profiles/work/.env"), rig.read(".env"));
    assert_has(&rig.refused(&["profile", "create", "work"]), &["exists already"]);
    assert_has(&rig.refused(&["profile", "create", "root"]), &["reserved"]);
    let warning_for = |name| rig.run(&["profile", "create", name, "--clone-from", "work"], "").stderr;
    assert_has(&warning_for("staging"), &["take it from 'work'"]);
    assert_eq!(warning_for("zoo"), "");
    rig.hermes(&["profile", "use", "work"]);
    assert_has(&rig.hermes(&["profile", "list"]), &["  default", "* work"]);
    assert_has(&rig.hermes(&["profile", "show"]), &["Profile: work", "stand-in", "telegram"]);
    assert_has(&rig.hermes(&["-p", "default", "profile", "show"]), &["Profile: default"]);
}
