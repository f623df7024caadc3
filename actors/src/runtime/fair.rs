//! A semaphore that routes share fairly. Freed capacity goes to the waiting holder that holds the least.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::share::leaves_a_reserve;

#[derive(Clone, Copy, Debug)]
pub struct FairLimits {
    pub total: usize,
    /// Whether a holder has to leave capacity for holders that may come later. `leaves_a_reserve` has the rule.
    pub keeps_reserve: bool,
    pub most_per_holder: usize,
    /// When more requests than this are waiting, the holder with the most waiting requests loses one.
    pub most_waiting: usize,
}

impl FairLimits {
    /// One holder may take everything while nobody else wants any.
    pub(crate) const fn without_reserve(total: usize) -> Self {
        Self { total, keeps_reserve: false, most_per_holder: usize::MAX, most_waiting: usize::MAX }
    }

    /// One holder may take two thirds of what the others leave.
    pub const fn with_reserve(total: usize) -> Self {
        Self { keeps_reserve: true, ..Self::without_reserve(total) }
    }
}

/// Its clones share one capacity.
#[derive(Clone)]
pub struct FairSemaphore<K: Clone + Eq + Hash>(Arc<Mutex<Holdings<K>>>);

/// A permit gives its amount back when it is dropped.
pub struct FairPermit<K: Clone + Eq + Hash> {
    semaphore: FairSemaphore<K>,
    holder: K,
    amount: usize,
}

/// A holder's smaller requests go first, so that large ones which stall cannot keep a small one waiting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Waiter {
    amount: usize,
    arrival: u64,
}

type WaitQueue<K> = BTreeMap<Waiter, oneshot::Sender<FairPermit<K>>>;

/// Capacity that has been taken for a waiter, whose permit is still to be sent.
struct Grant<K: Clone + Eq + Hash> {
    holder: K,
    amount: usize,
    sender: oneshot::Sender<FairPermit<K>>,
}

/// The semaphore's state. Whenever its lock is free, every request that could be granted has been granted.
struct Holdings<K: Clone + Eq + Hash> {
    limits: FairLimits,
    free: usize,
    held: HashMap<K, usize>,
    /// The waiting requests of each holder. An empty queue is removed.
    queues: HashMap<K, WaitQueue<K>>,
    arrivals: u64,
}

impl<K: Clone + Eq + Hash> FairSemaphore<K> {
    pub fn new(limits: FairLimits) -> Self {
        let state = Holdings {
            limits,
            free: limits.total,
            held: HashMap::new(),
            queues: HashMap::new(),
            arrivals: 0,
        };
        Self(Arc::new(Mutex::new(state)))
    }

    pub(crate) fn try_acquire(&self, holder: &K, amount: usize) -> Option<FairPermit<K>> {
        let is_taken = self.state().try_take(holder, amount);
        is_taken.then(|| self.permit(holder.clone(), amount))
    }

    /// Waits for a permit. Returns `None` if the request was pushed out because more than `most_waiting` were
    /// waiting.
    pub async fn acquire(&self, holder: &K, amount: usize) -> Option<FairPermit<K>> {
        let (grant, granted) = oneshot::channel();
        let request = {
            let mut state = self.state();
            if state.try_take(holder, amount) {
                return Some(self.permit(holder.clone(), amount));
            }
            state.enqueue(holder, amount, grant)
        };
        let _guard = WaitGuard { semaphore: self, holder, request };
        granted.await.ok()
    }

    pub(crate) fn held_by(&self, holder: &K) -> usize {
        self.state().held_by(holder)
    }

    fn permit(&self, holder: K, amount: usize) -> FairPermit<K> {
        FairPermit { semaphore: Self(self.0.clone()), holder, amount }
    }

    fn state(&self) -> MutexGuard<'_, Holdings<K>> {
        self.0.lock()
    }
}

impl<K: Clone + Eq + Hash> FairPermit<K> {
    /// Whether a waiting request has a better claim than this permit. A request of the same holder always has.
    /// Another holder's request has if this holder has at least an equal share of what is held.
    pub fn is_wanted(&self) -> bool {
        let state = self.semaphore.state();
        let has_its_share = state.held_by(&self.holder) * state.held.len() >= state.limits.total - state.free;
        state.queues.contains_key(&self.holder) || (has_its_share && !state.queues.is_empty())
    }
}

impl<K: Clone + Eq + Hash> Drop for FairPermit<K> {
    fn drop(&mut self) {
        let mut state = self.semaphore.state();
        state.give_back(&self.holder, self.amount);
        let grants: Vec<_> = std::iter::from_fn(|| state.take_for_next_waiter()).collect();
        // The lock is released first, because a permit that nobody receives is dropped, and its drop takes the
        // lock again.
        drop(state);
        for Grant { holder, amount, sender } in grants {
            drop(sender.send(self.semaphore.permit(holder, amount)));
        }
    }
}

/// Takes a request out of its queue if its caller stops waiting.
struct WaitGuard<'a, K: Clone + Eq + Hash> {
    semaphore: &'a FairSemaphore<K>,
    holder: &'a K,
    request: Waiter,
}

