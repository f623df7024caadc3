//! `hermes send`.

use crate::support::*;

#[test]
fn a_message_is_mirrored_only_on_request() {
    let rig = Rig::serving(json!({}));
    rig.ask("hello");
    assert_eq!(rig.hermes(&["send", "--to", "telegram", "**backup** is done"]), "sent\n");
    assert_eq!(rig.arrives("is done").raw, "<b>backup</b> is done");
    assert_eq!(
        rig.hermes_json(&["send", "-t", "Telegram", "--mirror", "deploy 41 failed"])["mirrored"],
        true
    );
    let shown = rig.ask("why");
    assert_has(&shown, &["[Manual delivery: hermes send]", "deploy 41 failed"]);
    assert_lacks(&shown, &["backup"]);
    assert_eq!(rig.hermes(&["send", "--list", "telegram"]), "telegram:777  (home channel)\n");
}

#[test]
fn piped_text_reaches_a_topic_as_it_is() {
    let rig = Rig::serving(json!({}));
    let output = rig.run(
        &["send", "-t", &format!("telegram:{GROUP}:7"), "-s", "[CI]", "--plain", "--mirror", "-q"],
        "\u{feff}2*3*4\r\n__x__\r\n",
    );
    assert_eq!((output.status, output.stdout.as_str()), (Some(0), ""));
    assert_has(&output.stderr, &["skipped: no session"]);
    let sent = rig.arrives("[CI]");
    assert_eq!((sent.chat, sent.thread, sent.text.as_str()), (GROUP, Some(7), "[CI]\n\n2*3*4\n__x__"));
}

#[test]
fn the_exit_status_tells_misuse_from_failure() {
    let rig = Rig::configured(json!({}), json!({}));
    let status = |args: &[&str]| rig.run(&[&["send"], args].concat(), "").status.unwrap();
    let misused =
        [&["hi"][..], &["-t", "telegarm", "hi"], &["-t", "telegram"], &["-t", "telegram", "-f", "/dev/zero"]];
    assert_eq!(misused.map(status), [2; 4]);
    assert_has(&rig.refused(&["send", "-t", "telegram", "hi"]), &["not running"]);

    rig.start();
    rig.telegram.fault.always(refusal(400, "chat not found", json!({})));
    let output = rig.run(&["send", "-t", "telegram", "--json", "hi"], "");
    assert_eq!(output.status, Some(1));
    assert_has(&output.stdout, &[r#""success":false"#, "chat not found"]);
    rig.telegram.fault.clear();
    rig.hermes(&["deliveries", "replay", "--dead"]);
    rig.arrives("hi");
}

#[test]
fn a_name_with_a_hash_is_taken_where_its_platform_has_such_names() {
    let stage = services::Stage::<services::Slack>::with(json!({}));
    stage.rig.run(&["send", "--to", "slack:#ops", "hello"], "");
    assert_has(&stage.rig.hermes(&["deliveries", "list"]), &["slack:#ops"]);
    assert_has(&stage.rig.refused(&["send", "--to", "discord:#ops", "hello"]), &["not its #name"]);
}
