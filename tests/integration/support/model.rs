//! A chat model behind both APIs. It refuses what their real servers refuse, and answers `seen-X` to the
//! last `ask-X`.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::server::{Call, Fault, Reply, serve};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    ChatCompletions,
    Messages,
}

/// A reply, in no API's words.
#[derive(Clone, Default)]
pub struct Said {
    pub text: String,
    /// Names and arguments.
    pub calls: Vec<(String, Value)>,
    pub is_cut_off: bool,
    pub is_refusal: bool,
}

#[derive(Default)]
pub struct Model {
    pub fault: Fault,
    requests: Mutex<Vec<Value>>,
}

impl Model {
    /// With its address.
    pub fn start() -> (Arc<Self>, String) {
        let model = Arc::new(Self::default());
        (model.clone(), serve(move |call| model.handle(call)))
    }

    pub fn calls(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    /// Each with its headers under `headers`.
    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }

    pub fn last(&self) -> Value {
        self.requests().pop().unwrap()
    }

    /// Every turn of the last request whose question ended in `ask-<mark>`, each under its role.
    #[track_caller]
    pub fn shown_for(&self, mark: &str) -> String {
        let request =
            self.requests().into_iter().rfind(|request| asked(request) == mark).expect("no such request");
        let turn = |it: &Value| format!("<{}>\n{}\n", it["role"].as_str().unwrap(), text_of(&it["content"]));
        turns(&request).iter().map(turn).collect()
    }

    /// From now on each run makes these calls, one after the other, and then answers as usual.
    pub fn uses(&self, calls: &[(&str, Value)]) {
        let calls: Vec<_> =
            calls.iter().map(|(name, arguments)| Said::call(name, arguments.clone())).collect();
        self.fault
            .set(move |request| calls.get(results_in(request).len()).map(|said| said.to(Api::of(request))));
    }

    fn handle(&self, Call { path, headers, body: mut request, .. }: Call) -> Reply {
        let checked = match path.as_str() {
            "/v1/models" => return Reply::Json(200, json!({"data": [{"id": "stand-in"}]})),
            "/v1/chat/completions" => check_completions(&request),
            "/v1/messages" if headers.contains_key("anthropic-version") => check_messages(&request),
            _ => Err("no such path"),
        };
        if let Err(why) = checked {
            return Reply::model_error(401, &format!("the stand-in refuses this request: {why}"));
        }
        request["headers"] = json!(headers);
        self.requests.lock().unwrap().push(request.clone());
        let answer = || Said::text(&format!("seen-{}", asked(&request))).to(Api::of(&request));
        self.fault.decide(&request).unwrap_or_else(answer)
    }
}

fn turns(request: &Value) -> &[Value] {
    request["messages"].as_array().unwrap()
}

fn blocks<'v>(turn: &'v Value, kind: &'v str) -> impl Iterator<Item = &'v Value> {
    turn["content"].as_array().into_iter().flatten().filter(move |block| block["type"] == kind)
}

fn text_of(content: &Value) -> String {
    let texts = content.as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(texts).collect()
}

/// The results of the tools that a request's run has called.
pub fn results_in(request: &Value) -> Vec<String> {
    let of_turn = |turn| blocks(turn, "tool_result").chain(Some(turn).filter(|turn| turn["role"] == "tool"));
    turns(request).iter().flat_map(of_turn).map(|result| text_of(&result["content"])).collect()
}

fn asked(request: &Value) -> String {
    let mut of_user =
        turns(request).iter().filter(|turn| turn["role"] == "user").map(|turn| text_of(&turn["content"]));
    let last = of_user.rfind(|text| !text.is_empty()).unwrap();
    let after = last.rsplit_once("ask-").map_or("nothing", |(_, after)| after);
    after.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap().into()
}

fn ensure(holds: bool, rule: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(rule)
}

fn check_completions(request: &Value) -> Result<(), &'static str> {
    let (mut last_role, mut unanswered) = ("assistant", Vec::new());
    for turn in turns(request).iter().skip(usize::from(request["messages"][0]["role"] == "system")) {
        let role = turn["role"].as_str().unwrap();
        if role == "tool" {
            ensure(
                !unanswered.is_empty() && unanswered.remove(0) == &turn["tool_call_id"],
                "a result follows its call",
            )?;
        } else {
            ensure(unanswered.is_empty(), "every call has a result")?;
            ensure(role == if last_role == "assistant" { "user" } else { "assistant" }, "roles alternate")?;
        }
        for call in turn["tool_calls"].as_array().into_iter().flatten() {
            let arguments = serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap());
            ensure(arguments.is_ok() && call["id"] != "", "a call has an id and JSON arguments")?;
            unanswered.push(&call["id"]);
        }
        last_role = role;
    }
    ensure(last_role != "assistant" && unanswered.is_empty(), "the last turn is the user's or a tool's")
}

