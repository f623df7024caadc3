//! Prepares a webhook's event for the ledger: parse, filter, script, template, targets.

use std::pin::pin;
use std::sync::Arc;

use super::body::{self, ParsedBody, is_slack};
use super::parse_budget::{ParseBudget, reserve_parse_budget};
use super::prepared::{Prepared, Rendered, store};
use super::turns::{EventTurns, Turn};
use super::{Rejection, RejectionKind, RendererDeps, RouteInput, dead_letter, trigger};
use crate::ingress::{Progress, Verdict, VerifiedEvent};
use crate::model::alert::AlertEvent;
use crate::model::event::payload::Payload;
use crate::model::event::{Kind, Origin, Work};
use crate::model::random::fresh_id_at;
use crate::model::route::Content;
use crate::model::route::routing::TEST_HEADER;

/// What an event holds while it is rendered.
struct Guards {
    parse_budget: ParseBudget,
    /// It is held until the event is committed, so that a retry of the event finds it stored.
    script_turn: Option<Turn<Origin>>,
}

pub(super) async fn receive(deps: &RendererDeps, turns: &EventTurns, request: VerifiedEvent) -> Verdict {
    let route = request.route.clone();
    let prepared = turns.in_order(&route, pin!(prepare(deps, turns, request))).await;
    match prepared {
        Ok(prepared) => store(deps, prepared).await,
        Err(verdict) => verdict,
    }
}

/// The error is the answer to a request that has nothing to render.
async fn prepare(
    deps: &RendererDeps,
    turns: &EventTurns,
    request: VerifiedEvent,
) -> Result<Prepared, Verdict> {
    let VerifiedEvent { route, headers, verified } = request;
    let scheme = verified.scheme.clone();
    let scheme = scheme.as_deref();
    let parse_budget = reserve_parse_budget(&route, verified.body.len()).await;
    let scrubber = deps.routes.scrubber();
    let ParsedBody { payload: Payload { value, json }, fault } =
        body::read(&route, &headers, verified, &scrubber);
    if is_slack(scheme)
        && value["type"] == "url_verification"
        && let Some(challenge) = value["challenge"].as_str()
    {
        tracing::info!(route = %route.name, "Answered Slack's check of the URL");
        return Err(Verdict::Challenge(challenge.into()));
    }

    let event_type = scrubber.text(&route.event_type(scheme, &headers, &value)).into_owned();
    let delivery_id = match route.delivery_id(scheme, &headers, &value) {
        Some(id) => scrubber.text(&id).into_owned(),
        None => fresh_id_at(deps.clock.now()),
    };
    let origin = Origin {
        kind: Kind::Webhook,
        profile: route.profile.clone(),
        route: route.name.clone(),
        delivery_id,
    };
    let mut guards = Guards { parse_budget, script_turn: turns.for_script(&route, &origin) };
    if route.expect_every.is_some() && headers.get(TEST_HEADER).is_none() {
        deps.sink.note_seen(&route).await;
    }
    let mut input = RouteInput { route, headers: headers.into(), event_type, payload: value.into() };
    if let Some(fault) = fault {
        drop(guards);
        return Err(dead_letter::keep_unparsed(deps, input, origin, json, fault).await);
    }

    let rendered = render(deps, &mut input, &origin, &json, &mut guards).await;
    let resolution = match &rendered {
        Err(_) => resolution_in(deps, &mut input, &json, &mut guards).await,
        Ok(_) => None,
    };
    let scripted = input.route.script.is_some().then(|| input.payload.to_string());
    // The parsed payload is large, and is not needed while the event waits for its commit.
    input.payload = Arc::default();
    drop(guards.parse_budget);
    let rendered = match rendered {
        Ok(rendered) => rendered,
        Err(rejection) => rejected(deps, &input, &json, rejection, resolution).await,
    };
    Ok(Prepared { input, origin, json, rendered, scripted, script_turn: guards.script_turn })
}

