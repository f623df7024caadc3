//! Conditions on an event. They judge as Python Hermes does, so one file of routes serves both programs.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::pattern::Pattern;
use crate::model::event::payload::lookup;
use crate::model::event::request::Headers;
use crate::model::text::one_line;

const SHOWN_CHARS: usize = 80;

#[derive(Clone, Debug)]
pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    Field(String, Test),
    /// A test of a field whose values may be credentials, and so are never shown.
    Private(String, Test),
}

#[derive(Clone, Debug)]
pub enum Test {
    Exists(bool),
    /// The field equals one of these values.
    In(Vec<Value>),
    NotIn(Vec<Value>),
    Contains(Value),
    InFile(PathBuf),
    Matches(Pattern),
    /// The field is a number, or text that holds one, and compares so with this one.
    Compares(Comparison, f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    GreaterThan,
    AtLeast,
    LessThan,
    AtMost,
}

/// What a filter judges.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub event_type: &'a str,
    pub headers: &'a Headers,
    pub payload: &'a Value,
    /// What the files of `in_file` hold now.
    pub lists: &'a HashMap<PathBuf, Vec<Value>>,
}

/// The filter could not say yes or no.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the filter's regex gave up on {0}: it takes too many steps, or uses look-around on more than 32 kB")]
pub struct Undecided(String);

impl Test {
    pub fn regex(pattern: &str) -> Result<Self, String> {
        Pattern::new(pattern, false).map(Self::Matches)
    }
}

impl Filter {
    /// Returns why the event does not pass, or `None` if it passes.
    pub fn complaint(&self, subject: &Subject) -> Result<Option<String>, Undecided> {
        let Some(unmet) = self.unmet_condition(subject)? else { return Ok(None) };
        let mut found = Vec::new();
        for leaf in unmet.leaves() {
            let Self::Field(path, _) = leaf else { continue };
            let values = subject.values(path);
            let shown = values
                .iter()
                .take(SHOWN_CHARS)
                .map(|it| it.as_ref().map_or("missing".into(), |it| it.to_string()));
            let value = one_line(&joined(shown, ", "), SHOWN_CHARS);
            let description = format!("{path} is {value}");
            if !found.contains(&description) && !path.starts_with("headers.") {
                found.push(description);
            }
        }
        found.push(format!("the filter wants: {unmet}"));
        Ok(Some(found.join("; ")))
    }

    /// Returns `None` if the filter cannot say.
    pub fn holds(&self, subject: &Subject) -> Option<bool> {
        Some(self.unmet_condition(subject).ok()?.is_none())
    }

    /// Returns the condition that the event fails, or `None` if it passes.
    fn unmet_condition(&self, subject: &Subject) -> Result<Option<&Self>, Undecided> {
        let holds = match self {
            Self::All(all) => {
                for filter in all {
                    if let Some(unmet) = filter.unmet_condition(subject)? {
                        return Ok(Some(unmet));
                    }
                }
                true
            }
            Self::Any(any) => {
                for filter in any {
                    if filter.unmet_condition(subject)?.is_none() {
                        return Ok(None);
                    }
                }
                false
            }
            Self::Not(inner) => inner.unmet_condition(subject)?.is_some(),
            Self::Field(field, test) | Self::Private(field, test) => subject.passes(field, test)?,
        };
        Ok((!holds).then_some(self))
    }

    fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::All(filters) | Self::Any(filters) => filters.iter().flat_map(Self::leaves).collect(),
            Self::Not(inner) => inner.leaves(),
            Self::Field(..) | Self::Private(..) => vec![self],
        }
    }

    fn tests(&self) -> impl Iterator<Item = &Test> {
        self.leaves().into_iter().filter_map(|leaf| match leaf {
            Self::Field(_, test) | Self::Private(_, test) => Some(test),
            _ => None,
        })
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &str> {
        self.leaves().into_iter().filter_map(|leaf| match leaf {
            Self::Field(field, _) | Self::Private(field, _) => Some(field.as_str()),
            _ => None,
        })
    }

    pub fn files(&self) -> Vec<&Path> {
        self.tests()
            .filter_map(|test| if let Test::InFile(path) = test { Some(&**path) } else { None })
            .collect()
    }

    pub fn may_be_slow(&self) -> bool {
        self.tests().any(|test| matches!(test, Test::Matches(_) | Test::InFile(_)))
    }
}

