//! Turns a plan into what `config show` prints. Each setting has the name that it has in the files, and secrets are
//! masked.

mod alerting;

use std::time::Duration;

use hermes_actors::model::event::Mirror;
use hermes_actors::model::hash::sha256_hex;
use hermes_actors::model::route::auth::Auth;
use hermes_actors::model::route::filter::Filter;
use hermes_actors::model::route::target::Target;
use hermes_actors::model::route::template::Template;
use hermes_actors::model::route::{Mode, Route, Wording};
use hermes_actors::model::secret::{Scrubber, Secret};
use hermes_actors::model::session::access::Access;
use serde_json::{Value, json};

pub(super) use self::alerting::roster;
use super::plan::Plan;
use super::profile::ProfilePlan;
use super::routes;
use crate::config::Config;
use crate::config::gateway::GatewaySettings;
use crate::config::routes::LOG;
use crate::home::Home;
use crate::llm::Endpoint;
use crate::mcp::{ServerSettings, Transport};
use crate::net::without_password;
use crate::platforms::Setup;
use crate::problems::Problems;

pub fn settings(plan: &Plan) -> Value {
    let settings = &plan.settings;
    let listener = &settings.listener;
    let routes: Vec<_> = plan.routes.table().into_values().collect();
    let mut shown = json!({
        "home": plan.home.folder().to_string_lossy(),
        "webhook": {
            "enabled": listener.enabled,
            "host": listener.host.as_deref().unwrap_or("(every interface)"),
            "port": listener.port,
            "public_url": listener.public_url.as_deref().map(without_password),
            "body_timeout_seconds": seconds(listener.body_timeout),
        },
        "logging": {"format": settings.log_format},
        "admin": {"host": settings.admin.host, "port": settings.admin.port},
        "gateway": gateway(settings),
        "storage": plan.storage.as_ref().map(|storage| {
            json!({
                "url": storage.address,
                "secret_key": storage.settings.secret_key.as_ref().map(masked),
                "lease_seconds": seconds(storage.settings.lease),
            })
        }),
        "profiles": plan.profiles.iter().map(|it| (it.home.profile.as_str(), profile(it))).collect::<Value>(),
        "on_call": plan.routes.rosters.iter().filter(|(_, it)| !it.people.is_empty()).map(|(profile, it)| (profile.as_str(), roster(it))).collect::<Value>(),
        "routes": routes.iter().map(|it| (it.name.as_str(), route(plan, it))).collect::<Value>(),
    });
    // A prompt or a description may contain a secret too.
    let of_routes = routes.iter().flat_map(|route| &route.auth.secrets);
    Scrubber::new(plan.profiles.iter().flat_map(ProfilePlan::secrets).chain(of_routes)).value(&mut shown);
    drop_unset(&mut shown);
    shown
}

pub(super) fn gateway(settings: &GatewaySettings) -> Value {
    let notified = settings.notify_failures.as_ref().map(|target| {
        [Some(&target.platform), target.chat.as_ref(), target.thread.as_ref()]
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join(":")
    });
    json!({
        "max_backlog": settings.max_backlog,
        "notify_failures": notified,
        "retention": {"events_days": days(settings.event_retention), "max_ledger_mb": settings.max_ledger_bytes >> 20},
    })
}

/// Returns a hash that changes when a profile's files change in a way that needs a restart. It leaves out the
/// environment, which differs between a command and the gateway, and the home channels, which `/sethome` changes
/// without a restart.
pub fn digest(home: &Home) -> String {
    let ignored_problems = Problems::default();
    let mut plan = ProfilePlan::read(&Config::read(home, false, &ignored_problems).into(), &ignored_problems);
    for setup in plan.platforms.values_mut() {
        setup.home = None;
    }
    let mut shown = profile(&plan);
    if plan.uses_system_zone {
        shown["timezone"].take();
    }
    let shown = shown.to_string();
    sha256_hex(4, std::iter::once(&*shown).chain(plan.secrets().map(Secret::expose)))
}

fn model(endpoint: &Endpoint) -> Value {
    json!({
        "provider": endpoint.provider,
        "default": endpoint.model,
        "base_url": without_password(&endpoint.base_url),
        "api_mode": endpoint.api.name(),
        "api_key": endpoint.key.as_ref().map(masked),
        "context_length": endpoint.context_tokens,
        "max_tokens": endpoint.max_tokens,
        "reasoning_effort": endpoint.effort.map(|effort| effort.word()),
    })
}

