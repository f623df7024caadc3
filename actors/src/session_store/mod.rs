//! `SessionStore` owns one profile's transcripts.
//!
//! It is the reading end of a transactional outbox. Every change is first committed to the ledger as a pending session
//! write, and is applied here in that order, a bounded batch at a time. So a crash, or storage that is locked, full or
//! damaged, costs only time, and never holds up a delivery.

mod writer;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use actix::{Actor, AsyncContext, Context, Handler, Message, ResponseFuture, Supervised, WrapFuture};
use tokio::time::sleep;
use tokio_util::task::TaskTracker;

use self::writer::SessionWriter;
use crate::ledger::{Ledger, Wakeup};
use crate::metrics::{Meter, Metrics};
use crate::model::message::place::Place;
use crate::model::names::EventId;
use crate::model::session::recall::Search;
use crate::model::session::{History, Session, SessionSummary, Turn};
use crate::ports::{Clock, SessionStorage, StoreResult};
use crate::profile::Profile;
use crate::runtime::{Pending, SWEEP_INTERVAL, Workers, metered};

/// While the storage fails, no more wake-ups than this are kept for the metrics.
const MAX_METERED_WAKEUPS: usize = 10_000;

pub(crate) struct SessionStoreDeps {
    pub ledger: Ledger,
    pub clock: Arc<dyn Clock>,
    pub metrics: Arc<Metrics>,
    pub profile: Arc<Profile>,
    pub meter: Meter,
}

pub struct SessionStore {
    writer: Rc<SessionWriter>,
    worker: Workers<()>,
    /// A wake-up counts toward the mailbox's depth until the write that it announces is applied.
    unanswered: Rc<RefCell<Vec<Pending>>>,
}

impl SessionStore {
    pub(crate) fn new(deps: SessionStoreDeps, storage: Box<dyn SessionStorage>) -> Self {
        let worker = Workers::new(&TaskTracker::new(), &deps.meter);
        Self { writer: SessionWriter::new(deps, storage).into(), worker, unanswered: Rc::default() }
    }

    /// Applies every pending write first, so that `work` sees all that was delivered or said so far.
    fn after_catching_up<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn SessionStorage) -> StoreResult<T> + Send + 'static,
    ) -> ResponseFuture<StoreResult<T>> {
        let writer = self.writer.clone();
        Box::pin(async move {
            writer.catch_up().await?;
            writer.with_storage(work).await
        })
    }
}

impl Actor for SessionStore {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let writer = self.writer.clone();
        let sweep = async move {
            loop {
                writer.deps.ledger.wake(Wakeup::Sessions(writer.deps.profile.name.clone()));
                writer.prune().await;
                sleep(SWEEP_INTERVAL).await;
            }
        };
        context.spawn(sweep.into_actor(self));
    }
}

impl Supervised for SessionStore {}

metered!(SessionStore);

/// The ledger holds a mirror or another write for this profile. This has no reply, so it cannot fail its sender.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct MirrorAppend(pub Pending);

impl Handler<MirrorAppend> for SessionStore {
    type Result = ();

    fn handle(&mut self, MirrorAppend(pending): MirrorAppend, _: &mut Context<Self>) {
        if self.unanswered.borrow().len() < MAX_METERED_WAKEUPS {
            self.unanswered.borrow_mut().push(pending);
        }
        let writer = self.writer.clone();
        let unanswered = self.unanswered.clone();
        self.worker.wake((), move |(), _| {
            let writer = writer.clone();
            let answered_by_this_pass = unanswered.take();
            async move {
                writer.catch_up_with_retry().await;
                drop(answered_by_this_pass);
            }
        });
    }
}

/// This is answered once every session write that is pending now has been applied.
#[derive(Message)]
#[rtype(result = "StoreResult<()>")]
pub struct CatchUp;

impl Handler<CatchUp> for SessionStore {
    type Result = ResponseFuture<StoreResult<()>>;

    fn handle(&mut self, _: CatchUp, _: &mut Context<Self>) -> Self::Result {
        self.after_catching_up(|_| Ok(()))
    }
}

#[derive(Message)]
#[rtype(result = "StoreResult<History>")]
pub(crate) struct ReadHistory {
    pub session: Session,
    pub sees_chat: bool,
    pub bytes: usize,
}

impl Handler<ReadHistory> for SessionStore {
    type Result = ResponseFuture<StoreResult<History>>;

    fn handle(
        &mut self,
        ReadHistory { session, sees_chat, bytes }: ReadHistory,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.after_catching_up(move |storage| storage.history(&session, sees_chat, bytes))
    }
}

#[derive(Message)]
#[rtype(result = "StoreResult<Vec<Turn>>")]
pub(crate) struct SearchMirrors(pub Search);

impl Handler<SearchMirrors> for SessionStore {
    type Result = ResponseFuture<StoreResult<Vec<Turn>>>;

    fn handle(&mut self, SearchMirrors(search): SearchMirrors, _: &mut Context<Self>) -> Self::Result {
        self.after_catching_up(move |storage| storage.search(&search))
    }
}

#[derive(Message)]
#[rtype(result = "StoreResult<Option<Turn>>")]
pub(crate) struct FindMirror {
    pub place: Place,
    pub event: EventId,
}

impl Handler<FindMirror> for SessionStore {
    type Result = ResponseFuture<StoreResult<Option<Turn>>>;

    fn handle(&mut self, FindMirror { place, event }: FindMirror, _: &mut Context<Self>) -> Self::Result {
        self.after_catching_up(move |storage| storage.mirror_of(&place, event))
    }
}

#[derive(Message)]
#[rtype(result = "StoreResult<Option<SessionSummary>>")]
pub(crate) struct Summarize(pub Session);

impl Handler<Summarize> for SessionStore {
    type Result = ResponseFuture<StoreResult<Option<SessionSummary>>>;

    fn handle(&mut self, Summarize(session): Summarize, _: &mut Context<Self>) -> Self::Result {
        self.after_catching_up(move |storage| storage.summary(&session))
    }
}

/// This is answered with how many of the sessions existed.
#[derive(Message)]
#[rtype(result = "StoreResult<usize>")]
pub struct DeleteSessions(pub Vec<String>);

impl Handler<DeleteSessions> for SessionStore {
    type Result = ResponseFuture<StoreResult<usize>>;

    fn handle(&mut self, DeleteSessions(ids): DeleteSessions, _: &mut Context<Self>) -> Self::Result {
        self.after_catching_up(move |storage| storage.delete_sessions(&ids))
    }
}
