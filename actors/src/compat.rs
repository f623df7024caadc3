//! Released names that have moved or changed. Nothing in this project uses them.
//!
//! Each module here is re-exported by the module of the same name. Enums and tuple structs are renamed with `use`,
//! since a type alias would not bring their variants and constructors along.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;

use crate::model::agent::tool::Checkpoint;
use crate::model::event::{Origin, Work};
use crate::model::message::lane_order::Postponed;
use crate::model::message::place::{Chat, Place};
use crate::model::names::{EventId, ProfileName};
use crate::model::route::fan_out::Coverage;
use crate::model::route::target::{Fanout, Homes, Target, TargetError};
use crate::model::route::template::Scope;
use crate::model::route::{Content, Route};
use crate::model::secret::Scrubber;
use crate::model::session::{Applied, Entry, Session};
use crate::pipeline::Pipeline;
use crate::ports::{
    Claim, LastSeen, LedgerStore, Mute, NextDelivery, SessionWrite, SessionWriteId, StoreResult, Ticket,
};
use crate::profile::Profile;
use crate::renderer::RouteChecks;
use crate::runtime::Address;
use crate::session_store::SessionStore;

macro_rules! renamed {
    ($($old:ident $(<$lifetime:lifetime>)? = $new:ty;)+) => {
        $(#[deprecated = "it has a new name, which this alias gives"] pub type $old $(<$lifetime>)? = $new;)+
    };
}

pub mod model {
    pub use crate::model::agent::{fence, silence, usage};
    pub use crate::model::cron::schedule;
    pub use crate::model::event::{excerpt, group, payload};
    pub use crate::model::message::{digest, document, place};
    pub use crate::model::route::{filter, jinja, pattern, script, shrink, template};
    pub use crate::model::session::{access, command};

    pub mod auth {
        pub use crate::model::route::auth::{SignedRequest as Request, SignedTime as Stamp, *};
    }

    pub mod history {
        pub use crate::model::agent::history::*;
        renamed! { Errand<'a> = UnattendedPrompt<'a>; Setting<'a> = PromptContext<'a>; }
    }

    pub mod kit {
        pub use crate::model::agent::options::*;
        renamed! { Kit = RunOptions; }
    }

    pub mod moment {
        pub use crate::model::time::moment::{format_local as spelt, *};
    }

    pub mod recall {
        pub use crate::model::session::recall::*;
        renamed! { Source = MirrorSource; }
    }

    pub mod request {
        pub use crate::model::event::request::*;
        renamed! { Source = FieldSource; }
    }

    pub mod target {
        pub use crate::model::route::target::*;
        renamed! { Manner = SendOptions; }

        #[deprecated = "a sender's own id may hold the mark: use StoredEvent::copy_for"]
        pub fn label_of_copy(delivery_id: &str) -> Option<&str> {
            Some(delivery_id.rsplit_once(COPY_MARK)?.1)
        }

        #[deprecated = "a sender's own id may hold the mark: the ledger knows each copy's parent"]
        pub fn original_id(delivery_id: &str) -> &str {
            delivery_id.split_once(COPY_MARK).map_or(delivery_id, |(original, _)| original)
        }
    }

    pub mod tool {
        pub use crate::model::agent::tool::*;
        renamed! { Trail = Checkpoint; }
    }
}

pub mod event {
    pub use crate::model::event::RunSpec as Job;
    renamed! { AgentJob = crate::model::event::WebhookRun; }
}

pub mod names {
    pub use crate::model::random::{fresh_id, fresh_id_at, unguessable};
}

pub mod pacing {
    pub use crate::model::time::{after, before};

    #[deprecated = "use time::duration_between(earlier, later)"]
    pub fn until(later: jiff::Timestamp, earlier: jiff::Timestamp) -> std::time::Duration {
        crate::model::time::duration_between(earlier, later)
    }
}

pub mod text {
    pub use crate::model::time::rounded;
}

pub mod ports {
    pub use crate::ports::SessionWriteId as OwedId;
    use crate::ports::{Features, LastSeen, ModelRequest, SendRequest, SessionWrite};
    renamed! {
        Heard = LastSeen;
        Owed = SessionWrite;
        Parcel<'a> = SendRequest<'a>;
        Request<'a> = ModelRequest<'a>;
        Traits = Features;
    }
}

pub mod profile {
    renamed! { Channel = crate::profile::Bot; }
}

pub mod renderer {
    pub use crate::renderer::RejectionKind as Stopped;
    use crate::renderer::{DryRun, Rejection, RouteChecks, RouteInput};
    renamed! { Case = RouteInput; Rehearsal = DryRun; Screen<'a> = RouteChecks<'a>; Stop = Rejection; }
}

pub mod scheduler {
    use crate::model::event::{Kind, Origin};
    pub use crate::mutes::mute_length;

    #[deprecated = "use EventStore::cron_job_of"]
    pub fn job_of(origin: &Origin) -> Option<&str> {
        let (job, _occasion) = origin.delivery_id.split_once('@')?;
        (origin.kind == Kind::Cron).then_some(job)
    }
}

/// Defines each old method as a call of the new one.
macro_rules! forwarded {
    ($($old:ident = $new:ident($($argument:ident: $type:ty),*) -> $output:ty;)+) => {$(
        #[doc(hidden)]
        #[deprecated = "it has a new name, which compat.rs gives"]
        pub fn $old(&mut self, $($argument: $type),*) -> StoreResult<$output> {
            self.$new($($argument),*)
        }
    )+};
}

impl dyn LedgerStore + '_ {
    forwarded! {
        go_on = advance(event: EventId, work: &Work) -> (Ticket, Origin);
        save_trail = save_checkpoint(event: EventId, checkpoint: &Checkpoint) -> ();
        keep_waiting = save_pending_approval(session: &Session, checkpoint: &Checkpoint) -> ();
        take_waiting = take_pending_approval(session: &Session, before: Timestamp) -> Option<(Timestamp, Checkpoint)>;
        set_heard = set_last_seen(route: &str, last_seen: LastSeen) -> Option<LastSeen>;
        owe = enqueue_session_write(entry: &Entry, event: Option<EventId>) -> ();
        owed = pending_session_writes(profile: &ProfileName, limit: usize) -> Vec<SessionWrite>;
        discharge = ack_session_write(write: SessionWriteId, outcome: Applied) -> ();
        set_trouble = set_outage(key: &str, is_failing: bool) -> bool;
        forget_trouble = forget_outage(key: &str) -> ();
    }

    #[doc(hidden)]
    #[deprecated = "use claim_next"]
    pub fn claim_delivery(
        &mut self,
        chat: &Chat,
        alerts_from: Option<Timestamp>,
    ) -> StoreResult<NextDelivery<Claim>> {
        self.claim_next(
            chat,
            Postponed { alerts_until: alerts_from, notices_until: alerts_from, ..Postponed::default() },
        )
    }

    #[doc(hidden)]
    #[deprecated = "use waiting_behind and claim"]
    pub fn claim_behind(
        &mut self,
        head: &Claim,
        takes: &mut dyn FnMut(&Claim) -> bool,
    ) -> StoreResult<Vec<Claim>> {
        let mut taken = Vec::new();
        while let Some(next) =
            self.waiting_behind(taken.last().unwrap_or(head), 1)?.pop().filter(|next| takes(next))
        {
            self.claim(&next)?;
            taken.push(next);
        }
        Ok(taken)
    }
}

