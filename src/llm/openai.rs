//! Builds requests and reads replies for OpenAI's chat completions API.

use hermes_actors::model::agent::history::Role;
use hermes_actors::model::agent::tool::{Round, ToolCall, ToolSpec};
use hermes_actors::model::agent::usage::Tokens;
use hermes_actors::ports::ModelRequest;
use serde_json::{Value, json};

use super::reply::{ModelReply, StopReason, arguments_of, count, text_of};
use super::{ApiDialect, Endpoint, ModelApi, Quirks, pictures, stream};

pub(super) const DIALECT: ApiDialect = ApiDialect {
    name: "chat_completions",
    path: "/chat/completions",
    body,
    reply,
    assemble: stream::chat_completion,
};
/// DeepSeek, OpenRouter and Ollama need these fields sent back with the tool calls that they came with.
const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning_details", "reasoning"];
/// Gemini needs this field sent back in each call.
const CALL_FIELD: &str = "extra_content";
/// Google's stand-in for the signature of a call that Gemini did not make.
const NO_THOUGHT_SIGNATURE: &str = "skip_thought_signature_validator";

fn body(endpoint: &Endpoint, request: &ModelRequest, quirks: &Quirks) -> Value {
    // Many chat templates take one system message only.
    let (system, turns): (Vec<_>, Vec<_>) = request.messages.iter().partition(|it| it.role == Role::System);
    let system = system.iter().map(|it| it.text.as_str()).collect::<Vec<_>>().join(" ");
    let mut messages = Vec::new();
    if !system.is_empty() {
        messages.push(json!({"role": "system", "content": system}));
    }
    messages.extend(turns.iter().map(|it| json!({"role": it.role.word(), "content": it.text})));
    pictures::add_to_last(&mut messages, request.pictures, ModelApi::ChatCompletions);
    messages.extend(request.rounds.iter().flat_map(|round| exchange(round, quirks)));
    if quirks.needs_reasoning_content {
        let lacks_it = |turn: &&mut Value| turn["reasoning_content"].as_str().is_none_or(str::is_empty);
        for turn in messages.iter_mut().filter(|turn| turn["role"] == "assistant").filter(lacks_it) {
            // DeepSeek refuses an empty text too.
            turn["reasoning_content"] = " ".into();
        }
    }
    // `json!` would copy the messages.
    let mut body = json!({"model": endpoint.model});
    body["messages"] = messages.into();
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(tool).collect();
        if !request.may_call {
            body["tool_choice"] = "none".into();
        }
    }
    if let Some(limit) = endpoint.max_tokens {
        let field = if quirks.needs_max_completion_tokens { "max_completion_tokens" } else { "max_tokens" };
        body[field] = limit.into();
    }
    body
}

fn tool(ToolSpec { name, description, parameters, .. }: &ToolSpec) -> Value {
    json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}})
}

fn exchange(round: &Round, quirks: &Quirks) -> Vec<Value> {
    let reasoning = &round.reasoning;
    let call = |(index, call): (usize, &ToolCall)| {
        // Servers parse the arguments again, so invalid JSON from the model must not be sent back.
        let arguments = Value::from(call.parsed_arguments().unwrap_or_default()).to_string();
        let mut shown = json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}});
        // Of several calls in one reply, Gemini signs only the first.
        if quirks.needs_thought_signature && index == 0 {
            shown[CALL_FIELD] = json!({"google": {"thought_signature": NO_THOUGHT_SIGNATURE}});
        }
        copy_field(&reasoning[CALL_FIELD][index], &mut shown, CALL_FIELD);
        shown
    };
    let calls: Value = round.calls.iter().enumerate().map(call).collect();
    let mut assistant_turn = json!({"role": "assistant", "content": round.text, "tool_calls": calls});
    for field in REASONING_FIELDS {
        copy_field(&reasoning[field], &mut assistant_turn, field);
    }
    let results = round.calls.iter().zip(&round.results);
    let results = results
        .map(|(call, result)| json!({"role": "tool", "tool_call_id": call.id, "content": result.shown()}));
    [assistant_turn].into_iter().chain(results).collect()
}

fn copy_field(value: &Value, into: &mut Value, field: &str) {
    if !value.is_null() {
        into[field] = value.clone();
    }
}

fn reply(reply: &Value) -> ModelReply {
    let choice = &reply["choices"][0];
    let usage = &reply["usage"];
    let message = &choice["message"];
    let text = text_of(&message["content"]);
    let calls = message["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
    let mut reasoning = Value::Null;
    if !calls.is_empty() {
        reasoning[CALL_FIELD] = calls.iter().map(|call| call[CALL_FIELD].clone()).collect();
        for field in REASONING_FIELDS {
            copy_field(&message[field], &mut reasoning, field);
        }
        // OpenRouter gives the same reasoning twice, and only the details are signed.
        if reasoning["reasoning_details"].is_array() {
            reasoning["reasoning"] = Value::Null;
        }
    }
    let call = |call: &Value| ToolCall {
        id: call["id"].as_str().unwrap_or_default().into(),
        name: call["function"]["name"].as_str().unwrap_or_default().into(),
        arguments: arguments_of(&call["function"]["arguments"]),
    };
    let is_blank = text.trim().is_empty() && calls.is_empty();
    let refusal = message["refusal"].as_str();
    ModelReply {
        stop: match choice["finish_reason"].as_str().unwrap_or_default() {
            "error" => StopReason::Failed,
            _ if is_blank && refusal.is_some() => StopReason::Refused(refusal.map(Into::into)),
            "content_filter" if is_blank => StopReason::Refused(None),
            "length" | "content_filter" => StopReason::CutOff,
            _ => StopReason::Finished,
        },
        text,
        calls: calls.iter().map(call).collect(),
        reasoning,
        tokens: Tokens {
            input: count(usage, &["prompt_tokens"]),
            output: count(usage, &["completion_tokens"]),
        },
    }
}
