//! The doctor's checks of one profile: its bots, its models, its tools, and where its routes mirror.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use hermes_actors::model::history::{ModelMessage, Role};
use hermes_actors::model::route::Route;
use hermes_actors::model::target::Recipient;
use hermes_actors::model::text::rounded;
use hermes_actors::ports::{Model, ModelError, ModelErrorKind, Request, ToolServer};
use tokio::time::{Instant, timeout};

use crate::app::profile::ProfilePlan;
use crate::config::home::Home;
use crate::config::routes::GITHUB_COMMENT;
use crate::finding::{Finding, Level};
use crate::inspect::preview::forecast;
use crate::inspect::{MirrorState, session_advice};
use crate::mcp::McpServer;
use crate::models::{Endpoint, Remote};
use crate::net::Clients;

const MODEL_PATIENCE: Duration = Duration::from_secs(30);

/// Each check's name and findings.
pub(super) async fn examine(
    profile: ProfilePlan,
    routes: &[Arc<Route>],
    gateway: &Home,
) -> Vec<(String, Vec<Finding>)> {
    let own = routes.iter().filter(|route| route.profile == profile.home.profile);
    let homes = |platform: &str| Ok(profile.platforms.get(platform).and_then(|setup| setup.home.clone()));
    let targets: Vec<_> = own
        .clone()
        .flat_map(|route| route.fixed_recipients(&homes).into_iter().map(move |to| (&**route, to)))
        .collect();
    let fallbacks = own.clone().filter_map(|route| Some(&route.fallback.as_ref()?.0));
    let used: Vec<_> = own.flat_map(|route| &route.targets).chain(fallbacks).collect();
    let (clients, mut checks) = (Arc::<Clients>::default(), Vec::new());
    for (name, setup) in profile.platforms {
        let mut used = used.iter().filter(|target| target.platform == name).peekable();
        // Its token is often there for another program.
        if name == GITHUB_COMMENT && used.peek().is_none() {
            continue;
        }
        let chats: BTreeSet<_> =
            used.filter_map(|it| it.chat.as_ref()?.constant()).map(String::from).chain(setup.home).collect();
        let findings = match (setup.open)(&clients) {
            Ok(adapter) => adapter.examine(&Vec::from_iter(chats)).await,
            Err(error) => vec![Finding { level: Level::Error, message: error.to_string(), fix: None }],
        };
        checks.push((format!("Bot: {name}"), findings));
    }
    let mut models = vec![model(profile.model, &clients).await];
    for fallback in profile.agent.fallbacks {
        let finding = model(Ok(fallback), &clients).await;
        models.push(Finding { message: format!("fallback {}", finding.message), ..finding });
    }
    checks.push(("Model".into(), models));
    let servers =
        profile.agent.servers.into_iter().map(|settings| tool_server(McpServer::new(settings, &clients)));
    checks.push(("MCP servers".into(), join_all(servers).await));
    checks.push((
        "Mirrors".into(),
        targets.iter().filter_map(|(route, to)| mirror(route, to, gateway)).collect(),
    ));
    checks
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

/// Starts it, and calls no tool.
async fn tool_server(server: McpServer) -> Finding {
    let name = server.name();
    match (server.tools().await, server.unknown_names().await) {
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
        (Err(why), _) => {
            Finding::new(Level::Error, format!("'{name}': {why}"), format!("Check mcp_servers.{name}"))
        }
    }
}

/// One short question, which costs a few tokens.
async fn model(endpoint: Result<Endpoint, String>, clients: &Clients) -> Finding {
    let model =
        endpoint.and_then(|endpoint| Remote::open(endpoint, clients).map_err(|error| error.to_string()));
    let model = match model {
        Ok(model) => model,
        Err(why_none) => {
            return Finding::new(
                Level::Warning,
                "there is none, so alerts go out as they came and questions get no answer",
                why_none,
            );
        }
    };
    let (question, began) =
        ([ModelMessage { role: Role::User, text: "Reply with the one word OK.".into() }], Instant::now());
    let silence = |_| Err(ModelError::passing(format!("no answer within {}", rounded(MODEL_PATIENCE))));
    match timeout(MODEL_PATIENCE, model.complete(&Request { messages: &question, ..Request::default() }))
        .await
        .unwrap_or_else(silence)
    {
        Ok(_) => Finding::ok(format!("{} answered in {}", model.name(), rounded(began.elapsed()))),
        Err(ModelError { kind, reason, .. }) => {
            let fix = match kind {
                ModelErrorKind::Lasting => {
                    "Check the model's key and credit, and its name in model.default. Then restart the gateway"
                }
                _ => "Check that its server is up, and model.base_url",
            };
            Finding::new(Level::Error, format!("{} does not answer: {reason}", model.name()), fix)
        }
    }
}