fn check_messages(request: &Value) -> Result<(), &'static str> {
    let turns = turns(request);
    ensure(
        request["max_tokens"].is_u64() && turns.len() % 2 == 1,
        "max_tokens is set, and the user speaks last",
    )?;
    ensure(request.to_string().matches("cache_control").count() <= 4, "at most four blocks are marked")?;
    for (n, turn) in turns.iter().enumerate() {
        ensure(turn["role"] == ["user", "assistant"][n % 2], "roles alternate")?;
        ensure(blocks(turn, "text").all(|block| block["text"] != ""), "no text is empty")?;
        let calls: Vec<_> = blocks(turn, "tool_use").collect();
        let results = turns.get(n + 1).into_iter().flat_map(|next| blocks(next, "tool_result"));
        ensure(
            calls.iter().map(|it| &it["id"]).eq(results.map(|it| &it["tool_use_id"])),
            "results follow their calls",
        )?;
        ensure(
            calls.iter().all(|call| call["input"].is_object() && request["tools"].is_array()),
            "calls fit the tools",
        )?;
    }
    Ok(())
}

impl Api {
    pub fn of(request: &Value) -> Self {
        if request["headers"]["anthropic-version"].is_null() { Self::ChatCompletions } else { Self::Messages }
    }

    /// For `api_mode`.
    pub fn mode(self) -> &'static str {
        if self == Self::Messages { "anthropic_messages" } else { "chat_completions" }
    }

    pub fn tools_in(self, request: &Value) -> Vec<String> {
        let pointer = if self == Self::Messages { "/name" } else { "/function/name" };
        let tools = request["tools"].as_array().into_iter().flatten();
        tools.map(|tool| tool.pointer(pointer).unwrap().as_str().unwrap().into()).collect()
    }
}

impl Said {
    pub fn text(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Under a status line, as models write them. A text as `arguments` is sent as it is.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self { calls: vec![(name.into(), arguments)], ..Self::text("Let me look.") }
    }

    /// It costs 10 tokens in and 2 out.
    pub fn to(&self, api: Api) -> Reply {
        let stop = |words: [&'static str; 4]| match self {
            Self { is_refusal: true, .. } => words[0],
            Self { is_cut_off: true, .. } => words[1],
            _ => words[2 + usize::from(self.calls.is_empty())],
        };
        let calls = self.calls.iter().enumerate();
        Reply::Json(
            200,
            match api {
                Api::ChatCompletions => {
                    let calls = calls.map(|(n, (name, arguments))| {
                    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), Into::into);
                    json!({"id": format!("c{n}"), "type": "function", "function": {"name": name, "arguments": arguments}})
                });
                    let message = json!({"content": self.text, "tool_calls": calls.collect::<Value>(), "reasoning_content": "hm"});
                    let choice = json!({"message": message, "finish_reason": stop(["content_filter", "length", "tool_calls", "stop"])});
                    json!({"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 2}})
                }
                Api::Messages => {
                    let said = [
                        json!({"type": "thinking", "thinking": "hm", "signature": "s"}),
                        json!({"type": "text", "text": self.text}),
                    ];
                    let calls = calls.map(|(n, (name, input))| json!({"type": "tool_use", "id": format!("toolu_{n}"), "name": name, "input": input}));
                    json!({
                        "content": said.into_iter().chain(calls).collect::<Value>(),
                        "stop_reason": stop(["refusal", "max_tokens", "tool_use", "end_turn"]),
                        "usage": {"input_tokens": 3, "cache_read_input_tokens": 7, "output_tokens": 2},
                    })
                }
            },
        )
    }
}

impl Reply {
    pub fn answer(text: &str) -> Self {
        Said::text(text).to(Api::ChatCompletions)
    }

    /// Both APIs word an error so.
    pub fn model_error(status: u16, message: &str) -> Self {
        Self::Json(status, json!({"type": "error", "error": {"message": message}}))
    }
}
