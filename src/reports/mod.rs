//! The read port: what commands, the API and the console may ask of the storage. Nothing here writes.
//!
//! `databases::ledger_reports` and `databases::session_reports` open one. Each call may block.

mod alert_totals;
mod alerts;
mod cluster;
mod events;
mod muted_alerts;
mod sessions;
mod status;

pub use self::alert_totals::*;
pub use self::alerts::*;
pub use self::cluster::*;
pub use self::events::*;
pub use self::muted_alerts::*;
pub use self::sessions::*;
pub use self::status::*;

pub trait LedgerReports: AlertReports + EventReports + StatusReports {}
