//! `hermes webhook test`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use hermes_actors::model::route::{Mode, Route};
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::Served;
use crate::cli::require_running;
use crate::http::signature;
use crate::net::{self, Clients, Path};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Options {
    name: String,
    /// The body, as JSON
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
    let taken = in_payload.filter(|named| route.takes(named)).or(route.events.first().map(String::as_str));
    let event_type = options.event.as_deref().or(taken).unwrap_or("test");
    let sample = || json!({"test": true, "event_type": event_type, "message": "A test event from hermes webhook test"});
    let body = options.payload.clone().unwrap_or_else(|| sample().to_string());

    require_running(&served.gateway)?;
    served.require_serving(&route.profile)?;
    say!("  Sending test POST to {}", served.local_url(&route));
    let (status, answer) = post(served, &route, event_type, body.into()).await?;
    say!("  Response ({}): {answer}", status.as_u16());
    ensure!(
        status.is_success(),
        "the gateway answered {status}. See: hermes{} deliveries list, and its log",
        served.home.flag()
    );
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
    let mut request = Clients::default().get(&Path::direct(&url))?.post(&url).timeout(TIMEOUT + wait);
    request = request.header("Content-Type", "application/json").header("X-GitHub-Event", event_type);
    if let Some(secret) = route.auth.secrets().first() {
        let (name, value) = signature::sign(secret, &body);
        request = request.header(name, value);
    }
    let unreached = |error| anyhow!("cannot reach the gateway at {url}: {}", net::describe(error));
    let response = request.body(body).send().await.map_err(unreached)?;
    Ok((response.status(), response.text().await.map_err(unreached)?))
}
