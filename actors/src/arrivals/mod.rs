//! A cluster's intake. Every node stores its webhooks as arrivals, and the leader admits them to the ledger's queues.
//!
//! `Arrivals` is a node's end. It stores one batch at a time, and the intake permits bound what waits for the next. A
//! crash costs the batch in flight, whose senders have had no answer yet.

pub(crate) mod admitter;
mod endings;
pub(crate) mod export;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;

use self::endings::Endings;
use crate::metrics::Meter;
use crate::model::event::arrival::IntakeNote;
use crate::model::event::{Origin, State};
use crate::model::names::EventId;
use crate::ports::{ArrivalStore, ArrivingEvent, Reception, StoreError, StoreResult};
use crate::runtime::Pending;

const MAX_BATCH: usize = 256;
/// A batch is copied a few times on its way out, so this bounds a node's memory.
const MAX_BATCH_BYTES: usize = 512 << 10;

#[derive(Clone)]
pub(crate) struct Arrivals {
    store: Arc<dyn ArrivalStore>,
    requests: mpsc::UnboundedSender<(Request, Pending)>,
    endings: Endings,
    is_failing: Arc<AtomicBool>,
    meter: Meter,
}

enum Request {
    Event(Box<ArrivingEvent>, oneshot::Sender<StoreResult<Reception>>),
    Note(IntakeNote, oneshot::Sender<StoreResult<()>>),
}

impl Arrivals {
    pub fn start(store: Arc<dyn ArrivalStore>, meter: Meter) -> Self {
        let (requests, queue) = mpsc::unbounded_channel();
        let is_failing = Arc::<AtomicBool>::default();
        let writer =
            ArrivalWriter { store: store.clone(), is_failing: is_failing.clone(), meter: meter.clone() };
        actix::spawn(writer.run(queue));
        Self { endings: Endings::start(store.clone()), store, requests, is_failing, meter }
    }

    /// Returns once the event is committed or refused.
    pub async fn store(&self, event: ArrivingEvent) -> StoreResult<Reception> {
        self.ask(|reply| Request::Event(event.into(), reply)).await
    }

    /// The note is stored even if the future is dropped.
    pub fn note(&self, note: IntakeNote) -> impl Future<Output = StoreResult<()>> + use<> {
        self.ask(|reply| Request::Note(note, reply))
    }

    fn ask<T, F>(&self, request: F) -> impl Future<Output = StoreResult<T>> + use<T, F>
    where
        F: FnOnce(oneshot::Sender<StoreResult<T>>) -> Request,
    {
        let (reply, replied) = oneshot::channel();
        let _ = self.requests.send((request(reply), Pending::new(&self.meter)));
        async { replied.await.unwrap_or_else(|_| Err(StoreError::transient("the request was dropped"))) }
    }

    /// Returns false if the database cannot say.
    pub async fn is_duplicate(&self, origin: Origin) -> bool {
        let store = self.store.clone();
        matches!(spawn_blocking(move || store.is_duplicate(&origin)).await, Ok(Ok(true)))
    }

    /// The receiver resolves once the event and its copies have all ended in one state, and fails if their ends differ.
    pub fn watch(&self, event: EventId) -> oneshot::Receiver<State> {
        self.endings.watch(event)
    }

    pub fn unreachable(&self) -> Option<String> {
        self.store.unreachable()
    }

    /// Whether the last batch failed, or the next one is known to fail.
    pub fn is_failing(&self) -> bool {
        self.is_failing.load(Ordering::Relaxed) || self.unreachable().is_some()
    }
}

struct ArrivalWriter {
    store: Arc<dyn ArrivalStore>,
    is_failing: Arc<AtomicBool>,
    meter: Meter,
}

impl ArrivalWriter {
    async fn run(self, mut queue: mpsc::UnboundedReceiver<(Request, Pending)>) {
        while let Some(first) = queue.recv().await {
            let (batch, pending): (Vec<_>, Vec<_>) = fill_batch(first, &mut queue).into_iter().unzip();
            pending.iter().for_each(Pending::open);
            let store = self.store.clone();
            let written = spawn_blocking(move || write(&*store, batch)).await.unwrap_or_else(|_| {
                self.meter.count_restart();
                Err(StoreError::transient("the writer panicked"))
            });
            self.log_change(&written);
            // Each further batch might wait as long for the same failure, and senders do not wait that long.
            while let Err(error) = &written
                && let Ok((request, _)) = queue.try_recv()
            {
                request.fail(error);
            }
        }
    }

    fn log_change(&self, written: &StoreResult<()>) {
        let was_failing = self.is_failing.swap(written.is_err(), Ordering::Relaxed);
        match written {
            Err(error) if !was_failing => {
                tracing::error!("Events cannot be stored: {error}. Senders get 503 until they can");
            }
            Ok(()) if was_failing => tracing::info!("Events are stored again"),
            _ => {}
        }
    }
}

fn fill_batch(
    first: (Request, Pending),
    queue: &mut mpsc::UnboundedReceiver<(Request, Pending)>,
) -> Vec<(Request, Pending)> {
    let mut bytes = first.0.payload_bytes();
    let mut batch = vec![first];
    while batch.len() < MAX_BATCH
        && bytes < MAX_BATCH_BYTES
        && let Ok(next) = queue.try_recv()
    {
        bytes += next.0.payload_bytes();
        batch.push(next);
    }
    batch
}

/// Answers every request of the batch. Fails only if the database as a whole does.
fn write(store: &dyn ArrivalStore, batch: Vec<Request>) -> StoreResult<()> {
    let mut events = Vec::new();
    let mut notes = Vec::new();
    for request in &batch {
        match request {
            Request::Event(event, _) => events.push(&**event),
            Request::Note(note @ IntakeNote::Seen { .. }, _) if notes.contains(note) => {}
            Request::Note(note, _) => notes.push(note.clone()),
        }
    }
    match store.store(&events, &notes) {
        Ok(receptions) => {
            answer(batch, receptions);
            Ok(())
        }
        Err(error) if error.is_transient() => {
            batch.into_iter().for_each(|request| request.fail(&error));
            Err(error)
        }
        // One bad event must not take the others with it, so each is stored alone.
        Err(_) if batch.len() > 1 => batch.into_iter().try_for_each(|request| write(store, vec![request])),
        Err(error) => {
            tracing::error!("An event cannot be stored, and its sender gets 503: {error}");
            batch.into_iter().for_each(|request| request.fail(&error));
            Ok(())
        }
    }
}

fn answer(batch: Vec<Request>, receptions: Vec<Reception>) {
    let mut receptions = receptions.into_iter();
    for request in batch {
        match request {
            Request::Event(_, reply) => drop(receptions.next().map(|it| reply.send(Ok(it)))),
            Request::Note(_, reply) => drop(reply.send(Ok(()))),
        }
    }
}

impl Request {
    fn payload_bytes(&self) -> usize {
        match self {
            Self::Event(event, _) => event.submission.event.payload.len(),
            Self::Note(..) => 0,
        }
    }

    fn fail(self, error: &StoreError) {
        match self {
            Self::Event(_, reply) => drop(reply.send(Err(error.clone()))),
            Self::Note(_, reply) => drop(reply.send(Err(error.clone()))),
        }
    }
}