/// Each of these is now a call on one of `Pipeline`'s fields.
#[doc(hidden)]
impl Pipeline {
    #[deprecated = "use health.check_readiness()"]
    pub async fn readiness(&self) -> Result<(), String> {
        self.health.check_readiness().await
    }

    #[deprecated = "use health.is_in_doubt()"]
    pub fn is_in_doubt(&self) -> bool {
        self.health.is_in_doubt()
    }

    #[deprecated = "use profiles.iter()"]
    pub fn profiles(&self) -> impl Iterator<Item = &Arc<Profile>> {
        self.profiles.iter()
    }

    #[deprecated = "use profiles.get()"]
    pub fn profile(&self, name: &ProfileName) -> Option<&Arc<Profile>> {
        self.profiles.get(name)
    }

    #[deprecated = "use profiles.home_chat()"]
    pub fn home_chat(&self, profile: &ProfileName, platform: &str) -> Result<Option<String>, TargetError> {
        self.profiles.home_chat(profile, platform)
    }

    #[deprecated = "use clock.now()"]
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    #[deprecated = "use session_stores.get()"]
    pub fn sessions(&self, profile: &ProfileName) -> Option<&Address<SessionStore>> {
        self.session_stores.get(profile)
    }

    #[deprecated = "use watchers.subscribe()"]
    pub fn settlements(&self) -> watch::Receiver<()> {
        self.watchers.subscribe()
    }

