//! Starts one actor alone on a real ledger, with probes in place of the actors around it.

use std::collections::HashMap;
use std::sync::Arc;

use actix::{Actor, Context, Handler, Message, MessageResult, Supervised};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::oneshot;

use crate::delivery::WakeLane;
use crate::inbox::ChatInbox;
use crate::ingress::{Verdict, VerifiedEvent, WebhookIngress};
use crate::ledger::{Ledger, Wakeup};
use crate::metrics::Meter;
use crate::model::event::Queue;
use crate::model::message::place::Chat;
use crate::model::names::EventId;
use crate::model::session::History;
use crate::pipeline::Parts;
use crate::pipeline::wiring::{Storages, Wiring};
use crate::ports::LeaseGuard;
use crate::renderer::Render;
use crate::runner::{Abandon, SessionReads, WakeQueue};
use crate::runtime::{ActorBuilder, Address, Answering, Mailbox, Metered};
use crate::scheduler::Scheduler;
use crate::session_store::SessionStore;

/// No wake-up reaches an actor. Each goes to `wakeups`, for the test to look at.
pub struct Rig {
    pub ledger: Ledger,
    pub wakeups: UnboundedReceiver<Wakeup>,
    wiring: Wiring,
    storages: Storages,
}

/// A request that `WebhookIngress` has passed on. It keeps its intake permit until it is dropped.
pub struct Admitted(Render);

impl Admitted {
    pub fn route(&self) -> &str {
        &self.0.event.route.name
    }
}

impl Rig {
    /// Must be called on an actix system's thread.
    pub fn new(parts: Parts) -> Self {
        let (sender, wakeups) = unbounded_channel();
        let (wiring, storages) = Wiring::new(
            parts.with_shared_metrics(),
            LeaseGuard::default(),
            Arc::new(move |wakeup| drop(sender.send(wakeup))),
        );
        Self { ledger: wiring.ledger.clone(), wakeups, wiring, storages }
    }

    pub fn start_ingress(&self) -> (Address<WebhookIngress>, UnboundedReceiver<Admitted>) {
        let (sender, admitted) = unbounded_channel();
        let renderer = self.probe(move |render| drop(sender.send(Admitted(render))));
        (self.start(|_| WebhookIngress::new(renderer)), admitted)
    }

    /// Starts a `RouteRenderer`, and has it render one event. Returns `None` if it gives no answer.
    pub async fn render(&self, event: VerifiedEvent) -> Option<Verdict> {
        let (ingress, mut admitted) = self.start_ingress();
        let (reply, verdict) = oneshot::channel();
        ingress.do_send(crate::ingress::Submit { event, reply });
        let Admitted(render) = admitted.recv().await?;
        self.start(|meter| self.wiring.renderer(meter)).do_send(render);
        verdict.await.ok()
    }

    /// Starts an `AgentRunner`, and wakes it for one queue. Every session has this history.
    pub fn run_queue(&self, queue: Queue, history: History) {
        let sessions = SessionReads {
            history: self.probe(move |_| Ok(history.clone())),
            search: self.probe(|_| Ok(Vec::new())),
            find: self.probe(|_| Ok(None)),
        };
        let sessions = HashMap::from([(queue.profile().clone(), sessions)]);
        self.start(|meter| self.wiring.runner(sessions, meter)).do_send(WakeQueue(queue));
    }

    /// Starts a `DeliveryActor`, and wakes it for one chat.
    pub fn send_lane(&self, chat: Chat) {
        self.start(|meter| self.wiring.delivery(meter)).do_send(WakeLane(chat));
    }

    /// The receiver gets each event that the inbox asks the runner to give up.
    pub fn start_inbox(&self) -> (Address<ChatInbox>, UnboundedReceiver<EventId>) {
        let (sender, abandoned) = unbounded_channel();
        let abandon = self.probe(move |Abandon { event, .. }| Ok(sender.send(event).is_ok()));
        let cancel_replaced = self.probe(|_| ());
        let alerts = self.probe(|_| Ok(Vec::new()));
        (self.start(|_| self.wiring.inbox(abandon, cancel_replaced, alerts, HashMap::new())), abandoned)
    }

    pub fn start_scheduler(&self) -> Address<Scheduler> {
        self.start(|meter| self.wiring.scheduler(meter))
    }

    /// Starts the store of the last profile that has none yet.
    pub fn start_session_store(&mut self) -> Option<Address<SessionStore>> {
        let (profile, storage) = self.storages.pop()?;
        Some(self.start(|meter| self.wiring.session_store(profile, storage, meter)))
    }

    fn start<A: Actor<Context = Context<A>> + Supervised>(
        &self,
        build: impl FnOnce(Meter) -> A,
    ) -> Address<A> {
        ActorBuilder::new(self.wiring.metrics.actors.add("under test", None)).start(build)
    }

    fn probe<M: Message<Result: Send> + Send + 'static>(
        &self,
        answer: impl FnMut(M) -> M::Result + 'static,
    ) -> Mailbox<M> {
        self.start(|_| Probe(Box::new(answer))).mailbox::<M>()
    }
}

/// An actor that answers one kind of message with a closure.
struct Probe<M: Message>(Box<dyn FnMut(M) -> M::Result>);

impl<M: Message + 'static> Actor for Probe<M> {
    type Context = Context<Self>;
}

impl<M: Message + 'static> Supervised for Probe<M> {}

impl<M: Message + 'static> Handler<M> for Probe<M> {
    type Result = MessageResult<M>;

    fn handle(&mut self, message: M, _: &mut Context<Self>) -> Self::Result {
        MessageResult((self.0)(message))
    }
}

impl<M: Message + 'static> Handler<Metered<M>> for Probe<M> {
    type Result = Answering<M>;

    fn handle(&mut self, message: Metered<M>, context: &mut Context<Self>) -> Self::Result {
        message.hand_to(self, context)
    }
}
