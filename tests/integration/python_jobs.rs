//! `cron/jobs.json` and the home channel's thread, as Python Hermes and the tools around it write them.

use crate::support::*;

const JOBS: &str = "cron/jobs.json";
const PAST: &str = "2020-01-01T09:00:00+00:00";

/// Returns a job that is due, with `changes` merged into it.
fn job(id: &str, changes: Value) -> Value {
    let usual = json!({
        "id": id, "prompt": format!("ask-{id}"), "schedule": {"kind": "interval", "minutes": 60},
        "next_run_at": PAST, "deliver": "telegram",
    });
    merged(usual, changes)
}

fn rig_with(file: impl ToString) -> Rig {
    let rig = Rig::configured(json!({"r": direct(json!({}))}), json!({}));
    rig.write(JOBS, file.to_string());
    rig
}

/// Waits until `runs` jobs have run and moved on, and returns the file. The two are saved in either order.
/// Parsing the file proves that the gateway saves strict JSON.
fn saved_after_runs(rig: &Rig, runs: usize) -> Value {
    wait_until("the runs are on record", || rig.read(JOBS).matches(r#""last_status": "ok""#).count() == runs);
    eventually("the jobs have moved on", || {
        let file = rig.read_json(JOBS);
        let lags = |job: &Value| job["last_status"] == "ok" && job["next_run_at"] == PAST;
        (!file["jobs"].as_array().unwrap().iter().any(lags)).then_some(file)
    })
}

fn set_home(rig: &Rig, lines: &str) {
    rig.write(".env", rig.read(".env").replace(&format!("TELEGRAM_HOME_CHANNEL={ME}\n"), lines));
}

fn place_of(rig: &Rig, text: &str) -> (i64, Option<i64>) {
    let sent = rig.arrives(text);
    (sent.chat, sent.thread)
}

#[test]
fn a_map_by_id_runs_and_is_saved_as_a_list() {
    let by_id =
        json!({"key": job("keyed", json!({"id": null})), "other": job("own", json!({})), "_comment": "hi"});
    let rig = rig_with(json!({"jobs": by_id})).started();
    let file = saved_after_runs(&rig, 2);
    assert_eq!(
        json!([file["jobs"][0]["id"], file["jobs"][1]["id"], file["jobs"][2]]),
        json!(["key", "own", null])
    );
    assert_eq!(file["not_jobs"], json!({"_comment": "hi"}));
    assert_has(&rig.run(&["config", "check"], "").stdout, &["_comment: this entry is not a job"]);
}

#[test]
fn jobs_are_found_whatever_is_around_them() {
    let one = job("a", json!({}));
    for file in [json!([one]), json!({"a": one, "updated_at": "x"}), one.clone()] {
        assert_eq!(rig_with(&file).hermes_json(&["cron", "list"]), json!([one]), "{file}");
    }
    assert_eq!(rig_with(json!({"jobs": null})).hermes_json(&["cron", "list"]), json!([]));
}

#[test]
fn a_raw_line_break_is_read_and_saved_escaped() {
    let file =
        json!([job("a", json!({"prompt": "one\r\n\ttwo HALF ask-a", "later": "NUMBER", "score": "BARE"}))])
            .to_string();
    let raw = file.replace(r"\r\n\t", "\r\n\t").replace("HALF", r"\ud83d").replace(r#""NUMBER""#, "1.50");
    let raw = raw.replace(r#""BARE""#, "NaN");
    let rig = rig_with(format!("\u{FEFF}{raw}")).started();
    assert_eq!(saved_after_runs(&rig, 1)["jobs"][0]["prompt"], "one\r\n\ttwo \u{FFFD} ask-a");
    assert_has(&rig.read(JOBS), &[r#""later": 1.50"#]);
}

#[test]
fn what_python_refuses_is_refused_at_the_right_line() {
    for ending in [",]", "] // mine", "] ]"] {
        let rig = rig_with(format!("[{{\"prompt\": \"one\ntwo\"}}\n{ending}"));
        assert_has(&rig.refused(&["cron", "list"]), &["not valid JSON", "line 3"]);
    }
}

#[test]
fn a_schedule_as_text_runs_and_is_saved_as_python_needs_it() {
    let texts = ["every 60m", "0 9 * * *", "weekdays at 9am", "2020-01-01T09:00:00Z", "in 30m"];
    let jobs: Value =
        texts.iter().zip(0..).map(|(text, n)| job(&format!("j{n}"), json!({"schedule": text}))).collect();
    let file = saved_after_runs(&rig_with(jobs).started(), texts.len());
    let saved = |job: &Value| json!([job["schedule"]["kind"], job["next_run_at"].is_string()]);
    assert_eq!(
        file["jobs"].as_array().unwrap().iter().map(saved).collect::<Value>(),
        json!([["interval", true], ["cron", true], ["cron", true], ["once", false], ["once", false]])
    );
}

#[test]
fn odd_fields_that_python_takes_stop_no_run() {
    let mut nulls = job("nulls", json!({}));
    for field in ["name", "repeat", "state", "skills", "origin", "model", "script", "no_agent", "last_run_at"]
    {
        nulls[field] = Value::Null;
    }
    let jobs = json!([
        job("counted", json!({"repeat": 1})),
        job("nameless", json!({"id": null})),
        nulls,
        job("blanks", json!({"script": false, "model": {}, "workdir": 0, "skills": false, "no_agent": []})),
        job(
            "types",
            json!({"id": 7, "name": ["a"], "prompt": ["one", "ask-types"], "origin": "cli", "deliver": ["telegram"]})
        ),
        job("dotted", json!({"id": "日报 v1.2", "schedule": {"minutes": "60"}})),
    ]);
    let rig = rig_with(jobs).started();
    let file = saved_after_runs(&rig, 6);
    assert_eq!(file["jobs"][0]["state"], "completed");
    assert_eq!(file["jobs"][1]["id"].as_str().unwrap().len(), 12);
    assert_eq!(file["jobs"][3]["script"], false);
    assert_has(&rig.hermes(&["cron", "run", "日报 v1.2", "--wait"]), &["seen-dotted"]);
    assert_eq!(rig.hermes_json(&["config", "check"]), json!([]));
}

#[test]
fn bad_jobs_stop_no_other_are_named_everywhere_and_stay_as_written() {
    let bad = [
        job("vague", json!({"schedule": "now and then", "repeat": "once"})),
        job("climbs", json!({"id": "../climbs"})),
        json!("junk"),
    ];
    let jobs = [&bad[..], &[job("good", json!({})), job("good", json!({"prompt": "ask-twin"}))]].concat();
    let rig = rig_with(json!({"jobs": jobs})).started();
    let file = saved_after_runs(&rig, 1);
    assert_eq!(file["jobs"].as_array().unwrap()[..3], bad);
    assert_eq!(file["jobs"][4], jobs[4]);
    for command in [&["config", "check"][..], &["doctor"], &["cron", "status"], &["gateway", "status"]] {
        let said = rig.run(command, "").stdout;
        assert_has(&said, &["vague.schedule: 'now and then'", "../climbs.id", "entry 3", "good: two jobs"]);
    }
    let listed = rig.hermes(&["cron", "list"]);
    assert_has(
        &listed,
        &["vague [broken]", "../climbs [broken]", "\"junk\" [broken]", "good [active]", "good [broken]"],
    );
}

#[test]
fn the_home_thread_holds_for_jobs_until_the_home_moves_and_never_for_routes() {
    let rig = rig_with(json!([
        job("home", json!({})),
        job("all", json!({"deliver": "all"})),
        job("origin", json!({"deliver": "origin"})),
        job("named", json!({"deliver": format!("telegram:{GROUP}")})),
    ]));
    set_home(&rig, &format!("TELEGRAM_HOME_CHANNEL={GROUP}\nTELEGRAM_HOME_CHANNEL_THREAD_ID=42\n"));
    rig.start();
    rig.post("r", "an alert");
    assert_eq!(["seen-home", "seen-all", "seen-origin"].map(|it| place_of(&rig, it)), [(GROUP, Some(42)); 3]);
    assert_eq!(["seen-named", "an alert"].map(|it| place_of(&rig, it)), [(GROUP, None); 2]);

    rig.say("/sethome");
    rig.arrives("is now the home channel");
    rig.hermes(&["cron", "edit", "home", "--prompt", "ask-moved"]);
    rig.hermes(&["cron", "run", "home", "--wait"]);
    assert_eq!(place_of(&rig, "seen-moved"), (ME, None));
    // A node leaves its own files as they are.
    assert_eq!(rig.read(".env").contains("=42"), rig.is_on_postgres());
}

#[test]
fn the_thread_in_config_yaml_goes_with_its_own_chat_and_the_cron_thread_wins() {
    for (dotenv, expected) in [
        ("", (GROUP, Some(9))),
        ("TELEGRAM_CRON_THREAD_ID=5\n", (GROUP, Some(5))),
        ("TELEGRAM_HOME_CHANNEL=777\n", (ME, None)),
    ] {
        let rig = rig_with(json!([job("a", json!({}))]));
        rig.change_settings(
            json!({"platforms": {"telegram": {"home_channel": {"chat_id": GROUP, "thread_id": 9}}}}),
        );
        set_home(&rig, dotenv);
        assert_eq!(place_of(&rig.started(), "seen-a"), expected, "{dotenv}");
    }
}

#[test]
fn the_chat_that_made_a_job_stands_in_for_a_missing_home() {
    let rig = rig_with(json!([job(
        "a",
        json!({"origin": {"platform": "telegram", "chat_id": GROUP, "thread_id": 3}})
    )]));
    assert_has(&rig.hermes(&["config", "check"]), &["a.deliver: this is the home channel", "write origin"]);
    set_home(&rig, "");
    assert_eq!(place_of(&rig.started(), "seen-a"), (GROUP, Some(3)));
}

#[test]
fn a_job_with_no_schedule_in_a_bare_map_is_named() {
    let rig = rig_with(json!({"good": job("good", json!({})), "lost": {"prompt": "hi", "shedule": "1h"}}));
    assert_has(&rig.run(&["config", "check"], "").stdout, &["lost.schedule", "does not run"]);
}
