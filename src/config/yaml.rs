//! The only module that knows the YAML library, which is no longer maintained.

use serde_json::Value;
use serde_yaml::Value as Yaml;

/// With anchors resolved and `<<` merged. A key that appears twice is an error.
pub(super) fn parse(text: &str) -> Result<Value, String> {
    let parsed: Yaml = serde_yaml::from_str(text).map_err(|error| explain(&error, text))?;
    to_json(parsed)
}

pub fn print(value: &Value) -> Result<String, serde_yaml::Error> {
    serde_yaml::to_string(&from_json(value))
}

/// Through serde, a number of any length would come out as a map.
fn from_json(json: &Value) -> Yaml {
    match json {
        Value::Null => Yaml::Null,
        Value::Bool(switch) => (*switch).into(),
        Value::Number(number) => number.as_str().parse().map_or(number.as_str().into(), Yaml::Number),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(from_json).collect(),
        Value::Object(map) => {
            Yaml::Mapping(map.iter().map(|(key, it)| (key.as_str().into(), from_json(it))).collect())
        }
    }
}

fn explain(error: &serde_yaml::Error, text: &str) -> String {
    let line =
        error.location().and_then(|at| text.lines().nth(at.line().saturating_sub(1))).unwrap_or_default();
    let value = line.split_once(": ").map_or("", |(_, value)| value.trim());
    let cause = error.to_string();
    if let Some(key) = cause.split("duplicate entry with key ").nth(1).and_then(|rest| rest.split('"').nth(1))
    {
        let lines =
            text.lines().zip(1..).filter(|(line, _)| line.trim_start().starts_with(&format!("{key}:")));
        let lines: Vec<_> = lines.map(|(_, number): (_, usize)| number.to_string()).collect();
        return format!(
            "not valid YAML: a duplicate key, '{key}' (see lines {}). Merge the two",
            lines.join(", ")
        );
    }
    // The library's message repeats the number, which may be a secret.
    if cause.contains("invalid type: integer") {
        let at = error.location().map_or(0, |at| at.line());
        return format!("not valid YAML: the number on line {at} is too long. Put it in quotes");
    }
    let hint = if line.trim_start_matches(' ').starts_with('\t') {
        ". Indent with spaces, not tabs"
    } else if value.starts_with(['{', '[', '*', '@', '`', '%']) || value.contains(": ") {
        ". If the value on that line is text, put it in quotes"
    } else {
        ""
    };
    format!("not valid YAML: {error}{hint}")
}

fn to_json(yaml: Yaml) -> Result<Value, String> {
    Ok(match yaml {
        Yaml::Null => Value::Null,
        Yaml::Bool(switch) => switch.into(),
        Yaml::Number(number) => number.to_string().parse().unwrap_or_else(|_| number.to_string().into()),
        Yaml::String(text) => text.into(),
        Yaml::Sequence(items) => items.into_iter().map(to_json).collect::<Result<_, _>>()?,
        Yaml::Tagged(tagged) => {
            return Err(format!("the tag {} is not known. For a variable, write ${{NAME}}", tagged.tag));
        }
        Yaml::Mapping(entries) => {
            let (mut map, mut inherited) = (serde_json::Map::new(), Vec::new());
            for (key, value) in entries {
                match (to_json(key)?, to_json(value)?) {
                    (key, Value::Array(parents)) if key == "<<" => inherited = parents,
                    (key, parent) if key == "<<" => inherited = vec![parent],
                    (Value::String(key), value) => drop(map.insert(key, value)),
                    (key, value) => drop(map.insert(key.to_string(), value)),
                }
            }
            // The library's own merge misses a parent that itself has a `<<`.
            for parent in inherited {
                let Value::Object(parent) = parent else {
                    return Err("`<<` needs a map or a list of maps".into());
                };
                for (key, value) in parent {
                    map.entry(key).or_insert(value);
                }
            }
            map.into()
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn merges_reach_through_several_generations() {
        let parsed = parse("a: &a {x: 1, y: 1}\nb: &b {<<: *a, y: 2}\nc: {<<: *b, 7: z}").unwrap();
        assert_eq!(parsed["c"], json!({"x": 1, "y": 2, "7": "z"}));
    }

    #[test]
    fn common_slips_are_explained() {
        assert!(parse("a:\n\tb: 1").unwrap_err().contains("not tabs"));
        assert!(parse("prompt: build failed: {id}").unwrap_err().contains("quotes"));
        assert!(parse("a: 1\na: 2").unwrap_err().contains("duplicate key, 'a' (see lines 1, 2)"));
        assert!(parse("a: !secret name").unwrap_err().contains("!secret"));
        assert!(!parse("a: 123456789012345678901234567890").unwrap_err().contains("1234"));
    }
}
