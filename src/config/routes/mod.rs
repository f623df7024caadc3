//! Reads and checks routes, from `config.yaml` or from the subscriptions file.

mod alerting;
mod auth;
pub(super) mod destinations;
mod filters;
mod image;
mod investigate;
pub mod paths;
mod storms;
mod targets;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hermes_actors::model::agent::options::{ModelChoice, RunOptions};
use hermes_actors::model::cron::schedule;
use hermes_actors::model::event::Mirror;
use hermes_actors::model::names::ProfileName;
use hermes_actors::model::route::filter::Filter;
use hermes_actors::model::route::format::BodyFormat;
use hermes_actors::model::route::jinja::Jinja;
use hermes_actors::model::route::script::Script;
use hermes_actors::model::route::template::Template;
use hermes_actors::model::route::{Mode, Route, Wording};
use hermes_actors::routes::Rosters;
use serde_json::Value;

pub use self::destinations::{
    Audience, CheckId, Destinations, GITHUB_COMMENT, LOG, PlatformInfo, Reach, ServedProfile,
};
use self::paths::Unusable;
use self::targets::TargetReader;
use super::gateway::{WebhookListener, gateway_keys};
use super::node::{LayeredMap, Node};
use super::presets::Preset;
use super::{Config, presets};
use crate::home::Home;
use crate::problems::{Problems, is_typo, suggestion};

pub const DEFAULT_MODEL_DEADLINE: Duration = Duration::from_secs(120);
pub const MAX_BODY_BYTES: usize = 64 << 20;
const DEFAULT_SCRIPT_TIME: Duration = Duration::from_secs(30);

const KEYS: &[&str] = &[
    "secret",
    "enabled",
    "events",
    "prompt",
    "deliver",
    "deliver_extra",
    "deliver_only",
    "profile",
    "description",
    "created_at",
    "mirror_to_session",
    "mirror_creates_session",
    "payload_markup",
    "on_model_failure",
    "model_deadline_seconds",
    "direct_wait_seconds",
    "rate_limit",
    "max_body_bytes",
    "preset",
    "format",
    "auth",
    "sns_topics",
    "methods",
    "event_from",
    "id_from",
    "success_status",
    "template",
    "image",
    "image_hosts",
    "filters",
    "script",
    "script_timeout_seconds",
    "skills",
    "toolsets",
    "cron_job",
    "coalesce",
    "model",
    "provider",
    "base_url",
    "untrusted",
    "daily_tokens",
    "expect_every",
    "fallback",
    "fallback_after_seconds",
    "thread_key",
    "thread_ends_on",
    "on_update",
    "allow_mentions",
    "digest_backlog",
    "alert",
    "escalate",
    "quiet_hours",
    "investigate",
    "runbooks",
    "session_key",
];

/// Routes by name. A route that has a mistake is `None`.
pub type RoutesByName = BTreeMap<String, Option<Arc<Route>>>;

pub struct RouteReader<'a> {
    config: &'a Config,
    destinations: &'a Destinations,
    rosters: &'a Rosters,
    problems: &'a Problems,
    /// The gateway-wide values of the keys that a route does not set.
    defaults: LayeredMap<'a>,
    is_loopback: bool,
    public_url: Option<String>,
}

impl<'a> RouteReader<'a> {
    /// `listener` must be the listener that is running, since a change to the file does not move it until a
    /// restart.
    pub fn new(
        config: &'a Config,
        listener: &WebhookListener,
        destinations: &'a Destinations,
        rosters: &'a Rosters,
        problems: &'a Problems,
    ) -> Self {
        let defaults = gateway_keys(config, problems);
        let is_loopback = listener.is_loopback();
        let public_url = listener.public_url.clone();
        Self { config, destinations, rosters, problems, defaults, is_loopback, public_url }
    }

    pub fn in_config(&self) -> RoutesByName {
        let block = self.config.platform("webhook", self.problems);
        block.layers().iter().rev().flat_map(|layer| self.all(&layer.get("routes"))).collect()
    }

    pub fn in_subscriptions(&self, subscriptions: &Value) -> RoutesByName {
        self.all(&Node::root(
            subscriptions,
            self.config.home.shown(Home::subscriptions),
            &self.config.env,
            self.problems,
        ))
    }

