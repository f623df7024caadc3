//! A chaos run in which each kill also discards all that the databases had not synced.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::neighbours::Neighbours;
use super::{Crash, Faults, run};
use crate::support::*;

/// Each database file of a home, as it was at its last sync.
pub struct Disk {
    copies: TempDir,
    home: PathBuf,
}

impl Disk {
    /// Keeps what the rig's later commands and gateways sync.
    pub fn under(rig: &mut Rig) -> Self {
        let copies = tempfile::tempdir().unwrap();
        rig.preload("synced_copies");
        rig.set_variable("SYNCED_COPIES", copies.path());
        Self { copies, home: rig.path("") }
    }

    /// Puts each file back as it was at its last sync. No process may have one open.
    pub fn cut_power(&self) {
        for database in ["ledger.db", "state.db"] {
            for name in ["", "-wal", "-shm"].map(|suffix| format!("{database}{suffix}")) {
                if self.home.join(&name).exists() {
                    let synced = fs::read(self.copies.path().join(&name)).unwrap_or_default();
                    fs::write(self.home.join(&name), synced).unwrap();
                }
            }
        }
    }
}

#[test]
fn nothing_that_was_acknowledged_is_lost() {
    assert_eq!(run(3, 300, 6, Neighbours::Quiet, Crash::PowerCut), Faults::default());
}

#[test]
#[ignore = "slow: cargo test --test integration a_hundred_cuts -- --ignored --nocapture"]
fn five_thousand_events_through_a_hundred_cuts() {
    assert_eq!(run(3, 5000, 100, Neighbours::Quiet, Crash::PowerCut), Faults::default());
}

#[test]
fn a_cut_loses_what_was_not_synced_on_sqlite() {
    let mut rig = Rig::configured(json!({"alerts": direct(json!({}))}), json!({}));
    let disk = Disk::under(&mut rig);
    let events_after_a_cut = |variables: &[(&str, &str)]| {
        rig.start_with(variables);
        for _ in 0..20 {
            assert_eq!(rig.post("alerts", "disk full").status, 200);
        }
        rig.kill();
        disk.cut_power();
        rig.hermes_json(&["deliveries", "list", "--limit", "0"]).as_array().unwrap().len()
    };
    assert_eq!(events_after_a_cut(&[]), 20);
    // Without the library no sync reaches the disk, as if syncing were turned off.
    assert_eq!(events_after_a_cut(&[("LD_PRELOAD", "")]), 20, "the second 20 must be lost");
}
