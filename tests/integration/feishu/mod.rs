//! What Feishu does beyond the conformance tests.

mod makers_client;
mod robots;
mod settings;

use std::sync::atomic::Ordering;

use crate::alerts::{alerting, fire};
use crate::support::services::*;
use crate::support::*;

fn with_keys<S: Service>(route: Value, keys: Value) -> Stage<S> {
    let platforms = json!({"feishu": keys, "webhook": {"public_url": "https://hermes.example"}});
    Stage::with_settings(route, json!({"platforms": platforms}))
}

fn text_message(text: &str) -> Value {
    json!({"content": json!({"text": text}).to_string()})
}

#[test]
fn in_chinese_an_alert_is_mirrored_and_a_follow_up_knows_of_it() {
    let route = json!({"prompt": "**告警：**{text}", "mirror_to_session": true});
    let stage = Stage::<Feishu>::with(route);
    stage.ask("hello");
    assert_eq!(stage.rig.post("r", "订单库 db-3 磁盘使用率 97%，写入变慢").status, 200);
    let alert = stage.shows("订单库");
    assert_eq!(alert.text, "告警：订单库 db-3 磁盘使用率 97%，写入变慢");
    assert!(alert.is_bold);

    stage.rig.model.fault.always(Reply::answer("**原因：**db-3 的磁盘快满了。请先清理 `binlog`。"));
    stage.say(Saying { mentions: true, ..Saying::of("刚才的告警是什么原因？") });
    let answer = stage.shows("磁盘快满了");
    assert_eq!(answer.text, "原因：db-3 的磁盘快满了。请先清理 binlog。");
    assert_eq!(answer.chat, Feishu::CHAT);
    let shown = stage.rig.model.last()["messages"].to_string();
    assert_has(&shown, &["[Webhook delivery: r]", "订单库 db-3 磁盘使用率 97%", "刚才的告警是什么原因？"]);
    assert_lacks(&shown, &["@_user_1"]);
}

#[test]
fn a_press_edits_the_groups_card_and_the_persons_and_a_stranger_is_told_alone() {
    let route = alerting(json!({"deliver": ["feishu:oc_group", "feishu:ou_member"]}));
    let stage = with_keys::<Feishu>(route, json!({}));
    fire(&stage.rig, "磁盘");
    let in_group = stage.shows_in("oc_group", "磁盘");
    let in_private = stage.shows_in("oc_private", "磁盘");
    assert_eq!(in_group.labels(), ["Ack", "Snooze 1h", "Resolve"]);
    assert!(in_group.links.is_empty());

    let refusal = stage.service.press(&in_group, Who::Stranger, "Resolve");
    assert_has(&refusal.to_string(), &["error", "may not act"]);
    assert_eq!(stage.service.press(&in_private, Who::Member, "Ack")["type"], "success");
    for first in [&in_group, &in_private] {
        let acked = stage.shows_in(&first.chat, "Acked by 值班员");
        assert_eq!(acked.id, first.id);
        assert_eq!(acked.labels(), ["Snooze 1h", "Resolve"]);
    }
    stage.service.press(&in_group, Who::Member, "Resolve");
    wait_until("no buttons are left", || stage.posts().iter().all(|post| post.buttons.is_empty()));
}

#[test]
fn with_groups_closed_a_press_counts_only_in_private() {
    let route = alerting(json!({"deliver": ["feishu:oc_group", "feishu:oc_private"]}));
    let stage = with_keys::<Feishu>(route, json!({"group_policy": "disabled"}));
    fire(&stage.rig, "disk");
    let press = |chat| stage.service.press(&stage.shows_in(chat, "disk"), Who::Member, "Ack")["type"].take();
    assert_eq!(["oc_group", "oc_private"].map(press), ["error", "success"]);
}

#[test]
fn a_thread_is_answered_in_the_thread_and_a_quote_in_the_chat() {
    let stage = Stage::<Feishu>::with(json!({}));
    stage.rig.post("r", "build 4821 failed");
    let alert = stage.shows("4821");
    stage.say(Saying { under: Some(&alert.id), ..Saying::of("ask-thread") });
    let in_thread = stage.shows("seen-thread");

    let quote = json!({"root_id": alert.id, "parent_id": alert.id});
    stage.service.write(Who::Member, merged(text_message("ask-quote"), quote));
    assert_eq!(stage.shows("seen-quote").under, None);
    assert_has(&stage.rig.model.shown_for("quote"), &["build 4821 failed"]);
    assert_eq!(*stage.service.in_threads.lock().unwrap(), [in_thread.id]);
}

#[test]
fn a_reply_to_another_bots_card_shows_the_model_that_card() {
    let stage = Stage::<Feishu>::with(json!({}));
    let card = json!({"title": "发布失败", "elements": [[{"tag": "text", "text": "镜像不存在"}]]});
    let id =
        stage.service.write(Who::Bot, json!({"message_type": "interactive", "content": card.to_string()}));
    let mentions = json!([{"key": "@_user_1", "id": {"open_id": "ou_bot"}, "name": Feishu::BOT_NAME}]);
    let quote = json!({"root_id": id, "parent_id": id, "mentions": mentions});
    stage.service.write(Who::Member, merged(text_message("@_user_1 ask-why"), quote));
    stage.shows("seen-why");
    assert_has(&stage.rig.model.shown_for("why"), &["发布失败\n镜像不存在"]);
}

