//! An event comes out the same whether an HTTP worker or the renderer has read its body.

use std::mem::discriminant;

use hermes_actors::ingress::Verdict;
use hermes_actors::model::event::RunSpec;
use serde_json::json;

use super::bench::{Bench, Script, on_bench};

const SECRET: &str = "a-secret-long-enough-to-be-masked";

/// Adds the route `long`, with these further keys.
fn with_route(keys: &str) -> Script {
    let route = format!(", long: {{secret: {SECRET}, prompt: 'got {{text}}', {keys}}}");
    Script { more_routes: route.leak(), ..Script::default() }
}

/// Returns the event's prompt and its stored payload. Returns `None` if the event was refused.
async fn stored(bench: &Bench, verdict: &Verdict) -> Option<(String, String)> {
    let &Verdict::Stored { event, .. } = verdict else { return None };
    let stored = bench.pipeline.ledger.call(move |ledger| ledger.stored(event)).await.unwrap().unwrap();
    let Some(RunSpec::Agent(run)) = stored.job else { panic!("no run: {:?}", stored.job) };
    Some((run.prompt, stored.payload))
}

/// Posts the body both ways. Returns whether it could be read ahead, and its prompt.
async fn post_both_ways(bench: &Bench, id: &str, body: &str) -> (bool, Option<String>) {
    let mut early = bench.verified_body("long", &format!("{id} early"), body);
    early.read_ahead(&bench.pipeline.routes.scrubber());
    let was_read_ahead = early.verified.body_bytes() == 0;
    let early = bench.submit(early).await;
    let late = bench.submit(bench.verified_body("long", &format!("{id} late"), body)).await;

    assert_eq!(discriminant(&early), discriminant(&late), "{id}");
    let outcome = stored(bench, &early).await;
    assert_eq!(outcome, stored(bench, &late).await, "{id}");
    assert!(!format!("{outcome:?}").contains(SECRET), "{id}");
    (was_read_ahead, outcome.map(|(prompt, _)| prompt))
}

#[test]
fn a_usual_body_is_read_ahead_with_its_secrets_masked() {
    on_bench(with_route("deliver: local"), async |bench| {
        let bodies = [
            ("plain", json!({"text": "disk full", "unread": [1, 2]}).to_string()),
            ("saved on Windows", "\u{feff}{\"text\": \"disk full\"}\r\n".into()),
            ("secret", json!({"text": format!("disk full {SECRET}"), "unread": SECRET}).to_string()),
            ("escaped secret", format!(r#"{{"text": "disk full {}"}}"#, SECRET.replace('-', r"\u002d"))),
        ];
        for (id, body) in bodies {
            let (was_read_ahead, prompt) = post_both_ways(&bench, id, &body).await;
            assert!(was_read_ahead, "{id}");
            assert!(prompt.unwrap().starts_with("got disk full"), "{id}");
        }
    });
}

#[test]
fn any_other_body_is_left_to_the_renderer() {
    on_bench(with_route("deliver: local"), async |bench| {
        let bodies = [
            ("long", json!({"text": "disk full", "unread": "x".repeat(70_000)}).to_string(), true),
            ("many values", json!({"text": vec![0; 300]}).to_string(), true),
            ("cut off", r#"{"text": "disk"#.into(), false),
        ];
        for (id, body, is_rendered) in bodies {
            let (was_read_ahead, prompt) = post_both_ways(&bench, id, &body).await;
            assert!(!was_read_ahead, "{id}");
            assert_eq!(prompt.is_some(), is_rendered, "{id}");
        }
    });
}

#[test]
fn a_body_that_needs_the_parse_budget_is_left_to_the_renderer() {
    let with_regex = [
        "deliver: local, filters: [{field: text, regex: disk}]",
        "deliver: [{to: local, when: {field: text, regex: disk}}]",
    ];
    for keys in with_regex {
        on_bench(with_route(keys), async |bench| {
            let outcome = post_both_ways(&bench, "filtered", r#"{"text": "disk full"}"#).await;
            assert_eq!(outcome, (false, Some("got disk full".into())), "{keys}");
        });
    }
}
