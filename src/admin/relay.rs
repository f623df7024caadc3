//! Lets every node of a cluster serve the requests that only the leader can carry out.
//!
//! A follower checks the caller's token, and puts the request in the database. The leader takes it from there, sends it
//! to its own admin listener, and puts the response back.

use std::sync::Arc;
use std::time::Duration;

use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::middleware::Next;
use actix_web::{Error, HttpRequest, HttpResponse, web};
use hermes_actors::model::secret::Secret;
use hermes_actors::ports::StoreResult;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::caller::Caller;
use super::{AdminApi, failure, unavailable};
use crate::app::cluster::ClusterNode;
use crate::app::leader::LocalLeader;
use crate::net::{self, Clients, ProxySettings};
use crate::storage::postgres::{CallId, CallState, Calls};

/// It marks a request that was relayed already, so that two followers cannot pass one back and forth. Its value says
/// who made the request.
const RELAYED: &str = "x-hermes-relayed";
/// The commands wait 30 seconds for a response.
const RELAY_TIMEOUT: Duration = Duration::from_secs(28);
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
const NOT_TAKEN: &str = "no node leads just now, so nothing was done. Try again in a few seconds";
const OUTCOME_UNKNOWN: &str =
    "the leader was lost before it answered. Check whether this was done, before you repeat it";

