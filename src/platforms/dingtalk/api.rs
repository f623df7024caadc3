//! An app's calls to DingTalk's OpenAPI. The paths and fields are those of the maker's `alibabacloud-dingtalk` and
//! `dingtalk-stream`.
//!
//! Answers are sent this way too. The `sessionWebhook` of an incoming message expires, and tells no id by which a
//! quote of the answer could be known.

use std::time::{Duration, Instant};

use hermes_actors::model::chat_file::SentFile;
use hermes_actors::model::message::place::Place;
use hermes_actors::model::picture::Picture;
use hermes_actors::model::secret::Secret;
use hermes_actors::ports::{DownloadError, SendOutcome};
use parking_lot::Mutex;
use reqwest::multipart::Form;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::INFO;
use crate::net::{Clients, NoClient, ProxySettings};
use crate::platforms::common::cache::LookupCache;
use crate::platforms::common::errcode::{self, Meaning, refusal};
use crate::platforms::common::keys::PlatformKeys;
use crate::platforms::common::link::BotLink;
use crate::platforms::common::rest::{Failure, Reply, Rest};
use crate::platforms::common::{download, upload};

const API: &str = "https://api.dingtalk.com";
/// Uploads exist only in the older API, which has a host of its own.
const OLD_API: &str = "https://oapi.dingtalk.com";
const FILE_DOMAINS: [&str; 2] = ["aliyuncs.com", "dingtalk.com"];
/// An access token is renewed this long before it ends, as `dingtalk-stream` does.
const TOKEN_MARGIN: Duration = Duration::from_secs(300);
/// The codes below are from open.dingtalk.com/document/orgapp/server-api-error-codes-1. Most come with status 400.
const TOKEN_ERRORS: [&str; 3] =
    ["InvalidAuthentication", "invalidParameter.token.invalid", "token.notExisted"];
const RATE_ERRORS: [&str; 4] = ["send.too.fast", "send.byToken.tooFast", "too.many.group", "too.many.people"];
const UNKNOWN_RESULT: &str = "unknown.send.result";
const RATE_WAIT: Duration = Duration::from_secs(60);
pub(super) const CHECK_CREDENTIALS: &str = "Check DINGTALK_CLIENT_ID and DINGTALK_CLIENT_SECRET in .env";

pub(super) struct AppSettings {
    pub client_id: String,
    pub client_secret: Secret,
    pub base_url: String,
    robot_code: String,
    proxy: ProxySettings,
    link: BotLink,
}

pub(super) struct App {
    pub rest: Rest,
    pub link: BotLink,
    pub client_id: String,
    /// The user of each private chat that someone has written in. Python Hermes names such a chat by its `cid`.
    pub private_chats: LookupCache<String>,
    client_secret: Secret,
    robot_code: String,
    token: Mutex<Option<AccessToken>>,
}

struct AccessToken {
    value: Secret,
    fetched: Instant,
    good_for: Duration,
}

impl AppSettings {
    /// With `has_robots`, the platform is on even if there is no app.
    pub fn read(keys: &PlatformKeys, has_robots: bool) -> Option<Self> {
        let (client_id, client_secret) = keys.id_and_secret("client_id", "client_secret", has_robots)?;
        let base_url = keys.either("base_url").url().unwrap_or_else(|| API.into());
        Some(Self {
            robot_code: keys.either("robot_code").text().unwrap_or_else(|| client_id.clone()),
            proxy: keys.proxy(&base_url),
            link: BotLink::new(keys.config.home.profile.clone(), INFO.title),
            client_id,
            client_secret,
            base_url,
        })
    }

    pub fn open(self, clients: &Clients) -> Result<App, NoClient> {
        let Self { client_id, client_secret, base_url, robot_code, proxy, link } = self;
        Ok(App {
            rest: Rest::new(clients.get(&proxy)?, base_url, INFO.title, vec![client_secret.clone()]),
            link,
            client_id,
            private_chats: LookupCache::default(),
            client_secret,
            robot_code,
            token: Mutex::default(),
        })
    }
}

/// A conversation's id is `cid` and 16 or more bytes in base64. A user ID, such as `cidney`, is a short word.
fn is_conversation(chat: &str) -> bool {
    chat.starts_with("cid") && (chat.ends_with('=') || chat.len() > 24)
}

impl App {
    fn post(&self, path: &[&str], body: &Value) -> RequestBuilder {
        self.rest.request(Method::POST, path).json(body)
    }

    pub async fn access_token(&self) -> Result<Secret, Failure> {
        if let Some(token) = self.token.lock().as_ref().filter(|it| it.fetched.elapsed() < it.good_for) {
            return Ok(token.value.clone());
        }
        let body = json!({"appKey": self.client_id, "appSecret": self.client_secret.expose()});
        let reply = self.rest.call(self.post(&["v1.0", "oauth2", "accessToken"], &body)).await;
        let reply = reply.map_err(|failure| failure.into_retryable().about_credentials())?;
        let value =
            reply.id("accessToken").ok_or_else(|| Failure::transient("DingTalk gave no access token"))?;
        let value = Secret::new(&value);
        let lifetime = Duration::from_secs(reply.body["expireIn"].as_u64().unwrap_or_default());
        let good_for = lifetime.saturating_sub(TOKEN_MARGIN);
        *self.token.lock() = Some(AccessToken { value: value.clone(), fetched: Instant::now(), good_for });
        Ok(value)
    }

