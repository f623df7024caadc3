//! The leader's end of a cluster's intake: it moves arrivals into the ledger's queues, a few at a time and in order.
//!
//! An arrival is removed in the transaction that admits it, so a crash costs nothing.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;

use crate::expect_every::SilenceWatch;
use crate::ledger::{Ledger, Transaction};
use crate::ledger_steps::submissions::{self, report_full_backlog};
use crate::metrics::Metrics;
use crate::model::event::arrival::{Arrival, IntakeNote};
use crate::model::event::{State, Work};
use crate::model::names::ProfileName;
use crate::notices::Notices;
use crate::ports::{Clock, QueuedArrival, StoreResult};
use crate::profile::Profiles;
use crate::routes::Routes;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);

pub(crate) struct Admitter {
    pub ledger: Ledger,
    pub clock: Arc<dyn Clock>,
    pub metrics: Arc<Metrics>,
    pub routes: Arc<Routes>,
    pub notices: Notices,
    pub profiles: Profiles,
    pub silence_watch: SilenceWatch,
}

/// What one transaction has admitted.
#[derive(Default)]
pub(super) struct Admitted {
    arrivals: usize,
    accepted_events: u64,
    /// The routes with `expect_every` that have had an event.
    seen: Vec<(ProfileName, String)>,
}

impl Admitter {
    /// `has_arrivals` is signalled whenever some node may have stored an arrival.
    pub async fn run(self, has_arrivals: Arc<Notify>) {
        loop {
            match self.admit_next().await {
                Ok(0) => has_arrivals.notified().await,
                Ok(_) => {}
                Err(_) => sleep(PAUSE_AFTER_FAILURE).await,
            }
        }
    }

    /// Returns how many arrivals it has dealt with.
    async fn admit_next(&self) -> StoreResult<usize> {
        let notices = self.notices.clone();
        let profiles = self.profiles.clone();
        let together = self.ledger.transact(move |ledger| {
            let waiting = ledger.waiting_arrivals()?;
            admit_all(ledger, &notices, &profiles, &waiting)
        });
        match together.await {
            Ok(admitted) => Ok(self.announce(admitted).await),
            Err(error) if error.is_transient() => Err(error),
            Err(_) => self.admit_one_by_one().await,
        }
    }

    /// Finds the arrival that the ledger will never take, so that it holds up no other.
    async fn admit_one_by_one(&self) -> StoreResult<usize> {
        let waiting = self.ledger.transact(|ledger| ledger.waiting_arrivals()).await?;
        for queued in &waiting {
            match self.admit_alone(queued.clone()).await {
                Err(error) if !error.is_transient() => {
                    self.admit_alone(QueuedArrival { contents: Err(error.message), ..queued.clone() }).await?
                }
                admitted => admitted?,
            }
        }
        Ok(waiting.len())
    }

    async fn admit_alone(&self, queued: QueuedArrival) -> StoreResult<()> {
        let notices = self.notices.clone();
        let profiles = self.profiles.clone();
        let alone = [queued];
        self.announce(
            self.ledger.transact(move |ledger| admit_all(ledger, &notices, &profiles, &alone)).await?,
        )
        .await;
        Ok(())
    }

    async fn announce(&self, admitted: Admitted) -> usize {
        self.metrics.recent.update(self.clock.now(), |slot| slot.accepted += admitted.accepted_events);
        for route in admitted.seen.iter().filter_map(|(profile, name)| self.routes.get(profile, name)) {
            self.silence_watch.note_event(&route).await;
        }
        admitted.arrivals
    }
}

fn admit_all(
    ledger: &mut Transaction,
    notices: &Notices,
    profiles: &Profiles,
    waiting: &[QueuedArrival],
) -> StoreResult<Admitted> {
    let mut admitted = Admitted { arrivals: waiting.len(), ..Admitted::default() };
    for queued in waiting {
        ledger.remove_arrival(queued)?;
        admit(ledger, notices, profiles, queued, &mut admitted)?;
    }
    Ok(admitted)
}

pub(super) fn admit(
    ledger: &mut Transaction,
    notices: &Notices,
    profiles: &Profiles,
    queued: &QueuedArrival,
    admitted: &mut Admitted,
) -> StoreResult<()> {
    match &queued.contents {
        Ok(Arrival::Event(submission)) => {
            let tickets = submissions::store(ledger, notices, profiles, submission, |ledger, submission| {
                ledger.admit(queued, submission)
            })?;
            let is_ignored = matches!(submission.event.work, Work::End(State::Ignored, _));
            admitted.accepted_events += u64::from(!is_ignored && !tickets.is_empty());
        }
        Ok(Arrival::Note(note)) => take_note(ledger, notices, note, admitted)?,
        Err(cause) => {
            if let Some(dead_letter) = ledger.give_up_arrival(queued, cause)? {
                notices.report_set_aside(ledger, &dead_letter)?;
            }
        }
    }
    Ok(())
}

fn take_note(
    ledger: &mut Transaction,
    notices: &Notices,
    note: &IntakeNote,
    admitted: &mut Admitted,
) -> StoreResult<()> {
    match note {
        IntakeNote::Duplicate(origin) => ledger.note_duplicate(origin),
        IntakeNote::BacklogFull(origin) => report_full_backlog(ledger, notices, origin),
        IntakeNote::Unstored(requests) => notices.report_unstored(ledger, *requests),
        IntakeNote::Seen { profile, route } => {
            admitted.seen.push((profile.clone(), route.clone()));
            Ok(())
        }
        IntakeNote::Probe => Ok(()),
    }
}
