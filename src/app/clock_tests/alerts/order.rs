//! Events reach their alert or their thread in the order in which they came, however long their scripts take.

use futures_util::future::join_all;
use hermes_actors::ingress::Verdict;
use hermes_actors::model::event::State;
use serde_json::{Value, json};

use super::super::bench::{Bench, Script, on_bench};
use super::{alerting, buttons};

fn event(name: &str, status: &str, script_takes: u64) -> Value {
    json!({"name": name, "status": status, "script_takes": script_takes})
}

/// Posts the events in this order, each with its delivery id, without waiting for one answer before the next.
async fn post_overlapping(bench: &Bench, route: &str, events: &[(&str, Value)]) -> Vec<Verdict> {
    let post = |(id, payload): &(&str, Value)| bench.submit(bench.verified_payload(route, id, payload));
    let verdicts = join_all(events.iter().map(post)).await;
    bench.settle().await;
    verdicts
}

/// Returns the second and the first line of each new message.
fn texts(bench: &Bench) -> Vec<(u64, String)> {
    let new = bench.sent_to("main").into_iter().filter(|it| !it.is_edit);
    new.map(|it| (it.at.as_secs(), it.text.lines().next().unwrap().to_owned())).collect()
}

#[test]
fn a_quick_recovery_resolves_the_alert_whose_script_was_slow() {
    on_bench(alerting!("deliver: local, script: slow.py"), async |bench| {
        let events = [("1", event("Disk", "firing", 3)), ("2", event("Disk", "resolved", 0))];
        post_overlapping(&bench, "r", &events).await;
        assert_eq!(bench.headings("main"), ["0 firing: Disk", "0 resolved: Disk"]);
        assert_eq!(bench.say("main", "/alerts", None).await, "No alert is open in this chat.");
    });
}

#[test]
fn a_slow_recovery_does_not_resolve_what_fired_after_it() {
    for script_fails in [false, true] {
        on_bench(alerting!("deliver: local, script: slow.py, fallback: 'local:other'"), async |bench| {
            bench.fire("Disk").await;
            let mut recovery = event("Disk", "resolved", 3);
            recovery["script_fails"] = script_fails.into();
            post_overlapping(&bench, "r", &[("1", recovery), ("2", event("Disk", "firing", 0))]).await;
            let last = bench.sent_to("main").into_iter().rfind(|it| !it.is_edit).unwrap();
            assert!(last.text.starts_with("firing: Disk\n\nAlert al_2"), "{}", last.text);
            assert_eq!(buttons(&bench.current(&last)), ["ack", "snooze", "resolve"]);
        });
    }
}

#[test]
fn scripts_still_run_side_by_side_and_an_ignored_event_is_answered_at_once() {
    let script = alerting!("deliver: local, script: slow.py, filters: {field: name, not_equals: Noise}");
    on_bench(script, async |bench| {
        let events = [("1", event("A", "firing", 3)), ("2", event("B", "firing", 3))];
        let noise = async {
            let verdict = post_overlapping(&bench, "r", &[("3", event("Noise", "firing", 0))]).await;
            assert!(matches!(verdict[..], [Verdict::Ignored { .. }]) && bench.sent_to("main").is_empty());
            post_overlapping(&bench, "r", &[("4", event("C", "firing", 0))]).await;
        };
        tokio::join!(post_overlapping(&bench, "r", &events), noise);
        assert_eq!(texts(&bench), ["A", "B", "C"].map(|name| (3, format!("firing: {name}"))));
    });
}

#[test]
fn a_retry_during_a_slow_script_is_a_duplicate_and_holds_nothing_up() {
    on_bench(alerting!("deliver: local, script: slow.py"), async |bench| {
        let slow = ("1", event("A", "firing", 3));
        let events = [slow.clone(), ("2", event("B", "firing", 0)), slow, ("3", event("C", "firing", 0))];
        let verdicts = post_overlapping(&bench, "r", &events).await;
        assert!(matches!(verdicts[2], Verdict::Duplicate { .. }));
        assert_eq!(texts(&bench), ["A", "B", "C"].map(|name| (3, format!("firing: {name}"))));
    });
}

