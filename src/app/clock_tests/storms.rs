//! Tests digests, groups and mutes, over minutes and hours.

use std::time::Duration;

use hermes_actors::model::event::State;
use hermes_actors::model::pacing::Rate;
use hermes_actors::ports::{Limits, SendOutcome};

use super::HOUR;
use super::bench::{Bench, Script, on_bench};

const SLOW: Limits =
    Limits { part_units: 400, per_chat: &[Rate::new(1, 1), Rate::new(20, 60)], per_bot: None };

async fn post_many(bench: &Bench, count: usize) -> Vec<String> {
    let texts: Vec<_> = (0..count).map(|n| format!("alert-{n}")).collect();
    for text in &texts {
        bench.post("direct", text).await;
    }
    texts
}

fn alerts_in(attempts: &[(u64, String)]) -> Vec<&str> {
    attempts.iter().flat_map(|(_, text)| text.lines()).filter(|line| line.starts_with("alert-")).collect()
}

#[test]
fn a_storm_is_packed_within_the_limits_and_single_messages_come_back() {
    on_bench(Script { limits: SLOW, ..Script::default() }, async |bench| {
        let texts = post_many(&bench, 300).await;
        bench.run_until(30).await;
        let attempts = bench.attempts("main");
        assert_eq!(alerts_in(&attempts), texts);
        assert!(attempts.len() <= 12 && attempts.iter().all(|(_, text)| text.encode_utf16().count() <= 400));
        bench.run_until(200).await;
        for text in ["a", "b", "c"] {
            bench.post("direct", text).await;
        }
        bench.run_until(210).await;
        assert_eq!(
            bench.attempts("main")[attempts.len()..],
            [(200, "a".into()), (201, "b".into()), (202, "c".into())]
        );
    });
}

#[test]
fn a_sustained_rate_holds_beside_the_quick_one() {
    let limits = Limits { per_bot: Some(Rate::new(1, 1)), ..Limits::NONE };
    on_bench(
        Script { limits, sustained_rate: Some(Rate::new(3, 300)), ..Script::default() },
        async |bench| {
            post_many(&bench, 7).await;
            bench.run_until(700).await;
            let seconds: Vec<_> = bench.attempts("main").into_iter().map(|(second, _)| second).collect();
            assert_eq!(seconds, [0, 1, 2, 300, 301, 302, 600]);
        },
    );
}

#[test]
fn nothing_is_packed_with_no_pace_or_for_a_route_that_opts_out() {
    let is_down = |at: Duration, _: &str| (at.as_secs() < 100).then(super::bad_gateway);
    for script in [
        Script { chat: is_down, ..Script::default() },
        Script { limits: SLOW, route: ", digest_backlog: false", ..Script::default() },
    ] {
        on_bench(script, async |bench| {
            post_many(&bench, 60).await;
            bench.run_until(400).await;
            assert_eq!(bench.state("alert-59"), Some(State::Delivered));
            assert!(bench.attempts("main").iter().all(|(_, text)| !text.contains('\n')));
        });
    }
}

#[test]
fn a_lane_with_no_pace_packs_once_its_platform_asks_for_a_wait() {
    let chat = |at: Duration, _: &str| {
        (at.as_secs() < 1)
            .then(|| SendOutcome::Retry { after: Some(Duration::from_secs(40)), reason: "429".into() })
    };
    on_bench(Script { chat, ..Script::default() }, async |bench| {
        let texts = post_many(&bench, 50).await;
        bench.run_until(41).await;
        let attempts = bench.attempts("main");
        assert_eq!(
            (attempts.len(), alerts_in(&attempts[1..])),
            (2, texts.iter().map(String::as_str).collect())
        );
    });
}

#[test]
fn a_refused_digest_is_halved_until_the_message_at_fault_dies_alone() {
    let chat =
        |_, text: &str| text.contains("alert-33").then(|| SendOutcome::Refused { reason: "400".into() });
    on_bench(Script { chat, limits: SLOW, ..Script::default() }, async |bench| {
        let mut texts = post_many(&bench, 60).await;
        bench.run_until(300).await;
        assert_eq!(bench.state(&texts.remove(33)), Some(State::Dead));
        let taken: Vec<_> =
            bench.attempts("main").into_iter().filter(|(_, text)| !text.contains("alert-33")).collect();
        assert_eq!(alerts_in(&taken), texts);
    });
}

#[test]
fn a_group_goes_on_after_its_window_or_its_longest_wait() {
    let route = ", coalesce: {key: '{route}', window_seconds: 30, max_wait_seconds: 70}";
    on_bench(Script { route, ..Script::default() }, async |bench| {
        for (second, text) in [(0, "a"), (25, "b"), (50, "c"), (75, "d")] {
            bench.run_until(second).await;
            bench.post("direct", text).await;
        }
        bench.run_until(200).await;
        assert_eq!(
            bench.attempts("main"),
            [(70, "3 events, oldest first:\n\na\n\nb\n\nc".into()), (105, "d".into())]
        );
    });
}

#[test]
fn a_mute_takes_what_is_waiting_and_ends_by_itself() {
    let chat = |at: Duration, _: &str| (at.as_secs() < 5).then(super::bad_gateway);
    on_bench(Script { chat, ..Script::default() }, async |bench| {
        bench.post("direct", "waiting").await;
        bench.run_until(4).await;
        bench.pipeline.mutes.mute(&bench.route("direct"), Duration::from_secs(2 * HOUR), None).await.unwrap();
        bench.post("direct", "muted").await;
        bench.run_until(3 * HOUR).await;
        bench.post("direct", "heard").await;
        bench.run_until(3 * HOUR + 1).await;
        let later: Vec<_> = bench.attempts("main").into_iter().filter(|(at, _)| *at > 4).collect();
        assert!(
            matches!(&later[..], [(7204, count), (_, last)] if count.contains("2 event(s)") && last == "heard"),
            "{later:?}"
        );
        assert_eq!(["waiting", "muted"].map(|text| bench.state(text)), [Some(State::Muted); 2]);
    });
}
