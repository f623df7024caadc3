//! `Ledger` owns the ledger's storage, and commits what the other actors ask for in groups.
//!
//! Its mailbox is a queue of its own, and not actix's, so that it goes on committing while the actors' thread is
//! busy. One batch is in flight, on a blocking thread. It takes in what arrives until it begins to sync, and what
//! arrives after that is the next. Callers wait for their commit, and each caller is bounded by its own permits.
//! A crash costs the batch in flight, of which nobody has been told yet.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::metrics::Meter;
use crate::model::pacing::backoff;
use crate::ports::{Clock, LedgerStore, StoreError, StoreResult};
use crate::runtime::Pending;

const MAX_BATCH: usize = 512;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(2);
const PRUNE_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Ledger(Arc<Shared>);

struct Shared {
    mailbox: Mutex<Mailbox>,
    threads: Handle,
    clock: Arc<dyn Clock>,
    meter: Meter,
    is_failing: AtomicBool,
}

struct Mailbox {
    calls: VecDeque<Box<dyn Operation>>,
    /// `None` while a thread is committing.
    idle_store: Option<Box<dyn LedgerStore>>,
}

type Batch = Vec<Box<dyn Operation>>;

impl Ledger {
    pub(crate) fn start(store: Box<dyn LedgerStore>, clock: Arc<dyn Clock>, meter: Meter) -> Self {
        let mailbox = Mailbox { calls: VecDeque::new(), idle_store: Some(store) }.into();
        let shared = Shared { mailbox, threads: Handle::current(), clock, meter, is_failing: false.into() };
        let ledger = Self(shared.into());
        actix::spawn(ledger.clone().keep_pruning());
        ledger
    }

    async fn keep_pruning(self) {
        loop {
            while let Ok(true) = self.call(|store| store.prune()).await {}
            sleep(PRUNE_INTERVAL).await;
        }
    }

    /// Whether a call has failed since the last commit that wrote something.
    pub(crate) fn is_failing(&self) -> bool {
        self.0.is_failing.load(Ordering::Relaxed)
    }

    /// Runs `work` atomically and returns once it is committed. Calls commit in the order in which they
    /// were made, even if the future is dropped. `work` runs again if its batch fails.
    pub fn call<T, F>(&self, work: F) -> impl Future<Output = StoreResult<T>> + use<T, F>
    where
        T: Send + 'static,
        F: Fn(&mut dyn LedgerStore) -> StoreResult<T> + Send + 'static,
    {
        let (reply, replied) = oneshot::channel();
        let call = Box::new(Call { work, output: None, reply, pending: Pending::new(&self.0.meter) });
        let idle_store = {
            let mut mailbox = self.0.mailbox();
            mailbox.calls.push_back(call);
            mailbox.idle_store.take()
        };
        if let Some(store) = idle_store {
            let shared = self.0.clone();
            self.0.threads.spawn_blocking(move || shared.commit_all(store));
        }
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
        self.pending.open();
        self.output = Some(Ok((self.work)(store)?));
        Ok(())
    }

    fn fail(&mut self, error: StoreError) {
        self.pending.open();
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

impl Shared {
    fn mailbox(&self) -> MutexGuard<'_, Mailbox> {
        self.mailbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says whether it added any.
    fn fill(&self, batch: &mut Batch) -> bool {
        let calls = &mut self.mailbox().calls;
        let count = calls.len().min(MAX_BATCH.saturating_sub(batch.len()));
        batch.extend(calls.drain(..count));
        count > 0
    }

    fn commit_all(&self, mut store: Box<dyn LedgerStore>) {
        let mut batch = Batch::new();
        loop {
            self.fill(&mut batch);
            self.commit(store.as_mut(), &mut batch, true);
            batch.drain(..).for_each(Operation::reply);
            let mut mailbox = self.mailbox();
            if mailbox.calls.is_empty() {
                mailbox.idle_store = Some(store);
                return;
            }
        }
    }

    fn commit(&self, store: &mut dyn LedgerStore, batch: &mut Batch, may_grow: bool) {
        if let Err(error) = self.surviving(|| store.begin(self.clock.now())) {
            return self.fail(batch, &error);
        }
        let committed = self.surviving(|| {
            let mut done = 0;
            loop {
                batch[done..].iter_mut().try_for_each(|call| call.apply(store))?;
                done = batch.len();
                if !(may_grow && self.fill(batch)) {
                    return store.commit();
                }
            }
        });
        match committed {
            Ok(true) if self.is_failing.swap(false, Ordering::Relaxed) => {
                tracing::info!("The ledger commits again")
            }
            Ok(_) => {}
            Err(error) => {
                let _ = self.surviving(|| {
                    store.rollback();
                    Ok(())
                });
                if batch.len() == 1 {
                    return self.fail(batch, &error);
                }
                // One bad call must not take the others with it.
                for call in std::mem::take(batch) {
                    let mut single = vec![call];
                    self.commit(store, &mut single, false);
                    batch.append(&mut single);
                }
            }
        }
    }

    fn surviving<T>(&self, work: impl FnOnce() -> StoreResult<T>) -> StoreResult<T> {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
            self.meter.count_restart();
            Err(StoreError("the ledger panicked".into()))
        })
    }

    fn fail(&self, batch: &mut Batch, error: &StoreError) {
        if !self.is_failing.swap(true, Ordering::Relaxed) {
            tracing::error!(
                "The ledger cannot commit: {error}. Senders get 503 and accepted work waits until it can"
            );
        }
        batch.iter_mut().for_each(|call| call.fail(error.clone()));
    }
}
