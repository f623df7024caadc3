//! Decides which reasoning is sent back to a model with its earlier tool calls.
//!
//! Claude signs each thinking block together with the system prompt, the tools and the messages before it, and
//! refuses the block once any of those has changed. Blocks may be left out from the first one on, but not from
//! the middle. So each round's reasoning is stored with a digest of what came before it.

use hermes_actors::model::agent::tool::{Round, ToolCall};
use hermes_actors::model::hash::sha256_hex;
use hermes_actors::ports::ModelRequest;
use serde_json::{Value, json};

use super::failure::CallFailure;
use super::quirks::Quirks;
use super::{Endpoint, ModelApi};

/// The key in a round's reasoning for the digest of the request that the round answered.
const DIGEST: &str = "request_digest";
/// The key in a round's reasoning that is true if the server had refused the reasoning of the earlier rounds.
const STARTS_OVER: &str = "starts_over";
const DIGEST_BYTES: usize = 8;
/// The longest call id that OpenAI accepts.
const MAX_CALL_ID_BYTES: usize = 64;
const REFUSAL_PHRASES: &[&str] =
    &["signature", "different conversation", "encrypted", "thinking", "reasoning"];

pub(super) struct CarriedReasoning {
    /// The request's rounds, with any reasoning that may not be sent removed.
    pub rounds: Vec<Round>,
    /// `None` if the model signs nothing.
    digest: Option<String>,
    starts_over: bool,
}

impl CarriedReasoning {
    /// `sends_reasoning` is false once the server has refused the reasoning.
    pub fn of(request: &ModelRequest, endpoint: &Endpoint, quirks: &Quirks, sends_reasoning: bool) -> Self {
        let is_signed = match endpoint.api {
            // Other vendors that offer this API sign nothing, and some require the thinking blocks.
            ModelApi::Messages => !quirks.needs_reasoning_content,
            ModelApi::ChatCompletions | ModelApi::Responses => {
                endpoint.model.to_lowercase().contains("claude")
            }
        };
        let mut digest = is_signed.then(|| digest_of_opening(request));
        let mut first_sent = if sends_reasoning { 0 } else { request.rounds.len() };
        for (index, round) in request.rounds.iter().enumerate() {
            if round.model == endpoint.name() {
                if digest.as_ref().is_some_and(|digest| round.reasoning[DIGEST] != *digest) {
                    first_sent = first_sent.max(index + 1);
                } else if round.reasoning[STARTS_OVER] == true {
                    first_sent = first_sent.max(index);
                }
            }
            digest = digest.map(|before| digest_after(&before, round));
        }
        let mut rounds = request.rounds.to_vec();
        for (index, round) in rounds.iter_mut().enumerate() {
            if index < first_sent || round.model != endpoint.name() {
                round.reasoning = Value::Null;
            }
        }
        Self { rounds, digest, starts_over: !sends_reasoning }
    }

    /// Records in a reply's reasoning which request it answered, so that later requests can tell whether to
    /// send it.
    pub fn stamp(&self, reasoning: &mut Value) {
        if let Some(fields) = reasoning.as_object_mut() {
            fields.insert(DIGEST.into(), self.digest.clone().into());
            fields.insert(STARTS_OVER.into(), self.starts_over.into());
        }
    }

    pub fn is_refused_by(&self, failure: &CallFailure) -> bool {
        let has_any = self.rounds.iter().any(|round| !round.reasoning.is_null());
        has_any && !failure.is_overflow() && failure.mentions(REFUSAL_PHRASES)
    }
}

/// Returns the id under which a call is sent back. An id from another API is replaced, since it may hold
/// characters that this one refuses.
pub(super) fn call_id(endpoint: &Endpoint, round: &Round, round_number: usize, index: usize) -> String {
    let is_usable = |call: &&ToolCall| {
        let is_plain = call.id.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
        round.model == endpoint.name() && is_plain && call.id.len() <= MAX_CALL_ID_BYTES
    };
    let own = round.calls.get(index).filter(is_usable);
    own.map_or_else(|| format!("call_{round_number}_{index}"), |call| call.id.clone())
}

/// Returns a round's text, calls and reasoning in the order in which the model wrote them. `layout` is the
/// original reply with a placeholder for each text and call. A placeholder is filled by the next item of the
/// same `type`, and keeps its other fields.
pub(super) fn in_order(
    layout: &Value,
    reasoning_types: &[&str],
    text: Option<Value>,
    calls: Vec<Value>,
) -> Vec<Value> {
    let mut unplaced: Vec<_> = text.into_iter().chain(calls).collect();
    let mut placed = Vec::new();
    for part in layout.as_array().into_iter().flatten() {
        if reasoning_types.iter().any(|kind| part["type"] == *kind) {
            placed.push(part.clone());
        } else if let Some(index) = unplaced.iter().position(|it| it["type"] == part["type"]) {
            let mut filled = unplaced.remove(index);
            for (key, value) in part.as_object().into_iter().flatten() {
                filled[key] = value.clone();
            }
            placed.push(filled);
        }
    }
    placed.into_iter().chain(unplaced).collect()
}

fn digest_of_opening(request: &ModelRequest) -> String {
    let tools = request.tools.iter().map(|it| json!([it.name, it.description, it.parameters]));
    let messages = request.messages.iter().map(|it| json!([it.role.word(), it.text]));
    sha256_hex(DIGEST_BYTES, tools.chain(messages).map(|part| part.to_string()))
}

fn digest_after(before: &str, round: &Round) -> String {
    sha256_hex(DIGEST_BYTES, [json!([before, round.text, round.calls, round.results]).to_string()])
}
