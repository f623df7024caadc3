//! Runs the real actors on real SQLite, with a scripted chat and model, and a clock that jumps over idle time.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use hermes_actors::ingress::{Submit, Verdict, VerifiedEvent};
use hermes_actors::metrics::Metrics;
use hermes_actors::model::agent::usage::Tokens;
use hermes_actors::model::alert::controls::Controls;
use hermes_actors::model::event::State;
use hermes_actors::model::names::ProfileName;
use hermes_actors::model::pacing::Rate;
use hermes_actors::model::route::Route;
use hermes_actors::model::route::auth::SignedRequest;
use hermes_actors::model::route::script::Script as RouteScript;
use hermes_actors::model::session::access::Access;
use hermes_actors::model::time::after;
use hermes_actors::notices::NoticeTarget;
use hermes_actors::pipeline::{Parts, Pipeline};
use hermes_actors::ports::{
    Clock, Completion, Features, Host, Limits, Model, ModelError, Platform, ScriptError, SendOutcome,
    SendRequest,
};
use hermes_actors::profile::Bot;
use hermes_actors::scheduler::CheckJobs;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use crate::app::plan::Plan;
use crate::app::routes::RouteFiles;
use crate::home::Home;
use crate::host::Machine;
use crate::problems::Problems;
use crate::storage;

pub const OPERATOR: &str = "operator";

/// How the chat and the model behave in one test, and how the gateway is configured.
pub struct Script {
    /// Decides a send from the time since the start and the text. `None` means that the chat accepts the message.
    pub chat: fn(Duration, &str) -> Option<SendOutcome>,
    /// Decides a reply from the time since the start and the prompt. `None` means that the model never answers.
    pub model: fn(Duration, &str) -> Option<Result<String, ModelError>>,
    pub model_takes: Duration,
    pub connects_after: Duration,
    pub limits: Limits,
    pub can_edit: bool,
    pub sustained_rate: Option<Rate>,
    /// Top-level keys of `config.yaml`.
    pub settings: &'static str,
    /// Further keys of both routes, each after a comma.
    pub route: &'static str,
    /// Further routes, each after a comma.
    pub more_routes: &'static str,
}

impl Default for Script {
    fn default() -> Self {
        let model = |_, prompt: &str| Some(Ok(format!("summary of {prompt}")));
        Self {
            chat: |_, _| None,
            model,
            model_takes: Duration::ZERO,
            connects_after: Duration::ZERO,
            limits: Limits::NONE,
            can_edit: false,
            sustained_rate: None,
            settings: "",
            route: "",
            more_routes: "",
        }
    }
}

/// The clock, the chat platform, the model and the host, all of which follow one script.
pub struct World {
    script: Script,
    began: Instant,
    /// The time that `Bench::jump` has skipped. It counts as elapsed, but tokio's timers did not see it.
    jumped: Mutex<Duration>,
    /// How far `Bench::step_clock` has moved the date. It does not count as elapsed.
    stepped: Mutex<SignedDuration>,
    attempts: Mutex<Vec<Attempt>>,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub at: Duration,
    pub chat: String,
    pub text: String,
    /// The id of the message that it sends or edits.
    pub message_id: String,
    pub replies_to: Option<String>,
    pub is_edit: bool,
    pub controls: Controls,
}

impl Clock for World {
    fn now(&self) -> Timestamp {
        after("2026-03-02T00:00:00Z".parse().unwrap(), self.elapsed()) + *self.stepped.lock().unwrap()
    }

    fn monotonic(&self) -> Duration {
        self.elapsed()
    }
}

impl World {
    fn elapsed(&self) -> Duration {
        self.began.elapsed() + *self.jumped.lock().unwrap()
    }
}

impl Platform for World {
    fn limits(&self, _: &str) -> Limits {
        self.script.limits
    }

    fn traits(&self) -> Features {
        Features { can_edit: self.script.can_edit, ..Features::default() }
    }

    fn sustained_rate(&self) -> Option<Rate> {
        self.script.sustained_rate
    }

    fn connected(&self) -> LocalBoxFuture<'_, ()> {
        let due = self.began + self.script.connects_after;
        Box::pin(async move {
            if Instant::now() < due {
                sleep_until(due).await;
            }
        })
    }

    fn send<'a>(&'a self, request: &'a SendRequest) -> LocalBoxFuture<'a, SendOutcome> {
        let at = self.elapsed();
        let chat = request.place.chat.id.clone();
        let part = &request.part;
        let mut attempts = self.attempts.lock().unwrap();
        let message_id = request.replaces().map_or_else(|| attempts.len().to_string(), String::from);
        attempts.push(Attempt {
            at,
            chat: chat.clone(),
            text: part.text().into(),
            message_id: message_id.clone(),
            replies_to: request.replies_to().map(String::from),
            is_edit: request.replaces().is_some(),
            controls: request.controls.clone(),
        });
        // A script may panic, which must not poison the lock.
        drop(attempts);
        let scripted = if chat == OPERATOR { None } else { (self.script.chat)(at, part.text()) };
        Box::pin(async { scripted.unwrap_or(request.sent_as(message_id)) })
    }
}

