//! A route as it is written, in `config.yaml` or in the subscriptions file.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hermes_actors::model::event::{Mirror, OnModelFailure};
use hermes_actors::model::names::ProfileName;
use hermes_actors::model::route::{Auth, Mode, Route, Target};
use hermes_actors::model::template::Template;
use serde_json::Value;

use super::Config;
use super::gateway::{Listener, gateway_keys};
use super::node::{Block, Node};
use super::problems::{Problems, suggestion};

pub const DEFAULT_MODEL_DEADLINE: Duration = Duration::from_secs(120);
pub const MAX_BODY_BYTES: usize = 64 << 20;
const NO_AUTH: &str = "INSECURE_NO_AUTH";
/// The one target that is no chat.
pub const LOG: &str = "log";
pub const MIRROR_WARNING: &str = "this route mirrors payload text with no model in between, so outsiders' text will \
    enter the conversation with a user's authority. Use it only for senders that you trust";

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
    "filters",
    "script",
    "skills",
    "toolsets",
    "cron_job",
    "coalesce",
];
/// Keys of Python Hermes that we do not act on, with what happens instead.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("filters", "every event is taken"),
    ("script", "the payload is used as it came"),
    ("skills", "the prompt runs without them"),
    ("toolsets", "the prompt runs without tools"),
    ("cron_job", "the route's own prompt and target are used"),
    ("coalesce", "each event runs by itself"),
];
/// Targets of Python Hermes. A route to one is no slip of the pen, so it stops no start.
const OTHER_TARGETS: &[&str] = &[
    "slack",
    "discord",
    "matrix",
    "mattermost",
    "ntfy",
    "email",
    "github_comment",
    "signal",
    "whatsapp",
    "sms",
    "homeassistant",
    "dingtalk",
    "feishu",
    "wecom",
    "weixin",
    "bluebubbles",
    "qqbot",
    "yuanbao",
    "teams",
];

/// Where routes may deliver.
#[derive(Clone, Debug)]
pub struct Destinations {
    /// Every platform that this program has.
    pub known: Vec<&'static str>,
    /// The profiles that the gateway serves, each with the platforms that it has set up.
    pub served: BTreeMap<ProfileName, Vec<&'static str>>,
}

impl Destinations {
    pub(super) fn platform(&self, node: &Node, written: &str, profile: &ProfileName) -> Option<String> {
        let name = written.to_lowercase();
        if OTHER_TARGETS.contains(&name.as_str()) {
            node.warn(format!("{name} is not supported, so what is sent there is kept as a dead letter"));
        } else if !self.known.contains(&name.as_str()) {
            return node.error(format!("'{written}' is not a platform. {}", suggestion(&name, &self.known)));
        } else if self.served.get(profile).is_some_and(|set_up| !set_up.contains(&name.as_str())) {
            let token = format!("{}_BOT_TOKEN", name.to_uppercase());
            node.warn(format!(
                "{name} is not set up for profile '{profile}', so what is sent there is kept as a dead letter. \
                 Add {token} to its .env and restart the gateway"
            ));
        }
        Some(name)
    }
}

/// By name. `None` for a route with a mistake in it.
pub type Routes = BTreeMap<String, Option<Arc<Route>>>;

pub struct RouteReader<'a> {
    config: &'a Config,
    destinations: &'a Destinations,
    problems: &'a Problems,
    /// What a route has unless it says otherwise.
    defaults: Block<'a>,
    is_loopback: bool,
}

impl<'a> RouteReader<'a> {
    /// `listener` is the one that is in force, which a changed file does not move.
    pub fn new(
        config: &'a Config,
        listener: &Listener,
        destinations: &'a Destinations,
        problems: &'a Problems,
    ) -> Self {
        let defaults = gateway_keys(config, problems);
        Self { config, destinations, problems, defaults, is_loopback: listener.is_loopback() }
    }

    pub fn in_config(&self) -> Routes {
        let block = self.config.platform("webhook", self.problems);
        block.layers().iter().rev().flat_map(|layer| self.all(&layer.get("routes"))).collect()
    }

    pub fn in_subscriptions(&self, subscriptions: &Value) -> Routes {
        self.all(&Node::root(
            subscriptions,
            self.config.home.subscriptions(),
            &self.config.env,
            self.problems,
        ))
    }

    fn all(&self, routes: &Node) -> Routes {
        let read = |name, node| self.problems.clean(|| self.route(name, &node)).flatten().map(Arc::new);
        routes.entries().into_iter().map(|(name, node)| (name.into(), read(name, node))).collect()
    }

