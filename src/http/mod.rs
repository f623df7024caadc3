//! Serves the public listener, which answers only `/health`, `/ready`, webhooks and the links of alerts.

pub mod answers;
mod body;
mod compressed;
mod connections;
pub mod inherited;
mod link_page;
mod links;
mod methods;
mod ready;
mod route_refresh;
mod sns;
mod stop;
pub mod unread;
mod webhook;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::middleware::from_fn;
use actix_web::{App, HttpResponse, HttpServer, web};
use hermes_actors::model::names::ProfileName;
use hermes_actors::pipeline::Frontend;
use serde_json::json;
use socket2::{Domain, Socket, Type};

use self::connections::{Connections, Counted};
pub use self::links::{AlertLinks, LinkUnavailable};
use self::route_refresh::RouteRefresh;
pub use self::stop::{PublicServer, is_noise_from_closing};
use self::webhook::Intake;
use crate::config::gateway::SnsAccess;

const MAX_WORKERS: usize = 4;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// Reverse proxies drop idle connections sooner than this, so we do not close one just as a proxy reuses it.
const KEEP_ALIVE: Duration = Duration::from_secs(95);
/// The length of the queue of new connections. The standard library's 128 would drop connections in a burst.
pub const BACKLOG: i32 = 4096;

pub struct HttpSettings {
    /// The profile that a URL without `/p/<profile>` means.
    pub own_profile: ProfileName,
    pub body_timeout: Duration,
    pub max_connections: usize,
    pub sns: SnsAccess,
}

/// Returns the addresses to listen on. No host means every interface, with IPv4 and with IPv6.
pub fn addresses(host: Option<&str>, port: u16) -> io::Result<Vec<SocketAddr>> {
    let Some(host) = host else {
        return Ok(vec![(Ipv4Addr::UNSPECIFIED, port).into(), (Ipv6Addr::UNSPECIFIED, port).into()]);
    };
    // A resolver may repeat an address, and may change their order from one call to the next.
    let mut addresses: Vec<_> = (host, port).to_socket_addrs()?.collect();
    addresses.sort();
    addresses.dedup();
    Ok(addresses)
}

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Starts the server. `RouteRefresh` says when it calls `refresh_routes`.
pub fn serve(
    listeners: Vec<TcpListener>,
    settings: &HttpSettings,
    frontend: Arc<Frontend>,
    alert_links: Arc<dyn AlertLinks>,
    refresh_routes: impl Fn() + Send + Sync + 'static,
    refresh_shared_for: Duration,
) -> io::Result<PublicServer> {
    let connections = Arc::new(Connections::default());
    let stopping = connections.stopping.clone();
    let readiness = web::Data::new(ready::Readiness::new(frontend.health.clone()));
    let route_refresh = RouteRefresh::new(connections.clone(), refresh_routes, refresh_shared_for);
    let intake = web::Data::new(Intake::new(frontend.clone(), settings, route_refresh, stopping));
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    let webhook_paths = [
        "/webhooks/{route}",
        "/webhooks/{route}/",
        "/p/{profile}/webhooks/{route}",
        "/p/{profile}/webhooks/{route}/",
    ];
    let mut server = HttpServer::new(move || {
        App::new()
            .app_data(intake.clone())
            .app_data(readiness.clone())
            .app_data(web::Data::from(frontend.clone()))
            .app_data(web::Data::from(alert_links.clone()))
            .wrap(from_fn(unread::close_if_unread))
            .wrap(from_fn(connections::track))
            .service(web::resource("/health").to(health))
            .service(web::resource("/ready").to(ready::serve))
            // One resource with all the paths would match each request against every one of them.
            .service(Vec::from(webhook_paths.map(|path| web::resource(path).to(webhook::receive))))
            .service(web::resource("/alerts/{id}").to(links::serve))
            .default_service(web::to(not_found))
    })
    .on_connect({
        let connections = connections.clone();
        move |_, data| drop(data.insert(Counted::new(connections.clone())))
    })
    .workers(workers)
    .max_connections(settings.max_connections / workers)
    .client_request_timeout(HEAD_TIMEOUT.min(settings.body_timeout))
    .keep_alive(KEEP_ALIVE)
    .tcp_nodelay(true)
    .disable_signals();
    let mut own_sockets = Vec::new();
    for listener in listeners {
        if !inherited::includes(&listener) {
            own_sockets.push(listener.try_clone()?);
        }
        server = server.listen(listener)?;
    }
    let server = server.run();
    let handle = server.handle();
    actix::spawn(server);
    Ok(PublicServer { handle, connections, own_sockets })
}

async fn health() -> HttpResponse {
    HttpResponse::Ok().force_close().json(json!({"status": "ok", "platform": "webhook"}))
}

async fn not_found() -> HttpResponse {
    answers::refusal(StatusCode::NOT_FOUND, "Not found. Webhooks go to /webhooks/<route>")
}
