//! A node's intake: it looks a batch up, has `admission::decide` judge each event, and stores the batch.
//!
//! That is two statements, each a transaction of its own. So a node that freezes holds no lock, and a frozen leader's
//! locks are on rows that intake only reads.

mod backlog;
pub(super) mod statements;

use std::collections::HashSet;
use std::sync::Arc;

use hermes_actors::model::event::admission::{self, Circumstances, Decision, RateWindows};
use hermes_actors::model::event::arrival::IntakeNote;
use hermes_actors::model::event::{Origin, State};
use hermes_actors::model::names::EventId;
use hermes_actors::ports::{ArrivalStore, ArrivingEvent, Clock, Reception, StoreError, StoreResult};
use jiff::Timestamp;
use parking_lot::Mutex;

use self::backlog::BacklogWatch;
use self::statements::{Facts, NewArrival};
use super::membership::Presence;
use super::pool::{Pool, PooledConnection};
use super::schema::Schema;

/// A batch is tried again if its connection breaks, which also finds out what became of a lost reply.
const MAX_FAILURES: usize = 2;
/// Losing the race for an origin is followed by finding the winner's event, so more rounds than this mean a bug.
const MAX_ROUNDS_WITHOUT_PROGRESS: usize = 10;

pub(super) struct PostgresArrivals {
    pool: Arc<Pool>,
    schema: Schema,
    clock: Arc<dyn Clock>,
    presence: Arc<Presence>,
    limits: Mutex<IntakeLimits>,
}

struct IntakeLimits {
    rates: RateWindows,
    backlog: BacklogWatch,
}

/// An event of the batch, and what is known of it so far.
struct ArrivalEntry<'e> {
    arriving: &'e ArrivingEvent,
    answer: Option<Reception>,
    /// The time that an attempt with no reply gave the event. A stored event with that time is this one.
    in_doubt_since: Option<Timestamp>,
    is_counted_in_rate: bool,
}

impl PostgresArrivals {
    pub fn new(
        pool: Arc<Pool>,
        schema: Schema,
        clock: Arc<dyn Clock>,
        presence: Arc<Presence>,
        max_backlog: usize,
    ) -> Self {
        let limits = IntakeLimits { rates: RateWindows::default(), backlog: BacklogWatch::new(max_backlog) };
        Self { pool, schema, clock, presence, limits: limits.into() }
    }

    fn connection(&self) -> StoreResult<PooledConnection> {
        match self.presence.refusal() {
            Some(why) => Err(StoreError::transient(why)),
            None => Ok(self.pool.get(&self.schema)?),
        }
    }

    /// Goes round again for an event whose origin another node, or an earlier event of the batch, was storing.
    fn store_all(
        &self,
        limits: &mut IntakeLimits,
        entries: &mut [ArrivalEntry],
        mut notes: &[IntakeNote],
    ) -> StoreResult<()> {
        let unanswered =
            |entries: &[ArrivalEntry]| entries.iter().filter(|entry| entry.answer.is_none()).count();
        let mut failures = 0;
        let mut idle_rounds = 0;
        while unanswered(entries) > 0 || !notes.is_empty() {
            let before = unanswered(entries);
            match self.store_once(&self.connection()?, limits, entries, notes) {
                Ok(()) => notes = &[],
                Err(error) if error.is_transient() && failures + 1 < MAX_FAILURES => failures += 1,
                Err(error) => return Err(error),
            }
            idle_rounds += usize::from(unanswered(entries) == before);
            if idle_rounds > MAX_ROUNDS_WITHOUT_PROGRESS {
                return Err(StoreError::permanent("another event with its delivery id is always in the way"));
            }
        }
        Ok(())
    }

    fn store_once(
        &self,
        db: &PooledConnection,
        limits: &mut IntakeLimits,
        entries: &mut [ArrivalEntry],
        notes: &[IntakeNote],
    ) -> StoreResult<()> {
        let now = self.clock.now();
        let mut in_round = HashSet::new();
        let mut round: Vec<_> = entries
            .iter_mut()
            .filter(|entry| entry.answer.is_none() && in_round.insert(entry.origin()))
            .collect();
        let origins: Vec<_> = round.iter().map(|entry| entry.origin()).collect();
        let all_facts = statements::look_up(db, &origins, now)?;
        if let Some(facts) = all_facts.first() {
            limits.backlog.update(db, facts.last_event_id, round.len())?;
        }

        let mut notes = notes.to_vec();
        let mut wanted = Vec::new();
        let mut answers = Vec::new();
        for (index, (entry, facts)) in round.iter_mut().zip(&all_facts).enumerate() {
            match entry.judge(facts, limits, now, &mut notes) {
                Judgement::Answer(answer) => answers.push((index, answer)),
                Judgement::Store(stored_as) => wanted.push((index, stored_as, facts.event)),
            }
        }
        let rows: Vec<_> = wanted
            .iter()
            .map(|&(index, _, repost_of)| NewArrival { arriving: round[index].arriving, repost_of })
            .collect();
        let inserted = statements::insert(db, &rows, &notes, now);
        for (row, &(index, stored_as, _)) in wanted.iter().enumerate() {
            match &inserted {
                Ok(events) => round[index].answer = events[row].map(stored_as),
                Err(_) => round[index].in_doubt_since = Some(now),
            }
        }
        inserted?;
        // An answer waits for this commit, which also proves that the standby has the event that the answer relies on.
        for (index, answer) in answers {
            round[index].answer = Some(answer);
        }
        Ok(())
    }
}

