//! `{a.b}` templates, compiled once per route.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;

use super::shrink::{shrink, shrink_keeping_fields};
use crate::model::event::payload::lookup;
use crate::model::message::document::{Document, Piece, Span, Style, Table, Unchecked};
use crate::model::message::markdown;
use crate::model::message::markdown::{MarkdownInput, SLOT_CLOSE, SLOT_OPEN};
use crate::model::text::abridge;

/// The most bytes of an object or a list in a chat message. With a few words around it, that is one message on
/// any platform.
const MESSAGE_VALUE_BYTES: usize = 3_500;
const PROMPT_VALUE_BYTES: usize = 12_000;
const STRING_BYTES: usize = 100_000;

/// Whom a text is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    Model,
    Chat,
    /// The text is a chat or thread id, where null means that none is given.
    Address,
}

impl Reader {
    pub(super) fn print(self, value: &Value) -> Cow<'_, str> {
        match (value, self) {
            (Value::Null, Self::Address) => "".into(),
            (Value::String(text), _) => abridge(text, STRING_BYTES),
            (other, Self::Model) => shrink(other, PROMPT_VALUE_BYTES).into(),
            (other, _) => shrink(other, MESSAGE_VALUE_BYTES).into(),
        }
    }
}

/// What placeholders can name.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub route: &'a str,
    pub event_type: &'a str,
    pub payload: &'a Value,
}

#[derive(Clone, Debug)]
pub struct Template {
    /// The source, with each placeholder replaced by its index between two noncharacters.
    skeleton: String,
    /// The skeleton read as Markdown. Values are put in afterwards, so they cannot become formatting.
    formatted: Document,
    paths: Vec<String>,
}

/// A template filled in for one event.
#[derive(Default)]
pub struct Filled<'a> {
    skeleton: Cow<'a, str>,
    /// The skeleton as Markdown, if it was parsed ahead of time.
    formatted: Option<&'a Document>,
    values: Vec<Cow<'a, str>>,
    pub unresolved: Vec<&'a str>,
}

impl Template {
    /// What a model or a program gets if its route has no prompt, or if the prompt came out blank.
    pub const DEFAULT: &str =
        "Webhook event '{event_type}' on route '{__route__}':\n\n```json\n{__raw__}\n```";

    pub fn compile(source: &str) -> Self {
        let source = source.replace([SLOT_OPEN, SLOT_CLOSE], "\u{FFFD}");
        let in_path =
            |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c) || !(c.is_ascii() || c.is_whitespace());
        let mut chunks = source.split('{');
        let mut skeleton = chunks.next().unwrap_or_default().to_owned();
        let mut paths = Vec::new();
        for chunk in chunks {
            match chunk.split_once('}').filter(|(path, _)| !path.is_empty() && path.chars().all(in_path)) {
                Some((path, rest)) => {
                    skeleton.push_str(&format!("{SLOT_OPEN}{}{SLOT_CLOSE}{rest}", paths.len()));
                    paths.push(path.into());
                }
                None => skeleton.extend(["{", chunk]),
            }
        }
        Self { formatted: markdown::parse(&skeleton, MarkdownInput::Template), skeleton, paths }
    }

    pub fn source(&self) -> String {
        let values = self.paths.iter().map(|path| format!("{{{path}}}").into()).collect();
        Filled { skeleton: (&self.skeleton).into(), values, ..Filled::default() }.text()
    }

    /// Returns the template's text, if it has no placeholder.
    pub fn constant(&self) -> Option<&str> {
        self.paths.is_empty().then_some(&self.skeleton)
    }

    /// Whether a brace stays in the text, since what it opens is no placeholder.
    pub fn has_literal_brace(&self) -> bool {
        self.skeleton.contains('{')
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(String::as_str)
    }

    pub fn fill<'a>(&'a self, scope: Scope<'a>, reader: Reader) -> Filled<'a> {
        self.fill_printing(scope, |value| reader.print(value))
    }

    pub(super) fn fill_for_program<'a>(&'a self, scope: Scope<'a>) -> Filled<'a> {
        self.fill_printing(scope, |value| match value {
            Value::String(_) => Reader::Chat.print(value),
            other => shrink_keeping_fields(other, MESSAGE_VALUE_BYTES).into(),
        })
    }

    fn fill_printing<'a>(
        &'a self,
        scope: Scope<'a>,
        print: impl Fn(&'a Value) -> Cow<'a, str> + Copy,
    ) -> Filled<'a> {
        let resolve = |path: &str| match (path, lookup(scope.payload, path)) {
            ("event_type", _) => Some(scope.event_type.into()),
            ("__route__", _) | ("route", None) => Some(scope.route.into()),
            ("__raw__", _) | ("payload", None) => Some(print(scope.payload)),
            (_, Some(value)) => Some(print(value)),
            (_, None) if scope.payload.get("payload").is_some() => None,
            (_, None) => lookup(scope.payload, path.strip_prefix("payload.")?).map(print),
        };
        let mut filled = Filled {
            skeleton: (&self.skeleton).into(),
            formatted: Some(&self.formatted),
            ..Filled::default()
        };
        for path in &self.paths {
            filled.values.push(resolve(path).unwrap_or_else(|| {
                filled.unresolved.push(path);
                format!("{{{path}}}").into()
            }));
        }
        filled
    }
}

