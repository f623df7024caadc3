//! What status, the doctor and the metrics say about a cluster.

use std::time::Duration;

use hermes_actors::model::time::{duration_between, rounded};
use jiff::Timestamp;

use super::caller::Caller;
use super::problems::GatewayProblem;
use super::relay::{self, RelayedRequest};
use super::status::Status;
use crate::app::cluster::ClusterNode;
use crate::finding::Level;
use crate::reports::{ClusterReport, NodeReport, NodeRole};

/// Between two leaders there is a moment with none, which is not worth a report.
const LEADERLESS_SECONDS_REPORTED: u64 = 2;
/// Commands, and the signatures of outgoing requests, go by the machine's own clock.
const SKEW_SECONDS_REPORTED: u64 = 30;
const LEADER_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) async fn report(node: &ClusterNode) -> Option<ClusterReport> {
    let postgres = node.postgres.clone();
    if postgres.why_unreachable().is_some() {
        return None;
    }
    actix_web::web::block(move || postgres.cluster_report()).await.ok()?.ok()?
}

pub(super) fn problems(report: &ClusterReport, now: Timestamp) -> Vec<GatewayProblem> {
    let mut problems = Vec::new();
    if let Some(seconds @ LEADERLESS_SECONDS_REPORTED..) = report.leaderless_seconds {
        problems.push(GatewayProblem {
            kind: "no_leader".into(),
            subject: None,
            level: Level::Error,
            message: format!(
                "no node has led for {}, so events are stored and nothing is sent",
                rounded(Duration::from_secs(seconds))
            ),
            fix: "Read the nodes' logs, which say why none can lead".into(),
        });
    }
    problems.extend(report.nodes.iter().flat_map(|node| problems_of(report, node, now)));
    problems
}

fn problems_of(report: &ClusterReport, node: &NodeReport, now: Timestamp) -> Vec<GatewayProblem> {
    let name = &node.name;
    let problem = |kind: &str, message: String, fix: &str| GatewayProblem {
        kind: kind.into(),
        subject: Some(name.clone()),
        level: Level::Warning,
        message,
        fix: fix.into(),
    };
    if node.role == NodeRole::Lost {
        let message =
            format!("node {name} has sent no heartbeat for {}", rounded(duration_between(node.seen_at, now)));
        return vec![problem(
            "node_lost",
            message,
            "Start it again. If it is gone for good, this warning ends after an hour",
        )];
    }
    let mut problems = Vec::new();
    let is_unserved =
        |profile: &&String| report.leader().is_some_and(|it| !it.description.profiles.contains(profile));
    for profile in node.description.profiles.iter().filter(is_unserved) {
        let message = format!(
            "node {name} accepts events for profile '{profile}', which the leader does not serve, so they wait"
        );
        let fix = "Give every node the profile's settings, and restart the leader";
        problems.push(GatewayProblem {
            level: Level::Error,
            subject: Some(profile.clone()),
            ..problem("profile_unserved", message, fix)
        });
    }
    let differences = report.differences(node);
    if !differences.is_empty() {
        let message = format!("node {name} has other settings than the leader: {}", differences.join(", "));
        let fix = "Compare hermes config show on both, and their secrets. Give them the same files and the same release, and restart the one that was wrong";
        problems.push(problem("settings_differ", message, fix));
    }
    let ahead = node.description.clock_ahead_seconds;
    if ahead.unsigned_abs() >= SKEW_SECONDS_REPORTED {
        let direction = if ahead > 0 { "ahead of" } else { "behind" };
        let message = format!(
            "the clock of node {name} is {} {direction} the database's",
            rounded(Duration::from_secs(ahead.unsigned_abs()))
        );
        problems.push(problem("clock_skew", message, "Set both machines' clocks, such as with chrony"));
    }
    problems
}

/// Adds to a follower's status what only the leader knows: its bots, its models, its actors and its problems.
pub(super) async fn add_leaders_status(node: &ClusterNode, status: &mut Status) {
    let leader =
        status.cluster.as_ref().and_then(ClusterReport::leader).filter(|leader| !leader.is_this_node);
    let Some(name) = leader.map(|leader| leader.name.clone()) else { return };
    let request = RelayedRequest { path: "/api/status".into(), body: None, caller: Caller::OPERATOR };
    let response = relay::call(node, &request, LEADER_TIMEOUT, LEADER_TIMEOUT).await;
    let Some(leaders) = response.ok().and_then(|it| serde_json::from_value::<Status>(it.body).ok()) else {
        status.problems.push(GatewayProblem {
            kind: "leader_silent".into(),
            message: format!(
                "the leader, node {name}, does not answer, so the state of the bots and models is not known"
            ),
            subject: Some(name),
            level: Level::Warning,
            fix: "If it has died, another node takes over once its lease lapses. Otherwise read its log"
                .into(),
        });
        return;
    };
    status.platforms = leaders.platforms;
    status.failing_models = leaders.failing_models;
    status.mirrors = leaders.mirrors;
    status.runs = leaders.runs;
    status.runs_without_model = leaders.runs_without_model;
    status.last_hour = leaders.last_hour;
    let is_frontend = |actor: &str| ["WebhookIngress", "RouteRenderer", "Arrivals"].contains(&actor);
    status.actors.retain(|it| is_frontend(&it.actor));
    status.actors.extend(leaders.actors.into_iter().filter(|it| !is_frontend(&it.actor)));
    for problem in leaders.problems {
        if !status.problems.iter().any(|own| own.kind == problem.kind && own.subject == problem.subject) {
            status
                .problems
                .push(GatewayProblem { message: format!("on the leader, {}", problem.message), ..problem });
        }
    }
    status.problems.sort_by_key(|problem| problem.level != Level::Error);
}
