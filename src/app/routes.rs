//! Keeps the route table in step with the files. A mistake in a file never takes a working route away.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use hermes_actors::model::event::Mirror;
use hermes_actors::model::route::Route;
use hermes_actors::pipeline::{Frontend, Pipeline};
use hermes_actors::routes::Rosters;
use parking_lot::Mutex;

use super::cluster::routes_digest;
use super::leader::LocalLeader;
use super::rosters::{self, RosterStamps};
use crate::config::Config;
use crate::config::gateway::WebhookListener;
use crate::config::presets::PresetStamps;
use crate::config::routes::{Destinations, RouteReader, RoutesByName};
use crate::home::Home;
use crate::home::documents::{self, Documents};
use crate::home::{files, subscriptions};
use crate::problems::{Problem, Problems, Severity};

/// After a retry, the next one waits this many times as long as the retry took. Requests are held up while the
/// files are read, so retries must stay a small part of the time.
const PAUSE_PER_RETRY: u32 = 100;

/// A value that changes whenever one of the files that define routes does.
#[derive(PartialEq, Eq)]
pub struct RouteFilesStamp {
    subscriptions: documents::DocumentStamp,
    settings: [files::Stamp; 2],
}

pub struct RouteFiles {
    stamp: RouteFilesStamp,
    roster_stamps: RosterStamps,
    preset_stamps: PresetStamps,
    pub rosters: Rosters,
    pub in_config: RoutesByName,
    /// The routes in the subscriptions file, or `None` if that file cannot be read.
    pub subscribed: Option<RoutesByName>,
    /// The mistakes in the subscriptions file. They do not keep the gateway from starting.
    pub skipped: Vec<Problem>,
    /// Why a cluster's database cannot be read. That is no mistake in any file.
    pub unreachable: Option<String>,
}

impl RouteFiles {
    /// Take the stamp before reading the files, so that a change during the reading is not missed.
    pub fn stamp(home: &Home) -> RouteFilesStamp {
        RouteFilesStamp {
            subscriptions: documents::stamp(home, &home.subscriptions()),
            settings: [home.config(), home.dotenv()].map(|path| files::stamp(&path)),
        }
    }

    pub fn read(
        stamp: RouteFilesStamp,
        config: &Config,
        listener: &WebhookListener,
        destinations: &Destinations,
        earlier_rosters: &Rosters,
        problems: &Problems,
    ) -> Self {
        let (rosters, roster_stamps) = rosters::read(config, destinations, earlier_rosters, problems);
        let preset_stamps = PresetStamps::of(&config.home);
        let in_config = RouteReader::new(config, listener, destinations, &rosters, problems).in_config();
        if let Err(error) = Documents::of(&config.home) {
            let unreachable = Some(error.to_string());
            return Self {
                stamp,
                roster_stamps,
                preset_stamps,
                rosters,
                in_config,
                subscribed: None,
                skipped: Vec::new(),
                unreachable,
            };
        }
        let own = Problems::default();
        let file = own.clean(|| subscriptions::read(&config.home, &own));
        // An editor that saves in place leaves the file empty for a moment.
        let is_being_saved = |file: &serde_json::Value| {
            file.is_null() && !documents::are_shared(&config.home) && config.home.subscriptions().exists()
        };
        let file = file.filter(|file| !is_being_saved(file));
        let subscribed = file.map(|file| {
            RouteReader::new(config, listener, destinations, &rosters, &own).in_subscriptions(&file)
        });
        for name in
            subscribed.iter().flat_map(RoutesByName::keys).filter(|name| in_config.contains_key(*name))
        {
            problems.warn(
                &config.home.shown(Home::subscriptions),
                name,
                "this route is not used, since config.yaml has a route of this name. Rename or remove one of them",
            );
        }
        for remark in own.remarks() {
            problems.add(remark);
        }
        Self {
            stamp,
            roster_stamps,
            preset_stamps,
            rosters,
            in_config,
            subscribed,
            skipped: own.of(Severity::Error),
            unreachable: None,
        }
    }

