//! Sends a stored event again.

use std::sync::Arc;

use actix::{Context, Handler, Message as ActorMessage, ResponseFuture};
use serde_json::Value;

use super::{EventSink, LedgerSink, Rejection, RendererDeps, RouteInput, RouteRenderer, trigger};
use crate::alerts::events::outdated_replay;
use crate::ledger::Ledger;
use crate::ledger_steps::submissions;
use crate::model::alert::AlertEvent;
use crate::model::event::arrival::Submission;
use crate::model::event::dead_end::unparsed_body;
use crate::model::event::{Kind, Message, NewEvent, Outgoing, RunSpec, Stage, State, Work};
use crate::model::message::place::{Place, split_target};
use crate::model::names::EventId;
use crate::model::route::target::{Fanout, Target, TargetError};
use crate::model::route::{Content, Draft, Route};
use crate::ports::{StoreError, StoredEvent};

const UNPARSED: &str = "⚠️ This event could not be parsed, so this is its body as it came in.";

/// Sends an event again, to where its route points now. A person asks for this, so the route's `events` and
/// `filters` do not apply.
#[derive(ActorMessage)]
#[rtype(result = "Result<Replayed, ReplayError>")]
pub struct Replay {
    pub event: EventId,
    /// Render the event and run the model again, even if there is a finished message.
    pub rerun: bool,
}

/// A `Replay` that says who asks for it, and on what condition.
#[derive(ActorMessage)]
#[rtype(result = "Result<Replayed, ReplayError>")]
pub struct ReplayOrder {
    pub event: EventId,
    pub rerun: bool,
    /// The state in which the person saw the event. If someone else has acted on it since, nothing is done.
    pub if_state: Option<State>,
    /// The name for the event's timeline.
    pub by: Option<String>,
}

#[derive(Debug)]
pub enum Replayed {
    Sending(Place),
    Running,
}

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("it is no longer in the ledger")]
    Unknown,
    #[error("it is still in progress, and the gateway keeps trying by itself")]
    InProgress,
    #[error("there was nothing to say, so there is no message. Add --rerun to run it again")]
    Silent,
    #[error("its route '{0}' is gone, and it was never rendered")]
    RouteGone(String),
    #[error("its target is no longer on the route, and each one that is has a message of its own")]
    TargetGone,
    #[error("{0}")]
    Stopped(String),
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error(transparent)]
    Storage(#[from] StoreError),
}

impl Handler<Replay> for RouteRenderer {
    type Result = ResponseFuture<Result<Replayed, ReplayError>>;

    fn handle(&mut self, Replay { event, rerun }: Replay, context: &mut Context<Self>) -> Self::Result {
        self.handle(ReplayOrder { event, rerun, if_state: None, by: None }, context)
    }
}

impl Handler<ReplayOrder> for RouteRenderer {
    type Result = ResponseFuture<Result<Replayed, ReplayError>>;

    fn handle(&mut self, order: ReplayOrder, _: &mut Context<Self>) -> Self::Result {
        let deps = self.deps.clone();
        Box::pin(async move { replay(&deps, order).await })
    }
}

async fn replay(deps: &RendererDeps, order: ReplayOrder) -> Result<Replayed, ReplayError> {
    let ReplayOrder { event, rerun, if_state, by } = order;
    let LedgerSink { notices, profiles, .. } = sink_of(deps)?;
    let ledger = ledger_of(deps)?;
    let stored = ledger.transact(move |ledger| ledger.stored(event)).await?.ok_or(ReplayError::Unknown)?;
    require_state(if_state, stored.state)?;
    let origin = stored.origin.clone();
    let event_type = stored.event_type.clone();
    let ReplayWork { fanout: Fanout { own: work, copies }, alert } =
        work_again(deps, event, stored, rerun).await?;
    let again = NewEvent { origin, event_type, payload: String::new(), work, rate_limit: None };
    let submission = Submission { copies, alert, ..Submission::alone(again) };
    let notices = notices.clone();
    let profiles = profiles.clone();
    let reopened = ledger.transact(move |ledger| {
        // The event may have changed while its script ran.
        if let Some(Err(changed)) = ledger.state_of(event)?.map(|state| require_state(if_state, state)) {
            return Ok(Err(changed));
        }
        let outdated = outdated_replay(ledger, event, &submission)?;
        if let Some(Work::End(_, why)) = outdated.as_ref().map(|it| &it.event.work) {
            return Ok(Err(ReplayError::Stopped(format!("{why}. Drop it"))));
        }
        let submission = outdated.as_ref().unwrap_or(&submission);
        let tickets = submissions::store(ledger, &notices, &profiles, submission, |ledger, it| {
            ledger.reopen(event, &it.event.work)
        })?;
        if tickets.is_empty() {
            return Ok(Err(ReplayError::InProgress));
        }
        if let Some(name) = &by {
            ledger.note(event, Stage::Replayed, &format!("asked for by {name}"))?;
        }
        Ok(Ok(match &submission.event.work {
            Work::Send(outgoing) => Replayed::Sending(outgoing.place.clone()),
            _ => Replayed::Running,
        }))
    });
    reopened.await?
}