    fn all(&self, routes: &Node) -> RoutesByName {
        let read = |name, node| self.problems.clean(|| self.route(name, &node)).flatten().map(Arc::new);
        routes.entries().into_iter().map(|(name, node)| (name.into(), read(name, node))).collect()
    }

    fn route(&self, name: &str, node: &Node) -> Option<Route> {
        if name.is_empty() || name.contains(|c: char| c.is_control() || "/?#%".contains(c)) {
            return node.error("a route's name is part of its URL, and cannot be empty or hold /, ?, # or %");
        }
        if node.raw().is_some_and(|value| !value.is_object()) {
            return node
                .error("expected the route's keys, such as secret and deliver, indented below its name");
        }
        node.expect_keys(KEYS);
        let preset = self.preset(&node.get("preset"));
        let in_preset = preset.as_ref().map_or(&Value::Null, |preset| &preset.route);
        let preset_file =
            preset.as_ref().and_then(|preset| preset.file.clone()).unwrap_or("the preset".into());
        let keys = RouteKeys {
            own: node.clone(),
            preset: Node::root(in_preset, preset_file, &self.config.env, self.problems).labelled("route"),
            defaults: &self.defaults,
        };
        for (key, node) in keys.preset.entries().iter().filter(|(key, _)| !presets::ROUTE_KEYS.contains(key))
        {
            node.error::<()>(format!(
                "a preset cannot set '{key}'. {}",
                suggestion(key, presets::ROUTE_KEYS)
            ));
        }
        let events = events(&keys);
        let profile = self.profile(&node.get("profile"));
        let mode = mode(&keys);
        let untrusted = keys.get("untrusted").switch().unwrap_or(false);
        let roster = self.rosters.get(&profile).cloned().unwrap_or_default();
        let reader = TargetReader {
            roster: &roster,
            home: &self.config.home,
            keys: &keys,
            destinations: self.destinations,
            profile: &profile,
            mode: &mode,
            is_fenced: untrusted,
        };
        let delivery = reader.read();
        let mirror = delivery.as_ref().map_or(Mirror::Off, |delivery| delivery.mirror);
        let alerting = alerting::read(&reader, mirror, self.public_url.clone());
        let options = self.run_options(node, &mode, &profile, untrusted);
        let investigate = investigate::read(&reader, &options, delivery.as_ref().map(|it| &it.rules[..]));
        if matches!(mode, Mode::Agent { .. })
            && options.model == ModelChoice::default()
            && self.destinations.served.get(&profile).is_some_and(|it| !it.has_model)
        {
            node.warn(format!(
                "profile '{profile}' has no model to run this route's prompt. Set one up, or deliver the \
                 message as it is with deliver_only: true (--deliver-only)"
            ));
        }
        let auth = self.auth(&keys);
        let wording = wording(&keys, &mode);
        let is_linear = auth.iter().flat_map(|auth| &auth.pinned).any(|scheme| scheme.name == "linear");
        Some(Route {
            name: name.into(),
            description: node.get("description").verbatim().unwrap_or_default(),
            enabled: node.get("enabled").switch().unwrap_or(true),
            preset: preset.as_ref().map(|preset| preset.name),
            samples: preset.as_ref().map(Preset::samples).unwrap_or_default(),
            format: format(&keys.get("format")),
            sns_topics: auth::sns_topics(&node.get("sns_topics")),
            methods: methods(&keys.get("methods")),
            event_from: auth::source(&keys, "event_from", auth.as_ref()),
            id_from: auth::source(&keys, "id_from", auth.as_ref()),
            // The sender Linear retries after any status but 200.
            always_answers_200: keys
                .inherited("success_status")
                .word(&["200", "202"])
                .map_or(is_linear, |it| it == "200"),
            max_body_bytes: keys.inherited("max_body_bytes").number(1..=MAX_BODY_BYTES).unwrap_or(1 << 20),
            rate_limit: keys.inherited("rate_limit").number(1..=1_000_000_000),
            events,
            filter: self.filter(&keys),
            script: self.script(&keys, &profile),
            image: image::read(node, &mode),
            coalesce: storms::coalesce(&node.get("coalesce"), &mode),
            threads: storms::threads(&keys),
            allows_mentions: node.get("allow_mentions").switch().unwrap_or(false),
            digests_backlog: node.get("digest_backlog").switch().unwrap_or(true),
            expect_every: period(&node.get("expect_every")),
            untrusted,
            kit: options,
            investigate,
            session_key: storms::session_key(&node.get("session_key"), &mode),
            auth: auth?,
            wording: wording?,
            targets: delivery.as_ref()?.targets.clone(),
            rules: delivery.as_ref()?.rules.clone(),
            alerting,
            fallback: delivery?.fallback,
            profile,
            mode,
        })
    }

