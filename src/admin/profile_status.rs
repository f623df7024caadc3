//! Cuts the status down to what a token of one profile may see.
//!
//! What harms every profile stays, and so do counts of the whole gateway. No name or text of another profile does.

use std::sync::Arc;
use std::time::Duration;

use hermes_actors::model::event::State;
use hermes_actors::model::names::ProfileName;
use hermes_actors::model::route::Route;

use super::AdminApi;
use super::problems::{CONFIG_REJECTED, GatewayProblem};
use super::status::Status;
use crate::reports::EventFilter;

pub(super) async fn narrow(
    api: &AdminApi,
    status: &mut Status,
    profile: &ProfileName,
    routes: &[Arc<Route>],
) {
    status.profiles.retain(|it| it == profile);
    status.platforms.retain(|it| it.profile == *profile);
    status.actors.retain(|it| it.profile.as_ref().is_none_or(|it| it.as_str() == profile.as_str()));
    status.stuck_chats.retain(|it| it.profile == profile.as_str());
    status.mutes.retain(|it| it.profile == *profile);
    status.failing_models.retain(|it, _| it == profile);
    status.settings_digests.retain(|it, _| it == profile);

    for node in status.cluster.iter_mut().flat_map(|cluster| &mut cluster.nodes) {
        node.description.profiles.retain(|it| it == profile.as_str());
        node.description.settings_digests.clear();
    }
    status.problems.retain(|problem| concerns(problem, profile, routes));
    // These messages may name other profiles.
    for problem in &mut status.problems {
        match (problem.kind.as_str(), &problem.subject) {
            (CONFIG_REJECTED, _) => problem.message = "a saved file was rejected, in whole or in part".into(),
            ("settings_differ", Some(node)) => {
                problem.message = format!("node {node} has other settings than the leader");
            }
            _ => {}
        }
    }

    let dead =
        EventFilter { profile: Some(profile.clone()), state: Some(State::Dead), ..EventFilter::default() };
    if status.dead_letters.is_some_and(|count| count > 0) {
        let counted = api.read(move |ledger| ledger.count(&dead, Duration::MAX)).await;
        status.dead_letters = counted.ok().map(|count| count.events);
    }
}

/// The kind says what the subject is the name of. A kind that is not listed may name other profiles, so it is hidden.
fn concerns(problem: &GatewayProblem, profile: &ProfileName, routes: &[Arc<Route>]) -> bool {
    let Some(subject) = &problem.subject else { return true };
    match problem.kind.as_str() {
        "backlog_full" | "bad_signatures" | "route_silent" => {
            routes.iter().any(|route| route.profile == *profile && route.name == *subject)
        }
        "profile_unserved" | "stranded" | "tools_lost" => subject == profile.as_str(),
        "clock_skew" | "leader_silent" | "node_lost" | "settings_differ" | "task_restarted" => true,
        _ => false,
    }
}
