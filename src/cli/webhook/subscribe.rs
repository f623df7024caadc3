//! `hermes webhook subscribe`.

use anyhow::{Result, ensure};
use clap::Args;
use hermes_actors::model::event::Mirror;
use hermes_actors::model::names::{ProfileName, is_slug};
use hermes_actors::model::route::Route;
use hermes_actors::model::text::one_line;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Served, events, normalized};
use crate::config::routes::LOG;
use crate::config::{files, subscriptions};

const PROMPT_CHARS_SHOWN: usize = 80;

#[derive(Args)]
pub struct Options {
    /// The last part of the route's URL
    name: String,
    /// The model's prompt, or the message itself with --deliver-only. {a.b} is a field of the payload
    #[arg(long, allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The event types to take, with commas between them. Default: all
    #[arg(long, value_name = "TYPES")]
    events: Option<String>,
    #[arg(long)]
    description: Option<String>,
    /// Where to: telegram, local or log. Default: log
    #[arg(long, value_name = "PLATFORM")]
    deliver: Option<String>,
    /// The chat. Default: the platform's home channel
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    deliver_chat_id: Option<String>,
    /// Deliver the rendered prompt, and call no model
    #[arg(long)]
    deliver_only: bool,
    /// Put each delivery into the chat's session, so that follow-up questions know about it
    #[arg(long)]
    mirror_to_session: bool,
    /// Default: a random one
    #[arg(long, allow_hyphen_values = true)]
    secret: Option<String>,
    /// The profile whose bot, model and sessions the route uses
    #[arg(long, value_name = "NAME")]
    route_profile: Option<String>,
    #[arg(long, hide = true)]
    skills: Option<String>,
    #[arg(long, hide = true)]
    script: Option<String>,
}

pub fn run(served: &Served, options: &Options) -> Result<()> {
    let name = normalized(&options.name);
    ensure!(
        is_slug(&name),
        "'{name}' cannot be a route's name: use a-z, 0-9, '-' and '_', starting with a letter or digit"
    );
    ensure!(
        !served.is_in_config(&name),
        "'{name}' is a route of {}. Change it there",
        served.gateway.config().display()
    );
    let chosen = options.route_profile.as_ref().map(|profile| served.home.find(profile)).transpose()?;

    let (existed, record, (route, warnings)) = subscriptions::edit(&served.gateway, |routes| {
        let earlier = routes.get(&name).filter(|record| record.is_object());
        let profile = match (chosen, earlier) {
            (Some(chosen), _) => chosen.profile,
            (None, Some(earlier)) => served.require_own(&name, earlier).map(|()| served.owner(earlier))?,
            (None, None) => served.home.profile.clone(),
        };
        served.require_serving(&profile)?;
        let mut record = earlier.cloned().map_or_else(|| new_record(&name), Ok)?;
        bind(&mut record, served, &profile, options.secret.as_deref())?;
        options.apply_to(&mut record);
        let checked = served.check(&name, &record)?;
        anyhow::Ok((routes.insert(name.clone(), record.clone()).is_some(), record, checked))
    })?;

    say!("\n  {} webhook subscription: {name}", if existed { "Updated" } else { "Created" });
    describe(served, &route, &record);
    warnings.iter().for_each(|warning| remark!("Warning: {}", warning.message));
    Ok(())
}

/// With the keys that Python Hermes writes, so that it can read the record too.
fn new_record(name: &str) -> Result<Value> {
    Ok(json!({
        "description": format!("Subscription: {name}"),
        "events": [],
        "secret": files::fresh_secret()?,
        "prompt": "",
        "skills": [],
        "deliver": LOG,
        "created_at": Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
    }))
}

/// A secret opens one profile's door, so it does not move with the route.
fn bind(
    record: &mut Value,
    served: &Served,
    profile: &ProfileName,
    given_secret: Option<&str>,
) -> Result<()> {
    if served.owner(record) != *profile {
        let is_old_secret = given_secret.is_some_and(|given| record["secret"] == given);
        ensure!(
            !is_old_secret,
            "a route that moves to another profile needs a new secret. Leave out --secret to get one"
        );
        record["secret"] = files::fresh_secret()?.into();
    }
    record["profile"] = if *profile == served.gateway.profile { "default" } else { profile.as_str() }.into();
    Ok(())
}

impl Options {
    fn apply_to(&self, record: &mut Value) {
        let list =
            |text: &String| text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect::<Value>();
        let text = |flag: &Option<String>| flag.as_deref().map(Value::from);
        let keys = [
            ("prompt", text(&self.prompt)),
            ("description", text(&self.description)),
            ("secret", text(&self.secret)),
            ("script", text(&self.script)),
            ("deliver", self.deliver.as_ref().map(|platform| platform.trim().to_lowercase().into())),
            ("events", self.events.as_ref().map(list)),
            ("skills", self.skills.as_ref().map(list)),
            ("deliver_only", self.deliver_only.then_some(true.into())),
            ("mirror_to_session", self.mirror_to_session.then_some(true.into())),
        ];
        for (key, value) in keys {
            value.into_iter().for_each(|value| record[key] = value);
        }
        if let Some(chat) = &self.deliver_chat_id {
            if !record["deliver_extra"].is_object() {
                record["deliver_extra"] = json!({});
            }
            record["deliver_extra"]["chat_id"] = chat.as_str().into();
        }
    }
}

/// Scripts read these lines.
fn describe(served: &Served, route: &Route, record: &Value) {
    say!("  URL:    {}\n  Profile: {}", served.url(route), route.profile);
    say!("  Secret: {}", record["secret"].as_str().unwrap_or("(the listener's shared secret)"));
    say!("  Events: {}\n  Deliver: {}", events(route), route.target.platform);
    if route.is_direct() {
        say!("  Mode: direct delivery (no model is called)");
    }
    if route.mirror != Mirror::Off {
        say!("  Replies: each delivery is mirrored into the target chat's session");
    }
    if let Some(prompt) = record["prompt"].as_str().filter(|prompt| !prompt.is_empty()) {
        say!(
            "  {}: {}",
            if route.is_direct() { "Message" } else { "Prompt" },
            one_line(prompt, PROMPT_CHARS_SHOWN)
        );
    }
    say!("\n  Give the sender this URL and this secret.");
    if served.running.is_none() {
        say!("  The gateway is not running. Start it with: hermes{} gateway run", served.gateway.flag());
    }
    say!("  Try it with: hermes{} webhook test {}\n", served.home.flag(), route.name);
}
