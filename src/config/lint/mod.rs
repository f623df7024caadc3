//! Looks through a home for settings that nothing reads: misspelt keys, misplaced keys and unsupported settings.
//! Keys for the other features of Python Hermes are not reported.

mod environment;
mod misplaced;
mod places;
pub(crate) mod templates;
mod unknown;
mod unsupported;

use self::places::Section;
use super::Config;
use super::routes::destinations::OTHER_TARGETS;
use crate::home::pairings::Pairings;
use crate::home::subscriptions;
use crate::problems::{Problems, is_typo, nearest, suggestion};

/// Keys that may be written under `gateway:`, at the top of the file, or beside the routes.
const GENERAL_KEYS: &[&str] = &[
    "admin",
    "budget",
    "direct_wait_seconds",
    "group_sessions_per_user",
    "logging",
    "max_answer_bytes",
    "max_backlog",
    "max_body_bytes",
    "max_concurrent_runs",
    "model_deadline_seconds",
    "multiplex_profiles",
    "notify_failures",
    "on_model_failure",
    "rate_limit",
    "retention",
    "script_timeout_seconds",
    "standalone",
    "storage",
    "success_status",
    "thread_sessions_per_user",
    "timezone",
    "unauthorized_dm_behavior",
];
const TOP_KEYS: &[&str] = &[
    "cron",
    "fallback_providers",
    "gateway",
    "mcp_servers",
    "model",
    "platforms",
    "providers",
    "require_mention",
    "telegram",
    "webhook",
];
const MODEL_KEYS: &[&str] =
    &["api_key", "api_mode", "base_url", "context_length", "default", "max_tokens", "provider"];
