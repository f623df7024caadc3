//! Mutes and quiet hours, and what is posted when they end.

use hermes_actors::model::event::State;
use serde_json::json;

use super::super::HOUR;
use super::super::bench::{Script, on_bench};
use super::alerting;

#[test]
fn what_still_fires_is_posted_when_its_routes_mute_ends() {
    let script =
        alerting!("deliver: ['local:main', 'local:other'], escalate: {after: 10m, to: 'person:dev2'}");
    on_bench(script, async |bench| {
        bench.fire("Earlier").await;
        bench.say("main", "/mute r 2 hours moving the database", None).await;
        bench.fire("Passing").await;
        bench.fire("Lasting").await;
        bench.end("Passing").await;
        bench.run_until(3 * HOUR).await;
        let mut told = bench.headings("other");
        told.sort();
        assert_eq!(
            told,
            [
                "0 firing: Earlier",
                "0 🔕 dev1 has muted route 'r' until Mon 2026-03-02 02:00 UTC: moving the database",
                "120 🔔 Route 'r' is no longer muted. 3 event(s) came meanwhile. To see them: hermes deliveries list --route r --state muted",
                "120 🔔 Still open after the mute: Earlier",
                "120 🔔 Still open after the mute: Lasting",
            ]
        );
        assert!(bench.headings("dev2").iter().map(|it| &it[..3]).eq(["130", "130"]));
    });
}

#[test]
fn a_mute_by_label_covers_only_what_matches() {
    on_bench(alerting!("deliver: ['local:main', 'local:other']"), async |bench| {
        assert!(
            bench
                .say("main", "/mute team=db* severity!=critical 3h upgrade", None)
                .await
                .contains("muted until")
        );
        let muted = bench.fire_with("Slow", json!({"labels": {"team": "dba"}})).await;
        bench.fire_with("Down", json!({"labels": {"team": "dba"}, "severity": "critical"})).await;
        bench.fire_with("Web", json!({"labels": {"team": "web"}})).await;
        assert_eq!(bench.state(&muted), Some(State::Muted));
        assert!(bench.say("main", "/mute", None).await.contains("by dev1: upgrade"));
        bench.run_until(HOUR).await;
        bench.say("main", "/unmute severity!=critical team=db*", None).await;
        bench.run_until(5 * HOUR).await;
        let told = bench.headings("other");
        assert_eq!(
            told[..3],
            [
                "0 🔕 dev1 has muted the alerts that match severity!=critical team=db* until Mon 2026-03-02 03:00 UTC: upgrade",
                "0 firing: Down",
                "0 firing: Web",
            ]
        );
        assert!(
            told.len() == 5 && told.contains(&"60 🔔 Still open after the mute: Slow".into()),
            "{told:?}"
        );
    });
}

#[test]
fn quiet_hours_hold_what_is_not_critical_until_the_morning() {
    let script = alerting!(
        "deliver: 'local:main', quiet_hours: {between: '22:00-07:00', when: {field: severity, not_equals: critical}}"
    );
    on_bench(script, async |bench| {
        bench.fire("Lasting").await;
        bench.fire("Passing").await;
        bench.fire_with("Down", json!({"severity": "critical"})).await;
        bench.end("Passing").await;
        bench.run_until(8 * HOUR).await;
        assert_eq!(
            bench.headings("main"),
            ["0 firing: Down", "420 🔔 Still open after quiet hours: Lasting"]
        );
    });
}

#[test]
fn the_list_says_which_alerts_quiet_hours_hold() {
    on_bench(alerting!("deliver: 'local:main', quiet_hours: {between: '22:00-07:00'}"), async |bench| {
        bench.fire("Lasting").await;
        assert!(bench.say("main", "/alerts", None).await.ends_with("firing, held by quiet hours"));
        bench.run_until(8 * HOUR).await;
        assert!(bench.say("main", "/alerts", None).await.ends_with("firing"));
    });
}

#[test]
fn whoever_is_on_call_is_told_of_a_mute() {
    for mute in ["/mute r", "/mute r team=db"] {
        on_bench(alerting!("deliver: ['local:main', 'oncall:primary']"), async |bench| {
            bench.say("main", mute, None).await;
            assert!(bench.headings("dev1")[0].contains("dev1 has muted"), "{mute}");
        });
    }
}

#[test]
fn a_muted_alert_does_not_use_up_its_routes_rate_limit() {
    on_bench(alerting!("deliver: 'local:main', rate_limit: 2"), async |bench| {
        bench.say("main", "/mute r title=Noisy", None).await;
        for name in ["Noisy", "Noisy", "Noisy", "DiskFull"] {
            bench.fire(name).await;
        }
        assert_eq!(bench.headings("main")[1..], ["0 firing: DiskFull"]);
    });
}

#[test]
fn a_mute_holds_on_a_route_that_has_had_alerts_with_no_mute() {
    for mute in ["/mute r", "/mute r title=Noisy"] {
        on_bench(alerting!("deliver: 'local:main'"), async |bench| {
            bench.fire("Earlier").await;
            bench.say("main", mute, None).await;
            let muted = bench.fire("Noisy").await;
            assert_eq!(bench.state(&muted), Some(State::Muted), "{mute}");
        });
    }
}

#[test]
fn a_mistyped_or_misplaced_label_mutes_nothing() {
    on_bench(alerting!("deliver: 'local:main'"), async |bench| {
        for rest in [
            "2h team=db",
            "2h instance=https://a.example",
            "team = db 2h",
            "team:db 2h",
            "team= db 2h",
            "team=db,web 2h",
            "al_1 2h",
            "Disk",
        ] {
            let answer = bench.say("main", &format!("/mute r {rest}"), None).await;
            assert!(answer.starts_with("Nothing was muted"), "{rest}: {answer}");
        }
        let answer = bench.say("main", "/mute r team=db for 1h 30m moving it", None).await;
        assert!(answer.contains("r team=db are muted until Mon 2026-03-02 01:30"), "{answer}");
        bench.fire("Disk").await;
        let answer = bench.say("main", "/snooze 2h disk=95%, known", None).await;
        assert!(answer.contains("Snoozed by"), "{answer}");
    });
}
