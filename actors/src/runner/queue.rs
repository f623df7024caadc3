//! Takes one queue's runs from the ledger, as slots and its pace allow.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::ask::Chain;
use super::parts::PartClock;
use super::slots::{RunPermission, WaitClock};
use super::{Agent, Claimed};
use crate::model::agent::options::ModelChoice;
use crate::model::event::{Queue, RunSpec};
use crate::model::pacing::{Rate, Window};
use crate::ports::{Clock, LedgerStore, Run, StoreResult};
use crate::runtime::{FairPermit, FairSemaphore, Phase, ShuttingDown, WakeSignal};

/// This paces the runs of a route that has no `rate_limit` of its own.
const RUN_PACE: Rate = Rate::new(30, 60);
const OVERDUE_AT_ONCE: usize = 64;

/// What one queue's last runs say about its next.
struct RunPace {
    recent: Window,
    chain: Rc<Chain>,
    /// The route has a rate limit of its own, so one commit may claim a run for every free slot.
    is_unpaced: bool,
    /// The queue has not held itself back since this time, so its runs' waits count against their deadlines from here.
    counts_from: Instant,
}

impl RunPace {
    /// The pace limits what is spent, so the wait ends early if the model starts to fail.
    async fn wait(&mut self, clock: &dyn Clock) {
        let delay = self.recent.delay(RUN_PACE, clock.steady_now());
        if !delay.is_zero() {
            let _ = timeout(delay, self.chain.is_failing.subscribe().wait_for(|it| *it)).await;
            self.counts_from = Instant::now();
        }
    }
}

/// The runs that one transaction claimed, each with its slot.
struct ClaimedRuns {
    runs: Vec<(Claimed, Option<FairPermit<Queue>>)>,
    rest: RestOfQueue,
}

enum RestOfQueue {
    MayHaveMore,
    /// No other run of the queue can start now.
    Drained,
    /// The next run is a question that waits this much longer for another part.
    WaitsForPart(Duration),
}

/// What a claim asks the ledger for.
struct ClaimRequest {
    queue: Queue,
    /// The slots that are held for the runs that are claimed.
    slots: Mutex<Vec<FairPermit<Queue>>>,
    /// Where to take further slots from, if one commit may claim a run for every free slot.
    free_slots: Mutex<Option<FairSemaphore<Queue>>>,
    only_overdue: bool,
    wait_clock: WaitClock,
    part_clock: PartClock,
}

impl ClaimRequest {
    /// The free slots are taken only now, since more runs may have finished while this waited for its commit.
    /// They are taken once, so that a claim which keeps failing does not collect them all.
    fn count_wanted_runs(&self) -> usize {
        let mut slots = self.slots.lock();
        if let Some(free_slots) = self.free_slots.lock().take() {
            slots.extend(std::iter::from_fn(|| free_slots.try_acquire(&self.queue, 1)));
        }
        match self.queue {
            Queue::Route { .. } | Queue::Pictures { .. } if self.only_overdue => OVERDUE_AT_ONCE,
            _ => slots.len().max(1),
        }
    }

    fn run(&self, ledger: &mut dyn LedgerStore) -> StoreResult<(Vec<Run>, RestOfQueue)> {
        let mut runs = Vec::new();
        if let Some(wait) = self.part_clock.time_left(ledger, &self.queue)? {
            return Ok((runs, RestOfQueue::WaitsForPart(wait)));
        }
        let wanted = self.count_wanted_runs();
        while runs.len() < wanted {
            if self.only_overdue
                && !ledger.next_run(&self.queue)?.is_some_and(|run| self.wait_clock.is_overdue(&run))
            {
                break;
            }
            match ledger.claim_run(&self.queue)? {
                Some(run) => runs.push(run),
                None => return Ok((runs, RestOfQueue::Drained)),
            }
        }
        Ok((runs, RestOfQueue::MayHaveMore))
    }
}

