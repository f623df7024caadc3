//! Acks, snoozes and resolves, and what each chat sees of them.

use hermes_actors::model::event::State;
use hermes_actors::model::pacing::Rate;
use hermes_actors::ports::Limits;
use serde_json::json;

use super::super::HOUR;
use super::super::bench::{Script, on_bench};
use super::{alerting, buttons};

#[test]
fn every_copy_says_who_has_the_alert_until_the_ack_lapses() {
    on_bench(alerting!("deliver: ['local:main', 'local:other']"), async |bench| {
        bench.fire("DiskFull").await;
        let first = bench.sent_to("main")[0].clone();
        assert_eq!(
            (first.text.as_str(), buttons(&first)),
            ("firing: DiskFull\n\nAlert al_1", vec!["ack", "snooze", "resolve"])
        );

        assert_eq!(bench.say("main", "/ack", Some(&first)).await, "DiskFull (al_1)\n👀 Acked by dev1");
        for chat in ["main", "other"] {
            let copy = bench.current(&bench.sent_to(chat)[0]);
            assert_eq!(copy.text, "firing: DiskFull\n\nAlert al_1\n\n👀 Acked by dev1");
            assert_eq!(buttons(&copy), ["snooze", "resolve"]);
        }
        let repeat = bench.fire("DiskFull").await;
        assert_eq!(bench.state(&repeat), Some(State::Muted));

        bench.run_until(5 * HOUR).await;
        assert_eq!(
            bench.headings("other"),
            ["0 firing: DiskFull", "240 ⏰ Still open, and its ack has lapsed: DiskFull"]
        );
        let reminder = bench.sent_to("main").into_iter().rfind(|it| !it.is_edit).unwrap();
        assert_eq!(reminder.replies_to.as_ref(), Some(&first.message_id));
        assert!(bench.current(&first).text.ends_with("nobody has it"));
    });
}

#[test]
fn where_nothing_can_be_edited_a_reply_says_who_has_it() {
    on_bench(
        Script { can_edit: false, ..alerting!("deliver: ['local:main', 'local:other']") },
        async |bench| {
            bench.fire("DiskFull").await;
            bench.say("main", "/snooze 2h", None).await;
            bench.end("DiskFull").await;
            let expected = ["0 firing: DiskFull", "0 DiskFull (al_1)", "0 resolved: DiskFull"];
            assert_eq!([bench.headings("main"), bench.headings("other")], [expected, expected]);
            assert!(
                bench.sent_to("other")[1].text.ends_with("💤 Snoozed by dev1 until Mon 2026-03-02 02:00 UTC")
            );
        },
    );
}

#[test]
fn only_a_member_that_newly_fires_takes_an_ack_back() {
    on_bench(alerting!("deliver: 'local:main'"), async |bench| {
        let hosts =
            |second: &str| json!({"hosts": [{"id": "a", "status": "firing"}, {"id": "b", "status": second}]});
        bench.fire_with("DiskFull", json!({"hosts": [{"id": "a"}]})).await;
        bench.say("main", "/ack al_1", None).await;
        let held = bench.fire_with("DiskFull", hosts("resolved")).await;
        assert_eq!(bench.state(&held), Some(State::Muted));
        let posted = bench.fire_with("DiskFull", hosts("firing")).await;
        assert_eq!(bench.state(&posted), Some(State::Delivered));
        assert!(bench.sent_to("main").iter().any(|it| it.text.ends_with("since a new member is firing")));
        assert!(
            bench
                .say("main", "/alerts", None)
                .await
                .starts_with("Open alerts: 1 firing\nal_1 DiskFull · warning")
        );
    });
}

#[test]
fn a_new_alert_remembers_how_the_last_one_ended() {
    on_bench(alerting!("deliver: 'local:main'"), async |bench| {
        bench.fire("DiskFull").await;
        bench.run_until(600).await;
        bench.end("DiskFull").await;
        let resolved = bench.sent_to("main")[1].clone();
        assert_eq!(
            (resolved.text.as_str(), buttons(&resolved)),
            ("resolved: DiskFull\n\nAlert al_1 · resolved after 10 min", vec![])
        );
        assert!(buttons(&bench.current(&bench.sent_to("main")[0])).is_empty());
        assert!(bench.say("main", "/ack al_1", None).await.starts_with("Nothing changed"));

        bench.run_until(24 * HOUR).await;
        bench.fire("DiskFull").await;
        bench.run_until(24 * HOUR + 14 * 60 + 1).await;
        bench.say("main", "/resolve restarted pgbouncer", None).await;
        bench.run_until(3 * 24 * HOUR).await;
        bench.fire("DiskFull").await;
        let third = bench.sent_to("main").pop().unwrap();
        let history = "3rd time in 7 days. Last: Tuesday, 14 min, resolved by dev1: restarted pgbouncer";
        assert_eq!(
            (third.text, third.replies_to),
            (format!("firing: DiskFull\n\nAlert al_3 · {history}"), None)
        );
    });
}

