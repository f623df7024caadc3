//! Who is paged, and when.

use std::time::Duration;

use hermes_actors::model::pacing::Rate;
use hermes_actors::ports::{Limits, SendOutcome};
use serde_json::json;

use super::super::HOUR;
use super::super::bench::{OPERATOR, Script, on_bench};
use super::alerting;

#[test]
fn steps_run_on_time_for_whoever_is_on_call_then_until_an_ack() {
    let script = alerting!(
        "deliver: 'local:main', escalate: [{after: 10m, repeat: 1h, to: 'oncall:primary'}, \
         {after: 20m, to: 'local:lead', when: {field: severity, equals: critical}}]"
    );
    on_bench(script, async |bench| {
        bench.jump(Duration::from_secs((7 * 24 - 1) * HOUR)).await;
        bench.fire("DiskFull").await;
        bench.run_until(2 * HOUR).await;
        assert_eq!(bench.headings("dev1"), ["10030 🚨 Not acked for 10 min: DiskFull"]);
        assert_eq!(bench.headings("dev2"), ["10090 🚨 Not acked for 70 min: DiskFull"]);
        assert!(bench.sent_to("lead").is_empty());

        // The step applies from now on, and is overdue.
        bench.fire_with("DiskFull", json!({"severity": "critical"})).await;
        let page = bench.sent_to("lead").pop().unwrap();
        assert!(page.controls.is_urgent && page.text.contains("firing: DiskFull"));
        bench.say("lead", "/ack", Some(&page)).await;
        bench.run_until(5 * HOUR).await;
        assert_eq!(bench.headings("dev2").len(), 1);
        assert!(bench.current(&bench.sent_to("dev1")[0]).text.ends_with("Acked by dev1"));
    });
}

#[test]
fn a_waiting_page_is_not_doubled_and_an_ack_withdraws_it() {
    let down = |at: Duration, text: &str| {
        let is_down = text.contains("Not acked") && at.as_secs() < HOUR;
        is_down.then(|| SendOutcome::Retry { after: None, reason: "502".into() })
    };
    let script = alerting!("deliver: 'local:main', escalate: {after: 1m, repeat: 1m, to: 'person:dev2'}");
    on_bench(Script { chat: down, ..script }, async |bench| {
        bench.fire("Acked").await;
        bench.fire("Open").await;
        bench.run_until(HOUR / 2).await;
        bench.say("main", "/ack al_1", None).await;
        bench.run_until(HOUR - 1).await;
        let attempts = bench.sent_to("dev2").len();
        bench.run_until(HOUR + 59).await;
        let arrived = &bench.sent_to("dev2")[attempts..];
        assert!(
            (1..=2).contains(&arrived.len()) && arrived.iter().all(|it| it.text.contains("Open")),
            "{arrived:?}"
        );
    });
}

#[test]
fn someone_who_cannot_be_reached_holds_up_nobody_and_is_reported() {
    let script = alerting!("deliver: 'local:main', escalate: {after: 1m, to: ['telegram:5', 'person:dev2']}");
    on_bench(script, async |bench| {
        bench.fire("DiskFull").await;
        bench.run_until(61).await;
        assert_eq!(bench.headings("dev2"), ["1 🚨 Not acked for 60 s: DiskFull"]);
        let notice = bench.sent_to(OPERATOR).pop().unwrap().text;
        assert!(
            notice.contains("Escalation on route 'r' is failing") && notice.contains("telegram:5"),
            "{notice}"
        );
    });
}

#[test]
fn a_page_goes_ahead_of_waiting_alerts() {
    const SLOW: Limits = Limits { part_units: 4000, per_chat: &[Rate::new(1, 1)], per_bot: None };
    let script = alerting!("deliver: 'local:other', escalate: {after: 3s, to: 'local:main'}");
    on_bench(Script { limits: SLOW, ..script }, async |bench| {
        bench.fire("DiskFull").await;
        for number in 0..20 {
            bench.post("direct", &format!("noise-{number}")).await;
        }
        bench.run_until(30).await;
        let page = bench.sent_to("main").into_iter().find(|it| it.controls.is_urgent).unwrap();
        assert!(page.at.as_secs() <= 4, "{page:?}");
    });
}

