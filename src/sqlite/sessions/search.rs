//! Finds mirrors in one chat.

use hermes_actors::model::names::EventId;
use hermes_actors::model::place::Place;
use hermes_actors::model::recall::Search;
use hermes_actors::model::session::Turn;
use rusqlite::{Connection, Result};

use super::transcript::{find_place, turn};
use crate::sqlite::{Cached, like_pattern, to_json};

/// Terms too short for the index are tested by SQLite, which is quicker than reading each row out.
const HOLDS_SHORT_TERMS: &str =
    r"NOT EXISTS (SELECT 1 FROM json_each(?4) WHERE t.text NOT LIKE value ESCAPE '\')";

/// The lower case of İ, which the index spells otherwise.
const DOTTED_I: &str = "i\u{307}";

/// The place, and the chat itself if the place is a thread in it.
fn covered(db: &Connection, place: &Place) -> Result<Vec<i64>> {
    let mut ids: Vec<_> =
        find_place(db, place)?.into_iter().chain(find_place(db, &place.in_thread(None))?).collect();
    ids.dedup();
    Ok(ids)
}

pub(super) fn mirrors(db: &Connection, search: &Search) -> Result<Vec<Turn>> {
    let of_route = search.route.as_ref().map(|route| format!(": {route}]"));
    let trigrams: Vec<_> = search
        .terms
        .iter()
        .chain(&of_route)
        .flat_map(|term| term.split(DOTTED_I))
        .flat_map(trigrams)
        .collect();
    // LIKE knows the letter case of ASCII alone.
    let is_short =
        |term: &&String| term.chars().count() < 3 && (term.is_ascii() || term.to_uppercase() == **term);
    let short =
        to_json(&search.terms.iter().filter(is_short).map(|term| like_pattern(term)).collect::<Vec<_>>())?;
    let (source, order) = match trigrams.is_empty() {
        true => ("gw_turns t WHERE ?5 = ''", "at DESC, id DESC"),
        false => ("gw_trigrams(?5) g CROSS JOIN gw_turns t WHERE id = g.rowid", "g.rowid DESC"),
    };
    let sql = format!(
        "SELECT t.* FROM {source} AND place = ?1 AND at BETWEEN ?2 AND ?3 AND {HOLDS_SHORT_TERMS} ORDER BY {order}"
    );
    let (mut statement, mut found) = (db.prepare_cached(&sql)?, Vec::new());
    for place in covered(db, &search.place)? {
        let values =
            (place, search.since.as_microsecond(), search.until.as_microsecond(), &short, trigrams.join(" "));
        let matching = statement
            .query_map(values, turn)?
            .filter(|row| row.as_ref().map_or(true, |it| search.matches(&it.text)));
        found.extend(matching.take(search.limit).collect::<Result<Vec<_>>>()?);
    }
    found.sort_by_key(|turn| std::cmp::Reverse(turn.at));
    found.truncate(search.limit);
    Ok(found)
}

/// Each in quotes, so that nothing in a term is read as an operator.
fn trigrams(term: &str) -> Vec<String> {
    let letters: Vec<_> = term.replace('\0', "").chars().collect();
    letters.windows(3).map(|three| format!("\"{}\"", String::from_iter(three).replace('"', "\"\""))).collect()
}

pub(super) fn mirror_of(db: &Connection, place: &Place, event: EventId) -> Result<Option<Turn>> {
    let sql = "SELECT * FROM gw_turns INDEXED BY gw_mirrors_by_event
               WHERE event = ?1 AND place IN (SELECT value FROM json_each(?2)) ORDER BY id DESC";
    db.first(sql, (event.0, to_json(&covered(db, place)?)?), turn)
}

/// A removal adds to the index, until a merge that may be months away. So the index is rewritten each time
/// that about an eighth of the mirrors have gone. `first_removed` is the oldest that just went.
pub(super) fn compact_if_due(db: &Connection, first_removed: u64) -> Result<()> {
    let sql = "SELECT id, (SELECT max(id) FROM gw_turns) FROM gw_turns WHERE id > ?1 AND kind = 'mirror' ORDER BY id LIMIT 1";
    let kept: Option<(u64, u64)> = db.first(sql, [first_removed], |row| row.try_into())?;
    let is_due = kept.is_none_or(|(oldest, newest)| {
        let stride = ((newest - oldest) / 8).next_power_of_two();
        first_removed / stride != oldest / stride
    });
    if is_due {
        db.run("INSERT INTO gw_trigrams (gw_trigrams) VALUES ('optimize')", [])?;
    }
    Ok(())
}
