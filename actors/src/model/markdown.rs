//! Reads Markdown as chat messages use it: where a mark is more likely text than formatting, it stays.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

use super::document::{Document, Span, Style};

/// A Unicode noncharacter. Put inside `]:`, it keeps a line such as `[ERROR]: timeout` from being read as
/// a link definition, which would vanish.
const NOT_A_DEFINITION: char = '\u{FDD2}';
/// Opens a template's placeholder, which may stand for a link's whole address.
pub(super) const SLOT_OPEN: char = '\u{FDD0}';
const MAX_LIST_INDENT: usize = 8;
const MAX_WORD_BYTES: usize = 200;

pub(super) fn parse(source: &str) -> Document {
    let source = source.replace("]:", &format!("]{NOT_A_DEFINITION}:"));
    let mut builder = Builder { source: &source, ..Builder::default() };
    let options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES;
    let mut table_end = 0;
    for (event, range) in Parser::new_ext(&source, options).into_offset_iter() {
        if range.start < table_end {
            continue;
        }
        if let Event::Start(Tag::Table(_)) = event {
            table_end = range.end;
            builder.table(range);
        } else {
            builder.take(event, range);
        }
    }
    let mut document = builder.document;
    document.spans.retain(|span| span.start < span.end);
    document
}

/// Whether a chat can follow this address. Any other is shown as text.
pub(super) fn is_linkable(url: &str) -> bool {
    let has_scheme = |scheme: &str| url.get(..scheme.len()).is_some_and(|s| s.eq_ignore_ascii_case(scheme));
    ["https://", "http://"].into_iter().any(has_scheme) && !url.contains(char::is_control)
}

/// What to do when a tag ends.
enum Ending {
    Nothing,
    Span(usize),
    Link { span: usize, url: String },
    Literal(String),
    List,
}

#[derive(Default)]
struct Builder<'s> {
    source: &'s str,
    document: Document,
    endings: Vec<Ending>,
    /// The next number of each open list; `None` for bullets.
    lists: Vec<Option<u64>>,
    /// Where the last bullet or quote opened: its first block follows on the same line.
    container_start: Option<usize>,
    /// Where the last text ended in the source. The parser skips a backslash that it takes for an escape.
    text_end: usize,
}

