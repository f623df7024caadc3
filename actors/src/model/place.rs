//! Where a message goes or came from.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::names::ProfileName;

/// The target that is no chat, and where a route delivers unless it names another.
pub const LOG: &str = "log";

/// One chat as one profile's bot sees it. Lanes, pacing and message ids are per chat.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Chat {
    pub profile: ProfileName,
    pub platform: String,
    pub id: String,
}

/// A chat, or one thread in it. Each place has a transcript of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Place {
    pub chat: Chat,
    pub thread: Option<String>,
}

impl Place {
    /// The one function that names a place, for messages out and messages in.
    pub fn new(profile: &ProfileName, platform: &str, chat: &str, thread: Option<&str>) -> Self {
        // Telegram calls a forum's General topic 1, but neither reports nor accepts that id.
        let is_main_thread = |id: &str| id.is_empty() || (platform == "telegram" && matches!(id, "0" | "1"));
        Self {
            chat: Chat { profile: profile.clone(), platform: platform.into(), id: chat.trim().into() },
            thread: thread.map(str::trim).filter(|id| !is_main_thread(id)).map(Into::into),
        }
    }

    /// The same thread of a chat that has another id.
    pub fn in_chat(&self, id: &str) -> Self {
        Self::new(&self.chat.profile, &self.chat.platform, id, self.thread.as_deref())
    }
}

/// The parts of `platform[:chat[:thread]]`. A blank chat or thread is none.
pub fn split_target(text: &str) -> (&str, Option<String>, Option<String>) {
    let mut parts = text.splitn(3, ':').map(str::trim);
    let platform = parts.next().unwrap_or_default();
    let mut next = || parts.next().filter(|part| !part.is_empty()).map(String::from);
    (platform, next(), next())
}

impl fmt::Display for Chat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.platform, self.id)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.thread {
            Some(thread) => write!(f, "{}:{thread}", self.chat),
            None => self.chat.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_general_topic_is_the_chat_itself() {
        let place = |platform, thread| Place::new(&ProfileName::default(), platform, " -100 ", thread);
        assert_eq!(place("telegram", Some("1")), place("telegram", None));
        assert_eq!(place("telegram", Some("42")).to_string(), "telegram:-100:42");
        assert_eq!(place("local", Some("1")).to_string(), "local:-100:1");
    }
}
