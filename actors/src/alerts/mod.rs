//! `AlertTracker` carries out what people do to alerts, and runs each alert's timers: escalation, the end of an ack or a
//! snooze, quiet hours and expiry. The rules are in `model::alert::life`.
//!
//! It holds nothing in memory. A change is committed together with the messages that it causes, so a crash costs
//! nothing and repeats no page. Each route's timers have a task of their own, which handles a few alerts in each commit.
//!
//! An event changes its alert in the transaction that stores the event. That code is in `events`.

mod ack_wait;
mod actions;
pub(crate) mod events;
pub(crate) mod messages;
pub(crate) mod muting;
pub(crate) mod posts;
mod replanning;
pub(crate) mod saving;
mod timers;

use std::rc::Rc;
use std::sync::Arc;

use actix::{Actor, AsyncContext, Context, Handler, Message, Supervised, WrapFuture};
use tokio::time::sleep;

use self::ack_wait::AckWait;
pub use self::actions::{ActOnAlerts, ActionResult};
use crate::ledger::{Ledger, Wakeup};
use crate::metrics::{Meter, Metrics};
use crate::notices::Notices;
use crate::ports::{AlertRoute, Clock};
use crate::profile::Profiles;
use crate::routes::Routes;
use crate::runtime::{SWEEP_INTERVAL, Shutdown, Workers, metered};

pub(crate) struct AlertDeps {
    pub ledger: Ledger,
    pub clock: Arc<dyn Clock>,
    pub metrics: Arc<Metrics>,
    pub profiles: Profiles,
    pub routes: Arc<Routes>,
    pub notices: Notices,
    pub shutdown: Shutdown,
    pub meter: Meter,
}

pub struct AlertTracker {
    deps: Rc<AlertDeps>,
    timers: Workers<AlertRoute>,
    ack_wait: AckWait,
}

impl AlertTracker {
    pub(crate) fn new(deps: AlertDeps) -> Self {
        Self {
            timers: Workers::new(&deps.shutdown.producers, &deps.meter),
            ack_wait: AckWait::begin(&deps),
            deps: deps.into(),
        }
    }
}

impl Actor for AlertTracker {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let ledger = self.deps.ledger.clone();
        let sweep = async move {
            loop {
                wake_all_routes(&ledger).await;
                sleep(SWEEP_INTERVAL).await;
            }
        };
        context.spawn(sweep.into_actor(self));
    }
}

impl Supervised for AlertTracker {}
metered!(AlertTracker);

async fn wake_all_routes(ledger: &Ledger) {
    let wake = ledger.transact_with_retry(|ledger| {
        for route in ledger.routes_with_timers()? {
            ledger.wake(Wakeup::Alerts(route));
        }
        Ok(())
    });
    wake.await;
}

/// One of this route's alerts may be due sooner than its task expects.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct CheckAlerts(pub AlertRoute);

impl Handler<CheckAlerts> for AlertTracker {
    type Result = ();

    fn handle(&mut self, CheckAlerts(route): CheckAlerts, _: &mut Context<Self>) {
        // A profile that is not served now keeps its alerts as they are until it is.
        if self.deps.profiles.get(&route.profile).is_some() {
            let deps = self.deps.clone();
            let ack_wait = self.ack_wait;
            self.timers.wake(route, move |route, signal| {
                timers::keep_running(deps.clone(), route, signal, ack_wait)
            });
        }
    }
}
