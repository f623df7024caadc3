//! `Ledger` owns the ledger's storage, and commits what the other actors ask for in groups.
//!
//! One batch is in flight, off the actors' thread; whatever arrives meanwhile is the next. Callers wait for
//! their commit, and each caller is bounded by its own permits. A crash costs the batch in flight, of which
//! nobody has been told yet.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Handler, Message, Supervised, WrapFuture};
use tokio::sync::oneshot;
use tokio::time::sleep;
use tokio_util::task::TaskTracker;

use crate::metrics::Meter;
use crate::model::pacing::backoff;
use crate::ports::{Clock, LedgerStore, StoreError, StoreResult};
use crate::runtime::{Address, Bell, Pending, Unborn, Workers, metered};

const MAX_BATCH: usize = 512;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(2);
const PRUNE_INTERVAL: Duration = Duration::from_secs(300);

/// The way to the `Ledger`.
#[derive(Clone)]
pub struct LedgerHandle {
    address: Address<Ledger>,
    is_failing: Arc<AtomicBool>,
}

impl LedgerHandle {
    pub(crate) fn start(store: Box<dyn LedgerStore>, clock: Arc<dyn Clock>, meter: Meter) -> Self {
        let unborn = Unborn::new(meter.clone());
        let handle = Self { address: unborn.address(), is_failing: Arc::default() };
        unborn.start(Ledger {
            worker: Workers::new(TaskTracker::new(), &meter),
            committer: Arc::new(Mutex::new(Committer {
                store,
                clock,
                meter,
                is_failing: handle.is_failing.clone(),
            })),
            waiting: Rc::default(),
            handle: handle.clone(),
        });
        handle
    }

    /// Whether a call has failed since the last commit that wrote something.
    pub(crate) fn is_failing(&self) -> bool {
        self.is_failing.load(Ordering::Relaxed)
    }

    /// Runs `work` atomically and returns once it is committed. Calls commit in the order in which they
    /// were made, even if the future is dropped. `work` runs again if its batch fails.
    pub fn call<T, F>(&self, work: F) -> impl Future<Output = StoreResult<T>> + use<T, F>
    where
        T: Send + 'static,
        F: Fn(&mut dyn LedgerStore) -> StoreResult<T> + Send + 'static,
    {
        let (reply, replied) = oneshot::channel();
        self.address.do_send_with(|pending| Commit(Box::new(Call { work, output: None, reply, pending })));
        async { replied.await.unwrap_or_else(|_| Err(StoreError("the ledger dropped the request".into()))) }
    }

    /// For work that has nobody to refuse: tries until the ledger can commit.
    pub(crate) async fn insist<T, F>(&self, work: F) -> T
    where
        T: Send + 'static,
        F: Fn(&mut dyn LedgerStore) -> StoreResult<T> + Send + Sync + 'static,
    {
        let (work, mut failures) = (Arc::new(work), 0u32);
        loop {
            let work = work.clone();
            if let Ok(output) = self.call(move |ledger| work(ledger)).await {
                return output;
            }
            failures = failures.saturating_add(1);
            sleep(backoff(failures, MAX_RETRY_DELAY, fastrand::f64())).await;
        }
    }
}

trait Operation: Send {
    fn apply(&mut self, store: &mut dyn LedgerStore) -> StoreResult<()>;
    fn fail(&mut self, error: StoreError);
    fn reply(self: Box<Self>);
}

struct Call<T, F> {
    work: F,
    output: Option<StoreResult<T>>,
    reply: oneshot::Sender<StoreResult<T>>,
    pending: Pending,
}

impl<T: Send, F: Fn(&mut dyn LedgerStore) -> StoreResult<T> + Send> Operation for Call<T, F> {
    fn apply(&mut self, store: &mut dyn LedgerStore) -> StoreResult<()> {
        self.output = Some(Ok((self.work)(store)?));
        Ok(())
    }

    fn fail(&mut self, error: StoreError) {
        self.output = Some(Err(error));
    }

    fn reply(self: Box<Self>) {
        drop(self.pending);
        if let Some(output) = self.output {
            // A caller that has gone away does not undo its commit.
            let _ = self.reply.send(output);
        }
    }
}

struct Committer {
    store: Box<dyn LedgerStore>,
    clock: Arc<dyn Clock>,
    meter: Meter,
    is_failing: Arc<AtomicBool>,
}

impl Committer {
    fn commit(&mut self, batch: &mut [Box<dyn Operation>]) {
        if let Err(error) = self.store.begin(self.clock.now()) {
            return self.fail(batch, &error);
        }
        let store = self.store.as_mut();
        let applied =
            catch_unwind(AssertUnwindSafe(|| batch.iter_mut().try_for_each(|call| call.apply(store))));
        let applied = applied.unwrap_or_else(|_| {
            self.meter.count_restart();
            Err(StoreError("the ledger panicked".into()))
        });
        match applied.and_then(|()| self.store.commit()) {
            Ok(true) if self.is_failing.swap(false, Ordering::Relaxed) => {
                tracing::info!("The ledger commits again")
            }
            Ok(_) => {}
            Err(error) => {
                self.store.rollback();
                match batch {
                    [_] => self.fail(batch, &error),
                    // One bad call must not take the others with it.
                    _ => batch.chunks_mut(1).for_each(|single| self.commit(single)),
                }
            }
        }
    }

    fn fail(&mut self, batch: &mut [Box<dyn Operation>], error: &StoreError) {
        if !self.is_failing.swap(true, Ordering::Relaxed) {
            tracing::error!(
                "The ledger cannot commit: {error}. Senders get 503 and accepted work waits until it can"
            );
        }
        batch.iter_mut().for_each(|call| call.fail(error.clone()));
    }
}

struct Ledger {
    committer: Arc<Mutex<Committer>>,
    waiting: Rc<RefCell<VecDeque<Box<dyn Operation>>>>,
    worker: Workers<()>,
    handle: LedgerHandle,
}

impl Actor for Ledger {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let ledger = self.handle.clone();
        let prune = async move {
            loop {
                while let Ok(true) = ledger.call(|store| store.prune()).await {}
                sleep(PRUNE_INTERVAL).await;
            }
        };
        context.spawn(prune.into_actor(self));
    }
}

impl Supervised for Ledger {}

metered!(Ledger);

#[derive(Message)]
#[rtype(result = "()")]
struct Commit(Box<dyn Operation>);

impl Handler<Commit> for Ledger {
    type Result = ();

    fn handle(&mut self, Commit(call): Commit, _: &mut Context<Self>) {
        self.waiting.borrow_mut().push_back(call);
        let (committer, waiting) = (self.committer.clone(), self.waiting.clone());
        self.worker.wake((), move |(), _: Bell| commit_waiting(committer.clone(), waiting.clone()));
    }
}

async fn commit_waiting(
    committer: Arc<Mutex<Committer>>,
    waiting: Rc<RefCell<VecDeque<Box<dyn Operation>>>>,
) {
    loop {
        let mut batch: Vec<_> =
            std::iter::from_fn(|| waiting.borrow_mut().pop_front()).take(MAX_BATCH).collect();
        if batch.is_empty() {
            return;
        }
        let committer = committer.clone();
        let committed = tokio::task::spawn_blocking(move || {
            committer.lock().unwrap_or_else(PoisonError::into_inner).commit(&mut batch);
            batch
        });
        committed.await.into_iter().flatten().for_each(Operation::reply);
    }
}