impl<K: Clone + Eq + Hash> Drop for WaitGuard<'_, K> {
    fn drop(&mut self) {
        self.semaphore.state().dequeue(self.holder, self.request);
    }
}

impl<K: Clone + Eq + Hash> Holdings<K> {
    fn held_by(&self, holder: &K) -> usize {
        self.held.get(holder).copied().unwrap_or(0)
    }

    fn allows(&self, holder: &K, amount: usize) -> bool {
        let held = self.held_by(holder);
        amount <= self.free
            && held + amount <= self.limits.most_per_holder
            && (!self.limits.keeps_reserve || leaves_a_reserve(held, amount, self.free))
    }

    fn try_take(&mut self, holder: &K, amount: usize) -> bool {
        let is_allowed = self.allows(holder, amount);
        if is_allowed {
            self.free -= amount;
            *self.held.entry(holder.clone()).or_default() += amount;
        }
        is_allowed
    }

    fn give_back(&mut self, holder: &K, amount: usize) {
        self.free += amount;
        match self.held.get_mut(holder) {
            Some(held) if *held > amount => *held -= amount,
            _ => {
                self.held.remove(holder);
            }
        }
    }

    fn take_for_next_waiter(&mut self) -> Option<Grant<K>> {
        let firsts =
            self.queues.iter().filter_map(|(holder, queue)| Some((holder, *queue.first_key_value()?.0)));
        let allowed = firsts.filter(|(holder, request)| self.allows(holder, request.amount));
        let (holder, request) =
            allowed.min_by_key(|(holder, request)| (self.held_by(holder), request.arrival))?;
        let holder = holder.clone();
        let sender = self.dequeue(&holder, request)?;
        self.try_take(&holder, request.amount).then_some(Grant { holder, amount: request.amount, sender })
    }

    fn enqueue(&mut self, holder: &K, amount: usize, grant: oneshot::Sender<FairPermit<K>>) -> Waiter {
        self.arrivals += 1;
        let request = Waiter { amount, arrival: self.arrivals };
        self.queues.entry(holder.clone()).or_default().insert(request, grant);
        if self.queues.values().map(WaitQueue::len).sum::<usize>() > self.limits.most_waiting {
            self.shorten_longest_queue();
        }
        request
    }

    /// Drops the queue's oldest request, since its sender is the likeliest to have stalled.
    fn shorten_longest_queue(&mut self) {
        let Some((holder, queue)) = self.queues.iter().max_by_key(|(_, queue)| queue.len()) else { return };
        let Some(&request) = queue.keys().min_by_key(|it| it.arrival) else { return };
        self.dequeue(&holder.clone(), request);
    }

    fn dequeue(&mut self, holder: &K, request: Waiter) -> Option<oneshot::Sender<FairPermit<K>>> {
        let queue = self.queues.get_mut(holder)?;
        let grant = queue.remove(&request);
        if queue.is_empty() {
            self.queues.remove(holder);
        }
        grant
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn what_comes_free_goes_to_the_holder_with_the_least() {
        let slots = FairSemaphore::new(FairLimits::without_reserve(2));
        let first = slots.try_acquire(&"noisy", 1);
        let _second = slots.try_acquire(&"noisy", 1).unwrap();
        let mut noisy = Box::pin(slots.acquire(&"noisy", 1));
        let mut quiet = Box::pin(slots.acquire(&"quiet", 1));
        assert!((&mut noisy).now_or_never().is_none() && (&mut quiet).now_or_never().is_none());
        drop(first);
        assert!((&mut noisy).now_or_never().is_none());
        drop(quiet.now_or_never().unwrap().unwrap());
        assert!(noisy.now_or_never().unwrap().is_some());
    }

    #[test]
    fn a_caller_that_stops_waiting_keeps_nothing() {
        let slots = FairSemaphore::new(FairLimits::without_reserve(1));
        let held = slots.try_acquire(&"a", 1).unwrap();
        assert!(slots.acquire(&"b", 1).now_or_never().is_none());
        assert!(!held.is_wanted());
        let mut granted_and_dropped = Box::pin(slots.acquire(&"b", 1));
        assert!((&mut granted_and_dropped).now_or_never().is_none());
        assert!(held.is_wanted());
        drop(held);
        drop(granted_and_dropped);
        assert!(slots.try_acquire(&"c", 1).is_some());
    }

    #[test]
    fn a_full_line_costs_the_holder_with_the_most_in_it_its_oldest_request() {
        let slots = FairSemaphore::new(FairLimits { most_waiting: 2, ..FairLimits::without_reserve(1) });
        let _held = slots.try_acquire(&"noisy", 1).unwrap();
        let requests = [(&"quiet", 1), (&"noisy", 1), (&"noisy", 2)];
        let mut waiting = requests.map(|(holder, amount)| Box::pin(slots.acquire(holder, amount)));
        assert!(waiting.iter_mut().all(|request| request.now_or_never().is_none()));
        assert_eq!(waiting.map(|request| request.now_or_never().is_some()), [false, true, false]);
    }
}
