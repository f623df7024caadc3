//! `deliver: log` writes the answer to the gateway's log.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use hermes_actors::model::access::Access;
use hermes_actors::model::document::Document;
use hermes_actors::model::place::Place;
use hermes_actors::model::text::one_line;
use hermes_actors::ports::{Limits, Platform, SendOutcome};

use super::{Adapter, Setup};
use crate::config::Config;
use crate::config::problems::Problems;

/// `hermes deliveries show` has the rest.
const LOGGED_CHARS: usize = 2000;

struct Log;

pub(super) fn configure(_: &Config, _: &Problems) -> Option<Setup> {
    Some(Setup {
        access: Access::default(),
        home: Some("gateway".into()),
        check_chat_id: |_| Ok(()),
        shown: serde_json::json!({}),
        token: None,
        open: Box::new(|_| Ok(Arc::new(Log))),
    })
}

impl Platform for Log {
    fn limits(&self, _chat: &str) -> Limits {
        Limits::NONE
    }

    fn send<'a>(&'a self, place: &'a Place, part: &'a Document) -> LocalBoxFuture<'a, SendOutcome> {
        tracing::info!(profile = %place.chat.profile, "Answer: {}", one_line(part.flattened().text(), LOGGED_CHARS));
        Box::pin(async { SendOutcome::Sent { chat: place.chat.id.clone(), message_id: "-".into() } })
    }
}

impl Adapter for Log {}
