//! Fallbacks, named endpoints, and a route's own model and skills.

use crate::support::*;

const SPARE_KEY: &str = "the-spare-models-key";

#[test]
fn a_fallback_of_another_api_takes_over_in_mid_run_and_gives_way_again() {
    let (spare, url) = Model::start();
    let fallback = json!({"provider": "anthropic", "model": "spare", "base_url": url, "api_key": SPARE_KEY});
    let settings = json!({"fallback_providers": [fallback, fallback], "notify_failures": "telegram"});
    let rig = Rig::configured(json!({"r": agent(json!({}))}), settings).started();
    rig.model.fault.first([
        Said::call("read_event", json!({})).to(Api::ChatCompletions),
        Reply::model_error(503, "down"),
    ]);
    rig.post_as("d", "r", "ask-over");
    rig.arrives("seen-over");
    assert_eq!((rig.model.calls(), spare.calls()), (2, 1));
    assert_eq!(results_in(&spare.last()), [r#"{"text":"ask-over"}"#]);
    assert_lacks(&spare.last().to_string(), &[MODEL_KEY, "\"hm\""]);
    assert_has(&rig.hermes(&["deliveries", "show", "d"]), &["stand-in: HTTP 503: down", "spare answered"]);
    rig.ask("back");
    assert_eq!((rig.telegram.sent_count(), spare.calls()), (2, 1));

    rig.model.fault.always(Reply::model_error(401, "bad key"));
    spare.fault.always(Reply::model_error(402, &format!("no credit on {SPARE_KEY}")));
    rig.say("anyone?");
    assert_has(
        &rig.arrives("I cannot answer").text,
        &["stand-in: HTTP 401: bad key; spare: HTTP 402: no credit on [secret]"],
    );
    assert_eq!(spare.calls(), 2);
}

#[test]
fn a_model_that_hangs_leaves_time_for_its_fallback_and_is_then_asked_last() {
    let (spare, url) = Model::start();
    let settings = json!({"fallback_model": {"provider": "custom", "model": "spare", "base_url": url}});
    let rig = Rig::configured(json!({"r": agent(json!({"model_deadline_seconds": 6}))}), settings).started();
    let gate = rig.model.fault.hold();
    for mark in ["one", "two"] {
        rig.post("r", &format!("ask-{mark}"));
        rig.arrives(&format!("seen-{mark}"));
    }
    assert_eq!((gate.reached(), spare.calls()), (1, 2));
}

#[test]
fn a_route_names_a_model_or_an_endpoint_whose_failure_is_its_own() {
    let (local, url) = Model::start();
    let endpoint = json!({
        "base_url": url, "key_env": "BOX_KEY", "default_model": "boxed",
        "extra_headers": {"X-Team": "ops"}, "extra_body": {"temperature": 0},
    });
    let routes = json!({"small": agent(json!({"model": "mini"})), "boxed": agent(json!({"model": {"provider": "custom:box"}}))});
    let rig = Rig::configured(routes, json!({"providers": {"box": endpoint}, "notify_failures": "telegram"}));
    rig.start_with(&[("BOX_KEY", SPARE_KEY)]);
    rig.post("small", "ask-small");
    rig.post("boxed", &format!("{SPARE_KEY} ask-boxed"));
    rig.arrives("seen-small");
    rig.arrives("seen-boxed");
    assert_eq!(rig.model.last()["model"], "mini");
    let request = local.last();
    let sent = json!([
        request["model"],
        request["temperature"],
        request["headers"]["x-team"],
        request["headers"]["authorization"]
    ]);
    assert_eq!(sent, json!(["boxed", 0, "ops", format!("Bearer {SPARE_KEY}")]));
    assert_has(&local.shown_for("boxed"), &["[secret] ask-boxed"]);

    local.fault.always(Reply::model_error(401, "no"));
    rig.post("boxed", "ask-down");
    rig.arrives("The model custom:box is failing");
    rig.ask("fine");
    assert_eq!(rig.telegram.texts("has recovered").len(), 0);
}

#[test]
fn every_named_skill_is_loaded_as_it_is_now_and_an_unknown_one_is_an_error() {
    let rig = Rig::configured(json!({"r": agent(json!({"skills": ["Log Triage", "tone"]}))}), json!({}));
    rig.write(
        "skills/ops/triage/SKILL.md",
        "\u{FEFF}---\r\nname: log_triage\r\ndescription: x\r\n---\r\nRead the last line.\r\n",
    );
    assert_has(&rig.refused(&["gateway", "run"]), &["routes.r.skills", "there is no skill 'tone'"]);
    rig.write("skills/tone/SKILL.md", "Be calm.");
    assert_has(&rig.refused(&["webhook", "subscribe", "s", "--skills", "tones"]), &["Did you mean 'tone'?"]);
    rig.start();
    rig.write("skills/tone/SKILL.md", "Be brief.");
    rig.post("r", "ask-one");
    rig.arrives("seen-one");
    assert_has(
        &rig.model.shown_for("one"),
        &["## Skill: log_triage\n\nRead the last line.", "## Skill: tone\n\nBe brief."],
    );
    assert_lacks(&rig.model.shown_for("one"), &["description"]);

    std::fs::remove_file(rig.path("skills/tone/SKILL.md")).unwrap();
    rig.post_as("d", "r", "ask-two");
    assert_has(&rig.reaches("d", "delivered").to_string(), &["seen-two", "SKILL.md is left out"]);
}

#[test]
fn a_skill_whose_name_is_in_unreadable_front_matter_is_not_called_missing() {
    let rig = Rig::configured(json!({"r": agent(json!({"skills": ["log_triage"]}))}), json!({}));
    let skill =
        |name: &str| format!("---\nname: {name}\ndescription: Use when: logs\n---\nRead the last line.");
    rig.write("skills/other/SKILL.md", skill("other"));
    assert_has(&rig.refused(&["gateway", "run"]), &["there is no skill 'log_triage'"]);
    rig.write("skills/triage/SKILL.md", skill("Log Triage"));
    assert_has(&rig.refused(&["gateway", "run"]), &["triage/SKILL.md", "front matter", "line 3"]);
    rig.hermes(&["webhook", "subscribe", "s", "--skills", "triage"]);
}
