//! Telegram's messages in the core's terms.

use hermes_actors::model::access::{Incoming, Replied};
use hermes_actors::model::names::ProfileName;
use hermes_actors::model::place::{Chat, Place};
use serde_json::Value;

use super::NAME;

/// What a person can send besides text. A message with none of these and no text is a service message.
const ATTACHMENTS: &[&str] = &[
    "photo",
    "video",
    "animation",
    "voice",
    "video_note",
    "audio",
    "document",
    "sticker",
    "story",
    "contact",
    "location",
    "venue",
    "poll",
    "dice",
    "game",
    "checklist",
    "paid_media",
    "rich_message",
];

pub(super) struct Identity {
    pub profile: ProfileName,
    pub id: i64,
    pub username: String,
}

#[derive(Clone, Debug)]
pub(super) enum Update {
    Message(Box<Incoming>),
    Upgraded { chat: Chat, to: String },
}

fn id(value: &Value) -> Option<String> {
    value.as_i64().map(|id| id.to_string())
}

fn words(message: &Value) -> Option<&str> {
    message["text"].as_str().or(message["caption"].as_str())
}

impl Identity {
    /// `None` for what needs no action.
    pub fn read(&self, update_id: i64, message: &Value) -> Option<Update> {
        let chat = id(&message["chat"]["id"])?;
        let upgraded =
            |from: &str, to| Update::Upgraded { chat: Place::new(&self.profile, NAME, from, None).chat, to };
        if let Some(to) = id(&message["migrate_to_chat_id"]) {
            return Some(upgraded(&chat, to));
        }
        if let Some(from) = id(&message["migrate_from_chat_id"]) {
            return Some(upgraded(&from, chat));
        }
        // An anonymous admin writes as the group, with a bot as placeholder.
        let sender = message.get("sender_chat").unwrap_or(&message["from"]);
        let attachment = ATTACHMENTS.iter().find(|kind| message.get(**kind).is_some());
        if sender["is_bot"] == true || message["is_automatic_forward"] == true {
            return None;
        }
        let (text, is_mentioned) = match (words(message), attachment) {
            (None, None) => return None,
            (None, Some(_)) => (None, false),
            (Some(text), _) => self.without_mention(text).map(|(text, found)| (Some(text), found))?,
        };
        // A reply in a plain group has a thread id too, which names no topic.
        let topic = id(&message["message_thread_id"]).filter(|_| message["is_topic_message"] == true);
        // In a topic, a message that replies to nothing is said to reply to the topic's first message.
        let replied = message.get("reply_to_message").filter(|replied| id(&replied["message_id"]) != topic);
        Some(Update::Message(Box::new(Incoming {
            id: match (&text, message["media_group_id"].as_str()) {
                // The pictures of an album come one by one, and get one answer.
                (None, Some(album)) => format!("{}:album-{album}", self.id),
                _ => format!("{}:{update_id}:{}", self.id, message["message_id"]),
            },
            place: Place::new(&self.profile, NAME, &chat, topic.as_deref()),
            in_group: message["chat"]["type"] != "private",
            sender_id: id(&sender["id"])?,
            sender_name: ["first_name", "title", "username"]
                .iter()
                .find_map(|key| sender[key].as_str())
                .unwrap_or_default()
                .into(),
            text: text.map(|text| match attachment {
                Some(kind) => format!("{text}\n[The attached {kind} cannot be read.]"),
                None => text,
            }),
            addresses_bot: is_mentioned || replied.is_some_and(|replied| replied["from"]["id"] == self.id),
            reply_to: replied.map(|replied| Replied {
                message_id: replied["message_id"].to_string(),
                text: words(replied).map(Into::into),
            }),
            sender_roles: Vec::new(),
            opens_thread: None,
        })))
    }

    /// The text without a leading `@bot` or the one in `/command@bot`, and whether the bot is named
    /// anywhere. `None` for another bot's command.
    fn without_mention(&self, text: &str) -> Option<(String, bool)> {
        let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let mentions = text.match_indices('@').map(|(at, _)| {
            let name = text[at + 1..].split(|c| !in_name(c)).next().unwrap_or_default();
            (&text[..at], name.eq_ignore_ascii_case(&self.username), &text[at + 1 + name.len()..])
        });
        for (before, is_us, after) in mentions {
            let is_command = before.strip_prefix('/').is_some_and(|name| name.chars().all(in_name));
            match after.trim_start_matches([',', ':']).trim_start() {
                _ if is_command => return is_us.then(|| (format!("{before}{after}"), true)),
                rest if is_us && before.is_empty() && !rest.is_empty() => return Some((rest.into(), true)),
                _ if is_us && !before.ends_with(in_name) => return Some((text.into(), true)),
                _ => {}
            }
        }
        Some((text.into(), false))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(fields: Value) -> Option<Incoming> {
        let me = Identity { profile: ProfileName::default(), id: 1, username: "Ops_Bot".into() };
        let mut message =
            json!({"message_id": 50, "chat": {"id": -100, "type": "supergroup"}, "from": {"id": 7}});
        message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        match me.read(9, &message)? {
            Update::Message(message) => Some(*message),
            Update::Upgraded { .. } => None,
        }
    }

    #[test]
    fn only_our_own_name_is_a_mention() {
        let cases = [
            ("@ops_bot, why?", Some(("why?", true))),
            ("🔥 ask @ops_bot now", Some(("🔥 ask @ops_bot now", true))),
            ("/new@OPS_BOT x", Some(("/new x", true))),
            ("/new@other_bot", None),
            ("@ops_bot2 mail@ops_bot", Some(("@ops_bot2 mail@ops_bot", false))),
        ];
        for (text, expected) in cases {
            let read = read(json!({"text": text}));
            assert_eq!(
                read.as_ref().map(|it| (it.text.as_deref().unwrap(), it.addresses_bot)),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn topics_and_reply_threads_are_told_apart() {
        let replying = |is_topic| {
            let first = json!({"message_id": 42, "from": {"id": 1}, "text": "alert"});
            read(json!({"text": "x", "message_thread_id": 42, "is_topic_message": is_topic, "reply_to_message": first})).unwrap()
        };
        let (in_topic, in_plain_group) = (replying(true), replying(false));
        assert!(in_topic.place.thread.is_some() && in_topic.reply_to.is_none() && !in_topic.addresses_bot);
        assert!(
            in_plain_group.place.thread.is_none()
                && in_plain_group.reply_to.is_some()
                && in_plain_group.addresses_bot
        );
    }

    #[test]
    fn service_messages_and_bots_are_passed_over() {
        assert!(read(json!({"new_chat_members": []})).is_none());
        assert!(read(json!({"text": "x", "from": {"id": 8, "is_bot": true}})).is_none());
        assert_eq!(read(json!({"voice": {}})).unwrap().text, None);
    }
}
