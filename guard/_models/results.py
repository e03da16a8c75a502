"""Describe a tool call and its outcome."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from itertools import islice

from guard.limits import RESULTS, check_seconds
lazy from guard.providers.transcript import WithMedia


@dataclass(slots=True)
class ToolResult:
    """One tool call and its outcome. Only digests of `arguments` and `result` reach Redis.

    `error` is a code such as "policy_denied". `True` or an exception mean "tool_error", and the
    exception's class and message count as part of the result. `False` and "" mean success, and so does
    `None` unless the result is MCP's and has `isError`.

    `seconds` is how long the call took, by which a wait is told from a loop. With `progress=True`
    the call is new evidence whatever it holds, and with `False` it never is.
    """

    tool: str
    arguments: object
    result: object
    error: str | bool | BaseException | None = None
    _: KW_ONLY
    seconds: float | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.tool, str):
            raise TypeError(f"tool must be a str, not {type(self.tool).__name__}")
        if not (self.error is None or isinstance(self.error, str | bool | BaseException)):
            raise TypeError(f"error must be a code, a bool or an exception, not {type(self.error).__name__}")
        if self.seconds is not None:
            check_seconds("seconds", self.seconds, may_be_zero=True)
        if not (self.progress is None or isinstance(self.progress, bool)):
            raise TypeError(f"progress must be a bool or None, not {type(self.progress).__name__}")

    @property
    def code(self) -> str | None:
        """The error code, or `None` for a success."""
        if self.error is None:
            return "tool_error" if type(self.result) is not str and _is_mcp_error(self.result) else None
        if self.error is False:
            return None
        return (self.error or None) if isinstance(self.error, str) else "tool_error"


def _is_mcp_error(result: object) -> bool:
    if isinstance(result, dict):
        return result.get("isError") is True and "content" in result
    if isinstance(result, WithMedia):
        return _is_mcp_error(result.content)
    if type(result).__name__ != "CallToolResult":
        return False
    # MCP's SDK has both spellings, and warns of the second.
    return getattr(result, "is_error" if hasattr(result, "is_error") else "isError", None) is True


def checked_results(results: Iterable[ToolResult]) -> list[ToolResult]:
    if isinstance(results, ToolResult):
        raise TypeError("results must be a list of ToolResult, not a single one")
    batch = results if isinstance(results, list) else list(islice(results, RESULTS + 1))
    if len(batch) > RESULTS:
        raise ValueError(f"too many results: the limit is {RESULTS:,} in a turn")
    for result in batch:
        if not isinstance(result, ToolResult):
            raise TypeError(f"results must hold ToolResult, not {type(result).__name__}")
    return batch
