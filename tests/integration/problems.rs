//! Tests how `gateway status`, `doctor` and the metrics report problems that no event's record shows.

use std::fs;
use std::io::{BufRead, BufReader};

use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

use crate::support::*;

#[track_caller]
fn shows(rig: &Rig, kind: &str, text: &str) {
    wait_until(kind, || rig.problems().iter().any(|it| it == kind));
    assert_has(&rig.hermes(&["gateway", "status"]), &[text]);
    assert_has(&rig.run(&["doctor"], "").stdout, &[text]);
}

#[test]
fn a_silent_route_shows_until_its_next_event() {
    let rig = Rig::configured(json!({"r": direct(json!({"expect_every": "1h"}))}), json!({})).started();
    rig.post("r", "first");
    rig.stop();
    rig.change_ledger("UPDATE heard SET at = at - 7200000000");
    rig.start();
    shows(&rig, "route_silent", "route 'r' is silent");
    assert_eq!(rig.metric(r#"route_silent{route="r"}"#), 1.0);
    rig.post("r", "back");
    assert_eq!((rig.problems().len(), rig.metric(r#"route_silent{route="r"}"#)), (0, 0.0));
}

#[test]
fn a_rejected_file_shows_until_it_is_mended() {
    for name in ["config.yaml", "webhook_subscriptions.json", "cron/jobs.json"] {
        let rig = Rig::serving(json!({"r": direct(json!({}))}));
        let good = fs::read(rig.path(name))
            .unwrap_or(if name.starts_with("cron") { r#"{"jobs": []}"# } else { "{}" }.into());
        rig.write(name, "{ [");
        shows(&rig, "config_rejected", "was rejected");
        assert_eq!((rig.problems().len(), rig.metric("config_rejected")), (1, 1.0));
        rig.write(name, good);
        wait_until("it is in force", || rig.metric("config_rejected") == 0.0);
    }
}

#[test]
fn a_reload_that_failed_is_tried_again_with_no_further_save() {
    let rig = Rig::serving(json!({"r": direct(json!({}))}));
    // An answer shows that the HTTP workers have started, which takes files too.
    rig.post("r", "before");
    let usual = getrlimit(Resource::Nofile);
    let usual = prlimit(Some(rig.pid()), Resource::Nofile, Rlimit { current: Some(3), ..usual }).unwrap();
    rig.change_settings(json!({"platforms": {"webhook": {"routes": {"new": direct(json!({}))}}}}));
    rig.logs("The last good routes stay in force");
    prlimit(Some(rig.pid()), Resource::Nofile, usual).unwrap();
    rig.logs("Route new:");
    assert_eq!(rig.post("new", "hello").status, 200);
}

#[test]
fn a_run_of_bad_signatures_shows_until_a_good_one() {
    let rig = Rig::serving(json!({"r": direct(json!({}))}));
    let unsigned = || assert_eq!(rig.send("/webhooks/r", &[], b"{}").status, 401);
    unsigned();
    unsigned();
    assert_eq!(rig.problems(), [""; 0]);
    unsigned();
    shows(&rig, "bad_signatures", "route 'r' has answered 401 to its last 3 requests");
    assert_eq!(rig.metric(r#"route_unauthorized_in_a_row{route="r"}"#), 3.0);
    rig.post("r", "signed");
    assert_eq!(rig.problems(), [""; 0]);
}

#[test]
fn a_removed_profiles_backlog_is_named_and_can_be_dropped_at_once() {
    let waiting = |profile| direct(json!({"profile": profile, "direct_wait_seconds": 0}));
    let routes = json!({"w": waiting("work"), "r": waiting("default")});
    let rig = Rig::configured(routes, json!({})).with_work_profile().started();
    rig.telegram.fault.always(refusal(502, "Bad Gateway", Value::Null));
    for _ in 0..3 {
        rig.try_send_signed("/p/work/webhooks/w", &[], br#"{"text": "stranded"}"#).unwrap();
    }
    rig.logs("Bad Gateway");
    rig.post_as("own", "r", "served");
    rig.stop();
    fs::remove_dir_all(rig.path("profiles")).unwrap();
    rig.change_settings(json!({"platforms": {"webhook": {"routes": {"w": null}}}}));
    rig.start();
    rig.logs("3 event(s) wait for profile 'work'");
    shows(&rig, "stranded", "drop --stranded");
    assert_has(&rig.reaches("ev_1", "sending")["last_step"].to_string(), &["until profile 'work' is served"]);
    assert!(
        rig.api("status", None)["stuck_chats"].as_array().unwrap().iter().all(|it| it["profile"] != "work")
    );
    assert_eq!(rig.metric("stranded_events"), 3.0);
    assert_has(&rig.hermes(&["deliveries", "drop", "--stranded"]), &["Dropped 3"]);
    rig.reaches("own", "sending");
    assert_eq!(rig.problems(), [""; 0]);
}

#[test]
fn a_log_that_nobody_reads_loses_lines_and_no_event() {
    let rig = Rig::configured(json!({"r": direct(json!({"events": ["wanted"]}))}), json!({}));
    // Each ignored event logs the types that the route takes, up to a limit, so many types fill the pipe sooner.
    let types: Vec<_> = (0..100).map(|n| format!("type-{n}")).chain(["wanted".into()]).collect();
    rig.change_settings(json!({"platforms": {"webhook": {"routes": {"r": {"events": types}}}}}));
    let (log, writer) = std::io::pipe().unwrap();
    rig.start_logging_to(writer.into(), &[]);
    let post = |event| {
        rig.post_with("r", &[("X-GitHub-Event", event)], &json!({"text": "alert"})).body["status"].clone()
    };
    wait_until("lines are dropped", || {
        let post_some = || (0..25).for_each(|_| assert_eq!(post("other"), "ignored"));
        std::thread::scope(|scope| (0..16).for_each(|_| drop(scope.spawn(post_some))));
        rig.metric("log_lines_dropped_total") > 0.0
    });
    assert_eq!(post("wanted"), "delivered");
    assert_eq!(rig.problems(), ["log_dropped"]);
    assert!(BufReader::new(log).lines().any(|line| line.unwrap().contains("lines were dropped here")));
}

#[test]
fn the_admin_token_and_a_secret_in_a_path_are_masked() {
    let rig = Rig::configured(
        json!({"r": direct(json!({"script": "s.sh"}))}),
        json!({"notify_failures": "telegram"}),
    );
    rig.write("scripts/s.sh", r#"echo "Bearer $(cat "$HERMES_HOME/admin.token")" >&2; exit 1"#);
    rig.start();
    rig.post("r", "x");
    let answer = rig.post(SECRET, "x").body.to_string();
    rig.post(&SECRET.replace('-', "%2D"), "x");
    let said = [rig.arrives("is failing").text, rig.log(), answer].concat();
    assert_has(&said, &["Bearer [secret]", "/webhooks/[secret]"]);
    assert_lacks(&said, &[&rig.read("admin.token"), SECRET, "%2Droute"]);
}
