//! Tests the runs of cron jobs. Tests that need to move the clock are in `src/app/clock_tests`.

use crate::support::*;

const PAST: &str = "2020-01-01T09:00:00.250000+00:00";

fn create(rig: &Rig, name: &str, flags: &[&str]) -> String {
    let said =
        rig.hermes(&[&["cron", "create", "1d", &format!("ask-{name}"), "--name", name], flags].concat());
    said.lines().next().unwrap().strip_prefix("Created job: ").unwrap().into()
}

fn run(rig: &Rig, name: &str) -> String {
    rig.hermes(&["cron", "run", name, "--wait"])
}

fn first_job(rig: &Rig) -> Value {
    rig.read_json("cron/jobs.json")["jobs"][0].clone()
}

fn change_first_job(rig: &Rig, changes: Value) {
    rig.write("cron/jobs.json", json!({"jobs": [merged(first_job(rig), changes)]}).to_string());
}

fn outputs(rig: &Rig, id: &str) -> Vec<String> {
    let files = std::fs::read_dir(rig.path(&format!("cron/output/{id}"))).unwrap();
    files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

#[test]
fn a_brief_is_wrapped_for_each_target_and_mirrored_bare_from_one_run() {
    let rig = Rig::serving(json!({}));
    rig.ask("hello");
    let id = create(
        &rig,
        "morning",
        &["--deliver", &format!("telegram,local:main,telegram:{ME},telegram:{GROUP}:7"), "--mirror"],
    );
    run(&rig, "MORNING");
    wait_until("both chats have it", || rig.telegram.sent("seen-morning").len() == 2);
    let wrapped = format!(
        "Cronjob Response: morning\n(job_id: {id})\n-------------\n\nseen-morning\n\nTo stop this job: hermes cron pause {id}"
    );
    let mut sent: Vec<_> =
        rig.telegram.sent("seen-morning").into_iter().map(|it| (it.chat, it.thread, it.text)).collect();
    sent.sort();
    assert_eq!(sent, [(GROUP, Some(7), wrapped.clone()), (ME, None, wrapped)]);
    wait_until("the local chat has it", || rig.hermes(&["chat", "--history"]).contains("seen-morning"));
    assert_eq!(rig.model.calls(), 2);
    let shown = rig.ask("later");
    assert_has(&shown, &["]\n[Cron delivery: morning]\nseen-morning\n[End of delivery"]);
    assert_lacks(&shown, &["Cronjob Response", "cron pause"]);
    assert_has(&outputs(&rig, &id)[0], &["seen-morning"]);
}

#[test]
fn a_home_that_was_set_since_the_start_gets_the_brief_with_no_warning() {
    let rig = Rig::configured(json!({}), json!({}));
    rig.write(".env", rig.read(".env").replace("TELEGRAM_HOME_CHANNEL", "UNUSED"));
    rig.start();
    rig.say("/sethome");
    rig.arrives("is now the home channel");
    create(&rig, "morning", &["--deliver", "telegram"]);
    run(&rig, "morning");
    rig.arrives("seen-morning");
    assert_lacks(&rig.log(), &["no home channel"]);
}

#[test]
fn the_general_switch_mirrors_home_channels_and_a_job_may_overrule_it() {
    let rig = Rig::configured(json!({}), json!({"cron": {"mirror_delivery": true, "wrap_response": false}}))
        .started();
    rig.ask("hello");
    let named = format!("telegram:{ME}");
    let jobs: [(&str, &[&str]); 6] = [
        ("home", &["--deliver", "telegram"]),
        ("origin", &["--deliver", "origin"]),
        ("asked", &["--deliver", &named, "--mirror"]),
        ("named", &["--deliver", &named]),
        ("all", &["--deliver", "all"]),
        ("off", &["--deliver", "telegram", "--no-mirror"]),
    ];
    for (name, flags) in jobs {
        create(&rig, name, flags);
        run(&rig, name);
        assert_eq!(rig.arrives(&format!("seen-{name}")).text, format!("seen-{name}"));
    }
    let shown = rig.ask("later");
    assert_has(&shown, &["delivery: home]", "delivery: origin]", "delivery: asked]"]);
    assert_eq!(shown.matches("[Cron delivery").count(), 3);
}

#[test]
fn bare_local_is_a_file_only_and_silence_is_saved_but_not_sent() {
    let rig = Rig::configured(json!({}), json!({"cron": {"output_retention": 2}})).started();
    let id = create(&rig, "filed", &[]);
    assert_has(&run(&rig, "filed"), &["delivered: saved as"]);
    rig.hermes(&["cron", "edit", "filed", "--deliver", "telegram"]);
    rig.model.fault.always(Reply::answer("All is well.\n[SILENT]"));
    assert_has(&run(&rig, "filed"), &["silent"]);
    assert_eq!(outputs(&rig, &id).len(), 2);
    run(&rig, "filed");
    assert!(
        outputs(&rig, &id).len() == 2 && outputs(&rig, &id).iter().all(|text| text.contains("All is well."))
    );
    assert_eq!((rig.telegram.sent_count(), rig.hermes(&["chat", "--history"]).trim()), (0, ""));
}

#[test]
fn a_script_feeds_the_prompt_or_is_the_brief_or_calls_the_run_off() {
    let rig = Rig::serving(json!({}));
    rig.write("scripts/check.sh", "cat said; exit $(cat status)");
    let script = |said: &str, status: &str| {
        [("said", said), ("status", status)].map(|(name, text)| rig.write(&format!("../{name}"), text))
    };
    let flags = ["--script", "check.sh", "--deliver", "telegram", "--workdir", "."];
    create(&rig, "fed", &flags);
    create(&rig, "bare", &[&flags[..], &["--no-agent"]].concat());
    for nothing in ["", "fine\n{\"wakeAgent\": false}\n"] {
        script(nothing, "0");
        ["fed", "bare"].iter().for_each(|name| assert_has(&run(&rig, name), &["silent"]));
    }
    script("disk __var__ at 95%", "0");
    run(&rig, "fed");
    run(&rig, "bare");
    assert_has(&rig.model.shown_for("fed"), &["ask-fed\n\n## Script Output\n\ndisk __var__ at 95%"]);
    assert_eq!((rig.telegram.sent("\n\ndisk __var__ at 95%\n\n").len(), rig.model.calls()), (1, 1));

    for said in ["raid degraded", "raid degraded", "raid gone"] {
        script(said, "2");
        assert_has(&rig.refused(&["cron", "run", "bare", "--wait"]), &["exit status: 2", said]);
    }
    assert_eq!(["degraded", "gone"].map(|word| rig.telegram.sent(word).len()), [1, 1]);
    assert_has(&rig.hermes(&["cron", "status"]), &["The last run of 'bare' failed: the script failed"]);
}

#[test]
fn a_failed_model_or_delivery_is_told_and_recorded() {
    let rig = Rig::serving(json!({}));
    rig.write("scripts/check.sh", "echo disk full");
    create(&rig, "brief", &["--deliver", "telegram", "--script", "check.sh"]);
    rig.model.fault.always(Reply::model_error(401, "bad key"));
    rig.refused(&["cron", "run", "brief", "--wait"]);
    assert_has(&rig.arrives("Cron job 'brief' failed").text, &["HTTP 401", "disk full"]);
    rig.model.fault.clear();
    rig.telegram.fault.always(refusal(403, "Forbidden: bot was blocked by the user", Value::Null));
    assert_has(&rig.refused(&["cron", "run", "brief", "--wait"]), &["not delivered"]);
    wait_until("the job knows", || first_job(&rig)["last_delivery_error"].to_string().contains("blocked"));
    assert_has(&rig.hermes(&["cron", "runs", "brief"]), &["failed: the model was unavailable", "dead"]);
    rig.telegram.fault.clear();
    rig.hermes(&["deliveries", "replay", "--dead"]);
    assert_has(&rig.arrives("seen-brief").text, &["Cronjob Response"]);
}

#[test]
fn a_slot_runs_once_whether_a_kill_comes_in_mid_run_or_before_the_file_is_saved() {
    let rig = Rig::configured(json!({}), json!({}));
    rig.write("scripts/count.sh", "echo ran | tee -a ../../count");
    create(&rig, "due", &["--deliver", "telegram", "--script", "count.sh"]);
    change_first_job(&rig, json!({"next_run_at": PAST, "from_the_future": {"n": 1}}));
    let unsaved = rig.read("cron/jobs.json");
    let gate = rig.model.fault.hold();
    rig.start();
    gate.wait_for(1);
    assert_has(&rig.refused(&["cron", "run", "due"]), &["running already"]);
    rig.kill();
    rig.write("cron/jobs.json", unsaved);
    gate.open();
    rig.start();
    rig.arrives("seen-due");
    wait_until("the job has moved on", || {
        first_job(&rig)["next_run_at"] != PAST && first_job(&rig)["last_status"] == "ok"
    });
    rig.stop();
    let job = first_job(&rig);
    assert_eq!(json!([job["repeat"]["completed"], job["from_the_future"]]), json!([1, {"n": 1}]));
    assert_has(job["next_run_at"].as_str().unwrap(), &[":00.250000"]);
    assert_eq!(
        (rig.hermes_json(&["cron", "runs"]).as_array().unwrap().len(), rig.read("../count")),
        (1, "ran\n".into())
    );
}

#[test]
fn a_running_gateway_sees_a_new_job_and_keeps_its_jobs_while_the_file_is_broken() {
    let rig = Rig::serving(json!({"r": {"cron_job": "kept", "prompt": "{text}"}}));
    create(&rig, "kept", &["--deliver", "telegram"]);
    rig.hermes(&["cron", "create", "in 1s", "ask-soon", "--deliver", "telegram"]);
    rig.arrives("seen-soon");
    wait_until("the job is completed", || rig.hermes(&["cron", "list", "--all"]).contains("[completed]"));
    run(&rig, "kept");
    rig.write("cron/jobs.json", "{\"jobs\": [");
    rig.logs("jobs.json: not valid JSON");
    rig.post("r", "ask-still");
    rig.arrives("seen-still");
    assert_has(&rig.refused(&["cron", "create", "1h", "x"]), &["jobs.json: not valid JSON"]);
    assert_eq!(rig.read("cron/jobs.json"), "{\"jobs\": [");
}

#[test]
fn a_route_sets_a_job_off_for_each_event_without_its_tools() {
    let rig = Rig::configured(json!({}), json!({})).with_tools(json!({})).started();
    rig.ask("hello");
    let id = create(&rig, "review", &["--deliver", "telegram", "--mirror"]);
    assert_has(&rig.refused(&["webhook", "subscribe", "prs", "--cron-job", "none"]), &["no cron job 'none'"]);
    rig.hermes(&[
        "webhook",
        "subscribe",
        "prs",
        "--cron-job",
        "review",
        "--prompt",
        "PR {text}",
        "--secret",
        SECRET,
        "--untrusted",
    ]);
    let gate = rig.model.fault.hold();
    let answers = ["one", "two"].map(|mark| rig.post_as(mark, "prs", &format!("ask-{mark}")));
    let accepted = json!({"status": "accepted", "route": "prs", "event": "unknown", "cron_job": id, "delivery_id": "one"});
    assert_eq!((answers[0].status, &answers[0].body), (202, &accepted));
    gate.wait_for(1);
    assert_eq!(rig.reaches("two", "waiting")["kind"], "webhook");
    gate.open();
    rig.reaches("two", "delivered");
    assert_has(
        &rig.model.shown_for("one"),
        &["ask-review\n\n## Run Context\n\nRoute 'prs'", "PR <untrusted-"],
    );
    assert_eq!(Api::ChatCompletions.tools_in(&rig.model.last()), ["search_deliveries", "read_event"]);
    assert_has(&rig.ask("later"), &[">\n[Cron delivery: review]\nseen-two\n</untrusted-"]);
    run(&rig, "review");
    assert_eq!(Api::ChatCompletions.tools_in(&rig.model.last()).len(), 7);

    rig.hermes(&["cron", "pause", "review"]);
    assert_eq!(rig.post_as("paused", "prs", "x").status, 202);
    rig.reaches("paused", "ignored");
    rig.hermes(&["cron", "remove", "review"]);
    assert_eq!(rig.post_as("gone", "prs", "x").status, 202);
    rig.reaches("gone", "dead");
    assert_has(&rig.run(&["config", "check"], "").stdout, &["there is no cron job"]);
}

#[test]
fn a_quiet_route_is_told_once_also_across_a_restart() {
    let rig = Rig::serving(json!({"backup": direct(json!({"expect_every": "1s"}))}));
    wait_until("the notice is delivered", || {
        rig.hermes(&["deliveries", "list", "--state", "delivered"]).contains("backup")
    });
    rig.kill();
    rig.change_settings(json!({"platforms": {"webhook": {"routes": {"backup": {"expect_every": "25h"}}}}}));
    rig.start();
    rig.post("backup", "one");
    rig.post("backup", "two");
    let told = rig.telegram.texts("Route 'backup'");
    assert!(
        told.len() == 2 && told[0].contains("has had no event since") && told[1].contains("has events again"),
        "{told:?}"
    );
}

#[test]
fn a_failing_check_is_sent_whole_and_again_when_it_changes_or_did_not_arrive() {
    let rig = Rig::serving(json!({}));
    let check = |verdict| rig.write("scripts/check.sh", format!("seq 300; echo {verdict}; exit 2"));
    check("WARN");
    create(&rig, "check", &["--script", "check.sh", "--no-agent", "--deliver", "telegram"]);
    let fails = || drop(rig.refused(&["cron", "run", "check", "--wait"]));
    fails();
    fails();
    check("CRITICAL");
    rig.telegram.fault.first([refusal(403, "Forbidden", Value::Null)]);
    fails();
    wait_until("it is on record as undelivered", || first_job(&rig)["last_delivery_error"].is_string());
    fails();
    assert_eq!(["299\n300\nWARN", "299\n300\nCRITICAL"].map(|end| rig.telegram.sent(end).len()), [1, 1]);
}

#[test]
fn a_pause_calls_off_the_runs_that_a_route_has_queued() {
    let rig = Rig::serving(json!({"r": {"prompt": "{text}", "cron_job": "triage"}}));
    create(&rig, "triage", &["--deliver", "telegram"]);
    let gate = rig.model.fault.hold();
    ["first", "second"].iter().for_each(|id| drop(rig.post_as(id, "r", id)));
    gate.wait_for(1);
    rig.hermes(&["cron", "pause", "triage"]);
    gate.open();
    rig.reaches("first", "delivered");
    rig.reaches("second", "ignored");
}

#[test]
fn a_target_that_cannot_be_reached_fails_the_run_and_is_a_dead_letter() {
    let rig = Rig::serving(json!({}));
    create(&rig, "brief", &["--deliver", "telegram,discord"]);
    assert_has(&rig.refused(&["cron", "run", "brief", "--wait"]), &["not delivered"]);
    assert_has(&rig.hermes(&["deliveries", "list", "--state", "dead", "--json"]), &["→ discord"]);
    rig.arrives("seen-brief");
}

#[test]
fn a_quiet_route_with_a_job_tells_the_jobs_chat() {
    let rig = Rig::configured(json!({"r": {"cron_job": "triage", "expect_every": "1s"}}), json!({}));
    create(&rig, "triage", &["--deliver", "telegram"]);
    rig.started().arrives("has had no event");
}

#[test]
fn a_brief_reaches_a_pager_only_if_its_job_names_one() {
    let stage = services::Stage::<services::PagerDuty>::with(json!({}));
    for target in ["origin", "all"] {
        create(&stage.rig, target, &["--deliver", target]);
        run(&stage.rig, target);
        stage.rig.arrives(&format!("seen-{target}"));
    }
    assert_lacks(&stage.rig.hermes(&["deliveries", "list"]), &["pagerduty"]);
}

#[test]
fn a_failing_jobs_new_chat_hears_of_the_failure() {
    let rig = Rig::serving(json!({}));
    rig.model.fault.always(Reply::model_error(401, "bad key"));
    create(&rig, "brief", &[]);
    for chat in [ME, COLLEAGUE] {
        rig.hermes(&["cron", "edit", "brief", "--deliver", &format!("telegram:{chat}")]);
        rig.refused(&["cron", "run", "brief", "--wait"]);
        wait_until("the chat hears", || rig.telegram.sent("failed").iter().any(|it| it.chat == chat));
    }
}

#[test]
fn a_job_that_would_make_the_file_unreadable_is_refused() {
    let rig = Rig::configured(json!({}), json!({}));
    create(&rig, "large", &[]);
    change_first_job(&rig, json!({"notes": "x".repeat((4 << 20) - 50_000)}));
    assert_has(&rig.refused(&["cron", "create", "1d", &"y".repeat(60_000)]), &["over 4 MB"]);
    assert_has(&rig.hermes(&["cron", "list"]), &["large"]);
}
