//! Reads and checks everything that a gateway is going to do, before the gateway does any of it.

use std::sync::Arc;

use hermes_actors::model::cron::CronJob;

use super::databases;
use super::lock::Running;
use super::profile::ProfilePlan;
use super::routes::RouteFiles;
use crate::config::gateway::{GatewaySettings, multiplexes, stands_alone};
use crate::config::routes::Destinations;
use crate::config::storage::{self, StorageSettings};
use crate::config::{Config, lint};
use crate::home::Home;
use crate::platforms;
use crate::problems::{Problem, Problems, Severity};

pub struct Plan {
    pub home: Home,
    pub settings: GatewaySettings,
    /// The profiles to serve. The gateway's own profile comes first.
    pub profiles: Vec<ProfilePlan>,
    pub destinations: Destinations,
    pub routes: RouteFiles,
    /// `None` for SQLite.
    pub storage: Option<StoragePlan>,
}

pub struct StoragePlan {
    pub settings: StorageSettings,
    /// The hosts and the database, without the user and the password.
    pub address: String,
}

impl Plan {
    /// Reads the plan. A gateway may start from it only if `problems` holds no error afterwards.
    pub fn read(home: &Home, problems: &Problems) -> Self {
        let stamp = RouteFiles::stamp(home);
        let config = Arc::new(Config::read(home, true, problems));
        let read_and_lint = |config: &Arc<Config>| {
            lint::run(config, &platforms::names(), problems);
            let profile = ProfilePlan::read(config, problems);
            lint::unknown_keys(config, &platforms::names(), problems);
            profile
        };
        let mut profiles = vec![read_and_lint(&config)];
        let others = if multiplexes(&config, problems) { home.named_profiles() } else { Vec::new() };
        for other in others {
            let other = Arc::new(Config::read(&other, false, problems));
            if !stands_alone(&other, problems) {
                let mut profile = read_and_lint(&other);
                disable_shared_bots(&mut profile, &profiles, problems);
                warn_of_unread_routes(&other, problems);
                warn_of_unread_storage(&other, problems);
                profiles.push(profile);
            }
        }
        let destinations = Destinations {
            known: platforms::all(),
            served: profiles.iter().map(|it| (it.home.profile.clone(), it.served())).collect(),
        };
        let settings = GatewaySettings::read(&config, &destinations, problems);
        let routes = RouteFiles::read(
            stamp,
            &config,
            &settings.listener,
            &destinations,
            &Default::default(),
            problems,
        );
        let storage = databases::read(&config, problems)
            .map(|(settings, postgres)| StoragePlan { settings, address: postgres.server().address() });
        problems.drop_those_in_unreadable_files();
        Self { home: home.clone(), settings, profiles, destinations, routes, storage }
    }

    /// Checks the cron jobs. `read` does not, since a mistake in a job must not keep the gateway from starting.
    pub fn check_jobs(&self, problems: &Problems) {
        if let Some(why) = &self.routes.unreachable {
            if self.storage.is_some() {
                let message = format!("the subscriptions, jobs and pairings are not checked: {why}");
                problems.note(&self.home.config(), "storage.url", message);
            }
            return;
        }
        let routes: Vec<_> = self.routes.table().into_values().collect();
        for profile in &self.profiles {
            let reader = profile.job_reader();
            let jobs = reader.read(problems).unwrap_or_default();
            for job in &jobs {
                reader.check_digest(job, &jobs, &routes, problems);
            }
            for route in routes.iter().filter(|route| route.profile == profile.home.profile) {
                if let Some(Err(why)) = route.cron_job().map(|job| CronJob::find(&jobs, job)) {
                    let message =
                        format!("{why}, so the events of route '{}' are kept as dead letters", route.name);
                    problems.warn(&profile.home.shown(Home::jobs), "", message);
                }
            }
        }
    }
}

/// Makes the profiles' plans again from settings that `Plan::read` has checked.
pub(super) fn profile_plans(configs: &[Arc<Config>]) -> Vec<ProfilePlan> {
    let reported_already = Problems::default();
    let mut profiles = Vec::new();
    for config in configs {
        let mut profile = ProfilePlan::read(config, &reported_already);
        disable_shared_bots(&mut profile, &profiles, &reported_already);
        profiles.push(profile);
    }
    profiles
}

/// Switches off each bot that an earlier profile already uses, since two listeners on one bot would take each
/// other's messages.
fn disable_shared_bots(profile: &mut ProfilePlan, earlier: &[ProfilePlan], problems: &Problems) {
    profile.platforms.retain(|name, setup| {
        let has_same_token =
            |other: &&ProfilePlan| other.platforms.get(name).is_some_and(|it| it.token == setup.token);
        let Some(owner) = earlier.iter().find(has_same_token).filter(|_| setup.token.is_some()) else {
            return true;
        };
        if let Some(open) = setup.open_to_send.take() {
            setup.open = open;
            setup.secrets.extend(setup.token.take());
            let message = format!(
                "profile '{}' uses the same {name} token, so this profile only sends with it. To answer here too, give this profile a bot of its own",
                owner.home.profile
            );
            problems.note(&profile.home.dotenv(), "", message);
            return true;
        }
        let message = format!(
            "profile '{}' uses the same {name} bot, so the bot is off in this profile. Give this profile a bot of its own",
            owner.home.profile
        );
        problems.warn(&profile.home.dotenv(), "", message);
        false
    });
}

fn warn_of_unread_storage(config: &Config, problems: &Problems) {
    let block = storage::block(config, problems);
    if block.is_set() {
        block.warn("this has no effect, since the profile is served by the default profile's gateway and uses its storage");
    }
}

fn warn_of_unread_routes(config: &Config, problems: &Problems) {
    let advice = format!(
        "the shared gateway does not read these routes. Move them to the default profile, with profile: {}",
        config.home.profile
    );
    let routes = config.platform("webhook", problems).get("routes");
    if !routes.entries().is_empty() {
        routes.warn(&advice);
    }
    if crate::home::subscriptions::read(&config.home, &Problems::default())
        .as_object()
        .is_some_and(|it| !it.is_empty())
    {
        problems.warn(&config.home.shown(Home::subscriptions), "", advice);
    }
}

/// Returns the home of the gateway that serves this profile or, if none is running, of the one that the settings
/// choose. That home holds the profile's routes and its ledger.
pub fn gateway_home(home: &Home) -> Home {
    if let Some(running) = Running::on(home) {
        return home.of(running.profile);
    }
    let root = home.default_profile();
    let ignored_problems = Problems::default();
    let is_shared = multiplexes(&Config::read(&root, true, &ignored_problems), &ignored_problems)
        && !stands_alone(&Config::read(home, false, &ignored_problems), &ignored_problems);
    if is_shared { root } else { home.clone() }
}

pub fn log_warnings(problems: &Problems) {
    for remark in problems.remarks() {
        log_remark(&remark);
    }
}

/// A note is not logged as a warning, or people would learn to pass over warnings.
pub(super) fn log_remark(remark: &Problem) {
    match remark.severity {
        Severity::Note => tracing::info!("{remark}"),
        Severity::Warning | Severity::Error => tracing::warn!("{remark}"),
    }
}
