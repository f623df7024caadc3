//! Runs a gateway as one node of a cluster.
//!
//! The frontend runs on the main thread for as long as the process does. The heartbeat has a thread of its own, so
//! that no load can cost the lease. Each term as the leader has one too, which ends with the term and takes all of
//! the pipeline's tasks with it.

mod digests;
mod heartbeat;
mod home_channels;
mod term;

use std::sync::Arc;
use std::time::Duration;

use hermes_actors::metrics::Metrics;
use hermes_actors::model::secret::Secret;
use hermes_actors::pipeline::{Frontend, FrontendParts};
use tokio::sync::{Notify, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

pub(super) use self::digests::of_routes as routes_digest;
use self::heartbeat::{HeartbeatThread, NodeState};
pub(super) use self::home_channels::HomeChannels;
use self::term::{Ending, TermSetup};
use super::leader::LocalLeader;
use super::profile::ProfilePlan;
use super::routes::RouteSource;
use super::{StartError, limits};
use crate::config::gateway::GatewaySettings;
use crate::config::storage::StorageSettings;
use crate::host::Machine;
use crate::reports::{ClusterReport, NodeDescription, NodeRole};
use crate::storage::postgres::transfer::LocalFiles;
use crate::storage::postgres::{Membership, Postgres};

/// A stop waits this long for each answer of a database that may be away.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);
const GRACE_FOR_ARRIVALS: Duration = Duration::from_secs(2);
const PAUSE_FOR_ARRIVALS: Duration = Duration::from_millis(20);

/// A node that has its frontend, and has not yet joined its cluster.
pub(super) struct NewNode {
    postgres: Arc<Postgres>,
    setup: TermSetup,
    description: NodeDescription,
}

pub struct ClusterNode {
    pub name: String,
    pub postgres: Arc<Postgres>,
    pub signals: Arc<Signals>,
    state: Arc<parking_lot::Mutex<NodeState>>,
    has_left: parking_lot::Mutex<Option<oneshot::Receiver<()>>>,
}

/// Wake-ups from the heartbeat, each for one task.
#[derive(Default)]
pub struct Signals {
    arrivals: Arc<Notify>,
    pub calls: Notify,
    pub(super) documents: Notify,
}

impl NewNode {
    /// Starts the frontend. It must be called on an actix system's thread.
    pub fn start(
        postgres: Arc<Postgres>,
        storage: Option<&StorageSettings>,
        settings: &GatewaySettings,
        profiles: Vec<ProfilePlan>,
        own_secrets: &[Secret],
    ) -> Result<(Self, Frontend), StartError> {
        let metrics = Arc::new(Metrics::new().map_err(std::io::Error::other)?);
        let description = NodeDescription {
            version: env!("CARGO_PKG_VERSION").into(),
            profiles: profiles.iter().map(|plan| plan.home.profile.to_string()).collect(),
            settings_digests: digests::of_start(settings, storage, &profiles),
            ..NodeDescription::default()
        };
        let setup = TermSetup {
            configs: profiles.iter().map(ProfilePlan::config).collect(),
            limits: limits(settings),
            notify_failures: settings.notify_failures.clone(),
            own_secrets: own_secrets.into(),
            metrics: metrics.clone(),
        };
        let frontend = Frontend::start(FrontendParts {
            arrivals: postgres.open_arrivals(settings.max_backlog),
            clock: postgres.clock(),
            host: Arc::new(Machine),
            metrics,
            profiles: setup.open_profiles(profiles, &mut Vec::new())?,
        });
        Ok((Self { postgres, setup, description }, frontend))
    }

    /// Fails only if the database refuses this node. If it is merely away, the node joins once it is back.
    pub fn join(
        self,
        port: u16,
        routes: Arc<RouteSource>,
        leader: Arc<LocalLeader>,
    ) -> Result<ClusterNode, StartError> {
        let Self { postgres, setup, description } = self;
        let name = format!("{}:{port}", rustix::system::uname().nodename().to_string_lossy());
        tracing::info!("Node {name} of the cluster in PostgreSQL at {}", postgres.server().address());
        let served = setup.configs.iter().map(|config| config.home.profile.clone()).collect();
        let homes: Vec<_> = setup.configs.iter().map(|config| config.home.clone()).collect();
        let local_files = homes.first().map(|own| LocalFiles::find(own, &homes)).unwrap_or_default();
        let membership =
            Membership::new(postgres.clone(), name.clone(), served).with_local_files(local_files);
        let signals = Arc::<Signals>::default();
        let starter =
            term::TermStarter { postgres: postgres.clone(), setup, routes, leader, signals: signals.clone() };
        let state = Arc::default();
        let has_left = HeartbeatThread::new(membership, starter, description, Arc::clone(&state)).start()?;
        Ok(ClusterNode { name, postgres, signals, state, has_left: Some(has_left).into() })
    }
}

impl ClusterNode {
    /// Ends this node's term if it leads, and lets it begin no other. With another node to go on, it does so at once.
    pub(super) async fn step_down(&self) {
        let running = {
            let mut state = self.state.lock();
            state.is_stopping = true;
            state.running.take()
        };
        let Some(running) = running else { return };
        running.end(self.choose_ending().await).await;
        self.hurry_heartbeat().await;
    }

    /// The last node first lets the events that it has just accepted be queued, so that the drain can send them.
    async fn choose_ending(&self) -> Ending {
        let began = Instant::now();
        while let Some(report) = self.ask(|postgres| postgres.cluster_report().ok().flatten()).await.flatten()
        {
            if has_successor(&report) {
                return Ending::HandOver;
            }
            if report.unadmitted_events == 0 || began.elapsed() > GRACE_FOR_ARRIVALS {
                break;
            }
            sleep(PAUSE_FOR_ARRIVALS).await;
        }
        Ending::Drain
    }

    /// Takes the node off the cluster's list.
    pub(super) async fn leave(&self) {
        self.state.lock().is_leaving = true;
        self.hurry_heartbeat().await;
        let has_left = self.has_left.lock().take();
        if let Some(has_left) = has_left {
            let _ = timeout(STOP_TIMEOUT, has_left).await;
        }
    }

    async fn hurry_heartbeat(&self) {
        // Without this, the heartbeat comes within a second anyway.
        self.ask(|postgres| drop(postgres.hurry_heartbeats())).await;
    }

    async fn ask<T: Send + 'static>(&self, work: impl FnOnce(&Postgres) -> T + Send + 'static) -> Option<T> {
        let postgres = self.postgres.clone();
        if postgres.why_unreachable().is_some() {
            return None;
        }
        timeout(STOP_TIMEOUT, spawn_blocking(move || work(&postgres))).await.ok()?.ok()
    }
}

fn has_successor(report: &ClusterReport) -> bool {
    report
        .nodes
        .iter()
        .any(|node| node.role == NodeRole::Follower && !node.is_this_node && !node.description.is_stopping)
}
