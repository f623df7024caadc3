//! What the built-in tools share: describing a tool, reading its arguments, and fitting its result.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::model::agent::tool::ToolSpec;
use crate::model::route::shrink::shrink;

/// This much of a result is kept free for the lines that explain it.
pub(super) const REMARK_BYTES: usize = 200;

pub(super) fn spec(name: &str, description: &str, properties: Value, required: &[&str]) -> ToolSpec {
    // `json!` would copy the properties, and this runs for each call to a model.
    let parameters = [("type", "object".into()), ("properties", properties), ("required", required.into())];
    ToolSpec {
        name: name.into(),
        description: description.into(),
        parameters: Value::from_iter(parameters),
        is_safe: true,
    }
}

pub(super) fn text_property(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

pub(super) fn parsed<T: DeserializeOwned>(arguments: Map<String, Value>) -> Result<T, String> {
    serde_json::from_value(arguments.into()).map_err(|error| format!("bad arguments: {error}"))
}

/// A model may write an id that has only digits as a number.
pub(super) fn id_text(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), |text| text.trim().into())
}

/// Returns how much of a result is left for its text, after the lines that explain it.
pub(super) fn text_limit(result_bytes: usize) -> usize {
    result_bytes.saturating_sub(REMARK_BYTES).max(REMARK_BYTES)
}

/// Returns the whole value if it fits. Otherwise returns its outline, or the piece of its text that starts at `offset`.
pub(super) fn part_of(value: &Value, offset: Option<usize>, limit: usize) -> String {
    let whole = value.as_str().map_or_else(|| value.to_string(), Into::into);
    if whole.len() > limit && offset.is_none() && !value.is_string() {
        let outline = shrink(value, limit);
        return format!(
            "{outline}\n[Shrunk from {} bytes. Give a path for one part, or offset 0 to read it all.]",
            whole.len()
        );
    }
    let start = whole.floor_char_boundary(offset.unwrap_or(0));
    match whole.floor_char_boundary(start + limit) {
        end if end < whole.len() => {
            format!("{}\n[{} more bytes. Go on with offset {end}.]", &whole[start..end], whole.len() - end)
        }
        _ => whole[start..].into(),
    }
}
