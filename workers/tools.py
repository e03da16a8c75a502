"""Run the agent's tools. Like the model they are make-believe, and touch no file."""

from typing import Any

from guard import ToolResult

NEED_APPROVAL = {"refund"}


def run_tool(name: str, arguments: dict[str, Any]) -> ToolResult:
    """Run a tool. A failure is a result with an error code, for the model and the guard to see."""
    match name:
        case "read":
            return ToolResult(name, arguments, f"the text of {arguments['path']}")
        case "write":
            return ToolResult(name, arguments, f"{arguments['path']} is read-only", error="policy_denied")
        case "refund":
            return ToolResult(name, arguments, f"{arguments['order']} is refunded")
        case _:
            return ToolResult(name, arguments, "no such tool", error="unknown_tool")
