//! Receives Matrix events by polling `/sync`. The bookmark moves past a batch once all of the batch is stored.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use hermes_actors::inbox::{ChatInbox, Invited, Press, Pressed, Receive};
use hermes_actors::model::message::place::Place;
use hermes_actors::runtime::Address;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::content::{EventReader, is_from_a_bot, is_from_a_person};
use super::{INFO, MatrixBot, reactions};
use crate::platforms::common::cache::LookupCache;
use crate::platforms::common::link::{WAIT_AFTER_REFUSAL, store};
use crate::platforms::common::rest::{Failure, Reply};

const POLL: Duration = Duration::from_secs(25);
/// The time allowed beyond the poll itself. It is long because a first sync of many rooms is slow.
const SYNC_TIMEOUT: Duration = Duration::from_secs(60);
/// Empty polls are this far apart at least, in case a server does not hold them open.
const MIN_EMPTY_POLL: Duration = Duration::from_millis(100);
const EVENT_TYPES: [&str; 4] = ["m.room.message", "m.room.encrypted", "m.room.member", reactions::EVENT_TYPE];
/// After a long absence, a room's newest thousand events are read.
const PAGE_EVENTS: usize = 50;
const MAX_PAGES: usize = 19;
const MAX_BOTS: usize = 200;

struct SyncListener<'a> {
    bot: &'a MatrixBot,
    inbox: &'a Address<ChatInbox>,
    /// The members of each room.
    members: LookupCache<Option<Arc<Value>>>,
    /// The ids of the reactions that have been stored. A batch that fails halfway is read again from its start.
    handled_reactions: LookupCache<()>,
    /// The last reply could not be read, perhaps since it was too large. Each room's events are then read by pages.
    reads_by_pages: Cell<bool>,
    has_seen_invitations: Cell<bool>,
    /// The other bots that have written since the start.
    bots: RefCell<HashSet<String>>,
}