    fn route(&self, name: &str, node: &Node) -> Option<Route> {
        if name.is_empty() || name.contains(|c: char| c.is_control() || c == '/') {
            return node.error("a route's name is part of its URL, and cannot be empty or hold '/'");
        }
        if node.raw().is_some_and(|value| !value.is_object()) {
            return node
                .error("expected the route's keys, such as secret and deliver, indented below its name");
        }
        node.expect_keys(KEYS);
        for (key, instead) in UNSUPPORTED {
            if node
                .get(key)
                .raw()
                .is_some_and(|value| value != "" && value.as_array().is_none_or(|list| !list.is_empty()))
            {
                node.get(key).warn(format!("not supported: {instead}"));
            }
        }
        let profile = self.profile(&node.get("profile"));
        let target = self.target(node, &profile);
        let is_chat = target.as_ref().is_none_or(|target| {
            target.platform != LOG && self.destinations.known.contains(&&*target.platform)
        });
        let mode = self.mode(node, target.as_ref(), is_chat);
        Some(Route {
            name: name.into(),
            description: node.get("description").verbatim().unwrap_or_default(),
            enabled: node.get("enabled").switch().unwrap_or(true),
            max_body_bytes: self
                .inherited(node, "max_body_bytes")
                .number(1..=MAX_BODY_BYTES)
                .unwrap_or(1 << 20),
            rate_limit: self.inherited(node, "rate_limit").number(1..=usize::MAX >> 16),
            events: node.get("events").list(),
            prompt: Template::compile(&node.get("prompt").verbatim().unwrap_or_default()),
            mirror: mirror(node, &mode, is_chat),
            auth: self.auth(node)?,
            target: target?,
            profile,
            mode,
        })
    }

    fn inherited<'n>(&'n self, route: &Node<'n>, key: &str) -> Node<'n> {
        route.get(key).or(self.defaults.get(key))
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

    fn auth(&self, route: &Node) -> Option<Auth> {
        let shared = self
            .config
            .variable("WEBHOOK_SECRET", self.problems)
            .or(self.config.platform("webhook", self.problems).get("secret"));
        let node =
            Some(route.get("secret")).filter(|own| own.is_written() || !shared.is_set()).unwrap_or(shared);
        let Some(secret) = self.problems.clean(|| node.secret())? else {
            return node.error(
                "a route needs a secret. Set one here, or platforms.webhook.extra.secret for all routes",
            );
        };
        match secret.expose() {
            NO_AUTH if self.is_loopback => Some(Auth::Open),
            NO_AUTH => {
                node.error(format!("{NO_AUTH} is allowed only with platforms.webhook.extra.host: 127.0.0.1"))
            }
            _ => Some(Auth::Signed(secret)),
        }
    }

    fn target(&self, route: &Node, profile: &ProfileName) -> Option<Target> {
        let (deliver, extra) = (route.get("deliver"), route.get("deliver_extra"));
        extra.expect_keys(&["chat_id", "message_thread_id", "thread_id", "repo", "pr_number"]);
        let template = |node: Node| node.text().map(|text| Template::compile(&text));
        let (chat, thread) = (
            template(extra.get("chat_id")),
            template(extra.get("message_thread_id").or(extra.get("thread_id"))),
        );
        let written = deliver.text().unwrap_or_else(|| LOG.into());
        if let Some((platform, _)) = written.split_once(':') {
            return deliver
                .error(format!("write deliver: {platform}, and put the chat in deliver_extra.chat_id"));
        }
        Some(Target { platform: self.destinations.platform(&deliver, &written, profile)?, chat, thread })
    }

    fn mode(&self, route: &Node, target: Option<&Target>, is_chat: bool) -> Mode {
        let deliver_only = route.get("deliver_only");
        if deliver_only.switch() == Some(true) {
            if target.is_some_and(|target| target.platform == LOG) {
                deliver_only.error::<()>("needs a chat to deliver to, such as deliver: telegram");
            }
            return Mode::Direct {
                payload_markup: route.get("payload_markup").switch().unwrap_or(false),
                wait: self
                    .inherited(route, "direct_wait_seconds")
                    .seconds(0.0)
                    .unwrap_or(Duration::from_secs(2)),
            };
        }
        let chosen = self
            .inherited(route, "on_model_failure")
            .word(OnModelFailure::WORDS)
            .and_then(OnModelFailure::from_word);
        Mode::Agent {
            on_failure: chosen.unwrap_or(if is_chat {
                OnModelFailure::Deliver
            } else {
                OnModelFailure::Hold
            }),
            deadline: self
                .inherited(route, "model_deadline_seconds")
                .seconds(0.1)
                .unwrap_or(DEFAULT_MODEL_DEADLINE),
        }
    }
}

fn mirror(route: &Node, mode: &Mode, is_chat: bool) -> Mirror {
    let (switch, creates) = (route.get("mirror_to_session"), route.get("mirror_creates_session"));
    let creates_session = creates.switch() == Some(true);
    match switch.raw() {
        Some(Value::Bool(true)) if is_chat => {
            if matches!(mode, Mode::Direct { .. }) {
                switch.warn(MIRROR_WARNING);
            }
            return if creates_session { Mirror::CreatingSession } else { Mirror::IntoSession };
        }
        Some(Value::Bool(true)) => {
            switch.warn("has no effect, since the route delivers to no chat. Set deliver")
        }
        None | Some(Value::Bool(false)) if creates_session => {
            creates.warn("has no effect without mirror_to_session: true")
        }
        None | Some(Value::Bool(false)) => {}
        Some(other) => switch.warn(format!(
            "{other} leaves the mirror off. To turn it on, write mirror_to_session: true, with no quotes"
        )),
    }
    Mirror::Off
}
