//! One request to a model's server, and what kind of failure a refusal is.

use std::time::Duration;

use hermes_actors::ports::{ModelError, ModelErrorKind};
use reqwest::{Client, RequestBuilder};
use serde_json::Value;

use super::{Api, Endpoint, anthropic};
use crate::net;

const LIST_TIMEOUT: Duration = Duration::from_secs(10);
const OVERFLOW_SIGNS: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "context length",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "too many tokens",
    "maximum number of tokens",
    "request too large",
];
/// These come as 429, like a rate limit, but waiting does not cure them.
const NO_CREDIT_SIGNS: &[&str] =
    &["insufficient_quota", "credit_balance_exhausted", "spend_limit_exceeded", "usage_limit_exceeded"];
const TOOL_SIGNS: &[&str] = &["tool", "function call", "function_call", "function-call"];
const UNSUPPORTED_SIGNS: &[&str] = &["support", "requires", "not enabled", "not available"];
/// A server that knows no `tools` may not say which field it means.
const UNKNOWN_FIELD_SIGNS: &[&str] =
    &["unknown field", "unknown param", "unrecognized", "extra inputs", "extra fields"];

/// The name of the first model that the server offers.
pub async fn first_listed(endpoint: &Endpoint, client: &Client) -> Result<String, ModelError> {
    let request = client.get(format!("{}/models", endpoint.base_url)).timeout(LIST_TIMEOUT);
    let list = send(endpoint, request, false).await?;
    list["data"][0]["id"].as_str().map(Into::into).ok_or_else(|| ModelError::lasting("it lists no model"))
}

pub(super) async fn send(
    endpoint: &Endpoint,
    request: RequestBuilder,
    has_tools: bool,
) -> Result<Value, ModelError> {
    let unreached =
        |reason| ModelError::passing(format!("cannot reach {}: {reason}", host(&endpoint.base_url)));
    let response =
        authorized(endpoint, request).send().await.map_err(|error| unreached(net::describe(error)))?;
    let (status, retry_after) = (response.status(), net::retry_after(&response));
    let body = net::read_body(response).await.map_err(|reason| {
        ModelError::passing(format!("cannot read what {} answered: {reason}", host(&endpoint.base_url)))
    })?;
    let reply = match serde_json::from_slice(&body) {
        // Gemini wraps its errors in a list.
        Ok(Value::Array(list)) => list.into_iter().next().unwrap_or_default(),
        Ok(reply) => reply,
        Err(_) if status.is_success() => {
            return Err(ModelError::passing("the reply is not JSON. Is model.base_url right?"));
        }
        // A page of HTML says nothing that its status does not.
        Err(_) if body.trim_ascii_start().starts_with(b"<") || body.trim_ascii().is_empty() => Value::Null,
        Err(_) => String::from_utf8_lossy(&body).into(),
    };
    // OpenRouter reports a failure in mid-answer under 200.
    let error = [&reply["error"], &reply["choices"][0]["error"]].into_iter().find(|error| !error.is_null());
    let code = match error {
        None if status.is_success() => return Ok(reply),
        Some(error) if status.is_success() => error["code"].as_u64().unwrap_or(502),
        _ => status.as_u16().into(),
    };
    let error = error.unwrap_or(&reply);
    let words = [&error["message"], &error["detail"], error].into_iter().find_map(Value::as_str);
    let words = words.or(status.canonical_reason()).unwrap_or_default();
    let words = endpoint.secrets().fold(words.to_owned(), |words, secret| secret.mask_in(&words));
    Err(ModelError::new(
        kind(code, error, retry_after, has_tools),
        format!("HTTP {code}: {}", net::quoted(&words)),
    ))
}

fn authorized(endpoint: &Endpoint, request: RequestBuilder) -> RequestBuilder {
    let request = match (endpoint.api, &endpoint.key) {
        (Api::ChatCompletions, Some(key)) => request.bearer_auth(key.expose()),
        (Api::ChatCompletions, None) => request,
        (Api::Messages, key) => {
            let request = request.header("anthropic-version", anthropic::VERSION);
            key.iter().fold(request, |request, key| request.header("x-api-key", key.expose()))
        }
    };
    request.headers(endpoint.headers.map.clone())
}

/// Without a user name or password.
fn host(url: &str) -> &str {
    let authority = url.split('/').nth(2).unwrap_or_default();
    authority.rsplit('@').next().unwrap_or_default()
}

fn kind(code: u64, error: &Value, retry_after: Option<Duration>, has_tools: bool) -> ModelErrorKind {
    let whole = error.to_string().to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| whole.contains(sign));
    match code {
        _ if says(NO_CREDIT_SIGNS) => ModelErrorKind::Lasting,
        _ if code == 413 || says(OVERFLOW_SIGNS) => ModelErrorKind::Overflow,
        400 | 404 | 422 | 500 | 501 if has_tools && says(TOOL_SIGNS) => {
            ModelErrorKind::NoTools { ever: says(UNSUPPORTED_SIGNS) || says(UNKNOWN_FIELD_SIGNS) }
        }
        400 | 422 if has_tools && says(UNKNOWN_FIELD_SIGNS) => ModelErrorKind::NoTools { ever: true },
        408 | 409 | 425 | 429 | 500.. => ModelErrorKind::Passing { retry_after },
        _ => ModelErrorKind::Lasting,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn errors_are_sorted_by_what_would_cure_them() {
        let passing = ModelErrorKind::Passing { retry_after: None };
        let cases = [
            (429, json!({"code": "rate_limit_exceeded"}), passing),
            (429, json!({"type": "insufficient_quota"}), ModelErrorKind::Lasting),
            (400, json!({"code": "context_length_exceeded"}), ModelErrorKind::Overflow),
            (400, json!({"type": "exceed_context_size_error", "code": 400}), ModelErrorKind::Overflow),
            (
                400,
                json!({"message": "gemma3:1b does not support tools"}),
                ModelErrorKind::NoTools { ever: true },
            ),
            (
                404,
                json!({"message": "No endpoints found that support tool use."}),
                ModelErrorKind::NoTools { ever: true },
            ),
            (
                500,
                json!({"message": "tools param requires --jinja flag"}),
                ModelErrorKind::NoTools { ever: true },
            ),
            (400, json!({"code": "tool_use_failed"}), ModelErrorKind::NoTools { ever: false }),
            (401, json!({"code": "invalid_api_key"}), ModelErrorKind::Lasting),
            (402, json!({"code": 402}), ModelErrorKind::Lasting),
            (503, Value::Null, passing),
        ];
        for (code, error, expected) in cases {
            assert_eq!(kind(code, &error, None, true), expected, "{code} {error}");
        }
    }
}
