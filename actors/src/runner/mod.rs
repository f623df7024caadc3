//! `AgentRunner` owns the run slots and the budgets, and takes runs from the ledger. A
//! session's runs go one at a time, and so do those of a cron job or of one `session_key`.
//!
//! Each profile has separate slots for webhooks, investigations, people and jobs, so a storm keeps nobody waiting. A slot that
//! comes free goes to the queue that holds the fewest. An event whose deadline passes while it waits goes on without
//! the model. The backlog stays in the ledger. After a crash, the model calls and scripts that were in flight are made
//! again, and the tool calls are not.

mod abandon;
mod ask;
mod budget;
mod downloads;
mod files;
mod finish;
mod fit;
mod investigation;
mod job;
mod lost_tools;
mod parts;
mod picture_offer;
mod pictures;
mod question;
mod queue;
mod session_files;
mod session_reads;
mod slots;
mod steps;
mod tools;
mod webhook;

use std::cell::RefCell;
use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::Arc;

use actix::{Actor, AsyncContext, Context, Handler, Message, ResponseFuture, Supervised, WrapFuture};
use futures_util::FutureExt;
use tokio::sync::{RwLock, Semaphore};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub use self::abandon::{Abandon, AbandonAll};
use self::ask::Chain;
use self::finish::{Finished, ModelUse};
pub use self::job::JOB_FAILED;
pub(crate) use self::parts::CancelReplaced;
pub use self::question::CANNOT_ANSWER;
pub(crate) use self::session_reads::SessionReads;
use self::slots::Slots;
pub use self::tools::chat_tools;
use crate::ledger::{Ledger, Wakeup};
use crate::metrics::{Meter, Metrics};
use crate::model::agent::history::{Passage, PromptContext};
use crate::model::agent::memory::{Exchange, MemoryKey};
use crate::model::agent::options::ModelChoice;
use crate::model::agent::tool::Checkpoint;
use crate::model::event::{CRASH_LIMIT, Question, Queue, RunSpec, Stage, State, Work};
use crate::model::names::{EventId, ProfileName};
use crate::notices::Notices;
use crate::ports::{Clock, Host, LeaseGuard, Run, StoreError, StoreResult};
use crate::profile::{Profile, Profiles};
use crate::routes::Routes;
use crate::runtime::{FairPermit, Phase, SWEEP_INTERVAL, Shutdown, ShuttingDown, Workers, metered};

pub(crate) struct RunnerDeps {
    pub ledger: Ledger,
    pub clock: Arc<dyn Clock>,
    pub host: Arc<dyn Host>,
    pub metrics: Arc<Metrics>,
    pub profiles: Profiles,
    pub routes: Arc<Routes>,
    pub notices: Notices,
    pub sessions: HashMap<ProfileName, SessionReads>,
    pub shutdown: Shutdown,
    pub lease: LeaseGuard,
    pub meter: Meter,
}

pub struct AgentRunner {
    deps: Rc<RunnerDeps>,
    agents: HashMap<ProfileName, Rc<Agent>>,
    queues: Workers<Queue>,
}

/// One profile's side of the runner.
struct Agent {
    deps: Rc<RunnerDeps>,
    profile: Arc<Profile>,
    slots: Slots,
    started_at: Instant,
    running: RefCell<HashMap<EventId, CancellationToken>>,
    /// A claim holds this for reading until its runs are in `running`. A drop takes it for writing, and so cannot
    /// miss a run that is just being claimed.
    claiming: RwLock<()>,
    chains: RefCell<HashMap<ModelChoice, Rc<Chain>>>,
    file_readers: Arc<Semaphore>,
    persona_read: RefCell<Option<files::PersonaRead>>,
}

/// A run that has been taken from the ledger.
struct Claimed {
    run: Run,
    /// The run has waited past its deadline, for a slot or for the run before it with its `thread_key`.
    is_overdue: bool,
    cancel: CancellationToken,
    /// See `Slots::models`.
    _model_in_use: Option<FairPermit<ModelChoice>>,
}

impl AgentRunner {
    pub(crate) fn new(deps: RunnerDeps) -> Self {
        Self {
            queues: Workers::new(&deps.shutdown.producers, &deps.meter),
            deps: deps.into(),
            agents: HashMap::new(),
        }
    }

    /// Returns `None` for a profile that is not served now. Its runs wait until it is.
    fn agent(&mut self, name: &ProfileName) -> Option<Rc<Agent>> {
        let profile = self.deps.profiles.get(name)?;
        let agent = self.agents.entry(name.clone()).or_insert_with(|| {
            Rc::new(Agent {
                deps: self.deps.clone(),
                profile: profile.clone(),
                slots: Slots::new(profile.run_slots),
                started_at: Instant::now(),
                claiming: RwLock::default(),
                file_readers: Semaphore::new(files::READERS).into(),
                persona_read: RefCell::default(),
                running: RefCell::default(),
                chains: RefCell::default(),
            })
        });
        Some(agent.clone())
    }
}

impl Agent {
    async fn execute(self: Rc<Self>, claimed: Claimed, slot: Option<FairPermit<Queue>>) {
        let event = claimed.run.event;
        let queue = claimed.run.job.queue();
        let holds_up_others = claimed.run.job.thread_key().is_some();
        let has_panicked =
            AssertUnwindSafe(self.perform_and_finish(claimed, slot)).catch_unwind().await.is_err();
        if has_panicked {
            self.running.borrow_mut().remove(&event);
            self.deps.meter.count_restart();
            self.deps.ledger.transact_with_retry(move |ledger| ledger.release_run(event, true)).await;
        }
        if has_panicked || holds_up_others {
            self.deps.ledger.wake(Wakeup::Queue(queue));
        }
    }

