//! `hermes webhook test`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use hermes_actors::model::names::fresh_id;
use hermes_actors::model::route::{Mode, Route};
use jiff::Timestamp;
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::Served;
use crate::cli::require_running;
use crate::config::presets;
use crate::net::{self, Clients, Path};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Options {
    name: String,
    /// The body, as JSON. Default: the preset's sample, or a greeting
    #[arg(long, value_name = "JSON")]
    payload: Option<String>,
    /// The event type. Default: one that the route takes
    #[arg(long, value_name = "TYPE")]
    event: Option<String>,
}

pub async fn run(served: &Served, options: Options) -> Result<()> {
    let route = served.route(&options.name)?;
    let payload = options
        .payload
        .as_deref()
        .map(serde_json::from_str::<Value>)
        .transpose()
        .context("--payload is not valid JSON")?;
    let in_payload =
        payload.as_ref().and_then(|payload| payload["event_type"].as_str().or(payload["type"].as_str()));
    let preset = route.preset.and_then(presets::named);
    let of_preset = preset.map(|preset| preset.sample_event.as_str());
    let listed = route.events.iter().map(String::as_str).filter(|listed| *listed != "*");
    let taken = in_payload.into_iter().chain(of_preset).chain(listed).find(|named| route.takes(named));
    let event_type = options.event.as_deref().or(taken).unwrap_or("test");
    let sample = || match preset.filter(|preset| preset.sample_event == event_type) {
        Some(preset) => preset.sample_of(event_type).cloned().unwrap_or_default(),
        None => {
            json!({"test": true, "event_type": event_type, "message": "A test event from hermes webhook test"})
        }
    };
    let body = options.payload.clone().unwrap_or_else(|| sample().to_string());

    require_running(&served.gateway)?;
    served.require_serving(&route.profile)?;
    say!("  Sending test POST to {}", served.local_url(&route));
    let (status, answer) = post(served, &route, event_type, body.into()).await?;
    say!("  Response ({}): {answer}", status.as_u16());
    let flag = served.home.flag();
    ensure!(
        status.is_success(),
        "the gateway answered {status}. See: hermes{flag} deliveries list, and its log"
    );
    let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
    ensure!(
        answer["status"] != "failed" && answer["warning"].is_null(),
        "the event is a dead letter. See: hermes{flag} deliveries show {}",
        answer["delivery_id"].as_str().unwrap_or_default()
    );
    if answer["status"] == "ignored" {
        remark!("  The route ignored it. For the reason: hermes{flag} deliveries list --state ignored");
    }
    Ok(())
}

/// Signs and sends as a service would.
pub async fn post(
    served: &Served,
    route: &Route,
    event_type: &str,
    body: Vec<u8>,
) -> Result<(StatusCode, String)> {
    let url = served.local_url(route);
    let wait = if let Mode::Direct { wait, .. } = route.mode { wait } else { Duration::ZERO };
    let script_time = route.script.as_ref().map_or(Duration::ZERO, |script| 2 * script.time_limit);
    let credentials = route.auth.sign(&fresh_id(), &body, Timestamp::now());
    let request =
        Clients::default().get(&Path::direct(&url))?.post(&url).timeout(TIMEOUT + wait + script_time);
    // Every route falls back on this header for the type.
    let headers = [("Content-Type", "application/json"), ("X-GitHub-Event", event_type)];
    let request = headers
        .into_iter()
        .chain(credentials.headers.iter())
        .fold(request.query(&credentials.query), |request, (name, value)| request.header(name, value));
    let unreached = |error| anyhow!("cannot reach the gateway at {url}: {}", net::describe(error));
    let response = request.body(body).send().await.map_err(unreached)?;
    Ok((response.status(), response.text().await.map_err(unreached)?))
}
