//! Carries live chats over from Python Hermes, once. Its tables are only ever read.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use hermes_actors::model::message::place::Place;
use hermes_actors::model::session::{Change, Entry, Session};
use hermes_actors::ports::{StoreError, StoreResult};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{NAME, in_transaction};
use crate::home::Home;
use crate::home::files;
use crate::storage::db::{self, Db, Params, Row, Sql};
use crate::storage::sessions::{Intent, apply_entry};
use crate::storage::sqlite::driver::Sqlite;
use crate::storage::sqlite::errors::store_error;
use crate::storage::sqlite::format::open_read_only;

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

/// A database of Python Hermes's, and which of its chats belong to the profile that is being filled.
struct PythonChats<'a> {
    db: &'a Sqlite,
    /// The profile whose folder holds the database.
    folder: &'a Home,
    key_prefixes: Vec<&'a str>,
}

pub fn once(db: &Sqlite, home: &Home) -> StoreResult<()> {
    if db.exists("SELECT 1 FROM gw_flags WHERE name = 'imported'", ())? {
        return Ok(());
    }
    // A gateway that served several profiles kept all their chats in the default profile's file.
    let root = home.default_profile();
    let mut shared = None;
    if *home != root && root.state_db().exists() {
        shared = unless_unreadable(&root, open_if_python(&root.state_db()))?;
    }
    let own_prefix =
        format!("agent:{}{}:", home.profile, if home.profile.as_str() == "main" { "~" } else { "" });
    let mut sources = Vec::new();
    if let Some(shared) = &shared {
        sources.push(PythonChats { db: shared, folder: &root, key_prefixes: vec![&own_prefix] });
    }
    if is_python(db)? {
        sources.push(PythonChats { db, folder: home, key_prefixes: vec![&own_prefix, "agent:main:"] });
    }
    if sources.is_empty() {
        return Ok(());
    }
    let count = in_transaction(db, Intent::Write, || {
        let mut count = 0;
        for source in &sources {
            count += carry_over(source, db, home)?;
        }
        db.run("INSERT INTO gw_flags VALUES ('imported')", ())?;
        Ok(count)
    })?;
    tracing::info!(profile = %home.profile, "Carried {count} live chat(s) over from Python Hermes");
    Ok(())
}

/// Returns how many chats it carried over.
fn carry_over(source: &PythonChats, db: &Sqlite, home: &Home) -> StoreResult<usize> {
    let chats = live_chats(source.db, source.folder, home, &source.key_prefixes);
    let mut count = 0;
    for live in unless_unreadable(source.folder, chats)? {
        let entries = unless_unreadable(source.folder, entries(source.db, &live))?;
        for entry in &entries {
            apply_entry(db, entry)?;
        }
        count += usize::from(!entries.is_empty());
    }
    Ok(count)
}

/// An error that may pass fails the import, so that the next attempt carries everything over.
fn unless_unreadable<T: Default>(home: &Home, read: StoreResult<T>) -> StoreResult<T> {
    match read {
        Err(error) if !error.is_transient() => {
            left_behind(home, &error);
            Ok(T::default())
        }
        read => read,
    }
}

/// A table that we cannot make sense of must not stop new conversations.
fn left_behind(home: &Home, error: &StoreError) {
    tracing::warn!(
        "Some of Python Hermes's chats in {} are not carried over: {error}",
        home.state_db().display()
    );
}

fn is_python(db: &Sqlite) -> StoreResult<bool> {
    Ok(db.has_table("sessions")? && db.has_table("messages")?)
}

fn open_if_python(path: &Path) -> StoreResult<Option<Sqlite>> {
    let db = Sqlite::new(open_read_only(path).map_err(|error| store_error(NAME, &error))?, NAME);
    Ok(is_python(&db)?.then_some(db))
}

