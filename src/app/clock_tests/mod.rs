//! Tests of behaviour that takes minutes or days of real time, or that needs an actor to panic.

mod actors_alone;
mod alerts;
mod bench;
mod clock_steps;
mod fairness;
mod parts;
mod read_ahead;
mod schedules;
mod storms;

use std::time::Duration;

use hermes_actors::model::event::State;
use hermes_actors::model::pacing::Rate;
use hermes_actors::pipeline::SHUTDOWN_GRACE;
use hermes_actors::ports::{Limits, ModelError, SendOutcome};

use self::bench::{OPERATOR, Script, on_bench};
use crate::storage;

const HOUR: u64 = 3600;

fn bad_gateway() -> SendOutcome {
    SendOutcome::Retry { after: None, reason: "502 Bad Gateway".into() }
}

#[test]
fn a_days_outage_is_ridden_out_and_reported_once() {
    let script = Script { chat: |at, _| (at.as_secs() < 25 * HOUR).then(bad_gateway), ..Script::default() };
    on_bench(script, async |bench| {
        bench.post("direct", "first").await;
        bench.post("direct", "second").await;
        bench.run_until(25 * HOUR + 61).await;
        let attempts = bench.attempts("main");
        assert!(attempts[1].0 <= 1 && attempts.windows(2).all(|pair| pair[1].0 - pair[0].0 <= 61));
        assert_eq!(attempts.iter().position(|(_, text)| text != "first"), Some(attempts.len() - 1));
        assert_eq!([bench.state("first"), bench.state("second")], [Some(State::Delivered); 2]);
        let notices = bench.attempts(OPERATOR);
        assert!(
            matches!(&notices[..], [(0..10, began), (_, ended)] if began.contains("502") && ended.contains("recovered")),
            "{notices:?}"
        );
    });
}

#[test]
fn after_two_days_of_failure_an_event_is_a_dead_letter() {
    let script = Script {
        chat: |_, _| Some(SendOutcome::Unknown { reason: "timed out".into() }),
        ..Script::default()
    };
    on_bench(script, async |bench| {
        bench.post("direct", "alert").await;
        bench.run_until(47 * HOUR).await;
        assert_eq!(bench.state("alert"), Some(State::Sending));
        bench.run_until(49 * HOUR).await;
        assert_eq!(bench.state("alert"), Some(State::Dead));
    });
}

#[test]
fn waiting_for_a_platform_to_connect_spends_no_attempt() {
    on_bench(Script { connects_after: Duration::from_secs(HOUR), ..Script::default() }, async |bench| {
        bench.post("direct", "alert").await;
        bench.run_until(HOUR + 1).await;
        assert_eq!(bench.attempts("main"), [(HOUR, "alert".into())]);
    });
}

#[test]
fn a_chat_that_nothing_waits_for_is_not_reported_as_failing() {
    on_bench(Script { connects_after: Duration::from_secs(HOUR), ..Script::default() }, async |bench| {
        bench.post("direct", "taken by the mute").await;
        bench.run_until(10).await;
        bench.pipeline.mutes.mute(&bench.route("direct"), Duration::from_secs(2 * HOUR), None).await.unwrap();
        bench.run_until(60).await;
        bench.post("direct", "muted as it comes").await;
        bench.run_until(HOUR + 60).await;
        assert_eq!(bench.state("muted as it comes"), Some(State::Muted));
        assert_eq!(bench.attempts(OPERATOR), []);
    });
}

#[test]
fn sends_keep_to_the_platforms_rate() {
    const LIMITS: Limits = Limits { per_chat: &[Rate::new(2, 10)], ..Limits::NONE };
    on_bench(Script { limits: LIMITS, ..Script::default() }, async |bench| {
        for text in ["a", "b", "c", "d", "e"] {
            bench.post("direct", text).await;
        }
        bench.run_until(60).await;
        assert_eq!(bench.attempts("main").iter().map(|(at, _)| *at).collect::<Vec<_>>(), [0, 0, 10, 10, 20]);
    });
}

#[test]
fn runs_are_paced_at_thirty_a_minute_and_none_is_dropped() {
    on_bench(Script::default(), async |bench| {
        for n in 0..70 {
            bench.post("agent", &n.to_string()).await;
        }
        bench.run_until(180).await;
        let in_minute = |minute| bench.attempts("main").iter().filter(|(at, _)| at / 60 == minute).count();
        assert_eq!([0, 1, 2].map(in_minute), [30, 30, 10]);
    });
}