    /// Returns the routes to serve. If both files have a route of the same name, the one in `config.yaml` wins.
    pub fn table(&self) -> BTreeMap<String, Arc<Route>> {
        let mut all = self.subscribed.clone().unwrap_or_default();
        all.extend(self.in_config.clone());
        all.into_iter().filter_map(|(name, route)| Some((name, route?))).collect()
    }
}

pub struct RouteSource {
    home: Home,
    listener: WebhookListener,
    destinations: Destinations,
    frontend: Arc<Frontend>,
    leader: Arc<LocalLeader>,
    /// It has a lock of its own, so that a slow disk cannot hold up the heartbeat that reads it.
    digest: Mutex<String>,
    state: Mutex<LoadedRoutes>,
}

struct LoadedRoutes {
    files: RouteFiles,
    /// The lines that the last reading logged. A line that still applies is not logged again.
    logged: HashSet<String>,
    /// The mistakes that the last reading found.
    rejections: Vec<String>,
    /// The earliest time at which a reading that found mistakes is repeated.
    retry_at: Instant,
}

impl RouteSource {
    pub(super) fn start(
        home: Home,
        listener: WebhookListener,
        destinations: Destinations,
        files: RouteFiles,
        frontend: Arc<Frontend>,
        leader: Arc<LocalLeader>,
    ) -> Self {
        let source = Self {
            home,
            listener,
            destinations,
            frontend,
            leader,
            digest: Mutex::default(),
            state: Mutex::new(LoadedRoutes {
                files,
                logged: HashSet::new(),
                rejections: Vec::new(),
                retry_at: Instant::now(),
            }),
        };
        source.publish(&mut source.state.lock(), &Problems::default());
        source
    }

    /// Once this returns, the pipeline has the routes that the files held when it was called.
    pub fn refresh(&self) {
        let stamp = RouteFiles::stamp(&self.home);
        let mut state = self.state.lock();
        if state.files.stamp != stamp
            || state.files.roster_stamps.are_stale()
            || state.files.preset_stamps.are_stale()
        {
            self.read(&mut state);
        }
    }

    /// Reads the files again if the last reading found mistakes. Their cause may have gone although the files did
    /// not change, as with a lack of descriptors or a missing script.
    pub(super) fn retry_if_rejected(&self) {
        let mut state = self.state.lock();
        let began = Instant::now();
        if !state.rejections.is_empty() && began >= state.retry_at {
            self.read(&mut state);
            state.retry_at = began + began.elapsed() * PAUSE_PER_RETRY;
        }
    }

    /// Gives the routes in force to the pipeline of a term that has just begun.
    pub(super) fn share_with(&self, pipeline: &Pipeline) {
        self.refresh();
        let state = self.state.lock();
        pipeline.routes.replace_rosters(state.files.rosters.clone());
        pipeline.routes.replace(state.files.table());
    }

    /// Returns a hash of the routes in `config.yaml`. It is empty for a gateway that is alone.
    pub(super) fn digest(&self) -> String {
        self.digest.lock().clone()
    }

    /// Returns the reasons why a saved file, or a route in it, is not in force.
    pub fn rejections(&self) -> Vec<String> {
        self.state.lock().rejections.clone()
    }

    /// Returns the routes in force, sorted by name.
    pub fn current(&self) -> Vec<Arc<Route>> {
        self.refresh();
        self.state.lock().files.table().into_values().collect()
    }

    /// Returns the URL at which senders reach the route.
    pub fn url(&self, route: &Route) -> String {
        self.listener.url() + &path(&self.home, route)
    }

    pub fn reload(&self) {
        let mut state = self.state.lock();
        state.logged.clear();
        tracing::info!("Reading the routes again. Any other setting needs a restart");
        self.read(&mut state);
    }

