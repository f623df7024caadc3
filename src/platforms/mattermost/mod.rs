//! The Mattermost adapter. It sends through the REST API, and receives through the server's WebSocket.

mod catch_up;
mod doctor;
mod listen;
mod posts;
mod reactions;
mod settings;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use hermes_actors::inbox::ChatInbox;
use hermes_actors::model::alert::words::with_line;
use hermes_actors::model::chat_file::SentFile;
use hermes_actors::model::message::document::Document;
use hermes_actors::model::message::place::Place;
use hermes_actors::model::picture::Picture;
use hermes_actors::model::secret::Secret;
use hermes_actors::ports::{Connection, DownloadError, Features, Limits, Platform, SendOutcome, SendRequest};
use hermes_actors::runtime::Address;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use self::reactions::Offer;
pub(super) use self::settings::configure;
use self::settings::{Listening, ReceiveSettings};
use super::Adapter;
use super::common::cache::LookupCache;
use super::common::keys::valid_if;
use super::common::link::BotLink;
use super::common::reactions::legend;
use super::common::rest::{Failure, Reply, Rest};
use super::common::side_queue::SideQueue;
use super::common::{download, upload};
use super::text::last_line::with_link;
use super::text::markdown;
use super::text::markdown::Dialect;
use crate::config::routes::{Audience, PlatformInfo};
use crate::finding::Finding;

pub(super) const INFO: PlatformInfo = PlatformInfo {
    name: "mattermost",
    title: "Mattermost",
    audience: Audience::Chat,
    needs: "MATTERMOST_URL with MATTERMOST_TOKEN",
    home_variable: "MATTERMOST_HOME_CHANNEL",
    check_chat: |chat| if person_in(chat).is_some() { Ok(()) } else { check_id(chat) },
    check_thread: check_id,
};

/// The longest post that a server with an old database schema accepts.
const MAX_CHARS: usize = 4000;
/// A part is shorter than that, to leave space for an alert's link.
const PART_CHARS: usize = MAX_CHARS - 400;
/// Mattermost remembers a `pending_post_id` for 30 seconds.
const IDEMPOTENCY_WINDOW: Duration = Duration::from_secs(20);
/// The error for a `root_id` that names a reply or a deleted post (mattermost, `server/channels/app/post.go`).
const NO_ROOT: &str = "api.post.create_post.root_id.app_error";
/// The error for a thread in another channel. It comes with status 500, but a retry never helps.
const ROOT_ELSEWHERE: &str = "api.post.create_post.channel_root_id.app_error";
/// Clients show that someone is typing for five seconds (`TimeBetweenUserTypingUpdatesMilliseconds`).
const TYPING_INTERVAL: Duration = Duration::from_secs(4);

struct MattermostServer {
    rest: Rest,
    token: Secret,
    link: BotLink,
    settings: ReceiveSettings,
    /// It is cleared once it is known that the token only sends.
    listens: AtomicBool,
    /// Whether the bot listens, and has let anyone in. If not, a reaction would look like an ack and do nothing.
    offers_reactions: AtomicBool,
    offers: SideQueue<Offer>,
    /// The private channel with each user, by their name.
    private_channels: LookupCache<String>,
}

