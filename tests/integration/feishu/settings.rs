//! Feishu's settings, as Python Hermes writes them.

use super::*;

/// This is what Python Hermes's setup saves.
const DOTENV: &str = "FEISHU_APP_ID=cli_a1\nFEISHU_APP_SECRET=the-apps-own-secret\nFEISHU_DOMAIN=lark\n\
    FEISHU_CONNECTION_MODE=websocket\nFEISHU_ALLOW_ALL_USERS=false\nFEISHU_ALLOWED_USERS=ou_1,e33ggbyz\n\
    FEISHU_GROUP_POLICY=open\nFEISHU_HOME_CHANNEL=oc_1\n";

fn home_with(dotenv: &str, settings: Value) -> Rig {
    let rig = Rig::bare();
    rig.write(".env", dotenv);
    rig.write("config.yaml", settings.to_string());
    rig
}

fn checked(rig: &Rig) -> String {
    rig.run(&["config", "check"], "").stdout
}

#[test]
fn a_python_home_draws_no_remark_and_each_domain_has_its_address() {
    let rules = json!({"oc_1": {"policy": "open", "require_mention": false}});
    let keys = json!({"allow_bots": "none", "extra": {"app_id": "cli_a1", "domain": "feishu", "default_group_policy": "open", "group_rules": rules}});
    let rig = home_with(DOTENV, json!({"feishu": keys}));
    assert_lacks(&checked(&rig), &["FEISHU", "feishu", "Feishu"]);
    let shown = rig.hermes(&["config", "show"]);
    assert_has(&shown, &["https://open.larksuite.com", "oc_1"]);
    assert_lacks(&shown, &["the-apps-own-secret"]);
    rig.write(".env", DOTENV.replace("FEISHU_DOMAIN=lark", ""));
    assert_has(&rig.hermes(&["config", "show"]), &["https://open.feishu.cn"]);
}

#[test]
fn the_check_names_what_is_ignored_or_incomplete() {
    let extra =
        json!({"admins": ["ou_1"], "allow_bots": "all", "group_rules": {"oc_1": {"policy": "blacklist"}}});
    let rig = home_with(
        &DOTENV.replace("websocket", "webhook"),
        json!({"platforms": {"feishu": {"extra": extra}}}),
    );
    assert_has(
        &checked(&rig),
        &["FEISHU_CONNECTION_MODE", "admins", "allow_bots", "group_rules.oc_1.policy"],
    );

    let rig = home_with("FEISHU_APP_ID=cli_a1\n", json!({}));
    assert_has(&checked(&rig), &["stays off until FEISHU_APP_SECRET"]);
}

#[test]
fn the_check_names_a_robot_that_is_misnamed_cut_short_or_not_set_up() {
    let whole = json!({"webhook_url": "http://127.0.0.1:1/open-apis/bot/v2/hook/the-robots-token"});
    let cut_short = json!({"webhook_url": "http://127.0.0.1:1/open-apis/bot/v2"});
    let robots = json!({"值班": whole, "on call": whole, "short": cut_short});
    let routes = json!({"r": direct(json!({"deliver": ["feishu:robot/值班", "feishu:robot/absent"]}))});
    let rig = Rig::configured(routes, json!({"platforms": {"feishu": {"robots": robots}}}));
    let report = rig.run(&["config", "check"], "");
    let report = report.stdout + &report.stderr;
    assert_has(&report, &["cannot hold a colon or a space", "has no /hook/", "robot/absent"]);
    assert_lacks(&report, &["robots.值班", "the-robots-token"]);
}

#[test]
fn a_group_with_a_narrower_rule_is_closed_and_one_that_is_open_may_need_no_mention() {
    let rules = json!({"oc_group": {"require_mention": false}, "oc_narrow": {"policy": "allowlist"}});
    let keys =
        json!({"group_policy": "disabled", "group_rules": rules, "mention_patterns": ["narrow|unlisted"]});
    let stage = with_keys::<Feishu>(json!({}), keys);
    for chat in ["oc_narrow", "oc_unlisted", "oc_group"] {
        stage.service.write(
            Who::Member,
            merged(text_message(&format!("ask-{}", &chat[3..])), json!({"chat_id": chat})),
        );
    }
    stage.shows("seen-group");
    assert_eq!(stage.rig.model.calls(), 1);
}