#[test]
fn a_message_for_a_thread_that_is_gone_goes_to_the_chat() {
    let stage = Stage::<Feishu>::with(json!({"deliver": "feishu:oc_group:om_recalled"}));
    assert_eq!(stage.rig.post("r", "disk").status, 200);
    assert_eq!(stage.shows_in("oc_group", "disk").under, None);
}

#[test]
fn a_stranger_is_paired_by_a_code() {
    let stage = with_keys::<Feishu>(json!({}), json!({"unauthorized_dm_behavior": "pair"}));
    let say = |text| stage.say(Saying { who: Who::Stranger, is_private: true, ..Saying::of(text) });
    say("ask-early");
    let offer = stage.shows_in("oc_private", "hermes pairing approve feishu");
    stage.rig.hermes(&["pairing", "approve", "feishu", offer.text.rsplit(' ').next().unwrap()]);
    say("ask-paired");
    stage.shows("seen-paired");
    assert_eq!(stage.rig.model.calls(), 1);
}

#[test]
fn an_event_that_is_repeated_or_unreadable_is_answered_and_does_nothing() {
    let stage = Stage::<Feishu>::with(json!({}));
    let connection = &stage.service.connection;
    stage.ask("once");
    connection.push_bytes(vec![0xFF; 900]);
    connection.push("im.message.receive_v1", json!({"sender": {"sender_type": "user"}, "message": 1}));
    connection.push("card.action.trigger", json!({"action": {"value": {"press": "ack:al_1:0"}}}));
    connection.repeat_all();
    stage.ask("after");
    assert_eq!(stage.rig.model.calls(), 2);
    wait_until("it pings as often as it is told to", || connection.pings.load(Ordering::Relaxed) >= 4);
    assert_lacks(&stage.rig.log(), &[TOKEN]);
}

#[test]
fn the_token_is_kept_until_feishu_refuses_it() {
    let stage = Stage::<Feishu>::with(json!({}));
    stage.ask("connected");
    let requests = || stage.service.token_requests.load(Ordering::Relaxed);
    let before = requests();
    stage.rig.post("r", "first");
    assert_eq!(requests(), before);
    stage.service.expire_token();
    assert_eq!(stage.rig.post("r", "second").status, 200);
    assert_eq!(requests(), before + 1);
}

#[test]
fn no_tag_in_a_payload_pings_and_a_refused_mention_loses_no_alert() {
    let tags = r#"<at id=all></at> <at user_id="all">x</at> &#60;at id=all> :DONE: ![a](img_1)"#;
    let stage = Stage::<Feishu>::with(json!({}));
    stage.rig.post("r", tags);
    assert_eq!(stage.posts()[0].text, tags);
    stage.rig.change_settings(json!({"platforms": {"webhook": {"routes": {"r": {"payload_markup": true}}}}}));
    stage
        .rig
        .post("r", &format!("{tags} `<at id=all></at>` [a](mailto:a@b.example)\n```\n<at id=all></at>\n```"));
    assert_eq!(Vec::from_iter(stage.posts().iter().map(|post| post.pings)), [false, false]);

    let stage = Stage::<Feishu>::with(json!({"allow_mentions": true}));
    stage.rig.post("r", "请 @ou_member 看看");
    stage.rig.post("r", "请 @ou_gone 看看");
    assert_eq!(Vec::from_iter(stage.posts().iter().map(|post| post.pings)), [true, false]);
    assert_eq!(stage.posts()[1].text, "请 @ou_gone 看看");
}

#[test]
fn an_app_with_few_permissions_still_answers_and_the_doctor_says_what_it_cannot_check() {
    let stage = Stage::<Feishu>::with(json!({}));
    stage.service.has_few_permissions.store(true, Ordering::Relaxed);
    stage.say(Saying { is_private: true, extra: Extra::File("a log"), ..Saying::of("") });
    stage.say(Saying { is_private: true, ..Saying::of("ask-file") });
    stage.shows("seen-file");
    stage.rig.logs("Access denied. Add the permission");
    assert_has(&stage.rig.hermes(&["doctor"]), &["without the permission im:chat:readonly"]);
}

#[test]
fn the_doctor_and_the_log_name_a_wrong_secret_and_a_group_without_the_bot() {
    let stage = Stage::<Feishu>::with(json!({"deliver": "feishu:oc_other"}));
    assert_has(&stage.rig.run(&["doctor"], "").stdout, &[Feishu::BOT_NAME, "oc_other: it is no member"]);
    assert_eq!(stage.rig.post_as("d", "r", "disk").status, 502);
    assert_has(&stage.rig.hermes(&["deliveries", "show", "d"]), &["Add the bot to the group"]);

    let stage = with_keys::<Feishu>(json!({}), json!({"app_secret": "a-wrong-app-secret"}));
    stage.rig.logs("Check FEISHU_APP_ID, FEISHU_APP_SECRET and FEISHU_DOMAIN");
    assert_has(&stage.rig.run(&["doctor"], "").stdout, &["the app was not accepted: 10014"]);
}
