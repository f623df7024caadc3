//! `hermes deliveries`, `notify_failures`, and secrets.

use crate::support::*;

fn blocked() -> Reply {
    refusal(403, "Forbidden: bot was blocked by the user", Value::Null)
}

fn column(rows: &Value, key: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap().into()).collect()
}

#[test]
fn a_dead_letter_tells_its_story_and_is_replayed_without_the_model() {
    let rig = Rig::serving(json!({"r": agent(json!({"mirror_to_session": true}))}));
    rig.telegram.fault.first([refusal(503, "Service Unavailable", Value::Null), blocked()]);
    rig.post_as("d-1", "r", "ask-dead");
    let ours = rig.reaches("d-1", "dead")["id"].as_str().unwrap().to_owned();
    assert_has(
        &rig.hermes(&["deliveries", "show", &ours]),
        &["503 Service Unavailable", "blocked by the user", "ask-dead", "seen-dead"],
    );

    rig.hermes(&["deliveries", "replay", "d-1"]);
    let stages = eventually("the mirror is settled", || {
        let timeline = rig.reaches("d-1", "delivered")["timeline"].take();
        timeline.to_string().contains("no session").then(|| column(&timeline, "stage"))
    });
    assert_eq!(stages, ["received", "rendered", "run", "attempt", "dead", "replayed", "delivered", "mirror"]);
    assert_eq!((rig.telegram.texts(""), rig.model.calls()), (vec!["seen-dead".into()], 1));

    rig.hermes(&["deliveries", "replay", "d-1", "--rerun"]);
    assert_has(&rig.arrives("duplicate").text, &["seen-dead"]);
    assert_eq!(rig.model.calls(), 2);
}

#[test]
fn events_are_listed_by_route_state_chat_and_time_with_no_gateway() {
    let rig = Rig::serving(
        json!({"a": direct(json!({})), "b": direct(json!({"deliver_extra": {"chat_id": GROUP}}))}),
    );
    rig.telegram.fault.first([blocked()]);
    [("1", "a"), ("2", "a"), ("3", "b")].iter().for_each(|(id, route)| drop(rig.post_as(id, route, "x")));
    rig.kill();
    let cases: [(&[&str], &[&str]); 6] = [
        (&["--since", "1h"], &["3", "2", "1"]),
        (&["--until", "1h"], &[]),
        (&["--route", "a"], &["2", "1"]),
        (&["--state", "dead"], &["1"]),
        (&["--chat", "-1001234"], &["3"]),
        (&["--chat", "telegram:777", "--limit", "1"], &["2"]),
    ];
    for (flags, expected) in cases {
        assert_eq!(
            column(&rig.hermes_json(&[&["deliveries", "list"], flags].concat()), "delivery_id"),
            expected,
            "{flags:?}"
        );
    }
    assert_has(&rig.refused(&["deliveries", "replay", "1"]), &["not running"]);
    assert_has(&rig.refused(&["deliveries", "show", "4"]), &["no event"]);
}

#[test]
fn dead_letters_are_replayed_in_order_to_where_the_route_points_now() {
    let rig = Rig::serving(json!({"r": direct(json!({"deliver_extra": {"chat_id": "typo"}}))}));
    ["1", "2", "3"].iter().for_each(|id| assert_eq!(rig.post_as(id, "r", id).status, 502));
    rig.hermes(&["deliveries", "drop", "2"]);
    rig.change_settings(
        json!({"platforms": {"webhook": {"routes": {"r": {"deliver_extra": {"chat_id": GROUP}}}}}}),
    );
    rig.hermes(&["deliveries", "replay", "--dead", "--since", "1h"]);
    assert_eq!((rig.arrives("3").chat, rig.telegram.texts("")), (GROUP, vec!["1".into(), "3".into()]));
}

#[test]
fn dropping_the_head_of_a_lane_frees_the_rest() {
    let rig = Rig::serving(json!({"r": direct(json!({"direct_wait_seconds": 0}))}));
    // A repeat is marked as a possible duplicate, and must fail too.
    rig.telegram.fault.set(|request| {
        let is_bad = request["text"].as_str().unwrap().contains("bad");
        is_bad.then(|| refusal(500, "Internal Server Error", Value::Null))
    });
    ["bad", "good"].iter().for_each(|id| drop(rig.post_as(id, "r", id)));
    assert_has(&rig.refused(&["deliveries", "replay", "good"]), &["in progress"]);
    rig.hermes(&["deliveries", "drop", "bad"]);
    rig.reaches("good", "delivered");
    assert_eq!(rig.telegram.texts(""), ["good"]);
}

