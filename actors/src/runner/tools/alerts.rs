//! The built-in tools with which a run reads its chat's alerts. They change nothing, and show no other chat's alerts.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::common::{REMARK_BYTES, id_text, parsed, spec, text_property};
use crate::ledger::Transaction;
use crate::model::agent::tool::{ToolResult, ToolSpec};
use crate::model::alert::{Alert, AlertChange, AlertEntry, AlertId, AlertState};
use crate::model::message::place::Chat;
use crate::model::session::recall;
use crate::model::time::moment::{self, format_local};
use crate::ports::{AlertHeading, StoreResult};
use crate::runner::Agent;

pub(super) const LIST: &str = "list_alerts";
pub(super) const READ: &str = "read_alert";
const MAX_LISTED: usize = 20;
/// The ledger does nothing else while it reads, so a search covers only this many of the newest alerts in each state.
const MAX_SEARCHED: usize = 10_000;

pub(super) struct AlertTools<'a> {
    pub agent: &'a Agent,
    pub chat: &'a Chat,
    pub result_bytes: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListArguments {
    state: Option<String>,
    title: Option<String>,
    since: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReadAlertArguments {
    id: Value,
}

pub(super) fn specs() -> [ToolSpec; 2] {
    let filters = json!({
        "state": text_property("open, firing, acked, snoozed or resolved. Leave out for all"),
        "title": text_property("Words that the title holds"),
        "since": text_property("A date, a time, or an age such as 2d"),
    });
    let id = json!({"id": text_property("Such as al_12")});
    [
        spec(LIST, "List this chat's alerts, with totals by state and who has each.", filters, &[]),
        spec(READ, "Read an alert's timeline: who was paged, who acked, how it ended.", id, &["id"]),
    ]
}

impl Agent {
    /// A chat that has had no alert is not offered the tools, since they take room in every request.
    pub(in crate::runner) async fn has_alerts(&self, chat: &Chat) -> bool {
        let chat = chat.clone();
        self.deps.ledger.transact(move |ledger| ledger.has_alerts_in_chat(&chat)).await.unwrap_or(false)
    }
}

impl AlertTools<'_> {
    pub async fn list(&self, arguments: Map<String, Value>) -> Result<ToolResult, String> {
        let ListArguments { state, title, since } = parsed(arguments)?;
        let states = states_named(&state.unwrap_or_default())?;
        let terms = recall::terms(&title.unwrap_or_default());
        let since = match since.filter(|text| !text.trim().is_empty()) {
            Some(text) => moment::parse(&text, self.agent.deps.clock.now(), &self.agent.profile.zone)
                .map_err(|why| format!("since: {why}"))?,
            None => Timestamp::MIN,
        };
        let is_wanted = |alert: &&AlertHeading| {
            let title = alert.title.to_lowercase();
            alert.started_at >= since && terms.iter().all(|term| title.contains(term))
        };
        let mut totals = Vec::new();
        let mut found = Vec::new();
        for &state in states {
            let chat = self.chat.clone();
            let newest =
                self.read_ledger(move |ledger| ledger.alert_headings(&chat, state, MAX_SEARCHED)).await?;
            let wanted: Vec<_> = newest.iter().filter(is_wanted).collect();
            let total = format!("{} {}", wanted.iter().filter(|alert| !alert.is_test).count(), state.word());
            totals.push(
                match newest
                    .last()
                    .filter(|oldest| newest.len() == MAX_SEARCHED && oldest.started_at >= since)
                {
                    Some(oldest) => {
                        format!("at least {total} (not searched before {})", self.time(oldest.started_at))
                    }
                    None => total,
                },
            );
            found.extend(wanted.iter().map(|alert| alert.id));
        }
        let ids: Vec<_> = found.iter().copied().take(MAX_LISTED).collect();
        let read = move |ledger: &mut Transaction| ids.iter().map(|&id| ledger.alert(id)).collect();
        let alerts: Vec<Option<Alert>> = self.read_ledger(read).await?;
        Ok(self.listed(&totals, alerts.iter().flatten(), found.len()))
    }

    fn listed<'a>(
        &self,
        totals: &[String],
        alerts: impl Iterator<Item = &'a Alert>,
        found: usize,
    ) -> ToolResult {
        let mut text = format!("Totals, without tests: {}.", totals.join(", "));
        let mut shown = 0;
        let mut is_untrusted = false;
        for alert in alerts {
            let line = self.line(alert);
            if shown > 0 && text.len() + line.len() + REMARK_BYTES > self.result_bytes {
                break;
            }
            text += &format!("\n{line}");
            shown += 1;
            is_untrusted |= alert.details.is_untrusted;
        }
        if found > shown {
            text += &format!("\n{} more are not shown: narrow it with state, title or since.", found - shown);
        }
        ToolResult::of(Ok(text)).untrusted_if(is_untrusted)
    }

    /// The runner cuts the middle out of a timeline that is too long.
    pub async fn read(&self, arguments: Map<String, Value>) -> Result<ToolResult, String> {
        let ReadAlertArguments { id } = parsed(arguments)?;
        let written = id_text(&id).to_lowercase();
        let unknown = || format!("no alert in this chat has that id. Find one with {LIST}");
        let id = AlertId::parse(&written).or(written.parse().ok().map(AlertId)).ok_or_else(unknown)?;
        let chat = self.chat.clone();
        let read = move |ledger: &mut Transaction| {
            if !ledger.is_alert_in_chat(id, &chat)? {
                return Ok(None);
            }
            Ok(ledger.alert(id)?.zip(Some(ledger.alert_timeline(id)?)))
        };
        let (alert, timeline) = self.read_ledger(read).await?.ok_or_else(unknown)?;
        let details = &alert.details;
        let mut lines = vec![
            self.line(&alert),
            alert.status(&self.agent.profile.zone),
            format!("Route {}, {} event(s)", alert.identity.route, details.events),
        ];
        if !details.labels.is_empty() {
            let labels: Vec<_> =
                details.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
            lines.push(format!("Labels: {}", labels.join(", ")));
        }
        lines.extend(details.history.as_ref().map(|history| format!("When it began: {history}")));
        lines.extend(timeline.iter().map(|entry| self.entry_line(entry)));
        Ok(ToolResult::of(Ok(lines.join("\n"))).untrusted_if(details.is_untrusted))
    }

    fn line(&self, alert: &Alert) -> String {
        format!("{} · began {}", alert.summary(self.agent.deps.clock.now()), self.time(alert.started_at))
    }

    fn entry_line(&self, AlertEntry { at, change, by, detail, event }: &AlertEntry) -> String {
        let by = by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
        // A finding may tell of alerts that only its own chats may see.
        let is_shown = !detail.is_empty() && *change != AlertChange::Investigated;
        let detail = if is_shown { format!(": {detail}") } else { String::new() };
        let event = event.map(|event| format!(" ({event})")).unwrap_or_default();
        format!("{} {}{by}{detail}{event}", self.time(*at), change.word())
    }

    fn time(&self, moment: Timestamp) -> String {
        format_local(moment, &self.agent.profile.zone)
    }

    async fn read_ledger<T: Send + 'static>(
        &self,
        read: impl Fn(&mut Transaction) -> StoreResult<T> + Send + 'static,
    ) -> Result<T, String> {
        self.agent.deps.ledger.transact(read).await.map_err(|error| error.message)
    }
}

fn states_named(word: &str) -> Result<&'static [AlertState], String> {
    match word.trim().to_lowercase().as_str() {
        "" => Ok(AlertState::ALL),
        word => {
            AlertState::named(word).ok_or_else(|| "state is open, firing, acked, snoozed or resolved".into())
        }
    }
}
