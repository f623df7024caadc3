//! Carries live chats over from Python Hermes, once. Its tables are only ever read.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use hermes_actors::model::place::Place;
use hermes_actors::model::session::{Change, Entry, Session};
use jiff::Timestamp;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Result, Row, TransactionBehavior};
use serde_json::{Value, json};

use super::transcript;
use crate::config::files;
use crate::config::home::Home;
use crate::sqlite::{Cached, open_read_only};

/// Its mirrors have no other mark.
const MIRROR_LABELS: [&str; 2] = ["[Webhook delivery:", "[Cron delivery:"];
const UNASKED: &str = "(The next message was not asked for.)";
const MULTI_PART: &str = "\0json:";
const MAX_COMPRESSIONS: usize = 1000;
/// Python Hermes's list of chats, which grows with their number.
const MAX_ROUTING_BYTES: usize = 256 << 20;

/// A chat's current session.
struct Live {
    id: String,
    session: Session,
}

pub(super) fn once(db: &mut Connection, home: &Home) -> Result<()> {
    if db.value::<bool>("SELECT true FROM gw_flags WHERE name = 'imported'", [])?.is_some() {
        return Ok(());
    }
    // A gateway that served several profiles kept all their chats in the default profile's file.
    let root = home.default_profile();
    let shared = Some(root.state_db()).filter(|path| *home != root && path.exists());
    let shared =
        shared.and_then(|path| open_if_python(&path).inspect_err(|error| left_behind(&root, error)).ok()?);
    if shared.is_none() && !is_python(db)? {
        return Ok(());
    }
    let own_prefix =
        format!("agent:{}{}:", home.profile, if home.profile.as_str() == "main" { "~" } else { "" });
    let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut chats = Vec::new();
    chats.extend(shared.iter().map(|shared| (shared, &root, vec![own_prefix.as_str()])));
    chats.extend(is_python(&db)?.then(|| (&*db, home, vec![own_prefix.as_str(), "agent:main:"])));
    let mut count = 0;
    for (source, folder, prefixes) in chats {
        for live in live_chats(source, folder, home, &prefixes)
            .inspect_err(|it| left_behind(folder, it))
            .unwrap_or_default()
        {
            let entries =
                entries(source, &live).inspect_err(|error| left_behind(folder, error)).unwrap_or_default();
            entries.iter().try_for_each(|entry| transcript::apply(&db, entry).map(drop))?;
            count += usize::from(!entries.is_empty());
        }
    }
    db.run("INSERT INTO gw_flags VALUES ('imported')", [])?;
    db.commit()?;
    tracing::info!(profile = %home.profile, "Carried {count} live chat(s) over from Python Hermes");
    Ok(())
}

/// A table that we cannot make sense of must not stop new conversations.
fn left_behind(home: &Home, error: &rusqlite::Error) {
    tracing::warn!(
        "Some of Python Hermes's chats in {} are not carried over: {error}",
        home.state_db().display()
    );
}

fn is_python(db: &Connection) -> Result<bool> {
    Ok(db.table_exists(None, "sessions")? && db.table_exists(None, "messages")?)
}

fn open_if_python(path: &Path) -> Result<Option<Connection>> {
    let db = open_read_only(path)?;
    Ok(is_python(&db)?.then_some(db))
}

/// Releases differ in their columns, so one that is absent reads as null.
fn text(row: &Row, column: &str) -> Option<String> {
    match row.get_ref(column).ok()? {
        ValueRef::Text(bytes) => Some(String::from_utf8_lossy(bytes).into()),
        ValueRef::Integer(number) => Some(number.to_string()),
        _ => None,
    }
}

fn time(row: &Row, column: &str) -> Option<Timestamp> {
    Timestamp::from_microsecond((row.get::<_, f64>(column).ok()? * 1e6) as i64).ok()
}

/// `folder` holds `source`, and `home` is the profile that takes the chats.
fn live_chats(source: &Connection, folder: &Home, home: &Home, prefixes: &[&str]) -> Result<Vec<Live>> {
    // Each of the three overrules the one before.
    let sql = "SELECT * FROM sessions WHERE ended_at IS NULL ORDER BY started_at";
    let open_sessions = source.all(sql, [], |row| {
        let origin: Value = ["chat_id", "chat_type", "thread_id", "user_id"]
            .into_iter()
            .map(|it| (it, text(row, it)))
            .collect();
        let entry = json!({"session_id": text(row, "id"), "platform": text(row, "source"), "origin": origin});
        Ok(text(row, "session_key").map(|key| (key, entry)))
    })?;
    let mut routing: BTreeMap<String, Value> = open_sessions.into_iter().flatten().collect();
    let copy = File::open(folder.folder().join("sessions/sessions.json"));
    let copy = copy.and_then(|file| files::read_up_to(file, MAX_ROUTING_BYTES)).ok();
    routing
        .extend(copy.and_then(|text| serde_json::from_str::<BTreeMap<_, _>>(&text).ok()).unwrap_or_default());
    if source.table_exists(None, "gateway_routing")? {
        let entry = |row: &Row| text(row, "session_key").zip(text(row, "entry_json")?.parse().ok());
        routing.extend(
            source
                .all("SELECT * FROM gateway_routing ORDER BY updated_at", [], |row| Ok(entry(row)))
                .inspect_err(|error| left_behind(folder, error))
                .unwrap_or_default()
                .into_iter()
                .flatten(),
        );
    }
    routing.retain(|key, _| prefixes.iter().any(|prefix| key.starts_with(prefix)));
    Ok(routing.iter().filter_map(|(key, entry)| live(key, entry, home)).collect())
}

