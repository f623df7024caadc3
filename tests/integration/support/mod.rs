//! The rig, the stand-in servers and the assertions that the integration tests share.

mod admin;
mod either_database;
pub mod haproxy;
mod makers_client;
mod model;
mod model_rules;
mod model_streams;
pub mod own_postgres;
pub mod ports;
mod postgres;
pub mod postgres_proxy;
mod preload;
mod python;
mod rig;
mod sent_files;
mod server;
pub mod services;
mod telegram;
mod tools;
mod webhooks;

use std::time::{Duration, Instant};

pub use makers_client::run_makers_client;
pub use model::{Api, Model, Said, results_in};
pub use postgres::*;
pub use python::skip_without_python;
pub use rig::*;
pub use serde_json::{Value, json};
pub use server::{Call, Gate, Reply, serve};
pub use telegram::{Sent, refusal};
pub use tools::{MCP_SERVER, mcp_server_after};
pub use webhooks::{Answer, hex_mac};

/// The longest that a test waits for anything. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

#[track_caller]
pub fn assert_lacks(text: &str, parts: &[&str]) {
    assert!(!text.is_empty(), "an empty text proves nothing");
    for part in parts {
        assert!(!text.contains(part), "{part:?} should not be in:\n{text}");
    }
}

/// Merges `changes` into `base`, at every depth. A null in `changes` removes its key.
pub fn merged(mut base: Value, changes: Value) -> Value {
    match (base.as_object_mut(), changes) {
        (Some(map), Value::Object(changes)) => {
            for (key, change) in changes {
                let old = map.shift_remove(&key).unwrap_or_default();
                if !change.is_null() {
                    map.insert(key, merged(old, change));
                }
            }
            base
        }
        (_, changes) => changes,
    }
}

/// Returns what people read of a test event that belongs to no alert.
pub fn marked_as_test(text: &str) -> String {
    format!("{text}\n\n🧪 This is a test.")
}

/// Returns text that does not compress.
pub fn noise(bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    (0..bytes).map(|_| random.alphanumeric()).collect()
}

/// Returns a route that delivers `{text}` to the Telegram home chat.
pub fn direct(keys: Value) -> Value {
    merged(json!({"prompt": "{text}", "deliver": "telegram", "deliver_only": true}), keys)
}

/// Returns a route that gives `{text}` to the model.
pub fn agent(keys: Value) -> Value {
    merged(json!({"prompt": "{text}", "deliver": "telegram"}), keys)
}
