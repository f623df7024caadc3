//! The Microsoft Teams adapter, which only sends. It posts an Adaptive Card to the webhook of a workflow
//! (learn.microsoft.com/connectors/teams).

use futures_util::future::LocalBoxFuture;
use hermes_actors::model::message::document::{Document, Piece, Style, TableText};
use hermes_actors::model::pacing::Rate;
use hermes_actors::ports::{Limits, Platform, SendOutcome, SendRequest};
use serde_json::{Value, json};

use super::common::keys::{PlatformKeys, no_threads};
use super::common::named_urls::{NamedUrls, UrlRules};
use super::text::last_line::{LINK_LABEL, with_link_if_it_fits};
use super::text::words::split_addresses;
use super::{Adapter, Setup};
use crate::config::routes::{Audience, PlatformInfo};
use crate::finding::Finding;

pub(super) const INFO: PlatformInfo = PlatformInfo {
    name: "teams",
    title: "Teams",
    audience: Audience::Readers,
    needs: "TEAMS_INCOMING_WEBHOOK_URL",
    home_variable: "TEAMS_HOME_CHANNEL",
    check_chat: |_| Ok(()),
    check_thread: no_threads,
};

static URLS: UrlRules = UrlRules {
    info: &INFO,
    single_key: "incoming_webhook_url",
    credentials: &["sig"],
    advice: "Let Anyone trigger the workflow, and copy its whole URL",
    chat_id: |_| None,
    // The answer to a card that is accepted has no body.
    speaks_json: false,
};

/// Teams takes 28 KB (learn.microsoft.com/microsoftteams/limits-specifications-teams). A workflow accepts a larger
/// card and then fails unseen, so this stays well below.
const MAX_BYTES: usize = 20_000;
/// A part is smaller than that, to leave space for an alert's button and the line that marks a repeat.
const PART_BYTES: usize = MAX_BYTES - 1500;
const PART_UNITS: usize = 8000;
/// The Flow bot posts this often for one connection, which all of an owner's workflows share
/// (learn.microsoft.com/connectors/teams, Throttling Limits).
const FLOW_BOT_RATE: Rate = Rate::new(25, 300);

struct TeamsWorkflows {
    urls: NamedUrls,
    is_paced: bool,
}

pub(super) fn configure(keys: &PlatformKeys) -> Option<Setup> {
    let is_paced = keys.is_paced();
    URLS.configure(keys, move |urls| TeamsWorkflows { urls, is_paced })
}

fn message(part: &Document, link: Option<&str>) -> Value {
    let button = link.map(|url| json!({"type": "Action.OpenUrl", "title": LINK_LABEL, "url": url}));
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": blocks(part),
        "actions": Vec::from_iter(button),
        "msteams": {"width": "full"},
    });
    let attachment = json!({"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card});
    json!({"type": "message", "attachments": [attachment]})
}

/// A `TextBlock` reads Markdown, and a `TextRun` does not. Each line is a block of runs, since clients differ in
/// what they make of a line break.
fn blocks(part: &Document) -> Vec<Value> {
    let mut blocks = Vec::new();
    let mut follows_blank_line = false;
    for inlines in lines(&part.with_tables_as(TableText::List)) {
        let is_blank = inlines.is_empty();
        if !is_blank {
            let spacing = if follows_blank_line { "medium" } else { "none" };
            blocks.push(json!({"type": "RichTextBlock", "spacing": spacing, "inlines": inlines}));
        }
        follows_blank_line = is_blank;
    }
    blocks
}

/// Returns the runs of each line.
fn lines(document: &Document) -> Vec<Vec<Value>> {
    let mut lines = Vec::new();
    let mut line = Vec::new();
    let mut open = Vec::new();
    for piece in document.pieces() {
        match piece {
            Piece::Open(style) => open.push(style),
            Piece::Close(_) => drop(open.pop()),
            Piece::Text(text) => {
                for (index, words) in text.split('\n').enumerate() {
                    if index > 0 {
                        lines.push(std::mem::take(&mut line));
                    }
                    push_runs(&mut line, words, &open);
                }
            }
        }
    }
    lines.push(line);
    lines
}

fn push_runs(line: &mut Vec<Value>, words: &str, styles: &[&Style]) {
    let is_code = styles.iter().any(|style| matches!(style, Style::Code | Style::CodeBlock { .. }));
    let link =
        styles.iter().find_map(|style| if let Style::Link { url } = style { Some(&**url) } else { None });
    for (piece, is_address) in split_addresses(words) {
        let link = link.or((is_address && !is_code).then_some(piece));
        let mut text = piece.to_owned();
        if line.is_empty() {
            // Clients drop ordinary spaces at the start of a line, and code would lose its indentation.
            let rest = piece.trim_start_matches(' ');
            text = "\u{A0}".repeat(piece.len() - rest.len()) + rest;
        }
        // A client replaces `{{DATE(…)}}` and `{{TIME(…)}}`, unless the braces are in different runs.
        let mut rest = text.as_str();
        while let Some(at) = rest.find("{{") {
            let (head, tail) = rest.split_at(at + 1);
            line.push(run(head, styles, link));
            rest = tail;
        }
        line.push(run(rest, styles, link));
    }
}

fn run(text: &str, styles: &[&Style], link: Option<&str>) -> Value {
    let mut run = json!({"type": "TextRun", "text": text});
    for style in styles {
        match style {
            Style::Bold => run["weight"] = "bolder".into(),
            Style::Italic => run["italic"] = true.into(),
            Style::Strike => run["strikethrough"] = true.into(),
            Style::Code | Style::CodeBlock { .. } => run["fontType"] = "monospace".into(),
            Style::Quote => run["isSubtle"] = true.into(),
            Style::Link { .. } => {}
        }
    }
    if let Some(url) = link {
        run["color"] = "accent".into();
        run["selectAction"] = json!({"type": "Action.OpenUrl", "url": url});
    }
    run
}

impl Platform for TeamsWorkflows {
    fn limits(&self, _chat: &str) -> Limits {
        Limits {
            part_units: PART_UNITS,
            per_chat: if self.is_paced { &[FLOW_BOT_RATE] } else { &[] },
            per_bot: None,
        }
    }

    fn sustained_rate(&self) -> Option<Rate> {
        self.is_paced.then_some(FLOW_BOT_RATE)
    }

    fn fits(&self, part: &Document) -> bool {
        message(part, None).to_string().len() <= PART_BYTES
    }

    fn send<'a>(&'a self, outgoing: &'a SendRequest) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(async {
            let link = outgoing.controls.link.as_deref();
            let body = with_link_if_it_fits(link, MAX_BYTES, |link| message(&outgoing.part, link));
            self.urls.send(outgoing, &[], &body).await
        })
    }
}

impl Adapter for TeamsWorkflows {
    fn examine<'a>(&'a self, _chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(self.urls.examine())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_keep_their_gaps_and_indentation_and_call_no_function() {
        let seen = |block: &Value| {
            let runs = block["inlines"].as_array().unwrap().iter().map(|run| run["text"].clone());
            json!([block["spacing"], Vec::from_iter(runs)])
        };
        let blocks = blocks(&Document::plain("a\n  b\n\n{{DATE(2026-01-01T00:00:00Z)}}"));
        let expected = json!([
            ["none", ["a"]],
            ["none", ["\u{A0}\u{A0}b"]],
            ["medium", ["{", "{DATE(2026-01-01T00:00:00Z)}}"]]
        ]);
        assert_eq!(blocks.iter().map(seen).collect::<Value>(), expected);
    }
}
