//! Drives the `hermes` binary from outside, against stand-ins for Telegram and a model on loopback.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod chaos;
mod failing_model;
mod first_run;
mod lanes;
mod mending;
mod mirror;
mod recovery;
mod requests;
mod storage;
mod subscriptions;
mod support;
mod telegram;
