//! `Ledger` owns the ledger's storage, and runs the other actors' transactions with group commit.
//!
//! Its mailbox is a queue of its own, and not actix's, so that it goes on committing while the actors' thread is
//! busy. Callers wait for their commit, and each caller is bounded by its own permits. A crash costs the batch in
//! flight, of which nobody has been told yet.

mod clock_steps;
mod commit_pace;
mod group_commit;
mod health;
mod transaction;
mod wakeup;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use self::commit_pace::Urgency;
use self::group_commit::Committer;
pub(crate) use self::group_commit::OnSetAside;
pub(crate) use self::transaction::Transaction;
pub(crate) use self::wakeup::SendWakeup;
pub use self::wakeup::Wakeup;
use crate::metrics::Meter;
use crate::model::names::EventId;
use crate::model::pacing::backoff;
use crate::ports::{Clock, LedgerStore, Next, QueuedRow, StoreError, StoreResult};

const MAX_RETRY_DELAY: Duration = Duration::from_secs(2);
const UPKEEP_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Ledger {
    committer: Arc<Committer>,
    urgency: Urgency,
}

impl Ledger {
    pub(crate) fn start(
        store: Box<dyn LedgerStore>,
        clock: Arc<dyn Clock>,
        meter: Meter,
        send_wakeup: SendWakeup,
        on_set_aside: OnSetAside,
    ) -> Self {
        let committer = Committer::new(store, clock, meter, send_wakeup, on_set_aside).into();
        let ledger = Self { committer, urgency: Urgency::Usual };
        actix::spawn(ledger.clone().keep_up());
        ledger
    }

    async fn keep_up(self) {
        loop {
            while let Ok(true) = self.transact(|ledger| ledger.prune()).await {}
            let mut from = EventId(0);
            while let Ok(Some(next)) = self.transact(move |ledger| ledger.index_for_search(from)).await {
                from = next;
            }
            sleep(UPKEEP_INTERVAL).await;
        }
    }

    /// Returns the same ledger, for a caller that makes many commits one after another. A busy ledger lets other calls
    /// gather only briefly before it commits these. Its usual wait would hold the caller to 60 commits a second.
    pub(crate) fn hurried(&self) -> Self {
        Self { committer: self.committer.clone(), urgency: Urgency::Hurried }
    }

    /// Runs `work` atomically. Once it is committed, sends its wake-ups and returns its output.
    ///
    /// Transactions commit in the order of these calls, even if the future is dropped. `work` runs again if
    /// another transaction of its batch fails, so it must change nothing but the storage.
    pub(crate) fn transact<T, F>(&self, work: F) -> impl Future<Output = StoreResult<T>> + use<T, F>
    where
        T: Send + 'static,
        F: Fn(&mut Transaction) -> StoreResult<T> + Send + 'static,
    {
        let replied = self.committer.enqueue(self.urgency, work);
        async {
            replied.await.unwrap_or_else(|_| Err(StoreError::transient("the ledger dropped the request")))
        }
    }

    /// Like `transact`, for a caller that has nobody to wake.
    pub fn call<T, F>(&self, work: F) -> impl Future<Output = StoreResult<T>> + use<T, F>
    where
        T: Send + 'static,
        F: Fn(&mut dyn LedgerStore) -> StoreResult<T> + Send + 'static,
    {
        self.transact(move |ledger| work(&mut **ledger))
    }

    /// Like `transact`, for a caller that does not wait and can do without the write.
    pub(crate) fn transact_in_background(
        &self,
        work: impl Fn(&mut Transaction) -> StoreResult<()> + Send + 'static,
    ) {
        drop(self.transact(work));
    }

    /// Like `transact`, for work that has no sender to refuse. It tries until the ledger can commit.
    pub(crate) fn transact_with_retry<T, F>(&self, work: F) -> impl Future<Output = T>
    where
        T: Send + 'static,
        F: Fn(&mut Transaction) -> StoreResult<T> + Send + Sync + 'static,
    {
        let work = Arc::new(work);
        let try_once = move || {
            let work = work.clone();
            self.transact(move |ledger| work(ledger))
        };
        let mut attempt = try_once();
        async move {
            let mut failures = 0u32;
            let mut _blockage = None;
            let mut _retrying = None;
            loop {
                match attempt.await {
                    Ok(output) => return output,
                    // A lock does not show that an earlier, permanent cause is gone, so the blockage stays.
                    Err(error) if error.is_transient() => {}
                    Err(error) => _blockage = Some(self.committer.health.block(error)),
                }
                _retrying = Some(self.committer.health.begin_retrying());
                failures = failures.saturating_add(1);
                sleep(backoff(failures, MAX_RETRY_DELAY, fastrand::f64())).await;
                attempt = try_once();
            }
        }
    }

    /// Sends a wake-up at once, for work that is committed already.
    pub(crate) fn wake(&self, wakeup: Wakeup) {
        (self.committer.send_wakeup)(wakeup);
    }

    /// Wakes whoever will get some work whose transaction has just been asked for. Their claim then usually shares
    /// its commit, which saves a sync. The transaction must still wake them too.
    pub(crate) fn wake_ahead(&self, next: Option<Next>) {
        if let Some(wakeup) = next.as_ref().and_then(Wakeup::for_work) {
            self.wake(wakeup);
        }
    }

    /// Sets aside a row that the ledger can read but its user cannot use. Returns false if it is in no queue.
    pub(crate) async fn set_aside(&self, row: QueuedRow, cause: StoreError) -> StoreResult<bool> {
        let committer = self.committer.clone();
        self.transact(move |ledger| committer.set_aside(ledger, row, &cause)).await
    }

    /// Whether a transaction has failed since the last commit that wrote something.
    pub(crate) fn is_failing(&self) -> bool {
        self.committer.health.is_failing()
    }

    /// Whether some call of `transact_with_retry` has failed and has yet to commit.
    pub(crate) fn has_retrying_calls(&self) -> bool {
        self.committer.health.has_retrying_calls()
    }

    /// Returns the first sign since the start that the database's structure is damaged.
    pub fn corruption(&self) -> Option<String> {
        self.committer.health.corruption()
    }

    /// Returns why accepted work cannot go on, if the cause is permanent and is not one single row.
    pub fn blockage(&self) -> Option<StoreError> {
        self.committer.health.blockage()
    }
}
