//! `Ledger` owns the ledger's storage, and commits what the other actors ask for in groups.
//!
//! One batch is in flight, off the actors' thread. It takes in what arrives until it begins to sync, and what
//! arrives after that is the next. Callers wait for their commit, and each caller is bounded by its own permits.
//! A crash costs the batch in flight, of which nobody has been told yet.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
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
            waiting: Waiting::default(),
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

    /// For work that has nobody to refuse: tries until the ledger can commit. The first try is in order, as
    /// for `call`.
    pub(crate) fn insist<T, F>(&self, work: F) -> impl Future<Output = T>
    where
        T: Send + 'static,
        F: Fn(&mut dyn LedgerStore) -> StoreResult<T> + Send + Sync + 'static,
    {
        let work = Arc::new(work);
        let try_once = move || {
            let work = work.clone();
            self.call(move |ledger| work(ledger))
        };
        let (mut tried, mut failures) = (try_once(), 0u32);
        async move {
            loop {
                if let Ok(output) = tried.await {
                    return output;
                }
                failures = failures.saturating_add(1);
                sleep(backoff(failures, MAX_RETRY_DELAY, fastrand::f64())).await;
                tried = try_once();
            }
        }
    }
}

type Batch = Vec<Box<dyn Operation>>;

/// Calls that no batch has taken yet.
#[derive(Clone, Default)]
struct Waiting(Arc<Mutex<VecDeque<Box<dyn Operation>>>>);

impl Waiting {
    fn calls(&self) -> MutexGuard<'_, VecDeque<Box<dyn Operation>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says whether it added any.
    fn fill(&self, batch: &mut Batch) -> bool {
        let mut calls = self.calls();
        let count = calls.len().min(MAX_BATCH.saturating_sub(batch.len()));
        batch.extend(calls.drain(..count));
        count > 0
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
    fn commit(&mut self, batch: &mut Batch, latecomers: &Waiting) {
        if let Err(error) = self.store.begin(self.clock.now()) {
            return self.fail(batch, &error);
        }
        let store = self.store.as_mut();
        let applied = catch_unwind(AssertUnwindSafe(|| {
            let mut done = 0;
            loop {
                batch[done..].iter_mut().try_for_each(|call| call.apply(store))?;
                done = batch.len();
                if !latecomers.fill(batch) {
                    return Ok(());
                }
            }
        }));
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
                if batch.len() == 1 {
                    return self.fail(batch, &error);
                }
                // One bad call must not take the others with it.
                for call in std::mem::take(batch) {
                    let mut single = vec![call];
                    self.commit(&mut single, &Waiting::default());
                    batch.append(&mut single);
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
    waiting: Waiting,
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
        self.waiting.calls().push_back(call);
        let (committer, waiting) = (self.committer.clone(), self.waiting.clone());
        self.worker.wake((), move |(), _: Bell| commit_waiting(committer.clone(), waiting.clone()));
    }
}

/// The thread goes from one batch to the next by itself, since the actors' thread may be busy for a while.
async fn commit_waiting(committer: Arc<Mutex<Committer>>, waiting: Waiting) {
    while !waiting.calls().is_empty() {
        let (committer, waiting) = (committer.clone(), waiting.clone());
        let commit_all = move || {
            let (mut committer, mut batch) =
                (committer.lock().unwrap_or_else(PoisonError::into_inner), Batch::new());
            while waiting.fill(&mut batch) {
                committer.commit(&mut batch, &waiting);
                batch.drain(..).for_each(Operation::reply);
            }
        };
        // A panic drops its batch, whose callers are told so.
        let _ = tokio::task::spawn_blocking(commit_all).await;
    }
}
