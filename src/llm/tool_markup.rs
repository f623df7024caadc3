//! Recognises a tool call that a model wrote as text. A server with no parser for the model's family passes it
//! on as if it were the answer.

use serde_json::Value;

/// With only its letters kept, a tag that opens a call holds one of these. So `<tool_call>`, `<minimax:tool_call>`,
/// `[TOOL_CALLS]` and `<｜tool▁calls▁begin｜>` all hold the first.
const TAG_WORDS: &[&str] = &[
    "toolcall",
    "functioncall",
    "tooluse",
    "usemcptool",
    "toolcode",
    "toolrequest",
    "pythontag",
    "startaction",
    "actionstart",
];
const OTHER_OPENINGS: &[&str] = &[
    "<tools>",
    "[Calling tool:",
    "<function=",
    "<function name=",
    "<invoke name=",
    "<｜DSML｜",
    "<|channel|>commentary to=",
    "<|start|>assistant<|channel|>commentary to=",
    "to=functions.",
    "functools[",
    "```tool_code",
    "```tool_call",
];
/// The fields of a call in JSON, as the families spell them.
const NAME_FIELDS: &[&str] = &["name", "tool", "tool_name", "action"];
const ARGUMENT_FIELDS: &[&str] = &["arguments", "parameters", "args", "input", "action_input"];
const MAX_TAG_CHARS: usize = 40;
/// Only a few words come before a call, such as "Let me look."
const MAX_PREAMBLE_BYTES: usize = 500;

/// An answer that explains such markup, or quotes it as code, is still an answer.
pub(super) fn is_only_a_call(answer: &str, tool_names: &[String]) -> bool {
    let unfenced = inside_fence(answer).unwrap_or(answer);
    if is_markup(answer) || is_markup(unfenced) || is_bare_call(answer, tool_names) {
        return true;
    }
    let starts = answer.char_indices().take_while(|(at, _)| *at < MAX_PREAMBLE_BYTES).map(|(at, _)| at);
    starts.map(|at| answer.split_at(at)).any(|(preamble, rest)| {
        let is_sentence =
            preamble.ends_with('\n') || preamble.trim_end().ends_with(['.', '!', ':', '。', '：']);
        let is_in_code = || preamble.matches('`').count() % 2 == 1 || preamble.contains("~~~");
        // After a colon the answer may be quoting another program's call.
        let is_own_call = || {
            !preamble.trim_end().ends_with([':', '：']) || tool_names.iter().any(|name| rest.contains(name))
        };
        is_sentence && is_markup(rest) && !is_in_code() && is_own_call()
    })
}

/// Returns the code if the whole answer is one code block.
fn inside_fence(answer: &str) -> Option<&str> {
    let (_, code) = answer.strip_prefix("```")?.strip_suffix("```")?.split_once('\n')?;
    Some(code.trim())
}

fn is_markup(text: &str) -> bool {
    let opening = OTHER_OPENINGS.iter().find_map(|opening| text.strip_prefix(opening));
    let Some(rest) = opening.or_else(|| after_call_tag(text)) else { return false };
    let has_arguments = rest.trim_start().starts_with(['{', '[', '<']);
    let is_cut_off = has_arguments && !rest.contains("</");
    // What a model writes below its call is a guess at the result.
    let goes_on_below = has_arguments && rest.lines().any(|line| line.contains("</") && line.ends_with('>'));
    rest.is_empty()
        || is_cut_off
        || goes_on_below
        || rest.ends_with(['>', '}', ']'])
        || rest.ends_with("```")
        || is_function_call(rest)
}

fn after_call_tag(text: &str) -> Option<&str> {
    let inside = text.strip_prefix(['<', '['])?;
    let (end, _) = inside.char_indices().take(MAX_TAG_CHARS).find(|(_, c)| matches!(c, '>' | ']'))?;
    let name = inside[..end].split(' ').next()?;
    // Alerts and links also start with a word in square brackets, but seldom in capitals.
    if text.starts_with('[') && name.contains(char::is_lowercase) {
        return None;
    }
    let letters = name.replace(|c: char| !c.is_ascii_alphabetic(), "").to_ascii_lowercase();
    TAG_WORDS.iter().any(|word| letters.contains(word)).then(|| &inside[end + 1..])
}

/// Whether the text looks like `read_event(id="ev_1")`.
fn is_function_call(text: &str) -> bool {
    let is_name = |name: &str| !name.trim().contains(' ');
    text.ends_with(')') && text.split_once('(').is_some_and(|(name, _)| is_name(name))
}