async fn rejected(
    deps: &RendererDeps,
    input: &RouteInput,
    json: &str,
    rejection: Rejection,
    resolution: Option<Box<AlertEvent>>,
) -> Rendered {
    let progress = match rejection.how {
        RejectionKind::Ignored => {
            return Rendered::Ignored { by: rejection.by, reason: rejection.reason, resolution };
        }
        RejectionKind::Failed => Progress::Failed(rejection.by),
        RejectionKind::Busy => Progress::Busy,
    };
    let copy = dead_letter::copy_of_unjudged(deps, input, json, &rejection).await.into();
    Rendered::Dead { reason: rejection.reason, progress, copy, alert: resolution }
}

/// A resolve ends its alert even if the route does not post it. Otherwise the alert would go on escalating.
async fn resolution_in(
    deps: &RendererDeps,
    input: &mut RouteInput,
    json: &str,
    guards: &mut Guards,
) -> Option<Box<AlertEvent>> {
    if !input.route.tracks_alerts() {
        return None;
    }
    // The route's script has failed or has ignored the event, so the event is judged as it came.
    if input.payload.is_null() {
        guards.parse_budget = None;
        guards.parse_budget = reserve_parse_budget(&input.route, json.len()).await;
        input.payload = Arc::new(serde_json::from_str(json).ok()?);
    }
    let routing = deps.checks().routing(input).await;
    let route = &input.route;
    let event =
        deps.with_directory(&route.profile, |it| route.alert_event(&routing, None, input.scope(), it));
    event.filter(|event| event.is_resolved).map(Box::new)
}

async fn render(
    deps: &RendererDeps,
    input: &mut RouteInput,
    origin: &Origin,
    json: &str,
    guards: &mut Guards,
) -> Result<Rendered, Rejection> {
    let checks = deps.checks();
    checks.filter(input).await?;
    if let Some(script) = &input.route.script {
        // A script may hang, so its events wait as text, and leave the parse budget to other routes.
        input.payload = Arc::default();
        guards.parse_budget = None;
        if let Some(turn) = &guards.script_turn {
            turn.wait().await;
        }
        // A script may have side effects, which a sender's retry must not repeat.
        if deps.sink.is_counted_as_duplicate(origin.clone()).await {
            return Ok(Rendered::Duplicate);
        }
        let output = checks.output_of(&input.route, script, json).await?;
        guards.parse_budget = reserve_parse_budget(&input.route, json.len() + output.len()).await;
        input.payload = checks.scripted(&output, json)?;
    }
    let draft = checks.draft(input).await?;
    if let Some(job) = input.route.cron_job() {
        let run = trigger::job_run(&deps.profiles, input, job, draft).await?;
        return Ok(Rendered::Work { fanout: Box::new(run.into()), alert: None });
    }
    let routing = checks.routing(input).await;
    checks.require_rule(&routing)?;
    let route = &input.route;
    let scope = input.scope();
    let for_fallback = route.fallback.is_some().then(|| draft.clone());
    let (alert, fanout) = deps.with_directory(&route.profile, |directory| {
        let message = route.is_direct().then_some(&draft.message);
        let alert = route.alert_event(&routing, message, scope, directory).map(Box::new);
        (alert, route.fan_out_routed(Content::Draft(draft, 1), &routing, scope, directory))
    });
    Ok(match fanout {
        Ok(fanout) => {
            let mut fanout = route.grouped(fanout, scope);
            // A real alert must not end with the line that marks a test.
            if let (Work::Join { key, .. }, Some(_)) = (&mut fanout.own, routing.test) {
                key.push_str("\n(test)");
            }
            Rendered::Work { fanout: fanout.into(), alert }
        }
        Err(error) => {
            let copy =
                for_fallback.and_then(|draft| dead_letter::copy_of_unrouted(deps, input, draft, &error));
            Rendered::Dead {
                reason: error.to_string(),
                progress: Progress::NoTarget(error),
                copy: copy.into(),
                alert,
            }
        }
    })
}
