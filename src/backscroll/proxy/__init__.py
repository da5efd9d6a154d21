"""The proxy and the MCP server, for agents in any language."""
