//! Reads Feishu's settings. Those of the app have the names that Python Hermes gave them.

use hermes_actors::model::secret::Secret;
use hermes_actors::model::session::access::Access;
use serde_json::json;

use super::app::App;
use super::{Feishu, INFO, is_word, robot};
use crate::net;
use crate::platforms::Setup;
use crate::platforms::common::group_robots::RobotSettings;
use crate::platforms::common::keys::{PlatformKeys, valid_if};
use crate::platforms::common::link::BotLink;
use crate::platforms::common::rest::Rest;

const FEISHU_API: &str = "https://open.feishu.cn";
const LARK_API: &str = "https://open.larksuite.com";

pub(in crate::platforms) fn configure(keys: &PlatformKeys) -> Option<Setup> {
    let robots = RobotSettings::read(keys, &robot::KIND);
    let credentials = credentials(keys, !robots.is_empty());
    if credentials.is_none() && robots.is_empty() {
        return None;
    }
    let is_lark = keys.either("domain").word(&["feishu", "lark"]) == Some("lark");
    let base_url =
        keys.either("base_url").url().unwrap_or_else(|| if is_lark { LARK_API } else { FEISHU_API }.into());
    let proxy = keys.proxy(&base_url);
    let link = BotLink::new(keys.config.home.profile.clone(), INFO.title);
    let is_paced = keys.is_paced();
    let names = robots.chats();
    let shown = json!({
        "app_id": credentials.as_ref().map(|(id, _)| id),
        "base_url": net::without_password(&base_url),
        "robots": names,
        "pace_sends": is_paced,
    });
    let has_app = credentials.is_some();
    let home = keys.home().or_else(|| robots.home());
    Some(Setup {
        access: if has_app { access(keys) } else { Access::default() },
        chats: (!has_app).then_some(names),
        token: credentials.as_ref().map(|(_, secret)| secret.clone()),
        secrets: robots.secrets(),
        ..Setup::new(home, shown, move |clients| {
            let mut feishu = Feishu { app: None, robots: robots.open(clients)?, is_paced };
            if let Some((id, secret)) = credentials {
                let rest = Rest::new(clients.get(&proxy)?, base_url, INFO.title, vec![secret.clone()]);
                feishu.app = Some(App::new(rest, link, id, secret));
            }
            Ok(feishu)
        })
    })
}

/// Returns the app's id and its secret.
fn credentials(keys: &PlatformKeys, has_robot: bool) -> Option<(String, Secret)> {
    let id = keys.either("app_id");
    let secret = keys.either("app_secret");
    match (id.is_used(), secret.is_used()) {
        (true, false) => id.warn("the Feishu app stays off until FEISHU_APP_SECRET is set in .env"),
        (false, true) => secret.warn("the Feishu app stays off until FEISHU_APP_ID is set in .env"),
        (false, false) if !has_robot => {
            keys.require(id.clone(), &[&keys.either("webhook_secret")]);
        }
        _ => {}
    }
    let credentials = id.text().zip(keys.token(&secret))?;
    let mode = keys.either("connection_mode");
    if mode.text().is_some_and(|mode| !mode.eq_ignore_ascii_case("websocket")) {
        mode.warn(
            "not supported: the bot listens only on the long connection. Choose that for events and callbacks in \
             the app's settings, or the bot hears nothing",
        );
    }
    Some(credentials)
}

fn access(keys: &PlatformKeys) -> Access {
    let check_group = |id: &str| valid_if(id.starts_with("oc_"), "a group's id starts with oc_");
    let check_user =
        |id: &str| valid_if(is_word(id), "expected an open id, which starts with ou_, or a user id");
    let mut access = keys.access(check_user, keys.group_rules("channels", check_group));
    apply_group_policies(keys, &mut access);
    access
}

/// Python Hermes can admit other people in each group. Here there is one list, so a group with a narrower rule is
/// closed, and nobody gains access by moving over.
fn apply_group_policies(keys: &PlatformKeys, access: &mut Access) {
    const POLICIES: &[&str] = &["open", "allowlist", "blacklist", "admin_only", "disabled"];
    const CLOSED: &str = "not supported: the bot answers nobody where this rule holds. Remove the rule to let \
                          allow_from and pairing decide";
    let mut open_groups = Vec::new();
    for (group, rule) in keys.block.get("group_rules").entries() {
        let policy = rule.get("policy").word(POLICIES).unwrap_or("open");
        if policy == "open" {
            open_groups.push(group.to_owned());
        } else {
            access.ignored_groups.0.push(group.into());
        }
        if !matches!(policy, "open" | "disabled") {
            rule.get("policy").warn(CLOSED);
        }
        match rule.get("require_mention").switch() {
            Some(false) => access.free_groups.0.push(group.into()),
            Some(true) if !access.require_mention => rule
                .get("require_mention")
                .warn("not supported: require_mention is off for Feishu, so no group needs a mention"),
            _ => {}
        }
    }
    let default = keys.block.get("default_group_policy").or(keys.either("group_policy"));
    let Some(policy @ ("admin_only" | "disabled")) = default.word(POLICIES) else { return };
    if policy == "admin_only" {
        default.warn(CLOSED);
    }
    open_groups.retain(|group| access.only_groups.is_empty() || access.only_groups.has(group));
    if open_groups.is_empty() {
        access.ignored_groups.0.push("*".into());
    }
    access.only_groups.0 = open_groups;
}