const LISTENER_KEYS: &[&str] = &["body_timeout_seconds", "host", "port", "public_url", "routes", "secret"];
/// Python Hermes may write these into any platform's block.
const PLATFORM_KEYS: &[&str] = &[
    "api_key",
    "channel_overrides",
    "enabled",
    "extra",
    "gateway_restart_notification",
    "home_channel",
    "reply_to_mode",
    "token",
    "typing_indicator",
];
/// Names that people guess for a bot's keys, each with the real key.
const BOT_GUESSES: [(&str, &str); 4] = [
    ("bot_token", "token"),
    ("allowed_users", "allow_from"),
    ("chat_id", "home_channel"),
    ("proxy", "proxy_url"),
];
const TELEGRAM_KEYS: &[&str] = &[
    "allow_admin_from",
    "allow_from",
    "allowed_chats",
    "allowed_topics",
    "base_url",
    "disable_link_previews",
    "free_response_chats",
    "group_allow_from",
    "group_allowed_chats",
    "ignored_threads",
    "mention_patterns",
    "pace_sends",
    "proxy_url",
    "require_mention",
    "unauthorized_dm_behavior",
];
const DINGTALK_AND_WECOM_KEYS: &[&str] = &[
    "allowFrom",
    "allowed_users",
    "bot_id",
    "client_id",
    "client_secret",
    "groupAllowFrom",
    "groups",
    "ignored_chats",
    "robot_code",
    "robots",
    "secret",
    "webhook_secret",
    "webhook_url",
    "websocketUrl",
    "websocket_url",
];
const KEYS_OF_OTHERS: &[&str] = &[
    "account_sid",
    "allowed_channels",
    "allowed_roles",
    "allowed_rooms",
    "app_token",
    "auth_token",
    "auto_thread",
    "daily_cap",
    "endpoints",
    "events_url",
    "free_response_channels",
    "free_response_rooms",
    "homeserver",
    "ignored_channels",
    "ignored_rooms",
    "incoming_webhook_url",
    "language",
    "listen",
    "phone_number",
    "reply_in_thread",
    "routing_key",
    "services",
    "smtp_hello",
    "smtp_host",
    "smtp_port",
    "smtp_security",
    "webhook_url",
    "webhooks",
];
/// The variables that are read, each with the wrong names that people try for it.
const VARIABLES: &[(&str, &[&str])] = &[
    ("TELEGRAM_BOT_TOKEN", &["TELEGRAM_TOKEN", "TELEGRAM_API_TOKEN"]),
    ("TELEGRAM_HOME_CHANNEL", &["TELEGRAM_CHAT_ID", "TELEGRAM_HOME_CHAT"]),
    (
        "TELEGRAM_HOME_CHANNEL_THREAD_ID",
        &["TELEGRAM_THREAD_ID", "TELEGRAM_TOPIC_ID", "TELEGRAM_HOME_THREAD_ID"],
    ),
    ("TELEGRAM_CRON_THREAD_ID", &[]),
    ("TELEGRAM_ALLOWED_USERS", &[]),
    ("TELEGRAM_ALLOWED_CHATS", &[]),
    ("TELEGRAM_ALLOWED_TOPICS", &[]),
    ("TELEGRAM_ALLOW_ALL_USERS", &[]),
    ("TELEGRAM_FREE_RESPONSE_CHATS", &[]),
    ("TELEGRAM_GROUP_ALLOWED_CHATS", &[]),
    ("TELEGRAM_GROUP_ALLOWED_USERS", &[]),
    ("TELEGRAM_IGNORED_THREADS", &[]),
    ("TELEGRAM_MENTION_PATTERNS", &[]),
    ("TELEGRAM_PROXY", &["TELEGRAM_PROXY_URL"]),
    ("TELEGRAM_REQUIRE_MENTION", &[]),
    ("SLACK_BOT_TOKEN", &["SLACK_TOKEN"]),
    ("SLACK_APP_TOKEN", &["SLACK_APP_LEVEL_TOKEN"]),
    ("SLACK_HOME_CHANNEL", &["SLACK_CHANNEL"]),
    ("SLACK_ALLOWED_USERS", &[]),
    ("DISCORD_BOT_TOKEN", &["DISCORD_TOKEN"]),
    ("DISCORD_HOME_CHANNEL", &["DISCORD_CHANNEL"]),
    ("DISCORD_ALLOWED_USERS", &[]),
    ("DISCORD_ALLOWED_ROLES", &[]),
    ("MATRIX_HOMESERVER", &["MATRIX_URL", "MATRIX_SERVER"]),
    ("MATRIX_ACCESS_TOKEN", &["MATRIX_TOKEN"]),
    ("MATRIX_HOME_ROOM", &["MATRIX_HOME_CHANNEL"]),
    ("MATRIX_ALLOWED_USERS", &[]),
    ("MATRIX_ALLOWED_ROOMS", &[]),
    ("DINGTALK_CLIENT_ID", &["DINGTALK_APP_KEY"]),
    ("DINGTALK_CLIENT_SECRET", &["DINGTALK_APP_SECRET"]),
    ("DINGTALK_WEBHOOK_URL", &["DINGTALK_WEBHOOK"]),
    ("DINGTALK_WEBHOOK_SECRET", &["DINGTALK_SECRET"]),
    ("WECOM_SECRET", &["WECOM_BOT_SECRET"]),
    ("WECOM_WEBHOOK_URL", &["WECOM_WEBHOOK"]),
    ("MATTERMOST_HOME_CHANNEL", &[]),
    ("MATTERMOST_ALLOWED_USERS", &[]),
    ("TEAMS_INCOMING_WEBHOOK_URL", &["TEAMS_WEBHOOK_URL", "TEAMS_WEBHOOK"]),
    ("GOOGLE_CHAT_WEBHOOK_URL", &["GOOGLE_CHAT_WEBHOOK"]),
    ("NTFY_SERVER_URL", &["NTFY_URL", "NTFY_SERVER"]),
    ("EMAIL_SMTP_HOST", &["SMTP_HOST"]),
    ("EMAIL_HOME_ADDRESS", &["EMAIL_HOME_CHANNEL"]),
    ("GATEWAY_ALLOWED_USERS", &[]),
    ("GATEWAY_MULTIPLEX_PROFILES", &[]),
    ("WEBHOOK_ENABLED", &[]),
    ("WEBHOOK_SECRET", &[]),
    ("WEBHOOK_PORT", &[]),
];

/// Runs every check but `unknown_keys`. `platforms` are the names of the supported platforms.
pub fn run(config: &Config, platforms: &[&str], problems: &Problems) {
    unfinished_restore(config, problems);
    environment::report(config, problems);
    misplaced::report(&places::keys(&config.root(problems), platforms));
    misspelt_keys(config, problems);
    misspelt_platform_keys(config, platforms, problems);
    misspelt_variables(config, problems);
    platform_names(config, platforms, problems);
    unsupported::keys(config, problems);
    unsupported::platform_keys(config, problems);
    unsupported::listener(config, problems);
    unsupported::files(config, problems);
    templates::in_config(config, problems);
    templates::in_subscriptions(&subscriptions::read(&config.home, &Problems::default()), config, problems);
    for error in Pairings::all(&config.home).iter().flatten().filter_map(|pairings| pairings.approved().err())
    {
        problems.warn(
            &config.home.folder(),
            "",
            format!("paired users are not recognised until this file is fixed: {error}"),
        );
    }
}

/// Notes the keys that nothing reads. Call this after the profile's settings are read, so that no key is reported
/// twice.
pub(crate) fn unknown_keys(config: &Config, platforms: &[&str], problems: &Problems) {
    unknown::report(config, &places::keys(&config.root(problems), platforms), platforms, problems);
}