impl Filled<'_> {
    pub(super) fn push_markdown(&mut self, text: &str) {
        self.skeleton.to_mut().push_str(&text.replace([SLOT_OPEN, SLOT_CLOSE], "\u{FFFD}"));
    }

    pub(super) fn push_value(&mut self, text: &str) {
        self.skeleton.to_mut().push_str(&format!("{SLOT_OPEN}{}{SLOT_CLOSE}", self.values.len()));
        self.values.push(text.to_owned().into());
    }

    pub fn text(&self) -> String {
        self.substitute(&self.skeleton)
    }

    /// The values usually decide this, so the text is seldom built.
    pub(super) fn is_blank(&self) -> bool {
        self.values.iter().all(|value| value.trim().is_empty()) && self.text().trim().is_empty()
    }

    /// Returns the text, and the byte range of each value in it.
    pub fn text_and_values(&self) -> (String, Vec<Range<usize>>) {
        let mut values = Vec::new();
        let text = self.substitute_noting(&self.skeleton, |range| values.push(range));
        (text, values)
    }

    /// Returns a document in which the template's Markdown is formatting, and every value is literal text.
    pub fn document(&self) -> Document {
        let read = || Cow::Owned(markdown::parse(&self.skeleton, MarkdownInput::Template));
        self.fill_in(&self.formatted.map_or_else(read, Cow::Borrowed))
    }

    fn fill_in(&self, formatted: &Document) -> Document {
        let mut document = Unchecked::default();
        let mut open = Vec::new();
        let mut unfilled_tables = formatted.tables.iter().peekable();
        let mut run_start = 0;
        for piece in formatted.pieces() {
            let Unchecked { text, spans, tables } = &mut document;
            match piece {
                Piece::Text(run) => {
                    // A table's source is one run of text.
                    if let Some(table) =
                        unfilled_tables.next_if(|table| table.start() < run_start + run.len())
                    {
                        let table = table.clone().moved(|at| at - run_start);
                        tables.push(self.fill_in_table(&table, run, text.len()));
                    }
                    text.push_str(&self.substitute(run));
                    run_start += run.len();
                }
                Piece::Open(style) => {
                    let style = match style {
                        Style::Link { url } => Style::Link { url: self.substitute(url) },
                        other => other.clone(),
                    };
                    open.push(spans.len());
                    spans.push(Span::new(text.len()..text.len(), style));
                }
                Piece::Close(_) => {
                    let Some(span) = open.pop().and_then(|index| spans.get_mut(index)) else { continue };
                    match &span.style {
                        Style::Link { url } if url.is_empty() => {}
                        Style::Link { url } if !markdown::is_linkable(url) => {
                            text.push_str(&format!(" ({url})"))
                        }
                        Style::Link { url } if span.start == text.len() => text.push_str(url),
                        _ => span.end = text.len(),
                    }
                }
            }
        }
        document.into()
    }

    /// Fills in a table's cells, and moves its rows to where they lie once its filled source starts at byte
    /// `start`.
    fn fill_in_table(&self, table: &Table, source: &str, start: usize) -> Table {
        let mut unfilled_at = 0;
        let mut filled_at = start;
        table.with_cells(|cell| self.fill_in(cell)).moved(|at| {
            filled_at += self.substitute(source.get(unfilled_at..at).unwrap_or_default()).len();
            unfilled_at = at;
            filled_at
        })
    }

    fn substitute(&self, skeleton: &str) -> String {
        self.substitute_noting(skeleton, drop)
    }

    fn substitute_noting(&self, skeleton: &str, mut note: impl FnMut(Range<usize>)) -> String {
        let mut chunks = skeleton.split(SLOT_OPEN);
        let mut text = chunks.next().unwrap_or_default().to_owned();
        for chunk in chunks {
            let (index, rest) = chunk.split_once(SLOT_CLOSE).unwrap_or(("", chunk));
            let start = text.len();
            if let Ok(index) = index.parse::<usize>()
                && let Some(value) = self.values.get(index)
            {
                text.push_str(value);
            }
            note(start..text.len());
            text.push_str(rest);
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn scope(payload: &Value) -> Scope<'_> {
        Scope { route: "ci", event_type: "push", payload }
    }

    #[test]
    fn placeholders_resolve_in_one_pass() {
        let payload =
            json!({"a": {"b": "构建"}, "list": [true, null], "echo": "{route}", "x-y": 1.5, "नाम्": "n"});
        let template = Template::compile(
            "{route} {event_type} {a.b} {list.0} {list.1} {echo} {x-y} {नाम्} {no} {} {{payload.a.b}}",
        );
        let filled = template.fill(scope(&payload), Reader::Model);
        assert_eq!(filled.text(), "ci push 构建 true null {route} 1.5 n {no} {} {构建}");
        assert_eq!(filled.unresolved, ["no"]);
    }

    #[test]
    fn a_filled_template_is_blank_only_if_its_words_and_its_values_are() {
        let payload = json!({"blank": " \n", "word": "full"});
        let is_blank = |source| Template::compile(source).fill(scope(&payload), Reader::Chat).is_blank();
        assert_eq!(["", " {blank} "].map(is_blank), [true; 2]);
        assert_eq!(["disk {blank}", "{blank}{word}", "{missing}"].map(is_blank), [false; 3]);
    }

    #[test]
    fn the_bodys_own_keys_win_over_route_and_payload() {
        let payload = json!({"route": "A1", "payload": "inner"});
        let template = Template::compile("{route} {payload} {payload.route}");
        assert_eq!(template.fill(scope(&payload), Reader::Model).text(), "A1 inner {payload.route}");
    }

    #[test]
    fn a_value_can_be_a_links_address_only_if_it_is_a_web_address() {
        let template = Template::compile("[run]({url})");
        let document = |url: &str| template.fill(scope(&json!({"url": url})), Reader::Chat).document();
        assert_eq!(document("https://ci.example/1"), Document::from_markdown("[run](https://ci.example/1)"));
        assert_eq!(document("tg://user?id=1"), Document::plain("run (tg://user?id=1)"));
    }

    #[test]
    fn a_chinese_label_before_a_value_is_bold_and_the_value_is_text() {
        let payload = json!({"why": "**已满：**磁盘"});
        for (source, label) in [("**原因：**{why}", "原因："), ("**状态:**{why}", "状态:")] {
            let document = Template::compile(source).fill(scope(&payload), Reader::Chat).document();
            assert_eq!(document.text(), format!("{label}**已满：**磁盘"));
            assert_eq!(document.spans, [Span::new(0..label.len(), Style::Bold)]);
        }
    }

    #[test]
    fn a_value_stays_text_in_its_cell() {
        let payload = json!({"job": "a | **b**", "url": "https://ci.example/7"});
        let template =
            Template::compile("{job}\n\n| Job | Log |\n|-|-|\n| {job} | [run]({url}) |\n| x | y |\n\nend");
        let document = template.fill(scope(&payload), Reader::Chat).document();
        let expected =
            "a | **b**\n\n• Job: a | **b**\n  Log: run (https://ci.example/7)\n• Job: x\n  Log: y\n\nend";
        assert_eq!(document.plain_text(), expected);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_value_is_never_changed_or_read_as_markup(value in r"(\PC|[*_`\[\]()<>\n\u{FDD0}\u{FDD1}0]){0,40}") {
            let payload = json!({"text": value});
            let document = Template::compile("**Alert** {text}").fill(scope(&payload), Reader::Chat).document();
            prop_assert_eq!(document.text(), format!("Alert {value}"));
            prop_assert_eq!(document.spans, [Span::new(0..5, Style::Bold)]);
        }

        #[test]
        fn no_template_drops_a_value(before in r"[ab *_`#>|\n-]{0,12}", after in r"[ab *_`#>|\n-]{0,12}") {
            prop_assume!(!before.contains("```"));
            let payload = json!({"x": "VALUE"});
            let document = Template::compile(&format!("{before}{{x}}{after}")).fill(scope(&payload), Reader::Chat).document();
            prop_assert_eq!(document.text().matches("VALUE").count(), 1);
        }
    }
}