#[test]
fn the_operator_hears_once_of_a_failure_and_once_of_its_end() {
    let routes = json!({"direct": direct(json!({})), "agent": agent(json!({}))});
    let rig = Rig::configured(routes, json!({"notify_failures": format!("telegram:{GROUP}")})).started();
    rig.telegram.fault.set(|request| (request["text"] == "dies").then(blocked));
    rig.model.fault.first([Reply::model_error(402, "no credit"), Reply::model_error(402, "no credit")]);
    ["dies", "dies", "lives", "lives"].iter().for_each(|text| drop(rig.post("direct", text)));
    for id in ["1", "2", "3", "4"] {
        rig.post_as(id, "agent", "x");
        rig.reaches(id, "delivered");
    }
    rig.arrives("The model has recovered");
    rig.stop();
    let notices: Vec<_> =
        rig.telegram.sent("").into_iter().filter(|sent| sent.chat == GROUP).map(|sent| sent.text).collect();
    let starts = [
        "⚠️ Route 'direct' is failing",
        "✅ Route 'direct' has",
        "⚠️ The model is failing: HTTP 402",
        "✅ The model has",
    ];
    assert!(
        notices.len() == 4 && notices.iter().zip(starts).all(|(notice, start)| notice.starts_with(start)),
        "{notices:?}"
    );
}

#[test]
fn no_secret_is_written_down_even_when_others_echo_it() {
    let rig =
        Rig::serving(json!({"r": agent(json!({"mirror_to_session": true, "mirror_creates_session": true}))}));
    rig.model.fault.always(Reply::model_error(401, &format!("bad key {MODEL_KEY}")));
    rig.telegram
        .fault
        .first([Reply::HangUp, refusal(502, &format!("no upstream for /bot{BOT}/sendMessage"), Value::Null)]);
    let headers =
        [("X-GitHub-Delivery", "d-1"), ("X-Gitlab-Token", SECRET), ("Cookie", "a-credential-header")];
    let answer = rig.post_with("r", &headers, &json!({"text": format!("leaked {SECRET} {BOT}")}));
    let shown = rig.reaches("d-1", "delivered");
    rig.say(&format!("is {MODEL_KEY} right?"));
    rig.arrives("I cannot answer");
    rig.kill();
    let files = rig.everything_stored();
    let written =
        [answer.body.to_string(), shown.to_string(), rig.log(), rig.telegram.texts("").concat(), files]
            .concat();
    assert!(written.contains("leaked [secret] [secret]"));
    for secret in [SECRET, BOT, MODEL_KEY, "a-credential-header"] {
        assert!(!written.contains(secret), "{secret}");
    }
}

#[test]
fn a_notice_that_was_refused_does_not_count_as_told() {
    let broken = direct(json!({"deliver_extra": {"chat_id": "{none}"}}));
    let rig = Rig::configured(json!({"r": broken}), json!({"notify_failures": "telegram"})).started();
    rig.telegram.fault.first([refusal(403, "Forbidden", Value::Null)]);
    rig.post("r", "first");
    rig.logs("a notice could not be sent");
    rig.post("r", "second");
    rig.arrives("is a dead letter");
}

#[test]
fn since_finds_a_dead_letter_by_the_time_of_its_death() {
    let rig = Rig::serving(json!({"r": direct(json!({"deliver_extra": {"chat_id": "{none}"}}))}));
    rig.post_as("d-1", "r", "old");
    rig.change_ledger("UPDATE events SET received_at = 0");
    assert_has(&rig.hermes(&["deliveries", "list", "--state", "dead", "--since", "2h"]), &["d-1"]);
}

#[test]
fn secrets_are_masked_behind_escapes_and_across_routes() {
    let other = direct(json!({"secret": "another-routes-secret"}));
    let rig = Rig::serving(json!({"r": direct(json!({})), "other": other}));
    let form = format!("text={}+another-routes-secret", BOT.replace(':', "%3A"));
    rig.try_send_signed("/webhooks/r", &[("X-GitHub-Delivery", "d-1")], form.as_bytes());
    assert_eq!(rig.reaches("d-1", "delivered")["payload"], json!({"text": "[secret] [secret]"}));
}

