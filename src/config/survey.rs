//! Looks through a home for what nothing else reads: misspelt keys, and settings of Python Hermes that
//! would change what happens if we acted on them. Other keys of the wider agent pass without a word.

use super::node::Node;
use super::problems::{Problems, suggestion};
use super::routes::destinations::OTHER_TARGETS;
use super::{Config, files};

/// Under `gateway:`, at the top, or beside the routes.
const GENERAL_KEYS: &[&str] = &[
    "admin",
    "direct_wait_seconds",
    "group_sessions_per_user",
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
    "success_status",
    "thread_sessions_per_user",
    "timezone",
    "unauthorized_dm_behavior",
];
const TOP_KEYS: &[&str] =
    &["gateway", "model", "platforms", "providers", "require_mention", "telegram", "webhook"];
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
const TELEGRAM_KEYS: &[&str] = &[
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
/// Each with the other names that people try for it.
const VARIABLES: &[(&str, &[&str])] = &[
    ("TELEGRAM_BOT_TOKEN", &["TELEGRAM_TOKEN", "TELEGRAM_API_TOKEN"]),
    ("TELEGRAM_HOME_CHANNEL", &["TELEGRAM_CHAT_ID", "TELEGRAM_HOME_CHAT"]),
    ("TELEGRAM_ALLOWED_USERS", &[]),
    ("TELEGRAM_ALLOWED_CHATS", &[]),
    ("WEBHOOK_SECRET", &[]),
    ("WEBHOOK_PORT", &[]),
];

const NO_TOOLS: &str = "the model has no tools";
const ONE_MODEL: &str = "only the model of `model:` is asked";
const ONE_PERSONA: &str = "every chat has the same model and persona";
/// Key paths, with what happens instead.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("mcp_servers", NO_TOOLS),
    ("platform_toolsets", NO_TOOLS),
    ("fallback_providers", ONE_MODEL),
    ("fallback_model", ONE_MODEL),
    ("quick_commands", "these commands are unknown to the bot"),
    ("hooks", "no hook runs"),
    ("prefill_messages_file", "conversations start empty"),
    ("privacy.redact_pii", "names in shared sessions reach the model"),
    ("streaming.enabled", "an answer is sent once it is whole"),
    ("security.website_blocklist.enabled", NO_TOOLS),
];
const UNSUPPORTED_IN_TELEGRAM: &[(&str, &str)] = &[
    ("channel_overrides", ONE_PERSONA),
    ("channel_prompts", ONE_PERSONA),
    ("dm_topics", "no topic is created or bound to a skill"),
    ("group_topics", "no topic is bound to a skill"),
    ("free_response_topics", "require_mention holds in every topic"),
    ("guest_mode", "the bot is silent outside allowed_chats"),
    ("observe_unmentioned_group_messages", "the bot keeps only what it answers"),
];
const UNSUPPORTED_VARIABLES: &[(&str, &str)] = &[
    ("TELEGRAM_WEBHOOK_URL", "the bot polls Telegram"),
    ("SLACK_BOT_TOKEN", "Slack stays off"),
    ("DISCORD_BOT_TOKEN", "Discord stays off"),
    ("MATRIX_HOMESERVER", "Matrix stays off"),
    ("MATTERMOST_TOKEN", "Mattermost stays off"),
    ("NTFY_TOPIC", "ntfy stays off"),
    ("EMAIL_ADDRESS", "email stays off"),
    ("SIGNAL_ACCOUNT", "Signal stays off"),
    ("WHATSAPP_ENABLED", "WhatsApp stays off"),
    ("TWILIO_ACCOUNT_SID", "SMS stays off"),
    ("HASS_TOKEN", "Home Assistant stays off"),
    ("API_SERVER_ENABLED", "there is no OpenAI-compatible server"),
];
const UNSUPPORTED_FOLDERS: &[(&str, &str)] = &[
    ("memories", "the model is not shown these memories"),
    ("hooks", "no hook runs"),
    ("plugins", "no plugin is loaded"),
];

/// `platforms` are those that this program has.
pub fn run(config: &Config, platforms: &[&str], problems: &Problems) {
    misspelt_keys(config, problems);
    misspelt_variables(config, problems);
    platform_names(config, platforms, problems);
    unsupported_keys(config, problems);
    unsupported_files(config, problems);
}

