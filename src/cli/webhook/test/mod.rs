//! `hermes webhook test`, which posts a test event to a route. It succeeds if the event is delivered. Without
//! `--wait`, it also succeeds if the event is still on its way.

mod dry;
mod follow;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use hermes_actors::model::event::Kind;
use hermes_actors::model::route::routing::{ESCALATE, TEST_HEADER};
use hermes_actors::model::route::{Mode, Route};
use reqwest::StatusCode;
use reqwest::header::HeaderName;
use serde_json::{Value, json};

use self::follow::Follower;
use super::Served;
use crate::cli::deliveries::VisibleEvents;
use crate::cli::{input, output, require_running};
use crate::inspect::trial::Trial;
use crate::net::{self, Clients, ProxySettings};

const TIMEOUT: Duration = Duration::from_secs(10);
const TIME_TO_SEND: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct TestArgs {
    /// The route's name
    name: String,
    /// The request's body: JSON, @FILE, or - for standard input. Default: the preset's sample, or a short test
    /// message
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    payload: Option<String>,
    /// Use the payload and event type of the stored event that has this id
    #[arg(long, value_name = "ID", conflicts_with = "payload")]
    from: Option<String>,
    /// The event type. Default: a type that the route accepts
    #[arg(long, value_name = "TYPE")]
    event: Option<String>,
    /// Add a header to the request, for a filter that reads it. May be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE", value_parser = parse_header)]
    header: Vec<(String, String)>,
    /// Show what would happen, and send nothing. No gateway is needed, but the route's script does run
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Also run the steps of `escalate`. Whoever `deliver` names gets the test even without this
    #[arg(long, conflicts_with = "dry_run")]
    escalate: bool,
    /// Wait until the event is delivered or fails, and print each stage
    #[arg(long)]
    wait: bool,
    /// The most seconds that --wait waits. Default: 30, plus the time that the route allows the model
    #[arg(long, value_name = "SECONDS", requires = "wait")]
    timeout: Option<u32>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(served: &Served, options: TestArgs) -> Result<()> {
    let mut report = json!({});
    let outcome = test(served, &options, &mut report).await;
    if options.json {
        report["ok"] = outcome.is_ok().into();
        report["error"] = json!(outcome.as_ref().err().map(|error| format!("{error:#}")));
        say!("{}", output::json(&report)?);
    }
    outcome
}

/// Runs the test, and fills in `report` for `--json` as far as the test gets.
async fn test(served: &Served, options: &TestArgs, report: &mut Value) -> Result<()> {
    let trial = options.trial(served)?;
    if options.dry_run {
        dry_run(served, &trial, options, report).await
    } else {
        post_and_follow(served, &trial, options, report).await
    }
}

async fn dry_run(served: &Served, trial: &Trial, options: &TestArgs, report: &mut Value) -> Result<()> {
    let preview = served.preview(trial).await;
    *report = json!(preview);
    if !options.json {
        dry::print(&preview, &trial.route);
    }
    served.warn_if_gateway_is_behind(&trial.route.profile).await;
    served.require_serving(&trial.route.profile)?;
    if let Some(why) = preview.obstacle() {
        bail!(why);
    }
    Ok(())
}

async fn post_and_follow(
    served: &Served,
    trial: &Trial,
    options: &TestArgs,
    report: &mut Value,
) -> Result<()> {
    require_running(&served.gateway)?;
    served.require_serving(&trial.route.profile)?;
    let url = served.local_url(&trial.route);
    if trial.is_renamed {
        remark!("  The payload's id is taken, so it is sent as {}", trial.delivery_id);
    }
    if !options.json {
        say!("  Sending test POST to {url}");
    }
    let (status, text) = post(served, trial).await?;
    if !options.json {
        say!("  Response ({}): {text}", status.as_u16());
    }
    let answer = serde_json::from_str(&text).unwrap_or(Value::from(text));
    *report =
        json!({"url": url, "delivery_id": trial.delivery_id, "status": status.as_u16(), "response": answer});

    let timeout =
        options.timeout.map_or(default_timeout(&trial.route), |seconds| Duration::from_secs(seconds.into()));
    let has_ended = matches!(answer["status"].as_str(), Some("failed" | "ignored" | "muted"));
    let follower = Follower { served, trial, prints: options.wait && !options.json, has_ended };
    let was_stored = follower.follow(options.wait.then_some(timeout), report).await?;
    if was_stored {
        return Ok(());
    }
    ensure!(answer["status"] != "ignored", "the route ignored the event. To see why, use --dry-run");
    ensure!(
        status.is_success() && !options.wait,
        "the gateway answered {status}, and stored nothing. Its log says why"
    );
    Ok(())
}

fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    let is_sound = |(name, value): &(&str, &str)| {
        name.parse::<HeaderName>().is_ok() && !value.contains(char::is_control)
    };
    let (name, value) = text.split_once(':').filter(is_sound).ok_or("write the header as 'Name: value'")?;
    Ok((name.into(), value.into()))
}