/// Llama and other models may write a call without special tags: as JSON, as Python, or in a tag named after
/// the tool.
fn is_bare_call(answer: &str, tool_names: &[String]) -> bool {
    let fenced = inside_fence(answer);
    let text = fenced.unwrap_or(answer);
    let is_tool = |name: &str| tool_names.iter().any(|it| it == name);
    let Some(Ok(value)) = serde_json::Deserializer::from_str(text).into_iter::<Value>().next() else {
        return called_name(text).is_some_and(is_tool);
    };
    let list = value.get("tool_calls").unwrap_or(&value);
    let first = list.get(0).unwrap_or(list);
    let call = first.get("function").filter(|it| it.is_object()).unwrap_or(first);
    let names_a_tool = NAME_FIELDS.iter().filter_map(|field| call[field].as_str()).any(is_tool);
    let has_any = |fields: &[&str]| fields.iter().any(|field| !call[field].is_null());
    let has_two_fields = fenced.is_none() && call.as_object().is_some_and(|fields| fields.len() == 2);
    let has_usual_form = has_two_fields && call["name"].is_string() && has_any(&["arguments", "parameters"]);
    text.ends_with(['}', ']']) && (has_usual_form || (names_a_tool && has_any(ARGUMENT_FIELDS)))
}

/// Returns the `f` in `<f>…</f>`, in `[f(…)]`, or in `Action: f` above `Action Input: …`.
fn called_name(text: &str) -> Option<&str> {
    if let Some(tag) = text.strip_prefix('<').filter(|_| text.ends_with('>')) {
        return tag.split([' ', '/', '>']).next();
    }
    if let Some(action) = text.strip_prefix("Action:") {
        return action.split_once("Action Input:").map(|(name, _)| name.trim());
    }
    let call = text.trim_start_matches('[').trim_end_matches(']');
    call.split('(').next().filter(|_| is_function_call(call))
}

#[cfg(test)]
mod tests {
    use hermes_actors::runner::chat_tools;

    use super::*;

    fn tool_names() -> Vec<String> {
        chat_tools().into_iter().map(|tool| tool.name).collect()
    }

    #[test]
    fn a_call_of_any_family_is_no_answer() {
        for answer in [
            "<tool_call>\n{\"name\": \"read_event\", \"arguments\": {}}\n</tool_call>",
            "<tool_call>read_event<arg_key>id</arg_key><arg_value>1</arg_value></tool_call>",
            "<tool_call>\n{\"name\": \"read_ev",
            "<minimax:tool_call><invoke name=\"x\"></invoke></minimax:tool_call>",
            "<function_calls>\n<invoke name=\"x\">\n</invoke>\n</function_calls>",
            "<function=read_event>{\"id\": 1}</function>",
            "[TOOL_CALLS]read_event[ARGS]{\"id\": 1}",
            "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>x<｜tool▁sep｜>{}<｜tool▁calls▁end｜>",
            "<｜DSML｜function_calls>\n</｜DSML｜function_calls>",
            "<|tool_calls_section_begin|><|tool_call_begin|>functions.x:0<|tool_calls_section_end|>",
            "<|tool_call>call:read_event{id:1}<tool_call|>",
            "<|python_tag|>search.call(query=\"disk full\")",
            "<|channel|>commentary to=functions.x <|constrain|>json<|message|>{}",
            "```tool_code\nprint(read_event())\n```",
            "{\"name\": \"lookup\", \"parameters\": {\"id\": 1}}",
            "```json\n[{\"name\": \"read_event\", \"arguments\": {}}]\n```",
            "[read_event(id=\"ev_1\")]",
            "Let me look.\n<tool_call>{\"name\": \"read_event\"}</tool_call>",
            "I will check.\n\n<tool_call>{\"name\": \"terminal\"}</tool_call>",
            "```xml\n<tool_call>{\"name\": \"read_event\"}</tool_call>\n```",
            "<tool_call>{\"name\": \"read_event\"}</tool_call>\nWaiting for the result.",
            "<use_mcp_tool>\n<tool_name>x</tool_name>\n</use_mcp_tool>",
            "<read_event>\n<id>ev_1</id>\n</read_event>",
            "{\"tool\": \"read_event\", \"args\": {}}",
            "Action: read_event\nAction Input: {\"id\": 1}",
        ] {
            assert!(is_only_a_call(answer, &tool_names()), "{answer}");
        }
    }

    #[test]
    fn an_answer_about_calls_is_an_answer() {
        for answer in [
            "[SILENT]",
            "<tool_call> tags are how Qwen calls tools (see its template)",
            "[tool_call_errors] is firing on db-2.",
            "[tool_call_errors] is firing on db-2 [critical]",
            "[Tool call failures](https://example.com/a)",
            "It sent:\n```\n<tool_call>{\"name\": \"read_event\"}</tool_call>\n```",
            "The log ends in `<tool_call>read_event</tool_call>`",
            "{\"name\": \"db-2\", \"state\": \"down\"}",
            "read_event(id) gives the payload (all of it).",
            "The agent's last output was:\n<tool_call>{\"name\": \"terminal\"}</tool_call>",
            "<tool_call>{…}</tool_call> is how Qwen calls a tool.",
            "Action: restart db-2",
            "{\"action\": \"opened\", \"input\": 3}",
        ] {
            assert!(!is_only_a_call(answer, &tool_names()), "{answer}");
        }
    }
}