/// The file is local and is read once, so these queries need no limit.
fn every_row<T>(
    db: &Sqlite,
    sql: &str,
    params: impl Params,
    read: impl Fn(&Row) -> T,
) -> StoreResult<Vec<T>> {
    let mut rows = Vec::new();
    db.query(sql, &params.values(), &mut |cells| {
        rows.push(read(&Row::new(NAME, cells)));
        Ok(())
    })?;
    Ok(rows)
}

/// Python Hermes's releases differ in their columns, so one that is absent reads as null.
fn text(row: &Row, column: &str) -> Option<String> {
    match row.value(column).ok()? {
        db::Value::Text(text) => Some(text.into()),
        db::Value::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into()),
        db::Value::Integer(number) => Some(number.to_string()),
        _ => None,
    }
}

fn time(row: &Row, column: &str) -> Option<Timestamp> {
    let seconds = match row.value(column).ok()? {
        db::Value::Real(seconds) => seconds,
        db::Value::Integer(seconds) => seconds as f64,
        _ => return None,
    };
    Timestamp::from_microsecond((seconds * 1e6) as i64).ok()
}

/// `folder` holds `source`, and `home` is the profile that takes the chats.
fn live_chats(source: &Sqlite, folder: &Home, home: &Home, prefixes: &[&str]) -> StoreResult<Vec<Live>> {
    // The open sessions are overruled by sessions.json, and both by the table gateway_routing.
    let sql = "SELECT * FROM sessions WHERE ended_at IS NULL ORDER BY started_at";
    let open_sessions = every_row(source, sql, (), |row| {
        let origin: Value = ["chat_id", "chat_type", "thread_id", "user_id"]
            .into_iter()
            .map(|it| (it, text(row, it)))
            .collect();
        let entry = json!({"session_id": text(row, "id"), "platform": text(row, "source"), "origin": origin});
        text(row, "session_key").map(|key| (key, entry))
    })?;
    let mut routing: BTreeMap<String, Value> = open_sessions.into_iter().flatten().collect();
    let copy = File::open(folder.folder().join("sessions/sessions.json"));
    let copy = copy.and_then(|file| files::read_up_to(file, MAX_ROUTING_BYTES)).ok();
    routing
        .extend(copy.and_then(|text| serde_json::from_str::<BTreeMap<_, _>>(&text).ok()).unwrap_or_default());
    if source.has_table("gateway_routing")? {
        let entry = |row: &Row| text(row, "session_key").zip(text(row, "entry_json")?.parse().ok());
        let entries = every_row(source, "SELECT * FROM gateway_routing ORDER BY updated_at", (), entry);
        let entries = entries.inspect_err(|error| left_behind(folder, error)).unwrap_or_default();
        routing.extend(entries.into_iter().flatten());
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
    let ends_key = |id: &String| key.ends_with(&format!(":{id}"));
    // In Feishu, a member's key ends in their union id, which is the other id here.
    let has_other_id = field("user_id_alt").is_some_and(|id| ends_key(&id));
    let is_own = |user: &String| ends_key(user) || has_other_id || is_general_topic;
    let member = field("user_id").filter(|user| key.split(':').nth(3) != Some("dm") && is_own(user));
    Some(Live { id: entry["session_id"].as_str()?.into(), session: Session { place, member } })
}

/// A session that was compressed goes on in its child.
fn continued(source: &Sqlite, mut id: String) -> String {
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

fn entries(source: &Sqlite, live: &Live) -> StoreResult<Vec<Entry>> {
    let id = continued(source, live.id.clone());
    let Some(started) =
        source.first("SELECT * FROM sessions WHERE id = ?1", [&id], |row| Ok(time(row, "started_at")))?
    else {
        return Ok(Vec::new());
    };
    let rows = every_row(source, "SELECT * FROM messages WHERE session_id = ?1 ORDER BY id", [&id], |row| {
        let is_step =
            text(row, "tool_calls").is_some_and(|calls| !matches!(calls.as_str(), "" | "[]" | "null"));
        let is_shown = text(row, "active").is_none_or(|active| active != "0") && !is_step;
        (text(row, "role"), text(row, "content").filter(|_| is_shown).map(words), time(row, "timestamp"))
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