    fn preset(&self, node: &Node) -> Option<Preset> {
        let home = &self.config.home;
        let names = node.is_set().then(|| presets::names(home))?;
        let name = node.word(&Vec::from_iter(names.iter().map(String::as_str)))?;
        presets::read(home, name).map_or_else(|why| node.error(why), Some)
    }

    fn run_options(&self, route: &Node, mode: &Mode, profile: &ProfileName, untrusted: bool) -> RunOptions {
        let is_investigating = route.get("investigate").turns_feature_on();
        let (unused, instead): (&[&str], _) = match mode {
            Mode::Cron { .. } => {
                (&["skills", "model", "provider", "daily_tokens"], "the cron job's own setting applies")
            }
            Mode::Direct { .. } if !is_investigating => {
                (&["model", "provider", "toolsets", "daily_tokens"], "deliver_only calls no model")
            }
            Mode::Direct { .. } | Mode::Agent { .. } => (&[], ""),
        };
        for node in unused.iter().map(|key| route.get(key)).filter(Node::is_used) {
            node.note(format!("this key has no effect, since {instead}"));
        }
        let Some(served) = self.destinations.served.get(profile) else { return RunOptions::default() };
        let toolsets = route.get("toolsets");
        let options = match mode {
            Mode::Cron { .. } => served.capabilities.tools_and_budget(route, &toolsets),
            Mode::Direct { .. } if !is_investigating => served.capabilities.question_options(route),
            Mode::Direct { .. } => served.capabilities.investigation_options(route),
            Mode::Agent { .. } => served.capabilities.run_options(route, &toolsets),
        };
        if untrusted {
            served.capabilities.warn_of_unsafe(&options, &toolsets);
        }
        options
    }

    /// An event must pass both the preset's filters and the route's own. An empty `filters` on the route drops the
    /// preset's.
    fn filter(&self, keys: &RouteKeys) -> Filter {
        let own = keys.own.get("filters");
        let home = &self.config.home;
        let drops_preset = own.is_set() && !own.is_used();
        let mut conditions =
            if drops_preset { Vec::new() } else { filters::read(&keys.preset.get("filters"), home) };
        conditions.extend(filters::read(&own, home));
        Filter::All(conditions)
    }

    fn script(&self, keys: &RouteKeys, profile: &ProfileName) -> Option<Script> {
        let node = keys.own.get("script");
        let home = self.config.home.of(profile.clone());
        let time_limit = keys.inherited("script_timeout_seconds").seconds(0.0).unwrap_or(DEFAULT_SCRIPT_TIME);
        let script = Script {
            folder: home.scripts(),
            path: paths::read(&node, &home)?,
            time_limit: time_limit.max(Duration::from_secs(1)),
            workdir: None,
        };
        match paths::locate(&script) {
            Err(outside @ Unusable::Outside { .. }) => return node.error(outside.to_string()),
            // A missing script is only a warning, since it may be added later. Each event looks for it again.
            Err(missing) => {
                node.warn(format!("{missing}. Until the script is there, events are kept as dead letters"))
            }
            Ok(_) => {}
        }
        Some(script)
    }

    /// In a named profile's own gateway, `default` means that profile.
    fn profile(&self, node: &Node) -> ProfileName {
        let own = &self.config.home.profile;
        let named = node.text().and_then(|name| {
            name.to_lowercase().parse::<ProfileName>().map_or_else(|bad| node.error(bad.to_string()), Some)
        });
        let profile = named.filter(|name| !name.is_default()).unwrap_or_else(|| own.clone());
        if !self.destinations.served.contains_key(&profile) {
            let remedy = match self.config.home.find(profile.as_str()) {
                Err(missing) => missing.to_string(),
                Ok(_) => {
                    "set gateway.multiplex_profiles: true in the default profile and restart the gateway"
                        .into()
                }
            };
            node.warn(format!(
                "this gateway does not serve profile '{profile}', so the route answers 404: {remedy}"
            ));
        }
        profile
    }
}

/// The places in which a route's keys may be set.
struct RouteKeys<'a> {
    own: Node<'a>,
    preset: Node<'a>,
    defaults: &'a LayeredMap<'a>,
}

