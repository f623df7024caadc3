//! Language models, and the settings that choose one. Each API is a dialect of one request and one reply.

mod anthropic;
mod call;
mod openai;
mod providers;
mod reasoning;
mod reply;
mod settings;

use futures_util::future::LocalBoxFuture;
use hermes_actors::ports::{Completion, Model, ModelError, Request};
use reqwest::Client;
use serde_json::Value;

pub use self::call::first_listed;
use self::reply::Reply;
pub use self::settings::{Endpoint, chosen, fallbacks, named_secrets, primary};
use crate::net::{Clients, NoClient};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    ChatCompletions,
    Messages,
}

struct Dialect {
    /// As `api_mode` spells it.
    name: &'static str,
    path: &'static str,
    body: fn(&Endpoint, &Request) -> Value,
    reply: fn(&Value) -> Reply,
}

impl Api {
    fn dialect(self) -> &'static Dialect {
        match self {
            Self::ChatCompletions => &openai::DIALECT,
            Self::Messages => &anthropic::DIALECT,
        }
    }

    pub fn name(self) -> &'static str {
        self.dialect().name
    }
}

pub struct Remote {
    endpoint: Endpoint,
    client: Client,
}

impl Remote {
    pub fn open(endpoint: Endpoint, clients: &Clients) -> Result<Self, NoClient> {
        Ok(Self { client: clients.get(&endpoint.path)?, endpoint })
    }
}

impl Model for Remote {
    fn name(&self) -> &str {
        self.endpoint.name()
    }

    fn context_tokens(&self) -> usize {
        self.endpoint.context_tokens
    }

    fn complete<'a>(&'a self, request: &Request) -> LocalBoxFuture<'a, Result<Completion, ModelError>> {
        let (endpoint, dialect) = (&self.endpoint, self.endpoint.api.dialect());
        let mut body = (dialect.body)(endpoint, request);
        endpoint.extra_body.iter().for_each(|(key, value)| body[key] = value.clone());
        let post = self.client.post(format!("{}{}", endpoint.base_url, dialect.path)).json(&body);
        let (has_tools, round) = (!request.tools.is_empty(), request.rounds.len());
        Box::pin(async move { (dialect.reply)(&call::send(endpoint, post, has_tools).await?).judged(round) })
    }
}