fn live(key: &str, entry: &Value, home: &Home) -> Option<Live> {
    let field = |name| match &entry["origin"][name] {
        Value::Number(number) => Some(number.to_string()),
        other => other.as_str().filter(|text| !text.is_empty()).map(String::from),
    };
    let platform =
        field("platform").or(entry["platform"].as_str().map(Into::into)).filter(|it| it != "webhook")?;
    let thread = field("thread_id");
    let place = Place::new(&home.profile, &platform, &field("chat_id")?, thread.as_deref());
    // To Python Hermes a forum's General topic is a shared thread, and to us it is the group itself.
    let is_general_topic = thread.is_some() && place.thread.is_none();
    let is_own = |user: &String| key.ends_with(&format!(":{user}")) || is_general_topic;
    let member = field("user_id").filter(|user| key.split(':').nth(3) != Some("dm") && is_own(user));
    Some(Live { id: entry["session_id"].as_str()?.into(), session: Session { place, member } })
}

/// A session that was compressed goes on in its child.
fn continued(source: &Connection, mut id: String) -> String {
    let sql =
        "SELECT child.id FROM sessions parent JOIN sessions child ON child.parent_session_id = parent.id
               WHERE parent.id = ?1 AND parent.end_reason = 'compression' AND child.source = parent.source
               ORDER BY child.started_at DESC";
    for _ in 0..MAX_COMPRESSIONS {
        let Ok(Some(child)) = source.value(sql, [&id]) else { break };
        id = child;
    }
    id
}

fn entries(source: &Connection, live: &Live) -> Result<Vec<Entry>> {
    let id = continued(source, live.id.clone());
    let Some(started) =
        source.first("SELECT * FROM sessions WHERE id = ?1", [&id], |row| Ok(time(row, "started_at")))?
    else {
        return Ok(Vec::new());
    };
    let rows = source.all("SELECT * FROM messages WHERE session_id = ?1 ORDER BY id", [&id], |row| {
        let is_step =
            text(row, "tool_calls").is_some_and(|calls| !matches!(calls.as_str(), "" | "[]" | "null"));
        let is_shown = text(row, "active").is_none_or(|active| active != "0") && !is_step;
        Ok((text(row, "role"), text(row, "content").filter(|_| is_shown).map(words), time(row, "timestamp")))
    })?;
    let mut entries = vec![Entry::new(live.session.clone(), Change::Opened, started.unwrap_or_default())];
    for (role, content, at) in rows {
        let (Some(text), Some(last)) = (content.filter(|text| !text.trim().is_empty()), entries.last_mut())
        else {
            continue;
        };
        let change = match (role.as_deref(), &mut last.change) {
            (Some("user"), _) if MIRROR_LABELS.iter().any(|label| text.starts_with(label)) => {
                Change::Mirror { text, creates_session: false }
            }
            (Some("user"), _) => Change::Exchange { speaker: None, question: text, answer: None },
            (Some("assistant"), Change::Exchange { answer: answer @ None, .. }) => {
                *answer = Some(text);
                continue;
            }
            // A summary of earlier turns, or a message from its `hermes send`.
            (Some("assistant"), _) => {
                Change::Exchange { speaker: None, question: UNASKED.into(), answer: Some(text) }
            }
            _ => continue,
        };
        // Its rows are in order by id, and not always by time.
        let after_last = Timestamp::from_microsecond(last.at.as_microsecond() + 1).unwrap_or(last.at);
        entries.push(Entry::new(live.session.clone(), change, at.unwrap_or_default().max(after_last)));
    }
    Ok(entries)
}

/// The text of a message that may also hold pictures.
fn words(content: String) -> String {
    let Some(parts) = content.strip_prefix(MULTI_PART) else { return content };
    let parts: Vec<Value> = serde_json::from_str(parts).unwrap_or_default();
    parts.iter().filter_map(|part| part["text"].as_str().or(part.as_str())).collect::<Vec<_>>().join("\n")
}
