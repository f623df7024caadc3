//! The rig's MCP server, `ops`.

use super::{Rig, Value, json, merged};

impl Rig {
    /// Not started. `keys` are laid over the server's.
    pub fn with_tools(self, keys: Value) -> Self {
        self.write("../mcp_server.py", include_str!("mcp_server.py"));
        self.write("../mcp.log", "");
        let server = json!({"command": "python3", "args": ["../mcp_server.py", "../mcp.log"], "tools": {"exclude": ["hidden"]}});
        self.change_settings(json!({"mcp_servers": {"ops": merged(server, keys)}}));
        self
    }

    /// What the server has logged of a tool, or of its own `start`.
    pub fn tool_log(&self, name: &str) -> Vec<String> {
        let log = self.read("../mcp.log");
        log.lines().filter_map(|line| line.strip_prefix(name)).map(|rest| rest.trim().into()).collect()
    }
}
