//! Lets the calls to a busy ledger gather, so that more of them share each commit.
//!
//! A commit writes some thirty pages, however few events it holds. A fast disk would otherwise get a thousand nearly
//! empty commits a second. A quiet ledger never waits, and nor does one whose commits are slow anyway.

use std::time::{Duration, Instant};

/// The wait ends this long after the last batch began.
const BATCH_INTERVAL: Duration = Duration::from_millis(16);
/// It also ends once no call has come for this long, since all the callers may be waiting already.
const LONGEST_GAP: Duration = Duration::from_millis(2);
/// It also ends once this many calls are waiting.
pub(super) const ENOUGH_CALLS: usize = 48;
/// This takes the place of `BATCH_INTERVAL` while a hurried call waits. It is not zero, so that one chat's backlog cannot
/// keep the disk busy with nearly empty commits.
const HURRIED_INTERVAL: Duration = Duration::from_millis(4);
/// The ledger is busy if its recent batches had this many calls on average. One event alone makes fewer.
const BUSY_CALLS: f32 = 4.0;
/// How much the newest batch counts in that average.
const NEWEST_WEIGHT: f32 = 0.25;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    #[default]
    Usual,
    /// See `Ledger::hurried`.
    Hurried,
}

pub(super) struct CommitPace {
    average_calls: f32,
    batch_began_at: Instant,
    /// When a call last came, or a batch was last answered.
    active_at: Instant,
}

impl CommitPace {
    pub fn new(now: Instant) -> Self {
        Self { average_calls: 0.0, batch_began_at: now, active_at: now }
    }

    pub fn note_call(&mut self, now: Instant) {
        self.active_at = now;
    }

    pub fn note_batch(&mut self, calls: usize, began_at: Instant, now: Instant) {
        self.average_calls += NEWEST_WEIGHT * (calls as f32 - self.average_calls);
        self.batch_began_at = began_at;
        self.active_at = now;
    }

    /// Returns how long to wait before asking again, or `None` if the next batch is to begin now.
    pub fn wait(
        &self,
        waiting_calls: impl ExactSizeIterator<Item = Urgency>,
        now: Instant,
    ) -> Option<Duration> {
        if self.average_calls < BUSY_CALLS || waiting_calls.len() >= ENOUGH_CALLS {
            return None;
        }
        let interval = match waiting_calls.max().unwrap_or_default() {
            Urgency::Usual => BATCH_INTERVAL,
            Urgency::Hurried => HURRIED_INTERVAL,
        };
        let until = (self.batch_began_at + interval).min(self.active_at + LONGEST_GAP);
        (until > now).then(|| until - now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLI: Duration = Duration::from_millis(1);

    fn usual(calls: usize) -> impl ExactSizeIterator<Item = Urgency> {
        std::iter::repeat_n(Urgency::Usual, calls)
    }

    /// The batches began at `start`, and each took `duration`.
    fn after_batches(sizes: &[usize], start: Instant, duration: Duration) -> CommitPace {
        let mut pace = CommitPace::new(start);
        for &calls in sizes {
            pace.note_batch(calls, start, start + duration);
        }
        pace
    }

    #[test]
    fn events_that_come_one_at_a_time_never_wait() {
        let start = Instant::now();
        assert_eq!(after_batches(&[3; 100], start, MILLI).wait(usual(1), start + MILLI), None);
    }

    #[test]
    fn a_busy_ledger_waits_while_calls_come_but_not_past_the_interval() {
        let start = Instant::now();
        let mut pace = after_batches(&[20], start, MILLI);
        assert_eq!(pace.wait(usual(1), start + MILLI), Some(LONGEST_GAP));
        assert_eq!(pace.wait(usual(1), start + MILLI + LONGEST_GAP), None);

        let late = start + BATCH_INTERVAL - MILLI;
        pace.note_call(late);
        assert_eq!(pace.wait(usual(2), late), Some(MILLI));
        assert_eq!(pace.wait(usual(ENOUGH_CALLS), late), None);
        assert_eq!(pace.wait(usual(2), start + BATCH_INTERVAL), None);
    }

    #[test]
    fn one_hurried_call_shortens_the_wait_but_does_not_end_it() {
        let start = Instant::now();
        let mut pace = after_batches(&[20], start, MILLI);
        let calls = || [Urgency::Usual, Urgency::Hurried, Urgency::Usual].into_iter();
        let end = start + HURRIED_INTERVAL;
        pace.note_call(end - MILLI);
        assert_eq!(pace.wait(calls(), end - MILLI), Some(MILLI));
        assert_eq!(pace.wait(calls(), end), None);
        assert_eq!(pace.wait(usual(3), end), Some(LONGEST_GAP - MILLI));
    }

    #[test]
    fn a_slow_disk_adds_no_wait() {
        let start = Instant::now();
        assert_eq!(after_batches(&[20], start, BATCH_INTERVAL).wait(usual(1), start + BATCH_INTERVAL), None);
    }

    #[test]
    fn the_waits_end_soon_after_a_burst() {
        let start = Instant::now();
        let sizes = [[512; 20].as_slice(), &[1; 20]].concat();
        assert_eq!(after_batches(&sizes, start, MILLI).wait(usual(1), start + MILLI), None);
    }
}
