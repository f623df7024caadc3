//! What a message replies to, as the model is shown it.

use super::{InboxDeps, SPEAKER_CHARS, name_of_sender};
use crate::ledger::Transaction;
use crate::model::agent::fence::Mark;
use crate::model::agent::memory::{Topic, TopicSubject, UnderAlert};
use crate::model::event::{Class, Kind, Outgoing};
use crate::model::names::EventId;
use crate::model::random::unguessable;
use crate::model::session::access::Incoming;
use crate::model::session::draft::Quote;
use crate::model::text::{abridge, head, one_line};
use crate::ports::{Delivered, StoreResult};

/// A delivery of up to two parts is quoted whole, and a longer one by the part that was replied to.
const QUOTE_BYTES: usize = 8_000;
const FOREIGN_QUOTE_CHARS: usize = 500;
/// The longest part that Telegram lets a person select (core.telegram.org/bots/api#replyparameters).
const SELECTED_CHARS: usize = 1024;

/// What the bot has sent that a message replies to, or that its thread hangs under.
#[derive(Default)]
pub(super) struct EarlierDeliveries {
    replied_to: Vec<Delivered>,
    in_thread: Vec<Delivered>,
}

impl EarlierDeliveries {
    pub async fn find(deps: &InboxDeps, message: &Incoming, threads_hang: bool) -> StoreResult<Self> {
        let replied = message.reply_to.as_ref().map(|replied| replied.message_id.clone());
        let chat = message.place.chat.clone();
        let root = message.place.thread.clone().filter(|_| threads_hang);
        if replied.is_none() && root.is_none() {
            return Ok(Self::default());
        }
        deps.ledger
            .transact(move |ledger| {
                let mut find = |id: &Option<String>| {
                    id.as_ref().map_or(Ok(Vec::new()), |id| ledger.delivered(&chat, id))
                };
                let mut earlier = Self { replied_to: find(&replied)?, in_thread: find(&root)? };
                let alert = alert_above_finding(ledger, &earlier.replied_to)?;
                earlier.replied_to.splice(0..0, alert);
                Ok(earlier)
            })
            .await
    }

    /// A message that replies to the bot, or is in one of its threads, needs no mention.
    pub fn involves_bot(&self) -> bool {
        !self.replied_to.is_empty() || !self.in_thread.is_empty()
    }

    /// Returns the event of the bot's answer that the message replies to.
    pub fn answer_replied_to(&self, message: &Incoming) -> Option<EventId> {
        let answer = self.replied_to.iter().find(|it| it.is_itself && it.kind == Kind::Chat)?;
        message.explicit_reply_to().is_some().then_some(answer.event)
    }

    /// Returns the id of someone else's message that the question may be about. The first message of a thread counts
    /// only until the bot has written there, so that its files are read once.
    pub fn foreign_message_above(&self, message: &Incoming, threads_hang: bool) -> Option<String> {
        match &message.reply_to {
            Some(_) if self.replied_to.iter().any(|it| it.is_itself) => None,
            Some(replied) => Some(replied.message_id.clone()).filter(|id| !id.is_empty()),
            None => message.place.thread.clone().filter(|_| threads_hang && self.in_thread.is_empty()),
        }
    }

    /// A message that is not in the ledger is fenced, since strangers may have written it.
    pub fn quote(&self, deps: &InboxDeps, message: &Incoming) -> Option<Quote> {
        let cleaned = |text: &str, limit| head(&deps.routes.scrubber().text(text), limit).into_owned();
        let selected = message.reply_to.as_ref().and_then(|replied| replied.selected.as_deref());
        let selected = selected.map(|text| cleaned(text, SELECTED_CHARS));
        let is_alert = |it: &Delivered| matches!(it.class, Class::Page | Class::Alert | Class::FollowUp);
        let replied_to: Vec<_> = self.replied_to.iter().filter(|it| it.is_itself || is_alert(it)).collect();
        let quoted = if replied_to.is_empty() {
            self.in_thread.iter().filter(|it| is_alert(it)).collect()
        } else {
            replied_to
        };
        if quoted.is_empty() {
            return match &message.reply_to.as_ref()?.text {
                Some(text) => Some(fenced(&cleaned(text, FOREIGN_QUOTE_CHARS), selected)),
                // Of a message in another chat, the selected part is all that the bot is given.
                None => Some(fenced(&selected?, None)),
            };
        }
        let texts = quoted
            .iter()
            .map(|it| if it.message.text.len() <= QUOTE_BYTES { &*it.message.text } else { &it.part });
        let text = abridge(&texts.collect::<Vec<_>>().join("\n\n"), QUOTE_BYTES).into_owned();
        let is_untrusted = quoted.iter().any(|it| it.message.untrusted);
        let quote = if is_untrusted {
            fenced(&text, selected)
        } else {
            Quote { text, selected, is_untrusted, under: None }
        };
        Some(Quote { under: self.under_alert(deps, message), ..quote })
    }

    /// Returns the message that is replied to, and then the first message of the thread.
    pub fn above(&self) -> impl Iterator<Item = &Delivered> {
        self.replied_to.iter().chain(&self.in_thread).filter(|it| it.is_itself)
    }

    fn under_alert(&self, deps: &InboxDeps, message: &Incoming) -> Option<Box<UnderAlert>> {
        let topic = self.above().find_map(topic_of)?;
        let route = deps.routes.get(&message.place.chat.profile, &topic.route);
        let options = route.map(|route| route.investigate.options.clone()).unwrap_or_default();
        let asker = one_line(&name_of_sender(deps, message), SPEAKER_CHARS);
        Some(UnderAlert { topic, asker, options }.into())
    }
}

/// A finding does not repeat its alert, so a reply to it quotes both.
fn alert_above_finding(ledger: &mut Transaction, replied_to: &[Delivered]) -> StoreResult<Option<Delivered>> {
    let Some(finding) = replied_to.iter().find(|it| it.is_itself) else { return Ok(None) };
    let Some(event) = finding.message.manner.follows else { return Ok(None) };
    let stored = ledger.stored(event)?.filter(|stored| stored.origin.kind != Kind::Chat);
    Ok(stored.and_then(|stored| stored.last_message).map(|Outgoing { message, class, mirror, .. }| {
        Delivered {
            part: abridge(&message.text, QUOTE_BYTES).into_owned(),
            message,
            class,
            mirror,
            event,
            kind: finding.kind,
            route: finding.route.clone(),
            is_itself: false,
        }
    }))
}

fn fenced(text: &str, selected: Option<String>) -> Quote {
    let mark = Mark::of(unguessable());
    Quote {
        text: mark.around(text),
        selected: selected.map(|part| mark.around(&part)),
        is_untrusted: true,
        under: None,
    }
}

/// All the messages of one alert have the same topic, and so do its finding and the answers under it.
pub(super) fn topic_of(delivered: &Delivered) -> Option<Topic> {
    let options = &delivered.message.manner;
    if options.topic.is_some()
        || delivered.class == Class::Notice
        || !matches!(delivered.kind, Kind::Webhook | Kind::Alert)
    {
        return options.topic.clone();
    }
    let about = match options.alert.as_ref().map(|tag| &tag.ids[..]) {
        Some(&[only]) => TopicSubject::Alert(only),
        _ => TopicSubject::Event(delivered.event),
    };
    Some(Topic { route: delivered.route.clone(), about })
}