fn server(settings: &ServerSettings) -> Value {
    let mut shown = match &settings.transport {
        // Arguments may hold a credential that nothing marks as one.
        Transport::Stdio { command, args, .. } => {
            json!({"command": command, "args": format!("({} of them)", args.len())})
        }
        Transport::Http { url, .. } => json!({"url": without_password(url)}),
    };
    shown["timeout"] = seconds(settings.call_time);
    shown["attach_pictures"] = settings.attaches_pictures.into();
    shown["tools"] = json!({"include": settings.include, "exclude": settings.exclude, "safe": settings.safe});
    shown
}

pub(super) fn profile(plan: &ProfilePlan) -> Value {
    let agent = &plan.agent;
    let cron = &agent.cron;
    let platforms = plan.platforms.iter().filter(|(name, _)| **name != LOG);
    json!({
        "model": plan.model.as_ref().map_or_else(|why_none| format!("none ({why_none})").into(), model),
        "fallback_providers": agent.fallbacks.iter().map(model).collect::<Value>(),
        "mcp_servers": agent.servers.iter().map(|it| (it.name.as_str(), server(it))).collect::<Value>(),
        "agent": {"max_turns": agent.max_steps, "gateway_timeout": seconds(agent.tool_time)},
        "budget": {"daily_tokens": agent.daily_tokens},
        "cron": {
            "mirror_delivery": cron.mirrors,
            "wrap_response": cron.wraps,
            "catch_up_missed": cron.catches_up,
            "output_retention": cron.outputs_kept,
            "script_timeout_seconds": seconds(cron.script_time),
        },
        "model_deadline_seconds": seconds(plan.model_deadline),
        "max_concurrent_runs": plan.run_slots,
        "max_answer_bytes": plan.max_answer_bytes,
        "timezone": plan.zone.iana_name().unwrap_or("(the system's)"),
        "group_sessions_per_user": plan.sharing.per_user_in_groups,
        "thread_sessions_per_user": plan.sharing.per_user_in_threads,
        "retention": {"mirrors_days": days(plan.mirror_retention)},
        "platforms": platforms.map(|(name, setup)| (*name, platform(setup))).collect::<Value>(),
    })
}

fn platform(Setup { access, home, token, shown, .. }: &Setup) -> Value {
    let mut all = json!({"token": token.as_ref().map(masked), "home_channel": home});
    extend(&mut all, shown.clone());
    if token.is_some() {
        extend(&mut all, access_rules(access));
    }
    all
}

fn access_rules(access: &Access) -> Value {
    json!({
        "allow_from": access.users.0,
        "allow_admin_from": access.admins.0,
        "group_allow_from": access.group_users.0,
        "group_allowed_chats": access.open_groups.0,
        "allowed_chats": access.only_groups.0,
        "ignored_chats": access.ignored_groups.0,
        "allowed_roles": access.roles.0,
        "allowed_topics": access.only_threads.0,
        "ignored_threads": access.ignored_threads.0,
        "require_mention": access.require_mention,
        "mention_patterns": access.mention_patterns.iter().map(|it| it.as_str()).collect::<Value>(),
        "free_response_chats": access.free_groups.0,
        "unauthorized_dm_behavior": if access.offers_pairing { "pair" } else { "ignore" },
    })
}

fn route(plan: &Plan, route: &Route) -> Value {
    let mut shown = json!({
        "url": without_password(&(plan.settings.listener.url() + &routes::path(&plan.home, route))),
        "file": if plan.routes.in_config.contains_key(&route.name) { "config.yaml" } else { "webhook_subscriptions.json" },
    });
    extend(&mut shown, route_settings(route));
    shown
}

