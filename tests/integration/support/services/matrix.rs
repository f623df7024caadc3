//! A stand-in for a Matrix homeserver, with just enough to test faults. `tests/real` runs a real one.

use std::sync::Condvar;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::*;
use crate::support::wait_until;

#[derive(Default)]
pub struct Matrix {
    board: Board,
    /// The events, each with its room. A sync token is the number of events so far.
    events: Mutex<Vec<(String, Value)>>,
    written: Condvar,
    has_synced: AtomicBool,
    must_disconnect: AtomicBool,
    pub is_encrypted: AtomicBool,
    pub is_redacted: AtomicBool,
    /// If this is set, a sync holds only the newest event of a room, and the bot has to page back for the rest.
    pub limits_timelines: AtomicBool,
    /// A fault that strikes the bot's own reactions.
    pub reaction_fault: Fault,
    /// A fault that strikes the list of a private room's members.
    pub members_fault: Fault,
    /// If this is set, a sync that asks for more than one event of each room is too large for the bot.
    pub has_huge_timelines: AtomicBool,
    /// The bot's `m.direct`.
    direct: Mutex<Option<Value>>,
    /// For each room that the bot has made, the membership of the person that it is for.
    pub created_rooms: Mutex<Vec<&'static str>>,
}

/// Refuses with a 400, since a 403 would make the bot join the room and send again.
fn refusal(trouble: Trouble) -> Reply {
    if trouble == Trouble::Refuses { bad(&format!("no, {TOKEN}")) } else { trouble.reply() }
}

fn not_found() -> Reply {
    Reply::Json(404, json!({"errcode": "M_NOT_FOUND"}))
}

impl Matrix {
    pub fn react(&self, post: &Post, user: &str, key: &str) {
        wait_until("the bot has had its first sync", || self.has_synced.load(Ordering::Relaxed));
        let content = json!({"m.relates_to": {"rel_type": "m.annotation", "event_id": post.id, "key": key}});
        self.add_event(&post.chat, "m.reaction", user, content);
    }

    /// Returns the keys of the bot's own reactions to a post.
    pub fn offered(&self, post: &Post) -> Vec<String> {
        let events = self.events.lock().unwrap();
        let own = events.iter().filter(|(_, event)| event["sender"] == "@bot:a");
        let relations = own.map(|(_, event)| &event["content"]["m.relates_to"]);
        relations.filter(|it| it["event_id"] == post.id).filter_map(|it| text(&it["key"])).collect()
    }

    fn add_event(&self, room: &str, kind: &str, sender: &str, content: Value) -> String {
        let mut events = self.events.lock().unwrap();
        let id = format!("$e{}", events.len());
        events
            .push((room.into(), json!({"type": kind, "event_id": id, "sender": sender, "content": content})));
        self.written.notify_all();
        id
    }

    /// Answers the calls that find and make a private room. The rooms are `!direct0`, `!direct1` and so on.
    fn handle_private_rooms(&self, call: &Call, path: &[&str]) -> Option<Reply> {
        let mut rooms = self.created_rooms.lock().unwrap();
        let mut direct = self.direct.lock().unwrap();
        Some(match (&*call.method, path) {
            ("GET", ["joined_rooms"]) => {
                let created = (0..rooms.len()).map(|index| format!("!direct{index}"));
                ok(json!({"joined_rooms": Value::from_iter(created.chain([Self::CHAT.into()]))}))
            }
            ("GET", ["user", "@bot:a", "account_data", "m.direct"]) => {
                direct.clone().map_or_else(not_found, ok)
            }
            ("PUT", ["user", "@bot:a", "account_data", "m.direct"]) => {
                *direct = Some(call.body.clone());
                ok(json!({}))
            }
            ("POST", ["createRoom"]) => {
                rooms.push("leave");
                ok(json!({"room_id": format!("!direct{}", rooms.len() - 1)}))
            }
            (method, ["rooms", room, "state", "m.room.member", _]) => {
                let membership = &mut rooms[room.strip_prefix("!direct")?.parse::<usize>().unwrap()];
                match method {
                    "PUT" if *membership == "join" => Reply::Json(403, json!({"errcode": "M_FORBIDDEN"})),
                    "PUT" => {
                        *membership = "invite";
                        ok(json!({}))
                    }
                    _ => ok(json!({"membership": membership})),
                }
            }
            _ => return None,
        })
    }

