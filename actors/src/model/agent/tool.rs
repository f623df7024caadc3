//! A run's steps: what the model asked of tools, and what they gave.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::fence::Mark;
use super::finding::Briefing;
use super::usage::Tokens;
use crate::model::event::Question;
use crate::model::names::EventId;
use crate::model::random::unguessable;
use crate::model::session::{Change, Entry, History};
use crate::model::text::{abridge, one_line};

const LISTED_CALL_CHARS: usize = 200;

/// The size to which an old result can be shortened, to make space for later ones.
const SHRUNK_RESULT_BYTES: usize = 300;

#[derive(Clone, Debug)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// The JSON Schema of the tool's arguments.
    pub parameters: Value,
    /// Whether the tool may run without approval, whatever the model's context holds.
    pub is_safe: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResult {
    pub text: String,
    pub is_error: bool,
    /// If strangers wrote the text, this is the key of the fence around it.
    pub untrusted: Option<u64>,
    /// Whether the call reached a server.
    pub may_have_acted: bool,
    /// The bytes of the pictures that the tool gave. They are taken out before the result is stored.
    #[serde(skip)]
    pub pictures: Vec<Vec<u8>>,
}

/// One reply with tool calls, and their results so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Round {
    /// What the model wrote beside its calls. This text is never delivered.
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// The results, in the order of `calls`.
    pub results: Vec<ToolResult>,
    /// The name of the model that replied.
    pub model: String,
    /// The model's reasoning, which its API wants back unchanged.
    pub reasoning: Value,
    /// Whether the next call has been started. If the gateway restarts meanwhile, nobody knows what that call
    /// did.
    pub is_in_flight: bool,
    /// The ids of the calls that the person was asked to approve.
    pub shown: Vec<String>,
    /// The person's decision on the calls in `shown`.
    pub approved: Option<bool>,
}

/// How far a run has come. It is stored after each step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The key of the run's fence, and of the run's turn in the transcript.
    pub key: u64,
    /// The time that the model is told, in every request of the run.
    pub began_at: Timestamp,
    pub script_output: Option<String>,
    pub rounds: Vec<Round>,
    pub tokens: Tokens,
    /// The question is kept here once the run has waited for an approval, since the run then continues under
    /// the event of `/approve` or `/deny`. It is also kept once its files have been put into its text.
    pub question: Option<Question>,
    /// While the run waits for an approval, this is the event whose message asks for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_request: Option<EventId>,
    /// What the person has yet to be told about files that cannot be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub file_problems: Vec<String>,
    /// The chat's history when the question was asked. Messages that arrive during the run must not change what
    /// the model was shown.
    #[serde(default)]
    pub history: Option<History>,
    /// This is decided before the first step, so that a run which resumes has the tools that it began with.
    #[serde(default)]
    pub offers_alert_tools: bool,
    /// The ids of the attachments that are to follow the answer, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pictures: Vec<String>,
    /// An investigation's prompt. Alerts that change during the run must not change it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub briefing: Option<Briefing>,
}

impl ToolSpec {
    pub fn bytes(&self) -> usize {
        self.name.len() + self.description.len() + self.parameters.to_string().len()
    }
}

impl ToolCall {
    /// The error's text is written for the model to read.
    pub fn parsed_arguments(&self) -> Result<Map<String, Value>, String> {
        match self.arguments.trim() {
            "" | "null" => Ok(Map::new()),
            text => serde_json::from_str(text)
                .map_err(|error| format!("the arguments are not a JSON object: {error}")),
        }
    }
}

impl ToolResult {
    pub fn of(result: Result<String, String>) -> Self {
        Self {
            is_error: result.is_err(),
            text: result.unwrap_or_else(|why| format!("Error: {why}")),
            untrusted: None,
            may_have_acted: false,
            pictures: Vec::new(),
        }
    }

    pub fn untrusted_if(self, is_untrusted: bool) -> Self {
        Self { untrusted: is_untrusted.then(unguessable), ..self }
    }

    /// Returns the result as a model sees it.
    pub fn shown(&self) -> Cow<'_, str> {
        match self.untrusted {
            _ if self.text.trim().is_empty() => "(nothing)".into(),
            Some(key) => Mark::of(key).around(&self.text).into(),
            None => (&self.text).into(),
        }
    }
}