pub(super) fn route_settings(route: &Route) -> Value {
    let first = route.targets.first();
    let script = route.script.as_ref();
    let filters = if let Filter::All(all) = &route.filter {
        all.as_slice()
    } else {
        std::slice::from_ref(&route.filter)
    };
    let mut shown = json!({
        "enabled": route.enabled,
        "profile": route.profile,
        "preset": route.preset,
        "format": route.format.map(|format| format.word()),
        "sns_topics": (!route.sns_topics.is_empty()).then_some(&route.sns_topics),
        "auth": schemes(&route.auth),
        "secret": route.auth.secrets.iter().map(masked).collect::<Value>(),
        "methods": (!route.methods.is_empty()).then_some(&route.methods),
        "event_from": route.event_from.as_ref().map(|it| it.as_str()),
        "id_from": route.id_from.as_ref().map(|it| it.as_str()),
        "events": route.events,
        "filters": filters.iter().map(ToString::to_string).collect::<Value>(),
        "script": script.map(|it| it.folder.join(&it.path).to_string_lossy().into_owned()),
        "script_timeout_seconds": script.map(|it| seconds(it.time_limit)),
        "max_body_bytes": route.max_body_bytes,
        "rate_limit": route.rate_limit,
        "success_status": route.always_answers_200.then_some(200),
        "deliver": if route.targets.len() > 1 { route.targets.iter().map(Target::label).collect() } else { json!(route.destination()) },
        "deliver_extra": first.filter(|_| route.targets.len() == 1).map(|target| json!({
            "chat_id": target.chat.as_ref().map(Template::source),
            "message_thread_id": target.thread.as_ref().map(Template::source),
        })),
        "deliver_only": route.is_direct(),
        "mirror_to_session": route.mirror() != Mirror::Off,
        "mirror_creates_session": route.mirror() == Mirror::CreatingSession,
        "untrusted": route.untrusted,
        "model": route.kit.model,
        "skills": route.kit.skills.iter().map(|path| path.to_string_lossy()).collect::<Value>(),
        "toolsets": route.kit.toolsets,
        "daily_tokens": route.kit.daily_tokens,
        "runbooks": route.kit.runbooks.as_ref().map(|folder| folder.to_string_lossy()),
        "session_key": route.session_key.as_ref().map(Template::source),
        "investigate": alerting::investigation(&route.investigate),
        "expect_every": route.expect_every.map(|period| format!("{}s", period.as_secs())),
    });
    let of_mode = match route.mode {
        Mode::Cron { ref job } => json!({"cron_job": job, "deliver": null}),
        Mode::Direct { payload_markup, wait } => {
            json!({"payload_markup": payload_markup, "direct_wait_seconds": seconds(wait)})
        }
        Mode::Agent { deadline } => {
            json!({"on_model_failure": first.map(|target| target.on_failure), "model_deadline_seconds": seconds(deadline)})
        }
    };
    extend(&mut shown, of_mode);
    if let Some(image) = &route.image {
        shown["image"] = image.url.source().into();
        shown["image_hosts"] = image.hosts.iter().map(ToString::to_string).collect();
    }
    extend(&mut shown, burst_settings(route));
    extend(&mut shown, alerting::of_route(route));
    match &route.wording {
        Wording::Prompt(prompt) => shown["prompt"] = prompt.source().into(),
        Wording::Jinja(template) => shown["template"] = template.source().into(),
    }
    shown
}

fn burst_settings(
    Route { fallback, coalesce, threads, allows_mentions, digests_backlog, .. }: &Route,
) -> Value {
    json!({
        "fallback": fallback.as_ref().map(|(target, _)| target.label()),
        "fallback_after_seconds": fallback.as_ref().map(|(_, after)| seconds(*after)),
        "coalesce": coalesce.as_ref().map(|it| {
            json!({"key": it.key.source(), "window_seconds": seconds(it.waits.window), "max_wait_seconds": seconds(it.waits.longest)})
        }),
        "thread_key": threads.as_ref().map(|it| it.keys.iter().map(Template::source).collect::<Value>()),
        "thread_ends_on": threads.as_ref().map(|it| &it.ends_on),
        "on_update": threads.as_ref().map(|it| if it.edits { "edit" } else { "reply" }),
        "allow_mentions": allows_mentions,
        "digest_backlog": digests_backlog,
    })
}

fn schemes(Auth { secrets, pinned }: &Auth) -> String {
    let mut names: Vec<_> =
        pinned.iter().map(|scheme| format!("{} ({})", scheme.name, scheme.place())).collect();
    names.dedup();
    if secrets.is_empty() {
        "(none: every request is let in)".into()
    } else if names.is_empty() {
        "(the strongest that a request has)".into()
    } else {
        names.join(" or ")
    }
}

fn masked(secret: &Secret) -> String {
    format!("{secret:?}")
}

fn seconds(duration: Duration) -> Value {
    number(duration.as_secs_f64())
}

fn days(retention: Option<Duration>) -> Value {
    number(retention.unwrap_or_default().as_secs_f64() / 86_400.0)
}

/// Makes a JSON number that is printed without `.0` when it is whole.
fn number(value: f64) -> Value {
    value.to_string().parse().unwrap_or_default()
}

fn extend(map: &mut Value, more: Value) {
    if let (Value::Object(map), Value::Object(more)) = (map, more) {
        map.extend(more);
    }
}

fn drop_unset(value: &mut Value) {
    if let Value::Object(map) = value {
        for child in map.values_mut() {
            drop_unset(child);
        }
        map.retain(|_, value| !(value.is_null() || *value == json!([]) || *value == json!({})));
    }
}
