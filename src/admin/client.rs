//! The client through which the commands call the admin API.

use std::time::Duration;

use hermes_actors::model::alert::AlertId;
use hermes_actors::model::alert::controls::ButtonKind;
use hermes_actors::model::names::{EventId, ProfileName};
use hermes_actors::model::secret::Secret;
use jiff::Timestamp;
use reqwest::RequestBuilder;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::alerts::actions::{ActionBody, ActionReply};
use super::alerts::mutes::LabelMuteBody;
use super::chat::{FEED_WAIT, Feed};
use super::send::{ManualMessage, ManualSendOutcome};
use super::status::Status;
use crate::home::Home;
use crate::home::admin_token;
use crate::net::{self, Clients, ProxySettings};

const TIMEOUT: Duration = Duration::from_secs(30);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(8);

pub struct AdminClient {
    http: reqwest::Client,
    api_url: String,
    ready_url: String,
    token: Secret,
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("cannot reach the gateway: {0}")]
    Unreachable(String),
    #[error("{0}")]
    Refused(String),
}

impl AdminClient {
    /// Creates a client for the gateway that runs on `home` and listens at `url`.
    pub fn new(home: &Home, url: &str) -> Result<Self, ApiError> {
        let no_token =
            |why: String| ApiError::Unreachable(format!("{}: {why}", home.admin_token().display()));
        let token = admin_token::read(home).map_err(|error| no_token(error.to_string()))?;
        Ok(Self {
            http: Clients::default()
                .get(&ProxySettings::direct(url))
                .map_err(|error| ApiError::Unreachable(error.to_string()))?,
            api_url: format!("{url}/api"),
            ready_url: format!("{url}/ready"),
            token: token.ok_or_else(|| {
                no_token("the file is gone. Restart the gateway to create a new one. If the gateway has HERMES_ADMIN_TOKEN, set it here too".into())
            })?,
        })
    }

    /// Sends a message to a local chat. Returns its event's id, or `None` if the message will get no answer.
    pub async fn say(
        &self,
        profile: &ProfileName,
        chat: &str,
        text: &str,
    ) -> Result<Option<String>, ApiError> {
        let reply =
            self.post(&format!("profiles/{profile}/chat"), json!({"chat": chat, "text": text})).await?;
        Ok(reply["event"].as_str().map(Into::into))
    }

    pub async fn feed(
        &self,
        profile: &ProfileName,
        chat: &str,
        after: Option<i64>,
    ) -> Result<Feed, ApiError> {
        let request =
            self.http.get(format!("{}/profiles/{profile}/chat", self.api_url)).query(&[("chat", chat)]);
        self.call(request.query(&[("after", after)]).timeout(TIMEOUT + FEED_WAIT)).await
    }

    pub async fn status(&self) -> Result<Status, ApiError> {
        self.call(self.http.get(format!("{}/status", self.api_url)).timeout(HEALTH_TIMEOUT)).await
    }

    /// Has the gateway try a commit, and then returns its status.
    pub async fn probed_status(&self) -> Result<Status, ApiError> {
        let refusal = match self.ready().await {
            Ok(()) => None,
            Err(ApiError::Refused(why)) => Some(why),
            Err(error) => return Err(error),
        };
        let status = self.status().await?;
        Ok(Status { not_ready: refusal.or(status.not_ready), ..status })
    }

    async fn ready(&self) -> Result<(), ApiError> {
        self.call::<Value>(self.http.get(&self.ready_url).timeout(HEALTH_TIMEOUT)).await?;
        Ok(())
    }

    pub async fn console_code(&self) -> Result<String, ApiError> {
        Ok(self.post("console/codes", json!({})).await?["code"].as_str().unwrap_or_default().into())
    }

    pub async fn send(
        &self,
        profile: &ProfileName,
        message: &ManualMessage,
    ) -> Result<ManualSendOutcome, ApiError> {
        self.call(
            self.http
                .post(format!("{}/profiles/{profile}/send", self.api_url))
                .json(message)
                .timeout(TIMEOUT),
        )
        .await
    }