    async fn perform_and_finish(&self, claimed: Claimed, slot: Option<FairPermit<Queue>>) {
        let event = claimed.run.event;
        let mut checkpoint =
            claimed.run.trail.clone().unwrap_or_else(|| Checkpoint::new(self.deps.clock.now()));
        // The future is large, and each wrapper around it would hold another copy.
        let performing = Box::pin(self.perform(&claimed, &mut checkpoint));
        let work = self.deps.shutdown.before(Phase::Flushing, self.deps.lease.while_held(performing));
        // The drop is looked at first. Otherwise a run whose last wait ends at the same moment would ask its model.
        let performed = tokio::select! {
            biased;
            () = claimed.cancel.cancelled() => None,
            performed = work => Some(performed),
        };
        let Some(performed) = performed else {
            // The drop has taken the run out of `running`. An entry there now would be a replay of the same event.
            tracing::info!(%event, "Run stopped");
            return self.record_calls_of_stopped(&claimed.run, &checkpoint).await;
        };
        self.running.borrow_mut().remove(&event);
        match performed.flatten() {
            Ok(finished) => {
                // The slot is given up first, so that the next run's claim shares this commit. If the ledger is in
                // trouble it is kept, since more runs would only spend tokens on answers that cannot be stored.
                let _slot = slot.filter(|_| self.deps.ledger.has_retrying_calls());
                self.finish(claimed.run, finished).await
            }
            Err(ShuttingDown) => {
                self.deps.ledger.transact_with_retry(move |ledger| ledger.release_run(event, false)).await
            }
        }
    }

    async fn perform(
        &self,
        claimed: &Claimed,
        checkpoint: &mut Checkpoint,
    ) -> Result<Finished, ShuttingDown> {
        let run = &claimed.run;
        if run.crashes >= CRASH_LIMIT {
            let reason = format!("the gateway crashed {CRASH_LIMIT} times while running it");
            if matches!(run.job, RunSpec::Picture(_)) {
                return Ok(Finished::without_picture(reason));
            }
            return Ok(Finished::new(Work::End(State::Dead, reason), "not run again".into()));
        }
        let finished = match &run.job {
            RunSpec::Agent(job) => self.run_webhook(claimed, job, checkpoint).await,
            RunSpec::Investigation(job) => self.investigate(claimed, job, checkpoint).await,
            RunSpec::Cron(job) => self.run_job(run, job, checkpoint).await,
            RunSpec::Question(question) if claimed.is_overdue => Ok(self.turn_away(question, checkpoint)),
            RunSpec::Question(question) => self.answer(run, question, checkpoint).await,
            RunSpec::Decision { session, approves } => self.decide(run, session, *approves, checkpoint).await,
            RunSpec::Reset(session) => Ok(self.reset(session)),
            RunSpec::Picture(job) => Ok(self.fetch_picture(claimed, job).await),
        };
        Ok(finished?.with_pictures_of(checkpoint))
    }

    /// Adds a step to the run's timeline, without waiting for the commit.
    fn note(&self, run: &Run, stage: Stage, detail: String) {
        let event = run.event;
        self.deps.ledger.transact_in_background(move |ledger| ledger.note(event, stage, &detail));
    }

    async fn exchanges_before(&self, key: Option<&MemoryKey>, run: &Run) -> Vec<Exchange> {
        let Some(key) = key.cloned() else { return Vec::new() };
        let event = run.event;
        self.deps.ledger.transact_with_retry(move |ledger| ledger.exchanges_before(&key, event)).await
    }

    fn sessions(&self) -> StoreResult<&SessionReads> {
        self.deps
            .sessions
            .get(&self.profile.name)
            .ok_or_else(|| StoreError::permanent("that profile has no sessions"))
    }

    fn context<'a>(&'a self, persona: &'a Option<String>) -> PromptContext<'a> {
        PromptContext { persona: persona.as_deref(), zone: &self.profile.zone, now: self.deps.clock.now() }
    }

    /// A run that has called tools keeps the time of its first request, also after a restart. Some models refuse a
    /// request whose earlier text has changed.
    fn unattended_context<'a>(
        &'a self,
        persona: &'a Option<String>,
        checkpoint: &mut Checkpoint,
    ) -> PromptContext<'a> {
        if checkpoint.rounds.is_empty() {
            checkpoint.began_at = self.deps.clock.now();
        }
        PromptContext { now: checkpoint.began_at, ..self.context(persona) }
    }
}

impl Actor for AgentRunner {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let ledger = self.deps.ledger.clone();
        let sweep = async move {
            loop {
                let wake_all_queues = ledger.transact_with_retry(|ledger| {
                    for queue in ledger.queues()? {
                        ledger.wake(Wakeup::Queue(queue));
                    }
                    Ok(())
                });
                wake_all_queues.await;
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
            self.queues.wake(queue, move |queue, signal| agent.clone().serve(queue, signal));
        }
    }
}

/// Asks what a model would be given for this question. Nothing is stored.
#[derive(Message)]
#[rtype(result = "StoreResult<Vec<Passage>>")]
pub struct Preview(pub Question);

impl Handler<Preview> for AgentRunner {
    type Result = ResponseFuture<StoreResult<Vec<Passage>>>;

    fn handle(&mut self, Preview(question): Preview, _: &mut Context<Self>) -> Self::Result {
        let agent = self.agent(&question.session.place.chat.profile);
        Box::pin(async move {
            let agent = agent.ok_or_else(|| StoreError::permanent("that profile is not served"))?;
            let history = agent.history(&question.session).await?;
            let budget = agent.chain(&ModelChoice::default()).budget();
            Ok(agent.context(&agent.persona().await).passages(&history, &question, budget))
        })
    }
}
