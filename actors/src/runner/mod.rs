//! `AgentRunner` owns the run slots, and takes runs from the ledger: a webhook's in a session that is thrown
//! away, a person's one at a time per session.
//!
//! Each profile has slots for webhooks and as many again for people, so a storm keeps nobody waiting. The
//! backlog stays in the ledger. A crash costs the model calls in flight, which are made again.

mod ask;
mod question;
mod webhook;

use std::cell::RefCell;
use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::Arc;

use actix::{Actor, AsyncContext, Context, Handler, Message, ResponseFuture, Supervised, WrapFuture};
use futures_util::FutureExt;
use jiff::Timestamp;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use self::question::CANNOT_ANSWER;
use crate::delivery::WakeLane;
use crate::model::event::{CRASH_LIMIT, Job, Question, Queue, Stage, State, Work};
use crate::model::history::{Passage, Setting};
use crate::model::names::{EventId, ProfileName};
use crate::model::pacing::{Rate, Window};
use crate::model::session::Entry;
use crate::notices::Trouble;
use crate::pipeline::Pipeline;
use crate::ports::{LedgerStore, Run, StoreError, StoreResult};
use crate::profile::Profile;
use crate::runtime::{Bell, Phase, SWEEP_INTERVAL, Workers, metered};

/// For a route with no rate limit of its own.
const RUN_PACE: Rate = Rate::new(30, 60);

pub struct AgentRunner {
    pipeline: Arc<Pipeline>,
    agents: HashMap<ProfileName, Rc<Agent>>,
    queues: Workers<Queue>,
}

/// One profile's side of the runner.
struct Agent {
    pipeline: Arc<Pipeline>,
    profile: Arc<Profile>,
    webhook_slots: Arc<Semaphore>,
    chat_slots: Arc<Semaphore>,
    running: RefCell<HashMap<EventId, CancellationToken>>,
    /// Whether the last call failed, in any way.
    is_failing: watch::Sender<bool>,
    /// When and why the model last failed in a way that can pass, unless it has answered since.
    last_failure: RefCell<Option<(Timestamp, String)>>,
}

/// What a run leaves for the ledger.
struct Finished {
    next: Work,
    /// For the timeline.
    note: String,
    owed: Option<Entry>,
    /// Whether the model worked, if the run found that out.
    model: Option<Result<(), String>>,
}

impl AgentRunner {
    pub(crate) fn new(pipeline: &Arc<Pipeline>) -> Self {
        let queues = Workers::new(pipeline.runs.clone(), &pipeline.runner.meter);
        Self { pipeline: pipeline.clone(), agents: HashMap::new(), queues }
    }

    /// `None` for a profile that is not served now, whose runs wait until it is.
    fn agent(&mut self, name: &ProfileName) -> Option<Rc<Agent>> {
        let profile = self.pipeline.profile(name)?;
        let agent = self.agents.entry(name.clone()).or_insert_with(|| {
            Rc::new(Agent {
                pipeline: self.pipeline.clone(),
                profile: profile.clone(),
                webhook_slots: Arc::new(Semaphore::new(profile.run_slots)),
                chat_slots: Arc::new(Semaphore::new(profile.run_slots)),
                running: RefCell::default(),
                is_failing: watch::Sender::new(profile.model.is_err()),
                last_failure: RefCell::default(),
            })
        });
        Some(agent.clone())
    }
}

impl Agent {
    /// Starts a queue's runs until it is idle or the gateway stops.
    async fn serve(self: Rc<Self>, queue: Queue, bell: Bell) -> Option<()> {
        let (pipeline, phases) = (&self.pipeline, &self.pipeline.phases);
        let slots = if matches!(queue, Queue::Route { .. }) { &self.webhook_slots } else { &self.chat_slots };
        let mut recent = Window::default();
        loop {
            // The pace limits what is spent, and a model that fails costs nothing.
            let (delay, mut failing) = (recent.delay(RUN_PACE, pipeline.now()), self.is_failing.subscribe());
            if !delay.is_zero() {
                let _ = phases.before(Phase::Draining, timeout(delay, failing.wait_for(|it| *it))).await?;
                recent.forget_after(pipeline.now());
            }
            let slot = phases.before(Phase::Draining, slots.clone().acquire_owned()).await?.ok()?;
            if phases.has_reached(Phase::Draining) {
                return None;
            }
            let claimed = queue.clone();
            let Some(run) = pipeline.ledger.insist(move |ledger| ledger.claim_run(&claimed)).await else {
                drop(slot);
                phases.before(Phase::Draining, bell.rings_soon()).await?.then_some(())?;
                continue;
            };
            let Job::Agent(job) = &run.job else {
                self.clone().execute(run).await;
                continue;
            };
            if job.paced && !*self.is_failing.borrow() {
                recent.record(pipeline.now(), RUN_PACE.period);
            }
            actix::spawn(pipeline.runs.track_future(self.clone().execute(run).map(|()| drop(slot))));
        }
    }

    async fn execute(self: Rc<Self>, run: Run) {
        let (pipeline, event, cancel) = (self.pipeline.clone(), run.event, CancellationToken::new());
        self.running.borrow_mut().insert(event, cancel.clone());
        let work =
            pipeline.phases.before(Phase::Flushing, AssertUnwindSafe(self.perform(&run)).catch_unwind());
        let performed = cancel.run_until_cancelled(work).await;
        self.running.borrow_mut().remove(&event);
        match performed {
            Some(Some(Ok(Some(finished)))) => self.finish(run, finished).await,
            Some(Some(Err(_panic))) => {
                pipeline.runner.meter.count_restart();
                pipeline.ledger.insist(move |ledger| ledger.release_run(event, true)).await;
                pipeline.runner.do_send(WakeQueue(run.job.queue()));
            }
            Some(_shutting_down) => {
                pipeline.ledger.insist(move |ledger| ledger.release_run(event, false)).await
            }
            None => tracing::info!(%event, "Run stopped"),
        }
    }

