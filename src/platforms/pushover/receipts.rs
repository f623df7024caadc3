//! Asks Pushover which pages have been acknowledged, and acks their alerts. This needs no public address.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use hermes_actors::inbox::{ChatInbox, PageAcknowledged};
use hermes_actors::model::alert::AlertId;
use hermes_actors::model::message::place::Place;
use hermes_actors::runtime::Address;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::sleep;

use super::{INFO, Pushover};
use crate::platforms::common::link::store;
use crate::platforms::common::rest::Failure;

/// Pushover asks for no shorter pause than this, and for no more connections.
const POLL_PAUSE: Duration = Duration::from_secs(5);
const POLLS_AT_ONCE: usize = 2;
/// Past this many, the user who has the most loses their oldest. Its page still repeats, and its link still works.
const MAX_RECEIPTS: usize = 200;
const BOOKMARK: &str = "receipts";

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct OpenReceipt {
    id: String,
    alert: AlertId,
    user: String,
}

#[derive(Default)]
pub(super) struct OpenReceipts {
    /// The pages that still repeat, the oldest first.
    open: watch::Sender<Vec<OpenReceipt>>,
    /// Whether those that the last gateway left have been read.
    is_loaded: AtomicBool,
}

impl OpenReceipts {
    pub fn add(&self, id: String, alert: AlertId, user: &str) {
        self.open.send_modify(|open| {
            open.push(OpenReceipt { id, alert, user: user.into() });
            if open.len() > MAX_RECEIPTS {
                let share = |at: &usize| open.iter().filter(|other| other.user == open[*at].user).count();
                let oldest_of_most = (0..open.len()).rev().max_by_key(share).unwrap_or_default();
                open.remove(oldest_of_most);
            }
        });
    }

    pub fn may_have_any(&self) -> bool {
        !self.is_loaded.load(Ordering::Relaxed) || !self.open.borrow().is_empty()
    }

    pub fn has_any_for(&self, alert: AlertId, user: &str) -> bool {
        self.open.borrow().iter().any(|it| it.alert == alert && it.user == user)
    }

    pub fn remove_all_for(&self, alert: AlertId, user: &str) {
        self.open.send_modify(|open| open.retain(|it| it.alert != alert || it.user != user));
    }
}

impl Pushover {
    /// The receipts are kept in the ledger, so that an acknowledgement also counts after a restart or on another node.
    pub(super) async fn watch_receipts(&self, inbox: &Address<ChatInbox>) {
        let stored = self.link.bookmark(inbox, BOOKMARK, None).await.unwrap_or_default();
        let stored: Vec<OpenReceipt> = serde_json::from_str(&stored).unwrap_or_default();
        let mut changes = self.receipts.open.subscribe();
        self.receipts.open.send_modify(|open| {
            open.retain(|it| !stored.contains(it));
            open.splice(0..0, stored);
        });
        self.receipts.is_loaded.store(true, Ordering::Relaxed);
        let saving = async {
            while changes.changed().await.is_ok() {
                let json = serde_json::to_string(&*changes.borrow_and_update()).unwrap_or_default();
                self.link.bookmark(inbox, BOOKMARK, Some(json)).await;
            }
        };
        futures_util::future::join(saving, self.poll_for_ever(inbox)).await;
    }

    async fn poll_for_ever(&self, inbox: &Address<ChatInbox>) {
        let mut receipts = self.receipts.open.subscribe();
        while let Ok(open) = receipts.wait_for(|open| !open.is_empty()).await.map(|open| open.clone()) {
            let mut polls =
                stream::iter(&open).map(|it| self.poll(inbox, it)).buffer_unordered(POLLS_AT_ONCE);
            // Only a whole round ends a failure, so that a page that can be read does not hide one that cannot.
            let mut has_failed = false;
            while let Some(polled) = polls.next().await {
                if let Err(failure) = polled
                    && !has_failed
                {
                    self.link.report(failure.reason(), "An acknowledgement there may not ack its alert");
                    has_failed = true;
                }
            }
            if !has_failed {
                self.link.up("the application");
            }
            sleep(POLL_PAUSE).await;
        }
    }

    async fn poll(&self, inbox: &Address<ChatInbox>, receipt: &OpenReceipt) -> Result<(), Failure> {
        let request = self.rest.request(Method::GET, &["1", "receipts", &format!("{}.json", receipt.id)]);
        let polled = self.call(request.query(&[("token", self.token.expose())])).await;
        let is_over = match &polled {
            Ok(reply) if reply.body["acknowledged"] == 1 => {
                let user = reply.id("acknowledged_by").unwrap_or_else(|| receipt.user.clone());
                let chat = Place::new(&self.link.profile, INFO.name, &user, None).chat;
                store(inbox, PageAcknowledged { chat, alert: receipt.alert }).await;
                true
            }
            Ok(reply) => reply.body["expired"] == 1,
            Err(failure) => matches!(failure.status(), Some(400 | 404)),
        };
        if is_over {
            self.receipts.open.send_modify(|open| open.retain(|it| it.id != receipt.id));
        }
        polled.map(drop)
    }
}
