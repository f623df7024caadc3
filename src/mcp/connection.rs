//! A connection to one MCP server: its process or HTTP session, and its tools. Dropping the connection closes
//! the pipes, which ends the process.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use hermes_actors::model::agent::tool::ToolSpec;
use hermes_actors::model::hash::sha256_hex;
use hermes_actors::model::text::head;
use hermes_actors::ports::ToolOutput;
use rmcp::model::{
    CallToolRequestParams, ClientCapabilities, ClientConfig, Implementation, ProtocolVersion, Tool,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceError};
use serde_json::{Map, Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::settings::{ServerSettings, Transport};
use super::{pictures, schema};
use crate::net::Clients;
use crate::process::{self, keeper};

/// The longest tool name that OpenAI and Anthropic allow.
const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 2000;
/// How long to wait for the error output of a server that did not start.
const STDERR_TIMEOUT: Duration = Duration::from_millis(500);

type McpService = RunningService<RoleClient, ClientConfig>;

pub(super) struct McpConnection {
    pub tools: Arc<[ToolSpec]>,
    /// The server's name for each tool, by the name that the model sees.
    names: BTreeMap<String, String>,
    service: McpService,
    attaches_pictures: bool,
    /// This is cancelled when a call finds the server dead, or gives up waiting for it.
    is_lost: CancellationToken,
}

enum McpStartError {
    /// The server answered the handshake with an error.
    Refused(String),
    Failed(String),
}

impl McpConnection {
    pub async fn open(settings: &ServerSettings, clients: &Clients) -> Result<Self, String> {
        let newest = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
        // Nearly every server knows the handshake, and some stop at any other first message.
        let service = match start(settings, clients, ClientLifecycleMode::Initialize).await {
            Ok(started) => started,
            Err(McpStartError::Refused(why)) => start(settings, clients, newest).await.map_err(|_| why)?,
            Err(McpStartError::Failed(why)) => return Err(why),
        };
        let listed = service
            .list_all_tools()
            .await
            .map_err(|error| format!("it lists no tools: {}", cause(&error)))?;
        let listed: BTreeMap<_, _> =
            listed.into_iter().map(|tool| (our_name(&settings.name, &tool.name), tool)).collect();
        let is_offered = |(_, tool): &(&String, &Tool)| {
            let is_in = |names: &[String]| names.iter().any(|name| *name == tool.name);
            (settings.include.is_empty() || is_in(&settings.include)) && !is_in(&settings.exclude)
        };
        Ok(Self {
            tools: listed.iter().filter(is_offered).map(|(name, tool)| spec(name, tool, settings)).collect(),
            names: listed.into_iter().map(|(name, tool)| (name, tool.name.into())).collect(),
            service,
            attaches_pictures: settings.attaches_pictures,
            is_lost: CancellationToken::new(),
        })
    }

    pub fn is_alive(&self) -> bool {
        !self.is_lost.is_cancelled() && !self.service.is_transport_closed()
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.names.values().any(|own| own == name)
    }

    pub async fn call(&self, tool: &str, arguments: Map<String, Value>) -> Result<ToolOutput, String> {
        let name = self.names.get(tool).ok_or("the server no longer has this tool")?;
        let unanswered = self.is_lost.clone().drop_guard();
        let parameters = CallToolRequestParams::new(name.clone()).with_arguments(arguments);
        let result = self.service.call_tool(parameters).await;
        if let Err(error @ (ServiceError::TransportSend(_) | ServiceError::TransportClosed)) = &result {
            return Err(format!(
                "the server was lost during the call, which may have taken effect: {}",
                cause(error)
            ));
        }
        unanswered.disarm();
        let mut result = json!(result.map_err(|error| cause(&error))?);
        if result["isError"] == true {
            return Err(text_of(&result));
        }
        let pictures = if self.attaches_pictures { pictures::take_from(&mut result) } else { Vec::new() };
        Ok(ToolOutput { text: text_of(&result), pictures })
    }
}

async fn start(
    settings: &ServerSettings,
    clients: &Clients,
    lifecycle: ClientLifecycleMode,
) -> Result<McpService, McpStartError> {
    let client_config = ClientConfig::new(
        ClientCapabilities::default(),
        Implementation::new("hermes", env!("CARGO_PKG_VERSION")),
    );
    let start_error = |error: ClientInitializeError, why| match error {
        ClientInitializeError::JsonRpcError(_) => McpStartError::Refused(why),
        _ => McpStartError::Failed(why),
    };
    match &settings.transport {
        Transport::Http { url, headers, proxy } => {
            let client = clients.get(proxy).map_err(|error| McpStartError::Failed(error.to_string()))?;
            let headers = headers.map.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
            let address = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
            let served = client_config
                .serve_with_lifecycle(StreamableHttpClientTransport::with_client(client, address), lifecycle);
            served.await.map_err(|error| {
                let why = cause(&error);
                start_error(error, why)
            })
        }
        Transport::Stdio { command, args, env, cwd } => {
            let env = env.iter().map(|(name, value)| (name, value.expose()));
            let spawned = process::keeper_command(keeper::SERVER)
                .arg(command)
                .args(args)
                .envs(env)
                .current_dir(cwd)
                .spawn();
            let cannot_run =
                |error| McpStartError::Failed(format!("cannot run {}: {error}", command.display()));
            let mut child = spawned.map_err(cannot_run)?;
            let (Some(stdout), Some(stdin), Some(stderr)) =
                (child.stdout.take(), child.stdin.take(), child.stderr.take())
            else {
                return Err(McpStartError::Failed("its pipes could not be opened".into()));
            };
            let last_lines = tokio::spawn(process::read_last_lines(stderr));
            match client_config.serve_with_lifecycle((stdout, stdin), lifecycle).await {
                Ok(service) => Ok(service),
                Err(error) => {
                    let why = match timeout(STDERR_TIMEOUT, last_lines).await {
                        Ok(Ok(Ok(lines))) if !lines.is_empty() => lines,
                        _ => cause(&error),
                    };
                    Err(start_error(error, format!("it did not start: {why}")))
                }
            }
        }
    }
}

/// Describes the innermost error, since the outer ones name Rust types.
fn cause(error: &(dyn Error + 'static)) -> String {
    crate::net::root_cause(match error.downcast_ref() {
        Some(ClientInitializeError::TransportError { error, .. }) => error,
        _ => error,
    })
}

/// Returns the name that the model sees, `mcp__<server>__<tool>`. A name that has to be changed to fit ends in
/// a digest, so that it stays unique.
fn our_name(server: &str, tool: &str) -> String {
    let whole = format!("mcp__{server}__{tool}");
    let mut name: String =
        whole.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
    if name != whole || name.len() > MAX_NAME_BYTES {
        let digest = sha256_hex(3, [&whole]);
        name.truncate(MAX_NAME_BYTES - digest.len() - 1);
        name.extend(["_", &digest]);
    }
    name
}

fn spec(name: &str, tool: &Tool, settings: &ServerSettings) -> ToolSpec {
    ToolSpec {
        name: name.into(),
        description: head(tool.description.as_deref().unwrap_or(&tool.name), MAX_DESCRIPTION_CHARS).into(),
        parameters: schema::repaired(&tool.input_schema),
        is_safe: settings.safe.iter().any(|listed| listed == "*" || *listed == tool.name),
    }
}

fn text_of(result: &Value) -> String {
    let block = |block: &Value| {
        let text =
            [&block["text"], &block["resource"]["text"], &block["uri"]].into_iter().find_map(Value::as_str);
        text.map_or_else(|| format!("[{} left out]", block["type"].as_str().unwrap_or("content")), Into::into)
    };
    let blocks: Vec<String> = result["content"].as_array().into_iter().flatten().map(block).collect();
    match &result["structuredContent"] {
        structured if blocks.is_empty() && !structured.is_null() => structured.to_string(),
        _ => blocks.join("\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_fit_the_model_apis_and_stay_apart() {
        assert_eq!(our_name("time", "get_current_time"), "mcp__time__get_current_time");
        let long = "x".repeat(80);
        let names = [
            ("a", "b.c"),
            ("a", "b/c"),
            ("a", &format!("{long}1")),
            ("a", &format!("{long}2")),
            ("時", "計"),
        ];
        let names = std::collections::BTreeSet::from(names.map(|(server, tool)| our_name(server, tool)));
        assert_eq!(names.len(), 5);
        assert!(names.iter().all(|name| name.len() <= 64 && name.is_ascii() && !name.contains(['.', '/'])));
    }
}