#[test]
fn silence_is_replayed_only_with_rerun() {
    let rig = Rig::serving(json!({"r": agent(json!({}))}));
    rig.model.fault.first([Reply::answer("[SILENT]")]);
    rig.post_as("d-1", "r", "ask-quiet");
    rig.reaches("d-1", "silent");
    assert_has(&rig.refused(&["deliveries", "replay", "d-1"]), &["--rerun"]);
    rig.hermes(&["deliveries", "replay", "d-1", "--rerun"]);
    rig.arrives("seen-quiet");
}

#[test]
fn dead_letters_are_dropped_by_selection() {
    let lost = || direct(json!({"deliver_extra": {"chat_id": "{nowhere}"}}));
    let rig = Rig::serving(json!({"old": lost(), "new": lost()}));
    ["old", "new", "old"].iter().for_each(|route| drop(rig.post(route, "x")));
    assert_has(&rig.hermes(&["deliveries", "drop", "--dead", "--route", "old"]), &["Dropped 2"]);
    assert_eq!(rig.metric("dead_letters"), 1.0);
}

#[test]
fn many_dead_letters_are_replayed_oldest_first_and_a_second_request_repeats_none() {
    let rig = Rig::serving(json!({"r": direct(json!({"digest_backlog": false}))}));
    rig.telegram.fault.always(blocked());
    for text in ["one", "two", "three"] {
        rig.post_as(text, "r", text);
        rig.reaches(text, "dead");
    }
    rig.telegram.fault.clear();
    let replay = || rig.api("deliveries/replay", Some(json!({"ids": ["ev_3", "ev_1", "ev_3", "ev_2"]})));
    assert_eq!(replay(), json!({"replayed": 3, "refused": [], "left": []}));
    rig.reaches("three", "delivered");
    let again = replay();
    assert_eq!(
        [&again["replayed"], &again["refused"][0]["error"]],
        [&json!(0), &json!("it is delivered now, and not dead")]
    );
    assert_eq!(rig.telegram.texts(""), ["one", "two", "three"]);

    let gate = rig.telegram.fault.hold();
    rig.api("deliveries/ev_1/replay", Some(json!({"if_state": "delivered"})));
    gate.wait_for(1);
    assert_eq!(rig.api("deliveries/drop", Some(json!({"ids": ["ev_1"], "if_state": "dead"})))["dropped"], 0);
    gate.open();
}

#[test]
fn a_list_shows_what_each_event_says_and_how_many_there_are() {
    let rig = Rig::serving(
        json!({"r": direct(json!({"prompt": "**{text}**", "filters": {"field": "text", "not_equals": "junk"}}))}),
    );
    for text in ["first", "junk", "disk\nis full"] {
        rig.post("r", text);
    }
    let listed = rig.run(&["deliveries", "list", "--limit", "2"], "");
    assert_has(&listed.stdout, &["TEXT", "  disk is full\n", "  junk\n"]);
    assert_has(&listed.stderr, &["the newest 2 of 3."]);
    assert_eq!(rig.run(&["deliveries", "list", "--limit", "3"], "").stderr, "");
    let page = rig.api("deliveries?limit=1&count=true&since=2h", None);
    assert_eq!(
        [&page["events"][0]["headline"], &page["total"]],
        [&json!("disk is full"), &json!({"events": 3, "is_exact": true})]
    );

    let received: jiff::Timestamp = page["events"][0]["received_at"].as_str().unwrap().parse().unwrap();
    for format in ["%Y-%m-%d %H:%M", "%Y-%m-%d"] {
        let time = received.to_zoned_datetime(jiff::tz::TimeZone::UTC).strftime(format).to_string();
        let found = rig
            .command(&["deliveries", "list", "--since", &time, "--until", &time])
            .env("TZ", "UTC")
            .output();
        assert_has(&String::from_utf8(found.unwrap().stdout).unwrap(), &["disk is full"]);
    }
}

#[test]
fn a_search_with_no_words_drops_nothing() {
    let rig = Rig::serving(json!({"r": direct(json!({"direct_wait_seconds": 0}))}));
    let gate = rig.telegram.fault.hold();
    ["first", "second"].iter().for_each(|text| drop(rig.post("r", text)));
    for search in ["", " ", "\""] {
        assert_has(&rig.refused(&["deliveries", "drop", "--waiting", "--search", search]), &["no words"]);
    }
    gate.open();
    rig.arrives("second");
}
