//! Opens the sockets of the two listeners.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};

use super::StartError;
use crate::config::gateway::{AdminListener, WebhookListener};
use crate::http;

const UPDATE_SOCKET: &str = "To make the service's socket follow config.yaml, run: hermes gateway restart";

/// Returns the webhook listener's sockets: the inherited ones if there are any, and otherwise new ones. `listener`
/// is updated with the port that they have.
pub(super) fn bind_public(listener: &mut WebhookListener) -> Result<Vec<TcpListener>, StartError> {
    let inherited = http::inherited::sockets()?;
    if !listener.enabled {
        tracing::info!("Webhooks are off: platforms.webhook.enabled is not true");
        if !inherited.is_empty() {
            tracing::warn!("The gateway was handed a socket, and answers nobody on it. {UPDATE_SOCKET}");
        }
        return Ok(Vec::new());
    }
    if inherited.is_empty() {
        return bind_configured(listener);
    }
    adopt_address(&inherited, listener)?;
    Ok(inherited)
}

/// Compares the inherited sockets with the settings, and takes over their port.
fn adopt_address(sockets: &[TcpListener], listener: &mut WebhookListener) -> io::Result<()> {
    let actual: Vec<SocketAddr> = sockets.iter().map(TcpListener::local_addr).collect::<Result<_, _>>()?;
    let configured = configured_address(listener);
    let host_addresses = http::addresses(listener.host.as_deref(), listener.port).unwrap_or_default();
    for address in &actual {
        let difference = format!("was handed a socket on {address}, but the settings say {configured}");
        // Routes may go without a secret on loopback, so a wider socket would open them to everyone.
        if listener.is_loopback() && !address.ip().to_canonical().is_loopback() {
            return Err(io::Error::other(format!(
                "the gateway {difference}, which only this machine can reach. {UPDATE_SOCKET}"
            )));
        }
        let is_on_host = host_addresses.iter().any(|it| it.ip() == address.ip());
        if !is_on_host || ![0, address.port()].contains(&listener.port) {
            tracing::warn!("The gateway {difference}. It listens on {address}. {UPDATE_SOCKET}");
        }
    }
    if let Some(first) = actual.first().filter(|_| actual.iter().all(|it| it.port() != listener.port)) {
        listener.port = first.port();
    }
    Ok(())
}

fn configured_address(listener: &WebhookListener) -> String {
    format!("{}:{}", listener.host.as_deref().unwrap_or("*"), listener.port)
}

fn bind_configured(listener: &mut WebhookListener) -> Result<Vec<TcpListener>, StartError> {
    let address = configured_address(listener);
    let failed = |error| StartError::Listen {
        address: address.clone(),
        key: "platforms.webhook.extra.port or host",
        error,
    };
    let addresses = http::addresses(listener.host.as_deref(), listener.port).map_err(failed)?;
    let mut bound = Vec::new();
    let mut last_error = io::Error::from(ErrorKind::AddrNotAvailable);
    for mut address in addresses {
        address.set_port(listener.port);
        match http::bind(address) {
            Ok(socket) => {
                listener.port = socket.local_addr()?.port();
                bound.push(socket);
            }
            Err(error) if error.kind() == ErrorKind::AddrInUse && bound.is_empty() => {
                return Err(failed(error));
            }
            Err(error) if error.kind() == ErrorKind::AddrInUse => tracing::warn!(
                "Another program listens on {address}, and gets the webhooks that are sent there. \
                 Stop it, or change platforms.webhook.extra.port"
            ),
            // Many machines have no IPv6.
            Err(error) => last_error = error,
        }
    }
    if bound.is_empty() { Err(failed(last_error)) } else { Ok(bound) }
}

pub(super) fn bind_admin(
    AdminListener { host, port, port_is_chosen }: &AdminListener,
) -> Result<TcpListener, StartError> {
    match TcpListener::bind((host.as_str(), *port)) {
        Err(error) if error.kind() == ErrorKind::AddrInUse && !port_is_chosen => {
            tracing::warn!(
                "Port {port} is taken, so the admin listener uses another. Set admin.port to choose a port yourself"
            );
            TcpListener::bind((host.as_str(), 0))
        }
        bound => bound,
    }
    .map_err(|error| StartError::Listen {
        address: format!("{host}:{port}"),
        key: "admin.port or admin.host",
        error,
    })
}
