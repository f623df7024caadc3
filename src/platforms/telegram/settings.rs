//! Telegram's keys and variables. A variable wins over its key.

use std::sync::Arc;

use hermes_actors::model::access::{Access, IdList};
use hermes_actors::model::pattern::Pattern;
use hermes_actors::ports::Connection;
use serde_json::json;
use tokio::sync::watch;

use super::api::Api;
use super::{Bot, NAME};
use crate::config::Config;
use crate::config::node::{Block, Node};
use crate::config::problems::Problems;
use crate::net::{self, Path};
use crate::platforms::Setup;

const BASE_URL: &str = "https://api.telegram.org/bot";

struct Keys<'a> {
    config: &'a Config,
    problems: &'a Problems,
    block: Block<'a>,
}

impl<'a> Keys<'a> {
    fn variable(&self, name: &str) -> Node<'a> {
        self.config.variable(name, self.problems)
    }

    fn get(&self, variable: &str, key: &str) -> Node<'a> {
        self.variable(&format!("TELEGRAM_{variable}")).or(self.block.get(key))
    }

    fn ids(&self, variable: &str, key: &str) -> Vec<String> {
        let node = self.get(variable, key);
        let ids = node.list();
        for id in ids.iter().filter(|id| *id != "*" && id.parse::<i64>().is_err()) {
            node.warn(format!(
                "'{id}' matches nobody: Telegram's ids are numbers. Write to the bot, and its log shows yours"
            ));
        }
        ids
    }
}

pub fn configure(config: &Config, problems: &Problems) -> Option<Setup> {
    let keys = Keys { config, problems, block: config.platform(NAME, problems) };
    let enabled = keys.block.get("enabled");
    if enabled.switch() == Some(false) {
        return None;
    }
    let written = keys.get("BOT_TOKEN", "token");
    let Some(token) = written.secret() else {
        if enabled.is_set() && !written.is_set() {
            enabled.warn("Telegram stays off until TELEGRAM_BOT_TOKEN is set in .env");
        }
        return None;
    };
    if !token.expose().chars().all(|c| c.is_ascii_alphanumeric() || ":-_".contains(c)) {
        return written.error("this is not a bot token. @BotFather gives one that looks like 123456:ABC-DEF");
    }
    let base_url = match keys.block.get("base_url").url() {
        Some(url) if url.ends_with("/bot") => url,
        Some(server) => format!("{server}/bot"),
        None => BASE_URL.into(),
    };
    let path = Path::read(&base_url, Some(keys.get("PROXY", "proxy_url")), config, problems);
    let home = keys.block.get("home_channel");
    let home =
        keys.variable("TELEGRAM_HOME_CHANNEL").or(if home.is_map() { home.get("chat_id") } else { home });
    if let Some(id) = home.text()
        && let Err(shape) = check_chat_id(&id)
    {
        home.warn(format!("'{id}' is no chat: {shape}"));
    }
    let profile = config.home.profile.clone();
    let is_paced = keys.block.get("pace_sends").switch().unwrap_or(true);
    let previews_links = keys.block.get("disable_link_previews").switch() != Some(true);
    Some(Setup {
        access: access(&keys),
        home: home.text(),
        check_chat_id,
        shown: json!({
            "base_url": net::without_password(&base_url),
            "pace_sends": is_paced,
            "disable_link_previews": !previews_links,
        }),
        token: Some(token.clone()),
        open: Box::new(move |clients| {
            let api = Api { client: clients.get(&path)?, base_url, token };
            Ok(Arc::new(Bot {
                profile,
                api,
                is_paced,
                previews_links,
                is_connected: watch::Sender::new(false),
                connection: watch::Sender::new(Connection::Connecting),
            }))
        }),
    })
}

fn check_chat_id(id: &str) -> Result<(), &'static str> {
    match id.parse::<i64>().is_ok() || id.starts_with('@') {
        true => Ok(()),
        false => Err("Telegram's ids are numbers, or a channel's @name. /status in the chat shows its id"),
    }
}

fn access(keys: &Keys) -> Access {
    let mut users = keys.ids("ALLOWED_USERS", "allow_from");
    users.extend(keys.variable("GATEWAY_ALLOWED_USERS").list());
    let (mut open_groups, group_users): (Vec<_>, Vec<_>) =
        keys.ids("GROUP_ALLOWED_USERS", "group_allow_from").into_iter().partition(|id| id.starts_with('-'));
    open_groups.extend(keys.ids("GROUP_ALLOWED_CHATS", "group_allowed_chats"));
    let is_on = |name| keys.variable(name).switch() == Some(true);
    let has_no_list = users.is_empty() && group_users.is_empty() && open_groups.is_empty();
    if is_on("TELEGRAM_ALLOW_ALL_USERS") || (has_no_list && is_on("GATEWAY_ALLOW_ALL_USERS")) {
        users.push("*".into());
    }
    let behavior = |node: Node| node.word(&["pair", "ignore"]);
    let for_all = behavior(keys.config.general(keys.problems).get("unauthorized_dm_behavior"));
    let offers_pairing = behavior(keys.block.get("unauthorized_dm_behavior"))
        .map_or(has_no_list && for_all != Some("ignore"), |own| own == "pair");
    if has_no_list && users.is_empty() {
        keys.variable("TELEGRAM_ALLOWED_USERS").note(match offers_pairing {
            true => "not set, so the bot answers only people who are paired. Write to it, and it gives you a code",
            false => "not set, so the bot answers only people who are paired. Write to it, and its log shows your id",
        });
    }
    let at_top = keys.config.root(keys.problems).get("require_mention");
    let pattern =
        |node: &Node| Pattern::new(&node.verbatim()?, true).map_or_else(|why| node.error(why), Some);
    Access {
        users: IdList(users),
        group_users: IdList(group_users),
        open_groups: IdList(open_groups),
        only_groups: IdList(keys.ids("ALLOWED_CHATS", "allowed_chats")),
        only_threads: IdList(keys.ids("ALLOWED_TOPICS", "allowed_topics")),
        ignored_threads: IdList(keys.ids("IGNORED_THREADS", "ignored_threads")),
        require_mention: keys.get("REQUIRE_MENTION", "require_mention").or(at_top).switch().unwrap_or(false),
        mention_patterns: keys
            .get("MENTION_PATTERNS", "mention_patterns")
            .items()
            .iter()
            .filter_map(pattern)
            .collect(),
        free_groups: IdList(keys.ids("FREE_RESPONSE_CHATS", "free_response_chats")),
        admins: IdList(
            ["allow_admin_from", "group_allow_admin_from"].map(|key| keys.block.get(key).list()).concat(),
        ),
        offers_pairing,
    }
}
