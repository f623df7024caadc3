//! Commits many transactions with one sync.
//!
//! One batch is in flight at a time, on a blocking thread. It takes in the calls that arrive until it begins to
//! sync. A call that meets an unreadable row is run again once that row has been set aside.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::clock_steps::ClockSteps;
use super::commit_pace::{CommitPace, ENOUGH_CALLS, Urgency};
use super::health::LedgerHealth;
use super::transaction::AfterCommit;
use super::{SendWakeup, Transaction};
use crate::metrics::Meter;
use crate::ports::{Clock, LedgerStore, QueuedRow, SetAside, StoreError, StoreResult};
use crate::runtime::Pending;

const MAX_BATCH: usize = 512;
/// Each row that is set aside takes a commit of its own, which other calls wait for.
const SET_ASIDE_AT_ONCE: usize = 64;

/// Runs in the transaction that sets a row aside.
pub(crate) type OnSetAside = Box<dyn Fn(&mut Transaction, &SetAside) -> StoreResult<()> + Send + Sync>;

pub(super) struct Committer {
    queue: Mutex<CallQueue>,
    wait_has_changed: Condvar,
    threads: Handle,
    clock: Arc<dyn Clock>,
    clock_steps: ClockSteps,
    meter: Meter,
    on_set_aside: OnSetAside,
    pub send_wakeup: SendWakeup,
    pub health: LedgerHealth,
}

struct CallQueue {
    calls: VecDeque<Box<dyn AnyCall>>,
    /// `None` while a thread is committing.
    idle_store: Option<Box<dyn LedgerStore>>,
    pace: CommitPace,
}

type CallBatch = Vec<Box<dyn AnyCall>>;

/// Whether a batch takes in the calls that arrive while it runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Growth {
    TakesNewCalls,
    Fixed,
}

enum BatchFailure {
    /// No call of the batch is at fault.
    NotBegun(StoreError),
    RolledBack(StoreError),
    /// The batch has had its turn at setting rows aside, and other calls are waiting.
    MoreRowsToSetAside,
}

impl Committer {
    pub fn new(
        store: Box<dyn LedgerStore>,
        clock: Arc<dyn Clock>,
        meter: Meter,
        send_wakeup: SendWakeup,
        on_set_aside: OnSetAside,
    ) -> Self {
        let pace = CommitPace::new(Instant::now());
        Self {
            queue: CallQueue { calls: VecDeque::new(), idle_store: Some(store), pace }.into(),
            wait_has_changed: Condvar::new(),
            threads: Handle::current(),
            clock,
            clock_steps: ClockSteps::default(),
            meter,
            on_set_aside,
            send_wakeup,
            health: LedgerHealth::default(),
        }
    }

    pub fn enqueue<T, F>(self: &Arc<Self>, urgency: Urgency, work: F) -> oneshot::Receiver<StoreResult<T>>
    where
        T: Send + 'static,
        F: Fn(&mut Transaction) -> StoreResult<T> + Send + 'static,
    {
        let (reply, replied) = oneshot::channel();
        let call = Call {
            work,
            urgency,
            result: None,
            after_commit: AfterCommit::default(),
            reply,
            pending: Pending::new(&self.meter),
        };
        let idle_store = {
            let mut queue = self.queue.lock();
            queue.calls.push_back(Box::new(call));
            queue.pace.note_call(Instant::now());
            if queue.calls.len() == ENOUGH_CALLS || urgency == Urgency::Hurried {
                self.wait_has_changed.notify_one();
            }
            queue.idle_store.take()
        };
        if let Some(store) = idle_store {
            let committer = self.clone();
            self.threads.spawn_blocking(move || committer.commit_until_idle(store));
        }
        replied
    }

    fn commit_until_idle(&self, mut store: Box<dyn LedgerStore>) {
        let mut batch = CallBatch::new();
        loop {
            let began_at = Instant::now();
            self.take_calls(&mut batch);
            self.commit(store.as_mut(), &mut batch, Growth::TakesNewCalls);
            let calls = batch.len();
            for call in batch.drain(..) {
                call.finish(&self.send_wakeup);
            }
            let mut queue = self.queue.lock();
            queue.pace.note_batch(calls, began_at, Instant::now());
            while let Some(wait) =
                queue.pace.wait(queue.calls.iter().map(|call| call.urgency()), Instant::now())
            {
                self.wait_has_changed.wait_for(&mut queue, wait);
            }
            if queue.calls.is_empty() {
                queue.idle_store = Some(store);
                return;
            }
        }
    }

    /// Moves waiting calls into the batch, and returns true if there were any.
    fn take_calls(&self, batch: &mut CallBatch) -> bool {
        let calls = &mut self.queue.lock().calls;
        let count = calls.len().min(MAX_BATCH.saturating_sub(batch.len()));
        batch.extend(calls.drain(..count));
        count > 0
    }

