//! `local`: the chat of `hermes chat`. A message is sent by being given a receipt, and readers follow the
//! ledger's receipts, so what arrives while nobody is looking can be read later.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use hermes_actors::model::access::{Access, Incoming};
use hermes_actors::model::document::Document;
use hermes_actors::model::names::{ProfileName, fresh_id};
use hermes_actors::model::place::Place;
use hermes_actors::ports::{Limits, Platform, SendOutcome};

use super::{Adapter, Setup};
use crate::config::Config;
use crate::config::problems::Problems;

pub const NAME: &str = "local";
pub const MAIN_CHAT: &str = "main";

struct Local;

/// Whoever holds the admin token is let in.
pub(super) fn configure(config: &Config, problems: &Problems) -> Option<Setup> {
    let home = config.variable("LOCAL_HOME_CHANNEL", problems).text().unwrap_or_else(|| MAIN_CHAT.into());
    Some(Setup {
        access: Access::everyone(),
        home: Some(home),
        check_chat_id: |_| Ok(()),
        shown: serde_json::json!({}),
        token: None,
        open: Box::new(|_| Ok(Arc::new(Local))),
    })
}

pub fn place(profile: &ProfileName, chat: &str) -> Place {
    Place::new(profile, NAME, chat, None)
}

pub fn incoming(place: Place, text: String) -> Incoming {
    Incoming {
        id: fresh_id(),
        place,
        in_group: false,
        sender_id: "operator".into(),
        sender_name: "Operator".into(),
        text: Some(text).filter(|text| !text.trim().is_empty()),
        addresses_bot: true,
        reply_to: None,
    }
}

impl Platform for Local {
    fn limits(&self, _chat: &str) -> Limits {
        Limits::NONE
    }

    fn send<'a>(&'a self, place: &'a Place, _part: &'a Document) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(async { SendOutcome::Sent { chat: place.chat.id.clone(), message_id: fresh_id() } })
    }
}

impl Adapter for Local {}