    fn handle(&self, call: &Call, path: &[&str]) -> Reply {
        match path {
            _ if let Some(reply) = self.handle_private_rooms(call, path) => reply,
            ["upload"] => uploads::matrix(&self.board, call),
            ["account", "whoami"] => ok(json!({"user_id": "@bot:a"})),
            ["rooms", _, "event", _] if self.is_redacted.load(Ordering::Relaxed) => {
                ok(json!({"content": {}}))
            }
            ["rooms", _, "event", id] if let Some(index) = id.strip_prefix("$e") => {
                ok(self.events.lock().unwrap()[index.parse::<usize>().unwrap()].1.clone())
            }
            ["media", "download", "a", id] if call.path.starts_with("/_matrix/client/v1/") => {
                self.board.sent_files.serve(id)
            }
            ["download", "a", id] if call.path.starts_with("/_matrix/media/v3/") => {
                self.board.sent_files.serve(id)
            }
            ["rooms", _, "event", _] => ok(json!({"content": {"body": "there"}})),
            ["sync"] if self.must_disconnect.swap(false, Ordering::Relaxed) => Reply::HangUp,
            ["sync"]
                if self.has_huge_timelines.load(Ordering::Relaxed)
                    && call.path.contains("%22limit%22%3A50") =>
            {
                ok(json!({"next_batch": "x".repeat(9 << 20)}))
            }
            ["sync"] => self.sync(&call.path),
            ["rooms", _, "messages"] => self.page(&call.path),
            ["rooms", _, "state", ..] if self.is_encrypted.load(Ordering::Relaxed) => {
                ok(json!({"algorithm": "m.megolm.v1.aes-sha2"}))
            }
            ["rooms", Self::CHAT, "joined_members"] => {
                ok(json!({"joined": {"@bot:a": {}, "@u0:a": {}, "@u1:a": {}}}))
            }
            ["rooms", _, "joined_members"] if let Some(reply) = self.members_fault.decide(&call.body) => {
                reply
            }
            ["rooms", _, "joined_members"] => ok(json!({"joined": {"@bot:a": {}, "@u0:a": {}}})),
            ["rooms", _, "send", _, _] if call.text.len() > 64_000 => {
                Reply::Json(413, json!({"errcode": "M_TOO_LARGE"}))
            }
            ["rooms", room, "send", "m.reaction", _] => {
                self.reaction_fault.decide(&call.body).unwrap_or_else(|| {
                    ok(json!({"event_id": self.add_event(room, "m.reaction", "@bot:a", call.body.clone())}))
                })
            }
            ["rooms", room, "send", _, transaction] => {
                let content = call.body.get("m.new_content").unwrap_or(&call.body);
                let relation = &call.body["m.relates_to"];
                let edits = relation["event_id"].as_str().filter(|_| relation["rel_type"] == "m.replace");
                let post = Post {
                    text: self.board.files.get(&content["url"]).or(text(&content["body"])).unwrap(),
                    is_bold: text(&content["formatted_body"]).is_some_and(|html| html.contains("<b>")),
                    pings: content["m.mentions"] != json!({}),
                    under: text(&relation["event_id"])
                        .or(text(&relation["m.in_reply_to"]["event_id"]))
                        .filter(|_| edits.is_none()),
                    chat: room.to_string(),
                    key: Some(transaction.to_string()),
                    ..Post::default()
                };
                let post = post.with_html(content["formatted_body"].as_str().unwrap_or_default());
                self.board
                    .take(post, edits, |n| format!("$p{n}"))
                    .map_or_else(refusal, |id| ok(json!({"event_id": id})))
            }
            _ => not_found(),
        }
    }