    /// `None` if a shutdown came between two attempts.
    async fn perform(&self, run: &Run) -> Option<Finished> {
        if run.crashes >= CRASH_LIMIT {
            let reason = format!("the gateway crashed {CRASH_LIMIT} times while running it");
            return Some(Finished {
                note: "not run again".into(),
                next: Work::End(State::Dead, reason),
                owed: None,
                model: None,
            });
        }
        match &run.job {
            Job::Agent(job) => self.run_webhook(run, job).await,
            Job::Question(question) => self.answer(run.event, question).await,
            Job::Reset(session) => Some(self.reset(session)),
        }
    }

    async fn finish(&self, Run { event, origin, .. }: Run, finished: Finished) {
        let (pipeline, owes) = (self.pipeline.clone(), finished.owed.is_some());
        tracing::info!(%event, "Run finished: {}", finished.note);
        match (&finished.model, &finished.next) {
            (Some(Ok(())), Work::End(State::Silent, _)) => {
                pipeline.metrics.count_run(&self.profile, "silent")
            }
            (Some(Ok(())), _) => pipeline.metrics.count_run(&self.profile, "answered"),
            (Some(Err(_)), _) => {
                pipeline.metrics.count_run(&self.profile, "model_failed");
                pipeline.metrics.recent.update(pipeline.now(), |slot| slot.runs_without_model += 1);
            }
            (None, _) => {}
        }
        let record = move |ledger: &mut dyn LedgerStore| {
            let Finished { next, note, owed, model } = &finished;
            ledger.note(event, Stage::Run, note)?;
            match model {
                Some(Ok(())) => pipeline.report_recovered(ledger, Trouble::Model(&origin.profile))?,
                Some(Err(reason)) => {
                    pipeline.report_failing(ledger, Trouble::Model(&origin.profile), reason)?
                }
                None => {}
            }
            let Some(ticket) = ledger.finish_run(event, next)? else { return Ok(None) };
            if let Some(entry) = owed {
                ledger.owe(entry, None)?;
            }
            if let Work::End(State::Dead, reason) = next {
                pipeline.report_dead(ledger, event, &origin, None, reason)?;
            }
            Ok(Some(ticket))
        };
        if let Some(ticket) = self.pipeline.ledger.insist(record).await {
            self.pipeline.wake(ticket);
        }
        if owes {
            self.pipeline.offer_owed(&self.profile.name);
        }
    }

    fn setting<'a>(&'a self, persona: &'a Option<String>) -> Setting<'a> {
        Setting { persona: persona.as_deref(), zone: &self.profile.zone, now: self.pipeline.now() }
    }
}

impl Actor for AgentRunner {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let pipeline = self.pipeline.clone();
        let sweep = async move {
            loop {
                for queue in pipeline.ledger.insist(|ledger| ledger.queues()).await {
                    pipeline.runner.do_send(WakeQueue(queue));
                }
                sleep(SWEEP_INTERVAL).await;
            }
        };
        context.spawn(sweep.into_actor(self));
    }
}

impl Supervised for AgentRunner {}

metered!(AgentRunner);

/// The ledger holds a run in this queue.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct WakeQueue(pub Queue);

impl Handler<WakeQueue> for AgentRunner {
    type Result = ();

    fn handle(&mut self, WakeQueue(queue): WakeQueue, _: &mut Context<Self>) {
        if let Some(agent) = self.agent(queue.profile()) {
            self.queues.wake(queue, move |queue, bell| agent.clone().serve(queue, bell).map(drop));
        }
    }
}

/// Gives an event up, and ends its model call if one is in flight. Answered with whether there was
/// anything to give up.
#[derive(Message)]
#[rtype(result = "StoreResult<bool>")]
pub struct Abandon {
    pub event: EventId,
    pub reason: &'static str,
}

impl Handler<Abandon> for AgentRunner {
    type Result = ResponseFuture<StoreResult<bool>>;

    fn handle(&mut self, Abandon { event, reason }: Abandon, _: &mut Context<Self>) -> Self::Result {
        let (pipeline, agents) = (self.pipeline.clone(), self.agents.values().cloned().collect::<Vec<_>>());
        Box::pin(async move {
            let abandoned = pipeline.ledger.call(move |ledger| ledger.abandon(event, reason)).await?;
            for agent in agents {
                agent.running.borrow().get(&event).inspect(|run| run.cancel());
            }
            // It may have been the head of a lane that is waiting to retry it.
            for chat in pipeline.ledger.call(|ledger| ledger.lanes()).await? {
                pipeline.delivery.do_send(WakeLane { chat, watcher: None });
            }
            Ok(abandoned)
        })
    }
}

/// What a model would be given for this question. Nothing is stored.
#[derive(Message)]
#[rtype(result = "StoreResult<Vec<Passage>>")]
pub struct Preview(pub Question);

impl Handler<Preview> for AgentRunner {
    type Result = ResponseFuture<StoreResult<Vec<Passage>>>;

    fn handle(&mut self, Preview(question): Preview, _: &mut Context<Self>) -> Self::Result {
        let agent = self.agent(&question.session.place.chat.profile);
        Box::pin(async move {
            let agent = agent.ok_or_else(|| StoreError("that profile is not served".into()))?;
            let history = agent.history(&question.session).await?;
            Ok(agent.setting(&agent.profile.files.persona()).passages(&history, &question, agent.budget()))
        })
    }
}
