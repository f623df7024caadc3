//! Reads the `errcode` with which DingTalk and WeCom report an error under HTTP 200.

use std::time::Duration;

use reqwest::Method;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::rest::{Failure, Reply, Rest};

/// Both services answer with this code while they are overloaded.
const BUSY: i64 = -1;

/// What an error code means for the message.
pub enum Meaning {
    /// A limit was reached. The text says which.
    Wait(Duration, &'static str),
    /// The message can be sent once the operator has followed this advice.
    NeedsFix(&'static str),
    Refused,
}

/// Returns the body if its `errcode` is 0. `meaning_of` gets any other code, with the service's `errmsg`.
pub fn check(rest: &Rest, body: Value, meaning_of: fn(i64, &str) -> Meaning) -> Result<Value, Failure> {
    let Some(code) = body["errcode"].as_i64() else {
        return Err(Failure::Unconfirmed(format!("{}'s reply could not be read", rest.service)));
    };
    let words = body["errmsg"].as_str().unwrap_or_default();
    let reason = format!("error {code}: {}", rest.masked(words));
    match code {
        0 => Ok(body),
        BUSY => Err(Failure::transient(reason)),
        _ => Err(match meaning_of(code, words) {
            Meaning::Wait(wait, limit) => {
                Failure::Unreached { reason: format!("{reason}. {limit}"), retry_after: Some(wait) }
            }
            Meaning::NeedsFix(advice) => refusal(format!("{reason}. {advice}")).about_credentials(),
            Meaning::Refused => refusal(reason),
        }),
    }
}

/// Makes a refusal that came with no HTTP status of its own.
pub fn refusal(reason: impl Into<String>) -> Failure {
    let reply = Reply { method: Method::POST, status: 400, headers: HeaderMap::new(), body: Value::Null };
    Failure::Refused { reason: reason.into(), reply: reply.into() }
}
