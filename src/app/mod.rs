//! Builds a running gateway from its settings. `admin` then adds its own listener to it.

pub mod agent;
mod alone;
#[cfg(test)]
mod clock_tests;
pub mod cluster;
pub mod databases;
pub mod effective_settings;
pub mod leader;
pub mod lock;
pub mod plan;
pub mod profile;
mod rosters;
pub mod routes;
mod sockets;
pub mod transfer;
mod watch;

use std::collections::BTreeMap;
use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use hermes_actors::model::names::ProfileName;
use hermes_actors::model::secret::Secret;
use hermes_actors::pipeline::Frontend;
use hermes_actors::ports::LeaseGuard;
use jiff::Timestamp;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::JoinHandle;

use self::cluster::{ClusterNode, HomeChannels, NewNode};
use self::leader::LocalLeader;
use self::lock::{Lock, LockError, Running};
use self::plan::Plan;
use self::routes::RouteSource;
use self::sockets::{bind_admin, bind_public};
use self::watch::{FileWatcher, start_bots};
use crate::config::gateway::GatewaySettings;
use crate::home::Home;
use crate::home::{admin_token, subscriptions};
use crate::http;
use crate::net::NoClient;
use crate::storage::postgres::ConnectError;
use crate::storage::{LedgerLimits, OpenError};

