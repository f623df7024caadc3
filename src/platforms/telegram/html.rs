//! A document in Telegram's HTML.

use hermes_actors::model::document::{Document, Piece, Style};

pub(super) fn render(document: &Document) -> String {
    let mut html = String::new();
    for piece in document.pieces() {
        match piece {
            Piece::Text(text) => html.push_str(&escaped(text)),
            Piece::Open(style) => html.push_str(&tags(style).0),
            Piece::Close(style) => html.push_str(tags(style).1),
        }
    }
    html
}

fn tags(style: &Style) -> (String, &'static str) {
    let attribute = |text| escaped(text).replace('"', "&quot;");
    match style {
        Style::Bold => ("<b>".into(), "</b>"),
        Style::Italic => ("<i>".into(), "</i>"),
        Style::Strike => ("<s>".into(), "</s>"),
        Style::Code => ("<code>".into(), "</code>"),
        Style::Quote => ("<blockquote>".into(), "</blockquote>"),
        Style::CodeBlock { language } if language.is_empty() => ("<pre>".into(), "</pre>"),
        Style::CodeBlock { language } => {
            (format!("<pre><code class=\"language-{}\">", attribute(language)), "</code></pre>")
        }
        Style::Link { url } => (format!("<a href=\"{}\">", attribute(url)), "</a>"),
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_becomes_only_the_tags_that_telegram_knows() {
        let source = "# Title\n\n*a* <b> & [run](https://ci.example/?a=1&b=\"2\")\n\n```sh\nx < y\n```";
        let expected = "<b>Title</b>\n\n<i>a</i> &lt;b&gt; &amp; <a href=\"https://ci.example/?a=1&amp;b=&quot;2&quot;\">run</a>\n\n\
            <pre><code class=\"language-sh\">x &lt; y</code></pre>";
        assert_eq!(render(&Document::from_markdown(source)), expected);
    }
}
