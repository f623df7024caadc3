//! Remembers the tools that a model's server refuses. Such a tool is offered with a plainer schema, or else
//! left out, so that the other tools keep working.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use hermes_actors::model::agent::tool::ToolSpec;
use hermes_actors::ports::RefusedTool;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::failure::CallFailure;
use super::plain_schema::plain_schema;

/// After this time a tool is offered unchanged again, since the server may have been updated.
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
/// The most tools that OpenAI's chat completions accept, as do the servers that copy that API.
const COMMON_MAX_TOOLS: usize = 128;
/// The names that errors give to the list of tools. Gemini has a list of functions in each entry of `tools`.
const LIST_NAMES: [&str; 3] = ["function_declarations", "functiondeclarations", "tools"];
const SCHEMA_PHRASES: &[&str] = &[
    "schema",
    "function_parameters",
    "function.parameters",
    "tool parameters",
    "tool definition",
    "function declaration",
    "oneof",
    "anyof",
    "allof",
    "$ref",
];
/// An error with these words is about a call that was made, and not about a tool that was offered.
const CALL_PHRASES: &[&str] = &["tool call", "tool_call", "tool_use", "tool_result", "function call"];

/// The refusals, by tool name.
#[derive(Default)]
pub(super) struct ToolRefusals(Mutex<BTreeMap<String, ToolRefusal>>);

struct ToolRefusal {
    at: Instant,
    /// The server's error, if a plainer schema did not help and the tool is left out.
    left_out: Option<String>,
}

pub(super) enum Blame<'t> {
    Tool(&'t ToolSpec),
    /// The server refuses a schema, and does not say which.
    SomeSchema,
    /// There are too many tools.
    Surplus(&'t [ToolSpec]),
    None,
}

impl ToolRefusals {
    pub fn offered<'t>(&self, tools: &'t [ToolSpec]) -> Cow<'t, [ToolSpec]> {
        let refusals = self.current();
        if refusals.is_empty() {
            return tools.into();
        }
        let offered = |tool: &ToolSpec| match refusals.get(&tool.name) {
            None => Some(tool.clone()),
            Some(ToolRefusal { left_out: Some(_), .. }) => None,
            Some(_) => Some(made_plain(tool)),
        };
        tools.iter().filter_map(offered).collect()
    }

    /// Simplifies the tool's schema, or leaves the tool out if the schema that was offered was already plain.
    pub fn simplify_or_leave_out(&self, tool: &ToolSpec, reason: &str) {
        if is_plain(tool) {
            return self.leave_out(tool, reason);
        }
        self.simplify(tool, reason);
    }

    pub fn simplify(&self, tool: &ToolSpec, reason: &str) {
        tracing::info!("{} is offered with a plainer schema, after {reason}", tool.name);
        self.current().entry(tool.name.clone()).or_insert(ToolRefusal { at: Instant::now(), left_out: None });
    }

    pub fn leave_out(&self, tool: &ToolSpec, reason: &str) {
        self.current()
            .insert(tool.name.clone(), ToolRefusal { at: Instant::now(), left_out: Some(reason.into()) });
    }

    pub fn left_out(&self) -> Vec<RefusedTool> {
        let refused = |(name, refusal): (&String, &ToolRefusal)| {
            Some(RefusedTool { name: name.clone(), reason: refusal.left_out.clone()? })
        };
        self.current().iter().filter_map(refused).collect()
    }

    fn current(&self) -> MutexGuard<'_, BTreeMap<String, ToolRefusal>> {
        let mut refusals = self.0.lock();
        refusals.retain(|_, refusal| refusal.at.elapsed() < REMEMBERED_FOR);
        refusals
    }
}

pub(super) fn made_plain(tool: &ToolSpec) -> ToolSpec {
    ToolSpec { parameters: plain_schema(&tool.parameters), ..tool.clone() }
}

pub(super) fn is_plain(tool: &ToolSpec) -> bool {
    plain_schema(&tool.parameters) == tool.parameters
}

/// Works out which of the offered tools a failure is about.
pub(super) fn blame<'t>(failure: &CallFailure, tools: &'t [ToolSpec]) -> Blame<'t> {
    if tools.is_empty() || failure.is_overflow() {
        return Blame::None;
    }
    if let Some(tool) = position_in(failure.wording()).and_then(|index| tools.get(index)) {
        return Blame::Tool(tool);
    }
    if tools.len() > COMMON_MAX_TOOLS && failure.mentions(&["tools"]) && failure.mentions(&["128"]) {
        return Blame::Surplus(&tools[COMMON_MAX_TOOLS..]);
    }
    let words: Vec<_> =
        failure.wording().split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').collect();
    let is_named = |tool: &&ToolSpec| words.iter().any(|word| word.eq_ignore_ascii_case(&tool.name));
    match tools.iter().filter(is_named).collect::<Vec<_>>()[..] {
        [only] if failure.mentions(SCHEMA_PHRASES) || !failure.mentions(CALL_PHRASES) => Blame::Tool(only),
        _ if failure.mentions(SCHEMA_PHRASES) => Blame::SomeSchema,
        _ => Blame::None,
    }
}

/// Finds a tool's index in an error, such as the 3 in `tools.3.input_schema`, `tools[3]` or
/// `["body","tools",3]`. Gemini names two indexes. It is sent either one entry with all functions or an entry
/// for each, so one of the two is 0.
fn position_in(wording: &str) -> Option<usize> {
    let positions = LIST_NAMES.iter().filter_map(|list| {
        wording.split(list).skip(1).find_map(|after| {
            let index = [".", "[", "\",", "/"].iter().find_map(|separator| after.strip_prefix(separator))?;
            index.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
        })
    });
    positions.max()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_tool_is_found_as_each_server_names_it() {
        let tool = |n| ToolSpec {
            name: format!("mcp__a__T{n}"),
            description: String::new(),
            parameters: Value::Null,
            is_safe: false,
        };
        let tools: Vec<_> = (0..130).map(tool).collect();
        let cases = [
            (json!("tools.80.custom.input_schema: input_schema does not support oneOf"), "mcp__a__T80"),
            (json!("Invalid schema for function 'mcp__a__T12': array schema missing items."), "mcp__a__T12"),
            (json!("Unknown name \"const\" at 'tools[0].function_declarations[7].parameters'"), "mcp__a__T7"),
            (json!({"detail": [{"loc": ["body", "tools", 3, "function"]}]}), "mcp__a__T3"),
            (
                json!("Invalid 'tools': array too long. Expected an array with maximum length 128"),
                "2 too many",
            ),
            (json!("JSON schema conversion failed"), "some schema"),
            (json!("Failed to parse the tool call to mcp__a__T1"), "none"),
            (json!("smol does not support tools. Choose another model"), "none"),
        ];
        for (error, expected) in cases {
            let blamed = match blame(&CallFailure::refusal(400, &error, None, String::new()), &tools) {
                Blame::Tool(tool) => tool.name.clone(),
                Blame::Surplus(surplus) => format!("{} too many", surplus.len()),
                Blame::SomeSchema => "some schema".into(),
                Blame::None => "none".into(),
            };
            assert_eq!(blamed, expected, "{error}");
        }
    }
}
