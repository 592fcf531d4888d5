"""The agent as an MCP server. Only `route.py` needs the `server` extra."""