impl<'a> RouteKeys<'a> {
    fn get(&self, key: &str) -> Node<'a> {
        self.own.get(key).or(self.preset.get(key))
    }

    fn inherited(&self, key: &str) -> Node<'a> {
        self.get(key).or(self.defaults.get(key))
    }
}

/// Returns the event types that the route lists, or else those of its preset.
fn events(keys: &RouteKeys) -> Vec<String> {
    let node = keys.own.get("events");
    let events = node.list();
    let of_preset = keys.preset.get("events").list();
    for event in events.iter().filter(|event| !of_preset.contains(event)) {
        if let Some(meant) = of_preset.iter().find(|meant| is_typo(event, meant)) {
            node.warn(format!("'{event}' is not one of the preset's events. Did you mean '{meant}'?"));
        }
    }
    if events.iter().any(|event| event.contains('*') && event != "*") {
        node.warn("* is not a wildcard here. List each type, or use a filter with field: event and regex");
    }
    if events.is_empty() { of_preset } else { events }
}

/// Returns the methods besides POST that carry events on the route. POST always does, and HEAD never does.
fn methods(node: &Node) -> Vec<&'static str> {
    const OPTIONAL: [&str; 3] = ["GET", "PUT", "PATCH"];
    let listed: Vec<_> = node.list().iter().map(|method| method.to_uppercase()).collect();
    for unknown in listed.iter().filter(|method| *method != "POST" && !OPTIONAL.contains(&method.as_str())) {
        node.error::<()>(format!("'{unknown}' cannot carry an event. Choose from GET, POST, PUT and PATCH"));
    }
    OPTIONAL.into_iter().filter(|method| listed.iter().any(|it| it == method)).collect()
}

fn format(node: &Node) -> Option<BodyFormat> {
    let word = node.word(&BodyFormat::ALL.map(BodyFormat::word))?;
    BodyFormat::ALL.into_iter().find(|format| format.word() == word)
}

fn period(node: &Node) -> Option<Duration> {
    let period = schedule::duration(&node.text()?.to_lowercase()).filter(|period| period.as_secs() > 0);
    period.or_else(|| node.error("expected a length of time with its unit, such as 90m, 25h or 8d"))
}

fn mode(keys: &RouteKeys) -> Mode {
    let job = keys.own.get("cron_job");
    let is_direct = keys.own.get("deliver_only").switch() == Some(true);
    match job.text() {
        Some(name) => {
            if is_direct {
                job.error::<()>("a route cannot have both cron_job and deliver_only. Remove one of them");
            }
            Mode::Cron { job: name }
        }
        None if is_direct => Mode::Direct {
            payload_markup: keys.own.get("payload_markup").switch().unwrap_or(false),
            wait: keys.inherited("direct_wait_seconds").seconds(0.0).unwrap_or(Duration::from_secs(2)),
        },
        None => Mode::Agent {
            deadline: keys.inherited("model_deadline_seconds").seconds(0.1).unwrap_or(DEFAULT_MODEL_DEADLINE),
        },
    }
}

/// Uses the route's template, or else its prompt, or else those of its preset.
fn wording(keys: &RouteKeys, mode: &Mode) -> Option<Wording> {
    let has_own = keys.own.get("template").is_used() || keys.own.get("prompt").is_used();
    let owner = if has_own || !keys.preset.is_set() { &keys.own } else { &keys.preset };
    let (prompt, template) = (owner.get("prompt"), owner.get("template"));
    if !template.is_used() {
        let source = prompt.verbatim().unwrap_or_default();
        if source.contains("{{ ") || source.contains("{% ") {
            prompt.warn("{{ … }} and {% … %} stay as they are in a prompt. Write {a.b}, or use template");
        }
        return Some(Wording::Prompt(Template::compile(&source)));
    }
    if prompt.is_used() {
        prompt.warn("the prompt is not used, since the route has a template. Remove one of them");
    }
    let source = template.verbatim()?;
    if !source.contains("{{") && !source.contains("{%") && Template::compile(&source).constant().is_none() {
        template.warn("{a.b} stays as it is in a template. Write {{ a.b }}, or use prompt");
    }
    match Jinja::compile(&source, mode.reader()) {
        Ok(compiled) => Some(Wording::Jinja(compiled)),
        Err(error) => template.error(error.to_string()),
    }
}
