//! Admits a cluster's arrivals to an exported copy of its ledger, by the leader's rules. No actor runs on that copy.

use std::sync::Arc;

use super::admitter::{Admitted, admit};
use crate::ledger::Transaction;
use crate::notices::{NoticeTarget, Notices};
use crate::ports::{Clock, LedgerStore, QueuedArrival, StoreResult};
use crate::profile::{Profile, Profiles};

pub struct ExportAdmitter {
    clock: Arc<dyn Clock>,
    notices: Notices,
    profiles: Profiles,
}

impl ExportAdmitter {
    pub fn new(clock: Arc<dyn Clock>, profiles: Vec<Profile>, notify_failures: Option<NoticeTarget>) -> Self {
        let profiles = Profiles::new(profiles.into_iter().map(Arc::new));
        Self { clock, notices: Notices::new(notify_failures, profiles.clone()), profiles }
    }

    /// An arrival that the ledger will never take becomes a dead letter, and holds up no other.
    pub fn admit(&self, store: &mut dyn LedgerStore, arrivals: &[QueuedArrival]) -> StoreResult<()> {
        match (self.admit_together(store, arrivals), arrivals) {
            (Err(error), [alone]) if !error.is_transient() => {
                self.admit_together(store, &[QueuedArrival { contents: Err(error.message), ..alone.clone() }])
            }
            (Err(error), _) if !error.is_transient() => {
                arrivals.chunks(1).try_for_each(|alone| self.admit(store, alone))
            }
            (result, _) => result,
        }
    }

    fn admit_together(&self, store: &mut dyn LedgerStore, arrivals: &[QueuedArrival]) -> StoreResult<()> {
        store.begin(self.clock.now())?;
        let mut ledger = Transaction::new(store, &*self.clock);
        let admitted = arrivals.iter().try_for_each(|queued| {
            admit(&mut ledger, &self.notices, &self.profiles, queued, &mut Admitted::default())
        });
        let after_commit = ledger.into_after_commit();
        admitted.and_then(|()| store.commit()).inspect_err(|_| store.rollback())?;
        // The wake-ups are dropped, since a gateway looks at every queue when it starts.
        after_commit.run(drop);
        Ok(())
    }
}