impl Round {
    pub fn unanswered(&self) -> &[ToolCall] {
        self.calls.get(self.results.len()..).unwrap_or_default()
    }

    pub fn bytes(&self) -> usize {
        let calls = self.calls.iter().map(|call| call.name.len() + call.arguments.len());
        self.text.len() + calls.chain(self.results.iter().map(|result| result.text.len())).sum::<usize>()
    }
}

impl Checkpoint {
    pub fn new(now: Timestamp) -> Self {
        Self {
            key: unguessable(),
            began_at: now,
            script_output: None,
            rounds: Vec::new(),
            tokens: Tokens::default(),
            question: None,
            approval_request: None,
            file_problems: Vec::new(),
            history: None,
            offers_alert_tools: false,
            pictures: Vec::new(),
            briefing: None,
        }
    }

    /// Lists the calls that may have had side effects, so that neither a person nor the next turn repeats one.
    pub(crate) fn tools_called(&self) -> Option<String> {
        let mut lines = String::new();
        for round in &self.rounds {
            let answered = round.calls.iter().zip(&round.results).filter(|(_, result)| result.may_have_acted);
            let in_flight = round.unanswered().first().filter(|_| round.is_in_flight);
            for call in answered.map(|(call, _)| call).chain(in_flight) {
                lines += &format!(
                    "\n{}",
                    one_line(&format!("{} {}", call.name, call.arguments), LISTED_CALL_CHARS)
                );
            }
        }
        (!lines.is_empty()).then(|| format!("Before I was cut short, I had called:{lines}"))
    }

    /// Returns the run's turn for its session. The key stays the same, so an answer that comes after an approval joins
    /// the stored question.
    pub(crate) fn entry(&self, question: &Question, answer: Option<String>, untrusted: bool) -> Entry {
        let change =
            Change::Exchange { speaker: question.speaker.clone(), question: question.with_quote(), answer };
        Entry { key: self.key, untrusted, ..Entry::new(question.session.clone(), change, self.began_at) }
    }

    /// Like `entry`, for a question that was stopped. Returns `None` if no tool may have acted.
    pub(crate) fn entry_if_stopped(&self, question: &Question) -> Option<Entry> {
        Some(self.entry(question, Some(self.tools_called()?), self.has_seen_untrusted(question)))
    }

    /// Whether the model has been shown strangers' text: in the question, in its history, or in a tool's result.
    pub(crate) fn has_seen_untrusted(&self, question: &Question) -> bool {
        let is_history_untrusted = self.history.iter().flat_map(|it| &it.turns).any(|turn| turn.untrusted);
        question.untrusted || is_history_untrusted || self.has_read_strangers()
    }

    pub fn has_read_strangers(&self) -> bool {
        self.rounds.iter().flat_map(|round| &round.results).any(|result| result.untrusted.is_some())
    }
}

/// Shortens the rounds to about `budget` bytes. The oldest results are shortened first, and no call loses its
/// result.
pub fn fitted(rounds: &[Round], budget: usize) -> Vec<Round> {
    let mut rounds = rounds.to_vec();
    let mut excess = rounds.iter().map(Round::bytes).sum::<usize>().saturating_sub(budget);
    for result in rounds.iter_mut().flat_map(|round| &mut round.results) {
        let kept = result.text.len().saturating_sub(excess).max(SHRUNK_RESULT_BYTES);
        excess -= result.text.len().saturating_sub(kept);
        result.text = abridge(&result.text, kept).into();
    }
    rounds
}

/// Writes the rounds as plain text, for a model that takes no tools and continues a run in which another model
/// used some.
pub fn as_text(rounds: &[Round]) -> String {
    let steps = rounds.iter().flat_map(|round| round.calls.iter().zip(&round.results));
    steps
        .map(|(call, result)| format!("\n\n[Result of {} {}]\n{}", call.name, call.arguments, result.shown()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_results_make_room_and_keep_their_fence() {
        let result = ToolResult::of(Ok("x".repeat(5000))).untrusted_if(true);
        let round = Round { results: vec![result], ..Round::default() };
        let fitted = fitted(&[round.clone(), round.clone(), round], 8000);
        let lengths: Vec<_> = fitted.iter().map(|round| round.results[0].text.len() / 100).collect();
        assert_eq!(lengths, [3, 27, 50]);
        assert!(fitted[0].results[0].shown().starts_with("<untrusted-"));
    }
}
