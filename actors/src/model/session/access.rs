//! Decides whom a bot listens to. By default it listens to nobody.

use jiff::Timestamp;

use super::draft::{Enclosure, PartKind};
use crate::model::chat_file::SentFile;
use crate::model::message::place::{Place, storable_id};
use crate::model::route::pattern::Pattern;

/// A message from a person, as an adapter reports it.
#[derive(Clone, Debug)]
pub struct Incoming {
    /// The id is the same each time that the platform hands this message over.
    pub id: String,
    pub place: Place,
    pub in_group: bool,
    pub sender_id: String,
    /// Another id of the sender, by which an allow-list or a pairing may name them.
    pub sender_aliases: Vec<String>,
    pub sender_name: String,
    /// The person's own words. `None` for a sticker, a voice note, a forward with no comment and the like.
    pub text: Option<String>,
    /// Whether the message mentions the bot, replies to it, or is a command for it.
    pub addresses_bot: bool,
    pub reply_to: Option<Replied>,
    pub sender_roles: Vec<String>,
    /// The thread in which to answer a question that is not in a thread yet.
    pub opens_thread: Option<String>,
    pub enclosures: Vec<Enclosure>,
    /// Nothing is downloaded until the message has been admitted, and its question runs.
    pub files: Vec<SentFile>,
    pub mention: Mention,
    /// Whether the message was posted to an audience, as in a Telegram channel. There the bot answers only when
    /// it is addressed.
    pub is_broadcast: bool,
    /// How the message may belong with its neighbours. It is `None` on a platform that sends every question as
    /// one message.
    pub part: Option<PartKind>,
    /// When the message was sent, by the service's clock.
    pub sent_at: Option<Timestamp>,
}

impl Incoming {
    /// Returns an empty private message, for an adapter to fill in.
    pub fn new(id: String, place: Place, sender_id: String) -> Self {
        Self {
            id: storable_id(&id),
            place,
            in_group: false,
            sender_id: storable_id(&sender_id),
            sender_aliases: Vec::new(),
            sender_name: String::new(),
            text: None,
            addresses_bot: false,
            reply_to: None,
            sender_roles: Vec::new(),
            opens_thread: None,
            enclosures: Vec::new(),
            files: Vec::new(),
            mention: Mention::NoBot,
            is_broadcast: false,
            part: None,
            sent_at: None,
        }
    }

    pub fn sender_ids(&self) -> impl Iterator<Item = &str> {
        [self.sender_id.as_str()].into_iter().chain(self.sender_aliases.iter().map(String::as_str))
    }

    /// Returns the id of the message that the sender chose to reply to. Some platforms report each message in a
    /// thread as a reply to its first, which does not count.
    pub(crate) fn explicit_reply_to(&self) -> Option<&str> {
        let replied = self.reply_to.as_ref()?.message_id.as_str();
        (self.place.thread.as_deref() != Some(replied)).then_some(replied)
    }
}

/// Which bot a person's own words name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mention {
    NoBot,
    Us,
    /// In a group, such a message is not for us even if it replies to ours.
    OnlyOtherBot,
}