impl Agent {
    /// Starts a queue's runs until it is idle or the gateway stops.
    pub(super) async fn serve(self: Rc<Self>, queue: Queue, signal: WakeSignal) -> Result<(), ShuttingDown> {
        let shutdown = &self.deps.shutdown;
        let mut pace = RunPace {
            recent: Window::default(),
            chain: self.chain(&ModelChoice::default()),
            is_unpaced: false,
            counts_from: self.started_at,
        };
        loop {
            shutdown.before(Phase::Draining, pace.wait(&*self.deps.clock)).await?;
            let permission =
                shutdown.before(Phase::Draining, self.wait_for_permission(&queue, pace.counts_from)).await?;
            shutdown.fail_from(Phase::Draining)?;
            // A claim looks at the ledger again, and so sees whatever an earlier signal was for.
            if !matches!(permission, RunPermission::Drained) {
                signal.clear();
            }
            let ClaimedRuns { runs, rest } = self.claim(&queue, permission, &pace).await;
            for (claimed, slot) in runs {
                self.start(claimed, slot, &mut pace).await;
            }
            match rest {
                RestOfQueue::MayHaveMore => {}
                // The queue holds no slot meanwhile, and the next part raises the signal.
                RestOfQueue::WaitsForPart(wait) => {
                    shutdown.before(Phase::Draining, signal.wait_up_to(wait)).await?
                }
                RestOfQueue::Drained => {
                    let has_pace_to_remember = pace.is_unpaced || !pace.recent.is_empty();
                    if !has_pace_to_remember
                        || !shutdown.before(Phase::Draining, signal.wait_while_idle()).await?
                    {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// A route's runs go side by side. For any other queue, this returns only once the run has finished.
    async fn start(self: &Rc<Self>, claimed: Claimed, slot: Option<FairPermit<Queue>>, pace: &mut RunPace) {
        if !claimed.is_overdue {
            self.count_against(pace, &claimed.run).await;
        }
        let is_of_route = matches!(
            claimed.run.job.queue(),
            Queue::Route { .. } | Queue::Investigations { .. } | Queue::Pictures { .. }
        );
        let running = Box::pin(self.clone().execute(claimed, slot));
        if is_of_route {
            actix::spawn(self.deps.shutdown.producers.track_future(running));
        } else {
            running.await;
            pace.counts_from = Instant::now();
        }
    }

    async fn claim(&self, queue: &Queue, permission: RunPermission, pace: &RunPace) -> ClaimedRuns {
        let only_overdue = matches!(permission, RunPermission::Overdue);
        let has_usual_slots = matches!(permission, RunPermission::Slot(_));
        let slots = match permission {
            RunPermission::Drained => return ClaimedRuns { runs: Vec::new(), rest: RestOfQueue::Drained },
            RunPermission::Slot(slot) | RunPermission::SpareSlot(slot) => vec![slot],
            RunPermission::Overdue => Vec::new(),
        };
        let wait_clock = self.wait_clock(pace.counts_from);
        let request = Arc::new(ClaimRequest {
            queue: queue.clone(),
            slots: Mutex::new(slots),
            free_slots: Mutex::new(
                (has_usual_slots && pace.is_unpaced).then(|| self.slots.of(queue).clone()),
            ),
            only_overdue,
            wait_clock,
            part_clock: self.part_clock(),
        });

        let _claiming = self.claiming.read().await;
        let to_run = request.clone();
        let (claimed, rest) =
            self.deps.ledger.transact_with_retry(move |ledger| to_run.run(&mut **ledger)).await;
        let mut slots = std::mem::take(&mut *request.slots.lock());
        let mut runs = Vec::new();
        for run in claimed {
            let cancel = CancellationToken::new();
            self.running.borrow_mut().insert(run.event, cancel.clone());
            let _model_in_use = match &run.job {
                RunSpec::Agent(job) if has_usual_slots => self.slots.models.try_acquire(&job.kit.model, 1),
                _ => None,
            };
            runs.push((
                Claimed { is_overdue: wait_clock.is_overdue(&run), run, cancel, _model_in_use },
                slots.pop(),
            ));
        }
        ClaimedRuns { runs, rest }
    }

    /// The pace limits what is spent, so a run does not count if its model is failing or will not be asked.
    async fn count_against(&self, pace: &mut RunPace, run: &Run) {
        let spends = match &run.job {
            RunSpec::Agent(job) => {
                pace.chain = self.chain(&job.kit.model);
                pace.is_unpaced = !job.paced;
                let may_spend = job.paced && !*pace.chain.is_failing.borrow();
                may_spend && self.reached_cap(run, job.kit.daily_tokens).await.is_none()
            }
            RunSpec::Cron(job) if job.trigger.as_ref().is_some_and(|it| it.paced && !job.task.no_agent) => {
                pace.chain = self.chain(&job.task.kit.model);
                true
            }
            _ => false,
        };
        if spends {
            pace.recent.record(self.deps.clock.steady_now(), RUN_PACE.period);
        }
    }
}
