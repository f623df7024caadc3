//! A custom app with a bot: its token, and the calls that send and edit messages.

use std::time::Duration;

use hermes_actors::model::secret::Secret;
use hermes_actors::ports::{SendOutcome, SendRequest};
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::header::USER_AGENT;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{api, cards, is_word};
use crate::platforms::common::cache::LookupCache;
use crate::platforms::common::link::BotLink;
use crate::platforms::common::rest::{Failure, Reply, Rest};

/// A token lasts for two hours. The maker's client renews it this long before its end.
const RENEWAL_MARGIN: Duration = Duration::from_secs(600);
/// Python Hermes found that Feishu may withhold group messages from a client without the word `channel` here.
const SOCKET_USER_AGENT: &str = concat!("hermes/", env!("CARGO_PKG_VERSION"), " channel");

pub(super) struct App {
    pub rest: Rest,
    pub link: BotLink,
    /// Whether each known chat is private. The press of a button does not say.
    pub is_private: LookupCache<bool>,
    id: String,
    secret: Secret,
    token: Mutex<Option<TenantToken>>,
}

#[derive(Clone)]
struct TenantToken {
    value: Secret,
    renew_at: Timestamp,
}

pub(super) struct BotIdentity {
    pub open_id: String,
    pub name: String,
}

/// Returns the `receive_id_type` and the id for a chat that an app can write to.
pub(super) fn recipient(chat: &str) -> Option<(&'static str, &str)> {
    let (kind, id) = match chat.strip_prefix("feishu_user_id:") {
        Some(id) => ("user_id", id),
        None if chat.starts_with("oc_") => ("chat_id", chat),
        None if chat.starts_with("ou_") => ("open_id", chat),
        None => return None,
    };
    is_word(id).then_some((kind, id))
}

pub(super) fn is_message_id(id: &str) -> bool {
    id.starts_with("om_") && is_word(id)
}

impl App {
    pub fn new(rest: Rest, link: BotLink, id: String, secret: Secret) -> Self {
        Self { rest, link, is_private: LookupCache::default(), id, secret, token: Mutex::default() }
    }

    /// `path` is the part after `/open-apis`.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.rest.request(method, &[&["open-apis"], path].concat())
    }

    pub async fn token(&self) -> Result<Secret, Failure> {
        let now = Timestamp::now();
        let known = self.token.lock().clone();
        if let Some(token) = known.filter(|token| now < token.renew_at) {
            return Ok(token.value);
        }
        let request = self
            .request(Method::POST, &["auth", "v3", "tenant_access_token", "internal"])
            .json(&json!({"app_id": self.id, "app_secret": self.secret.expose()}));
        let reply = api::call(&self.rest, request, None).await;
        let reply = reply.map_err(|failure| failure.into_retryable().about_credentials())?;
        let value =
            reply.id("tenant_access_token").ok_or_else(|| Failure::transient("Feishu gave no token"))?;
        let value = Secret::new(&value);
        let lifetime = Duration::from_secs(reply.body["expire"].as_u64().unwrap_or_default());
        let renew_at = now.checked_add(lifetime.saturating_sub(RENEWAL_MARGIN)).unwrap_or(now);
        *self.token.lock() = Some(TenantToken { value: value.clone(), renew_at });
        Ok(value)
    }

    /// Makes the next call fetch a new token.
    pub fn forget_token(&self) {
        self.token.lock().take();
    }

    pub async fn call(&self, request: RequestBuilder) -> Result<Reply, Failure> {
        let token = self.token().await?;
        let reply = api::call(&self.rest, request.bearer_auth(token.expose()), Some(&token)).await;
        if reply.as_ref().is_err_and(api::blames_token) {
            self.forget_token();
        }
        reply
    }

    pub async fn identity(&self) -> Result<BotIdentity, Failure> {
        let reply = self.call(self.request(Method::GET, &["bot", "v3", "info"])).await?;
        let field = |name: &str| reply.body["bot"][name].as_str().map(String::from);
        let open_id = field("open_id").ok_or_else(|| Failure::transient("Feishu did not name the bot"))?;
        Ok(BotIdentity { open_id, name: field("app_name").unwrap_or_default() })
    }

    /// Asks for the `URL` of a socket and its `ClientConfig`. The address holds a secret ticket.
    pub async fn socket_endpoint(&self) -> Result<Value, Failure> {
        let request = self
            .rest
            .request(Method::POST, &["callback", "ws", "endpoint"])
            .header(USER_AGENT, SOCKET_USER_AGENT)
            .json(&json!({"AppID": self.id, "AppSecret": self.secret.expose()}));
        Ok(api::call(&self.rest, request, None).await?.body["data"].clone())
    }

    /// Every text is sent as a card, since only a card can have buttons, and any message may be edited later.
    pub async fn send_card(
        &self,
        outgoing: &SendRequest<'_>,
        may_ping: bool,
    ) -> Result<SendOutcome, Failure> {
        let card = cards::render(&outgoing.part, &outgoing.controls.buttons, may_ping);
        let Some(id) = outgoing.replaces() else { return self.post(outgoing, "interactive", &card).await };
        let edit = self.request(Method::PATCH, &["im", "v1", "messages", id]);
        self.call(edit.json(&json!({"content": card.to_string()}))).await?;
        Ok(outgoing.sent_as(id))
    }

    pub async fn post(
        &self,
        outgoing: &SendRequest<'_>,
        kind: &str,
        content: &Value,
    ) -> Result<SendOutcome, Failure> {
        let mut place = outgoing.place.clone();
        let message = json!({"msg_type": kind, "content": content.to_string(), "uuid": outgoing.key});
        let parent = place.thread.as_deref().or(outgoing.replies_to()).filter(|id| is_message_id(id));
        let replied = match parent {
            Some(parent) => self.reply(parent, place.thread.is_some(), message.clone()).await?,
            None => None,
        };
        let sent = match replied {
            Some(sent) => sent,
            None => {
                place = place.in_thread(None);
                self.create(&place.chat.id, message).await?
            }
        };
        let field = |name: &str| sent.body["data"][name].as_str();
        // A message to a person's id lands in the private chat with them, which has an id of its own.
        if let Some(chat) = field("chat_id").filter(|chat| *chat != place.chat.id) {
            self.is_private.insert(chat, true);
            place = place.in_chat(chat);
        }
        Ok(SendOutcome::Sent { place, message_id: field("message_id").unwrap_or_default().into() })
    }

    /// Returns `None` if the thread is gone. The message should then go to the chat, or it would be lost.
    async fn reply(
        &self,
        parent: &str,
        in_thread: bool,
        mut message: Value,
    ) -> Result<Option<Reply>, Failure> {
        message["reply_in_thread"] = in_thread.into();
        let request = self.request(Method::POST, &["im", "v1", "messages", parent, "reply"]);
        match self.call(request.json(&message)).await {
            Err(failure) if in_thread && api::blames_parent(&failure) => Ok(None),
            sent => sent.map(Some),
        }
    }

    async fn create(&self, chat: &str, mut message: Value) -> Result<Reply, Failure> {
        let (kind, id) = recipient(chat).unwrap_or(("chat_id", chat));
        message["receive_id"] = id.into();
        let request =
            self.request(Method::POST, &["im", "v1", "messages"]).query(&[("receive_id_type", kind)]);
        self.call(request.json(&message)).await
    }
}