/// Reads the values of an `in_file` file: a JSON list, an object's keys, one JSON value, or else the file's
/// lines.
pub fn listed_in(text: &str) -> Vec<Value> {
    match serde_json::from_str(text) {
        Ok(Value::Array(items)) => items,
        Ok(Value::Object(map)) => map.into_iter().map(|(key, _)| key.into()).collect(),
        Ok(scalar) => vec![scalar],
        Err(_) => text.lines().map(str::trim).filter(|line| !line.is_empty()).map(Into::into).collect(),
    }
}

impl Subject<'_> {
    fn field(&self, path: &str) -> Option<Cow<'_, Value>> {
        let inner = self.payload.get("payload").unwrap_or(self.payload);
        match path.split_once('.').map_or((path, None), |(first, rest)| (first, Some(rest))) {
            ("event" | "event_type", None) => Some(Cow::Owned(self.event_type.into())),
            ("event" | "event_type", Some(_)) => None,
            ("headers", Some(name)) => Some(Cow::Owned(self.headers.get(name)?.into())),
            ("payload", None) => Some(Cow::Borrowed(inner)),
            ("payload", Some(rest)) => lookup(inner, rest).map(Cow::Borrowed),
            _ => lookup(self.payload, path).map(Cow::Borrowed),
        }
    }

    /// Returns the field's value, or one for each item if the path has a `*`. `None` stands for a missing value.
    fn values(&self, path: &str) -> Vec<Option<Cow<'_, Value>>> {
        let value = self.field(path);
        let Some((list, rest)) = split_at_star(path).filter(|_| value.is_none()) else { return vec![value] };
        let list = if list.is_empty() { Some(Cow::Borrowed(self.payload)) } else { self.field(list) };
        let mut values = Vec::new();
        collect_items(
            list.and_then(|list| if let Cow::Borrowed(list) = list { Some(list) } else { None }),
            rest,
            &mut values,
        );
        values.into_iter().map(|value| value.map(Cow::Borrowed)).collect()
    }

    /// With a `*` in the path, it is enough that one item passes.
    fn passes(&self, path: &str, test: &Test) -> Result<bool, Undecided> {
        for value in self.values(path) {
            if self.value_passes(value, path, test)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn value_passes(&self, value: Option<Cow<Value>>, path: &str, test: &Test) -> Result<bool, Undecided> {
        let Some(value) = value else {
            return Ok(matches!(test, Test::Exists(false) | Test::NotIn(_)));
        };
        let is_in = |list: &[Value]| list.iter().any(|listed| equal(&value, listed));
        Ok(match test {
            Test::Exists(wanted) => *wanted,
            Test::In(list) => is_in(list),
            Test::NotIn(list) => !is_in(list),
            Test::InFile(path) => self.lists.get(path).is_some_and(|list| is_in(list)),
            Test::Contains(wanted) => match &*value {
                Value::Array(items) => items.iter().any(|item| equal(item, wanted)),
                Value::Object(map) => map.contains_key(&*text_form(wanted)),
                scalar => text_form(scalar).contains(&*text_form(wanted)),
            },
            Test::Matches(pattern) => {
                pattern.is_in(&text_form(&value)).ok_or_else(|| Undecided(path.into()))?
            }
            Test::Compares(comparison, limit) => {
                // Labels are always text, so a number in quotes counts here.
                let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
                number.is_some_and(|number| comparison.holds(number, *limit))
            }
        })
    }
}

/// Splits `alerts.*.labels` into the path of the list and the path within each item.
pub(super) fn split_at_star(path: &str) -> Option<(&str, &str)> {
    let is_whole_step = |&at: &usize| {
        (at == 0 || path[..at].ends_with('.')) && (at + 1 == path.len() || path[at + 1..].starts_with('.'))
    };
    let star = path.match_indices('*').map(|(at, _)| at).find(is_whole_step)?;
    Some((path[..star].trim_end_matches('.'), path[star + 1..].trim_start_matches('.')))
}

/// Adds the value at `path` of each item. A list that is missing or empty adds one missing value.
fn collect_items<'v>(list: Option<&'v Value>, path: &str, values: &mut Vec<Option<&'v Value>>) {
    let Some(items) = list.and_then(Value::as_array).filter(|items| !items.is_empty()) else {
        return values.push(None);
    };
    let at = |item, path: &str| if path.is_empty() { Some(item) } else { lookup(item, path) };
    for item in items {
        match split_at_star(path) {
            Some((list, rest)) => collect_items(at(item, list), rest, values),
            None => values.push(at(item, path)),
        }
    }
}