    /// Starts a cron job now, and returns the id of the run's event.
    pub async fn run_job(&self, profile: &ProfileName, id: &str) -> Result<String, ApiError> {
        let reply = self.post(&format!("profiles/{profile}/jobs/{id}/run"), json!({})).await?;
        Ok(reply["event"].as_str().unwrap_or_default().into())
    }

    /// Replays an event. Returns the target that it is being sent to, or `None` if it waits for the model first.
    pub async fn replay(&self, event: EventId, rerun: bool) -> Result<Option<String>, ApiError> {
        Ok(self.post(&format!("deliveries/{event}/replay"), json!({"rerun": rerun})).await?["target"]
            .as_str()
            .map(Into::into))
    }

    /// Mutes a route, and returns the time at which the mute ends.
    pub async fn mute(&self, route: &str, duration: &str) -> Result<Timestamp, ApiError> {
        let mut reply = self.post(&format!("routes/{route}/mute"), json!({"duration": duration})).await?;
        decode(reply["muted_until"].take())
    }

    /// Unmutes a route. Returns how many events came during the mute, or `None` if the route was not muted.
    pub async fn unmute(&self, route: &str) -> Result<Option<u64>, ApiError> {
        Ok(self.post(&format!("routes/{route}/unmute"), json!({})).await?["events"].as_u64())
    }

    /// Mutes alerts by their labels, and returns the time at which the mute ends.
    pub async fn mute_labels(&self, mute: &LabelMuteBody) -> Result<Timestamp, ApiError> {
        decode(self.post("alerts/mutes", json!(mute)).await?["muted_until"].take())
    }

    /// Returns false if there was no such mute.
    pub async fn unmute_labels(&self, mute: &LabelMuteBody) -> Result<bool, ApiError> {
        decode(self.post("alerts/mutes/end", json!(mute)).await?["ended"].take())
    }

    pub async fn act_on_alert(
        &self,
        id: AlertId,
        kind: ButtonKind,
        body: &ActionBody,
    ) -> Result<ActionReply, ApiError> {
        decode(self.post(&format!("alerts/{id}/{}", kind.word()), json!(body)).await?)
    }

    pub async fn drop_event(&self, event: EventId) -> Result<(), ApiError> {
        self.post(&format!("deliveries/{event}/drop"), json!({})).await?;
        Ok(())
    }

    /// Drops events, and returns how many were dropped. Events that had already ended are not counted.
    pub async fn drop_events(&self, events: &[EventId]) -> Result<u64, ApiError> {
        let mut dropped = 0;
        for ids in events.chunks(super::replay_and_drop::MAX_EVENTS_AT_ONCE) {
            dropped +=
                self.post("deliveries/drop", json!({"ids": ids})).await?["dropped"].as_u64().unwrap_or(0);
        }
        Ok(dropped)
    }

    pub async fn delete_sessions(&self, profile: &ProfileName, ids: &[&str]) -> Result<u64, ApiError> {
        let reply = self.post(&format!("profiles/{profile}/sessions/delete"), json!({"ids": ids})).await?;
        Ok(reply["deleted"].as_u64().unwrap_or(0))
    }

    async fn post(&self, path: &str, body: Value) -> Result<Value, ApiError> {
        self.call(self.http.post(format!("{}/{path}", self.api_url)).json(&body).timeout(TIMEOUT)).await
    }

    async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, ApiError> {
        let unreachable = |error| ApiError::Unreachable(net::describe(error));
        let response = request.bearer_auth(self.token.expose()).send().await.map_err(unreachable)?;
        let status = response.status();
        if status.is_success() {
            return response.json().await.map_err(unreachable);
        }
        if status == reqwest::StatusCode::UNAUTHORIZED {
            return Err(ApiError::Refused(
                "admin.token has changed since the gateway started. Restart it. If the gateway has HERMES_ADMIN_TOKEN, set the same value here".into(),
            ));
        }
        let reply: Value = response.json().await.unwrap_or_default();
        Err(ApiError::Refused(
            reply["error"].as_str().map_or_else(|| format!("the gateway answered {status}"), Into::into),
        ))
    }
}

fn decode<T: DeserializeOwned>(reply: Value) -> Result<T, ApiError> {
    serde_json::from_value(reply).map_err(|error| ApiError::Refused(error.to_string()))
}
