//! What a new user meets: the demo, `init`, the local chat and the examples.

use std::path::Path;

use crate::support::*;

#[test]
fn with_no_model_the_demo_shows_the_turns_and_makes_nothing_up() {
    let rig = Rig::bare();
    let said = rig.hermes(&["demo"]);
    assert_has(
        &said,
        &[
            "\"status\":\"delivered\"",
            "No model is set up",
            "[Webhook delivery: ci-alerts]\n  Build ",
            "[Alert update: ci-alerts]",
        ],
    );
    // The demo has ended by now, so a link to its console would be dead.
    assert_lacks(&said, &["hermes (", "system:", "sign-in"]);
    assert!(!rig.path("").exists());
}

#[test]
fn a_note_is_not_logged_as_a_warning() {
    let rig = Rig::serving(json!({"r": direct(json!({"mirror_to_session": true}))}));
    let note = rig.hermes(&["config", "check"]);
    let note = note.lines().find_map(|line| line.strip_prefix("note: ")).unwrap();
    let log = rig.log();
    assert_has(log.lines().find(|line| line.contains(note)).unwrap(), &["INFO"]);
}

#[test]
fn the_demo_leaves_the_shells_bots_alone() {
    let (calls, called) = std::sync::mpsc::channel();
    let homeserver =
        serve(move |call| calls.send(call.path).map_or(Reply::HangUp, |()| Reply::Json(401, json!({}))));
    let variables = [("MATRIX_HOMESERVER", &*homeserver), ("MATRIX_ACCESS_TOKEN", "real")];
    assert!(Rig::bare().command(&["demo"]).envs(variables).output().unwrap().status.success());
    assert_eq!(called.try_recv().ok(), None);
}

#[test]
fn with_a_model_the_demo_prints_its_answer() {
    let rig = Rig::bare();
    rig.model.fault.always(Reply::answer("It was the linker."));
    assert_has(
        &rig.hermes(&["demo", "--model-url", &rig.model_url]),
        &["hermes (stand-in):\n  It was the linker."],
    );
    assert_has(&rig.model.shown_for("nothing"), &["the linker ran out of memory", "Acked by"]);
}

#[test]
fn the_starter_home_works_and_is_never_overwritten() {
    let rig = Rig::bare();
    assert_has(&rig.refused(&["gateway", "run"]), &["hermes init"]);
    rig.write(".env", "WEBHOOK_PORT=0\n");
    rig.hermes(&["init"]);
    let on_loopback = rig.read("config.yaml").replace("# host: 127.0.0.1", "host: 127.0.0.1");
    rig.write("config.yaml", &on_loopback);
    assert_has(&rig.refused(&["init"]), &["exists already"]);
    assert_eq!((rig.read("config.yaml"), rig.read(".env")), (on_loopback, "WEBHOOK_PORT=0\n".into()));

    rig.start();
    assert_lacks(&rig.log(), &["WARN"]);
    rig.hermes(&[
        "webhook",
        "subscribe",
        "alerts",
        "--deliver",
        "local",
        "--deliver-only",
        "--prompt",
        "said: {message}",
    ]);
    rig.hermes(&["webhook", "test", "alerts"]);
    assert_has(&rig.hermes(&["chat", "--history"]), &["said: A test event"]);
    assert_has(&rig.refused(&["chat", "-q", "anyone there?"]), &["no model is set up"]);
}

#[test]
fn the_local_chat_has_sessions_and_mirrors() {
    let rig = Rig::serving(json!({"ci": direct(json!({"deliver": "local", "mirror_to_session": true}))}));
    assert_eq!(rig.run(&["chat"], "ask-one\n\nask-two\n").stdout, "seen-one\nseen-two\n");
    rig.post("ci", "disk full");
    rig.hermes(&["chat", "-q", "ask-three"]);
    rig.hermes(&["chat", "--chat", "other", "-q", "ask-four"]);
    assert_has(&rig.model.shown_for("three"), &["seen-two", "[Webhook delivery: ci]\ndisk full"]);
    assert_lacks(&rig.model.shown_for("four"), &["seen-two", "disk full"]);
}

#[test]
fn a_broken_config_stops_the_start_and_every_mistake_is_named() {
    let routes =
        json!({"a": direct(json!({"deliver": "telegramm"})), "b": direct(json!({"secret": "${NOT_SET}"}))});
    let rig = Rig::configured(routes, json!({"max_backlog": "lots"}));
    assert_has(
        &rig.refused(&["gateway", "run"]),
        &["routes.a.deliver", "routes.b.secret", "NOT_SET", "max_backlog"],
    );
    rig.write("config.yaml", "platforms:\n\twebhook: {}\n");
    assert_has(&rig.refused(&["gateway", "run"]), &["config.yaml", "line 2", "not tabs"]);
}

#[test]
fn every_example_loads_with_its_routes() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("config/examples").read_dir().unwrap();
    let variables = regex::Regex::new(r"\$\{(\w+)\}").unwrap();
    let mut count = 0;
    for example in examples {
        let rig = Rig::bare();
        let text = std::fs::read_to_string(example.unwrap().path()).unwrap();
        let dotenv: String =
            variables.captures_iter(&text).map(|found| format!("{}=123\n", &found[1])).collect();
        rig.write("config.yaml", &text);
        rig.write(
            ".env",
            dotenv + "TELEGRAM_BOT_TOKEN=1:a\nTELEGRAM_ALLOWED_USERS=1\nOPENROUTER_API_KEY=k\n",
        );
        rig.hermes(&["profile", "create", "work"]);
        let listed = rig.run(&["webhook", "list"], "");
        assert_eq!((listed.status, listed.stderr.as_str()), (Some(0), ""), "{text}");
        assert_eq!(listed.stdout.matches('◆').count(), text.matches("  secret:").count(), "{text}");
        count += 1;
    }
    assert!(count > 0);
}

#[test]
fn a_named_endpoint_gives_the_model() {
    let rig = Rig::configured(json!({}), json!({}));
    rig.change_settings(json!({"model": null}));
    let endpoint =
        json!({"name": "My Box", "base_url": rig.model_url, "key_env": "BOX_KEY", "model": "boxed"});
    rig.change_settings(json!({"model": {"provider": "custom:my-box"}, "custom_providers": [endpoint]}));
    rig.write(".env", rig.read(".env") + &format!("BOX_KEY={MODEL_KEY}\n"));
    rig.start();
    assert_has(&rig.ask("named"), &["ask-named"]);
    rig.logs("Model: boxed");
}