    /// Leaves each call of the batch with its result.
    fn commit(&self, store: &mut dyn LedgerStore, batch: &mut CallBatch, growth: Growth) {
        let error = match self.commit_past_unreadable_rows(store, batch, growth) {
            Ok(()) => return,
            Err(BatchFailure::RolledBack(_) | BatchFailure::MoreRowsToSetAside) if batch.len() > 1 => {
                // One bad call must not take the others with it, so each is committed alone.
                for call in std::mem::take(batch) {
                    let mut single = vec![call];
                    self.commit(store, &mut single, Growth::Fixed);
                    batch.append(&mut single);
                }
                return;
            }
            Err(BatchFailure::NotBegun(error) | BatchFailure::RolledBack(error)) => {
                self.health.note_failure(&error);
                error
            }
            Err(BatchFailure::MoreRowsToSetAside) => {
                StoreError::transient("unreadable rows are being set aside")
            }
        };
        for call in batch {
            call.fail(error.clone());
        }
    }

    fn commit_past_unreadable_rows(
        &self,
        store: &mut dyn LedgerStore,
        batch: &mut CallBatch,
        growth: Growth,
    ) -> Result<(), BatchFailure> {
        for _ in 0..SET_ASIDE_AT_ONCE {
            let result = self.in_transaction(store, |store| self.run_calls(store, batch, growth));
            let Err(BatchFailure::RolledBack(error)) = &result else { return result };
            if !error.row.is_some_and(|row| self.try_to_set_aside(store, row, error)) {
                return result;
            }
        }
        Err(BatchFailure::MoreRowsToSetAside)
    }

    fn run_calls(
        &self,
        store: &mut dyn LedgerStore,
        batch: &mut CallBatch,
        growth: Growth,
    ) -> StoreResult<()> {
        let mut done = 0;
        loop {
            for call in &mut batch[done..] {
                call.run(Transaction::new(store, &*self.clock))?;
            }
            done = batch.len();
            if growth == Growth::Fixed || !self.take_calls(batch) {
                return Ok(());
            }
        }
    }

    /// Returns true if the row is out of the way now.
    fn try_to_set_aside(&self, store: &mut dyn LedgerStore, row: QueuedRow, cause: &StoreError) -> bool {
        self.health.note_corruption(cause);
        let committed = self.in_transaction(store, |store| {
            let mut ledger = Transaction::new(store, &*self.clock);
            let was_queued = self.set_aside(&mut ledger, row, cause)?;
            Ok((was_queued, ledger.into_after_commit()))
        });
        let Ok((was_queued, after_commit)) = committed else { return false };
        after_commit.run(&*self.send_wakeup);
        was_queued
    }

    /// Returns false if the row is in no queue.
    pub fn set_aside(
        &self,
        ledger: &mut Transaction,
        row: QueuedRow,
        cause: &StoreError,
    ) -> StoreResult<bool> {
        let Some(dead_letter) = ledger.set_aside(row, cause)? else { return Ok(false) };
        (self.on_set_aside)(ledger, &dead_letter)?;
        Ok(true)
    }

    fn in_transaction<T>(
        &self,
        store: &mut dyn LedgerStore,
        work: impl FnOnce(&mut dyn LedgerStore) -> StoreResult<T>,
    ) -> Result<T, BatchFailure> {
        let reading = self.clock_steps.read(&*self.clock);
        self.catching_panics(|| store.begin(reading.now)).map_err(BatchFailure::NotBegun)?;
        let committed = self.catching_panics(|| {
            let step = self.clock_steps.shift_waits(store, reading)?;
            let output = work(store)?;
            let has_written = store.commit()?;
            if has_written {
                self.health.note_write();
            }
            self.clock_steps.note_commit(reading, step);
            Ok(output)
        });
        if committed.is_err() {
            let _ = self.catching_panics(|| {
                store.rollback();
                Ok(())
            });
        }
        committed.map_err(BatchFailure::RolledBack)
    }

    fn catching_panics<T>(&self, work: impl FnOnce() -> StoreResult<T>) -> StoreResult<T> {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
            self.meter.count_restart();
            Err(StoreError::permanent("the ledger panicked"))
        })
    }
}

/// A `Call`, whatever its output.
trait AnyCall: Send {
    fn urgency(&self) -> Urgency;
    /// Replaces the result and the `AfterCommit` of any earlier run.
    fn run(&mut self, ledger: Transaction) -> StoreResult<()>;
    fn fail(&mut self, error: StoreError);
    fn finish(self: Box<Self>, send_wakeup: &SendWakeup);
}

struct Call<T, F> {
    work: F,
    urgency: Urgency,
    result: Option<StoreResult<T>>,
    after_commit: AfterCommit,
    reply: oneshot::Sender<StoreResult<T>>,
    pending: Pending,
}

impl<T: Send, F: Fn(&mut Transaction) -> StoreResult<T> + Send> AnyCall for Call<T, F> {
    fn urgency(&self) -> Urgency {
        self.urgency
    }

    fn run(&mut self, mut ledger: Transaction) -> StoreResult<()> {
        self.pending.open();
        self.result = Some(Ok((self.work)(&mut ledger)?));
        self.after_commit = ledger.into_after_commit();
        Ok(())
    }

    fn fail(&mut self, error: StoreError) {
        self.pending.open();
        self.result = Some(Err(error));
        self.after_commit = AfterCommit::default();
    }

    fn finish(self: Box<Self>, send_wakeup: &SendWakeup) {
        drop(self.pending);
        // The wake-ups go first, since a shutdown takes them as sent once their caller has returned.
        self.after_commit.run(&**send_wakeup);
        if let Some(result) = self.result {
            // A caller that has gone away does not undo its commit.
            let _ = self.reply.send(result);
        }
    }
}
