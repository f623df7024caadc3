//! Every test here is about SQLite's files, so `tests/on-postgres` leaves them out.

mod backups;
mod delivery_ids;
mod python_home;
mod upgrade;
mod writing;
