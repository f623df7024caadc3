//! Reads the routes of the gateway that serves a profile, and works out their URLs.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use hermes_actors::model::names::ProfileName;
use hermes_actors::model::oncall::Directory;
use hermes_actors::model::route::Route;
use hermes_actors::model::route::target::TargetError;
use hermes_actors::model::secret::Scrubber;
use hermes_actors::ports::Host;
use hermes_actors::renderer::RouteChecks;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::normalized;
use crate::app::lock::Running;
use crate::app::plan::{Plan, gateway_home};
use crate::app::profile::ProfilePlan;
use crate::app::routes;
use crate::cli::{require_set_up, warn_if_gateway_is_behind};
use crate::config::Config;
use crate::config::lint;
use crate::config::routes::RouteReader;
use crate::home::Home;
use crate::host::Machine;
use crate::inspect::job_outlook::JobOutlook;
use crate::inspect::preview::{EventPreview, PreviewContext};
use crate::inspect::trial::Trial;
use crate::problems::{Problem, Problems, Severity, nearest};

pub struct Served {
    /// The profile that the command acts as.
    pub home: Home,
    /// The home of the gateway that serves the profile. Its files hold the routes.
    pub gateway: Home,
    pub running: Option<Running>,
    pub mistakes: Vec<Problem>,
    config: Config,
    plan: Plan,
}

impl Served {
    pub fn read(home: &Home) -> Result<Self> {
        let gateway = gateway_home(home);
        require_set_up(&gateway)?;
        // An unreadable config.yaml ends the command, since every URL that it printed could be wrong.
        let unreadable = Problems::default();
        let config = Config::read(&gateway, true, &unreadable);
        unreadable.into_result()?;

        let problems = Problems::default();
        let running = Running::on(&gateway);
        let mut plan = Plan::read(&gateway, &problems);
        if let Some(running) = &running {
            let listener = &mut plan.settings.listener;
            listener.enabled = running.webhook_port.is_some();
            listener.port = running.webhook_port.unwrap_or(listener.port);
            listener.host.clone_from(&running.webhook_host);
        }
        let mistakes = [problems.of(Severity::Error), plan.routes.skipped.clone()].concat();
        Ok(Self { home: home.clone(), gateway, running, mistakes, config, plan })
    }

    /// Returns the routes, sorted by name. The profile that runs the gateway sees all routes, and any other
    /// profile sees only its own.
    pub fn routes(&self) -> Vec<Arc<Route>> {
        let mut routes: Vec<_> = self.plan.routes.table().into_values().collect();
        routes.retain(|route| self.home == self.gateway || route.profile == self.home.profile);
        routes
    }

    pub fn route(&self, typed: &str) -> Result<Arc<Route>> {
        let routes = self.routes();
        let named = |name: &str| routes.iter().find(|route| route.name == name);
        if let Some(route) = named(typed).or_else(|| named(&normalized(typed))) {
            return Ok(route.clone());
        }
        if let Some(mistake) = self.mistakes.iter().find(|it| it.key.split('.').any(|part| part == typed)) {
            bail!("route '{typed}' cannot be used: {mistake}");
        }
        self.require_readable_subscriptions()?;
        match nearest(typed, routes.iter().map(|route| route.name.as_str())) {
            Some(meant) => bail!("No subscription named '{typed}'. Did you mean '{meant}'?"),
            None => bail!("No subscription named '{typed}'."),
        }
    }

    pub fn require_readable_subscriptions(&self) -> Result<()> {
        if let Some(why) = &self.plan.routes.unreachable {
            bail!("the subscriptions cannot be read: {why}");
        }
        match (&self.plan.routes.subscribed, self.plan.routes.skipped.first()) {
            (None, Some(mistake)) => bail!("{mistake}"),
            _ => Ok(()),
        }
    }

    pub async fn warn_if_gateway_is_behind(&self, profile: &ProfileName) {
        warn_if_gateway_is_behind(&self.gateway, &self.plan, profile).await;
    }

