//! The Google Chat adapter, which only sends, through the webhooks of spaces
//! (developers.google.com/workspace/chat/quickstart/webhooks).
//!
//! A message's `text` has markup and no way to escape it. So the words go in a card, which takes HTML.

use futures_util::future::LocalBoxFuture;
use hermes_actors::model::message::document::{Document, Piece, Style, TableText};
use hermes_actors::model::pacing::Rate;
use hermes_actors::model::text::one_line;
use hermes_actors::ports::{Features, Limits, Platform, SendOutcome, SendRequest};
use reqwest::Url;
use serde_json::{Value, json};

use super::common::keys::{PlatformKeys, valid_if};
use super::common::named_urls::{NamedUrls, UrlRules};
use super::text::html::escaped;
use super::text::last_line::{LINK_LABEL, with_link_if_it_fits};
use super::text::words::{LazyRegex, split_addresses};
use super::{Adapter, Setup};
use crate::config::routes::{Audience, PlatformInfo};
use crate::finding::Finding;

pub(super) const INFO: PlatformInfo = PlatformInfo {
    name: "google_chat",
    title: "Google Chat",
    audience: Audience::Readers,
    needs: "GOOGLE_CHAT_WEBHOOK_URL",
    home_variable: "GOOGLE_CHAT_HOME_CHANNEL",
    check_chat: |_| Ok(()),
    check_thread: |key| valid_if(key.len() <= MAX_THREAD_KEY_BYTES, "a thread's key has at most 500 bytes"),
};

static URLS: UrlRules = UrlRules {
    info: &INFO,
    single_key: "webhook_url",
    credentials: &["key", "token"],
    advice: "Copy the whole URL from the space's list of webhooks",
    chat_id: space_of,
    speaks_json: true,
};

static MENTION: LazyRegex = LazyRegex::new("<users/(all|[0-9]{1,30})>");

/// The limit counts the whole message, with its cards (the Chat API's `spaces.messages.create`).
const MAX_BYTES: usize = 32_000;
/// A part is smaller than that, to leave space for mentions, the thread's key and an alert's button.
const PART_BYTES: usize = MAX_BYTES - 4000;
const PART_UNITS: usize = 8000;
const MAX_THREAD_KEY_BYTES: usize = 500;
const MAX_MENTIONS: usize = 30;
const NOTIFICATION_CHARS: usize = 200;
/// All the webhooks of a space share this rate (developers.google.com/workspace/chat/limits).
const SPACE_RATE: Rate = Rate::new(1, 1);
/// Without this option, Google ignores the thread's key.
const REPLY_OPTION: (&str, &str) = ("messageReplyOption", "REPLY_MESSAGE_FALLBACK_TO_NEW_THREAD");

struct GoogleChatSpaces {
    urls: NamedUrls,
    is_paced: bool,
}

pub(super) fn configure(keys: &PlatformKeys) -> Option<Setup> {
    let is_paced = keys.is_paced();
    URLS.configure(keys, move |urls| GoogleChatSpaces { urls, is_paced })
}

/// Returns `spaces/ID`, which is the chat's id in Python Hermes.
fn space_of(url: &Url) -> Option<String> {
    let id = url.path_segments()?.skip_while(|segment| *segment != "spaces").nth(1)?;
    Some(format!("spaces/{id}"))
}

fn message(part: &Document, link: Option<&str>) -> Value {
    let part = part.with_tables_as(TableText::List);
    let mut widgets = vec![json!({"textParagraph": {"text": html(&part)}})];
    if let Some(url) = link {
        let button = json!({"text": LINK_LABEL, "onClick": {"openLink": {"url": url}}});
        widgets.push(json!({"buttonList": {"buttons": [button]}}));
    }
    json!({
        // A notification shows this in place of the card. No bracket is left that could open a mention.
        "fallbackText": one_line(part.text(), NOTIFICATION_CHARS).replace('<', "‹"),
        "cardsV2": [{"cardId": "message", "card": {"sections": [{"widgets": widgets}]}}],
    })
}

