//! The admin listener. It serves the metrics, the web console, and the API that the console and the commands call.

pub mod access;
mod actions;
pub mod alerts;
mod caller;
mod chat;
pub mod client;
mod cluster;
mod endpoints;
mod events;
mod jobs;
mod metrics;
mod passes;
pub mod problems;
mod profile_status;
mod relay;
mod replay_and_drop;
mod routes;
pub mod send;
mod sessions;
mod shared_sign_ins;
mod stalls;
pub mod status;
mod trials;

use std::fmt::Display;
use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use actix_web::dev::Server;
use actix_web::error::InternalError;
use actix_web::http::StatusCode;
use actix_web::middleware::{DefaultHeaders, from_fn};
use actix_web::{App, Error, HttpResponse, HttpServer, web};
use hermes_actors::model::names::ProfileName;
use hermes_actors::pipeline::{Frontend, Pipeline};
use hermes_actors::ports::StoreResult;
use serde_json::json;

use self::access::AdminAccess;
use self::caller::Caller;
use self::relay::RelayServer;
use self::shared_sign_ins::SharedSignIns;
use crate::app::cluster::ClusterNode;
use crate::app::databases;
use crate::app::leader::LocalLeader;
use crate::app::plan::Plan;
use crate::app::routes::RouteSource;
use crate::app::{AdminSetup, Gateway, StartError, Started};
use crate::console;
use crate::home::Home;
use crate::http::unread::close_if_unread;
use crate::reports::LedgerReports;

/// This leaves room for a payload of the default size limit after JSON has escaped it.
const MAX_BODY_BYTES: usize = 2 << 20;
/// Only this many reads run at once, so that slow searches leave the disk and the cores to deliveries.
const READING_THREADS: usize = 4;

pub struct AdminApi {
    frontend: Arc<Frontend>,
    leader: Arc<LocalLeader>,
    /// `None` for a gateway that is alone.
    node: Option<Arc<ClusterNode>>,
    /// The gateway's own home, which holds the ledger.
    home: Home,
    routes: Arc<RouteSource>,
    access: AdminAccess,
    started: Started,
}

/// Starts a gateway, and its admin listener. It must be called on an actix system's thread.
pub fn start_gateway(plan: Plan) -> Result<Gateway, StartError> {
    let (gateway, AdminSetup { listener, max_connections, url, token, home, started }) =
        Gateway::start(plan, alerts::links::start)?;
    let shared_sign_ins = gateway.node.as_ref().map(|node| SharedSignIns::start(node, &token));
    if let Some(node) = gateway.node.clone() {
        let leader = gateway.leader.clone();
        actix::spawn(
            RelayServer { node, leader, url, token: token.clone(), clients: Default::default() }.run(),
        );
    }
    let api = AdminApi {
        frontend: gateway.frontend.clone(),
        leader: gateway.leader.clone(),
        node: gateway.node.clone(),
        routes: gateway.routes.clone(),
        access: AdminAccess::new(token, home.clone(), shared_sign_ins),
        home,
        started,
    };
    actix::spawn(serve(listener, api, max_connections)?);
    Ok(gateway)
}

fn serve(listener: TcpListener, api: AdminApi, max_connections: usize) -> io::Result<Server> {
    let api = web::Data::new(api);
    let server = HttpServer::new(move || {
        let queries = web::QueryConfig::default().error_handler(|error, _| bad_request(error));
        App::new()
            .app_data(api.clone())
            .app_data(json_bodies(MAX_BODY_BYTES))
            .app_data(web::PayloadConfig::new(MAX_BODY_BYTES))
            .app_data(queries)
            .wrap(from_fn(access::require))
            .wrap(from_fn(close_if_unread))
            .wrap(console::HEADERS.into_iter().fold(DefaultHeaders::new(), DefaultHeaders::add))
            .configure(endpoints::configure)
            .default_service(web::to(console::serve))
    });
    Ok(server
        .workers(1)
        .worker_max_blocking_threads(READING_THREADS)
        .max_connections(max_connections)
        .client_request_timeout(stalls::HEAD_TIMEOUT)
        .tcp_nodelay(true)
        .disable_signals()
        .listen(listener)?
        .run())
}

fn json_bodies(limit: usize) -> web::JsonConfig {
    web::JsonConfig::default()
        .limit(limit)
        // `curl -d` labels its body as a form, so any content type is accepted. That is safe from other sites'
        // forms, since the token is never a cookie.
        .content_type_required(false)
        .error_handler(|error, _| bad_request(error))
}

fn failure(status: StatusCode, reason: impl Display) -> Error {
    let response = HttpResponse::build(status).force_close().json(json!({"error": reason.to_string()}));
    InternalError::from_response(reason.to_string(), response).into()
}

fn bad_request(reason: impl Display) -> Error {
    failure(StatusCode::BAD_REQUEST, reason)
}

fn unavailable(reason: impl Display) -> Error {
    failure(StatusCode::SERVICE_UNAVAILABLE, reason)
}

impl AdminApi {
    /// For a handler behind `relay::on_leader`. This fails only if the node has stopped leading a moment ago.
    fn pipeline(&self) -> Result<Arc<Pipeline>, Error> {
        self.leader.pipeline().ok_or_else(|| unavailable("this node has just stopped leading. Try again"))
    }

    /// Fails at once while a node cannot reach its database, since each attempt could take seconds.
    fn require_database(&self) -> Result<(), Error> {
        self.node
            .as_ref()
            .and_then(|node| node.postgres.why_unreachable())
            .map_or(Ok(()), |why| Err(unavailable(why)))
    }

    fn served(&self, caller: &Caller, name: &str) -> Result<ProfileName, Error> {
        caller.require_profile(name)?;
        let served = name.parse().ok().filter(|profile| self.frontend.profiles.get(profile).is_some());
        served.ok_or_else(|| {
            failure(StatusCode::NOT_FOUND, format!("this gateway does not serve profile '{name}'"))
        })
    }

    /// Reads the ledger on a separate connection, so that the read delays no commit.
    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn LedgerReports) -> StoreResult<T> + Send + 'static,
    ) -> Result<T, Error> {
        self.require_database()?;
        let home = self.home.clone();
        let name = if self.node.is_some() { "the ledger" } else { "ledger.db" };
        let read = move || {
            let ledger = databases::ledger_reports(&home).map_err(|error| format!("{name}: {error}"))?;
            ledger.as_deref().map(work).transpose().map_err(|error| error.message)
        };
        let output = web::block(read).await?.map_err(unavailable)?;
        output.ok_or_else(|| unavailable(format!("{name} is gone")))
    }
}
