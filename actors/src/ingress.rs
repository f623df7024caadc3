//! `WebhookIngress` owns the route table and the intake permits, and admits or refuses each request.
//!
//! It never waits on I/O. The permits bound the events between a verified signature and a commit. A crash
//! costs the request being handled, whose sender gets 503.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, Context, Handler, Message, MessageResult, Supervised};
use tokio::sync::{Semaphore, oneshot};

use crate::model::auth::Verified;
use crate::model::event::State;
use crate::model::names::{EventId, ProfileName};
use crate::model::payload::BodyError;
use crate::model::request::Headers;
use crate::model::route::Route;
use crate::model::target::TargetError;
use crate::pipeline::Pipeline;
use crate::renderer::Render;
use crate::runtime::metered;
use crate::scheduler::CheckRoutes;

const INTAKE_PERMITS: usize = 2048;

pub struct WebhookIngress {
    pipeline: Arc<Pipeline>,
    table: RouteTable,
    permits: Arc<Semaphore>,
}

impl WebhookIngress {
    pub(crate) fn new(pipeline: &Arc<Pipeline>) -> Self {
        Self {
            pipeline: pipeline.clone(),
            table: RouteTable::default(),
            permits: Arc::new(Semaphore::new(INTAKE_PERMITS)),
        }
    }
}

impl Actor for WebhookIngress {
    type Context = Context<Self>;
}

impl Supervised for WebhookIngress {}

metered!(WebhookIngress);

/// Replaces every route.
#[derive(Default, Message)]
#[rtype(result = "()")]
pub struct RouteTable {
    /// The profile that a URL without `/p/<profile>` means.
    pub own_profile: ProfileName,
    pub routes: BTreeMap<String, Arc<Route>>,
}

impl Handler<RouteTable> for WebhookIngress {
    type Result = ();

    fn handle(&mut self, table: RouteTable, _: &mut Context<Self>) {
        self.pipeline.mask_route_secrets(table.routes.values().flat_map(|route| &route.auth.secrets));
        table.routes.keys().for_each(|route| self.pipeline.metrics.expect_route(route));
        let expected = table.routes.values().filter(|route| route.enabled && route.expect_every.is_some());
        self.pipeline.scheduler.do_send(CheckRoutes(Some(expected.cloned().collect())));
        self.table = table;
    }
}

#[derive(Message)]
#[rtype(result = "Result<Arc<Route>, NoRoute>")]
pub struct FindRoute {
    pub profile: Option<String>,
    pub route: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum NoRoute {
    UnknownProfile,
    Unknown,
}

impl Handler<FindRoute> for WebhookIngress {
    type Result = MessageResult<FindRoute>;

    fn handle(&mut self, find: FindRoute, _: &mut Context<Self>) -> Self::Result {
        let profile = find.profile.map_or(Some(self.table.own_profile.clone()), |name| name.parse().ok());
        let Some(profile) = profile.filter(|name| self.pipeline.profile(name).is_some()) else {
            return MessageResult(Err(NoRoute::UnknownProfile));
        };
        let route = self.table.routes.get(&find.route).filter(|route| route.profile == profile);
        MessageResult(route.cloned().ok_or(NoRoute::Unknown))
    }
}

/// A request whose signature has been checked.
pub struct VerifiedEvent {
    pub route: Arc<Route>,
    pub headers: Headers,
    pub verified: Verified,
}

/// A dropped `reply` means that the event may not have been stored.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Submit {
    pub event: VerifiedEvent,
    pub reply: oneshot::Sender<Verdict>,
}

#[derive(Debug)]
pub enum Verdict {
    BadBody(BodyError),
    /// Slack's check that the URL is ours.
    Challenge(String),
    Ignored {
        event_type: String,
        by: Check,
        delivery_id: String,
    },
    Duplicate {
        delivery_id: String,
    },
    RateLimited {
        retry_after: Duration,
    },
    /// Nothing was stored, and the sender should try again.
    Unavailable(Unavailable),
    Stored {
        event: EventId,
        event_type: String,
        delivery_id: String,
        progress: Progress,
    },
}

/// The key of a route that stopped an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Events,
    Filter,
    Script,
    Template,
    CronJob,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unavailable {
    Busy,
    BacklogFull,
    Storage,
}

#[derive(Debug)]
pub enum Progress {
    Queued,
    /// One for each target, which resolves when its delivery ends.
    Sending(Vec<oneshot::Receiver<State>>),
    Coalesced,
    Muted,
    /// The event is kept as a dead letter.
    NoTarget(TargetError),
    /// It could not be judged, and is kept as a dead letter.
    Failed(Check),
    /// Its script had no turn. It is kept as a dead letter, in case the sender does not try again.
    Busy,
}

impl Handler<Submit> for WebhookIngress {
    type Result = ();

    fn handle(&mut self, Submit { event, reply }: Submit, _: &mut Context<Self>) {
        match self.permits.clone().try_acquire_owned() {
            Ok(permit) => {
                self.pipeline.renderer.do_send_with(|pending| Render { event, reply, permit, pending })
            }
            Err(_) => drop(reply.send(Verdict::Unavailable(Unavailable::Busy))),
        }
    }
}