impl Mention {
    pub fn of(names_us: bool, names_other_bot: bool) -> Self {
        match (names_us, names_other_bot) {
            (true, _) => Self::Us,
            (false, true) => Self::OnlyOtherBot,
            (false, false) => Self::NoBot,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Replied {
    pub message_id: String,
    /// The platform's copy of the text, for a message that is not in the ledger.
    pub text: Option<String>,
    /// The part of the message that the person selected.
    pub selected: Option<String>,
}

/// A list of ids, in which `*` matches every id.
#[derive(Clone, Debug, Default)]
pub struct IdList(pub Vec<String>);

impl IdList {
    pub fn has(&self, id: &str) -> bool {
        self.0.iter().any(|listed| listed == "*" || listed == id)
    }

    fn has_any(&self, ids: &[&str]) -> bool {
        ids.iter().any(|id| self.has(id))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Access {
    pub users: IdList,
    /// Users who are allowed in groups only.
    pub group_users: IdList,
    pub roles: IdList,
    /// Groups in which every member is allowed.
    pub open_groups: IdList,
    /// If this is not empty, the bot listens only in these groups.
    pub only_groups: IdList,
    pub ignored_groups: IdList,
    pub only_threads: IdList,
    pub ignored_threads: IdList,
    pub require_mention: bool,
    pub mention_patterns: Vec<Pattern>,
    /// Groups in which no mention is needed.
    pub free_groups: IdList,
    /// If this is not empty, only these users may move the home channel.
    pub admins: IdList,
    /// A stranger who writes in private is given a pairing code.
    pub offers_pairing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Admitted,
    Stranger,
    NotForUs,
}

impl Access {
    pub fn everyone() -> Self {
        Self { users: IdList(vec!["*".into()]), ..Self::default() }
    }

    /// `former_id` is what the group was called before an upgrade; lists that name it still count.
    pub fn judge(&self, message: &Incoming, former_id: Option<&str>) -> Admission {
        let chat: Vec<&str> = former_id.into_iter().chain([message.place.chat.id.as_str()]).collect();
        let sender = &message.sender_id;
        if message.in_group && !self.listens_to(message, &chat) {
            Admission::NotForUs
        } else if message.sender_ids().any(|id| self.users.has(id))
            || message.sender_roles.iter().any(|role| self.roles.has(role))
            || (message.in_group && (self.group_users.has(sender) || self.open_groups.has_any(&chat)))
        {
            Admission::Admitted
        } else {
            Admission::Stranger
        }
    }

    fn listens_to(&self, message: &Incoming, chat: &[&str]) -> bool {
        // A forum's General topic has no id in messages, and is 1 in settings.
        let thread = message.place.thread.as_deref().unwrap_or("1");
        let text = message.text.as_deref().unwrap_or_default();
        let is_called = message.addresses_bot
            || self.mention_patterns.iter().any(|pattern| pattern.is_in(text) == Some(true));
        // Stickers and photos between members of a group are not for the bot to remark on.
        let has_words = message.text.is_some() || !message.enclosures.is_empty();
        let overhears =
            has_words && !message.is_broadcast && (!self.require_mention || self.free_groups.has_any(chat));
        (self.only_groups.is_empty() || self.only_groups.has_any(chat))
            && !self.ignored_groups.has_any(chat)
            && (self.only_threads.is_empty() || self.only_threads.has(thread))
            && !self.ignored_threads.has(thread)
            && message.mention != Mention::OnlyOtherBot
            && (is_called || overhears)
    }
}

#[cfg(test)]
mod tests {
    use super::Admission::*;
    use super::*;
    use crate::model::names::ProfileName;

    fn message(chat: &str, sender: &str, text: &str) -> Incoming {
        let place = Place::new(&ProfileName::default(), "telegram", chat, None);
        Incoming {
            in_group: chat.starts_with('-'),
            text: Some(text.into()),
            ..Incoming::new("1".into(), place, sender.into())
        }
    }

    fn list(id: &str) -> IdList {
        IdList(vec![id.into()])
    }

    #[test]
    fn group_rights_do_not_reach_private_chats() {
        let access = Access { group_users: list("7"), open_groups: list("-5"), ..Access::default() };
        let judge = |chat, sender, former| access.judge(&message(chat, sender, "hi"), former);
        assert_eq!(
            [judge("-1", "7", None), judge("-5", "8", None), judge("-9", "8", Some("-5"))],
            [Admitted; 3]
        );
        assert_eq!([judge("7", "7", None), judge("-1", "8", None)], [Stranger; 2]);
        assert_eq!(Access::default().judge(&message("7", "7", "hi"), None), Stranger);
    }

    #[test]
    fn a_required_mention_applies_to_groups_only() {
        let access = Access {
            require_mention: true,
            mention_patterns: vec![Pattern::new(r"(?<!@)Hermes\b", true).unwrap()],
            free_groups: list("-2"),
            ..Access::everyone()
        };
        let cases = [("-1", "hi"), ("-1", "hermes, hi"), ("-2", "hi"), ("7", "hi")];
        let verdicts = cases.map(|(chat, text)| access.judge(&message(chat, "7", text), None));
        assert_eq!(verdicts, [NotForUs, Admitted, Admitted, Admitted]);
    }
}
