//! Dry runs, `config test` and the doctor.

use super::alerting;
use crate::support::services::{Discord, Matrix, Ntfy, Service};
use crate::support::*;

/// A team's settings as they are checked in, with no `.env` beside them.
const CHECKED_IN: &str = r#"
timezone: UTC
storage: {url: "${DATABASE_URL}", secret_key: "${STORAGE_KEY}"}
mcp_servers: {wiki: {url: "${WIKI_URL}"}}
people:
  dev1: {telegram: 777}
  dev2: {telegram: 778, ntfy: "${DEV2_TOPIC}"}
schedules:
  primary: {people: [dev1, dev2], rotate: 7d, from: "2026-01-05T09:00"}
platforms:
  telegram: {token: "${BOT_TOKEN}"}
  http: {endpoints: {tickets: {url: "${TICKETS_URL}", secret: "${TICKETS_SECRET}"}}}
  webhook:
    port: ${PORT}
    public_url: ${PUBLIC_URL}
    routes:
      alerts:
        preset: alertmanager
        secret: ${ALERTS_SECRET}
        deliver_only: true
        deliver:
          - {when: {field: commonLabels.severity, equals: critical}, to: "oncall:primary", continue: true}
          - {to: "slack:C0"}
        escalate: [{after: 10m, to: "person:dev2"}]
        quiet_hours: {between: "22:00-07:00", when: {field: commonLabels.severity, not_equals: critical}}
      builds: {events: [failed], deliver: telegram}
"#;
const DISK_FULL: &str = r#"{"status": "firing", "groupKey": "g", "commonLabels": {"alertname": "DiskFull", "severity": "critical"}}"#;

fn checkout() -> Rig {
    let rig = Rig::bare();
    rig.write("config.yaml", CHECKED_IN);
    rig.write("../ci/payloads/disk-full.json", DISK_FULL);
    rig
}

fn config_test(rig: &Rig, tests: &str) -> (Option<i32>, String) {
    rig.write("../ci/tests.yaml", tests);
    let output = rig.run(&["config", "test", "ci/tests.yaml"], "");
    (output.status, output.stdout + &output.stderr)
}

/// Returns a file whose one test posts the critical alert during dev2's shift.
fn expecting(expect: &str) -> String {
    format!(
        "tests: [{{route: alerts, payload_file: payloads/disk-full.json, at: '2026-01-13T03:00', expect: {expect}}}]"
    )
}

fn routed() -> Value {
    alerting(json!({
        "deliver": [
            {"when": {"field": "severity", "equals": "critical"}, "to": "oncall:primary", "continue": true},
            {"when": {"field": "name", "exists": true}, "to": format!("telegram:{GROUP}")},
        ],
        "escalate": [{"after": "10m", "repeat": "30m", "to": "person:dev2"}],
    }))
}

fn team() -> Value {
    json!({
        "timezone": "UTC",
        "people": {"dev1": {"telegram": ME}, "dev2": {"telegram": COLLEAGUE}},
        "schedules": {"primary": {"people": ["dev1"]}},
    })
}

