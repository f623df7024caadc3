//! Reads a route's `filters`. A filter that can never work is an error.

use hermes_actors::model::route::filter::{Comparison, Filter, Test};
use serde_json::Value;

use super::paths;
use crate::config::node::Node;
use crate::home::Home;
use crate::problems::suggestion;

/// If a condition has several operators, only the one that comes first in this list is used.
const OPERATORS: &[&str] = &[
    "all",
    "any",
    "not",
    "exists",
    "missing",
    "equals",
    "not_equals",
    "contains",
    "in",
    "in_file",
    "regex",
    "greater_than",
    "at_least",
    "less_than",
    "at_most",
    "gt",
    "gte",
    "lt",
    "lte",
];

const BOUNDS: &[&str] = &["greater_than", "at_least", "less_than", "at_most", "gt", "gte", "lt", "lte"];

/// Reads a `when`: one condition, or a list of conditions that must all hold.
pub(super) fn when(node: &Node, home: &Home) -> Option<Filter> {
    let mut conditions = read(node, home);
    if conditions.len() > 1 { Some(Filter::All(conditions)) } else { conditions.pop() }
}

/// Returns the conditions, all of which an event must meet.
pub(super) fn read(node: &Node, home: &Home) -> Vec<Filter> {
    if node.is_used() { conditions(node, home) } else { Vec::new() }
}

fn conditions(node: &Node, home: &Home) -> Vec<Filter> {
    node.items().iter().filter_map(|item| condition(item, home)).collect()
}

fn condition(node: &Node, home: &Home) -> Option<Filter> {
    if !node.is_map() {
        return node.error("expected a condition, such as {field: action, equals: opened}");
    }
    let operator = operator(node)?;
    let operand = node.get(operator);
    let is_list = operand.raw().is_some_and(Value::is_array);
    if matches!(operator, "any" | "in") && is_list && !operand.is_used() {
        operand.warn("an empty list matches no event");
    }
    match operator {
        "all" | "any" | "in" if !is_list => operand.error("expected a list, such as [a, b]"),
        "all" => Some(Filter::All(conditions(&operand, home))),
        "any" => Some(Filter::Any(conditions(&operand, home))),
        "not" if is_list => {
            operand.error("not takes one condition. Put the list under any or all, inside not")
        }
        _ if BOUNDS.contains(&operator) => {
            let field = field(&node.get("field"))?;
            let bounds = BOUNDS.iter().filter(|bound| node.get(bound).is_written());
            let tests = bounds.filter_map(|bound| test(bound, &node.get(bound), home));
            let mut all: Vec<_> = tests.map(|test| Filter::Field(field.clone(), test)).collect();
            if all.len() > 1 { Some(Filter::All(all)) } else { all.pop() }
        }
        "not" => Some(Filter::Not(condition(&operand, home)?.into())),
        _ => {
            // Both are read before either can fail, so that both mistakes are reported.
            let field = field(&node.get("field"));
            let test = test(operator, &operand, home);
            let field = field?;
            let mut test = test?;
            if let ("event" | "event_type", Test::In(values) | Test::NotIn(values)) = (&*field, &mut test) {
                // An event's type is always text, also where its sender writes it as a number.
                let as_text: Vec<_> =
                    values.iter().filter(|it| it.is_number()).map(|it| it.to_string().into()).collect();
                values.extend(as_text);
            }
            let has_variable = operand.raw().is_some_and(|value| value.to_string().contains("${"));
            let may_be_credential = (field.starts_with("headers.") || has_variable)
                && !matches!(test, Test::Exists(_) | Test::InFile(_));
            Some(if may_be_credential { Filter::Private(field, test) } else { Filter::Field(field, test) })
        }
    }
}