enum Judgement {
    Answer(Reception),
    /// The function makes the answer from the id that the event gets.
    Store(fn(EventId) -> Reception),
}

impl<'e> ArrivalEntry<'e> {
    fn origin(&self) -> &'e Origin {
        &self.arriving.submission.event.origin
    }

    fn judge(
        &mut self,
        facts: &Facts,
        limits: &mut IntakeLimits,
        now: Timestamp,
        notes: &mut Vec<IntakeNote>,
    ) -> Judgement {
        let submission = &self.arriving.submission;
        let event = &submission.event;
        let is_muted = facts.is_route_muted && admission::can_be_muted(event);
        let stored_as: fn(EventId) -> Reception = if is_muted { Reception::Muted } else { Reception::Stored };
        if let Some(stored) = facts.event.filter(|_| self.in_doubt_since.is_some_and(|at| facts.is_from(at)))
        {
            notes.push(IntakeNote::Probe);
            return Judgement::Answer(stored_as(stored));
        }
        let circumstances = Circumstances {
            earlier: facts.earlier,
            is_unparsed: submission.is_unparsed,
            is_route_muted: facts.is_route_muted,
            rate_delay: if self.is_counted_in_rate {
                Default::default()
            } else {
                limits.rates.delay(event, now)
            },
            full_backlog: limits.backlog.share_if_full(&event.origin),
        };
        match admission::decide(event, &circumstances) {
            Decision::Duplicate => {
                notes.push(IntakeNote::Duplicate(event.origin.clone()));
                Judgement::Answer(Reception::Duplicate)
            }
            Decision::BacklogFull => {
                let is_of_route = |note: &IntakeNote| matches!(note, IntakeNote::BacklogFull(it) if it.route == event.origin.route);
                if !notes.iter().any(is_of_route) {
                    notes.push(IntakeNote::BacklogFull(event.origin.clone()));
                }
                Judgement::Answer(Reception::BacklogFull)
            }
            Decision::RateLimited { retry_after } => {
                Judgement::Answer(Reception::RateLimited { retry_after })
            }
            Decision::Mute => Judgement::Store(stored_as),
            Decision::Store { counts_toward_rate } => {
                if counts_toward_rate && !self.is_counted_in_rate {
                    self.is_counted_in_rate = true;
                    limits.rates.count(event, now);
                }
                if submission.expected_state() == State::Waiting {
                    limits.backlog.count(&event.origin);
                }
                Judgement::Store(stored_as)
            }
        }
    }
}

impl ArrivalStore for PostgresArrivals {
    fn store(&self, events: &[&ArrivingEvent], notes: &[IntakeNote]) -> StoreResult<Vec<Reception>> {
        let entry = |arriving| ArrivalEntry {
            arriving,
            answer: None,
            in_doubt_since: None,
            is_counted_in_rate: false,
        };
        let mut entries: Vec<_> = events.iter().copied().map(entry).collect();
        let mut limits = self.limits.lock();
        match self.store_all(&mut limits, &mut entries, notes) {
            Ok(()) => {
                limits.rates.commit();
                Ok(entries.into_iter().filter_map(|entry| entry.answer).collect())
            }
            Err(error) => {
                limits.rates.roll_back();
                Err(error)
            }
        }
    }

    fn is_duplicate(&self, origin: &Origin) -> StoreResult<bool> {
        let facts = statements::look_up(&*self.connection()?, &[origin], self.clock.now())?;
        Ok(facts.iter().any(|facts| admission::is_duplicate(origin.kind, facts.earlier)))
    }

    fn ended(&self, events: &[EventId]) -> StoreResult<Vec<(EventId, Option<State>)>> {
        statements::ended(&*self.connection()?, events)
    }

    fn unreachable(&self) -> Option<String> {
        self.presence.why_unreachable()
    }
}
