//! What stands between an event and its message: the route's events, filters, script and template.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::Value;

use crate::ingress::Check;
use crate::model::event::{Message, State};
use crate::model::filter::{Subject, listed_in};
use crate::model::request::Headers;
use crate::model::route::Route;
use crate::model::script::apply_output;
use crate::model::template::Scope;
use crate::model::text::one_line;
use crate::pipeline::Pipeline;

const REASON_CHARS: usize = 500;

/// Why an event goes no further.
pub(super) struct Stop {
    pub by: Check,
    /// Ignored if the check said no, and dead if it could not say.
    pub state: State,
    pub reason: String,
}

impl Stop {
    fn ignored(by: Check, reason: impl Into<String>) -> Self {
        Self { by, state: State::Ignored, reason: reason.into() }
    }

    fn failed(by: Check, reason: String) -> Self {
        Self { by, state: State::Dead, reason }
    }
}

pub(super) async fn filter(
    pipeline: &Pipeline,
    route: &Route,
    headers: &Headers,
    Scope { event_type, payload, .. }: Scope<'_>,
) -> Result<(), Stop> {
    if !route.takes(event_type) {
        let reason = format!("the route takes {}, and not '{event_type}'", route.events.join(", "));
        return Err(Stop::ignored(Check::Events, reason));
    }
    let lists = read_lists(pipeline, route).await;
    let scrubbed = |reason: String| pipeline.scrubber().text(&reason).into_owned();
    match route.filter.objection(&Subject { event_type, headers, payload, lists: &lists }) {
        Ok(None) => Ok(()),
        Ok(Some(unmet)) => Err(Stop::ignored(Check::Filter, scrubbed(format!("the filter wants: {unmet}")))),
        Err(undecided) => Err(Stop::failed(Check::Filter, undecided.to_string())),
    }
}

async fn read_lists(pipeline: &Pipeline, route: &Route) -> HashMap<PathBuf, Vec<Value>> {
    let mut lists = HashMap::new();
    for path in route.filter.files() {
        let (host, owned) = (pipeline.host.clone(), path.to_owned());
        let read = tokio::task::spawn_blocking(move || host.read_list(&owned).map(|text| listed_in(&text)));
        match read.await.map_err(std::io::Error::other).flatten() {
            Ok(list) => drop(lists.insert(path.to_owned(), list)),
            Err(error) => {
                tracing::warn!(route = %route.name, "in_file {} counts as empty: {error}", path.display())
            }
        }
    }
    lists
}

/// The payload to go on with. `json` is the same payload as text.
pub(super) async fn run_script(
    pipeline: &Pipeline,
    route: &Route,
    payload: Value,
    json: &str,
) -> Result<Value, Stop> {
    let Some(script) = &route.script else { return Ok(payload) };
    let (ran, scrubber) = (pipeline.host.run_script(script, json).await, pipeline.scrubber());
    let output = ran.map_err(|why| {
        Stop::failed(
            Check::Script,
            format!("the script failed: {}", one_line(&scrubber.text(&why), REASON_CHARS)),
        )
    })?;
    let mut payload = apply_output(&output, payload).map_err(|why| Stop::ignored(Check::Script, why))?;
    scrubber.value(&mut payload);
    Ok(payload)
}

pub(super) fn draft(route: &Route, scope: Scope) -> Result<Message, Stop> {
    let draft =
        route.draft(scope).ok_or_else(|| Stop::ignored(Check::Template, "the template gave no text"))?;
    if let Some(failure) = draft.failure {
        let failure = one_line(&failure.to_string(), REASON_CHARS);
        tracing::warn!(route = %route.name, "The template failed, so the whole payload is used: {failure}");
    }
    Ok(draft.message)
}