fn require_state(wanted: Option<State>, found: State) -> Result<(), ReplayError> {
    match wanted {
        Some(wanted) if wanted != found => {
            Err(ReplayError::Stopped(format!("it is {} now, and not {}", found.word(), wanted.word())))
        }
        _ => Ok(()),
    }
}

/// The work of a replay.
struct ReplayWork {
    fanout: Fanout,
    /// This is set only if the event has never reached its alert.
    alert: Option<Box<AlertEvent>>,
}

impl From<Fanout> for ReplayWork {
    fn from(fanout: Fanout) -> Self {
        Self { fanout, alert: None }
    }
}

async fn work_again(
    deps: &RendererDeps,
    event: EventId,
    mut stored: StoredEvent,
    rerun: bool,
) -> Result<ReplayWork, ReplayError> {
    if stored.state == State::Silent && !rerun {
        return Err(ReplayError::Silent);
    }
    // A picture has a copy of the run that wrote its text, which must not run again for it.
    if stored.last_message.as_ref().is_some_and(|it| it.message.manner.picture.is_some()) {
        stored.job = None;
    }
    // A job's brief goes to the job's own targets and not to a route's. A copy of it goes to that copy's one target.
    let mut has_brief = stored.last_message.is_some() && !rerun;
    if let (Some(RunSpec::Cron(run)), Some(label)) = (&mut stored.job, &stored.copy_for) {
        run.task.targets.retain(|target| target.platform == split_target(label).0);
        has_brief = true;
    }
    let origin = &stored.origin;
    let is_rendered_by_route = origin.kind == Kind::Webhook && !stored.is_follow_up;
    let route = deps.routes.get(&origin.profile, &origin.route).filter(|_| is_rendered_by_route);
    match route {
        Some(route) if !(route.cron_job().is_some() && has_brief) => {
            through_route(deps, event, stored, route, rerun).await
        }
        _ => {
            let run = stored.job.map(Work::Run);
            let send = stored.last_message.map(Work::Send);
            let work = if rerun { run.or(send) } else { send.or(run) };
            let nothing_kept = if stored.is_follow_up {
                ReplayError::Stopped("it was passed over. Reply to its alert with /investigate".into())
            } else {
                ReplayError::RouteGone(stored.origin.route)
            };
            work.map(|work| Fanout::from(work).into()).ok_or(nothing_kept)
        }
    }
}

async fn through_route(
    deps: &RendererDeps,
    event: EventId,
    stored: StoredEvent,
    route: Arc<Route>,
    rerun: bool,
) -> Result<ReplayWork, ReplayError> {
    let only = own_target(deps, event, &stored).await?;
    let StoredEvent { event_type, payload, job, last_message, is_unparsed, state, .. } = stored;
    let kept = kept_content(last_message, job, rerun);
    let value: Value =
        serde_json::from_str(&payload).map_err(|error| StoreError::permanent(error.to_string()))?;
    let mut input =
        RouteInput { route: route.clone(), headers: Arc::default(), event_type, payload: value.into() };
    if is_unparsed {
        return Ok(replay_unparsed(deps, &input, only).await?.into());
    }
    // A script may have side effects, so it runs again only if its output is needed.
    let needs_payload =
        kept.is_none() || route.is_routed() || route.targets.iter().any(Target::reads_payload);
    if route.script.is_some() && needs_payload {
        deps.checks().run_script(&mut input, &payload).await.map_err(rejected)?;
        let scripted = input.payload.to_string();
        ledger_of(deps)?.transact(move |ledger| ledger.keep_scripted(event, &scripted)).await?;
    }
    if let Some(job) = route.cron_job() {
        let draft = deps.checks().draft(&input).await.map_err(rejected)?;
        let run = trigger::job_run(&deps.profiles, &input, job, draft).await.map_err(rejected)?;
        return Ok(Fanout::from(run).into());
    }
    let content = match kept {
        Some(content) => content,
        None => {
            let draft = deps.checks().draft(&input).await.map_err(rejected)?;
            if state == State::Dead && only.is_none() && route.script.is_some() && route.tracks_alerts() {
                return replay_with_alert(deps, &input, draft).await;
            }
            Content::Draft(draft, 1)
        }
    };
    Ok(fan_out(deps, &input, content, only).await?.into())
}