    #[deprecated = "build RouteChecks from host and routes.scrubber()"]
    pub fn screen(&self) -> RouteChecks<'_> {
        RouteChecks { host: &self.host, scrubber: self.routes.scrubber() }
    }

    #[deprecated = "use routes.replace()"]
    pub fn set_routes(&self, routes: BTreeMap<String, Arc<Route>>) {
        self.routes.replace(routes);
    }

    #[deprecated = "use routes.get()"]
    pub fn route(&self, profile: &ProfileName, name: &str) -> Option<Arc<Route>> {
        self.routes.get(profile, name)
    }

    #[deprecated = "use routes.scrubber()"]
    pub fn scrubber(&self) -> Scrubber {
        self.routes.scrubber()
    }

    #[deprecated = "use mutes.mute()"]
    pub async fn mute(&self, route: &Route, length: Duration, asked_in: Option<Place>) -> StoreResult<Mute> {
        self.mutes.mute(route, length, asked_in).await
    }

    #[deprecated = "use mutes.unmute()"]
    pub async fn unmute(self: &Arc<Self>, route: &str) -> StoreResult<Option<Mute>> {
        self.mutes.unmute(route).await
    }
}

impl crate::renderer::RouteChecks<'_> {
    #[deprecated(note = "use `dry_run`, which also knows who is on call")]
    #[doc(hidden)]
    pub async fn rehearse(
        &self,
        input: crate::renderer::RouteInput,
        homes: Homes<'_>,
    ) -> crate::renderer::DryRun {
        let profile = &input.route.profile.clone();
        let roster = &Default::default();
        self.dry_run(
            input,
            crate::model::oncall::Directory { profile, homes, roster, now: Default::default() },
        )
        .await
    }
}

impl Route {
    #[deprecated = "it does not know the rules of `deliver`"]
    pub fn targets_for(&self, label: &str, served: &[String]) -> Vec<&Target> {
        match self.all_targets().find(|target| target.label() == label) {
            Some(own) => vec![own],
            None => self.targets.iter().filter(|target| !served.contains(&target.label())).collect(),
        }
    }

    #[deprecated = "it does not know the rules of `deliver`"]
    pub fn fan_out(
        &self,
        content: Content,
        scope: Scope,
        homes: Homes,
        only: Option<&[&Target]>,
    ) -> Result<Fanout, TargetError> {
        let targets = only.map_or_else(|| self.targets.iter().collect(), <[_]>::to_vec);
        let resolved = targets.iter().map(|target| target.resolved(&self.profile, scope, homes)).collect();
        let coverage = if only.is_some() { Coverage::Replay } else { Coverage::All };
        self.fan_out_to(content, resolved, self.send_options(scope, homes), coverage)
    }
}