#[test]
fn setting_the_clock_neither_hastens_nor_delays_a_page() {
    for hours in [-5, 5] {
        on_bench(
            alerting!("deliver: 'local:main', escalate: {after: 30m, to: 'person:dev2'}"),
            async |bench| {
                bench.fire("DiskFull").await;
                bench.run_until(300).await;
                bench.step_clock(hours);
                bench.run_until(HOUR).await;
                assert_eq!(bench.headings("dev2"), ["30 🚨 Not acked for 30 min: DiskFull"]);
            },
        );
    }
}

#[test]
fn a_silent_route_is_an_alert_that_escalates_and_ends_with_the_next_event() {
    let script =
        alerting!("deliver: 'local:main', expect_every: 1h, escalate: {after: 10m, to: 'oncall:primary'}");
    on_bench(script, async |bench| {
        bench.run_until(2 * HOUR).await;
        assert_eq!(bench.headings("dev1"), ["70 🚨 Not acked for 10 min: Route 'r' is silent"]);
        bench.end("Watchdog").await;
        assert!(bench.current(&bench.sent_to("dev1")[0]).text.ends_with("✅ Resolved after 60 min"));
        assert_eq!(bench.say("main", "/alerts", None).await, "No alert is open in this chat.");
    });
}

#[test]
fn a_page_that_waited_for_its_group_is_withdrawn_too() {
    on_bench(alerting!("deliver: 'oncall:primary', coalesce: {key: name}"), async |bench| {
        bench.fire("DiskFull").await;
        bench.say("main", "/resolve al_1", None).await;
        bench.run_until(HOUR).await;
        assert!(bench.sent_to("dev1").is_empty());
    });
}

#[test]
fn a_refused_page_goes_to_the_fallback() {
    let refuse =
        |_, text: &str| text.starts_with('🚨').then(|| SendOutcome::Refused { reason: "403".into() });
    let script =
        alerting!("deliver: 'local:main', fallback: 'local:spare', escalate: {after: 1m, to: 'person:dev2'}");
    on_bench(Script { chat: refuse, ..script }, async |bench| {
        bench.fire("DiskFull").await;
        bench.run_until(HOUR).await;
        assert_eq!(bench.headings("spare"), ["1 ⚠️ Sent here because local:dev2 refused this."]);
    });
}

#[test]
fn one_routes_storm_does_not_bury_anothers_page_in_its_digest() {
    const SLOW: Limits = Limits { part_units: 4000, per_chat: &[Rate::new(1, 10)], per_bot: None };
    let script = alerting!(
        "deliver: 'person:dev1'}, other: {secret: s, deliver_only: true, prompt: '{text}', deliver: 'person:dev1', alert: {key: text}"
    );
    on_bench(Script { limits: SLOW, ..script }, async |bench| {
        for number in 0..30 {
            bench.fire(&format!("n{number}")).await;
        }
        bench.post("other", "DbDown").await;
        bench.run_until(30).await;
        let page = bench.sent_to("dev1").pop().unwrap();
        assert!(page.text.starts_with("DbDown") && !page.controls.buttons.is_empty(), "{page:?}");
    });
}

#[test]
fn two_steps_that_differ_only_in_their_condition_both_run() {
    let script = alerting!(
        "deliver: 'local:main', escalate: [\
         {after: 1m, to: 'person:dev2', when: {field: severity, equals: warning}}, \
         {after: 1m, to: 'person:dev2', when: {field: severity, equals: critical}}]"
    );
    on_bench(script, async |bench| {
        bench.fire("Disk").await;
        bench.run_until(HOUR).await;
        bench.fire_with("Disk", json!({"severity": "critical"})).await;
        bench.run_until(2 * HOUR).await;
        assert_eq!(bench.headings("dev2").len(), 2);
    });
}
