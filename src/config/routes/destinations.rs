//! Where routes may deliver, and whether what they send there can arrive.

use std::collections::BTreeMap;
use std::sync::Arc;

use hermes_actors::model::names::ProfileName;
pub use hermes_actors::model::place::LOG;
use hermes_actors::model::route::Target;
use hermes_actors::model::template::Template;

use crate::config::kit::Equipment;
use crate::config::node::Node;
use crate::config::problems::suggestion;

/// Targets of Python Hermes. A route to one is no slip of the pen, so it stops no start.
pub(in crate::config) const OTHER_TARGETS: &[&str] = &[
    "slack",
    "discord",
    "matrix",
    "mattermost",
    "ntfy",
    "email",
    "github_comment",
    "signal",
    "whatsapp",
    "sms",
    "homeassistant",
    "dingtalk",
    "feishu",
    "wecom",
    "weixin",
    "bluebubbles",
    "qqbot",
    "yuanbao",
    "teams",
];

#[derive(Clone)]
pub struct Destinations {
    /// Every platform that this program has.
    pub known: Vec<&'static str>,
    pub served: BTreeMap<ProfileName, ServedProfile>,
}

#[derive(Clone)]
pub struct ServedProfile {
    /// Those that it has set up.
    pub platforms: BTreeMap<&'static str, Reach>,
    pub has_model: bool,
    pub equipment: Arc<Equipment>,
}

#[derive(Clone)]
pub struct Reach {
    pub has_home: bool,
    pub check_chat_id: CheckChatId,
}

/// The error says what an id looks like.
pub type CheckChatId = fn(&str) -> Result<(), &'static str>;

impl Destinations {
    pub fn platform(&self, node: &Node, written: &str, profile: &ProfileName) -> Option<String> {
        let name = written.to_lowercase();
        if OTHER_TARGETS.contains(&name.as_str()) {
            node.warn(format!("{name} is not supported, so what is sent there is kept as a dead letter"));
        } else if !self.known.contains(&name.as_str()) {
            return node.error(format!("'{written}' is not a platform. {}", suggestion(&name, &self.known)));
        } else if self.served.get(profile).is_some_and(|it| !it.platforms.contains_key(name.as_str())) {
            let token = format!("{}_BOT_TOKEN", name.to_uppercase());
            node.warn(format!(
                "{name} is not set up for profile '{profile}', so what is sent there is kept as a dead letter. \
                 Add {token} to its .env and restart the gateway"
            ));
        }
        Some(name)
    }

    pub(super) fn is_chat(&self, target: &Target) -> bool {
        target.platform != LOG && self.known.contains(&&*target.platform)
    }

    pub(super) fn target(&self, route: &Node, profile: &ProfileName) -> Option<Target> {
        let (deliver, extra) = (route.get("deliver"), route.get("deliver_extra"));
        extra.expect_keys(&["chat_id", "message_thread_id", "thread_id", "repo", "pr_number"]);
        let template = |node: Node| node.text().map(|text| Template::compile(&text));
        let chat = template(extra.get("chat_id"));
        let thread_key = extra.get("message_thread_id").or(extra.get("thread_id"));
        let thread = template(thread_key.clone());
        let written = deliver.text().unwrap_or_else(|| LOG.into());
        if let Some((platform, _)) = written.split_once(':') {
            return deliver.error(format!(
                "write deliver: {platform}, and put the chat in deliver_extra.chat_id (--deliver-chat-id)"
            ));
        }
        let platform = self.platform(&deliver, &written, profile)?;
        let reach = self.served.get(profile).and_then(|it| it.platforms.get(&*platform));
        if let Some((reach, id)) = reach.zip(thread.as_ref().and_then(Template::constant))
            && (reach.check_chat_id)(id).is_err()
        {
            thread_key.warn(format!("'{id}' is not a thread's id"));
        }
        match (reach, &chat) {
            (Some(Reach { has_home: false, .. }), None) => deliver.warn(format!(
                "the route names no chat and {platform} has no home channel, so its events are kept as dead \
                 letters. Send /sethome in the chat, or set deliver_extra.chat_id (--deliver-chat-id)"
            )),
            (Some(reach), Some(chat))
                if let Some(id) = chat.constant()
                    && let Err(shape) = (reach.check_chat_id)(id) =>
            {
                extra.get("chat_id").warn(format!("'{id}' is no chat: {shape}"))
            }
            _ => {}
        }
        Some(Target { platform, chat, thread })
    }
}