#[test]
fn a_script_that_hangs_and_its_retries_hold_later_events_up_only_briefly_and_leave_them_in_order() {
    on_bench(alerting!("deliver: local, script: slow.py"), async |bench| {
        let mut hanging = event("A", "firing", 30);
        hanging["script_fails"] = true.into();
        let mut events = vec![("1", hanging); 3];
        events.extend([("2", event("B", "firing", 2)), ("3", event("B", "resolved", 0))]);
        post_overlapping(&bench, "r", &events).await;
        assert_eq!(texts(&bench), ["firing: B", "resolved: B"].map(|text| (5, text.to_owned())));
    });
}

#[test]
fn an_event_that_lost_its_place_does_not_undo_what_its_sender_said_later() {
    for (late, later, open_alerts) in [("firing", "resolved", 0), ("resolved", "firing", 1)] {
        on_bench(alerting!("deliver: local, script: slow.py"), async |bench| {
            bench.fire("Disk").await;
            let events = [("late", event("Disk", late, 20)), ("later", event("Disk", later, 0))];
            post_overlapping(&bench, "r", &events).await;
            assert_eq!(texts(&bench)[1..], [(5, format!("{later}: Disk"))]);
            assert_eq!(bench.state("late"), Some(State::Muted));
            assert_eq!(bench.say("main", "/alerts", None).await.matches("al_").count().min(1), open_alerts);
        });
    }
}

#[test]
fn an_event_that_lost_its_place_is_posted_unless_a_later_one_says_otherwise() {
    on_bench(alerting!("deliver: local, script: slow.py"), async |bench| {
        let events = [
            ("1", event("Disk", "resolved", 10)),
            ("2", event("Disk", "firing", 20)),
            ("3", event("Load", "resolved", 0)),
        ];
        post_overlapping(&bench, "r", &events).await;
        assert_eq!(texts(&bench).last(), Some(&(20, "firing: Disk".into())));
        assert_eq!(buttons(bench.sent_to("main").last().unwrap()), ["ack", "snooze", "resolve"]);
    });
}

#[test]
fn a_small_recovery_waits_for_a_large_event_that_waits_for_memory() {
    // A regular expression makes the route's events share the memory for parsed payloads.
    on_bench(alerting!("deliver: local, filters: {field: name, regex: '.'}"), async |bench| {
        let mut events = ["A", "B", "C", "D", "E", "F"].map(|name| (name, event(name, "firing", 0))).to_vec();
        for (_, payload) in &mut events {
            payload["filler"] = "x".repeat(1_000_000).into();
        }
        events.push(("end", event("F", "resolved", 0)));
        post_overlapping(&bench, "r", &events).await;
        assert_eq!(bench.headings("main")[5..], ["0 firing: F", "0 resolved: F"]);
    });
}

#[test]
fn only_a_route_with_alerts_or_threads_waits_for_earlier_scripts() {
    let more_routes = ", plain: {secret: s, deliver_only: true, prompt: '{status}', deliver: local, script: slow.py}, \
        threaded: {secret: s, deliver_only: true, prompt: '{status}', deliver: local, script: slow.py, thread_key: '{name}'}";
    for (route, expected) in
        [("plain", [(0, "done"), (3, "begun")]), ("threaded", [(3, "begun"), (3, "done")])]
    {
        on_bench(Script { more_routes, ..Script::default() }, async |bench| {
            post_overlapping(&bench, route, &[("1", event("A", "begun", 3)), ("2", event("A", "done", 0))])
                .await;
            assert_eq!(texts(&bench), expected.map(|(at, text)| (at, text.to_owned())));
        });
    }
}