impl Builder<'_> {
    fn take(&mut self, event: Event, range: Range<usize>) {
        match event {
            Event::Start(tag) => {
                let ending = self.start(tag, range);
                self.endings.push(ending);
            }
            Event::End(_) => {
                let ending = self.endings.pop().unwrap_or(Ending::Nothing);
                self.end(ending);
            }
            Event::Code(code) => self.styled(Style::Code, &code),
            Event::Text(text) => {
                if range.start > self.text_end && follows_literal_backslash(self.source, range.start) {
                    self.push("\\");
                }
                self.text_end = range.end;
                self.push(&text);
            }
            Event::Html(text) | Event::InlineHtml(text) => self.push(&text),
            Event::SoftBreak | Event::HardBreak => self.push("\n"),
            Event::Rule => {
                self.start_block();
                self.push("———\n");
            }
            _ => self.push(&self.source[range]),
        }
    }

    fn start(&mut self, tag: Tag, range: Range<usize>) -> Ending {
        let written = &self.source[range.clone()];
        let follows_word = self.source[..range.start].ends_with(|c: char| c.is_ascii_alphanumeric());
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => {
                self.start_block();
                Ending::Nothing
            }
            Tag::Heading { .. } => self.block(Style::Bold),
            Tag::BlockQuote(_) => {
                let ending = self.block(Style::Quote);
                self.container_start = Some(self.document.text.len());
                ending
            }
            Tag::CodeBlock(kind) => self.block(Style::CodeBlock { language: language(&kind) }),
            Tag::List(first) => {
                self.break_lines(if self.lists.is_empty() { 2 } else { 1 });
                self.lists.push(first);
                Ending::List
            }
            Tag::Item => self.item(),
            // `__init__`, `2*3*4` and `~5 to ~7` are text.
            Tag::Strong if written.starts_with("__") && !written.contains(' ') => self.literal("__"),
            Tag::Emphasis if written.starts_with('*') && follows_word => self.literal("*"),
            Tag::Strikethrough if !written.starts_with("~~") => self.literal("~"),
            Tag::Strong => Ending::Span(self.open(Style::Bold)),
            Tag::Emphasis => Ending::Span(self.open(Style::Italic)),
            Tag::Strikethrough => Ending::Span(self.open(Style::Strike)),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                let url = dest_url.replace(NOT_A_DEFINITION, "");
                if is_linkable(&url) || url.starts_with(SLOT_OPEN) {
                    Ending::Link { span: self.open(Style::Link { url: url.clone() }), url }
                } else if written.starts_with('<') {
                    self.push("<");
                    Ending::Literal(">".into())
                } else {
                    self.push("[");
                    Ending::Literal(format!("]({url})"))
                }
            }
            _ => Ending::Nothing,
        }
    }

    fn end(&mut self, ending: Ending) {
        match ending {
            Ending::Nothing => {}
            Ending::Span(span) => self.close(span),
            Ending::Link { span, url } => {
                if self.document.spans[span].start == self.document.text.len() {
                    self.push(&url);
                }
                self.close(span);
            }
            Ending::Literal(mark) => self.push(&mark),
            Ending::List => drop(self.lists.pop()),
        }
    }

    fn item(&mut self) -> Ending {
        self.break_lines(1);
        self.push(&"  ".repeat(self.lists.len().saturating_sub(1).min(MAX_LIST_INDENT)));
        let marker = match self.lists.last_mut() {
            Some(Some(next)) => format!("{}. ", std::mem::replace(next, *next + 1)),
            _ => "• ".into(),
        };
        self.push(&marker);
        self.container_start = Some(self.document.text.len());
        Ending::Nothing
    }

    /// Chats have no tables; a fixed-width block keeps the columns as they were written.
    fn table(&mut self, range: Range<usize>) {
        self.start_block();
        self.styled(Style::CodeBlock { language: String::new() }, self.source[range].trim_end());
    }

    fn block(&mut self, style: Style) -> Ending {
        self.start_block();
        Ending::Span(self.open(style))
    }

    fn literal(&mut self, mark: &str) -> Ending {
        self.push(mark);
        Ending::Literal(mark.into())
    }

    fn styled(&mut self, style: Style, text: &str) {
        let span = self.open(style);
        self.push(text);
        self.close(span);
    }

    fn open(&mut self, style: Style) -> usize {
        let at = self.document.text.len();
        self.document.spans.push(Span { start: at, end: at, style });
        self.document.spans.len() - 1
    }

    fn close(&mut self, index: usize) {
        let Document { text, spans } = &mut self.document;
        if matches!(spans[index].style, Style::CodeBlock { .. }) {
            text.truncate(text.trim_end_matches('\n').len().max(spans[index].start));
        }
        spans[index].end = text.len();
    }

    fn start_block(&mut self) {
        self.break_lines(if self.lists.is_empty() { 2 } else { 1 });
    }

    fn break_lines(&mut self, wanted: usize) {
        let text = &mut self.document.text;
        if !text.is_empty() && self.container_start != Some(text.len()) {
            let present = text.len() - text.trim_end_matches('\n').len();
            text.push_str(&"\n".repeat(wanted.saturating_sub(present)));
        }
    }

    fn push(&mut self, text: &str) {
        self.document.text.extend(text.split(NOT_A_DEFINITION));
    }
}

/// In a word that has a backslash before a letter, such as a path or a pattern, no backslash is an escape.
fn follows_literal_backslash(source: &str, at: usize) -> bool {
    let (before, after) = source.as_bytes().split_at(at);
    let in_word = |bytes: &mut dyn Iterator<Item = &u8>| {
        bytes.take(MAX_WORD_BYTES).take_while(|byte| !byte.is_ascii_whitespace()).count()
    };
    before.ends_with(b"\\")
        && source.as_bytes()[at - in_word(&mut before.iter().rev())..at + in_word(&mut after.iter())]
            .windows(2)
            .any(|pair| pair[0] == b'\\' && pair[1].is_ascii_alphanumeric())
}

fn language(kind: &CodeBlockKind) -> String {
    let is_name = |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || "+#_-".contains(c));
    match kind {
        CodeBlockKind::Fenced(info) => {
            info.split_whitespace().next().filter(is_name).unwrap_or_default().into()
        }
        CodeBlockKind::Indented => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_that_are_text_stay() {
        for text in [
            "__init__.py in db_1_2",
            "2*3*4 takes ~5 to 7~ s",
            "[ERROR]: timeout",
            r"C:\Users\_x\*.log, \\srv\share\.git and \d+\.\d+",
            "a <b>tag</b> and Vec<T> & <ops@example.com>",
            "list[0](x) and [click](javascript:run)",
        ] {
            assert_eq!(parse(text), Document::plain(text));
        }
    }

    #[test]
    fn an_escape_in_prose_is_an_escape() {
        assert_eq!(parse(r"db\_1 is \*not\* up"), Document::plain("db_1 is *not* up"));
    }

    #[test]
    fn blocks_read_well_as_text() {
        let source = "# Title\none\ntwo\n\n- a\n  - b\n- c\n\n7. x\n8. y\n\n> said\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\nend";
        let text = "Title\n\none\ntwo\n\n• a\n  • b\n• c\n\n7. x\n8. y\n\nsaid\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\nend";
        assert_eq!(parse(source).text(), text);
    }
}
