# shellcheck shell=bash
# The reference MCP server for time zones. The gateway starts it, so there is no mcp_time_start.

mcp_time_install() { pip_install mcp-time 'mcp-server-time==2026.10.*'; }

mcp_time_command() { echo "$CACHE/mcp-time/bin/mcp-server-time"; }
