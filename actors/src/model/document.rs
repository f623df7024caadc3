//! A formatted message, independent of any platform's markup.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Telegram drops formatting, links included, past about 100 entities in one message.
const SPANS_PER_PART: usize = 90;
/// How far before an `@` the start of an address is looked for.
const ADDRESS_BYTES: usize = 500;
const SHORTEST_PART_UNITS: usize = 16;

/// The text that a reader sees, and styles over byte ranges of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Document {
    pub(super) text: String,
    /// Properly nested, in the order in which they open.
    pub(super) spans: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Span {
    pub start: usize,
    pub end: usize,
    pub style: Style,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Style {
    Bold,
    Italic,
    Strike,
    Code,
    CodeBlock { language: String },
    Link { url: String },
    Quote,
}

/// What an adapter turns into its platform's markup.
#[derive(Debug, PartialEq, Eq)]
pub enum Piece<'d> {
    Open(&'d Style),
    Text(&'d str),
    Close(&'d Style),
}

impl Document {
    pub fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), spans: Vec::new() }
    }

    pub fn from_markdown(source: &str) -> Self {
        let parsed = super::markdown::parse(source);
        if parsed.is_blank() { Self::plain(source) } else { parsed }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    pub fn is_plain(&self) -> bool {
        self.spans.is_empty()
    }

    /// This document under a line of plain text.
    pub fn under(&self, line: &str) -> Self {
        let mut whole = Self::plain(line);
        whole.append(self);
        whole
    }

    /// As a paragraph of its own.
    pub fn append(&mut self, next: &Self) {
        if !self.text.is_empty() {
            self.text += "\n\n";
        }
        let shift = self.text.len();
        let moved = |span: &Span| Span { start: span.start + shift, end: span.end + shift, ..span.clone() };
        self.spans.extend(next.spans.iter().map(moved));
        self.text += &next.text;
    }

    /// With each `@name` as code, which chats do not take for a mention. The text stays the same.
    pub fn without_pings(&self) -> Self {
        let is_shielded = |at: usize| {
            let shields = |span: &&Span| {
                matches!(span.style, Style::Code | Style::CodeBlock { .. } | Style::Link { .. })
            };
            self.spans.iter().filter(shields).any(|span| (span.start..span.end).contains(&at))
        };
        let mut spans = self.spans.clone();
        for (start, _) in self.text.match_indices('@').filter(|(at, _)| !is_shielded(*at)) {
            let (before, after) = (&self.text[..start], &self.text[start + 1..]);
            let edges = self.spans.iter().flat_map(|span| [span.start, span.end]);
            let is_in_word =
                before.ends_with(|c: char| c.is_ascii_alphanumeric()) && !edges.clone().any(|at| at == start);
            let before = &before[before.ceil_char_boundary(start.saturating_sub(ADDRESS_BYTES))..];
            let word = before
                .rsplit(|c: char| c.is_whitespace() || "<>\"`,()".contains(c))
                .next()
                .unwrap_or_default();
            let is_in_address = word.contains("http://") || word.contains("https://");
            let name = after
                .split(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c))
                .next()
                .unwrap_or_default();
            let end = start + 1 + name.trim_end_matches(['.', '-']).len();
            if end > start + 1 && !is_in_word && !is_in_address {
                spans.push(Span {
                    start,
                    end: edges.filter(|at| *at > start).fold(end, usize::min),
                    style: Style::Code,
                });
            }
        }
        spans.sort_by_key(|span| span.start);
        Self { text: self.text.clone(), spans }
    }

    pub fn pieces(&self) -> Vec<Piece<'_>> {
        let (mut pieces, mut open, mut at) = (Vec::new(), Vec::<&Span>::new(), 0);
        let mut text_up_to = |end: usize, pieces: &mut Vec<_>| {
            pieces.extend(self.text.get(at..end).filter(|text| !text.is_empty()).map(Piece::Text));
            at = at.max(end);
        };
        for next in self.spans.iter().map(Some).chain([None]) {
            let start = next.map_or(self.text.len(), |span| span.start);
            while let Some(ended) = open.pop_if(|span| span.end <= start) {
                text_up_to(ended.end, &mut pieces);
                pieces.push(Piece::Close(&ended.style));
            }
            text_up_to(start, &mut pieces);
            pieces.extend(next.map(|span| Piece::Open(&span.style)));
            open.extend(next);
        }
        pieces
    }

    /// For a page: a list of texts and `{style, url?, children}`.
    pub fn tree(&self) -> Value {
        let (mut open, mut nodes) = (Vec::new(), Vec::new());
        for piece in self.pieces() {
            match piece {
                Piece::Text(text) => nodes.push(text.into()),
                Piece::Open(_) => open.push(std::mem::take(&mut nodes)),
                Piece::Close(style) => {
                    let children = std::mem::replace(&mut nodes, open.pop().unwrap_or_default());
                    nodes.push(match style {
                        Style::Link { url } => json!({"style": "link", "url": url, "children": children}),
                        Style::CodeBlock { .. } => json!({"style": "code_block", "children": children}),
                        other => json!({"style": other, "children": children}),
                    });
                }
            }
        }
        nodes.into()
    }

    /// Without styles. Each link's address is written out, so that nothing is lost.
    pub fn flattened(&self) -> Self {
        let mut text = String::new();
        for piece in self.pieces() {
            match piece {
                Piece::Text(run) => text.push_str(run),
                Piece::Close(Style::Link { url }) if !text.ends_with(url) => {
                    text.push_str(&format!(" ({url})"))
                }
                _ => {}
            }
        }
        Self::plain(text)
    }

    /// Flattened from byte `start` on, and as it is before that.
    pub fn flattened_from(&self, start: usize) -> Self {
        let mut document = self.slice(0..start);
        document.text += &self.slice(start..self.text.len()).flattened().text;
        document
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        let clipped = |span: &Span| {
            let (start, end) = (span.start.max(range.start), span.end.min(range.end));
            (start < end).then(|| Span { start: start - range.start, end: end - range.start, ..span.clone() })
        };
        let text = self.text.get(range.clone()).unwrap_or_default().into();
        Self { text, spans: self.spans.iter().filter_map(clipped).collect() }
    }

    pub fn is_one_part(&self, limit: usize) -> bool {
        (self.spans.len() <= SPANS_PER_PART + 2 || limit == usize::MAX)
            && (self.text.len() <= limit || self.text.encode_utf16().count() <= limit)
    }

    /// The next part, made shorter until it `fits`, as one with much markup may not. If nothing does, the
    /// platform gets a short one to refuse.
    pub fn fitting_part(&self, from: usize, limit: usize, fits: super::digest::Fits) -> Option<Range<usize>> {
        let mut range = self.next_part(from, limit)?;
        loop {
            let part = self.slice(range.clone());
            let units = part.text.encode_utf16().count();
            if units <= SHORTEST_PART_UNITS || fits(&part) {
                return Some(range);
            }
            range = self.next_part(from, units - units / 8)?;
        }
    }

    /// The next part after byte `from`, at most `limit` UTF-16 units long, or `None` if only white space is
    /// left. It ends at a paragraph, else a line, else a word.
    pub fn next_part(&self, from: usize, limit: usize) -> Option<Range<usize>> {
        let rest = self.text.get(from..)?;
        let first_visible = rest.find(|c: char| !c.is_whitespace())?;
        if limit == usize::MAX {
            return Some(from..self.text.len());
        }
        let line_start = rest[..first_visible].rfind('\n').map_or(0, |newline| newline + 1);
        let start = from + if first_visible - line_start < limit / 4 { line_start } else { first_visible };

        let mut units = 0;
        let past_limit = self.text[start..].char_indices().find(|(offset, c)| {
            units += c.len_utf16();
            units > limit && *offset > 0
        });
        let by_length = past_limit.map_or(self.text.len(), |(offset, _)| start + offset);
        let later_spans = self.spans.iter().filter(|span| span.start > from + first_visible);
        let end =
            later_spans.map(|span| span.start).nth(SPANS_PER_PART).map_or(by_length, |at| at.min(by_length));
        if end == self.text.len() {
            return Some(start..end);
        }
        let fits = &self.text[start..end];
        let is_late = |at: &usize| *at > fits.len() / 2 && start + *at > from + first_visible;
        let boundary = ["\n\n", "\n", " "]
            .into_iter()
            .find_map(|gap| Some(fits.rfind(gap).filter(is_late)? + gap.len()));
        Some(start..boundary.map_or(end, |at| start + at))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parts(document: &Document, limit: usize) -> Vec<Document> {
        let ranges =
            std::iter::successors(document.next_part(0, limit), |last| document.next_part(last.end, limit));
        ranges.map(|range| document.slice(range)).collect()
    }

    #[test]
    fn a_split_code_block_is_code_in_every_part() {
        let parts = parts(&Document::from_markdown("```rust\nfirst line\nsecond line\n```"), 15);
        let style = Style::CodeBlock { language: "rust".into() };
        assert_eq!(
            parts[0].pieces(),
            [Piece::Open(&style), Piece::Text("first line\n"), Piece::Close(&style)]
        );
        assert_eq!(
            parts[1].pieces(),
            [Piece::Open(&style), Piece::Text("second line"), Piece::Close(&style)]
        );
    }

    #[test]
    fn many_links_are_spread_over_parts() {
        let parts = parts(&Document::from_markdown(&"[a](https://example.com) ".repeat(200)), 4000);
        assert!(parts.iter().all(|part| part.spans.len() < 100));
        assert_eq!(parts.iter().map(|part| part.spans.len()).sum::<usize>(), 200);
    }

    #[test]
    fn only_what_would_ping_becomes_code() {
        let source =
            "@all: ops@example.com, **@on-call.** `@x` https://a.example/@me @ (@b) \"https://c\",\"@d\"";
        let expected = "`@all`: ops@example.com, **`@on-call`.** `@x` https://a.example/@me @ (`@b`) \"https://c\",\"`@d`\"";
        assert_eq!(Document::from_markdown(source).without_pings(), Document::from_markdown(expected));
    }

    #[test]
    fn flattening_keeps_addresses() {
        let document = Document::from_markdown("**see** [the run](https://ci.example/1) <https://a.example>");
        assert_eq!(
            document.flattened(),
            Document::plain("see the run (https://ci.example/1) https://a.example")
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn splitting_loses_no_text_and_keeps_markup_balanced(
            source in r"([a-c🔥é]{1,9}|[ \n]{1,3}|\*\*|[*_`>#|~-]|```|\[a\]\(https://b\)){0,80}",
            limit in 8..60usize,
        ) {
            let document = Document::from_markdown(&source);
            let mut seen = String::new();
            for part in parts(&document, limit) {
                prop_assert!(!part.is_blank() && part.text.encode_utf16().count() <= limit);
                let mut open = Vec::new();
                for piece in part.pieces() {
                    match piece {
                        Piece::Open(style) => open.push(style),
                        Piece::Close(style) => prop_assert_eq!(open.pop(), Some(style)),
                        Piece::Text(text) => seen.push_str(text),
                    }
                }
                prop_assert!(open.is_empty());
            }
            let visible = |text: &str| text.split_whitespace().collect::<String>();
            prop_assert_eq!(visible(&seen), visible(&document.text));
        }
    }
}
