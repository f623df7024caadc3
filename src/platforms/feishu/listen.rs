//! Receives events through the long connection. Feishu sends an event again unless it is answered within three
//! seconds, so each is answered only once it is stored.

use std::convert::Infallible;
use std::time::Duration;

use hermes_actors::inbox::{ChatInbox, PressAnswer, Receive};
use hermes_actors::model::message::place::Place;
use hermes_actors::model::session::access::{Incoming, Mention};
use hermes_actors::runtime::Address;
use prost::Message;
use reqwest::Url;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::app::{App, BotIdentity};
use super::frames::{Frame, WaitingPieces};
use super::lookups::{self, Names};
use super::{INFO, cards, events};
use crate::platforms::common::link::{BETWEEN_CONNECTIONS, store};
use crate::platforms::common::presses::press_button;
use crate::platforms::common::socket::{Closed, ConnectionFailure, Socket};

/// The maker's client pings this often until the server names another time.
const DEFAULT_PING_INTERVAL: Duration = Duration::from_secs(120);
const LONGEST_PING_SECONDS: u64 = 600;
const MAX_UNANSWERED_PINGS: u32 = 3;

pub(super) async fn run(app: &App, inbox: &Address<ChatInbox>) {
    loop {
        let began = Instant::now();
        let Err(ConnectionFailure { reason, advice, wait }) = connection(app, inbox).await;
        app.link.down(&reason, advice, wait).await;
        sleep_until(began + BETWEEN_CONNECTIONS).await;
    }
}

async fn connection(app: &App, inbox: &Address<ChatInbox>) -> Result<Infallible, ConnectionFailure> {
    let me = app.identity().await.map_err(|failure| {
        ConnectionFailure::of(
            &failure,
            "Check FEISHU_APP_ID, FEISHU_APP_SECRET and FEISHU_DOMAIN in .env and restart the gateway. \
             Alerts wait until then",
        )
    })?;
    let endpoint = app.socket_endpoint().await.map_err(|failure| {
        ConnectionFailure::of(
            &failure,
            "Check that the app is a custom app, and is published. Alerts still go out",
        )
    })?;
    let url = endpoint["URL"].as_str().unwrap_or_default();
    let mut socket = Socket::open(&app.rest.client, url).await?;
    app.link.up(&me.name);

    let listener = Listener { app, inbox, me, names: Names::default() };
    let ping = Frame::ping(service_id(url).unwrap_or_default()).encode_to_vec();
    let mut interval = ping_interval(&endpoint["ClientConfig"]).unwrap_or(DEFAULT_PING_INTERVAL);
    let mut next_ping = Instant::now();
    let mut unanswered_pings = 0;
    let mut pieces = WaitingPieces::default();
    loop {
        let bytes = tokio::select! {
            bytes = socket.next_bytes() => bytes?,
            () = sleep_until(next_ping) => {
                if unanswered_pings == MAX_UNANSWERED_PINGS {
                    return Err(Closed { code: None, reason: "Feishu answers no pings".into() }.into());
                }
                socket.send_bytes(ping.clone()).await?;
                unanswered_pings += 1;
                next_ping = Instant::now() + interval;
                continue;
            }
        };
        unanswered_pings = 0;
        let Ok(frame) = Frame::decode(bytes) else { continue };
        if !frame.is_data() {
            interval = ping_interval(&parsed(&frame.payload)).unwrap_or(interval);
        } else if let Some(payload) = pieces.join(&frame) {
            let data = listener.handle(&parsed(&payload)).await;
            socket.send_bytes(frame.into_answer(data).encode_to_vec()).await?;
        }
    }
}

fn parsed(payload: &[u8]) -> Value {
    serde_json::from_slice(payload).unwrap_or_default()
}

fn service_id(url: &str) -> Option<i32> {
    Url::parse(url).ok()?.query_pairs().find(|(key, _)| key == "service_id")?.1.parse().ok()
}

fn ping_interval(config: &Value) -> Option<Duration> {
    let seconds = config["PingInterval"].as_u64().filter(|seconds| *seconds > 0)?;
    Some(Duration::from_secs(seconds.min(LONGEST_PING_SECONDS)))
}

struct Listener<'a> {
    app: &'a App,
    inbox: &'a Address<ChatInbox>,
    me: BotIdentity,
    names: Names,
}

impl Listener<'_> {
    /// Returns what Feishu is to show the person, if anything.
    async fn handle(&self, envelope: &Value) -> Option<Value> {
        match envelope["header"]["event_type"].as_str()? {
            "im.message.receive_v1" => {
                self.receive(&envelope["event"]).await;
                None
            }
            "card.action.trigger" => self.press(envelope).await,
            _ => None,
        }
    }

    async fn receive(&self, event: &Value) {
        let Some(mut message) = events::read(&self.app.link.profile, &self.me, event) else { return };
        self.app.is_private.insert(&message.place.chat.id, !message.in_group);
        // A reply names its parent and does not quote it. Replies between colleagues are not worth a call.
        let is_for_bot = !message.in_group || message.mention == Mention::Us;
        let parent = message.reply_to.as_mut().filter(|_| is_for_bot);
        let quote = async {
            if let Some(parent) = parent {
                parent.text = lookups::text_of_message(self.app, &parent.message_id).await;
            }
        };
        let (name, ()) = tokio::join!(self.names.of(self.app, &event["sender"]["sender_id"]), quote);
        message.sender_name = name.unwrap_or(message.sender_name);
        store(self.inbox, Receive(message)).await;
    }

    async fn press(&self, envelope: &Value) -> Option<Value> {
        let event = &envelope["event"];
        let data = cards::pressed(event)?;
        let chat = event["context"]["open_chat_id"].as_str()?;
        let id = envelope["header"]["event_id"].as_str().unwrap_or_default();
        let place = Place::new(&self.app.link.profile, INFO.name, chat, None);
        let from = events::from_person(id.into(), place, &event["operator"])?;
        let (name, is_private) =
            tokio::join!(self.names.of(self.app, &event["operator"]), lookups::is_private(self.app, chat));
        let from = Incoming { in_group: !is_private, sender_name: name.unwrap_or(from.sender_name), ..from };
        let (kind, text) = match press_button(self.inbox, from, data).await {
            PressAnswer::Done(text) => ("success", text),
            PressAnswer::NotDone(text) => ("error", text),
            PressAnswer::NotForUs => return None,
        };
        Some(json!({"toast": {"type": kind, "content": text}}))
    }
}