fn operator(node: &Node) -> Option<&'static str> {
    let mut present = OPERATORS.iter().copied().filter(|operator| node.get(operator).is_written());
    let Some(first) = present.next() else {
        return match node.entries().into_iter().find(|(key, _)| *key != "field") {
            Some((key, at)) => {
                at.error(format!("'{key}' is not an operator. {}", suggestion(key, OPERATORS)))
            }
            None => node.error(format!("the condition needs an operator: one of {}", OPERATORS.join(", "))),
        };
    };
    // Two bounds are one range, and are read together.
    for other in present.filter(|_| !BOUNDS.contains(&first)) {
        node.get(other)
            .warn(format!("this operator has no effect beside {first}. Make it a condition of its own"));
    }
    node.expect_keys(&[OPERATORS, &["field"]].concat());
    Some(first)
}

fn field(node: &Node) -> Option<String> {
    if !node.is_used() {
        return node.error("the condition needs a field, such as field: action");
    }
    let field = node.verbatim()?.trim().to_owned();
    warn_of_json_path(node, &field);
    match field.split_once('.') {
        Some((first @ ("event" | "event_type"), _)) => node.error(format!(
            "{first} is the event's type, which has no fields. For a field of the body, write payload.{field}"
        )),
        _ if field.starts_with('{') => node.error("write the path without braces, such as repository.name"),
        _ => Some(field),
    }
}

/// It is no error, since a form's field may really have such a name.
pub(super) fn warn_of_json_path(node: &Node, path: &str) {
    let is_index = |after: &str| after.starts_with(|c: char| c.is_ascii_digit() || c == '*');
    if path.starts_with("$.") || path.split('[').skip(1).any(is_index) {
        node.warn("this finds no field of a JSON body. Write a path with dots only, such as alerts.0.name");
    }
}

fn test(operator: &str, operand: &Node, home: &Home) -> Option<Test> {
    let is_text = matches!(operator, "in_file" | "regex");
    if !matches!(operator, "equals" | "not_equals") && (!operand.is_set() || is_text && !operand.is_used()) {
        return operand.error("this operator needs a value");
    }
    match operator {
        "exists" => operand.switch().map(Test::Exists),
        "missing" if operand.switch()? => Some(Test::Exists(false)),
        "missing" => operand.error("missing: false is not supported. Write exists: true"),
        "equals" => Some(Test::In(possible_values(operand))),
        "not_equals" => Some(Test::NotIn(possible_values(operand))),
        "in" => Some(Test::In(operand.items().iter().flat_map(possible_values).collect())),
        "contains" => possible_values(operand).into_iter().next().map(Test::Contains),
        "in_file" => {
            let path = home.settings_folder().join(paths::read(operand, home)?);
            if !path.is_file() {
                operand.warn(format!("there is no file {}, so the list is empty", path.display()));
            }
            Some(Test::InFile(path))
        }
        "greater_than" | "gt" => compares(Comparison::GreaterThan, operand),
        "at_least" | "gte" => compares(Comparison::AtLeast, operand),
        "less_than" | "lt" => compares(Comparison::LessThan, operand),
        "at_most" | "lte" => compares(Comparison::AtMost, operand),
        _ => Test::regex(&operand.verbatim()?).map_or_else(|why| operand.error(why), Some),
    }
}

fn compares(comparison: Comparison, operand: &Node) -> Option<Test> {
    let limit = operand.text().and_then(|text| text.parse::<f64>().ok()).filter(|limit| limit.is_finite());
    limit.map(|limit| Test::Compares(comparison, limit)).or_else(|| operand.error("expected a number"))
}

/// Returns the values that an operand may stand for. Python's YAML reads `yes` and `no` as booleans, so such a word
/// matches both as text and as a boolean.
fn possible_values(node: &Node) -> Vec<Value> {
    let Some(Value::String(_)) = node.raw() else { return vec![node.raw().cloned().unwrap_or_default()] };
    let text = node.expanded().unwrap_or_default();
    let switch = match text.to_lowercase().as_str() {
        "yes" | "on" => Some(true.into()),
        "no" | "off" => Some(false.into()),
        _ => None,
    };
    [text.into()].into_iter().chain(switch).collect()
}