    /// Serves a page of history. The first is empty, like a page whose events the bot is not allowed to see.
    fn page(&self, path: &str) -> Reply {
        let parameter = |name| path.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)).unwrap();
        if let Some(position) = parameter("from=").strip_prefix("hidden") {
            return ok(json!({"chunk": [], "end": position}));
        }
        let [from, to] = ["from=", "to="].map(|name| parameter(name).parse::<usize>().unwrap());
        let events = self.events.lock().unwrap();
        ok(json!({"chunk": events[to..from].iter().rev().map(|(_, event)| event).collect::<Vec<_>>()}))
    }

    fn sync(&self, path: &str) -> Reply {
        let since = path.split_once("since=").map(|(_, since)| since.parse::<usize>().unwrap());
        self.has_synced.fetch_or(since.is_some(), Ordering::Relaxed);
        let is_quiet = |events: &mut Vec<_>| Some(events.len()) == since;
        let events = self.events.lock().unwrap();
        let (events, _) =
            self.written.wait_timeout_while(events, Duration::from_millis(300), is_quiet).unwrap();
        let mut rooms = json!({});
        for (index, (room, event)) in events.iter().enumerate().skip(since.unwrap_or(0)) {
            // The filter in the query names each type that the bot wants.
            if !path.contains(event["type"].as_str().unwrap()) {
                continue;
            }
            if self.limits_timelines.load(Ordering::Relaxed) {
                rooms[room]["timeline"] = json!({"limited": true, "prev_batch": format!("hidden{index}")});
            }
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
    fn say(&self, _: &Rig, Saying { text, who, is_private, mentions, under, extra }: Saying) {
        wait_until("the bot has had its first sync", || self.has_synced.load(Ordering::Relaxed));
        let content = json!({
            "msgtype": if who == Who::Bot { "m.notice" } else { "m.text" },
            "body": text,
            "m.mentions": {"user_ids": Vec::from_iter(mentions.then_some("@bot:a"))},
            "m.relates_to": under.map(|root| json!({"rel_type": "m.thread", "event_id": root})),
        });
        let linked = |label: &str, address: &str| {
            let html = format!(r#"{text} <a href="{address}">{label}</a>"#);
            json!({"body": format!("{text} {label}"), "format": "org.matrix.custom.html", "formatted_body": html})
        };
        let content = match extra {
            Extra::Nothing => content,
            Extra::Link { label, address } => merged(content, linked(label, address)),
            Extra::NamesOtherBot => merged(content, linked("Other", "https://matrix.to/#/@u2:a")),
            Extra::File(file) => {
                let url = format!("mxc://a/{}", self.board.sent_files.add(file));
                let body = if text.is_empty() { "upload.bin" } else { text };
                merged(
                    content,
                    json!({"msgtype": "m.file", "body": body, "filename": "upload.bin", "url": url}),
                )
            }
            Extra::AboutLastFile => {
                let events = self.events.lock().unwrap();
                let (_, file) =
                    events.iter().rfind(|(_, event)| event["content"]["url"].is_string()).unwrap();
                merged(content, json!({"m.relates_to": {"m.in_reply_to": {"event_id": file["event_id"]}}}))
            }
            Extra::Forward(_) => panic!("Matrix sends a forward as the person's own message"),
        };
        let room = if is_private { "!private" } else { Self::CHAT };
        self.add_event(room, "m.room.message", &format!("@u{}:a", who as usize), content);
    }

    fn disconnect(&self, _: &Rig) {
        self.must_disconnect.store(true, Ordering::Relaxed);
        wait_until("a sync is dropped", || !self.must_disconnect.load(Ordering::Relaxed));
    }
}
