//! The gateway as a systemd service.

pub mod account;
pub mod systemctl;
pub mod text;
pub mod unit;

use sd_notify::NotifyState;

use hermes_actors::model::text::one_line;

/// systemd drops a message of over 4,096 bytes.
const STATUS_CHARS: usize = 1000;

/// Which of systemd's managers runs a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    User,
    System,
}

impl Scope {
    /// For `systemctl` and `journalctl` in a command that a person is told to run.
    pub fn flag(self) -> &'static str {
        match self {
            Self::User => " --user",
            Self::System => "",
        }
    }

    pub fn sudo(self) -> &'static str {
        match self {
            Self::User => "",
            Self::System => "sudo ",
        }
    }
}

/// Ends `systemctl start`. Like `announce_failure`, it does nothing unless systemd started this process.
pub fn announce_ready() {
    if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
        tracing::warn!("Cannot tell systemd that the gateway is up: {error}");
    }
}

/// Leaves the reason where `hermes gateway start` and `systemctl status` find it.
pub fn announce_failure(reason: &str) {
    // The log has it too.
    let _ = sd_notify::notify(&[NotifyState::Status(&one_line(reason, STATUS_CHARS))]);
}
