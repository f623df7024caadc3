//! The doctor's checks of one profile: its bots, its people, its models, its tools, and where its routes mirror.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;
use hermes_actors::model::agent::tool::ToolSpec;
use hermes_actors::model::oncall::Roster;
use hermes_actors::model::route::Route;
use hermes_actors::model::route::routing;
use hermes_actors::model::route::target::{Recipient, Target};
use hermes_actors::ports::ToolServer;
use hermes_actors::runner::chat_tools;

use super::model;
use super::people::{self, PagingBot};
use crate::app::profile::ProfilePlan;
use crate::config::routes::GITHUB_COMMENT;
use crate::finding::{Finding, Level};
use crate::home::Home;
use crate::inspect::preview::forecast;
use crate::inspect::{MirrorState, session_advice};
use crate::mcp::McpServer;
use crate::net::Clients;
use crate::platforms::{Adapter, CheckedChat};

/// Runs the profile's checks, and returns the name and the findings of each.
pub(super) async fn examine(
    profile: ProfilePlan,
    routes: &[Arc<Route>],
    roster: &Roster,
    gateway: &Home,
) -> Vec<(String, Vec<Finding>)> {
    let own = routes.iter().filter(|route| route.profile == profile.home.profile);
    let homes = |platform: &str| Ok(profile.platforms.get(platform).and_then(|setup| setup.home.clone()));
    let targets: Vec<_> = own
        .clone()
        .flat_map(|route| route.fixed_recipients(&homes).into_iter().map(move |to| (&**route, to)))
        .collect();
    let fallbacks = own.clone().filter_map(|route| Some(&route.fallback.as_ref()?.0));
    let used: Vec<_> = own
        .clone()
        .flat_map(|route| route.targets.iter().chain(paged_chats(route)))
        .chain(fallbacks)
        .collect();
    let clients = Arc::<Clients>::default();
    let mut checks = Vec::new();
    let mut on_call = Vec::new();
    for (name, setup) in profile.platforms {
        let mut used = used.iter().filter(|target| target.platform == name).peekable();
        // GitHub is checked only if a route uses it, since its token is often set for some other program.
        if name == GITHUB_COMMENT && used.peek().is_none() {
            continue;
        }
        let mut destinations = destinations(used.copied(), setup.home);
        destinations.retain(|to| !people::is_unopened_private_chat(name, &to.chat));
        let findings = match (setup.open)(&clients) {
            Ok(adapter) => {
                let paging = PagingBot {
                    home: &profile.home,
                    platform: name,
                    adapter: &*adapter,
                    access: &setup.access,
                };
                on_call.extend(paging.examine(roster).await);
                bot(&*adapter, &destinations).await
            }
            Err(error) => vec![Finding { level: Level::Error, message: error.to_string(), fix: None }],
        };
        checks.push((format!("Bot: {name}"), findings));
    }
    on_call.extend(own.filter_map(|route| people::missing_ack_link(route, roster)));
    checks.push(("On call".into(), on_call));
    let servers: Vec<_> = profile.agent.servers.into_iter().map(|it| McpServer::new(it, &clients)).collect();
    let mut server_findings = Vec::new();
    let mut tools = chat_tools();
    for (finding, server_tools) in join_all(servers.iter().map(tool_server)).await {
        server_findings.push(finding);
        tools.extend(server_tools);
    }
    let mut models = model::examine(profile.model, &tools, &clients).await;
    for fallback in profile.agent.fallbacks {
        let findings = model::examine(Ok(fallback), &tools, &clients).await;
        models.extend(
            findings.into_iter().map(|it| Finding { message: format!("fallback {}", it.message), ..it }),
        );
    }
    checks.push(("Model".into(), models));
    checks.push(("MCP servers".into(), server_findings));
    checks.push((
        "Mirrors".into(),
        targets.iter().filter_map(|(route, to)| mirror(route, to, gateway)).collect(),
    ));
    checks
}

/// Returns the chats that the steps of the route's escalation name.
fn paged_chats(route: &Route) -> impl Iterator<Item = &Target> {
    route.alerting.steps.iter().flat_map(|step| &step.to).filter_map(|to| match to {
        routing::Destination::Chat(target) => Some(target),
        routing::Destination::Responder { .. } => None,
    })
}

/// Returns the chats to check: the home channel, and every target whose chat does not depend on a payload.
fn destinations<'t>(
    targets: impl Iterator<Item = &'t Target>,
    home: Option<String>,
) -> BTreeSet<CheckedChat> {
    let destination = |target: &Target| {
        let chat = match &target.chat {
            Some(chat) => chat.constant()?.into(),
            None => home.clone()?,
        };
        Some(CheckedChat { chat, has_thread: target.thread.is_some() })
    };
    let mut all: BTreeSet<_> = targets.filter_map(destination).collect();
    let unused_home = home.filter(|home| all.iter().all(|it| it.chat != *home));
    all.extend(unused_home.map(|chat| CheckedChat { chat, has_thread: false }));
    all
}

async fn bot(adapter: &dyn Adapter, destinations: &BTreeSet<CheckedChat>) -> Vec<Finding> {
    let chats: BTreeSet<_> = destinations.iter().map(|it| it.chat.clone()).collect();
    let mut findings = adapter.examine(&Vec::from_iter(chats)).await;
    findings.extend(
        join_all(destinations.iter().map(|it| adapter.examine_destination(it))).await.into_iter().flatten(),
    );
    findings
}

fn mirror(route: &Route, Recipient { place, mirror, .. }: &Recipient, gateway: &Home) -> Option<Finding> {
    let name = &route.name;
    match forecast(*mirror, place, gateway).outcome {
        MirrorState::Written => Some(Finding::ok(format!("route '{name}' is mirrored in {place}"))),
        MirrorState::Skipped => {
            let message = format!(
                "route '{name}' mirrors into {place}, which has no session, so its mirrors are skipped"
            );
            Some(Finding::new(Level::Warning, message, session_advice(place)))
        }
        _ => None,
    }
}

/// Starts an MCP server, and returns a finding about it and its tools. No tool is called.
async fn tool_server(server: &McpServer) -> (Finding, Vec<ToolSpec>) {
    let name = server.name();
    let tools = server.tools().await;
    let finding = match (&tools, server.unknown_names().await) {
        (Ok(_), Ok(unknown)) if !unknown.is_empty() => {
            let message = format!("'{name}' has no tool {}", unknown.join(", "));
            Finding::new(Level::Warning, message, format!("Check the names under mcp_servers.{name}.tools"))
        }
        (Ok(tools), _) => {
            let listed = tools
                .iter()
                .map(|tool| format!("{}{}", tool.name, if tool.is_safe { " (safe)" } else { "" }));
            Finding::ok(format!(
                "'{name}' has {} tool(s): {}",
                tools.len(),
                listed.collect::<Vec<_>>().join(", ")
            ))
        }
        (Err(why), _) => Finding::new(
            Level::Error,
            format!("'{name}': {why}"),
            format!("Check mcp_servers.{name}. If it names a command, see that this is installed"),
        ),
    };
    (finding, tools.map(|tools| tools.to_vec()).unwrap_or_default())
}
