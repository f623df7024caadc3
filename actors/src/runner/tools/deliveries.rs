//! The tools with which a run looks further back than its context: at earlier deliveries, and at their payloads.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::ToolAccess;
use super::common::{REMARK_BYTES, id_text, parsed, part_of, spec, text_limit, text_property};
use crate::ledger::Transaction;
use crate::model::agent::tool::{ToolResult, ToolSpec};
use crate::model::event::payload::lookup;
use crate::model::names::EventId;
use crate::model::session::Turn;
use crate::model::session::recall;
use crate::model::session::recall::{MirrorSource, Search};
use crate::model::time::moment;
use crate::model::time::moment::format_local;
use crate::ports::Run;
use crate::runner::Agent;
use crate::session_store::FindMirror;

pub(super) const SEARCH: &str = "search_deliveries";
const READ: &str = "read_event";
const MAX_HITS: usize = 10;
/// If no mirror holds all the words of a query, this many of the newest are read for each word.
const HITS_PER_TERM: usize = 50;
const MAX_EXCERPT_BYTES: usize = 1500;

#[derive(Clone)]
pub(in crate::runner) struct OwnEvent {
    pub source: MirrorSource,
    pub is_untrusted: bool,
}

impl OwnEvent {
    pub fn of(run: &Run, is_untrusted: bool) -> Self {
        let source = MirrorSource { event: run.event.0, delivery_id: run.origin.delivery_id.clone() };
        Self { source, is_untrusted }
    }
}

