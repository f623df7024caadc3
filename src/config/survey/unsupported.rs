//! Settings of Python Hermes that would change what happens if we acted on them.

use crate::config::Config;
use crate::config::node::Node;
use crate::config::problems::Problems;

const ONE_PERSONA: &str = "every chat has the same model and persona";
const EVERY_COMMAND: &str =
    "allow_admin_from guards /sethome and /mute, and the other commands are for everyone";
/// Key paths, with what happens instead.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("display.personality", "SOUL.md is the persona"),
    ("quick_commands", "these commands are unknown to the bot"),
    ("hooks", "no hook runs"),
    ("prefill_messages_file", "conversations start empty"),
    ("privacy.redact_pii", "names in shared sessions reach the model"),
    ("streaming.enabled", "an answer is sent once it is whole"),
    ("security.website_blocklist.enabled", "MCP servers reach whatever they reach"),
];
const UNSUPPORTED_IN_TELEGRAM: &[(&str, &str)] = &[
    ("channel_overrides", ONE_PERSONA),
    ("channel_prompts", ONE_PERSONA),
    ("user_allowed_commands", EVERY_COMMAND),
    ("group_user_allowed_commands", EVERY_COMMAND),
    ("dm_topics", "no topic is created or bound to a skill"),
    ("group_topics", "no topic is bound to a skill"),
    ("free_response_topics", "require_mention holds in every topic"),
    ("guest_mode", "the bot is silent outside allowed_chats"),
    ("observe_unmentioned_group_messages", "the bot keeps only what it answers"),
];
const UNSUPPORTED_VARIABLES: &[(&str, &str)] = &[
    ("TELEGRAM_WEBHOOK_URL", "the bot polls Telegram"),
    ("SIGNAL_ACCOUNT", "Signal stays off"),
    ("WHATSAPP_ENABLED", "WhatsApp stays off"),
    ("TWILIO_ACCOUNT_SID", "SMS stays off"),
    ("HASS_TOKEN", "Home Assistant stays off"),
    ("FEISHU_APP_ID", "Feishu stays off"),
    ("DINGTALK_CLIENT_ID", "DingTalk stays off"),
    ("WECOM_BOT_ID", "WeCom stays off"),
    ("TEAMS_CLIENT_ID", "Teams stays off"),
    ("API_SERVER_ENABLED", "there is no OpenAI-compatible server"),
];
const UNSUPPORTED_FOLDERS: &[(&str, &str)] = &[
    ("memories", "the model is not shown these memories"),
    ("hooks", "no hook runs"),
    ("plugins", "no plugin is loaded"),
];

pub(super) fn keys(config: &Config, problems: &Problems) {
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
    let general = config.general(problems);
    if general.get("profile_routes").is_used() {
        general
            .get("profile_routes")
            .warn("not supported: each chat is answered by the profile whose bot it is with");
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

/// Where the same files make Python Hermes listen otherwise.
pub(super) fn listener(config: &Config, problems: &Problems) {
    let (block, switch) =
        (config.platform("webhook", problems), config.variable("WEBHOOK_ENABLED", problems));
    let is_pythons = config.root(problems).get("_config_version").is_set();
    if is_pythons && config.home.profile.is_default() && !switch.is_set() && !block.get("enabled").is_set() {
        block
            .get("enabled")
            .note("not set, so the listener is on, where Python Hermes leaves it off. Set true or false");
    }
    for (variable, key) in [("WEBHOOK_SECRET", "secret"), ("WEBHOOK_PORT", "port")] {
        let (winner, written) = (config.variable(variable, problems), block.get(key));
        let is_overruled = winner.is_set()
            && written.is_set()
            && !written.raw().is_some_and(|it| it.is_array())
            && winner.text() != written.text();
        if is_overruled && (is_pythons || key == "secret") && switch.switch() != Some(true) {
            written.warn(format!(
                "not used, since {variable} is set. Python Hermes uses this one. Take one of them out"
            ));
        }
    }
}

pub(super) fn files(config: &Config, problems: &Problems) {
    let home = config.home.folder();
    for (folder, instead) in UNSUPPORTED_FOLDERS {
        let mut entries = home.join(folder).read_dir().into_iter().flatten().flatten();
        if entries.any(|entry| entry.metadata().is_ok_and(|it| it.len() > 0)) {
            problems.note(&home.join(folder), "", format!("not supported: {instead}"));
        }
    }
}
