//! `hermes alerts`, and the same in the API.

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::{alerting, end, fire, fire_with};
use crate::support::*;

fn titles(alerts: &Value) -> Vec<&str> {
    alerts.as_array().unwrap().iter().map(|alert| alert["title"].as_str().unwrap()).collect()
}

fn status_of(rig: &Rig, path: &str, body: Option<Value>) -> u16 {
    rig.call_as(&rig.read("admin.token"), &format!("/api/{path}"), body).status
}

#[test]
fn alerts_are_acked_snoozed_and_resolved_by_commands_and_read_with_no_gateway() {
    let route = alerting(json!({"escalate": [{"after": "1h", "to": format!("telegram:{ME}")}]}));
    let mut rig = Rig::configured(json!({"r": route}), json!({}));
    rig.set_variable("USER", "dana");
    assert_eq!(rig.hermes_json(&["alerts", "list"]), json!([]));
    rig.start();
    ["DiskFull", "Noisy", "Flaky"].into_iter().for_each(|name| fire(&rig, name));
    assert_has(&rig.hermes(&["alerts", "show", "al_1"]), &["DiskFull", "Next escalation:", "fired"]);

    assert_has(&rig.refused(&["alerts", "ack", "al_2", "al_9"]), &["no alert has the id al_9"]);
    assert_has(&rig.refused(&["alerts", "snooze", "al_2", "soon"]), &["such as 30m"]);
    assert_eq!(rig.metric(r#"alerts_open{state="firing"}"#), 3.0);
    assert_has(&rig.hermes(&["alerts", "ack", "al_1"]), &["DiskFull (al_1) is now acked by dana"]);
    assert_has(&rig.hermes(&["alerts", "snooze", "al_2", "2h", "--by", "kim"]), &["snoozed by kim until"]);
    rig.hermes(&["alerts", "resolve", "al_3", "restarted", "pgbouncer"]);
    assert_has(&rig.hermes(&["alerts", "ack", "al_3"]), &["already resolved by dana", "nothing was changed"]);
    assert_eq!(rig.metric(r#"alerts_open{state="acked"}"#), 1.0);
    fire(&rig, "Flaky");
    rig.kill();

    assert_eq!(titles(&rig.hermes_json(&["alerts", "list"])), ["Flaky", "Noisy", "DiskFull"]);
    assert_eq!(titles(&rig.hermes_json(&["alerts", "list", "--state", "snoozed"])), ["Noisy"]);
    assert_eq!(rig.hermes(&["alerts", "list", "--state", "all", "--limit", "0"]).lines().count(), 5);
    let shown = rig.hermes(&["alerts", "show", "al_4", "--json"]);
    assert_has(&shown, &["resolved by dana: restarted pgbouncer"]);
    assert_lacks(&shown, &["link_key"]);
    assert_has(&rig.refused(&["alerts", "ack", "al_4"]), &["not running"]);
}

#[test]
fn outside_text_stays_text_in_a_post_mortem() {
    let rig = Rig::serving(json!({"r": alerting(json!({}))}));
    let text = r"<img src=x> [a](http://b) *c* `d` \| &amp; #";
    fire_with(&rig, text, json!({"labels": {"team": "db\n# heading"}}));
    rig.hermes(&["alerts", "resolve", "al_1", text]);
    let markdown = rig.hermes(&["alerts", "show", "al_1", "--markdown"]);
    let mut read = String::new();
    for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Text(piece) => read += &piece,
            Event::Start(Tag::Heading { .. }) => read += "\n#",
            Event::Start(Tag::TableCell) => read += "\t",
            Event::Start(Tag::Link { .. } | Tag::Emphasis) | Event::InlineHtml(_) | Event::Code(_) => {
                panic!("{event:?} in {markdown}")
            }
            _ => {}
        }
    }
    assert_has(&read, &[&format!("#{text} (al_1)"), &format!("\tresolved\tthe operator\t{text}")]);
    assert_eq!(read.matches("\n#").count(), 2);
}

#[test]
fn the_api_pages_through_alerts_acts_on_them_and_says_who_is_on_call() {
    let roster = json!({
        "people": {"dev1": {"telegram": ME}, "dev2": {"telegram": COLLEAGUE}},
        "schedules": {"primary": {"people": ["dev1", "dev2"], "rotate": "7d", "from": "2999-01-01T09:00"}},
    });
    let rig = Rig::configured(json!({"r": alerting(json!({}))}), roster).started();
    ["a", "b", "c"].into_iter().for_each(|name| fire(&rig, name));
    let acked = rig.api("alerts/al_2/ack", Some(json!({"by": "kim"})));
    assert_eq!((&acked["changed"], &acked["alert"]["by"]), (&json!(true), &json!("kim")));
    assert_eq!(rig.api("alerts/al_2/ack", Some(json!({"by": "kim"})))["changed"], false);
    assert_eq!(rig.api("alerts/al_1/resolve", Some(json!({"note": "done"})))["alert"]["note"], "done");

    let first = rig.api("alerts?state=all&limit=2", None);
    assert_eq!((titles(&first["alerts"]), &first["next"]), (vec!["c", "b"], &json!("al_2")));
    let last = rig.api("alerts?state=all&limit=2&before=al_2", None);
    assert_eq!((titles(&last["alerts"]), &last["next"]), (vec!["a"], &Value::Null));
    assert_eq!(rig.api("alerts/al_2", None)["timeline"][1]["change"], "acked");
    assert_eq!(rig.api("alerts/report?by=severity", None)["groups"][0]["alerts"], 3);
    for (path, body, status) in [
        ("alerts?state=loud", None, 400),
        ("alerts?before=2", None, 400),
        ("alerts/report?by=colour", None, 400),
        ("alerts/al_9", None, 404),
        ("alerts/al_9/ack", Some(json!({})), 404),
        ("alerts/al_3/ack", Some(json!({"note": "lost"})), 400),
        ("alerts/al_3/snooze", Some(json!({"duration": "31d"})), 400),
    ] {
        assert_eq!(status_of(&rig, path, body), status, "{path}");
    }
    let schedule = &rig.api("oncall", None)["schedules"][0];
    assert_eq!([&schedule["now"]["person"], &schedule["next"]["person"]], ["dev1", "dev2"]);
}

#[test]
fn a_named_profile_sees_and_changes_only_its_own_alerts() {
    let routes = json!({"r": alerting(json!({})), "w": alerting(json!({"profile": "work"}))});
    let rig = Rig::configured(routes, json!({})).with_work_profile().started();
    fire(&rig, "AtHome");
    rig.try_send_signed("/p/work/webhooks/w", &[], br#"{"name": "AtWork"}"#).unwrap();
    assert_eq!(titles(&rig.hermes_json(&["alerts", "list"])), ["AtWork", "AtHome"]);
    assert_eq!(titles(&rig.hermes_json(&["-p", "work", "alerts", "list"])), ["AtWork"]);
    assert_eq!(rig.hermes_json(&["-p", "work", "alerts", "report"])["total"]["alerts"], 1);
    for command in ["show", "resolve"] {
        assert_has(&rig.refused(&["-p", "work", "alerts", command, "al_1"]), &["no alert has the id"]);
    }
    rig.hermes(&["-p", "work", "alerts", "ack", "al_2"]);

    rig.hermes(&["alerts", "mute", "r", "team=db"]);
    assert_has(&rig.refused(&["-p", "work", "alerts", "mute", "r", "team=web"]), &["has no route 'r'"]);
    assert_has(&rig.hermes(&["-p", "work", "alerts", "unmute", "r", "team=db"]), &["There is no mute"]);
    assert_has(&rig.hermes(&["-p", "work", "alerts", "mute"]), &["Nothing is muted"]);
}

#[test]
fn a_mute_by_label_is_listed_and_its_end_posts_what_still_fires() {
    let rig = Rig::serving(json!({"r": alerting(json!({})), "plain": direct(json!({}))}));
    assert_has(&rig.refused(&["alerts", "mute", "r"]), &["hermes webhook mute r"]);
    assert_has(&rig.refused(&["alerts", "mute", "plain", "team=db"]), &["no alert setting"]);
    assert_has(&rig.refused(&["alerts", "mute", "team=db", "2h"]), &["'2h' is not a label"]);
    let mute =
        ["alerts", "mute", "title=Disk f*", "team=db", "--for", "2h", "--reason", "upgrade", "--by", "kim"];
    assert_has(&rig.hermes(&mute), &["alerts unmute 'title=Disk f*' team=db"]);
    assert_has(&rig.arrives("kim has muted").text, &["upgrade"]);
    rig.hermes(&["webhook", "mute", "plain"]);
    let status = rig.hermes(&["gateway", "status"]);
    assert_has(
        &status,
        &["Route 'plain' is muted", r#"team=db title="Disk f*" is muted"#, "by kim: upgrade"],
    );
    assert_eq!(rig.api("alerts/mutes", None)["mutes"][1]["by"], "kim");

    fire_with(&rig, "Disk full", json!({"labels": {"team": "db"}}));
    fire(&rig, "Other");
    rig.arrives("Other");
    assert!(rig.telegram.sent("Disk full").is_empty());
    let is_said_to_be_muted = |id: &str| {
        let listed = rig.hermes(&["alerts", "list"]);
        let as_json = rig.hermes_json(&["alerts", "list"]);
        let in_json = as_json.as_array().unwrap().iter().find(|alert| alert["id"] == id).unwrap();
        [
            listed.lines().any(|row| row.contains(id) && row.contains("firing (muted)")),
            in_json["muted_until"].is_string(),
            rig.hermes(&["alerts", "show", id]).contains("Muted until:"),
        ]
    };
    assert_eq!(["al_1", "al_2"].map(is_said_to_be_muted), [[true; 3], [false; 3]]);
    assert_has(&rig.hermes(&["alerts", "unmute"]), &["Unmuted"]);
    rig.arrives("Disk full");
    assert_eq!(is_said_to_be_muted("al_1"), [false; 3]);
}

#[test]
fn a_job_posts_the_report_with_no_model() {
    let rig = Rig::serving(json!({"r": alerting(json!({}))}));
    for name in ["Rare", "Noisy", "Noisy"] {
        fire(&rig, name);
        end(&rig, name);
    }
    let table = rig.hermes(&["alerts", "report"]);
    assert!(
        table.contains("3 alert(s)") && table.find("Noisy").unwrap() < table.find("Rare").unwrap(),
        "{table}"
    );

    let create = ["cron", "create", "0 9 * * 1", "--deliver", "telegram"];
    for (flags, mistake) in [
        (["--alerts-report", "7"].as_slice(), "with its unit"),
        (&["--alerts-report", "7d", "Sum them up"], "takes no prompt"),
        (&["--by", "day", "Sum them up"], "only a job with --alerts-report"),
    ] {
        assert_has(&rig.refused(&[&create, flags].concat()), &[mistake]);
    }
    rig.hermes(&[&create[..], &["--alerts-report", "7d"]].concat());
    assert_has(&rig.hermes(&["cron", "list"]), &["alerts of the last 7d, by title"]);
    rig.hermes(&["cron", "run", "alerts report", "--wait"]);
    assert_has(&rig.arrives("By title").text, &["• Noisy: 2 · 2 resolved (median", "• Rare: 1"]);
    assert_eq!(rig.metric(r#"model_requests_total{outcome="ok",profile="default"}"#), 0.0);
    rig.hermes(&["cron", "edit", "alerts report", "--alerts-report", "", "--prompt", "Say hello"]);
    assert_eq!(rig.hermes_json(&["cron", "list"])[0]["no_agent"], false);
}

#[test]
fn a_page_that_its_chat_refuses_is_counted_as_unreached() {
    let route = alerting(json!({"escalate": [{"after": "1h", "to": format!("telegram:{UNKNOWN_CHAT}")}]}));
    let rig = Rig::serving(json!({"r": route}));
    fire(&rig, "DiskFull");
    rig.stop();
    rig.change_ledger("UPDATE alerts SET unowned_since = unowned_since - 3600000000, due_at = 1");
    rig.telegram.fault.first([refusal(400, "Bad Request: chat not found", json!({}))]);
    rig.start();
    wait_until("it is counted", || rig.metric(r#"alert_actions_total{action="unreached"}"#) == 1.0);
}

#[test]
fn on_sqlite_a_ledger_that_no_gateway_has_upgraded_has_no_alerts() {
    let rig = Rig::configured(json!({}), json!({})).with_work_profile();
    rig.database("ledger.db").execute_batch(include_str!("../formats/1/ledger.sql")).unwrap();
    for profile in ["default", "work"] {
        let list = ["-p", profile, "alerts", "list", "--state", "all", "--route", "ci"];
        assert_eq!(rig.hermes_json(&list), json!([]));
    }
    assert_has(&rig.hermes(&["alerts", "report"]), &["No alerts began"]);
    assert_has(&rig.hermes(&["alerts", "mute"]), &["Nothing is muted"]);
    assert_has(&rig.refused(&["alerts", "show", "al_1"]), &["no alert has the id"]);
}

#[test]
fn resolve_takes_several_ids_before_its_note() {
    let rig = Rig::serving(json!({"r": alerting(json!({}))}));
    ["Disk", "Load"].iter().for_each(|name| fire(&rig, name));
    rig.hermes(&["alerts", "resolve", "al_1,", "al_2,", "rebooted"]);
    let alert = |id| rig.hermes_json(&["alerts", "show", id]).to_string();
    for id in ["al_1", "al_2"] {
        assert_has(&alert(id), &[r#""state":"resolved""#, r#""note":"rebooted""#]);
    }
}

#[test]
fn mute_reads_each_spelling_of_its_labels_and_shows_how() {
    let rig = Rig::serving(json!({"r": alerting(json!({}))}));
    for (typed, read) in [
        ("path=/users/{id}", "path=/users/{id}"),
        ("{team=db, env=prod}", "env=prod team=db"),
        ("team=web,env=test", "env=test team=web"),
        (r#"title=disk "data" full"#, r#"title='disk "data" full'"#),
        (r#"title="a,b""#, r#"title="a,b""#),
        ("{team=ops,", "team=ops"),
        ("team=net, env=prod", "env=prod team=net"),
        ("team=app env=prod", "env=prod team=app"),
        ("hosts=a,b", r#"hosts="a,b""#),
        (r#"title="Disk full, used=95""#, r#"title="Disk full, used=95""#),
    ] {
        assert_has(&rig.hermes(&["alerts", "mute", typed]), &[&format!("match {read} until")]);
        assert_has(&rig.hermes(&["alerts", "mute"]), &[&format!("{read} is muted")]);
    }
    assert_has(&rig.refused(&["alerts", "mute", "title=Disk full, team=db"]), &["one label or several"]);
    for mistake in ["{title=Disk full}", "{team=db, env}"] {
        assert_has(&rig.refused(&["alerts", "mute", mistake]), &["is not a label"]);
    }
}
