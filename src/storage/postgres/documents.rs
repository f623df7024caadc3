//! A cluster's documents. A node reads them from memory, and its heartbeat loads them again after each change.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hermes_actors::model::names::ProfileName;
use hermes_actors::ports::{StoreError, StoreResult};
use parking_lot::Mutex;

use super::cipher::Cipher;
use super::connection::Connection;
use super::errors::ConnectError;
use super::membership::micros;
use super::pool::{Pool, PooledConnection};
use super::schema::{self, LEDGER, PROFILE, Schema};
use super::term::{Term, random_id};
use crate::home::documents::{DocumentLock, HomeDocument, SharedDocuments, Snapshot};
use crate::storage::db::Sql;

/// The only document that holds secrets.
const SUBSCRIPTIONS: &str = "webhook_subscriptions.json";
/// A command reads the same documents many times, and would wait each time for a database that is away.
const FRESH_FOR_COMMANDS: Duration = Duration::from_secs(1);
/// A command waits this long at most for the nodes to load its change. A node that is silent for as long is not waited for.
const NODES_TIMEOUT: Duration = Duration::from_secs(3);
const PAUSE_FOR_NODES: Duration = Duration::from_millis(5);

pub(super) struct PostgresDocuments {
    pool: Arc<Pool>,
    gateway: Schema,
    cipher: Option<Cipher>,
    user: Mutex<User>,
    loaded: Mutex<HashMap<ProfileName, Loaded>>,
    loads_begun: AtomicU64,
}

#[derive(Clone)]
pub(super) enum User {
    Command,
    /// A node changes documents only as the leader, and each change is fenced by its term.
    Node(Option<Arc<Term>>),
}

struct Loaded {
    /// A load that began earlier never replaces one that began later.
    number: u64,
    at: Instant,
    snapshot: Result<Arc<Snapshot>, String>,
}

impl PostgresDocuments {
    pub fn new(pool: Arc<Pool>, gateway: Schema, cipher: Option<Cipher>) -> Self {
        Self {
            pool,
            gateway,
            cipher,
            user: User::Command.into(),
            loaded: Mutex::default(),
            loads_begun: AtomicU64::new(0),
        }
    }

    pub fn set_user(&self, user: User) {
        *self.user.lock() = user;
    }

    /// Reads the profile's documents into memory. Its schema must exist.
    pub fn load(&self, db: &Connection, profile: &ProfileName) -> StoreResult<Arc<Snapshot>> {
        let number = self.loads_begun.fetch_add(1, Ordering::Relaxed);
        let snapshot = Arc::new(self.fetch(db, &Schema::of(profile))?);
        self.remember(profile, number, Ok(snapshot.clone()));
        Ok(snapshot)
    }

    fn remember(&self, profile: &ProfileName, number: u64, snapshot: Result<Arc<Snapshot>, String>) {
        let mut loaded = self.loaded.lock();
        if loaded.get(profile).is_none_or(|known| known.number <= number) {
            loaded.insert(profile.clone(), Loaded { number, at: Instant::now(), snapshot });
        }
    }

    pub fn fetch(&self, db: &Connection, schema: &Schema) -> StoreResult<Snapshot> {
        let documents = db.all_by("name", &format!("SELECT * FROM {schema}.documents"), (), |row| {
            let name: String = row.get("name")?;
            let text: String = row.get("text")?;
            let text = if row.get("is_encrypted")? { self.decrypt(&name, &text) } else { Ok(text) };
            Ok((name, HomeDocument { stamp: row.get("stamp")?, text }))
        })?;
        Ok(documents.into_iter().collect())
    }

    fn decrypt(&self, name: &str, sealed: &str) -> Result<String, String> {
        let advice = "Give every node the key that the first subscription was made with";
        let cipher = self
            .cipher
            .as_ref()
            .ok_or(format!("the subscriptions are encrypted, and storage.secret_key is not set. {advice}"))?;
        cipher
            .open(name, sealed)
            .ok_or(format!("storage.secret_key does not open the subscriptions. {advice}"))
    }

    /// Writes a document in the caller's transaction.
    pub fn write(
        &self,
        db: &Connection,
        schema: &Schema,
        name: &str,
        text: &str,
        stamp: i64,
    ) -> StoreResult<()> {
        let sealed = if name == SUBSCRIPTIONS { Some(self.encrypt(name, text)?) } else { None };
        let sql = format!(
            "INSERT INTO {schema}.documents (name, stamp, is_encrypted, text) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (name) DO UPDATE SET stamp = ?2, is_encrypted = ?3, text = ?4"
        );
        db.write(&sql, (name, stamp, sealed.is_some(), sealed.as_deref().unwrap_or(text)))
    }

    fn encrypt(&self, name: &str, text: &str) -> StoreResult<String> {
        let cipher = self.cipher.as_ref().ok_or_else(|| {
            StoreError::permanent(
                "subscriptions hold secrets, which PostgreSQL gets only in encrypted form. \
                 Set storage.secret_key on every node. Make a key with: openssl rand -hex 32",
            )
        })?;
        cipher.seal(name, text).ok_or_else(|| StoreError::transient("the system gave no random bytes"))
    }