#[derive(Serialize, Deserialize)]
pub(super) struct RelayedRequest {
    /// It begins with `/api/`.
    pub path: String,
    /// A request with no body is a GET. A POST with an empty one has `{}`.
    pub body: Option<Value>,
    pub caller: Caller,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RelayedResponse {
    pub status: u16,
    pub body: Value,
}

/// Runs the handler here if this process leads, and otherwise has the leader run it.
pub(super) async fn on_leader(
    api: web::Data<AdminApi>,
    mut request: ServiceRequest,
    next: Next<BoxBody>,
) -> Result<ServiceResponse, Error> {
    let http_request = request.request().clone();
    let response = match api.leader.get() {
        Some(leading) => match leading.ended.run_until_cancelled(next.call(request)).await {
            Some(response) => return response,
            None => Err(unavailable(OUTCOME_UNKNOWN)),
        },
        None => pass_on(&api, &mut request).await,
    };
    Ok(ServiceResponse::new(http_request, response.unwrap_or_else(HttpResponse::from_error)))
}

async fn pass_on(api: &AdminApi, request: &mut ServiceRequest) -> Result<HttpResponse, Error> {
    let node = api.node.as_ref().filter(|_| !request.headers().contains_key(RELAYED));
    let node = node.ok_or_else(|| unavailable(NOT_TAKEN))?;
    let mut body = None;
    if request.method() != actix_web::http::Method::GET {
        let bytes = request.extract::<web::Bytes>().await?;
        let mut given = if bytes.is_empty() { Ok(json!({})) } else { serde_json::from_slice(&bytes) }
            .map_err(|error| failure(StatusCode::BAD_REQUEST, format!("Json deserialize error: {error}")))?;
        api.frontend.routes.scrubber().value(&mut given);
        body = Some(given);
    }
    let caller = request.extract::<Caller>().await?;
    let relayed = RelayedRequest { path: request.path().into(), body, caller };
    let RelayedResponse { status, body } = call_patiently(node, &relayed).await?;
    Ok(HttpResponse::build(StatusCode::from_u16(status).map_err(unavailable)?).json(body))
}

/// Returns who made a relayed request. It may be believed only if the request has this node's `admin.token`.
pub(super) fn original_caller(request: &HttpRequest) -> Option<Caller> {
    serde_json::from_slice(request.headers().get(RELAYED)?.as_bytes()).ok()
}

/// Waits long enough to outlast a change of the leader.
pub(super) async fn call_patiently(
    node: &ClusterNode,
    request: &RelayedRequest,
) -> Result<RelayedResponse, Error> {
    let wait_for_leader = (node.postgres.lease() + Duration::from_secs(2)).min(RELAY_TIMEOUT);
    call(node, request, wait_for_leader, RELAY_TIMEOUT).await
}

/// Gives up if no leader takes the request within `wait_for_leader`, or none answers it within `time_limit`.
pub(super) async fn call(
    node: &ClusterNode,
    request: &RelayedRequest,
    wait_for_leader: Duration,
    time_limit: Duration,
) -> Result<RelayedResponse, Error> {
    if let Some(why) = node.postgres.why_unreachable() {
        return Err(unavailable(why));
    }
    let id = Calls::new_id();
    let request = serde_json::to_string(request)?;
    let placed = with_calls(node, move |calls| calls.place(id, &request, wait_for_leader)).await;
    let began = Instant::now();
    while placed.is_ok() && began.elapsed() < time_limit {
        sleep((began.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        match with_calls(node, move |calls| calls.state(id)).await {
            Ok(CallState::Answered(_)) => break,
            Ok(CallState::Waiting) if began.elapsed() > wait_for_leader => break,
            _ => {}
        }
    }
    // Removing the call settles how far it has come, also if the reply to placing it was lost.
    match with_calls(node, move |calls| calls.remove(id)).await {
        Ok(CallState::Answered(response)) => Ok(serde_json::from_str(&response)?),
        Ok(CallState::Waiting) => Err(unavailable(placed.err().unwrap_or_else(|| NOT_TAKEN.into()))),
        Ok(CallState::Taken) => Err(unavailable(OUTCOME_UNKNOWN)),
        Err(why) => Err(unavailable(format!("{why}. Check whether this was done, before you repeat it"))),
    }
}

async fn with_calls<T: Send + 'static>(
    node: &ClusterNode,
    work: impl FnOnce(Calls) -> StoreResult<T> + Send + 'static,
) -> Result<T, String> {
    let postgres = node.postgres.clone();
    let done = spawn_blocking(move || work(postgres.calls())).await;
    done.map_err(|error| error.to_string())?.map_err(|error| error.message)
}

/// The leader's end of the relay.
pub(super) struct RelayServer {
    pub node: Arc<ClusterNode>,
    pub leader: Arc<LocalLeader>,
    pub url: String,
    pub token: Secret,
    pub clients: Clients,
}

impl RelayServer {
    pub async fn run(self) {
        let server = Arc::new(self);
        loop {
            server.node.signals.calls.notified().await;
            while let Some(term) = server.leader.get().and_then(|leading| leading.term)
                && let Ok(taken) = with_calls(&server.node, move |calls| calls.take(&term)).await
                && !taken.is_empty()
            {
                for (id, request) in taken {
                    actix::spawn(server.clone().answer(id, request));
                }
            }
        }
    }

    async fn answer(self: Arc<Self>, id: CallId, request: String) {
        let response = self.carry_out(&request).await.unwrap_or_else(|why| RelayedResponse {
            status: StatusCode::SERVICE_UNAVAILABLE.as_u16(),
            body: json!({"error": format!("the leader could not answer: {why}")}),
        });
        let response = json!(response).to_string();
        // If this fails, the caller is told that the outcome is not known.
        let _ = with_calls(&self.node, move |calls| calls.answer(id, &response)).await;
    }

    async fn carry_out(&self, request: &str) -> Result<RelayedResponse, String> {
        let RelayedRequest { path, body, caller } =
            serde_json::from_str(request).map_err(|error| error.to_string())?;
        // Any other start could change the host, which is sent the token.
        let path = path.strip_prefix("/api/").ok_or("the path is not one of the API")?;
        let url = format!("{}/api/{path}", self.url);
        let client =
            self.clients.get(&ProxySettings::direct(&self.url)).map_err(|error| error.to_string())?;
        let request = body.map_or_else(|| client.get(&url), |body| client.post(&url).json(&body));
        let request = request
            .bearer_auth(self.token.expose())
            .header(RELAYED, json!(caller).to_string())
            .timeout(RELAY_TIMEOUT);
        let response = request.send().await.map_err(net::describe)?;
        Ok(RelayedResponse {
            status: response.status().as_u16(),
            body: response.json().await.map_err(net::describe)?,
        })
    }
}
