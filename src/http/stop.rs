//! Stops the public listener without cutting off a request.
//!
//! actix-web's graceful stop drops each connection on which it has not yet read a whole request head, even if the
//! request has arrived. So that stop is used last, when only idle connections are left.

use std::net::{Shutdown, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use actix_web::dev::ServerHandle;
use socket2::SockRef;
use tokio::time::{sleep, timeout};

use super::connections::{Activity, Connections};

/// How long a stop waits for requests once it accepts no more connections. GitHub gives up on a waiting
/// connection after 10 seconds. With `SHUTDOWN_GRACE`, this must stay under the unit's `TimeoutStopSec`.
const GRACE_FOR_REQUESTS: Duration = Duration::from_secs(8);
/// How long a kept-alive connection has to begin one more request, while new connections are still served.
const GRACE_FOR_IDLE: Duration = Duration::from_secs(2);
/// The same while the port is closed. It is short, since senders are refused until the next gateway starts.
const GRACE_FOR_IDLE_WHEN_CLOSED: Duration = Duration::from_millis(250);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A connection is counted only when it reaches a worker, and actix-web does not say when the last one has. So no
/// connection must be busy for this many polls in a row. A second allows for a machine that is short of CPU or memory.
const QUIET_POLLS: u32 = 100;
/// The same while the port is closed, when senders are refused and do not just wait.
const QUIET_POLLS_WHEN_CLOSED: u32 = 10;

static IS_PORT_CLOSED: AtomicBool = AtomicBool::new(false);

/// actix-web's pause takes effect a moment after it returns, and an accept in that moment fails. That is no fault.
pub fn is_noise_from_closing(event: &tracing::Metadata) -> bool {
    IS_PORT_CLOSED.load(Ordering::SeqCst) && event.target() == "actix_server::accept"
}

pub struct PublicServer {
    pub(super) handle: ServerHandle,
    pub(super) connections: Arc<Connections>,
    /// The sockets that this process bound itself. It is empty if they are inherited.
    pub(super) own_sockets: Vec<TcpListener>,
}

impl PublicServer {
    /// Stops the server, and runs `other_work`, which is the rest of the gateway's shutdown.
    pub async fn stop(&self, other_work: impl Future<Output = ()>) {
        self.connections.stopping.cancel();
        if self.own_sockets.is_empty() {
            // Events are stored for as long as possible, since a model run may take longer than a sender waits.
            tokio::join!(other_work, self.wait_for_idle_connections(GRACE_FOR_IDLE));
            self.handle.pause().await;
            self.finish_requests(QUIET_POLLS).await;
        } else {
            self.close_port().await;
            tokio::join!(other_work, async {
                self.wait_for_idle_connections(GRACE_FOR_IDLE_WHEN_CLOSED).await;
                self.finish_requests(QUIET_POLLS_WHEN_CLOSED).await;
            });
        }
    }

    /// Nobody will accept from these sockets again. A refusal tells a proxy that it may safely try another gateway.
    async fn close_port(&self) {
        self.handle.pause().await;
        IS_PORT_CLOSED.store(true, Ordering::SeqCst);
        for socket in &self.own_sockets {
            // If this fails, the port closes when the process ends.
            let _ = SockRef::from(socket).shutdown(Shutdown::Read);
        }
    }

    async fn wait_for_idle_connections(&self, limit: Duration) {
        let _ = timeout(limit, async {
            while self.connections.count(Activity::Idle) > 0 {
                sleep(POLL_INTERVAL).await;
            }
        })
        .await;
    }

    async fn finish_requests(&self, quiet_polls_needed: u32) {
        let finished = timeout(GRACE_FOR_REQUESTS, async {
            let mut quiet_polls = 0;
            while quiet_polls < quiet_polls_needed {
                sleep(POLL_INTERVAL).await;
                quiet_polls = if self.connections.count(Activity::Busy) == 0 { quiet_polls + 1 } else { 0 };
            }
        });
        if finished.await.is_err()
            && let unfinished @ 1.. = self.connections.count(Activity::Busy)
        {
            tracing::warn!(
                "{unfinished} requests are unfinished after {} seconds, and are cut off when the gateway exits",
                GRACE_FOR_REQUESTS.as_secs()
            );
        }
        // The call itself gives the order. Waiting for its result would add up to a second in which nobody accepts.
        drop(self.handle.stop(true));
    }
}
