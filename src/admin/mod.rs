//! The admin listener: the API through which commands reach the running gateway.

mod chat;
pub mod client;
mod mend;
pub mod send;
pub mod token;

use std::fmt::Display;
use std::io;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;

use actix_web::body::BoxBody;
use actix_web::dev::{Server, ServiceRequest, ServiceResponse};
use actix_web::error::InternalError;
use actix_web::http::StatusCode;
use actix_web::middleware::{Next, from_fn};
use actix_web::{App, Error, HttpResponse, HttpServer, web};
use hermes_actors::model::names::ProfileName;
use hermes_actors::model::secret::Secret;
use hermes_actors::pipeline::Pipeline;
use serde_json::json;

use crate::http::unread::close_if_unread;
use crate::sqlite::ledger::reports::LedgerReader;

const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_CONNECTIONS: usize = 128;

pub struct Api {
    pub pipeline: Arc<Pipeline>,
    pub token: Secret,
    pub ledger: PathBuf,
    pub refresh_routes: Box<dyn Fn() + Send + Sync>,
}

pub fn serve(listener: TcpListener, api: Api) -> io::Result<Server> {
    let api = web::Data::new(api);
    let server = HttpServer::new(move || {
        let bodies = web::JsonConfig::default()
            .limit(MAX_BODY_BYTES)
            .error_handler(|error, _| failure(StatusCode::BAD_REQUEST, error));
        App::new()
            .app_data(api.clone())
            .app_data(bodies)
            .wrap(from_fn(require_token))
            .wrap(from_fn(close_if_unread))
            .route("/api/profiles/{profile}/chat", web::post().to(chat::say))
            .route("/api/profiles/{profile}/chat", web::get().to(chat::feed))
            .route("/api/profiles/{profile}/send", web::post().to(send::send))
            .route("/api/profiles/{profile}/sessions/delete", web::post().to(mend::delete_sessions))
            .route("/api/deliveries/{event}/replay", web::post().to(mend::replay))
            .route("/api/deliveries/{event}/drop", web::post().to(mend::drop_event))
            .default_service(web::to(async || {
                Err::<HttpResponse, _>(failure(StatusCode::NOT_FOUND, "Not found"))
            }))
    });
    Ok(server
        .workers(1)
        .max_connections(MAX_CONNECTIONS)
        .tcp_nodelay(true)
        .disable_signals()
        .listen(listener)?
        .run())
}

/// Before routing, so that a caller without the token cannot tell which paths exist.
async fn require_token(
    api: web::Data<Api>,
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> Result<ServiceResponse, Error> {
    let given =
        request.headers().get("authorization").and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if !given.is_some_and(|given| api.token.matches(given)) {
        return Ok(request.error_response(failure(
            StatusCode::UNAUTHORIZED,
            "Send the text of admin.token as Authorization: Bearer",
        )));
    }
    next.call(request).await
}

fn failure(status: StatusCode, reason: impl Display) -> Error {
    let response = HttpResponse::build(status).force_close().json(json!({"error": reason.to_string()}));
    InternalError::from_response(reason.to_string(), response).into()
}

fn unavailable(reason: impl Display) -> Error {
    failure(StatusCode::SERVICE_UNAVAILABLE, reason)
}

impl Api {
    fn served(&self, name: &str) -> Result<ProfileName, Error> {
        let served = name.parse().ok().filter(|profile| self.pipeline.profile(profile).is_some());
        served.ok_or_else(|| {
            failure(StatusCode::NOT_FOUND, format!("this gateway does not serve profile '{name}'"))
        })
    }

    fn reader(&self) -> Result<LedgerReader, Error> {
        LedgerReader::open(&self.ledger).map_err(unavailable)?.ok_or_else(|| unavailable("ledger.db is gone"))
    }
}