fn html(document: &Document) -> String {
    let anchor = |url: &str| format!("<a href=\"{}\">", escaped(url).replace('"', "&quot;"));
    let mut html = String::new();
    let mut open = Vec::new();
    for piece in document.pieces() {
        match piece {
            Piece::Open(style) => {
                open.push(tag_of(style));
                html += &if let Style::Link { url } = style {
                    anchor(url)
                } else {
                    format!("<{}>", tag_of(style))
                };
            }
            Piece::Close(style) => {
                open.pop();
                html += &format!("</{}>", tag_of(style));
            }
            Piece::Text(text) => {
                // A card makes no link of a bare address.
                let makes_links = !open.iter().any(|tag| ["a", "code", "pre"].contains(tag));
                for (words, is_address) in split_addresses(text) {
                    let shown = escaped(words).replace('\n', "<br>");
                    html += &if is_address && makes_links {
                        format!("{}{shown}</a>", anchor(words))
                    } else {
                        shown
                    };
                }
            }
        }
    }
    html
}

/// A card has no tag for a quotation, so that is shown in italics.
fn tag_of(style: &Style) -> &'static str {
    match style {
        Style::Bold => "b",
        Style::Italic | Style::Quote => "i",
        Style::Strike => "s",
        Style::Code => "code",
        Style::CodeBlock { .. } => "pre",
        Style::Link { .. } => "a",
    }
}

/// A mention pings only in a message's `text`, so the mentions are repeated there.
fn mentions(part: &Document) -> String {
    let mut found: Vec<_> =
        MENTION.split(part.text()).into_iter().filter(|(_, is_mention)| *is_mention).collect();
    found.sort_unstable();
    found.dedup();
    Vec::from_iter(found.into_iter().take(MAX_MENTIONS).map(|(mention, _)| mention)).join(" ")
}

/// Each message starts a thread whose key is the message's id, so that a later one can reply to it.
fn thread(outgoing: &SendRequest) -> Value {
    match outgoing.place.thread.as_deref() {
        Some(name) if name.starts_with("spaces/") => json!({"name": name}),
        key => json!({"threadKey": key.or(outgoing.replies_to()).unwrap_or(outgoing.key)}),
    }
}

impl Platform for GoogleChatSpaces {
    fn limits(&self, _chat: &str) -> Limits {
        Limits {
            part_units: PART_UNITS,
            per_chat: if self.is_paced { &[SPACE_RATE] } else { &[] },
            per_bot: None,
        }
    }

    fn traits(&self) -> Features {
        Features { threads_hang: true, ..Features::default() }
    }

    fn fits(&self, part: &Document) -> bool {
        message(part, None).to_string().len() <= PART_BYTES
    }

    fn send<'a>(&'a self, outgoing: &'a SendRequest) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(async {
            let body = with_link_if_it_fits(outgoing.controls.link.as_deref(), MAX_BYTES, |link| {
                let mut body = message(&outgoing.part, link);
                body["thread"] = thread(outgoing);
                if let Some(text) =
                    outgoing.may_ping.then(|| mentions(&outgoing.part)).filter(|it| !it.is_empty())
                {
                    body["text"] = text.into();
                }
                body
            });
            self.urls.send(outgoing, &[REPLY_OPTION], &body).await
        })
    }
}

impl Adapter for GoogleChatSpaces {
    fn examine<'a>(&'a self, _chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(self.urls.examine())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_styles_and_addresses_become_tags() {
        let document = Document::from_markdown("**a** <i> https://a.example/?b&c\n`https://b.example`");
        let expected = "<b>a</b> &lt;i&gt; <a href=\"https://a.example/?b&amp;c\">https://a.example/?b&amp;c</a><br>\
            <code>https://b.example</code>";
        assert_eq!(html(&document), expected);
    }

    #[test]
    fn each_mention_is_repeated_once() {
        let part = Document::plain("<users/all> *a* <users/12> <users/all> <users/x|y>");
        assert_eq!(mentions(&part), "<users/12> <users/all>");
    }
}
