//! Applies the ledger's pending session writes to the storage, and acknowledges them.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use super::SessionStoreDeps;
use crate::model::event::Stage;
use crate::model::names::EventId;
use crate::model::pacing::backoff;
use crate::model::session::{Applied, Change, Entry, MIRROR_FAILED};
use crate::model::time::before;
use crate::ports::{QueuedRow, SessionStorage, SessionWrite, SessionWriteId, StoreError, StoreResult};

const WRITES_AT_ONCE: usize = 200;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

pub(super) struct SessionWriter {
    pub deps: SessionStoreDeps,
    storage: Arc<Mutex<Box<dyn SessionStorage>>>,
    /// This is held while writes are on their way from the ledger to the storage, so that they keep their order.
    catching_up: tokio::sync::Mutex<()>,
    is_failing: Cell<bool>,
    is_pruning_failing: Cell<bool>,
    /// The newest write whose failure is in its event's timeline, so that retries add no more steps.
    failed_up_to: Cell<SessionWriteId>,
}

impl SessionWriter {
    pub fn new(deps: SessionStoreDeps, storage: Box<dyn SessionStorage>) -> Self {
        Self {
            deps,
            storage: Arc::new(Mutex::new(storage)),
            catching_up: tokio::sync::Mutex::default(),
            is_failing: Cell::new(false),
            is_pruning_failing: Cell::new(false),
            failed_up_to: Cell::default(),
        }
    }

