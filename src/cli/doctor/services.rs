//! The doctor's checks of one profile: its bots, its model, and where its routes mirror.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use hermes_actors::model::history::{ModelMessage, Role};
use hermes_actors::model::place::Place;
use hermes_actors::model::route::Route;
use hermes_actors::model::template::Scope;
use hermes_actors::model::text::rounded;
use hermes_actors::ports::{Model, ModelError, ModelErrorKind};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use crate::app::profile::ProfilePlan;
use crate::config::home::Home;
use crate::finding::{Finding, Level};
use crate::inspect::preview::forecast;
use crate::inspect::{MirrorState, session_advice};
use crate::models::{ChatCompletions, Endpoint};
use crate::net::Clients;

const MODEL_PATIENCE: Duration = Duration::from_secs(30);

/// Each check's name and findings.
pub(super) async fn examine(
    profile: ProfilePlan,
    routes: &[Arc<Route>],
    gateway: &Home,
) -> Vec<(String, Vec<Finding>)> {
    let own = routes.iter().filter(|route| route.profile == profile.home.profile);
    let targets: Vec<_> = own.filter_map(|route| Some((&**route, fixed_place(route, &profile)?))).collect();
    let (clients, mut checks) = (Clients::default(), Vec::new());
    for (name, setup) in profile.platforms {
        let of_routes = targets.iter().map(|(_, place)| &place.chat).filter(|chat| chat.platform == name);
        let chats: BTreeSet<_> = of_routes.map(|chat| chat.id.clone()).chain(setup.home).collect();
        let findings = match (setup.open)(&clients) {
            Ok(adapter) => adapter.examine(&Vec::from_iter(chats)).await,
            Err(error) => vec![Finding { level: Level::Error, message: error.to_string(), fix: None }],
        };
        checks.push((format!("Bot: {name}"), findings));
    }
    checks.push(("Model".into(), vec![model(profile.model, &clients).await]));
    checks.push((
        "Mirrors".into(),
        targets.iter().filter_map(|(route, place)| mirror(route, place, gateway)).collect(),
    ));
    checks
}

/// `None` if it depends on the payload.
fn fixed_place(route: &Route, profile: &ProfilePlan) -> Option<Place> {
    let home = profile.platforms.get(&*route.target.platform)?.home.as_deref();
    let scope = Scope { route: &route.name, event_type: "", payload: &Value::Null };
    route.place(scope, home).ok().filter(|_| !route.target.reads_payload())
}

fn mirror(route: &Route, place: &Place, gateway: &Home) -> Option<Finding> {
    let name = &route.name;
    match forecast(route.mirror, place, gateway).outcome {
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

/// One short question, which costs a few tokens.
async fn model(endpoint: Result<Endpoint, String>, clients: &Clients) -> Finding {
    let model = endpoint.and_then(|endpoint| {
        let client = clients.get(&endpoint.path).map_err(|error| error.to_string())?;
        Ok(ChatCompletions { endpoint, client })
    });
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
    match timeout(MODEL_PATIENCE, model.complete(&question)).await.unwrap_or_else(silence) {
        Ok(_) => Finding::ok(format!("{} answered in {}", model.name(), rounded(began.elapsed()))),
        Err(ModelError { kind, reason }) => {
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
