//! Takes one queue's runs from the ledger, as slots and its pace allow.

use std::rc::Rc;

use futures_util::FutureExt;
use tokio::time::timeout;

use super::Agent;
use super::ask::Chain;
use crate::model::event::{Job, Queue};
use crate::model::kit::ModelChoice;
use crate::model::pacing::{Rate, Window};
use crate::pipeline::Pipeline;
use crate::ports::{LedgerStore, Run};
use crate::runtime::{Bell, Phase};

/// For a route with no rate limit of its own.
const RUN_PACE: Rate = Rate::new(30, 60);

/// What one queue's last runs say about its next.
struct RunPace {
    recent: Window,
    chain: Rc<Chain>,
    /// Its route has a rate limit of its own, so one commit may claim a run for every free slot.
    is_free: bool,
}

impl RunPace {
    async fn wait(&mut self, pipeline: &Pipeline) {
        let delay = self.recent.delay(RUN_PACE, pipeline.now());
        if !delay.is_zero() {
            let _ = timeout(delay, self.chain.is_failing.subscribe().wait_for(|it| *it)).await;
            self.recent.forget_after(pipeline.now());
        }
    }
}

impl Agent {
    /// Starts a queue's runs until it is idle or the gateway stops.
    pub(super) async fn serve(self: Rc<Self>, queue: Queue, bell: Bell) -> Option<()> {
        let (pipeline, phases) = (&self.pipeline, &self.pipeline.phases);
        let slots = match queue {
            Queue::Route { .. } => &self.webhook_slots,
            Queue::Session(_) => &self.chat_slots,
            Queue::Job { .. } => &self.job_slots,
        };
        let mut pace =
            RunPace { recent: Window::default(), chain: self.chain(&ModelChoice::default()), is_free: false };
        loop {
            phases.before(Phase::Draining, pace.wait(pipeline)).await?;
            let mut taken = vec![phases.before(Phase::Draining, slots.clone().acquire_owned()).await?.ok()?];
            if phases.has_reached(Phase::Draining) {
                return None;
            }
            if pace.is_free {
                taken.extend(std::iter::from_fn(|| slots.clone().try_acquire_owned().ok()));
            }
            let (claimed, wanted) = (queue.clone(), taken.len());
            let claim = move |ledger: &mut dyn LedgerStore| {
                std::iter::from_fn(|| ledger.claim_run(&claimed).transpose()).take(wanted).collect()
            };
            bell.silence();
            let runs: Vec<Run> = pipeline.ledger.insist(claim).await;
            let is_drained = runs.len() < wanted;
            for (run, slot) in runs.into_iter().zip(taken) {
                self.count_against(&mut pace, &run).await;
                let is_one_of_many = matches!(run.job, Job::Agent(_));
                let running = Box::pin(self.clone().execute(run).map(|()| drop(slot)));
                if is_one_of_many {
                    drop(actix::spawn(pipeline.runs.track_future(running)))
                } else {
                    running.await
                }
            }
            if is_drained {
                let has_memory = pace.is_free || !pace.recent.is_empty();
                (has_memory && phases.before(Phase::Draining, bell.rings_soon()).await?).then_some(())?;
            }
        }
    }

    /// The pace limits what is spent, and a model that fails or is not asked costs nothing.
    async fn count_against(&self, pace: &mut RunPace, run: &Run) {
        let spends = match &run.job {
            Job::Agent(job) => {
                (pace.chain, pace.is_free) = (self.chain(&job.kit.model), !job.paced);
                let may_spend = job.paced && !*pace.chain.is_failing.borrow();
                may_spend && self.reached_cap(run, job.kit.daily_tokens).await.is_none()
            }
            Job::Cron(job) if job.trigger.as_ref().is_some_and(|it| it.paced && !job.task.no_agent) => {
                pace.chain = self.chain(&job.task.kit.model);
                true
            }
            _ => false,
        };
        if spends {
            pace.recent.record(self.pipeline.now(), RUN_PACE.period);
        }
    }
}