#[test]
fn a_dry_run_shows_the_rules_the_alert_and_the_escalation() {
    let now = jiff::Timestamp::now();
    let hour = |offset: i64| (now + jiff::SignedDuration::from_hours(offset)).strftime("%H:%M").to_string();
    let quiet_hours = json!({"between": format!("{}-{}", hour(-1), hour(1)), "when": {"field": "severity", "equals": "low"}});
    let routes =
        json!({"r": merged(routed(), json!({"quiet_hours": quiet_hours})), "plain": direct(json!({}))});
    let rig = Rig::configured(routes, team()).started();
    let dry_run = |payload: &str| rig.run(&["webhook", "test", "r", "--dry-run", "--payload", payload], "");

    let critical = r#"{"name": "DiskFull", "severity": "critical"}"#;
    let lines = [
        "Rule:       1, when severity is \"critical\"\nPerson:     oncall:primary = person:dev1 (telegram:777)\n",
        "Rule:       2, when name exists",
        "Alert:      DiskFull (firing, severity critical)\nAlert key:  DiskFull\nQuiet:      not held",
        "Escalation: step 1, after 10m, then every 30m: person:dev2 (telegram:778)",
    ];
    assert_has(&dry_run(critical).stdout, &lines);
    let resolved = dry_run(r#"{"name": "x", "severity": "low", "status": "resolved"}"#).stdout;
    assert_has(&resolved, &["(resolved, severity low)", "Quiet:      held by", "no step applies"]);
    let unmatched = dry_run("{}");
    assert_has(&unmatched.stdout, &["Rule:       none matches", "no key, since the payload lacks {name}"]);
    assert_eq!(unmatched.status, Some(1));

    let printed = rig.hermes_json(&["webhook", "test", "r", "--dry-run", "--payload", critical]);
    for preview in [printed, rig.api("routes/r/preview", Some(json!({"payload": critical})))] {
        assert_eq!(preview["rules"][0]["to"][0]["person"], "dev1");
        assert_eq!(preview["alert"]["state"], "firing");
        assert_eq!(preview["escalation"][0]["to"][0]["chats"], json!(["telegram:778"]));
    }
    assert_lacks(&rig.hermes(&["webhook", "test", "plain", "--dry-run"]), &["Rule", "Alert"]);
    assert!(rig.hermes_json(&["webhook", "test", "plain", "--dry-run"]).get("rules").is_none());
}

#[test]
fn subscribing_again_keeps_rules_and_escalation() {
    let rig = Rig::configured(json!({}), team());
    rig.write(
        "webhook_subscriptions.json",
        json!({"r": merged(routed(), json!({"secret": SECRET}))}).to_string(),
    );
    let printed = rig.hermes(&["webhook", "subscribe", "r", "--description", "Disks"]);
    assert_has(&rig.refused(&["webhook", "subscribe", "r", "--deliver", "telegram"]), &["has rules"]);
    for key in ["deliver", "alert", "escalate"] {
        assert_eq!(rig.read_json("webhook_subscriptions.json")["r"][key], routed()[key]);
    }
    for text in [printed, rig.hermes(&["webhook", "list"])] {
        assert_has(
            &text,
            &["to oncall:primary, and continue", "after 10m, then every 30m, page person:dev2"],
        );
    }
    let replaced = rig.hermes(&["webhook", "subscribe", "r", "--deliver", r#"[{"to": "person:dev1"}]"#]);
    assert_has(&replaced, &["Deliver: person:dev1\n"]);
}

#[test]
fn the_manuals_tests_pass_on_a_checkout_with_no_secrets_and_write_nothing() {
    let rig = checkout();
    let example = include_str!("../../../docs/testing-routes.md").split("```yaml").nth(1).unwrap();
    let (status, printed) = config_test(&rig, example.split("```").next().unwrap());
    assert_eq!(status, Some(0), "{printed}");
    assert_has(&printed, &["2 test(s) passed"]);
    assert_eq!(std::fs::read_dir(rig.path("")).unwrap().count(), 1);

    let others = "tests:
      - {route: builds, payload: {type: passed}, expect: {ignored: true}}
      - {route: builds, payload: {}, headers: {X-Gitlab-Event: failed}, expect: {to: telegram, alert: false}}";
    for tests in [
        others.into(),
        expecting("{to: [slack:C0, person:dev2], held: false}"),
        expecting("{to: [slack:C0, telegram:778, 'ntfy:${DEV2_TOPIC}'], escalate: [person:dev2]}"),
    ] {
        let (status, printed) = config_test(&rig, &tests);
        assert_eq!(status, Some(0), "{tests}: {printed}");
    }
}

#[test]
fn a_wrong_expectation_or_a_mistake_in_the_file_fails() {
    let rig = checkout();
    let (_, printed) = config_test(&rig, &expecting("{to: [person:dev1, slack:C0]}"));
    let report =
        ["expected [person:dev1, slack:C0]", "got [oncall:primary = person:dev2", "matched rule 1, when"];
    assert_has(&printed, &report);
    for (tests, complaint) in [
        (expecting("{to: [slack:C0]}"), "to: got"),
        (expecting("{to: [slack:C0, telegram:778]}"), "to: got"),
        (expecting("{to: [slack:C0, oncall:primary, email]}"), "to: got"),
        (expecting("{escalate: []}"), "escalate: got [after 10m: person:dev2"),
        (expecting("{escalate: [{after: 5m, to: person:dev2}]}"), "escalate: expected [after 5m"),
        (expecting("{alert: {state: resolved}}"), "alert.state: got \"firing\""),
        (expecting("{held: true}"), "held: got false"),
        (expecting("{ignored: true}"), "ignored: got false"),
        ("tests: [{route: builds, payload: {type: x}, expect: {to: telegram}}]".into(), "its type is 'x'"),
        (expecting("{escalte: []}"), "Did you mean 'escalate'?"),
        (expecting("{to: }"), "no value"),
        (expecting("{}"), "expected what to check"),
        ("tests: []".into(), "has no test"),
    ] {
        let (status, printed) = config_test(&rig, &tests);
        assert_eq!(status, Some(1), "{tests}: {printed}");
        assert_has(&printed, &[complaint]);
    }
}

#[test]
fn a_mistake_in_the_settings_fails_their_tests() {
    let rig = checkout();
    for (right, wrong, complaint) in [
        ("to: \"person:dev2\"", "to: \"person:dev3\"", "'dev3' is not listed"),
        ("quiet_hours:", "quiet_hour:", "Did you mean 'quiet_hours'?"),
        ("${PORT}", "eighty", "expected a number"),
        ("after: 10m", "after: '${DELAY}'", "${DELAY} is not set"),
    ] {
        rig.write("config.yaml", CHECKED_IN.replace(right, wrong));
        let (status, printed) = config_test(&rig, &expecting("{alert: true}"));
        assert_eq!(status, Some(1), "{wrong}: {printed}");
        assert_has(&printed, &[complaint]);
    }
}

#[test]
fn the_doctor_names_who_cannot_be_paged_or_cannot_ack() {
    let people = json!({
        "people": {
            "dev2": {"discord": "123", "matrix": "@dev2:a", "ntfy": "pager"},
            "newcomer": {"telegram": UNKNOWN_CHAT},
        },
        "platforms": {
            "discord": std::sync::Arc::<Discord>::default().start(),
            "matrix": std::sync::Arc::<Matrix>::default().start(),
            "ntfy": std::sync::Arc::<Ntfy>::default().start(),
        },
    });
    let steps = json!([{"after": "5m", "to": ["person:dev2", format!("telegram:{UNKNOWN_CHAT}")]}]);
    let rig =
        Rig::configured(json!({"r": merged(routed(), json!({"escalate": steps}))}), merged(team(), people));
    let findings = || {
        let all: Vec<Value> = serde_json::from_str(&rig.run(&["doctor", "--json"], "").stdout).unwrap();
        all.iter()
            .map(|it| format!("{} {} {} {}\n", it["check"], it["level"], it["message"], it["fix"]))
            .collect::<String>()
    };
    let printed = findings();
    let expected = [
        r#""error" "no page reaches newcomer on telegram"#,
        "Have newcomer open the bot in Telegram and press Start",
        r#""Bot: telegram" "error" "the bot cannot reach chat 404"#,
        r#""ok" "dev1 on telegram"#,
        "newcomer is not allowed to talk to the bot on telegram",
        "only a message can show whether discord reaches dev2",
        "route 'r' sends alerts to ntfy",
    ];
    assert_has(&printed, &expected);
    assert_lacks(
        &printed,
        &["no page reaches dev", "dev1 is not allowed", "channel @123", "cannot be found"],
    );

    rig.change_settings(json!({"platforms": {"webhook": {"public_url": "https://hermes.example.org"}}}));
    assert_lacks(&findings(), &["Ack link"]);
}

#[test]
fn a_test_that_an_acked_test_holds_back_says_how_to_end_that_one() {
    let rig = Rig::serving(json!({"r": direct(json!({"preset": "alertmanager"}))}));
    rig.hermes(&["webhook", "test", "r", "--wait"]);
    rig.hermes(&["alerts", "ack", "al_1"]);
    assert_has(
        &rig.refused(&["webhook", "test", "r", "--wait"]),
        &["al_1 is acked", "hermes alerts resolve ID"],
    );
    rig.hermes(&["alerts", "resolve", "al_1"]);
    rig.hermes(&["webhook", "test", "r", "--wait"]);
}
