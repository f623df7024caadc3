//! What an actor's code sees while the ledger runs it.

use std::ops::{Deref, DerefMut};

use jiff::Timestamp;

use super::Wakeup;
use crate::model::event::NewEvent;
use crate::model::names::EventId;
use crate::model::session::Entry;
use crate::ports::{Acceptance, Clock, LedgerStore, StoreResult, Ticket};

/// The storage, and what is to follow the commit.
///
/// A transaction may be rolled back and run again, so an actor's code leaves its wake-ups and log lines until the commit.
pub(crate) struct Transaction<'t> {
    store: &'t mut dyn LedgerStore,
    clock: &'t dyn Clock,
    after_commit: AfterCommit,
}

/// What a transaction has left to be done once it is committed.
#[derive(Default)]
pub(crate) struct AfterCommit {
    wakeups: Vec<Wakeup>,
    log_calls: Vec<Box<dyn FnOnce() + Send>>,
}

impl AfterCommit {
    pub fn run(self, send_wakeup: impl Fn(Wakeup)) {
        self.log_calls.into_iter().for_each(|log| log());
        self.wakeups.into_iter().for_each(send_wakeup);
    }
}

impl<'t> Transaction<'t> {
    pub(crate) fn new(store: &'t mut dyn LedgerStore, clock: &'t dyn Clock) -> Self {
        Self { store, clock, after_commit: AfterCommit::default() }
    }

    pub(crate) fn into_after_commit(self) -> AfterCommit {
        self.after_commit
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn wake(&mut self, wakeup: Wakeup) {
        self.after_commit.wakeups.push(wakeup);
    }

    pub fn log_after_commit(&mut self, log: impl FnOnce() + Send + 'static) {
        self.after_commit.log_calls.push(Box::new(log));
    }

    /// Wakes whoever has to do the work that a ticket stands for.
    pub fn wake_for(&mut self, ticket: &Ticket) {
        self.after_commit.wakeups.extend(Wakeup::for_work(&ticket.next));
    }

    /// Stores an event and wakes whoever has work from it. Returns `None` if the ledger refuses it.
    pub fn accept_and_wake(&mut self, event: &NewEvent) -> StoreResult<Option<EventId>> {
        let Acceptance::Accepted(ticket) = self.store.accept(event)? else { return Ok(None) };
        self.wake_for(&ticket);
        Ok(Some(ticket.event))
    }

    /// Queues a change to a session, and wakes the `SessionStore` that applies it.
    pub fn write_to_session(&mut self, entry: &Entry, mirror_of: Option<EventId>) -> StoreResult<()> {
        self.store.enqueue_session_write(entry, mirror_of)?;
        self.wake(Wakeup::Sessions(entry.session.place.chat.profile.clone()));
        Ok(())
    }
}

impl<'t> Deref for Transaction<'t> {
    type Target = dyn LedgerStore + 't;

    fn deref(&self) -> &Self::Target {
        self.store
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.store
    }
}
