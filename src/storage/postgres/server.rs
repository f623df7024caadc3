//! Reads `storage.url`, and connects to whichever of its hosts takes writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use hermes_actors::model::secret::Secret;
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::abandoned::AbandonedBackends;
use super::connection::Connection;
use super::errors::{ConnectError, describe};
use super::tls::TlsOptions;

const SCHEMES: [&str; 2] = ["postgres://", "postgresql://"];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A connection to a machine that has vanished is given up after about this long, even while it is idle.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Server {
    /// There is one for each host. The driver's own list of hosts would wait for ever on one that accepts a
    /// connection and then says nothing.
    hosts: Vec<Config>,
    /// The host that answered last is tried first.
    last_host: AtomicUsize,
    tls: MakeRustlsConnect,
    abandoned: Arc<AbandonedBackends>,
}

impl Server {
    /// The error says what to change, and does not quote the URL.
    pub fn parse(url: &Secret) -> Result<Self, String> {
        let rest = SCHEMES.iter().find_map(|scheme| url.expose().strip_prefix(scheme));
        let rest = rest.ok_or("expected a URL such as postgres://hermes:PASSWORD@db:5432/hermes")?;
        let (user, rest) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
        // Part of the password would otherwise be taken for a host, and be printed as one.
        if rest.contains('@') || user.contains("?password=") || user.contains("&password=") {
            return Err("the URL has an @ too many. Write the @ in a password as %40".into());
        }
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, database) = address.split_once('/').unwrap_or((address, ""));
        let (tls, query) = split_query(query);
        let (ssl_mode, tls) = tls.load()?;
        let read_host = |host| {
            let mut config: Config = format!("postgres://{user}{host}/{database}?{query}")
                .parse()
                .map_err(|error| describe(&error))?;
            if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
                return Err("the URL names no host".to_owned());
            }
            config.ssl_mode(ssl_mode).target_session_attrs(TargetSessionAttrs::ReadWrite);
            if config.get_tcp_user_timeout().is_none() {
                config.tcp_user_timeout(SILENCE_TIMEOUT);
                config.keepalives_idle(SILENCE_TIMEOUT / 2).keepalives_interval(SILENCE_TIMEOUT / 5);
            }
            Ok(config)
        };
        Ok(Self {
            hosts: hosts.split(',').map(read_host).collect::<Result<_, _>>()?,
            last_host: AtomicUsize::new(0),
            tls: MakeRustlsConnect::new(tls),
            abandoned: Arc::default(),
        })
    }

    /// Returns the hosts and the database, for people to read.
    pub fn address(&self) -> String {
        let hosts: Vec<_> = self.hosts.iter().map(host_name).collect();
        let database =
            self.hosts.first().and_then(|it| it.get_dbname().or(it.get_user())).unwrap_or_default();
        format!("{}/{database}", hosts.join(","))
    }

    pub fn password(&self) -> Option<Secret> {
        Some(Secret::new(str::from_utf8(self.hosts.first()?.get_password()?).ok()?))
    }

    /// `name` is what `pg_stat_activity` shows. Each wait on the connection ends after `time_limit`.
    pub(super) fn connect(&self, name: &str, time_limit: Duration) -> Result<Connection, ConnectError> {
        self.connect_within(Duration::MAX, name, time_limit)
    }

    /// Like `connect`, but gives up after `limit`, however many hosts are silent.
    pub(super) fn connect_within(
        &self,
        limit: Duration,
        name: &str,
        time_limit: Duration,
    ) -> Result<Connection, ConnectError> {
        let began = Instant::now();
        let first = self.last_host.load(Ordering::Relaxed);
        let mut failures = Vec::new();
        let mut is_refusal = true;
        for (index, config) in self.hosts.iter().enumerate().cycle().skip(first).take(self.hosts.len()) {
            let Some(time_left) = limit.checked_sub(began.elapsed()) else {
                is_refusal = false;
                break;
            };
            let mut config = config.clone();
            config.application_name(name);
            let timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT).min(time_left);
            match Connection::open(&config, self.tls.clone(), &self.abandoned, timeout, time_limit) {
                Ok(connection) => {
                    self.last_host.store(index, Ordering::Relaxed);
                    return Ok(connection);
                }
                Err(error) => {
                    is_refusal &= error.is_refusal;
                    failures.push(format!("{}: {error}", host_name(&config)));
                }
            }
        }
        Err(ConnectError {
            message: format!("cannot connect to PostgreSQL at {}", failures.join("; or at ")),
            is_refusal,
        })
    }
}

/// Takes out the parameters that the driver does not know, and returns the rest of the query.
fn split_query(query: &str) -> (TlsOptions, String) {
    let mut tls = TlsOptions::default();
    let mut rest = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let value = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
        match name {
            "sslmode" => tls.mode = value,
            "sslrootcert" => tls.root_certificate = value,
            "sslcert" => tls.certificate = value,
            "sslkey" => tls.key = value,
            // The gateway always needs the host that takes writes.
            "target_session_attrs" => {}
            _ => rest.push(pair),
        }
    }
    (tls, rest.join("&"))
}

fn host_name(config: &Config) -> String {
    let host = match config.get_hosts().first() {
        Some(Host::Tcp(name)) => name.clone(),
        Some(Host::Unix(folder)) => folder.display().to_string(),
        None => config.get_hostaddrs().first().map(ToString::to_string).unwrap_or_default(),
    };
    format!("{host}:{}", config.get_ports().first().unwrap_or(&5432))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<String, String> {
        Server::parse(&Secret::new(url)).map(|server| server.address())
    }

    #[test]
    fn urls_are_read_as_libpq_reads_them() {
        for (url, address) in [
            ("postgres://u:p%40ss@one:6432,two/db?sslmode=require", "one:6432,two:5432/db"),
            ("postgresql://u:a?b/c@[::1]:5/db?sslmode=allow&target_session_attrs=primary", "::1:5/db"),
            ("postgres://hermes@db", "db:5432/hermes"),
            ("postgres:///db?host=/run/postgresql&user=u", "/run/postgresql:5432/db"),
        ] {
            assert_eq!(parse(url).as_deref(), Ok(address), "{url}");
        }
    }

    #[test]
    fn a_mistake_is_named_without_the_password() {
        for (url, advice) in [
            ("mysql://u:hunter2@db/x", "expected a URL"),
            ("postgres://u:hun@ter2@db/x", "%40"),
            ("postgres://db/x?user=u&password=hun@ter2", "%40"),
            ("postgres://u:hunter2@db/x?sslmode=on", "sslmode must be"),
            ("postgres://u:hunter2@db/x?sslmode=verify-ca", "needs sslrootcert"),
            ("postgres://u:hunter2@db/x?sslrootcert=/no/such.pem", "/no/such.pem"),
            ("postgres://u:hunter2@db:port/x", "port"),
            ("postgres://u:hunter2@db/x?pgbouncer=true", "pgbouncer"),
            ("postgres://u:hunter2@/x", "no host"),
        ] {
            let error = parse(url).unwrap_err();
            assert!(error.contains(advice) && !error.contains("ter2"), "{url}: {error}");
        }
    }
}