#[test]
fn a_command_never_guesses_among_several_alerts_nor_past_a_mistyped_id() {
    on_bench(alerting!("deliver: 'local:main'"), async |bench| {
        bench.fire("DiskFull").await;
        for text in ["/resolve 12", "/resolve al-7 done", "/ack ev_1"] {
            assert!(bench.say("main", text, None).await.starts_with("Which alert?"), "{text}");
        }
        for text in ["/snooze 2", "/snooze later", "/snooze 90d"] {
            assert!(bench.say("main", text, None).await.starts_with("To snooze it"), "{text}");
        }
        bench.fire("CertExpires").await;
        assert!(bench.say("main", "/ack", None).await.starts_with("Which alert?"));
        assert_eq!(bench.say("main", "/ack AL_9", None).await, "There is no alert al_9 here.");
        assert_eq!(bench.say("other", "/alerts", None).await, "No alert is open in this chat.");
        assert!(bench.say("main", "/alerts", None).await.starts_with("Open alerts: 2 firing"));
    });
}

#[test]
fn a_reply_to_a_digest_acts_on_all_its_alerts() {
    const SLOW: Limits =
        Limits { part_units: 4000, per_chat: &[Rate::new(1, 1), Rate::new(20, 60)], per_bot: None };
    on_bench(Script { limits: SLOW, ..alerting!("deliver: 'local:main'") }, async |bench| {
        for number in 0..60 {
            bench.fire(&format!("Disk{number}")).await;
        }
        bench.run_until(10).await;
        let digest = bench.sent_to("main")[1].clone();
        assert!(digest.text.starts_with("📦 59 messages") && buttons(&digest).is_empty());
        assert!(bench.say("main", "/ack", Some(&digest)).await.ends_with("In all, 59 were changed."));
        bench.run_until(20).await;
        assert!(
            bench.say("main", "/alerts", None).await.starts_with("Open alerts: 1 firing, 59 acked\nal_1 ")
        );
    });
}

#[test]
fn a_resolve_that_the_route_does_not_post_still_ends_its_alert() {
    let script = alerting!(
        "deliver: 'local:main', filters: {field: status, equals: firing}, escalate: {after: 5m, to: 'person:dev2'}"
    );
    on_bench(script, async |bench| {
        bench.fire("DiskFull").await;
        let resolve = bench.end("DiskFull").await;
        bench.run_until(HOUR).await;
        assert_eq!(bench.state(&resolve), Some(State::Ignored));
        assert!(bench.sent_to("dev2").is_empty());
        assert!(bench.current(&bench.sent_to("main")[0]).text.contains("✅ Resolved after"));
    });
}

#[test]
fn a_models_answer_gets_the_alerts_lines_and_an_acked_repeat_costs_no_run() {
    let script = Script {
        can_edit: true,
        route: ", alert: {key: name, title: '{name}', resolved_when: {field: text, equals: over}}",
        ..Script::default()
    };
    on_bench(script, async |bench| {
        let post = async |id: &str| {
            bench.submit(bench.verified_payload("agent", id, &json!({"name": "DiskFull", "text": id}))).await;
            bench.settle().await;
        };
        post("full").await;
        let first = bench.sent_to("main")[0].clone();
        assert!(first.text.starts_with("summary of") && first.text.ends_with("\n\nAlert al_1"));
        assert_eq!(buttons(&first).len(), 3);
        bench.say("main", "/ack", Some(&first)).await;
        post("again").await;
        assert_eq!(bench.state("again"), Some(State::Muted));
    });
}

#[test]
fn a_command_that_names_another_alert_never_acts_on_the_only_open_one() {
    on_bench(alerting!("deliver: 'local:{chat}'"), async |bench| {
        bench.fire_with("Here", json!({"chat": "main"})).await;
        bench.fire_with("There", json!({"chat": "other"})).await;
        for command in ["/snooze 8h al_2", "/resolve fixed al_2", "/ack it is al_2"] {
            assert!(bench.say("main", command, None).await.starts_with("Which alert?"), "{command}");
        }
    });
}

#[test]
fn a_reply_that_names_another_alert_never_acts_on_the_one_that_it_replies_to() {
    on_bench(alerting!("deliver: 'local:main'"), async |bench| {
        for name in ["First", "Second", "Third"] {
            bench.fire(name).await;
        }
        let first = bench.sent_to("main").remove(0);
        for command in ["/snooze 2h al_2", "/resolve fixed al_2"] {
            let answer = bench.say("main", command, Some(&first)).await;
            assert!(answer.starts_with("Which alert? Give its id first"), "{command}: {answer}");
        }
        bench.say("main", "/resolve al_2,al_3 fixed", Some(&first)).await;
        let open = bench.say("main", "/alerts", None).await;
        assert!(open.starts_with("Open alerts: 1 firing\n") && open.contains("First"), "{open}");
    });
}

#[test]
fn a_group_that_its_alerts_resolve_has_overtaken_says_so() {
    let script = alerting!(
        "coalesce: {key: team, window_seconds: 60}, deliver: \
         [{when: {field: severity, equals: critical}, to: 'local:other', continue: true}, {to: 'local:main'}]"
    );
    on_bench(script, async |bench| {
        bench.fire_with("Disk", json!({"team": "db"})).await;
        bench.fire_with("Disk", json!({"team": "db", "severity": "critical", "status": "resolved"})).await;
        bench.run_until(30).await;
        bench.fire_with("Load", json!({"team": "db"})).await;
        bench.run_until(HOUR).await;
        let last = bench.sent_to("main").pop().unwrap().text;
        assert!(last.contains("firing: Disk") && last.ends_with("Resolved meanwhile: al_1"), "{last}");
    });
}