/// A route's script leaves the payload as it is, after as many seconds as the payload's `script_takes` says.
impl Host for World {
    fn run_script<'a>(
        &'a self,
        _: &'a RouteScript,
        input: &'a str,
    ) -> LocalBoxFuture<'a, Result<String, ScriptError>> {
        let payload: Value = serde_json::from_str(input).unwrap();
        Box::pin(async move {
            tokio::time::sleep(Duration::from_secs(payload["script_takes"].as_u64().unwrap_or(0))).await;
            match payload["script_fails"].as_bool() {
                Some(true) => Err(ScriptError::Failed("it was told to".into())),
                _ => Ok("{}".into()),
            }
        })
    }

    fn run_job_script<'a>(&'a self, script: &'a RouteScript) -> LocalBoxFuture<'a, Result<String, String>> {
        Machine.run_job_script(script)
    }

    fn read_list(&self, path: &Path) -> std::io::Result<String> {
        Machine.read_list(path)
    }
}

impl Model for World {
    fn name(&self) -> &str {
        "scripted"
    }

    fn context_tokens(&self) -> usize {
        8192
    }

    fn complete<'a>(
        &'a self,
        request: &hermes_actors::ports::ModelRequest,
    ) -> LocalBoxFuture<'a, Result<Completion, ModelError>> {
        match (self.script.model)(self.elapsed(), &request.messages.last().unwrap().text) {
            Some(result) => Box::pin(async {
                if !self.script.model_takes.is_zero() {
                    tokio::time::sleep(self.script.model_takes).await;
                }
                result.map(|text| Completion {
                    text,
                    tokens: Tokens { input: 10, output: 2 },
                    ..Completion::default()
                })
            }),
            None => Box::pin(std::future::pending()),
        }
    }
}

/// A home with the routes `direct` and `agent`, and the scripted world around it.
pub struct Setup {
    pub home: Home,
    pub world: Arc<World>,
    routes: RouteFiles,
    _folder: TempDir,
}

/// All the actors, running on a `Setup`.
pub struct Bench {
    pub pipeline: Arc<Pipeline>,
    setup: Setup,
}

impl Deref for Bench {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}

pub fn on_paused_clock(test: impl Future<Output = ()>) {
    let runtime =
        || tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    actix::System::with_tokio_rt(runtime).block_on(test);
}

pub fn on_bench(script: Script, test: impl AsyncFnOnce(Bench)) {
    on_paused_clock(async {
        let (setup, parts) = Setup::new(script);
        let pipeline = Pipeline::start(parts);
        pipeline.routes.replace_rosters(setup.routes.rosters.clone());
        pipeline.routes.replace(setup.routes.table());
        test(Bench { pipeline, setup }).await;
    });
}

impl Setup {
    pub fn new(script: Script) -> (Self, Parts) {
        // The home is kept in memory where possible, since no test here depends on syncing to disk.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let problems = Problems::default();
        let home = Home::at(folder.path().into());
        let route = "secret: s, prompt: '{text}', deliver: local, mirror_to_session: true, mirror_creates_session: true";
        let route = format!("{route}{}", script.route);
        let routes =
            format!("{{agent: {{{route}}}, direct: {{{route}, deliver_only: true}}{}}}", script.more_routes);
        let config = format!(
            "platforms: {{telegram: {{enabled: false}}, webhook: {{routes: {routes}}}}}\n{}",
            script.settings
        );
        std::fs::write(home.config(), config).unwrap();
        std::fs::create_dir(home.scripts()).unwrap();
        std::fs::write(home.scripts().join("slow.py"), "").unwrap();
        let Plan { settings, mut profiles, routes, .. } = Plan::read(&home, &problems);
        problems.into_result().unwrap();

        let world = Arc::new(World {
            script,
            began: Instant::now(),
            jumped: Mutex::default(),
            stepped: Mutex::default(),
            attempts: Mutex::default(),
        });
        let mut profile = profiles.remove(0).open(&Arc::default(), &mut Vec::new()).unwrap();
        profile.model = Ok(world.clone());
        profile.channels = BTreeMap::from([(
            "local".into(),
            Bot::new(world.clone(), Access::everyone(), Some("main".into())),
        )]);
        let operator = NoticeTarget {
            profile: ProfileName::default(),
            platform: "local".into(),
            chat: Some(OPERATOR.into()),
            thread: None,
        };
        let parts = Parts {
            ledger: storage::open_ledger(&home, crate::app::limits(&settings)).unwrap(),
            clock: world.clone(),
            metrics: Metrics::new().unwrap(),
            host: world.clone(),
            profiles: vec![(profile, storage::open_sessions(&home).unwrap())],
            notify_failures: Some(operator),
        };
        (Self { home, world, routes, _folder: folder }, parts)
    }