fn default_timeout(route: &Route) -> Duration {
    TIME_TO_SEND
        + match route.mode {
            Mode::Agent { deadline, .. } => deadline,
            Mode::Cron { .. } => crate::config::routes::DEFAULT_MODEL_DEADLINE,
            Mode::Direct { .. } => Duration::ZERO,
        }
}

impl TestArgs {
    fn trial(&self, served: &Served) -> Result<Trial> {
        let route = served.route(&self.name)?;
        let ledger = VisibleEvents::open(&served.home)?;
        let read = |path| input::read(Path::new(path), route.max_body_bytes).context("--payload");
        let mut body = match self.payload.as_deref() {
            Some(text) if let Some(path) = text.strip_prefix('@') => Some(read(path)?),
            Some("-") => Some(read("-")?),
            given => given.map(String::from),
        };
        let mut event_type = None;
        if let Some(id) = &self.from {
            let story = ledger.story(ledger.find_one(id)?)?;
            ensure!(
                story.summary.kind == Kind::Webhook,
                "{id} did not come from a webhook, so --from cannot use it"
            );
            body = Some(story.payload.to_string());
            event_type = Some(story.summary.event_type);
        }
        ensure!(body.as_ref().is_none_or(|body| !body.trim().is_empty()), "--payload is empty");
        let limit = route.max_body_bytes;
        ensure!(
            body.as_ref().is_none_or(|body| body.len() <= limit),
            "the payload is over the route's max_body_bytes ({limit})"
        );
        let event_type = self.event.as_deref().or(event_type.as_deref());
        ensure!(
            event_type.is_none_or(|it| !it.contains(char::is_control)),
            "--event holds a control character"
        );
        let mut headers = self.header.clone();
        headers.extend(self.escalate.then(|| (TEST_HEADER.into(), ESCALATE.into())));
        Trial::new(&route, body.as_deref(), event_type, &headers, ledger.reader.as_deref())
            .context("--payload takes JSON, @FILE, or - for standard input")
    }
}

/// Posts the event to the gateway, signed as the route's sender would sign it.
pub async fn post(
    served: &Served,
    Trial { route, body, credentials, .. }: &Trial,
) -> Result<(StatusCode, String)> {
    let url = served.local_url(route);
    let wait = if let Mode::Direct { wait, .. } = route.mode { wait } else { Duration::ZERO };
    let script_time = route.script.as_ref().map_or(Duration::ZERO, |script| 2 * script.time_limit);
    let query =
        if credentials.query.is_empty() { String::new() } else { format!("?{}", credentials.query_string()) };
    let mut request = Clients::default().get(&ProxySettings::direct(&url))?.post(format!("{url}{query}"));
    for (name, value) in credentials.headers.iter() {
        request = request.header(name, value.as_bytes());
    }
    let unreached = |error| anyhow!("cannot reach the gateway at {url}: {}", net::describe(error));
    let response =
        request.timeout(TIMEOUT + wait + script_time).body(body.clone()).send().await.map_err(unreached)?;
    Ok((response.status(), response.text().await.map_err(unreached)?))
}