    fn read(&self, state: &mut LoadedRoutes) {
        let stamp = RouteFiles::stamp(&self.home);
        let problems = Problems::default();
        let config = Config::read(&self.home, true, &problems);
        let is_config_usable = problems.of(Severity::Error).is_empty()
            && (config.root(&problems).is_set() || state.files.in_config.is_empty());
        let mut files = RouteFiles::read(
            stamp,
            &config,
            &self.listener,
            &self.destinations(),
            &state.files.rosters,
            &problems,
        );
        let has_rejected_route = files
            .in_config
            .values()
            .chain(files.subscribed.iter().flat_map(RoutesByName::values))
            .any(Option::is_none);
        if !is_config_usable || has_rejected_route {
            rosters::keep_missing(&mut files.rosters, &state.files.rosters);
        }
        if is_config_usable {
            files.in_config = with_last_good(files.in_config, &state.files.in_config);
        } else {
            if problems.of(Severity::Error).is_empty() {
                problems.error(&self.home.config(), "", "this file is missing or empty, so it is not used");
            }
            files.in_config = std::mem::take(&mut state.files.in_config);
        }
        let earlier = state.files.subscribed.take().unwrap_or_default();
        files.subscribed = Some(match files.subscribed {
            Some(routes) => with_last_good(routes, &earlier),
            None => earlier,
        });
        state.files = files;
        self.publish(state, &problems);
    }

    /// Returns the destinations, updated with the home channels that `/sethome` has set since the start.
    fn destinations(&self) -> Destinations {
        let mut destinations = self.destinations.clone();
        for (profile, served) in &mut destinations.served {
            for (platform, reach) in &mut served.platforms {
                reach.has_home = matches!(self.frontend.profiles.home_chat(profile, platform), Ok(Some(_)));
            }
        }
        destinations
    }

    fn publish(&self, state: &mut LoadedRoutes, problems: &Problems) {
        let routes = state.files.table();
        let earlier = std::mem::take(&mut state.logged);
        let mut is_new = |line: &String| state.logged.insert(line.clone()) && !earlier.contains(line);
        let mut lines: Vec<_> = routes.values().map(|route| self.describe(route)).collect();
        lines.sort();
        if lines.is_empty() && self.listener.enabled && state.files.unreachable.is_none() {
            lines.push(format!(
                "No routes yet. Add one with: hermes{} webhook subscribe NAME",
                self.home.flag()
            ));
        }
        for line in lines.iter().filter(|line| is_new(line)) {
            tracing::info!("{line}");
        }
        for remark in problems.remarks().iter().filter(|remark| is_new(&remark.to_string())) {
            super::plan::log_remark(remark);
        }
        let errors: Vec<_> = problems
            .of(Severity::Error)
            .into_iter()
            .chain(state.files.skipped.clone())
            .map(|it| it.to_string())
            .collect();
        if !state.rejections.is_empty() && errors.is_empty() {
            tracing::info!("The routes' files are in order again");
        }
        for line in errors.iter().filter(|line| is_new(line)) {
            tracing::error!("{line}. The last good routes stay in force");
        }
        state.rejections = errors;
        if let Some(node_leading) = self.leader.get().filter(|leading| leading.term.is_some()) {
            node_leading.pipeline.routes.replace_rosters(state.files.rosters.clone());
            node_leading.pipeline.routes.replace(routes.clone());
        }
        self.frontend.routes.replace_rosters(state.files.rosters.clone());
        self.frontend.routes.replace(routes);
        if documents::are_shared(&self.home) {
            *self.digest.lock() = routes_digest(&state.files.in_config, &state.files.rosters, &self.home);
        }
    }

    fn describe(&self, route: &Route) -> String {
        let notes = [
            (route.is_direct(), ", no model"),
            (route.mirror() != Mirror::Off, ", mirrored"),
            (!route.enabled, ", disabled"),
        ];
        let notes: String = notes.iter().filter(|(holds, _)| *holds).map(|(_, note)| *note).collect();
        format!("Route {}: {} → {}{notes}", route.name, path(&self.home, route), route.destination())
    }
}

/// Returns the URL path at which the gateway of `home` serves a route.
pub fn path(home: &Home, route: &Route) -> String {
    let prefix = if route.profile == home.profile { String::new() } else { format!("/p/{}", route.profile) };
    format!("{prefix}/webhooks/{}", route.name)
}

/// Replaces each route that has a mistake with its earlier version, if there is one.
fn with_last_good(routes: RoutesByName, earlier: &RoutesByName) -> RoutesByName {
    routes
        .into_iter()
        .map(|(name, route)| (name.clone(), route.or_else(|| earlier.get(&name).cloned().flatten())))
        .collect()
}
