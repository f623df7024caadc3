//! `AgentRunner` owns the run slots and the budgets, and takes runs from the ledger: a webhook's in a session
//! that is thrown away, a person's one at a time per session, and a job's one at a time per job.
//!
//! Each profile has slots for webhooks, as many for people and as many for jobs, so a storm keeps nobody
//! waiting. The backlog stays in the ledger. A crash costs the model calls and scripts in flight, which are
//! made again, and the tool calls in flight, which are not.

mod ask;
mod budget;
mod finish;
mod job;
mod question;
mod queue;
mod recall;
mod steps;
mod toolbox;
mod webhook;

use std::cell::RefCell;
use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::Arc;

use actix::{Actor, AsyncContext, Context, Handler, Message, ResponseFuture, Supervised, WrapFuture};
use futures_util::FutureExt;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::ask::Chain;
use self::finish::{Finished, ModelUse};
pub use self::job::JOB_FAILED;
pub use self::question::CANNOT_ANSWER;
use crate::delivery::WakeLanes;
use crate::model::event::{CRASH_LIMIT, Job, Question, Queue, Stage, State, Work};
use crate::model::history::{Passage, Setting};
use crate::model::kit::{Kit, ModelChoice};
use crate::model::names::{EventId, ProfileName};
use crate::model::tool::Trail;
use crate::pipeline::Pipeline;
use crate::ports::{Run, StoreError, StoreResult};
use crate::profile::Profile;
use crate::runtime::{Phase, SWEEP_INTERVAL, Workers, metered};
use crate::session_store::SessionStore;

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
    job_slots: Arc<Semaphore>,
    running: RefCell<HashMap<EventId, CancellationToken>>,
    chains: RefCell<HashMap<ModelChoice, Rc<Chain>>>,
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
                job_slots: Arc::new(Semaphore::new(profile.run_slots)),
                running: RefCell::default(),
                chains: RefCell::default(),
            })
        });
        Some(agent.clone())
    }
}

impl Agent {
    async fn execute(self: Rc<Self>, run: Run) {
        let (pipeline, event, cancel) = (self.pipeline.clone(), run.event, CancellationToken::new());
        self.running.borrow_mut().insert(event, cancel.clone());
        let work =
            pipeline.phases.before(Phase::Flushing, AssertUnwindSafe(self.perform(&run)).catch_unwind());
        let performed = cancel.run_until_cancelled(work).await;
        self.running.borrow_mut().remove(&event);
        let held_up = run.job.thread_key().map(|_| run.job.queue());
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
        held_up.into_iter().for_each(|queue| pipeline.runner.do_send(WakeQueue(queue)));
    }

    /// `None` if a shutdown came between two attempts.
    async fn perform(&self, run: &Run) -> Option<Finished> {
        if run.crashes >= CRASH_LIMIT {
            let reason = format!("the gateway crashed {CRASH_LIMIT} times while running it");
            return Some(Finished::new(Work::End(State::Dead, reason), "not run again".into()));
        }
        let trail = &mut run.trail.clone().unwrap_or_else(|| Trail::new(self.pipeline.now()));
        match &run.job {
            Job::Agent(job) => self.run_webhook(run, job, trail).await,
            Job::Cron(job) => self.run_job(run, job, trail).await,
            Job::Question(question) => self.answer(run, question, trail).await,
            Job::Decision { session, approves } => self.decide(run, session, *approves).await,
            Job::Reset(session) => Some(self.reset(session)),
        }
    }

    /// Nothing waits for it to be committed.
    fn note(&self, run: &Run, stage: Stage, detail: String) {
        let event = run.event;
        drop(self.pipeline.ledger.call(move |ledger| ledger.note(event, stage, &detail)));
    }

    /// For a system message. A skill that can no longer be read holds up no alert.
    async fn skills(&self, run: &Run, kit: &Kit) -> String {
        let mut text = String::new();
        for path in &kit.skills {
            let (files, owned) = (self.profile.files.clone(), path.clone());
            match tokio::task::spawn_blocking(move || files.skill(&owned))
                .await
                .map_err(std::io::Error::other)
                .flatten()
            {
                Ok((name, instructions)) => text += &format!("\n\n## Skill: {name}\n\n{instructions}"),
                Err(error) => {
                    tracing::warn!(event = %run.event, "{} is left out: {error}", path.display());
                    self.note(run, Stage::Run, format!("{} is left out: {error}", path.display()));
                }
            }
        }
        text
    }

    async fn ask_store<T: Send, M>(&self, question: M) -> StoreResult<T>
    where
        M: Message<Result = StoreResult<T>> + Send + 'static,
        SessionStore: Handler<M>,
    {
        let no_reply = || StoreError("the session store did not answer".into());
        self.pipeline
            .sessions(&self.profile.name)
            .ok_or_else(no_reply)?
            .send(question)
            .await
            .map_err(|_| no_reply())?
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
            pipeline.delivery.do_send(WakeLanes);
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
            let budget = agent.chain(&ModelChoice::default()).budget();
            Ok(agent.setting(&agent.profile.files.persona()).passages(&history, &question, budget))
        })
    }
}