const MAX_CONNECTIONS: u64 = 16_384;
/// The admin listener may hold one connection for this many of the public listener's, and at least
/// `LEAST_ADMIN_CONNECTIONS`.
const CONNECTIONS_PER_ADMIN_CONNECTION: usize = 16;
const LEAST_ADMIN_CONNECTIONS: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error("cannot listen on {address}: {error}. Stop what is using it, or change {key} in config.yaml")]
    Listen { address: String, key: &'static str, error: io::Error },
    #[error("cannot open {path}: {error}{}", if .error.is_corruption() { DAMAGED_LEDGER } else { "" })]
    Ledger { path: String, error: OpenError },
    #[error("cannot open {path}: {error}")]
    Sessions { path: String, error: OpenError },
    #[error("{0}")]
    Storage(String),
    #[error(transparent)]
    Cluster(ConnectError),
    #[error("cannot read or create admin.token: {0}")]
    Token(io::Error),
    #[error(transparent)]
    Client(#[from] NoClient),
    #[error(transparent)]
    Io(#[from] io::Error),
}

const DAMAGED_LEDGER: &str = ". Run hermes restore, or move ledger.db* aside to start with an empty one";

pub struct Gateway {
    pub frontend: Arc<Frontend>,
    pub leader: Arc<LocalLeader>,
    /// `None` for a gateway that is alone.
    pub node: Option<Arc<ClusterNode>>,
    pub routes: Arc<RouteSource>,
    public: Option<http::PublicServer>,
    listeners: Vec<JoinHandle<()>>,
    _locks: Vec<Lock>,
}

/// What the admin API needs from a gateway that has just started. The caller serves the API.
pub struct AdminSetup {
    pub listener: TcpListener,
    pub max_connections: usize,
    /// The address at which this machine reaches `listener`.
    pub url: String,
    pub token: Secret,
    pub home: Home,
    pub started: Started,
}

/// What the links of alerts need from a gateway. The caller builds them, since a follower relays a press as it does a
/// request to the API.
pub struct LinkSetup {
    pub home: Home,
    pub leader: Arc<LocalLeader>,
    pub node: Option<Arc<ClusterNode>>,
}

/// What the gateway started with.
pub struct Started {
    pub at: Timestamp,
    pub max_backlog: usize,
    /// The profiles that it serves. Its own comes first.
    pub profiles: Vec<ProfileName>,
    pub digests: BTreeMap<ProfileName, String>,
}

impl Gateway {
    /// Starts the gateway, and must be called on an actix system's thread. The locks and the ports are taken
    /// first, so a second gateway on the same home fails before it has sent anything.
    pub fn start(
        plan: Plan,
        start_links: impl FnOnce(LinkSetup) -> io::Result<Arc<dyn http::AlertLinks>>,
    ) -> Result<(Self, AdminSetup), StartError> {
        let Plan { home, mut settings, profiles, destinations, routes, storage } = plan;
        let locks =
            profiles.iter().map(|profile| Lock::take(&profile.home)).collect::<Result<Vec<_>, _>>()?;
        let max_connections = raise_file_limit();
        let public = bind_public(&mut settings.listener)?;
        let admin = bind_admin(&settings.admin)?;
        let token = admin_token::ensure(&home).map_err(StartError::Token)?;
        let postgres = databases::postgres_of_own(&home).map_err(StartError::Storage)?;
        let storage = storage.map(|storage| storage.settings);
        let mut own_secrets = vec![token.clone()];
        own_secrets.extend(postgres.as_ref().and_then(|postgres| postgres.server().password()));
        own_secrets.extend(storage.as_ref().and_then(|storage| storage.secret_key.clone()));
        for profile in &profiles {
            databases::serve(&profile.home, postgres.clone());
            profile.log_bots_and_model();
        }
        let mut started = Started::with(&settings, &profiles);
        let home_channels = HomeChannels::of(&profiles);
        let served = destinations.served.keys().cloned().collect();
        let running =
            Running::new(&home, &settings.listener, admin.local_addr()?, served, postgres.is_some());

        let leader = Arc::<LocalLeader>::default();
        let mut listeners = Vec::new();
        let (frontend, new_node) = match postgres {
            Some(postgres) => {
                let (node, frontend) =
                    NewNode::start(postgres, storage.as_ref(), &settings, profiles, &own_secrets)?;
                (Arc::new(frontend), Some(node))
            }
            None => {
                let (pipeline, bots) = alone::start(&home, &settings, profiles, &own_secrets)?;
                listeners = start_bots(bots, &pipeline, &LeaseGuard::default());
                leader.set(pipeline.clone(), None);
                (Arc::new(pipeline.frontend()), None)
            }
        };
        for at in public.iter().flat_map(TcpListener::local_addr) {
            tracing::info!("Listening for webhooks on http://{at}");
        }
        tracing::info!("Admin listener on {}", running.admin_url);
        let http = http::HttpSettings {
            own_profile: home.profile.clone(),
            body_timeout: settings.listener.body_timeout,
            max_connections,
            sns: settings.listener.sns.clone(),
        };
        let routes = Arc::new(RouteSource::start(
            home.clone(),
            settings.listener,
            destinations,
            routes,
            frontend.clone(),
            leader.clone(),
        ));
        let port = running.webhook_port.unwrap_or(admin.local_addr()?.port());
        let node =
            new_node.map(|node| node.join(port, routes.clone(), leader.clone())).transpose()?.map(Arc::new);
        started.at = frontend.clock.now();
        for lock in &locks {
            lock.publish(&running);
        }

        let links =
            start_links(LinkSetup { home: home.clone(), leader: leader.clone(), node: node.clone() })?;
        let public = serve_webhooks(public, &http, &frontend, links, routes.clone())?;
        let watcher = FileWatcher {
            home: home.clone(),
            routes: routes.clone(),
            frontend: frontend.clone(),
            leader: leader.clone(),
            home_channels,
            signals: node.as_ref().map(|node| node.signals.clone()).unwrap_or_default(),
        };
        listeners.push(watcher.start());
        let admin = AdminSetup {
            listener: admin,
            max_connections: (max_connections / CONNECTIONS_PER_ADMIN_CONNECTION)
                .max(LEAST_ADMIN_CONNECTIONS),
            url: running.admin_url,
            token,
            home,
            started,
        };
        Ok((Self { frontend, leader, node, routes, public, listeners, _locks: locks }, admin))
    }

    /// Stops intake, then finishes what is in flight.
    pub async fn stop(self) {
        for listener in &self.listeners {
            listener.abort();
        }
        match &self.public {
            Some(server) => server.stop(self.finish_work()).await,
            None => self.finish_work().await,
        }
        if let Some(node) = &self.node {
            node.leave().await;
        }
    }

    async fn finish_work(&self) {
        if let Some(node) = &self.node {
            tokio::join!(self.frontend.shut_down(), node.step_down());
        } else if let Some(pipeline) = self.leader.pipeline() {
            pipeline.shut_down().await;
        }
    }
}

impl Started {
    fn with(settings: &GatewaySettings, profiles: &[profile::ProfilePlan]) -> Self {
        let homes = || profiles.iter().map(|profile| &profile.home);
        Self {
            at: Timestamp::now(),
            max_backlog: settings.max_backlog,
            profiles: homes().map(|home| home.profile.clone()).collect(),
            digests: homes().map(|home| (home.profile.clone(), effective_settings::digest(home))).collect(),
        }
    }
}

/// Returns `None` if webhooks are off, so that there is no socket.
fn serve_webhooks(
    sockets: Vec<TcpListener>,
    settings: &http::HttpSettings,
    frontend: &Arc<Frontend>,
    links: Arc<dyn http::AlertLinks>,
    routes: Arc<RouteSource>,
) -> io::Result<Option<http::PublicServer>> {
    if sockets.is_empty() {
        return Ok(None);
    }
    let refresh = move || routes.refresh();
    http::serve(sockets, settings, frontend.clone(), links, refresh, subscriptions::APPLIES_WITHIN).map(Some)
}

fn limits(settings: &GatewaySettings) -> LedgerLimits {
    LedgerLimits {
        max_backlog: settings.max_backlog,
        max_age: settings.event_retention,
        max_bytes: settings.max_ledger_bytes,
    }
}

/// Raises the limit on open files, and returns how many connections senders may hold. The remaining descriptors are
/// for databases and chats.
fn raise_file_limit() -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(4 * MAX_CONNECTIONS);
    // If the system refuses, the next line reads the limit that still applies.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(wanted);
    (limit - limit / 4).min(MAX_CONNECTIONS) as usize
}