    pub fn route(&self, name: &str) -> Arc<Route> {
        self.routes.table()[name].clone()
    }

    /// The text is also the event's delivery id.
    pub fn verified_event(&self, route: &str, text: &str) -> VerifiedEvent {
        self.verified_payload(route, text, &json!({"text": text}))
    }

    pub fn verified_payload(&self, route: &str, delivery_id: &str, payload: &Value) -> VerifiedEvent {
        self.verified_body(route, delivery_id, &payload.to_string())
    }

    pub fn verified_body(&self, route: &str, delivery_id: &str, body: &str) -> VerifiedEvent {
        let route = self.route(route);
        let mut headers = route.auth.sign(delivery_id, body.as_bytes(), self.world.now()).headers;
        headers.add("X-Request-ID", delivery_id);
        let request = SignedRequest { headers: &headers, query: "", now: self.world.now() };
        VerifiedEvent { verified: route.auth.verify(&request, body.into()).unwrap(), route, headers }
    }

    /// Returns the time, in seconds from the start, and the text of each attempt to send to a chat.
    pub fn attempts(&self, chat: &str) -> Vec<(u64, String)> {
        let attempts = self.world.attempts.lock().unwrap();
        attempts
            .iter()
            .filter(|attempt| attempt.chat == chat)
            .map(|attempt| (attempt.at.as_secs(), attempt.text.clone()))
            .collect()
    }

    pub fn sent_to(&self, chat: &str) -> Vec<Attempt> {
        self.world.attempts.lock().unwrap().iter().filter(|attempt| attempt.chat == chat).cloned().collect()
    }

    /// Returns the state of an event, or `None` once retention has removed the event.
    pub fn state(&self, delivery_id: &str) -> Option<State> {
        let reports = storage::ledger_reports(&self.home).unwrap()?;
        let event = reports.find(delivery_id).unwrap().pop()?;
        Some(event.state)
    }
}

impl Bench {
    pub async fn post(&self, route: &str, text: &str) {
        assert!(matches!(self.submit(self.verified_event(route, text)).await, Verdict::Stored { .. }));
    }

    pub async fn submit(&self, event: VerifiedEvent) -> Verdict {
        let (reply, replied) = oneshot::channel();
        self.pipeline.ingress.do_send(Submit { event, reply });
        replied.await.unwrap()
    }

    /// Replaces a text in `config.yaml`, and puts the routes and people that result in force.
    pub fn reload(&self, text: &str, replacement: &str) {
        let config = std::fs::read_to_string(self.home.config()).unwrap();
        std::fs::write(self.home.config(), config.replace(text, replacement)).unwrap();
        let routes = Plan::read(&self.home, &Problems::default()).routes;
        self.pipeline.routes.replace_rosters(routes.rosters.clone());
        self.pipeline.routes.replace(routes.table());
    }

    /// Lets everything happen that is due by this many seconds from the start.
    pub async fn run_until(&self, seconds: u64) {
        sleep_until(self.world.began + Duration::from_secs(seconds)).await;
    }

    /// Moves the date, as downtime or a machine's sleep would, and lets a second pass.
    pub async fn jump(&self, by: Duration) {
        *self.world.jumped.lock().unwrap() += by - Duration::from_secs(1);
        self.pipeline.scheduler.do_send(CheckJobs(self.home.profile.clone()));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }

    /// Sets the date, as an operator or a time server would.
    pub fn step_clock(&self, hours: i64) {
        *self.world.stepped.lock().unwrap() += SignedDuration::from_hours(hours);
    }

    /// Replaces the cron jobs. Each job's id is its index, and each delivers to the chat `main`.
    pub fn set_jobs(&self, jobs: &[Value]) {
        let job = |(n, job): (usize, &Value)| {
            let mut job = job.clone();
            job["id"] = n.to_string().into();
            job["deliver"] = "local:main".into();
            job["attach_to_session"] = true.into();
            job
        };
        let all = jobs.iter().enumerate().map(job).collect();
        crate::home::cron_jobs::edit(&self.home, |jobs| std::io::Result::Ok(std::mem::replace(jobs, all)))
            .unwrap();
        self.pipeline.scheduler.do_send(CheckJobs(self.home.profile.clone()));
    }
}
