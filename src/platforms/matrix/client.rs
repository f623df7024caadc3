//! Calls to the homeserver, as the bot's user.

use hermes_actors::model::secret::Secret;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};

use crate::platforms::common::cache::LookupCache;
use crate::platforms::common::rest::{CALL_TIMEOUT, Failure, Reply, Rest};

/// How the bot logs in, which decides whether its secret is an access token or a password.
pub(super) enum Login {
    Token,
    /// The bot always logs in as the same device, since the server remembers transaction ids by device.
    Password {
        user: String,
        device: String,
    },
}

pub(super) struct MatrixClient {
    pub rest: Rest,
    secret: Secret,
    login: Login,
    /// The access token from the last login with a password.
    token: Mutex<Option<Secret>>,
    user_id: OnceCell<String>,
    aliases: LookupCache<String>,
}

impl MatrixClient {
    pub fn new(rest: Rest, secret: Secret, login: Login) -> Self {
        Self {
            rest,
            secret,
            login,
            token: Mutex::default(),
            user_id: OnceCell::new(),
            aliases: LookupCache::default(),
        }
    }

    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.rest.request(method, path)
    }

    /// Uploads go to the media API, which lies beside the client API.
    pub fn upload_request(&self) -> RequestBuilder {
        let matrix = self.rest.base_url.trim_end_matches("/client/v3");
        self.rest.client.post(format!("{matrix}/media/v3/upload")).timeout(CALL_TIMEOUT)
    }

    pub async fn token(&self) -> Result<Secret, Failure> {
        let Login::Password { user, device } = &self.login else { return Ok(self.secret.clone()) };
        let mut token = self.token.lock().await;
        if let Some(token) = &*token {
            return Ok(token.clone());
        }
        let identifier = json!({"type": "m.id.user", "user": user});
        let login = json!({"type": "m.login.password", "identifier": identifier, "password": self.secret.expose(), "device_id": device});
        match self.rest.call(self.request(Method::POST, &["login"]).json(&login)).await {
            Ok(session) => {
                Ok(token.insert(Secret::new(&session.id("access_token").unwrap_or_default())).clone())
            }
            // A wrong password comes as 403.
            Err(failure) => Err(failure.into_retryable().about_credentials()),
        }
    }

    pub async fn call(&self, request: RequestBuilder) -> Result<Reply, Failure> {
        let reply = self.rest.call(request.bearer_auth(self.token().await?.expose())).await;
        if reply.as_ref().is_err_and(Failure::is_about_credentials) {
            self.token.lock().await.take();
        }
        reply
    }

    pub async fn get(&self, path: &[&str]) -> Result<Reply, Failure> {
        self.call(self.request(Method::GET, path)).await.map_err(Failure::into_retryable)
    }

    /// Returns the body of the reply, or `None` if the server has no such thing.
    pub async fn get_if_there(&self, path: &[&str]) -> Result<Option<Value>, Failure> {
        match self.get(path).await {
            Err(failure) if failure.refusal().is_some_and(|reply| reply.body["errcode"] == "M_NOT_FOUND") => {
                Ok(None)
            }
            found => found.map(|reply| Some(reply.body)),
        }
    }

    pub async fn joined_rooms(&self) -> Result<Vec<String>, Failure> {
        let rooms = self.get(&["joined_rooms"]).await?.body["joined_rooms"].take();
        Ok(serde_json::from_value(rooms).unwrap_or_default())
    }

    pub async fn user_id(&self) -> Result<String, Failure> {
        let ask = async || Ok(self.get(&["account", "whoami"]).await?.id("user_id").unwrap_or_default());
        self.user_id.get_or_try_init(ask).await.cloned()
    }

    pub async fn room_id(&self, room: &str) -> Result<String, Failure> {
        if !room.starts_with('#') {
            return Ok(room.into());
        }
        self.aliases
            .get_or(room, async {
                Ok(self.get(&["directory", "room", room]).await?.id("room_id").unwrap_or_default())
            })
            .await
    }

    /// The server answers 403 if the bot is not in the room, unless anyone may read the room.
    pub async fn is_encrypted(&self, room: &str) -> Result<bool, Failure> {
        Ok(self.get_if_there(&["rooms", room, "state", "m.room.encryption", ""]).await?.is_some())
    }

    pub async fn join(&self, room: &str) -> Result<(), Failure> {
        let request = self.request(Method::POST, &["join", room]).json(&json!({}));
        self.call(request).await.map_err(Failure::into_retryable)?;
        Ok(())
    }
}
