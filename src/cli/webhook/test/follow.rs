//! Follows a test event by reading the ledger.

use std::time::Duration;

use anyhow::{Result, bail};
use hermes_actors::model::event::{Stage, State};
use hermes_actors::model::text::one_line;
use hermes_actors::model::time::duration_between;
use hermes_actors::model::time::rounded;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::app::databases;
use crate::app::lock::Running;
use crate::cli::output;
use crate::cli::webhook::Served;
use crate::inspect::story::{MirrorOutcome, Story, TimelineEntry};
use crate::inspect::trial::Trial;
use crate::inspect::{MIRROR_IS_OFF, MirrorState};
use crate::reports::{EventSummary, LedgerReports};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// This outlasts a change of the leader.
const TIME_TO_ADMIT: Duration = Duration::from_secs(30);
const DETAIL_CHARS: usize = 500;

pub(super) struct Follower<'a> {
    pub served: &'a Served,
    pub trial: &'a Trial,
    pub prints: bool,
    /// The gateway's answer says that the event has ended. A node of a cluster answers before its leader records that.
    pub has_ended: bool,
}

/// What the ledger held for the test event when it was last read.
struct LastReading {
    story: Story,
    /// The event's copies for the route's other targets.
    copies: Vec<EventSummary>,
    /// The stories of those copies that add to the message, such as a finding.
    follow_ups: Vec<Story>,
    is_gateway_running: bool,
}

