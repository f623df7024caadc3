//! The tools of one run: the built-in ones, each kind in a file of its own, and those of MCP servers.

mod alerts;
mod common;
mod deliveries;
mod files;
mod folders;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use self::alerts::AlertTools;
use self::deliveries::DeliveryTools;
pub(super) use self::deliveries::OwnEvent;
pub use self::deliveries::chat_tools;
use self::files::FileTool;
pub(super) use self::files::READ_ATTACHED_FILE;
use self::folders::FolderTools;
use super::Agent;
use super::session_files::SessionFiles;
use crate::model::agent::tool::{ToolCall, ToolResult, ToolSpec};
use crate::model::message::place::Place;
use crate::model::time::rounded;
use crate::ports::{Run, ToolOutput, ToolServer};

/// What a run may look at and use.
pub(super) struct ToolAccess<'a> {
    /// What people have sent in the run's session.
    pub files: Option<&'a SessionFiles>,
    /// The chat whose deliveries and alerts the run may search.
    pub chat: Option<&'a Place>,
    /// The event that the run is about, which it may read.
    pub own_event: Option<OwnEvent>,
    /// The MCP servers that the run may use. `None` means all.
    pub servers: Option<&'a [String]>,
    /// The path of each `SKILL.md` whose neighbours the run may read.
    pub skills: &'a [PathBuf],
    pub runbooks: Option<PathBuf>,
}

pub(super) struct Toolbox<'a> {
    /// The order never changes, so that providers can cache the tools.
    pub specs: Vec<ToolSpec>,
    deliveries: DeliveryTools<'a>,
    alerts: Option<AlertTools<'a>>,
    folders: FolderTools<'a>,
    files: FileTool<'a>,
    servers: HashMap<String, &'a dyn ToolServer>,
}

impl<'a> Toolbox<'a> {
    /// A server that does not start within `time_limit` is left out.
    pub async fn open(
        agent: &'a Agent,
        run: &'a Run,
        tool_access: &'a ToolAccess<'a>,
        offers_alert_tools: bool,
        result_bytes: usize,
        time_limit: Duration,
    ) -> Self {
        let is_reached = |server: &&dyn ToolServer| {
            tool_access.servers.is_none_or(|names| names.iter().any(|it| it == server.name()))
        };
        let reached: Vec<_> =
            agent.profile.tool_servers.iter().map(AsRef::as_ref).filter(is_reached).collect();
        let lists = join_all(reached.iter().map(|server| timeout(time_limit, server.tools()))).await;
        let deliveries = DeliveryTools { agent, tool_access, result_bytes };
        let mut specs = deliveries.specs();
        let alerts = tool_access.chat.filter(|_| offers_alert_tools);
        let alerts = alerts.map(|place| AlertTools { agent, chat: &place.chat, result_bytes });
        specs.extend(alerts.iter().flat_map(|_| alerts::specs()));
        let folders = FolderTools::open(agent, tool_access, result_bytes).await;
        specs.extend(folders.specs());
        let texts = tool_access.files.map(|files| &files.texts[..]).unwrap_or_default();
        let files = FileTool { agent, files: texts, result_bytes };
        specs.extend(files.spec());
        let mut servers = HashMap::new();
        for (server, list) in reached.into_iter().zip(lists) {
            match list.unwrap_or_else(|_| Err(format!("it did not start within {}", rounded(time_limit)))) {
                Ok(tools) => {
                    agent.note_server_running(server.name());
                    // Of two servers whose tools come to one name, the first is both described and called.
                    for tool in tools.iter() {
                        if let Entry::Vacant(entry) = servers.entry(tool.name.clone()) {
                            entry.insert(server);
                            specs.push(tool.clone());
                        }
                    }
                }
                Err(why) => agent.note_server_left_out(run, server.name(), &why),
            }
        }
        Self { specs, deliveries, alerts, folders, files, servers }
    }

    pub fn may_have_effects(&self, call: &ToolCall) -> bool {
        self.servers.contains_key(&call.name) && call.parsed_arguments().is_ok()
    }

    /// A call that can only fail is safe too.
    pub fn is_safe(&self, call: &ToolCall) -> bool {
        !self.may_have_effects(call) || self.specs.iter().any(|spec| spec.name == call.name && spec.is_safe)
    }

    pub async fn call(&self, call: &ToolCall) -> ToolResult {
        let called = async {
            if !self.specs.iter().any(|spec| spec.name == call.name) {
                let names: Vec<_> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
                return Err(format!("there is no such tool. These are the tools: {}", names.join(", ")));
            }
            let arguments = call.parsed_arguments()?;
            if let Some(server) = self.servers.get(&call.name) {
                let ToolOutput { text, pictures } = server.call_with_pictures(&call.name, arguments).await?;
                return Ok(ToolResult { pictures, ..ToolResult::of(Ok(text)) });
            }
            match (call.name.as_str(), &self.alerts) {
                (alerts::LIST, Some(alerts)) => alerts.list(arguments).await,
                (alerts::READ, Some(alerts)) => alerts.read(arguments).await,
                (folders::SEARCH, _) => self.folders.search(arguments).await,
                (folders::READ, _) => self.folders.read_runbook(arguments).await,
                (folders::READ_SKILL_FILE, _) => self.folders.read_skill_file(arguments).await,
                (READ_ATTACHED_FILE, _) => self.files.read(arguments).await,
                (deliveries::SEARCH, _) => self.deliveries.search(arguments).await,
                _ => self.deliveries.read(arguments).await,
            }
        };
        called.await.unwrap_or_else(|why| ToolResult::of(Err(why)))
    }
}
