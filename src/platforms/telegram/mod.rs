//! Telegram, through the Bot API.

mod api;
mod examine;
mod html;
mod poll;
mod settings;
mod updates;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use hermes_actors::inbox::ChatInbox;
use hermes_actors::model::document::Document;
use hermes_actors::model::names::ProfileName;
use hermes_actors::model::pacing::Rate;
use hermes_actors::model::place::Place;
use hermes_actors::ports::{Connection, Limits, Platform, SendOutcome};
use hermes_actors::runtime::Address;
use serde_json::{Value, json};
use tokio::sync::watch;

use self::api::{Api, Failure};
pub(super) use self::settings::configure;
use super::Adapter;
use crate::finding::Finding;

pub(super) const NAME: &str = "telegram";

/// `sendMessage` takes 4096 characters once markup is parsed (core.telegram.org/bots/api#sendmessage).
const PART_UNITS: usize = 4000;
/// About one a second in a chat, 20 a minute in a group and 30 a second in all (core.telegram.org/bots/faq).
const CHAT_RATE: Rate = Rate::new(3, 3);
const GROUP_RATE: Rate = Rate::new(20, 60);
const BOT_RATE: Rate = Rate::new(30, 1);
/// The sign lasts for five seconds.
const TYPING_INTERVAL: Duration = Duration::from_secs(4);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);

struct Bot {
    profile: ProfileName,
    api: Api,
    is_paced: bool,
    previews_links: bool,
    /// Whether Telegram has accepted the token since the start.
    is_connected: watch::Sender<bool>,
    connection: watch::Sender<Connection>,
}

impl Platform for Bot {
    fn limits(&self, chat: &str) -> Limits {
        let per_chat: &[Rate] = match (self.is_paced, chat.starts_with(['-', '@'])) {
            (false, _) => &[],
            (true, false) => &[CHAT_RATE],
            (true, true) => &[CHAT_RATE, GROUP_RATE],
        };
        Limits { part_units: PART_UNITS, per_chat, per_bot: self.is_paced.then_some(BOT_RATE) }
    }

    fn connected(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            if !*self.is_connected.borrow() {
                let _ = self.is_connected.subscribe().wait_for(|is_connected| *is_connected).await;
            }
        })
    }

    fn connection(&self) -> Option<Connection> {
        Some(self.connection.borrow().clone())
    }

    fn send<'a>(&'a self, place: &'a Place, part: &'a Document) -> LocalBoxFuture<'a, SendOutcome> {
        let mut request = address(place);
        if part.is_plain() {
            request["text"] = part.text().into();
        } else {
            (request["text"], request["parse_mode"]) = (html::render(part).into(), "HTML".into());
        }
        if !self.previews_links {
            request["link_preview_options"] = json!({"is_disabled": true});
        }
        Box::pin(async move { outcome(self.api.call("sendMessage", &request, CALL_TIMEOUT).await, place) })
    }

    fn keep_typing<'a>(&'a self, place: &'a Place) -> LocalBoxFuture<'a, ()> {
        let mut request = address(place);
        request["action"] = "typing".into();
        Box::pin(async move {
            while self.api.call("sendChatAction", &request, CALL_TIMEOUT).await.is_ok() {
                tokio::time::sleep(TYPING_INTERVAL).await;
            }
        })
    }
}

impl Adapter for Bot {
    fn examine<'a>(&'a self, chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(examine::run(self, chats))
    }

    fn listen(self: Arc<Self>, inbox: Address<ChatInbox>) -> LocalBoxFuture<'static, ()> {
        Box::pin(poll::run(self, inbox))
    }
}

fn address(place: &Place) -> Value {
    let mut request = json!({"chat_id": id(&place.chat.id)});
    if let Some(thread) = &place.thread {
        request["message_thread_id"] = id(thread);
    }
    request
}

/// A number, or a channel's `@name`.
fn id(text: &str) -> Value {
    text.parse::<i64>().map_or_else(|_| text.into(), Value::from)
}

fn outcome(result: Result<Value, Failure>, place: &Place) -> SendOutcome {
    match result {
        Ok(message) => SendOutcome::Sent {
            chat: message["chat"]["id"].as_i64().map_or_else(|| place.chat.id.clone(), |id| id.to_string()),
            message_id: message["message_id"].to_string(),
        },
        Err(Failure::Unreached { reason, retry_after }) => SendOutcome::Retry { after: retry_after, reason },
        Err(Failure::Unconfirmed(reason)) => SendOutcome::Unknown { reason },
        Err(Failure::Refused { moved_to: Some(to), .. }) => SendOutcome::Moved { to: to.to_string() },
        // The token was revoked. That is no verdict on the message, which a new token can send.
        Err(Failure::Refused { code: 401, reason, .. }) => SendOutcome::Retry { after: None, reason },
        Err(Failure::Refused { code, reason, .. }) => {
            let words = reason.to_lowercase();
            if code == 400
                && ["entit", "text is too long", "must be non-empty", "url"]
                    .iter()
                    .any(|sign| words.contains(sign))
            {
                SendOutcome::MarkupRefused { reason }
            } else {
                SendOutcome::Refused { reason }
            }
        }
    }
}
