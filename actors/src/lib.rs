//! The core of the hermes gateway: rules in `model`, the ports that they need, and one module for each actor.
//!
//! `pipeline` starts and connects the actors. No actor knows it: each is given the ledger, the addresses that it
//! sends to and the ports that it uses. The crate is made for the `hermes` binary, and only what that needs is public.

pub mod alerts;
mod arrivals;
mod compat;
mod cron_jobs;
mod delivery;
mod expect_every;
pub mod health;
pub mod inbox;
pub mod ingress;
pub mod ledger;
mod ledger_steps;
pub mod metrics;
pub mod model;
pub mod mutes;
pub mod notices;
pub mod pipeline;
pub mod ports;
pub mod profile;
pub mod renderer;
pub mod routes;
pub mod runner;
pub mod runtime;
pub mod scheduler;
pub mod session_store;
#[cfg(feature = "testing")]
pub mod testing;
pub mod watchers;

pub use self::arrivals::export::ExportAdmitter;

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
