//! Restarts an actor after a panic, with its address and mailbox. actix's own `Supervisor` does not.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;

use actix::{Actor, Context, Supervised};

/// Panics survived, by actor.
#[derive(Clone, Debug, Default)]
pub struct Restarts(Arc<Mutex<BTreeMap<&'static str, u64>>>);

impl Restarts {
    pub fn snapshot(&self) -> BTreeMap<&'static str, u64> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn count(&self, actor: &'static str) {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let restarts = counts.entry(actor).or_default();
        *restarts += 1;
        tracing::error!(
            restarts,
            "{actor} panicked and was restarted; its work is still in the ledger. This is a bug"
        );
    }
}

/// The message that panicked gets no reply. The actor keeps its fields, and `started` runs again.
pub(crate) fn supervise<A>(name: &'static str, context: Context<A>, actor: A, restarts: Restarts)
where
    A: Actor<Context = Context<A>> + Supervised,
{
    let mut running = context.into_future(actor);
    actix::spawn(poll_fn(move |task| {
        catch_unwind(AssertUnwindSafe(|| Pin::new(&mut running).poll(task))).unwrap_or_else(|_| {
            restarts.count(name);
            if !running.restart() {
                return Poll::Ready(());
            }
            task.waker().wake_by_ref();
            Poll::Pending
        })
    }));
}

#[cfg(test)]
mod tests {
    use actix::{AsyncContext, Handler, Message, System};

    use super::*;

    struct Divider;

    #[derive(Message)]
    #[rtype(result = "u32")]
    struct Divide(u32);

    impl Actor for Divider {
        type Context = Context<Self>;
    }

    impl Supervised for Divider {}

    impl Handler<Divide> for Divider {
        type Result = u32;

        fn handle(&mut self, Divide(by): Divide, _: &mut Context<Self>) -> u32 {
            12 / by
        }
    }

    #[test]
    fn messages_queued_behind_a_panic_are_handled() {
        System::new().block_on(async {
            let (context, restarts) = (Context::new(), Restarts::default());
            let divider = context.address();
            let replies = [4, 0, 3].map(|by| divider.send(Divide(by)));
            supervise("Divider", context, Divider, restarts.clone());
            let replies = futures_util::future::join_all(replies).await;
            assert_eq!(replies.into_iter().map(Result::ok).collect::<Vec<_>>(), [Some(3), None, Some(4)]);
            assert_eq!(restarts.snapshot()["Divider"], 1);
        });
    }
}