pub(super) async fn run(bot: &MatrixBot, inbox: &Address<ChatInbox>) {
    let listener = SyncListener {
        bot,
        inbox,
        members: LookupCache::default(),
        handled_reactions: LookupCache::default(),
        reads_by_pages: false.into(),
        has_seen_invitations: false.into(),
        bots: RefCell::default(),
    };
    loop {
        let Err(failure) = listener.follow().await;
        let (advice, wait) = match failure.status() {
            Some(401) => (
                "Check MATRIX_ACCESS_TOKEN or MATRIX_PASSWORD in .env and restart the gateway. Alerts wait until then",
                WAIT_AFTER_REFUSAL,
            ),
            _ => ("Trying again", failure.retry_wait()),
        };
        bot.link.down(failure.reason(), advice, wait).await;
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl SyncListener<'_> {
    async fn follow(&self) -> Result<std::convert::Infallible, Failure> {
        let client = &self.bot.client;
        let link = &self.bot.link;
        let me = client.user_id().await?;
        let mut since = link.bookmark(self.inbox, &me, None).await.filter(|it| !it.is_empty());
        // Open invitations are looked at again after a restart, since their senders may have been allowed in
        // the meantime.
        if since.is_some() && !self.has_seen_invitations.get() {
            self.handle_invitations(&self.sync(None, Duration::ZERO).await?, &me).await?;
        }
        self.has_seen_invitations.set(true);
        // A short first poll shows at once that the server is there.
        let mut wait = Duration::ZERO;
        loop {
            let began = Instant::now();
            let batch = self.sync(since.as_deref(), wait).await;
            if batch.as_ref().is_err_and(|failure| failure.status() == Some(400)) {
                // The server no longer knows the position.
                link.bookmark(self.inbox, &me, Some(String::new())).await;
            }
            self.reads_by_pages.set(matches!(batch, Err(Failure::Unconfirmed(_))));
            let batch = batch?;
            let rooms = |which| batch.body["rooms"][which].as_object().into_iter().flatten();
            self.handle_invitations(&batch, &me).await?;
            // What was written before the first start is not answered.
            if let Some(since) = &since {
                for (room, updates) in rooms("join") {
                    self.read(room, &updates["timeline"], since, &me).await?;
                }
            }
            let next = batch.id("next_batch");
            if since.is_none() || rooms("join").chain(rooms("invite")).next().is_some() {
                link.bookmark(self.inbox, &me, next.clone()).await;
            } else {
                sleep_until(began + MIN_EMPTY_POLL).await;
            }
            link.up(&me);
            since = next.or(since);
            wait = POLL;
        }
    }

    async fn sync(&self, since: Option<&str>, wait: Duration) -> Result<Reply, Failure> {
        let client = &self.bot.client;
        let none = json!({"not_types": ["*"]});
        let limit = if since.is_none() || self.reads_by_pages.get() { 1 } else { PAGE_EVENTS };
        let timeline = json!({"types": EVENT_TYPES, "limit": limit});
        let room = json!({"timeline": timeline, "state": none, "ephemeral": none, "account_data": none});
        let filter = json!({"room": room, "presence": none, "account_data": none}).to_string();
        let query =
            [("filter", Some(&*filter)), ("timeout", Some(&wait.as_millis().to_string())), ("since", since)];
        client.call(client.request(Method::GET, &["sync"]).query(&query).timeout(wait + SYNC_TIMEOUT)).await
    }

    async fn handle_invitations(&self, batch: &Reply, me: &str) -> Result<(), Failure> {
        for (room, updates) in batch.body["rooms"]["invite"].as_object().into_iter().flatten() {
            self.handle_invitation(room, list(&updates["invite_state"]["events"]), me).await?;
        }
        Ok(())
    }

    async fn handle_invitation(&self, room: &str, state: &[Value], me: &str) -> Result<(), Failure> {
        let Some(invitation) =
            state.iter().rfind(|event| event["type"] == "m.room.member" && event["state_key"] == me)
        else {
            return Ok(());
        };
        let by = invitation["sender"].as_str().unwrap_or_default();
        let chat = Place::new(&self.bot.link.profile, INFO.name, room, None).chat;
        let is_private = invitation["content"]["is_direct"] == true;
        let invited = Invited { chat, by: by.into(), is_private };
        if !self.inbox.send(invited).await.unwrap_or(false) {
            tracing::warn!(
                "Matrix: left open an invitation to {room} from {by}, who is not in MATRIX_ALLOWED_USERS"
            );
            return Ok(());
        }
        let is_encrypted = state.iter().any(|event| event["type"] == "m.room.encryption");
        if is_encrypted {
            tracing::warn!(
                "Matrix: {room} is encrypted, so nothing there is read, and nothing is sent there"
            );
        }
        match self.bot.client.join(room).await {
            Err(Failure::Refused { reason, .. }) => tracing::warn!("Matrix: cannot join {room}: {reason}"),
            Err(failure) => return Err(failure),
            Ok(()) => {
                if is_private && !is_encrypted {
                    self.list_private_room(room, by).await;
                }
                tracing::info!("Matrix: joined {room}, at the invitation of {by}");
            }
        }
        Ok(())
    }

    async fn list_private_room(&self, room: &str, user: &str) {
        if let Err(failure) = self.bot.direct_rooms.add(&self.bot.client, user, room).await {
            tracing::warn!(
                "Matrix: pages for {user} will go to another room than {room}: {}",
                failure.reason()
            );
        }
    }

    async fn read(&self, room: &str, timeline: &Value, since: &str, me: &str) -> Result<(), Failure> {
        let events = [&self.skipped_events(room, timeline, since).await?, list(&timeline["events"])].concat();
        if timeline["limited"] == true || events.iter().any(|event| event["type"] == "m.room.member") {
            self.members.forget(room);
        }
        // A room that the bot has just joined comes with its history. Only the part since the invitation is read.
        let became = |membership| {
            let is_it = |it: &Value| {
                it["state_key"] == me
                    && it["content"]["membership"] == membership
                    && it["unsigned"]["prev_content"]["membership"] != "join"
            };
            events.iter().rposition(is_it)
        };
        let events = &events[became("invite").or(became("join")).unwrap_or(0)..];
        if events.iter().any(|event| event["type"] == "m.room.encrypted") {
            tracing::warn!(
                "Matrix: a message in {room} is encrypted, and cannot be read or answered. Use a room with encryption off"
            );
        }
        self.note_bots(events, me);
        for event in events {
            if is_from_a_person(event, me)
                && let Some(message) = self.with_reader(room, me, |reader| reader.read(event)).await?
            {
                store(self.inbox, Receive(message)).await;
            }
            let id = event["event_id"].as_str().unwrap_or_default();
            if let Some((kind, message)) = reactions::read(event).filter(|_| event["sender"] != me)
                && self.handled_reactions.get(id).is_none()
                && let Some(from) = self.with_reader(room, me, |reader| reader.sender(event)).await?
                && !self.bots.borrow().contains(&from.sender_id)
            {
                // Matrix has no answer that only one person sees, so a refused press shows only in the log.
                store(self.inbox, Press { from, kind, on: Pressed::Message(message.into()) }).await;
                self.handled_reactions.insert(id, ());
            }
        }
        Ok(())
    }

    async fn with_reader<T>(
        &self,
        room: &str,
        me: &str,
        read: impl FnOnce(EventReader) -> T,
    ) -> Result<T, Failure> {
        let members = self.members.get_or(room, self.members_of(room)).await?;
        Ok(read(EventReader {
            profile: &self.bot.link.profile,
            me,
            room,
            members: members.as_deref(),
            opens_threads: self.bot.opens_threads,
            bots: &self.bots.borrow(),
        }))
    }

    fn note_bots(&self, events: &[Value], me: &str) {
        let mut bots = self.bots.borrow_mut();
        let senders =
            events.iter().filter(|event| is_from_a_bot(event)).filter_map(|it| it["sender"].as_str());
        for sender in senders.filter(|sender| *sender != me) {
            if bots.len() < MAX_BOTS {
                bots.insert(sender.into());
            }
        }
    }

    /// Fetches the events that a limited timeline skips, oldest first.
    async fn skipped_events(&self, room: &str, timeline: &Value, since: &str) -> Result<Vec<Value>, Failure> {
        let client = &self.bot.client;
        let mut events = Vec::new();
        let mut from =
            timeline["prev_batch"].as_str().filter(|_| timeline["limited"] == true).map(String::from);
        for _ in 0..MAX_PAGES {
            let Some(token) = from.take() else { break };
            let filter = json!({"types": EVENT_TYPES}).to_string();
            let limit = PAGE_EVENTS.to_string();
            let query =
                [("dir", "b"), ("from", &token), ("to", since), ("limit", &limit), ("filter", &filter)];
            let page = match client
                .call(client.request(Method::GET, &["rooms", room, "messages"]).query(&query))
                .await
            {
                Err(Failure::Refused { .. }) => break,
                page => page?,
            };
            events.extend_from_slice(list(&page.body["chunk"]));
            // A page may be empty although more follow. Only the last has no `end`.
            from = page.id("end").filter(|end| *end != token);
        }
        events.reverse();
        Ok(events)
    }

    async fn members_of(&self, room: &str) -> Result<Option<Arc<Value>>, Failure> {
        let client = &self.bot.client;
        match client.call(client.request(Method::GET, &["rooms", room, "joined_members"])).await {
            Ok(mut members) => Ok(Some(members.body["joined"].take().into())),
            Err(failure @ Failure::Unreached { .. }) => Err(failure),
            // The member list of a huge room is larger than the limit on a reply.
            Err(_) => Ok(None),
        }
    }
}
