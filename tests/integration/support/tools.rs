//! The rig's MCP server, `ops`.

use super::{Rig, Value, json, merged};

pub const MCP_SERVER: &str = env!("CARGO_BIN_EXE_stand-in-mcp-server");

/// Returns the settings of an MCP server that runs these shell commands first. An `exit` prevents its start.
pub fn mcp_server_after(commands: &str) -> Value {
    json!({"command": "sh", "args": ["-c", format!("{commands}; exec \"$0\" ../mcp.log"), MCP_SERVER]})
}

impl Rig {
    /// Adds the MCP server to the config, with `keys` merged into its settings. It does not start the gateway.
    pub fn with_tools(self, keys: Value) -> Self {
        self.write("../mcp.log", "");
        let server = json!({"command": MCP_SERVER, "args": ["../mcp.log"], "tools": {"exclude": ["hidden"]}});
        self.change_settings(json!({"mcp_servers": {"ops": merged(server, keys)}}));
        self
    }

    /// Returns the server's log entry for each call of a tool. The name `start` gives the server's own starts.
    pub fn tool_log(&self, name: &str) -> Vec<String> {
        let log = self.read("../mcp.log");
        log.lines().filter_map(|line| line.strip_prefix(name)).map(|rest| rest.trim().into()).collect()
    }
}