    /// Returns the address of a socket. Its ticket is a secret, and opens one connection.
    pub async fn open_stream(&self, topic: &str) -> Result<Secret, Failure> {
        let body = json!({
            "clientId": self.client_id,
            "clientSecret": self.client_secret.expose(),
            "subscriptions": [{"type": "CALLBACK", "topic": topic}],
            "ua": concat!("hermes/", env!("CARGO_PKG_VERSION")),
        });
        let reply = self.rest.call(self.post(&["v1.0", "gateway", "connections", "open"], &body)).await?;
        let address = reply.id("endpoint").zip(reply.id("ticket")).and_then(|(endpoint, ticket)| {
            reqwest::Url::parse_with_params(&endpoint, [("ticket", ticket)]).ok()
        });
        let address = address.ok_or_else(|| Failure::transient("DingTalk gave no address for the stream"))?;
        Ok(Secret::new(address.as_str()))
    }

    /// Makes a call in the robot's name.
    async fn call(&self, path: [&str; 2], mut body: Value) -> Result<Reply, Failure> {
        let token = self.access_token().await?;
        body["robotCode"] = self.robot_code.as_str().into();
        let request = self.post(&["v1.0", "robot", path[0], path[1]], &body);
        let (mut reply, retry_after) =
            self.rest.exchange(request.header("x-acs-dingtalk-access-token", token.expose())).await?;
        let code = reply.id("code").unwrap_or_default();
        if let Some(Value::String(words)) = reply.body.get_mut("message") {
            *words = token.mask_in(format!("{code} {words}").trim());
        }
        let (reason, reply) = match self.rest.classify(reply, retry_after) {
            Err(Failure::Refused { reason, reply }) => (reason, reply),
            other => return other,
        };
        Err(if reply.status == 401 || TOKEN_ERRORS.contains(&&*code) {
            *self.token.lock() = None;
            Failure::Refused { reason, reply }.about_credentials()
        } else if RATE_ERRORS.contains(&&*code) {
            Failure::Unreached { reason, retry_after: Some(RATE_WAIT) }
        } else if code.starts_with("Forbidden.AccessDenied") {
            // These are about the app's permissions, its list of IP addresses or its quota, and not about the message.
            Failure::Refused { reason, reply }.about_credentials()
        } else if code == UNKNOWN_RESULT {
            Failure::Unconfirmed(reason)
        } else {
            Failure::Refused { reason, reply }
        })
    }

    pub async fn send(
        &self,
        place: &Place,
        template: &str,
        parameters: &Value,
    ) -> Result<SendOutcome, Failure> {
        let chat = self.private_chats.get(&place.chat.id).unwrap_or_else(|| place.chat.id.clone());
        let mut body = json!({"msgKey": template, "msgParam": parameters.to_string()});
        let reply = if is_conversation(&chat) {
            body["openConversationId"] = chat.as_str().into();
            self.call(["groupMessages", "send"], body).await?
        } else {
            body["userIds"] = json!([chat]);
            self.call(["oToMessages", "batchSend"], body).await?
        };
        // A call for many users succeeds even if it reaches none of them.
        let lists = |field: &str| reply.body[field].get(0).is_some();
        if lists("flowControlledStaffIdList") {
            let reason = format!("DingTalk limits the messages to {chat}");
            return Err(Failure::Unreached { reason, retry_after: Some(RATE_WAIT) });
        }
        if lists("invalidStaffIdList") || lists("filteredStaffIdList") {
            return Err(refusal(format!("{chat} is not the user ID of someone who may use the app")));
        }
        let message_id = reply.id("processQueryKey").unwrap_or_default();
        Ok(SendOutcome::Sent { place: place.in_chat(&chat), message_id })
    }

    /// Returns the picture's `media_id`. Nobody sees it before a message holds it, so the upload may be repeated.
    pub async fn upload(&self, picture: &Picture) -> Result<String, Failure> {
        let token = self.access_token().await?;
        let host = if self.rest.base_url == API { OLD_API } else { &self.rest.base_url };
        let secrets = vec![token.clone(), self.client_secret.clone()];
        let rest = Rest::new(self.rest.client.clone(), host.into(), INFO.title, secrets);
        let form = Form::new().text("type", "image").part("media", upload::as_part(picture));
        let request =
            rest.request(Method::POST, &["media", "upload"]).query(&[("access_token", token.expose())]);
        let stored = rest.call(request.multipart(form)).await;
        let stored = stored.and_then(|reply| errcode::check(&rest, reply.body, meaning_of_upload_error));
        if stored.as_ref().is_err_and(Failure::is_about_credentials) {
            *self.token.lock() = None;
        }
        let media_id = stored.map_err(Failure::into_retryable)?["media_id"].as_str().map(String::from);
        media_id.ok_or_else(|| Failure::transient("DingTalk gave no id for the upload"))
    }

    pub async fn download(&self, file: &SentFile, limit: usize) -> Result<Vec<u8>, DownloadError> {
        let found = self.call(["messageFiles", "download"], json!({"downloadCode": file.locator})).await?;
        let address = found.id("downloadUrl").unwrap_or_default();
        download::from_storage(&self.rest, &address, &FILE_DOMAINS, limit).await
    }
}

fn meaning_of_upload_error(code: i64, _: &str) -> Meaning {
    match code {
        40_014 | 42_001 => Meaning::NeedsFix("The next attempt gets a new access token"),
        _ => Meaning::Refused,
    }
}
