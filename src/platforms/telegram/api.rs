//! One call to the Bot API, and what its failure says about whether it took effect.

use std::time::Duration;

use hermes_actors::model::secret::{Scrubber, Secret};
use reqwest::Client;
use serde_json::Value;

use crate::net;

pub(super) struct Api {
    pub client: Client,
    /// The token is appended to it directly.
    pub base_url: String,
    pub token: Secret,
}

/// No reason holds the token.
#[derive(Debug)]
pub(super) enum Failure {
    /// It had no effect, and may work later.
    Unreached { reason: String, retry_after: Option<Duration> },
    /// It may have taken effect.
    Unconfirmed(String),
    /// Telegram itself said no.
    Refused { code: u16, reason: String, moved_to: Option<i64> },
}

impl Failure {
    pub fn reason(&self) -> &str {
        match self {
            Self::Unreached { reason, .. } | Self::Unconfirmed(reason) | Self::Refused { reason, .. } => {
                reason
            }
        }
    }
}

impl Api {
    pub async fn call(&self, method: &str, request: &Value, timeout: Duration) -> Result<Value, Failure> {
        let url = format!("{}{}/{method}", self.base_url, self.token.expose());
        let response = match self.client.post(url).json(request).timeout(timeout).send().await {
            Ok(response) => response,
            Err(error) if error.is_connect() || error.is_builder() => {
                let reason = format!("cannot connect to Telegram: {}", self.masked(&net::describe(error)));
                return Err(Failure::Unreached { reason, retry_after: None });
            }
            Err(error) => return Err(Failure::Unconfirmed(self.masked(&net::describe(error)))),
        };
        let (status, retry_after) = (response.status(), net::retry_after(&response));
        let body = net::read_body(response).await;
        let mut reply: Value =
            body.ok().and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or_default();
        let code = match (reply["ok"].as_bool(), status.is_success()) {
            (Some(true), true) => return Ok(reply["result"].take()),
            (None, true) => return Err(Failure::Unconfirmed("Telegram's reply could not be read".into())),
            _ => {
                reply["error_code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(status.as_u16())
            }
        };
        // With no description the answer is a proxy's, and says nothing about the message.
        let Some(description) = reply["description"].as_str() else {
            return Err(Failure::Unreached {
                reason: format!("HTTP {status} on the way to Telegram"),
                retry_after,
            });
        };
        let (reason, parameters) = (format!("{code} {}", self.masked(description)), &reply["parameters"]);
        Err(match code {
            408 | 429 | 500.. => {
                let asked =
                    parameters["retry_after"].as_f64().and_then(|s| Duration::try_from_secs_f64(s).ok());
                Failure::Unreached { reason, retry_after: asked.or(retry_after) }
            }
            _ => Failure::Refused { code, reason, moved_to: parameters["migrate_to_chat_id"].as_i64() },
        })
    }

    /// The part after the colon is the secret one, however the colon is encoded.
    fn masked(&self, words: &str) -> String {
        let key = self.token.expose().split_once(':').map(|(_, key)| Secret::new(key));
        let words = self.token.mask_in(words);
        net::quoted(&Scrubber::new(&key).text(&words))
    }
}
