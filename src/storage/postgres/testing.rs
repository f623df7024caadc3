//! A database of its own for each test, on the server that `HERMES_TEST_POSTGRES` names.

use std::sync::Arc;
use std::time::Duration;

use hermes_actors::model::names::ProfileName;
use hermes_actors::model::secret::Secret;

use super::connection::Connection;
use super::term::random_id;
use super::{CALL_TIMEOUT, Membership, Postgres, Server, Term};
use crate::config::storage::StorageSettings;
use crate::reports::NodeDescription;

pub struct TestDatabase {
    name: String,
}

/// A node with no heartbeat of its own. Its lease outlasts any test.
pub struct TestNode {
    pub postgres: Arc<Postgres>,
    pub membership: Membership,
}

fn url(database: &str) -> Secret {
    let server = std::env::var("HERMES_TEST_POSTGRES").expect("run this test through tests/with-postgres");
    Secret::new(&format!("{server}/{database}"))
}

fn connect(database: &str) -> Connection {
    Server::parse(&url(database)).unwrap().connect("test", CALL_TIMEOUT).unwrap()
}

impl TestDatabase {
    pub fn create() -> Self {
        let name = format!("test_{}", random_id());
        connect("postgres").run_script(&format!("CREATE DATABASE {name}")).unwrap();
        Self { name }
    }

    pub fn settings(&self) -> StorageSettings {
        let secret_key = Some(Secret::new(&"7".repeat(64)));
        StorageSettings { url: url(&self.name), secret_key, lease: Duration::from_secs(600) }
    }

    pub fn join(&self) -> TestNode {
        let postgres = Arc::new(Postgres::new(&self.settings(), &ProfileName::default()).unwrap());
        let mut membership = Membership::new(postgres.clone(), "test".into(), vec![ProfileName::default()]);
        membership.beat(&NodeDescription::default(), None).unwrap();
        TestNode { postgres, membership }
    }

    /// Opens a connection on which unqualified names are the default profile's.
    pub(in crate::storage) fn connect(&self) -> Connection {
        let db = connect(&self.name);
        db.use_schema("hermes_default").unwrap();
        db
    }

    /// Makes the current lease lapse in the database, without its holder's knowing.
    pub fn expire_lease(&self) {
        self.connect().run_script("UPDATE lease SET expires_at = 1").unwrap();
    }
}

impl TestNode {
    pub fn lead(&self) -> Arc<Term> {
        self.membership.try_to_lead().unwrap().expect("the lease is free")
    }
}

impl Drop for TestDatabase {
    fn drop(&mut self) {
        let _ = connect("postgres").run_script(&format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}
