//! A webhook's way from its body to the ledger: parse, filter, script, template, targets, commit.

use std::pin::pin;
use std::sync::Arc;

use super::body::{self, ParsedBody, is_slack};
use super::commit::{commit, unstored};
use super::dead_letter::{self, FallbackCopy};
use super::parse_budget::{ParseBudget, reserve_parse_budget};
use super::turns::{EventTurns, Ordered, Turn};
use super::{Rejection, RejectionKind, RendererDeps, RouteInput, trigger};
use crate::alerts::events::hold_outdated;
use crate::ingress::{Check, Progress, Verdict, VerifiedEvent};
use crate::model::alert::AlertEvent;
use crate::model::event::arrival::Submission;
use crate::model::event::payload::Payload;
use crate::model::event::{Kind, NewEvent, Origin, State, Work};
use crate::model::random::fresh_id_at;
use crate::model::route::routing::TEST_HEADER;
use crate::model::route::target::Fanout;
use crate::model::route::{Content, Route};
use crate::ports::Reception;

const OUTDATED: &str = "it took long to render, and a later event has changed its alert meanwhile";

/// What an event comes to.
enum Rendered {
    Duplicate,
    Work {
        fanout: Box<Fanout>,
        alert: Option<Box<AlertEvent>>,
    },
    Ignored {
        by: Check,
        reason: String,
        resolution: Option<Box<AlertEvent>>,
    },
    /// An alert changes all the same, so that its escalation still reaches someone, or ends.
    Dead {
        reason: String,
        progress: Progress,
        copy: Box<FallbackCopy>,
        alert: Option<Box<AlertEvent>>,
    },
}

/// What an event holds while it is rendered.
struct Guards {
    parse_budget: ParseBudget,
    /// It is held until the event is committed, so that a retry of the event finds it stored.
    script_turn: Option<Turn<Origin>>,
}

/// An event that is ready to be stored.
struct Prepared {
    input: RouteInput,
    origin: Origin,
    json: String,
    rendered: Rendered,
    /// The payload as the route's script changed it.
    scripted: Option<String>,
    script_turn: Option<Turn<Origin>>,
}

impl Ordered for Prepared {
    fn may_change_alert_or_thread(&self) -> bool {
        matches!(self.rendered, Rendered::Work { .. }) || self.alert().is_some()
    }

    fn alert(&self) -> Option<&AlertEvent> {
        match &self.rendered {
            Rendered::Duplicate => None,
            Rendered::Work { alert, .. }
            | Rendered::Ignored { resolution: alert, .. }
            | Rendered::Dead { alert, .. } => alert.as_deref(),
        }
    }

    fn mark_outdated(&mut self) {
        let Origin { route, delivery_id, .. } = &self.origin;
        tracing::warn!(%route, delivery_id, "An event is not posted, since {OUTDATED}. Make the route's script or template quicker");
        match &mut self.rendered {
            Rendered::Duplicate => {}
            Rendered::Work { fanout, alert } => {
                *alert = None;
                hold_outdated(fanout, OUTDATED);
            }
            Rendered::Ignored { resolution: alert, .. } | Rendered::Dead { alert, .. } => *alert = None,
        }
    }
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

/// Every event is stored: with its work, as ignored, or as a dead letter.
async fn store(deps: &RendererDeps, prepared: Prepared) -> Verdict {
    let Prepared { input, origin, json, rendered, scripted, script_turn: _held_until_committed } = prepared;
    let route = &input.route;
    let event = |origin, work| NewEvent {
        origin,
        event_type: input.event_type,
        payload: json,
        work,
        rate_limit: route.rate_limit,
    };
    match rendered {
        Rendered::Duplicate => Verdict::Duplicate { delivery_id: origin.delivery_id },
        Rendered::Work { fanout, alert } => {
            let Fanout { own, copies } = *fanout;
            let submission =
                Submission { event: event(origin, own), copies, scripted, is_unparsed: false, alert };
            commit(deps, Some(route), submission, None).await
        }
        Rendered::Ignored { by, reason, resolution } => {
            let ignored = event(origin, Work::End(State::Ignored, reason.clone()));
            let submission = Submission { alert: resolution, ..Submission::alone(ignored) };
            store_ignored(deps, route, submission, by, &reason).await
        }
        Rendered::Dead { reason, progress, copy, alert } => {
            let dead_letter = Submission::alone(event(origin, Work::End(State::Dead, reason)));
            let submission = Submission { copies: Vec::from_iter(*copy), alert, ..dead_letter };
            commit(deps, Some(route), submission, Some(progress)).await
        }
    }
}

/// The sender is told that the event was ignored even if it cannot be stored, unless it would have resolved an alert.
async fn store_ignored(
    deps: &RendererDeps,
    route: &Route,
    ignored: Submission,
    by: Check,
    reason: &str,
) -> Verdict {
    let delivery_id = ignored.event.origin.delivery_id.clone();
    let event_type = ignored.event.event_type.clone();
    let is_resolution = ignored.alert.is_some();
    let event = match deps.sink.store(Some(route), ignored).await {
        Ok((Reception::Stored(event), _)) => Some(tracing::field::display(event)),
        Err(_) if is_resolution => return unstored(deps),
        _ => None,
    };
    tracing::info!(event, route = %route.name, delivery_id, "Ignored: {reason}");
    Verdict::Ignored { event_type, by, delivery_id }
}
