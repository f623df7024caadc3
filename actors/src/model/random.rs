//! Random numbers and ids.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use jiff::Timestamp;
use ring::rand::{self, SystemRandom};

/// Returns 64 bits from the operating system's random source.
pub fn unguessable() -> u64 {
    u64::from_ne_bytes(random_bytes())
}

fn random_bytes<const N: usize>() -> [u8; N] {
    match rand::generate(&SystemRandom::new()) {
        Ok(bytes) => bytes.expose(),
        // The random source does not fail once it has worked, and it has already worked to give this hasher its
        // key.
        Err(_) => std::array::from_fn(|_| RandomState::new().hash_one(()) as u8),
    }
}

/// Returns 32 hex digits, for something that came with no id of its own.
pub fn fresh_id() -> String {
    hex::encode(random_bytes::<16>())
}

/// Returns an id as long as that of `fresh_id`. Later ids sort after earlier ones, so an index of them is
/// written only at its end.
pub fn fresh_id_at(now: Timestamp) -> String {
    format!("{:016x}{:016x}", now.as_nanosecond() as u64, unguessable())
}

/// Returns a key that is as unlikely to have been used before as a random one. Its upper half counts up from a random
/// start, so an index of such keys is written at one place, and not on a page for each key.
pub(crate) fn fresh_key() -> u64 {
    static COUNTER: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(unguessable() as u32));
    u64::from(COUNTER.fetch_add(1, Ordering::Relaxed)) << 32 | unguessable() >> 32
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// A session's id holds only the upper half of a key.
    #[test]
    fn keys_lie_close_together_and_differ_in_both_halves() {
        let keys: Vec<_> = (0..100).map(|_| fresh_key()).collect();
        let distances = keys.iter().map(|key| ((key >> 32) as u32).wrapping_sub((keys[0] >> 32) as u32));
        assert!(distances.is_sorted_by(|a, b| a < b && *b < 1 << 20));
        assert!(keys.iter().map(|key| *key as u32).collect::<HashSet<_>>().len() > 90);
    }
}
