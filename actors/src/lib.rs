//! The core of the hermes gateway: rules, the ports they need, and one module per actor.
//!
//! This crate is internal to the `hermes` binary and has no stable API.

pub mod model;

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
