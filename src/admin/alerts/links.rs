//! Does for the public listener's signed links what the API does for its callers.
//!
//! Each alert has its own key, so even a forged link costs a read. Those reads have a thread and a short queue of their
//! own. A flood can fill that queue, but it takes nothing that a webhook or a commit needs.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;
use std::{io, iter, thread};

use futures_util::future::LocalBoxFuture;
use hermes_actors::model::alert::controls::ButtonKind;
use hermes_actors::model::alert::{Alert, AlertId};
use serde_json::json;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use super::actions::{ActionBody, ActionReply, carry_out};
use crate::admin::caller::Caller;
use crate::admin::relay::{self, RelayedRequest};
use crate::app::cluster::ClusterNode;
use crate::app::leader::LocalLeader;
use crate::app::{LinkSetup, databases};
use crate::home::Home;
use crate::http::{AlertLinks, LinkUnavailable};

const MAX_WAITING_READS: usize = 128;
/// The reading thread rests this long after each batch, which bounds its share of the cores and of the database.
const PAUSE_BETWEEN_BATCHES: Duration = Duration::from_millis(10);
/// Everyone who reads an ntfy topic has its links, so presses are bounded too.
const MAX_PRESSES_AT_ONCE: usize = 2;
/// A request waits this long for its read, and as long for its turn to press.
const LINK_TIMEOUT: Duration = Duration::from_secs(5);

struct Lookup {
    id: AlertId,
    /// It is dropped if the ledger cannot be read.
    reply: oneshot::Sender<Option<Alert>>,
}

struct GatewayLinks {
    lookups: SyncSender<Lookup>,
    presses: Semaphore,
    leader: Arc<LocalLeader>,
    node: Option<Arc<ClusterNode>>,
}

pub(in crate::admin) fn start(
    LinkSetup { home, leader, node }: LinkSetup,
) -> io::Result<Arc<dyn AlertLinks>> {
    let (lookups, queue) = sync_channel(MAX_WAITING_READS);
    thread::Builder::new().name("alert links".into()).spawn(move || answer_lookups(&home, &queue))?;
    Ok(Arc::new(GatewayLinks { lookups, presses: Semaphore::new(MAX_PRESSES_AT_ONCE), leader, node }))
}

/// Opens the ledger once for each batch, and ends when the listener does. Status reports a ledger that cannot be read,
/// so nothing is logged here, where a stranger could repeat it.
fn answer_lookups(home: &Home, queue: &Receiver<Lookup>) {
    while let Ok(first) = queue.recv() {
        let ledger = databases::ledger_reports(home).ok().flatten();
        for Lookup { id, reply } in iter::once(first).chain(queue.try_iter()).take(MAX_WAITING_READS) {
            if let Some(ledger) = ledger.as_ref().filter(|_| !reply.is_closed())
                && let Ok(found) = ledger.alert(id)
            {
                let _ = reply.send(found);
            }
        }
        drop(ledger);
        thread::sleep(PAUSE_BETWEEN_BATCHES);
    }
}

impl AlertLinks for GatewayLinks {
    fn find(&self, id: AlertId) -> LocalBoxFuture<'_, Result<Option<Alert>, LinkUnavailable>> {
        Box::pin(async move {
            if self.node.as_ref().is_some_and(|node| node.postgres.why_unreachable().is_some()) {
                return Err(LinkUnavailable);
            }
            let (reply, found) = oneshot::channel();
            self.lookups.try_send(Lookup { id, reply }).map_err(|_| LinkUnavailable)?;
            timeout(LINK_TIMEOUT, found).await.ok().and_then(Result::ok).ok_or(LinkUnavailable)
        })
    }

    fn press(
        &self,
        id: AlertId,
        button: ButtonKind,
        by: String,
    ) -> LocalBoxFuture<'_, Result<bool, LinkUnavailable>> {
        Box::pin(async move {
            let _turn = timeout(LINK_TIMEOUT, self.presses.acquire()).await.map_err(|_| LinkUnavailable)?;
            match self.press_on_leader(id, button, by).await {
                Ok(reply) => Ok(reply.changed),
                Err(why) => {
                    tracing::warn!(alert = %id, "A link's {} has failed: {why}", button.word());
                    Err(LinkUnavailable)
                }
            }
        })
    }
}

impl GatewayLinks {
    /// A follower has checked the link itself, so the signature does not go through the database.
    async fn press_on_leader(
        &self,
        id: AlertId,
        button: ButtonKind,
        by: String,
    ) -> Result<ActionReply, String> {
        if let Some(leading) = self.leader.get() {
            let press = carry_out(&leading.pipeline, id, button.action(), by);
            let ended =
                leading.ended.run_until_cancelled(press).await.ok_or("this node has stopped leading")?;
            return ended.map_err(|error| error.to_string());
        }
        let node = self.node.as_ref().ok_or("the gateway is stopping")?;
        let request = RelayedRequest {
            path: format!("/api/alerts/{id}/{}", button.word()),
            body: Some(json!(ActionBody { by: Some(by), ..ActionBody::default() })),
            caller: Caller::OPERATOR,
        };
        let response = relay::call_patiently(node, &request).await.map_err(|error| error.to_string())?;
        match response.body["error"].as_str() {
            Some(why) => Err(why.into()),
            None => serde_json::from_value(response.body).map_err(|error| error.to_string()),
        }
    }
}
