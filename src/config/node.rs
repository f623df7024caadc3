//! Reads typed values from a settings file. Each value knows its file and key, so it can report its own problems.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use hermes_actors::model::cron::schedule;
use hermes_actors::model::secret::Secret;
use serde_json::Value;

use crate::home::dotenv::{Env, Variable};
use crate::problems::{Problem, ProblemKind, Problems, Severity, is_typo, nearest, suggestion};

/// This limit is longer than any sensible wait, and short enough that no sum of times overflows.
const MAX_SECONDS: f64 = 7.0 * 86_400.0;

/// An unusable variable counts as set, so that no other setting silently takes its place.
static UNUSABLE: LazyLock<Value> = LazyLock::new(|| "(unusable)".into());

#[derive(Clone)]
enum Source {
    Settings,
    /// The value is the text of the file that `NAME_FILE` names, and is taken as it is.
    VariableFile,
    /// Reading the value reports this mistake in `NAME_FILE`.
    UnusableFile(Rc<str>),
}

/// One value in a settings file. Its reading methods return `None` if the value is absent or null, and also after
/// they have reported a mistake in it.
#[derive(Clone)]
pub struct Node<'a> {
    value: Option<&'a Value>,
    source: Source,
    file: Rc<Path>,
    key: String,
    env: &'a Env,
    problems: &'a Problems,
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Value, file: PathBuf, env: &'a Env, problems: &'a Problems) -> Self {
        Self {
            value: Some(value),
            source: Source::Settings,
            file: file.into(),
            key: String::new(),
            env,
            problems,
        }
    }

    pub(super) fn variable(name: &str, file: PathBuf, env: &'a Env, problems: &'a Problems) -> Self {
        let (value, source) = match env.variable(name) {
            Variable::Unset => (None, Source::Settings),
            Variable::Set(value) => (Some(value), Source::Settings),
            Variable::FromFile(value) => (Some(value), Source::VariableFile),
            Variable::Unusable(why) => (Some(&*UNUSABLE), Source::UnusableFile(why.into())),
        };
        Self { value, source, file: file.into(), key: name.into(), env, problems }
    }

    /// Sets the key that problems are reported under. People know an item of a list by its name, not by its
    /// position.
    pub fn labelled(self, key: &str) -> Self {
        Self { key: key.into(), ..self }
    }

    /// Returns the full key, such as `gateway.admin.port`.
    pub(super) fn key(&self) -> &str {
        &self.key
    }

    /// Returns the key and the file, for a person to read.
    pub(super) fn place(&self) -> String {
        format!("{} in {}", self.key, self.file.display())
    }

    fn child(&self, name: &str, value: Option<&'a Value>) -> Self {
        let key = if self.key.is_empty() { name.into() } else { format!("{}.{name}", self.key) };
        Self {
            value,
            source: Source::Settings,
            file: self.file.clone(),
            key,
            env: self.env,
            problems: self.problems,
        }
    }

    pub fn get(&self, name: &str) -> Self {
        self.child(name, self.value.and_then(|value| value.get(name)))
    }

    pub(super) fn get_in_any_case(&self, name: &str) -> Self {
        let mut keys = self.value.and_then(Value::as_object).into_iter().flat_map(|map| map.keys());
        self.get(keys.find(|key| key.eq_ignore_ascii_case(name)).map_or(name, String::as_str))
    }

    /// Returns this node if it is set, and otherwise `other`.
    pub fn or(self, other: Self) -> Self {
        if self.is_set() { self } else { other }
    }

    pub fn raw(&self) -> Option<&'a Value> {
        self.value.filter(|value| !value.is_null())
    }

    pub fn is_set(&self) -> bool {
        self.raw().is_some()
    }

    /// Returns whether the key is in the file, even with no value after it.
    pub fn is_written(&self) -> bool {
        self.value.is_some()
    }

    /// Reports a problem that other code needs to tell apart from the rest.
    pub fn report(&self, severity: Severity, kind: ProblemKind, message: impl Into<String>) {
        let file = self.file.to_path_buf();
        self.problems.add(Problem { severity, kind, file, key: self.key.clone(), message: message.into() });
    }

    /// Reports an error and returns `None`, so that a reading function can end with this call.
    pub fn error<T>(&self, message: impl Into<String>) -> Option<T> {
        match self.raw().and_then(Value::as_str).and_then(|text| self.env.stand_in_within(text)) {
            Some(name) => {
                let message = format!("{}. ${{{name}}} is not set", message.into());
                self.report(Severity::Error, ProblemKind::UnsetVariable, message);
            }
            None => self.problems.error(&self.file, &self.key, message),
        }
        None
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.problems.warn(&self.file, &self.key, message);
    }

    pub fn warn_misspelt(&self, meant: &str) {
        let message = format!("unknown key, which has no effect. Did you mean '{meant}'?");
        self.report(Severity::Warning, ProblemKind::UnknownKey, message);
    }

    pub fn note(&self, message: impl Into<String>) {
        self.problems.note(&self.file, &self.key, message);
    }

    /// Returns whether the value is something other than null, false, or an empty text, list or map.
    pub fn is_used(&self) -> bool {
        match self.raw() {
            None | Some(Value::Bool(false)) => false,
            Some(Value::String(text)) => !text.trim().is_empty(),
            Some(Value::Array(items)) => !items.is_empty(),
            Some(Value::Object(map)) => !map.is_empty(),
            Some(_) => true,
        }
    }

    pub fn is_map(&self) -> bool {
        self.raw().is_some_and(Value::is_object)
    }

    /// Returns the entries of a map. Any other value that is set is reported as an error.
    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        match self.raw() {
            Some(Value::Object(map)) => {
                map.iter().map(|(name, value)| (name.as_str(), self.child(name, Some(value)))).collect()
            }
            Some(_) => {
                self.error("expected a map: `name: value` lines, indented below this key").unwrap_or_default()
            }
            None => Vec::new(),
        }
    }

    /// Returns the items of a list. Any other value counts as a list of one item.
    pub fn items(&self) -> Vec<Self> {
        match self.raw() {
            Some(Value::Array(items)) => items
                .iter()
                .enumerate()
                .map(|(index, item)| self.child(&index.to_string(), Some(item)))
                .collect(),
            Some(_) => vec![self.clone()],
            None => Vec::new(),
        }
    }

    /// Warns of every key that is not in `known`.
    pub fn expect_keys(&self, known: &[&str]) {
        for (name, node) in self.entries().iter().filter(|(name, _)| !known.contains(name)) {
            match nearest(name, known.iter().copied()) {
                Some(meant) => node.warn_misspelt(meant),
                None => node.report(
                    Severity::Warning,
                    ProblemKind::UnknownKey,
                    "unknown key, which has no effect",
                ),
            }
        }
    }

    /// Warns only of keys that look like typos of `known`. Use it for a map that may also hold keys of Python
    /// Hermes's other features.
    pub fn suspect_keys(&self, known: &[&str]) {
        for (name, node) in
            self.entries().iter().filter(|(name, _)| !known.iter().any(|it| it.eq_ignore_ascii_case(name)))
        {
            if let Some(meant) = nearest(name, known.iter().copied()).filter(|meant| is_typo(name, meant)) {
                node.warn_misspelt(meant);
            }
        }
    }

    /// Returns the text as written, with no variable filled in. Templates need this, since in them `${x}` is a
    /// dollar sign before a placeholder.
    pub fn verbatim(&self) -> Option<String> {
        if let Source::UnusableFile(why) = &self.source {
            return self.error(&**why);
        }
        match self.raw()? {
            Value::String(text) => Some(text.clone()),
            Value::Object(map) if map.values().all(Value::is_null) => {
                self.error("YAML reads a value that starts with { as a map. Put it in quotes")
            }
            Value::Object(_) | Value::Array(_) => {
                self.error("expected text. If this is text, put it in quotes")
            }
            scalar => Some(scalar.to_string()),
        }
    }

    /// Returns the text with each `${NAME}` filled in.
    pub fn expanded(&self) -> Option<String> {
        let text = self.verbatim()?;
        if matches!(self.source, Source::VariableFile) { Some(text) } else { self.expand(&text) }
    }

    pub(super) fn expand(&self, text: &str) -> Option<String> {
        match self.env.expand(text) {
            Some((_, Some(name))) => self.error(self.env.why_missing(&name)),
            Some((text, None)) => Some(text),
            None => self.error("the ${NAME} references in this value expand to more than 4 MB"),
        }
    }

    /// Returns the text with variables filled in and its ends trimmed. A blank text counts as absent.
    pub fn text(&self) -> Option<String> {
        Some(self.expanded()?.trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn secret(&self) -> Option<Secret> {
        if self.raw().is_some_and(|value| value.is_boolean() || value.is_f64()) {
            return self.error("YAML does not read this secret as text. Put it in quotes");
        }
        let bare_name = self.raw().and_then(Value::as_str).and_then(|text| text.strip_prefix('$'));
        if let Some(name) = bare_name.filter(|name| self.env.is_set(name)) {
            self.warn(format!(
                "this text itself is used as the secret. To use the variable of that name, write ${{{name}}}"
            ));
        } else if self.raw().is_some_and(Value::is_number) {
            self.warn("YAML reads this secret as a number, and may change its digits. Put it in quotes");
        }
        self.text().map(|text| Secret::new(&text))
    }

    pub fn switch(&self) -> Option<bool> {
        match self.text()?.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            other => self.error(format!("expected true or false, found '{other}'")),
        }
    }

    /// Whether a feature is on, if it is turned on either by `true` or by giving its settings.
    pub fn turns_feature_on(&self) -> bool {
        self.is_map() || self.raw().is_some_and(|value| value.is_array()) || self.switch() == Some(true)
    }

    pub fn number<T>(&self, range: RangeInclusive<T>) -> Option<T>
    where
        T: std::str::FromStr + PartialOrd + std::fmt::Display,
    {
        let text = self.text()?;
        let number = text.replace('_', "").trim_end_matches(".0").parse().ok().filter(|n| range.contains(n));
        number.or_else(|| {
            self.error(format!("expected a number from {} to {}, found '{text}'", range.start(), range.end()))
        })
    }

    /// Reads a number of seconds, which may have a fraction.
    pub fn seconds(&self, least: f64) -> Option<Duration> {
        self.number(least..=MAX_SECONDS).map(Duration::from_secs_f64)
    }

    /// Reads a length of time with its unit, of at least a second and at most a year.
    pub fn duration(&self) -> Option<Duration> {
        let length = schedule::duration(&self.text()?.to_lowercase());
        let length = length.filter(|length| (1..=366 * 86_400).contains(&length.as_secs()));
        length.or_else(|| self.error("expected a length of time with its unit, such as 30s, 10m, 4h or 7d"))
    }

    /// Reads one of the words in `known`, in any letter case.
    pub fn word<'k>(&self, known: &[&'k str]) -> Option<&'k str> {
        let text = self.text()?;
        let found = known.iter().copied().find(|word| word.eq_ignore_ascii_case(&text));
        found.or_else(|| self.error(format!("'{text}' is not known. {}", suggestion(&text, known))))
    }

    /// Reads a list, which may also be written as one text with commas.
    pub fn list(&self) -> Vec<String> {
        let texts: Vec<_> = self.items().iter().filter_map(Self::text).collect();
        let parts = texts
            .iter()
            .flat_map(|text| text.split(','))
            .map(|part| part.trim_matches([' ', '[', ']', '"', '\'']));
        parts.filter(|part| !part.is_empty()).map(Into::into).collect()
    }

    /// Reads an http or https URL. The error does not repeat the value, since it may hold a password.
    pub fn url(&self) -> Option<String> {
        let text = self.text()?;
        match reqwest::Url::parse(&text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Some(text.trim_end_matches('/').into()),
            _ => self.error("expected an address that starts with http:// or https://"),
        }
    }
}

/// Several maps that are read as one. The first map that sets a key wins.
pub struct LayeredMap<'a> {
    /// The map in which a key is reported as missing if no layer sets it.
    usual: Node<'a>,
    layers: Vec<Node<'a>>,
}

impl<'a> LayeredMap<'a> {
    pub(super) fn new(usual: Node<'a>, layers: impl IntoIterator<Item = Node<'a>>) -> Self {
        Self { usual, layers: layers.into_iter().filter(Node::is_set).collect() }
    }

    /// Adds the layers of `other` as fallbacks for keys that these layers do not set.
    pub fn then(mut self, other: Self) -> Self {
        self.layers.extend(other.layers);
        self
    }

    pub fn is_set(&self) -> bool {
        !self.layers.is_empty()
    }

    pub fn layers(&self) -> &[Node<'a>] {
        &self.layers
    }

    pub fn get(&self, name: &str) -> Node<'a> {
        self.layers
            .iter()
            .map(|layer| layer.get(name))
            .find(Node::is_set)
            .unwrap_or_else(|| self.usual.get(name))
    }
}
