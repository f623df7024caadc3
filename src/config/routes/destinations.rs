//! Knows the platforms that routes may deliver to, and checks that a target can be reached.

use std::collections::BTreeMap;
use std::sync::Arc;

pub use hermes_actors::model::message::place::LOG;
use hermes_actors::model::names::ProfileName;
use hermes_actors::model::session::command::sethome_on;
use jiff::tz::TimeZone;

use crate::config::node::Node;
use crate::config::run_options::Capabilities;
use crate::problems::suggestion;

pub const GITHUB_COMMENT: &str = "github_comment";
/// Platforms that only Python Hermes supports. A route to one of them is not a typo, so it gets a warning and the
/// gateway still starts.
pub(in crate::config) const OTHER_TARGETS: &[&str] =
    &["signal", "whatsapp", "homeassistant", "weixin", "bluebubbles", "qqbot", "yuanbao"];

#[derive(Clone)]
pub struct Destinations {
    /// Every platform that this program has.
    pub known: Vec<&'static PlatformInfo>,
    pub served: BTreeMap<ProfileName, ServedProfile>,
}

/// What is known of a platform regardless of its settings.
pub struct PlatformInfo {
    pub name: &'static str,
    pub title: &'static str,
    pub audience: Audience,
    /// The variable or key that switches the platform on.
    pub needs: &'static str,
    pub home_variable: &'static str,
    pub check_chat: CheckId,
    pub check_thread: CheckId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// People read the messages and can answer, so the platform has sessions.
    Chat,
    /// People read the messages but cannot answer.
    Readers,
    /// Like `Readers`, but a message wakes someone. So it goes there only if the platform is named.
    Paged,
    /// A program or the public reads the messages. If the model fails, they must not get the prompt in place of its
    /// answer.
    Public,
}

/// Checks the form of a chat's or a thread's id. The error describes a valid id.
pub type CheckId = fn(&str) -> Result<(), &'static str>;

#[derive(Clone)]
pub struct ServedProfile {
    /// The platforms that the profile has set up.
    pub platforms: BTreeMap<&'static str, Reach>,
    pub has_model: bool,
    pub zone: TimeZone,
    pub capabilities: Arc<Capabilities>,
}

#[derive(Clone)]
pub struct Reach {
    pub has_home: bool,
    /// All the chats of the platform, if its settings list them.
    pub chats: Option<Vec<String>>,
}

impl PlatformInfo {
    /// Returns advice on how to set a missing home channel.
    pub fn home_advice(&self) -> String {
        if self.audience == Audience::Chat {
            format!("Send {} in the chat", sethome_on(self.name))
        } else {
            format!("Set {} in .env", self.home_variable)
        }
    }
}

impl Destinations {
    pub fn info(&self, name: &str) -> Option<&'static PlatformInfo> {
        self.known.iter().copied().find(|info| info.name == name)
    }

    pub fn audience(&self, name: &str) -> Option<Audience> {
        self.info(name).map(|info| info.audience)
    }

    pub fn reach(&self, profile: &ProfileName, platform: &str) -> Option<&Reach> {
        self.served.get(profile)?.platforms.get(platform)
    }

    pub fn platform(&self, node: &Node, written: &str, profile: &ProfileName) -> Option<String> {
        let name = written.to_lowercase();
        match self.info(&name) {
            None if OTHER_TARGETS.contains(&name.as_str()) => {
                node.warn(format!("{name} is not supported, so what is sent there is kept as a dead letter"))
            }
            None => {
                let known: Vec<_> = self.known.iter().map(|info| info.name).collect();
                return node.error(format!("'{written}' is not a platform. {}", suggestion(&name, &known)));
            }
            Some(PlatformInfo { needs, .. })
                if self.served.contains_key(profile) && self.reach(profile, &name).is_none() =>
            {
                let file = if needs.contains('.') { "config.yaml" } else { ".env" };
                node.warn(format!(
                    "{name} is not set up for profile '{profile}', so what is sent there is kept as a dead letter. \
                     Add {needs} to its {file} and restart the gateway"
                ))
            }
            Some(_) => {}
        }
        Some(name)
    }

    /// Explains why no message can reach the chat `id`, or returns `None` if the id looks right.
    pub fn chat_complaint(&self, profile: &ProfileName, platform: &str, id: &str) -> Option<String> {
        match self.reach(profile, platform).and_then(|reach| reach.chats.as_ref()) {
            Some(chats) if !chats.iter().any(|chat| chat == id) => Some(format!(
                "'{id}' is not one of the chats that are set up for {platform}: {}",
                chats.join(", ")
            )),
            _ => (self.info(platform)?.check_chat)(id)
                .err()
                .map(|shape| format!("'{id}' is not a chat's id: {shape}")),
        }
    }

    pub fn thread_complaint(&self, platform: &str, id: &str) -> Option<String> {
        (self.info(platform)?.check_thread)(id)
            .err()
            .map(|shape| format!("'{id}' is not a thread's id: {shape}"))
    }
}
