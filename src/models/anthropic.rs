//! Anthropic's Messages API.

use hermes_actors::model::history::Role;
use hermes_actors::model::tool::{Round, ToolCall, ToolSpec};
use hermes_actors::model::usage::Tokens;
use hermes_actors::ports::Request;
use serde_json::{Value, json};

use super::reply::{Reply, Stop, count, text_of};
use super::{Dialect, Endpoint};

pub(super) const DIALECT: Dialect = Dialect { name: "anthropic_messages", path: "/messages", body, reply };
pub(super) const VERSION: &str = "2023-06-01";
/// The API needs a limit, and every model allows this one.
const DEFAULT_MAX_TOKENS: usize = 4096;
const INPUT_COUNTS: [&str; 3] = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];

fn body(endpoint: &Endpoint, request: &Request) -> Value {
    let (system, turns): (Vec<_>, Vec<_>) = request.messages.iter().partition(|it| it.role == Role::System);
    let mut system: Vec<_> = system.iter().map(|it| text(&it.text)).collect();
    let mut messages: Vec<_> = turns.iter().map(|it| (it.role.word(), vec![text(&it.text)])).collect();
    let last_answer = messages.len().checked_sub(2);
    messages.extend(
        request.rounds.iter().enumerate().flat_map(|(number, round)| exchange(number, round, endpoint)),
    );

    // The cache keeps only what is marked: here, each start that a later request will have too.
    let last_results = (!request.rounds.is_empty()).then(|| messages.len() - 1);
    for index in last_answer.into_iter().chain(last_results) {
        mark_for_cache(messages[index].1.last_mut());
    }
    mark_for_cache(system.first_mut());

    let messages: Value =
        messages.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect();
    let max_tokens = endpoint.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
    let mut body = json!({"model": endpoint.model, "max_tokens": max_tokens, "messages": messages});
    if !system.is_empty() {
        body["system"] = system.into();
    }
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(tool).collect();
        if !request.may_call {
            body["tool_choice"] = json!({"type": "none"});
        }
    }
    body
}

/// A blank block is refused.
fn text(text: &str) -> Value {
    json!({"type": "text", "text": if text.trim().is_empty() { "…" } else { text }})
}

fn mark_for_cache(block: Option<&mut Value>) {
    block.into_iter().for_each(|block| block["cache_control"] = json!({"type": "ephemeral"}));
}

fn tool(ToolSpec { name, description, parameters, .. }: &ToolSpec) -> Value {
    json!({"name": name, "description": description, "input_schema": parameters})
}

fn exchange(number: usize, round: &Round, endpoint: &Endpoint) -> [(&'static str, Vec<Value>); 2] {
    let is_own = round.model == endpoint.name();
    // Another API's ids may hold characters that this one refuses.
    let id = |index: usize, call: &ToolCall| {
        if is_own { call.id.clone() } else { format!("call_{number}_{index}") }
    };
    let thinking = round.reasoning.as_array().filter(|_| is_own).into_iter().flatten().cloned();
    let said = Some(text(&round.text)).filter(|_| !round.text.is_empty());
    let calls = round.calls.iter().enumerate().map(|(index, call)| {
        let input = call.parsed_arguments().unwrap_or_default();
        json!({"type": "tool_use", "id": id(index, call), "name": call.name, "input": input})
    });
    let results = round.calls.iter().zip(&round.results).enumerate().map(|(index, (call, result))| {
        json!({"type": "tool_result", "tool_use_id": id(index, call), "content": result.shown(), "is_error": result.is_error})
    });
    [("assistant", thinking.chain(said).chain(calls).collect()), ("user", results.collect())]
}

fn reply(reply: &Value) -> Reply {
    let blocks = |kinds: &'static [&str]| {
        reply["content"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(move |block| kinds.iter().any(|kind| block["type"] == *kind))
    };
    let call = |block: &Value| ToolCall {
        id: block["id"].as_str().unwrap_or_default().into(),
        name: block["name"].as_str().unwrap_or_default().into(),
        arguments: block["input"].to_string(),
    };
    let text = text_of(&reply["content"]);
    Reply {
        stop: match reply["stop_reason"].as_str().unwrap_or_default() {
            "max_tokens" | "model_context_window_exceeded" => Stop::CutOff,
            "refusal" => Stop::Refused(Some(text.clone()).filter(|text| !text.trim().is_empty())),
            // What it has said so far is no answer yet.
            "pause_turn" => Stop::Failed,
            _ => Stop::Finished,
        },
        text,
        calls: blocks(&["tool_use"]).map(call).collect(),
        reasoning: blocks(&["thinking", "redacted_thinking"]).cloned().collect(),
        tokens: Tokens {
            input: count(&reply["usage"], &INPUT_COUNTS),
            output: count(&reply["usage"], &["output_tokens"]),
        },
    }
}
