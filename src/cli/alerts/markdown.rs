//! Writes an alert and its timeline as Markdown, for a post-mortem.

use hermes_actors::model::alert::AlertEntry;
use hermes_actors::model::text::one_line;
use hermes_actors::model::time::{duration_between, rounded};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::show;
use crate::reports::AlertStory;

/// These can be markup within a line. Outside text never begins a line, where more could.
const MARKUP: [char; 13] = ['\\', '`', '*', '_', '~', '[', ']', '<', '>', '|', '&', '$', '#'];

pub(super) fn post_mortem(AlertStory { listed, history, timeline }: &AlertStory, zone: &TimeZone) -> String {
    let alert = &listed.summary;
    let time =
        |at: Timestamp| at.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string();
    let since_start = |at| rounded(duration_between(alert.started_at, at));
    let facts = [
        ("State", show::state_and_person(alert)),
        ("Severity", alert.severity.clone()),
        ("Route", show::route(alert)),
        ("Labels", show::labels(alert)),
        ("Started", time(alert.started_at)),
        ("Time to ack", alert.acked_at.map(since_start).unwrap_or_default()),
        ("Ended", alert.resolved_at.map(time).unwrap_or_default()),
        ("Lasted", show::duration(alert)),
        ("Note", alert.note.clone().unwrap_or_default()),
        ("History", history.clone().unwrap_or_default()),
    ];
    let mut text = format!("# {} ({})\n\n", escaped(&show::title(alert)), alert.id);
    for (name, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
        text += &format!("- **{name}:** {}\n", escaped(value));
    }
    text += "\n## Timeline\n\n| Time | After | What | By | Detail |\n|---|---|---|---|---|";
    for AlertEntry { at, change, by, detail, .. } in timeline {
        let by = escaped(by.as_deref().unwrap_or_default());
        text += &format!(
            "\n| {} | {} | {} | {by} | {} |",
            time(*at),
            since_start(*at),
            change.word(),
            escaped(detail)
        );
    }
    text
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in one_line(text, show::LINE_CHARS).chars() {
        if MARKUP.contains(&c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
