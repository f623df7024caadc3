//! OpenAI's chat completions, as plain requests.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use hermes_actors::model::history::ModelMessage;
use hermes_actors::ports::{Completion, Model, ModelError, ModelErrorKind};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::Endpoint;
use super::reasoning::without_reasoning;
use crate::net;

const LIST_TIMEOUT: Duration = Duration::from_secs(10);
const OVERFLOW_SIGNS: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "context length",
    "context size",
    "context window",
    "prompt is too long",
    "too many tokens",
    "maximum number of tokens",
    "request too large",
];
/// These come as 429, like a rate limit, but waiting does not cure them.
const NO_CREDIT_SIGNS: &[&str] =
    &["insufficient_quota", "credit_balance_exhausted", "spend_limit_exceeded", "usage_limit_exceeded"];

pub struct ChatCompletions {
    pub endpoint: Endpoint,
    pub client: Client,
}

impl Model for ChatCompletions {
    fn name(&self) -> &str {
        if self.endpoint.model.is_empty() { self.endpoint.provider } else { &self.endpoint.model }
    }

    fn context_tokens(&self) -> usize {
        self.endpoint.context_tokens
    }

    fn complete<'a>(
        &'a self,
        messages: &'a [ModelMessage],
    ) -> LocalBoxFuture<'a, Result<Completion, ModelError>> {
        let messages: Vec<_> =
            messages.iter().map(|it| json!({"role": it.role.word(), "content": it.text})).collect();
        let mut body = json!({"model": self.endpoint.model, "messages": messages});
        if let Some(limit) = self.endpoint.max_tokens {
            // OpenAI's reasoning models refuse the old name, and Ollama ignores the new one.
            let is_openai =
                self.endpoint.provider == "openai-api" || self.endpoint.base_url.contains("//api.openai.com");
            body[if is_openai { "max_completion_tokens" } else { "max_tokens" }] = limit.into();
        }
        let request = self.client.post(format!("{}/chat/completions", self.endpoint.base_url)).json(&body);
        Box::pin(async {
            let reply = call(&self.endpoint, request).await?;
            let count = |name| reply["usage"][name].as_u64().and_then(|it| it.try_into().ok()).unwrap_or(0);
            let text = answer(&reply["choices"][0])?;
            Ok(Completion {
                text,
                input_tokens: count("prompt_tokens"),
                output_tokens: count("completion_tokens"),
            })
        })
    }
}

/// The name of the first model that the server offers.
pub async fn first_listed(endpoint: &Endpoint, client: &Client) -> Result<String, ModelError> {
    let request = client.get(format!("{}/models", endpoint.base_url)).timeout(LIST_TIMEOUT);
    let list = call(endpoint, request).await?;
    list["data"][0]["id"].as_str().map(Into::into).ok_or_else(|| ModelError::lasting("it lists no model"))
}

async fn call(endpoint: &Endpoint, mut request: RequestBuilder) -> Result<Value, ModelError> {
    if let Some(key) = &endpoint.key {
        request = request.bearer_auth(key.expose());
    }
    let unreached =
        |reason| ModelError::passing(format!("cannot reach {}: {reason}", host(&endpoint.base_url)));
    let response = request.send().await.map_err(|error| unreached(net::describe(error)))?;
    let (status, retry_after) = (response.status(), net::retry_after(&response));
    let body = net::read_body(response).await.map_err(unreached)?;
    let reply = match serde_json::from_slice(&body) {
        // Gemini wraps its errors in a list.
        Ok(Value::Array(list)) => list.into_iter().next().unwrap_or_default(),
        Ok(reply) => reply,
        Err(_) if status.is_success() => {
            return Err(ModelError::passing("the reply is not JSON. Is model.base_url right?"));
        }
        Err(_) => Value::Null,
    };
    // OpenRouter reports a failure in mid-answer under 200.
    let error = [&reply["error"], &reply["choices"][0]["error"]].into_iter().find(|error| !error.is_null());
    let code = match error {
        None if status.is_success() => return Ok(reply),
        Some(error) if status.is_success() => error["code"].as_u64().unwrap_or(502),
        _ => status.as_u16().into(),
    };
    let error = error.unwrap_or(&reply);
    let words = [&error["message"], &error["detail"], error]
        .into_iter()
        .find_map(Value::as_str)
        .or(status.canonical_reason());
    let words = words.unwrap_or_default();
    let words = endpoint.key.as_ref().map_or_else(|| words.into(), |key| key.mask_in(words));
    Err(ModelError {
        kind: kind(code, error, retry_after),
        reason: format!("HTTP {code}: {}", net::quoted(&words)),
    })
}

/// Without a user name or password.
fn host(url: &str) -> &str {
    let authority = url.split('/').nth(2).unwrap_or_default();
    authority.rsplit('@').next().unwrap_or_default()
}

fn kind(code: u64, error: &Value, retry_after: Option<Duration>) -> ModelErrorKind {
    let whole = error.to_string().to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| whole.contains(sign));
    match code {
        _ if says(NO_CREDIT_SIGNS) => ModelErrorKind::Lasting,
        _ if code == 413 || says(OVERFLOW_SIGNS) => ModelErrorKind::Overflow,
        408 | 409 | 425 | 429 | 500.. => ModelErrorKind::Passing { retry_after },
        _ => ModelErrorKind::Lasting,
    }
}

fn answer(choice: &Value) -> Result<String, ModelError> {
    let message = &choice["message"];
    let content: String = match &message["content"] {
        Value::Array(parts) => parts
            .iter()
            .filter(|part| part["type"] == "text")
            .filter_map(|part| part["text"].as_str())
            .collect(),
        other => other.as_str().unwrap_or_default().into(),
    };
    match (&*without_reasoning(&content), choice["finish_reason"].as_str().unwrap_or_default()) {
        (_, "error") => Err(ModelError::passing("it failed in mid-answer")),
        ("", _) if let Some(refusal) = message["refusal"].as_str() => {
            Err(ModelError::lasting(format!("it refused: {}", net::quoted(refusal))))
        }
        ("", "content_filter") => Err(ModelError::lasting("its content filter blocked the answer")),
        ("", "length") => {
            Err(ModelError::lasting("it used up its tokens before answering; raise model.max_tokens"))
        }
        ("", _) => Err(ModelError::passing("its answer was empty")),
        (text, "length") => Ok(format!("{text} […]")),
        (text, _) => Ok(text.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_sorted_by_what_would_cure_them() {
        let passing = ModelErrorKind::Passing { retry_after: None };
        let cases = [
            (429, json!({"code": "rate_limit_exceeded"}), passing),
            (429, json!({"type": "insufficient_quota"}), ModelErrorKind::Lasting),
            (400, json!({"code": "context_length_exceeded"}), ModelErrorKind::Overflow),
            (400, json!({"type": "exceed_context_size_error", "code": 400}), ModelErrorKind::Overflow),
            (401, json!({"code": "invalid_api_key"}), ModelErrorKind::Lasting),
            (402, json!({"code": 402}), ModelErrorKind::Lasting),
            (503, Value::Null, passing),
        ];
        for (code, error, expected) in cases {
            assert_eq!(kind(code, &error, None), expected, "{code} {error}");
        }
    }
}
