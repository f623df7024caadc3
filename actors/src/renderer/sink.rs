//! Where the renderer stores events: in the ledger itself or, on a node of a cluster, as arrivals for the leader.

use std::sync::Arc;

use tokio::sync::oneshot;

use crate::arrivals::Arrivals;
use crate::expect_every::SilenceWatch;
use crate::ingress::Progress;
use crate::ledger::{Ledger, Transaction};
use crate::ledger_steps::submissions;
use crate::model::event::arrival::{IntakeNote, Submission};
use crate::model::event::{Origin, State, Work};
use crate::model::route::Route;
use crate::model::route::target::Target;
use crate::notices::Notices;
use crate::ports::{Acceptance, ArrivingEvent, Next, Reception, StoreResult, Ticket};
use crate::profile::Profiles;
use crate::watchers::Watchers;

pub(crate) enum EventSink {
    Ledger(LedgerSink),
    Arrivals(Arrivals),
}

pub(crate) struct LedgerSink {
    pub ledger: Ledger,
    pub notices: Notices,
    pub profiles: Profiles,
    pub silence_watch: SilenceWatch,
    pub watchers: Arc<Watchers>,
}

impl EventSink {
    /// Stores an event and its copies in one commit. The progress means something only if the event was stored.
    /// A message from `hermes send` has no route.
    pub async fn store(
        &self,
        route: Option<&Route>,
        submission: Submission,
    ) -> StoreResult<(Reception, Progress)> {
        match self {
            Self::Ledger(sink) => sink.store(submission).await,
            Self::Arrivals(arrivals) => store_arrival(arrivals, route, submission).await,
        }
    }

    /// If the storage cannot say, this returns false, and the event's own commit decides.
    pub async fn is_counted_as_duplicate(&self, origin: Origin) -> bool {
        match self {
            Self::Ledger(LedgerSink { ledger, .. }) => {
                let is_duplicate = ledger.transact(move |ledger| {
                    let is_duplicate = ledger.is_duplicate(&origin)?;
                    if is_duplicate {
                        ledger.note_duplicate(&origin)?;
                    }
                    Ok(is_duplicate)
                });
                is_duplicate.await.unwrap_or(false)
            }
            Self::Arrivals(arrivals) => {
                let is_duplicate = arrivals.is_duplicate(origin.clone()).await;
                if is_duplicate {
                    drop(arrivals.note(IntakeNote::Duplicate(origin)));
                }
                is_duplicate
            }
        }
    }

    /// Records that a route with `expect_every` has had an event.
    pub async fn note_seen(&self, route: &Arc<Route>) {
        match self {
            Self::Ledger(sink) => sink.silence_watch.note_event(route).await,
            Self::Arrivals(arrivals) => {
                drop(
                    arrivals
                        .note(IntakeNote::Seen { profile: route.profile.clone(), route: route.name.clone() }),
                );
            }
        }
    }

    /// Tells the operator how many requests could not be stored.
    pub fn report_unstored(&self, requests: u64) {
        match self {
            Self::Ledger(LedgerSink { ledger, notices, .. }) => {
                let notices = notices.clone();
                ledger.transact_in_background(move |ledger| notices.report_unstored(ledger, requests));
            }
            Self::Arrivals(arrivals) => drop(arrivals.note(IntakeNote::Unstored(requests))),
        }
    }
}

impl LedgerSink {
    async fn store(&self, submission: Submission) -> StoreResult<(Reception, Progress)> {
        let foreseen = Next::foreseen(&submission.event.work);
        let notices = self.notices.clone();
        let profiles = self.profiles.clone();
        let stored = self.ledger.transact(move |ledger| accept(ledger, &notices, &profiles, &submission));
        self.ledger.wake_ahead(foreseen);
        let (acceptance, tickets) = stored.await?;
        let ticket = match acceptance {
            Acceptance::Accepted(ticket) => ticket,
            Acceptance::Duplicate => return Ok((Reception::Duplicate, Progress::Queued)),
            Acceptance::BacklogFull => return Ok((Reception::BacklogFull, Progress::Queued)),
            Acceptance::RateLimited { retry_after } => {
                return Ok((Reception::RateLimited { retry_after }, Progress::Queued));
            }
        };
        let progress = match ticket.next {
            Next::Send(_) => {
                // The sender does not wait for an investigation.
                let deliveries = tickets.iter().filter(|it| !matches!(it.next, Next::Run(_) | Next::Group));
                Progress::Sending(deliveries.map(|it| self.watch(it)).collect())
            }
            Next::Group => Progress::Coalesced,
            Next::Muted => Progress::Muted,
            Next::Run(_) | Next::Nothing => Progress::Queued,
        };
        Ok((Reception::Stored(ticket.event), progress))
    }

    /// The receiver resolves when the ticket's delivery ends, and fails at once for any other work. No delivery can
    /// end before this call, since its receipt needs a later commit than the one that has just returned.
    fn watch(&self, ticket: &Ticket) -> oneshot::Receiver<State> {
        let (watcher, end) = oneshot::channel();
        if matches!(ticket.next, Next::Send(_)) {
            self.watchers.add(ticket.event, watcher);
        }
        end
    }
}

/// Returns what became of the event, and the tickets of the event and its copies.
fn accept(
    ledger: &mut Transaction,
    notices: &Notices,
    profiles: &Profiles,
    submission: &Submission,
) -> StoreResult<(Acceptance, Vec<Ticket>)> {
    let mut acceptance = Acceptance::Duplicate;
    let tickets = submissions::store(ledger, notices, profiles, submission, |ledger, submission| {
        let event = &submission.event;
        acceptance =
            if submission.is_unparsed { ledger.accept_unparsed(event)? } else { ledger.accept(event)? };
        Ok(if let Acceptance::Accepted(ticket) = &acceptance { Some(ticket.clone()) } else { None })
    })?;
    if matches!(acceptance, Acceptance::BacklogFull) {
        submissions::report_full_backlog(ledger, notices, &submission.event.origin)?;
    }
    Ok((acceptance, tickets))
}

async fn store_arrival(
    arrivals: &Arrivals,
    route: Option<&Route>,
    submission: Submission,
) -> StoreResult<(Reception, Progress)> {
    let is_send = matches!(submission.event.work, Work::Send(_));
    let is_join = matches!(submission.event.work, Work::Join { .. });
    let share = route.map(share_of).unwrap_or_default();
    let reception = arrivals.store(ArrivingEvent { submission, share }).await?;
    let progress = match reception {
        Reception::Muted(_) => Progress::Muted,
        Reception::Stored(event) if is_send => Progress::Sending(vec![arrivals.watch(event)]),
        _ if is_join => Progress::Coalesced,
        _ => Progress::Queued,
    };
    Ok((reception, progress))
}

/// Routes with the same targets have one share, so that their chats get their events in order.
fn share_of(route: &Route) -> String {
    let targets: Vec<_> = route.targets.iter().map(Target::label).collect();
    crate::model::route::bounded(format!("{} {}", route.profile, targets.join(" ")))
}
