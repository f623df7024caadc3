//! Lets the same tests run on SQLite and on PostgreSQL.
//!
//! With `HERMES_TEST_STORAGE=postgres`, which `tests/on-postgres` sets, `Rig::configured` makes a database, and the
//! gateway is the only node on it. A test that is about SQLite's files has `sqlite` in its name or its module's, and
//! that script leaves it out.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use super::{Postgres, Rig, storage_key, wait_until};

pub(super) fn is_postgres_chosen() -> bool {
    match std::env::var("HERMES_TEST_STORAGE").as_deref() {
        Ok("postgres") => true,
        Ok("sqlite") | Err(_) => false,
        Ok(other) => panic!("HERMES_TEST_STORAGE is {other}. Set it to sqlite or postgres"),
    }
}

/// A file that a node keeps in its database instead of its home.
pub(super) struct SharedFile<'a> {
    rig: &'a Rig,
    database: &'a Postgres,
    profile: &'a str,
    name: &'a str,
}

impl SharedFile<'_> {
    fn has_table(&self) -> bool {
        !self.database.sql(&format!("SELECT to_regclass('hermes_{}.documents')", self.profile)).is_empty()
    }

    pub fn read(&self) -> Option<String> {
        let Self { database, profile, name, .. } = self;
        let sql = format!("SELECT to_json(documents) FROM hermes_{profile}.documents WHERE name = '{name}'");
        let row = self.has_table().then(|| database.sql(&sql)).filter(|row| !row.is_empty())?;
        let row: serde_json::Value = serde_json::from_str(&row).unwrap();
        let text = row["text"].as_str().unwrap();
        Some(if row["is_encrypted"] == true { decrypt(name, text) } else { text.into() })
    }

    pub fn write(&self, contents: &[u8]) {
        let Self { rig, database, profile, name } = self;
        // A byte order mark belongs to a file, and not to its text.
        let contents = contents.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(contents);
        if !self.has_table() {
            // A command that sets out to edit a document makes the tables, even if it then fails.
            rig.refused(&["-p", profile, "pairing", "revoke", "telegram", "nobody"]);
        }
        database.sql(&format!(
            "SELECT pg_advisory_xact_lock(hashtext('hermes_{profile}'), hashtext('documents'));
             DELETE FROM hermes_{profile}.documents WHERE name = '{name}';
             INSERT INTO hermes_{profile}.documents (name, stamp, is_encrypted, text)
                 VALUES ('{name}', {}, FALSE, convert_from('\\x{}', 'UTF8'));
             UPDATE document_changes SET count = count + 1;
             NOTIFY hermes_default, 'documents'",
            fastrand::i64(1..),
            hex::encode(contents)
        ));
        let is_loaded = "SELECT count(*) = 0 FROM nodes, document_changes WHERE documents_loaded_at < count";
        wait_until("the node has the document", || !rig.is_running() || database.sql(is_loaded) == "t");
    }
}

fn decrypt(name: &str, sealed: &str) -> String {
    let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &hex::decode(storage_key()).unwrap()).unwrap());
    let mut bytes = STANDARD.decode(sealed).unwrap();
    let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>().unwrap();
    let text = key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(name), sealed).unwrap();
    String::from_utf8(text.to_vec()).unwrap()
}

impl Rig {
    pub fn is_on_postgres(&self) -> bool {
        self.own_database.is_some()
    }

    pub(super) fn shared_file<'a>(&'a self, path: &'a str) -> Option<SharedFile<'a>> {
        let in_profile = path.strip_prefix("profiles/").and_then(|rest| rest.split_once('/'));
        let (profile, name) = in_profile.unwrap_or(("default", path));
        let starts = [
            "webhook_subscriptions.json",
            "api_tokens.json",
            "cron/jobs.json",
            "pairing/",
            "platforms/pairing/",
        ];
        let database = self.own_database.as_ref().filter(|_| starts.iter().any(|it| name.starts_with(it)))?;
        Some(SharedFile { rig: self, database, profile, name })
    }

    /// Whether the home has this file, or the database has it in the home's place.
    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists() || self.shared_file(name).is_some_and(|file| file.read().is_some())
    }

    /// Runs statements that both databases understand on the ledger.
    #[track_caller]
    pub fn change_ledger(&self, sql: &str) {
        self.change("ledger.db", sql);
    }

    #[track_caller]
    pub fn change_sessions(&self, sql: &str) {
        self.change("state.db", sql);
    }

    #[track_caller]
    fn change(&self, sqlite_file: &str, sql: &str) {
        match &self.own_database {
            Some(database) => drop(database.sql(sql)),
            None => self.database(sqlite_file).execute_batch(sql).unwrap(),
        }
    }

    /// Returns the one number that a query of the ledger gives.
    #[track_caller]
    pub fn count_in_ledger(&self, sql: &str) -> i64 {
        match &self.own_database {
            Some(database) => database.sql(sql).parse().unwrap(),
            None => self.database("ledger.db").query_row(sql, [], |row| row.get(0)).unwrap(),
        }
    }

    /// Returns all that the ledger and the default profile's sessions hold, as text.
    pub fn everything_stored(&self) -> String {
        match &self.own_database {
            Some(database) => database.all_rows(),
            None => {
                // The session store opens its files in its own time, so they may not be there yet.
                let sessions = ["state.db", "state.db-wal"].into_iter().filter(|it| self.path(it).exists());
                ["ledger.db", "ledger.db-wal"].into_iter().chain(sessions).map(|it| self.read(it)).collect()
            }
        }
    }

    /// A node queues an event a moment after it has answered, while a gateway on SQLite does so before. Tests count
    /// on the second, so each post waits here.
    pub(super) fn wait_until_queued(&self) {
        let Some(database) = &self.own_database else { return };
        let Some(newest) = database.number("SELECT max(id) FROM hermes_default.arrivals") else { return };
        let waiting = format!("SELECT min(id) FROM hermes_default.arrivals WHERE id <= {newest}");
        wait_until("the event is queued", || !self.is_running() || database.number(&waiting).is_none());
    }

    /// Lets the next gateway lead at once, as if the last one had been gone for an hour.
    pub(super) fn forget_last_node(&self) {
        if let Some(database) = &self.own_database {
            database.sql("UPDATE lease SET expires_at = 0; DELETE FROM nodes");
        }
    }

    /// A gateway on SQLite is whole once it listens, and tests count on that.
    pub(super) fn wait_until_whole(&self) {
        if self.is_on_postgres() {
            let token = std::fs::read_to_string(self.path("admin.token")).unwrap_or_default();
            wait_until("the node leads", || {
                let metrics = self.call_as(&token, "/metrics", None).body;
                metrics.as_str().is_some_and(|text| text.contains("hermes_node_is_leader 1"))
            });
        }
    }
}