#[test]
fn a_backlog_behind_a_hanging_or_failing_model_goes_out_at_the_deadline() {
    let models: [fn(_, &str) -> _; 2] = [|_, _| None, |_, _| Some(Err(ModelError::passing("HTTP 503")))];
    for model in models {
        on_bench(Script { model, ..Script::default() }, async |bench| {
            for n in 0..100 {
                bench.post("agent", &n.to_string()).await;
            }
            bench.run_until(160).await;
            let attempts = bench.attempts("main");
            assert_eq!(attempts.len(), 100);
            assert!(
                (100..=120).contains(&attempts[0].0)
                    && attempts.iter().all(|(_, text)| text.contains("model was unavailable"))
            );
        });
    }
}

#[test]
fn alerts_are_not_paced_behind_a_model_that_refuses() {
    let model = |_, _: &str| Some(Err(ModelError::lasting("HTTP 401")));
    on_bench(Script { model, ..Script::default() }, async |bench| {
        for n in 0..100 {
            bench.post("agent", &n.to_string()).await;
        }
        bench.run_until(5).await;
        assert_eq!(bench.attempts("main").len(), 100);
    });
}

#[test]
fn a_trouble_that_keeps_coming_back_is_reported_twice_and_ends_after_a_calm() {
    let chat =
        |_, text: &str| (text.starts_with("bad")).then(|| SendOutcome::Refused { reason: "400".into() });
    on_bench(Script { chat, ..Script::default() }, async |bench| {
        for n in 0..5 {
            bench.post("direct", &format!("bad {n}")).await;
            bench.post("direct", &format!("good {n}")).await;
        }
        bench.run_until(HOUR).await;
        bench.post("direct", "good at last").await;
        bench.run_until(HOUR + 1).await;
        let recovered = bench.attempts(OPERATOR).into_iter().map(|(_, text)| text.contains("recovered"));
        assert_eq!(recovered.collect::<Vec<_>>(), [false, true, false, true]);
    });
}

#[test]
fn an_event_that_keeps_causing_a_panic_dies_alone() {
    let script = Script {
        chat: |_, text| if text.ends_with("bad send") { panic!("scripted") } else { None },
        model: |_, prompt| if prompt == "bad run" { panic!("scripted") } else { Some(Ok(prompt.into())) },
        ..Script::default()
    };
    on_bench(script, async |bench| {
        let events =
            [("direct", "bad send"), ("direct", "good send"), ("agent", "bad run"), ("agent", "good run")];
        for (route, text) in events {
            bench.post(route, text).await;
        }
        bench.run_until(120).await;
        assert_eq!(
            events.map(|(_, text)| bench.state(text).unwrap()),
            [State::Dead, State::Delivered, State::Dead, State::Delivered]
        );
        let actors = bench.pipeline.metrics.actors.snapshot();
        let restarted: Vec<_> =
            actors.iter().filter(|it| it.restarts > 0).map(|it| (&*it.actor, it.restarts)).collect();
        assert_eq!(restarted, [("AgentRunner", 15), ("DeliveryActor", 15)]);
    });
}

#[test]
fn a_shutdown_puts_a_hanging_run_back_within_its_grace() {
    on_bench(Script { model: |_, _| None, ..Script::default() }, async |bench| {
        bench.post("agent", "slow").await;
        bench.run_until(1).await;
        tokio::time::timeout(SHUTDOWN_GRACE, bench.pipeline.shut_down()).await.unwrap();
        assert_eq!(bench.state("slow"), Some(State::Waiting));
    });
}

#[test]
fn retention_removes_old_events_and_mirrors_but_nothing_unfinished() {
    let script = Script {
        chat: |_, text| match text {
            "dead" => Some(SendOutcome::Refused { reason: "403".into() }),
            "waiting" => {
                Some(SendOutcome::Retry { after: Some(Duration::from_secs(24 * HOUR)), reason: "429".into() })
            }
            _ => None,
        },
        settings: "retention: {events_days: 0.05, mirrors_days: 0.1}",
        ..Script::default()
    };
    on_bench(script, async |bench| {
        let texts = ["done", "dead", "waiting"];
        for text in texts {
            bench.post("direct", text).await;
        }
        let mirrors = || storage::session_reports(&bench.home).unwrap().unwrap().list().unwrap()[0].mirrors;
        bench.run_until(HOUR).await;
        assert_eq!(bench.state("done"), Some(State::Delivered));
        bench.run_until(2 * HOUR).await;
        assert_eq!(
            (texts.map(|text| bench.state(text)), mirrors()),
            ([None, Some(State::Dead), Some(State::Sending)], 1)
        );
        bench.run_until(3 * HOUR).await;
        assert_eq!(mirrors(), 0);
    });
}
