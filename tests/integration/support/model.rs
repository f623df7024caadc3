//! A chat model that insists on alternating roles, and answers `seen-X` to the last `ask-X`.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::server::{Fault, Reply, serve};

#[derive(Default)]
pub struct Model {
    pub fault: Fault,
    requests: Mutex<Vec<Value>>,
}

impl Model {
    /// With its address.
    pub fn start() -> (Arc<Self>, String) {
        let model = Arc::new(Self::default());
        (model.clone(), serve(move |path, request| model.handle(path, request)))
    }

    pub fn calls(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    /// Every turn of the last request that ended in `ask-<mark>`, each under its role.
    #[track_caller]
    pub fn shown_for(&self, mark: &str) -> String {
        let requests = self.requests.lock().unwrap();
        let request = requests.iter().rfind(|request| asked(request) == mark).expect("no such request");
        let turn =
            |it: &Value| format!("<{}>\n{}\n", it["role"].as_str().unwrap(), it["content"].as_str().unwrap());
        request["messages"].as_array().unwrap().iter().map(turn).collect()
    }

    fn handle(&self, path: &str, request: Value) -> Reply {
        if path == "/v1/models" {
            return Reply::Json(200, json!({"data": [{"id": "stand-in"}]}));
        }
        let turns = request["messages"].as_array().unwrap();
        let in_turn = |(n, turn): (usize, &Value)| turn["role"] == ["user", "assistant"][n % 2];
        if path != "/v1/chat/completions" || !turns[1..].iter().enumerate().all(in_turn) {
            return Reply::model_error(400, "roles must alternate");
        }
        self.requests.lock().unwrap().push(request.clone());
        self.fault.decide(&request).unwrap_or_else(|| Reply::answer(&format!("seen-{}", asked(&request))))
    }
}

fn asked(request: &Value) -> &str {
    let last = request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap();
    let after = last.rsplit_once("ask-").map_or("nothing", |(_, after)| after);
    after.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap()
}

impl Reply {
    pub fn answer(text: &str) -> Self {
        Self::Json(
            200,
            json!({"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 10, "completion_tokens": 2}}),
        )
    }

    pub fn model_error(status: u16, message: &str) -> Self {
        Self::Json(status, json!({"error": {"message": message}}))
    }
}