/// Returns the user's name if the chat is `@name`, which stands for the private chat with that user.
fn person_in(chat: &str) -> Option<&str> {
    chat.strip_prefix('@')
        .filter(|name| name.starts_with(char::is_alphanumeric) && name.chars().all(is_in_name))
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || ".-_".contains(c)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Mattermost writes a missing id as an empty text.
fn filled(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Replies carry the channel's id and the thread's first post, whatever names the request had for them.
fn sent_as(outgoing: &SendRequest, post: &Reply) -> SendOutcome {
    let asked = outgoing.place;
    let channel = filled(&post.body["channel_id"]).unwrap_or(&asked.chat.id);
    let thread = asked.thread.as_deref().map(|named| filled(&post.body["root_id"]).unwrap_or(named));
    SendOutcome::Sent {
        place: asked.in_chat(channel).in_thread(thread),
        message_id: post.id("id").unwrap_or_default(),
    }
}

fn check_id(id: &str) -> Result<(), &'static str> {
    valid_if(
        id.len() == 26 && id.chars().all(|c| c.is_ascii_alphanumeric()),
        "Mattermost's ids have 26 letters and digits. A channel's is under View Info",
    )
}

impl MattermostServer {
    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.rest.request(method, path).bearer_auth(self.token.expose())
    }

    async fn get(&self, path: &[&str]) -> Result<Reply, Failure> {
        self.rest.call(self.request(Method::GET, path)).await
    }

    async fn user_id(&self, path: &[&str]) -> Result<String, Failure> {
        Ok(self.get(path).await?.id("id").unwrap_or_default())
    }

    /// The link stays beside the reactions, since it also works while the socket is down.
    fn text_of(&self, outgoing: &SendRequest) -> String {
        let part = outgoing.quieted();
        let link = outgoing.controls.link.as_deref();
        let render = |document: &Document| markdown::render(document, Dialect::Mattermost, outgoing.may_ping);
        let legend =
            legend(&outgoing.controls.buttons).filter(|_| self.offers_reactions.load(Ordering::Relaxed));
        let with_legend = legend.map(|legend| with_line(&part, &legend));
        let mut linked = with_legend.iter().chain([&part]).map(|text| render(&with_link(text, link)));
        // A very long link must not cost the message.
        linked.find(|text| text.chars().count() <= MAX_CHARS).unwrap_or_else(|| render(&part))
    }

    /// Mattermost gives the same private channel each time, so the calls may be repeated.
    async fn channel_id(&self, chat: &str) -> Result<String, Failure> {
        let Some(name) = person_in(chat) else { return Ok(chat.into()) };
        let open = async {
            let members =
                [self.user_id(&["users", "me"]).await?, self.user_id(&["users", "username", name]).await?];
            let request = self.request(Method::POST, &["channels", "direct"]).json(&members);
            Ok(self.rest.call(request).await?.id("id").unwrap_or_default())
        };
        self.private_channels.get_or(name, open).await.map_err(Failure::into_retryable)
    }

    async fn deliver(&self, outgoing: &SendRequest<'_>) -> Result<Reply, Failure> {
        let message = self.text_of(outgoing);
        if let Some(post) = outgoing.replaces() {
            let edit = self.request(Method::PUT, &["posts", post, "patch"]);
            return self.rest.call(edit.json(&json!({"message": message}))).await;
        }
        let post = json!({
            "channel_id": self.channel_id(&outgoing.place.chat.id).await?,
            "message": message,
            "root_id": outgoing.place.thread.as_deref().or(outgoing.replies_to()).unwrap_or_default(),
            "pending_post_id": outgoing.key,
        });
        self.create(post).await.inspect(|post| reactions::queue(self, post, &outgoing.controls.buttons))
    }

    async fn deliver_picture(&self, outgoing: &SendRequest<'_>, picture: &Picture) -> Result<Reply, Failure> {
        let channel = self.channel_id(&outgoing.place.chat.id).await?;
        let query = [("channel_id", &*channel), ("filename", picture.file_name)];
        let request = upload::as_body(self.request(Method::POST, &["files"]).query(&query), picture);
        // Nobody sees a file before a post holds it, so the upload may be repeated.
        let stored = self.rest.call(request).await.map_err(Failure::into_retryable)?;
        let file = stored.body["file_infos"][0]["id"].as_str();
        let file = file.ok_or_else(|| Failure::transient("Mattermost gave no id for the upload"))?;
        let post = json!({
            "channel_id": channel,
            "message": "",
            "file_ids": [file],
            "root_id": outgoing.place.thread.as_deref().or(outgoing.replies_to()).unwrap_or_default(),
            "pending_post_id": outgoing.key,
        });
        self.create(post).await
    }

    /// Creates a post. A link to a thread often names one of its replies, and the post then goes under the
    /// thread's first post.
    async fn create(&self, mut post: Value) -> Result<Reply, Failure> {
        let created = self.create_once(&post).await;
        let refusal = created.as_ref().err().and_then(Failure::refusal);
        if refusal.is_none_or(|reply| reply.body["id"] != NO_ROOT) {
            return created;
        }
        let named = post["root_id"].as_str().unwrap_or_default();
        let root = match self.get(&["posts", named]).await {
            Ok(reply) => reply.id("root_id").filter(|root| !root.is_empty()),
            Err(Failure::Refused { .. }) => None,
            Err(failure) => return Err(failure.into_retryable()),
        };
        let Some(root) = root else { return created };
        post["root_id"] = root.into();
        self.create_once(&post).await
    }

    async fn create_once(&self, post: &Value) -> Result<Reply, Failure> {
        let (reply, retry_after) =
            self.rest.exchange(self.request(Method::POST, &["posts"]).json(post)).await?;
        if reply.body["id"] == ROOT_ELSEWHERE {
            return Err(Failure::Refused { reason: self.rest.reason(&reply), reply: reply.into() });
        }
        self.rest.classify(reply, retry_after)
    }
}

