//! As much of a homeserver as faults need. `tests/real` has a whole one.

use std::sync::Condvar;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::*;
use crate::support::wait_until;

#[derive(Default)]
pub struct Matrix {
    board: Board,
    /// Each with its room. A sync's position is a count of them.
    events: Mutex<Vec<(&'static str, Value)>>,
    written: Condvar,
    has_synced: AtomicBool,
    must_disconnect: AtomicBool,
    pub is_encrypted: AtomicBool,
    pub is_redacted: AtomicBool,
}

/// A 403 would make the bot join, and send again.
fn refusal(trouble: Trouble) -> Reply {
    if trouble == Trouble::Refuses { bad(&format!("no, {TOKEN}")) } else { trouble.reply() }
}

impl Matrix {
    fn handle(&self, call: &Call, path: &[&str]) -> Reply {
        match path {
            ["account", "whoami"] => ok(json!({"user_id": "@bot:a"})),
            ["joined_rooms"] => ok(json!({"joined_rooms": [Self::CHAT]})),
            ["rooms", _, "event", _] if self.is_redacted.load(Ordering::Relaxed) => {
                ok(json!({"content": {}}))
            }
            ["rooms", _, "event", _] => ok(json!({"content": {"body": "there"}})),
            ["sync"] if self.must_disconnect.swap(false, Ordering::Relaxed) => Reply::HangUp,
            ["sync"] => self.sync(call.path.split_once("since=").map(|(_, since)| since.parse().unwrap())),
            ["rooms", _, "state", ..] if self.is_encrypted.load(Ordering::Relaxed) => {
                ok(json!({"algorithm": "m.megolm.v1.aes-sha2"}))
            }
            ["rooms", Self::CHAT, "joined_members"] => {
                ok(json!({"joined": {"@bot:a": {}, "@u0:a": {}, "@u1:a": {}}}))
            }
            ["rooms", _, "joined_members"] => ok(json!({"joined": {"@bot:a": {}, "@u0:a": {}}})),
            ["rooms", _, "send", _, _] if call.text.len() > 64_000 => {
                Reply::Json(413, json!({"errcode": "M_TOO_LARGE"}))
            }
            ["rooms", _, "send", _, transaction] => {
                let (content, relation) =
                    (call.body.get("m.new_content").unwrap_or(&call.body), &call.body["m.relates_to"]);
                let edits = relation["event_id"].as_str().filter(|_| relation["rel_type"] == "m.replace");
                let post = Post {
                    text: text(&content["body"]).unwrap(),
                    is_bold: text(&content["formatted_body"]).is_some_and(|html| html.contains("<b>")),
                    pings: content["m.mentions"] != json!({}),
                    under: text(&relation["event_id"])
                        .or(text(&relation["m.in_reply_to"]["event_id"]))
                        .filter(|_| edits.is_none()),
                    key: Some(transaction.to_string()),
                    ..Post::default()
                };
                self.board
                    .take(post, edits, |n| format!("$p{n}"))
                    .map_or_else(refusal, |id| ok(json!({"event_id": id})))
            }
            _ => Reply::Json(404, json!({"errcode": "M_NOT_FOUND"})),
        }
    }

    fn sync(&self, since: Option<usize>) -> Reply {
        self.has_synced.fetch_or(since.is_some(), Ordering::Relaxed);
        let is_quiet = |events: &mut Vec<_>| Some(events.len()) == since;
        let events = self
            .written
            .wait_timeout_while(self.events.lock().unwrap(), Duration::from_millis(300), is_quiet)
            .unwrap()
            .0;
        let mut rooms = json!({});
        for (room, event) in &events[since.unwrap_or(0)..] {
            let timeline = &mut rooms[room]["timeline"]["events"];
            *timeline = timeline.as_array().into_iter().flatten().chain([event]).cloned().collect();
        }
        ok(json!({"next_batch": events.len().to_string(), "rooms": {"join": rooms}}))
    }
}

impl Service for Matrix {
    const NAME: &str = "matrix";
    const CHAT: &str = "!ops";

    fn board(&self) -> &Board {
        &self.board
    }

    fn start(self: Arc<Self>) -> Value {
        let url = serve_with("Bearer", move |call, path| self.handle(call, &path[3..]));
        json!({"homeserver": url, "token": TOKEN, "allow_from": ["@u0:a", "@u2:a"]})
    }
}

impl Chat for Matrix {
    fn say(&self, _: &Rig, Saying { text, who, is_private, mentions, under }: Saying) {
        wait_until("the bot has had its first sync", || self.has_synced.load(Ordering::Relaxed));
        let content = json!({
            "msgtype": if who == Who::Bot { "m.notice" } else { "m.text" },
            "body": text,
            "m.mentions": {"user_ids": Vec::from_iter(mentions.then_some("@bot:a"))},
            "m.relates_to": under.map(|root| json!({"rel_type": "m.thread", "event_id": root})),
        });
        let mut events = self.events.lock().unwrap();
        let event = json!({"type": "m.room.message", "event_id": format!("$e{}", events.len()), "sender": format!("@u{}:a", who as usize), "content": content});
        events.push((if is_private { "!private" } else { Self::CHAT }, event));
        self.written.notify_all();
    }

    fn disconnect(&self, _: &Rig) {
        self.must_disconnect.store(true, Ordering::Relaxed);
        wait_until("a sync is dropped", || !self.must_disconnect.load(Ordering::Relaxed));
    }
}