fn misspelt_keys(config: &Config, problems: &Problems) {
    let root = config.root(problems);
    for node in [root.clone(), root.get("gateway"), root.get("platforms")] {
        if node.get("routes").is_used() {
            node.get("routes").warn("not read here. Routes go under platforms.webhook.extra.routes");
        }
    }
    for key in MODEL_KEYS.iter().filter(|key| root.get(key).is_used()) {
        root.get(key).warn(format!("not read here. Write it as model.{key}"));
    }
    for node in [root.clone(), root.get("gateway")] {
        node.suspect_keys(&[GENERAL_KEYS, TOP_KEYS, MODEL_KEYS].concat());
    }
    if root.get("model").is_map() {
        root.get("model").suspect_keys(MODEL_KEYS);
    }
    for layer in config.platform("webhook", problems).layers() {
        layer.expect_keys(&[LISTENER_KEYS, GENERAL_KEYS, PLATFORM_KEYS].concat());
    }
    for layer in config.platform("telegram", problems).layers() {
        layer.suspect_keys(&[TELEGRAM_KEYS, PLATFORM_KEYS].concat());
    }
}

fn misspelt_variables(config: &Config, problems: &Problems) {
    let settings =
        config.yaml.to_string() + &super::subscriptions::read(&config.home, &Problems::default()).to_string();
    let is_read = |name: &str| settings.contains(name) || VARIABLES.iter().any(|(known, _)| *known == name);
    for name in config.env.names_in_file().filter(|name| !is_read(name)) {
        let is_near = |meant: &str| strsim::damerau_levenshtein(&name.to_uppercase(), meant) <= 2;
        let mut unset = VARIABLES.iter().filter(|(meant, _)| config.env.get(meant).is_none());
        if let Some((meant, _)) = unset.find(|(meant, tried)| is_near(meant) || tried.contains(&name)) {
            config.variable(name, problems).warn(format!("nothing reads it. Did you mean {meant}?"));
        }
    }
}

fn platform_names(config: &Config, platforms: &[&str], problems: &Problems) {
    let (root, known) = (config.root(problems), [platforms, &["webhook"]].concat());
    let blocks = [root.get("platforms").entries(), root.get("gateway").get("platforms").entries()].concat();
    for (name, block) in blocks.iter().filter(|(name, _)| *name != "routes") {
        let name = name.to_lowercase();
        if known.contains(&&*name) {
            continue;
        }
        let is_slip =
            !OTHER_TARGETS.contains(&&*name) && super::problems::nearest(&name, known.clone()).is_some();
        if is_slip {
            block.warn(format!("'{name}' is not a platform. {}", suggestion(&name, &known)));
        } else if block.get("enabled").is_used() || block.get("token").is_used() {
            block.note(format!("not supported: {name} stays off"));
        }
    }
}

fn unsupported_keys(config: &Config, problems: &Problems) {
    let (root, telegram) = (config.root(problems), config.platform("telegram", problems));
    let at_top = UNSUPPORTED
        .iter()
        .map(|(path, instead)| (path.split('.').fold(root.clone(), |at, key| at.get(key)), instead));
    let in_telegram = UNSUPPORTED_IN_TELEGRAM.iter().map(|(key, instead)| (telegram.get(key), instead));
    let variables =
        UNSUPPORTED_VARIABLES.iter().map(|(name, instead)| (config.variable(name, problems), instead));
    for (node, instead) in at_top.chain(in_telegram).chain(variables) {
        if node.is_used() && !is_one_of(&node, &["false", "no", "off", "0"]) {
            node.note(format!("not supported: {instead}"));
        }
    }
    let reset = config.general(problems).get("session_reset");
    if is_one_of(&reset.get("mode"), &["idle", "daily", "both"]) {
        reset.note("not supported: a session lasts until /new");
    }
    let when_busy = root.get("display").get("busy_input_mode");
    if is_one_of(&when_busy, &["interrupt", "steer"]) {
        when_busy.note("not supported: a message waits for the answer before it, and /stop ends that one");
    }
}

fn is_one_of(node: &Node, words: &[&str]) -> bool {
    node.raw()
        .and_then(|value| value.as_str())
        .is_some_and(|text| words.contains(&&*text.trim().to_lowercase()))
}

fn unsupported_files(config: &Config, problems: &Problems) {
    let home = config.home.folder();
    for (folder, instead) in UNSUPPORTED_FOLDERS {
        let mut entries = home.join(folder).read_dir().into_iter().flatten().flatten();
        if entries.any(|entry| entry.metadata().is_ok_and(|it| it.len() > 0)) {
            problems.note(&home.join(folder), "", format!("not supported: {instead}"));
        }
    }
    let path = home.join("cron/jobs.json");
    let jobs = files::read_text(&path)
        .ok()
        .flatten()
        .and_then(|text| super::parse_json(&text).ok())
        .unwrap_or_default();
    let enabled = jobs["jobs"].as_array().into_iter().flatten().filter(|job| job["enabled"] != false);
    if let count @ 1.. = enabled.count() {
        problems.note(&path, "", format!("not supported: {count} cron job(s) do not run"));
    }
}