impl Follower<'_> {
    /// Follows the event, and returns whether the gateway stored it. With no `timeout`, the ledger is read only
    /// once, and an unfinished event is not an error.
    pub async fn follow(&self, timeout: Option<Duration>, report: &mut Value) -> Result<bool> {
        let Some(reading) = self.poll(timeout).await? else { return Ok(false) };
        report["event"] = json!(reading.story);
        report["copies"] = json!(reading.copies);
        if self.prints {
            for copy in reading.copies.iter().filter(|copy| !copy.is_follow_up) {
                say!("  {} {}", copy.id, one_line(&copy.last_step, DETAIL_CHARS));
            }
            for story in &reading.follow_ups {
                let EventSummary { id, copy_for, .. } = &story.summary;
                say!(
                    "\n  It is followed by {id}, for {}:",
                    one_line(copy_for.as_deref().unwrap_or("its chat"), DETAIL_CHARS)
                );
                self.print_steps(story, 0);
            }
        }
        self.report_outcome(&reading, timeout)?;
        Ok(true)
    }

    /// Reads the ledger until the event ends, the gateway stops or time runs out. Returns `None` if the ledger
    /// does not have the event.
    async fn poll(&self, timeout: Option<Duration>) -> Result<Option<LastReading>> {
        let Some(ledger) = databases::ledger_reports(&self.served.gateway)? else { return Ok(None) };
        let began = Instant::now();
        let mut printed = 0;
        loop {
            // This check comes before the read, so that the read sees the last writes of a gateway that stopped.
            let is_gateway_running = Running::on(&self.served.gateway).is_some();
            let Some(story) = self.story(&*ledger)? else { return Ok(None) };
            printed += self.print_steps(&story, printed);
            let awaits_mirror =
                story.mirror.as_ref().is_some_and(|mirror| mirror.outcome == MirrorState::Pending);
            let copies = ledger.copies_of(story.summary.id)?;
            let is_open = copies.iter().chain([&story.summary]).any(|event| event.state.is_open());
            let has_time_left = timeout.is_some_and(|timeout| began.elapsed() < timeout);
            let awaits_record =
                self.has_ended && story.summary.state.is_open() && began.elapsed() < TIME_TO_ADMIT;
            let keeps_waiting =
                is_gateway_running && (awaits_record || ((is_open || awaits_mirror) && has_time_left));
            if !keeps_waiting {
                let mut follow_ups = Vec::new();
                for copy in copies.iter().filter(|copy| copy.is_follow_up) {
                    follow_ups.extend(Story::of(&*ledger, copy.clone())?);
                }
                return Ok(Some(LastReading { story, copies, follow_ups, is_gateway_running }));
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    fn report_outcome(&self, reading: &LastReading, timeout: Option<Duration>) -> Result<()> {
        let LastReading { story, copies, is_gateway_running, .. } = reading;
        let copies = copies.iter().filter(|copy| !copy.is_follow_up);
        let undelivered = [&story.summary].into_iter().chain(copies).find(|it| it.state != State::Delivered);
        let event = undelivered.unwrap_or(&story.summary);
        let hermes = format!("hermes{}", self.served.home.flag());
        let id = event.id;
        let last_step = one_line(&event.last_step, DETAIL_CHARS);
        match (event.state, timeout) {
            (State::Delivered, _) => self.print_ending(story),
            (State::Dead, _) => bail!(
                "{id} is a dead letter ({last_step}). Fix the cause, and then run: {hermes} deliveries replay {id}"
            ),
            (State::Muted, _) => bail!(
                "{id} was not delivered ({last_step}). If the alert of an earlier test holds it back, end that \
                 alert with: {hermes} alerts resolve ID"
            ),
            (state, _) if !state.is_open() => bail!("{id} was not delivered ({last_step})"),
            // What still runs after the delivery is its investigation.
            (State::Waiting | State::Running, None) if story.summary.state == State::Delivered => {
                self.print_ending(story)
            }
            (_, None) => remark!(
                "  The event is stored as {id}, and not delivered yet. To follow a test to its end, add --wait"
            ),
            _ if !is_gateway_running => {
                bail!("the gateway has stopped. {id} is stored, and is handled when the gateway starts again")
            }
            (state, Some(timeout)) => bail!(
                "{id} is still {} after {}, and the gateway keeps trying. To see why, run: {hermes} gateway status",
                state.word(),
                rounded(timeout)
            ),
        }
        Ok(())
    }

    fn story(&self, ledger: &dyn LedgerReports) -> Result<Option<Story>> {
        let event = ledger.find_on_route(&self.trial.route.name, &self.trial.delivery_id)?;
        Ok(event.map(|event| Story::of(ledger, event)).transpose()?.flatten())
    }

    /// Prints the steps that come after the first `printed`, and returns how many there are.
    fn print_steps(&self, story: &Story, printed: usize) -> usize {
        let dated = story.timeline.iter().filter_map(|entry| Some((entry.step.at?, entry)));
        let new_steps: Vec<_> = dated.skip(printed).collect();
        for (at, TimelineEntry { step, actor }) in new_steps.iter().filter(|_| self.prints) {
            let after = format!("+{}", rounded(duration_between(story.summary.received_at, *at)));
            let time = output::time_of_day(*at);
            let actor = format!("{actor:?}");
            let detail = one_line(&step.detail, DETAIL_CHARS);
            say!("  {time} {after:>8}  {actor:<14}  {:<9}  {detail}", step.stage);
        }
        new_steps.len()
    }

    fn print_ending(&self, story: &Story) {
        if !self.prints {
            return;
        }
        let Some(MirrorOutcome { outcome, advice }) = &story.mirror else { return };
        say!(
            "\n  Delivered as {}:\n{}\n",
            story.summary.id,
            output::indented(&output::indented(story.message.as_deref().unwrap_or_default()))
        );
        let last =
            story.timeline.iter().rfind(|it| it.step.stage == Stage::Mirror.word() && it.step.at.is_some());
        let detail = match *outcome {
            MirrorState::Off => MIRROR_IS_OFF,
            MirrorState::Pending => "not written yet",
            _ => last.map_or("", |entry| &entry.step.detail),
        };
        say!(
            "  Mirror: {detail}{}",
            advice.as_ref().map(|advice| format!(". {advice}.")).unwrap_or_default()
        );
    }
}
