//! Alerts over hours and days, with all the actors running.

mod escalation;
mod groups;
mod investigating;
mod life;
mod muting;
mod order;
mod reading;
mod reloading;

use std::time::Duration;

use hermes_actors::inbox::Receive;
use hermes_actors::model::names::ProfileName;
use hermes_actors::model::random::fresh_id;
use hermes_actors::model::session::access::{Incoming, Replied};
use serde_json::{Value, json};

use super::bench::{Attempt, Bench};
use crate::platforms::local;

/// The clock starts on a Monday at 00:00, when dev1's week begins.
const PEOPLE: &str = "
timezone: UTC
people: {dev1: {local: dev1}, dev2: {local: dev2}, away: {local: away, notify: [local]}}
schedules: {primary: {people: [dev1, dev2], rotate: 7d, from: '2026-03-02T00:00'}}";

/// Makes a script with the route `r`, which has these further keys.
macro_rules! alerting {
    ($keys:literal) => {
        Script {
            can_edit: true,
            settings: super::PEOPLE,
            more_routes: concat!(
                ", r: {secret: s, deliver_only: true, prompt: '{status}: {name}', ",
                "alert: {key: name, title: '{name}', severity: '{severity}', labels: labels, members: hosts.*.id, ",
                "resolved_when: {field: status, equals: resolved}}, ",
                $keys,
                "}"
            ),
            ..Script::default()
        }
    };
}
use alerting;

impl Bench {
    /// Returns the event's delivery id.
    async fn fire_with(&self, name: &str, fields: Value) -> String {
        let mut payload = json!({"name": name, "status": "firing", "severity": "warning"});
        payload.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let id = fresh_id();
        self.submit(self.verified_payload("r", &id, &payload)).await;
        self.settle().await;
        id
    }

    async fn fire(&self, name: &str) -> String {
        self.fire_with(name, json!({})).await
    }

    async fn end(&self, name: &str) -> String {
        self.fire_with(name, json!({"status": "resolved"})).await
    }

    /// dev1 writes in a group, and this returns the answer.
    async fn say(&self, chat: &str, text: &str, reply_to: Option<&Attempt>) -> String {
        let before = self.sent_to(chat).len();
        let message = Incoming {
            in_group: true,
            text: Some(text.into()),
            reply_to: reply_to.map(|it| Replied {
                message_id: it.message_id.clone(),
                text: None,
                selected: None,
            }),
            ..Incoming::new(fresh_id(), local::place(&ProfileName::default(), chat), "dev1".into())
        };
        self.pipeline.inbox.send(Receive(message)).await.unwrap().unwrap();
        self.settle().await;
        let mut new = self.sent_to(chat).into_iter().skip(before);
        new.find(|it| !it.is_edit).map(|answer| answer.text).unwrap_or_default()
    }

    /// The clock moves only once nothing else is left to do.
    async fn settle(&self) {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }

    /// Returns the minute and the first line of each new message in a chat.
    fn headings(&self, chat: &str) -> Vec<String> {
        let new = self.sent_to(chat).into_iter().filter(|it| !it.is_edit);
        new.map(|it| format!("{} {}", it.at.as_secs() / 60, it.text.lines().next().unwrap())).collect()
    }

    /// Returns a message as it reads now.
    fn current(&self, message: &Attempt) -> Attempt {
        self.sent_to(&message.chat).into_iter().rfind(|it| it.message_id == message.message_id).unwrap()
    }
}

fn buttons(message: &Attempt) -> Vec<&'static str> {
    message.controls.buttons.iter().map(|button| button.kind.word()).collect()
}