pub(super) struct DeliveryTools<'a> {
    pub agent: &'a Agent,
    pub tool_access: &'a ToolAccess<'a>,
    pub result_bytes: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SearchArguments {
    query: String,
    route: Option<String>,
    since: Option<String>,
    until: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReadArguments {
    id: Option<Value>,
    path: Option<String>,
    offset: Option<usize>,
}

/// The built-in tools that every chat has.
pub fn chat_tools() -> Vec<ToolSpec> {
    vec![search_spec(), read_spec(false)]
}

fn search_spec() -> ToolSpec {
    let properties = json!({
        "query": text_property("Words that the text holds. Empty for the latest"),
        "route": text_property("The name of a route or job"),
        "since": text_property("A date, a time, or an age such as 2d"),
        "until": text_property("Like since"),
    });
    spec(
        SEARCH,
        "Search all earlier notifications in this chat. Gives times and ids.",
        properties,
        &["query"],
    )
}

fn read_spec(has_own_event: bool) -> ToolSpec {
    let properties = json!({
        "id": text_property(if has_own_event { "Leave out for the current event" } else { "Such as ev_12" }),
        "path": text_property("One part, such as alerts.0.labels"),
        "offset": {"type": "integer", "description": "Where to go on in a long text"},
    });
    let required: &[_] = if has_own_event { &[] } else { &["id"] };
    spec(READ, "Read the payload behind a notification, for what was left out of it.", properties, required)
}

impl DeliveryTools<'_> {
    pub fn specs(&self) -> Vec<ToolSpec> {
        let has_chat = self.tool_access.chat.is_some();
        let has_own_event = self.tool_access.own_event.is_some();
        let read = (has_chat || has_own_event).then(|| read_spec(has_own_event));
        has_chat.then(search_spec).into_iter().chain(read).collect()
    }

    pub async fn search(&self, arguments: Map<String, Value>) -> Result<ToolResult, String> {
        let SearchArguments { query, route, since, until } = parsed(arguments)?;
        let now = self.agent.deps.clock.now();
        let zone = &self.agent.profile.zone;
        let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        let since =
            given(since).map(|it| moment::parse(&it, now, zone).map_err(|why| format!("since: {why}")));
        let until =
            given(until).map(|it| moment::parse_end(&it, now, zone).map_err(|why| format!("until: {why}")));
        let search = Search {
            place: self.tool_access.chat.ok_or("this run has no chat")?.clone(),
            terms: recall::terms(&query),
            route: given(route),
            since: since.transpose()?.unwrap_or(Timestamp::MIN),
            until: until.transpose()?.unwrap_or(Timestamp::MAX),
            limit: MAX_HITS + 1,
        };
        let sessions = self.agent.sessions().map_err(|error| error.message)?;
        let found = sessions.search_mirrors(search.clone()).await.map_err(|error| error.message)?;
        let looser = recall::looser(&search.terms);
        if !found.is_empty() || looser.len() < 2 {
            return Ok(self.listed("Newest first.", &found, &search.terms));
        }
        let mut found = Vec::new();
        for term in &looser {
            let search = Search { terms: vec![term.clone()], limit: HITS_PER_TERM, ..search.clone() };
            found.extend(sessions.search_mirrors(search).await.map_err(|error| error.message)?);
        }
        Ok(self.listed(
            "None holds the whole query. These hold part of it.",
            &recall::ranked(found, &looser),
            &looser,
        ))
    }

    fn listed(&self, heading: &str, found: &[Turn], terms: &[String]) -> ToolResult {
        if found.is_empty() {
            return ToolResult::of(Ok("No notification in this chat matches.".into()));
        }
        let budget = self.result_bytes.saturating_sub(REMARK_BYTES);
        let shown = &found[..found.len().min(MAX_HITS).min((budget / (2 * REMARK_BYTES)).max(1))];
        let each = (budget / shown.len()).saturating_sub(REMARK_BYTES).clamp(REMARK_BYTES, MAX_EXCERPT_BYTES);
        let hit = |turn: &Turn| {
            let id = turn.source.as_ref().map(|source| format!(", id {}", source.id())).unwrap_or_default();
            let time = format_local(turn.at, &self.agent.profile.zone);
            format!("\n\n[Received {time}{id}]\n{}", recall::excerpt(&turn.text, terms, each))
        };
        let more = if found.len() > shown.len() {
            " There are more: narrow it with route, since or until."
        } else {
            ""
        };
        let text = format!("{heading}{more}{}", shown.iter().map(hit).collect::<String>());
        ToolResult::of(Ok(text)).untrusted_if(shown.iter().any(|turn| turn.untrusted))
    }

    pub async fn read(&self, arguments: Map<String, Value>) -> Result<ToolResult, String> {
        let ReadArguments { id, path, offset } = parsed(arguments)?;
        let id = id.as_ref().map(id_text);
        let (source, is_untrusted) = self.permitted(&id.unwrap_or_default()).await?;
        let event = source.id();
        let read = move |ledger: &mut Transaction| Ok((ledger.stored(event)?, ledger.scripted(event)?));
        let (stored, scripted) =
            self.agent.deps.ledger.transact(read).await.map_err(|error| error.message)?;
        let stored = stored
            .filter(|it| {
                it.origin.profile == self.agent.profile.name && it.origin.delivery_id == source.delivery_id
            })
            .ok_or("its payload is no longer kept")?;
        // A script may have taken out what the model is not to see.
        let payload: Value =
            serde_json::from_str(&scripted.unwrap_or(stored.payload)).map_err(|error| error.to_string())?;
        let path = path.unwrap_or_default().replace('[', ".").replace(']', "");
        let value = match path.trim_matches(['$', '.', ' ']) {
            "" => &payload,
            path => lookup(&payload, path)
                .ok_or("the payload has nothing at that path. Leave path out to see it")?,
        };
        let text = part_of(value, offset, text_limit(self.result_bytes));
        Ok(ToolResult::of(Ok(text)).untrusted_if(is_untrusted))
    }

    /// Returns the event with that id, if the run may read it, and whether strangers wrote it.
    async fn permitted(&self, id: &str) -> Result<(MirrorSource, bool), String> {
        let event = EventId::parse(id).or(id.parse().ok().map(EventId));
        let is_meant = |OwnEvent { source, .. }: &OwnEvent| {
            ["", "current", &source.delivery_id].contains(&id) || event == Some(source.id())
        };
        match (self.tool_access.own_event.clone().filter(is_meant), self.tool_access.chat.zip(event)) {
            (Some(own), _) => return Ok((own.source, own.is_untrusted)),
            (_, Some((place, event))) => {
                let sessions = self.agent.sessions().map_err(|error| error.message)?;
                let found = sessions.find_mirror(FindMirror { place: place.clone(), event }).await;
                if let Some(Turn { source: Some(source), untrusted, .. }) =
                    found.map_err(|error| error.message)?
                {
                    return Ok((source, untrusted));
                }
            }
            _ => {}
        }
        Err(match self.tool_access.chat {
            Some(_) => format!("no notification in this chat has that id. Find one with {SEARCH}"),
            None => "only the current event can be read: leave id out".into(),
        })
    }
}
