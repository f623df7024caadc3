//! Lets the calls to a busy ledger gather, so that more of them share each commit.
//!
//! A commit writes some thirty pages, however few events it holds. A fast disk would otherwise get a thousand nearly
//! empty commits a second. A quiet ledger never waits, and nor does one whose commits are slow anyway.

use std::time::{Duration, Instant};

/// The wait ends this long after the last batch began. Under a steady stream, half of this writes about 40% more.
const BATCH_INTERVAL: Duration = Duration::from_millis(16);
/// It also ends once no call has come for this long, since all the callers may be waiting already.
const LONGEST_GAP: Duration = Duration::from_millis(2);
/// It also ends once this many calls are waiting.
pub(super) const ENOUGH_CALLS: usize = 48;
/// The ledger is busy if its recent batches had this many calls on average. One event alone makes fewer.
const BUSY_CALLS: f32 = 4.0;
/// How much the newest batch counts in that average.
const NEWEST_WEIGHT: f32 = 0.25;

pub(super) struct CommitPace {
    average_calls: f32,
    batch_began_at: Instant,
    /// When a call last came, or a batch was last answered.
    active_at: Instant,
    /// One of the waiting calls is not to wait for others.
    is_hurried: bool,
}

impl CommitPace {
    pub fn new(now: Instant) -> Self {
        Self { average_calls: 0.0, batch_began_at: now, active_at: now, is_hurried: false }
    }

    pub fn note_call(&mut self, now: Instant) {
        self.active_at = now;
    }

    pub fn hurry(&mut self) {
        self.is_hurried = true;
    }

    pub fn note_calls_taken(&mut self) {
        self.is_hurried = false;
    }

    pub fn note_batch(&mut self, calls: usize, began_at: Instant, now: Instant) {
        self.average_calls += NEWEST_WEIGHT * (calls as f32 - self.average_calls);
        self.batch_began_at = began_at;
        self.active_at = now;
    }

    /// Returns how long to wait before asking again, or `None` if the next batch is to begin now.
    pub fn wait(&self, waiting_calls: usize, now: Instant) -> Option<Duration> {
        if self.is_hurried || self.average_calls < BUSY_CALLS || waiting_calls >= ENOUGH_CALLS {
            return None;
        }
        let until = (self.batch_began_at + BATCH_INTERVAL).min(self.active_at + LONGEST_GAP);
        (until > now).then(|| until - now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLI: Duration = Duration::from_millis(1);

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
        assert_eq!(after_batches(&[3; 100], start, MILLI).wait(1, start + MILLI), None);
    }

    #[test]
    fn a_busy_ledger_waits_while_calls_come_but_not_past_the_interval() {
        let start = Instant::now();
        let mut pace = after_batches(&[20], start, MILLI);
        assert_eq!(pace.wait(1, start + MILLI), Some(LONGEST_GAP));
        assert_eq!(pace.wait(1, start + MILLI + LONGEST_GAP), None);

        let late = start + BATCH_INTERVAL - MILLI;
        pace.note_call(late);
        assert_eq!(pace.wait(2, late), Some(MILLI));
        assert_eq!(pace.wait(ENOUGH_CALLS, late), None);
        assert_eq!(pace.wait(2, start + BATCH_INTERVAL), None);
    }

    #[test]
    fn a_hurried_call_ends_only_the_wait_that_it_is_in() {
        let start = Instant::now();
        let mut pace = after_batches(&[20], start, MILLI);
        pace.hurry();
        // The call may have come while the last batch was being synced.
        pace.note_batch(20, start, start + MILLI);
        assert_eq!(pace.wait(1, start + MILLI), None);

        pace.note_calls_taken();
        assert_eq!(pace.wait(1, start + MILLI), Some(LONGEST_GAP));
    }

    #[test]
    fn a_slow_disk_adds_no_wait() {
        let start = Instant::now();
        assert_eq!(after_batches(&[20], start, BATCH_INTERVAL).wait(1, start + BATCH_INTERVAL), None);
    }

    #[test]
    fn the_waits_end_soon_after_a_burst() {
        let start = Instant::now();
        let sizes = [[512; 20].as_slice(), &[1; 20]].concat();
        assert_eq!(after_batches(&sizes, start, MILLI).wait(1, start + MILLI), None);
    }
}