    /// Previews an event from the settings files alone, so no gateway needs to be running.
    pub async fn preview(&self, trial: &Trial) -> EventPreview {
        let route = &trial.route;
        let profiles = &self.plan.profiles;
        let own = profiles.iter().find(|it| it.home.profile == route.profile);
        let homes = |platform: &str| {
            let missing =
                || TargetError::NoPlatform { platform: platform.into(), profile: route.profile.clone() };
            own.ok_or_else(missing)?.home_chat(platform)
        };
        let token = crate::home::admin_token::read(&self.gateway).ok().flatten();
        let scrubber = Scrubber::new(
            profiles.iter().flat_map(ProfilePlan::secrets).chain(&route.auth.secrets).chain(&token),
        );
        let host: Arc<dyn Host> = Arc::new(Machine);
        let roster = self.plan.routes.rosters.get(&route.profile).cloned().unwrap_or_default();
        let directory = Directory {
            profile: &route.profile,
            homes: &homes,
            roster: &roster,
            now: jiff::Timestamp::now(),
        };
        let context = PreviewContext {
            checks: RouteChecks { host: &host, scrubber },
            gateway: &self.gateway,
            directory,
            zone: own.map_or(TimeZone::UTC, |it| it.zone.clone()),
            job: own.zip(route.cron_job()).map(|(plan, job)| JobOutlook::in_files(plan, job)),
        };
        EventPreview::of(trial, context).await
    }

    pub fn is_in_config(&self, name: &str) -> bool {
        self.plan.routes.in_config.contains_key(name)
    }

    /// Returns the URL that senders post to.
    pub fn url(&self, route: &Route) -> String {
        self.plan.settings.listener.url() + &routes::path(&self.gateway, route)
    }

    pub fn local_url(&self, route: &Route) -> String {
        self.plan.settings.listener.local_url() + &routes::path(&self.gateway, route)
    }

    /// Reads a subscription's record as the gateway would. Returns the route, and the warnings that the gateway
    /// would log.
    pub fn check(&self, name: &str, record: &Value) -> Result<(Arc<Route>, Vec<Problem>)> {
        let problems = Problems::default();
        let reader = RouteReader::new(
            &self.config,
            &self.plan.settings.listener,
            &self.plan.destinations,
            &self.plan.routes.rosters,
            &problems,
        );
        let subscriptions = json!({name: record});
        let route = reader.in_subscriptions(&subscriptions).remove(name).flatten();
        lint::templates::in_subscriptions(&subscriptions, &self.config, &problems);
        let errors: Vec<_> = problems
            .of(Severity::Error)
            .into_iter()
            .map(|it| format!("{}: {}", it.key, it.message))
            .collect();
        match route {
            Some(route) => Ok((route, problems.remarks())),
            None => bail!("nothing was saved. {}", errors.join("\n")),
        }
    }

    /// Returns the profile that a subscription's record belongs to.
    pub fn owner(&self, record: &Value) -> ProfileName {
        let named =
            record["profile"].as_str().and_then(|name| name.to_lowercase().parse::<ProfileName>().ok());
        named.filter(|name| !name.is_default()).unwrap_or_else(|| self.gateway.profile.clone())
    }

    pub fn require_own(&self, name: &str, record: &Value) -> Result<()> {
        let owner = self.owner(record);
        ensure!(
            self.home == self.gateway || owner == self.home.profile,
            "route '{name}' belongs to profile '{owner}'. Run this command with -p {owner}"
        );
        Ok(())
    }

    /// Fails unless a route of this profile would be served.
    pub fn require_serving(&self, profile: &ProfileName) -> Result<()> {
        let listener = &self.plan.settings.listener;
        let root = self.gateway.default_profile();
        let share = format!(
            "set gateway.multiplex_profiles: true in {} and restart the gateway",
            root.config().display()
        );
        if self.gateway != root && self.running.is_none() {
            let port_is_taken =
                Running::on(&root).is_some_and(|other| other.webhook_port == Some(listener.port));
            ensure!(
                listener.enabled && !port_is_taken,
                "no gateway would serve a route of profile '{profile}'. Either {share}, or give the profile a \
                 platforms.webhook.extra.port of its own and run: hermes{} gateway run",
                self.gateway.flag()
            );
        }
        ensure!(
            listener.enabled,
            "webhooks are off. Set platforms.webhook.enabled: true in {} and restart the gateway",
            self.gateway.config().display()
        );
        let is_planned = self.plan.destinations.served.contains_key(profile);
        match &self.running {
            Some(running) if running.served.contains(profile) => Ok(()),
            None if is_planned => Ok(()),
            Some(_) if is_planned => {
                bail!("the running gateway does not serve profile '{profile}' yet. Restart it first")
            }
            _ => bail!("this gateway does not serve profile '{profile}'. To change that, {share}"),
        }
    }
}
