//! Reads the `mcp_servers` block of config.yaml.

use std::path::PathBuf;
use std::time::Duration;

use hermes_actors::model::secret::Secret;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use serde_json::Value;

use crate::config::Config;
use crate::config::node::Node;
use crate::config::routes::paths;
use crate::net::{self, ExtraHeaders, ProxySettings};
use crate::problems::Problems;

const KEYS: &[&str] = &[
    "command",
    "args",
    "env",
    "cwd",
    "url",
    "headers",
    "transport",
    "enabled",
    "timeout",
    "connect_timeout",
    "tools",
    "attach_pictures",
];
/// A shorter value, such as that of `AUTH=true`, is too common in results to be masked.
const LEAST_SECRET_BYTES: usize = 6;
const DEFAULT_CALL_TIME: Duration = Duration::from_secs(300);
const DEFAULT_CONNECT_TIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct ServerSettings {
    pub name: String,
    pub transport: Transport,
    pub call_time: Duration,
    pub connect_time: Duration,
    /// The tools to offer. If the list is empty, all are offered.
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    /// The tools that the operator has marked as safe. `*` means all of them.
    pub safe: Vec<String>,
    /// Whether the pictures that its tools return go to the chat with the answer.
    pub attaches_pictures: bool,
    pub secrets: Vec<Secret>,
}

#[derive(Clone)]
pub enum Transport {
    Stdio { command: PathBuf, args: Vec<String>, env: Vec<(String, Secret)>, cwd: PathBuf },
    Http { url: String, headers: ExtraHeaders, proxy: ProxySettings },
}

/// Returns the enabled servers, sorted by name. A server with a mistake in its settings is left out with a
/// warning, since alerts do not need it.
pub fn configure(config: &Config, problems: &Problems) -> Vec<ServerSettings> {
    let own = Problems::default();
    let entries = config.root(&own).get("mcp_servers").entries();
    let read = |(name, node): (&str, Node)| own.clean(|| server(name, &node, config, &own)).flatten();
    let mut servers: Vec<_> = entries.into_iter().filter_map(read).collect();
    servers.sort_by(|a, b| a.name.cmp(&b.name));
    problems.add_as_warnings(&own, "The server is left out");
    servers
}

fn server(name: &str, node: &Node, config: &Config, problems: &Problems) -> Option<ServerSettings> {
    if node.get("enabled").switch() == Some(false) {
        return None;
    }
    node.suspect_keys(KEYS);
    let tools = node.get("tools");
    tools.suspect_keys(&["include", "exclude", "safe"]);
    let (transport, secrets) = if node.get("url").is_used() {
        let transport = node.get("transport");
        if transport.text().is_some_and(|it| it == "sse") {
            return transport.error("sse is not supported: use the server's Streamable HTTP address");
        }
        http(node, config, problems)?
    } else if node.get("command").is_used() {
        stdio(node, config)?
    } else {
        return node.error("it needs a command or a url");
    };
    let in_json = |secret: &Secret| Secret::new(Value::from(secret.expose()).to_string().trim_matches('"'));
    let secrets = secrets
        .iter()
        .filter(|it| it.expose().len() >= LEAST_SECRET_BYTES)
        .flat_map(|it| [it.clone(), in_json(it)])
        .collect();
    Some(ServerSettings {
        name: name.into(),
        transport,
        call_time: node.get("timeout").seconds(0.1).unwrap_or(DEFAULT_CALL_TIME),
        connect_time: node.get("connect_timeout").seconds(0.1).unwrap_or(DEFAULT_CONNECT_TIME),
        include: tools.get("include").list(),
        exclude: tools.get("exclude").list(),
        safe: tools.get("safe").list(),
        attaches_pictures: node.get("attach_pictures").switch().unwrap_or(true),
        secrets,
    })
}

fn stdio(node: &Node, config: &Config) -> Option<(Transport, Vec<Secret>)> {
    let variable = |(name, value): (&str, Node)| Some((name.to_owned(), Secret::new(&value.expanded()?)));
    let env: Vec<_> = node.get("env").entries().into_iter().filter_map(variable).collect();
    let args: Vec<_> = node.get("args").items().iter().filter_map(Node::expanded).collect();
    let secrets = secrets_in(&env, &args);
    let transport = Transport::Stdio {
        command: paths::read(&node.get("command"), &config.home)?,
        args,
        cwd: config
            .home
            .settings_folder()
            .join(paths::read(&node.get("cwd"), &config.home).unwrap_or_default()),
        env,
    };
    Some((transport, secrets))
}

/// Finds the secrets that a server is given: values under a name such as `token`, and those in URLs.
fn secrets_in(env: &[(String, Secret)], args: &[String]) -> Vec<Secret> {
    let mut named_values: Vec<_> = env.iter().map(|(name, value)| (name.as_str(), value.expose())).collect();
    for (index, arg) in args.iter().enumerate() {
        named_values.push(match arg.split_once('=') {
            // The `=` of a URL's query belongs to no flag.
            Some((name, value)) if !name.contains("://") => (name, value),
            None if arg.starts_with('-') => (arg.as_str(), args.get(index + 1).map_or("", String::as_str)),
            _ => ("", arg.as_str()),
        });
    }
    let secrets_of = |(name, value): (&str, &str)| {
        if net::names_a_secret(name) { vec![Secret::new(value)] } else { secrets_in_url(value) }
    };
    named_values.into_iter().flat_map(secrets_of).collect()
}

/// Returns the password and the query's credentials, both as the URL has them and decoded.
fn secrets_in_url(text: &str) -> Vec<Secret> {
    let Ok(url) = Url::parse(text) else { return Vec::new() };
    let pairs = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let in_query = pairs.filter(|(name, _)| net::names_a_secret(name)).map(|(_, value)| value);
    let both_forms =
        |encoded| [Secret::new(encoded), Secret::new(&percent_decode_str(encoded).decode_utf8_lossy())];
    url.password().into_iter().chain(in_query).flat_map(both_forms).collect()
}

fn http(node: &Node, config: &Config, problems: &Problems) -> Option<(Transport, Vec<Secret>)> {
    // The URL is validated but used as written, since a server may redirect if a trailing slash is missing.
    let url = node.get("url").url().and(node.get("url").text())?;
    let headers = ExtraHeaders::read(&node.get("headers"));
    let secrets = [headers.secrets.clone(), secrets_in_url(&url)].concat();
    Some((
        Transport::Http { proxy: ProxySettings::unless_loopback(&url, config, problems), url, headers },
        secrets,
    ))
}
