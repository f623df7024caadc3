//! `hermes gateway status`, which asks the running gateway how it is doing and prints the answer.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use hermes_actors::metrics::{ActorSnapshot, Latency};
use hermes_actors::model::text::one_line;
use hermes_actors::model::time::duration_between;
use hermes_actors::model::time::rounded;
use serde_json::json;

use super::{output, probed_status};
use crate::admin::problems::GatewayProblem;
use crate::admin::status::{PlatformState, Status};
use crate::home::Home;
use crate::reports::{Backlog, ClusterReport, NodeReport, NodeRole, StuckChat};

const WATCH_INTERVAL: Duration = Duration::from_secs(2);
const REASON_CHARS: usize = 200;
const PROBLEM_CHARS: usize = 600;

#[derive(Args)]
#[group(skip)]
pub struct StatusArgs {
    /// Print the status again every 2 seconds, until Ctrl-C
    #[arg(short, long)]
    watch: bool,
    /// Print the status as JSON. With --watch, each status is one line
    #[arg(long)]
    json: bool,
    /// Scripts written for Python Hermes pass this flag. The status is always complete, so it does nothing.
    #[arg(long = "deep", hide = true)]
    _deep: bool,
    /// Like `--deep`, this flag is accepted and does nothing.
    #[arg(short = 'l', long = "full", hide = true)]
    _full: bool,
}

/// Fails if the gateway is not running, or cannot take events.
pub async fn run(home: &Home, options: &StatusArgs) -> Result<()> {
    loop {
        let status = probed_status(home).await;
        if options.watch && !options.json && io::stdout().is_terminal() {
            output::clear_screen();
        }
        match &status {
            Ok(status) if options.json => say!("{}", output::json(status)?),
            Ok(status) => print(home, status),
            Err(error) if options.json => say!("{}", output::json(&json!({"error": error.to_string()}))?),
            Err(error) if options.watch => say!("{error}"),
            Err(_) => {}
        }
        if !options.watch || output::is_stdout_closed() {
            if let Some(why) = status?.not_ready {
                bail!("senders get 503: {why}");
            }
            return Ok(());
        }
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}

fn print(home: &Home, status: &Status) {
    let Status { version, pid, not_ready, .. } = status;
    let readiness = match (not_ready, status.problems.len()) {
        (Some(why), _) => format!("NOT READY: {why}"),
        (None, 0) => "ready".into(),
        (None, problems) => format!("ready, but has {problems} problem(s)"),
    };
    say!(
        "hermes {version} is running (pid {pid}, up {}), and {readiness}\n",
        rounded(duration_between(status.started_at, status.now))
    );
    for GatewayProblem { level, message, fix, .. } in &status.problems {
        say!("{level:?}: {}\n  Fix: {}\n", one_line(message, PROBLEM_CHARS), one_line(fix, PROBLEM_CHARS));
    }
    if let Some(cluster) = &status.cluster {
        print_nodes(cluster, status);
    }
    let heading =
        ["ACTOR", "MESSAGES", "DEPTH", "IN MAILBOX (MEAN, P99)", "IN HANDLER (MEAN, P99)", "RESTARTS"];
    output::table(heading, status.actors.iter().map(actor_row));
    say!();
    print_platforms(status);
    print_backlog(home, status);
    status.mutes.iter().for_each(|mute| say!("Mute:         {}", super::alerts::describe_mute(mute)));
    print_counts(status);
}

fn print_nodes(cluster: &ClusterReport, status: &Status) {
    let row = |node: &NodeReport| {
        let name = if node.is_this_node { format!("{} (this one)", node.name) } else { node.name.clone() };
        let up = if node.role == NodeRole::Lost {
            "-".into()
        } else {
            rounded(duration_between(node.started_at, status.now))
        };
        [name, format!("{:?}", node.role).to_lowercase(), node.description.version.clone(), up]
    };
    output::table(["NODE", "ROLE", "VERSION", "UP"], cluster.nodes.iter().map(row));
    if let events @ 1.. = cluster.unadmitted_events {
        say!("{events} event(s) are stored, and wait for the leader to queue them.");
    }
    say!();
}

fn print_platforms(status: &Status) {
    if status.platforms.is_empty() {
        say!("No bot is set up to hear replies.");
    } else {
        let row = |PlatformState { profile, platform, state, detail, .. }: &PlatformState| {
            [
                platform.clone(),
                profile.to_string(),
                format!("{state:?}").to_lowercase(),
                one_line(detail, REASON_CHARS),
            ]
        };
        output::table(["PLATFORM", "PROFILE", "STATE", "DETAIL"], status.platforms.iter().map(row));
    }
}

fn print_backlog(home: &Home, status: &Status) {
    let ledger = if status.node.is_some() { "PostgreSQL" } else { "ledger.db" };
    say!(
        "\nBacklog:      {}",
        status.backlog.as_ref().map_or(format!("unknown: {ledger} cannot be read"), backlog)
    );
    for StuckChat { target, event, waiting, failures, reason, .. } in &status.stuck_chats {
        say!(
            "  {target} holds {waiting}, behind {event} with {failures} failed attempt(s): {}",
            one_line(reason, REASON_CHARS)
        );
    }
    match status.dead_letters {
        Some(0) => say!("Dead letters: none"),
        Some(count) => say!("Dead letters: {count}. See: hermes{} deliveries list --state dead", home.flag()),
        None => {}
    }
}

fn print_counts(status: &Status) {
    say!("Model:        failed {} of {} runs since the start", status.runs_without_model, status.runs);
    for (profile, reason) in &status.failing_models {
        say!("  The last call of profile '{profile}' failed: {}", one_line(reason, REASON_CHARS));
    }
    let counts =
        ["written", "skipped", "failed"].map(|it| format!("{} {it}", status.mirrors.get(it).unwrap_or(&0)));
    say!("Mirrors:      {} since the start", counts.join(", "));
}

fn actor_row(it: &ActorSnapshot) -> [String; 6] {
    let times = |Latency { mean, p99 }: &Latency| match it.messages {
        0 => "-".into(),
        _ => format!("{:.2} ms, ≤{} ms", mean * 1e3, (p99 * 1e5).round() / 1e2),
    };
    [
        it.profile.as_ref().map_or(it.actor.clone(), |profile| format!("{} ({profile})", it.actor)),
        it.messages.to_string(),
        it.mailbox_depth.to_string(),
        times(&it.mailbox_seconds),
        times(&it.handler_seconds),
        it.restarts.to_string(),
    ]
}

fn backlog(&Backlog { runs, sends, mirrors, oldest_age_seconds }: &Backlog) -> String {
    let counts = format!("{runs} for the model, {sends} to send, {mirrors} to mirror");
    match Duration::try_from_secs_f64(oldest_age_seconds) {
        _ if runs + sends + mirrors == 0 => "none".into(),
        Ok(age) if runs + sends > 0 => format!("{counts}; the oldest has waited {}", rounded(age)),
        _ => counts,
    }
}