    /// A command must not create anything by reading, so a schema that is not there counts as empty.
    fn load_for_command(&self, profile: &ProfileName) -> Result<Arc<Snapshot>, ConnectError> {
        let db = self.pool.get(&self.gateway)?;
        let schema = Schema::of(profile);
        let snapshot =
            if PROFILE.exists(&db, &schema)? { self.fetch(&db, &schema)? } else { Snapshot::new() };
        Ok(snapshot.into())
    }

    fn begin_edit(&self, profile: &ProfileName) -> Result<(Arc<Snapshot>, Edit<'_>), ConnectError> {
        let schema = Schema::of(profile);
        let db = self.pool.get(&self.gateway)?;
        let user = self.user.lock().clone();
        let term = match user {
            User::Node(term) => Some(term.ok_or_else(|| StoreError::transient("this node does not lead"))?),
            User::Command => {
                LEDGER.migrate(&db, &self.gateway)?;
                PROFILE.migrate(&db, &schema)?;
                None
            }
        };
        db.begin()?;
        schema::lock(&db, &schema, "documents")?;
        let snapshot = self.fetch(&db, &schema)?.into();
        Ok((snapshot, Edit { documents: self, db, profile: profile.clone(), term }))
    }

    /// Finds out whether an edit whose reply was lost took effect. Taking the lock waits for it to end.
    fn has_stamp(&self, profile: &ProfileName, stamp: i64) -> bool {
        self.begin_edit(profile)
            .is_ok_and(|(snapshot, _)| snapshot.values().any(|document| document.stamp == stamp))
    }
}

impl SharedDocuments for PostgresDocuments {
    fn snapshot(&self, profile: &ProfileName) -> io::Result<Arc<Snapshot>> {
        let is_node = matches!(*self.user.lock(), User::Node(_));
        if let Some(loaded) =
            self.loaded.lock().get(profile).filter(|it| is_node || it.at.elapsed() < FRESH_FOR_COMMANDS)
        {
            return loaded.snapshot.clone().map_err(io::Error::other);
        }
        if is_node {
            return Err(io::Error::other("this node has not reached PostgreSQL yet"));
        }
        let number = self.loads_begun.fetch_add(1, Ordering::Relaxed);
        let snapshot = self.load_for_command(profile).map_err(|error| error.message);
        self.remember(profile, number, snapshot.clone());
        snapshot.map_err(io::Error::other)
    }

    fn lock(&self, profile: &ProfileName) -> io::Result<(Arc<Snapshot>, Box<dyn DocumentLock + '_>)> {
        let (snapshot, edit) = self.begin_edit(profile).map_err(io::Error::other)?;
        Ok((snapshot, Box::new(edit)))
    }
}

struct Edit<'d> {
    documents: &'d PostgresDocuments,
    db: PooledConnection,
    profile: ProfileName,
    term: Option<Arc<Term>>,
}

impl Edit<'_> {
    fn write_all(&self, texts: &BTreeMap<String, String>, stamp: i64) -> StoreResult<()> {
        for (name, text) in texts {
            self.documents.write(&self.db, &Schema::of(&self.profile), name, text, stamp)?;
        }
        self.db.write("UPDATE document_changes SET count = count + 1", ())?;
        self.db.write("SELECT pg_notify(current_schema(), 'documents')", ())?;
        match &self.term {
            Some(term) => term.fence(&self.db, &self.documents.gateway),
            None => Ok(()),
        }
    }
}

impl DocumentLock for Edit<'_> {
    fn commit(self: Box<Self>, texts: BTreeMap<String, String>) -> io::Result<()> {
        let stamp = random_id();
        self.write_all(&texts, stamp).map_err(io::Error::other)?;
        let Self { documents, db, profile, term } = *self;
        let committed = db.commit();
        let is_reply_lost = db.is_broken();
        drop(db);
        match committed {
            Err(lost) if is_reply_lost && !documents.has_stamp(&profile, stamp) => {
                return Err(io::Error::other(format!(
                    "{lost}. Check whether the change was made, before you repeat it"
                )));
            }
            Err(refused) if !is_reply_lost => return Err(io::Error::other(refused)),
            _ => {}
        }
        // Whoever made the change expects to read it at once. If this fails, the next load brings it.
        if let Ok(db) = documents.pool.get(&documents.gateway) {
            let _ = documents.load(&db, &profile);
            if term.is_none() {
                let _ = wait_for_nodes(&db);
            }
        }
        Ok(())
    }
}

/// Once a command has returned, a script may count on its change, such as a new route or a revoked user, on every node.
fn wait_for_nodes(db: &Connection) -> StoreResult<()> {
    let changes: Option<i64> = db.value("SELECT count FROM document_changes", ())?;
    let is_behind = "SELECT 1 FROM nodes WHERE documents_loaded_at < ?1 AND seen_at > micros_now() - ?2";
    let began = Instant::now();
    while db.exists(is_behind, (changes, micros(NODES_TIMEOUT)))? && began.elapsed() < NODES_TIMEOUT {
        std::thread::sleep(PAUSE_FOR_NODES);
    }
    Ok(())
}