impl Comparison {
    fn holds(self, number: f64, limit: f64) -> bool {
        match self {
            Self::GreaterThan => number > limit,
            Self::AtLeast => number >= limit,
            Self::LessThan => number < limit,
            Self::AtMost => number <= limit,
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::GreaterThan => "greater than",
            Self::AtLeast => "at least",
            Self::LessThan => "less than",
            Self::AtMost => "at most",
        }
    }
}

/// `"4"` is not 4, but 1, 1.0 and true are equal. Whole numbers compare by every digit.
fn equal(a: &Value, b: &Value) -> bool {
    let number = |value: &Value| value.as_f64().or(value.as_bool().map(f64::from));
    let is_whole = |value: &Value| value.as_number().is_some_and(|it| !it.as_str().contains(['.', 'e', 'E']));
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ if is_whole(a) && is_whole(b) => a == b,
        _ => a == b || number(a).is_some_and(|a| Some(a) == number(b)),
    }
}

/// Returns the text that `contains` and `regex` search. It is Python's `str` for a scalar, and `json.dumps`
/// with sorted keys for a list or an object.
fn text_form(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Null => "None".into(),
        other => PythonJson(other).to_string().into(),
    }
}

struct PythonJson<'v>(&'v Value);

impl fmt::Display for PythonJson<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Value::Array(items) => write!(f, "[{}]", joined(items.iter().map(PythonJson), ", ")),
            Value::Object(map) => {
                let mut entries: Vec<_> = map.iter().collect();
                entries.sort_by_key(|(key, _)| *key);
                let entry = |(key, value): (&String, _)| {
                    format!("{}: {}", PythonJson(&key.as_str().into()), PythonJson(value))
                };
                write!(f, "{{{}}}", joined(entries.into_iter().map(entry), ", "))
            }
            scalar => {
                for unit in scalar.to_string().encode_utf16() {
                    match u8::try_from(unit) {
                        Ok(byte @ ..0x7f) => f.write_char(byte.into())?,
                        _ => write!(f, "\\u{unit:04x}")?,
                    }
                }
                Ok(())
            }
        }
    }
}

fn joined(items: impl Iterator<Item = impl fmt::Display>, gap: &str) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(gap)
}

/// The filter in words, which the record of an ignored event shows.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (field, test) = match self {
            Self::All(all) => return write!(f, "({})", joined(all.iter(), " and ")),
            Self::Any(any) => return write!(f, "({})", joined(any.iter(), " or ")),
            Self::Not(inner) if matches!(**inner, Self::Field(..)) => return write!(f, "not ({inner})"),
            Self::Not(inner) => return write!(f, "not {inner}"),
            Self::Private(field, _) => return write!(f, "the condition on {field}"),
            Self::Field(field, test) => (field, test),
        };
        let choice = |values: &[Value]| one_line(&joined(values.iter(), " or "), SHOWN_CHARS);
        match test {
            Test::Exists(true) => write!(f, "{field} exists"),
            Test::Exists(false) => write!(f, "{field} is missing"),
            Test::In(values) => write!(f, "{field} is {}", choice(values)),
            Test::NotIn(values) => write!(f, "{field} is not {}", choice(values)),
            Test::Contains(value) => write!(f, "{field} contains {value}"),
            Test::InFile(path) => write!(f, "{field} is in {}", path.display()),
            Test::Matches(regex) => write!(f, "{field} matches {}", regex.as_str()),
            Test::Compares(comparison, limit) => write!(f, "{field} is {} {limit}", comparison.words()),
        }
    }
}

#[cfg(test)]
mod tests;