/// Reports an unfinished restore as an error, so that no gateway starts on a ledger and settings that do not belong
/// together.
fn unfinished_restore(config: &Config, problems: &Problems) {
    let mark = config.home.unfinished_restore();
    if mark.exists() {
        let message = "a restore is not finished, so the home may hold old and restored files. Run hermes restore \
                       again with the backup that this file names. To keep the home as it is, remove this file";
        problems.error(&mark, "", message);
    }
}

fn misspelt_keys(config: &Config, problems: &Problems) {
    let root = config.root(problems);
    for key in MODEL_KEYS.iter().filter(|key| root.get(key).is_used()) {
        root.get(key).warn(format!("this key is not read here. Write it as model.{key}"));
    }
    for node in [root.clone(), root.get("gateway")] {
        node.suspect_keys(&[GENERAL_KEYS, TOP_KEYS, MODEL_KEYS].concat());
    }
    if root.get("gateway").get("multiplex").is_set() {
        root.get("gateway").get("multiplex").warn_misspelt("multiplex_profiles");
    }
    if root.get("agent").is_map() {
        root.get("agent").suspect_keys(&["system_prompt", "max_turns", "gateway_timeout"]);
    }
    if root.get("model").is_map() {
        root.get("model").suspect_keys(MODEL_KEYS);
    }
    for layer in config.platform("webhook", problems).layers() {
        let written = layer.entries().into_iter().map(|(name, _)| name);
        let with_advice: Vec<_> =
            written.filter(|name| misplaced::advice(Section::Listener, name).is_some()).collect();
        layer.expect_keys(&[LISTENER_KEYS, GENERAL_KEYS, PLATFORM_KEYS, &with_advice].concat());
    }
    for layer in config.platform("telegram", problems).layers() {
        layer.suspect_keys(&[TELEGRAM_KEYS, PLATFORM_KEYS].concat());
    }
}

fn misspelt_platform_keys(config: &Config, platforms: &[&str], problems: &Problems) {
    let known = [PLATFORM_KEYS, TELEGRAM_KEYS, DINGTALK_AND_WECOM_KEYS, KEYS_OF_OTHERS].concat();
    for name in platforms.iter().filter(|name| **name != "telegram") {
        for layer in config.platform(name, problems).layers() {
            layer.suspect_keys(&known);
        }
    }
    for name in ["telegram", "slack", "discord", "matrix", "mattermost"] {
        for layer in config.platform(name, problems).layers() {
            for (guess, key) in BOT_GUESSES.iter().filter(|(guess, _)| layer.get(guess).is_set()) {
                layer.get(guess).warn_misspelt(key);
            }
        }
    }
}

fn misspelt_variables(config: &Config, problems: &Problems) {
    let settings =
        config.yaml.to_string() + &subscriptions::read(&config.home, &Problems::default()).to_string();
    let is_read = |name: &str| settings.contains(name) || VARIABLES.iter().any(|(known, _)| *known == name);
    for name in config.env.names_in_file().filter(|name| !is_read(name)) {
        if name == "WEBHOOK_HOST" {
            config
                .variable(name, problems)
                .warn("nothing reads this variable. Set platforms.webhook.extra.host");
            continue;
        }
        let mut unset = VARIABLES.iter().filter(|(meant, _)| config.env.get(meant).is_none());
        if let Some((meant, _)) = unset.find(|(meant, tried)| is_typo(name, meant) || tried.contains(&name)) {
            config
                .variable(name, problems)
                .warn(format!("nothing reads this variable. Did you mean {meant}?"));
        }
    }
}

fn platform_names(config: &Config, platforms: &[&str], problems: &Problems) {
    let root = config.root(problems);
    let known = [platforms, &["webhook"]].concat();
    for parent in [root.get("platforms"), root.get("gateway").get("platforms")] {
        let mut seen = Vec::new();
        for (name, block) in parent.entries().iter().filter(|(name, _)| *name != "routes") {
            let name = name.to_lowercase();
            let is_ours = known.contains(&&*name);
            if seen.contains(&name) {
                block.warn(format!(
                    "this block is not read, since there is another block for {name}. Merge the two"
                ));
            } else if [LISTENER_KEYS, &["extra", "enabled"]].concat().contains(&&*name) {
                block.warn("this key is not read here. Indent it below its platform");
            } else if !is_ours && !OTHER_TARGETS.contains(&&*name) && nearest(&name, known.clone()).is_some()
            {
                block.warn(format!("'{name}' is not a platform. {}", suggestion(&name, &known)));
            } else if !is_ours && (block.get("enabled").is_used() || block.get("token").is_used()) {
                block.note(format!("not supported: {name} stays off"));
            }
            seen.push(name);
        }
    }
}