/// An event whose script had failed begins or changes its alert only now.
async fn replay_with_alert(
    deps: &RendererDeps,
    input: &RouteInput,
    draft: Draft,
) -> Result<ReplayWork, ReplayError> {
    let routing = deps.checks().routing(input).await;
    deps.checks().require_rule(&routing).map_err(rejected)?;
    let route = &input.route;
    deps.with_directory(&route.profile, |directory| {
        let message = route.is_direct().then_some(&draft.message);
        let alert = route.alert_event(&routing, message, input.scope(), directory).map(Box::new);
        let fanout = route.fan_out_routed(Content::Draft(draft, 1), &routing, input.scope(), directory)?;
        Ok(ReplayWork { fanout, alert })
    })
}

/// An event that was for one of several targets is replayed only to that one.
struct OwnTarget {
    label: String,
    /// The labels of the targets that the event's other copies are for.
    served: Vec<String>,
}

async fn own_target(
    deps: &RendererDeps,
    event: EventId,
    stored: &StoredEvent,
) -> Result<Option<OwnTarget>, ReplayError> {
    let of_message = stored.last_message.as_ref().and_then(|it| it.message.manner.target.as_deref());
    let Some(label) = of_message.or(stored.copy_for.as_deref()) else { return Ok(None) };
    let served = ledger_of(deps)?.transact(move |ledger| ledger.served_targets(event)).await?;
    Ok(Some(OwnTarget { label: label.into(), served }))
}

async fn fan_out(
    deps: &RendererDeps,
    input: &RouteInput,
    content: Content,
    only: Option<OwnTarget>,
) -> Result<Fanout, ReplayError> {
    let routing = deps.checks().routing(input).await;
    let route = &input.route;
    deps.with_directory(&route.profile, |directory| {
        let only =
            only.map(|own| route.recipients_for(&own.label, &own.served, &routing, input.scope(), directory));
        match &only {
            Some(recipients) if recipients.is_empty() => return Err(ReplayError::TargetGone),
            Some(_) => {}
            None => deps.checks().require_rule(&routing).map_err(rejected)?,
        }
        Ok(route.fan_out_again(content, only, &routing, input.scope(), directory)?)
    })
}

/// Returns the message or the prompt to use again, or `None` if the event is to be rendered afresh. A group's is
/// always kept, since the group's other events cannot be rendered again.
fn kept_content(last_message: Option<Outgoing>, job: Option<RunSpec>, rerun: bool) -> Option<Content> {
    if let Some(Outgoing { message, .. }) = last_message {
        let is_of_direct_group = message.events.is_some() && job.is_none();
        if !rerun || is_of_direct_group {
            return Some(Content::Finished(message));
        }
    }
    match job {
        Some(RunSpec::Agent(job)) if job.events > 1 => {
            let draft = Draft {
                message: Message::plain(job.prompt),
                untrusted: job.untrusted,
                failure: None,
                for_programs: None,
            };
            Some(Content::Draft(draft, job.events))
        }
        _ => None,
    }
}

/// The ledger is hurried, since events are replayed one after another, and there may be thousands.
fn ledger_of(deps: &RendererDeps) -> Result<Ledger, StoreError> {
    Ok(sink_of(deps)?.ledger.hurried())
}

fn sink_of(deps: &RendererDeps) -> Result<&LedgerSink, StoreError> {
    match &deps.sink {
        EventSink::Ledger(sink) => Ok(sink),
        EventSink::Arrivals(_) => Err(StoreError::transient("only the leader replays events")),
    }
}

fn rejected(rejection: Rejection) -> ReplayError {
    ReplayError::Stopped(rejection.reason)
}

/// A body that could not be parsed has no fields for a script or a template, so it is sent as text.
async fn replay_unparsed(
    deps: &RendererDeps,
    input: &RouteInput,
    only: Option<OwnTarget>,
) -> Result<Fanout, ReplayError> {
    let message = unparsed_body(&input.payload).under(UNPARSED);
    let Some(job) = input.route.cron_job() else {
        return fan_out(deps, input, Content::Finished(message), only).await;
    };
    let all_of_it = std::iter::once(0..message.text.len()).collect();
    let draft = Draft {
        message,
        untrusted: input.route.untrusted.then_some(all_of_it),
        failure: None,
        for_programs: None,
    };
    Ok(trigger::job_run(&deps.profiles, input, job, draft).await.map_err(rejected)?.into())
}