impl Platform for MattermostServer {
    fn limits(&self, _chat: &str) -> Limits {
        Limits { part_units: PART_CHARS - 100, ..Limits::NONE }
    }

    fn traits(&self) -> Features {
        Features {
            command_sign: '!',
            threads_hang: true,
            can_edit: true,
            takes_pictures: true,
            remembers_keys_for: Some(IDEMPOTENCY_WINDOW),
            ..Features::default()
        }
    }

    fn fits(&self, part: &Document) -> bool {
        markdown::fits_without_pings(part, Dialect::Mattermost, PART_CHARS)
    }

    fn connection(&self) -> Option<Connection> {
        self.listens.load(Ordering::Relaxed).then(|| self.link.connection())
    }

    fn download<'a>(
        &'a self,
        file: &'a SentFile,
        limit: usize,
    ) -> LocalBoxFuture<'a, Result<Vec<u8>, DownloadError>> {
        Box::pin(async move {
            let request = self.request(Method::GET, &["files", &file.locator]);
            download::finish(&self.rest, download::start(&self.rest, request).await?, limit).await
        })
    }

    fn files_of_message<'a>(
        &'a self,
        _place: &'a Place,
        message_id: &'a str,
    ) -> LocalBoxFuture<'a, Result<Vec<SentFile>, String>> {
        Box::pin(async move {
            let post = self.get(&["posts", message_id]).await;
            post.map(|post| posts::files_in(&post.body)).map_err(|failure| failure.reason().into())
        })
    }

    fn keep_typing<'a>(&'a self, place: &'a Place) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {
            let thread = place.thread.as_deref().unwrap_or_default();
            let typing = json!({"channel_id": place.chat.id, "parent_id": thread});
            let request = || self.request(Method::POST, &["users", "me", "typing"]).json(&typing);
            while self.rest.call(request()).await.is_ok() {
                tokio::time::sleep(TYPING_INTERVAL).await;
            }
        })
    }

    fn send_picture<'a>(
        &'a self,
        outgoing: &'a SendRequest,
        picture: &'a Picture,
    ) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(async move {
            let sent = self.deliver_picture(outgoing, picture).await;
            sent.map_or_else(Into::into, |post| sent_as(outgoing, &post))
        })
    }

    fn send<'a>(&'a self, outgoing: &'a SendRequest) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(async move {
            let sent = self.deliver(outgoing).await;
            sent.map_or_else(Into::into, |post| sent_as(outgoing, &post))
        })
    }
}

impl Adapter for MattermostServer {
    fn examine<'a>(&'a self, chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(doctor::run(self, chats))
    }

    fn listen(self: Arc<Self>, inbox: Address<ChatInbox>) -> LocalBoxFuture<'static, ()> {
        Box::pin(async move {
            if self.settings.listening != Listening::Never {
                listen::run(&self, &inbox).await;
            }
        })
    }
}