    pub async fn with_storage<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn SessionStorage) -> StoreResult<T> + Send + 'static,
    ) -> StoreResult<T> {
        let storage = self.storage.clone();
        tokio::task::spawn_blocking(move || work(storage.lock().as_mut())).await.unwrap_or_else(|_| {
            self.deps.meter.count_restart();
            Err(StoreError::permanent("the session store panicked"))
        })
    }

    pub async fn catch_up_with_retry(&self) {
        let mut failures = 0u32;
        while self.catch_up().await.is_err() {
            failures = failures.saturating_add(1);
            sleep(backoff(failures, MAX_RETRY_DELAY, fastrand::f64())).await;
        }
    }

    pub async fn catch_up(&self) -> StoreResult<()> {
        let _alone = self.catching_up.lock().await;
        let result = self.apply_pending().await;
        let was_failing = self.is_failing.replace(result.is_err());
        let profile = &self.deps.profile.name;
        match &result {
            Err(error) if !was_failing => {
                tracing::error!(%profile, "Sessions cannot be written: {error}. Deliveries go on, and mirrors are made up later");
            }
            Ok(()) if was_failing => tracing::info!(%profile, "Sessions are written again"),
            _ => {}
        }
        result
    }

    async fn apply_pending(&self) -> StoreResult<()> {
        loop {
            let profile = self.deps.profile.name.clone();
            let pending = self
                .deps
                .ledger
                .transact(move |ledger| ledger.pending_session_writes(&profile, WRITES_AT_ONCE));
            let writes = pending.await?;
            let entries: Vec<_> = writes.iter().map(|write| write.entry.clone()).collect();
            let applied = self.with_storage(move |storage| {
                if storage.is_replacement()? { Ok(None) } else { storage.apply(&entries).map(Some) }
            });
            match applied.await {
                Ok(Some(outcomes)) => {
                    self.acknowledge(&writes, outcomes).await?;
                    if writes.len() < WRITES_AT_ONCE {
                        return Ok(());
                    }
                }
                Ok(None) => self.reseed().await?,
                Err(error) if !error.is_transient() && self.set_refused_write_aside(&writes).await? => {}
                Err(error) => {
                    self.record_failure(&writes, &error);
                    return Err(error);
                }
            }
        }
    }

    async fn acknowledge(&self, writes: &[SessionWrite], outcomes: Vec<Applied>) -> StoreResult<()> {
        if writes.is_empty() {
            return Ok(());
        }
        let done: Vec<_> = writes.iter().map(|write| write.id).zip(outcomes.clone()).collect();
        let acknowledged = self.deps.ledger.transact(move |ledger| {
            for &(write, outcome) in &done {
                ledger.ack_session_write(write, outcome)?;
            }
            Ok(())
        });
        acknowledged.await?;
        for (write, outcome) in writes.iter().zip(outcomes) {
            self.log_and_count(write, outcome);
        }
        Ok(())
    }

    /// Finds the write that the storage will never take, so that it holds up no other. Returns false if there is none.
    async fn set_refused_write_aside(&self, writes: &[SessionWrite]) -> StoreResult<bool> {
        // If the storage cannot be used at all, no single write is at fault.
        if self.with_storage(|storage| storage.is_replacement()).await.is_err() {
            return Ok(false);
        }
        for SessionWrite { id, entry, .. } in writes {
            let entries = [entry.clone()];
            match self.with_storage(move |storage| storage.apply(&entries)).await {
                Ok(_) => {}
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => return self.deps.ledger.set_aside(QueuedRow::SessionWrite(*id), error).await,
            }
        }
        Ok(false)
    }

    fn log_and_count(&self, write: &SessionWrite, outcome: Applied) {
        // Only a mirror has an event.
        let Some(event) = write.event else { return };
        let place = &write.entry.session.place;
        let metrics = &self.deps.metrics;
        match outcome {
            Applied::Written => {
                tracing::info!(%event, "Mirrored into the session in {place}");
                metrics.count_mirror("written");
            }
            Applied::NoSession => {
                tracing::info!(
                    %event,
                    "Mirror skipped: no session in {place}. Write to the bot there, or set mirror_creates_session"
                );
                metrics.recent.update(self.deps.clock.now(), |slot| slot.skipped_mirrors += 1);
                metrics.count_mirror("skipped");
            }
        }
    }

    fn record_failure(&self, writes: &[SessionWrite], error: &StoreError) {
        let not_yet_recorded = writes.iter().filter(|write| write.id > self.failed_up_to.get());
        let events: Vec<EventId> = not_yet_recorded.filter_map(|write| write.event).collect();
        if let Some(newest) = writes.last() {
            self.failed_up_to.set(newest.id);
        }
        if events.is_empty() {
            return;
        }
        for event in &events {
            tracing::warn!(%event, "Mirror failed, and is made up later: {error}");
            self.deps.metrics.count_mirror("failed");
        }
        let detail = format!("{MIRROR_FAILED}{error}");
        self.deps.ledger.transact_in_background(move |ledger| {
            for &event in &events {
                ledger.note_failure(event, Stage::Mirror, &detail)?;
            }
            Ok(())
        });
    }

    /// Gives a storage that replaced a damaged one a session wherever people had been talking. Otherwise every mirror
    /// would be skipped until someone wrote in its chat again.
    async fn reseed(&self) -> StoreResult<()> {
        let profile = self.deps.profile.name.clone();
        let places = self.deps.ledger.transact(move |ledger| ledger.talked_in(&profile)).await?;
        let openings: Vec<_> =
            places.into_iter().map(|(place, at)| Entry::for_everyone(place, Change::Opened, at)).collect();
        self.with_storage(move |storage| storage.reseed(&openings)).await
    }

    pub async fn prune(&self) {
        let Some(retention) = self.deps.profile.mirror_retention else { return };
        let oldest = before(self.deps.clock.now(), retention);
        let mut has_more = Ok(true);
        while let Ok(true) = has_more {
            has_more = self.with_storage(move |storage| storage.prune_mirrors(oldest)).await;
        }
        let was_failing = self.is_pruning_failing.replace(has_more.is_err());
        if let Err(error) = has_more
            && !was_failing
        {
            let profile = &self.deps.profile.name;
            tracing::warn!(%profile, "Old mirrors cannot be removed: {error}. The gateway keeps trying");
        }
    }
}
