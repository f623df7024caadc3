//! `RouteRenderer` turns a verified request into a prompt or a message, and has the ledger store it. It also stores
//! replays and the messages of `hermes send`.
//!
//! It owns only the order of the events being rendered, since routes carry their own filters and templates. The
//! intake permits bound it. A crash costs the event being rendered, whose sender gets 503.

mod body;
mod checks;
mod commit;
mod dead_letter;
mod dry_run;
mod late_events;
mod manual;
mod parse_budget;
mod prepared;
mod replay;
mod script_slots;
mod sink;
mod trigger;
mod turns;
mod webhook;

use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::Arc;

use actix::{Actor, Context, Handler, Message, Supervised};
use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

pub use self::checks::{Rejection, RejectionKind, RouteChecks, RouteInput};
pub use self::dry_run::DryRun;
pub use self::manual::SendManually;
pub use self::replay::{Replay, ReplayError, ReplayOrder, Replayed};
pub(crate) use self::sink::{EventSink, LedgerSink};
use self::turns::EventTurns;
#[doc(hidden)]
pub use crate::compat::renderer::*;
use crate::health::Health;
use crate::ingress::{Verdict, VerifiedEvent};
use crate::metrics::{Meter, Metrics};
use crate::model::names::ProfileName;
use crate::model::oncall::Directory;
use crate::ports::{Clock, Host};
use crate::profile::Profiles;
use crate::routes::Routes;
use crate::runtime::{FairPermit, Pending, metered};

pub(crate) struct RendererDeps {
    pub sink: EventSink,
    pub clock: Arc<dyn Clock>,
    pub host: Arc<dyn Host>,
    pub metrics: Arc<Metrics>,
    pub profiles: Profiles,
    pub routes: Arc<Routes>,
    pub health: Arc<Health>,
    /// A shutdown waits for the events that are counted here.
    pub in_flight: TaskTracker,
    pub meter: Meter,
}

impl RendererDeps {
    fn checks(&self) -> RouteChecks<'_> {
        RouteChecks { host: &self.host, scrubber: self.routes.scrubber() }
    }

    /// Calls `work` with what is known just now of the profile's chats and people.
    fn with_directory<T>(&self, profile: &ProfileName, work: impl FnOnce(Directory) -> T) -> T {
        self.profiles.with_directory(profile, &self.routes.roster(profile), self.clock.now(), work)
    }
}

pub struct RouteRenderer {
    deps: Rc<RendererDeps>,
    turns: Rc<EventTurns>,
}

impl RouteRenderer {
    pub(crate) fn new(deps: RendererDeps) -> Self {
        Self { deps: deps.into(), turns: Rc::default() }
    }
}

impl Actor for RouteRenderer {
    type Context = Context<Self>;
}

impl Supervised for RouteRenderer {}

metered!(RouteRenderer);

#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Render {
    pub event: VerifiedEvent,
    pub reply: oneshot::Sender<Verdict>,
    pub permit: FairPermit<String>,
    pub pending: Pending,
}

impl Handler<Render> for RouteRenderer {
    type Result = ();

    fn handle(&mut self, Render { event, reply, permit, pending }: Render, _: &mut Context<Self>) {
        let deps = self.deps.clone();
        let turns = self.turns.clone();
        let in_flight = deps.in_flight.token();
        // The work is spawned, so that the event is stored even if the sender hangs up.
        actix::spawn(async move {
            // This future is large, and spawning would copy it several times if it were not boxed.
            let receiving = Box::pin(webhook::receive(&deps, &turns, event));
            match AssertUnwindSafe(receiving).catch_unwind().await {
                Ok(verdict) => drop(reply.send(verdict)),
                Err(_) => deps.meter.count_restart(),
            }
            drop((permit, pending, in_flight));
        });
    }
}
