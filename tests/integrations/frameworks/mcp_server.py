"""An MCP server for the tests: in memory with `make`, or over stdio as a program."""

from itertools import count

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent


def make():
    server, ticks = MCPServer("files", log_level="ERROR"), count()

    @server.tool()
    def look(path: str) -> str:
        return f"the text of {path}"

    @server.tool()
    def tick(path: str) -> str:
        return f"{path} is at step {next(ticks)}"

    @server.tool()
    def refuse(path: str) -> CallToolResult:
        return CallToolResult(content=[TextContent(text=f"{path} is off limits")], is_error=True)

    return server


if __name__ == "__main__":
    make().run()
